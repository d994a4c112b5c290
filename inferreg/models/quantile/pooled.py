"""The density at a fitted quantile, from all rows' residuals in units of their own spread.

A density for each row is too noisy for joint tests and rare levels. So the rows share one shape,
and the curvature departs from what that gives only where the rows near the fit clearly say so.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from inferreg.core.curvature import Curvature
from inferreg.covariance.sandwich import FULL_LEVERAGE
from inferreg.covariance.shrinkage import shrunk, shrunk_by_level
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.quantile.columns import widest_dummies
from inferreg.models.quantile.density import copies, squared_weights
from inferreg.models.quantile.solver import QuantileFit
from inferreg.models.quantile.spread import distance_scores
from inferreg.records import Array

_NORMAL = NormalDist()
_MANY_LEVELS = 400
"""From so many, a factor's levels are shrunk one by one."""

_BINS, _REACH = 1_024, 16.0
"""Residuals on each side of the fit are tallied by their logs, from −16 to 16."""

_LOG_EDGES = np.linspace(-_REACH, _REACH, _BINS + 1)


class Density(NamedTuple):
    """The curvature H in the fit's basis, the df of its size, and the rows that lie on the fit."""

    curvature: Array
    df: float
    tied: float


class _Window(NamedTuple):
    """The standardised residuals that count as near the fit, and what they say of the density."""

    fit: QuantileFit
    lower: float
    upper: float
    share: float
    density: float
    df: float


def pooled_densities(
    fits: Sequence[QuantileFit], rows: Rows, curvature: Curvature, variance: float
) -> list[Density]:
    """For each fit, from rows `with_spread`. The curvature is zero where there is no density."""
    first, tallies = fits[0], rows.reduce(partial(_tallies, fits))
    windows = list(map(_window, fits, tallies))
    products, moments = rows.reduce(partial(_products, curvature, windows))
    (common, noise, scored, *local), shrink, finish = _shrinkage(first, rows, curvature, products)
    mean, square = moments[1:] / moments[0]
    # All rows' distances show any spread that its model missed, and do so with less noise.
    slope = max(2 * (mean - square), 0.05)
    common = shrink(common, common - (scored - mean * common) / slope, noise * (variance or 1))
    found = []
    for window, near, tally in zip(windows, local, tallies, strict=True):
        share, tied, shape = window.share, first.nobs - tally.sum(), common
        # Among ties, a window's edge takes in whole values or leaves them out.
        if tied <= first.rank + first.nobs / 100:
            shape = shrink(common, near / share, noise * (1 / share - 1))
        found.append(Density(window.density * finish(shape), window.df, tied))
    return found


def _shrinkage(
    fit: QuantileFit, rows: Rows, curvature: Curvature, parts: Array
) -> tuple[Array, Callable[[Array, Array, Array], Array], Callable[[Array], Array]]:
    """The matrices to shrink, what shrinks them, and what takes one to the fit's basis."""
    levels, kept = widest_dummies(rows.coding), ~fit.aliased
    if np.count_nonzero(levels[kept]) < _MANY_LEVELS or curvature.rotates_first:
        return curvature.finished(parts), shrunk, np.asarray
    norms = np.linalg.norm(fit.root[kept], axis=1)
    root, parts = (
        fit.root[kept] / norms[:, None],
        parts[:, kept][..., kept] * np.outer(norms, norms),
    )
    return parts, partial(shrunk_by_level, levels[kept]), lambda matrix: root.T @ matrix @ root


def _standardised(fit: QuantileFit, block: Block) -> Array:
    return fit.residuals(block) * block.row_precision / block.extras["spread"]


def _tallies(fits: Sequence[QuantileFit], block: Block) -> Array:
    """For each fit, the numbers of rows below and above it by the size of their residuals."""
    tallies = np.empty((len(fits), 2 * _BINS))
    for tally, fit in zip(tallies, fits, strict=True):
        residuals = _standardised(fit, block)
        places = (np.log(np.abs(residuals) + 1e-300) + _REACH) * (_BINS / 2 / _REACH)
        bins = np.clip(places, 0, _BINS - 1).astype(np.intp) + _BINS * (residuals > 0)
        tally[:] = np.bincount(bins, copies(block) * (residuals != 0), 2 * _BINS)
    return tallies.reshape(-1, 2, _BINS)


def _window(fit: QuantileFit, tally: Array) -> _Window:
    """The window is even in normal scores, so that a wide one has no bias if errors are normal."""
    q, sides = fit.q, tally.sum(axis=1)
    if not sides.all() or sides.sum() < min(fit.nobs / 2, fit.df_resid):
        return _Window(fit, 0.0, 0.0, 0.5, 0.0, fit.df_resid)
    z, width = _NORMAL.inv_cdf(q), min(1.7 * (4 * q * (1 - q) * fit.df_resid) ** -0.2, 1.0)
    shares = np.array([1 - _NORMAL.cdf(z - width) / q, 1 - _NORMAL.cdf(-z - width) / (1 - q)])
    lower, upper = map(_size_at, tally, shares * sides)
    density = width * _NORMAL.pdf(z) / math.sqrt(lower * upper)
    share = float(shares @ sides / sides.sum())
    df = max(2 / np.sum(1 / (shares * sides)) / (1 - share), 1.0)
    # A fit passes through rows that were near it, which leaves the others farther off.
    return _Window(
        fit, -lower, upper, share, density * (fit.nobs / fit.df_resid) ** 0.25, float(df)
    )


def _size_at(tally: Array, rank: float) -> float:
    """The size of the residual of this rank, between those of the rows on either side."""
    used = np.flatnonzero(tally)
    sizes = np.exp(_LOG_EDGES[used] + _REACH / _BINS)
    return float(np.interp(rank, tally[used].cumsum() - tally[used] / 2, sizes))


def _products(
    curvature: Curvature, windows: Sequence[_Window], block: Block
) -> tuple[Array, Array]:
    """The curvature under one shape, its noise, and the same weighted by scores and by each window.

    Also the weighted sums of the scores' powers, from 0 to 2.
    """
    # A row that has a coefficient to itself says nothing of that coefficient's spread.
    spreads, seen = block.extras["spread"], block.extras["leverage"] < 1 - FULL_LEVERAGE
    weights = squared_weights(block) * seen / spreads
    scores = distance_scores(block, spreads)
    scored = weights * scores
    products = [
        curvature.part(block, each)
        for each in (weights, weights * block.extras["leverage"], scored)
    ]
    for fit, lower, upper, share, *_ in windows:
        residuals = _standardised(fit, block)
        near = np.flatnonzero((lower <= residuals) & (residuals <= upper))
        counted = weights[near] * np.where(residuals[near] == 0, share, 1)
        products.append(curvature.part(block.take(near), counted))
    return np.array(products), np.array([weights.sum(), scored.sum(), scored @ scores])
