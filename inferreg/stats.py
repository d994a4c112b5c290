"""The functions of ``statsmodels.stats`` that regression scripts call, on arrays as there.

`inferreg.diagnostics` has the same checks on a result, where they allow for weights and factors.
"""

from typing import Any

import numpy as np

from inferreg.errors import DataError
from inferreg.inference.reference import chi2_tail
from inferreg.models.linear import OLS
from inferreg.results.anova import anova_lm

__all__ = ["anova_lm", "durbin_watson", "het_breuschpagan", "variance_inflation_factor"]


def durbin_watson(resids: Any) -> float:
    """Σ(eₜ − eₜ₋₁)² / Σeₜ².

    Examples
    --------
    >>> durbin_watson([1, -1, 1, -1])
    3.0
    """
    resids = np.asarray(resids, dtype=float)
    return float(np.sum(np.diff(resids) ** 2) / np.sum(resids**2))


def het_breuschpagan(resid: Any, exog_het: Any) -> tuple[float, float, float, float]:
    """The studentised Breusch–Pagan test: n·R² and its p-value, then F and its p-value."""
    fit = OLS(np.asarray(resid, dtype=float) ** 2, exog_het).fit()
    if not fit.k_constant:
        raise DataError("exog_het needs a constant column. Use add_constant.")
    statistic = fit.nobs * fit.rsquared
    return statistic, chi2_tail(statistic, fit.df_model), fit.fvalue, fit.f_pvalue


def variance_inflation_factor(exog: Any, exog_idx: int) -> float:
    """1/(1 − R²) for one column regressed on the others, to which no constant is added."""
    exog = np.asarray(exog, dtype=float)
    fit = OLS(exog[:, exog_idx], np.delete(exog, exog_idx, axis=1)).fit()
    return 1 + fit.ess / fit.ssr if fit.ssr else np.inf
