"""The warning of a clustered covariance that the user named, and that the design defeats.

No number rests on it, so it needs only a rough leverage for each coefficient: the part that comes
from the clusters' shares in that coefficient's variance, and the part that comes from their means.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import TOO_FEW, Covariance
from inferreg.covariance.cluster import cluster_sums, from_sums
from inferreg.covariance.leverage import Totals, coefficient_shares
from inferreg.covariance.way import Way, share
from inferreg.data.rows import Rows
from inferreg.errors import listing, warn
from inferreg.records import Array

_DEFEATED_SIZE = 0.12


def as_named(fit: Fit, rows: Rows, sizes: dict[str, int], names: Any, **options: Any) -> Covariance:
    """The usual covariance, with a warning if the design defeats it."""
    sums = cluster_sums(fit, rows, sizes, heavy=True)
    usual, defeated = from_sums(fit, sums, **options), np.zeros(len(fit.root), dtype=bool)
    for name, (*_, totals) in sums.heavy.items():
        defeated |= _test_sizes(fit, rows, name, totals, usual.clusters) > _DEFEATED_SIZE
    return with_warning(usual, fit, rows, sizes, names, defeated)


def _test_sizes(fit: Fit, rows: Rows, name: str, totals: Totals, clusters: dict[str, int]) -> Array:
    """About the size of the usual test of each coefficient, given the clusters under `name`."""
    chosen, shares, along = coefficient_shares(fit, rows, name, totals)
    # The usual small-sample factor allows for the leverage that any row has.
    means = np.sum((totals.means @ fit.root) ** 2, axis=1) - (fit.rank - 1) / fit.n_informative
    leverage = np.vecdot(along, np.maximum(means - along, 0))
    squares, count = np.vecdot(shares, shares), clusters[name]
    # Where shares are unequal, other columns add leverage as a constant does: periods' effects, say.
    added = (1 - 1 / np.maximum(count * squares, 1)) / count
    leverage[chosen] = squares + np.maximum(leverage[chosen], added)
    others = sum(1 / (each - 1) for key, each in clusters.items() if key != name)
    way = Way(count, leverage, count / (count - 1), 0, totals.imbalance, others, shock=totals.shock)
    return way.test_size(way.raised(leverage, along.sum(axis=1)), min(clusters.values()) - 1)


def with_warning(
    covariance: Covariance, fit: Fit, rows: Rows, sizes: dict[str, int], names: Any, defeated: Array
) -> Covariance:
    """Warn of the `defeated` coefficients, unless they belong to dummies for all the clusters."""
    defeated = defeated & ~fit.aliased
    for name, size in sizes.items():
        if defeated.any() and size <= fit.rank and fit.single_index:
            means = Totals.of(fit, rows, name, size).means @ fit.root
            if np.sum(means**2) > size - 1e-3:
                defeated &= share(means.T @ means, fit.coordinates.to_user(fit.root)) < 1e-6
    if not defeated.any():
        return covariance
    note = (
        f"{TOO_FEW} {marked(names, defeated)} for cov_type={covariance.name!r}, "
        "whose intervals are then far too narrow. Pass cluster= without cov_type."
    )
    warn(note)
    loadings = fit.coordinates.to_user(fit.root)[defeated]
    return replace(covariance.noting(note), defeated=loadings)


def marked(names: Any, marks: Array) -> str:
    """A list of the names that are marked."""
    return listing([str(names[j]) for j in np.flatnonzero(marks)])
