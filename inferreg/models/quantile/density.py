"""The density of the response at a fitted quantile, which sets that quantile's precision.

Each estimate is a function that gives a block's rows their weights in the loss's curvature.
"""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np

from inferreg.core.curvature import Weights
from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows, Rows
from inferreg.formula.coding import Coding
from inferreg.models.quantile.solver import QuantileFit, marginal_quantiles, quantile_fits
from inferreg.records import Array

BANDWIDTHS = ("hsheather", "bofinger", "chamberlain")

KERNELS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "gau": (lambda u: np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi), 1.0),
    "epa": (lambda u: 3 / 4 * np.maximum(1 - u**2, 0), 1 / 5),
    "biw": (lambda u: 15 / 16 * np.maximum(1 - u**2, 0) ** 2, 1 / 7),
    "cos": (lambda u: np.cos(np.pi / 2 * u) ** 2 * (u < 1), 1 / 3 - 2 / math.pi**2),
    "par": (
        lambda u: (np.maximum(2 - 2 * u, 0) ** 3 - 4 * np.maximum(1 - 2 * u, 0) ** 3) / 3,
        1 / 12,
    ),
}
"""Each kernel, as a function of a distance, and its variance."""

_NORMAL = NormalDist()


def bandwidth(rule: str, q: float, n: int) -> float:
    """The h for which quantiles q ± h estimate the density at q. It may reach past 0 or 1."""
    x, z = _NORMAL.inv_cdf(q), _NORMAL.inv_cdf(0.975)
    shape = _NORMAL.pdf(x) ** 2 / (2 * x**2 + 1)
    if rule == "hsheather":
        return (1.5 * z**2 * shape / n) ** (1 / 3)
    return (4.5 * shape**2 / n) ** 0.2 if rule == "bofinger" else z * (q * (1 - q) / n) ** 0.5


def neighbours(rule: str, q: float, n: int) -> tuple[float, float]:
    """q − h and q + h, with the bandwidth h halved until both are quantiles."""
    h = bandwidth(rule, q, n)
    while h >= min(q, 1 - q):
        h /= 2
    return q - h, q + h


def squared_weights(block: Block) -> Array:
    """The weights of the scores' variance: each copy of a row has its precision weight squared."""
    return block.row_precision**2 * copies(block)


def copies(block: Block) -> Array:
    """How many units each row stands for."""
    return np.ones(block.n) if (units := block.frequencies) is None else units


def _weighted_residuals(fit: QuantileFit, block: Block) -> tuple[Array, Array]:
    return fit.residuals(block) * block.row_precision, copies(block)


def by_differences(lower: QuantileFit, upper: QuantileFit, block: Block) -> Array:
    """Each row's weight times 2h over the gap between two fits, or zero where they meet or cross."""
    gap = block.dot(upper.theta - lower.theta)
    for fit in (lower, upper):
        gap = fit.denoised(gap, block, margin=10)
    gap[gap <= 0] = np.inf
    return (upper.q - lower.q) * (1.0 if block.weights is None else block.weights) / gap


def by_kernel(fit: QuantileFit, rows: Rows, rule: str, kernel: str) -> Weights:
    """Powell's estimate: a kernel of each residual, of a width that suits their spread."""
    values, n = partial(_weighted_residuals, fit), fit.nobs
    total, squares = rows.reduce(partial(_moments, values))
    deviation = math.sqrt(max(squares - total**2 / n, 0) / (n - 1))
    ranks, between = np.divmod((n - 1) * np.array([0.25, 0.75]), 1)
    below, above = marginal_quantiles(
        rows, values, np.append(ranks + 0.5, ranks + 1.5) / n
    ).reshape(2, 2)
    first, third = below + between * (above - below)
    spread = min(deviation, (third - first) / 1.34) or deviation
    lower, upper = map(_NORMAL.inv_cdf, neighbours(rule, fit.q, n))
    return partial(_kernel_weights, fit, kernel, (upper - lower) * spread or math.inf)


def _moments(values: Callable[[Block], tuple[Array, Array]], block: Block) -> Array:
    residuals, counts = values(block)
    return np.array([counts @ residuals, counts @ residuals**2])


def _kernel_weights(fit: QuantileFit, kernel: str, width: float, block: Block) -> Array:
    shape, variance = KERNELS[kernel]
    width /= variance**0.5
    return (
        shape(np.abs(_weighted_residuals(fit, block)[0]) / width) / width * squared_weights(block)
    )


def common(fit: QuantileFit, rows: Rows, rule: str, kernel: str | None) -> Weights:
    """One density for all rows: a kernel's mean, or from the slope of the residuals nearest zero."""
    if kernel is None:
        return partial(_common_weights, _common_density(fit, rows, rule))
    total = rows.reduce(partial(_total_density, by_kernel(fit, rows, rule, kernel)))
    return partial(_common_weights, total / fit.nobs)


def _total_density(weights: Weights, block: Block) -> float:
    return float(np.sum(weights(block) / block.row_precision**2))


def _common_weights(density: float, block: Block) -> Array:
    return density * squared_weights(block)


def _common_density(fit: QuantileFit, rows: Rows, rule: str) -> float:
    size = max(fit.rank + 1, math.ceil(fit.nobs * bandwidth(rule, fit.q, fit.nobs))) + 1
    nearest = np.sort(rows.reduce(partial(_smallest, fit, size), partial(_merge_smallest, size)))
    if len(nearest) < 3 or nearest[-1] - nearest[0] <= 10 * fit.resolution:
        return 0.0
    line = np.vstack([np.ones(len(nearest)), np.arange(len(nearest)) / fit.df_resid])
    coding = Coding.of_matrix(["const", "share"], np.array([1.0, 0.0]))
    (median,) = quantile_fits(MemoryRows(Block(coding, [line], nearest, np.zeros(2))), [0.5])
    return 1 / median.params[1] if median.params[1] > 1e3 * fit.resolution else 0.0


def _smallest(fit: QuantileFit, size: int, block: Block) -> Array:
    residuals, counts = _weighted_residuals(fit, block)
    order = np.flatnonzero(residuals)
    order = order[np.argsort(np.abs(residuals[order]))]
    copies = np.diff(np.minimum(counts[order].cumsum(), size), prepend=0)
    return np.repeat(residuals[order], copies.astype(np.intp))


def _merge_smallest(size: int, first: Array, second: Array) -> Array:
    both = np.append(first, second)
    return both[np.argsort(np.abs(both), kind="stable")[:size]]
