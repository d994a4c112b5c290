"""Series regression, with the number of terms chosen by leave-one-out error."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.data.model_data import ModelData
from inferreg.data.snapshot import snapshot
from inferreg.errors import FitError, FormulaError, check_choice, count, listing, warn
from inferreg.formula.parse import Formula, parse, quote
from inferreg.formula.transforms import whole_number
from inferreg.models.linear.leave_one_out import nested_press
from inferreg.models.linear.model import OLS
from inferreg.models.linear.nested import nested_least_squares
from inferreg.models.linear.results import LinearResults
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, canvas, fixed, integer, significant

_COLUMNS_PER_DEGREE = {"poly": 1, "fourier": 2, "spline": 1}
_DEFAULT_DEGREE = 10
_SPENT, _MOST_INFLATION = 3.0, 4.0


@dataclass(frozen=True, eq=False, repr=False)
class DegreeSelection(Displayable):
    """The fits of a series at each degree.

    Attributes
    ----------
    degree
        The degree with the least leave-one-out error.
    table
        A row for each degree from 1: `n_params`, `rsquared` and `rsquared_adj` on the training
        rows, the sum `press` and mean `loo_mse` of the squared leave-one-out errors, `aic`, `bic`.
    formula
        The formula at `degree`.
    """

    degree: int
    table: pd.DataFrame
    formula: str
    _largest: OLS
    _series: str
    notes: tuple[str, ...] = ()

    @cached_property
    def best(self) -> LinearResults:
        """The least-squares fit at `degree`, on the same rows.

        Its standard errors allow for the choice of degree, where that was close.
        """
        model, design = copy.copy(self._largest), self._largest.design
        model.design = replace(design, schema=replace(design.schema, formula=self.formula))
        result = model.on_rows(np.arange(design.rows.n)).fit()
        columns = _columns_of(result.model, self._series)
        return replace(result, covariance=_after_choice(result, columns, self.degree))

    def summary(self) -> Report:
        """The table, with the degree chosen."""
        table = self.table[["n_params", "rsquared", "loo_mse", "aic", "bic"]]
        rows = [
            [
                f"{degree}{' *' * (degree == self.degree)}",
                integer(size),
                fixed(rsquared, 4),
                significant(error, 5),
                fixed(aic, 2),
                fixed(bic, 2),
            ]
            for degree, size, rsquared, error, aic, bic in table.itertuples(name=None)
        ]
        header = ["degree", "parameters", "R-squared", "leave-one-out MSE", "AIC", "BIC"]
        notes = [f"* Least leave-one-out error: {self.formula}", *self.notes]
        if self.degree == len(table):
            notes.append("That is the largest degree tried. A larger max_degree may do better.")
        return Report("Choice of Degree", [Table(rows, header)], notes)

    def _draw_losses(self, ax: Any) -> Any:
        ax, loss = canvas.axes(ax), self.table["loo_mse"]
        ax.plot(loss.index, loss, "o-", color=canvas.BLUE)
        ax.axvline(self.degree, label=f"Best: {self.degree}", **canvas.style(1))
        ax.xaxis.get_major_locator().set_params(integer=True)
        canvas.log_if_wide(ax, loss.to_numpy())
        return canvas.titled(ax, "Degree", "Leave-one-out mean squared error")


def select_degree(
    formula: str,
    data: Data,
    max_degree: int | None = None,
    basis: str = "poly",
    *,
    variable: str | None = None,
    period: float | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> DegreeSelection:
    """Expand a predictor in a series, and choose its length by exact leave-one-out error.

    The error is the mean of (e/(1 − h))², for residuals e and leverages h. The bases are nested,
    so one factorisation of the largest gives these for every degree.

    Parameters
    ----------
    formula, data
        As for `ols`, with the predictor as it is: ``"y ~ x"``. Other terms stay in every model.
    max_degree
        The largest degree to try: by default 10, or less if the data cannot bear that.
    basis
        "poly" for ``poly(x, degree)``, "fourier" for ``fourier(x, degree)``, or "spline" for
        ``spline(x, degree)``, a natural cubic spline that gains a knot with each degree.
    variable
        The term to expand. By default, the first.
    period
        For "fourier". By default, the range of the variable.
    weights, freq_weights, offset, exposure, subset, missing, panel
        As for `ols`.
    sampling_weights
        Refused: use `cross_validate`.

    Returns
    -------
    The `degree` chosen, its fit as `best`, and the `table` of all that were tried.

    Examples
    --------
    >>> import numpy as np
    >>> import inferreg as ir
    >>> x = np.linspace(-2, 2, 200)
    >>> data = {"x": x, "y": x**3 - x + np.random.default_rng(1).normal(size=200)}
    >>> chosen = ir.select_degree("y ~ x", data, max_degree=8)
    >>> chosen.best.model.formula
    'y ~ poly(x, 3)'
    """
    check_choice("basis", basis, _COLUMNS_PER_DEGREE)
    if period is not None and basis != "fourier":
        raise TypeError("period= is for basis='fourier'.")
    if sampling_weights is not None:
        raise FitError("select_degree's criteria ignore sampling weights. Use cross_validate.")
    data = snapshot(data if isinstance(formula, str) else {})
    parsed = parse(formula, data.names)
    if parsed.absorbed or () not in parsed.terms:
        raise FormulaError(
            "select_degree needs an intercept, and absorbs no effects. Write 'y ~ x + C(firm)'."
        )
    code, step = _chosen_term(parsed, variable), _COLUMNS_PER_DEGREE[basis]
    request = Request(weights, freq_weights, None, offset, exposure, subset, missing, panel)
    most = _most_degrees(OLS._of_formula(formula, data, request), code, step, max_degree)
    ending = "" if period is None else f", period={float(period)!r}"

    def series(degree: int) -> str:
        return f"{basis}({code}, {degree}{ending})"

    model = OLS._of_formula(_rewritten(parsed, code, series(most)), data, request)
    table, degree, notes = _compare(model, _columns_of(model, series(most)), step)
    return DegreeSelection(
        degree,
        table,
        _rewritten(parsed, code, series(degree)),
        model,
        series(degree),
        (*notes, *model.schema.notes),
    )


def _columns_of(model: ModelData, series: str) -> Array:
    term = next(term for term in model.schema.coding.terms if _plain(term.name) == _plain(series))
    return np.arange(term.start, term.stop)


def _after_choice(result: LinearResults, columns: Array, degree: int) -> Covariance:
    """The classical covariance, widened along those of the series' columns that barely got in.

    Columns beyond the first degree are chosen if their mean t² is above about 2. Somewhat more
    than that of their evidence was spent on the choice, and is not counted again.
    """
    fit, classical = result.fit, result.covariance
    later = columns[len(columns) // degree :]
    later = later[~fit.aliased[later]]
    factors = np.ones(len(later))
    if len(later) and not fit.exact:
        # In reverse order, each column's direction is what it adds to those before it.
        axes = np.linalg.qr(fit.root[later[::-1]].T)[0][:, ::-1]
        squares = (result.coefficients.effects @ axes) ** 2 / fit.dispersion
        means = [
            np.max(squares[k:].cumsum() / np.arange(1, len(later) - k + 1))
            for k in range(len(later))
        ]
        factors = 1 / np.maximum(1 - _SPENT / np.array(means), 1 / _MOST_INFLATION)
    if factors.max(initial=1) < 1.1:
        return classical.noting(
            "The degree was chosen from these rows, by a margin that leaves the tests valid."
        )
    factor = (np.eye(fit.rank) + axes * (factors**0.5 - 1) @ axes.T) * classical.factor
    note = "Standard errors are widened to allow for the choice of degree from these rows."
    return replace(classical, name="selective", factor=factor, notes=(note,), named=False)


def _plain(code: str) -> str:
    return "".join(code.split())


def _chosen_term(formula: Formula, variable: str | None) -> str:
    codes = [term[0] for term in formula.terms if len(term) == 1]
    for code in codes:
        if variable is None or _plain(code) in (_plain(variable), _plain(quote(variable))):
            return code
    raise FormulaError(
        f"variable must be one of the formula's terms, {listing(codes)}, not {variable!r}."
        if codes
        else "The formula has no predictor to expand. Write it as 'y ~ x'."
    )


def _rewritten(formula: Formula, code: str, series: str) -> str:
    terms = [series if term == (code,) else ":".join(term) for term in formula.terms if term]
    return f"{formula.responses[0]} ~ {' + '.join([*terms, *formula.offsets])}"


def _most_degrees(straight: OLS, code: str, step: int, max_degree: int | None) -> int:
    """The largest degree to try, given the model in which the variable is a single column."""
    schema, block = straight.schema, straight.design.rows.collect("select_degree")
    position = [variable.code for variable in schema.variables].index(code)
    if schema.variables[position].levels is not None or block.values[position].ndim > 1:
        raise FormulaError(
            f"{code} is not one numeric column, so it cannot be expanded. Write the predictor as "
            "it is, as in 'y ~ x', and put it first or name it with variable=."
        )
    nobs = block.n if block.counts is None else int(block.counts.sum())
    distinct = len(np.unique(block.values[position]))
    most = min(distinct - 1, nobs - len(schema.coding.names)) // step
    if most < (1 if max_degree is None else whole_number("max_degree", max_degree, 1, 100)):
        raise FitError(
            f"With {count(nobs, 'row')} and {count(distinct, 'distinct value')} of {code}, the "
            f"degree can be at most {max(most, 0)}. Use a smaller max_degree, or more rows."
        )
    return min(most, _DEFAULT_DEGREE) if max_degree is None else int(max_degree)


def _compare(model: OLS, columns: Array, step: int) -> tuple[pd.DataFrame, int, list[str]]:
    """The table of the fits that gain `step` of these columns at a time, the best's degree, and notes."""
    degrees, rows = np.arange(1, len(columns) // step + 1), model.design.rows
    nested = nested_least_squares(rows, columns, degrees * step)
    fit, records = nested.fit, []
    fit.check_fittable(model.endog_names)
    (press, lost), notes = nested_press(nested, rows), []
    if lost:
        cause = (
            f"The others cannot predict {count(lost, 'row')} of leverage 1, such as the only one "
            "of a level."
        )
        if lost == fit.nobs:
            raise FitError(f"{cause} Use more rows, or fewer terms.")
        notes.append(f"{cause} Those rows are not scored at any degree.")
        warn(notes[-1])
    for rank, rss, total in zip(nested.ranks.tolist(), nested.rss, press, strict=True):
        part = replace(fit, rss=float(rss), df_resid=fit.nobs - rank)
        each = LinearResults.of(model, "OLS", part, Specification())
        records.append(
            (
                rank,
                each.rsquared,
                each.rsquared_adj,
                total,
                total / (fit.nobs - lost),
                each.aic,
                each.bic,
            )
        )
    names = ["n_params", "rsquared", "rsquared_adj", "press", "loo_mse", "aic", "bic"]
    # Once the fit is exact, the errors differ only by rounding.
    best = np.argmax(press <= press.min() + 1e-24 * fit.centred_tss)
    return pd.DataFrame(records, pd.Index(degrees, name="degree"), names), int(degrees[best]), notes
