"""Newton's method on a GLM's coefficients and absorbed effects together.

A point is one vector: θ, and then the effects. Factorising the information takes a pass that costs
several times as much as one for the score, so between factorisations the steps are L-BFGS ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.core.absorption.factors import Factors
from inferreg.core.absorption.sweeping import Swept
from inferreg.core.newton import NotConverged
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.families.glm import Family
from inferreg.models.glm.objective import squared_pearson, weighted_terms
from inferreg.progress import progress
from inferreg.records import Array

_MOST_BFGS_STEPS, _MOST_HALVINGS = 16, 40
_MANY_ROWS = 100_000
_LONGEST_NEWTON, _LONGEST_BFGS = 5.0, 2.0
"""The deviance barely notices a light level, which a longer step could throw far off."""

_SETTLED = 1e-4
"""After a Newton step that moves no predictor by more than this, about its square is left."""

_EXACT = 1e-7
"""A direction separates if no row moves the wrong way by more than this share of the furthest."""


class Separated(Exception):
    """The deviance falls for ever along a `direction`, in which the furthest row moves by 1."""

    def __init__(self, direction: Array) -> None:
        self.direction = direction


class Position(NamedTuple):
    """A point, with the deviance and the score there."""

    point: Array
    deviance: float
    score: Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a worker needs to find the rows' terms at a point."""

    factors: Factors
    family: Family

    def change(self, step: Array, block: Block) -> Array:
        """How a step moves each row's linear predictor."""
        size = len(block.shift)
        return block.dot(step[:size]) + self.factors.total(step[size:], block)

    def __call__(self, point: Array, block: Block) -> Array:
        eta = self.change(point, block)
        eta = eta if block.offset is None else eta + block.offset
        # A dropped row's levels may have no effects, which must not make its mean invalid.
        if block.weights is not None and self.family.domain != (-math.inf, math.inf):
            return np.where(block.weights > 0, eta, self.family.link(np.array(0.5)))
        return eta

    def sums(self, values: Array, block: Block) -> tuple[Any, ...]:
        """Zᵀ and Dᵀ times some values."""
        return block.tdot(values), self.factors.sums(values[None], block)

    def slope(self, point: Array, block: Block) -> tuple[float, tuple[Any, ...]]:
        """The deviance and the score's parts."""
        eta = self(point, block)
        if not self.family.admits(eta):
            return math.inf, self.sums(np.zeros(block.n), block)
        with np.errstate(all="ignore"):
            terms = weighted_terms(self.family, block, eta)
            return terms.deviance.sum(), self.sums(terms.score, block)

    def weighted(self, point: Array, observed: bool, block: Block) -> Block:
        """The block under the weights of the information."""
        information = self.family.terms(block.y, self(point, block), observed).information
        if observed and (information * block.row_weights).min() < 0:
            raise FitError(
                "Some rows have negative observed information, under which effects cannot be "
                "absorbed. Use information='expected'."
            )
        information = np.maximum(information, 1e-200)
        return block.reweighted(
            information if block.weights is None else information * block.weights
        )

    def misfit(self, point: Array, block: Block) -> Array:
        """The deviance and Pearson's χ²."""
        terms = weighted_terms(self.family, block, self(point, block))
        return np.array([terms.deviance.sum(), squared_pearson(terms).sum()])

    def gains(self, step: Array, block: Block) -> tuple[Array, Array]:
        """Each row's move, and that in the way in which it can run off and fit ever better."""
        change = self.change(step, block)
        change = change if block.weights is None else change * (block.weights > 0)
        return change, change * self.family.escape(block.y)

    def furthest(self, step: Array, block: Block) -> Array:
        """The largest move of a row that runs off, and the largest other move."""
        change, gain = self.gains(step, block)
        return np.array([gain.max(), (np.abs(change) * (gain <= 0)).max()])

    def staying(self, step: Array, least: float, block: Block) -> Block:
        """The moves, as a response, of the rows that do not run off by `least`."""
        change, gain = self.gains(step, block)
        weights = (gain < least) * (block.row_weights > 0) * 1.0
        return block.with_(y=change, offset=None).reweighted(weights)


@dataclass(frozen=True, eq=False)
class AbsorbedDeviance:
    """The deviance of rows that were centred by `shift`. A change of `unit` in a predictor is large."""

    rows: Rows
    predictor: Predictor
    shift: Array
    unit: float
    observed: bool

    @property
    def _tolerance(self) -> float:
        """The weighted mean change in the predictors at which the information is taken as final."""
        return self.unit * (1e-10 if self.rows.n < _MANY_ROWS else 1e-7)

    def joined(self, sums: tuple[Any, ...]) -> Array:
        """One vector from what `Predictor.sums` gave."""
        return np.append(sums[0], self.predictor.factors.joined(sums[1]))

    def swept(self, rows: Rows, slow: bool = False) -> Swept:
        """The equations of these rows under other weights."""
        return Swept.of(rows, self.predictor.factors, self.shift, slow=slow)

    def at(self, point: Array) -> Position:
        """The position there, whose deviance is not finite if any mean is invalid."""
        deviance, sums = self.rows.reduce(partial(self.predictor.slope, point))
        return Position(point, deviance, self.joined(sums))

    def minimise(
        self, start: Callable[[], tuple[Position, Swept]], maxiter: int
    ) -> tuple[Array, Swept, int]:
        """The minimum, the information there and the steps taken, from a rough information."""
        here, swept = start()
        aliased, last = swept.solved.aliased, math.inf
        step = self._newton_step(swept, here.score)
        other = np.abs(step[len(self.shift) :]).max()
        for iteration in progress(range(1, maxiter + 1), "Newton steps"):
            step *= min(1.0, _LONGEST_NEWTON * self.unit / max(other, 1e-300))
            here = self._descend(here, swept, step)
            weighted = partial(self.predictor.weighted, here.point, self.observed)
            slow = swept.system.slow
            del swept  # Two sets of equations can take as much memory as the data.
            swept = self.swept(self.rows.mapped(weighted), slow)
            if (swept.solved.aliased != aliased).any():
                raise NotConverged(
                    "The information became singular, as when a term predicts the response "
                    "perfectly within groups. Use fewer terms."
                )
            step = self._newton_step(swept, here.score)
            size, (run, other) = _size(swept, here, step), self._furthest(step)
            stalled = last / 2 < size < 1e-7 * self.unit
            if max(run, other) < _SETTLED * self.unit and (size < self._tolerance or stalled):
                return here.point + step, swept, iteration
            if run > 0.02 * self.unit and other < 0.05 * run:
                self._check_separation(step, run, other)
            last = size
        raise NotConverged(
            f"The fit did not converge in {count(maxiter, 'step')}. Raise maxiter; if a mean is at "
            "the edge of its range, write '+ C(firm)' for '| firm', or use the log or logit link."
        )

    def _furthest(self, step: Array) -> Array:
        return self.rows.reduce(partial(self.predictor.furthest, step), np.maximum)

    def _newton_step(self, swept: Swept, score: Array) -> Array:
        """An iterative solution needs only a few digits, since later steps correct it."""
        masses = swept.system.matrix.diagonal
        squares = np.sum(score[-len(masses) :] ** 2 / np.where(masses > 0, masses, np.inf))
        return swept.solve(score, max(1e16 * squares, swept.weight * self.unit**2))

    def _descend(self, here: Position, swept: Swept, step: Array) -> Position:
        """L-BFGS steps from the information in `swept`, for as long as they converge quickly."""
        pairs: list[tuple[Array, Array]] = []
        sizes, width = [_size(swept, here, step)], len(self.shift)
        for _ in range(_MOST_BFGS_STEPS):
            there = self._along(here, step, sizes[-1] < 1e-5 * self.unit)
            move, fall = there.point - here.point, here.score - there.score
            here = there
            if not np.dot(move, fall) > 0:
                break
            pairs.append((move, fall))
            score, shares = here.score, []
            for move, fall in reversed(pairs):
                shares.append(np.dot(move, score) / np.dot(move, fall))
                score = score - shares[-1] * fall
            step = self._newton_step(swept, score)
            for (move, fall), share in zip(pairs, reversed(shares), strict=True):
                step += (share - np.dot(fall, step) / np.dot(move, fall)) * move
            sizes.append(_size(swept, here, step))
            longest = np.abs(step[width:]).max() / self.unit
            if longest > _LONGEST_BFGS or (
                longest < _SETTLED / 3 and sizes[-1] < self._tolerance / 2
            ):
                break
            if len(sizes) > 2 and self._stale(swept, sizes[-1], sizes[-3]):
                break
        return here

    def _stale(self, swept: Swept, size: float, earlier: float) -> bool:
        """Whether to factorise anew, after two steps took their size down from `earlier`."""
        if size > earlier / (6 if swept.system.direct else 2.5):
            return True
        # One factor's equations cost only a few passes, and from nearby they leave two steps.
        near = swept.factors.n_plain == 1 and 0 < size < 3e-3 * self.unit
        return near and size * (size / earlier) ** (3 + len(self.shift) / 4) > self._tolerance

    def _along(self, here: Position, step: Array, tiny: bool) -> Position:
        """The step, halved until the deviance falls. Rounding can hide the fall of a `tiny` one."""
        for _ in range(_MOST_HALVINGS):
            there = self.at(here.point + step)
            if there.deviance <= here.deviance + (1e-9 * abs(here.deviance) if tiny else 0.0):
                return there
            if tiny and math.isfinite(there.deviance) and np.abs(step).max() < _SETTLED * self.unit:
                return there
            step = step / 2
        return here

    def _check_separation(self, step: Array, run: float, other: float) -> None:
        """Take from the step all that moves the rows that stay. If any still run off, that proves it."""
        if other > _EXACT * run:
            least = max(10 * other, 1e-3 * run)
            rest = self.swept(self.rows.mapped(partial(self.predictor.staying, step, least)))
            step, before = step - np.append(rest.solved.solution, rest.effects), run
            run, other = self._furthest(step)
            if other > _EXACT * run or run < before / 10:
                return
        raise Separated(step / run)


def _size(swept: Swept, here: Position, step: Array) -> float:
    """The root mean square of the step's change in the predictors, under the information."""
    return math.sqrt(abs(np.dot(here.score, step)) / swept.weight)
