"""Remove nuisance variables from some columns, and correlate what is left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Data, PerRow
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.data.build import from_formula
from inferreg.data.design import MemoryDesign, Request
from inferreg.data.mask import Mask, numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, FormulaError, listing
from inferreg.formula.bases import refuse_smooths
from inferreg.formula.parse import quote
from inferreg.formula.values import stored_rounding
from inferreg.inference import reference
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, integer, pvalue
from inferreg.report.numbers import limit_headings


def partial_out(
    data: Data,
    columns: str | Sequence[Any],
    on: str | Sequence[Any],
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
) -> pd.DataFrame:
    """The residuals of some columns from their least-squares fits on nuisance variables.

    Regressing one result on the others gives the coefficients of the full regression (Frisch,
    Waugh and Lovell), though not its degrees of freedom.

    Parameters
    ----------
    data, columns
        A table, and the names of numeric columns in it.
    on
        The right side of a formula, such as ``"age + C(country)"`` or ``"age | firm"``; or a list
        of columns' names.
    weights, freq_weights
        As for `ols`.

    Returns
    -------
    A frame of those columns, with every row of `data`. All are fitted on the same rows: one that
    lacks any variable is NaN throughout.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1.0, 3.0, 10.0, 14.0], "group": ["a", "a", "b", "b"]}
    >>> ir.partial_out(data, ["y"], on="group").y.round(9).tolist()
    [-1.0, 1.0, -2.0, 2.0]
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    design, _, residuals = _residuals(data, names, on, weights, freq_weights)
    every = np.full((len(names), design.source.n), np.nan)
    every[:, slice(None) if design.kept is None else design.kept] = residuals
    return pd.DataFrame(every.T, design.source.index, names, copy=False)


def _residuals(
    data: Any, names: list[Any], on: Any, weights: Any, freq_weights: Any
) -> tuple[MemoryDesign, LinearFit, Array]:
    """The nuisance design, a fit on it, and a row of residuals for each column."""
    if not names:
        raise DataError("No columns were named. Pass those to be residualised, as in ['y', 'x'].")
    source = Source(data)
    mask, values = Mask(source.n), np.array([numbers(source.column(n), str(n)) for n in names])
    mask.screen_columns(names, values)
    mask.check_finite(mask.kept())
    terms = _nuisance_terms(on, [name for name in source.names if name not in names])
    incomplete = None if mask.kept() is None else np.isnan(values).any(axis=0)
    request = Request(weights, freq_weights, parts={"effects"}, excluded=incomplete)
    design = from_formula(f"{quote(names[0])} ~ {terms}", source, request)
    refuse_smooths(design.schema.every_variable)
    if design.schema.offsets:
        raise FormulaError("An offset cannot be partialled out. Subtract it from the column first.")
    values = values if design.kept is None else values[:, design.kept]
    block, sizes = design.rows.collect("partial_out"), np.linalg.norm(values, axis=1)
    fit: LinearFit
    if design.schema.absorbed or design.schema.coding.constant is not None:
        values = values - values.mean(axis=1, keepdims=True)
    noise = 1e-13 * np.linalg.norm(values, axis=1) + 2e-15 * sizes
    noise += sizes * [2 * stored_rounding(source.column(name).dtype) for name in names]
    if design.schema.absorbed:
        from inferreg.core.absorption.solver import absorb, absorbed_terms

        fit = absorb(design.rows, absorbed_terms(design.schema))
        values = fit.projection.applied(block, values)
    else:
        fit = least_squares(design.rows)
    regressors, weight = fit.projection(block), 1.0 if block.weights is None else block.weights
    for column in values:
        # The second projection removes the rounding errors of the first.
        for _ in range(2):
            column -= regressors.dot(fit.root @ (regressors.tdot(column * weight) @ fit.root))
    values[np.linalg.norm(values, axis=1) <= noise] = 0
    return design, fit, values


def _nuisance_terms(on: Any, others: list[Any]) -> str:
    """The right side of a formula. A lone dot stands for the `others`, the columns not named."""
    if not isinstance(on, str):
        return " + ".join(map(quote, on)) or "1"
    terms = on.strip().removeprefix("~").strip()
    if terms.startswith("|"):
        return f"1 {terms}"
    return _nuisance_terms(others, []) if terms == "." else terms


@dataclass(frozen=True, eq=False, repr=False)
class PartialCorrelation(Displayable):
    """The correlation `r` of two columns' residuals, with its t test on `df` degrees of freedom."""

    names: tuple[Any, Any]
    on: str
    r: float
    nobs: int
    df: float

    @property
    def statistic(self) -> float:
        """t = r·√(df/(1 − r²)), which is also that of one column in the fit of the other."""
        left = 1 - self.r**2
        return self.r * math.sqrt(self.df / left) if left else math.copysign(math.inf, self.r)

    @property
    def pvalue(self) -> float:
        """The two-sided p-value for no partial correlation."""
        return float(reference.two_sided(np.array(self.statistic), self.df))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The interval from Fisher's z, whose variance is 1/(df − 1) for normal data."""
        with np.errstate(divide="ignore"):
            margin = reference.critical(alpha, np.inf) / np.sqrt(self.df - 1)
            return np.tanh(np.arctanh(self.r) + np.array([-margin, margin]))

    def __float__(self) -> float:
        return self.r

    def summary(self, alpha: float = 0.05) -> Report:
        """The correlation with its test and interval."""
        test = [fixed(self.statistic), integer(self.df), pvalue(self.pvalue)]
        r, lower, upper = (fixed(value, 4) for value in (self.r, *self.conf_int(alpha)))
        header = ["", "r", "t", "df", "P>|t|", *limit_headings(alpha)]
        table = Table([[" and ".join(map(str, self.names)), r, *test, lower, upper]], header)
        return Report("Partial Correlation", [table], [f"Given {self.on}, on {self.nobs:,} rows."])


def partial_corr(
    data: Data,
    x: str | Sequence[str],
    y: str | Sequence[str] | None = None,
    on: str | Sequence[Any] = "1",
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
) -> PartialCorrelation:
    """The correlation of two columns once nuisance variables are removed from both.

    Parameters
    ----------
    data, x, y
        A table and the names of two numeric columns, which may also be given as one list.
    on, weights, freq_weights
        As for `partial_out`.

    Returns
    -------
    An object with `r`, `statistic`, `df`, `pvalue` and `conf_int`.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"x": [1, 2, 3, 11, 12, 13], "y": [3, 1, 2, 13, 11, 12], "group": list("aaabbb")}
    >>> print(f"{ir.partial_corr(data, 'x', 'y', on='group').r:.2f}")
    -0.50
    """
    names = list(x) if y is None and not isinstance(x, str) else [x, y]
    if len(names) != 2 or None in names:
        raise DataError("Name two columns. For a whole matrix, use partial_out(...).corr().")
    design, fit, residuals = _residuals(data, names, on, weights, freq_weights)
    if fit.df_resid < 2:
        raise FitError("Too few rows are left after the nuisance variables. Use fewer of them.")
    if explained := [name for name, row in zip(names, residuals, strict=True) if not row.any()]:
        raise FitError(f"The nuisance variables explain {listing(explained)} fully. Use fewer.")
    weight = design.rows.collect("partial_corr").weights
    products = residuals * (1.0 if weight is None else weight) @ residuals.T
    r = float(np.clip(products[0, 1] / np.prod(np.sqrt(products.diagonal())), -1, 1))
    terms = (design.schema.formula or "").partition(" ~ ")[2]
    return PartialCorrelation((names[0], names[1]), terms, r, fit.nobs, fit.df_resid - 1)
