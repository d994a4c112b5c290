"""Solve for one λ after another on a fixed set of columns, each from the ones before."""

import math
from typing import NamedTuple

import numpy as np

from inferreg.models.penalised.active_set import QuadraticModel, rounding
from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.problems import Problem
from inferreg.records import Array

_AIM = 5e-9
"""The miss of the optimality conditions, as a share of λr, at which Newton's method stops."""

_MOST_STEPS = 300

TRAIL = 4
"""How many of the latest solutions are kept, to forecast the next."""


class Iterate(NamedTuple):
    """Coefficients at some λ, with their scores. Least squares leaves the deviance as NaN."""

    lam: float
    theta: Array
    score: Array
    deviance: float = np.nan

    def at(self, columns: Array) -> "Iterate":
        return Iterate(self.lam, self.theta[columns], self.score[columns], self.deviance)


def forecast(trail: list[Iterate], lam: float) -> tuple[Array, Array]:
    """The coefficients and scores at `lam`, along the line through the last two points.

    The lasso's path is straight between the places where a coefficient meets zero.
    """
    last = trail[-1]
    if len(trail) < 2 or not lam < last.lam < trail[-2].lam:
        return last.theta, last.score
    before = trail[-2]
    ahead = min((last.lam - lam) / (before.lam - last.lam), 10)
    theta = last.theta + ahead * (last.theta - before.theta)
    return theta, last.score + ahead * (last.score - before.score)


def _likely_signs(trail: list[Iterate], lam: float, l1: Array) -> Array:
    (theta, score), last = forecast(trail, lam), trail[-1].theta
    signs = np.sign(last)
    entering = ((np.abs(score) > l1) & (last == 0)).nonzero()[0]
    if len(entering) > 4 and len(entering) > (most := 4 + np.count_nonzero(last) // 3):
        entering = entering[
            np.argsort(l1[entering] / np.abs(score[entering]), kind="stable")[:most]
        ]
    signs[theta * last < 0] = 0
    signs[entering] = np.sign(score[entering])
    return signs


class Steps:
    """A problem under a penalty, with the `system` that solves with its Hessian."""

    def __init__(self, problem: Problem, penalty: Penalty, theta: Array) -> None:
        self.problem, self.penalty = problem, penalty
        self._renew(theta)

    def _renew(self, theta: Array) -> None:
        self.system = self.problem.system(theta, self.penalty.squared)

    def solve(self, lam: float, trail: list[Iterate]) -> Iterate:
        """The minimum at `lam`. The `trail` holds the latest solutions, nearest last."""
        raise NotImplementedError

    def walk(self, lams: Array, trail: list[Iterate]) -> list[Iterate]:
        """The minimum at each of `lams` in turn."""
        points: list[Iterate] = []
        for lam in lams.tolist():
            points.append(self.solve(lam, [*trail, *points[-TRAIL:]][-TRAIL:]))
        return points


def steps_for(problem: Problem, penalty: Penalty, theta: Array) -> Steps:
    """The method that suits the problem, with its Hessian at θ."""
    return (LinearSteps if problem.linear else NewtonSteps)(problem, penalty, theta)


class LinearSteps(Steps):
    """Least squares, which is its own quadratic model."""

    def solve(self, lam: float, trail: list[Iterate]) -> Iterate:
        l1 = self.penalty.l1(lam)
        quadratic = QuadraticModel(self.system, self.problem.products_with_y, l1, lam)
        return Iterate(lam, *quadratic.minimise(_likely_signs(trail, lam, l1)))


class NewtonSteps(Steps):
    """Proximal Newton steps that keep one Hessian H for as long as it serves.

    The quadratic model at θ has the linear term c = score + Hθ, and the solution is the θ that
    minimises its own model. That fixed point in c is extrapolated along the path, and approached
    with Anderson's acceleration, which makes up for an old H. Every θ is the exact minimum of
    some model, so its zeros are exact.
    """

    _tired = False
    """Whether the Hessian was slow at the last λ, and is to be renewed."""

    def solve(self, lam: float, trail: list[Iterate]) -> Iterate:
        best, l1 = trail[-1], self.penalty.l1(lam)
        signs, linear = _likely_signs(trail, lam, l1), self._first_model(lam, trail)
        # The wider the Hessian, the more steps it is worth taking before it is made anew.
        patience = 4 + sum(len(l1) > width for width in (150, 200, 400))
        history: list[tuple[Array, Array]] = []
        lowest, last_miss, fresh = self._objective(lam, best), np.inf, False
        # Near the minimum, the objective changes by less than its own rounding error.
        slack = 1e-11 * abs(lowest) + 1e-14 * (self.system.norms @ np.abs(best.theta)) ** 2
        for _ in range(_MOST_STEPS):
            theta, modelled = QuadraticModel(self.system, linear, l1, lam).minimise(signs)
            point, ceiling = self._point(lam, theta), lowest + slack
            value = self._objective(lam, point)
            if astray := not value <= ceiling:
                point = self._shorten(lam, best, theta, ceiling) if fresh else best
                value = self._objective(lam, point)
            best, lowest, signs, miss = point, value, np.sign(point.theta), self._miss(lam, point)
            slow = miss > last_miss / 2
            if miss <= 1 or (fresh and slow and self._miss(lam, point, 1e3) <= 1):
                break
            if fresh := astray or slow or self._tired or len(history) >= patience:
                self._renew(point.theta)
                linear, history, self._tired = self._model(point), [], False
            else:
                gap = point.score - modelled
                history.append(
                    (linear + gap, gap * self.system.used / (self.system.norms + 1e-300))
                )
                linear = _accelerated(history)
            last_miss = miss
        self._tired = len(history) >= patience - 1
        return best._replace(lam=lam)

    def _miss(self, lam: float, point: Iterate, noisier: float = 1.0) -> float:
        """The largest miss of the optimality conditions, in multiples of what is allowed."""
        norms = self.system.norms
        noise = rounding(norms, point.theta) + 1e-15 * abs(point.deviance) ** 0.5 * norms + 1e-300
        aim = _AIM * max(self.penalty.l1_ratio, 0.2)
        allowed = aim * lam / 2 * self.penalty.scales + noisier * noise
        return float((self.penalty.misses(lam, point.theta, point.score) / allowed).max())

    def _point(self, lam: float, theta: Array) -> Iterate:
        deviance, score = self.problem.evaluate(theta)
        return Iterate(lam, theta, score, deviance)

    def _objective(self, lam: float, point: Iterate) -> float:
        return float(point.deviance + lam * self.penalty.size(point.theta))

    def _model(self, point: Iterate) -> Array:
        return point.score + self.system.times(point.theta)

    def _first_model(self, lam: float, trail: list[Iterate]) -> Array:
        """The linear term, along a polynomial in λ through the last points."""
        lams = np.array([*(point.lam for point in trail), lam])
        if (lams[1:] >= lams[:-1]).any():
            return self._model(trail[-1])
        places = (lams[:-1] - lam).tolist()
        weights = np.array([math.prod(b / (b - a) for b in places if b != a) for a in places])
        if not np.abs(weights).sum() < 50:
            return self._model(trail[-1])
        theta, score = weights @ [p.theta for p in trail], weights @ [p.score for p in trail]
        return self._model(Iterate(lam, theta, score))

    def _shorten(self, lam: float, start: Iterate, end: Array, ceiling: float) -> Iterate:
        """Halve a Newton step until it goes downhill."""
        for _ in range(50):
            end = (start.theta + end) / 2
            point = self._point(lam, end)
            if self._objective(lam, point) <= ceiling:
                return point
        return start


def _accelerated(history: list[tuple[Array, Array]]) -> Array:
    """The mixture of the models' linear terms whose gaps come nearest to cancelling."""
    if len(history) == 1:
        return history[0][0]
    terms, gaps = (np.array(part) for part in zip(*history, strict=True))
    products = gaps @ gaps.T
    products.flat[:: len(gaps) + 1] = products.diagonal() * (1 + 1e-10) + 1e-200
    shares = np.linalg.solve(products, np.ones(len(gaps)))
    return shares / shares.sum() @ terms
