"""Blocks made from transformed columns, and row-wise products that leave dummies unexpanded."""

from dataclasses import replace

import numpy as np

from inferreg.data.block import Block
from inferreg.formula.coding import Coding
from inferreg.limits import require_memory
from inferreg.records import Array


def stacked(block: Block) -> Array:
    """A row for each column of Z, and a last one for the target. Do not write to it."""
    return np.vstack([block.matrix().T, block.target]) if block._sparse else block._dense


def dense_coding(coding: Coding) -> Coding:
    """The same names and terms for columns that are given as one matrix, and have no constant."""
    return replace(coding, pieces=Coding.of_matrix(coding.names).pieces, constant=None)


def from_stacked(columns: Array, coding: Coding, like: Block) -> Block:
    """A block of these columns and target, with the weights and extras of another."""
    shift = np.zeros(len(columns) - 1)
    block = Block(
        coding,
        [columns[:-1]],
        columns[-1],
        shift,
        0.0,
        like.precision,
        like.counts,
        None,
        like.extras,
        sampling=like.sampling,
    )
    block._dense = columns
    return block


def sparse_entries(block: Block) -> tuple[Array, Array]:
    """For each sparse piece and each row, a column of Z and its value. The piece's others are 0."""
    places = np.empty((len(block._sparse), block.n), dtype=np.intp)
    entries = np.empty(places.shape)
    for i, (piece, _, column, value) in enumerate(block._sparse):
        places[i] = piece.start + np.minimum(column, piece.width - 1)
        entries[i] = (column < piece.width) * (1.0 if value is None else value)
    return places, entries


def squared_lengths(block: Block, square: Array) -> Array:
    """zᵀAz for each row z of Z, and a symmetric A."""
    at, dense = block.coding.dense_columns, block._dense[:-1]
    total = np.einsum("ij,ij->j", np.dot(square[np.ix_(at, at)], dense), dense)
    earlier: list[tuple[Array, Array]] = []
    for place, entry in zip(*sparse_entries(block), strict=True):
        cross = np.einsum("ij,ij->j", square[at].take(place, axis=1), dense)
        for other_place, other_entry in earlier:
            cross += square[other_place, place] * other_entry
        total += entry * (2 * cross + entry * square.diagonal()[place])
        earlier.append((place, entry))
    return total


def unfolded(folded: Block) -> Block:
    """The rows repeated as their frequency weights say, with their precision weights alone."""
    if folded.counts is None:
        return folded
    block = folded.with_(counts=None)
    require_memory(
        folded.counts.sum() * (len(block.shift) + 2),
        "Repeating each row by its frequency weight",
        "Use an HC or cluster covariance, which needs no repeats.",
    )
    return block.take(np.repeat(np.arange(block.n), folded.counts.astype(np.intp)))
