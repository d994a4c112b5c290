"""What one way of clustering does to the usual tests, judged from the design alone."""

from dataclasses import field
from typing import Any

import numpy as np

from inferreg.covariance.leverage import Shares
from inferreg.records import UNSAVED, Array, record, stored

_SHOCK = 1.5
"""How far a shock raises the leverage of a combination that varies partly between clusters."""

_RARE = 0.3
"""With no shock, what a rare level's leverage is raised by: it has fewer df than `reference` gives."""


@record("cluster-leverage")
class Way:
    """One way of clustering into `size` groups.

    Attributes
    ----------
    leverage
        ΣA², as `inferreg.covariance.leverage` defines it.
    inflation, nested
        The usual small-sample factor, and the part of it that dummies for the clusters cause.
    scatter
        The part of a leverage that any fit of so many columns has, and that costs no precision.
    imbalance
        About what a shock shared within clusters multiplies a leverage by: 1 for equal sizes.
    others
        What other ways of clustering add to the reciprocal of the degrees of freedom.
    between, shock
        The clusters' means' share of the information, and what such a shock adds to its variance.
    """

    size: int
    leverage: Array
    inflation: float
    scatter: float
    imbalance: float
    others: float = 0.0
    nested: float = 1.0
    between: Array | None = None
    shock: float = 0.0
    shares: Shares | None = field(default=None, metadata=UNSAVED)

    @stored
    def traced(self) -> Array | None:
        """The shares summed with weights: their traces, and the reciprocals of the roots of those."""
        return None if self.shares is None else self.shares.traced()

    def _consistent(self) -> bool:
        positive, shape = (
            (self.size - 1, self.inflation, self.imbalance, self.nested),
            self.leverage.shape,
        )
        parts = (self.between, shape), (self.traced, (2, *shape))
        shaped = all(a is None or (a.shape == own and np.isfinite(a).all()) for a, own in parts)
        numbers = *positive, abs(self.scatter), abs(self.others), self.shock
        return shaped and min(positive) > 0 and self.shock >= 0 and max(numbers) < 1e18

    def raised(self, leverage: Any, between: Any) -> Any:
        """A leverage if rows share a shock, for a combination with that share `between` clusters."""
        shocked = 1 - 1 / (1 + self.shock * between)
        excess = self.imbalance - 1 + _SHOCK * shocked * (1 - between)
        own = np.maximum(leverage - self.scatter, 0)
        return leverage + np.maximum(excess * own, _RARE * (own - 5 / self.size))

    def leverages(self, loadings: Array) -> Array:
        """The `raised` leverage of each combination."""
        between = 0.0 if self.between is None else share(self.between, loadings)
        return self.raised(share(self.leverage, loadings), between)

    def axes(self, loadings: Array) -> Array:
        """Orthonormal `loadings`, turned so as to run from the least leverage to the most."""
        return np.linalg.eigh(loadings @ self.leverage @ loadings.T)[1].T @ loadings

    def reference(self, leverage: Any, joint: Array | None = None) -> tuple[Any, Any]:
        """The usual variance's mean over the true one, and about how many df it has.

        For orthonormal `joint` loadings, the `leverage` is their mean.
        """
        # The df are 1/leverage for a rare level, and twice that for two groups of equal size.
        noise = (leverage - self.scatter) / 1.5
        if joint is not None and len(joint) > 1 and self.traced is not None:
            # Many restrictions average out each other's leverage, but not the clusters' weights.
            weights = self.imbalance * share(self.traced[0], joint).mean()
            noise = min(noise, (weights + 1.5 * noise) / (len(joint) + 1))
        df = 1 / np.maximum(noise, 1 / (self.size - 1))
        return self.inflation * np.maximum(1 - leverage, 0), df / (1 + df * self.others)

    def test_size(self, leverage: Any, df: float, joint: Array | None = None) -> Any:
        """How often a usual 5% test with `df` would reject a true null, by Hotelling's T²."""
        from scipy import special

        (mean, own), size = self.reference(leverage, joint), 1 if joint is None else len(joint)
        left = np.maximum(own - size + 1, 1e-3)
        critical = special.fdtri(size, df, 0.95) * mean / self.nested * left / own
        return special.fdtrc(size, left, critical)

    def unevenness(self, loadings: Array) -> float | None:
        """How unequal the clusters are that bear on orthonormal `loadings`: 1 if they are alike."""
        if self.traced is None:
            return None
        high, low = (share(each, loadings).mean() for each in self.traced)
        return max(float(high * low**2), 1.0)


def share(matrix: Array, loadings: Array) -> Array:
    """cᵀMc/cᵀc for each row c of the `loadings`."""
    lengths = np.vecdot(loadings, loadings)
    return np.vecdot(loadings @ matrix, loadings) / np.maximum(lengths, 1e-300)
