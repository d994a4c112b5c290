"""Refuse a spreadsheet's row of totals, which would decide a fit by itself."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from inferreg.errors import DataError, listing
from inferreg.records import Array

FEWEST_ROWS = 8
MOST_COLUMNS = 20
"""Totals show in the first few columns, if at all."""

_SAMPLED_ROWS = 2_000
_COINCIDENCE = 1e-6


def check_ends(columns: Mapping[Any, Array], kept: Array | None, index: Any) -> None:
    """Refuse a table whose first or last row kept holds the sums of the others."""
    if len(index) < FEWEST_ROWS:
        return
    ends = (len(index) - 1, 0) if kept is None else (kept[-1], kept[0])
    chances: list[dict[Any, float]] = [{}, {}]
    for name, column in columns.items():
        values = [column.item(row) for row in ends]
        # In a long column a total stands out, so most need not be added up.
        long = len(column) > _SAMPLED_ROWS
        if long and max(map(abs, values)) <= 3 * max(map(abs, column[1:9].tolist())):
            continue
        if math.isnan(total := float(np.add.reduce(column, dtype=float))):
            total = float(np.nansum(column, dtype=float))
        for row, value, found in zip(ends, values, chances, strict=True):
            if abs(total - 2 * value) < abs(value) / 10:
                others = np.delete(column, row)[:: len(column) // _SAMPLED_ROWS + 1]
                found[name] = coincidence(value, total - value, others, len(column))
    for row, found, place in zip(ends, chances, ("last", "first"), strict=True):
        if found:
            check_row(found, index[row], place)


def check_row(chances: Mapping[Any, float], label: Any, place: str) -> None:
    """Refuse a row unless its columns could all match their sums by coincidence."""
    if math.prod(chances.values()) < _COINCIDENCE:
        summed = [name for name, chance in chances.items() if chance < 1]
        raise DataError(
            f"The {place} row, labelled {listing([label])}, holds the totals of {listing(summed)} "
            "over the other rows, and would decide the fit. Drop it; if it is an observation "
            "after all, move it among the others."
        )


def coincidence(value: float, rest: float, others: Array, n: int) -> float:
    """Roughly the chance that a value is this near the sum, `rest`, of the other n − 1 by accident.

    It is small if they agree to many digits, or if the value dwarfs a sample of the `others`.
    """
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
