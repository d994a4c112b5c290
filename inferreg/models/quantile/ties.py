"""The error that a discrete response adds to a quantile fit.

Its quantiles move in steps. Where q is near the edge of one, the fit can land on the next step or
tilt between the two, however many rows there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.core.curvature import Curvature, positive_inverse
from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.quantile.density import copies, neighbours
from inferreg.models.quantile.pooled import Density
from inferreg.models.quantile.solver import QuantileFit, quantile_fits
from inferreg.records import Array

_NOTE = "The response is tied near the fit, so standard errors allow for a jump to its next value."


def with_jumps(
    covariances: list[Covariance],
    fits: Sequence[QuantileFit],
    densities: Sequence[Density],
    rows: Rows,
    sample: Array,
) -> list[Covariance]:
    """The covariances, widened where the fit at a nearby quantile lies on another step.

    Those fits are made only if a `sample` of the response, or a fit itself, shows ties.
    """
    first = fits[0]
    ordered, most = np.sort(sample), max(2, len(sample) // 100)
    if (ordered[most:] != ordered[:-most]).all() and all(
        each.tied <= first.rank for each in densities
    ):
        return covariances
    wanted = [q for fit in fits for q in neighbours("hsheather", fit.q, fit.nobs)]
    nearby, steps = quantile_fits(rows, wanted, first.linear), []
    for fit, density, *pair in zip(fits, densities, nearby[::2], nearby[1::2], strict=True):
        tied, gap = rows.reduce(partial(_ties_and_gap, fit, pair), _merged)
        mass, height = (tied.max() - fit.rank) / fit.nobs, np.trace(density.curvature) / fit.rank
        steps.append(min(gap, mass / height) if mass > 0 < height else 0.0)
    if not any(steps):
        return covariances
    shape = _unit_jump(first, rows)
    return [
        replace(
            covariance,
            factor=np.hstack([covariance.factor, np.kron(place, shape)]),
            notes=(*covariance.notes, *[_NOTE] * bool(place.any())),
        )
        for covariance, place in zip(covariances, np.diag(steps), strict=True)
    ]


def _ties_and_gap(
    fit: QuantileFit, pair: Sequence[QuantileFit], block: Block
) -> tuple[Array, float]:
    """The number of rows on each of the three fits, and how far the others lie from the first."""
    residuals = np.array([each.residuals(block) for each in (fit, *pair)])
    gaps = fit.denoised(np.abs(residuals[1:] - residuals[0]).max(axis=0), block, margin=10)
    return (residuals == 0) @ copies(block), gaps.max()


def _merged(first: tuple[Array, float], second: tuple[Array, float]) -> tuple[Array, float]:
    return first[0] + second[0], max(first[1], second[1])


def _unit_jump(fit: QuantileFit, rows: Rows) -> Array:
    """A covariance factor of about half a step in the level, and in the gap between two groups."""
    (gram,) = Curvature(fit.root).of_rows(rows, [_leverage_weights])
    tilts = square_root(positive_inverse(gram)[0] / 7)[0]
    if fit.constant is None:
        return tilts
    return np.column_stack([tilts, fit.in_basis(fit.constant) / 2])


def _leverage_weights(block: Block) -> Array:
    return block.extras["leverage"] * copies(block)
