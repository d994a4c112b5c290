"""Solve for falling values of λ on a fixed set of columns, each run from the ones before."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.pivoting import Guess, Pivoting
from inferreg.models.penalised.problems import Problem
from inferreg.models.penalised.systems import RootSystem, System
from inferreg.records import Array

TRAIL = 7
"""How many of the latest solutions are kept, to forecast the next."""

_LONGEST_RUN = 16
_SPAN = 0.24
"""The most values of λ that are solved together, and the least ratio of the last to the first."""


class Iterate(NamedTuple):
    """Coefficients at some λ, with their scores; or rows of them, at several.

    Least squares leaves the deviance as NaN.
    """

    lam: Any
    theta: Array
    score: Array
    deviance: Any = np.nan

    def at(self, columns: Array) -> "Iterate":
        return Iterate(self.lam, self.theta[columns], self.score[columns], self.deviance)


def runs(lams: Array, longest: int = _LONGEST_RUN, span: float = _SPAN) -> Iterator[Array]:
    """Falling values of λ, in runs of neighbours."""
    while lams.size:
        length = np.count_nonzero(lams[:longest] >= span * lams[0])
        yield lams[:length]
        lams = lams[length:]


def forecast(trail: list[Iterate], lams: Array, degree: int = 1) -> tuple[Array, Array]:
    """Rows of coefficients and of scores at `lams`, along a polynomial through the `trail`.

    The lasso's path is smooth between the places where a coefficient meets zero. A longer reach
    takes points that are further apart, which evens out those kinks.
    """
    gap = max(min(len(lams) // 2, (len(trail) - 1) // max(degree, 1)), 1)
    points = trail[::-gap][: degree + 1]
    places = [float(point.lam) for point in points]
    if not all(a < b for a, b in pairwise([float(lams[0]), *places, math.inf])) and degree:
        return forecast(trail, lams, 0)
    weights = np.array(
        [
            [math.prod((b - lam) / (b - a) for b in places if b != a) for a in places]
            for lam in lams.tolist()
        ]
    )
    if sum(map(abs, weights[-1].tolist())) > 50:
        return forecast(trail, lams, degree - 1)
    return np.dot(weights, [p.theta for p in points]), np.dot(weights, [p.score for p in points])


def likely_signs(trail: list[Iterate], lams: Array, l1: Array) -> Array:
    """A guess at the coefficients' signs, with a row for each λ."""
    (thetas, scores), last = forecast(trail, lams), trail[-1].theta
    signs = np.sign(last) * (thetas * last >= 0)
    entering, most = (np.abs(scores) > l1) & (last == 0), 4 + np.count_nonzero(last) // 3
    for i in range(len(lams)) if np.count_nonzero(entering) > most else ():
        at = entering[i].nonzero()[0]
        entering[i, at[np.argsort(l1[i, at] / np.abs(scores[i, at]), kind="stable")[most:]]] = False
    return np.where(entering, np.sign(scores), signs)


class Steps:
    """A problem under a penalty, with the `system` that solves with its Hessian, once made."""

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem, self.penalty = problem, penalty
        self.system: System | None = None

    def runs(self, lams: Array) -> list[Array]:
        """The values of λ that are to share a system. Only a `RootSystem` can be shared."""
        shared = self.problem.method(self.penalty.squared) is RootSystem
        return list(runs(lams, _LONGEST_RUN if shared else 1))

    def walk(self, lams: Array, trail: list[Iterate]) -> list[Iterate]:
        """The minimum at each of `lams`. The `trail` holds the latest solutions, nearest last."""
        raise NotImplementedError


class LinearSteps(Steps):
    """Least squares, which is its own quadratic model."""

    def walk(self, lams: Array, trail: list[Iterate]) -> list[Iterate]:
        system = self.system or self.problem.system(trail[-1].theta, self.penalty.squared)
        self.system, points = system, list(trail)
        # A ridge part gives each λ its own system, and a large one is as quick to update as to share.
        for run in runs(lams, 1 if system.ridged or len(system.used) > 150 else _LONGEST_RUN):
            l1 = self.penalty.l1(run[:, None])
            linear = np.broadcast_to(self.problem.products_with_y, l1.shape)
            guess = Guess.of(likely_signs(points[-2:], run, l1))
            _, thetas, products = Pivoting(system, run[0]).minimise(linear, l1, guess)
            points += map(Iterate, run.tolist(), thetas, linear - products)
        return points[len(trail) :]
