"""Save a result to a file, and load it. The format is described in docs/saving.md."""

import importlib
import json
import pkgutil
import uuid
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from inferreg.errors import InferregError
from inferreg.records import Array
from inferreg.report import Displayable
from inferreg.storage.codec import Decoder, Encoder

FORMAT = "inferreg"
VERSION = 1
_MANIFEST = "manifest.json"


def save(result: Any, path: str | PathLike[str]) -> None:
    """Write to a new file beside `path` and then rename it, so that `path` is never half written."""
    encoder, path = Encoder(), Path(path)
    manifest = {"format": FORMAT, "version": VERSION, "result": encoder.encode(result)}
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with zipfile.ZipFile(draft, "x") as archive:
            archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
            for number, array in enumerate(encoder.arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        draft.replace(path)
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
    # Importing a results class registers the records that it is made of.
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)
    with open(path, "rb") as file:
        try:
            return _read(zipfile.ZipFile(file), functions or {})
        except _NewerFormat as error:
            raise InferregError(f"{path} {error}") from None
        except Exception as error:
            raise InferregError(
                f"{path} is not a result saved by inferreg, or it is truncated or damaged. "
                "Copy or save it again; a pickle opens with pickle.load."
            ) from error


class _NewerFormat(Exception):
    pass


def _read(archive: zipfile.ZipFile, functions: Mapping[str, Any]) -> Any:
    def array(number: int) -> Array:
        with archive.open(f"{number}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    if sum(member.file_size - member.compress_size for member in archive.infolist()) > 2**30:
        raise ValueError("a small file would unpack to a large one")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError("foreign format")
    if manifest["version"] > VERSION:
        raise _NewerFormat(
            f"has format version {manifest['version']}, from a newer inferreg; this one reads up "
            f"to version {VERSION}. Upgrade inferreg."
        )
    result = Decoder(array, functions).decode(manifest["result"])
    if not isinstance(result, Displayable):
        raise TypeError("not a result")
    return result
