"""Solve a wide problem on the few columns that are likely to matter, and check the rest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from inferreg.models.penalised.columns import ColumnProblem
from inferreg.models.penalised.newton import steps_for
from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.steps import TRAIL, Iterate, Steps, forecast, runs
from inferreg.models.penalised.systems import RootSystem
from inferreg.records import Array

_BATCH = 10
_SPAN = 0.5
"""The most values of λ that share a check if the design is wide, and the least ratio of two."""

_MARGIN = 0.98
"""A column is a candidate if its score is forecast to reach this share of its threshold."""

_NEAR = 0.95
"""When a column is missed, all whose scores reached this share of their thresholds come in."""


class Batch(NamedTuple):
    """Solutions that are zero outside some `columns`: for each λ, θ and the scores on those."""

    columns: Any
    lams: Array
    thetas: Array
    scores: Array
    deviances: Array


class Screen:
    """A working set of columns that moves along the path."""

    def __init__(self, problem: ColumnProblem, penalty: Penalty) -> None:
        self.problem, self.penalty = problem, penalty
        self._columns = np.zeros(0, dtype=np.intp)
        self._steps: Any = None
        absolute = penalty.absolute
        # A score times this is the λ at which its column would enter.
        self._reach = np.divide(
            ~penalty.held, absolute, np.zeros(len(absolute)), where=absolute > 0
        )

    def follow(self, lams: Array, trail: list[Iterate]) -> Iterator[Batch]:
        """Solve a few λ at a time, and again with more columns if any outside should have entered.

        The latest solutions are kept in `trail`, whose scores outside the working set are rough.
        """
        done, missed, size = 0, None, len(self._reach)
        limits = () if self.problem.tall else (_BATCH, _SPAN)
        kept = 2 if self.problem.linear else TRAIL
        while done < len(lams):
            batch = next(runs(lams[done:], *limits))
            likely = self._likely(batch[-1], trail) if missed is None else missed
            steps, part = self._move(likely, trail[-1])
            columns = self._columns
            points = steps.walk(batch, [point.at(columns) for point in trail])
            _, thetas, inside, deviances = map(np.array, zip(*points, strict=True))
            screened = len(columns) < size and self.penalty.l1_ratio and batch[-1]
            if screened or part.linear:
                deviances, row_scores = part.row_scores(thetas)
            good, missed, shares = len(batch), None, np.zeros((len(batch), size), np.float32)
            if screened:
                shares, near, urges = self._outside(row_scores, batch)
                if (failed := (urges > 1 + 1e-10).any(axis=1)).any():
                    good, urge = int(failed.argmax()), urges.max(axis=0)
                    missed = np.append(columns, near[_largest(urge, 0, 50 + len(columns) // 2)])
            for i in range(max(good - kept, 0), good):
                theta, score = np.zeros(size), shares[i] * (batch[i] * self.penalty.absolute)
                theta[columns], score[columns] = thetas[i], inside[i]
                trail[:] = [*trail, Iterate(batch[i], theta, score, deviances[i])][-kept:]
            yield Batch(columns, batch[:good], thetas[:good], inside[:good], deviances[:good])
            done += good

    def _likely(self, lam: float, trail: list[Iterate]) -> Array:
        """The columns in use, and those that may be by the time that λ is `lam`."""
        if not self.penalty.l1_ratio or not lam:
            return np.flatnonzero(~self.penalty.held)
        columns = (self.penalty.free | (trail[-1].theta != 0)).nonzero()[0]
        urge = np.abs(forecast(trail, np.array([lam]))[1][0]) * self._reach
        urge[columns] = 0
        if not self.problem.tall:
            return np.concatenate([columns, _largest(urge, _MARGIN * lam, 100 + len(columns))])
        # Here a spare column costs little, and one that is missed costs a whole run again.
        columns = np.concatenate([columns, (urge > 2 / 3 * _MARGIN * lam).nonzero()[0]])
        return columns if 2 * len(columns) < len(urge) else np.arange(len(urge))

    def _move(self, columns: Array, last: Iterate) -> tuple[Steps, ColumnProblem]:
        """Bring these columns into the working set, keeping what is known of those already there."""
        steps: Any = self._steps
        wanted = np.zeros(len(self._reach), dtype=bool)
        wanted[columns] = True
        idle = ~wanted[self._columns]
        wanted[self._columns] = False
        new = wanted.nonzero()[0]
        if steps is not None and not new.size:
            return steps, steps.problem
        whole = len(columns) == len(self._reach)
        if steps is not None and isinstance(steps.system, RootSystem) and not whole:
            spare = (idle & ~steps.system.used).nonzero()[0]
            at = self._columns[spare]
            spare = spare[np.argsort(np.abs(last.score[at]) * self._reach[at])[: len(new)]]
            places = np.append(np.sort(spare), len(idle) + np.arange(len(new) - len(spare)))
            columns = np.resize(self._columns, max(len(idle), places[-1] + 1))
            columns[places] = new
        else:
            columns, places = np.sort(columns), None
        part, penalty = (
            self.problem if whole else self.problem.at(columns),
            self.penalty.at(columns),
        )
        if places is not None and part.method(penalty.squared) is RootSystem:
            steps.system.exchange(
                places, part.products(places, steps.system.weights), penalty.squared
            )
            steps.problem, steps.penalty = part, penalty
        else:
            steps = steps_for(part, penalty)
        self._columns, self._steps = columns, steps
        return steps, part

    def _outside(self, row_scores: Array, lams: Array) -> tuple[Array, Array, Array]:
        """Rough scores as shares of their thresholds; the columns that come near; their exact ones.

        Reading the design is most of the work, so a large one's copy in single precision is
        read, and only the columns that its error leaves in doubt are done again. The working set
        counts as zero.
        """
        problem, per_lam = self.problem, row_scores / lams[:, None]
        if problem.rough is None or problem.tall:
            shares = problem.scores(per_lam) * self._reach
            shares[:, self._columns] = 0
            near = (np.abs(shares).max(axis=0) > _NEAR).nonzero()[0]
            return shares, near, np.abs(shares[:, near])
        (rough, norms), length = problem.rough, np.linalg.norm(per_lam, axis=1).max() + 1e-150
        units = np.minimum(norms * self._reach * length, 1e30)
        units[self._columns] = 0
        shares = (per_lam / length).astype(np.float32) @ rough.T
        shares *= units.astype(np.float32)
        # No sum of n products of single-precision unit vectors errs by more than this.
        error = 6e-8 * (len(problem.y) + 8) * units
        near = (np.abs(shares).max(axis=0) + error > _NEAR).nonzero()[0]
        return shares, near, np.abs(per_lam @ problem.matrix[near].T) * self._reach[near]


def _largest(values: Array, floor: float, most: int) -> Array:
    """Where the values pass `floor`; or, if that is too many, the `most` largest."""
    at = (values > floor).nonzero()[0]
    if len(at) <= most:
        return at
    # Ties stay together, so that of two duplicates the first is never left out.
    return at[values[at] >= np.partition(values[at], -most)[-most] * (1 - 1e-12)]
