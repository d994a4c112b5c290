"""Save a result to a file, and load it."""

import importlib
import json
import os
import pkgutil
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from inferreg.errors import InferregError
from inferreg.records import Array
from inferreg.storage.decoder import Decoder, UnknownKind
from inferreg.storage.encoder import Encoder
from inferreg.storage.validation import require
from inferreg.storage.version1 import Version1

FORMAT = "inferreg"
VERSION = 2
_DECODERS = {1: Version1, VERSION: Decoder}
_MANIFEST = "manifest.json"
_MOST_GROWTH, _SMALL = 20, 2**24
"""A file that someone has compressed may unpack to this many times its size, plus these bytes."""


def save(result: Any, path: str | PathLike[str]) -> None:
    """Write beside the file that `path` leads to and then rename, so that it is never half written."""
    encoder, target = Encoder(), Path(path).resolve()
    manifest = {"format": FORMAT, "version": VERSION, "result": encoder.encode(result)}
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with zipfile.ZipFile(draft, "x") as archive:
            if target.exists():
                shutil.copymode(target, draft)
            archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
            for number, array in enumerate(encoder.arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> Any:
    """Open a result that `save` wrote. Neither this nor predicting from it runs code in the file.

    Parameters
    ----------
    path
        The file.
    functions
        Your own functions that the formula calls, by name. Only prediction needs them.

    Returns
    -------
    The result. It prints, tests and predicts, but has no residuals or other rows of data.
    """
    _import_families()
    with open(path, "rb") as file:
        try:
            return _read(file, functions or {})
        except _NewerFormat as version:
            raise InferregError(
                f"{path} has format version {version}, from a newer inferreg; this one reads up to "
                f"version {VERSION}. Upgrade inferreg."
            ) from None
        except UnknownKind as concept:
            raise InferregError(
                f"{path} holds a {str(concept)[:60]!r}, which is not known here. Upgrade inferreg; "
                "for a model of your own, import its module first."
            ) from None
        except Exception as error:
            raise InferregError(
                f"{path} is not a result saved by inferreg, or it is truncated or damaged. "
                "Copy or save it again; a pickle opens with pickle.load."
            ) from error


class _NewerFormat(Exception):
    pass


@cache
def _import_families() -> None:
    """Importing a family registers the concepts that it adds to the format."""
    for module in pkgutil.walk_packages(
        [str(Path(__file__).parents[1] / "models")], "inferreg.models."
    ):
        if module.name.endswith((".model", "results")):
            importlib.import_module(module.name)


def _read(file: IO[bytes], functions: Mapping[str, Any]) -> Any:
    archive = zipfile.ZipFile(file)

    @cache
    def array(number: int) -> Array:
        with archive.open(f"{number}.npy") as member:
            found = np.lib.format.read_array(member, allow_pickle=False)
        require(found.dtype.kind in "biufUmM" and found.itemsize, "array")
        require(max(found.shape, default=0) <= unpacked, "array")
        return found

    unpacked = sum(member.file_size for member in archive.infolist())
    require(unpacked <= _MOST_GROWTH * os.fstat(file.fileno()).st_size + _SMALL, "size")
    manifest = json.loads(archive.read(_MANIFEST))
    require(manifest["format"] == FORMAT, "format")
    if manifest["version"] > VERSION:
        raise _NewerFormat(manifest["version"])
    result = _DECODERS[manifest["version"]](array, functions).decode(manifest["result"])
    require(callable(result.save), "result")
    with np.errstate(all="ignore"):
        result.summary()
    return result
