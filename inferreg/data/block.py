"""A run of rows, and the products with the design that solvers need from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from inferreg.data.seal import Seal
from inferreg.formula.coding import Coding, Piece
from inferreg.records import Array, unlocked

SECOND_RESPONSE = "second response"
"""The key in `Block.extras` of ``failures`` in ``successes + failures ~ x``."""

TRIALS = "trials"
"""The key in `Block.extras` of the number of trials, once two columns have become a proportion."""


@dataclass(eq=False)
class Block:
    """Some rows of a model's variables.

    Its methods act on Z = X − `shift`, the design with a rough mean taken from each column, so
    that a large mean costs no digits. Wide sets of dummies are never expanded, except by
    `matrix`: their products are grouped sums. Products use `np.dot`, because ``@`` keeps Python's
    lock when its result is small, and blocks are handled in threads.

    Attributes
    ----------
    coding, values
        The design's columns, and the values of the variables that they are made from.
    y
        The response.
    shift, y_shift
        What is subtracted from each column, and from the response in `target`.
    precision, counts, sampling
        The precision, frequency and sampling weights, if there are any. They enter an estimate
        alike, as `weights`, but not its variance. Sampling weights average 1 over the rows kept.
    offset
        A known part of the linear predictor.
    extras
        Other values that follow the rows, such as the codes of clusters and absorbed effects.
    seals
        For a block of all the rows, those of the user's columns whose memory it may share.
    """

    coding: Coding
    values: Sequence[Array]
    y: Array
    shift: Array
    y_shift: float = 0.0
    precision: Array | None = None
    counts: Array | None = None
    offset: Array | None = None
    extras: dict[str, Array] = field(default_factory=dict)
    seals: tuple[Seal, ...] = ()
    sampling: Array | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    @unlocked
    def weights(self) -> Array | None:
        """Each row's weight in the estimate: the product of all kinds."""
        return _times(self.precision, self.frequencies)

    @property
    def frequencies(self) -> Array | None:
        """How many units each row stands for: its frequency weight times its sampling weight."""
        return _times(self.counts, self.sampling)

    @property
    def row_weights(self) -> Array:
        """`weights`, or ones if there are none."""
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def row_precision(self) -> Array:
        """`precision`, or ones if there is none."""
        return np.ones(self.n) if self.precision is None else self.precision

    @property
    def nobs(self) -> float:
        """The number of rows, counting frequency weights."""
        return self.n if self.counts is None else self.counts.sum()

    def weighted(self, values: Array) -> Array:
        """Values times the rows' `weights`, along their last axis. With none, they are not copied."""
        return _times(values, self.weights)

    def reweighted(self, weights: Array | None) -> "Block":
        """The block with the precision that makes its `weights` these, as a solver's working ones."""
        units = self.frequencies
        block = self.with_(
            precision=weights if weights is None or units is None else weights / units
        )
        block.weights = units if weights is None else weights
        return block

    @property
    def target(self) -> Array:
        """The response less the offset and `y_shift`: what least squares fits."""
        return self._dense[-1]

    def take(self, rows: slice | Array) -> "Block":
        """The rows in a slice, without a copy, or at some positions."""

        def pick(values: Any) -> Any:
            if values is None:
                return None
            return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)

        return Block(
            self.coding,
            [pick(values) for values in self.values],
            pick(self.y),
            self.shift,
            self.y_shift,
            pick(self.precision),
            pick(self.counts),
            pick(self.offset),
            {name: pick(values) for name, values in self.extras.items()},
            sampling=pick(self.sampling),
        )

    @staticmethod
    def joined(parts: Sequence["Block"]) -> "Block":
        """Blocks of the same design as one."""

        def join(arrays: Sequence[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

        per_row = ("y", "precision", "counts", "sampling", "offset")
        return parts[0].with_(
            values=[join(each) for each in zip(*(part.values for part in parts), strict=True)],
            extras={name: join([part.extras[name] for part in parts]) for name in parts[0].extras},
            **{name: join([getattr(part, name) for part in parts]) for name in per_row},
        )

    def with_(self, **changes: Any) -> "Block":
        """A copy with some attributes changed."""
        block = replace(self, **changes)
        if "_dense" in vars(self) and changes.keys() <= {
            "precision",
            "counts",
            "sampling",
            "extras",
        }:
            block._dense = self._dense
        return block

    @unlocked
    def _dense(self) -> Array:
        """A row for each column of Z that is not sparse, and a last one for the target."""
        return self._fill(np.empty((len(self.coding.dense_columns) + 1, self.n)))

    def in_place_of(self, spent: "Block") -> "Block":
        """This block, with its columns written over those of one that is at least as long."""
        self._dense = self._fill(spent._dense[:, : self.n])
        return self

    def _fill(self, out: Array) -> Array:
        row = 0
        for piece in self.coding.dense_pieces:
            columns = piece.dense(self.values)
            if piece.width == 1:
                np.subtract(columns, self.shift[piece.start], out=out[row : row + 1])
            else:
                shift = self.shift[piece.start : piece.start + piece.width, None]
                np.subtract(columns, shift, out=out[row : row + piece.width])
            row += piece.width
        np.subtract(self.y, self.y_shift, out=out[-1])
        if self.offset is not None:
            out[-1] -= self.offset
        return out

    @unlocked
    def _sparse(self) -> list[tuple[Piece, slice, Array, Array | None]]:
        return [
            (piece, slice(piece.start, piece.start + piece.width), *piece.entries(self.values))
            for piece in self.coding.sparse_pieces
        ]

    def matrix(self) -> Array:
        """Z as an n × p array, column-major. It may be the block's own: do not write to it."""
        if not self._sparse:
            return self._dense[:-1].T
        out = np.zeros((len(self.shift), self.n))
        out[self.coding.dense_columns] = self._dense[:-1]
        for piece, _, column, value in self._sparse:
            rows = np.flatnonzero(column < piece.width)
            out[piece.start + column[rows], rows] = 1 if value is None else value[rows]
        return out.T

    def raw(self) -> Array:
        """X, the design as the user knows it."""
        return replace(self, shift=np.zeros_like(self.shift)).matrix()

    def dot(self, coefficients: Array) -> Array:
        """Z times a vector, or times a matrix with a row for each column of Z."""
        if not self._sparse:
            return np.dot(coefficients.T, self._dense[:-1]).T
        out = coefficients[self.coding.dense_columns].T @ self._dense[:-1]
        for _, span, column, value in self._sparse:
            table = np.concatenate([coefficients[span], np.zeros_like(coefficients[:1])])
            out += _times(table.T.take(column, axis=-1), value)
        return out.T

    def tdot(self, vector: Array) -> Array:
        """Zᵀ times a vector, or times a matrix with a row for each row."""
        if not self._sparse:
            return np.dot(self._dense[:-1], vector)
        if vector.ndim == 2:
            return np.column_stack([self.tdot(column) for column in vector.T])
        out = np.empty(len(self.shift))
        out[self.coding.dense_columns] = np.dot(self._dense[:-1], vector)
        for piece, span, column, value in self._sparse:
            out[span] = np.bincount(column, _times(vector, value), piece.width + 1)[:-1]
        return out

    def gram(self, weights: Array | None) -> Array:
        """The cross-products of Z and, as a last column, `target`, under weights ≥ 0."""
        dense = cross_products(self._dense, weights)
        if not self._sparse:
            return dense
        size = len(self.shift)
        out, at = np.zeros((size + 1, size + 1)), np.append(self.coding.dense_columns, size)
        out[np.ix_(at, at)] = dense
        for i, (piece, span, column, value) in enumerate(self._sparse):
            weighted, bins = _times(weights, value), piece.width + 1
            sums = np.array(
                [np.bincount(column, _times(row, weighted), bins) for row in self._dense]
            )
            out[at, span], out[span, at] = sums[:, :-1], sums[:, :-1].T
            np.fill_diagonal(
                out[span, span], np.bincount(column, _times(weighted, value), bins)[:-1]
            )
            for other, across, other_column, other_value in self._sparse[:i]:
                cells = np.bincount(
                    other_column * bins + column,
                    _times(weighted, other_value),
                    (other.width + 1) * bins,
                ).reshape(-1, bins)[:-1, :-1]
                out[across, span], out[span, across] = cells, cells.T
        return out


def as_proportions(block: Block) -> Block:
    """Successes and failures as a proportion weighted by the trials. Other blocks are unchanged."""
    if SECOND_RESPONSE not in block.extras:
        return block
    extras = dict(block.extras)
    trials = extras[TRIALS] = block.y + extras.pop(SECOND_RESPONSE)
    return block.with_(
        y=block.y / np.where(trials == 0, 1, trials),
        precision=_times(trials, block.precision),
        extras=extras,
    )


def cross_products(columns: Array, weights: Array | None) -> Array:
    """The weighted products of the rows of `columns`, scaled in stretches that fit in the cache."""
    if weights is None or not len(weights):
        return _outer_square(columns)
    root, step = np.sqrt(weights), max(90_000 // len(columns), 2_048)
    stretches = (columns[:, i : i + step] * root[i : i + step] for i in range(0, len(root), step))
    return reduce(np.add, map(_outer_square, stretches))


def _outer_square(columns: Array) -> Array:
    """AAᵀ. For a few long rows, BLAS would spend longer packing them than multiplying."""
    if len(columns) > 14 or columns.shape[1] < 6_000:
        return np.dot(columns, columns.T)
    out = np.empty((len(columns), len(columns)))
    for j, column in enumerate(columns):
        out[j, j:] = out[j:, j] = np.dot(columns[j:], column)
    return out


def _times(first: Any, second: Array | None) -> Any:
    """A product in which None stands for ones."""
    return first if second is None else second if first is None else first * second
