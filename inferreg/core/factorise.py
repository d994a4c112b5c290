"""Find a design's rank, and a basis in which its columns are orthonormal.

Cross-products are quick but square the condition number. They are used when that costs few
digits, and a QR factorisation otherwise.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.core.condense import condensed, triangle
from inferreg.data.block import Block, cross_products
from inferreg.data.rows import Rows
from inferreg.errors import DataError, listing
from inferreg.formula.coding import Coding
from inferreg.records import Array

_SUSPECT = 1e-11
"""The share of a column's sum of squares below which cross-products cannot tell it from none."""

_DATA_NOISE, _SOLVER_NOISE = 2e-15, 1e-13
"""A dependency is exact if it holds to within these shares of the raw and the shifted columns."""

_REPAIRABLE = 1e10
"""The variance inflation up to which a second Cholesky factorisation is as accurate as QR."""

_DIRECT_INVERSE, _PANEL, _FEW_DIRECTIONS = 64, 64, 32


class Factorisation(NamedTuple):
    """`root` and `null` as in `Fit`; the least-squares coefficients of the blocks' target, and its
    residual sum of squares; which columns are aliased; and whether cross-products alone fell short."""

    root: Array
    null: Array
    solution: Array
    rss: float
    aliased: Array
    ill_conditioned: bool = False

    def clear_of(self, noise: Array) -> bool:
        """Whether what each kept column adds to the earlier ones is more than their `noise`."""
        return bool((noise @ np.abs(self.root)).max(initial=0) < 1)


def stored_noise(coding: Coding, lengths: Array) -> Array | float:
    """The rounding error in columns of these unshifted lengths that were stored coarsely."""
    return 0.0 if coding.rounding is None else coding.rounding * lengths


def tolerated_loss(rows: Rows) -> float:
    """By how much rounding errors may be amplified before the slower route is worth its time."""
    return 1e3 if rows.n * len(rows.shift) <= 100_000 else 1e5


def factorise(rows: Rows, gram: Array, weight: float, floor: Array | float = 0.0) -> Factorisation:
    """Factorise weighted rows, given the sum of their `Block.gram` and of their weights.

    `floor` is the length of any rounding error that each column already carries.
    """
    squares = gram.diagonal()
    check_range(rows, squares)
    norms = np.sqrt(squares[:-1])
    noise = (_SOLVER_NOISE + _DATA_NOISE) * norms + _DATA_NOISE * weight**0.5 * np.abs(rows.shift)
    noise += floor + stored_noise(rows.coding, norms + weight**0.5 * np.abs(rows.shift))
    quick = by_cholesky(gram, norms, noise, rows.coding.priority)
    inflation = (np.einsum("ij,ij->i", quick.root, quick.root) * squares[:-1]).max(initial=1)
    if not quick.clear_of(noise):
        inflation = np.inf
    if not quick.null.size and inflation <= _REPAIRABLE:
        return quick if inflation <= tolerated_loss(rows) else _repaired(rows, quick)
    if inflation <= tolerated_loss(rows):
        left = np.sqrt(rows.reduce(partial(_squares_along, quick.null)))
        if (left <= noise @ np.abs(quick.null)).all():
            return quick._replace(null=_without_noise(quick.null, norms, noise, quick.aliased))
    exact = by_qr(rows.reduce(_triangle, _stack), noise, rows.coding.priority)
    return exact._replace(null=_without_noise(exact.null, norms, noise, exact.aliased))


def check_range(rows: Rows, squares: Array) -> None:
    """Refuse columns whose squares overflow or underflow, as their variances would too."""
    if squares.min() > 1e-280 and squares.max() < 1e280:
        return
    sample = rows.sample(1_000)
    values = np.column_stack([sample.matrix(), sample.target])[sample.row_weights > 0]
    largest = np.abs(values).max(axis=0, initial=0)
    extreme = ~(squares < 1e280) | ((squares <= 1e-280) & (largest > 0))
    if extreme.any():
        names = np.array([*rows.coding.names, "the response"], dtype=object)[extreme]
        raise DataError(f"{listing(names)}: too large or small to square. Change the unit.")


def by_cholesky(gram: Array, norms: Array, noise: Array, order: Array) -> Factorisation:
    """Factorise cross-products, taking the columns in `order`; `noise` is each one's rounding."""
    size = len(order)
    aliased = norms <= noise
    kept = order[~aliased[order]]
    scaled = gram[kept[:, None], kept] / norms[kept] / norms[kept, None]
    try:
        lower = np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        lower = None
    if lower is None or lower.diagonal().min(initial=1) ** 2 < _SUSPECT:
        lower, independent = _cholesky_with_skips(scaled)
        aliased[kept[~independent]], kept = True, kept[independent]
    root = np.zeros((size, len(kept)))
    root[kept] = invert_upper(lower.T) / norms[kept, None]
    effects = gram[-1, :-1] @ root
    null = np.zeros((size, size - len(kept)))
    if null.size:
        columns = np.flatnonzero(aliased)
        null -= root @ (root.T @ gram[:-1, columns])
        null[columns, np.arange(len(columns))] = 1
    return Factorisation(root, null, root @ effects, gram[-1, -1] - effects @ effects, aliased)


def _cholesky_with_skips(scaled: Array) -> tuple[Array, Array]:
    """The factor of the columns that earlier ones do not explain, and which those are."""
    size, rank = len(scaled), 0
    lower, independent = np.zeros((size, size)), np.zeros(size, dtype=bool)
    for j in range(size):
        column = scaled[j, j:] - lower[j:, :rank] @ lower[j, :rank]
        if column[0] > _SUSPECT:
            lower[j:, rank], independent[j] = column / np.sqrt(column[0]), True
            rank += 1
    return lower[independent, :rank], independent


def upper_factor(matrix: Array) -> Array:
    """R of the matrix's QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def complement(rows: Array) -> Array:
    """Orthonormal columns that span all that is orthogonal to some independent rows."""
    return np.linalg.qr(rows.T, mode="complete")[0][:, len(rows) :]


def invert_upper(upper: Array) -> Array:
    """The inverse of an upper triangular matrix."""
    if len(upper) <= _DIRECT_INVERSE:
        return np.linalg.inv(upper)
    half, inverse = len(upper) // 2, np.zeros(upper.shape)
    inverse[:half, :half] = invert_upper(upper[:half, :half])
    inverse[half:, half:] = invert_upper(upper[half:, half:])
    inverse[:half, half:] = -inverse[:half, :half] @ upper[:half, half:] @ inverse[half:, half:]
    return inverse


def _repaired(rows: Rows, rough: Factorisation) -> Factorisation:
    """Factorise again in the nearly orthonormal basis of a first attempt (CholeskyQR2)."""
    gram = rows.reduce(partial(_gram_in_basis, rough.root, rough.solution))
    correction = invert_upper(np.linalg.cholesky(gram[:-1, :-1]).T)
    root, effects = rough.root @ correction, gram[-1, :-1] @ correction
    solution, rss = rough.solution + root @ effects, gram[-1, -1] - effects @ effects
    return Factorisation(root, rough.null, solution, rss, rough.aliased, True)


def _gram_in_basis(root: Array, solution: Array, block: Block) -> Array:
    block = condensed(block)
    columns = block.dot(np.column_stack([root, -solution])).T
    columns[-1] += block.target
    return cross_products(columns, block.weights)


def _squares_along(directions: Array, block: Block) -> Array:
    block = condensed(block) if directions.shape[1] > _FEW_DIRECTIONS else block
    squares = block.dot(directions) ** 2
    return squares.sum(axis=0) if block.weights is None else block.weights @ squares


def _triangle(block: Block) -> Array:
    block = condensed(block)
    return triangle(np.vstack([block.matrix().T, block.target]), block.weights)


def _stack(*triangles: Array) -> Array:
    return upper_factor(np.vstack(triangles))


def by_qr(triangle: Array, noise: Array, order: Array) -> Factorisation:
    """Orthogonalise R's columns in order, passing over those that earlier ones explain."""
    size, rank = len(order), 0
    basis, root = np.zeros((size, len(triangle))), np.zeros((size, size))
    aliased, null = np.zeros(size, dtype=bool), np.zeros((size, size))

    def project(columns: Array, start: int = 0) -> tuple[Array, Array]:
        known = basis[start:rank]
        first = columns @ known.T
        rest = columns - first @ known
        second = rest @ known.T
        return (first + second) @ root[start:rank], rest - second @ known

    for i, j in enumerate(order):
        # A panel of columns is projected on all earlier panels at once, which is many times faster.
        if not i % _PANEL:
            start, panel = rank, zip(*project(triangle.T[order[i : i + _PANEL]]), strict=True)
        earlier, column = next(panel)
        explained, rest = project(column, start)
        if start and 4 * (rest @ rest) < column @ column:
            again, rest = project(rest)
            explained += again
        direction, length = -(earlier + explained), np.linalg.norm(rest)
        direction[j] = 1
        if length <= noise @ np.abs(direction):
            aliased[j], null[j] = True, direction
        else:
            basis[rank], root[rank] = rest / length, direction / length
            rank += 1
    solution, rest = project(triangle[:, -1])
    return Factorisation(
        root[:rank].T, null[aliased].T, solution, float(rest @ rest), aliased, True
    )


def _without_noise(null: Array, norms: Array, noise: Array, aliased: Array) -> Array:
    """Zero the parts of each dependency that are rounding error."""
    parts = np.abs(null) * norms[:, None]
    least = np.maximum(1e-9 * parts.max(axis=0, initial=0), noise @ np.abs(null))
    return np.where((parts > least) | aliased[:, None], null, 0.0)
