"""The sums that a likelihood needs of the rows, and their elimination at given variances.

With random effects Λu for standard normal u, the rows have covariance V = W⁻¹ + ZΛΛᵀZᵀ, in units
of the dispersion. Within each group of the largest factor Z = QR, so some columns T split into
what Q spans and the rest, and TᵀV⁻¹T is a sum of squares. Nothing here grows with the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from inferreg.data.block import Block, cross_products
from inferreg.data.grouped import ColumnSums, GroupSums
from inferreg.data.rows import Rows
from inferreg.models.mixed.batches import (
    shifted_inverses,
    summed,
    times,
    transposed_times,
    triangles,
)
from inferreg.models.mixed.factors import RandomFactor, block_diagonal, factor_roots, spans_of
from inferreg.records import Array


def group_sums(factors: Sequence[RandomFactor], block: Block) -> tuple[Any, ...]:
    """For each factor, ZᵀWZ and ZᵀW[X y] by group; and last, the products between factors."""
    sums, seen = [], [(each.columns(block), each.codes(block)) for each in factors]
    for factor, (columns, codes) in zip(factors, seen, strict=True):
        weighted = block.weighted(columns)
        squares = (weighted[:, None] * columns).reshape(-1, block.n)
        tables = (ColumnSums(block, each, codes, factor.size) for each in weighted)
        sums.append((GroupSums(squares, codes, factor.size), *tables))
    return (*sums, [_between(factors, seen, block)] if len(factors) > 1 else [])


def _between(factors: Sequence[RandomFactor], seen: list[tuple[Array, Array]], block: Block) -> Any:
    from scipy import sparse

    spans = spans_of([each.size * each.width for each in factors])
    places = [
        np.arange(span.start, span.stop, factor.size)[:, None] + codes
        for factor, span, (_, codes) in zip(factors, spans, seen, strict=True)
    ]
    values = np.concatenate([columns for columns, _ in seen]) * np.sqrt(block.row_weights)
    entries = values.T.ravel(), np.concatenate(places).T.ravel()
    whole = sparse.csr_array(
        (*entries, np.arange(block.n + 1) * len(values)), (block.n, spans[-1].stop)
    )
    return (whole.T @ whole[:, spans[0].stop :]).tocoo()


@dataclass(frozen=True, eq=False)
class System:
    """Cross-products of the random effects' columns Z, and of some others T.

    Attributes
    ----------
    grams
        For each factor, ZᵀWZ averaged over its groups.
    triangle, whiten, spanned
        R, R⁻ᵀ and QᵀT for each group of the largest factor.
    within
        The cross-products of what that factor leaves of T.
    crossing, others, across
        For the other factors: QᵀZ, and the products of what is left of Z with itself and with T.
    """

    factors: tuple[RandomFactor, ...]
    grams: list[Array]
    triangle: Array
    whiten: Array
    spanned: Array
    within: Array
    crossing: Any = None
    others: Any = None
    across: Any = None

    @classmethod
    def of(
        cls, factors: tuple[RandomFactor, ...], sums: tuple[Any, ...], mix: Array, gram: Array
    ) -> Self:
        """From `group_sums`, for the columns T = [X y]·`mix`, whose cross-products are `gram`."""
        *own, between = sums
        squares = [
            x[0].total().reshape(f.width, f.width, -1) for f, x in zip(factors, own, strict=True)
        ]
        tables = [np.array([mix.T @ each.total() for each in x[1:]]) for x in own]
        triangle, whiten = triangles(squares[0])
        spanned = times(whiten, tables[0])
        grams, within = [each.mean(axis=2) for each in squares], gram - summed(spanned, spanned)
        system = cls(factors, grams, triangle, whiten, spanned, within)
        return system._with_others(between, tables[1:]) if between else system

    def _with_others(self, between: list[Any], tables: list[Array]) -> Self:
        from scipy import sparse

        from inferreg.models.mixed.crossing import arrange

        data, *places = (
            np.concatenate(x) for x in zip(*((e.data, *e.coords) for e in between), strict=True)
        )
        products = sparse.csr_array((data, places), between[0].shape).tocoo()
        crossing, others = arrange(self.factors, products, self.whiten)
        others -= crossing.gram(
            np.broadcast_to(np.eye(len(self.whiten))[..., None], self.whiten.shape)
        )
        across = -crossing.tdot(self.spanned)
        for slots, table in zip(crossing.blocks.slots, tables, strict=True):
            across.reshape(-1, len(self.within))[slots] += table.swapaxes(1, 2)
        return replace(self, crossing=crossing, others=others, across=across)

    @property
    def small(self) -> bool:
        """Whether an elimination takes only milliseconds."""
        return self.spanned.size + np.size(self.others) < 200_000

    def sharpened(self, rows: Rows, mix: Array) -> Self:
        """The same with `within` from the rows, for groups that leave so little that it cancels."""
        means = transposed_times(self.whiten, self.spanned)
        return replace(self, within=rows.reduce(partial(_left, self.factors[0], means, mix)))


def _left(factor: RandomFactor, means: Array, mix: Array, block: Block) -> Array:
    left, codes = block.dot(mix[:-1]).T + np.outer(mix[-1], block.target), factor.codes(block)
    for column, own in zip(factor.columns(block), means, strict=True):
        left -= column * own[:, codes]
    return cross_products(left, block.weights)


class Elimination:
    """A system at the `root` Λ, which is block diagonal over all the factors' effects.

    Attributes
    ----------
    log_determinant
        log|V| + log|W|.
    products
        TᵀV⁻¹T.
    scores
        For each factor, ZᵀV⁻¹T as effects × columns × groups.
    """

    def __init__(self, system: System, root: Array) -> None:
        self.system = system
        self.roots = factor_roots(system.factors, root)
        self._loaded = np.matmul(self.roots[0].T, system.triangle)
        self._inverse, self.log_determinant = shifted_inverses(
            times(self._loaded, self._loaded.swapaxes(0, 1))
        )
        solved = times(self._inverse, system.spanned)
        self.products = system.within + summed(system.spanned, solved)
        self.scores: list[Array] = []
        if system.crossing:
            solved -= times(self._inverse, system.crossing.dot(self._eliminate_others(solved)))
        self.scores.insert(0, transposed_times(system.triangle, solved))

    def _eliminate_others(self, solved: Array) -> Array:
        """Take out the other factors in turn, and give their effects on T."""
        crossing, roots = self.system.crossing, self.roots[1:]
        blocks, transposed = crossing.blocks, [each.T for each in roots]
        gram = crossing.gram(self._inverse)
        gram += self.system.others
        across, loaded = self.system.across + crossing.tdot(solved), blocks.right(gram, roots)
        inverse, log_determinant = blocks.shifted_inverse(blocks.left(transposed, loaded))
        self._traces = []
        for root, span in zip(roots, blocks.spans, strict=True):
            shape = blocks.number, len(root), -1
            self._traces.append(summed(*(x[:, span].reshape(shape) for x in (loaded, inverse))))
        self._covariance = blocks.left(roots, blocks.right(inverse, transposed))
        effects = self._covariance @ across
        self.log_determinant += log_determinant
        self.products -= summed(across.swapaxes(1, 2), effects.swapaxes(1, 2))
        scores = (across - gram @ effects).reshape(-1, across.shape[2])
        self.scores += [scores[slots].swapaxes(1, 2) for slots in blocks.slots]
        return effects

    @cached_property
    def _passed(self) -> Array:
        """The uncertainty that the other factors' effects pass to each group's QᵀZb."""
        return self.system.crossing.diagonal(self._covariance)

    def traces(self) -> Array:
        """Half the derivative of `log_determinant` in Λ."""
        solved = times(self._inverse, self.system.triangle)
        if not self.system.crossing:
            return summed(solved, self._loaded)
        left = self._loaded - times(self._passed, times(self._inverse, self._loaded))
        return block_diagonal([summed(solved, left), *self._traces])

    def effects(self) -> list[Array]:
        """For each factor, the predicted effects on each column of T, laid out as the `scores`."""
        pairs = zip(self.roots, self.scores, strict=True)
        return [np.einsum("ab,btm->atm", root @ root.T, own) for root, own in pairs]

    @cached_property
    def _gain(self) -> Array:
        return np.matmul(self.roots[0], times(self._inverse, self._loaded))

    @cached_property
    def covariances(self) -> list[Array]:
        """For each factor and group, the covariance of its effects given the data and β."""
        inverse = shifted_inverses(transposed_times(self._loaded, self._loaded))[0]
        own = np.matmul(self.roots[0], np.einsum("ab,bcm->acm", self.roots[0], inverse))
        if not self.system.crossing:
            return [own]
        own += transposed_times(self._gain, times(self._passed, self._gain))
        blocks = self.system.crossing.blocks
        return [own, *(blocks.entries(self._covariance, x[:, None], x) for x in blocks.slots)]

    def variance(self, columns: Sequence[Array], codes: Sequence[Array]) -> Array:
        """The same variance for zᵀb in some rows, given each factor's columns and groups."""
        own, groups = columns[0], codes[0]
        variance = np.einsum("an,abn,bn->n", own, self.covariances[0][..., groups], own)
        if not (crossing := self.system.crossing):
            return variance
        blocks, others = crossing.blocks, np.concatenate(columns[1:])
        slots = np.concatenate([x[:, at] for x, at in zip(blocks.slots, codes[1:], strict=True)])
        for column, at in zip(others, slots, strict=True):
            variance += column * (blocks.entries(self._covariance, at, slots) * others).sum(axis=0)
        others = others * (slots // blocks.size == crossing.homes[groups])
        gains = np.einsum("abn,bn->an", self._gain[..., groups], own)
        for run in crossing.stretches():
            rows = np.flatnonzero((run.start <= groups) & (groups < run.stop))
            for part, gain in zip(crossing.parts, gains, strict=True):
                table = part[run] @ self._covariance.reshape(-1, blocks.size)
                met = table[groups[rows] - run.start, slots[:, rows] % blocks.size]
                variance[rows] -= 2 * gain[rows] * (met * others[:, rows]).sum(axis=0)
        return variance
