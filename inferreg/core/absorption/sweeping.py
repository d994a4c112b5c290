"""Project weighted columns on the absorbed factors, from cross-tabulations and grouped sums."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np

from inferreg.core.absorption import connections
from inferreg.core.absorption.effects import Absorption, Tables
from inferreg.core.absorption.equations import Equations
from inferreg.core.absorption.factors import Factors, Sweep, occupancy
from inferreg.core.absorption.system import EffectsSystem
from inferreg.core.factorise import (
    Factorisation,
    by_cholesky,
    check_range,
    factorise,
    stored_noise,
    tolerated_loss,
)
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, GroupSums, Tally
from inferreg.data.products import dense_coding
from inferreg.data.rows import Rows
from inferreg.parallel import one_thread
from inferreg.records import Array, frozen

_NARROW = 3

SWEEP_NOISE, DATA_NOISE = 1e-13, 2e-15
"""Sweeping leaves errors within these shares of a shifted column's length and of its mean's."""


def threads_for(rows: Rows) -> AbstractContextManager[object]:
    """With few columns a pass is mostly sums by level, for which threads would only trade the GIL."""
    return one_thread() if len(rows.shift) <= _NARROW else nullcontext()


def column_means(rows: Rows) -> tuple[Array, float]:
    """Rough means of the columns and the target, which the effects take up as an intercept would."""
    sample = rows.sample(512)
    shift = rows.shift + sample.tdot(np.full(sample.n, 1 / sample.n))
    for piece in rows.coding.sparse_pieces:
        shift[piece.start : piece.start + piece.width] = 0
    return shift, rows.y_shift + float(sample.target.mean())


@frozen
class Swept:
    """The weighted regression of the target on the columns and the dummies, and its equations.

    Attributes
    ----------
    table
        For each level, its effect on each column and last on the target.
    solved
        The regression on the swept columns.
    squares, within, total
        Each column's sum of squares, last the target's; what the effects leave of that; its sum.
    weight, counts
        The total weight, and the number of rows in each level.
    sizes
        As in `Absorption`.
    also
        The sum over the blocks of whatever else was asked for.
    """

    factors: Factors
    system: EffectsSystem
    table: Array
    solved: Factorisation
    squares: Array
    within: float
    total: float
    weight: float
    counts: Array
    sizes: Array
    also: Any

    @classmethod
    def of(
        cls,
        rows: Rows,
        factors: Factors,
        shift: Array,
        also: Callable[[Block], Any] | None = None,
        slow: bool = False,
    ) -> Self:
        """From rows that have been centred, by taking `shift` from the user's columns.

        One pass gives the cross-products, the sums in each level and the cross-tabulations, from
        which the cross-products of the swept columns follow. If that subtraction would cost digits,
        the columns are swept a second time and their cross-products taken directly. `slow` is as
        for `EffectsSystem`.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            (gram, sums), margins, tallies, other = rows.reduce(partial(_first_pass, factors, also))
        check_range(rows, gram.diagonal())
        sums, (level_weights, counts) = factors.joined(sums), factors.joined(margins).T
        tallies, weight = list(tallies), level_weights[factors.span(0)].sum()
        system = EffectsSystem(Equations.of(factors, tallies, level_weights), slow)

        squares, table = gram.diagonal(), system.solve(sums, gram.diagonal())
        norms, levels = squares[:-1] ** 0.5, weight**0.5 * np.abs(shift)
        stored = stored_noise(rows.coding, norms + levels)
        floor = SWEEP_NOISE * norms + DATA_NOISE * levels + stored
        explained = table.T @ sums
        if not system.direct:
            # In this form an error in the effects enters only squared.
            explained += table.T @ (sums - system.matrix @ table)
        within = gram - (explained + explained.T) / 2
        solved = _if_accurate(rows, within, squares)
        if solved is None or not solved.clear_of(floor):
            sweep = Sweep(factors, dense_coding(rows.coding), rows.shift, rows.y_shift, table)
            left, again = rows.mapped(sweep).reduce(partial(_moments, factors))
            table = table + system.solve(factors.joined(again), left.diagonal())
            swept = rows.mapped(replace(sweep, table=table))
            within = swept.reduce(_gram)
            solved = factorise(swept, within, weight, floor)
            solved = solved._replace(rss=swept.reduce(partial(_rss, solved.solution)))
        sizes = (norms + 1e-7 * levels + 1e8 * stored) / weight**0.5
        totals = squares, within[-1, -1], sums[factors.span(0), -1].sum(), weight, counts
        return cls(factors, system, table, solved, *totals, sizes, other)

    @property
    def effects(self) -> Array:
        """Those of the regression."""
        return self.table @ np.append(-self.solved.solution, 1)

    def solve(self, sums: Array, squares: float) -> Array:
        """Solve the same equations for other sums: the columns' and then the levels'.

        An iterative solution's error is about 1e-12 of the root of `squares`.
        """
        root, table = self.solved.root, self.table[:, :-1]
        own, by_level = sums[: len(root)], sums[len(root) :]
        theta = root @ ((own - np.dot(by_level, table)) @ root)
        effects = self.system.solve(by_level[:, None], np.array([squares]))[:, 0]
        return np.append(theta, effects - np.dot(table, theta))

    def projection(self, rows: Rows, sweep: Sweep, effects: Array) -> Absorption:
        """What a fit with these `effects` holds. The `sweep` takes blocks as its design has them."""
        factors = self.factors
        components = connections.pairwise_components(factors, self.system.matrix)
        rank, free_effects = connections.redundancy(factors, components, self.system)
        informative, n_singletons = connections.informative_levels(rows, factors, self.counts)
        normalised = partial(connections.normalised, factors, components)
        return Absorption(
            sweep.factors,
            sweep.shift,
            sweep.y_shift,
            effects=normalised(effects),
            free_effects=free_effects,
            null_effects=self.solved.null.T @ self.table[:, :-1].T,
            sizes=self.sizes,
            rank=int(rank),
            n_singletons=int(n_singletons),
            empty=None if self.counts.all() else self.counts == 0,
            known=Tables(replace(sweep, table=self.table), self.system, informative, normalised),
        )


def _first_pass(factors: Factors, also: Any, block: Block) -> tuple[Any, ...]:
    weights, counts = block.row_weights, occupancy(block)
    each = list(zip(factors.groupings, factors.codes(block), factors.values(block), strict=True))
    margins = tuple(
        GroupSums(np.array([weights if v is None else weights * v * v, counts]), c, g.size)
        for g, c, v in each
    )
    tallies = tuple(
        Tally(first, _product(weights, u, v), a.size)
        if a.keys == b.keys
        else Tally(first * b.size + second, _product(weights, u, v), a.size * b.size)
        for (a, first, u), (b, second, v) in combinations(each, 2)
    )
    return _moments(factors, block), margins, tallies, also(block) if also else 0


def _product(first: Any, *others: Array | None) -> Any:
    for each in others:
        first = first if each is None else each if first is None else first * each
    return first


def _moments(factors: Factors, block: Block) -> tuple[Array, tuple[ColumnSums, ...]]:
    """The cross-products, and for each factor the columns' sums in its levels."""
    each = zip(factors.groupings, factors.codes(block), factors.values(block), strict=True)
    return _gram(block), tuple(
        ColumnSums(block, _product(block.weights, values), codes, grouping.size)
        for grouping, codes, values in each
    )


def _gram(block: Block) -> Array:
    return block.gram(block.weights)


def _rss(theta: Array, block: Block) -> float:
    residuals = block.target - block.dot(theta)
    return float(np.dot(residuals, _product(residuals, block.weights)))


def _if_accurate(rows: Rows, within: Array, squares: Array) -> Factorisation | None:
    """The fit from cross-products got by subtraction, unless that would cost digits."""
    norms, loss = np.sqrt(squares), tolerated_loss(rows)
    if (within.diagonal() * loss <= squares).any():
        return None
    solved = by_cholesky(within, norms[:-1], np.zeros(len(rows.shift)), rows.coding.priority)
    inflation = (np.einsum("ij,ij->i", solved.root, solved.root) * squares[:-1]).max(initial=1)
    cancelled = (norms[-1] + norms[:-1] @ np.abs(solved.solution)) ** 2
    accurate = not solved.null.size and inflation <= loss and cancelled <= 4 * loss * solved.rss
    return solved if accurate else None
