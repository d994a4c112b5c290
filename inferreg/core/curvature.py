"""Weighted cross-products of a design in a basis where its columns are about orthonormal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array

Weights = Callable[[Block], Array]

_TOLERATED_LOSS = 1e4


@dataclass(frozen=True, eq=False)
class Curvature:
    """Gives Σ v·uuᵀ for weights v of either sign, where u is a row times `root`."""

    root: Array

    @cached_property
    def _rotates_first(self) -> bool:
        """Whether the quicker cross-products of the columns themselves would lose digits."""
        root = self.root[self.root.any(axis=1)]
        inflation = (root**2).sum(axis=1) * (np.linalg.inv(root) ** 2).sum(axis=0)
        return bool(inflation.max() > _TOLERATED_LOSS)

    def of_block(self, block: Block, weights: Array) -> Array:
        """The sum over one block."""
        if self._rotates_first:
            basis = block.dot(self.root).T
            return np.dot(basis * weights, basis.T)
        gram = block.gram(np.maximum(weights, 0))
        if len(negative := np.flatnonzero(weights < 0)):
            gram -= block.take(negative).gram(-weights[negative])
        return self.root.T @ gram[:-1, :-1] @ self.root

    def of_rows(self, rows: Rows, weights: Sequence[Weights]) -> Array:
        """The sum over all rows for each function that gives weights, in one pass."""
        return rows.reduce(partial(self._of_each, weights))

    def _of_each(self, weights: Sequence[Weights], block: Block) -> Array:
        return np.array([self.of_block(block, each(block)) for each in weights])


def check_rank(fit: Fit) -> None:
    """Refuse a design that has no basis."""
    if not fit.rank:
        raise FitError("Every column is zero on the rows used. Add an intercept or a predictor.")


def positive_inverse(curvature: Array) -> tuple[Array, Array]:
    """The inverse where the curvature is positive, and orthonormal columns for where it is not."""
    values, vectors = np.linalg.eigh(curvature)
    positive = values > 1e-11 * max(values[-1], 0)
    return vectors[:, positive] / values[positive] @ vectors[:, positive].T, vectors[:, ~positive]
