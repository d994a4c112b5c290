"""Notice that a column's memory has been written to, where a copy of it would cost too much."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import DataError
from inferreg.records import Array

_LANES = 1_021
"""A prime, so that values which trade places seldom stay in their lanes."""

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_steady = ContextVar("steady", default=False)


@contextmanager
def steady() -> Iterator[None]:
    """Check only a sample of each column, while a model is made or fitted in many passes."""
    token = _steady.set(True)
    try:
        yield
    finally:
        _steady.reset(token)


class Seal:
    """Checksums of a numeric column: of a sample of its values, and of them all."""

    def __init__(self, name: Any, column: pd.Series) -> None:
        self._name, self._values = name, column.values
        bits = self._bits()
        self._whole, self._sampled = _checksum(bits), _sampled(bits)

    def check(self) -> None:
        """Refuse to go on if the column has changed."""
        bits = self._bits()
        if _sampled(bits) != self._sampled or (
            not _steady.get() and _checksum(bits) != self._whole
        ):
            raise changed(self._name)

    def _bits(self) -> Array:
        values = self._values
        if not isinstance(values, np.ndarray):
            values = values.to_numpy(values.dtype.numpy_dtype, na_value=0)
        return values.view(_UNSIGNED[values.itemsize])


def changed(name: Any) -> DataError:
    """The error for a column that is no longer as it was."""
    return DataError(
        f"The data have changed since the model was made: the memory of column {name!r} was "
        "written to. Make the model again, or give it a copy of the data before reusing them."
    )


def _sampled(bits: Array) -> bytes:
    return bits[:: len(bits) // 16 | 1].tobytes()


def _checksum(bits: Array) -> int:
    """Summing in lanes is as quick as memory. The last row is kept apart, for a change of sign."""
    cut = max(len(bits) - 1, 0) // _LANES * _LANES
    sums = bits[:cut].reshape(-1, _LANES).sum(axis=0, dtype=bits.dtype)
    return zlib.crc32(sums.tobytes() + bits[cut:].tobytes())
