"""Plots of results. They need Matplotlib, and return its axes for further changes."""

from inferreg.plots.estimates import coefficients, distribution, ellipse, quantile_process
from inferreg.plots.fits import fit, roc, smooth
from inferreg.plots.panels import added_variable, residuals
from inferreg.plots.tuning import bias_variance, cv, path

__all__ = [
    "added_variable",
    "bias_variance",
    "coefficients",
    "cv",
    "distribution",
    "ellipse",
    "fit",
    "path",
    "quantile_process",
    "residuals",
    "roc",
    "smooth",
]
