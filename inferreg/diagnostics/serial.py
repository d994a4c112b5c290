"""Tests of autocorrelation in the errors."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.arguments import PerRow
from inferreg.core.factorise import complement
from inferreg.diagnostics.fitted import Fitted
from inferreg.diagnostics.residuals import least_squares_working
from inferreg.diagnostics.working import Span, Working
from inferreg.errors import DataError, FitError, check_choice, check_whole
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.limits import require_memory
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, integer, pvalue

_FEWEST_ROWS_FOR_NORMAL = 100
_ALTERNATIVES = {"greater": "positive", "less": "negative", "two-sided": "not zero"}


def series(result: Fitted, job: str, order_by: Any) -> tuple[Working, Array]:
    """The residuals, and the positions of the rows in the order of time."""
    working = least_squares_working(result, job)
    if result.schema.sampled:
        raise FitError(
            f"{job} is for a time series, and takes no sampling weights. Leave them out."
        )
    if working.counts is not None:
        raise FitError(f"{job} needs rows in order, and frequency weights give none. Repeat them.")
    if result.schema.absorbed:
        raise FitError(
            f"{job} is for one series, and absorbing effects makes residuals correlated by "
            "itself. Allow for correlation within groups with fit(cluster=...)."
        )
    if order_by is None:
        return working, np.arange(working.n)[working.design.time_order(job)]
    times = working.design.per_row(order_by, "order_by")
    if times.isna().any():
        raise DataError("order_by is missing on some rows of the fit. Drop or fill them.")
    return working, times.argsort(kind="stable").to_numpy()


def breusch_godfrey(result: Fitted, lags: int = 1, *, order_by: PerRow = None) -> JointTest:
    """The Breusch–Godfrey test of autocorrelation up to some lag.

    The statistic is nR² from regressing the residuals on the design and their own `lags` last
    values, which are zero before the first row. It is referred to χ²(`lags`), and stays valid
    with lags of the response among the predictors.

    Parameters
    ----------
    result
        A fitted model.
    lags
        The highest lag to test.
    order_by
        The time of each row: a column's name, a Series or an array. By default, the dates in the
        index, or else the rows' order.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> print(f"{ir.diagnostics.breusch_godfrey(res, 2).statistic:.2f}")
    23.75
    """
    working, order = series(result, "breusch_godfrey", order_by)
    check_whole("lags", lags, 1, working.fit.df_resid - 1)
    padded = np.append(np.zeros(lags), working.pearson[order])
    place = np.empty_like(order)
    place[order] = np.arange(working.n)
    gains = working.gains(partial(_lagged, padded, place, working.weights), lags)
    null = f"the errors are uncorrelated up to lag {lags}"
    statistic = working.n * float(gains.gain[0]) / working.rss
    return JointTest("Breusch-Godfrey Test", null, statistic, int(gains.df[0]))


def _lagged(padded: Array, place: Array, weights: Array | None, rows: Span) -> Array:
    lagged = padded[place[rows] + np.arange(len(padded) - len(place))[:, None]]
    return lagged if weights is None else lagged / np.sqrt(weights[rows])


@dataclass(frozen=True, eq=False, repr=False)
class DurbinWatson(Displayable):
    """The Durbin–Watson `statistic`, its `pvalue`, and the fit's residual degrees of freedom."""

    statistic: float
    pvalue: float
    df: float
    alternative: str

    def __float__(self) -> float:
        return self.statistic

    def summary(self) -> Report:
        """The statistic and its p-value."""
        row = ["DW", fixed(self.statistic), integer(self.df), pvalue(self.pvalue)]
        note = (
            "Null hypothesis: the errors are uncorrelated, against a correlation of neighbours "
            f"that is {_ALTERNATIVES[self.alternative]}."
        )
        table = Table([row], ["", "statistic", "df", "p-value"])
        return Report("Durbin-Watson Test", [table], [note])


def durbin_watson(
    result: Fitted, alternative: str = "greater", *, order_by: PerRow = None
) -> DurbinWatson:
    """The Durbin–Watson test: d = Σ(eₜ − eₜ₋₁)² / Σeₜ², which is near 2 without autocorrelation.

    The p-value is for this very design, so no tables of bounds are needed. It is exact under
    normal errors below 100 rows, and otherwise normal with the exact mean and variance of d.

    Parameters
    ----------
    alternative
        That the autocorrelation is "greater" than zero, "less", or either ("two-sided").
    order_by
        As for `breusch_godfrey`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> print(f"{ir.diagnostics.durbin_watson(res).statistic:.3f}")
    1.411
    """
    check_choice("alternative", alternative, _ALTERNATIVES)
    working, order = series(result, "durbin_watson", order_by)
    if working.fit.df_resid < 2:
        raise FitError("durbin_watson needs at least two residual degrees of freedom.")
    require_memory(3 * working.n * working.fit.rank, "durbin_watson", "Use breusch_godfrey.")
    statistic = float(np.sum(np.diff(working.pearson[order]) ** 2) / working.rss)
    basis = working.along(working.root)
    if working.weights is not None:
        basis *= np.sqrt(working.weights)[:, None]
    tails = _exact_tails if working.n < _FEWEST_ROWS_FOR_NORMAL else _normal_tails
    below, above = tails(basis if order_by is None else basis[order], statistic)
    p = {"greater": below, "less": above, "two-sided": min(2 * below, 2 * above, 1.0)}
    return DurbinWatson(statistic, p[alternative], working.fit.df_resid, alternative)


def _normal_tails(basis: Array, statistic: float) -> tuple[float, float]:
    """With d = eᵀAe/eᵀe and e = Mε, the moments of d follow from tr(MA) and tr(MAMA)."""
    n, df = len(basis), len(basis) - basis.shape[1]
    steps = np.diff(basis, axis=0)
    inner = steps.T @ steps
    bends = 2 * np.trace(inner) - 2 * np.einsum("ij,ij", steps[1:], steps[:-1])
    first = 2 * (n - 1) - np.trace(inner)
    second = 2 * (3 * n - 4) - 2 * bends + np.sum(inner**2)
    variance = 2 * (second - first**2 / df) / (df * (df + 2))
    z = (statistic - first / df) / math.sqrt(2 * variance)
    return math.erfc(-z) / 2, math.erfc(z) / 2


def _exact_tails(basis: Array, statistic: float) -> tuple[float, float]:
    """d ≤ statistic when Σ(λ − statistic)χ² ≤ 0, for the eigenvalues λ of A on the residuals."""
    steps = np.diff(complement(basis.T), axis=0)
    weights = np.linalg.eigvalsh(steps.T @ steps) - statistic
    return _chance_negative(weights), _chance_negative(-weights)


def _chance_negative(weights: Array) -> float:
    """P(Σ wχ²(1) < 0), by inverting the moment generating function M.

    The path of integration passes through the saddle point of M(s)/s, where the integrand does
    not oscillate, so that even a tiny probability keeps its digits.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.max() <= 0)

    def log_integrand(s: Array) -> Array:
        return -0.5 * np.log(1 - 2 * s[:, None] * weights).sum(axis=1) - np.log(-s)

    candidates = np.linspace(0, 0.5 / weights.min(), 202)[1:-1]
    saddle = candidates[np.argmin(log_integrand(candidates))]
    # The trapezium rule converges exponentially after the substitution t = exp(u).
    u, step = np.linspace(-30, 30, 1_201, retstep=True)
    t = -saddle * np.exp(u)
    return min(float((np.exp(log_integrand(saddle + 1j * t)).real @ t) * step / np.pi), 1.0)
