"""P-values and intervals adjusted for the number of tests."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from inferreg.errors import InferregError, check_choice, check_fraction
from inferreg.inference import reference
from inferreg.inference.hypotheses.maxima import Tail, correlated_tail, range_tail, studentised
from inferreg.progress import progress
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
ADJUSTMENTS = {
    "none": "",
    "tukey": "P-values and intervals have Tukey's adjustment for {}.",
    "dunnett": "P-values and intervals have Dunnett's adjustment for {}.",
    "mvt": "P-values and intervals have the multivariate t adjustment for {}.",
    **{
        key: f"P-values have the {name} adjustment for {{}}, and intervals "
        + ("Šidák's." if key.endswith("sidak") else "Bonferroni's.")
        for key, name in METHODS.items()
    },
}
"""Every method for a `Family`, with what a table says of it."""

_MOST_INTEGRALS, _MOST_CORRELATED = 600, 1_000


def adjustment(name: str, argument: str = "adjust", choices: Collection[str] = ADJUSTMENTS) -> str:
    """The key in `ADJUSTMENTS` of a method that a user named."""
    check_choice(argument, key := str(name).lower(), [*choices, *ALIASES])
    return ALIASES.get(key, key)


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


@dataclass(frozen=True, eq=False)
class Family:
    """Two-sided t tests that are adjusted together. A statistic of NaN is no test.

    For Tukey's method they are of all pairs. Dunnett's asks for the estimates' `cov_factor`.
    """

    method: str
    tvalue: Array
    df: Array | float
    cov_factor: Callable[[], Array]

    @cached_property
    def _size(self) -> int:
        return max(int(np.count_nonzero(~np.isnan(self.tvalue))), 1)

    @cached_property
    def _tail(self) -> Tail | None:
        """That of the largest statistic if σ were known, for the methods that use it."""
        if self._size == 1 or self.method not in ("tukey", "dunnett", "mvt"):
            return None
        if self.method != "tukey":
            if self._size > _MOST_CORRELATED:
                raise InferregError(
                    f"This adjustment takes up to {_MOST_CORRELATED:,} contrasts, not "
                    f"{self._size:,}. Use 'tukey' for all pairs, or 'sidak'."
                )
            return correlated_tail(self.cov_factor()[~np.isnan(self.tvalue)])
        pairs = np.array(np.triu_indices(math.isqrt(2 * len(self.tvalue)) + 1, 1))
        return partial(range_tail, len(np.unique(pairs[:, ~np.isnan(self.tvalue)])))

    def _studentised(self, t: float, df: Any) -> float:
        assert self._tail is not None
        return studentised(self._tail, t, df)

    def pvalues(self) -> Array:
        """The adjusted p-values."""
        alone, sizes = reference.two_sided(self.tvalue, self.df), np.abs(self.tvalue)
        if self._tail is None:
            return adjusted(alone, self.method) if self.method in METHODS else alone
        tail = self._studentised
        if np.ndim(self.df) or self._size <= _MOST_INTEGRALS:
            each = progress(list(np.broadcast(sizes, self.df)), "Adjusting")
            return np.maximum([tail(size, df) for size, df in each], alone)
        from scipy.interpolate import CubicSpline

        # The ratio to the p-value of one test is smooth, and settles as both vanish.
        grid = np.linspace(0, np.log1p(sizes[alone > 1e-290].max(initial=1)), _MOST_INTEGRALS)
        ratios = [tail(t, self.df) / reference.two_sided(t, self.df) for t in np.expm1(grid)]
        logs = CubicSpline(grid, np.log(ratios))(np.minimum(np.log1p(sizes), grid[-1]))
        return np.minimum(alone * np.exp(logs), 1)

    def critical(self, alpha: float) -> Array:
        """For each test, how many standard errors give intervals that hold together."""
        check_fraction("alpha", alpha)
        if self._tail is not None:
            dfs, quantile = np.broadcast_to(self.df, self.tvalue.shape), cache(self._quantile)
            return np.array([quantile(alpha, df) for df in dfs.tolist()])
        if self.method.endswith("sidak"):
            alpha = -math.expm1(math.log1p(-alpha) / self._size)
        elif self.method != "none":
            alpha /= self._size
        return np.broadcast_to(reference.critical(alpha, self.df), self.tvalue.shape)

    def _quantile(self, alpha: float, df: float) -> float:
        from scipy.optimize import brentq

        if np.isnan(df):
            return math.nan
        # It lies between the value for one test and Bonferroni's.
        tests = max(len(self.tvalue), 2)
        lower, upper = (reference.critical(level, df) for level in (alpha, alpha / tests))
        return brentq(
            lambda t: self._studentised(t, df) - alpha, 0.9 * lower, 1.01 * upper, rtol=1e-12
        )
