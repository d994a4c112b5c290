"""The penalty on each column, and the optimality conditions under it."""

from typing import NamedTuple

import numpy as np

from inferreg.records import Array, record, unlocked

_BARRIER = 1e300
"""An l1 that no score reaches. Unlike infinity, it can be multiplied by zero."""


class ColumnMoments(NamedTuple):
    """The count and weight of the rows, and each shifted column's weighted sum and sum of squares."""

    nobs: float
    weight: float
    sums: Array
    squares: Array


@record("penalty")
class Penalty:
    """λ Σ fⱼ[(1 − r)(sⱼθⱼ)² + r|sⱼθⱼ|], for `factors` f, `scales` s and `l1_ratio` r.

    Attributes
    ----------
    held
        The columns whose coefficients stay at zero: constant ones, and aliased unpenalised ones.
    """

    l1_ratio: float
    factors: Array
    scales: Array
    held: Array

    @unlocked
    def absolute(self) -> Array:
        """l1 at λ = 1."""
        return self.l1_ratio / 2 * self.factors * self.scales

    @unlocked
    def squared(self) -> Array:
        """l2 at λ = 1."""
        return (1 - self.l1_ratio) * self.factors * self.scales**2

    @unlocked
    def free(self) -> Array:
        """Which columns are fitted without a penalty."""
        return (self.factors == 0) & ~self.held

    @unlocked
    def shrunk(self) -> Array:
        """Which columns are fitted with one."""
        return (self.factors > 0) & ~self.held

    def l1(self, lam: Array | float) -> Array:
        """The size that each score must pass for its coefficient to leave zero."""
        return np.where(self.held, _BARRIER, lam * self.absolute)

    def at(self, columns: Array) -> "Penalty":
        """The penalty on some of the columns."""
        parts = (self.factors, self.scales, self.held)
        return Penalty(self.l1_ratio, *(part[columns] for part in parts))

    def size(self, theta: Array) -> Array:
        """t, the sum that λ multiplies, for a vector or for each row of a matrix."""
        return 2 * np.abs(theta) @ self.absolute + theta**2 @ self.squared

    def misses(self, lam: Array | float, theta: Array, score: Array) -> Array:
        """How far each score is from the penalty's subgradient. `lam` may be a column of values."""
        l1, pull = lam * self.absolute, score - lam * self.squared * theta
        miss = np.where(theta == 0, np.abs(pull) - l1, np.abs(pull - np.copysign(l1, theta)))
        return np.maximum(miss, 0) * ~self.held


class PenaltySpecification(NamedTuple):
    """What the user asks of the penalty, before the columns' spread is known.

    Attributes
    ----------
    aliased
        The unpenalised columns that earlier ones explain.
    shift, intercept
        What was subtracted from each column, and whether the design has a constant.
    """

    l1_ratio: float
    standardize: bool
    factors: Array
    aliased: Array
    shift: Array
    intercept: bool

    def learn(self, moments: ColumnMoments) -> Penalty:
        """The penalty for rows with these moments."""
        square = moments.squares / moments.weight
        variance = square - (moments.sums / moments.weight) ** 2
        flat = variance <= 1e-14 * square + (2e-15 * self.shift) ** 2
        idle = flat & ((square == 0) | (self.intercept & (self.factors > 0)))
        if not self.standardize:
            return Penalty(self.l1_ratio, self.factors, np.ones(len(flat)), idle | self.aliased)
        # With no other constant, a column without spread is the intercept.
        factors = np.where(flat & ~idle, 0.0, self.factors)
        scales = np.sqrt(np.where(flat, 1.0, variance))
        return Penalty(self.l1_ratio, factors, scales, idle | self.aliased)
