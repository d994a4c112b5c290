"""The default covariance for errors that are correlated over time.

The scores' low-frequency cosine transforms are nearly independent, and each has nearly the
long-run variance, so the mean of their squares is a Wishart estimate and tests have t tails
(the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson).
"""

from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.leverage import information
from inferreg.covariance.reduced_bias import hotelling
from inferreg.covariance.sandwich import FULL_LEVERAGE, pinned_directions, without_pinned
from inferreg.data.block import Block
from inferreg.data.products import unfolded
from inferreg.data.rows import block_length
from inferreg.errors import count
from inferreg.parallel import parallel_map
from inferreg.records import Array, record

_BINS_PER_COSINE, _MOST_PERSISTENT = 8, 0.97


@record("wishart-covariance")
class Wishart(Covariance):
    """A mean of `df` independent squares, for which a joint test is Hotelling's T²."""

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        return (1.0, self.df) if self.df == np.inf else hotelling(len(loadings), self.df)


def cosine(fit: Fit, periods: Block, use_t: bool) -> Covariance:
    """That of rows which are consecutive in time, from ⌊0.6·n^(2/3)⌋ cosines, or 2k if that is more."""
    from scipy.fft import dct

    block = unfolded(periods)
    n, rank = block.n, fit.rank
    size = int(min(max(0.6 * n ** (2 / 3), 2 * rank, 1), max(fit.df_resid, 1), n - 1))
    # Long series are summed in bins, which are still short beside the quickest cosine.
    width = max(n // (_BINS_PER_COSINE * size), 1)
    step = width * max(block_length(block.coding) // width, 1)
    parts = list(parallel_map(partial(_stretch, fit, block, width, step), range(0, n, step)))
    scores, columns, lagged, products, pinned, n_pinned = zip(*parts, strict=True)
    smoothness, axes = np.linalg.eigh(sum(each + each.T for each in lagged) / 2)
    scores, columns = (
        dct(np.concatenate(each), axis=0, norm="ortho")[: size + 1] @ axes / width**0.5
        for each in (scores, columns)
    )
    persistence = smoothness
    if fit.single_index:
        following, squares = np.sum(products, axis=0)
        own = following / squares if squares else 0.0
        # The residuals' autocorrelation is raised for its bias, which smooth columns add to.
        persistence = smoothness * (own + (smoothness.sum() * (1 + 2 * own) + 2 * own) / n)
    persistence = np.clip(persistence, -_MOST_PERSISTENT, _MOST_PERSISTENT)
    # Under AR(1) scores, this is the spectrum at zero over that at each cosine's frequency.
    angles = np.pi * np.arange(1, size + 1)[:, None] / n
    colour = 1 + 2 * persistence * (1 - np.cos(angles)) / (1 - persistence) ** 2
    # A smooth column's scores lose the cosines that the fit has used up; others lose k/n.
    smooth = np.minimum(np.sum(columns**2, axis=0), 1) * fit.single_index
    used = min(np.sum(columns[1:] ** 2) / size, 0.5)
    left = 1 - smooth * used - (1 - smooth) * (1 - fit.df_resid / fit.nobs)
    terms = scores[1:] * np.sqrt(colour * n / (size * left)) @ axes.T
    note = (
        "Standard errors are robust to unequal variance and autocorrelation (HAC, "
        f"{count(size, 'prewhitened cosine')}), with the rows taken as consecutive periods; tests "
        f"use {f't({size:,})' if use_t else 'normal tails'}."
    )
    factor, df = square_root(terms.T @ terms)[0], size if use_t else np.inf
    return without_pinned(Wishart("HAC", factor, df, notes=(note,)), sum(pinned), sum(n_pinned))


def _stretch(fit: Fit, block: Block, width: int, step: int, start: int) -> tuple[Any, ...]:
    """For `step` periods: binned scores and columns, their lagged products, and pinned rows."""
    before = int(start > 0)
    part = block.take(slice(start - before, start + step))
    regressors, residuals, weights = fit.scores(part)
    roots = np.sqrt(information(fit, part, weights))
    basis = regressors.dot(fit.root)
    columns, errors = basis * roots[:, None], residuals / np.where(roots > 0, roots, np.inf)
    bins = np.arange(before, part.n, width)
    return (
        np.add.reduceat(basis * residuals[:, None], bins),
        np.add.reduceat(columns, bins),
        np.dot(columns[1:].T, columns[:-1]),
        (errors[1:] @ errors[:-1], errors[before:] @ errors[before:]),
        *pinned_directions(fit, part, _pinned(fit, part, columns, errors, before)),
    )


def _pinned(fit: Fit, part: Block, columns: Array, errors: Array, first: int) -> Array:
    """The places from `first` of rows of leverage 1, sought among those with no residual."""
    if not fit.single_index:
        return np.arange(0)
    places = first + np.flatnonzero(errors[first:] ** 2 <= 1e-8 * np.mean(errors**2))
    own = np.vecdot(columns[places], columns[places])
    places, own = places[own > FULL_LEVERAGE], own[own > FULL_LEVERAGE]
    if len(places):
        rows = part.take(places)
        own += fit.projection.leverage(rows, fit.scores(rows).weights)
    return places[own > 1 - FULL_LEVERAGE]
