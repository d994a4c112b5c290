"""The design of a linear program, with the products and equations that its solvers need.

Each kind has coordinates δ of its own. A wide set of dummies stays as codes: its cross-products
are diagonal and a basis has a row in each level, so its coefficients are eliminated one by one, and
only the other columns meet in a dense system.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from inferreg.data.block import Block, cross_products
from inferreg.data.grouped import ColumnSums
from inferreg.formula.coding import Coding, Piece
from inferreg.parallel import parallel_map
from inferreg.records import Array

_PROBES = 16
_THREADED_WORK = 1e8
_TINY = 1e-100


class Equations(NamedTuple):
    """For H = Σ w·zzᵀ: what applies H⁻¹ to a vector, and what roughly gives each row's zᵀH⁻¹z."""

    solve: Callable[[Array], Array]
    variances: Callable[[], Array]


class Columns(Protocol):
    """A row z for each of the program's rows. Singular equations raise `LinAlgError`."""

    def dot(self, step: Array) -> Array:
        """Each row's zδ."""

    def tdot(self, values: Array) -> Array:
        """Σ value·z."""

    def at(self, rows: Array) -> Array:
        """Some rows' z, as the columns of an array."""

    def take(self, rows: Array) -> "Columns":
        """The design of some rows."""

    def lengths(self, steps: Array) -> Array:
        """The size of each column of δ, in which the whole data's columns count about equally."""

    def through(self, basis: Array, values: Array) -> Array:
        """The δ that gives p rows these values, or one for each column of values."""

    def independent(self, priority: Array) -> Array:
        """A basis, of rows with as high a priority as their independence allows."""

    def equations(self, weights: Array) -> Equations:
        """The normal equations. Where no row holds the hyperplane, they give a very long step."""


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """`Columns` as a p × m array. Its `lengths` are for columns that are about orthonormal."""

    array: Array

    def dot(self, step: Array) -> Array:
        return step @ self.array

    def tdot(self, values: Array) -> Array:
        return self.array @ values

    def at(self, rows: Array) -> Array:
        return self.array[:, rows]

    def take(self, rows: Array) -> "DenseColumns":
        return DenseColumns(self.array.take(rows, axis=1))

    def lengths(self, steps: Array) -> Array:
        return np.sqrt(np.einsum("ij,ij->j", steps, steps))

    def through(self, basis: Array, values: Array) -> Array:
        return np.linalg.solve(self.array[:, basis].T, values)

    def independent(self, priority: Array) -> Array:
        rows = _highest(priority, 3 * len(self.array))
        return rows[_pivots(self.at(rows) * priority[rows])]

    def equations(self, weights: Array) -> Equations:
        def products(rows: slice) -> Array:
            return cross_products(self.array[:, rows], weights[rows])

        half, large = len(weights) // 2, self.array.size * len(self.array) > _THREADED_WORK
        parts = parallel_map(products, [slice(half), slice(half, None)]) if large else None
        solve, probes = _factored(np.add(*parts) if parts else products(slice(None)))
        return Equations(solve, lambda: _squares(probes().T @ self.array))


@dataclass(frozen=True, eq=False)
class GroupedColumns:
    """`Columns` that are the design's own: first the levels of a set of dummies, then the rest.

    Attributes
    ----------
    codes, values
        Each row's level, and its entry in that column. A row in no level has an entry of zero.
    rest, kept
        The other columns, and which of those are not aliased.
    order, squares
        For each coordinate, its column of the design and that column's sum of squares.
    """

    codes: Array
    values: Array
    rest: Block
    kept: Array
    order: Array
    squares: Array

    @classmethod
    def of(cls, block: Block, kept: Array, squares: Array) -> "GroupedColumns":
        """Set apart the widest dummies of a block, of whose columns only some are `kept`."""
        widest, levels = _widest(block.coding), widest_dummies(block.coding)
        span, others = np.flatnonzero(levels), np.flatnonzero(~levels)
        pieces = tuple(
            replace(piece, start=piece.start - widest.width * (piece.start > widest.start))
            for piece in block.coding.pieces
            if piece is not widest
        )
        coding = replace(Coding.of_matrix(others.tolist()), pieces=pieces)
        rest = Block(coding, block.values, block.y, block.shift[others])
        column, value = widest.entries(block.values)
        used = np.append(kept[span], False)
        codes = np.maximum(used.cumsum() - 1, 0)[column]
        values = used[column] * (1.0 if value is None else value)
        order = np.append(span[kept[span]], others[kept[others]])
        return cls(codes, values, rest, np.flatnonzero(kept[others]), order, squares[order])

    @cached_property
    def _levels(self) -> int:
        return len(self.order) - len(self.kept)

    def _rest_dot(self, steps: Array) -> Array:
        padded = np.zeros((len(self.rest.shift), *steps.shape[1:]))
        padded[self.kept] = steps
        return self.rest.dot(padded)

    def _rest_at(self, rows: Array) -> Array:
        return self.rest.take(rows).matrix().T[self.kept]

    def _by_level(self, values: Array) -> Array:
        return np.bincount(self.codes, values * self.values, self._levels)

    def dot(self, step: Array) -> Array:
        return step.take(self.codes) * self.values + self._rest_dot(step[self._levels :])

    def tdot(self, values: Array) -> Array:
        return np.concatenate([self._by_level(values), self.rest.tdot(values)[self.kept]])

    def at(self, rows: Array) -> Array:
        out = np.zeros((len(self.order), len(rows)))
        out[self.codes[rows], np.arange(len(rows))] = self.values[rows]
        out[self._levels :] = self._rest_at(rows)
        return out

    def take(self, rows: Array) -> "GroupedColumns":
        codes, values = self.codes[rows], self.values[rows]
        return replace(self, codes=codes, values=values, rest=self.rest.take(rows))

    def lengths(self, steps: Array) -> Array:
        return np.sqrt(np.einsum("i,ij,ij->j", self.squares, steps, steps))

    def _keys(self, priority: Array) -> Array:
        """In each level, the row whose entry is largest when multiplied by its priority."""
        sizes, largest = np.abs(self.values) * priority, np.zeros(self._levels)
        np.maximum.at(largest, self.codes, sizes)
        if not largest.all():
            raise np.linalg.LinAlgError
        keys, best = np.empty(self._levels, np.intp), np.flatnonzero(sizes == largest[self.codes])
        keys[self.codes[best]] = best
        return keys

    def _differences(self, rows: Array, keys: Array) -> tuple[Array, Array, Array]:
        """The rest of some rows, less the multiples of their keys that clear their levels.

        Also those keys, and the multiples.
        """
        own = keys[self.codes[rows]]
        ratios = self.values[rows] / self.values[own]
        return self._rest_at(rows) - self._rest_at(own) * ratios, own, ratios

    def through(self, basis: Array, values: Array) -> Array:
        part = self.take(basis)
        keys = part._keys(np.ones(len(basis)))
        others = np.delete(np.arange(len(basis)), keys)
        differences, own, ratios = part._differences(others, keys)
        rest = np.linalg.solve(differences.T, values[others] - (values[own].T * ratios).T)
        levels = (values[keys] - part._rest_at(keys).T @ rest).T / part.values[keys]
        return np.concatenate([levels.T, rest])

    def independent(self, priority: Array) -> Array:
        keys, left = self._keys(priority), priority.copy()
        left[keys] = 0
        rows = _highest(left, 3 * len(self.order))
        return np.append(keys, rows[_pivots(self._differences(rows, keys)[0] * left[rows])])

    def equations(self, weights: Array) -> Equations:
        levels, scale = self._levels, weights * self.values
        diagonal = self._by_level(scale) + _TINY
        cross = ColumnSums(self.rest, scale, self.codes, levels).total()[self.kept]
        means, gram = cross / diagonal, self.rest.gram(weights)[np.ix_(self.kept, self.kept)]
        solve_rest, probes = _factored(gram, means @ cross.T)

        def solve(vector: Array) -> Array:
            rest = solve_rest(vector[levels:] - means @ vector[:levels])
            return np.concatenate([vector[:levels] / diagonal - rest @ means, rest])

        def variances() -> Array:
            steps = probes()
            within = self._rest_dot(steps).T - (steps.T @ means).take(self.codes, 1) * self.values
            return self.values**2 / diagonal[self.codes] + _squares(within)

        return Equations(solve, variances)


def widest_dummies(coding: Coding) -> Array:
    """Which columns are those of the widest set of dummies, if there is a wide one."""
    levels = np.zeros(len(coding.names), dtype=bool)
    if coding.sparse_pieces:
        piece = _widest(coding)
        levels[piece.start : piece.start + piece.width] = True
    return levels


def _widest(coding: Coding) -> Piece:
    return max(coding.sparse_pieces, key=lambda piece: piece.width)


def _factored(
    gram: Array, explained: Array | float = 0.0
) -> tuple[Callable[[Array], Array], Callable[[], Array]]:
    """For the difference: what applies its inverse, and what gives directions of that mean square."""
    from scipy.linalg import cho_factor, cho_solve, solve_triangular

    size, left = len(gram), gram - explained
    if not size:
        return np.copy, left.copy
    left.flat[:: size + 1] += 1e-14 * gram.diagonal() + _TINY
    factor = cho_factor(left.T, lower=True, overwrite_a=True, check_finite=False)

    def probes() -> Array:
        mix = np.eye(size)
        if size > _PROBES:
            mix = np.random.default_rng(0).normal(size=(size, _PROBES)) / _PROBES**0.5
        return solve_triangular(factor[0], mix, trans=1, lower=True, check_finite=False)

    return lambda vector: cho_solve(factor, vector, check_finite=False), probes


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->j", rows, rows)


def _highest(priority: Array, count: int) -> Array:
    count = min(count, int(np.count_nonzero(priority)))
    return np.argpartition(-priority, count - 1)[:count]


def _pivots(columns: Array) -> Array:
    """As many of the columns as there are rows, as elimination with partial pivoting picks them."""
    from scipy.linalg import lu

    size, count = columns.shape
    if count < size:
        raise np.linalg.LinAlgError
    if not size:
        return np.arange(0)
    return np.flatnonzero(lu(columns.T, p_indices=True, check_finite=False)[0] < size)
