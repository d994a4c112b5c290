"""Weighted cross-products of a design in a basis where its columns are about orthonormal."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from inferreg.core.factorise import invert_upper
from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.products import squared_lengths
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array

Weights = Callable[[Block], Array]

_TOLERATED_LOSS = 1e4
_FEWEST_FOR_CHOLESKY = 64


@dataclass(frozen=True, eq=False)
class Curvature:
    """Gives Σ v·uuᵀ for weights v of either sign, where u is a row times `root`."""

    root: Array

    @cached_property
    def rotates_first(self) -> bool:
        """Whether the quicker cross-products of the columns themselves would lose digits."""
        root = self.root[self.root.any(axis=1)]
        inflation = (root**2).sum(axis=1) * (np.linalg.inv(root) ** 2).sum(axis=0)
        # With many levels, a rare reference level alone inflates that much.
        return bool(inflation.max() > _TOLERATED_LOSS * max(len(root) / 20, 1) ** 2)

    @cached_property
    def _square(self) -> Array:
        return self.root @ self.root.T

    def squares(self, block: Block) -> Array:
        """Each row's uᵀu."""
        if block.coding.sparse_pieces and not self.rotates_first:
            return squared_lengths(block, self._square)
        basis = block.dot(self.root)
        return np.einsum("ij,ij->i", basis, basis)

    def part(self, block: Block, weights: Array) -> Array:
        """A block's part of the sum. Parts are added up before they are `finished`."""
        if self.rotates_first:
            basis = block.dot(self.root).T
            return np.dot(basis * weights, basis.T)
        gram = block.gram(np.maximum(weights, 0))
        if len(negative := np.flatnonzero(weights < 0)):
            gram -= block.take(negative).gram(-weights[negative])
        return gram[:-1, :-1]

    def finished(self, parts: Array) -> Array:
        """The sum from the total of its parts, or several sums from a stack of totals."""
        return parts if self.rotates_first else self.root.T @ parts @ self.root

    def of_block(self, block: Block, weights: Array) -> Array:
        """The sum over one block."""
        return self.finished(self.part(block, weights))

    def of_rows(self, rows: Rows, weights: Sequence[Weights]) -> Array:
        """The sum over all rows for each function that gives weights, in one pass."""
        return self.finished(rows.reduce(partial(self._parts, weights)))

    def _parts(self, weights: Sequence[Weights], block: Block) -> Array:
        return np.array([self.part(block, each(block)) for each in weights])


def check_rank(fit: Fit) -> None:
    """Refuse a design that has no basis."""
    if not fit.rank:
        raise FitError("Every column is zero on the rows used. Add an intercept or a predictor.")


def positive_inverse(curvature: Array) -> tuple[Array, Array]:
    """The inverse where the curvature is positive, and orthonormal columns for where it is not."""
    if len(curvature) >= _FEWEST_FOR_CHOLESKY:
        with suppress(np.linalg.LinAlgError):
            root = invert_upper(np.linalg.cholesky(curvature).T)
            if np.vdot(root, root) * np.linalg.norm(curvature) < 1e11:
                return root @ root.T, root[:, :0]
    values, vectors = np.linalg.eigh(curvature)
    positive = values > 1e-11 * max(values[-1], 0)
    return vectors[:, positive] / values[positive] @ vectors[:, positive].T, vectors[:, ~positive]
