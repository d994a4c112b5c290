"""The deviance of some rows, with its slope and curvature, in three forms.

Tall least squares needs only `CrossProducts`. A tall GLM passes over `Streamed` rows. A wide
design is kept as `ColumnProblem`, of which only a screened few are multiplied out.
"""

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

_CACHED = 6_000
"""How many linear predictors go to the family at a time, so that its work stays in the cache."""


class Problem:
    """A loss to penalise.

    Attributes
    ----------
    linear
        Whether it is least squares, so that θ fits the blocks' target and H is constant.
    remote
        Whether a pass over the rows costs much more than the arithmetic done in it.
    tall
        Whether it is a GLM with more rows than columns, on which Newton's method can start far off.
    rough
        For a large array: its columns at unit length in single precision, and their lengths.
    """

    linear: bool
    remote = tall = False
    rough: tuple[Array, Array] | None = None

    @property
    def moments(self) -> ColumnMoments:
        raise NotImplementedError

    def evaluate(self, theta: Array) -> tuple[Any, Array]:
        """The deviance and the scores, for a vector or for each row of a matrix.

        The deviance is not finite outside the family's domain.
        """
        raise NotImplementedError

    @property
    def products_with_y(self) -> Array:
        """For least squares, the scores at θ = 0."""
        raise NotImplementedError

    def hessian(self, theta: Array) -> Array:
        """H = ZᵀWZ, under the information's weights."""
        raise NotImplementedError

    def information(self, theta: Array) -> float:
        """The sum of those weights."""
        return self.moments.weight

    def method(self, squared: Array) -> type[System]:
        """Which kind of system suits these columns."""
        return RootSystem

    def system(self, theta: Array, squared: Array) -> System:
        """The best way to solve with H, which here has the observed information."""
        return RootSystem(self.hessian(theta), squared)

    def systems(self, thetas: Array, squared: Array) -> list[System]:
        """A `system` for each row of `thetas`."""
        return [self.system(theta, squared) for theta in thetas]

    def rough_system(self, theta: Array, squared: Array) -> System:
        """A GLM's `system`, from the `rough` copy if there is one and it has digits enough."""
        return self.system(theta, squared)

    def rough_scores(self, thetas: Array) -> Array:
        """A GLM's scores for each row of `thetas`, from the `rough` copy."""
        raise NotImplementedError


@dataclass(eq=False)
class CrossProducts(Problem):
    """`Block.gram` and the `ColumnMoments`, summed over some rows."""

    gram: Array
    sums: Array
    nobs: float
    weight: float
    linear = True

    @classmethod
    def of(cls, block: Block) -> "CrossProducts":
        return cls.summed(moments(block), block.coding.constant)

    @classmethod
    def summed(cls, sums: tuple[Array, Array, Array], constant: Array | None) -> "CrossProducts":
        """From what `moments` gives."""
        gram, (nobs, weight, _), totals = sums
        return cls(gram, (totals if constant is None else constant @ gram[:-1])[:-1], nobs, weight)

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(
            self.gram + other.gram,
            self.sums + other.sums,
            self.nobs + other.nobs,
            self.weight + other.weight,
        )

    @property
    def moments(self) -> ColumnMoments:
        return ColumnMoments(self.nobs, self.weight, self.sums, self.gram.diagonal()[:-1])

    def evaluate(self, theta: Array) -> tuple[Any, Array]:
        slopes = self.gram[-1] - theta @ self.gram[:-1]
        score = slopes[..., :-1]
        return np.maximum(slopes[..., -1] - np.vecdot(theta, score), 0), score

    @property
    def products_with_y(self) -> Array:
        return self.gram[-1, :-1]

    def hessian(self, theta: Array) -> Array:
        return self.gram[:-1, :-1].copy()


def _terms(
    family: Family, y: Array, eta: Array, weights: Array | None, observed: bool = False
) -> tuple[Any, Array, Array]:
    """The deviance, and each row's weighted score and information.

    The `observed` information makes Newton's method quick under any link. It is kept positive.
    """
    with np.errstate(all="ignore"):
        deviance, score, information = family.terms(y, eta)
        if observed and not family.canonical:
            information = np.fmax(family.terms(y, eta, True).information, information / 100)
        total = deviance.sum() if weights is None else np.dot(deviance, weights)
        if weights is not None:
            score, information = score * weights, information * weights
    if not (total < np.inf and family.admits(eta)):
        return np.inf, np.zeros(len(y)), np.zeros(len(y))
    return total, score, information


def _row_scores(
    family: Family, y: Array, etas: Array, weights: Array | None
) -> tuple[Array, Array]:
    """For each row of `etas`, which is overwritten: the deviance, and each row's weighted score."""
    deviances, step = np.empty(len(etas)), 1 + _CACHED // len(y)
    with np.errstate(all="ignore"):
        for start in range(0, len(etas), step):
            eta = etas[start : start + step]
            deviance, score, _ = family.terms(y, eta)
            totals = deviance.sum(axis=1) if weights is None else np.dot(deviance, weights)
            if not family.admits(eta):
                totals[[not family.admits(each) for each in eta]] = np.inf
            deviances[start : start + step] = totals
            eta[:] = score if weights is None else score * weights
    etas[invalid := ~(deviances < np.inf)] = 0
    deviances[invalid] = np.inf
    return deviances, etas


def _predictors(thetas: Array, block: Block) -> Array:
    etas = block.dot(thetas.T).T
    return etas if block.offset is None else etas + block.offset


def _block_scores(family: Family, thetas: Array, block: Block) -> tuple[Array, Array]:
    deviances, scores = _row_scores(family, block.y, _predictors(thetas, block), block.weights)
    return deviances, block.tdot(scores.T).T


def _block_weights(family: Family, theta: Array, block: Block, observed: bool = False) -> Array:
    return _terms(family, block.y, _predictors(theta, block), block.weights, observed)[2]


def _block_hessians(
    family: Family, thetas: Array, observed: bool, block: Block
) -> tuple[Array, ...]:
    each = (_block_weights(family, theta, block, observed) for theta in thetas)
    return tuple(block.gram(weights)[:-1, :-1] for weights in each)


def _block_moments(block: Block) -> tuple[float, float, Array, Array]:
    weights = block.row_weights
    if len(block.coding.dense_columns) < len(block.shift):
        squares = block.gram(block.weights).diagonal()[:-1]
    else:
        squares = row_squares(block.matrix().T, block.weights)
    nobs = block.n if block.counts is None else block.counts.sum()
    return nobs, weights.sum(), block.tdot(weights), squares


def _block_information(family: Family, theta: Array, block: Block) -> float:
    return _block_weights(family, theta, block).sum()


@dataclass(eq=False)
class Streamed(Problem):
    """A GLM on rows that are read in blocks."""

    rows: Rows
    family: Family
    linear, tall = False, True

    def __post_init__(self) -> None:
        self.remote = not isinstance(self.rows, MemoryRows)

    @unlocked
    def moments(self) -> ColumnMoments:
        return ColumnMoments(*self.rows.reduce(_block_moments))

    def evaluate(self, theta: Array) -> tuple[Any, Array]:
        task = partial(_block_scores, self.family, np.atleast_2d(theta))
        deviances, scores = self.rows.reduce(task)
        return (deviances, scores.copy()) if theta.ndim == 2 else (deviances[0], scores[0])

    def hessian(self, theta: Array) -> Array:
        return self._hessians(theta[None], False)[0]

    def system(self, theta: Array, squared: Array) -> System:
        return self.systems(theta[None], squared)[0]

    def systems(self, thetas: Array, squared: Array) -> list[System]:
        return [RootSystem(hessian, squared) for hessian in self._hessians(thetas, True)]

    def _hessians(self, thetas: Array, observed: bool) -> list[Array]:
        hessians = self.rows.reduce(partial(_block_hessians, self.family, thetas, observed))
        return [np.ascontiguousarray(hessian) for hessian in hessians]

    def information(self, theta: Array) -> float:
        return self.rows.reduce(partial(_block_information, self.family, theta))


@dataclass(eq=False)
class ColumnProblem(Problem):
    """All rows, in memory.

    Attributes
    ----------
    matrix
        Zᵀ, with a row for each column of the design: an array, or compressed sparse rows.
    y
        The response, or for least squares the blocks' target, which has the offset taken out.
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
        self.tall = not self.linear and self.matrix.shape[0] <= min(len(self.y), LARGEST_SQUARE)

    @classmethod
    def of(cls, block: Block, family: Family, screened: bool = False) -> "ColumnProblem":
        """The problem on these rows, with a `rough` copy if its columns will be `screened`."""
        numbers, rough = block.n * len(block.shift), None
        if isinstance(block, SparseBlock):
            matrix = block.sparse.T.tocsr()
        else:
            require_memory(2 * numbers, "This fit", "Use fewer rows or columns.")
            matrix, rough = (
                _copies(block) if screened and numbers > _LEAST_ROUGH else (block.matrix().T, None)
            )
        nobs = block.n if block.counts is None else block.counts.sum()
        y, offset = block.y, block.offset
        if family == Gaussian():
            y, offset = y - block.y_shift - (0 if offset is None else offset), None
        return cls(matrix, y, family, nobs, block.weights, offset, rough)

    @unlocked
    def moments(self) -> ColumnMoments:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if self.rough is not None and self.weights is None:
            squares = self.rough[1] ** 2
        else:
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
        length = max(800_000 // (size + 40), 4 * size)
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
        return _row_scores(self.family, self.y[rows], self._predictors(thetas, part, rows), weights)

    def terms(self, theta: Array, observed: bool = False) -> tuple[Any, Array, Array | None]:
        """The deviance, and each row's weighted score and information. None is ones."""
        eta = theta @ self.matrix
        if not self.linear:
            eta = eta if self.offset is None else eta + self.offset
            return _terms(self.family, self.y, eta, self.weights, observed)
        residuals = self.y - eta
        score = residuals if self.weights is None else residuals * self.weights
        return np.vecdot(score, residuals), score, self.weights

    def row_scores(self, thetas: Array) -> tuple[Array, Array]:
        """For each row of `thetas`: the deviance, and the score of each row of the data."""
        if self.linear:
            return self.terms(thetas)[:2]
        parts = self._stretches(partial(self._row_scores, thetas), self.matrix)
        deviances, scores = zip(*parts, strict=True)
        return sum(deviances), np.hstack(scores)

    def evaluate(self, theta: Array) -> tuple[Any, Array]:
        def task(part: Any, rows: slice) -> tuple[Array, Array]:
            deviances, scores = self._row_scores(theta, part, rows)
            return deviances, _products(part, scores)

        if self.linear or theta.ndim == 1:
            deviance, score, _ = self.terms(theta)
            return deviance, self.scores(score)
        return reduce(add, self._stretches(task, self.matrix))

    def rough_scores(self, thetas: Array) -> Array:
        def task(part: Array, rows: slice) -> Array:
            etas = self._predictors((thetas * norms).astype(np.float32), part, rows)
            scores = self.family.score(self.y[rows].astype(np.float32), etas)
            if self.weights is not None:
                scores *= self.weights[rows]
            return _products(part, scores.astype(np.float32, copy=False)) * norms

        assert self.rough is not None
        matrix, norms = self.rough
        with np.errstate(all="ignore"):
            return reduce(add, self._stretches(task, matrix))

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

    def method(self, squared: Array) -> type[System]:
        size, n = self.matrix.shape
        if not squared.any():
            return RootSystem
        if is_sparse(self.matrix) and min(size, n) > LARGEST_SQUARE / 2:
            return IterativeSystem
        return KernelSystem if size > 1.3 * n else RootSystem

    def system(self, theta: Array, squared: Array) -> System:
        kind = self.method(squared)
        if kind is not RootSystem:
            return kind(self.weighted(theta, True), squared)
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


def _copies(block: Block) -> tuple[Array, tuple[Array, Array]]:
    """`Columns.matrix` and `Columns.rough`, made in one pass while each stretch is in the cache."""
    size, step = len(block.shift), 1 + 40_000 // block.n
    pieces = block.coding.pieces
    plain = len(pieces) == 1 and pieces[0].contrasts == (None,) and pieces[0].width > 1
    source: Any = pieces[0].dense(block.values) if plain else block.matrix().T
    matrix = np.empty((size, block.n)) if plain else source
    rough, norms = np.empty((size, block.n), dtype=np.float32), np.empty(size)

    def fill(half: range) -> None:
        for start in half[::step]:
            at = slice(start, min(start + step, half.stop))
            if plain:
                np.subtract(source[at], block.shift[at, None], out=matrix[at])
            norms[at] = np.sqrt(np.vecdot(matrix[at], matrix[at]))
            np.multiply(matrix[at], 1 / np.maximum(norms[at, None], 1e-300), out=rough[at])

    with np.errstate(over="ignore", invalid="ignore"):
        list(parallel_map(fill, [range(size // 2), range(size // 2, size)]))
    return matrix, (rough, norms)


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
