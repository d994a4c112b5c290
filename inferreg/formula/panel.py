"""A formula's lag, lead and diff, which follow a panel's unit and time."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.errors import DataError, count
from inferreg.formula.clock import Clock
from inferreg.formula.transforms import whole_number
from inferreg.formula.values import Labels, as_labels
from inferreg.records import Array, record

_FURTHEST = 1_000_000


class Shift(NamedTuple):
    """One of those functions: which way it looks, and whether it subtracts what it finds."""

    back: int
    subtracts: bool = False

    def __call__(self, x: Any, k: int = 1) -> tuple[Any, int]:
        """A call's arguments: the values, and how many periods back to look."""
        return x, self.back * whole_number("k", k, -_FURTHEST, _FURTHEST)


SHIFTS = {"lag": Shift(1), "lead": Shift(-1), "diff": Shift(1, subtracts=True)}


@record("panel")
class Panel:
    """The `columns` of any unit and, last, of the time; and the `clock` of the training rows."""

    columns: tuple[Any, ...]
    clock: Clock

    def earlier(self, data: Any, k: int) -> Array:
        """For each row, the position of its unit's row k periods before; −1 if there is none."""
        periods = self.clock.periods(data.column(self.columns[-1]))
        units = unit_codes(data, self.columns)
        span = int(periods.max(initial=0)) + 1
        known = np.flatnonzero((periods >= 0) & (units >= 0))
        cells = pd.Index(units[known] * span + periods[known])
        if not cells.is_unique:
            raise repeated(data, self.columns, known[cells.duplicated()])
        found = np.append(known, -1)[cells.get_indexer(cells - k)]
        rows = np.full(data.n, -1)
        rows[known] = np.where((periods[known] >= k) & (periods[known] - k < span), found, -1)
        return rows


def unit_codes(data: Any, columns: tuple[Any, ...]) -> Array:
    """Each row's unit, or −1. One series has a single unit."""
    if len(columns) == 1:
        return np.zeros(data.n, dtype=np.intp)
    return as_labels(data.column(columns[0])).codes


def repeated(data: Any, columns: tuple[Any, ...], rows: Array) -> DataError:
    """The error for rows with the unit and the time of an earlier one."""
    example = " and ".join(f"{name} = {data.column(name).iloc[rows[0]]}" for name in columns)
    remedy = "name the unit too, as in panel=('firm', 'year')"
    return DataError(
        f"The panel repeats itself on {count(len(rows), 'row')}, such as {example}. Drop or "
        f"combine the repeats, or {remedy if len(columns) == 1 else 'use a finer unit or time'}."
    )


def taken(values: Any, rows: Array) -> Any:
    """The values at some positions, where −1 gives a missing one. True and False become numbers."""
    if isinstance(values, Labels):
        return replace(values, codes=np.append(values.codes, -1)[rows])
    if values.dtype.kind == "b":
        values = values.astype(float)
    if isinstance(values, pd.Series):
        array = values.convert_dtypes().array if values.dtype.kind in "iu" else values.array
        return pd.Series(array.take(rows, allow_fill=True), values.index)
    return pd.api.extensions.take(values, rows, axis=0, allow_fill=True)
