"""Write a result to a file, and read it back."""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from inferreg.records import Array
from inferreg.storage.decoder import Decoder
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


class NewerFormat(Exception):
    """A file has a version of the format that this release does not know."""


def read(file: IO[bytes], functions: Mapping[str, Any]) -> Any:
    """The result in an open file, once all that it holds has been checked."""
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
        raise NewerFormat(manifest["version"])
    result = _DECODERS[manifest["version"]](array, functions).decode(manifest["result"])
    require(callable(result.save), "result")
    with np.errstate(all="ignore"):
        result.summary()
    return result
