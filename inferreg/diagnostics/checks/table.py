"""The columns of the user's table that the model does not use."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.rows import spread
from inferreg.diagnostics.working import Working
from inferreg.formula.values import as_floats, kind_of
from inferreg.records import Array

TIME_NAME = re.compile(
    r"(.*[\W_])?(t|time(stamp)?|trend|date|year|yr|quarter|month|week|day|hour|period)s?([\W_].*)?",
    re.IGNORECASE,
)
"""Matches the usual names of a column of times."""

_SCREENED_ROWS, _RUN = 10_000, 5
_MOST_COLUMNS = 200
_MOST_MISSING = 0.2
_COMPARED_ROWS = 500
FEWEST_GROUPS = 10


class UnusedColumn(NamedTuple):
    """A column on the screened rows: its `numbers`, its `codes` as groups, or both.

    A missing number is replaced by the mean, and missing labels are a group of their own.
    """

    name: str
    numbers: Array | None
    codes: Array | None


class Unused:
    """The unused columns on an even sample of `rows`, where screening many of them costs little."""

    def __init__(self, working: Working) -> None:
        self.working = working
        size = max(_SCREENED_ROWS, 10 * working.fit.rank)
        self.whole = working.n <= size
        # Short runs of rows show the small groups of a table that is sorted by them.
        starts = _RUN * np.unique(spread(size // _RUN, working.n // _RUN))
        self.rows = np.arange(working.n) if self.whole else np.ravel(starts[:, None] + range(_RUN))

    @cached_property
    def columns(self) -> list[UnusedColumn]:
        """Those that vary, and are mostly known."""
        return list(self._read())

    def _read(self) -> Iterator[UnusedColumn]:
        design = self.working.design
        if design.schema.formula is None:
            return
        used = {name for variable in design.schema.every_variable for name in variable.columns}
        request = design.request
        given = request.weights, request.freq_weights, request.sampling_weights, request.subset
        used |= {each for each in (*given, request.offset, request.exposure) if type(each) is str}
        table = design.source.take(design.in_source(self.rows))
        names = (name for name in table.names if isinstance(name, str) and name not in used)
        residuals = self.working.pearson[self.rows]
        for name in islice(names, _MOST_COLUMNS):
            # A column that the model never read may hold anything, such as lists.
            with suppress(TypeError, ValueError, NotImplementedError):
                if column := _column(name, table.column(name)):
                    yield _settled(column, residuals)

    def restates(self, column: UnusedColumn) -> bool:
        """Whether a column is a predictor on another scale, or the response scaled or cut."""
        few = spread(min(_COMPARED_ROWS, len(self.rows)), len(self.rows))
        working, rows = self.working, self.rows[few]
        own = column.codes if column.numbers is None else column.numbers
        assert own is not None
        own, y = own[few], working.data.y[rows]
        # Labels that cut the response into ranges have as many runs as values.
        runs = 1 + np.count_nonzero(np.diff(own[np.lexsort((own, y))]))
        if _follows(own, y) or (
            column.numbers is None and runs == len(np.unique(own)) < len(y) / 4
        ):
            return True
        return any(
            _follows(own, values[rows]) and _follows(values[rows], own)
            for values in working.variables.values()
        )


def _column(name: str, values: pd.Series) -> UnusedColumn | None:
    numbers = None
    if kind_of(values) in ("number", "bool"):
        numbers = as_floats(values)
        known = np.isfinite(numbers)
        if known.mean() < 1 - _MOST_MISSING or not 0 < np.ptp(numbers[known]) < 1e100:
            return None
        labels = (numbers[known] == np.rint(numbers[known])).all()
        numbers = np.where(known, numbers, numbers[known].mean())
        if labels and (np.diff(numbers) > 0).all() and not TIME_NAME.fullmatch(name):
            return None  # It only numbers the rows.
        if not labels:
            return UnusedColumn(name, numbers, None)
    codes, levels = pd.factorize(values, sort=numbers is not None)
    if len(levels) < 2 or np.mean(codes < 0) > _MOST_MISSING:
        return None
    return UnusedColumn(name, numbers, np.where(codes < 0, len(levels), codes))


def _settled(column: UnusedColumn, residuals: Array) -> UnusedColumn:
    """Whole numbers as a quantity or as labels, if the residuals can tell which they are.

    The mean residual changes smoothly with a quantity, and jumps from one label to the next.
    """
    name, numbers, codes = column
    if numbers is None or codes is None or codes.max() + 1 < FEWEST_GROUPS:
        return column
    sizes = np.bincount(codes)
    if 3 * sizes.max() > len(codes) or (df := len(codes) - len(sizes)) < FEWEST_GROUPS:
        return UnusedColumn(name, numbers, None)
    means = np.bincount(codes, residuals) / sizes
    noise = np.sum((residuals - means[codes]) ** 2) / df
    between = sizes @ (means - residuals.mean()) ** 2 / (len(sizes) - 1)
    error = noise * (2 / len(sizes) + 2 / df) ** 0.5
    if between - noise <= 2 * error:
        return column
    jumps = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    if jumps - noise < (between - noise) / 4:
        return UnusedColumn(name, numbers, None)
    labels = between - noise > 4 * error and df >= len(sizes)
    return UnusedColumn(name, None, codes) if labels else column


def _follows(values: Array, leader: Array) -> bool:
    """Whether the values are a monotone function of the leader."""
    order = np.argsort(leader)
    steps, tied = np.diff(values[order]), np.diff(leader[order]) == 0
    return not steps[tied].any() and bool(steps.min() >= 0 or steps.max() <= 0)
