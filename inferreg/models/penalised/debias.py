"""Estimates without the lasso's bias, and their standard errors.

Column j's estimate is corrected by zⱼᵀr, for the residuals r and a direction zⱼ that is nearly
orthogonal to every other column (Zhang and Zhang, 2014; van de Geer, Bühlmann, Ritov and Dezeure,
2014). The correction is inflated for the degrees of freedom that the fit spent (Bellec and
Zhang, 2022).
"""

import math
from dataclasses import replace

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.families import Binomial, Gaussian
from inferreg.families.response import response_totals
from inferreg.limits import require_memory
from inferreg.models.glm.firth import fit_firth
from inferreg.models.penalised.columns import ColumnProblem
from inferreg.models.penalised.descent import Descent
from inferreg.models.penalised.fit import PenalisedFit, unique_unpenalised
from inferreg.models.penalised.penalty import Penalty, PenaltySpecification
from inferreg.models.penalised.systems import dense
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array

_LEAK = 0.9
"""The aim for √n times the largest correlation of zⱼ with another column."""

_CLEAR = 2.0
"""zⱼ is exactly orthogonal to the columns whose coefficients are this many times σ/√n."""

_EASED, _EASED_FOR_CLASSES = 0.25, 0.1
"""The share of their penalty that those columns keep in the fit that a GLM is corrected from."""

_NEGLIGIBLE_BIAS = 0.25
"""In standard errors. It costs a 95% interval under one point of its coverage."""


def by_inverse(fit: PenalisedFit, rows: Rows) -> tuple[Array, Array, float, str] | None:
    """Estimates, errors, df and a note, if there are rows enough for exact orthogonality.

    The correction then undoes the penalty altogether, and gives the fit without it. For classes
    that has a bias of its own, away from zero, which Firth's adjustment removes.
    """
    linear, size = fit.family == Gaussian(), np.count_nonzero(~fit.penalty.held)
    if size > max(fit.nobs * (0.9 if linear else 0.1), min(10, fit.nobs - 1)):
        return None
    try:
        full = unique_unpenalised(rows, fit.family, fit.penalty)
    except FitError:
        return None
    note = "With this many rows, removing the bias gives the fit without a penalty."
    if _of_classes(fit):
        try:
            firth = fit_firth(response_totals(rows), fit.family, None, 200, False)
        except FitError:
            return None
        if (np.abs(firth.params - full.params) > _NEGLIGIBLE_BIAS * _errors(full)).any():
            full, note = firth, "With this many rows, removing the bias gives Firth's fit."
    return full.params, _errors(full), math.inf if fit.family.discrete else full.df_resid, note


def _of_classes(fit: PenalisedFit) -> bool:
    """Whether the fit is of a probability, under a link that Firth's adjustment suits."""
    return isinstance(fit.family, Binomial) and fit.family.domain == (-np.inf, np.inf)


def _errors(fit: Fit) -> Array:
    errors = np.linalg.norm(fit.coordinates.to_user(fit.root), axis=1) * fit.dispersion**0.5
    return np.where(fit.aliased, np.nan, errors)


def by_nodewise(fit: PenalisedFit, rows: Rows, wanted: Array) -> tuple[Array, Array]:
    """The `wanted` estimates and their errors. Each zⱼ is the residual of a lasso on the others."""
    if not fit.penalty.l1_ratio or not fit.edf < 0.8 * fit.nobs:
        raise FitError(
            "With few rows, collinear columns or separated classes, debiasing needs a sparse fit "
            "that leaves degrees of freedom to estimate the error. Use lasso, with lam chosen by "
            "cross-validation."
        )
    block = rows.collect("Debiasing without a fit at lam = 0")
    require_memory(3 * block.n * len(block.shift), "Debiasing", "Use fewer rows or columns.")
    problem, constant = ColumnProblem.of(block, fit.family), rows.coding.constant
    constant = np.zeros(len(fit.theta)) if constant is None else constant
    level = constant * rows.y_shift * problem.linear
    theta, edf = fit.theta - level, fit.edf
    nodes, roots, penalty = _linearised(problem, fit, theta, rows.shift)
    if not problem.linear:
        # One step cannot undo much shrinkage on a curved deviance, so it starts from less.
        share = _EASED_FOR_CLASSES if _of_classes(fit) else _EASED
        eased = replace(fit.penalty, factors=fit.penalty.factors * np.where(penalty.free, share, 1))
        theta = Descent(problem, eased, theta * eased.free).solve(np.array([fit.lam])).thetas[0]
        edf *= np.sum(theta != 0) / (np.sum(fit.theta != 0) or 1)
        nodes, roots, _ = _linearised(problem, fit, theta, rows.shift)
    params, residuals = fit.coordinates.to_user(theta + level), nodes.y

    room = fit.nobs - np.count_nonzero(penalty.free)
    variance = max(residuals @ residuals / room, float(fit.family.discrete))
    if _of_classes(fit):
        residuals = residuals + _firth_terms(problem, theta, nodes, roots, penalty.free)
    inflation = room / (fit.nobs - edf)
    leak = 2 * _LEAK * math.sqrt(roots @ roots / fit.nobs)
    # Far from the data, the intercept adds up the small errors of all the other coefficients.
    means = (rows.shift + nodes.matrix @ roots / (roots @ roots)) / penalty.scales
    limit = (math.sqrt(2 * math.log(len(means))) + 2) / math.sqrt(fit.nobs)
    centred = np.abs(means[penalty.shrunk]).max(initial=0) <= limit

    estimates, errors = np.full((2, len(wanted)), np.nan)
    with one_blas_thread():
        for i, j in enumerate(progress(wanted.tolist(), "Debiasing")):
            if penalty.held[j] or (constant[j] and not centred):
                continue
            matrix = nodes.matrix + np.outer(rows.shift, roots) if constant[j] else nodes.matrix
            direction = _direction(replace(nodes, matrix=matrix, y=matrix[j]), penalty, j, leak)
            if direction is not None:
                direction /= direction @ matrix[j]
                estimates[i] = params[j] + inflation * (direction @ residuals)
                errors[i] = inflation * math.sqrt(direction @ direction * variance)
    return estimates, errors


def _firth_terms(
    problem: ColumnProblem, theta: Array, nodes: ColumnProblem, roots: Array, free: Array
) -> Array:
    """What Firth's adjustment adds to the weighted residuals, for the columns in use."""
    leverages = np.sum(np.linalg.qr(nodes.matrix[free | (theta != 0)].T)[0] ** 2, axis=1)
    eta = theta @ problem.matrix + (0 if problem.offset is None else problem.offset)
    return leverages * problem.family.link.curvature(eta) / 2 / np.where(roots > 0, roots, np.inf)


def _linearised(
    problem: ColumnProblem, fit: PenalisedFit, theta: Array, shift: Array
) -> tuple[ColumnProblem, Array, Penalty]:
    """The weighted columns and residuals at θ, the roots of the weights, and the nodes' penalty."""
    _, scores, weights = problem.terms(theta)
    roots = np.ones(len(scores)) if weights is None else np.sqrt(weights)
    residuals = scores / np.where(roots > 0, roots, 1)
    nodes = ColumnProblem(dense(problem.matrix) * roots, residuals, Gaussian(), fit.nobs)
    moments = nodes.moments._replace(weight=roots @ roots, sums=nodes.matrix @ roots)
    specification = PenaltySpecification(
        1.0, True, np.sign(fit.penalty.factors), fit.penalty.held, shift, True
    )
    penalty = specification.learn(moments)
    error = math.sqrt(residuals @ residuals / fit.df_resid / moments.weight)
    clear = np.abs(theta) * penalty.scales > _CLEAR * error
    return nodes, roots, replace(penalty, factors=np.where(clear, 0.0, penalty.factors))


def _direction(node: ColumnProblem, penalty: Penalty, column: int, leak: float) -> Array | None:
    """A column's residual on the others, with λ tied to the residual's length.

    None if other columns repeat it, since nothing then tells their coefficients apart.
    """
    held = penalty.held.copy()
    held[column] = True
    descent = Descent(node, replace(penalty, held=held), np.zeros(len(held)))
    theta, squares, lam = descent.null.theta, descent.null.deviance, math.inf
    while squares > 1e-9 * (node.y @ node.y):
        used = np.flatnonzero(theta)
        if (aim := leak * math.sqrt(squares)) >= 0.9 * lam or len(used) > node.nobs / 2:
            return node.y - theta[used] @ node.matrix[used]
        _, (theta,), (squares,), _ = descent.solve(np.array([lam := aim]))
    return None
