"""What statsmodels scripts reach under ``sm.robust``: the norms, and `mad`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.families import norms
from inferreg.models.robust.scale import NORMAL_QUARTILE
from inferreg.records import Array

__all__ = ["HuberScale", "mad", "norms", "scale"]

__getattr__ = explaining(__name__)


def mad(
    a: ArrayLike,
    c: float = NORMAL_QUARTILE,
    axis: int | None = 0,
    center: Callable[..., Any] | float = np.median,
) -> float | Array:
    """The median absolute deviation, scaled to estimate σ for normal values.

    Parameters
    ----------
    a, axis
        The values, and the axis along which they lie; None for all together.
    c
        What the deviations are divided by.
    center
        What they are measured from: a number, or a function of the values and an axis.

    Returns
    -------
    The estimate.
    """
    values, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    centre = np.apply_over_axes(center, values, axis) if callable(center) else center
    return np.median(np.abs(values.astype(float) - centre), axis) / c


def HuberScale() -> str:
    """The ``scale_est`` of Huber's proposal 2, with statsmodels' constant."""
    return "huber-2.5"


scale = sys.modules[__name__]
"""statsmodels also keeps those two a level down."""
