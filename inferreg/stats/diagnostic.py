"""Tests of a regression's variance, autocorrelation and linearity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import PerRow
from inferreg.diagnostics.fitted import Fitted, with_errors
from inferreg.diagnostics.form import added_powers, reset
from inferreg.diagnostics.residuals import quadratic_terms
from inferreg.diagnostics.serial import breusch_godfrey, series
from inferreg.diagnostics.working import Working, standardised
from inferreg.errors import (
    DataError,
    FitError,
    InferregError,
    check_choice,
    check_fraction,
    silenced,
)
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.inference.reference import chi2_tail, f_tail
from inferreg.limits import require_memory
from inferreg.models.linear.model import OLS
from inferreg.models.linear.results import LinearResults
from inferreg.records import Array
from inferreg.stats.stattools import complete, floats, varying

__getattr__ = explaining(__name__)

_ORDERINGS = {
    **dict.fromkeys(("increasing", "inc", "i"), "increasing"),
    **dict.fromkeys(("decreasing", "dec", "d"), "decreasing"),
    **dict.fromkeys(("two-sided", "2-sided", "2"), "two-sided"),
}
_RECURSED_ROWS = 64


class MultiplierTest(NamedTuple):
    """A Lagrange multiplier statistic and its p-value, then the F form and its p-value."""

    lm: float
    lmpval: float
    fval: float
    fpval: float


class VarianceRatio(NamedTuple):
    """The later rows' variance over the earlier rows', its p-value, and the alternative."""

    fval: float
    pval: float
    ordering: str


def _auxiliary(y: ArrayLike, x: ArrayLike) -> LinearResults:
    """A regression in which repeated columns are expected, and count for nothing."""
    with silenced():
        fit = OLS(y, x).fit()
    if not fit.df_resid:
        raise FitError(f"The test needs more rows than its {fit.nobs} columns.")
    return fit


def _check_rows(y: Array, x: ArrayLike) -> None:
    if np.shape(x)[:1] != (len(y),):
        raise DataError(
            f"There are {len(y):,} values, but the columns have shape {np.shape(x)}. Use "
            "res.model.exog for the rows fitted."
        )


def het_breuschpagan(resid: ArrayLike, exog_het: ArrayLike, robust: bool = True) -> MultiplierTest:
    """The Breusch–Pagan test of equal variance.

    Parameters
    ----------
    resid
        The residuals.
    exog_het
        The columns on which their variance may depend, with a constant.
    robust
        True for Koenker's n·R²; False for the original, which needs normal errors.

    Returns
    -------
    The statistic and its p-value, then F and its p-value.
    """
    _check_rows(resid := floats(resid, "A test of equal variance"), exog_het)
    fit = _auxiliary(resid**2, exog_het)
    if not fit.k_constant:
        raise DataError("exog_het needs a constant column. Use add_constant.")
    if not fit.df_model:
        raise DataError("The variance needs a predictor. Pass a column besides the constant.")
    statistic = fit.nobs * fit.rsquared if robust else fit.ess / fit.model.endog.mean() ** 2 / 2
    return MultiplierTest(statistic, chi2_tail(statistic, fit.df_model), fit.fvalue, fit.f_pvalue)


def het_white(resid: ArrayLike, exog: ArrayLike, interaction_terms: bool = True) -> MultiplierTest:
    """White's test of equal variance: `het_breuschpagan` on the columns, squares and products.

    Parameters
    ----------
    resid, exog
        The residuals and the design matrix. A constant is added if it has none.
    interaction_terms
        False uses the squares alone.

    Returns
    -------
    n·R² and its p-value, then F and its p-value.
    """
    columns = np.asarray(exog, dtype=float).reshape(np.shape(exog)[0], -1).T
    columns = columns[np.fmax.reduce(columns, 1) > np.fmin.reduce(columns, 1)]
    ones = np.ones(columns.shape[1])
    if not interaction_terms:
        return het_breuschpagan(resid, np.vstack([ones, columns**2]).T)
    require_memory(len(ones) * (len(columns) + 2) ** 2, "White's test", "Use het_breuschpagan.")
    centred = columns - np.nanmean(columns, axis=1, keepdims=True)
    return het_breuschpagan(resid, quadratic_terms(centred).T)


def het_goldfeldquandt(
    y: ArrayLike,
    x: ArrayLike,
    idx: int | None = None,
    split: float | None = None,
    drop: float | None = None,
    alternative: str = "increasing",
    *,
    result_object: bool | None = None,
) -> VarianceRatio:
    """The Goldfeld–Quandt test: fit the first rows and the last apart, and compare their variances.

    Parameters
    ----------
    y, x
        The response or the residuals, and the design matrix.
    idx
        The position of a column to sort the rows by.
    split, drop
        The number or the share of rows in the first part, by default half; and of those after it
        that are left out.
    alternative
        That the variance is "increasing", "decreasing" or either ("two-sided").
    result_object
        Changes nothing: the answer is always a named tuple.

    Returns
    -------
    F, its p-value and the alternative.
    """
    check_choice("alternative", alternative.lower(), _ORDERINGS)
    y, x = (complete(each, "het_goldfeldquandt") for each in (y, x))
    n, x = len(y), x.reshape(len(x), -1)
    _check_rows(y, x)
    order = np.arange(n) if idx is None else np.argsort(x[:, idx], kind="stable")
    first, gap = (int(n * k if 0 < k < 1 else k) for k in (split or 0.5, drop or 0))
    if first <= 0 or gap < 0 or first + gap >= n:
        raise InferregError(f"split and drop must leave some of the {n:,} rows in each part.")
    early, late = (_auxiliary(y[rows], x[rows]) for rows in (order[:first], order[first + gap :]))
    if not early.scale or not late.scale:
        raise FitError("The fit is exact in one part, so there are no variances to compare.")
    ratio, ordering = late.scale / early.scale, _ORDERINGS[alternative.lower()]
    up = f_tail(ratio, late.df_resid, early.df_resid)
    down = f_tail(1 / ratio, early.df_resid, late.df_resid)
    pvalues = {"increasing": up, "decreasing": down, "two-sided": min(2 * up, 2 * down, 1.0)}
    return VarianceRatio(ratio, pvalues[ordering], ordering)


def acorr_breusch_godfrey(
    res: Fitted, nlags: int | None = None, *, result_object: bool | None = None
) -> MultiplierTest:
    """The test of autocorrelation that `diagnostics.breusch_godfrey` makes, with its F form.

    Parameters
    ----------
    res
        A linear model's result.
    nlags
        The highest lag. By default a fifth of the rows, but at most 10.
    result_object
        Changes nothing: the answer is always a named tuple.

    Returns
    -------
    n·R² and its p-value, then F and its p-value.
    """
    fit = with_errors(res, "acorr_breusch_godfrey").fit
    test = breusch_godfrey(res, min(10, int(fit.nobs) // 5) if nlags is None else nlags)
    df = fit.df_resid - test.df_num
    f = test.fvalue * df / (fit.nobs - test.statistic)
    return MultiplierTest(test.statistic, test.pvalue, f, f_tail(f, test.df_num, df))


def acorr_ljungbox(
    x: ArrayLike,
    lags: int | Sequence[int] | None = None,
    boxpierce: bool = False,
    model_df: int = 0,
    period: int | None = None,
    return_df: bool = True,
) -> pd.DataFrame:
    """The Ljung–Box test that a series is uncorrelated up to each of some lags.

    Parameters
    ----------
    x
        The residuals, in the order of time.
    lags, period
        The highest lag, or a list. By default a fifth of the rows, but at most 10 or two periods.
    boxpierce
        Add the Box–Pierce test.
    model_df
        The number of autoregressive and moving-average terms that were fitted.
    return_df
        Changes nothing.

    Returns
    -------
    A row for each lag, with `lb_stat` and `lb_pvalue`, and perhaps `bp_stat` and `bp_pvalue`.
    """
    values = varying(x, "acorr_ljungbox").squeeze()
    n, values = len(values), standardised(values)
    lags = min(n // 5, 2 * (period or 5)) if lags is None else lags
    shown = np.asarray(lags) if np.ndim(lags) else np.arange(np.max(lags)) + 1
    if shown.dtype.kind not in "iu" or not len(shown) or shown.min() < 1 or shown.max() >= n:
        raise InferregError(f"lags must be whole numbers from 1 to {n - 1:,}, not {lags}.")
    every = np.arange(shown.max()) + 1
    squares = np.array([values[k:] @ values[:-k] for k in every]) ** 2 / n
    terms = {"lb": squares * (n + 2) / (n - every)} | ({"bp": squares} if boxpierce else {})
    table = pd.DataFrame(index=shown)
    for name, each in terms.items():
        table[f"{name}_stat"] = sums = each.cumsum()[shown - 1]
        dfs = np.where(shown > model_df, shown - model_df, np.nan)
        table[f"{name}_pvalue"] = list(map(chi2_tail, sums, dfs))
    return table


def linear_reset(
    res: Fitted,
    power: int | Sequence[int] = 3,
    test_type: str = "fitted",
    use_f: bool | None = None,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
) -> JointTest:
    """Ramsey's RESET: test whether some powers add to the model.

    Parameters
    ----------
    res, power
        As for `diagnostics.reset`.
    test_type
        Take powers of the "fitted" values, of each column with more than two values ("exog"), or
        of the columns' first principal component ("princomp").
    use_f
        True for F and False for χ². The default is χ² under the classical covariance, and else F.
    cov_type, cov_kwds
        A covariance to use in place of the result's.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.
    """
    check_choice("test_type", test_type, ("fitted", "exog", "princomp"))
    result = with_errors(res, "linear_reset")
    if cov_type or cov_kwds:
        result = result.get_robustcov_results(cov_type, **(cov_kwds or {}))
    if test_type == "fitted":
        test = reset(result, power)
    else:
        working, columns = Working(result, "linear_reset"), result._as_fitted.model.exog.T
        if not (variables := [each for each in columns if len(np.unique(each)) > 2]):
            raise FitError("No column has more than two values, so their powers add nothing.")
        if test_type == "princomp":
            columns = np.array([*map(standardised, columns)]) if result.k_constant else columns
            variables = [np.linalg.eigh(columns @ columns.T).eigenvectors[:, -1] @ columns]
        what = "the columns" if test_type == "exog" else "the first principal component"
        test = added_powers(working, variables, power, what)
    if result.cov_type != "nonrobust" if use_f is None else use_f:
        return test
    return replace(test, statistic=test.fvalue * test.df_num, df_denom=None)


def _ordered(res: Fitted, job: str, order_by: Any) -> tuple[Working, Array, Array]:
    """The fit; its weighted columns, made orthonormal; and the rows' order."""
    working, order = series(res, job, None)
    if isinstance(order_by, np.ndarray) and np.array_equal(np.sort(order_by), np.sort(order)):
        order = order_by.astype(np.intp)
    elif isinstance(order_by, list) and all(isinstance(each, str) for each in order_by):
        keys = [working.design.per_row(each, "order_by").rank() for each in order_by]
        order = np.lexsort(keys[::-1])
    elif order_by is not None:
        order = series(res, job, order_by)[1]
    basis = working.along(working.root) * np.sqrt(np.reshape(working.precision, (-1, 1)))
    return working, basis, order


def linear_rainbow(
    res: Fitted, frac: float = 0.5, order_by: PerRow = None, use_distance: bool = False
) -> tuple[float, float]:
    """Utts's rainbow test: whether the model fits the central rows better than it fits them all.

    Parameters
    ----------
    res
        A linear model's result.
    frac
        The share of the rows that are central.
    order_by
        Names of columns or values to sort the rows by, or an array of their positions in order.
    use_distance
        Take as central the rows of least leverage, which are nearest to the mean of the columns.

    Returns
    -------
    F and its p-value.
    """
    check_fraction("frac", frac)
    if use_distance and order_by is not None:
        raise InferregError("order_by and use_distance each choose the central rows. Pass one.")
    working, basis, order = _ordered(res, "linear_rainbow", order_by)
    start, size = math.ceil((1 - frac) * working.n / 2), int(frac * working.n)
    if use_distance:
        start, order = 0, np.argsort(working.leverage.round(13), kind="stable")
    if size <= basis.shape[1]:
        raise FitError(f"frac leaves {size} rows for {basis.shape[1]} columns. Raise it.")
    central = order[start : start + size]
    residuals, basis = working.pearson[central], basis[central]
    coefficients, _, rank, _ = np.linalg.lstsq(basis, residuals, rcond=1e-9)
    rss, df = np.sum((residuals - basis @ coefficients) ** 2), size - int(rank)
    extra = working.fit.df_resid - df
    f = float((working.rss - rss) / extra / (rss / df))
    return f, f_tail(f, extra, df)


def linear_harvey_collier(
    res: Fitted, order_by: PerRow = None, skip: int | None = None
) -> tuple[float, float]:
    """Harvey and Collier's test of linearity: whether the recursive residuals have mean zero.

    Parameters
    ----------
    res, order_by
        As for `linear_rainbow`.
    skip
        The number of rows in the first fit. By default, as many as there are coefficients.

    Returns
    -------
    The t `statistic` and its `pvalue`.
    """
    from scipy.stats import ttest_1samp

    working, basis, order = _ordered(res, "linear_harvey_collier", order_by)
    rows, rank = np.column_stack([basis, working.pearson])[order], basis.shape[1]
    skip = rank if skip is None else skip
    if not rank <= skip < working.n - 1 or np.linalg.matrix_rank(rows[:skip, :-1], 1e-12) < rank:
        raise FitError(
            f"The first {skip} rows must determine all {rank} coefficients, and two more must "
            "follow. Choose another number with skip=."
        )
    return ttest_1samp(_recursive_residuals(rows, skip), 0)


def _recursive_residuals(rows: Array, skip: int) -> Array:
    """The standardised error in predicting each row's last entry from the fit to earlier rows.

    For a run of rows these are the errors of one earlier fit, whitened by the Cholesky factor of
    their covariance I + GGᵀ.
    """
    from scipy.linalg import solve_triangular

    rank, triangle, found = rows.shape[1] - 1, _triangle(rows[:skip]), []
    for start in range(skip, len(rows), _RECURSED_ROWS):
        run = rows[start : start + _RECURSED_ROWS]
        gains = solve_triangular(triangle[:rank, :rank], run[:, :-1].T, trans="T")
        upper = _triangle(np.vstack([gains, np.eye(len(run))]))
        errors = run[:, -1] - triangle[:rank, -1] @ gains
        found.append(solve_triangular(upper, errors, trans="T") * np.sign(upper.diagonal()))
        triangle = _triangle(np.vstack([triangle, run]))
    return np.concatenate(found)


def _triangle(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, "r"))
