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
    """Checksums of a numeric column: of a sample of its values, and of them all.

    `finite` says that the sums showed all values to be finite, which spares screening them.
    """

    def __init__(self, name: Any, column: pd.Series) -> None:
        self._name, self._column = name, column.values
        values = self._values()
        self._sampled, (self._whole, self.finite) = _sampled(values), _checksum(values)

    def check(self) -> None:
        """Refuse to go on if the column has changed."""
        values = self._values()
        if _sampled(values) != self._sampled or (
            not _steady.get() and _checksum(values)[0] != self._whole
        ):
            raise changed(self._name)

    def _values(self) -> Array:
        column = self._column
        if isinstance(column, np.ndarray):
            return column
        floats = column.dtype.kind == "f"
        return column.to_numpy(column.dtype.numpy_dtype, na_value=np.nan if floats else 0)


def changed(name: Any) -> DataError:
    """The error for a column that is no longer as it was."""
    return DataError(
        f"The data have changed since the model was made: the memory of column {name!r} was "
        "written to. Make the model again, or give it a copy of the data before reusing them."
    )


def _sampled(values: Array) -> bytes:
    return values[:: len(values) // 16 | 1].tobytes()


def _checksum(values: Array) -> tuple[int, bool]:
    """A checksum that is as quick as memory, and whether it shows the values to be finite floats."""
    # The last row is kept apart: in sums of bits, an even number of changed signs would cancel.
    cut = max(len(values) - 1, 0) // _LANES * _LANES
    lanes, rest = values[:cut].reshape(-1, _LANES), values[cut:]
    finite = values.dtype == np.float64 and bool(np.isfinite(rest).all())
    if finite:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = lanes.sum(axis=0)
        finite = bool(np.isfinite(sums).all())
    if not finite:
        sums = lanes.view(f"u{values.itemsize}").sum(axis=0)
    return zlib.crc32(sums.tobytes() + rest.tobytes()), finite
