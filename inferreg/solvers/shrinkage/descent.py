"""Follow the solution as λ falls, and verify every point of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import FitError
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.solvers.shrinkage.penalty import Penalty
from inferreg.solvers.shrinkage.problems import Columns, Problem
from inferreg.solvers.shrinkage.steps import LinearSteps, NewtonSteps, Point, forecast
from inferreg.solvers.shrinkage.systems import RootSystem

TOLERANCE = 1e-8
"""The largest miss of the optimality conditions, as a share of λ, that rounding does not excuse."""

_WIDEST_STEP = 0.7
_BATCH = 6
_MARGIN = 0.85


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
        self._columns = np.zeros(0, dtype=np.intp)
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

    def solve(self, lams: Array, label: str = "Following the path") -> Solutions:
        """The solutions at `lams`, which must be in falling order."""
        thetas = np.zeros((len(lams), len(self.null.theta)))
        deviances, violations = np.full(len(lams), self.null.deviance), np.zeros(len(lams))
        first = int(np.count_nonzero(lams >= self.lam_max)) if self.pull else len(lams)
        thetas[:first] = self.null.theta
        route, wanted = self._route(lams[first:])
        with one_blas_thread():
            walk = self._screened if isinstance(self.problem, Columns) else self._unscreened
            for place, found in zip(wanted, progress(walk(route), label, len(route)), strict=True):
                if place >= 0:
                    at = first + place
                    columns, thetas[at, columns], deviances[at], violations[at] = found
        return Solutions(lams, thetas, deviances, violations)

    def _route(self, lams: Array) -> tuple[Array, list[int]]:
        """`lams` with stepping stones across wide gaps, and each one's place in `lams` or −1."""
        route, places, last = [], [], self._trail[-1].lam
        for place, lam in enumerate(lams.tolist()):
            while last < np.inf and last * _WIDEST_STEP > (lam or 1e-4 * self.lam_max):
                last *= _WIDEST_STEP if last > 1e-4 * self.lam_max else _WIDEST_STEP**4
                if last > 1.01 * lam:
                    route.append(last)
                    places.append(-1)
            route.append(last := lam)
            places.append(place)
        return np.array(route), places

    def _unscreened(self, lams: Array) -> Iterator[tuple[Any, Array, float, float]]:
        if self._steps is None and len(lams):
            system = self.problem.system(self.null.theta, self.penalty.squared)
            self._steps = _steps(self.problem, self.penalty, system)
        for begin in range(0, len(lams), batch := 25 if self.problem.linear else 1):
            points = _walk(self._steps, lams[begin : begin + batch], self._trail)
            self._trail = [*self._trail, *points][-3:]
            at, thetas, scores, deviances = map(np.array, zip(*points, strict=True))
            if self.problem.linear:
                deviances, scores = self.problem.evaluate(thetas)
            violations = self._verify(slice(None), at, thetas, scores)
            yield from (
                (slice(None), *each) for each in zip(thetas, deviances, violations, strict=True)
            )

    def _screened(self, lams: Array) -> Iterator[tuple[Any, Array, float, float]]:
        """Solve a few λ on the likely columns, and check them on the rest in one product."""
        problem, done, missed = self.problem, 0, None
        assert isinstance(problem, Columns)
        while done < len(lams):
            batch = lams[done : done + _BATCH]
            batch = batch[: max(np.count_nonzero(batch >= 0.65 * batch[0]), 1)]
            self._narrow(self._likely(batch[-1]) if missed is None else missed)
            columns = self._columns
            points = _walk(self._steps, batch, [point.at(columns) for point in self._trail])
            thetas = np.array([point.theta for point in points])
            deviances, row_scores = self._part.row_scores(thetas)
            scores = problem.scores(row_scores)

            urges = np.abs(scores) * self._reach
            urges[:, columns] = 0
            failed = urges.max(axis=1) > batch * (1 + 1e-10)
            good, missed = int(failed.argmax()) if failed.any() else len(batch), None
            if good < len(batch):
                urge = (urges[good:] / np.maximum(batch[good:, None], 1e-300)).max(axis=0)
                missed = _joined(columns, _largest(urge, 0.95, 50 + len(columns) // 2))
            violations = self._verify(columns, batch[:good], thetas[:good], scores[:good, columns])
            for i in range(max(good - 3, 0), good):
                theta = np.zeros(len(self._reach))
                theta[columns] = thetas[i]
                self._trail = [*self._trail[-2:], Point(batch[i], theta, scores[i], deviances[i])]
            yield from ((columns, thetas[i], deviances[i], violations[i]) for i in range(good))
            done += good

    @cached_property
    def _reach(self) -> Array:
        """What turns a score into the λ at which its column would enter."""
        absolute = self.penalty.absolute
        return np.divide(~self.penalty.held, absolute, np.zeros(len(absolute)), where=absolute > 0)

    def _likely(self, lam: float) -> Array:
        """The columns in use, and those that may be by the time that λ is `lam`."""
        if not self.penalty.l1_ratio or not lam:
            return np.flatnonzero(~self.penalty.held)
        needed = self.penalty.free | (self._trail[-1].theta != 0)
        score = np.maximum(np.abs(forecast(self._trail, lam)[1]), np.abs(self._trail[-1].score))
        urge, columns = score * self._reach, needed.nonzero()[0]
        urge[columns] = 0
        return _joined(columns, _largest(urge, _MARGIN * lam, 100 + len(columns)))

    def _narrow(self, columns: Array) -> None:
        """Move to these columns, keeping the products and the factor that are already known."""
        problem, old = self.problem, self._steps and self._steps.system
        assert isinstance(problem, Columns)
        if np.array_equal(columns, self._columns):
            return
        reuse = problem.linear and isinstance(old, RootSystem)
        if reuse:
            wanted = np.zeros(len(self._reach), dtype=bool)
            wanted[columns] = True
            stays = (wanted[self._columns] | old.used).nonzero()[0]
            if len(stays) > 0.85 * len(self._columns):
                stays = np.arange(len(self._columns))
            wanted[self._columns] = False
            columns = np.concatenate([self._columns[stays], wanted.nonzero()[0]])
        penalty, theta = self.penalty.at(columns), self._trail[-1].theta[columns]
        part = problem if len(columns) == len(self._reach) and not reuse else problem.at(columns)
        if reuse and part.method(penalty.squared) is RootSystem:
            system = old.moved(stays, part.cross(len(stays)), penalty.squared)
        else:
            system = part.system(theta, penalty.squared)
        self._columns, self._part, self._steps = columns, part, _steps(part, penalty, system)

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
                raise FitError(
                    f"At lam = {lams[i]:.6g} the optimality conditions are still missed by "
                    f"{violations[i]:.1e} of lam. Use a larger lam, or drop columns that nearly "
                    "repeat others."
                )
        return violations

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(self.problem.moments.squares)


def fit_within(problem: Problem, penalty: Penalty, free: Array, start: Array) -> Point:
    """The fit on the `free` columns alone. Its deviance is infinite if `start` gives no valid mean."""
    theta, penalty = start.copy(), replace(penalty, held=~free, l1_ratio=1.0)
    columns, part = np.arange(len(start)), problem
    if isinstance(problem, Columns):
        columns = free.nonzero()[0]
        part, penalty = problem.at(columns), penalty.at(columns)
    with one_blas_thread():
        deviance, score = part.evaluate(start[columns])
        if free.any() and deviance < np.inf:
            steps = _steps(part, penalty, part.system(start[columns], penalty.squared))
            theta[columns] = steps.solve(0.0, [Point(0.0, start[columns], score, deviance)]).theta
        deviance, score = problem.evaluate(theta)
    return Point(np.inf, theta, score, float(deviance))


def _steps(problem: Problem, penalty: Penalty, system: Any) -> Any:
    return (LinearSteps if problem.linear else NewtonSteps)(problem, penalty, system)


def _walk(steps: Any, lams: Array, trail: list[Point]) -> list[Point]:
    points: list[Point] = []
    for lam in lams.tolist():
        points.append(steps.solve(lam, [*trail, *points[-3:]][-3:]))
    return points


def _largest(values: Array, floor: float, most: int) -> Array:
    """Where the values pass `floor`; or, if that is too many, the `most` largest."""
    at = (values > floor).nonzero()[0]
    if len(at) <= most:
        return at
    # Ties stay together, so that of two duplicates the first is never left out.
    return at[values[at] >= np.partition(values[at], -most)[-most] * (1 - 1e-12)]


def _joined(first: Array, second: Array) -> Array:
    return np.sort(np.concatenate([first, second]))
