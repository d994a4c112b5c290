"""Penalised likelihood, with smoothing parameters that maximise the restricted likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from inferreg.core.newton import NotConverged, Solution, minimise
from inferreg.core.separation import finite_minimum
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, NotApplicable
from inferreg.families.glm import Family, Gaussian
from inferreg.families.response import Response
from inferreg.limits import require_memory
from inferreg.models.gam.reml import QuadraticDeviance, RemlCriterion
from inferreg.models.glm.objective import Deviance, predictor, weighted_terms
from inferreg.models.glm.solver import GLMFit, conclude
from inferreg.models.glm.start import find_start
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array, frozen

_STIFFEST, _LOOSEST = 1e6, 1e-10
"""Bounds on λ, as multiples of the information in a smooth's strongest and typical column."""

_MOST_ROUNDS = 200
_SAMPLED_ROWS = 4_096
_SEPARATED = (
    "The smooths can separate the responses, fitting many rows perfectly, so REML asks for ever "
    "less smoothing and has no answer. Use more rows or fewer smooths, or fix λ, as in "
    "fit(smoothing=1e-3)."
)


@frozen
class GAMFit(GLMFit):
    """A fit that minimises the deviance plus θᵀSθ. Its root is that of (ZᵀWZ + S)⁻¹.

    Attributes
    ----------
    penalty
        The diagonal of S, which has no other entries.
    with_mean
        Whether bands include the error of the overall level by default.
    """

    penalty: Array
    with_mean: bool = True

    @cached_property
    def edf(self) -> Array:
        """Each column's effective degrees of freedom: the diagonal of I − (ZᵀWZ + S)⁻¹S."""
        shrunk = np.einsum("ij,ij->i", self.root, self.root) * self.penalty
        return np.maximum(~self.aliased - shrunk, 0)

    def refit(self, rows: Rows) -> GLMFit:
        raise NotApplicable("There is no bootstrap for a GAM. Its bands allow for the smoothing.")


def fit_gam(
    response: Response, family: Family, groups: Sequence[Array], given: Array, maxiter: int = 100
) -> GAMFit:
    """Minimise the deviance plus Σλⱼ|θⱼ|², where θⱼ are the coefficients in each of the `groups`.

    Each λ is `given`, or where that is NaN, chosen by Laplace's approximation to the restricted
    likelihood. Each round fits θ, expands the deviance about it, and finds the best λ for that
    expansion within a trust region. The expansion has the criterion's exact gradient, and for
    normal errors is exact.
    """
    size = len(response.rows.shift)
    require_memory(12 * size**2, f"A GAM on {size:,} columns", "Merge levels, or lower k.")
    with one_blas_thread():
        bounds = _bounds(response, family, groups)
        rho, lower, upper = np.where(np.isnan(given), bounds, np.log(given))
        members = np.zeros((size, len(groups)))
        for j, columns in enumerate(groups):
            members[columns, j] = 1
        # The start is found in a basis where a stiffer penalty would round the data away.
        penalty = np.diag(members @ np.exp(np.minimum(rho, bounds[2])))
        found, theta = find_start(response, family, penalty, None)
        basis = replace(found.basis, root=_separated(found.basis.root, members.sum(axis=1) > 0))
        problem = _Problem(Deviance(response, family, basis, found.aliased), members, maxiter)
        solution = finite_minimum(problem.objective(rho), theta, maxiter)
        if np.isnan(given).any():
            rho, solution = problem.optimise(rho, solution, lower, upper)

        theta, point, root = solution[:3]
        objective = replace(problem.objective(rho), basis=replace(basis, root=root))
        known = point._replace(information=np.eye(root.shape[1])), root
        found = found._replace(basis=objective.basis)
        fit = conclude(
            objective, found, theta, solution.iterations, False, known if family.canonical else None
        )
    fit = GAMFit.like(fit, penalty=members @ np.exp(rho))
    # So slight a penalty leaves a smooth free, unless the information itself has drained away.
    for columns, slight in zip(groups, np.isnan(given) & (rho < lower + 7), strict=True):
        if slight and point.extreme and fit.edf[columns].sum() < len(columns) - 1:
            raise FitError(_SEPARATED)
    df_resid = fit.nobs - float(fit.edf.sum())
    dispersion = 1.0 if family.discrete else fit.pearson / df_resid if df_resid > 0 else np.nan
    return replace(fit, df_resid=df_resid, dispersion=dispersion)


def _bounds(response: Response, family: Family, groups: Sequence[Array]) -> Array:
    """log λ to start from, which shrinks about half of each smooth's columns, and its limits."""
    rows, sample = response.rows, response.rows.sample(_SAMPLED_ROWS)
    squares = _squares(sample) * (rows.n / sample.n)
    if not all(squares[columns].all() for columns in groups):
        squares = rows.reduce(_squares)
    mean = np.array([response.mean if response.mean > 0 else response.mean_square**0.5])
    weight = family.terms(mean, family.link(mean)).information
    logs = [np.log(np.where(squares[each] > 0, squares[each], 1) * weight) for each in groups]
    typical, strongest = (np.array([summary(each) for each in logs]) for summary in (np.mean, max))
    return np.array([typical, typical + np.log(_LOOSEST), strongest + np.log(_STIFFEST)])


def _squares(block: Block) -> Array:
    return replace(block, shift=np.zeros_like(block.shift)).gram(block.weights).diagonal()


def _separated(root: Array, penalised: Array) -> Array:
    """The same span, in columns that move no penalised coefficient and then ones that move one.

    The penalty is diagonal in that basis, so however large it is, it costs no digits.
    """
    size = int(penalised.sum())
    turn, triangle = np.linalg.qr(root[penalised].T, mode="complete")
    own = np.linalg.solve(triangle[:size], turn[:, :size].T).T
    directions = root @ np.hstack([turn[:, size:], own])
    directions[penalised] = np.eye(size, root.shape[1], root.shape[1] - size)
    return directions


class _Expansion(NamedTuple):
    """The deviance about the fit at ρ.

    With the penalised coefficients changed by δ, the best θ is `theta` + `follow`·δ. `here` is
    the criterion at ρ, less `level`.
    """

    rho: Array
    solution: Solution
    quadratic: QuadraticDeviance
    theta: Array
    follow: Array
    level: float
    here: RemlCriterion


@dataclass(frozen=True, eq=False)
class _Problem:
    """An unpenalised deviance in a `_separated` basis, and the smooth that each column is in."""

    deviance: Deviance
    members: Array
    maxiter: int

    @property
    def exact(self) -> bool:
        """Whether the deviance is a quadratic."""
        return self.deviance.family == Gaussian()

    def objective(self, rho: Array) -> Deviance:
        return replace(self.deviance, penalty=np.diag(self.members @ np.exp(rho)))

    def optimise(
        self, rho: Array, solution: Solution, lower: Array, upper: Array
    ) -> tuple[Array, Solution]:
        """The best ρ within the bounds, and the fit there."""
        now, reach = self._expand(rho, solution), np.inf
        for done in progress(iter(range(_MOST_ROUNDS)), "Choosing smoothness"):
            box = np.maximum(lower, now.rho - reach), np.minimum(upper, now.rho + reach)
            rho, promised = now.quadratic.descend(now.rho, now.here, *box)
            gain, noise = now.here.value - promised.value, 1e-10 + 1e-14 * abs(now.level)
            # Normal errors need more than one round only to recover digits from a very close fit.
            if gain <= 10 * noise or (self.exact and done == 4):
                free = now.here.movable(now.rho, lower, upper)
                if reach > 1e-4 or (np.abs(now.here.gradient[free]) < 0.01).all():
                    return now.rho, now.solution
                break
            found, gained = self._refit(now, rho, promised.change)
            distance = np.abs(rho - now.rho).max()
            if self.exact or gained >= gain / 4 - noise:
                now, reach = found, max(reach, 2 * distance)
            else:
                reach = distance / 3
        if now.solution.point.extreme:
            raise FitError(_SEPARATED)
        raise NotConverged(
            "The smoothing parameters did not converge. Use fewer smooths or a smaller k, or fix "
            "them with fit(smoothing=)."
        )

    def _refit(self, now: _Expansion, rho: Array, change: Array) -> tuple[_Expansion, float]:
        """The expansion at another ρ, and by how much the criterion is lower there."""
        try:
            start = now.theta + now.follow @ change
            found = self._expand(rho, minimise(self.objective(rho), start, self.maxiter))
        except NotConverged:
            if self.exact:
                raise
            return now, -np.inf
        return found, now.level - found.level + now.here.value - found.here.value

    def _expand(self, rho: Array, solution: Solution) -> _Expansion:
        response, family = self.deviance.response, self.deviance.family
        directions, point = self.deviance.directions, solution.point
        theta, penalised = solution.theta - solution.step, self.members.any(axis=1)
        members, coefficients = self.members[penalised], theta[penalised]
        weights, free = members @ np.exp(rho), directions.shape[1] - len(members)
        drift = np.zeros(directions.shape[1])
        if not self.exact:
            drift = response.rows.reduce(partial(_drift, family, theta, solution.root)) @ directions

        # Eliminate the unpenalised directions.
        lower = np.linalg.cholesky(point.information[:free, :free])
        solved = np.linalg.solve(
            lower, np.column_stack([point.information[:free, free:], point.score[:free]])
        )
        cross, effects = solved[:, :-1], solved[:, -1]
        moves = np.linalg.solve(lower.T, solved)
        deviance = max(point.value - weights @ coefficients**2 - effects @ effects, 0.0)
        quadratic = QuadraticDeviance(
            deviance + 1e-12 * self.deviance.unit(point),
            point.score[free:] + weights * coefficients - effects @ cross,
            point.information[free:, free:] - np.diag(weights) - cross.T @ cross,
            coefficients,
            drift[free:] - drift[:free] @ moves[:, :-1],
            members,
            None if family.discrete else max(response.nobs - free, 1),
        )
        here = quadratic.at(rho)
        if here is None:
            raise NotConverged("The information is singular. Use a smaller k, or fewer terms.")
        return _Expansion(
            rho,
            solution,
            quadratic,
            theta + directions[:, :free] @ moves[:, -1],
            directions[:, free:] - directions[:, :free] @ moves[:, :-1],
            quadratic.level + 2 * np.log(lower.diagonal()).sum() + drift[:free] @ moves[:, -1],
            here,
        )


def _drift(family: Family, theta: Array, root: Array, block: Block) -> Array:
    """The gradient in θ of log|ZᵀWZ + S|, which is Σ(dw/dη)|Bᵀz|²z for the root B."""
    eta, (low, high) = predictor(block, theta), family.domain
    step = 1e-4 if low == -high else 1e-4 * np.minimum(eta - low, high - eta)
    with np.errstate(all="ignore"):
        above, below = (
            weighted_terms(family, block, eta + h, True).information for h in (step, -step)
        )
    basis = block.dot(root)
    return block.tdot((above - below) / (2 * step) * np.einsum("ij,ij->i", basis, basis))
