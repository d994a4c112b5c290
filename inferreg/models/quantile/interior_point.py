"""Come close to the minimum of a check loss in a dozen steps, however many columns there are.

This is Mehrotra's predictor–corrector method on the dual problem: maximise r·a over 0 ≤ a ≤ w,
with Σaz = (1 − q)Σwz − tilt. The multipliers of those equations are the coefficients.

After a few steps, most rows are too far from the hyperplane for it to reach them. Those are settled
on their sides, so the later steps are cheap, and the last leaves little more than a basis. A step
that would cross a settled row is not taken, and that row comes back for good.
"""

from contextlib import suppress

import numpy as np

from inferreg.models.quantile.columns import Equations
from inferreg.models.quantile.simplex import Program
from inferreg.records import Array

_MOST_STEPS = 100
_LEAST_GAP = 1e-17
_SIGNS = np.array([[1.0], [-1.0]])

_SETTLED_ROOM = 0.05
"""A row may be settled once a is this near a bound, in units of the room that it began with."""

_SETTLED_LEVERAGE = 0.04
"""Its leverage must be below this, and so must the hyperplane's variance there over r²."""


def nearness(program: Program) -> Array:
    """For each row, how firmly the program's minimum seems to rest on it."""
    path = _Path(program)
    with suppress(np.linalg.LinAlgError):
        for _ in range(_MOST_STEPS):
            if not path.advance():
                break
    return np.bincount(path.rows, path.ease, len(program.weights))


class _Path:
    """A point inside the bounds, for the `rows` that are not settled.

    Row 0 of `room` is that below a, and of `parts` what a residual has below the hyperplane. Row 1
    is for above. Their products, whose mean is μ, vanish at the minimum.
    """

    def __init__(self, program: Program) -> None:
        self._program, self._residuals = program, program.residuals
        size, distances = len(program.weights), np.abs(program.residuals)
        typical = np.median(distances) + 1e-6 * distances.mean()
        self._least, self._reach = _LEAST_GAP * typical, 1e6 * distances.max()
        self._sides, self._recalled = np.zeros(size), np.zeros(size, dtype=bool)
        room = np.outer([1 - program.q, program.q], program.weights)
        self._use(np.arange(size), room, np.maximum(-_SIGNS * program.residuals, 0) + typical)

    def _use(self, rows: Array, room: Array, parts: Array) -> None:
        columns, _, weights, q, tilt, _ = self._program
        self.rows, self._room, self._parts = rows, room, parts
        self._columns = columns.take(rows) if self._sides.any() or self._recalled.any() else columns
        self._wanted = columns.tdot(weights * (1 - q - (self._sides > 0))) - tilt

    @property
    def ease(self) -> Array:
        """Each row's weight in the normal equations."""
        return 1 / (self._parts[0] / self._room[0] + self._parts[1] / self._room[1])

    def advance(self) -> bool:
        """Take a step or recall some rows, and say whether another step would help."""
        columns, room, parts, ease = self._columns, self._room, self._parts, self.ease
        residuals, stiffness = self._residuals[self.rows], parts / room
        equations, mu = columns.equations(ease), np.vdot(room, parts) / room.size

        def direction(pull: Array) -> tuple[Array, Array, Array]:
            """The Newton step that brings each product to `pull` times its room."""
            working = residuals + (pull[0] - pull[1])
            step = equations.solve(columns.tdot(ease * working + room[0]) - self._wanted)
            to_room = _SIGNS * (ease * (working - columns.dot(step)))
            return step, to_room, pull - parts - stiffness * to_room

        _, to_room, to_parts = direction(np.zeros((2, 1)))
        hoped = np.vdot(
            room + _longest(room, to_room) * to_room, parts + _longest(parts, to_parts) * to_parts
        )
        aim = (hoped / room.size / mu) ** 3 * mu - to_room * to_parts
        step, to_room, to_parts = direction(aim / room)
        length = _longest(parts, to_parts)
        moved = self._residuals - self._program.columns.dot(length * step)
        if len(crossed := np.flatnonzero(moved * self._sides < 0)):
            self._recall(crossed, mu)
            return True
        if not (mu > self._least and np.abs(moved).max() < self._reach):
            return False
        room += _longest(room, to_room) * to_room
        parts += length * to_parts
        self._residuals = moved
        return self._settle(equations, ease, mu) > len(step)

    def _settle(self, equations: Equations, ease: Array, mu: float) -> int:
        """Count the rows whose side is in doubt, and leave out the others if they are many."""
        rows, room, (_, _, weights, q, tilt, _) = self.rows, self._room, self._program
        sure = np.minimum(room[0] / (1 - q), room[1] / q) < _SETTLED_ROOM * weights[rows]
        if 2 * np.count_nonzero(sure) <= len(rows) - len(tilt):
            return len(rows)
        residuals, variances = self._residuals[rows], equations.variances() / _SETTLED_LEVERAGE
        sure &= (variances * ease < 1) & (variances * mu < residuals**2)
        settled = sure & ~self._recalled[rows]
        if 3 * np.count_nonzero(settled) > len(rows) - len(tilt):
            self._sides[rows] = np.sign(residuals) * settled
            left = np.flatnonzero(~settled)
            self._use(rows[left], room.take(left, 1), self._parts.take(left, 1))
        return len(rows) - int(np.count_nonzero(sure))

    def _recall(self, rows: Array, mu: float) -> None:
        """Bring back some rows, with both their products at μ."""
        residuals, weights = self._residuals[rows], self._program.weights[rows]
        soft = mu / weights
        parts = np.maximum(-_SIGNS * residuals, 0) + soft
        parts += 2 * soft**2 / (np.hypot(residuals, 2 * soft) + np.abs(residuals))
        self._sides[rows], self._recalled[rows] = 0, True
        self._use(
            np.append(self.rows, rows),
            np.hstack([self._room, mu / parts]),
            np.hstack([self._parts, parts]),
        )


def _longest(values: Array, change: Array) -> float:
    """The step, of at most 1, that stops just short of making a value negative."""
    return 1 / max(1.0, float(-(change / values).min()) / 0.9995)
