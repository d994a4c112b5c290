"""The deviance of some rows, with its slope and curvature, in three forms.

Tall least squares needs only `CrossProducts`. A tall GLM passes over `Streamed` rows. A design
of many columns is kept as a `ColumnProblem`, of which only a screened few are multiplied out.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.data.block import Block
from inferreg.data.moments import moments
from inferreg.data.rows import MemoryRows, Rows
from inferreg.families import Family, Gaussian
from inferreg.models.penalised.penalty import ColumnMoments
from inferreg.models.penalised.systems import (
    RootSystem,
    System,
    row_squares,
)
from inferreg.records import Array, unlocked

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
    roughness
        How near to steer by `rough_scores`, in units of the scores' standard deviations.
    """

    family: Family
    linear: bool
    remote = tall = False
    roughness = 1e-6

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
        """A GLM's `system`, in single precision if that is at hand and has digits enough."""
        return self.system(theta, squared)

    def rough_scores(self, thetas: Array) -> tuple[Array, Array]:
        """Rows of `thetas`, perhaps rounded, and a GLM's scores there: quickly, and unchecked."""
        raise NotImplementedError


@dataclass(eq=False)
class CrossProducts(Problem):
    """`Block.gram` and the `ColumnMoments`, summed over some rows."""

    gram: Array
    sums: Array
    nobs: float
    weight: float
    family, linear = Gaussian(), True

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


def _excuse(family: Family, etas: Array, weights: Array | None) -> None:
    """Give a valid predictor to the rows of a held-out fold, so that they cannot bar any θ."""
    if weights is not None and not weights.all():
        low, high = family.domain
        etas[..., np.flatnonzero(weights == 0)] = min(max(0, low + 0.5), high - 0.5)


def terms_of(
    family: Family, y: Array, eta: Array, weights: Array | None, observed: bool = False
) -> tuple[Any, Array, Array]:
    """The deviance, and each row's weighted score and information.

    The `observed` information makes Newton's method quick under any link. It is kept positive.
    """
    _excuse(family, eta, weights)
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


def _in_cache(etas: Array) -> list[slice]:
    step = 1 + _CACHED // etas.shape[1]
    return [slice(start, start + step) for start in range(0, len(etas), step)]


def scores_of(family: Family, y: Array, etas: Array, weights: Array | None) -> tuple[Array, Array]:
    """For each row of `etas`, which is overwritten: the deviance, and each row's weighted score."""
    deviances = np.empty(len(etas))
    _excuse(family, etas, weights)
    with np.errstate(all="ignore"):
        for rows in _in_cache(etas):
            eta = etas[rows]
            deviance, score, _ = family.terms(y, eta)
            totals = deviance.sum(axis=1) if weights is None else np.dot(deviance, weights)
            if not family.admits(eta):
                totals[[not family.admits(each) for each in eta]] = np.inf
            deviances[rows] = totals
            eta[:] = score if weights is None else score * weights
    etas[invalid := ~(deviances < np.inf)] = 0
    deviances[invalid] = np.inf
    return deviances, etas


def _predictors(thetas: Array, block: Block) -> Array:
    etas = block.dot(thetas.T).T
    return etas if block.offset is None else etas + block.offset


def _block_scores(family: Family, thetas: Array, block: Block) -> tuple[Array, Array]:
    deviances, scores = scores_of(family, block.y, _predictors(thetas, block), block.weights)
    return deviances, block.tdot(scores.T).T


def _block_rough_scores(family: Family, thetas: Array, block: Block) -> Array:
    with np.errstate(all="ignore"):
        scores = _predictors(thetas, block)
        for rows in _in_cache(scores):
            scores[rows] = family.score(block.y, scores[rows])
        return block.tdot((scores if block.weights is None else scores * block.weights).T).T


def _block_weights(family: Family, theta: Array, block: Block, observed: bool = False) -> Array:
    return terms_of(family, block.y, _predictors(theta, block), block.weights, observed)[2]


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

    def rough_scores(self, thetas: Array) -> tuple[Array, Array]:
        return thetas, self.rows.reduce(partial(_block_rough_scores, self.family, thetas))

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
