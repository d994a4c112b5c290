"""Profile-likelihood intervals: the values that a likelihood-ratio test does not reject."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inferreg.core.factorise import complement
from inferreg.core.fit import Fit
from inferreg.core.likelihood import Refit
from inferreg.core.newton import NotConverged, OutOfRange, inverse_root
from inferreg.errors import listing, warn
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array

_MOST_STEPS, _MOST_QUICK_STEPS = 60, 16

Slope = Callable[[Array], tuple[float, Array]]


def profile_intervals(
    fit: Fit,
    names: Sequence[Any],
    directions: Array,
    refit: Refit,
    critical: float,
    chosen: Array | None = None,
    slope: Slope | None = None,
) -> Array:
    """For each coefficient, the two values at which the deviance has risen by φ·`critical`².

    `refit` works in terms of the columns of `directions`. Coefficients not `chosen` get NaN.
    Given the objective's `slope`, it refits only for those limits that scores alone do not find.
    """
    limits, target = np.full((len(fit.params), 2), np.nan), critical * fit.dispersion**0.5
    loadings = fit.coordinates.to_user(directions)
    chosen = np.flatnonzero(~fit.aliased) if chosen is None else chosen
    with one_blas_thread():
        best = refit(fit.theta, np.zeros((fit.rank, 0)))[1]
        responses = np.linalg.solve(best.information, loadings.T).T
        turn = inverse_root(best.information) if slope else None
        for j in progress(chosen, "Profiling"):
            # Along this line the coefficient moves by one standard error, and the rest follow.
            error = float(loadings[j] @ responses[j]) ** 0.5
            for side, sign in enumerate((-1, 1)):
                start, distance = (fit.theta, best.value, directions), None
                if slope and turn is not None:
                    axis = loadings[j] @ turn * (sign / error)
                    distance = _by_scores(slope, *start, turn, axis, target)
                if distance is None:
                    line, free = responses[j] * (sign / error), complement(loadings[j][None])
                    distance = _distance(refit, *start, line, free, target)
                limits[j, side] = fit.params[j] + sign * distance * error
    lost = chosen[np.isnan(limits[chosen]).any(axis=1)].tolist()
    if lost:
        warn(
            f"A profile limit of {listing([names[j] for j in lost])} was not found, and is NaN: "
            "the likelihood is too flat, or the means reach the edge of their range first."
        )
    return limits


def _by_scores(
    slope: Slope,
    theta: Array,
    least: float,
    directions: Array,
    turn: Array,
    axis: Array,
    target: float,
) -> float | None:
    """`_distance` with no factorisation, or None if the profile is too far from a parabola.

    Along the directions times `turn` the information at the estimate is the identity, and only a
    move along the unit vector `axis` changes the coefficient. Each step moves that towards the
    target and the rest towards their best; the steps so far extrapolate it (Anderson's method).
    """
    position, history = target * axis, []
    for _ in range(_MOST_QUICK_STEPS):
        value, score = slope(theta + directions @ (turn @ position))
        if not least < value < math.inf:
            return None
        score, distance = score @ turn, float(position @ axis)
        rise = -float(score @ axis)
        across = score + rise * axis
        if not (rise > 0 and distance > 0):
            return None
        root = math.sqrt(value - least)
        along = (target - root) * root / rise
        if abs(along) <= 1e-6 * distance and across @ across <= 1e-9 * target**2:
            return distance + along
        step = across + along * axis
        history.append((position + step, step))
        ends, steps = (np.diff(each, axis=0).T for each in zip(*history, strict=True))
        position = position + step - ends @ np.linalg.lstsq(steps, step, rcond=1e-10)[0]
    return None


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
