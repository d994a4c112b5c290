"""Decide whether a likelihood has a finite maximum, and name the terms that deny it one.

There is none if some direction d improves the fit of a row and worsens that of no other (Albert
and Anderson, 1984). Those conditions are linear inequalities, margins m(d) ≥ 0.

Most fits prove that there is no such d as they converge. Along it the Newton decrement would be
at least the smallest squared Pearson residual, so a smaller decrement is a proof. The rest go to
a linear programme, which holds only the rows that have been seen to bind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count, listing
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.solvers.factorise import invert_upper, upper_factor
from inferreg.solvers.newton import TOLERANCE, NotConverged, Objective, Point, Solution, minimise

Margins: TypeAlias = Callable[[Array, Array], Array]
"""From y and a change in the linear predictors, n × K, to the margins, n × (K + 1).

It is linear in the change, and a row that can be fitted perfectly has K margins that are not zero.
"""

EXTREME = 1e-8
"""The squared Pearson residual, in mean weights, below which a row counts as perfectly fitted."""

_STRICT, _VIOLATED = 1e-7, -1e-9
_MOST_PRUNED = 32


class Likelihood(Objective, Protocol):
    """An objective whose minimum may lie at infinity."""

    @property
    def rows(self) -> Rows:
        """The rows that it is a sum over."""

    def extreme_leverage(self, solution: Solution) -> float:
        """The total leverage of the rows that are fitted all but perfectly."""

    def search(self) -> "Search":
        """The search for a direction that separates its rows."""


def finite_minimum(
    likelihood: Likelihood, theta: Array, maxiter: int, guess: Point | None = None
) -> Solution:
    """`minimise`, with an error that names the cause if the minimum lies at infinity."""
    refuse = cache(lambda: likelihood.search().refuse())
    # With more rows, the same share of a standard error is a smaller change in each predictor.
    tolerance = TOLERANCE * min(max(likelihood.rows.n / 1e4, 1), 100)
    try:
        solution = minimise(likelihood, theta, maxiter, tolerance, when_slow=refuse, guess=guess)
    except NotConverged as error:
        failure = error
    else:
        # Extreme rows do not spoil the proof if the others hold most of the information.
        if not solution.point.extreme or likelihood.extreme_leverage(solution) < 0.25:
            return solution
        refuse()
        return minimise(likelihood, solution.theta, maxiter, tolerance=1e-28)
    refuse()
    raise failure


class Found(NamedTuple):
    """A direction, p × K, and how many margins and rows are positive along it."""

    direction: Array
    margins: int
    rows: int


@dataclass(eq=False)
class Search:
    """The linear programmes of one model.

    Attributes
    ----------
    root, aliased
        A basis in which the design's columns are roughly orthonormal, and those left out of it.
    predictors
        K, the number of linear predictors.
    remedy
        What the error advises.
    penalty
        A quadratic penalty, which keeps finite all that it touches.
    """

    rows: Rows
    margins: Margins
    root: Array
    aliased: Array
    predictors: int
    remedy: str
    penalty: Array | None = None

    def __post_init__(self) -> None:
        size, coding = len(self.root), self.rows.coding
        self._triangle = np.zeros(self.root.shape[::-1])
        self._triangle[:, ~self.aliased] = np.linalg.inv(self.root[~self.aliased])
        self._binding = np.zeros((0, size * self.predictors))
        self._spans, self._base = {}, []
        for term in coding.terms:
            columns = term.start + np.flatnonzero(~self.aliased[term.start : term.stop])
            free = np.eye(len(columns))
            if self.penalty is not None and len(columns):
                values, vectors = np.linalg.eigh(self.penalty[np.ix_(columns, columns)])
                free = vectors[:, values <= 1e-12 * values.max()]
            if free.size:
                self._spans[term.name] = span = np.zeros((size, free.shape[1]))
                span[columns] = free
                if coding.constant is not None and coding.constant[columns].any():
                    self._base.append(term.name)

    def refuse(self) -> None:
        """Raise an error if the rows are separated."""
        others = [name for name in self._spans if name not in self._base]
        found = self._widest(others)
        if not found.margins:
            return
        names = self._fewest(others, found) or self._base
        complete = found.margins == self.rows.n * self.predictors
        raise FitError(
            f"{'Complete' if complete else 'Quasi-complete'} separation by {listing(names, 10)}: "
            f"the fit of {'all ' * complete}{count(found.rows, 'row')} improves without end as "
            f"coefficients grow, so no finite estimate exists. {self.remedy}"
        )

    def _fewest(self, names: list[str], found: Found) -> list[str]:
        """Terms that separate as much as all do, and of which none can be spared."""

        def weight(name: str) -> float:
            part = self._spans[name] @ (self._spans[name].T @ found.direction)
            return -float(np.linalg.norm(self._triangle @ part))

        def enough(chosen: list[str]) -> bool:
            return self._widest(chosen).margins >= found.margins

        ranked, size = sorted(names, key=weight), 0
        while size < len(ranked) and not enough(ranked[:size]):
            size = max(2 * size, 1)
        chosen = ranked[:size]
        for name in progress(chosen[::-1] if size <= _MOST_PRUNED else [], "Tracing separation"):
            if enough(rest := [other for other in chosen if other != name]):
                chosen = rest
        return [name for name in names if name in chosen]

    def _widest(self, names: list[str]) -> Found:
        """The direction among these terms and the constant with the most positive margins."""
        found = Found(np.zeros((len(self.root), self.predictors)), 0, 0)
        if not self._base and not names:
            return found
        span = np.hstack([self._spans[name] for name in self._base + names])
        span = span @ invert_upper(upper_factor(self._triangle @ span))
        # In these units a typical row's predictor moves by about 1.
        span *= (self.rows.n / self.rows.reduce(partial(squares_along, span.sum(axis=1)))) ** 0.5
        span *= span.shape[1] ** 0.5
        direction = found.direction
        while True:
            goal, margins, rows = self.rows.reduce(partial(_tally, self.margins, direction))
            if direction.any() and margins <= found.margins:
                return found
            found = Found(direction, int(margins), int(rows))
            step = self._best(goal, np.kron(span, np.eye(self.predictors)))
            if step is None:
                return found
            direction = direction + step

    def _best(self, goal: Array, span: Array) -> Array | None:
        """The direction in a box that most raises `goal` and leaves no margin negative, if any."""
        from scipy.optimize import linprog

        gain = goal.ravel() @ span
        while np.abs(gain).max() > _STRICT:
            normals = self._binding @ span
            answer = linprog(
                -gain / np.abs(gain).max(),
                -normals,
                np.zeros(len(normals)),
                bounds=(-1, 1),
                method="highs-ds",
                options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
            )
            if answer.x is None:
                raise FitError(f"The check for separation failed: {answer.message} {self.remedy}")
            if gain @ answer.x <= _STRICT:
                break
            direction, most = (span @ answer.x).reshape(goal.shape), 4 * len(gain) + 20
            depths, normals = self.rows.reduce(
                partial(_violations, self.margins, direction, most), partial(deepest, most)
            )
            known = {row.tobytes() for row in self._binding}
            fresh = [row for row in normals if row.tobytes() not in known]
            if not fresh:
                return direction if depths.min(initial=0) > -_STRICT else None
            self._binding = np.vstack([self._binding, *fresh])
        return None


def squares_along(direction: Array, block: Block) -> float:
    """The sum of the squared changes in the linear predictor."""
    return float(np.square(block.dot(direction)).sum())


def _slopes(margins: Margins, y: Array, predictors: int) -> list[Array]:
    """The margins' derivatives in each linear predictor."""
    return [margins(y, np.tile(unit, (len(y), 1))) for unit in np.eye(predictors)]


def _tally(margins: Margins, direction: Array, block: Block) -> tuple[Array, int, int]:
    """The gradient of the sum of the margins still at zero; how many margins and rows are not."""
    strict = margins(block.y, block.dot(direction)) > _STRICT
    slopes = _slopes(margins, block.y, direction.shape[1])
    goal = np.column_stack([block.tdot((slope * ~strict).sum(axis=1)) for slope in slopes])
    return goal, int(strict.sum()), int(strict.any(axis=1).sum())


def _violations(margins: Margins, direction: Array, most: int, block: Block) -> tuple[Array, Array]:
    """The most negative distinct margins, and their gradients in the direction."""
    values = margins(block.y, block.dot(direction))
    rows, kinds = np.nonzero(values < _VIOLATED)
    depths, first = (each[:most] for each in np.unique(values[rows, kinds], return_index=True))
    if not len(first):
        return depths, np.zeros((0, direction.size))
    part, kinds = block.take(rows[first]), kinds[first]
    slopes = np.array(_slopes(margins, part.y, direction.shape[1]))[:, np.arange(part.n), kinds]
    return depths, np.einsum("ij,ki->ijk", part.matrix(), slopes).reshape(part.n, -1)


def deepest(most: int, *parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """The `most` negative of some distinct depths, and the row that goes with each."""
    depths, normals = (np.concatenate(each) for each in zip(*parts, strict=True))
    first = np.unique(depths, return_index=True)[1][:most]
    return depths[first], normals[first]
