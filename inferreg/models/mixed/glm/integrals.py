"""−2 log L of a generalised mixed model, with the random effects integrated out, and its gradient."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from inferreg.data.block import Block
from inferreg.data.products import from_stacked
from inferreg.families import Family
from inferreg.families.glm import Terms
from inferreg.formula.coding import Coding
from inferreg.models.glm.objective import weighted_terms
from inferreg.models.mixed.factors import RandomFactor, block_diagonal, factor_roots
from inferreg.models.mixed.system import Elimination, System, group_sums
from inferreg.records import Array

_STEP = 1e-4
_LEAST_INFORMATION = 1e-100
_MOST_STEPS = 300

_SETTLED = 1e-10
"""The change in any linear predictor at which the random effects have reached their mode."""


@dataclass(frozen=True, eq=False)
class Observations:
    """All the rows, with the response as a mean, and their grouping factors."""

    block: Block
    factors: tuple[RandomFactor, ...]

    @cached_property
    def columns(self) -> list[Array]:
        return [each.columns(self.block) for each in self.factors]

    @cached_property
    def codes(self) -> list[Array]:
        return [each.codes(self.block) for each in self.factors]

    def terms(self, family: Family, eta: Array) -> Terms:
        """Each row's weighted deviance, score and observed information."""
        return weighted_terms(family, self.block, eta, observed=True)

    def growth(self, family: Family, eta: Array) -> Array:
        """The slope of that information in η."""
        above, below = (self.terms(family, eta + h).information for h in (_STEP, -_STEP))
        return (above - below) / (2 * _STEP)

    def dot(self, effects: list[Array]) -> Array:
        """Zb."""
        parts = zip(self.columns, self.codes, effects, strict=True)
        return np.sum([np.einsum("an,an->n", z, b[:, codes]) for z, codes, b in parts], axis=0)

    def tdot(self, values: Array) -> list[Array]:
        """Zᵀv, as effects × groups for each factor."""
        return [
            np.array([np.bincount(codes, z * values, factor.size) for z in columns])
            for factor, columns, codes in zip(self.factors, self.columns, self.codes, strict=True)
        ]

    def system(self, weights: Array, products: Array, design: Array | None = None) -> System:
        """That of any columns of a `design`, and of the column whose `products` with W are given."""
        weights = np.maximum(weights, _LEAST_INFORMATION)
        columns = np.vstack([*([] if design is None else design.T), products / weights])
        block = from_stacked(columns, Coding.of_matrix(range(len(columns) - 1)), self.block)
        block = block.reweighted(weights)
        sums = group_sums(self.factors, block)
        return System.of(self.factors, sums, np.eye(len(columns)), block.gram(weights))


class Integral(NamedTuple):
    """The deviance, its slopes in Λ and in each row's predictor, and the `effects` at their mode."""

    deviance: float
    root: Array
    rows: Array
    effects: list[Array]


class Integrator(Protocol):
    """A way to integrate, given the fixed part of η, and some effects that are near their mode."""

    def __call__(
        self, family: Family, fixed: Array, root: Array, near: list[Array]
    ) -> Integral: ...


@dataclass(frozen=True, eq=False)
class Laplace:
    """The penalised deviance at the mode of the effects, plus the log-determinant of its curvature."""

    data: Observations

    def mode(
        self, family: Family, fixed: Array, root: Array, near: list[Array]
    ) -> tuple[float, list[Array], Array, Terms, Elimination]:
        """The least penalised deviance; and there u, Zb, the rows' terms and the elimination."""
        data, roots = self.data, factor_roots(self.data.factors, root)

        def at(units: list[Array]) -> tuple[float, list[Array], Array, Terms]:
            random = data.dot([own @ u for own, u in zip(roots, units, strict=True)])
            terms = data.terms(family, fixed + random)
            return terms.deviance.sum() + sum(np.vdot(u, u) for u in units), units, random, terms

        point = at([np.linalg.lstsq(own, b, 1e-8)[0] for own, b in zip(roots, near, strict=True)])
        for _ in range(_MOST_STEPS):
            value, units, random, terms = point
            system = data.system(terms.information, terms.score + terms.information * random)
            elimination = Elimination(system, root)
            newton = (own.T @ x[:, 0] for own, x in zip(roots, elimination.scores, strict=True))
            steps = [new - old for new, old in zip(newton, units, strict=True)]
            for size in 0.5 ** np.arange(60):
                point = at([u + size * step for u, step in zip(units, steps, strict=True)])
                if point[0] <= value * (1 + 1e-11):
                    break
            if np.abs(point[2] - random).max() < _SETTLED:
                return *point, elimination
        raise np.linalg.LinAlgError

    def __call__(self, family: Family, fixed: Array, root: Array, near: list[Array]) -> Integral:
        data, roots = self.data, factor_roots(self.data.factors, root)
        value, units, random, terms, elimination = self.mode(family, fixed, root, near)
        # The log-determinant moves with η, and η with the mode; one more solution gives that part.
        variances = elimination.variance(data.columns, data.codes)
        growth = data.growth(family, fixed + random) * variances
        adjoint = Elimination(data.system(terms.information, growth), root)
        followed = data.dot([each[:, 0] for each in adjoint.effects()])
        rows = growth - terms.information * followed - 2 * terms.score
        parts = zip(data.tdot(rows), units, elimination.scores, adjoint.scores, roots, strict=True)
        moved = [sums @ u.T + s[:, 0] @ a[:, 0].T @ own for sums, u, s, a, own in parts]
        slopes = 2 * elimination.traces() + block_diagonal(moved)
        effects = [own @ u for own, u in zip(roots, units, strict=True)]
        return Integral(float(value + elimination.log_determinant), slopes, rows, effects)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Adaptive Gauss–Hermite quadrature, for one effect b = λu in each group."""

    data: Observations
    nodes: int

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        """The nodes, and the logs of their weights for a function that is not yet divided by φ."""
        points, weights = np.polynomial.hermite_e.hermegauss(self.nodes)
        return points, np.log(weights / weights.sum()) + points**2 / 2

    def _sums(self, values: Array) -> Array:
        return np.bincount(self.data.codes[0], values, self.data.factors[0].size)

    def _at(self, family: Family, fixed: Array, loads: Array, u: Array) -> tuple[Array, Terms]:
        """Each group's penalised deviance, and the rows' terms."""
        terms = self.data.terms(family, fixed + loads * u[self.data.codes[0]])
        return self._sums(terms.deviance) + u * u, terms

    def _mode(
        self, family: Family, fixed: Array, loads: Array, u: Array
    ) -> tuple[Array, Array, Terms]:
        (value, terms), largest = self._at(family, fixed, loads, u), np.abs(loads).max()
        for _ in range(_MOST_STEPS):
            step = self._sums(loads * terms.score) - u
            step /= 1 + self._sums(loads * loads * terms.information)
            if np.abs(step).max() * max(largest, 1) < _SETTLED:
                return u, value, terms
            for _ in range(60):
                trial, terms = self._at(family, fixed, loads, u + step)
                if not (worse := ~(trial <= value + 1e-9 * (value + 1))).any():
                    break
                step[worse] /= 2
            u, value = u + step, trial
        raise np.linalg.LinAlgError

    def __call__(self, family: Family, fixed: Array, root: Array, near: list[Array]) -> Integral:
        (z,), codes, size = self.data.columns[0], self.data.codes[0], root.item()
        loads, start = size * z, near[0][0] / size if abs(size) > 1e-100 else 0 * near[0][0]
        mode, least, terms = self._mode(family, fixed, loads, start.clip(-10, 10))
        squares = self._sums(z * z * terms.information)
        sd = (1 + size**2 * squares) ** -0.5

        # Posterior means: of the rows' scores, and of the log-density's slopes in u, τ and λ.
        scores, means = np.zeros(len(z)), np.zeros((4, len(mode)))
        for point, log_weight in zip(*self._rule, strict=True):
            u = mode + sd * point
            value, there = self._at(family, fixed, loads, u)
            weights, pull = np.exp(log_weight + (least - value) / 2), self._sums(z * there.score)
            scores += weights[codes] * there.score
            means += weights * np.array(
                [u**0, size * pull - u, (size * pull - u) * point, pull * u]
            )
        total, (by_mode, by_sd, by_size) = means[0], means[1:] / means[0]

        # The nodes follow the mode and the curvature there, which both follow η and λ.
        growth = loads * loads * self.data.growth(family, fixed + loads * mode[codes])
        by_curvature = -(sd**2) * (1 + sd * by_sd) / 2
        by_pull = (by_mode + by_curvature * self._sums(loads * growth)) * sd**2
        moved = by_curvature[codes] * growth - by_pull[codes] * loads * terms.information
        slope = by_size + 2 * by_curvature * size * squares + by_pull * self._sums(z * terms.score)
        slope += mode * self._sums(z * moved)
        deviance = least.sum() - 2 * np.log(sd * total).sum()
        rows = -2 * (scores / total[codes] + moved)
        return Integral(deviance, np.array([[-2 * slope.sum()]]), rows, [size * mode[None]])
