"""Cleveland's robust locally weighted regression."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import Missing
from inferreg.data.source import Source
from inferreg.errors import DataError, InferregError, check_choice
from inferreg.records import Array

__all__ = ["lowess"]

__getattr__ = explaining(__name__)

_RADII, _PLACES = 3, 128
_TILE_NUMBERS = 2**15


def lowess(
    endog: ArrayLike,
    exog: ArrayLike,
    frac: float = 2 / 3,
    it: int = 3,
    delta: float = 0.0,
    xvals: ArrayLike | None = None,
    is_sorted: bool = False,
    missing: Missing = "drop",
    return_sorted: bool = True,
) -> Array:
    """Smooth y against x: at each x, fit a line to the nearest points with tricube weights.

    Parameters
    ----------
    endog, exog
        The values of y, and then of x.
    frac
        The share of the points in each fit.
    it
        How often to fit again, with less weight for large residuals.
    delta
        Interpolate between fits that are up to this far apart in x. R's default is 1% of the range.
    xvals
        Where to fit, in place of the points' own x.
    is_sorted
        Changes nothing.
    missing
        "drop" to leave out points that are missing or infinite, or "raise".
    return_sorted
        False gives the smooth alone, in the order of the points, with NaN for those left out.

    Returns
    -------
    A column of sorted x and one of the smooth; or with `xvals`, the smooth at each.

    Examples
    --------
    >>> lowess([1, 3, 2, 5, 4, 6], [1, 2, 3, 4, 5, 6], frac=1, it=0)[:, 1].round(2)
    array([1.27, 2.18, 3.13, 3.87, 4.82, 5.73])
    """
    check_choice("missing", missing, ("drop", "raise", "none"))
    if not (0 < frac <= 1 and it >= 0 and delta >= 0):
        raise InferregError("frac must be above 0 and at most 1, and it and delta at least 0.")
    if np.ndim(endog) != 1 or np.ndim(exog) != 1 or np.asarray(xvals).ndim > 1:
        raise DataError("lowess takes one column each for y, x and any xvals.")
    columns = Source({"endog": endog, "exog": exog}).columns().values()
    y, x = (each.to_numpy(float, na_value=np.nan) for each in columns)
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(known) < len(x) and missing != "drop":
        raise DataError('Some points are missing or infinite. Leave them out with missing="drop".')
    if not len(known):
        raise DataError("lowess needs at least one point with a finite x and y.")
    order, smooth = known[np.argsort(x[known])], np.full(len(x), np.nan)
    x, level = x[order], np.median(y[known])
    y, size = y[order] - level, min(max(int(frac * len(x) + 1e-10), 2), len(x))

    anchors, weights = _anchors(np.unique(x), delta), np.ones(len(x))
    lines = _LocalLines(x, anchors, size)
    for step in range(it + (xvals is None)):
        # A point whose neighbours all have no weight keeps its own value.
        found = lines(y, weights)
        fitted = np.interp(x, anchors, np.where(np.isnan(found), y[x.searchsorted(anchors)], found))
        errors = np.abs(y - fitted)
        if (
            step == it
            or (cut := 6 * np.median(errors)) <= 1e-7 * errors.mean() + 1e-13 * np.abs(y).mean()
        ):
            break
        weights = (1 - np.minimum(errors / cut, 1) ** 2) ** 2

    if xvals is not None:
        at, places = np.unique(np.array(xvals, dtype=float, ndmin=1), return_inverse=True)
        smooth, finite = np.full(len(at), np.nan), np.isfinite(at)
        smooth[finite] = _LocalLines(x, at[finite], size)(y, weights)
        return smooth[places] + level
    smooth[order] = fitted + level
    return np.column_stack([x, smooth[order]]) if return_sorted else smooth


def _anchors(x: Array, delta: float) -> Array:
    """Among distinct sorted values, the first and then each time the last within `delta`."""
    if not delta:
        return x
    reach, chosen = x.searchsorted(x + delta, "right") - 1, [0]
    while chosen[-1] < len(x) - 1:
        chosen.append(max(chosen[-1] + 1, reach[chosen[-1]]))
    return x[chosen]


class _LocalLines:
    """The lines at sorted places `at`, each through the `size` nearest of the sorted `x`.

    Neighbouring places share most of their points, so a run of them gets its weighted sums from
    matrix products. A run spans only a few radii, so that powers about its middle keep their digits.
    """

    def __init__(self, x: Array, at: Array, size: int) -> None:
        first = ((x[:-size] + x[size:]) / 2).searchsorted(at)
        radius, gaps = np.maximum(at - x[first], x[first + size - 1] - at), np.diff(x)
        # Where more than `size` points tie, they all count, and no others do.
        radius = np.where(radius > 0, radius, gaps[gaps > 0].min(initial=1))
        starts = np.minimum(first, x.searchsorted(at))
        stops = np.maximum(first + size, x.searchsorted(at, "right"))
        steps = np.diff(at, prepend=at[:1]) / np.minimum(radius, np.roll(radius, 1))
        run = np.minimum(steps / _RADII, 1).cumsum().astype(np.intp)
        run += np.arange(len(at)) // _PLACES + first // (size // 8 + _PLACES)
        edges = np.flatnonzero(np.diff(run, prepend=-1, append=-1)).tolist()
        self.runs = [(slice(a, b), starts[a], stops[b - 1]) for a, b in pairwise(edges)]
        middles = (run.searchsorted(run) + run.searchsorted(run, "right")) // 2
        self.x, self.origin, self.unit = x, at[middles], radius[middles]
        # In a run's own coordinate t, each place's u³ is a cubic.
        self.at = t = (at - self.origin) / self.unit
        self.cubics = (
            np.array([-(t**3), 3 * t**2, -3 * t, t**0]) * (self.unit / radius) ** 3
        ).T.copy()

    def __call__(self, y: Array, weights: Array) -> Array:
        """Each line's value at its place; NaN if none of its points has any weight."""
        sums, weighted = np.zeros((len(self.at), 5)), weights * y
        for places, start, stop in self.runs:
            t = (self.x[start:stop] - self.origin[places.start]) / self.unit[places.start]
            square, cubics = t * t, self.cubics[places]
            powers = np.array([np.ones(len(t)), t, square, square * t])
            terms = np.vstack([powers[:3] * weights[start:stop], powers[:2] * weighted[start:stop]])
            width = _TILE_NUMBERS // len(cubics)
            for j in range(0, len(t), width):
                sums[places] += (
                    _tricube(cubics @ powers[:, j : j + width]) @ terms[:, j : j + width].T
                )
        _, mean_t, square, mean_y, product = sums.T / np.where(
            sums[:, 0] > 1e-24, sums[:, 0], np.nan
        )
        variance = square - mean_t**2
        # Points that all share one x give a mean, and no slope.
        variance[variance <= 1e-13 * square + 1e-24] = np.inf
        return mean_y + (self.at - mean_t) * (product - mean_t * mean_y) / variance


def _tricube(cubes: Array) -> Array:
    """(1 − |u|³)³ from u³, or 0 beyond 1, in place."""
    np.subtract(1, np.abs(cubes, out=cubes), out=cubes).clip(0, 1, out=cubes)
    cubes *= cubes * cubes
    return cubes
