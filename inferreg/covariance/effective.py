"""Degrees of freedom for a covariance in which few rows or clusters inform some coefficients.

They come from a number for each coefficient, so a saved result needs no rows for any test.
"""

from dataclasses import field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.covariance.cluster import cluster_note, clustered
from inferreg.covariance.groups import clusters_of, label_notes
from inferreg.covariance.leverage import Totals, partial_leverages
from inferreg.covariance.reduced_bias import hotelling
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.records import Array, record

MOST_ROW_NOISE = 1 / 3
"""A spread that is drawn towards the other rows' is never less certain than this."""


@record("effective-covariance")
class EffectiveCovariance(Covariance):
    """A covariance whose `df` are those of its overall size, to which each coefficient adds error.

    Attributes
    ----------
    loadings
        Those of the user's coefficients that are not aliased.
    noise
        For each of them, what it adds to the reciprocal of the degrees of freedom.
    """

    loadings: Array = field(kw_only=True)
    noise: Array = field(kw_only=True)

    @classmethod
    def of(cls, covariance: Covariance, fit: Fit, noise: Array) -> Self:
        """The same covariance, with this `noise` for each of the `unit_loadings` of the fit."""
        shared = {each.name: getattr(covariance, each.name) for each in fields(Covariance)}
        return cls(**shared, loadings=unit_loadings(fit), noise=noise)

    def _consistent(self) -> bool:
        square = self.loadings.shape == self.noise.shape * 2 == np.shape(self.factor)[:1] * 2
        return square and bool(((self.noise >= 0) & (self.noise <= 1)).all() and self.df > 0)

    def _parts(self, loadings: Array) -> Array:
        """How much of each combination each coefficient makes up."""
        size = len(self.noise)  # Several fits on one design may be stacked.
        parts = np.linalg.solve(self.loadings.T, loadings.reshape(-1, size).T).T ** 2
        return parts.reshape(len(loadings), -1, size).sum(axis=1)

    def dof(self, loadings: Array) -> Array | float:
        if self.df == np.inf or not loadings.size:
            return self.df
        parts = self._parts(loadings)
        return 1 / (1 / self.df + parts @ self.noise / np.maximum(parts.sum(axis=1), 1e-300))

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        """By Hotelling's approximation for clusters, and by Welch's for rows."""
        if self.df == np.inf:
            return 1.0, self.df
        size, parts = len(loadings), self._parts(loadings).sum(axis=0)
        noise = float(parts @ self.noise / parts.sum())
        if not self.clusters:
            noise /= size + 2
            return 1 / (1 + 2 * noise * (size - 1)), 1 / (1 / self.df + 3 * noise)
        # The entries off the diagonal, which are most of them, are the less noisy.
        fewest = min(self.clusters.values())
        noise = max(noise * (size + 2) / (1.5 * size + 1.5), min(noise, 1 / (fewest - 1)))
        factor = hotelling(size, 1 / noise)[0] if noise else 1.0
        return factor, 1 / (1 / self.df + noise / factor)


def unit_loadings(fit: Fit) -> Array:
    """The user's coefficients that are not aliased, in the fit's basis and of length 1."""
    loadings = fit.coordinates.to_user(fit.root)[~fit.aliased]
    return loadings / np.linalg.norm(loadings, axis=1, keepdims=True)


def row_noise(fit: Fit, rows: Rows) -> Array:
    """For each coefficient, the sum of the squares of the rows' shares in its variance."""
    return rows.reduce(partial(_squared_shares, fit.root @ unit_loadings(fit).T))


def _squared_shares(directions: Array, block: Block) -> Array:
    weights = block.row_weights**2 / (1 if block.counts is None else block.counts)
    # Dummies are never expanded, so a few directions at a time are as quick, and stay in the cache.
    size, sums = directions.shape[1], []
    step = 1 + 100_000 // block.n if block.coding.sparse_pieces else size
    for start in range(0, size, step):
        shares = block.dot(directions[:, start : start + step]).T
        shares *= shares
        shares *= shares
        sums.append(np.dot(shares, weights))
    return np.concatenate(sums)


def few_clusters(fit: Fit, single: Fit, design: Design, groups: Any) -> tuple[Covariance, Array]:
    """The clustered meat of a `fit`, without its bias, and each coefficient's noise.

    The fit is made of one or more like `single`, whose scores have the weights of its root. It takes up
    part of the score of a cluster whose mean row has leverage, and all of it if that is 1. No
    variance can then be estimated in the direction of that row.
    """
    rows, sizes = clusters_of(design, groups)
    meat, directions = clustered(fit, rows, sizes), single.root @ unit_loadings(single).T
    biases, noises = [], rows.reduce(partial(partial_leverages, single, directions, sizes))
    for name, size in sizes.items():
        means = Totals.of(single, rows, name, size).means @ single.root
        biases.append(means.T * np.vecdot(means, means) @ means)
    values, vectors = np.linalg.eigh(max(biases, key=np.trace))
    lost, fewest = values > 1 - 1e-8, min(sizes.values())
    scales = np.maximum((1 - 1 / fewest) / np.where(lost, 1, 1 - values), 1) ** 0.5
    stretch = np.kron(np.eye(fit.rank // single.rank), vectors * scales @ vectors.T)
    notes = (
        cluster_note("Standard errors", meat.clusters, "the effective number of clusters"),
        *meat.notes[1:],
        *label_notes(design, groups),
    )
    unknown = vectors[:, lost] if lost.any() else None
    meat = replace(meat, factor=stretch @ meat.factor, unknown=unknown, notes=notes)
    noise = np.max([np.sum(each.total() ** 2, axis=1) for each in noises], axis=0)
    return meat, np.clip(noise / np.maximum(1 - noise / 2, 0.5), 1 / (fewest - 1), 1)
