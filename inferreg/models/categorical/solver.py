"""The multinomial logit. θ holds a run of p coefficients for each class but the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.likelihood import LikelihoodFit
from inferreg.core.newton import Basis, Point, Rotated, Solution, bfgs_steps_for, rotated
from inferreg.core.parameters import ONE_PREDICTOR, Coordinates, ParameterBlock
from inferreg.core.scores import Scores
from inferreg.core.separation import EXTREME, Search, finite_minimum
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.formula.variable import Variable
from inferreg.limits import require_memory
from inferreg.models.categorical.classes import Classes, class_residuals, own_class
from inferreg.models.glm.pilot import pilot_rows
from inferreg.models.glm.start import DesignRank, piloted, settles_rank, weighted_columns
from inferreg.parallel import one_blas_thread
from inferreg.records import UNSAVED, Array, frozen, record

_STACKED_NUMBERS = 100_000
_MOST_STACKED = 32


@record("softmax")
class Softmax(Classes):
    """The probabilities of all classes, from the log odds of each against the first."""

    @property
    def ratio_name(self) -> str:
        return "odds ratio"

    def mean(self, eta: Array) -> Array:
        return _probabilities(eta.T)[0].T

    def jacobian(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return mean[..., None] * (np.eye(mean.shape[1])[:, 1:] - mean[:, None, 1:])

    def hessian(self, eta: Array, change: Array) -> Array:
        mean, moved = self.mean(eta), np.einsum("ijk,ik->ij", self.jacobian(eta), change)
        relative = np.eye(mean.shape[1])[:, 1:] - mean[:, None, 1:]
        return moved[..., None] * relative - mean[..., None] * moved[:, None, 1:]

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        """Each class's log odds against all the others."""
        eta = np.column_stack([np.zeros(len(eta)), eta])
        own = np.eye(eta.shape[1], dtype=bool)
        others = np.where(own, -np.inf, eta[:, None])
        rest = np.logaddexp.reduce(others, axis=2)
        return eta - rest, (own - np.exp(others - rest[..., None]))[..., 1:]

    def loss(self, block: Block, eta: Array) -> Array:
        """−2 log of the probability of each row's own class."""
        return _losses(block.y, *_probabilities(eta.T)[1:])


@frozen
class MultinomialFit(LikelihoodFit):
    """A multinomial logit's fit, with a block of coefficients for each class but the first.

    Attributes
    ----------
    totals
        The weight of each class.
    basis
        A root for the design's own columns.
    ill_conditioned
        As in `GLMFit`.
    """

    response: Softmax = field(kw_only=True)
    totals: Array
    basis: Array
    ill_conditioned: bool = field(default=False, kw_only=True, metadata=UNSAVED)

    @cached_property
    def columns(self) -> Fit:
        size, runs, own = len(self.basis), len(self.blocks), self.coordinates
        first = slice(len(own.shift) // runs), slice(size)
        return Fit.like(
            self,
            coordinates=replace(own, shift=own.shift[first], constant=own.constant[first]),
            params=self.params[:size],
            theta=self.theta[:size],
            root=self.basis,
            null=self.null[:size, : self.null.shape[1] // runs],
            blocks=ONE_PREDICTOR,
        )

    def predictor(self, block: Block, theta: Array | None = None) -> Array:
        return _predictors(block, self.theta if theta is None else theta).T

    def residuals(self, block: Block, kind: str = "response") -> Array:
        return self.response.residuals(block, self.predictor(block), kind)

    def scores(self, block: Block) -> Scores:
        return Scores.of_predictors(self.blocks, block, _terms(self.theta, block)[1])

    def predictor_terms(self, block: Block, observed: bool | None) -> tuple[Array, Array]:
        slopes = self.response.jacobian(self.predictor(block))[:, 1:]
        return _terms(self.theta, block)[1], slopes.transpose(1, 2, 0) * block.row_weights

    def refit(self, rows: Rows) -> "MultinomialFit":
        return fit_multinomial(rows, self._labels, self.theta)

    @property
    def _labels(self) -> list[Any]:
        return [None, *(each.name for each in self.blocks)]

    def null_deviance(self, design: Design) -> float:
        """That at the classes' shares; without an intercept, at equal probabilities."""
        return self._flat_deviance(bool(self.k_constant))

    def _flat_deviance(self, intercept: bool) -> float:
        shares = self.totals / self.totals.sum() if intercept else 1 / len(self.totals)
        return -2 * float(np.sum(self.totals * np.log(shares)))

    def objective(self, design: Design) -> "ClassDeviance":
        basis = Basis(self.basis, self.ill_conditioned)
        return ClassDeviance(design.rows, self.totals, basis, self.columns.aliased)

    def deviance_within(self, design: Design, columns: Array) -> float:
        if not columns.shape[1]:
            return self._flat_deviance(False)
        rows = design.rows.mapped(partial(rotated, self.basis @ columns))
        return fit_multinomial(rows, self._labels).deviance


@dataclass(frozen=True, eq=False)
class ClassDeviance:
    """The weighted deviance of classes whose weights add up to `totals`."""

    rows: Rows
    totals: Array
    basis: Basis
    aliased: Array
    variables: tuple[Variable, ...] = ()

    @cached_property
    def directions(self) -> Array:
        return _for_each(len(self.totals) - 1, self.basis.root)

    @property
    def _threshold(self) -> float:
        return EXTREME * self.totals.sum() / self.rows.n

    def at(self, theta: Array, safe: bool) -> Point:
        moments = partial(_moments, self.basis, theta, self._threshold)
        (value, extreme), score, pairs = self.rows.reduce(moments)
        if not math.isfinite(value):
            return Point(math.inf, score, pairs)
        score = self.basis.vector(score).ravel()
        return Point(float(value), score, self._information(pairs), extreme=int(extreme))

    def slope(self, theta: Array) -> tuple[float, Array]:
        value, score = self.rows.reduce(partial(_slope, theta))
        return float(value), (score @ self.basis.root).ravel()

    @property
    def bfgs_steps(self) -> int:
        return bfgs_steps_for(self.rows, self.basis, len(self.totals) - 1)

    def _information(self, pairs: Array) -> Array:
        """The information from Σ w·pⱼpₖ·zzᵀ for each pair of classes, with no cancellation."""
        classes, rank = len(self.totals), self.basis.root.shape[1]
        whole, own = np.zeros((classes, classes, rank, rank)), np.arange(classes)
        first, second = np.nonzero(own[:, None] < own)
        whole[first, second] = whole[second, first] = -self.basis.matrix(pairs)
        whole[own, own] = -whole.sum(axis=1)
        return whole[1:, 1:].swapaxes(1, 2).reshape(2 * [(classes - 1) * rank])

    def unit(self, point: Point) -> float:
        return point.value / self.rows.n

    def extreme_leverage(self, solution: Solution) -> float:
        pairs = self.rows.reduce(partial(_extremes, self.basis, solution.theta, self._threshold))
        bread = np.linalg.inv(solution.point.information)
        return abs(float(np.sum(bread * self._information(pairs))))

    def search(self) -> Search:
        remedy = "Merge rare classes or levels, or drop those terms."
        columns = self.rows, _margins, self.basis.root, self.aliased
        return Search(
            *columns, len(self.totals) - 1, "A class never occurs", remedy, self.variables
        )


def fit_multinomial(
    rows: Rows,
    labels: Sequence[Any],
    start: Array | None = None,
    maxiter: int = 100,
    variables: tuple[Variable, ...] = (),
) -> MultinomialFit:
    """Maximise the likelihood of a response whose values are positions among the `labels`.

    The design's `variables` serve to name the groups that lack a class.
    """
    size, classes, runs = len(rows.shift), len(labels), len(labels) - 1
    job = f"A multinomial fit of {classes:,} classes on {size:,} columns"
    require_memory(10 * (classes * size) ** 2, job, "Merge classes or levels.")
    with one_blas_thread():
        sizes, totals, nobs = rows.reduce(partial(_class_sizes, classes))
        if not sizes.all():
            raise FitError("A class has no rows, so its probability cannot be estimated.")
        columns, theta = _start(rows, sizes, totals, start)
        objective = ClassDeviance(rows, totals, columns.basis, columns.aliased, variables)
        theta, point, root, _, iterations = finite_minimum(objective, theta, maxiter, columns.guess)
    one, nobs = Coordinates.of(rows), round(nobs)
    coordinates = Coordinates(
        _for_each(runs, one.shift), _for_each(runs, one.constant), one.rounding
    )
    blank = np.where(columns.aliased, np.nan, 0.0)
    return MultinomialFit(
        coordinates=coordinates,
        params=coordinates.to_user(theta) + np.tile(blank, runs),
        theta=theta,
        root=root,
        null=_for_each(runs, columns.null),
        dispersion=1.0,
        nobs=nobs,
        df_resid=nobs - root.shape[1],
        blocks=tuple(
            ParameterBlock(each, k * size, (k + 1) * size) for k, each in enumerate(labels[1:])
        ),
        response=Softmax(classes),
        basis=columns.basis.root,
        totals=totals,
        constant=columns.constant,
        ill_conditioned=columns.basis.ill_conditioned,
        deviance=point.value,
        iterations=iterations,
    )


def _start(
    rows: Rows, sizes: Array, totals: Array, given: Array | None
) -> tuple[DesignRank, Array]:
    """The design's rank, and θ: as given, from a sample, or from the classes' shares."""
    odds, found = np.log(totals[1:] / totals[0]), None
    pilot = None if given is not None else pilot_rows(rows, sizes, len(odds))
    if pilot is not None:
        rough = weighted_columns(pilot)
        weights = pilot.reduce(partial(_class_sizes, len(totals)))[1]
        whole = ClassDeviance(rows, totals, rough.basis, rough.aliased)
        sample, flat = replace(whole, rows=pilot, totals=weights), np.outer(odds, rough.level)
        found = piloted(rough, sample, whole, flat.ravel(), totals.sum() / weights.sum())
    if found and settles_rank(found[0], rows):
        return found
    columns = weighted_columns(rows)
    theta = given if given is not None else found[1] if found else np.outer(odds, columns.level)
    runs = theta.reshape(len(totals) - 1, -1)
    return columns, (runs - runs[:, columns.aliased] @ columns.null.T).ravel()


def _for_each(runs: int, matrix: Array) -> Array:
    """The block-diagonal matrix with a copy of this one for each linear predictor."""
    blocks = np.eye(runs)[:, None, :, None] * matrix[:, None]
    return blocks.reshape(runs * len(matrix), runs * matrix.shape[1])


def _class_sizes(classes: int, block: Block) -> tuple[Array, Array, float]:
    codes = block.y.astype(np.intp)
    totals = np.bincount(codes, block.weights, classes) * 1.0
    return np.bincount(codes, None, classes), totals, block.nobs


def _predictors(block: Block, theta: Array) -> Array:
    """A row for each class but the first."""
    return block.dot(theta.reshape(-1, len(block.shift)).T).T


def _probabilities(predictors: Array) -> tuple[Array, Array, Array]:
    """A row of probabilities for each class; and their logs, as numerators and denominators."""
    logs = np.vstack([np.zeros(predictors.shape[1]), predictors])
    logs -= logs.max(axis=0)
    shares = np.exp(logs)
    total = shares.sum(axis=0)
    shares /= total
    return shares, logs, total


def _losses(y: Array, logs: Array, total: Array) -> Array:
    return 2 * (np.log(total) - logs.take(own_class(y)))


def _terms(theta: Array, block: Block) -> tuple[float, Array, Array]:
    """The weighted deviance and residuals, and the probabilities."""
    shares, logs, total = _probabilities(_predictors(block, theta))
    losses, residuals = _losses(block.y, logs, total), class_residuals(block.y, shares)[1:]
    if block.weights is None:
        return losses.sum(), residuals, shares
    return np.dot(losses, block.weights), residuals * block.weights, shares


def _slope(theta: Array, block: Block) -> tuple[float, Array]:
    value, residuals, _ = _terms(theta, block)
    return value, block.tdot(residuals.T).T


def _moments(
    basis: Basis, theta: Array, threshold: float, block: Block
) -> tuple[Array, Array, Array]:
    value, residuals, shares = _terms(theta, block)
    weighted, view = block.weighted(shares), basis.view(block)
    totals = np.array([value, weighted.min() < threshold])
    score = view.tdot(residuals.T).T
    pairs = combinations(range(len(shares)), 2)
    return totals, score, _grams(view, np.array([weighted[j] * shares[k] for j, k in pairs]))


def _grams(block: Block | Rotated, weights: Array) -> Array:
    """ZᵀWZ for each row of `weights`."""
    if isinstance(block, Rotated) or block.coding.sparse_pieces or len(block.shift) > _MOST_STACKED:
        return np.array([block.gram(each)[:-1, :-1] for each in weights])
    # Narrow products leave BLAS idle, so those of all the weightings are taken as one.
    size = len(block.shift)
    columns, height = block.matrix().T, len(weights) * size
    grams, step = np.zeros((height, size)), max(_STACKED_NUMBERS // height, 64)
    for start in range(0, block.n, step):
        part = columns[:, start : start + step]
        grams += np.dot((weights[:, None, start : start + step] * part).reshape(height, -1), part.T)
    return grams.reshape(-1, size, size)


def _extremes(basis: Basis, theta: Array, threshold: float, block: Block) -> Array:
    """For each pair of classes, the cross-products of rows of one that all but rule out the other."""
    weighted = block.weighted(_probabilities(_predictors(block, theta))[0])
    weighted[weighted >= threshold] = 0
    pairs = combinations(range(len(weighted)), 2)
    weights = [weighted[j] * (block.y == k) + weighted[k] * (block.y == j) for j, k in pairs]
    return _grams(basis.view(block), np.array(weights))


def _margins(block: Block, change: Array) -> Array:
    """A row's own class must gain on every other."""
    every = np.column_stack([np.zeros(block.n), change])
    return every[np.arange(block.n), block.y.astype(np.intp), None] - every
