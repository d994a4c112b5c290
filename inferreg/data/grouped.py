"""Sums over groups of rows, as partial results that `Rows.reduce` can merge."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import DataError, listing
from inferreg.limits import require_memory
from inferreg.records import Array, record

_LISTED_CELLS = 2_000_000
"""Up to this many possible cells, a table with a place for each is quicker than sorting."""


_FEWEST_FOR_A_PRODUCT = 16_384, 4
"""From so many numbers and quantities, a sparse product sums them faster than one at a time."""


class GroupSums:
    """The sums in each of `size` groups of some quantities, each a row of `values`, times `scale`.

    Where groups outnumber the rows, the table waits for the first merge, so that a block costs
    time in proportion to its own rows. Adding two uses up both.
    """

    def __init__(self, values: Array, codes: Array, size: int, scale: Array | None = None) -> None:
        self._size, self._table = size, np.zeros((0, len(values)))
        self._waiting: tuple[Array, Array, bool] | None = None
        if values.size < _FEWEST_FOR_A_PRODUCT[0] or len(values) < _FEWEST_FOR_A_PRODUCT[1]:
            self._waiting = codes, (values if scale is None else values * scale).T, False
        elif size <= 2 * len(codes):
            self._table = _product(values, codes, size, scale)
        else:
            present, places = np.unique(codes, return_inverse=True)
            self._waiting = present, _product(values, places, len(present), scale), True

    def total(self) -> Array:
        """A row for each quantity and a column for each group."""
        if not len(self._table):
            shape = self._size, self._table.shape[1]
            require_memory(math.prod(shape), "Summing by group", "Use fewer columns or groups.")
            self._table = np.zeros(shape)
        self._take_waiting(self)
        return self._table.T

    def _take_waiting(self, other: "GroupSums") -> None:
        if other._waiting is None:
            return
        (codes, values, distinct), other._waiting = other._waiting, None
        if distinct:
            self._table[codes] += values
            return
        for sums, column in zip(self._table.T, values.T, strict=True):
            np.add.at(sums, codes, column)

    def __add__(self, other: Self) -> Self:
        self.total()
        self._take_waiting(other)
        if len(other._table):
            self._table += other._table
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was sent to another process may arrive read-only.
        vars(self).update(state, _table=np.require(state["_table"], requirements=["W"]))


def _product(values: Array, codes: Array, size: int, scale: Array | None) -> Array:
    from scipy import sparse

    entries, ends = np.ones(len(codes)) if scale is None else scale, np.arange(len(codes) + 1)
    return sparse.csc_array((entries, codes, ends), (size, len(codes))) @ values.T


class ColumnSums:
    """The same for the columns of Z and, last, the target. Dummies are not expanded."""

    def __init__(self, block: Block, scale: Array | None, codes: Array, size: int) -> None:
        self._coding, self._dense = block.coding, GroupSums(block._dense, codes, size, scale)
        self._dummies = []
        for piece, _, column, value in block._sparse:
            values = scale if value is None else value if scale is None else value * scale
            self._dummies.append(Tally(column * size + codes, values, (piece.width + 1) * size))

    def __add__(self, other: Self) -> Self:
        self._dense += other._dense
        self._dummies = [a + b for a, b in zip(self._dummies, other._dummies, strict=True)]
        return self

    def _entries(self, size: int) -> Iterator[tuple[Array, Array, Array]]:
        """For each set of dummies, the columns, groups and values of the sums that are not zero."""
        for piece, tally in zip(self._coding.sparse_pieces, self._dummies, strict=True):
            cells, values = tally.total()
            inside = np.searchsorted(cells, piece.width * size)
            columns, groups = np.divmod(cells[:inside], size)
            yield piece.start + columns, groups, values[:inside]

    def total(self) -> Array:
        """A row for each column and the target, and a column for each group."""
        dense = self._dense.total()
        if not self._dummies:
            return dense
        shape = len(self._coding.names) + 1, dense.shape[1]
        require_memory(math.prod(shape), "Summing by group", "Use fewer columns or groups.")
        table = np.zeros(shape)
        table[np.append(self._coding.dense_columns, -1)] = dense
        for columns, groups, values in self._entries(shape[1]):
            table[columns, groups] = values
        return table

    def squares(self, root: Array) -> Array:
        """Σ ssᵀ over the groups, where s is the columns' sums times `root`."""
        dense = self._dense.total()[:-1]
        if not self._dummies or len(root) * dense.shape[1] <= _LISTED_CELLS:
            sums = root.T @ self.total()[:-1]
            return sums @ sums.T
        from scipy import sparse

        # The dense columns are made orthogonal first, so that their collinearity is not squared.
        basis, triangle = np.linalg.qr(dense.T)
        own = triangle @ root[self._coding.dense_columns]
        *places, values = map(np.concatenate, zip(*self._entries(len(basis)), strict=True))
        dummies = sparse.csr_array((values, places), (len(root), len(basis)))
        if dummies.nnz > 0.05 * len(root) * len(basis):
            dummies = dummies.toarray()
        cross = root.T @ (dummies @ basis) @ own
        return own.T @ own + cross + cross.T + root.T @ ((dummies @ dummies.T) @ root)


class Tally:
    """The total weight in each occupied cell, of so many possible ones that most may be empty."""

    def __init__(self, cells: Array, weights: Array | None, size: int) -> None:
        weights = np.ones(len(cells)) if weights is None else weights
        self._listed = GroupSums(weights[None], cells, size) if size <= _LISTED_CELLS else None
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
