"""The density of standardised residuals at the fit, from the sizes of those on either side.

A window is even in normal scores, so that a wide one has no bias if errors are normal. Other shapes
are allowed for by comparing it with a wider one, and troughs by comparing it with narrower ones.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from inferreg.models.quantile.solver import QuantileFit
from inferreg.records import Array

_NORMAL = NormalDist()
_BINS, _REACH = 1_024, 16.0
"""Residuals on each side of the fit are tallied by their logs, from −16 to 16."""

_SIZES = np.exp((np.arange(_BINS) + 0.5) * (2 * _REACH / _BINS) - _REACH)
_LEFT_BEYOND = 3
"""A window leaves out so many rows on each side, since the last few of a long tail are wild."""

_TROUGH = 1.1
"""The standard errors by which a narrower window must be sparser, before it counts."""


class Window(NamedTuple):
    """The standardised residuals that count as near the fit, and what they say of the density."""

    lower: float
    upper: float
    share: float
    density: float
    df: float


class _Side(NamedTuple):
    """The rows on one side of the fit: how many, the normal score of their share, and sizes by rank."""

    rows: float
    score: float
    ranks: Array
    sizes: Array

    @classmethod
    def of(cls, tally: Array, score: float) -> "_Side":
        used = np.flatnonzero(tally)
        ends = tally[used].cumsum()
        return cls(float(ends[-1]), score, ends - tally[used] / 2, _SIZES[used])

    def leaving(self, part: float) -> float:
        """The width in normal scores that leaves out this part of the rows."""
        return self.score - _NORMAL.inv_cdf(_share(self.score) * part)

    def within(self, width: float) -> tuple[float, float]:
        """The number of rows within a width, and the size of the last."""
        count = self.rows * (1 - _share(self.score - width) / _share(self.score))
        return count, float(np.interp(count, self.ranks, self.sizes))


def _share(score: float) -> float:
    """Φ, without cancellation in the lower tail."""
    return math.erfc(-score / math.sqrt(2)) / 2


def tallied(residuals: Array, copies: Array) -> Array:
    """The numbers of rows below and above the fit, by the size of their residuals."""
    places = (np.log(np.abs(residuals) + 1e-300) + _REACH) * (_BINS / 2 / _REACH)
    bins = np.clip(places, 0, _BINS - 1).astype(np.intp) + _BINS * (residuals > 0)
    return np.bincount(bins, copies * (residuals != 0), 2 * _BINS).reshape(2, _BINS)


def window(fit: QuantileFit, tally: Array) -> Window:
    """From all rows' tally. The density is zero if most rows, or all of one side, lie on the fit."""
    q, off = fit.q, float(tally.sum())
    if not tally.any(axis=1).all() or off < min(fit.nobs / 2, fit.df_resid):
        return Window(0.0, 0.0, 0.5, 0.0, fit.df_resid)
    z = _NORMAL.inv_cdf(q)
    sides = _Side.of(tally[0], z), _Side.of(tally[1], -z)
    width = min(1.7 * (4 * q * (1 - q) * fit.df_resid) ** -0.2, 1.0)
    widths = [min(width, side.leaving(min(_LEFT_BEYOND / side.rows, 0.5))) for side in sides]
    (below, lower), (above, upper) = map(_Side.within, sides, widths)
    sparsity, variance, count = _sparsity(sides, widths)

    # Among ties, sizes move in steps that would pass for a shape.
    coarse, bend, trough = 5 * (fit.df_resid - off), 0.0, 0.0
    wider = min(2 * width, *(side.leaving(0.1) for side in sides))
    if wider > width and count >= coarse:
        bend = (sparsity - _sparsity(sides, [wider, wider])[0]) / 3
    # No interval reaches less far than the rows that chance moves across the quantile.
    fewest = max(0.8 * math.sqrt(fit.nobs * q * (1 - q)), fit.rank, coarse)
    while True:
        width /= 2
        near, noise, count = _sparsity(sides, [min(width, each) for each in widths])
        if count < fewest:
            break
        if (excess := near - sparsity) > 0:
            trough = max(trough, excess - _TROUGH**2 * (noise - variance) / excess)

    share = (below + above) / off
    density = _NORMAL.pdf(z) / math.exp(sparsity + bend + trough)
    # A fit passes through rows that were near it, which leaves the others farther off, and less sure.
    density *= (fit.nobs / fit.df_resid) ** 0.25
    df = 0.5 / variance / (1 - share) / (1 + 1.3 * fit.rank / (below + above))
    return Window(-lower, upper, share, density, max(df, 1.0))


def _sparsity(sides: tuple[_Side, _Side], widths: list[float]) -> tuple[float, float, float]:
    """The log of the residuals' slope in normal scores, its variance, and the mean count of a side."""
    (below, lower), (above, upper) = map(_Side.within, sides, widths)
    slope = math.log(lower * upper / math.prod(widths)) / 2
    return slope, (1 / below + 1 / above) / 4, (below + above) / 2
