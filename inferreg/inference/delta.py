"""The delta method, for smooth functions of the coefficients."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import FitError, InferregError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.records import Array

_SHRINK, _MOST_STEPS = 3.0, 40


def delta_method(coefficients: Coefficients, function: Callable[[Array], Any]) -> Estimates:
    """The function's values at the estimate, with errors from its linear approximation."""
    params = coefficients.fit.params
    given = function(params.copy())
    effect = _numbers(given)
    if not np.isfinite(effect).all():
        raise FitError(
            "The function is not finite at the estimate. Check its domain, and that it uses no "
            "aliased coefficient."
        )
    if isinstance(given, Mapping | pd.Series):
        names = list(given.keys())
    else:
        names = ["f"] if len(effect) == 1 else [f"f[{i}]" for i in range(len(effect))]

    def moved(j: int, step: float) -> Array:
        point = params.copy()
        point[j] += step
        try:
            return _numbers(function(point))
        except (ValueError, ArithmeticError):
            return np.full(len(effect), np.nan)

    gradient = np.zeros((len(effect), len(params)))
    with np.errstate(all="ignore"):
        for j in np.flatnonzero(~coefficients.fit.aliased).tolist():
            sizes = [size for size in (abs(params[j]), coefficients.errors[j]) if size > 0] or [1.0]
            gradient[:, j] = _slope(partial(moved, j), effect, max(sizes) / 4, min(sizes) / 4_000)
    if not np.isfinite(gradient).all():
        raise FitError("The function has no derivative at the estimate. Use the bootstrap.")
    coefficients.check_estimable(Restrictions(gradient, effect, [str(name) for name in names]))
    linear = coefficients.linear(
        gradient, names, title="Delta Method", notes=coefficients.covariance.notes
    )
    return replace(linear, effect=effect)


def _numbers(value: Any) -> Array:
    try:
        return np.ravel(list(value.values()) if isinstance(value, Mapping) else value).astype(float)
    except (TypeError, ValueError):
        raise InferregError(
            f"The function must give numbers, not {type(value).__name__}."
        ) from None


def _slope(
    moved: Callable[[float], Array], centre: Array, longest: float, shortest: float
) -> Array:
    """Extrapolated central differences, at the step where successive ones agree best.

    The scale on which the function bends is unknown, so a wide range of steps is tried.
    """
    if (moved(longest) == centre).all() and (moved(-longest) == centre).all():
        return np.zeros(len(centre))
    count = int(np.fmin(np.log(longest / shortest) / np.log(_SHRINK) + 4, _MOST_STEPS))
    steps = 2.0 ** np.round(np.log2(longest)) / _SHRINK ** np.arange(count)
    slopes = np.array([(moved(step) - moved(-step)) / (2 * step) for step in steps])
    for order in (2, 4):
        slopes = slopes[1:] + (slopes[1:] - slopes[:-1]) / (_SHRINK**order - 1)
    rounding = 1e-16 * np.abs(centre) / steps[3:, None]
    doubt = (np.abs(np.diff(slopes, axis=0)) + rounding) / np.abs(slopes[1:])
    # Where no step gives a slope that is known even roughly, it is zero to within rounding.
    doubt[~(doubt < 0.1)] = np.inf
    best = slopes[1:][np.argmin(doubt, axis=0), np.arange(len(centre))]
    flat = np.where(np.isnan(slopes[-1]), np.nan, 0.0)
    return np.where(np.isfinite(doubt).any(axis=0), best, flat)
