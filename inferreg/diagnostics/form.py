"""Tests of the functional form."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from inferreg.diagnostics.fitted import Fitted
from inferreg.diagnostics.working import Span, Working, standardised
from inferreg.errors import InferregError, listing
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array


def reset(result: Fitted, power: int | Sequence[int] = 3) -> JointTest:
    """Ramsey's RESET: test whether powers of the fitted values add to the model.

    The test uses the result's covariance, and is the same in any unit of the response. For a GLM
    it is the score test of powers of the linear predictor, and so a check of the link.

    Parameters
    ----------
    result
        A fitted model.
    power
        The highest power, so that the default adds the square and the cube; or a list of powers.

    Returns
    -------
    The test, with its `statistic` and `pvalue`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> test = ir.diagnostics.reset(res)
    >>> print(f"F{test.df} = {test.statistic:.2f}")
    F(2, 231) = 33.88
    """
    working = Working(result, "reset")
    fitted = working.predictor
    if working.data.offset is not None:
        fitted = fitted - working.data.offset
    return added_powers(working, [fitted], power, "the fitted values")


def added_powers(
    working: Working, variables: Sequence[Array], power: int | Sequence[int], what: str
) -> JointTest:
    """RESET with the powers of some variables that the design spans."""
    powers = list(range(2, power + 1)) if isinstance(power, int | np.integer) else power
    powers = sorted(set(np.atleast_1d(powers).tolist()))
    if not powers or not all(isinstance(k, int) and 2 <= k <= 10 for k in powers):
        raise InferregError(f"power must be a whole number from 2 to 10, or a list; got {power}.")
    # Centring changes the span of the powers only by lower powers and the constant.
    if working.result.k_constant and powers == list(range(2, powers[-1] + 1)):
        variables = [standardised(each) for each in variables]
    else:
        variables = [each / (np.abs(each).max() or 1) for each in variables]
    null = f"powers {listing(powers, 10)} of {what} add nothing"
    return working.test_added(partial(_powers, variables, powers), "RESET Test", null)


def _powers(variables: Sequence[Array], powers: Sequence[int], rows: Span) -> Array:
    return np.array([np.prod([each[rows]] * k, axis=0) for each in variables for k in powers])


def curvature(result: Fitted) -> pd.DataFrame:
    """Add the square of each numeric predictor in turn, and test it.

    Parameters
    ----------
    result
        A fitted model.

    Returns
    -------
    A row for each predictor: `statistic`, the signed t or z of its square under the result's
    covariance; `pvalue`; and `share`, the part of the residual sum of squares that the square
    explains. A predictor whose square the model already spans, such as a dummy, is left out.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> ir.diagnostics.curvature(res)[["statistic", "share"]].round(3)
            statistic  share
    income      -8.01  0.217
    """
    working = Working(result, "curvature")
    working.check_inexact()
    centre = bool(working.result.k_constant)
    variables = {
        name: (values, values.mean() if centre else 0.0)
        for name, values in working.variables.items()
    }
    table = {}
    if variables:
        gains = working.gains(working.as_seen(partial(_squares, list(variables.values()))), 1)
        for (name, variable), gain, df, sign, _ in zip(variables.items(), *gains, strict=True):
            if not df or working.fit.df_resid <= 1:
                continue
            if working.result.cov_type == "nonrobust":
                test = working.classical(gain, 1)
            else:
                test = working.test_added(partial(_squares, [variable]), "curvature test", "")
            table[name] = np.sign(sign[0]) * test.statistic**0.5, test.pvalue, gain / working.rss
    columns = ["statistic", "pvalue", "share"]
    return pd.DataFrame(list(table.values()), list(table), columns, dtype=float)


def _squares(variables: list[tuple[Array, float]], rows: Span) -> Array:
    return np.array([(values[rows] - centre) ** 2 for values, centre in variables])
