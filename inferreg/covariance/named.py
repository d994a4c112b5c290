"""The warning of a clustered covariance that the user named, and that the design defeats.

No number rests on it, so it needs only a rough leverage for each coefficient: the part that comes
from the clusters' shares in that coefficient's variance, and the part that comes from their means.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import TOO_FEW, Covariance
from inferreg.covariance.cluster import cluster_sums, from_sums
from inferreg.covariance.leverage import Totals, partial_leverages
from inferreg.covariance.way import Way, share
from inferreg.data.rows import Rows
from inferreg.errors import listing, warn
from inferreg.records import Array

_DEFEATED_SIZE, _CHEAP_OPERATIONS, _FEWEST_SUSPECTS = 0.12, 1e7, 12


def as_named(fit: Fit, rows: Rows, sizes: dict[str, int], names: Any, **options: Any) -> Covariance:
    """The usual covariance, with a warning if the design defeats it."""
    sums = cluster_sums(fit, rows, sizes, heavy=True)
    usual, defeated = from_sums(fit, sums, **options), np.zeros(len(fit.root), dtype=bool)
    for name, (*_, totals) in sums.heavy.items():
        defeated |= _test_sizes(fit, rows, name, totals, usual.clusters) > _DEFEATED_SIZE
    return with_warning(usual, fit, rows, sizes, names, defeated)


def _test_sizes(fit: Fit, rows: Rows, name: str, totals: Totals, clusters: dict[str, int]) -> Array:
    """About the size of the usual test of each coefficient, given the clusters under `name`."""
    loadings, size = fit.coordinates.to_user(fit.root), len(totals.counts)
    loadings = loadings / np.sqrt(np.maximum(np.vecdot(loadings, loadings), 1e-300))[:, None]
    leverage, between = np.zeros((2, len(loadings)))
    if fit.single_index:
        means = totals.means @ fit.root
        along = (loadings @ means.T) ** 2
        # The usual small-sample factor allows for the leverage that any row has.
        across = np.vecdot(means, means) - (fit.rank - 1) / fit.n_informative - along
        leverage, between = np.vecdot(along, np.maximum(across, 0)), along.sum(axis=1)
    chosen = _suspects(fit, totals, between)
    (own,) = rows.reduce(
        partial(partial_leverages, fit, fit.root @ loadings[chosen].T, {name: size})
    )
    shares, count = own.total(), clusters[name]
    squares = np.vecdot(shares, shares) / np.maximum(shares.sum(axis=1) ** 2, 1e-300)
    # Where shares are unequal, other columns add leverage as a constant does: periods' effects, say.
    added = (1 - 1 / np.maximum(count * squares, 1)) / count
    leverage[chosen] = squares + np.maximum(leverage[chosen], added)
    others = sum(1 / (each - 1) for key, each in clusters.items() if key != name)
    way = Way(count, leverage, count / (count - 1), 0, totals.imbalance, others, shock=totals.shock)
    return way.test_size(way.raised(leverage, between), min(clusters.values()) - 1)


def _suspects(fit: Fit, totals: Totals, between: Array) -> Array | slice:
    """In a large fit, only the coefficients whose own columns lie most within a few clusters."""
    most = max(int(_CHEAP_OPERATIONS / (fit.n_informative * fit.rank)), _FEWEST_SUSPECTS)
    if most >= fit.rank or fit.projection.rank or not fit.single_index:
        return slice(None)
    squares = totals.rows**2
    largest = squares.max(axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
    # A dummy for a cluster lies wholly within it, but its coefficient varies between clusters.
    return np.argsort(largest * (between - 1))[:most]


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
