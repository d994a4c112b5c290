"""Solve for one λ after another on a fixed set of columns, each from the ones before."""

from typing import NamedTuple

import numpy as np

from inferreg.records import Array
from inferreg.solvers.shrinkage.active_set import Quadratic, rounding
from inferreg.solvers.shrinkage.penalty import Penalty
from inferreg.solvers.shrinkage.problems import Problem

_AIM = 2e-9
"""The miss of the optimality conditions, as a share of λ, at which Newton's method stops."""

_MOST_STEPS = 300
_PATIENCE = 6
LIN=True
DEPTH=3


class Point(NamedTuple):
    """Coefficients at some λ, with their scores. Least squares leaves the deviance as NaN."""

    lam: float
    theta: Array
    score: Array
    deviance: float = np.nan

    def at(self, columns: Array) -> "Point":
        return Point(self.lam, self.theta[columns], self.score[columns], self.deviance)


def forecast(trail: list[Point], lam: float) -> tuple[Array, Array]:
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


def _likely_signs(trail: list[Point], lam: float, l1: Array) -> Array:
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

    def solve(self, lam: float, trail: list[Point]) -> Point:
        """The minimum at `lam`. The `trail` holds the latest solutions, nearest last."""
        raise NotImplementedError

    def walk(self, lams: Array, trail: list[Point]) -> list[Point]:
        """The minimum at each of `lams` in turn."""
        points: list[Point] = []
        for lam in lams.tolist():
            points.append(self.solve(lam, [*trail, *points[-DEPTH:]][-DEPTH:]))
        return points


def steps_for(problem: Problem, penalty: Penalty, theta: Array) -> Steps:
    """The method that suits the problem, with its Hessian at θ."""
    return (LinearSteps if problem.linear else NewtonSteps)(problem, penalty, theta)


class LinearSteps(Steps):
    """Least squares, which is its own quadratic model."""

    def solve(self, lam: float, trail: list[Point]) -> Point:
        l1 = self.penalty.l1(lam)
        quadratic = Quadratic(self.system, self.problem.products_with_y, l1, lam)
        return Point(lam, *quadratic.minimise(_likely_signs(trail, lam, l1)))


class NewtonSteps(Steps):
    """Proximal Newton steps that keep one Hessian H for as long as it serves.

    The quadratic model at θ has the linear term c = score + Hθ, and the solution is the θ that
    minimises its own model. That fixed point in c is extrapolated along the path, and approached
    with Anderson's acceleration, which makes up for an old H. Every θ is the exact minimum of
    some model, so its zeros are exact.
    """

    _age = 0

    def solve(self, lam: float, trail: list[Point]) -> Point:
        penalty, best = self.penalty, trail[-1]
        l1, lowest = penalty.l1(lam), self._objective(lam, best)
        signs, linear = _likely_signs(trail, lam, l1), self._first_model(lam, trail)
        aim, history, fresh, last_miss = _AIM * lam / 2 * penalty.scales, [], False, np.inf
        for _ in range(_MOST_STEPS):
            theta, modelled = Quadratic(self.system, linear, l1, lam).minimise(signs)
            point = self._point(lam, theta)
            value, ceiling = self._objective(lam, point), lowest + 1e-11 * (abs(lowest) + 1e-3)
            astray = not value <= ceiling
            if astray:
                point = self._shorten(lam, best, theta, ceiling) if fresh else best
                value = self._objective(lam, point)
            best, lowest, signs, norms = point, value, np.sign(point.theta), self.system.norms
            allowed = (
                aim + rounding(norms, point.theta) + 1e-15 * abs(point.deviance) ** 0.5 * norms
            )
            miss = (penalty.misses(lam, point.theta, point.score) / (allowed + 1e-300)).max()
            if miss <= 1 or (fresh and miss < 1e3 and miss > last_miss / 2):
                break
            fresh = astray or miss > last_miss / 2 or self._age + len(history) >= _PATIENCE
            if fresh:
                self._renew(point.theta)
                linear, history, self._age = self._model(point), [], 0
            else:
                gap = point.score - modelled
                history.append((linear + gap, gap * self.system.used / (norms + 1e-300)))
                linear = _accelerated(history)
            last_miss = miss
        # A Hessian that was slow here is renewed at the start of the next λ.
        self._age = _PATIENCE if len(history) >= _PATIENCE - 1 else 0
        return best._replace(lam=lam)

    def _point(self, lam: float, theta: Array) -> Point:
        deviance, score = self.problem.evaluate(theta)
        return Point(lam, theta, score, deviance)

    def _objective(self, lam: float, point: Point) -> float:
        return float(point.deviance + lam * self.penalty.size(point.theta))

    def _model(self, point: Point) -> Array:
        return point.score + self.system.times(point.theta)

    def _first_model(self, lam: float, trail: list[Point]) -> Array:
        """The linear term, along a polynomial in log λ through the last points."""
        lams = np.array([*(point.lam for point in trail), lam])
        if not lam or (lams[1:] >= lams[:-1]).any():
            return self._model(trail[-1])
        places = (lams[:-1] - lam).tolist() if LIN else np.log(lams[:-1] / lam).tolist()
        weights = np.array([np.prod([b / (b - a) for b in places if b != a]) for a in places])
        if not np.abs(weights).sum() < 50:
            return self._model(trail[-1])
        theta, score = weights @ [p.theta for p in trail], weights @ [p.score for p in trail]
        return self._model(Point(lam, theta, score))

    def _shorten(self, lam: float, start: Point, end: Array, ceiling: float) -> Point:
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
