"""Estimates without the lasso's bias, and their standard errors.

Column j's estimate is corrected by zⱼᵀr, for the residuals r and a direction zⱼ that is nearly
orthogonal to every other column (Zhang and Zhang, 2014; van de Geer, Bühlmann, Ritov and Dezeure,
2014). The correction is inflated for the degrees of freedom that the fit spent (Bellec and
Zhang, 2022).
"""

import math
from dataclasses import replace

import numpy as np

from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.families import Gaussian
from inferreg.limits import require_memory
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.solvers.shrinkage.descent import Descent
from inferreg.solvers.shrinkage.fit import PenalisedFit, unique_unpenalised
from inferreg.solvers.shrinkage.penalty import Penalty, Recipe
from inferreg.solvers.shrinkage.problems import Columns
from inferreg.solvers.shrinkage.systems import dense

_LEAK = 2.0
"""The aim for √n times the largest correlation of zⱼ with another column."""


def by_inverse(fit: PenalisedFit, rows: Rows) -> tuple[Array, Array, float] | None:
    """Estimates, errors and degrees of freedom, if there are rows enough for exact orthogonality.

    The correction then undoes the penalty altogether, and gives the fit without it.
    """
    linear, size = fit.family == Gaussian(), np.count_nonzero(~fit.penalty.held)
    if size + 10 > fit.nobs if linear and size > 10 else size > fit.nobs * (0.9 if linear else 0.1):
        return None
    try:
        full = unique_unpenalised(rows, fit.family, fit.penalty)
    except FitError:
        return None
    errors = np.linalg.norm(full.coordinates.to_user(full.root), axis=1) * full.dispersion**0.5
    errors[full.aliased] = np.nan
    return full.params, errors, math.inf if fit.family.discrete else full.df_resid


def by_nodewise(fit: PenalisedFit, rows: Rows, wanted: Array) -> tuple[Array, Array]:
    """The `wanted` estimates and their errors. Each zⱼ is the residual of a lasso on the others."""
    if not fit.penalty.l1_ratio or not fit.edf < 0.8 * fit.nobs:
        raise FitError(
            "Without a fit at lam = 0, debiasing needs a sparse one that leaves degrees of freedom "
            "to estimate the error. Use lasso, with lam chosen by cross-validation."
        )
    block = rows.collect("Debiasing without a fit at lam = 0")
    require_memory(3 * block.n * len(block.shift), "Debiasing", "Use fewer rows or columns.")
    problem, constant = Columns.of(block, fit.family), rows.coding.constant
    level = 0 if constant is None or not problem.linear else constant * rows.y_shift
    _, scores, weights = problem.terms(fit.theta - level)
    roots = np.ones(block.n) if weights is None else np.sqrt(weights)
    residuals = scores / np.where(roots > 0, roots, 1)
    matrix = dense(problem.matrix) * roots

    nodes = Columns(matrix, residuals, Gaussian(), fit.nobs)
    moments = nodes.moments._replace(weight=roots @ roots, sums=matrix @ roots)
    factors = np.sign(fit.penalty.factors)
    penalty = Recipe(1.0, True, factors, fit.penalty.held, rows.shift, True).learn(moments)
    leak = 2 * _LEAK * math.sqrt(moments.weight / fit.nobs)
    inflation = fit.nobs / fit.df_resid
    noise = residuals**2 / (1 if block.counts is None else block.counts)
    if not fit.family.discrete:
        noise = np.full(block.n, residuals @ residuals / fit.nobs)
    # The user's intercept is the coefficient of a column of ones beside the unshifted columns.
    unshifted = matrix + np.outer(rows.shift, roots) if rows.shift.any() else matrix

    estimates, errors = np.full((2, len(wanted)), np.nan)
    with one_blas_thread():
        for i, j in enumerate(progress(wanted.tolist(), "Debiasing")):
            if penalty.held[j]:
                continue
            columns = unshifted if constant is not None and constant[j] else matrix
            direction = _direction(replace(nodes, matrix=columns, y=columns[j]), penalty, j, leak)
            if direction is not None:
                direction *= inflation / (direction @ columns[j])
                estimates[i] = fit.params[j] + direction @ residuals
                errors[i] = math.sqrt(direction**2 @ noise)
    return estimates, errors


def _direction(node: Columns, penalty: Penalty, column: int, leak: float) -> Array | None:
    """A column's residual on the others, with λ tied to the residual's length.

    None if another column repeats it, since nothing then tells their coefficients apart.
    """
    held = penalty.held.copy()
    held[column] = True
    descent = Descent(node, replace(penalty, held=held), np.zeros(len(held)))
    theta, squares, lam = descent.null.theta, descent.null.deviance, math.inf
    while (aim := leak * math.sqrt(squares)) < 0.9 * lam:
        _, (theta,), (squares,), _ = descent.solve(np.array([lam := aim]))
        if squares <= 1e-9 * descent.null.deviance:
            return None
        if np.count_nonzero(theta) > node.nobs / 2:
            break
    used = np.flatnonzero(theta)
    return node.y - theta[used] @ node.matrix[used]
