"""The excluded instruments' effects on each variable: their strength, and Anderson and Rubin's test."""

from collections.abc import Callable
from itertools import combinations, pairwise

import numpy as np

from inferreg.covariance.specification import Specification
from inferreg.data.design import Design
from inferreg.errors import FitError
from inferreg.inference import reference
from inferreg.models.iv.joint import Joint
from inferreg.records import Array, record

_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 41)


@record("reduced-form")
class ReducedForm:
    """The regressions on the instruments of each endogenous column and, last, of the residual.

    Attributes
    ----------
    columns
        The positions of the endogenous columns that are not aliased.
    scales
        The length of what the exogenous columns leave of each variable, which is divided by it.
    effects
        A column of coefficients for each variable, with the excluded instruments made orthonormal.
    covariances
        For each pair of variables, the symmetric part of their coefficients' covariance.
    factor, df
        What an F statistic for all the instruments is multiplied by, and its denominator's df.
    """

    columns: Array
    scales: Array
    effects: Array
    covariances: Array
    factor: float
    df: float

    @classmethod
    def of(
        cls, joint: Joint, design: Design, asked: Specification, columns: Array, theta: Array
    ) -> "ReducedForm":
        """Every covariance is quadratic in the residuals, so those of sums give the cross terms."""
        variables = np.vstack([np.eye(joint.table.shape[1])[columns], joint.residual(theta)])
        scales = np.linalg.norm(variables @ joint.table[joint.n_exogenous :].T, axis=1)
        variables /= np.where(scales > 0, scales, 1)[:, None]
        basis, size = joint.instruments, len(variables)
        tested = np.eye(joint.excluded.stop)[joint.excluded]
        covariances = np.zeros((size, size, len(tested), len(tested)))
        for i, j in [*((i, i) for i in range(size)), *combinations(range(size), 2)]:
            residual = joint.unexplained(variables[i] + (i != j) * variables[j], basis)
            found = joint.auxiliary(design, asked, basis, residual).covariance.jointly(tested)
            root = found.factor_of(tested)
            square = root @ root.T
            if i != j:
                square = (square - covariances[i, i] - covariances[j, j]) / 2
            covariances[i, j] = covariances[j, i] = square
        try:
            factor, df = found.joint_test(tested)
        except FitError:
            factor = df = np.nan
        return cls(
            columns, scales, joint.table[joint.excluded] @ variables.T, covariances, factor, df
        )

    @property
    def n_instruments(self) -> int:
        return len(self.effects)

    @property
    def _n_restrictions(self) -> int:
        """The instruments that are left once all endogenous columns but one have used one each."""
        return self.n_instruments - len(self.columns) + 1

    def _covariance(self, weights: Array) -> Array:
        return np.einsum("i,j,ijkl->kl", weights, weights, self.covariances)

    def _wald(self, weights: Array) -> tuple[float, Array]:
        """χ² for the instruments having no effect on a combination of the variables, and its slope."""
        effect, covariance = self.effects @ weights, self._covariance(weights)
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance))
        solved = vectors @ (effect @ vectors / np.maximum(values, 1e-30 + 1e-14 * values[-1]))
        spread = np.einsum("k,l,ijkl->ij", solved, solved, self.covariances)
        return float(effect @ solved), 2 * (solved @ self.effects - spread @ weights)

    def _has_rank(self, j: int) -> bool:
        """Whether a variable's covariance has the rank for a test of all the instruments."""
        values = np.linalg.eigvalsh(np.nan_to_num(self.covariances[j, j]))
        return bool(self.df > 0 and values[0] > 1e-12 * values[-1])

    @property
    def testable(self) -> bool:
        """Whether there is an Anderson–Rubin test."""
        return bool(self.scales[-1] > 0) and self._has_rank(-1)

    def strength(self) -> Array:
        """For each endogenous column: F, the effective F, the conditional F, and partial R²."""
        first, rows = self.effects[:, :-1], []
        for j, own in enumerate(np.eye(len(self.scales))[:-1]):
            given = own.copy()
            others = np.flatnonzero(own[:-1] == 0)
            given[others] = -np.linalg.lstsq(first[:, others], first[:, j])[0]
            explained = float(first[:, j] @ first[:, j])
            if explained > 1 - 1e-13:
                rows.append([np.inf, np.inf, self._effective(given), 1.0])
                continue
            usual = (
                self.factor * self._wald(own)[0] / self.n_instruments
                if self._has_rank(j)
                else np.nan
            )
            rows.append([usual, self._effective(own), self._effective(given), explained])
        return np.array(rows) * [1, 1, self.n_instruments / self._n_restrictions, 1]

    def _effective(self, weights: Array) -> float:
        noise = np.trace(self._covariance(weights))
        return np.inf if noise <= 1e-20 else float(np.sum((self.effects @ weights) ** 2) / noise)

    def _check_testable(self) -> None:
        if not self.testable:
            raise FitError(
                f"There is no Anderson–Rubin test of {self.n_instruments} instruments, since their "
                "covariance is singular: there are too few clusters, or the fit is exact."
            )

    def statistic(self, gaps: Array) -> float:
        """Anderson and Rubin's F, for coefficients that exceed the estimates by `gaps`."""
        self._check_testable()
        weights = np.append(-gaps, 1) * self.scales
        return self.factor * self._wald(weights / np.linalg.norm(weights))[0] / self.n_instruments

    def _least(self, j: int, angle: float) -> float:
        """The least χ² over the other coefficients, when the gap of the j-th is tan(angle) scales."""
        size = len(self.scales)
        span = np.delete(np.eye(size), j, axis=1)
        span[j, -1], span[-1, -1] = -np.sin(angle), np.cos(angle)
        if size == 2:
            return self._wald(span[:, 0])[0]
        from scipy import linalg, optimize

        # LIML's combination is the answer under equal variances, and otherwise a good start.
        signal, noise = self.effects.T @ self.effects, np.einsum("ijkk->ij", self.covariances)
        start = linalg.eigh(span.T @ signal @ span, span.T @ (signal + noise) @ span)[1][:, 0]

        def objective(weights: Array) -> tuple[float, Array]:
            value, slope = self._wald(span @ weights)
            return value, slope @ span

        return float(optimize.minimize(objective, start / np.linalg.norm(start), jac=True).fun)

    def accepted(self, j: int, alpha: float, error: float) -> Array:
        """The intervals of gaps of the j-th coefficient that are not rejected, one to a row.

        The line is searched as a circle, so that no end is too far. `error` is a likely half-width.
        """
        self._check_testable()
        size, unit = self._n_restrictions, self.scales[-1] / self.scales[j]
        critical = size * reference.f_critical(alpha, size, self.df) / self.factor
        near = np.arctan(np.tan(_ANGLES[1:-1]) * (2 * error / unit if error > 0 else 1))
        angles = _negative_parts(lambda a: self._least(j, a) - critical, np.union1d(_ANGLES, near))
        return np.where(
            np.abs(angles) < np.pi / 2, np.tan(angles) * unit, np.copysign(np.inf, angles)
        )


def _negative_parts(function: Callable[[float], float], grid: Array) -> Array:
    """The intervals within a grid's range on which a smooth function is not positive."""
    from scipy import optimize

    values = dict(zip(grid, map(function, grid), strict=True))
    for before, at, after in zip(grid, grid[1:], grid[2:], strict=False):
        # An interval, or a hole in one, may hide between the points beside a turning point.
        if 0 < values[at] / values[before] < 1 and 0 < values[at] / values[after] < 1:
            sign, options = np.sign(values[at]), {"xatol": 1e-4 * (after - before)}
            turn = optimize.minimize_scalar(
                lambda a, sign=sign: sign * function(a), bounds=(before, after), options=options
            )
            values[turn.x] = sign * turn.fun
    ends = [
        optimize.brentq(function, a, b, xtol=1e-13 * (b - a))
        for a, b in pairwise(sorted(values))
        if (values[a] > 0) != (values[b] > 0)
    ]
    first, last = ([end] * bool(values[end] <= 0) for end in (grid[0], grid[-1]))
    return np.reshape([*first, *ends, *last], (-1, 2))
