"""DᵀWD for the dummies D of several factors, kept in the parts that its solution works with."""

from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from inferreg.core.absorption.factors import Factors
from inferreg.data.grouped import Tally
from inferreg.records import Array


class Equations(NamedTuple):
    """A symmetric matrix, split between levels that share no row (`gone`) and those `left`.

    `links` has a row for each of the latter and a column for each of the former, and `rest` has the
    entries among the latter. Both are in CSR form. On few columns each is as large as the data.
    """

    diagonal: Array
    gone: Array
    left: Array
    links: Any
    rest: Any

    @classmethod
    def split(cls, matrix: Any, gone: Array) -> Self:
        """From a matrix in CSR form."""
        left = np.delete(np.arange(matrix.shape[0]), gone)
        rows = matrix[left]
        return cls(matrix.diagonal(), gone, left, rows[:, gone], rows[:, left])

    @classmethod
    def of(cls, factors: Factors, tallies: list[Tally], diagonal: Array) -> Self:
        """Split at the largest factor. It uses up `tallies`, one for each pair of factors."""
        sizes, levels = np.diff(factors.starts), np.arange(len(diagonal))
        largest = int(np.argmax(sizes))
        gone, left = levels[factors.span(largest)], np.delete(levels, factors.span(largest))
        starts = factors.starts - len(gone) * (factors.starts > gone[0])
        starts[largest], own = 0, np.arange(len(left), dtype=np.int32)
        links, rest = [(diagonal[:0], own[:0], own[:0])], [(diagonal[left], own, own)]
        for (i, a), (j, b) in combinations(enumerate(factors.groupings), 2):
            cells, sums = tallies.pop(0).total()
            cells, sums = cells[sums != 0], sums[sums != 0]
            places = (cells, cells) if a.keys == b.keys else np.divmod(cells, b.size)
            row, column = (
                (at + starts[k]).astype(np.int32) for at, k in zip(places, (i, j), strict=True)
            )
            del cells, places
            if largest in (i, j):
                links.append((sums, row, column) if largest == j else (sums, column, row))
            else:
                rest += [(sums, row, column), (sums, column, row)]
        shapes = (len(left), len(gone)), (len(left), len(left))
        return cls(diagonal, gone, left, *map(_assembled, (links, rest), shapes))

    def __matmul__(self, vectors: Array) -> Array:
        product, others = self.diagonal[:, None] * vectors, vectors[self.left]
        product[self.gone] += self.links.T @ others
        product[self.left] = self.links @ vectors[self.gone] + self.rest @ others
        return product

    def table(self, first: slice, second: slice) -> Any:
        """The cross-tabulation of the two factors whose levels these are, in CSR form."""
        if first.start == self.gone[0]:
            return self.table(second, first).T.tocsr()
        rows, columns = (
            slice(*np.searchsorted(self.left, [each.start, each.stop])) for each in (first, second)
        )
        return self.links[rows] if second.start == self.gone[0] else self.rest[rows, columns]


def _assembled(parts: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Any:
    """A matrix from lists of values, rows and columns, which it lets go of."""
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    if (rows[1:] < rows[:-1]).any():
        return sparse.csr_array((values, (rows, columns)), shape)
    ends = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype))
    return sparse.csr_array((values, columns, ends.astype(np.int32)), shape)
