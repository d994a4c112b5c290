"""The rows of a design in the order of their groups and times."""

from typing import Any, NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import DataError, FitError, count
from inferreg.formula.clock import Clock
from inferreg.limits import require_memory
from inferreg.models.gee.correlation import Autoregressive, Exchangeable, Independence
from inferreg.records import Array

STRUCTURES = ("exchangeable", "independence", "ar1")


class Grouped(NamedTuple):
    """The groups' `name`, the `order` of the rows, and their working `correlation`.

    For "ar1", `period` is the time over which the correlation is α.
    """

    name: str
    given: Any
    order: Array
    correlation: Independence
    period: str = ""

    def block(self, design: Design) -> Block:
        """The rows in order."""
        return design.proportions.collect("gee").take(self.order)


def sort_groups(design: Design, groups: Any, time: Any, structure: str) -> Grouped:
    """Sort the rows that have any weight."""
    name = _name(groups, "groups")
    rows = design.grouped({name: groups})[0]
    require_memory(4 * rows.n * len(rows.shift), "gee", "Use fewer rows or columns.")
    codes, block = rows.collect("gee").extras[name], design.proportions.collect("gee")
    used = np.flatnonzero(block.row_weights)
    if structure == "ar1":
        design.grouped(
            {_name(time, "time"): time}
        )  # Rows without a time are dropped as others are.
        times = design.per_row(time, "time").rename(_name(time, "time"))
        clock = Clock.of(times)
        ticks = clock.ticks(times)
        order = used[np.lexsort((ticks[used], codes[used]))]
    else:
        order = used[np.argsort(codes[used], kind="stable")]
    first = np.diff(codes[order], prepend=-1) > 0
    counts = np.ones(len(order)) if block.counts is None else block.counts[order]
    plain = Independence(np.cumsum(first) - 1, counts.astype(float))
    if len(plain.sizes) < 2:
        raise FitError(f"{name!r} has one group in the rows used. gee needs several.")
    if structure == "independence":
        return Grouped(name, groups, order, plain)
    if plain.sizes.max() < 2:
        raise FitError(
            f"Each group of {name!r} has one row, so there is no correlation to estimate. Check "
            "the groups, or use glm."
        )
    if structure == "exchangeable":
        return Grouped(name, groups, order, Exchangeable(plain.codes, plain.counts))
    gaps = np.where(first, 0, np.diff(ticks[order], prepend=0))
    if len(again := order[(~first & (gaps == 0)) | (counts > 1)]):
        raise DataError(
            f"'ar1' needs one row for each group and time, but there are repeats on "
            f"{count(len(again), 'row')}, as at {name} = "
            f"{design.per_row(groups, name).iloc[again[0]]}, {times.name} = {times.iloc[again[0]]}. "
            "Combine those rows, or use cov_struct='exchangeable'."
        )
    step, periods = _in_periods(gaps)
    correlation = Autoregressive(plain.codes, plain.counts, periods)
    return Grouped(name, groups, order, correlation, str(Clock(clock.unit, step)))


def _name(column: Any, default: str) -> str:
    return column if isinstance(column, str) else str(getattr(column, "name", None) or default)


def _in_periods(gaps: Array) -> tuple[float, Array]:
    """The period, and the gaps in it: the shortest gap if it divides the others, else the median."""
    if not np.isfinite(gaps).all():
        raise DataError("Some times are infinite. Drop those rows.")
    step = float(gaps[gaps > 0].min())
    whole = np.rint(gaps / step)
    if whole.max() < 1e5 and np.abs(gaps / step - whole).max() < 1e-3:
        return step, whole
    step = float(np.median(gaps[gaps > 0]))
    return step, gaps / step
