"""The groups' predicted effects, as the projection that a fit holds."""

from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.projection import Projection
from inferreg.data.block import Block
from inferreg.data.products import dense_coding
from inferreg.errors import NoRows
from inferreg.models.mixed.factors import RandomFactor, block_diagonal, spans_of
from inferreg.models.mixed.system import Elimination
from inferreg.records import UNSAVED, Array, frozen, record


class Conditional(NamedTuple):
    """The `elimination` at the estimate, and what turns its first columns into the design's."""

    elimination: Elimination
    unmix: Array

    @classmethod
    def of(cls, elimination: Elimination, fit: Fit) -> "Conditional":
        """For an elimination whose first columns are the design's times the fit's root."""
        return cls(elimination, fit.in_basis(np.eye(len(fit.theta))))


@record("random-effects")
class RandomEffects(Projection):
    """The effects of each factor's shifted columns, which the predictor includes for known groups.

    Attributes
    ----------
    root
        Λ such that ΛΛᵀ, times the dispersion, is the covariance of one group of every factor.
    ranks
        That of each term's covariance.
    squares
        The mean of zzᵀ over the rows, for those columns z.
    effects, errors
        For each factor, effects × groups; and the standard errors of the user's effects.
    """

    factors: tuple[RandomFactor, ...]
    root: Array
    ranks: tuple[int, ...]
    squares: Array
    effects: tuple[Array, ...]
    errors: tuple[Array, ...]
    known: Conditional | None = field(default=None, metadata=UNSAVED)

    def _consistent(self) -> bool:
        shapes = [(each.width, each.size) for each in self.factors]
        square = (sum(width for width, _ in shapes),) * 2
        arrays = self.root, self.squares, *self.effects, *self.errors
        return (
            [each.shape for each in arrays] == [square, square, *shapes, *shapes]
            and all(each.dtype.kind == "f" and np.isfinite(each).all() for each in arrays)
            and len(self.ranks) == sum(len(each.terms) for each in self.factors) > 0
        )

    @property
    def spans(self) -> list[slice]:
        """Where each factor's effects are in the `root`."""
        return spans_of([each.width for each in self.factors])

    @property
    def to_user(self) -> Array:
        """The matrix that turns effects of all the shifted columns into the user's."""
        return block_diagonal([each.to_user for each in self.factors])

    def __call__(self, block: Block) -> Block:
        return block

    def on_rows(self, block: Block) -> Iterator[tuple[int, Array, Array]]:
        """Each factor's number, columns and groups; none for rows that came without groups."""
        for i, factor in enumerate(self.factors):
            if factor.grouping.keys[0] in block.extras:
                yield i, factor.columns(block), factor.codes(block)

    def predictor(self, block: Block, theta: Array) -> Array:
        eta = block.dot(theta)
        for i, columns, codes in self.on_rows(block):
            eta = eta + np.einsum("an,an->n", columns, self.effects[i][:, codes]) * (codes >= 0)
        return eta

    def prior_variance(self, i: int, columns: Array) -> Array:
        """That of zᵀb for a new group of one factor, at a dispersion of 1."""
        return np.sum((self.root[self.spans[i], self.spans[i]].T @ columns) ** 2, axis=0)


@frozen
class TypicalGroup(Projection):
    """The predictor of a group whose effects are all zero, in place of the `fitted` ones."""

    fitted: RandomEffects

    @property
    def owner(self) -> Projection:
        return self.fitted

    def __call__(self, block: Block) -> Block:
        return block

    def left_out(self, block: Block) -> Array:
        """The variance of the effects that the predictor leaves out, at a dispersion of 1."""
        columns = (each.columns(block) for each in self.fitted.factors)
        return np.sum([self.fitted.prior_variance(*each) for each in enumerate(columns)], axis=0)


@frozen
class UncertainEffects(Projection):
    """The `fitted` effects for a prediction's standard error: they follow β, and vary about that."""

    fitted: RandomEffects

    def _seen(self, block: Block) -> tuple[Conditional | None, list[tuple[int, Array, Array]]]:
        seen = list(self.fitted.on_rows(block))
        if not any((codes >= 0).any() for *_, codes in seen):
            return None, seen
        if self.fitted.known is None:
            raise NoRows(
                "A standard error for a known group needs the group's sums, and a loaded result "
                "holds none. Pass random=False, use predict, or fit the model again."
            )
        return self.fitted.known, seen

    def predictor(self, block: Block, theta: Array) -> Array:
        return self.fitted.predictor(block, theta)

    def gradient(self, block: Block) -> Block:
        known, seen = self._seen(block)
        if known is None:
            return block
        tables, size = known.elimination.effects(), len(known.unmix)
        followed = np.zeros((size, block.n))
        for i, columns, codes in seen:
            for column, table in zip(columns * (codes >= 0), tables[i], strict=True):
                followed += column * table[:size, codes]
        values = block.matrix().T - known.unmix.T @ followed
        coding = dense_coding(block.coding)
        return block.with_(coding=coding, values=[values], shift=np.zeros(len(values)))

    def variance(self, block: Block) -> Array:
        (known, seen), variance = self._seen(block), np.zeros(block.n)
        for i, columns, codes in seen:
            variance += self.fitted.prior_variance(i, columns) * (codes < 0)
        if known is None:
            return variance
        own = [columns * (codes >= 0) for _, columns, codes in seen]
        return variance + known.elimination.variance(own, [np.maximum(x[2], 0) for x in seen])


def predicted(
    known: Conditional,
    ranks: tuple[int, ...],
    effects: list[Array],
    dispersion: float,
    weight: float,
) -> RandomEffects:
    """The record of some `effects`, on rows whose weights add up to `weight`."""
    elimination = known.elimination
    factors, grams = elimination.system.factors, elimination.system.grams
    variances = (
        np.einsum("ab,bcm,ac->am", factor.to_user, own, factor.to_user)
        for factor, own in zip(factors, elimination.covariances, strict=True)
    )
    errors = tuple(np.sqrt(dispersion * np.maximum(each, 0)) for each in variances)
    squares = block_diagonal([g * f.size / weight for f, g in zip(factors, grams, strict=True)])
    root = block_diagonal(elimination.roots)
    return RandomEffects(factors, root, ranks, squares, tuple(effects), errors, known)
