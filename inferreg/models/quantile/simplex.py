"""The exact minimiser of a check loss on rows in memory, by walking from vertex to vertex.

A vertex is a hyperplane through p of the rows, its basis. Each pivot frees one of them and follows that
edge past every row at which the loss still falls, as in Barrodale and Roberts's method.
"""

from typing import NamedTuple

import numpy as np

from inferreg.errors import FitError
from inferreg.models.quantile.columns import Columns
from inferreg.records import Array

_TINY = 1e-200
_FIRST_CROSSINGS = 48
_WORST_CONDITION = 1e11


class Program(NamedTuple):
    """Minimise Σ w·ρ(r − zδ) − tilt·δ over δ, for the check function ρ of the quantile `q`.

    `tilt` stands for the rows that are left out, and `noise` is its rounding error.
    Ties among the `residuals` r should have been broken.
    """

    columns: Columns
    residuals: Array
    weights: Array
    q: float
    tilt: Array
    noise: float


class Unbounded(Exception):
    """The tilt outweighs the rows in some direction, so that there is no minimum."""


def lost_in_rounding() -> FitError:
    """The error for a program whose minimum exists, but was not found."""
    return FitError(
        "The quantile fit did not reach its minimum, because rounding hides the way. Look for "
        "columns that are nearly collinear or hold absurdly large values."
    )


class Simplex:
    """A walk to the minimum of a program, from δ = 0.

    It starts at the vertex of a `basis`, if those rows make one. Otherwise the basis starts with p
    imaginary rows of no weight, marked −1, which the first pivots replace.
    """

    def __init__(self, program: Program, basis: Array | None = None) -> None:
        self._program, size = program, len(program.tilt)
        self.basis, self._inverse = np.full(size, -1), np.eye(size)
        residuals = program.residuals if basis is None else self._enter(basis)
        # Sides are kept apart from distances, so that rounding cannot move a row across.
        self._side, self._gap = np.copysign(1.0, residuals), np.abs(residuals) + _TINY
        self._held, self.flat, self._fresh = np.zeros(size), False, True
        if self.basis[0] >= 0:
            self._side[self.basis], self._gap[self.basis] = 0, np.inf
            self._held = program.weights[self.basis]
        self._sum_gradient()

    def _enter(self, basis: Array) -> Array:
        columns, residuals = self._program[:2]
        try:
            inverse = columns.through(basis, self._inverse)
        except np.linalg.LinAlgError:
            return residuals
        if not columns.lengths(inverse).max() < _WORST_CONDITION:
            return residuals
        self.basis, self._inverse = basis, inverse
        for _ in range(2):  # Broken ties are too close for one pass to tell their sides.
            residuals = residuals - columns.dot(inverse @ residuals[basis])
        return residuals

    def _sum_gradient(self) -> None:
        columns, _, weights, q, tilt, _ = self._program
        self._gradient = columns.tdot(weights * (q * (self._side != 0) - (self._side < 0))) + tilt

    @property
    def step(self) -> Array:
        """The δ of the vertex."""
        return self._inverse @ self._program.residuals[self.basis]

    def descend(self, preference: Array, patience: int | None = None) -> bool:
        """Go to the minimum at which `preference`·δ is least, and say whether it was reached.

        It is not if that takes more pivots than `patience`. Afterwards `flat` says whether an
        edge leaves the vertex along which the loss stays the same.
        """
        columns, _, _, q, _, noise = self._program
        tail = 2 * min(q, 1 - q)
        for _ in range(patience or 1_000 + 200 * len(self.basis)):
            pull = self._gradient @ self._inverse
            up, down = pull - (1 - q) * self._held, -pull - q * self._held
            gain = np.maximum(up, down)
            lengths = columns.lengths(self._inverse)
            slack = (tail * noise) * lengths + (tail * 1e-9) * self._held
            steepness = (gain - slack) / lengths
            if not self._held.all():
                steepness[self._held > 0] = -np.inf
            edge = steepness.argmax()
            if steepness[edge] <= 0 and self._held[edge]:
                flat = gain >= -slack
                rise = np.where(up > down, 1, -1) * (preference @ self._inverse) / lengths
                edge = np.where(flat, rise, np.inf).argmin()
                if not flat[edge] or rise[edge] > -1e-12:
                    if self._fresh:
                        self.flat = bool(flat.any())
                        return True
                    # Updates gather rounding error, so a minimum is confirmed from scratch.
                    self._inverse = columns.through(self.basis, np.eye(len(self.basis)))
                    self._fresh = True
                    self._sum_gradient()
                    continue
            need = max(gain[edge] - slack[edge] / 2, slack[edge] / 2)
            self._pivot(edge, 1.0 if up[edge] > down[edge] else -1.0, need)
            self._fresh = False
        if patience is None:
            raise lost_in_rounding()
        return False

    def _pivot(self, edge: np.intp, sign: float, need: float) -> None:
        """Raise or lower the hyperplane at one basis row, until the slope has risen by `need`."""
        columns, _, weights, q, _, _ = self._program
        side, gap, inverse = self._side, self._gap, self._inverse
        approach = columns.dot(sign * inverse[:, edge])
        approach *= side
        crossed = self._crossings(approach, need)
        entering, leaving = crossed[-1], self.basis[edge]
        step = gap[entering] / approach[entering]
        approach *= step
        gap -= approach
        np.abs(gap, out=gap)
        gap += _TINY

        change = side[crossed] * weights[crossed]
        change[-1] = weights[entering] * (q - (side[entering] < 0))
        side[crossed] *= -1
        side[entering], gap[entering] = 0, np.inf
        if leaving >= 0:
            side[leaving], gap[leaving] = -sign, step
            crossed = np.concatenate([[leaving], crossed])
            change = np.concatenate([[weights[leaving] * ((sign > 0) - q)], change])
        moved = columns.at(crossed)
        self._gradient -= moved @ change

        row = moved[:, -1] @ inverse
        column = inverse[:, edge] / row[edge]
        inverse -= column[:, None] * row
        inverse[:, edge] = column
        self.basis[edge], self._held[edge] = entering, weights[entering]

    def _crossings(self, approach: Array, need: float) -> Array:
        """The rows that the hyperplane meets, in order, up to the one at which it stops."""
        lateness, count = -approach / self._gap, _FIRST_CROSSINGS
        while True:
            if count < len(lateness):
                first = lateness.argpartition(count)[:count]
                first = first[lateness[first].argsort()]
            else:
                first = lateness.argsort()
            rises = np.maximum(self._program.weights[first] * approach[first], 0).cumsum()
            if rises[-1] >= need:
                return first[: rises.searchsorted(need) + 1]
            if count >= len(lateness) or lateness[first[-1]] >= 0:
                raise Unbounded
            count *= 8
