"""Newey and West's covariance, for errors that are correlated over time."""

from collections.abc import Callable
from functools import partial
from numbers import Integral

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.products import unfolded
from inferreg.data.rows import block_length
from inferreg.errors import InferregError, check_choice, count
from inferreg.parallel import parallel_map
from inferreg.records import Array

Kernel = str | Callable[[int], Array]


def newey_west(
    fit: Fit,
    periods: Block,
    df: float,
    maxlags: int | None = None,
    kernel: Kernel = "bartlett",
    weights_func: Kernel | None = None,
    use_correction: bool = False,
) -> Covariance:
    """The meat Γ₀ + Σ kₗ·(Γₗ + Γₗᵀ), for the scores' cross-products Γₗ at lags up to `maxlags`.

    The rows of `periods` are consecutive in time. `maxlags` defaults to ⌊4·(n/100)^(2/9)⌋.
    The kernel is "bartlett", kₗ = 1 − l/(maxlags + 1); "uniform"; or a function that gives the
    weights of lags 0 to `maxlags`, which may also be passed as `weights_func`.
    `use_correction` multiplies by n/(n − k).
    """
    block, kernel = unfolded(periods), weights_func or kernel
    lags = int(4 * (block.n / 100) ** (2 / 9)) if maxlags is None else maxlags
    weights = kernel_weights(kernel, lags, block.n - 1)
    stretch = partial(_bartlett, lags) if kernel == "bartlett" else partial(_weighted, weights)
    step = max(block_length(block.coding), 4 * lags)
    parts = parallel_map(partial(_meat, fit, block, stretch, lags, step), range(0, block.n, step))
    meat = sum(parts, np.zeros((fit.rank, fit.rank)))
    factor, clipped = square_root(meat * (fit.n_informative / fit.df_resid) ** use_correction)
    name = f"{kernel.capitalize()} kernel" if isinstance(kernel, str) else "your kernel"
    notes = [
        f"Standard errors are robust to unequal variance and autocorrelation (HAC, {name}, "
        f"{count(lags, 'lag')}), with the rows taken as consecutive periods."
    ]
    if clipped:
        notes.append("The HAC covariance was indefinite: negative eigenvalues were set to 0.")
    options = {"maxlags": lags, "kernel": kernel, "use_correction": use_correction}
    return Covariance("HAC", factor, df, notes=tuple(notes), options=options)


def kernel_weights(kernel: Kernel, lags: int, most: int) -> Array:
    """The weights of lags 0 to `lags`, of which there can be at `most` so many."""
    if not isinstance(lags, Integral) or not 0 <= lags <= most:
        raise InferregError(f"maxlags must be a whole number from 0 to {most:,}, not {lags!r}.")
    if not callable(kernel):
        check_choice("kernel", kernel, ("bartlett", "uniform"))
        return 1 - (kernel == "bartlett") * np.arange(lags + 1) / (lags + 1)
    weights = np.asarray(kernel(lags), dtype=float)
    if weights.shape != (lags + 1,):
        raise InferregError(f"The kernel must give {lags + 1} weights, for lags 0 to {lags}.")
    return weights


def _meat(
    fit: Fit, block: Block, stretch: Callable[[Array], Array], lags: int, step: int, start: int
) -> Array:
    """The part of the meat from `step` periods, with zeros for scores beyond the data's ends."""
    first, stop = max(start - lags, 0), start + step
    scores = fit.scores(block.take(slice(first, stop))).along(fit.root).T
    before, after = first - (start - lags), lags if stop >= block.n else 0
    return stretch(np.pad(scores, [(0, 0), (before, after)]))


def _bartlett(lags: int, scores: Array) -> Array:
    """Two periods l apart share L + 1 − l windows of L + 1, so the cost does not grow with L."""
    running = np.cumsum(scores, axis=1, out=scores)
    windows = running[:, lags:].copy()
    windows[:, 1:] -= running[:, : -lags - 1]
    return np.dot(windows, windows.T) / (lags + 1)


def _weighted(weights: Array, scores: Array) -> Array:
    taps, present = np.append(weights[0] / 2, weights[1:]), scores[:, len(weights) - 1 :]
    past = np.array([np.convolve(row, taps, "valid") for row in scores]).reshape(present.shape)
    half = np.dot(present, past.T)
    return half + half.T
