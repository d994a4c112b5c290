"""Whether the answer depends on the range or the group that was studied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import PerRow
from inferreg.data.mask import numbers
from inferreg.diagnostics.fitted import Fitted, in_memory
from inferreg.diagnostics.refits import identified, refit
from inferreg.diagnostics.working import Span, Working
from inferreg.errors import DataError, FitError, InferregError, count
from inferreg.formula.values import Labels, as_labels
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Number, Report, Table, integer, significant

MOST_GROUPS = 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(JointTest):
    """A model's coefficients in each part of the data, and the test that they are the same.

    Attributes
    ----------
    params, bse
        A row for each part. They are NaN where a part cannot identify a coefficient.
    nobs
        The number of rows in each part.
    """

    params: pd.DataFrame
    bse: pd.DataFrame
    nobs: pd.Series

    def summary(self) -> Report:
        """The parts side by side, and the test."""
        rows = []
        for name in self.params:
            rows.append([str(name), *map(significant, self.params[name])])
            rows.append(["", *(Number(f"({significant(error)})") for error in self.bse[name])])
        rows.append(["N", *map(integer, self.nobs)])
        parts = Table(rows, ["", *map(str, self.params.index)], rules=(len(rows) - 1,))
        test = super().summary()
        return replace(test, tables=[parts, *test.tables])


def group_fits(result: Any, groups: Labels) -> tuple[Array, Array]:
    """`identified` for a fit to each group, NaN if there is none; and the groups' sizes."""
    design, size = in_memory(result, "A fit to each group"), len(groups.levels)
    table = np.full((size, len(result.names), 6), np.nan)
    for code in progress(range(size), "Fitting groups"):
        try:
            part = design.at(np.flatnonzero(groups.codes == code))
            table[code] = identified(refit(result, part))
        except FitError:
            continue
    counts = design.rows.collect("A fit to each group").counts
    return table, np.bincount(groups.codes, counts, size).astype(int)


def read_groups(result: Fitted, spec: Any, what: str) -> Labels:
    """The groups in a column, Series or array, of which there must be several."""
    groups = as_labels(in_memory(result, what).per_row(spec, what))
    if missing := np.count_nonzero(groups.codes < 0):
        raise DataError(
            f"{what} is missing on {count(missing, 'row')} of the fit. Drop them first."
        )
    groups = groups.present(None)
    if not 2 <= len(groups.levels) <= MOST_GROUPS:
        raise DataError(
            f"{what} must divide the rows into 2 to {MOST_GROUPS} groups, but makes "
            f"{len(groups.levels):,}. For a numeric column, pass a condition such as df.x > 10."
        )
    return groups


def _stability(working: Working, groups: Labels, title: str, null: str) -> Stability:
    test = working.test_added(partial(_interactions, working, groups), title, null)
    table, sizes = group_fits(working.result, groups)
    index, names = pd.Index(groups.levels, tupleize_cols=False), list(working.result.names)
    return Stability(
        **vars(test),
        params=pd.DataFrame(table[:, :, 0], index, names),
        bse=pd.DataFrame(table[:, :, 1], index, names),
        nobs=pd.Series(sizes, index),
    )


def _interactions(working: Working, groups: Labels, rows: Span) -> Array:
    """The design's columns, set to zero outside each group but the first."""
    projection, codes = working.fit.projection, groups.codes[rows]
    columns = projection.centred(working.data.take(rows)).matrix().T
    if projection.rank:
        columns = np.vstack([np.ones(len(codes)), columns])
    return np.concatenate([columns * (codes == code) for code in range(1, len(groups.levels))])


def chow(result: Fitted, split: PerRow) -> Stability:
    """Chow's test that every coefficient is the same in two or more groups of rows.

    Under the classical covariance, F = [(RSS − ΣRSSg)/q] / [ΣRSSg/(n − p − q)], where q counts
    the coefficients that the groups add. Any other covariance of the result is used in a Wald
    test. A group too small to fit gives Chow's forecast test.

    Parameters
    ----------
    result
        A fitted model.
    split
        How many of the rows used come before the break; or each row's group, as a column's name,
        a Series or an array, such as ``df.year >= 1990``.

    Returns
    -------
    The test, with each group's coefficients.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> test = ir.diagnostics.chow(ir.ols("foodexp ~ income", engel).fit(), engel.income > 1000)
    >>> print(f"F{test.df} = {test.statistic:.2f}")
    F(2, 231) = 14.62
    """
    working = Working(result, "chow")
    if isinstance(split, int | np.integer):
        if not 0 < split < working.n:
            raise InferregError(
                f"split counts the rows before the break, from 1 to {working.n - 1:,}; got {split}. "
                "To split at a value, pass a condition such as df.year >= 1990."
            )
        groups = Labels((np.arange(working.n) >= split).astype(np.intp), ("before", "after"))
    else:
        groups = read_groups(result, split, "split")
    return _stability(working, groups, "Chow Test", "the coefficients are the same in each group")


def range_stability(result: Fitted, variable: PerRow, bins: int | Sequence[float] = 3) -> Stability:
    """Fit the model on sub-ranges of a variable, and test that the coefficients are the same.

    The test is `chow` across the ranges. Transforms keep what they learnt from all rows, so that
    a coefficient means the same in each.

    Parameters
    ----------
    result
        A fitted model.
    variable
        A numeric predictor or any other column, by name; or a Series or an array.
    bins
        How many ranges, of about equal counts; or the values at which to cut.

    Returns
    -------
    The test, with each range's coefficients.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> ir.diagnostics.range_stability(res, "income").params["income"].round(2).tolist()
    [0.64, 0.65, 0.4]
    """
    working = Working(result, "range_stability")
    named = isinstance(variable, str | int | np.integer)
    name = str(variable) if named else getattr(variable, "name", None) or "variable"
    if named and name in working.variables:
        values = working.variables[name]
    else:
        values = numbers(working.design.per_row(variable, "variable"), name)
    if not np.isfinite(values).all():
        raise DataError(f"{name} is missing or infinite on some rows of the fit. Drop them first.")
    if name == result.schema.endog_name:
        raise InferregError("Ranges of the response bias every slope. Use ranges of a predictor.")
    if isinstance(bins, int | np.integer) and 2 <= bins <= MOST_GROUPS:
        cuts = equal_cuts(values, int(bins), working.counts)
    elif np.ndim(bins) == 1 and len(bins) < MOST_GROUPS:  # type: ignore[arg-type]
        cuts = np.unique(np.asarray(bins, dtype=float))
    else:
        raise InferregError(f"bins must be a number from 2 to {MOST_GROUPS}, or values to cut at.")
    cuts = cuts[(cuts >= values.min()) & (cuts < values.max())]
    if not len(cuts):
        raise DataError(f"No cut divides {name}, which runs from {values.min()} to {values.max()}.")
    edges = [values.min(), *cuts, values.max()]
    digits = next(d for d in range(4, 18) if len({f"{e:.{d}g}" for e in edges}) == len(set(edges)))
    labels = [f"({low:.{digits}g}, {high:.{digits}g}]" for low, high in pairwise(edges)]
    groups = Labels(np.searchsorted(cuts, values), ("[" + labels[0][1:], *labels[1:]))
    null = f"the coefficients are the same in each range of {name}"
    return _stability(working, groups.present(None), "Range Stability Test", null)


def equal_cuts(values: Array, bins: int, counts: Array | None = None) -> Array:
    """Values that end ranges of about equal counts. Ties may leave fewer ranges than `bins`."""
    levels = np.arange(1, bins) / bins
    cuts, top = np.quantile(values, levels, method="inverted_cdf", weights=counts), values.max()
    if cuts[-1] == top:
        cuts[cuts == top] = values.max(where=values < top, initial=values.min())
    return np.unique(cuts)
