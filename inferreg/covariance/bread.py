"""Sandwiches for fits whose `root` is that of the design, and whose curvature is found later."""

from dataclasses import replace

import numpy as np

from inferreg.core.curvature import positive_inverse
from inferreg.covariance.base import Covariance
from inferreg.records import Array


def sandwich(curvature: Array, meat: Covariance) -> Covariance:
    """H⁻¹MH⁻¹ for the `curvature` H. Where H is not positive, the variance is unknown."""
    bread, unknown = positive_inverse(curvature)
    if meat.unknown is not None:
        unknown = np.hstack([unknown, meat.unknown])
    return replace(
        meat,
        factor=bread @ meat.factor if np.ndim(meat.factor) else bread * meat.factor,
        unknown=unknown if unknown.size else None,
    )
