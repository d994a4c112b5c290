"""Solve a wide problem on the few columns that are likely to matter, and check the rest."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.data.sparse import is_sparse
from inferreg.parallel import parallel_map
from inferreg.records import Array
from inferreg.solvers.shrinkage.penalty import Penalty
from inferreg.solvers.shrinkage.problems import Columns
from inferreg.solvers.shrinkage.steps import Point, Steps, forecast, steps_for
from inferreg.solvers.shrinkage.systems import RootSystem

_BATCH = 6
_SPAN = 0.6
"""The most values of λ that share a check, and the least ratio of the last to the first."""

_MARGIN = 0.85
"""A column is a candidate if its score is forecast to reach this share of its threshold."""


class Batch(NamedTuple):
    """Solutions that are zero outside some `columns`: for each λ, θ and the scores on those."""

    columns: Any
    lams: Array
    thetas: Array
    scores: Array
    deviances: Array


class Screen:
    """A working set of columns that moves along the path."""

    def __init__(self, problem: Columns, penalty: Penalty, start: Array) -> None:
        self.problem, self.penalty = problem, penalty
        self._columns, self._steps = np.zeros(0, dtype=np.intp), None
        absolute = penalty.absolute
        # A score times this is the λ at which its column would enter.
        self._reach = np.divide(~penalty.held, absolute, np.zeros(len(start)), where=absolute > 0)
        self._checks = 0

    def follow(self, lams: Array, trail: list[Point]) -> Iterator[Batch]:
        """Solve a few λ at a time, and again with more columns if any outside should have entered.

        The latest solutions are kept in `trail`, whose scores outside the working set are rough.
        """
        done, missed = 0, None
        while done < len(lams):
            batch = lams[done : done + _BATCH]
            batch = batch[: max(np.count_nonzero(batch >= _SPAN * batch[0]), 1)]
            steps, part = self._move(self._likely(batch[-1], trail) if missed is None else missed, trail[-1])
            columns = self._columns
            points = steps.walk(batch, [point.at(columns) for point in trail])
            _, thetas, inside, _ = map(np.array, zip(*points, strict=True))
            deviances, row_scores = part.row_scores(thetas)
            scores = self._outside(row_scores, batch)

            urges = np.abs(scores) * self._reach
            failed = urges.max(axis=1) > batch * (1 + 1e-10)
            good, missed = int(failed.argmax()) if failed.any() else len(batch), None
            if good < len(batch):
                urge = (urges[good:] / np.maximum(batch[good:, None], 1e-100)).max(axis=0)
                missed = np.concatenate([columns, _largest(urge, 0.95, 50 + len(columns) // 2)])
            for i in range(max(good - 3, 0), good):
                theta = np.zeros(len(self._reach))
                theta[columns], scores[i, columns] = thetas[i], inside[i]
                trail[:] = [*trail[-2:], Point(batch[i], theta, scores[i], deviances[i])]
            yield Batch(columns, batch[:good], thetas[:good], inside[:good], deviances[:good])
            done += good

    def _likely(self, lam: float, trail: list[Point]) -> Array:
        """The columns in use, and those that may be by the time that λ is `lam`."""
        if not self.penalty.l1_ratio or not lam:
            return np.flatnonzero(~self.penalty.held)
        columns = (self.penalty.free | (trail[-1].theta != 0)).nonzero()[0]
        urge = np.maximum(np.abs(forecast(trail, lam)[1]), np.abs(trail[-1].score)) * self._reach
        urge[columns] = 0
        return np.concatenate([columns, _largest(urge, _MARGIN * lam, 100 + len(columns))])

    def _move(self, columns: Array, last: Point) -> tuple[Steps, Columns]:
        """Bring these columns into the working set, keeping what is known of those already there."""
        steps: Any = self._steps
        wanted = np.zeros(len(self._reach), dtype=bool)
        wanted[columns] = True
        idle = ~wanted[self._columns]
        wanted[self._columns] = False
        new = wanted.nonzero()[0]
        if steps is not None and not new.size:
            return steps, steps.problem
        if steps is not None and isinstance(steps.system, RootSystem):
            spare = (idle & ~steps.system.used).nonzero()[0]
            at = self._columns[spare]
            spare = spare[np.argsort(np.abs(last.score[at]) * self._reach[at])[: len(new)]]
            places = np.append(np.sort(spare), len(idle) + np.arange(len(new) - len(spare)))
            columns = np.resize(self._columns, max(len(idle), places[-1] + 1))
            columns[places] = new
        else:
            columns, places = np.sort(columns), None
        whole = places is None and len(columns) == len(self._reach)
        part, penalty = self.problem if whole else self.problem.at(columns), self.penalty.at(columns)
        if places is not None and part.method(penalty.squared) is RootSystem:
            steps.system.exchange(places, part.products(places, steps.system.weights), penalty.squared)
            steps.problem, steps.penalty = part, penalty
        else:
            steps = steps_for(part, penalty, last.theta[columns])
        self._columns, self._steps = columns, steps
        return steps, part

    def _outside(self, row_scores: Array, lams: Array) -> Array:
        """The scores outside the working set, exact wherever they could pass their thresholds.

        Reading the design is most of the work, so after the first few checks a copy in single
        precision is read, and only the columns that its error leaves in doubt are done again.
        """
        problem, self._checks = self.problem, self._checks + 1
        size, n = problem.matrix.shape
        if not self.penalty.l1_ratio:
            return np.zeros((len(lams), size))
        if self._checks < 2 or size * n < 5e5 or is_sparse(problem.matrix):
            scores = problem.scores(row_scores)
        else:
            (rough, norms), lengths = self._rough, np.linalg.norm(row_scores, axis=1)[:, None]
            unit = (row_scores / np.maximum(lengths, 1e-300)).astype(np.float32)
            parts = parallel_map(partial(np.dot, b=unit.T), rough) if os.environ.get("PAR") else map(partial(np.dot, b=unit.T), rough)
            cosines = np.ascontiguousarray(np.concatenate(list(parts)).T)
            cosines[:, self._columns] = 0
            largest = (np.abs(cosines) + np.float32(6e-8 * (n + 4))) * (norms * self._reach)
            doubtful = (largest * lengths > lams[:, None]).any(axis=0).nonzero()[0]
            scores = cosines * norms * lengths
            scores[:, doubtful] = row_scores @ problem.matrix[doubtful].T
        scores[:, self._columns] = 0
        return scores

    @cached_property
    def _rough(self) -> tuple[list[Array], Array]:
        """The columns at unit length in single precision, in two halves, and their lengths."""
        halves, norms = zip(*parallel_map(_normalised, np.array_split(self.problem.matrix, 2)))
        return list(halves), np.concatenate(norms)


def _normalised(matrix: Array) -> tuple[Array, Array]:
    out, norms = np.empty(matrix.shape, dtype=np.float32), np.empty(len(matrix))
    for start in range(0, len(matrix), step := 1 + 60_000 // matrix.shape[1]):
        at = slice(start, start + step)
        norms[at] = np.sqrt(np.vecdot(matrix[at], matrix[at]))
        np.multiply(matrix[at], 1 / np.maximum(norms[at, None], 1e-300), out=out[at])
    return out, norms


def _largest(values: Array, floor: float, most: int) -> Array:
    """Where the values pass `floor`; or, if that is too many, the `most` largest."""
    at = (values > floor).nonzero()[0]
    if len(at) <= most:
        return at
    # Ties stay together, so that of two duplicates the first is never left out.
    return at[values[at] >= np.partition(values[at], -most)[-most] * (1 - 1e-12)]
