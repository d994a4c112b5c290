"""Influence, inflation of variances, and the spread of new observations."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import Labelled, PerRow
from inferreg.diagnostics.fitted import Fitted, with_errors
from inferreg.diagnostics.form import reset
from inferreg.diagnostics.influence import Influence, outlier_test
from inferreg.errors import DataError
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.models.linear.model import OLS
from inferreg.records import Array
from inferreg.report import Table

__all__ = [
    "GLMInfluence",
    "OLSInfluence",
    "outlier_test",
    "reset_ramsey",
    "summary_table",
    "variance_inflation_factor",
    "wls_prediction_std",
]

__getattr__ = explaining(__name__)

OLSInfluence = GLMInfluence = Influence


def reset_ramsey(res: Fitted, degree: int = 5) -> JointTest:
    """The F form of RESET, as `diagnostics.reset` gives it.

    Parameters
    ----------
    res
        A fitted model.
    degree
        The highest power of the fitted values to add.

    Returns
    -------
    The test, with its `fvalue` and `pvalue`.
    """
    return reset(res, degree)


def summary_table(res: Fitted, alpha: float = 0.05) -> tuple[Table, Array, list[str]]:
    """Each row's prediction, intervals, residual and influence.

    Parameters
    ----------
    res
        A linear model's result.
    alpha
        One less the level of the intervals.

    Returns
    -------
    A table to print, its numbers, and the names of its twelve columns.
    """
    influence, prediction = Influence(res), with_errors(res, "summary_table").get_prediction()
    y, fitted = res.model.endog, prediction.predicted_mean
    columns = {
        "row": np.arange(len(y)) + 1,
        "observed": y,
        "mean": fitted,
        "mean_se": prediction.se_mean,
    }
    for kind in ("mean", "obs"):
        lower, upper = prediction.conf_int(kind == "obs", alpha).T
        columns |= {f"{kind}_ci_lower": lower, f"{kind}_ci_upper": upper}
    columns |= {
        "resid": y - fitted,
        "resid_se": influence.resid_std / np.sqrt(res.model.weights),
        "standard_resid": influence.resid_studentized_internal,
        "cooks_d": influence.cooks_d,
    }
    frame = pd.DataFrame(columns)
    return Table.from_frame(frame.set_index("row")), frame.to_numpy(), list(columns)


def wls_prediction_std(
    res: Fitted, exog: ArrayLike | None = None, weights: PerRow = None, alpha: float = 0.05
) -> tuple[Array, Labelled, Labelled]:
    """The spread of new observations about their predictions, as `get_prediction` gives it.

    Parameters
    ----------
    res
        A linear model's result.
    exog, weights
        Rows of the design and their precision weights. By default, those of the fit.
    alpha
        One less the level of the intervals.

    Returns
    -------
    The standard deviations, the intervals' lower limits, and their upper limits.
    """
    if exog is not None and np.ndim(exog) < 2:
        exog = np.reshape(exog, (-1, len(res.names)))
    prediction = with_errors(res, "wls_prediction_std").get_prediction(exog, False, weights)
    lower, upper = prediction.conf_int(True, alpha).T
    if exog is None:
        lower, upper = map(res.model._observed.wrap, (lower, upper))
    return prediction.se_obs, lower, upper


def variance_inflation_factor(exog: ArrayLike, exog_idx: int, *, standardize: bool = True) -> float:
    """1/(1 − R²) for one column regressed on the others and a constant. A constant's own is 1.

    Parameters
    ----------
    exog, exog_idx
        The design matrix, and the position of one column in it.
    standardize
        False adds no constant, so that without one R² is not centred.

    Returns
    -------
    The factor.

    Examples
    --------
    >>> round(variance_inflation_factor([[1, 2], [2, 1], [3, 4], [4, 3], [5, 6]], 0), 2)
    3.08
    """
    exog = np.asarray(exog, dtype=float)
    if exog.ndim != 2 or exog_idx not in range(-exog.shape[1], exog.shape[1]):
        raise DataError(
            f"exog_idx must be the position of a column of the matrix exog, but it is {exog_idx!r} "
            f"and exog has shape {exog.shape}."
        )
    varies = np.fmax.reduce(exog) > np.fmin.reduce(exog)
    column, others = exog[:, exog_idx], np.delete(exog, exog_idx, axis=1)
    if standardize:
        if not varies[exog_idx]:
            return 1.0
        others = np.column_stack([np.ones(len(exog)), others[:, np.delete(varies, exog_idx)]])
    fit = OLS(column, others).fit()
    return 1 + fit.ess / fit.ssr if fit.ssr else np.inf
