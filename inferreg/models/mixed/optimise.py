"""Newton's method over covariance matrices, which may be singular.

A covariance is ΛΛᵀ with Λ free, so a variance of zero is an ordinary stationary point. Steps are
triangular in the covariance's own eigenvectors, largest first. A point that is best among those
steps is then best among all nearby covariances, which is not so for a fixed Cholesky factor.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from inferreg.errors import DataError, FitError, listing
from inferreg.models.mixed.factors import RandomFactor, block_diagonal, terms_of
from inferreg.records import Array

_NEGLIGIBLE = 1e-5
"""A standard deviation below this, in units of one group's standard error, is zero."""

_NEAR, _SETTLED = 1e-5, 1e-13
"""Newton decrements: where rounding may hide a fall in the deviance, and where one step is left."""

_SHALLOW = 0.4
"""A standard error, in a chart's coordinates, from which there may be other minima."""

_FLAT = 1e-6
_FORWARD, _CENTRAL = 1e-5, 1e-4
_MOST_ROUNDS, _MOST_STEPS = 100, 12


class Position(NamedTuple):
    """The `root` Λ, and any `free` parameters, in which the deviance's curvature is about 2I."""

    root: Array
    free: Array = np.zeros(0)


class Value(NamedTuple):
    """A deviance and its `gradient`, with any `workings` that are worth having at the minimum.

    The slopes of the array `watched` are found there too.
    """

    deviance: float
    gradient: Position
    watched: Array = np.zeros(0)
    workings: Any = None


Criterion = Callable[[Position], Value]


class Space(NamedTuple):
    """The `spans` of Λ's blocks, and a `basis` in which an average group has information I."""

    spans: list[slice]
    basis: Array

    @classmethod
    def of(cls, factors: Sequence[RandomFactor], grams: Sequence[Array]) -> Self:
        """Given the mean cross-products of each factor's groups."""
        gram, spans, blocks = block_diagonal(grams), [], []
        for factor, span in terms_of(factors):
            own = gram[span, span]
            scales = np.sqrt(np.where(own.diagonal() > 0, own.diagonal(), 1))
            values, vectors = np.linalg.eigh(own / np.outer(scales, scales))
            if not values[0] > 1e-12:
                raise DataError(
                    f"The columns of the random effects of {factor.name}, {listing(factor.names)}, "
                    "are collinear or zero on the rows used. Remove one of them."
                )
            spans.append(span)
            blocks.append(vectors / np.sqrt(values) / scales[:, None])
        return cls(spans, block_diagonal(blocks))

    def ranks(self, root: Array) -> tuple[int, ...]:
        """That of each block of a root from `local_minimum`."""
        return tuple(int(root[span, span].any(axis=0).sum()) for span in self.spans)


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinates about an `origin`: multiples of some `directions` in Λ, then the free ones."""

    criterion: Criterion
    origin: Position
    directions: Array

    @classmethod
    def about(cls, criterion: Criterion, space: Space, at: Position, snap: bool = False) -> Self:
        """A unit step changes a standard deviation by its own size, or by one standard error."""
        whitened, root = np.linalg.solve(space.basis, at.root), np.zeros(at.root.shape)
        directions = []
        for span in space.spans:
            vectors, sizes, _ = np.linalg.svd(whitened[span, span])
            axes = space.basis[span, span] @ vectors
            root[span, span] = axes * np.where(snap & (sizes < _NEGLIGIBLE), 0, sizes)
            for i, size in enumerate(sizes):
                for j in range(i + 1):
                    directions.append(np.zeros(root.shape))
                    directions[-1][span, span.start + j] = axes[:, i] * np.hypot(size, 1)
        return cls(
            criterion, Position(root, at.free), np.reshape(directions, (len(directions), -1))
        )

    @property
    def size(self) -> int:
        return len(self.directions) + len(self.origin.free)

    def position(self, x: Array) -> Position:
        (root, free), k = self.origin, len(self.directions)
        return Position(root + (x[:k] @ self.directions).reshape(root.shape), free + x[k:])

    def at(self, x: Array) -> tuple[float, Array, Value]:
        """The deviance, its gradient in these coordinates, and all that the criterion gave."""
        try:
            value = self.criterion(self.position(x))
        except np.linalg.LinAlgError:
            return np.inf, np.full(len(x), np.nan), Value(np.inf, self.origin)
        root, free = value.gradient
        return value.deviance, np.concatenate([self.directions @ root.ravel(), free]), value

    def rough_hessian(self, gradient: Array) -> Array:
        """From forward differences in Λ alone."""
        hessian, k = 2 * np.eye(self.size), len(self.directions)
        steps = _FORWARD * np.eye(self.size)[:k]
        hessian[:k] = [(self.at(step)[1] - gradient) / _FORWARD for step in steps]
        hessian[k:, :k] = hessian[:k, k:].T
        return (hessian + hessian.T) / 2

    def derivatives(self) -> tuple[Array, Array]:
        """The Hessian and the slopes of what is watched, from central differences."""

        def moving(x: Array) -> Array:
            _, gradient, value = self.at(x)
            if not np.isfinite(value.deviance):
                raise unbounded()
            return np.append(gradient, value.watched)

        steps = _CENTRAL * np.eye(self.size)
        slopes = np.array([moving(step) - moving(-step) for step in steps]) / (2 * _CENTRAL)
        hessian = slopes[:, : self.size]
        return (hessian + hessian.T) / 2, slopes[:, self.size :]


class Eigensystem(NamedTuple):
    """The eigenvalues of a Hessian whose diagonal is scaled to at most 1, and their axes."""

    values: Array
    axes: Array

    @classmethod
    def of(cls, hessian: Array) -> Self:
        if not np.isfinite(hessian).all():
            raise unbounded()
        scales = np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1))
        values, vectors = np.linalg.eigh(hessian / np.outer(scales, scales))
        return cls(values, vectors / scales[:, None])

    @property
    def flat(self) -> bool:
        """Whether some combination of the parameters leaves the deviance as it is."""
        return bool(self.values[0] < _FLAT)

    @property
    def cov_factor(self) -> Array:
        """S such that SSᵀ is the covariance of the coordinates, apart from flat directions."""
        curved = self.values >= _FLAT
        return self.axes[:, curved] * np.sqrt(2 / self.values[curved])

    def inverse(self) -> Array:
        """A positive definite inverse, for steps that go downhill."""
        return self.axes / np.maximum(np.abs(self.values), _FLAT) @ self.axes.T


class Minimum(NamedTuple):
    """A `chart` about the best position; and there, the derivatives of `Chart.derivatives`."""

    chart: Chart
    deviance: float
    curvature: Eigensystem
    slopes: Array
    workings: Any


def local_minimum(
    criterion: Criterion, space: Space, start: Position, known: Minimum | None = None
) -> Minimum:
    """The minimum downhill from a start, checked to second order unless it is the one `known`."""
    position, settled = start, False
    for _ in range(_MOST_ROUNDS):
        chart = Chart.about(criterion, space, position, snap=settled)
        deviance, gradient, value = chart.at(np.zeros(chart.size))
        if known and -1e-8 < deviance - known.deviance < _NEAR:
            return known
        if not settled:
            curvature = Eigensystem.of(chart.rough_hessian(gradient))
        else:
            hessian, slopes = chart.derivatives()
            curvature = Eigensystem.of(hessian)
        if (escaped := _escape(chart, curvature, deviance, gradient)) is not None:
            position, settled = chart.position(escaped), False
        elif settled and gradient @ curvature.inverse() @ gradient < _NEAR:
            return Minimum(chart, deviance, curvature, slopes, value.workings)
        else:
            rough = known is not None and deviance > known.deviance
            x, settled = _descend(chart, curvature.inverse(), deviance, gradient, rough)
            position = chart.position(x)
    raise unbounded()


def best_minimum(criterion: Criterion, space: Space, start: Position, restarts: int) -> Minimum:
    """The minimum downhill from a start; or, if that is shallow, the best from several.

    With few groups the likelihood can have a peak at zero and another away from it. At most
    so many `restarts` look for those.
    """
    best = local_minimum(criterion, space, start)
    k = len(best.chart.directions)
    if not restarts or (np.linalg.svdvals(best.curvature.cov_factor[:k]) < _SHALLOW).all():
        return best
    widths = [span.stop - span.start for span in space.spans]
    alone: Any = np.repeat(np.eye(len(widths)), widths, axis=1) if len(widths) > 1 else []
    for sizes in [0.1, 30, *(0.1 + 5 * each for each in alone), 2][:restarts]:
        with suppress(FitError):
            start = best.chart.origin._replace(root=space.basis * sizes)
            other = local_minimum(criterion, space, start, best)
            if other.deviance < best.deviance - 1e-8:
                best = local_minimum(criterion, space, other.chart.origin)
    return best


def unbounded() -> FitError:
    """The error for a deviance that keeps falling."""
    return FitError(
        "The likelihood has no maximum: a variance grows without limit, as when the random effects "
        "fit the response exactly. Check that the response varies within the groups, or use fewer "
        "random terms."
    )


def _escape(chart: Chart, curvature: Eigensystem, deviance: float, gradient: Array) -> Array | None:
    """A step off a saddle, such as a variance of zero that should be positive."""
    axis = curvature.axes[:, 0] * np.copysign(1, -gradient @ curvature.axes[:, 0])
    if curvature.values[0] > -_FLAT or gradient @ curvature.inverse() @ gradient > 0.1:
        return None
    for step in np.outer([1, 0.25, 0.05, 0.01], axis):
        if chart.at(step)[0] < deviance - 1e-9 - 1e-14 * abs(deviance):
            return step
    return None


def _descend(
    chart: Chart, inverse: Array, deviance: float, gradient: Array, rough: bool
) -> tuple[Array, bool]:
    """BFGS steps while the chart holds good. Gives the coordinates, and whether they are best."""
    x, k, last = np.zeros(chart.size), len(chart.directions), np.inf
    for _ in range(_MOST_STEPS + len(chart.origin.free)):
        step = -inverse @ gradient
        decrement = -gradient @ step
        if decrement < (_NEAR / 10 if rough else _SETTLED) or last <= decrement < _NEAR**2:
            return x + step * (decrement < last), True
        step /= max(1, np.abs(step[:k]).max())
        for _ in range(20):
            value, slope, _ = chart.at(x + step)
            if value <= deviance + 0.1 * gradient @ step + _NEAR * (decrement < _NEAR):
                break
            step /= 3
        else:
            break
        change = slope - gradient
        x, deviance, gradient, last = x + step, value, slope, decrement
        if np.abs(x[:k]).max() > 0.7:
            return x, False
        if (curvature := change @ step) > 0:
            turn = np.eye(len(x)) - np.outer(step, change) / curvature
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / curvature
    return x, decrement < _NEAR
