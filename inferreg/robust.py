"""The path by which statsmodels scripts reach the norms: ``sm.robust.norms.HuberT()``."""

from inferreg.families import norms

__all__ = ["norms"]
