"""Checks of a fit. Each takes a result; ``res.diagnose()`` runs those that apply and reads them."""

from inferreg.diagnostics.collinear import collinearity, vif
from inferreg.diagnostics.controls import specification_sensitivity
from inferreg.diagnostics.form import curvature, reset
from inferreg.diagnostics.influence import outlier_test
from inferreg.diagnostics.omitted import omitted_variables, sign_reversal
from inferreg.diagnostics.ranges import chow, range_stability
from inferreg.diagnostics.residuals import breusch_pagan, jarque_bera, white
from inferreg.diagnostics.serial import breusch_godfrey, durbin_watson
from inferreg.diagnostics.support import extrapolation

__all__ = [
    "breusch_godfrey",
    "breusch_pagan",
    "chow",
    "collinearity",
    "curvature",
    "durbin_watson",
    "extrapolation",
    "jarque_bera",
    "omitted_variables",
    "outlier_test",
    "range_stability",
    "reset",
    "sign_reversal",
    "specification_sensitivity",
    "vif",
    "white",
]
