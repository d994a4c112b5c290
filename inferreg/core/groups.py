"""Find and name groups of rows, such as the firms whose counts are all zero, in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import listing
from inferreg.formula.coding import Coding, Contrast
from inferreg.formula.variable import Variable
from inferreg.records import Array


class Groups(NamedTuple):
    """Of the `total` groups of the `term`, the `labels` of those found, and their `rows`."""

    term: str
    total: int
    labels: list[object]
    rows: int

    def __str__(self) -> str:
        share = f"{len(self.labels):,} of the {self.total:,} groups of {self.term!r}"
        return f"{share} ({listing(self.labels, 100)})"


def marked_groups(
    rows: Rows, variables: Sequence[Variable], marks: Callable[[Block], Array], wholly: bool
) -> list[Groups]:
    """The groups that have a dummy of their own and a marked row; if `wholly`, only such rows.

    `marks` gives a row of Booleans for each kind of mark. An interaction is left out if its
    factors' groups hold as many rows.
    """
    shapes = {
        factors: tuple(len(variables[i].levels or ()) for i in factors)
        for factors in _crossings(rows.coding, len(variables))
    }
    if not shapes:
        return []
    found: dict[tuple[int, ...], Groups] = {}
    tallies = rows.reduce(partial(_tallies, shapes, marks))
    for (factors, shape), (sizes, *marked) in zip(shapes.items(), tallies, strict=True):
        cells = np.flatnonzero(np.max(marked, axis=0) >= np.maximum(sizes * wholly, 1))
        within = [groups.rows for others, groups in found.items() if {*others} < {*factors}]
        if (size := int(sizes[cells].sum())) > max(within, default=0):
            parts = [
                [(variables[i].levels or ())[code] for code in codes]
                for i, codes in zip(factors, np.unravel_index(cells, shape), strict=True)
            ]
            labels = [
                ":".join(map(str, each)) if len(each) > 1 else each[0]
                for each in zip(*parts, strict=True)
            ]
            term = ":".join(variables[i].code for i in factors)
            found[factors] = Groups(term, int(np.count_nonzero(sizes)), labels, size)
    return list(found.values())


def _crossings(coding: Coding, known: int) -> list[tuple[int, ...]]:
    """The sets of factors for which the columns span a dummy of each cell, smallest first."""
    spanned = {
        frozenset(piece.variables): piece.variables
        for piece in coding.pieces
        if piece.variables and max(piece.variables) < known and all(map(_full, piece.contrasts))
    }
    return sorted(spanned.values(), key=len)


def _full(contrast: Contrast | None) -> bool:
    """Whether it is a factor's, with a column for each level or for all but one."""
    if contrast is None or contrast.matrix is None:
        return contrast is not None
    return contrast.width >= contrast.matrix.shape[1] - 1


def _tallies(
    shapes: dict[tuple[int, ...], tuple[int, ...]], marks: Callable[[Block], Array], block: Block
) -> tuple[Array, ...]:
    """For each cell, the number of its rows, and of those with each mark."""
    used, tallies = block.row_weights > 0, []
    kinds = [used, *(marks(block) & used)]
    for factors, shape in shapes.items():
        cells = np.ravel_multi_index(tuple(block.values[i] for i in factors), shape)
        tallies.append(np.array([np.bincount(cells, each, math.prod(shape)) for each in kinds]))
    return tuple(tallies)
