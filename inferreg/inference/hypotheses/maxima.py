"""The distribution of the largest of some t statistics, as Tukey and Dunnett need it."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import special

from inferreg.records import Array

Tail: TypeAlias = Callable[[Array], Array]
"""For each x, the chance that the largest of some standard normal |Z| exceeds it."""

_DRAWN_NUMBERS = 2**26


def studentised(tail: Tail, t: float, df: float) -> float:
    """P(max |T| ≥ t), where the statistics share an estimate of σ.

    The integrand is smooth and dies away quickly, so the trapezoid rule is exact to rounding.
    """
    if not 0 < t < np.inf or np.isnan(df):
        return math.nan if np.isnan(t + df) else float(t <= 0)
    if df > 1e8:
        return min(float(tail(np.array([t]))[0]), 1)
    # Over u, the log of s/σ. For a large t the mass lies at a small s.
    width, peak = (2 * df) ** -0.5, -math.log1p(t**2 / df) / 2
    lower, upper = peak - max(9 * width, 32 / df), min(9 * width, 2.5, peak + 9 * width + 3)
    step = max(min(width / 1.5, 0.05), (upper - lower) / 1_000)
    logs = np.arange(lower, upper, step)
    everywhere = np.arange(-max(9 * width, 32 / df), 9 * width, min(width / 1.5, 0.05))

    def density(u: Array) -> Array:
        return np.exp(df * (u - np.expm1(2 * u) / 2))

    whole = density(everywhere).sum() * (everywhere[1] - everywhere[0])
    return min(float(density(logs) @ tail(t * np.exp(logs)) * step / whole), 1)


def range_tail(means: int, x: Array) -> Array:
    """The tail for all pairs of so many independent means.

    It integrates over the largest mean the chance that another lies more than √2·x below.
    """
    step, ranges = 0.15, math.sqrt(2) * x[:, None]
    largest = ranges / 2 + np.arange(-9, 9, step)
    below = special.ndtr(largest)
    far = np.minimum(special.ndtr(largest - ranges) / below, 1)
    chance = below ** (means - 1) * -np.expm1(special.xlog1py(means - 1, -far))
    return (
        means * step * np.sum(np.exp(-(largest**2) / 2) * chance, axis=1) / math.sqrt(2 * math.pi)
    )


def correlated_tail(cov_factor: Array) -> Tail:
    """The tail for estimates whose covariance has this square root.

    Given what Zⱼ leaves unexplained of the others, it is the largest once it passes a threshold.
    The tail is the sum over j of the chance that |Zⱼ| passes both x and that threshold. Fixed
    quasi-random points give the thresholds, so the relative error vanishes far in the tail.
    """
    from scipy.stats import qmc

    rows = cov_factor / np.linalg.norm(cov_factor, axis=1, keepdims=True)
    rows = rows[~np.triu(np.abs(rows @ rows.T) > 1 - 1e-12, 1).any(axis=0)]
    correlation = rows @ rows.T
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    np.fill_diagonal(correlation, 0)
    power = int(np.clip(np.log2(_DRAWN_NUMBERS / len(rows) ** 2), 11, 16))
    uniform = qmc.Sobol(len(rows), seed=0).random_base2(power) + 2.0**-31
    draws, chances = root @ special.ndtri(uniform.T), []
    for j, along in enumerate(correlation[:, :, None]):
        rest = draws - along * draws[j]
        rest[j] = 0
        thresholds = np.maximum(rest / (1 - along), -rest / (1 + along)).max(axis=0)
        chances.append(2 * special.ndtr(-thresholds))
    ranked = np.sort(np.concatenate(chances))
    return partial(_capped_mean, ranked, np.append(0, ranked.cumsum()), len(uniform))


def _capped_mean(ranked: Array, sums: Array, draws: int, x: Array) -> Array:
    cap = 2 * special.ndtr(-x)
    below = np.searchsorted(ranked, cap)
    return (sums[below] + cap * (len(ranked) - below)) / draws
