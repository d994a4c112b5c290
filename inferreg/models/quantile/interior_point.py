"""Come close to the minimum of a check loss in a dozen steps, however many columns there are.

This is Mehrotra's predictor–corrector method on the dual problem: maximise r·a over 0 ≤ a ≤ w,
with Σaz = (1 − q)Σwz − tilt. The multipliers of those equations are the coefficients.
"""

import numpy as np

from inferreg.models.quantile.simplex import Program, Unbounded
from inferreg.records import Array

_MOST_STEPS = 60
_GAP = 1e-10


def near_minimum(program: Program) -> Array:
    """The residuals from a hyperplane that is all but the program's minimum."""
    columns, residuals, weights, q, tilt, _ = program
    wanted = (1 - q) * (columns @ weights) - tilt
    # Row 0 is the room below a and what a residual has below the hyperplane; row 1 is for above.
    room, signs = np.outer([1 - q, q], weights), np.array([[1.0], [-1.0]])
    typical = np.median(np.abs(residuals)) + 1e-6 * np.abs(residuals).mean()
    parts = np.maximum(-signs * residuals, 0) + typical
    reach = 1e6 * np.abs(residuals).max()

    def direction(aim: Array) -> tuple[Array, Array, Array]:
        """The Newton step that brings each product of `room` and `parts` to `aim`."""
        pull = aim / room
        working = residuals + pull[0] - pull[1]
        step = np.linalg.solve(information, columns @ (ease * working + room[0]) - wanted)
        moved = step @ columns
        to_room = signs * (ease * (working - moved))
        return moved, to_room, pull - parts - parts / room * to_room

    for _ in range(_MOST_STEPS):
        gap = np.vdot(room, parts)
        if gap <= _GAP * typical * weights.sum():
            break
        ease = 1 / (parts / room).sum(axis=0)
        scaled = columns * np.sqrt(ease)
        information = scaled @ scaled.T
        try:
            _, to_room, to_parts = direction(np.zeros(()))
            hoped = np.vdot(
                room + _longest(room, to_room) * to_room,
                parts + _longest(parts, to_parts) * to_parts,
            )
            aim = (hoped / gap) ** 3 * gap / room.size - to_room * to_parts
            moved, to_room, to_parts = direction(aim)
        except np.linalg.LinAlgError:
            break
        length = _longest(parts, to_parts)
        room = room + _longest(room, to_room) * to_room
        parts, residuals = parts + length * to_parts, residuals - length * moved
        if tilt.any() and not np.abs(residuals).max() < reach:
            raise Unbounded
    return residuals


def _longest(values: Array, change: Array) -> float:
    """The step, of at most 1, that stops just short of making a value negative."""
    return 1 / max(1.0, float(-(change / values).min()) / 0.9995)
