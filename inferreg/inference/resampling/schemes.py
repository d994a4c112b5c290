"""Bootstrap draws of a fit's coefficients.

For least squares no draw reads the design again. In the basis where the columns are orthonormal,
a wild or residual draw is a random sum of fixed vectors, and a pairs draw solves a small system
whose entries are such sums. Many draws at once are then one matrix product.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.groups import one_way
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.grouped import GroupSums
from inferreg.data.products import unfolded
from inferreg.data.rows import MemoryRows
from inferreg.errors import InferregError
from inferreg.inference.resampling.draws import batches, resampled_counts, wild_weights
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.seeds import generator

T = TypeVar("T")

_WIDEST_TABULATED = 60
_DRAWS_AT_ONCE = 2_048
_SINGULAR = 1e-9


class Units:
    """What is resampled: the rows of `block`, or its clusters, which `codes` then number."""

    def __init__(self, design: Design, cluster: Any) -> None:
        self.rows, self.name, self.size = design.rows, None, 0
        if cluster is not None:
            self.rows, self.name, self.size = one_way(design, cluster, "A bootstrap")
        self.block = self.rows.collect("A bootstrap")
        if self.name is None:
            self.block = unfolded(self.block)
            self.size = self.block.n
        self.clusters = {} if self.name is None else {self.name: self.size}
        self.codes = None if self.name is None else self.block.extras[self.name]

    def sums(self, values: Array) -> Array:
        """From a row of values for each row of data, one for each unit."""
        if self.codes is None:
            return values
        return GroupSums(values.T, self.codes, self.size).total().T

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows in a resample, and how often each is in it."""
        counts = resampled_counts(rng, np.array([self.size]), self.size)[0]
        counts = counts if self.codes is None else counts[self.codes]
        drawn = np.flatnonzero(counts)
        return drawn, counts[drawn]


def _each(function: Callable[..., T], tasks: list[Any]) -> Iterator[T]:
    return parallel_map(lambda task: function(*task), progress(tasks, "Bootstrap"))


def _generators(reps: int, seed: Any) -> list[tuple[np.random.Generator]]:
    return [(rng,) for rng in generator(seed).spawn(reps)]


def refits(units: Units, fit: Fit, reps: int, seed: Any) -> Array:
    """The `params` of the fit on resamples of its units; NaN where there are none."""
    contrasts = fit.coordinates.contrasts(np.eye(len(fit.params)))

    def one(rng: np.random.Generator) -> Array:
        drawn, counts = units.draw(rng)
        try:
            found = fit.refit(MemoryRows(_repeated(units.block.take(drawn), counts)))
        except InferregError:
            return np.full(len(fit.params), np.nan)
        if found.rank == fit.rank:
            return found.params
        # A coefficient changes its meaning if a column that it leans on has dropped out.
        return np.where(found.estimable(contrasts), found.params, np.nan)

    return np.array(list(_each(one, _generators(reps, seed))))


def _repeated(block: Block, counts: Array) -> Block:
    return block.with_(counts=counts if block.counts is None else counts * block.counts)


def wild(scores: Array, kind: str, reps: int, seed: Any) -> Array:
    """Sums of the units' scores times random weights."""

    def part(span: slice, rng: np.random.Generator) -> Array:
        return np.dot(wild_weights(rng, kind, reps, span.stop - span.start), scores[span])

    return sum(_each(part, batches(len(scores), reps, seed)), np.zeros((reps, scores.shape[1])))


def residual(basis: Array, residuals: Array, reps: int, seed: Any) -> Array:
    """The changes in the estimate when each row gets a residual drawn from all of them."""

    def part(span: slice, rng: np.random.Generator) -> Array:
        drawn = rng.integers(0, len(residuals), (reps, span.stop - span.start))
        return np.dot(residuals.take(drawn, mode="clip"), basis[span])

    return sum(_each(part, batches(len(basis), reps, seed)), np.zeros((reps, basis.shape[1])))


def pairs(
    units: Units, basis: Array, residuals: Array, loadings: Array, reps: int, seed: Any
) -> Array:
    """The changes in the coefficients with these `loadings` when the units are resampled.

    `basis` and `residuals` are weighted. A coefficient that a resample does not identify is NaN.
    """
    columns, rng = np.vstack([basis.T, residuals]), generator(seed)
    if len(columns) > _WIDEST_TABULATED:
        by_row = np.ascontiguousarray(columns.T)

        def one(rng: np.random.Generator) -> Array:
            drawn, counts = units.draw(rng)
            scaled = by_row[drawn] * np.sqrt(counts)[:, None]
            return _solved(np.dot(scaled.T, scaled)[None], loadings)[0]

        return np.array(list(_each(one, _generators(reps, rng))))

    first, second = np.triu_indices(len(columns))
    table = None if units.codes is None else _cluster_products(units, columns)

    def part(span: slice, own: np.random.Generator, totals: Array) -> Array:
        products = columns[first, span] * columns[second, span] if table is None else table[:, span]
        return np.dot(resampled_counts(own, totals, span.stop - span.start), products.T)

    changes = []
    for done in range(0, reps, _DRAWS_AT_ONCE):
        size = min(_DRAWS_AT_ONCE, reps - done)
        runs = batches(units.size, max(size, len(first)), rng)
        # How many of each draw's units fall in each run, and then which within the run.
        shares = [(span.stop - span.start) / units.size for span, _ in runs]
        totals = rng.multinomial(units.size, shares, size).T
        sums = sum(_each(part, [(*run, each) for run, each in zip(runs, totals, strict=True)]))
        grams = np.empty((size, len(columns), len(columns)))
        grams[:, first, second] = grams[:, second, first] = sums
        changes.append(_solved(grams, loadings))
    return np.concatenate(changes)


def _cluster_products(units: Units, columns: Array) -> Array:
    """The upper triangle of each cluster's cross-products, as a column."""
    rows = parallel_map(lambda j: units.sums((columns[j:] * columns[j]).T).T, range(len(columns)))
    return np.vstack(list(rows))


def _solved(grams: Array, loadings: Array) -> Array:
    """Regress the last column on the others, for each matrix of cross-products."""
    squares, sums = grams[:, :-1, :-1], grams[:, :-1, -1:]
    try:
        if np.einsum("rii->ri", np.linalg.cholesky(squares)).min(initial=1) ** 2 > _SINGULAR:
            return np.linalg.solve(squares, sums)[..., 0] @ loadings.T
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(squares)
    lost, along = values <= _SINGULAR, loadings @ vectors
    changes = along @ (vectors.mT @ sums / np.where(lost, np.inf, values)[..., None])
    unknown = (along**2 @ lost[..., None])[..., 0] > 1e-12 * np.sum(loadings**2, axis=1)
    return np.where(unknown, np.nan, changes[..., 0])
