"""Tests of the errors' variance and distribution."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from inferreg.core.least_squares import least_squares
from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows, Rows
from inferreg.diagnostics.fitted import Fitted
from inferreg.diagnostics.working import Working, append_columns, span
from inferreg.errors import FitError, count
from inferreg.formula.coding import Coding
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array

_MOST_WHITE_COLUMNS = 3_000
_EQUAL_VARIANCE = "the errors have equal variance"


def least_squares_working(result: Fitted, job: str, exact: bool = False) -> Working:
    """The residuals of a least-squares fit, which may be `exact` only if so marked."""
    working = Working(result, job)
    if not working.linear:
        raise FitError(
            f"{job} tests an assumption of least squares, which {result.model_name} does not "
            "make. Use res.diagnose() for the checks that apply."
        )
    if not exact:
        working.check_inexact()
    return working


def breusch_pagan(result: Fitted, robust: bool = True) -> JointTest:
    """The Breusch–Pagan test that the errors' variance does not depend on the predictors.

    The statistic is nR² from regressing the squared residuals on the design and a constant, and
    is referred to χ². A weighted fit's residuals are first multiplied by the roots of its
    weights, so that the test asks whether the weights are right.

    Parameters
    ----------
    result
        A fitted model.
    robust
        True for Koenker's studentised form; False for the original, which needs normal errors.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> test = ir.diagnostics.breusch_pagan(res)
    >>> print(f"chi2({test.df}) = {test.statistic:.2f}")
    chi2(1) = 109.26
    """
    working = least_squares_working(result, "breusch_pagan")
    rows = _squared_residuals(working)
    if rows.coding.constant is None:
        rows = append_columns(rows, lambda part: np.ones((1, len(working.residuals[part]))))
    return _variance_test("Breusch-Pagan Test", rows, robust)


def white(result: Fitted) -> JointTest:
    """White's test of equal variance: `breusch_pagan` on the columns, their squares and products.

    Products that repeat others, such as the square of a dummy, are not counted in the degrees of
    freedom.

    Parameters
    ----------
    result
        A fitted model.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> test = ir.diagnostics.white(res)
    >>> print(f"chi2({test.df}) = {test.statistic:.2f}")
    chi2(2) = 181.12
    """
    working = least_squares_working(result, "white")
    rows = _squared_residuals(working)
    constant = rows.coding.constant
    columns = np.arange(len(rows.shift))
    if constant is not None:
        columns = np.delete(columns, np.flatnonzero(constant)[0])
    size = (len(columns) + 1) * (len(columns) + 2) // 2
    if size > _MOST_WHITE_COLUMNS:
        raise FitError(f"White's test would need {count(size, 'column')}. Use breusch_pagan.")
    coding = Coding.of_matrix(range(size), np.eye(1, size)[0])
    # The rows are cut into blocks again, since each is now much wider.
    wide = MemoryRows(
        Block(coding, [], working.pearson, np.zeros(size), counts=working.counts)
    ).numbered()
    whole = rows.collect("white")
    means = whole.tdot(np.full(whole.n, 1 / whole.n))
    products = partial(_products, whole, columns, means)
    return _variance_test("White's Test", wide.mapped(products), True)


def _squared_residuals(working: Working) -> MemoryRows:
    squares = working.pearson**2 * (working.fit.nobs / working.rss)
    block = working.data.with_(y=squares, y_shift=1.0, offset=None, precision=None, sampling=None)
    return MemoryRows(block).numbered()


def quadratic_terms(centred: Array) -> Array:
    """Ones, some variables and all their products, as rows. Centred variables keep their digits."""
    factors = np.vstack([np.ones(centred.shape[1]), centred])
    return np.concatenate([row * factors[j:] for j, row in enumerate(factors)])


def _products(whole: Block, columns: Array, means: Array, block: Block) -> Block:
    part = whole.take(span(block))
    products = quadratic_terms((part.matrix() - means).T[columns])
    return block.with_(values=[products], y=part.y, y_shift=1.0, precision=part.precision)


def _variance_test(title: str, rows: Rows, robust: bool) -> JointTest:
    """The test from a regression of squared residuals whose mean is 1."""
    fit = least_squares(rows)
    if fit.rank < 2:
        raise FitError(f"There is no {title}: the model has no predictor for the variance.")
    if fit.df_resid <= 0:
        raise FitError(f"There is no {title}: it needs more rows than its {fit.rank} columns.")
    explained = max(fit.centred_tss - fit.rss, 0.0)
    spread = fit.centred_tss / fit.nobs if robust else 2.0
    return JointTest(title, _EQUAL_VARIANCE, explained / spread if spread else 0.0, fit.rank - 1)


@dataclass(frozen=True, eq=False, repr=False)
class NormalityTest(JointTest):
    """A test of normality, with the `skew` and `kurtosis`, which are 0 and 3 for the normal."""

    skew: float = 0.0
    kurtosis: float = 3.0


def jarque_bera(result: Fitted) -> NormalityTest:
    """The Jarque–Bera test of normal errors: n(S²/6 + (K − 3)²/24), referred to χ²(2).

    S and K are the `skew` and `kurtosis` of the residuals, after any weighting.

    Parameters
    ----------
    result
        A fitted model.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> test = ir.diagnostics.jarque_bera(res)
    >>> print(f"{test.statistic:.2f} {test.skew:.3f} {test.kurtosis:.3f}")
    10.94 -0.241 2.775
    """
    working = least_squares_working(result, "jarque_bera")
    return normality(working.pearson, working.counts)


def normality(values: Array, counts: Array | None) -> NormalityTest:
    """The Jarque–Bera test of some values, each repeated `counts` times."""
    centred = values - np.average(values, weights=counts)
    centred /= np.abs(centred).max()
    squares = centred * centred
    second, third, fourth = (
        float(np.average(power, weights=counts))
        for power in (squares, squares * centred, squares * squares)
    )
    skew, kurtosis = third / second**1.5, fourth / second**2
    n = len(values) if counts is None else float(counts.sum())
    statistic = n * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24)
    note = f"The residuals' skew is {skew:.3g} and their kurtosis {kurtosis:.3g}."
    return NormalityTest(
        "Jarque-Bera Test", "the errors are normal", statistic, 2, None, (note,), skew, kurtosis
    )
