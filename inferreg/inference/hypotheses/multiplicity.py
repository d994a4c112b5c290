"""P-values adjusted for the number of tests."""

import math

import numpy as np
from scipy import special

from inferreg.errors import check_choice
from inferreg.inference.reference import critical
from inferreg.records import Array

METHODS = {
    "bonferroni": "Bonferroni",
    "sidak": "Šidák",
    "holm": "Holm",
    "holm-sidak": "Holm–Šidák",
    "fdr_bh": "Benjamini–Hochberg",
    "fdr_by": "Benjamini–Yekutieli",
}
ALIASES = {"b": "bonferroni", "bonf": "bonferroni", "s": "sidak", "h": "holm", "hs": "holm-sidak"}


def adjusted(pvalues: Array, method: str, counts: Array | None = None) -> Array:
    """The p-values adjusted by one of `METHODS`. Each stands for `counts` tests, and NaN for none."""
    method = ALIASES.get(method, method)
    check_choice("method", method, METHODS)
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    ranked, result = pvalues[order], np.full(len(pvalues), np.nan)
    counts = np.ones(len(order)) if counts is None else counts[order]
    size, rank = counts.sum(), np.cumsum(counts)
    tests = size - rank + counts if method.startswith("holm") else size
    if method.startswith("fdr"):
        factor = special.digamma(size + 1) + np.euler_gamma if method == "fdr_by" else 1
        values = np.minimum.accumulate((ranked * factor * size / rank)[::-1])[::-1]
    elif method.endswith("sidak"):
        values = np.maximum.accumulate(-np.expm1(special.xlog1py(tests, -ranked)))
    else:
        values = np.maximum.accumulate(tests * ranked)
    result[order] = np.minimum(values, 1)
    return result


def range_tail(q: float, means: int, df: float) -> float:
    """P(Q ≥ q) for the studentised range of so many means.

    Both integrals are smooth and die away quickly, so the trapezoid rule is exact to rounding.
    """
    if not 0 < q < np.inf or np.isnan(df):
        return math.nan if np.isnan(q + df) else float(q <= 0)
    if df > 1e8:
        return float(_normal_range_tail(np.array([q]), means)[0])
    # Over u, the log of s/σ. For a large q the mass lies at a small s.
    width, peak = (2 * df) ** -0.5, -math.log1p(q**2 / (2 * df)) / 2
    lower, upper = peak - max(9 * width, 32 / df), min(9 * width, 2.5, peak + 9 * width + 3)
    step = max(min(width / 1.5, 0.05), (upper - lower) / 1_000)
    logs = np.arange(lower, upper, step)
    everywhere = np.arange(-max(9 * width, 32 / df), 9 * width, min(width / 1.5, 0.05))

    def density(u: Array) -> Array:
        return np.exp(df * (u - np.expm1(2 * u) / 2))

    whole = density(everywhere).sum() * (everywhere[1] - everywhere[0])
    return min(float(density(logs) @ _normal_range_tail(q * np.exp(logs), means) * step / whole), 1)


def _normal_range_tail(ranges: Array, means: int) -> Array:
    """Integrate over the largest value the chance that another lies more than `ranges` below."""
    step = 0.15
    largest = ranges[:, None] / 2 + np.arange(-9, 9, step)
    below = special.ndtr(largest)
    far = np.minimum(special.ndtr(largest - ranges[:, None]) / below, 1)
    chance = below ** (means - 1) * -np.expm1(special.xlog1py(means - 1, -far))
    return (
        means * step * np.sum(np.exp(-(largest**2) / 2) * chance, axis=1) / math.sqrt(2 * math.pi)
    )


def range_critical(alpha: float, means: int, df: float) -> float:
    """The value that the studentised range exceeds with probability `alpha`."""
    from scipy.optimize import brentq

    if np.isnan(df):
        return math.nan
    # The range is at least one pair's difference, and Bonferroni's bound holds for all pairs.
    lower, upper = (
        math.sqrt(2) * critical(level, df) for level in (alpha, alpha / math.comb(means, 2))
    )
    return brentq(
        lambda q: range_tail(q, means, df) - alpha, 0.99 * lower, 1.01 * upper, rtol=1e-12
    )
