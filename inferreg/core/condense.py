"""Replace many rows by a few that have the same cross-products, without expanding their dummies.

Within a cell of some factors, each dummy and each slope of those factors is zero or one of a few
variables: 1, x, and so on. Orthogonalising these within every cell at once is the first part of a
QR factorisation. It leaves a row for each cell and variable, and residuals of the other columns.
Unlike cross-products, that does not square the condition number.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.formula.coding import Contrast, Piece
from inferreg.records import Array

_QR_NUMBERS = 60_000


class _Cells(NamedTuple):
    """Some factors, each with its number of levels, and the sparse pieces that have no others."""

    sizes: dict[int, int]
    pieces: list[Piece]

    @property
    def width(self) -> int:
        return sum(piece.width for piece in self.pieces)

    def codes(self, block: Block) -> tuple[Array, Array]:
        """Each row's place among the cells that have rows, and a row of each of those."""
        sizes = list(self.sizes.values())
        codes = np.ravel_multi_index([block.values[at] for at in self.sizes], sizes)
        member = np.full(math.prod(sizes), -1)
        member[codes] = np.arange(block.n)
        return (np.cumsum(member >= 0) - 1)[codes], member[member >= 0]


def _factors(piece: Piece) -> dict[int, int]:
    pairs = zip(piece.variables, piece.contrasts, strict=True)
    return {at: len(each.positions) for at, each in pairs if each and each.positions is not None}


def _numbers(piece: Piece) -> frozenset[int]:
    return frozenset(piece.variables).difference(_factors(piece))


def _cells(block: Block) -> _Cells | None:
    """The cells that hold the most columns; None if they would spare too few columns or rows."""
    pieces = block.coding.sparse_pieces
    each = (
        _Cells(sizes, [piece for piece in pieces if _factors(piece).keys() <= sizes.keys()])
        for sizes in map(_factors, pieces)
    )
    best = max(each, key=lambda cells: cells.width, default=None)
    if best is None or 3 * best.width < 2 * len(block.shift) or block.n < 2 * best.width:
        return None
    return best


def condensable(block: Block) -> bool:
    """Whether `condensed` gives fewer rows."""
    return _cells(block) is not None


def condensed(block: Block) -> Block:
    """Rows whose weighted cross-products, with the target's, are the block's. Weights are ≥ 0."""
    if (cells := _cells(block)) is None:
        return block
    own = {piece.start for piece in cells.pieces}
    others = [piece for piece in block.coding.pieces if piece.width and piece.start not in own]
    entries = [piece.entries(block.values) for piece in cells.pieces]
    variables: dict[frozenset[int], Any] = {frozenset(): np.ones(block.n)}
    for piece, (_, value) in zip(cells.pieces, entries, strict=True):
        variables.setdefault(_numbers(piece), value)
    columns = np.vstack(
        [*variables.values(), *(_shifted(piece, block) for piece in others), block.target]
    )
    (codes, member), count = cells.codes(block), len(variables)
    within = _orthogonalise(columns, count, codes, block.weights)
    rest = triangle(columns[count:], block.weights)
    table = np.hstack([within, np.pad(rest.T, [(count, 0), (0, 0)])])

    pieces, values = [], list[Array]()
    for piece, (column, _) in zip(cells.pieces, entries, strict=True):
        dummies = Contrast(piece.width, np.append(np.arange(piece.width), -1))
        pieces.append(
            replace(piece, variables=(len(values), len(values) + 1), contrasts=(dummies, None))
        )
        places = np.append(np.tile(column[member], count), np.full(len(rest), piece.width))
        values += [places, table[list(variables).index(_numbers(piece))]]
    for piece in others:
        pieces.append(replace(piece, variables=(len(values),), contrasts=(None,)))
        values.append(table[count : count + piece.width])
        count += piece.width
    coding = replace(block.coding, pieces=tuple(pieces), constant=None)
    return Block(coding, values, table[-1], np.zeros(len(block.shift)))


def _shifted(piece: Piece, block: Block) -> Array:
    shift = block.shift[piece.start : piece.start + piece.width, None]
    return np.broadcast_to(piece.dense(block.values) - shift, (piece.width, block.n))


def _orthogonalise(columns: Array, count: int, codes: Array, weights: Array | None) -> Array:
    """Take the first `count` columns out of the later ones, in place and within each cell.

    The result has each column's coordinates, for one of those after another and for each cell.
    """
    found = np.zeros((len(columns), count, codes.max() + 1))
    for i, pivot in enumerate(columns[:count]):
        weighted = pivot if weights is None else pivot * weights
        squares = np.bincount(codes, weighted * pivot)
        found[i, i] = np.sqrt(squares)
        squares[squares == 0] = np.inf
        for j in range(i + 1, len(columns)):
            # The second round takes out the rounding errors of the first one's long sums.
            for _ in range(2):
                shares = np.bincount(codes, weighted * columns[j]) / squares
                columns[j] -= shares.take(codes) * pivot
                found[j, i] += shares * found[i, i]
    return found.reshape(len(columns), -1)


def triangle(columns: Array, weights: Array | None) -> Array:
    """R of the weighted columns, each a row of the array, from stretches that fit in the cache."""
    if weights is not None:
        columns = columns * np.sqrt(weights)
    step = max(_QR_NUMBERS // len(columns), 16 * len(columns))
    starts = range(0, columns.shape[1], step)
    parts = [np.linalg.qr(columns[:, i : i + step].T, mode="r") for i in starts]
    return np.asarray(parts[0] if len(parts) == 1 else np.linalg.qr(np.vstack(parts), mode="r"))


def squares_within(block: Block) -> Array:
    """Each column's weighted sum of squares about its means in the cells, if there are any."""
    cells, few = _cells(block), condensed(block)
    if cells is not None:
        few = few.take(slice(len(cells.codes(block)[1]), None))
    return few.gram(few.weights).diagonal()[:-1]


def products_along(block: Block, weights: Array, left: Array, right: Array) -> Array:
    """(Z·left)ᵀW(Z·right) for a `condensable` block, and weights of either sign."""

    def under(weights: Array) -> Array:
        few = condensed(block.reweighted(weights))
        first = few.dot(left)
        return np.dot(first.T, first if right is left else few.dot(right))

    if weights.min() >= 0:
        return under(weights)
    return under(np.maximum(weights, 0)) - under(np.maximum(-weights, 0))
