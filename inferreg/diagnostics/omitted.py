"""What an omitted variable, or an omitted grouping, does to a coefficient."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import PerRow
from inferreg.data.block import Block
from inferreg.diagnostics.columns import with_intercepts
from inferreg.diagnostics.fitted import Fitted, in_memory, inferential
from inferreg.diagnostics.ranges import group_fits, read_groups
from inferreg.diagnostics.refits import ESTIMATE_COLUMNS, identified, refit
from inferreg.diagnostics.residuals import least_squares_working
from inferreg.diagnostics.working import span
from inferreg.errors import DataError, FitError, count
from inferreg.inference.hypotheses.restrictions import position
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, integer, pvalue, significant


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Displayable):
    """Why a coefficient is `short` in one model and `long` in another.

    Attributes
    ----------
    table
        A row for each column that only the long model has: its `coef` there; its `association`,
        the coefficient of interest when the column is regressed on the short model; and their
        product, its `contribution`.
    remainder
        The part of the change that is due to anything else. It is zero for nested models.
    """

    name: Any
    short: float
    long: float
    table: pd.DataFrame
    remainder: float

    @property
    def change(self) -> float:
        """`short` − `long`: the sum of the contributions and the remainder."""
        return self.short - self.long

    def summary(self) -> Report:
        """The contributions, from the long model's coefficient to the short one's."""
        table = Table.from_frame(self.table)
        totals = {"In the long model": self.long, "In the short model": self.short}
        first, last = ([text, "", "", significant(value)] for text, value in totals.items())
        rest = [["Remainder", "", "", significant(self.remainder)]] if self.remainder else []
        rows = [first, *table.rows, *rest, last]
        table = replace(table, rows=rows, rules=(1, len(rows) - 1))
        return Report(f"Change in the Coefficient of {self.name}", [table])


def omitted_variables(short: Fitted, long: Fitted, name: Hashable) -> Decomposition:
    """Split the change in a coefficient between two least-squares fits among the added columns.

    Exactly, β(short) − β(long) = Σ δₖγₖ, where γₖ is the long model's coefficient of an added
    column and δₖ is the coefficient of `name` when that column is regressed on the short model.
    Unlike adding controls one at a time, this does not depend on their order.

    Parameters
    ----------
    short, long
        The fits without the added columns and with them, on the same rows.
    name
        The coefficient.

    Returns
    -------
    Each added column's part of the change.

    Examples
    --------
    >>> import numpy as np
    >>> import inferreg as ir
    >>> x1, x2 = np.random.default_rng(0).normal(size=(2, 100))
    >>> data = {"y": 2 * x1 + 3 * x2, "x1": x1, "x2": x2, "x3": x1 + x2}
    >>> fits = [ir.ols(formula, data).fit() for formula in ("y ~ x1 + x2", "y ~ x1 + x3")]
    >>> ir.diagnostics.omitted_variables(*fits, "x1").table.round(9)
        coef  association  contribution
    x3   3.0          1.0           3.0
    """
    first, second = (
        least_squares_working(each, "omitted_variables", exact=True) for each in (short, long)
    )
    pairs = [(getattr(first.data, key), getattr(second.data, key)) for key in ("y", "weights")]
    if not all(np.array_equal(*pair) for pair in pairs):
        raise DataError(
            "The two fits differ in their rows, response or weights. Drop the rows that either "
            "lacks, and fit both again."
        )
    j, k = position(name, short.names), position(name, long.names)
    before, after = identified(short)[j, 0], identified(long)[k, 0]
    if np.isnan([before, after]).any():
        raise FitError(f"{name!r} is collinear with other columns. Remove the aliased ones.")
    direction = first.root @ first.fit.coordinates.to_user(first.root)[j]
    association = first.rows.reduce(partial(_association, direction, second.data))
    known = set(short.names)
    added = [i for i, each in enumerate(long.names) if each not in known]
    table = pd.DataFrame(
        {"coef": second.fit.params[added], "association": association[added]},
        [long.names[i] for i in added],
    )
    table["contribution"] = table["coef"].fillna(0) * table["association"]
    remainder = float(before - after - table["contribution"].sum())
    rounding = 1e-9 * (abs(before) + abs(after) + table["contribution"].abs().sum())
    return Decomposition(
        short.names[j], before, after, table, remainder if abs(remainder) > rounding else 0.0
    )


def _association(direction: Array, other: Block, block: Block) -> Array:
    """The part of Xᵀa on these rows, where a coefficient of the short model is aᵀy."""
    weights = block.weighted(block.dot(direction))
    return other.take(span(block)).tdot(weights) + other.shift * weights.sum()


@dataclass(frozen=True, eq=False, repr=False)
class Reversal(Displayable):
    """A coefficient over all rows and within groups.

    Attributes
    ----------
    pooled, within
        The model's own coefficient, and that with an intercept for each group.
    table
        A row for the fit to each group by itself, as in `Sensitivity`, with its `nobs`.
    """

    name: Any
    pooled: float
    within: float
    table: pd.DataFrame

    @property
    def reversed(self) -> bool:
        """Whether the two have opposite signs: Simpson's paradox."""
        return bool(self.pooled * self.within < 0)

    def summary(self) -> Report:
        """Each group's coefficient, and whether the sign reverses."""
        opposite = int((self.table["coef"] * self.pooled < 0).sum())
        note = (
            f"The coefficient is {significant(self.pooled)} over all rows and "
            f"{significant(self.within)} within groups{': it reverses' if self.reversed else ''}. "
            f"It has the opposite sign in {opposite} of {count(len(self.table), 'group')}."
        )
        table = Table.from_frame(
            self.table.drop(columns="statistic"), {"pvalue": pvalue, "nobs": integer}
        )
        return Report(f"Coefficient of {self.name} by Group", [table], [note])


def sign_reversal(result: Fitted, name: Hashable, by: PerRow) -> Reversal:
    """Compare a coefficient with its values inside groups.

    Parameters
    ----------
    result
        A fitted model.
    name
        The coefficient.
    by
        The groups: a column's name, a Series or an array.

    Returns
    -------
    The coefficient in all rows and in each group.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [3, 2, 1.3, 8, 7.2, 6], "x": [1, 2, 3, 6, 7, 8], "g": list("aaabbb")}
    >>> found = ir.diagnostics.sign_reversal(ir.ols("y ~ x", data).fit(), "x", by="g")
    >>> print(f"{found.pooled:.2f} {found.within:.3f} {found.reversed}")
    0.81 -0.925 True
    """
    design = in_memory(inferential(result, "sign_reversal"), "sign_reversal")
    j, groups = position(name, result.names), read_groups(result, by, "by")
    table, sizes = group_fits(result, groups)
    frame = pd.DataFrame(
        table[:, j], pd.Index(groups.levels, tupleize_cols=False), ESTIMATE_COLUMNS
    )
    within = identified(refit(result, with_intercepts(design, groups)))[j, 0]
    return Reversal(result.names[j], identified(result)[j, 0], within, frame.assign(nobs=sizes))
