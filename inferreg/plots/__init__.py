"""Plots of results. They need Matplotlib, and return its axes for further changes."""

from inferreg.models.gam.plot import smooth
from inferreg.models.mixed.plot import random_effects
from inferreg.models.penalised.plot import path
from inferreg.models.quantile.plot import quantile_process
from inferreg.plots.classes import calibration, roc
from inferreg.plots.estimates import coefficients, distribution, ellipse
from inferreg.plots.events import event_study
from inferreg.plots.fits import fit
from inferreg.plots.means import means
from inferreg.plots.panels import added_variable, residuals
from inferreg.plots.tuning import bias_variance, cv

__all__ = [
    "added_variable",
    "bias_variance",
    "calibration",
    "coefficients",
    "cv",
    "distribution",
    "ellipse",
    "event_study",
    "fit",
    "means",
    "path",
    "quantile_process",
    "random_effects",
    "residuals",
    "roc",
    "smooth",
]
