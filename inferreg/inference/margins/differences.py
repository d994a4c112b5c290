"""The slope of a transform on each row, by finite differences."""

from collections.abc import Callable
from functools import partial

import numpy as np

from inferreg.records import Array

RowFunction = Callable[[Array, Array], Array]
"""Given the positions of some rows and an x for each, a vector or a matrix with a column each."""

_REFINEMENTS = 20
_SIDES = ((1, 0), (-1, 0), (1, 0.5), (-1, -0.5))
"""The ends of a difference, in steps from x: from x itself, and failing that from beside it."""


def derivative(transform: RowFunction, x: Array) -> Array:
    """The slope at each x, or NaN where it is infinite or undefined.

    At a jump, or at the edge of the domain, it is the slope on the side that x belongs to.
    """
    step = 1e-4 * (x.std() if np.ptp(x) else abs(x[0]) or 1.0)
    with np.errstate(all="ignore"):
        slope = _central(transform, x, step)
        rows = np.flatnonzero(~np.isfinite(_size(slope)))
        for sides in (_SIDES[:2], _SIDES[2:]):
            if len(rows):
                rows = _fill_from_sides(slope, transform, x, rows, step, sides)
    slope[..., rows] = np.nan
    return slope


def _central(transform: RowFunction, x: Array, step: float) -> Array:
    """Central differences with one Richardson step, narrowed on the rows where two disagree."""
    rows, strikes = np.arange(len(x)), np.zeros(len(x))
    slope: Array = np.zeros(0)
    for attempt in range(_REFINEMENTS):
        quotient = partial(_quotient, transform, rows, x[rows], (1, -1))
        (wide, _), (narrow, noise) = quotient(step), quotient(step / 2)
        settled = _size(narrow - wide) <= 1e-6 * _size(narrow) + noise
        steep = ~settled & (_size(narrow) > 1.1 * _size(wide))
        strikes[rows] = (strikes[rows] + 1) * steep
        slope = slope if attempt else np.empty(narrow.shape)
        slope[..., rows] = np.where(steep, np.nan, narrow + (narrow - wide) / 3)
        rows = rows[~settled & (strikes[rows] < 3) & (step > 1e-13 * np.abs(x[rows]))]
        step /= 32
        if not len(rows):
            break
    return slope


def _fill_from_sides(
    slope: Array,
    transform: RowFunction,
    x: Array,
    rows: Array,
    step: float,
    sides: tuple[tuple[float, float], ...],
) -> Array:
    """Fill in the rows on which a one-sided difference has a limit, and give the others."""
    lost = []
    for _ in range(_REFINEMENTS):
        for ends in sides:
            limit, found = _limit(partial(_quotient, transform, rows, x[rows], ends), step)
            slope[..., rows[found]] = limit[..., found]
            if not len(rows := rows[~found]):
                break
        step /= 32
        resolved = step > 1e-13 * np.abs(x[rows])
        lost.append(rows[~resolved])
        if not len(rows := rows[resolved]):
            break
    return np.concatenate([rows, *lost])


def _limit(quotient: Callable[[float], tuple[Array, Array]], step: float) -> tuple[Array, Array]:
    """Aitken's extrapolation, exact for an error in any power of the step; and where it holds."""
    quotients, noises = zip(*(quotient(step / 2**k) for k in range(4)), strict=True)
    gaps, noise, limits = np.diff(quotients, axis=0), noises[-1], []
    for k in (1, 2):
        ratio = np.where(_size(gaps[k]) <= noise, 0, _size(gaps[k]) / _size(gaps[k - 1]))
        limits.append(
            quotients[k + 1] + gaps[k] * np.where(ratio < 0.99, ratio / (1 - ratio), np.nan)
        )
    error = _size(limits[1] - limits[0])
    return limits[0], np.isfinite(error) & (error <= 1e-6 * _size(quotients[0]) + noise)


def _quotient(
    transform: RowFunction, rows: Array, x: Array, ends: tuple[float, float], step: float
) -> tuple[Array, Array]:
    """The slope between two points, some steps from x, and a bound on its rounding error."""
    first, second = (x + end * step for end in ends)
    values = transform(rows, first)
    return (values - transform(rows, second)) / (first - second), 5e-15 * _size(values) / step


def _size(values: Array) -> Array:
    """For each row, the largest magnitude among a transform's columns."""
    return np.abs(np.atleast_2d(values)).max(axis=0)
