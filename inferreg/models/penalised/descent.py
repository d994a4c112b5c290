"""Follow the solution as λ falls, and verify every point of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import FitError
from inferreg.models.penalised.columns import ColumnProblem
from inferreg.models.penalised.newton import steps_for
from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.problems import Problem
from inferreg.models.penalised.screening import Batch, Screen
from inferreg.models.penalised.steps import TRAIL, Iterate, runs
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array, unlocked

TOLERANCE = 1e-8
"""The largest miss of the optimality conditions, as a share of λ, that rounding does not excuse."""

_WIDEST_STEP = 0.7
_FEW_COLUMNS = 16
"""With no more than these, least squares goes straight to each λ in fewer steps than by stages."""


class Solutions(NamedTuple):
    """For each λ: a row of θ, the deviance, and the largest miss of the optimality conditions."""

    lams: Array
    thetas: Array
    deviances: Array
    violations: Array


class Descent:
    """The solutions of one problem. Each call goes on from where the last one ended.

    Parameters
    ----------
    start
        Coefficients inside the family's domain, zero for the penalised columns.
    """

    def __init__(self, problem: Problem, penalty: Penalty, start: Array) -> None:
        self.problem, self.penalty = problem, penalty
        self._steps: Any = None
        self.null = fit_within(problem, penalty, penalty.free, start)
        if not self.null.deviance < np.inf:
            raise FitError(
                "The unpenalised terms alone give no valid mean. Add an intercept, or use "
                "another link."
            )
        shrunk = penalty.shrunk
        pulls = 2 * np.abs(self.null.score[shrunk]) / (penalty.factors * penalty.scales)[shrunk]
        self.pull = float(pulls.max(initial=0))
        """The λ at which the lasso's first coefficient leaves zero."""
        self.lam_max = self.pull / penalty.l1_ratio if penalty.l1_ratio else np.inf
        self._trail = [self.null._replace(lam=self.lam_max)]

    def curvatures(self) -> Array:
        """About the diagonal of H at the start of the path, for centred columns."""
        _, weight, sums, squares = self.problem.moments
        return (
            np.maximum(squares - sums**2 / weight, 1e-14 * squares)
            * self.problem.information(self.null.theta)
            / weight
        )

    def solve(self, lams: Array) -> Solutions:
        """The solutions at `lams`, which must be in falling order."""
        thetas = np.zeros((len(lams), len(self.null.theta)))
        deviances, violations = np.full(len(lams), self.null.deviance), np.zeros(len(lams))
        first = int(np.count_nonzero(lams >= self.lam_max)) if self.pull else len(lams)
        thetas[:first] = self.null.theta
        route, places = self._route(lams[first:])
        with one_blas_thread():
            found = progress(self._follow(route), "Following the path", len(route))
            for place, (columns, theta, deviance, violation) in zip(places, found, strict=True):
                if place >= 0:
                    at = first + place
                    thetas[at, columns], deviances[at], violations[at] = theta, deviance, violation
        return Solutions(lams, thetas, deviances, violations)

    def _follow(self, lams: Array) -> Iterator[tuple[Any, Array, float, float]]:
        """For each λ: some columns, θ on those, the deviance and the violation."""
        if isinstance(self.problem, ColumnProblem):
            self._steps = self._steps or Screen(self.problem, self.penalty)
            batches = self._steps.follow(lams, self._trail)
        else:
            batches = self._unscreened(lams)
        for columns, at, thetas, scores, deviances in batches:
            violations = self._verify(columns, at, thetas, scores)
            for each in zip(thetas, deviances, violations, strict=True):
                yield columns, *each

    def _route(self, lams: Array) -> tuple[Array, list[int]]:
        """`lams` with stepping stones across wide gaps, and each one's place in `lams` or −1."""
        route, places, last = [], [], self._trail[-1].lam
        narrow = self.problem.linear and len(self.null.theta) <= _FEW_COLUMNS
        step = 0 if self.problem.tall or narrow else _WIDEST_STEP
        for place, lam in enumerate(lams.tolist()):
            while last < np.inf and last * step > (lam or 1e-4 * self.lam_max):
                last *= step if last > 1e-4 * self.lam_max else step**4
                if last > 1.01 * lam:
                    route.append(last)
                    places.append(-1)
            route.append(last := lam)
            places.append(place)
        return np.array(route), places

    def _unscreened(self, lams: Array) -> Iterator[Batch]:
        self._steps = self._steps or steps_for(self.problem, self.penalty)
        for run in runs(lams, 128, 0) if self.problem.remote else runs(lams):
            points = self._steps.walk(run, self._trail)
            self._trail[:] = [*self._trail, *points][-TRAIL:]
            at, thetas, scores, deviances = map(np.array, zip(*points, strict=True))
            if self.problem.linear:
                deviances, scores = self.problem.evaluate(thetas)
            yield Batch(slice(None), at, thetas, scores, deviances)

    def violations(self, columns: Any, lams: Array, thetas: Array, scores: Array) -> Array:
        """Each solution's largest miss of the optimality conditions, as a share of λ."""
        penalty = self.penalty.at(columns)
        misses = penalty.misses(lams[:, None], thetas, scores) / penalty.scales
        return 2 * misses.max(axis=1, initial=0) / np.where(lams > 0, lams, self.pull or 1)

    def _verify(self, columns: Any, lams: Array, thetas: Array, scores: Array) -> Array:
        """The `violations`. A solution that misses by more than rounding can explain is refused."""
        violations = self.violations(columns, lams, thetas, scores)
        for i in np.flatnonzero(~(violations <= TOLERANCE)):
            penalty, norms = self.penalty.at(columns), self._norms[columns]
            noise = 1e-11 * norms * (norms @ np.abs(thetas[i]) + self.null.deviance**0.5)
            allowed = TOLERANCE * lams[i] / 2 * penalty.scales + noise
            if not (penalty.misses(lams[i], thetas[i], scores[i]) <= allowed).all():
                remedy = (
                    "a link with no edge, such as the logit or for counts the log: under this one "
                    "a mean can reach the end of its range"
                    if self.problem.family.edges
                    else "drop columns that nearly repeat others"
                )
                raise FitError(
                    f"At lam = {lams[i]:.6g} the optimality conditions are still missed by "
                    f"{violations[i]:.1e} of lam. Use a larger lam, or {remedy}."
                )
        return violations

    @unlocked
    def _norms(self) -> Array:
        """About the roots of H's diagonal."""
        _, weight, _, squares = self.problem.moments
        return np.sqrt(squares * (self.problem.information(self.null.theta) / weight))


def fit_within(problem: Problem, penalty: Penalty, free: Array, start: Array) -> Iterate:
    """The fit on the `free` columns alone. Its deviance is infinite if `start` gives no valid mean."""
    theta, penalty = start.copy(), replace(penalty, held=~free, l1_ratio=1.0)
    columns = np.arange(len(start))
    part: Any = problem
    if isinstance(problem, ColumnProblem):
        columns = free.nonzero()[0]
        part, penalty = problem.at(columns), penalty.at(columns)
    with one_blas_thread():
        deviance, score = part.evaluate(start[columns])
        if free.any() and deviance < np.inf:
            trail = [Iterate(0.0, start[columns], score, deviance)]
            _, theta[columns], score, deviance = steps_for(part, penalty).walk(np.zeros(1), trail)[
                0
            ]
        if isinstance(problem, ColumnProblem):
            deviance, row_score, _ = part.terms(theta[columns])
            score = problem.scores(row_score)
        elif problem.linear:
            deviance, score = problem.evaluate(theta)
    return Iterate(np.inf, theta, score, float(deviance))
