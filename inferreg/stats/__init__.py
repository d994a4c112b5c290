"""The functions of ``statsmodels.stats`` that regression scripts call, with the same arguments.

Each is also in the submodule where statsmodels has it. Those that take bare residuals know nothing
of weights: give them ``res.wresid``, or give the result to `inferreg.diagnostics`.
"""

from inferreg.absent import explaining
from inferreg.stats.anova import anova_lm
from inferreg.stats.diagnostic import (
    acorr_breusch_godfrey,
    acorr_ljungbox,
    het_breuschpagan,
    het_goldfeldquandt,
    het_white,
    linear_harvey_collier,
    linear_rainbow,
    linear_reset,
)
from inferreg.stats.multicomp import MultiComparison, TukeyHSDResults, pairwise_tukeyhsd
from inferreg.stats.multitest import fdrcorrection, multipletests
from inferreg.stats.outliers_influence import (
    GLMInfluence,
    OLSInfluence,
    outlier_test,
    reset_ramsey,
    summary_table,
    variance_inflation_factor,
    wls_prediction_std,
)
from inferreg.stats.stattools import durbin_watson, jarque_bera, omni_normtest

__all__ = [
    "GLMInfluence",
    "MultiComparison",
    "OLSInfluence",
    "TukeyHSDResults",
    "acorr_breusch_godfrey",
    "acorr_ljungbox",
    "anova_lm",
    "durbin_watson",
    "fdrcorrection",
    "het_breuschpagan",
    "het_goldfeldquandt",
    "het_white",
    "jarque_bera",
    "linear_harvey_collier",
    "linear_rainbow",
    "linear_reset",
    "multipletests",
    "omni_normtest",
    "outlier_test",
    "pairwise_tukeyhsd",
    "reset_ramsey",
    "summary_table",
    "variance_inflation_factor",
    "wls_prediction_std",
]

__getattr__ = explaining(__name__)
