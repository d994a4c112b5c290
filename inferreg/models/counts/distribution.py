"""A count with zeros added or removed, as a SciPy distribution."""

from typing import Any

import numpy as np
from scipy import stats

from inferreg.families import NegativeBinomial, Poisson
from inferreg.records import Array


def plain(mu: Array, alpha: float, weights: Array | float = 1.0) -> Any:
    """The Poisson or negative binomial count."""
    return (NegativeBinomial(alpha=alpha) if alpha else Poisson()).distribution(mu, 1.0, weights)


class ZeroModified(stats.rv_discrete):
    """A positive value has `share` times the chance that the plain count gives it; zero has the rest.

    All rows have the same `alpha`.
    """

    def _argcheck(self, share: Array, mu: Array, alpha: Array) -> Array:
        return (share >= 0) & (mu >= 0) & (alpha >= 0)

    def _pmf(self, k: Array, share: Array, mu: Array, alpha: Array) -> Array:
        count = plain(mu, np.max(alpha))
        return np.where(k > 0, share * count.pmf(k), 1 - share * count.sf(0))

    def _sf(self, k: Array, share: Array, mu: Array, alpha: Array) -> Array:
        return share * plain(mu, np.max(alpha)).sf(k)

    def _cdf(self, k: Array, share: Array, mu: Array, alpha: Array) -> Array:
        return 1 - self._sf(k, share, mu, alpha)

    def _ppf(self, q: Array, share: Array, mu: Array, alpha: Array) -> Array:
        return np.maximum(plain(mu, np.max(alpha)).isf(np.minimum((1 - q) / share, 1)), 0)

    def _stats(self, share: Array, mu: Array, alpha: Array) -> tuple[Any, ...]:
        mean = share * mu
        return mean, mean * (1 + alpha * mu + mu - mean), None, None
