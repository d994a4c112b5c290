"""The one decision on which rows are used, shared by the formula, weights and offsets."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import DataError, count, listing
from inferreg.formula.values import Labels, any_column, interpret, missing_rows
from inferreg.records import Array


class Mask:
    """Collects the reasons to drop rows, and refuses infinite values on the rows that stay."""

    def __init__(self, n: int, excluded: Array | None = None) -> None:
        self.n = n
        self.missing: Array | None = None
        self.weightless = excluded
        self.missing_in: dict[str, int] = {}
        self._infinite: dict[str, Array] = {}

    def screen(self, name: str, values: Array | Labels, also: Array | None = None) -> Array | None:
        """Drop the rows where `values` are missing, and those marked in `also`.

        Returns the rows that are missing in `values` alone.
        """
        own = None
        if isinstance(values, Labels):
            own = missing_rows(values)
        elif not _all_finite(values):
            own, infinite = missing_rows(values), np.isinf(values)
            if infinite.any():
                self._infinite[name] = any_column(infinite)
        if (missing := _either(own, also)) is not None:
            self.missing = _either(self.missing, missing)
            self.missing_in[name] = int(np.count_nonzero(missing))
        return own if own is None or also is None else own & ~also

    def screen_columns(self, names: Iterable[Any], matrix: Array) -> None:
        """Screen each row of `matrix`, under its own name."""
        if not _all_finite(matrix):
            for name, column in zip(names, matrix, strict=True):
                self.screen(str(name), column)

    def weights(self, name: str, column: pd.Series | Array) -> Array:
        """Check weights, and drop the rows where they are missing or zero."""
        values = numbers(column, name)
        self.screen(name, values)
        if not values.min(initial=1) > 0:
            if (values < 0).any():
                raise DataError(
                    f"{name} are negative on {count(np.sum(values < 0), 'row')}, such as "
                    f"{listing(values[values < 0], 3)}. Weights must be zero or more."
                )
            self.weightless = _either(self.weightless, values == 0)
        return values

    @property
    def n_missing(self) -> int:
        return 0 if self.missing is None else int(np.count_nonzero(self.missing))

    def kept(self) -> Array | None:
        """The positions of the rows to use; None if that is all of them."""
        dropped = _either(self.missing, self.weightless)
        return None if dropped is None or not dropped.any() else np.flatnonzero(~dropped)

    def check_finite(self, kept: Array | None) -> None:
        for name, infinite in self._infinite.items():
            if rows := np.count_nonzero(infinite if kept is None else infinite[kept]):
                raise DataError(
                    f"{name} is infinite on {count(rows, 'row')}, perhaps from the log of zero or a "
                    "division by zero. Drop those rows, or use a transform that is finite there."
                )


def check_sample(n_kept: int, missing_in: dict[str, int], missing: str) -> None:
    """Refuse a sample with no rows, or with missing values under ``missing="raise"``."""
    worst = sorted(missing_in, key=lambda name: -missing_in[name])[:5]
    causes = ", ".join(f"{name} on {count(missing_in[name], 'row')}" for name in worst)
    if missing != "drop" and worst:
        raise DataError(f"Values are missing: {causes}. Fill them, or pass missing='drop'.")
    if n_kept == 0 and worst:
        raise DataError(
            f"No rows are left once those with missing values are dropped: {causes}. "
            "Leave out or fill the emptiest column."
        )
    if n_kept == 0:
        raise DataError("There are no rows to fit. Check the data, the subset and the weights.")


def numbers(column: pd.Series | Array, name: str) -> Array:
    """A column that must be numeric, as floats. True and False count as 1 and 0."""
    return as_numbers(interpret(column, name), name)


def as_numbers(values: Array | Labels, name: str) -> Array:
    """Evaluated values that must be numeric. True and False count as 1 and 0."""
    if not isinstance(values, Labels):
        return values
    if not all(isinstance(level, bool) for level in values.levels):
        raise DataError(
            f"{name} must be numeric, but holds {listing(values.levels)}. Convert it to numbers; "
            "for a response in classes, use logit or mnlogit."
        )
    return np.array([*values.levels, np.nan], dtype=float)[values.codes]


def _all_finite(values: Array) -> bool:
    """A quick check, which can also fail for huge finite values.

    It avoids BLAS, whose threads would go on spinning and slow the fit that follows.
    """
    return math.isfinite(np.einsum(values, range(values.ndim), ()))


def _either(first: Array | None, second: Array | None) -> Array | None:
    return first if second is None else second if first is None else first | second
