"""Least squares with the effects of factors absorbed, from cross-tabulations and grouped sums."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from inferreg.core.absorption import connections
from inferreg.core.absorption.effects import Absorption, Tables
from inferreg.core.absorption.factors import Factors, Sweep
from inferreg.core.absorption.system import EffectsSystem
from inferreg.core.factorise import (
    Factorisation,
    by_cholesky,
    check_range,
    factorise,
    stored_noise,
    tolerated_loss,
)
from inferreg.core.least_squares import LinearFit
from inferreg.core.parameters import Coordinates
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, Grouping, GroupSums, Tally
from inferreg.data.moments import weight_totals
from inferreg.data.products import dense_coding
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema, effect_key
from inferreg.parallel import one_blas_thread
from inferreg.records import Array

_SWEEP_NOISE, _DATA_NOISE = 1e-13, 2e-15
"""Sweeping leaves errors within these shares of a shifted column's length and of its mean's."""


Terms = Sequence[Mapping[str, int]]
"""For each absorbed term, its factors' keys in `Block.extras` and their numbers of levels."""


def absorbed_terms(schema: Schema) -> Terms:
    """Those after the bar of a formula."""
    sizes = {variable.code: len(variable.levels or ()) for variable in schema.effects}
    return [{effect_key(code): sizes[code] for code in term} for term in schema.absorbed]


def absorb(rows: Rows, terms: Terms) -> LinearFit:
    """Fit the rows' columns together with a dummy for each level of the absorbed factors.

    One pass gives the cross-products, the sums in each level and the cross-tabulations, from
    which the cross-products of the swept columns follow. If that subtraction would cost digits,
    the columns are swept a second time and their cross-products taken directly.
    """
    factors = Factors(tuple(Grouping.of(rows, sizes) for sizes in terms))
    with one_blas_thread():
        return _absorb(rows, factors, terms)


def _absorb(rows: Rows, factors: Factors, terms: Terms) -> LinearFit:
    sample = rows.sample(512)
    shift = rows.shift + sample.tdot(np.full(sample.n, 1 / sample.n))
    for piece in rows.coding.sparse_pieces:
        shift[piece.start : piece.start + piece.width] = 0
    y_shift = rows.y_shift + float(sample.target.mean())
    sweeping = Sweep(factors, dense_coding(rows.coding), shift, y_shift, np.zeros(0))
    with np.errstate(over="ignore", invalid="ignore"):
        (gram, sums), totals, margins, tallies = rows.reduce(partial(_first_pass, sweeping))
    nobs, weight, log_weights = totals
    check_range(rows, gram.diagonal())
    sums, (level_weights, counts) = factors.joined(sums), factors.joined(margins).T
    tables = _cross_tabulations(factors, tallies)
    system = _system(factors, tables, level_weights)

    squares, table = gram.diagonal(), system.solve(sums, gram.diagonal())
    norms, levels = squares[:-1] ** 0.5, weight**0.5 * np.abs(shift)
    stored = stored_noise(rows.coding, norms + levels)
    floor = _SWEEP_NOISE * norms + _DATA_NOISE * levels + stored
    explained = table.T @ sums
    if not system.direct:
        # In this form an error in the effects enters only squared.
        explained += table.T @ (sums - system.matrix @ table)
    within = gram - (explained + explained.T) / 2
    solved = _if_accurate(rows, within, squares)
    if solved is None or not solved.clear_of(floor):
        left, again = rows.mapped(replace(sweeping, table=table)).reduce(partial(_moments, factors))
        table = table + system.solve(factors.joined(again), left.diagonal())
        swept = rows.mapped(replace(sweeping, table=table))
        within = swept.reduce(_gram)
        solved = factorise(swept, within, weight, floor)
        solved = solved._replace(rss=swept.reduce(partial(_rss, solved.solution)))

    components = connections.pairwise_components(tables)
    rank, free_effects = connections.redundancy(factors, components, system)
    informative, n_singletons = connections.informative_levels(rows, factors, counts)
    total = sums[factors.span(0), -1].sum()
    raw_tss = squares[-1] + y_shift * (2 * total + y_shift * weight)
    noise = (_SWEEP_NOISE / 10) ** 2 * squares[-1] + (_DATA_NOISE / 10) ** 2 * raw_tss
    rss, within_tss, centred_tss = (
        float(ss) if ss > noise else 0.0
        for ss in (solved.rss, within[-1, -1], squares[-1] - total**2 / weight)
    )
    theta, df_resid = solved.solution, round(nobs) - rank - solved.root.shape[1]
    normalised = partial(connections.normalised, factors, components)
    projection = Absorption(
        factors,
        shift,
        y_shift,
        effects=normalised(table @ np.append(-theta, 1)),
        free_effects=free_effects,
        null_effects=solved.null.T @ table[:, :-1].T,
        sizes=(norms + 1e-7 * levels + 1e8 * stored) / weight**0.5,
        rank=int(rank),
        n_singletons=int(n_singletons),
        known=Tables(replace(sweeping, table=table), system, informative, normalised),
    )
    return LinearFit(
        coordinates=Coordinates.unshifted(rows),
        params=np.where(solved.aliased, np.nan, theta),
        theta=theta,
        root=solved.root,
        null=solved.null,
        dispersion=rss / df_resid if df_resid > 0 else np.nan,
        nobs=round(nobs),
        df_resid=df_resid,
        centred=theta,
        constant=None,
        rss=rss,
        centred_tss=centred_tss,
        raw_tss=float(raw_tss),
        log_weights=float(log_weights),
        within_tss=within_tss,
        projection=projection,
        solver=partial(absorb, terms=terms),
    )


def _first_pass(sweeping: Sweep, block: Block) -> tuple[Any, ...]:
    groupings, ones = sweeping.factors.groupings, np.ones(block.n)
    codes = [grouping.codes(block) for grouping in groupings]
    amounts = np.array([ones if each is None else each for each in (block.weights, block.counts)])
    margins = tuple(GroupSums(amounts, c, g.size) for c, g in zip(codes, groupings, strict=True))
    tallies = tuple(
        Tally(first * b.size + second, amounts[0], a.size * b.size)
        for (first, a), (second, b) in combinations(zip(codes, groupings, strict=True), 2)
    )
    moments = _moments(sweeping.factors, sweeping.centred(block))
    return moments, weight_totals(block), margins, tallies


def _moments(factors: Factors, block: Block) -> tuple[Array, tuple[ColumnSums, ...]]:
    """The cross-products, and for each factor the columns' sums in its levels."""
    return _gram(block), tuple(
        ColumnSums(block, block.weights, grouping.codes(block), grouping.size)
        for grouping in factors.groupings
    )


def _gram(block: Block) -> Array:
    return block.gram(block.weights)


def _rss(theta: Array, block: Block) -> float:
    residuals = block.target - block.dot(theta)
    return float(np.dot(residuals, residuals * (1.0 if block.weights is None else block.weights)))


def _cross_tabulations(factors: Factors, tallies: tuple[Tally, ...]) -> dict[tuple[int, int], Any]:
    tables, sizes = {}, [grouping.size for grouping in factors.groupings]
    for (i, j), tally in zip(combinations(range(len(sizes)), 2), tallies, strict=True):
        cells, weights = tally.total()
        ends = np.searchsorted(cells, np.arange(sizes[i] + 1) * sizes[j])
        tables[i, j] = sparse.csr_array((weights, cells % sizes[j], ends), (sizes[i], sizes[j]))
    return tables


def _system(factors: Factors, tables: dict[tuple[int, int], Any], weights: Array) -> EffectsSystem:
    count = len(factors.groupings)
    blocks: list[list[Any]] = [[None] * count for _ in range(count)]
    for i in range(count):
        blocks[i][i] = sparse.diags_array(weights[factors.span(i)], format="csr")
    for (i, j), table in tables.items():
        blocks[i][j], blocks[j][i] = table, table.T.tocsr()
    largest = factors.span(int(np.argmax(np.diff(factors.starts))))
    return EffectsSystem(sparse.block_array(blocks, format="csr"), np.r_[largest])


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
