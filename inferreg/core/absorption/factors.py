"""The absorbed factors, and the sweep that takes their effects out of a block."""

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np

from inferreg.core.projection import Clusters
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, Grouping, GroupSums
from inferreg.data.products import from_stacked, stacked
from inferreg.data.rows import Rows
from inferreg.data.schema import effect_key
from inferreg.errors import DataError
from inferreg.formula.coding import Coding
from inferreg.records import Array, frozen, record

_GATHERED_NUMBERS = 60_000


@record("factors")
class Factors:
    """The absorbed factors. Their levels are numbered in one run, factor after factor."""

    groupings: tuple[Grouping, ...]

    @cached_property
    def starts(self) -> Array:
        """Where each factor's levels start, and last the number of levels."""
        return np.cumsum([0, *(grouping.size for grouping in self.groupings)])

    def span(self, factor: int) -> slice:
        """Where one factor's levels are."""
        return slice(*self.starts[factor : factor + 2].tolist())

    def levels(self, block: Block) -> list[Array]:
        """For each factor, each row's level."""
        levels = []
        for grouping, start in zip(self.groupings, self.starts, strict=False):
            codes = grouping.codes(block)
            if grouping.cells is not None and codes.min(initial=0) < 0:
                raise DataError(
                    "Some rows have a combination of absorbed levels that the fit did not see, "
                    "so its effect is unknown. Drop those rows."
                )
            levels.append(codes + start if start else codes)
        return levels

    def total(self, effects: Array, block: Block) -> Array:
        """Each row's sum of effects, given one for each level or several rows of them."""
        first, *rest = (effects.take(levels, axis=-1) for levels in self.levels(block))
        return sum(rest, first)

    def nested(self, rows: Rows, clusters: Clusters) -> list[int]:
        """The factors each of whose levels lies in one cluster, for some way of clustering."""

        def inside(factor: Grouping, name: str) -> bool:
            if effect_key(name) in factor.keys and not rows.reduce(partial(_differences, name)):
                return True
            cells = {**dict(zip(factor.keys, factor.sizes, strict=True)), name: clusters[name]}
            return factor.size >= clusters[name] and Grouping.of(rows, cells).size <= factor.size

        factors = enumerate(self.groupings)
        return [i for i, factor in factors if any(inside(factor, name) for name in clusters)]

    def joined(self, sums: Iterable[GroupSums | ColumnSums]) -> Array:
        """From each factor's sums, a row for each level of each."""
        return np.ascontiguousarray(np.vstack([each.total().T for each in sums]))


@frozen
class Sweep:
    """The projection of a design's columns and target on the absorbed factors' dummies.

    Attributes
    ----------
    coding
        That of swept blocks.
    shift, y_shift
        Rough means, which are subtracted first.
    table
        For each level, its effect on each shifted column and last on the target.
    """

    factors: Factors
    coding: Coding
    shift: Array
    y_shift: float
    table: Array

    def centred(self, block: Block) -> Block:
        """The block less the rough means."""
        return block.with_(shift=self.shift, y_shift=self.y_shift)

    def __call__(self, block: Block) -> Block:
        """The block with the effects swept out of every column."""
        columns = stacked(self.centred(block))
        step = max(_GATHERED_NUMBERS // len(columns), 64)
        for levels in self.factors.levels(block):
            for start in range(0, block.n, step):
                rows = slice(start, start + step)
                columns[:, rows] -= self.table.take(levels[rows], axis=0).T
        return from_stacked(columns, self.coding, block)


def _differences(name: str, block: Block) -> int:
    return int(np.count_nonzero(block.extras[name] != block.extras[effect_key(name)]))
