"""Decide whether a likelihood has a finite maximum, and name the terms that deny it one.

There is none if some direction d improves the fit of a row and worsens that of no other (Albert
and Anderson, 1984). Those conditions are linear inequalities, margins m(d) ≥ 0.

Most fits prove that there is no such d as they converge. Along it the Newton decrement would be
at least the smallest squared Pearson residual, so a smaller decrement is a proof. The rest go to
a linear programme, which holds only the rows that have been seen to bind. On many columns that is
slow, so each group's own dummy and the Newton steps themselves are tried as d first.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from inferreg.core.factorise import invert_upper, upper_factor
from inferreg.core.groups import Groups, marked_groups
from inferreg.core.newton import TOLERANCE, NotConverged, Objective, Point, Solution, minimise
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count, listing
from inferreg.formula.variable import Variable
from inferreg.progress import progress
from inferreg.records import Array

Margins: TypeAlias = Callable[[Block, Array], Array]
"""From a block and a change in the linear predictors, n × K, to the margins, n × (K + 1).

It is linear in the change, and a row that can be fitted perfectly has K margins that are not zero.
"""

Violations: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From a change in θ to the most negative distinct margins, and their gradients."""

EXTREME = 1e-8
"""The squared Pearson residual, in mean weights, below which a row counts as perfectly fitted."""

STRICT, VIOLATED = 1e-7, -1e-9
_STRIDE = 1e-3
"""A Newton step on the way to infinity adds more than this to a margin that it makes positive."""

_MOST_PRUNED, _WIDE, _MANY_GROUPS = 32, 64, 20
_MOST_FINITE_STEPS = 22
_DROP = "Drop those {}: a row that is fitted perfectly says nothing of the other coefficients."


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
    search = likelihood.search()
    # Where a step costs far more than a pass over the rows, the groups are counted first.
    if search.wide and len(theta) ** 3 > 100 * likelihood.rows.n:
        search.refuse_groups()

    def when_slow(step: Array, iteration: int) -> None:
        if search.wide:
            search.refuse_along(step)
        elif iteration >= _MOST_FINITE_STEPS:
            search.refuse()

    # With more rows, the same share of a standard error is a smaller change in each predictor.
    tolerance = TOLERANCE * min(max(likelihood.rows.n / 1e4, 1), 100)
    try:
        solution = minimise(likelihood, theta, maxiter, tolerance, when_slow=when_slow, guess=guess)
    except NotConverged as error:
        failure = error
    else:
        # Extreme rows do not spoil the proof if the others hold most of the information.
        if not solution.point.extreme or likelihood.extreme_leverage(solution) < 0.25:
            return solution
        if search.wide:
            with suppress(NotConverged):
                search.refuse_along(solution.step)
                closer = minimise(likelihood, solution.theta, maxiter, 1e-28, when_slow=when_slow)
                if search.at_rest(closer):
                    return closer
        search.refuse()
        solution = minimise(likelihood, solution.theta, maxiter, tolerance=1e-28)
        search.refuse_unresolved(solution.step)
        return solution
    search.refuse()
    raise failure


class Binding:
    """The gradients, in `size` parameters, of the margins that have been seen to bind."""

    def __init__(self, size: int) -> None:
        self._normals = np.zeros((0, size))

    def best(self, goal: Array, span: Array, violations: Violations, remedy: str) -> Array | None:
        """The direction in a box that most raises `goal` and leaves no margin negative, if any.

        Each linear programme's `violations` join the constraints of the next.
        """
        from scipy.optimize import linprog

        gain = goal @ span
        while np.abs(gain).max(initial=0) > STRICT:
            normals = self._normals @ span
            answer = linprog(
                -gain / np.abs(gain).max(),
                -normals,
                np.zeros(len(normals)),
                bounds=(-1, 1),
                method="highs-ds",
                options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
            )
            if answer.x is None:
                raise FitError(f"The check for separation failed: {answer.message} {remedy}")
            if gain @ answer.x <= STRICT:
                break
            depths, normals = violations(span @ answer.x)
            known = {row.tobytes() for row in self._normals}
            if not (fresh := [row for row in normals if row.tobytes() not in known]):
                return span @ answer.x if depths.min(initial=0) > -STRICT else None
            self._normals = np.vstack([self._normals, *fresh])
        return None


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
    symptom, remedy
        What the error says of a group that is separated, and what it advises.
    variables
        Those of the design, whose levels name its groups.
    penalty
        A quadratic penalty, which keeps finite all that it touches.
    """

    rows: Rows
    margins: Margins
    root: Array
    aliased: Array
    predictors: int
    symptom: str
    remedy: str
    variables: Sequence[Variable]
    penalty: Array | None = None

    def __post_init__(self) -> None:
        self._binding, self._cleared = Binding(len(self.root) * self.predictors), False

    @property
    def wide(self) -> bool:
        """Whether a linear programme on all the columns would take far longer than the fit."""
        return self.root.shape[1] * self.predictors >= _WIDE

    @cached_property
    def _triangle(self) -> Array:
        triangle = np.zeros(self.root.shape[::-1])
        triangle[:, ~self.aliased] = np.linalg.inv(self.root[~self.aliased])
        return triangle

    @cached_property
    def _spans(self) -> dict[str, Array]:
        """For each term, the directions in its coefficients that no penalty holds."""
        spans = {}
        for term in self.rows.coding.terms:
            columns = term.start + np.flatnonzero(~self.aliased[term.start : term.stop])
            free = np.eye(len(columns))
            if self.penalty is not None and len(columns):
                values, vectors = np.linalg.eigh(self.penalty[np.ix_(columns, columns)])
                free = vectors[:, values <= 1e-12 * values.max()]
            if free.size:
                spans[term.name] = np.zeros((len(self.root), free.shape[1]))
                spans[term.name][columns] = free
        return spans

    @cached_property
    def _base(self) -> list[str]:
        """The terms that make up the constant."""
        constant = self.rows.coding.constant
        if constant is None:
            return []
        return [name for name, span in self._spans.items() if (constant @ np.abs(span)).any()]

    @cached_property
    def _groups(self) -> list[Groups]:
        """The groups that their own dummies separate."""
        if self.penalty is not None:
            for piece in self.rows.coding.pieces:
                own = self.penalty.diagonal()[piece.start : piece.start + piece.width]
                if all(piece.contrasts) and own.any():
                    return []
        unharmed = partial(_unharmed, self.margins, self.predictors)
        return marked_groups(self.rows, self.variables, unharmed, wholly=True)

    def _about_groups(self) -> str:
        return "".join(f"{self.symptom} in {each}. " for each in self._groups)

    def _about_rows(self, names: list[str], direction: Array) -> str:
        """Which groups hold the separated rows, if they are a few among many."""
        moved = partial(_moved, self.margins, direction)
        return "".join(
            f"Those rows are in {each}. "
            for each in marked_groups(self.rows, self.variables, moved, wholly=False)
            if each.total >= max(_MANY_GROUPS, 2 * len(each.labels))
            and any(each.term in name for name in names)
        )

    def refuse_groups(self) -> None:
        """Raise an error if some among many groups are separated by their own dummies."""
        if all(each.total < _MANY_GROUPS for each in self._groups):
            return
        every = any(len(each.labels) == each.total for each in self._groups)
        if self.predictors > 1:
            remedy = "Merge rare classes or levels, or drop those groups."
        else:
            remedy = "Drop the term." if every else _DROP.format("groups")
        raise FitError(
            f"{'Complete' if every and self.predictors == 1 else 'Quasi-complete'} separation by "
            f"{listing([each.term for each in self._groups], 10)}, so no finite estimate exists. "
            f"{self._about_groups()}{remedy}"
        )

    def refuse_along(self, step: Array) -> None:
        """Raise an error if the groups or a Newton step show that the rows are separated.

        On the way to infinity the other rows settle, and the steps tend to such a direction.
        """
        self.refuse_groups()
        direction = step.reshape(self.predictors, -1).T
        if self._along(direction).margins:
            self._report(direction)

    def refuse_unresolved(self, step: Array) -> None:
        """Raise an error if a last step still moves some rows, and rounding can have hidden why."""
        direction = step.reshape(self.predictors, -1).T
        largest: Array = self.rows.reduce(partial(_largest_move, direction), np.maximum)
        move, rounding = largest
        if move > _STRIDE and rounding > 1e-12 * move:
            raise FitError(
                "The fit of some rows is all but perfect and still improves, as under separation, "
                "but the columns are too nearly collinear to tell. Centre the variables that have "
                "large means, such as times, before multiplying them."
            )

    def at_rest(self, solution: Solution) -> bool:
        """Whether the last Newton step is known well, and is too short for the way to infinity."""
        values = np.linalg.eigvalsh(solution.point.information)
        step = solution.step.reshape(self.predictors, -1).T
        moved = self.rows.reduce(partial(_signs, self.margins, step))[1]
        return values[0] > 1e-13 * values[-1] and not moved

    def refuse(self) -> None:
        """Raise an error if the rows are separated."""
        if not self._cleared:
            self.refuse_groups()
            self._report(None)
            self._cleared = True

    def _report(self, hint: Array | None) -> None:
        others = [name for name in self._spans if name not in self._base]
        found = self._widest(others, hint)
        if not found.margins:
            return
        # To trace many terms, one wide programme after another would take far longer than the first.
        if hint is None and len(others) >= _WIDE:
            hint = found.direction
        names = self._fewest(others, found, hint) or self._base
        complete = found.margins == self.rows.n * self.predictors
        droppable = self.wide and self.predictors == 1 and found.rows < self.rows.n / 2
        terms = listing(names, 100 if self.wide else 10)
        raise FitError(
            f"{'Complete' if complete else 'Quasi-complete'} separation by {terms}: "
            f"the fit of {'all ' * complete}{count(found.rows, 'row')} improves without end as "
            "coefficients grow, so no finite estimate exists. "
            f"{self._about_groups() or self._about_rows(names, found.direction)}"
            f"{_DROP.format('rows') if droppable else self.remedy}"
        )

    def _fewest(self, names: list[str], found: Found, hint: Array | None) -> list[str]:
        """Terms that separate as much as all do, and of which none can be spared."""

        def weight(name: str) -> float:
            columns = np.flatnonzero(self._spans[name].any(axis=1))
            span = self._spans[name][columns]
            part = span @ (span.T @ found.direction[columns])
            return -float(np.linalg.norm(self._triangle[:, columns] @ part))

        def enough(chosen: list[str]) -> bool:
            return self._widest(chosen, hint).margins >= found.margins

        ranked, size = sorted(names, key=weight), 0
        while size < len(ranked) and not enough(ranked[:size]):
            size = max(2 * size, 1)
        if size > _MOST_PRUNED:
            sizes = range(min(size, len(ranked)))
            size = bisect_left(sizes, True, size // 2 + 1, key=lambda k: enough(ranked[:k]))
        chosen = ranked[:size]
        for name in progress(chosen[::-1] if size <= _MOST_PRUNED else [], "Tracing separation"):
            if enough(rest := [other for other in chosen if other != name]):
                chosen = rest
        return [name for name in names if name in chosen]

    def _along(self, direction: Array) -> Found:
        """The margins that a direction makes positive; none if it makes any negative."""
        harmed, margins, rows = self.rows.reduce(partial(_signs, self.margins, direction))
        return Found(direction, 0, 0) if harmed else Found(direction, margins, rows)

    def _widest(self, names: list[str], hint: Array | None) -> Found:
        """The direction among these terms and the constant with the most positive margins.

        Among many columns, only the nearest to a `hint` is tried.
        """
        found = Found(np.zeros((len(self.root), self.predictors)), 0, 0)
        if not self._base and not names:
            return found
        span = np.hstack([self._spans[name] for name in self._base + names])
        if hint is not None and span.shape[1] * self.predictors >= _WIDE // 2:
            return self._along(span @ (span.T @ hint))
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
        """`Binding.best`, for a p × K goal and direction."""
        most = 4 * span.shape[1] + 20

        def violations(change: Array) -> tuple[Array, Array]:
            worst = partial(_violations, self.margins, change.reshape(goal.shape), most)
            return self.rows.reduce(worst, partial(deepest, most))

        found = self._binding.best(goal.ravel(), span, violations, self.remedy)
        return None if found is None else found.reshape(goal.shape)


def squares_along(direction: Array, block: Block) -> float:
    """The sum of the squared changes in the linear predictor."""
    return float(np.square(block.dot(direction)).sum())


def _largest_move(direction: Array, block: Block) -> Array:
    """The largest change in a linear predictor, and the largest rounding error in one."""
    moves = block.dot(direction)
    return np.array([np.abs(moves).max(), np.abs(block.dot(3 * direction) - 3 * moves).max()])


def _slopes(margins: Margins, block: Block, predictors: int) -> list[Array]:
    """The margins' derivatives in each linear predictor."""
    return [margins(block, np.tile(unit, (block.n, 1))) for unit in np.eye(predictors)]


def _unharmed(margins: Margins, predictors: int, block: Block) -> Array:
    """For each class, the rows whose fit is no worse when it loses ground."""
    losses = np.vstack([np.ones(predictors), -np.eye(predictors)])
    return np.array([margins(block, np.tile(loss, (block.n, 1))).min(1) >= 0 for loss in losses])


def _moved(margins: Margins, direction: Array, block: Block) -> Array:
    return margins(block, block.dot(direction)).max(axis=1)[None] > _STRIDE


def _signs(margins: Margins, direction: Array, block: Block) -> tuple[int, int, int]:
    """How many margins are negative and how many positive, and how many rows have a positive one."""
    values = margins(block, block.dot(direction))
    strict = values > _STRIDE
    return int(np.sum(values < VIOLATED)), int(strict.sum()), int(strict.any(axis=1).sum())


def _tally(margins: Margins, direction: Array, block: Block) -> tuple[Array, int, int]:
    """The gradient of the sum of the margins still at zero; how many margins and rows are not."""
    strict = margins(block, block.dot(direction)) > STRICT
    slopes = _slopes(margins, block, direction.shape[1])
    goal = np.column_stack([block.tdot((slope * ~strict).sum(axis=1)) for slope in slopes])
    return goal, int(strict.sum()), int(strict.any(axis=1).sum())


def _violations(margins: Margins, direction: Array, most: int, block: Block) -> tuple[Array, Array]:
    """The most negative distinct margins, and their gradients in the direction."""
    values = margins(block, block.dot(direction))
    rows, kinds = np.nonzero(values < VIOLATED)
    depths, first = (each[:most] for each in np.unique(values[rows, kinds], return_index=True))
    if not len(first):
        return depths, np.zeros((0, direction.size))
    part, kinds = block.take(rows[first]), kinds[first]
    slopes = np.array(_slopes(margins, part, direction.shape[1]))[:, np.arange(part.n), kinds]
    return depths, np.einsum("ij,ki->ijk", part.matrix(), slopes).reshape(part.n, -1)


def deepest(most: int, *parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """The `most` negative of some distinct depths, and the row that goes with each."""
    depths, normals = (np.concatenate(each) for each in zip(*parts, strict=True))
    first = np.unique(depths, return_index=True)[1][:most]
    return depths[first], normals[first]
