"""Newton's method on a deviance, for any model whose likelihood is a sum over rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from inferreg.core.condense import condensable, condensed, products_along
from inferreg.core.factorise import invert_upper
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.formula.coding import Coding
from inferreg.progress import progress
from inferreg.records import Array

TOLERANCE = 1e-14
"""The decrement, in mean deviances, at which to stop: θ is then 1e-7 standard errors off."""

_MOST_HALVINGS = 40
_PATIENCE = 5
_FEWEST_BFGS_STEPS, _MOST_BFGS_STEPS = 3, 20


class NotConverged(FitError):
    """Newton's method stopped short of the optimum."""


class OutOfRange(NotConverged):
    """No coefficients that a restriction allows keep every mean valid."""


class Point(NamedTuple):
    """An objective at some θ.

    Attributes
    ----------
    value
        The deviance with any penalty; infinite outside the domain.
    score, information
        Minus half its gradient, and half its Hessian, along the objective's `directions`.
    pearson, extreme
        Pearson's χ², and the number of rows that are fitted all but perfectly.
    """

    value: float
    score: Array
    information: Array
    pearson: float = math.nan
    extreme: int = 0


class Objective(Protocol):
    """What `minimise` needs of a model."""

    @property
    def directions(self) -> Array:
        """Columns that span the moves of θ, roughly orthonormal under the information."""

    def at(self, theta: Array, safe: bool) -> Point:
        """The objective at θ: with the expected information if `safe`, or else the observed."""

    def slope(self, theta: Array) -> tuple[float, Array]:
        """The value and the score alone."""

    @property
    def bfgs_steps(self) -> int:
        """How many calls of `slope` are worth making to spare one of `at`."""

    def unit(self, point: Point) -> float:
        """The deviance of a typical row, which makes tolerances relative."""


class Solution(NamedTuple):
    """The optimum. `root` is B with BBᵀ the inverse information; `step` is what θ last moved by."""

    theta: Array
    point: Point
    root: Array
    step: Array
    iterations: int


@dataclass(frozen=True, eq=False)
class Basis:
    """A `root` that makes the design's columns roughly orthonormal.

    Cross-products are taken of the design and then rotated, unless that would lose digits: an
    `ill_conditioned` basis rotates the rows first.
    """

    root: Array
    ill_conditioned: bool = False

    def view(self, block: Block) -> "Block | Rotated":
        """The block whose products `vector` and `matrix` expect."""
        if not self.ill_conditioned:
            return block
        return Rotated(self.root, block) if condensable(block) else rotated(self.root, block)

    def vector(self, product: Array) -> Array:
        return product if self.ill_conditioned else product @ self.root

    def matrix(self, gram: Array) -> Array:
        return gram if self.ill_conditioned else self.root.T @ gram @ self.root


class Rotated(NamedTuple):
    """The products of Z·`directions`, for a block whose dummies it would be slow to expand."""

    directions: Array
    block: Block

    def tdot(self, vector: Array) -> Array:
        """Rotating Zᵀv would add new rounding errors at each step, so that none settled."""
        if vector.ndim == 2:
            return np.column_stack([self.tdot(column) for column in vector.T])
        few = condensed(
            self.block.with_(y=vector, y_shift=0.0, offset=None).reweighted(np.ones(len(vector)))
        )
        return np.dot(few.target, few.dot(self.directions))

    def gram(self, weights: Array) -> Array:
        """As `Block.gram`, with a target of zeros."""
        return np.pad(products_along(self.block, weights, self.directions, self.directions), (0, 1))


def rotated(directions: Array, block: Block) -> Block:
    """The block with the design Z·`directions`."""
    size = directions.shape[1]
    return block.with_(
        coding=Coding.of_matrix(range(size)),
        values=[block.dot(directions).T],
        shift=np.zeros(size),
    )


def inverse_root(information: Array) -> Array | None:
    """U with UUᵀ the inverse of a matrix; None unless that is positive definite."""
    try:
        return invert_upper(np.linalg.cholesky(information).T)
    except np.linalg.LinAlgError:
        return None


def minimise(
    objective: Objective,
    theta: Array,
    maxiter: int = 100,
    tolerance: float = TOLERANCE,
    free: Array | None = None,
    when_slow: Callable[[Array, int], None] | None = None,
    guess: Point | None = None,
) -> Solution:
    """Newton steps from θ, halved until they descend, until the decrement gᵀH⁻¹g is negligible.

    Steps use the observed information, which converges quadratically. The expected one takes
    over where the observed is indefinite, and near the edge of the domain, which it repels.

    Parameters
    ----------
    free
        Columns, in terms of the objective's directions, that confine the moves.
    when_slow
        Given each step and its number, once there have been as many as most fits take.
    guess
        The objective at θ with a rough information, such as a sample's, for the first steps.
    """
    point = guess or objective.at(theta, False)
    safe, previous, edge = False, math.inf, False
    if not math.isfinite(point.value):
        raise NotConverged("The starting values give means outside the family's range.")
    for iteration in progress(iter(range(maxiter + 1)), "Newton steps"):
        score, root = _factorised(point, free)
        if root is None and not safe:
            point, safe = objective.at(theta, True), True
            score, root = _factorised(point, free)
        if root is None:
            break
        turn = root if free is None else free @ root
        effects = score @ root
        step = objective.directions @ (turn @ effects)
        decrement, unit = float(effects @ effects), objective.unit(point)
        # Once steps are tiny and no longer shrink, only rounding error is left.
        settled = decrement <= tolerance * unit or 0.5 * previous < decrement <= 1e-9 * unit
        guessed = point is guess
        if settled and not safe and not guessed:
            return Solution(theta + step, point, objective.directions @ turn, step, iteration)
        if iteration >= _PATIENCE and when_slow:
            when_slow(step, iteration)
        if iteration == maxiter:
            break
        value, slack = point.value, 1e-7 * unit + 1e-13 * point.value
        # On a narrow design, a guess is better replaced than improved. And from within 1e-6, the
        # next Newton step is the last.
        bfgs_steps = (
            0 if guessed and objective.bfgs_steps <= _FEWEST_BFGS_STEPS else objective.bfgs_steps
        )
        if bfgs_steps and not safe and decrement > 1e-6 * unit:
            theta, value, step = _bfgs(
                objective, theta, value, turn, effects, bfgs_steps, tolerance * unit, slack
            )
        found = descend(objective, theta, step, value + slack)
        if found is None:
            break
        theta, point, safe = found
        previous, edge = decrement, safe or (edge and decrement < 1e-3 * unit)
    raise NotConverged(_failure(iteration, maxiter, edge))


def _factorised(point: Point, free: Array | None) -> tuple[Array, Array | None]:
    if free is None:
        return point.score, inverse_root(point.information)
    return point.score @ free, inverse_root(free.T @ point.information @ free)


def _bfgs(
    objective: Objective,
    theta: Array,
    value: float,
    turn: Array,
    score: Array,
    bfgs_steps: int,
    goal: float,
    slack: float,
) -> tuple[Array, float, Array]:
    """Quasi-Newton (BFGS) steps, for as long as each gains much: θ, its value and the next step.

    They work along the directions times `turn`, where the last information is the identity.
    """
    move, decrement, updates = score, float(score @ score), list[tuple[Array, Array]]()

    def inverse(vector: Array) -> Array:
        return sum((a * (b @ vector) + b * (a @ vector) for a, b in updates), vector)

    step = objective.directions @ (turn @ move)
    for _ in range(bfgs_steps):
        reached, slope = objective.slope(theta + step)
        if not reached <= value + slack:
            return theta, value, step / 2
        theta, value = theta + step, reached
        change, score = score - slope @ turn, slope @ turn
        if (curvature := change @ move) > 0:
            pull = inverse(change)
            half = move * (curvature + change @ pull) / curvature / 2 - pull
            updates.append((half, move / curvature))
        move = inverse(score)
        step = objective.directions @ (turn @ move)
        previous, decrement = decrement, float(score @ move)
        if decrement > previous / 5 or decrement * decrement <= goal * previous / 10:
            break
    return theta, value, step


def bfgs_steps_for(rows: Rows, basis: Basis, predictors: int = 1) -> int:
    """`Objective.bfgs_steps` for a sum over rows. On few rows the cost is Python's, and none pays."""
    width = len(rows.coding.dense_columns) * predictors
    if rows.coding.sparse_pieces and (len(rows.shift) * predictors) ** 3 > 1e6 + 300 * rows.n:
        return _MOST_BFGS_STEPS
    if basis.ill_conditioned or rows.n * width < 200_000:
        return 0
    return min(max(width // 8, _FEWEST_BFGS_STEPS), _MOST_BFGS_STEPS)


def descend(
    objective: Objective, theta: Array, step: Array, ceiling: float
) -> tuple[Array, Point, bool] | None:
    """The first shortened step to end below `ceiling`, and whether a longer one left the domain."""
    outside = False
    for halving in range(_MOST_HALVINGS):
        point = objective.at(theta + step, outside)
        if point.value <= ceiling:
            return theta + step, point, outside
        outside = outside or point.value == math.inf
        step = step / (2 if halving < 4 else 16)
    return None


def _failure(iteration: int, maxiter: int, edge: bool) -> str:
    opening = f"The fit did not converge in {count(iteration, 'step')}."
    if edge:
        return (
            f"{opening} The likelihood seems greatest where some means are on the edge of their "
            "range. Use a link with no edge: the logit for probabilities, and otherwise the log."
        )
    if iteration == maxiter:
        return f"{opening} Raise maxiter, or simplify the model."
    return f"{opening} The likelihood is flat: try start_params, another link or fewer terms."
