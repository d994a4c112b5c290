"""A problem that holds its columns in memory, and the designs that are worth the copy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from inferreg.data.block import Block
from inferreg.data.matrix import is_sparse
from inferreg.data.moments import moments
from inferreg.data.rows import MemoryRows, Rows, add
from inferreg.data.sparse import SparseBlock
from inferreg.families import Family, Gaussian
from inferreg.limits import require_memory
from inferreg.models.penalised.penalty import ColumnMoments
from inferreg.models.penalised.problems import CrossProducts, Problem, Streamed, scores_of, terms_of
from inferreg.models.penalised.systems import (
    IterativeSystem,
    KernelSystem,
    RootSystem,
    System,
    dense,
    row_squares,
    scaled,
)
from inferreg.parallel import parallel_map
from inferreg.records import Array, unlocked

LARGEST_SQUARE = 2_000
"""The order of the largest matrix that is formed when there is another way."""

_LEAST_ROUGH = 5e5
"""How many numbers a design must have for a copy in single precision to pay."""


@dataclass(eq=False)
class ColumnProblem(Problem):
    """All rows, in memory.

    Attributes
    ----------
    matrix
        Zᵀ, with a row for each column of the design: an array, or compressed sparse rows.
    y
        The response, or for least squares the blocks' target, which has the offset taken out.
    rough
        For a large array: its rows at unit length in single precision, and their lengths.
    """

    matrix: Any
    y: Array
    family: Family
    nobs: float
    weights: Array | None = None
    offset: Array | None = None
    rough: tuple[Array, Array] | None = None

    def __post_init__(self) -> None:
        self.linear = self.family == Gaussian()
        self.roughness = Problem.roughness if self.rough is None else 1e-4
        self.tall = not self.linear and self.matrix.shape[0] <= min(len(self.y), LARGEST_SQUARE)

    @classmethod
    def of(cls, block: Block, family: Family, screened: bool = False) -> "ColumnProblem":
        """The problem on these rows, with a `rough` copy if its columns will be `screened`."""
        nobs = block.n if block.counts is None else block.counts.sum()
        y, offset, numbers = block.y, block.offset, block.n * len(block.shift)
        if family == Gaussian():
            y, offset = y - block.y_shift - (0 if offset is None else offset), None
        if isinstance(block, SparseBlock):
            return cls(block.sparse.T.tocsr(), y, family, nobs, block.weights, offset)
        require_memory(2 * numbers, "This fit", "Use fewer rows or columns.")
        matrix, rough, (squares, sums, products) = _copies(
            block, y, screened and numbers > _LEAST_ROUGH
        )
        problem = cls(matrix, y, family, nobs, block.weights, offset, rough)
        problem.moments = ColumnMoments(nobs, block.row_weights.sum(), sums, squares)
        problem.products_with_y = products
        return problem

    @unlocked
    def moments(self) -> ColumnMoments:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        squares = row_squares(self.matrix, self.weights)
        return ColumnMoments(self.nobs, weights.sum(), self.matrix @ weights, squares)

    def at(self, columns: Array) -> "ColumnProblem":
        """The problem on some of the columns."""
        rough = None
        if self.rough is not None and not self.linear:
            rough = self.rough[0][columns], self.rough[1][columns]
        return replace(self, matrix=self.matrix[columns], rough=rough)

    def _stretches(self, task: Callable[[Any, slice], Any], matrix: Any) -> Iterator[Any]:
        """What `task` gives for each stretch of a matrix's rows of data, which fits in the cache."""
        size, n = matrix.shape
        if n < 2_000 or is_sparse(matrix):
            return map(task, [matrix], [slice(None)])
        length = max(400_000 // (size + 40), 4 * size)
        step = math.ceil(n / (2 * math.ceil(n / (2 * length))))
        stretches = [slice(start, start + step) for start in range(0, n, step)]
        return parallel_map(lambda rows: task(matrix[:, rows], rows), stretches)

    def _predictors(self, thetas: Array, part: Any, rows: slice) -> Array:
        etas = thetas @ part
        if self.offset is not None:
            etas += self.offset[rows]
        return etas

    def _row_scores(self, thetas: Array, part: Any, rows: slice) -> tuple[Array, Array]:
        weights = None if self.weights is None else self.weights[rows]
        return scores_of(self.family, self.y[rows], self._predictors(thetas, part, rows), weights)

    def terms(self, theta: Array, observed: bool = False) -> tuple[Any, Array, Array | None]:
        """The deviance, and each row's weighted score and information. None is ones."""
        eta = theta @ self.matrix
        if not self.linear:
            eta = eta if self.offset is None else eta + self.offset
            return terms_of(self.family, self.y, eta, self.weights, observed)
        residuals = self.y - eta
        score = residuals if self.weights is None else residuals * self.weights
        return np.vecdot(score, residuals), score, self.weights

    def row_scores(self, thetas: Array) -> tuple[Array, Array]:
        """For each row of `thetas`: the deviance, and the score of each row of the data."""
        if self.linear:
            return self.terms(thetas)[:2]
        parts = self._stretches(partial(self._row_scores, thetas), self.matrix)
        deviances, scores = zip(*parts, strict=True)
        return np.sum(deviances, axis=0), np.hstack(scores)

    def evaluate(self, theta: Array) -> tuple[Any, Array]:
        def task(part: Any, rows: slice) -> tuple[Array, Array]:
            deviances, scores = self._row_scores(theta, part, rows)
            return deviances, _products(part, scores)

        if self.linear or theta.ndim == 1:
            deviance, score, _ = self.terms(theta)
            return deviance, self.scores(score)
        return reduce(add, self._stretches(task, self.matrix))

    def rough_scores(self, thetas: Array) -> tuple[Array, Array]:
        def task(part: Array, rows: slice) -> Array:
            etas = self._predictors(single, part, rows)
            scores = self.family.score(self.y[rows].astype(np.float32), etas)
            if self.weights is not None:
                scores *= self.weights[rows]
            return _products(part, scores.astype(np.float32, copy=False)) * norms

        if self.rough is None:
            return thetas, self.evaluate(thetas)[1]
        matrix, norms = self.rough
        with np.errstate(all="ignore"):
            single = (thetas * norms).astype(np.float32)
            return single / np.maximum(norms, 1e-300), reduce(add, self._stretches(task, matrix))

    def scores(self, row_scores: Array) -> Array:
        """The columns' scores, for a vector of `row_scores` or for each row of them."""
        return _products(self.matrix, row_scores)

    def products(self, columns: Array, weights: Array | None) -> Array:
        """Some rows of ZᵀWZ."""
        self.check_room()
        some = self.matrix[columns]
        return dense((some if weights is None else scaled(some, weights)) @ self.matrix.T)

    def information(self, theta: Array) -> float:
        weights = self._row_information(theta)
        return len(self.y) if weights is None else weights.sum()

    @unlocked
    def products_with_y(self) -> Array:
        return self.matrix @ (self.y if self.weights is None else self.y * self.weights)

    def _row_information(self, theta: Array, observed: bool = False) -> Array | None:
        return self.weights if self.linear else self.terms(theta, observed)[2]

    def weighted(self, theta: Array, observed: bool = False) -> Any:
        """A, such that H = AAᵀ."""
        weights = self._row_information(theta, observed)
        return self.matrix if weights is None else scaled(self.matrix, np.sqrt(weights))

    def hessian(self, theta: Array) -> Array:
        self.check_room()
        return self._gram(self.matrix, self._row_information(theta))

    def _gram(self, matrix: Any, weights: Array | None) -> Array:
        def task(part: Any, rows: slice) -> Array:
            part = part if weights is None else scaled(part, np.sqrt(weights[rows]))
            return dense(part @ part.T)

        return np.ascontiguousarray(reduce(add, self._stretches(task, matrix)))

    def check_room(self) -> None:
        """Refuse a Hessian that does not fit in memory."""
        size = self.matrix.shape[0]
        require_memory(3 * size**2, f"A fit on {size:,} columns", "Use a larger lam.")

    def method(self, squared: Array) -> type[RootSystem | KernelSystem | IterativeSystem]:
        size, n = self.matrix.shape
        if not squared.any():
            return RootSystem
        if is_sparse(self.matrix) and min(size, n) > LARGEST_SQUARE / 2:
            return IterativeSystem
        return KernelSystem if size > 1.3 * n else RootSystem

    def system(self, theta: Array, squared: Array) -> System:
        kind = self.method(squared)
        if not issubclass(kind, RootSystem):
            diagonal = self.moments.squares if self.linear else None
            return kind(self.weighted(theta, True), squared, diagonal)
        self.check_room()
        weights = self._row_information(theta, True)
        return RootSystem(self._gram(self.matrix, weights), squared, weights)

    def rough_system(self, theta: Array, squared: Array) -> System:
        if self.rough is not None and 2 * len(theta) < len(self.y):
            self.check_room()
            (matrix, norms), weights = self.rough, self._row_information(theta, True)
            assert weights is not None
            unit = weights.max() or 1.0
            gram = self._gram(matrix, (weights / unit).astype(np.float32))
            lower, failed = lapack.spotrf(gram.T, lower=1, clean=0)
            if not failed and (lower.diagonal() ** 2 > 1e-4 * gram.diagonal() + 1e-30).all():
                return RootSystem(gram * np.outer(unit * norms, norms), squared, weights)
        return self.system(theta, squared)


def _products(matrix: Any, vectors: Array) -> Array:
    """A dense or sparse matrix times a vector, or times each row of `vectors`."""
    return np.ascontiguousarray((matrix @ vectors.T).T)


def _copies(block: Block, y: Array, rough: bool) -> tuple[Array, tuple[Array, Array] | None, Array]:
    """Zᵀ, any `rough` copy, and the columns' weighted squares, sums and products with y.

    Reading the design is most of the work, so all are made while each stretch is in the cache.
    """
    size, step = len(block.shift), 1 + 40_000 // block.n
    pieces, weights = block.coding.pieces, block.row_weights
    plain = len(pieces) == 1 and pieces[0].contrasts == (None,) and pieces[0].width > 1
    source: Any = pieces[0].dense(block.values) if plain else block.matrix().T
    matrix = np.empty((size, block.n)) if plain else source
    single, norms = np.empty((size * rough, block.n), dtype=np.float32), np.empty(size)
    sums, weighted = np.empty((3, size)), weights * y

    def fill(half: range) -> None:
        for start in half[::step]:
            at = slice(start, min(start + step, half.stop))
            part = matrix[at]
            if plain:
                np.subtract(source[at], block.shift[at, None], out=part)
            sums[:, at] = row_squares(part, block.weights), part @ weights, part @ weighted
            if rough:
                norms[at] = np.sqrt(sums[0, at] if block.weights is None else row_squares(part))
                np.multiply(part, 1 / np.maximum(norms[at, None], 1e-300), out=single[at])

    with np.errstate(over="ignore", invalid="ignore"):
        halves = [range(size // 2), range(size // 2, size)]
        list(parallel_map(fill, halves) if size > 4 * step else map(fill, halves))
    return matrix, (single, norms) if rough else None, sums


def is_tall(rows: Rows) -> bool:
    """Whether to work with all p × p cross-products, and so never collect the rows."""
    size = len(rows.shift)
    if not isinstance(rows, MemoryRows) or size <= 100:
        return True
    return size <= rows.n and (size <= LARGEST_SQUARE or bool(rows.coding.sparse_pieces))


def problem_of(rows: Rows, family: Family, screened: bool = False) -> Problem:
    """The form that suits these rows, given whether the penalty will leave columns out."""
    size = len(rows.shift)
    # A GLM's many passes repay a copy that can be screened, and read in single precision.
    copied = (
        screened
        and family != Gaussian()
        and isinstance(rows, MemoryRows)
        and 30 < size == len(rows.coding.dense_columns)
        and _LEAST_ROUGH < rows.n * size < 1e8
    )
    if copied or not is_tall(rows):
        return ColumnProblem.of(rows.collect("A wide penalised fit"), family, screened)
    require_memory(6 * size**2, f"A fit on {size:,} columns", "Use fewer columns.")
    if family != Gaussian():
        return Streamed(rows.cached(), family)
    with np.errstate(over="ignore", invalid="ignore"):
        return CrossProducts.summed(rows.reduce(moments), rows.coding.constant)
