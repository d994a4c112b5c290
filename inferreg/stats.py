"""The functions of ``statsmodels.stats`` that regression scripts call, on arrays as there.

`inferreg.diagnostics` has the same checks on a result, where they allow for weights and factors.
"""

import numpy as np
from numpy.typing import ArrayLike

from inferreg.errors import DataError
from inferreg.inference.reference import chi2_tail
from inferreg.models.linear.model import OLS
from inferreg.results.anova import anova_lm

__all__ = ["anova_lm", "durbin_watson", "het_breuschpagan", "variance_inflation_factor"]


def durbin_watson(resids: ArrayLike) -> float:
    """Σ(eₜ − eₜ₋₁)² / Σeₜ².

    Parameters
    ----------
    resids
        The residuals, in the order of time.

    Returns
    -------
    The statistic, which is near 2 without autocorrelation.

    Examples
    --------
    >>> durbin_watson([1, -1, 1, -1])
    3.0
    """
    resids = np.asarray(resids, dtype=float)
    return float(np.sum(np.diff(resids) ** 2) / np.sum(resids**2))


def het_breuschpagan(resid: ArrayLike, exog_het: ArrayLike) -> tuple[float, float, float, float]:
    """The studentised Breusch–Pagan test: n·R² and its p-value, then F and its p-value.

    Parameters
    ----------
    resid
        The residuals.
    exog_het
        The columns on which their variance may depend, with a constant.

    Returns
    -------
    Those four numbers.
    """
    fit = OLS(np.asarray(resid, dtype=float) ** 2, exog_het).fit()
    if not fit.k_constant:
        raise DataError("exog_het needs a constant column. Use add_constant.")
    statistic = fit.nobs * fit.rsquared
    return statistic, chi2_tail(statistic, fit.df_model), fit.fvalue, fit.f_pvalue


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
