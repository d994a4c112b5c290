"""The minimum of a quadratic plus the penalty, by steps that each lower it.

This is slower than pivoting, and finishes the problems that defeat it: those with columns that
nearly repeat others, or with about as many in use as there are rows.
"""

import numpy as np

from inferreg.models.penalised.systems import System
from inferreg.records import Array

_SLACK = 1e-11
"""The share of l1 by which a score must pass it, so that a duplicate's tie is not a violation."""


def rounding(norms: Array, theta: Array) -> Array:
    """About the error of each computed score, given the roots of the Hessian's diagonal."""
    return norms * (1e-15 * (np.abs(theta) @ norms))[..., None]


def slack(norms: Array, l1: Array, theta: Array) -> Array:
    """By how much each score of a quadratic may miss its condition."""
    return _SLACK * l1 + rounding(norms, theta)


def likeliest(entering: Array, excess: Array, norms: Array, theta: Array) -> Array:
    """The mask of `entering` columns, less the weakest if there are many beside those in use."""
    columns, kept = entering.nonzero()[0], entering.copy()
    order = np.argsort(-excess[columns] / norms[columns], kind="stable")
    kept[columns[order[12 + np.count_nonzero(theta) // 2 :]]] = False
    return kept


class QuadraticModel:
    """θᵀHθ/2 − linear·θ + l1·|θ| + l2·θ²/2, where H and l2 are the `system`'s at `lam`."""

    def __init__(self, system: System, linear: Array, l1: Array, lam: float) -> None:
        self.system, self.linear, self.l1, self.lam = system, linear, l1, lam
        self._kinked = l1 > 0

    def _solve(self, signs: Array) -> Array:
        """The minimum under `signs`, which loses those of any columns that others explain."""
        self.system.use((signs != 0) >= self._kinked, self.lam)
        signs *= self.system.used
        return self.system.solve(self.linear - self.l1 * signs)

    def _score(self, theta: Array) -> Array:
        return self.linear - self.system.times(theta)

    def _entering(self, theta: Array, score: Array) -> Array:
        """The columns left out that would lower the objective; if there are many, the likeliest."""
        excess, norms = np.abs(score) - self.l1, self.system.norms
        entering = (excess > slack(norms, self.l1, theta)) > self.system.used
        return likeliest(entering, excess, norms, theta).nonzero()[0]

    def _residual(self, theta: Array, score: Array, signs: Array) -> Array:
        residual = score - self.l1 * signs
        if self.system.ridged:
            residual -= self.lam * self.system.squared * theta
        return residual * self.system.used

    def _refined(self, theta: Array, score: Array, signs: Array) -> tuple[Array, Array]:
        """A solution of the system, improved until only rounding is left."""
        allowed = slack(self.system.norms, self.l1, theta)
        for attempt in range(6):
            residual = self._residual(theta, score, signs)
            if (np.abs(residual) <= allowed).all():
                break
            if attempt == 3:
                self.system.forget()
                theta = self._solve(signs)
            else:
                theta = theta + self.system.solve(residual)
            score = self._score(theta)
        return theta, score

    def descend(self, theta: Array) -> tuple[Array, Array]:
        """Go downhill from `theta`, letting columns in only at the minimum of those already in."""
        signs, singly = np.sign(theta) * self._kinked, False
        seen: set[int] = set()
        while True:
            target = self._solve(signs)
            target, score = self._refined(target, self._score(target), signs)
            wrong = target * signs < 0
            if (stuck := wrong & (theta == 0)).any():
                signs[stuck] = 0
            elif wrong.any():
                theta = self._towards(theta * self.system.used, target, wrong)
                signs = np.sign(theta) * self._kinked
            else:
                theta, entering = target, self._entering(target, score)
                # Only rounding can bring the same signs back. Columns that nearly repeat others
                # can cause it, and are safe if they come one at a time.
                repeated = (key := hash(signs.tobytes())) in seen
                if not entering.size or (repeated and singly):
                    return theta, score
                if repeated:
                    seen, singly = set(), True
                    self.system.forget()
                    self._solve(signs)
                seen.add(key)
                excess = (np.abs(score) - self.l1)[entering] / self.system.norms[entering]
                entering = entering[np.argsort(-excess, kind="stable")[: 1 if singly else None]]
                theta, signs = self._admit(theta, score, signs, entering)

    def _admit(
        self, theta: Array, score: Array, signs: Array, entering: Array
    ) -> tuple[Array, Array]:
        """Let columns in. If those in use explain them all, the first takes the place of one."""
        wider = signs.copy()
        wider[entering] = np.sign(score[entering]) * self._kinked[entering]
        self._solve(wider)
        if self.system.used[entering].any():
            return theta, wider
        direction = np.zeros(len(theta))
        direction[entering[0]] = np.sign(score[entering[0]])
        # This changes no fitted value, and lowers the penalty until a coefficient reaches zero.
        direction -= self.system.solve(self.system.times(direction))
        size = np.abs(direction) * self.system.norms
        blocking = (direction * signs < 0) & (size > 1e-10 * size.max())
        if blocking.any():
            theta = _first_zero(theta, direction, blocking)[0]
        return theta, np.sign(theta) * self._kinked

    def _towards(self, theta: Array, target: Array, wrong: Array) -> Array:
        """A lower point on the way to `target`, with coefficients stopped at zero."""
        safe, reach = _first_zero(theta, target - theta, wrong)
        if np.count_nonzero(wrong) > 1:
            lowest = self._value(safe)
            for step in (1, 1 / 2, 1 / 4, 1 / 8):
                if step <= reach:
                    break
                trial = theta + step * (target - theta)
                trial[wrong & (trial * theta < 0)] = 0
                if self._value(trial) < lowest:
                    return trial
        return safe

    def _value(self, theta: Array) -> float:
        bent = self.system.times(theta) + self.lam * self.system.squared * theta
        return float(theta @ (bent / 2 - self.linear) + self.l1 @ np.abs(theta))


def _first_zero(theta: Array, direction: Array, blocking: Array) -> tuple[Array, float]:
    """The point along `direction` at which a `blocking` coefficient is first zero, and the step."""
    columns = blocking.nonzero()[0]
    steps = -theta[columns] / direction[columns]
    moved = theta + steps.min() * direction
    moved[columns[steps <= steps.min() * (1 + 1e-14)]] = 0
    return moved, float(steps.min())
