"""Sums over groups of rows, as partial results that `Rows.reduce` can merge."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Self

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import DataError, listing
from inferreg.limits import require_memory
from inferreg.records import Array, record

_LISTED_CELLS = 2_000_000
"""Up to this many possible cells, a table with a place for each is quicker than sorting."""


_SHORTEST_RUN = 20

Entry = tuple[int, Array, Array]


class GroupSums:
    """A table of sums with a row for each quantity and a column for each group.

    An entry (row, codes, values) adds the values at those places, counted from the row's start.
    Entries wait if their `length` is less than the table's, so that a block costs time in proportion
    to its own rows however many groups there are. Adding two tables uses up both.
    """

    def __init__(self, shape: tuple[int, int], entries: Iterable[Entry], length: int) -> None:
        self._shape, self._entries = shape, entries
        self._table: Array | None = None
        if shape[1] <= length:
            self.total()
        else:
            self._entries = list(entries)

    @classmethod
    def of(cls, values: Array, codes: Array, size: int) -> Self:
        """The sums of each row of `values`."""
        return cls((len(values), size), *_entries(range(len(values)), values, None, codes))

    @classmethod
    def of_columns(cls, block: Block, scale: Array | None, codes: Array, size: int) -> Self:
        """The sums of `scale` times each column of Z, and last of the target."""
        places = [*block.coding.dense_columns.tolist(), len(block.shift)]
        entries, length = _entries(places, block._dense, scale, codes)
        for piece, _, column, value in block._sparse:
            values = (column < piece.width) * (1.0 if value is None else value)
            cells = np.minimum(column, piece.width - 1) * size + codes
            entries = chain(entries, [(piece.start, cells, values if scale is None else values * scale)])
        # Dummies add to the table's rows, but hardly to the entries.
        rows = len(block.shift) + 1
        return cls((rows, size), entries, length * (len(places) + len(block._sparse)) // rows)

    def total(self) -> Array:
        """The table."""
        if self._table is None:
            require_memory(math.prod(self._shape), "Summing by group", "Use fewer columns.")
            self._table = np.zeros(self._shape)
        flat = self._table.reshape(-1)
        for row, codes, values in self._entries:
            np.add.at(flat[row * self._shape[1] :], codes, values)
        self._entries = []
        return self._table

    def __add__(self, other: Self) -> Self:
        self._entries = chain(self._entries, other._entries)
        table = self.total()
        if other._table is not None:
            table += other._table
        return self

    def __setstate__(self, state: dict[str, Array]) -> None:
        # An array that was sent to another process may arrive read-only.
        vars(self).update(state)
        if self._table is not None:
            self._table = np.require(self._table, requirements=["C", "W"])


def _entries(
    places: Iterable[int], values: Array, scale: Array | None, codes: Array
) -> tuple[Iterator[Entry], int]:
    """The entries for rows of values, and their length. Runs of one code are summed at once."""
    rows = iter(values) if scale is None else (row * scale for row in values)
    changes = codes[1:] != codes[:-1]
    if _SHORTEST_RUN * np.count_nonzero(changes) < len(changes):
        starts = np.append(0, np.flatnonzero(changes) + 1)
        rows, codes = (np.add.reduceat(row, starts) for row in rows), codes[starts]
    return zip(places, repeat(codes), rows), len(codes)


class Tally:
    """The total weight in each occupied cell, of so many possible ones that most may be empty."""

    def __init__(self, cells: Array, weights: Array | None, size: int) -> None:
        weights = np.ones(len(cells)) if weights is None else weights
        self._listed = GroupSums.of(weights[None], cells, size) if size <= _LISTED_CELLS else None
        self._parts = [] if self._listed else [(cells, weights)]

    def __add__(self, other: Self) -> Self:
        if self._listed and other._listed:
            self._listed += other._listed
            return self
        self._parts += other._parts
        first, *rest = (len(cells) for cells, _ in self._parts)
        if sum(rest) > max(first, _LISTED_CELLS):
            self._parts = [self.total()]
        return self

    def total(self) -> tuple[Array, Array]:
        """The occupied cells in order, and their weights."""
        if self._listed:
            table = self._listed.total()[0]
            cells = np.flatnonzero(table)
            return cells, table[cells]
        cells, weights = (np.concatenate(each) for each in zip(*self._parts, strict=True))
        order = np.argsort(cells)
        cells = cells[order]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        return cells[starts], np.add.reduceat(weights[order], starts)


@record("grouping")
class Grouping:
    """Rows grouped by one set of codes in `Block.extras`, or by the combinations of several.

    Attributes
    ----------
    keys, sizes
        The keys of the codes, and how many values each can take.
    cells
        With several keys, the combinations that occur, numbered as by `np.ravel_multi_index`.
    """

    keys: tuple[str, ...]
    sizes: tuple[int, ...]
    cells: Array | None = None

    @classmethod
    def of(cls, rows: Rows, sizes: Mapping[str, int]) -> "Grouping":
        """Find the groups that occur in the rows."""
        every = cls(tuple(sizes), tuple(sizes.values()))
        if len(sizes) == 1:
            return every
        if every.size >= 2**63:
            raise DataError(f"{listing(sizes)} have too many combinations. Join two in a column.")
        return cls(every.keys, every.sizes, rows.reduce(partial(_tally, every)).total()[0])

    @property
    def size(self) -> int:
        """The number of groups."""
        return math.prod(self.sizes) if self.cells is None else len(self.cells)

    @cached_property
    def _lookup(self) -> Array:
        lookup = np.full(math.prod(self.sizes), -1)
        lookup[self.cells] = np.arange(self.size)
        return lookup

    def codes(self, block: Block) -> Array:
        """Each row's group, or −1 for a combination that did not occur."""
        codes = block.extras[self.keys[0]].astype(np.intp, copy=False)
        for key, size in zip(self.keys[1:], self.sizes[1:], strict=True):
            codes = codes * size + block.extras[key]
        if self.cells is None:
            return codes
        if math.prod(self.sizes) <= _LISTED_CELLS:
            return self._lookup[codes]
        found = np.minimum(np.searchsorted(self.cells, codes), self.size - 1)
        return np.where(self.cells[found] == codes, found, -1)


def _tally(grouping: Grouping, block: Block) -> Tally:
    return Tally(grouping.codes(block), None, grouping.size)
