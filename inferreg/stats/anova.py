"""The path by which statsmodels scripts reach `anova_lm`."""

from inferreg.absent import explaining
from inferreg.results.anova import anova_lm

__all__ = ["anova_lm"]

__getattr__ = explaining(__name__)
