"""The exact minima of several quadratics with one Hessian, each plus its penalty.

Given which coefficients are positive, negative and zero, a minimum solves a linear system. Block
pivoting corrects every wrong sign at once, and from a good guess ends in a step or two. Nearby
values of λ use nearly the same columns, so they share one factorisation and every matrix product.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from inferreg.models.penalised.active_set import QuadraticModel, likeliest, slack
from inferreg.models.penalised.systems import System
from inferreg.records import Array

_BOLD_STEPS = 10

_FARTHEST = 40
"""By how many columns the middle model may differ from the shared system before that is moved."""

_SINGULAR = 1e-7
"""A model with a smaller pivot may have columns that others explain, and is solved on its own."""


class Guess(NamedTuple):
    """For each model: the likely signs of its minimum, and a point θ to step from, with Hθ."""

    signs: Array
    thetas: Array
    products: Array

    @classmethod
    def of(cls, signs: Array) -> "Guess":
        return cls(signs, np.zeros(signs.shape), np.zeros(signs.shape))

    def at(self, rows: Any) -> "Guess":
        return Guess(self.signs[rows], self.thetas[rows], self.products[rows])

    def put(self, rows: Any, other: "Guess") -> None:
        self.signs[rows], self.thetas[rows], self.products[rows] = other


class Pivoting:
    """Minimises θᵀHθ/2 − linear·θ + l1·|θ| + l2·θ²/2, where H and l2 are the `system`'s at `lam`.

    Arrays have a row for each model. Where one's columns differ from the system's, its solution is
    corrected through their Schur complement (Gill, Murray, Saunders and Wright, 1990).
    """

    def __init__(self, system: System, lam: float) -> None:
        self.system, self.lam = system, lam
        self._base: Array | None = None

    def minimise(self, linear: Array, l1: Array, guess: Guess) -> Guess:
        """The minima."""
        found, settled, sound = self.pivot(linear, l1, guess, shared := len(linear) > 1)
        if settled.all() and sound.all():
            return found
        rows, hard = (sound > settled).nonzero()[0], (~sound).nonzero()[0].tolist()
        for _ in range(_BOLD_STEPS - 1):
            if not rows.size:
                break
            latest, settled, sound = self.pivot(linear[rows], l1[rows], found.at(rows), shared)
            found.put(rows, latest)
            rows, hard = rows[sound > settled], hard + rows[~sound].tolist()
        for i in sorted([*hard, *rows.tolist()]):
            if shared:
                nearest = found.at([i - 1]) if i else guess.at([0])
                found.put([i], self.minimise(linear[[i]], l1[[i]], nearest))
            else:  # Pivoting can cycle, but descent cannot.
                start = found.thetas[0] * ((found.signs[0] != 0) | (l1[0] == 0))
                theta, score = QuadraticModel(self.system, linear[0], l1[0], self.lam).descend(
                    start
                )
                found.put([0], Guess(np.sign(theta), theta, linear[0] - score))
        return found

    def pivot(
        self, linear: Array, l1: Array, guess: Guess, shared: bool
    ) -> tuple[Guess, Array, Array]:
        """Solve under the guessed signs, and correct them; and say which rows are settled, and sound.

        Unless the system is `shared`, there is one model, and the system takes its columns.
        """
        system, kinked, (signs, thetas, products) = self.system, l1 > 0, guess
        signs = signs * kinked
        wanted = (signs != 0) >= kinked
        if shared:
            self._share(wanted[len(wanted) // 2])
        else:
            system.use(wanted[0], self.lam)
            wanted, signs = system.used[None], signs * system.used
        # A step cannot take back a coefficient that neither the system nor the model has.
        if (afresh := ((thetas != 0) > (wanted | system.used)).any(axis=1)).any():
            thetas, products = thetas * ~afresh[:, None], products * ~afresh[:, None]
        residuals = self._residual(thetas, linear - products, l1, signs)
        if shared:
            steps, sound = self._steps(thetas, residuals, wanted)
        else:
            steps, sound = system.solve(residuals[0]), np.ones(1, dtype=bool)
        thetas = (thetas + steps) * wanted
        products = system.times(thetas)
        scores = linear - products
        excess = np.abs(self._residual(thetas, scores, l1, signs)) - l1 * ~wanted
        missed, wrong = excess > slack(system.norms, l1, thetas), thetas * signs < 0
        if not (settled := ~(missed | wrong).any(axis=1)).all():
            entering = missed > wanted
            for i in (entering.sum(axis=1) > 12).nonzero()[0]:
                entering[i] = likeliest(entering[i], excess[i], system.norms, thetas[i])
            signs = np.where(entering, np.sign(scores), signs * ~wrong)
        return Guess(signs, thetas, products), settled, sound

    def _residual(self, theta: Array, score: Array, l1: Array, signs: Array) -> Array:
        residual = score - l1 * signs
        if self.system.ridged:
            residual -= self.lam * self.system.squared * theta
        return residual

    def _steps(self, theta: Array, residual: Array, wanted: Array) -> tuple[Array, Array]:
        """Steps that clear the `wanted` columns' residuals and the others' θ; and which are sound."""
        system = self.system
        differs = wanted != system.used
        self._extend((differs.any(axis=0) > self._known).nonzero()[0])
        # What a row wants of a column that it leaves out is a value, and not a residual.
        steps, sound = system.solve(residual * wanted), np.ones(len(theta), dtype=bool)
        if (fringe := self._fringe).size:
            goals = np.where(system.used, -theta, residual).take(fringe, axis=1) * self._units
            gaps = goals - steps @ self._probes.T
            amounts = np.zeros(gaps.shape)
            for i, mask in enumerate(differs.take(fringe, axis=1)):
                if not (own := mask.nonzero()[0]).size:
                    continue
                if (key := own.tobytes()) not in self._factors:
                    lu, order, _ = lapack.dgetrf(self._schur.take(own, axis=0).take(own, axis=1).T)
                    self._factors[key] = np.abs(lu.diagonal()).min() > _SINGULAR, lu, order
                sound[i], lu, order = self._factors[key]
                if sound[i]:
                    amounts[i, own] = lapack.dgetrs(lu, order, gaps[i, own])[0]
            steps += amounts @ self._directions
        return steps, sound

    def _share(self, wanted: Array) -> None:
        """Give the system these columns, unless it is as it was left and has nearly the same."""
        if (
            self._base is not None
            and (self._base == self.system.used).all()
            and self.system.lam == self.lam
            and np.count_nonzero(wanted != self._base) <= _FARTHEST + len(wanted) // 4
        ):
            return
        self.system.use(wanted, self.lam)
        self._base, self._known = self.system.used.copy(), np.zeros(len(wanted), dtype=bool)
        self._fringe, self._units = np.zeros(0, dtype=np.intp), np.zeros(0)
        self._probes = self._directions = np.zeros((0, len(wanted)))
        self._schur = np.zeros((0, 0))
        self._factors: dict[bytes, tuple[bool, Array, Array]] = {}

    def _extend(self, columns: Array) -> None:
        """Prepare for models that add these columns to the system, or drop them from it.

        Each column has a direction that keeps the system's other equations, and a probe: the
        left side of its own equation if it is added, or its coefficient if it is dropped.
        """
        if not columns.size:
            return
        system, places, inside = self.system, np.arange(len(columns)), self.system.used[columns]
        ridge = self.lam * system.squared[columns]
        probes = system.rows(columns) * ~inside[:, None]
        probes[places, columns] += np.where(inside, 1, ridge)
        norms = np.sqrt(system.norms[columns] ** 2 + ridge) + 1e-150
        units = np.where(inside, norms, 1 / norms)
        probes *= units[:, None]
        directions = -system.solve(probes)
        directions[places, columns] += units * ~inside
        old, self._known[columns] = len(self._fringe), True
        self._fringe, self._units = np.append(self._fringe, columns), np.append(self._units, units)
        self._probes = np.concatenate([self._probes, probes])
        self._directions = np.concatenate([self._directions, directions])
        schur = np.empty((len(self._fringe),) * 2)
        schur[:old, :old], schur[old:] = self._schur, directions @ self._probes.T
        schur[:old, old:] = schur[old:, :old].T
        self._schur = schur
