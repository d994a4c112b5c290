"""The absorbed factors, and the sweep that takes their effects out of a block."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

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


class AbsorbedTerm(NamedTuple):
    """The keys in `Block.extras` of a term's factors, with their numbers of levels; and that of the
    variable whose slope varies with them, if it is such a term."""

    sizes: Mapping[str, int]
    slope: str | None = None


Terms: TypeAlias = Sequence[AbsorbedTerm]


def occupancy(block: Block) -> Array:
    """How many observations each row is: none if it has no weight."""
    counts = np.ones(block.n) if block.counts is None else block.counts
    return counts if block.weights is None else counts * (block.weights > 0)


@record("varying-slope")
class Slope:
    """A variable in `Block.extras`, taken about its `centres` in each level and over a `scale`."""

    key: str
    centres: Array
    scale: float = 1.0

    @classmethod
    def of(cls, rows: Rows, grouping: Grouping, key: str) -> Self:
        """The variable standardised on these rows, so that neither its unit nor its mean matters."""
        counts, sums = rows.reduce(partial(_level_sums, grouping, key)).total()
        slope = cls(key, sums / np.maximum(counts, 1))
        squares = rows.reduce(partial(_squares, slope, grouping))
        return replace(slope, scale=float(squares / rows.n) ** 0.5 or 1.0)

    def values(self, block: Block, codes: Array) -> Array:
        """What multiplies each row's effect. With no `centres`, the blocks hold just that."""
        if not len(self.centres):
            return block.extras[self.key]
        return (block.extras[self.key] - self.centres.take(codes)) / self.scale


def _level_sums(grouping: Grouping, key: str, block: Block) -> GroupSums:
    values = np.array([np.ones(block.n), block.extras[key]])
    return GroupSums(values, grouping.codes(block), grouping.size)


def _squares(slope: Slope, grouping: Grouping, block: Block) -> float:
    return float(np.square(slope.values(block, grouping.codes(block))).sum())


@record("factors")
class Factors:
    """The absorbed factors. Their levels are numbered in one run, factor after factor.

    The last of the `groupings`, one for each of the `slopes`, have a slope in each level.
    """

    groupings: tuple[Grouping, ...]
    slopes: tuple[Slope, ...] = ()

    @classmethod
    def of(cls, rows: Rows, terms: Terms) -> Self:
        """Those of some terms, with the combinations of levels that the rows have."""
        groupings = tuple(Grouping.of(rows, term.sizes) for term in terms)
        pairs = zip(groupings, terms, strict=True)
        return cls(groupings, tuple(Slope.of(rows, g, t.slope) for g, t in pairs if t.slope))

    @property
    def n_plain(self) -> int:
        """How many are not slopes."""
        return len(self.groupings) - len(self.slopes)

    @cached_property
    def starts(self) -> Array:
        """Where each factor's levels start, and last the number of levels."""
        return np.cumsum([0, *(grouping.size for grouping in self.groupings)])

    def span(self, factor: int) -> slice:
        """Where one factor's levels are."""
        return slice(*self.starts[factor : factor + 2].tolist())

    def codes(self, block: Block) -> list[Array]:
        """For each factor, each row's level among that factor's."""
        found = [grouping.codes(block) for grouping in self.groupings]
        for grouping, codes in zip(self.groupings, found, strict=True):
            if grouping.cells is not None and codes.min(initial=0) < 0:
                raise DataError(
                    "Some rows have a combination of absorbed levels that the fit did not see, "
                    "so its effect is unknown. Drop those rows."
                )
        return found

    def levels(self, block: Block) -> list[Array]:
        """For each factor, each row's level."""
        pairs = zip(self.codes(block), self.starts, strict=False)
        return [codes + start if start else codes for codes, start in pairs]

    def values(self, block: Block) -> list[Array | None]:
        """For each factor, what its dummies are multiplied by; None for ones."""
        pairs = zip(self.slopes, self.groupings[self.n_plain :], strict=True)
        return [*[None] * self.n_plain, *(each.values(block, g.codes(block)) for each, g in pairs)]

    def dummies(self, block: Block) -> sparse.csr_array:
        """D, with a column for each level."""
        levels = np.column_stack(self.levels(block))
        values = np.column_stack([np.ones(block.n) if v is None else v for v in self.values(block)])
        ends, shape = np.arange(block.n + 1) * levels.shape[1], (block.n, self.starts[-1])
        return sparse.csr_array((values.ravel(), levels.ravel(), ends), shape)

    def total(self, effects: Array, block: Block) -> Array:
        """Each row's sum of effects, given one for each level or several rows of them."""
        parts = (
            effects[..., self.span(i)].take(c, axis=-1) for i, c in enumerate(self.codes(block))
        )
        pairs = zip(parts, self.values(block), strict=True)
        first, *rest = (part if values is None else part * values for part, values in pairs)
        return sum(rest, first)

    def marked(self, marks: Array, block: Block) -> Array:
        """Whether any of each row's levels has a mark."""
        return np.logical_or.reduce([marks.take(levels) for levels in self.levels(block)])

    def sums(self, columns: Array, block: Block) -> tuple[GroupSums, ...]:
        """For each factor, its part of Dᵀ times each row of `columns`."""
        each = zip(self.codes(block), self.groupings, self.values(block), strict=True)
        return tuple(GroupSums(columns, codes, g.size, values) for codes, g, values in each)

    def nested(self, rows: Rows, clusters: Clusters, occupied: Sequence[int]) -> list[int]:
        """The factors each of whose `occupied` levels lies in one cluster, for some clustering."""

        def inside(factor: Grouping, size: int, name: str) -> bool:
            if effect_key(name) in factor.keys and not rows.reduce(partial(_differences, name)):
                return True
            cells = {**dict(zip(factor.keys, factor.sizes, strict=True)), name: clusters[name]}
            return size >= clusters[name] and Grouping.of(rows, cells).size <= size

        factors = enumerate(zip(self.groupings, occupied, strict=True))
        return [i for i, each in factors if any(inside(*each, name) for name in clusters)]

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
        for levels, values in zip(
            self.factors.levels(block), self.factors.values(block), strict=True
        ):
            for start in range(0, block.n, step):
                rows = slice(start, start + step)
                part = self.table.take(levels[rows], axis=0).T
                columns[:, rows] -= part if values is None else part * values[rows]
        return from_stacked(columns, self.coding, block)


def _differences(name: str, block: Block) -> int:
    return int(np.count_nonzero(block.extras[name] != block.extras[effect_key(name)]))
