"""Refuse a spreadsheet's row of totals, which would decide a fit by itself."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from inferreg.data.source import Source
from inferreg.errors import DataError, listing
from inferreg.formula.values import as_floats, kind_of
from inferreg.formula.variable import Variable
from inferreg.records import Array

MOST_COLUMNS = 8
"""Totals show in the first few columns, if at all."""

_FEWEST_ROWS = 8
_SAMPLED_ROWS = 2_000
_COINCIDENCE = 1e-6


class Totals(NamedTuple):
    """The `sums` of some columns over `n` rows; the first and last rows kept, with their labels."""

    n: int
    sums: dict[Any, float]
    ends: list[tuple[Any, dict[Any, float]]]

    @classmethod
    def of(cls, columns: Mapping[Any, Array], kept: Array | None, index: Any) -> "Totals":
        """Those of a table, or of one partition."""
        sums = {name: float(np.add.reduce(each, dtype=float)) for name, each in columns.items()}
        for name in [name for name, total in sums.items() if math.isnan(total)]:
            sums[name] = float(np.nansum(columns[name], dtype=float))
        ends = [
            (index[row], {name: each.item(row) for name, each in columns.items()})
            for row in _ends(kept, len(index))
        ]
        return cls(len(index), sums, ends)

    def merged(self, later: "Totals") -> "Totals":
        ends = self.ends + later.ends
        sums = {k: self.sums.get(k, 0) + later.sums.get(k, 0) for k in self.sums | later.sums}
        return Totals(self.n + later.n, sums, ends[:1] + ends[-1:])

    def check(self, samples: Mapping[Any, Array]) -> None:
        """Refuse an end that holds the sums of the others. `samples` are rows of the columns."""
        for place, (label, row) in zip(("first", "last"), self.ends, strict=False):
            chances = {
                name: _coincidence(value, self.sums[name] - value, samples[name], self.n)
                for name, value in row.items()
                if _near(value, self.sums[name]) and name in samples
            }
            if self.n >= _FEWEST_ROWS and math.prod(chances.values()) < _COINCIDENCE:
                summed = [name for name, chance in chances.items() if chance < 1]
                raise DataError(
                    f"The {place} row, labelled {listing([label])}, holds the totals of "
                    f"{listing(summed)} over the other rows, and would decide the fit. Drop it; "
                    "if it is an observation after all, move it among the others."
                )


def summands(variables: Iterable[Variable], source: Source) -> dict[Any, Array]:
    """The first few numeric columns that some variables read."""
    names = dict.fromkeys(name for each in variables for name in each.columns)
    found = {}
    for name in islice(names, MOST_COLUMNS):
        column = source.column(name)
        if kind_of(column) == "number":
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind != "O"
            found[name] = column.values if plain else as_floats(column)
    return found


def may_hold_totals(columns: Iterable[Array], groups: Array, ends: Array) -> Array:
    """Which groups `check_totals` might refuse, given the positions of their first and last rows.

    It bounds `_coincidence` from below, for all the groups at once.
    """
    chances = np.ones(ends.shape)
    for column in columns:
        values = column[ends].astype(float)
        sums = np.bincount(groups, column, ends.shape[1])
        if np.isnan(sums).any():
            column = np.nan_to_num(column)
            sums = np.bincount(groups, column, ends.shape[1])
        if (near := _near(values, sums)).any():
            others, largest = np.abs(column, dtype=float), np.zeros(len(sums))
            others[ends] = 0
            np.maximum.at(largest, groups, others)
            size, among = np.abs(values[near]), near.nonzero()[1]
            chance, share = np.abs(sums[among] - 2 * values[near]) / size, largest[among] / size
            chances[near] *= np.where(share < 0.9, chance * share**4, np.maximum(chance, 5e-4))
    return chances.min(axis=0) < _COINCIDENCE


def check_totals(columns: Mapping[Any, Array], kept: Array | None, index: Any) -> None:
    """Refuse a table in memory whose first or last row kept holds the sums of the others."""
    first, last = _ends(kept, len(index))
    suspects = {}
    for name, each in columns.items():
        ends = each.item(first), each.item(last)
        if len(index) > _SAMPLED_ROWS:  # There a total stands out, so most need not be added up.
            stands_out = max(map(abs, ends)) > 3 * max(map(abs, each[1:9].tolist()))
            if not (stands_out or math.isnan(each.item(1))):
                continue
        total = float(np.add.reduce(each, dtype=float))
        if math.isnan(total) or _near(ends[0], total) or _near(ends[1], total):
            suspects[name] = each
    if suspects:
        Totals.of(suspects, kept, index).check(suspects)


def _near(value: Any, total: Any) -> Any:
    """Whether a value is roughly the sum of the others."""
    return abs(total - 2 * value) < abs(value) / 10


def _ends(kept: Array | None, n: int) -> list[int]:
    rows = range(n) if kept is None else kept
    return [rows[0], rows[-1]] if len(rows) else []


def _coincidence(value: float, rest: float, sample: Array, n: int) -> float:
    """Roughly the chance that a value is this near the sum, `rest`, of the other n − 1 by accident.

    It is small if they agree to many digits, or if the value dwarfs the others in a `sample`.
    """
    others = sample[:: len(sample) // _SAMPLED_ROWS + 1]
    others = np.delete(others, np.flatnonzero(others == value)[:1])
    sizes = np.sort(np.abs(others[np.abs(others) > 1e-12 * abs(value)], dtype=float))
    if len(sizes) < 4 or np.allclose([2 * sizes[-2], abs(value) / 2], sizes[-1], 0.02, 0):
        return 1.0  # In a series that doubles, each value is the sum of those before it.
    unit, miss = _unit(sizes), abs(value - rest)
    shown = next((10.0**-digits for digits in range(5) if round(value, digits) == value), 0)
    noise = 1e-6 * max(abs(value), sizes[-1])
    if miss > unit * math.sqrt(n / 2) + shown / 2 + noise:
        return 1.0
    chance, share = max(miss, unit, noise / 2) / abs(value), sizes[-1] / abs(value)
    return min(chance * share**4 if share < 0.9 else max(chance, 5e-4), 1)


def _unit(sizes: Array) -> float:
    """The step in which some positive values come: 0 if they are not rounded and seldom repeat."""
    for digits in range(5):
        scaled = sizes * 10.0**digits
        if scaled.max() < 1e18 and np.allclose(scaled, np.rint(scaled), 2e-7, 0):
            return float(np.gcd.reduce(np.rint(scaled).astype(np.int64))) / 10**digits
    gaps = np.diff(sizes, prepend=0)
    gaps = gaps[gaps > 1e-9 * sizes]
    return float(gaps.min()) if 2 * len(gaps) <= len(sizes) else 0.0
