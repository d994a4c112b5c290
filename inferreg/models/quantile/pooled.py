"""The density at a fitted quantile, from all rows' residuals in units of their own spread.

A density for each row is too noisy for joint tests and rare levels. So the rows share one shape,
and the curvature departs from what that gives only where the rows near the fit clearly say so.
"""

from collections.abc import Callable, Sequence
from functools import partial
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
from inferreg.models.quantile.spread import distance_scores, score_slope
from inferreg.models.quantile.window import Window, tallied, window
from inferreg.records import Array

_MANY_LEVELS = 400
"""From so many, a factor's levels are shrunk one by one."""


class Density(NamedTuple):
    """The curvature H in the fit's basis, the df of its size, and the rows that lie on the fit."""

    curvature: Array
    df: float
    tied: float


def pooled_densities(
    fits: Sequence[QuantileFit], rows: Rows, curvature: Curvature, variance: float
) -> list[Density]:
    """For each fit, from rows `with_spread`. The curvature is zero where there is no density."""
    first, tallies = fits[0], rows.reduce(partial(_tallies, fits))
    windows = list(map(window, fits, tallies))
    products, moments, lone = rows.reduce(partial(_products, curvature, fits, windows))
    (common, noise, scored, *local), shrink, finish = _shrinkage(first, rows, curvature, products)
    mean, square = moments[1:] / moments[0]
    # All rows' distances show any spread that its model missed, and do so with less noise.
    direct = common - (scored - mean * common) / score_slope(mean, square)
    common = shrink(common, direct, noise * (variance or 1))
    found, own = [], np.linalg.qr(np.vstack(lone).T)[0]
    for each, near, tally in zip(windows, local, tallies, strict=True):
        share, tied, shape = each.share, first.nobs - tally.sum(), common
        # Among ties, a window's edge takes in whole values or leaves them out.
        if tied <= first.rank + first.nobs / 100:
            shape = shrink(common, near / share, noise * (1 / share - 1))
        shape = finish(shape)
        for _ in range(2):  # From each side, so that nothing is left along the lone rows.
            shape = (shape - shape @ own @ own.T).T
        found.append(Density(each.density * shape, each.df, tied))
    return found


def _shrinkage(
    fit: QuantileFit, rows: Rows, curvature: Curvature, parts: Array
) -> tuple[Array, Callable[[Array, Array, Array], Array], Callable[[Array], Array]]:
    """The matrices to shrink, what shrinks them, and what takes one to the fit's basis."""
    levels, kept = widest_dummies(rows.coding), ~fit.aliased
    if np.count_nonzero(levels[kept]) < _MANY_LEVELS or curvature.rotates_first:
        return curvature.finished(parts), shrunk, np.asarray
    levels, root, parts = levels[kept], fit.root[kept], parts[:, kept][..., kept]
    if fit.constant is not None and (ones := fit.constant[kept])[~levels].any():
        _expose_reference(levels, ones, root, parts)
    norms = np.linalg.norm(root, axis=1)
    root /= norms[:, None]
    parts *= np.outer(norms, norms)
    return parts, partial(shrunk_by_level, levels), lambda matrix: root.T @ matrix @ root


def _expose_reference(levels: Array, ones: Array, root: Array, parts: Array) -> None:
    """In place, make the intercept the reference level's dummy, to be shrunk as the others are."""
    if np.allclose(ones @ parts[0][:, levels], parts[0].diagonal()[levels], 1e-9, 0):
        j, dummy = np.abs(ones * ~levels).argmax(), ones - levels
        parts[:, j] = dummy @ parts
        parts[:, :, j] = parts @ dummy
        own = root[j] / dummy[j]
        root -= np.outer(dummy, own)
        root[j], levels[j] = own, True


def _standardised(fit: QuantileFit, block: Block) -> Array:
    if fit.q == 0.5:
        return block.extras["from_median"] / block.extras["spread"]
    return fit.residuals(block) * block.row_precision / block.extras["spread"]


def _tallies(fits: Sequence[QuantileFit], block: Block) -> Array:
    return np.array([tallied(_standardised(fit, block), copies(block)) for fit in fits])


def _products(
    curvature: Curvature, fits: Sequence[QuantileFit], windows: Sequence[Window], block: Block
) -> tuple[Array, Array, list[Array]]:
    """The curvature under one shape, its noise, and the same weighted by scores and by each window.

    Also the weighted sums of the scores' powers, from 0 to 2, and in the fit's basis the rows that
    have a coefficient to themselves, and so say nothing of its density.
    """
    spreads, seen = block.extras["spread"], block.extras["leverage"] < 1 - FULL_LEVERAGE
    weights = squared_weights(block) / spreads
    scores = distance_scores(block, spreads)
    scored = weights * scores
    products = [
        curvature.part(block, each)
        for each in (weights, weights * block.extras["leverage"], scored)
    ]
    for fit, (lower, upper, share, *_) in zip(fits, windows, strict=True):
        residuals = _standardised(fit, block)
        near = np.flatnonzero((lower <= residuals) & (residuals <= upper))
        counted = weights[near] * np.where(residuals[near] == 0, share, 1)
        products.append(curvature.part(block.take(near), counted))
    moments = np.array([weights @ seen, scored.sum(), scored @ scores])
    return np.array(products), moments, [block.take(np.flatnonzero(~seen)).dot(curvature.root)]
