"""Absorbed effects, as the projection that a fit holds."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.core.absorption.factors import Factors, Sweep
from inferreg.core.absorption.system import EffectsSystem
from inferreg.core.projection import Clusters, RowWise
from inferreg.data.block import Block
from inferreg.data.products import dense_coding
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema
from inferreg.errors import FitError, NoRows, count
from inferreg.formula.coding import Coding
from inferreg.formula.parse import Term, absorbed_name
from inferreg.limits import require_memory
from inferreg.records import UNSAVED, Array, frozen, record

_BASIS_NUMBERS, _SOLVED_NUMBERS, _EXACT_LEVERAGE_NUMBERS = 4e6, 2e6, 2e7
_MOST_IN_BASIS, _MOST_TABULATED = 2_000, 1_000


@frozen
class Tables:
    """What the rows told of the levels. It would give away rows that are alone, so it is not saved.

    A level is `informative` if it has a row that is not a singleton: a row that is alone in one
    of its levels, or would be once other singletons were removed. `normalised` gives the effects
    that are reported, from any that are equivalent.
    """

    sweep: Sweep
    system: EffectsSystem
    informative: Array
    normalised: Callable[[Array], Array]


@record("absorbed-effects")
class Absorption(RowWise):
    """The effects of factors, swept out of every column.

    Attributes
    ----------
    effects
        That of each level on the target less `y_shift`, beside the columns less `shift`.
    free_effects
        Rows of effects that sum to zero on every row of the data, and so are not identified.
    null_effects
        For each direction in which the slopes are not identified, the effects that it equals.
    sizes
        The root mean square of each shifted column.
    empty
        Marks the levels whose rows were all dropped, if there are any.
    """

    factors: Factors
    shift: Array
    y_shift: float
    effects: Array
    free_effects: Array
    null_effects: Array
    sizes: Array
    rank: int = 0
    n_singletons: int = 0
    empty: Array | None = None
    known: Tables | None = field(default=None, metadata=UNSAVED)

    description = "the absorbed effects"

    @property
    def _tables(self) -> Tables:
        if self.known is None:
            raise NoRows(
                "This needs the cross-tabulation of the absorbed factors, and a loaded result "
                "holds none. Fit the model again."
            )
        return self.known

    @property
    def _occupied(self) -> list[int]:
        """How many levels of each factor have rows."""
        filled = np.ones(len(self.effects), dtype=bool) if self.empty is None else ~self.empty
        return np.add.reduceat(filled, self.factors.starts[:-1], dtype=int).tolist()

    def _nested(self, rows: Rows, clusters: Clusters) -> list[int]:
        return self.factors.nested(rows, clusters, self._occupied)

    def __call__(self, block: Block) -> Block:
        return self._tables.sweep(block)

    def restricted(self, coding: Coding, theta: Array, null: Array) -> "Absorption":
        """The effects beside the first columns alone, with their own `coding` and coefficients."""
        known, size = self._tables, len(theta)
        table, shift = known.sweep.table[:, [*range(size), -1]], self.shift[:size]
        sweep = replace(known.sweep, coding=dense_coding(coding), shift=shift, table=table)
        return replace(
            self,
            shift=shift,
            effects=known.normalised(table @ np.append(-theta, 1)),
            null_effects=null.T @ table[:, :-1].T,
            sizes=self.sizes[:size],
            known=replace(known, sweep=sweep),
        )

    def gradient(self, block: Block) -> Block:
        return self(block)

    def centred(self, block: Block) -> Block:
        return block.with_(shift=self.shift, y_shift=self.y_shift)

    def predictor(self, block: Block, theta: Array) -> Array:
        effects = self.factors.total(self.effects, block)
        return self.centred(block).dot(theta) + effects + self.y_shift

    def residuals(self, block: Block, theta: Array) -> Array:
        effects = self.factors.total(self.effects, block)
        return super().residuals(self.centred(block), theta) - effects

    def applied(self, block: Block, columns: Array) -> Array:
        weights = 1.0 if block.weights is None else block.weights
        for _ in range(2):
            weighted = columns * weights
            sums = self.factors.sums(weighted, block)
            squares = np.vecdot(weighted, columns)
            effects = self._tables.system.solve(self.factors.joined(sums), squares)
            columns = columns - self.factors.total(np.ascontiguousarray(effects.T), block)
        return columns

    def predictable(self, block: Block, null: Array) -> Array:
        known: Any = (np.abs(self.factors.total(self.free_effects, block)) < 1e-6).all(axis=0)
        if self.empty is not None:
            known &= ~self.factors.marked(self.empty, block)
        if null.size:
            centred = self.centred(block)
            size = (np.abs(centred.matrix()) + self.sizes) @ np.abs(null)
            left = centred.dot(null) - self.factors.total(self.null_effects, block).T
            known &= (np.abs(left) <= 1e-7 * size).all(axis=1)
        return known

    def singletons(self, block: Block) -> Array:
        return self.factors.marked(~self._tables.informative, block)

    def example(self, block: Block, rng: np.random.Generator) -> Array:
        return self.factors.total(rng.normal(size=len(self.effects)), block)

    def in_basis(self, block: Block) -> list[Any]:
        return self._tables.system.basis(self.factors.dummies(block))

    def variance(self, block: Block) -> Array:
        """dᵀ(DᵀWD)⁻d for each row's dummies d, which are orthogonal to the swept columns."""
        others = len(self.effects) - max(grouping.size for grouping in self.factors.groupings)
        step, variance = max(int(_BASIS_NUMBERS) // (others + 1), 1_000), np.zeros(block.n)
        for rows in (slice(start, start + step) for start in range(0, block.n, step)):
            for part in self.in_basis(block.take(rows)):
                variance[rows] += (part * part).sum(axis=1)
        return variance

    def totals(self, block: Block, weights: Array) -> Array:
        return self.factors.joined(self.factors.sums(weights, block)).T

    def bread(self, totals: Array) -> Array:
        return totals @ self._tables.system.solve(totals.T.copy(), np.vecdot(totals, totals) * 1e-6)

    def balanced(self, row: Block) -> tuple[Block, Array]:
        """Each factor in turn runs through its levels, and the row itself makes up the total."""
        groupings, size = self.factors.groupings, len(self.effects)
        rows = row.take(np.zeros(size + 1, dtype=np.intp))
        weights = np.full(size + 1, 1.0 - len(groupings))
        for i, grouping in enumerate(groupings):
            span = self.factors.span(i)
            cells = np.arange(grouping.size) if grouping.cells is None else grouping.cells
            for key, codes in zip(
                grouping.keys, np.unravel_index(cells, grouping.sizes), strict=True
            ):
                rows.extras[key][span] = codes
            weights[span] = 1 / self._occupied[i]
        if self.empty is not None:
            weights[:-1][self.empty] = 0
        keys = [key for grouping in groupings for key in grouping.keys]
        if (
            len(set(keys)) < len(keys)
            or (np.abs(self.factors.total(self.free_effects, rows) @ weights) > 1e-6).any()
        ):
            raise FitError(
                "These absorbed factors are nested or disconnected, or have varying slopes, so their "
                "levels cannot all have equal weight. Use over='data'."
            )
        return rows, weights

    def leverage(self, block: Block, weights: Array | None, rough: bool = False) -> Array | float:
        """If `rough`, that of the largest factor is exact, and the rest is shared by weight."""
        largest = self.factors.groupings[int(np.argmax(self._occupied))]
        rest = self.rank - max(self._occupied)
        if not rough or rest * block.n <= _EXACT_LEVERAGE_NUMBERS:
            return super().leverage(block, weights)
        codes, weights = largest.codes(block), np.ones(block.n) if weights is None else weights
        own = weights / np.bincount(codes, weights)[codes]
        left = weights * (1 - own)
        return own + left * (rest / left.sum())

    def basis(self, rows: Rows, block: Block, clusters: Clusters) -> list[Array]:
        """Without weights, the largest factor needs no columns if it is nested in the clusters."""
        sizes = np.diff(self.factors.starts)
        skipped = block.weights is None and sizes.argmax() in self._nested(rows, clusters)
        levels = sizes.sum() - skipped * sizes.max()
        if levels > _MOST_IN_BASIS:
            raise FitError(
                f"CR2 would need a column for each of {levels:,} absorbed levels, and the limit is "
                f"{_MOST_IN_BASIS:,}. Only the largest factor is exempt, if it is nested in the "
                "clusters and there are no weights. Use cov_type='cluster' or wild_cluster_test."
            )
        require_memory(4 * block.n * levels, "CR2 with these effects", "Use cov_type='cluster'.")
        *parts, core = self.in_basis(block)
        return [*(part.toarray() for part in parts[skipped:]), core]

    def nested_rank(self, rows: Rows, clusters: Clusters) -> int:
        """As in R's fixest, k then has a constant, and each other factor's levels less one.

        Varying slopes always count.
        """
        plain = self.factors.n_plain
        if not (nested := [i for i in self._nested(rows, clusters) if i < plain]):
            return 0
        counted = 1 + sum(
            np.count_nonzero(self._tables.informative[self.factors.span(i)]) - (i < plain)
            for i in range(len(self.factors.groupings))
            if i not in nested
        )
        return max(self.rank - self.n_singletons - int(counted), 0)

    def survives(self, rows: Rows, clusters: Clusters) -> bool:
        return len(self._nested(rows, clusters)) == len(self.factors.groupings)

    def reprojection(
        self, rows: Rows, clusters: Clusters, sides: Callable[[Block], Array]
    ) -> Callable[[Array], list[Array]] | None:
        if self.survives(rows, clusters):
            return None
        block = rows.collect("The wild cluster bootstrap with absorbed effects")
        ((name, size),), dummies, columns = (
            clusters.items(),
            self.factors.dummies(block),
            sides(block),
        )
        places = np.arange(block.n), block.extras[name]
        tables = [dummies.T @ sparse.csr_array((each, places), (block.n, size)) for each in columns]
        squares, solve = np.vecdot(columns, columns / block.row_weights), self._tables.system.solve

        def solved(signs: Array) -> list[Array]:
            parts = int(len(signs) * len(self.effects) // _SOLVED_NUMBERS) + 1
            runs = np.array_split(signs, min(parts, len(signs)))
            return [
                np.vstack(
                    [solve(table @ run.T, np.full(len(run), ss)).T @ tables[1] for run in runs]
                )
                for table, ss in zip(tables, squares, strict=True)
            ]

        if size > _MOST_TABULATED:
            return solved
        matrices = solved(np.eye(size))
        return lambda signs: [np.dot(signs, matrix) for matrix in matrices]

    def by_term(self, schema: Schema, theta: Array) -> dict[str, pd.Series]:
        """Each term's effects by level, beside the unshifted columns."""
        factors, effects = self.factors, self.effects.copy()
        effects[factors.span(0)] += self.y_shift - self.shift @ theta
        for i, ((term, _), slope) in enumerate(zip(schema.slopes, factors.slopes, strict=True)):
            span = factors.span(factors.n_plain + i)
            effects[span] /= slope.scale
            effects[factors.span(schema.absorbed.index(term))] -= effects[span] * slope.centres
        levels, found = {each.code: each.levels for each in schema.effects if each.levels}, {}
        for i, (term, name) in enumerate(_named(schema)):
            labels = [pd.Index(levels[code], name=code, tupleize_cols=False) for code in term]
            grouping, index, span = factors.groupings[i], labels[0], factors.span(i)
            if grouping.cells is not None:
                codes = np.unravel_index(grouping.cells, grouping.sizes)
                index = pd.MultiIndex(labels, codes, names=term)
            every = pd.Series(effects[span], index, name=name)
            found[name] = every if self.empty is None else every[~self.empty[span]]
        return found

    def notes(self, schema: Schema) -> list[str]:
        """What a summary says of the effects."""
        listed = ", ".join(
            f"{name} ({count(size, 'level' if i < self.factors.n_plain else 'slope')})"
            for i, ((_, name), size) in enumerate(zip(_named(schema), self._occupied, strict=True))
        )
        notes = [f"Absorbed effects: {listed}, which use {count(self.rank, 'degree')} of freedom."]
        if self.n_singletons:
            notes.append(
                f"{count(self.n_singletons, 'singleton row')}, which the effects fit exactly, "
                "left out of the counts of rows and clusters in robust standard errors."
            )
        return notes


def _named(schema: Schema) -> list[tuple[Term, str]]:
    return [(term, absorbed_name(term, slope)) for term, slope in schema.absorbed_parts]
