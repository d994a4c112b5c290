"""The restricted likelihood of smoothing parameters, when the deviance is a quadratic."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inferreg.core.newton import inverse_root
from inferreg.records import Array

_LONGEST_STEP = 3.0


class RemlCriterion(NamedTuple):
    """The criterion at some ρ = log λ, with its derivatives and the change in the coefficients."""

    value: float
    gradient: Array
    hessian: Array
    change: Array

    def movable(self, rho: Array, lower: Array, upper: Array) -> Array:
        """Which of ρ can go downhill without leaving the bounds."""
        return np.where(self.gradient > 0, rho > lower, rho < upper)


@dataclass(frozen=True, eq=False)
class QuadraticDeviance:
    """The deviance D − 2sᵀδ + δᵀGδ, as the penalised coefficients move from w to w + δ.

    The others are at their best for each δ. The penalty is Σλⱼ|wⱼ|², over the smooths j.

    Attributes
    ----------
    deviance, score, gram, coefficients
        D, s, G and w.
    drift
        The gradient in δ of the log determinant of the information, whose weights move too.
    members
        A row for each coefficient and a column for each smooth, with 1 where it belongs.
    df
        The rows less the unpenalised coefficients, or None if the dispersion is known to be 1.
    """

    deviance: float
    score: Array
    gram: Array
    coefficients: Array
    drift: Array
    members: Array
    df: float | None

    @property
    def level(self) -> float:
        """The part of the criterion that `at` leaves out, since it would swamp the rest."""
        return self.deviance if self.df is None else self.df * math.log(self.deviance)

    def at(self, rho: Array) -> RemlCriterion | None:
        """Minus twice the log restricted likelihood; None where G + Λ is not positive definite.

        That is P + log|G + Λ| − log|Λ| for the least penalised deviance P, or with df·log P in
        place of P if the dispersion is profiled out.
        """
        members, weights = self.members, self.members @ np.exp(rho)
        root = inverse_root(self.gram + np.diag(weights))
        if root is None:
            return None
        inverse = root @ root.T
        change = inverse @ (self.score - weights * self.coefficients)
        moved = self.coefficients + change
        pulls = members * (weights * moved)[:, None]
        slopes = inverse @ pulls

        first = moved @ pulls
        value = float(change @ (self.gram @ change - 2 * self.score) + first.sum())
        second = np.diag(first) - 2 * pulls.T @ slopes
        if self.df is not None:
            ratio = max(value / self.deviance, 1e-14 - 1)
            value, total = self.df * math.log1p(ratio), self.deviance * (1 + ratio)
            second = self.df / total * (second - np.outer(first, first / total))
            first = self.df / total * first

        shares = inverse * weights
        traces, drifts = shares.diagonal() @ members, -self.drift @ slopes
        crossed = (members * (self.drift @ shares)[:, None]).T @ slopes
        return RemlCriterion(
            value + self.drift @ change - np.log(root.diagonal() ** 2 * weights).sum(),
            first + traces - members.sum(axis=0) + drifts,
            second
            + np.diag(traces + drifts)
            - members.T @ (shares * shares.T) @ members
            + (crossed + crossed.T),
            change,
        )

    def descend(
        self, rho: Array, here: RemlCriterion, lower: Array, upper: Array
    ) -> tuple[Array, RemlCriterion]:
        """The minimum within the bounds that Newton's method reaches from ρ."""
        for _ in range(200):
            step = _newton_step(here, here.movable(rho, lower, upper))
            if -here.gradient @ step < 1e-18:
                break
            for _ in range(20):
                trial = np.clip(rho + step, lower, upper)
                there = self.at(trial)
                if there and there.value <= here.value + 1e-12 * (1 + abs(here.value)):
                    break
                step /= 2
            else:
                break
            moved, rho, here = np.abs(trial - rho).max(), trial, there
            if moved < 1e-7:
                break
        return rho, here


def _newton_step(here: RemlCriterion, free: Array) -> Array:
    """A step of the `free` parameters that goes downhill even where the criterion is concave."""
    values, vectors = np.linalg.eigh(here.hessian[np.ix_(free, free)])
    lengths = -(here.gradient[free] @ vectors) / np.maximum(np.abs(values), 1e-10)
    step = np.zeros(len(free))
    step[free] = vectors @ np.clip(lengths, -_LONGEST_STEP, _LONGEST_STEP)
    return step
