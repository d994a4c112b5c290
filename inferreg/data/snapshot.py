"""A model's own view of the user's table, which later edits cannot silently change."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.column import as_column, copied
from inferreg.data.seal import Seal, changed
from inferreg.data.source import Source

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_COPIED_VALUES = 200_000
_WITNESSED_ROWS = 500


class Snapshot(Source):
    """A model's table, which gives its columns as they were when it was made, or else an error.

    A small table is copied. In a large one, numbers stay where they are under a `Seal`, and other
    columns are copied when they are read. A few rows bear witness for columns that are read late.
    """

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._seals: dict[Any, Seal] = {}
        self._witness: Any = None
        self._lent = self.n * len(getattr(self._table, "columns", ())) > _COPIED_VALUES
        if isinstance(self._table, dict):
            self._lent = True
            self._table = {
                name: copied(values) if isinstance(values, pd.Series) else copy.copy(values)
                for name, values in self._table.items()
            }
        elif not self._lent and not isinstance(self._table, pd.DataFrame):
            self._table = _copy_of_rows(self._table, 1)

    def _own_view(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.copy(deep=frame.size <= _COPIED_VALUES)

    @property
    def _step(self) -> int:
        return self.n // min(_WITNESSED_ROWS, 20_000 // len(self.names) + 4) | 1

    def known_finite(self, name: Any) -> bool:
        return name in self._seals and self._seals[name].finite

    def sealed(self) -> tuple[Seal, ...]:
        unread = len(self._read) < len(self.names) and not isinstance(self._table, dict)
        if unread and self._lent and self._witness is None:
            self._witness = _copy_of_rows(self._table, self._step)
        return tuple(self._seals.values())

    def column(self, name: Any) -> pd.Series:
        if name in self._seals:
            self._seals[name].check()
        return super().column(name)

    def _convert(self, name: Any) -> pd.Series:
        column = super()._convert(name)
        if self._witness is not None:
            then, now = self._witness[name], _copy_of_rows(self._table[name], self._step)
            if not as_column(then, name).equals(as_column(now, name)):
                raise changed(name)
        if not self._lent:
            return copied(column) if isinstance(column.dtype, pd.ArrowDtype) else column
        if column.dtype.kind not in "fiu" or column.dtype.itemsize > 8 or not _COPY_ON_WRITE:
            return copied(column)
        self._seals[name] = Seal(name, column)
        return column


def snapshot(data: Any) -> Source:
    """A table for a model to keep. A source is one already."""
    return data if isinstance(data, Source) else Snapshot(data)


def _copy_of_rows(table: Any, step: int) -> Any:
    if isinstance(table, pd.DataFrame | pd.Series):
        return (table if step == 1 else table.iloc[::step]).copy()
    return table[np.arange(0, len(table), step)]
