"""The maximum of a multi-index likelihood, which may lie on the boundary of its parameters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inferreg.core.newton import NotConverged, Objective, Point, inverse_root, minimise
from inferreg.data.rows import MemoryRows
from inferreg.models.multi_index.objective import MultiIndex, positive
from inferreg.models.multi_index.separation import refuse_separation
from inferreg.records import Array

FLAT = 1e-6
"""The information below which a direction is flat: a predictor's standard error is then 1,000."""

_TOLERANCE = 1e-11
_WILDEST_LOG = 60.0
_PILOT_ROWS = 6_000


@dataclass(frozen=True, eq=False)
class _Restrained:
    """A model at a mean weight of 1, with its positive parameters as logs, and safe steps.

    Where the likelihood is not concave, a long step can land on the plateau of a boundary and
    stay there. A ridge in proportion to the score bounds the step, and vanishes at the optimum.
    """

    model: MultiIndex

    bfgs_steps = 0

    @property
    def directions(self) -> Array:
        return self.model.directions

    @cached_property
    def _logs(self) -> list[int]:
        return list(self.model.density.positive)

    def logged(self, theta: Array) -> Array:
        theta = theta.copy()
        theta[self._logs] = np.log(np.maximum(theta[self._logs], np.exp(-_WILDEST_LOG)))
        return theta

    def natural(self, theta: Array) -> Array:
        theta = theta.copy()
        theta[self._logs] = np.exp(np.clip(theta[self._logs], -_WILDEST_LOG, _WILDEST_LOG))
        return theta

    def at(self, theta: Array, safe: bool) -> Point:
        natural = self.natural(theta)
        if (point := self.model.at(natural, False)).value == np.inf:
            return point
        unit = self.model.unit(point)
        value, score, information = point.value / unit, point.score / unit, point.information / unit
        if not self.model.density.concave:
            scales = relative(self.model, natural)
            score, information = score * scales, information * scales * scales[:, None]
            information[self._logs, self._logs] -= score[self._logs]
            lengths = np.maximum(np.linalg.norm(self.directions, axis=1), 1e-300)
            reach = 2 + np.abs(theta / lengths).max(initial=0) / 2
            information = positive(information) + np.diag(np.abs(score) / reach)
        return Point(value, score, positive(information))

    def slope(self, theta: Array) -> tuple[float, Array]:
        return self.at(theta, False)[:2]

    def unit(self, point: Point) -> float:
        return 1.0


def relative(model: MultiIndex, theta: Array) -> Array:
    """A scale for each direction: its own size for a positive parameter, and otherwise 1."""
    scales, logs = np.ones(model.directions.shape[1]), list(model.density.positive)
    scales[logs] = np.where(theta[logs] > 0, theta[logs], 1)
    return scales


def flat_directions(information: Array, threshold: float = FLAT) -> Array:
    """Orthonormal columns along which the information is below a threshold."""
    root = inverse_root(positive(information) + threshold * np.eye(len(information)))
    if root is None:
        return np.eye(len(information))
    values, vectors = np.linalg.eigh(threshold * root @ root.T)
    return vectors[:, values > 0.5]


def finite_optimum(
    objective: Objective, theta: Array, maxiter: int, nobs: int, refuse: Callable[[], None]
) -> tuple[Array, int]:
    """The best θ and the steps taken. `refuse` looks for separation, if the information hints at it."""
    try:
        solution = minimise(objective, theta, maxiter, _TOLERANCE)
    except NotConverged:
        refuse()
        raise
    if not flat_directions(solution.point.information, FLAT + 1e-8 * nobs).size:
        return solution.theta, solution.iterations
    refuse()
    with suppress(NotConverged):
        closer = minimise(objective, solution.theta, maxiter, 1e-15)
        return closer.theta, solution.iterations + closer.iterations
    return solution.theta, solution.iterations


def maximise(model: MultiIndex, start: Array | None, maxiter: int) -> tuple[Array, int]:
    """The best θ and the steps taken; an error if the rows are separated."""
    objective = _Restrained(model)
    theta = _piloted(objective) if start is None else objective.logged(start)
    theta, steps = finite_optimum(
        objective, theta, maxiter, model.nobs, lambda: refuse_separation(model)
    )
    return objective.natural(theta), steps


def least_deviance(model: MultiIndex) -> float:
    """The infimum of the deviance, whether or not it is reached; NaN if it is not found."""
    objective = _Restrained(model)
    with suppress(NotConverged):
        point = minimise(objective, _piloted(objective), 200, _TOLERANCE).point
        return point.value * model.unit(point)
    return np.nan


def _piloted(objective: _Restrained) -> Array:
    """A start; with many rows, the fit to a sample if that determines every parameter well."""
    model = objective.model
    theta = objective.logged(model.start())
    size = max(_PILOT_ROWS, 100 * len(theta))
    if model.rows.n > 8 * size:
        sample = _Restrained(replace(model, rows=MemoryRows(model.rows.sample(size)).cached()))
        with suppress(NotConverged):
            found = minimise(sample, theta, 25, 0.1)
            if not flat_directions(found.point.information, 10.0).size:
                # A row that the sample missed can be fitted wildly.
                growth = model.rows.n / size
                if objective.at(found.theta, False).value < 1.5 * growth * found.point.value:
                    return found.theta
    return theta
