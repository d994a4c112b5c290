"""The multinomial logit. θ holds a run of p coefficients for each class but the first."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from inferreg.core.fit import Coordinates, Fit
from inferreg.core.newton import Basis, Point, Solution, glides_for
from inferreg.core.separation import EXTREME, Search, finite_minimum
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.formula.variable import Variable
from inferreg.limits import require_memory
from inferreg.models.glm.pilot import pilot_rows
from inferreg.models.glm.start import Columns, piloted, settles_rank, weighted_columns
from inferreg.parallel import one_blas_thread
from inferreg.records import Array, record

_STACKED_NUMBERS = 100_000
_MOST_STACKED = 32


@record("multinomial-fit")
class MultinomialFit(Fit):
    """A multinomial logit's fit. Predictors and means have a column for each class.

    Attributes
    ----------
    columns
        The design's own rank and basis, as a fit with one predictor and no effects.
    totals
        The weight of each class.
    constant, careful, deviance, iterations
        As in `GLMFit`.
    """

    columns: Fit
    totals: Array
    constant: Array | None
    careful: bool
    deviance: float
    iterations: int

    def predictor(self, block: Block, theta: Array | None = None) -> Array:
        """The log odds of each class but the first, against the first."""
        return _predictors(block, self.theta if theta is None else theta).T

    def mean(self, predictor: Array) -> Array:
        """The probabilities of all classes."""
        return _probabilities(predictor.T)[0].T

    def residuals(self, block: Block) -> Array:
        """1 for a row's own class and 0 for the others, less the probabilities."""
        return _residuals(block.y, _probabilities(self.predictor(block).T)[0]).T

    def loss(self, block: Block) -> Array:
        """−2 log of the probability of each row's own class."""
        return _losses(block.y, *_probabilities(self.predictor(block).T)[1:])

    def scores(self, block: Block) -> tuple[Array, Array]:
        """As for any fit, but with zeros for leverage, of which a row here has a whole matrix."""
        residuals = self.residuals(block).T[1:] * (1 if block.weights is None else block.weights)
        scores = (residuals[:, None] * block.matrix().T).reshape(-1, block.n)
        return np.dot(self.root.T, scores).T, np.zeros(block.n)

    def estimable(self, contrasts: Array) -> Array:
        """As for any fit; rows of the design itself are taken too."""
        runs = contrasts.reshape(-1, len(self.columns.theta))
        each = self.columns.estimable(runs).reshape(
            len(contrasts), contrasts.shape[1] // len(runs.T)
        )
        return np.logical_and.reduce(each, axis=1)

    def objective(self, rows: Rows) -> "ClassDeviance":
        """The deviance, for refits under restrictions."""
        basis = Basis(self.columns.root, self.careful)
        return ClassDeviance(rows, self.totals, basis, self.columns.aliased)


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
    def glides(self) -> int:
        return glides_for(self.rows, self.basis, len(self.totals) - 1)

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
    classes: int,
    start: Array | None = None,
    maxiter: int = 100,
    variables: tuple[Variable, ...] = (),
) -> MultinomialFit:
    """Maximise the likelihood of a response whose values are 0 to `classes` − 1.

    The design's `variables` serve to name the groups that lack a class.
    """
    size, runs = len(rows.shift), classes - 1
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
    design = Fit(one, blank, np.zeros(size), columns.basis.root, columns.null, 1.0, nobs, 0)
    return MultinomialFit(
        coordinates=coordinates,
        params=coordinates.to_user(theta) + np.tile(blank, runs),
        theta=theta,
        root=root,
        null=_for_each(runs, columns.null),
        dispersion=1.0,
        nobs=nobs,
        df_resid=nobs - root.shape[1],
        columns=replace(design, df_resid=nobs - design.rank),
        totals=totals,
        constant=columns.constant,
        careful=columns.basis.careful,
        deviance=point.value,
        iterations=iterations,
    )


def _start(rows: Rows, sizes: Array, totals: Array, given: Array | None) -> tuple[Columns, Array]:
    """The design's rank, and θ: as given, from a sample, or from the classes' shares."""
    odds, found = np.log(totals[1:] / totals[0]), None
    pilot = None if given is not None else pilot_rows(rows, sizes, len(odds))
    if pilot is not None:
        rough, weights = (
            weighted_columns(pilot),
            pilot.reduce(partial(_class_sizes, len(totals)))[1],
        )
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
    nobs = block.n if block.counts is None else block.counts.sum()
    return np.bincount(codes, None, classes), np.bincount(codes, block.weights, classes) * 1.0, nobs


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


def _own(y: Array) -> Array:
    """Where each row's own class is in a flattened array with a row for each class."""
    return y.astype(np.intp) * len(y) + np.arange(len(y))


def _losses(y: Array, logs: Array, total: Array) -> Array:
    return 2 * (np.log(total) - logs.take(_own(y)))


def _residuals(y: Array, shares: Array) -> Array:
    # The others' sum keeps its digits where the own class's probability rounds to 1.
    residuals, own = -shares, _own(y)
    residuals.put(own, 0)
    residuals.put(own, -residuals.sum(axis=0))
    return residuals


def _terms(theta: Array, block: Block) -> tuple[float, Array, Array]:
    """The weighted deviance and residuals, and the probabilities."""
    shares, logs, total = _probabilities(_predictors(block, theta))
    losses, residuals = _losses(block.y, logs, total), _residuals(block.y, shares)[1:]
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
    weighted, view = shares if block.weights is None else shares * block.weights, basis.view(block)
    totals = np.array([value, weighted.min() < threshold])
    score = view.tdot(residuals.T).T
    pairs = combinations(range(len(shares)), 2)
    return totals, score, _grams(view, np.array([weighted[j] * shares[k] for j, k in pairs]))


def _grams(block: Block, weights: Array) -> Array:
    """ZᵀWZ for each row of `weights`."""
    size = len(block.shift)
    if block.coding.sparse_pieces or size > _MOST_STACKED:
        return np.array([block.gram(each)[:-1, :-1] for each in weights])
    # Narrow products leave BLAS idle, so those of all the weightings are taken as one.
    columns, height = block.matrix().T, len(weights) * size
    grams, step = np.zeros((height, size)), max(_STACKED_NUMBERS // height, 64)
    for start in range(0, block.n, step):
        part = columns[:, start : start + step]
        grams += np.dot((weights[:, None, start : start + step] * part).reshape(height, -1), part.T)
    return grams.reshape(-1, size, size)


def _extremes(basis: Basis, theta: Array, threshold: float, block: Block) -> Array:
    """For each pair of classes, the cross-products of rows of one that all but rule out the other."""
    weighted = _probabilities(_predictors(block, theta))[0]
    weighted *= 1 if block.weights is None else block.weights
    weighted[weighted >= threshold] = 0
    pairs = combinations(range(len(weighted)), 2)
    weights = [weighted[j] * (block.y == k) + weighted[k] * (block.y == j) for j, k in pairs]
    return _grams(basis.view(block), np.array(weights))


def _margins(block: Block, change: Array) -> Array:
    """A row's own class must gain on every other."""
    every = np.column_stack([np.zeros(block.n), change])
    return every[np.arange(block.n), block.y.astype(np.intp), None] - every
