"""How absorbed factors are linked by their rows: singletons, connected sets and redundancy."""

from collections.abc import Mapping
from functools import partial, reduce
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inferreg.core.absorption.equations import Equations
from inferreg.core.absorption.factors import Factors, occupancy
from inferreg.core.absorption.system import EffectsSystem
from inferreg.data.block import Block
from inferreg.data.grouped import GroupSums
from inferreg.data.rows import Rows, add
from inferreg.records import Array

Components = Mapping[tuple[int, int], tuple[Array, Array]]
"""For each pair of factors, the connected set of each level of the first and of the second."""

_FEWEST_PROBES, _MOST_PROBES = 4, 32


def informative_levels(rows: Rows, factors: Factors, counts: Array) -> tuple[Array, int]:
    """Which levels keep a row once singletons are removed in turn, and how many are removed.

    For each level the sums of its rows' levels are kept. When one row is left they name it, so
    however long the chain of removals, the data are read once.
    """
    if not (counts == 1).any():
        return counts > 0, 0
    partners = np.rint(rows.reduce(partial(_partner_sums, factors)).total()).astype(np.intp)
    counts, alone, removed = counts.copy(), np.flatnonzero(counts == 1), 0
    while len(alone):
        found = partners[:, alone]
        # A row may be alone in several of its levels: keep its first mention.
        found = found[
            :, found[np.argmax(counts[found] == 1, axis=0), np.arange(len(alone))] == alone
        ]
        for levels in found:
            np.subtract.at(counts, levels, 1)
            for sums, others in zip(partners, found, strict=True):
                np.subtract.at(sums, levels, others)
        removed += found.shape[1]
        alone = np.unique(found[counts[found] == 1])
    return counts > 0, removed


def _partner_sums(factors: Factors, block: Block) -> GroupSums:
    levels, size = np.array(factors.levels(block)), factors.starts[-1]
    return reduce(add, (GroupSums(levels * 1.0, each, size, occupancy(block)) for each in levels))


def pairwise_components(factors: Factors, matrix: Equations) -> Components:
    """The connected sets of each cross-tabulation."""
    components = {}
    for pair in combinations(range(factors.n_plain), 2):
        table = matrix.table(*map(factors.span, pair))
        first, size = table.shape[0], sum(table.shape)
        ends = np.append(table.indptr, np.full(size - first, table.nnz, table.indptr.dtype))
        graph = sparse.csr_array((table.data, table.indices + first, ends), (size, size))
        labels = connected_components(graph, directed=False)[1]
        components[pair] = labels[:first], labels[first:]
    return components


def redundancy(
    factors: Factors, components: Components, system: EffectsSystem
) -> tuple[int, Array]:
    """The rank of the dummies, and rows of effects that they send to zero.

    The rows are random combinations of all such effects, so a row of dummies outside the span of
    the data's is not sent to zero by them.
    """
    size, rng = int(factors.starts[-1]), np.random.default_rng(0)
    if len(factors.groupings) == 1:
        return system.rank, np.zeros((0, size))
    if len(factors.groupings) == 2 and not factors.slopes:
        first, second = components[0, 1]
        draws = rng.normal(size=(2, max(first.max(), second.max()) + 1))
        return size - draws.shape[1], np.hstack([draws[:, first], -draws[:, second]])
    known, probes = 0, _FEWEST_PROBES
    if not system.direct:
        idle = np.count_nonzero(system.matrix.diagonal[factors.starts[factors.n_plain] :] < 1e-20)
        known = int(idle) + (_pairwise_redundancy(factors, components) if components else 0)
        probes = 1 if known >= _MOST_PROBES else probes
    while True:
        effects = rng.normal(size=(size, probes))
        sums = system.matrix @ effects
        free = effects - system.solve(sums, np.einsum("ij,ij->j", effects, sums))
        if system.direct:
            return system.rank, np.ascontiguousarray(free.T)
        found = int(np.sum(np.linalg.svd(free, compute_uv=False) > 1e-4))
        if found < probes or probes != _FEWEST_PROBES:
            break
        probes = _MOST_PROBES
    found = max(found, known) if found == probes else found
    return min(size - found, system.rank), np.ascontiguousarray(free.T[:_FEWEST_PROBES])


def _pairwise_redundancy(factors: Factors, components: Components) -> int:
    """How many independent dependencies the connected sets of pairs of factors give."""
    blocks = []
    for pair in components:
        levels = np.r_[factors.span(pair[0]), factors.span(pair[1])]
        signs = np.repeat([1.0, -1.0], [len(labels) for labels in components[pair]])
        sets = np.concatenate(components[pair])
        blocks.append(
            sparse.csr_array((signs, (sets, levels)), (sets.max() + 1, factors.starts[-1]))
        )
    blocks.sort(key=lambda block: -block.shape[0])
    vectors = sparse.vstack(blocks, format="csr")
    system = EffectsSystem(Equations.split(vectors @ vectors.T, np.arange(blocks[0].shape[0])))
    return system.rank if system.direct else blocks[0].shape[0]


def normalised(factors: Factors, components: Components, effects: Array) -> Array:
    """Equivalent effects in which each later factor's first level in a connected set is zero."""
    effects = effects.copy()
    for j in range(1, factors.n_plain):
        first, later = components[0, j]
        sets, references = np.unique(later, return_index=True)
        moved = np.zeros(max(first.max(), later.max()) + 1)
        moved[sets] = effects[factors.span(j)][references]
        effects[factors.span(0)] += moved[first]
        effects[factors.span(j)] -= moved[later]
    return effects
