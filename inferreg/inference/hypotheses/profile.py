"""Profile-likelihood intervals: the values that a likelihood-ratio test does not reject."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from inferreg.core.factorise import complement
from inferreg.core.fit import Fit
from inferreg.core.likelihood import Refit
from inferreg.core.newton import NotConverged, OutOfRange
from inferreg.errors import listing, warn
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array

_MOST_STEPS = 60


def profile_intervals(
    fit: Fit,
    names: Sequence[Any],
    directions: Array,
    refit: Refit,
    critical: float,
    chosen: Array | None = None,
) -> Array:
    """For each coefficient, the two values at which the deviance has risen by φ·`critical`².

    `refit` works in terms of the columns of `directions`. Coefficients not `chosen` get NaN.
    """
    limits, target = np.full((len(fit.params), 2), np.nan), critical * fit.dispersion**0.5
    loadings = fit.coordinates.to_user(directions)
    chosen = np.flatnonzero(~fit.aliased) if chosen is None else chosen
    with one_blas_thread():
        best = refit(fit.theta, np.zeros((fit.rank, 0)))[1]
        responses = np.linalg.solve(best.information, loadings.T).T
        for j in progress(chosen, "Profiling"):
            # Along this line the coefficient moves by one standard error, and the rest follow.
            error = float(loadings[j] @ responses[j]) ** 0.5
            line, free = responses[j] / error, complement(loadings[j][None])
            for side, sign in enumerate((-1, 1)):
                distance = _distance(
                    refit, fit.theta, best.value, directions, sign * line, free, target
                )
                limits[j, side] = fit.params[j] + sign * distance * error
    lost = chosen[np.isnan(limits[chosen]).any(axis=1)].tolist()
    if lost:
        warn(
            f"A profile limit of {listing([names[j] for j in lost])} was not found, and is NaN: "
            "the likelihood is too flat, or the means reach the edge of their range first."
        )
    return limits


def _distance(
    refit: Refit,
    theta: Array,
    least: float,
    directions: Array,
    line: Array,
    free: Array,
    target: float,
) -> float:
    """How far along the line the root of the deviance's rise is `target`. It is nearly linear."""
    low, high, reached, distance = 0.0, math.inf, 0.0, target
    move = directions @ line
    for _ in range(_MOST_STEPS):
        try:
            moved, point = refit(theta + (distance - reached) * move, free)
        except OutOfRange:
            # The coefficient's own range ends before the likelihood rejects it.
            if distance - low <= 1e-7 * target:
                return low
            high, distance = distance, (low + distance) / 2
            continue
        except NotConverged:
            distance = (reached + distance) / 2
            continue
        # The others' path so far is the best guess of where they go next.
        move = (moved - theta) / (distance - reached) if free.size else move
        theta, reached = moved, distance
        root, slope = math.sqrt(max(point.value - least, 0)), -float(point.score @ line)
        step = (target - root) * root / slope if slope > 0 and root > 0 else math.inf
        if abs(step) <= 1e-5 * distance:
            return distance + step
        low, high = (distance, high) if root < target else (low, distance)
        distance += min(step, 2 * distance)
        if not low < distance < high:
            distance = (low + high) / 2
    return math.nan
