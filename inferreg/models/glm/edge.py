"""The maximum of a likelihood that may hold some means at a limit of their range.

Under a link such as the binomial's log or the Poisson's identity, the means are valid only within
linear inequalities in θ, one for each row. Each Newton step then solves a quadratic programme,
which holds only the rows that have been seen to bind.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from inferreg.core.newton import (
    TOLERANCE,
    NotConverged,
    OutOfRange,
    Point,
    Solution,
    descend,
    inverse_root,
    minimise,
)
from inferreg.core.separation import deepest, finite_minimum, squares_along
from inferreg.data.block import Block
from inferreg.errors import FitError, count
from inferreg.families.glm import Edge
from inferreg.models.glm.objective import Deviance, predictor
from inferreg.progress import progress
from inferreg.records import Array

_CLEARANCE = 1e-10
"""How far inside the edge a row is held, as a share of a typical row's distance from it."""

_FLAT = 1e-5
"""Information below this, in a roughly orthonormal basis, is none."""

_PLAIN_STEPS, _MOST_CUTS = 10, 100


class _Walls(NamedTuple):
    """The inequalities `normals`·θ ≥ `floors`. A `firm` one is the edge itself.

    A row whose loss is infinite at the edge has a wall that only keeps one step well short of it.
    """

    normals: Array
    floors: Array
    firm: Array

    def at(self, chosen: Array) -> "_Walls":
        return _Walls(*(each[chosen] for each in self))

    def imply(self, normal: Array, floor: float) -> bool:
        return bool(((self.normals == normal).all(axis=1) & (self.floors >= floor)).any())


def valid_minimum(
    objective: Deviance, theta: Array, maxiter: int, guess: Point | None
) -> tuple[Solution, int]:
    """`finite_minimum` among valid means, and the number of rows that it holds on the edge."""
    if not objective.family.edges:
        return finite_minimum(objective, theta, maxiter, guess), 0
    region, search = Region(objective), objective.search()
    if search.wide:
        search.refuse_groups()
    with suppress(NotConverged):
        found = minimise(objective, theta, min(maxiter, _PLAIN_STEPS), guess=guess)
        if not found.point.extreme and not region.on_edge(found.theta):
            return found, 0
    try:
        theta, _, iterations = region.minimise(theta, maxiter)
    except NotConverged:
        search.refuse()
        raise
    if not (on_edge := region.on_edge(theta)):
        return finite_minimum(objective, theta, maxiter), 0
    point = objective.at(theta, False)
    root = region.root(theta, point.information)
    return Solution(theta, point, root, np.zeros_like(theta), iterations), on_edge


@dataclass(frozen=True, eq=False)
class Region:
    """The coefficients that give valid means, for a deviance whose family has `edges`."""

    objective: Deviance

    @cached_property
    def _clearance(self) -> float:
        family, response = self.objective.family, self.objective.response
        typical = family.link(response.mean if response.mean > 0 else response.mean_square**0.5)
        return _CLEARANCE * max(float(abs(typical - edge.predictor)) for edge in family.edges)

    def on_edge(self, theta: Array) -> int:
        """The number of rows whose mean is at a limit."""
        return self._contact(theta, np.zeros((len(theta), 0)))[0]

    def _contact(self, theta: Array, directions: Array) -> tuple[int, Array]:
        """That number, and those rows' cross-products along some directions."""
        arguments = self.objective.family.edges, 3 * self._clearance, theta, directions
        return self.objective.rows.reduce(partial(_contact, *arguments))

    def refit(self, theta: Array, free: Array) -> tuple[Array, Point]:
        """The minimum along the `free` directions from any θ, and the Lagrangian there."""
        return self.minimise(theta, 50, free)[:2]

    def minimise(
        self, theta: Array, maxiter: int, free: Array | None = None
    ) -> tuple[Array, Point, int]:
        """The best θ, the Lagrangian there, and the steps taken."""
        objective, directions = self.objective, self.objective.directions
        free = np.eye(directions.shape[1]) if free is None else free
        walls = _Walls(np.zeros((0, len(theta))), np.zeros(0), np.zeros(0, dtype=bool))
        theta = theta + self._step(theta, directions @ free, np.zeros(free.shape[1]), walls)[0]
        point, previous = objective.at(theta, False), math.inf
        if not math.isfinite(point.value):
            raise NotConverged("The starting values give means outside the family's range.")
        for iteration in progress(iter(range(maxiter + 1)), "Newton steps on the edge"):
            # The deviance may be flat or concave across a wall. Curvature added there changes no
            # step that stays on the wall.
            across = _unit_rows(walls.normals @ directions)
            information = _positive(point.information + across.T @ across)
            if (root := inverse_root(free.T @ information @ free)) is None:
                break
            turn = free @ root
            step, walls, pressures = self._step(theta, directions @ turn, point.score @ turn, walls)
            score = point.score + pressures @ walls.normals @ directions
            decrement, unit = float(np.square(score @ turn).sum()), objective.unit(point)
            if decrement <= TOLERANCE**1.5 * unit or previous <= decrement <= 1e-9 * unit:
                return theta, point._replace(score=score, information=information), iteration
            # Moving a row back to its clearance costs a little deviance.
            slack = 1e-7 * unit + 1e-13 * point.value + 4 * self._clearance * pressures.sum()
            found = descend(objective, theta, step, point.value + slack)
            if found is None:
                break
            theta, point, expected = found
            point = objective.at(theta, False) if expected else point
            walls, previous = walls.at(walls.firm), decrement
        raise NotConverged(
            f"The fit did not converge in {count(iteration, 'step')}. Raise maxiter, "
            "or use a link with no edge: the logit for probabilities, and otherwise the log."
        )

    def _step(
        self, theta: Array, root: Array, effects: Array, walls: _Walls
    ) -> tuple[Array, _Walls, Array]:
        """The valid step `root`·x with x nearest to `effects`; its walls and their multipliers."""
        family, most = self.objective.family, 2 * len(effects) + 20
        for _ in range(_MOST_CUTS):
            normals = walls.normals @ root
            pressures = _multipliers(
                normals, walls.floors - walls.normals @ theta - normals @ effects
            )
            step = root @ (effects + pressures @ normals)
            breaches = partial(_breaches, family.edges, self._clearance, theta, step, most)
            fresh = self.objective.rows.reduce(breaches, partial(deepest, most))[1]
            found = _Walls(fresh[:, 2:], fresh[:, 1], fresh[:, 0] > 0)
            # Rounding in a long step can breach a known wall. The line search mends that.
            if not len(fresh) or walls.imply(found.normals[0], found.floors[0]):
                return step, walls.at(pressures > 0), pressures[pressures > 0]
            walls = _Walls(*map(np.concatenate, zip(walls, found, strict=True)))
        raise NotConverged("No step was found that keeps every mean in the family's range.")

    def root(self, theta: Array, information: Array) -> Array:
        """The root of the inverse of the observed information, at a maximum on the edge.

        The expected information is infinite there. Along a direction that only the edge settles,
        such as the mean of a group of zeros, the variance is zero, as p(1 − p)/n is at p = 0.
        """
        directions = self.objective.directions
        values, vectors = np.linalg.eigh(information)
        flat = values < _FLAT
        held = np.linalg.eigvalsh(self._contact(theta, directions @ vectors[:, flat])[1])
        if (
            held <= 1e-12 * self.objective.rows.reduce(partial(squares_along, directions[:, 0]))
        ).any():
            self.objective.search().refuse()
            raise FitError(
                "The likelihood is flat along the edge of the means' range, so the estimate is not "
                "unique. Use fewer terms, or a link that has no edge."
            )
        return directions @ vectors / np.sqrt(np.where(flat, 1e16, values))


def _unit_rows(matrix: Array) -> Array:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)


def _positive(information: Array) -> Array:
    """The matrix with its eigenvalues made positive."""
    values, vectors = np.linalg.eigh(information)
    return (vectors * np.maximum(np.abs(values), _FLAT)) @ vectors.T


def _multipliers(normals: Array, floors: Array) -> Array:
    """λ ≥ 0 such that x = λ·`normals` is the shortest with `normals`·x ≥ `floors`.

    This is Lawson and Hanson's reduction of a least-distance problem to non-negative least squares.
    """
    from scipy.optimize import nnls

    if not (floors > 0).any():
        return np.zeros(len(floors))
    lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-100)
    size = (floors / lengths).max()
    system = np.vstack([normals.T, floors / size]) / lengths
    weights, miss = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(floors))
    if miss < 1e-7:
        raise OutOfRange("No coefficients keep every mean in the family's range.")
    return weights * size / lengths / (1 - system[-1] @ weights)


def _contact(
    edges: tuple[Edge, ...], distance: float, theta: Array, directions: Array, block: Block
) -> tuple[int, Array]:
    eta = predictor(block, theta)
    rows = np.flatnonzero(np.min([edge.distance(eta) for edge in edges], axis=0) < distance)
    moves = block.take(rows).dot(directions)
    return len(rows), moves.T @ moves


def _breaches(
    edges: tuple[Edge, ...], clearance: float, theta: Array, step: Array, most: int, block: Block
) -> tuple[Array, Array]:
    """The deepest breaches by a step, and for each a row of `firm`, its floor and its normal."""
    eta, change, found = predictor(block, theta), block.dot(step), []
    for edge in edges:
        firm = edge.allows(block.y) | (block.row_weights == 0)
        now, left = edge.distance(eta), edge.distance(eta + change)
        room = np.maximum(np.abs(now) * ~firm / 10, clearance)
        rows = np.flatnonzero((left < room / 2) & ((left < now) | (left <= 0)))
        depths, rows = deepest(most, ((left - room)[rows], rows))
        floors = room[rows] - edge.distance(0 if block.offset is None else block.offset[rows])
        normals = edge.inward * block.take(rows).matrix()
        found.append((depths, np.column_stack([firm[rows], floors, normals])))
    return deepest(most, *found)
