"""Tests and intervals for Firth's fit, from the penalised likelihood wherever Wald's would fail."""

from functools import partial

import numpy as np

from inferreg.core.factorise import complement
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.models.glm.solver import GLMFit
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array

_QUADRATIC_WITHIN = 0.3


def curved(fit: GLMFit, design: Design) -> Array:
    """The coefficients for which one standard error moves some row's predictor too far for Wald."""
    kept = np.flatnonzero(~fit.aliased)
    loadings = fit.coordinates.to_user(fit.root)[kept]
    moves = fit.root @ (loadings / np.linalg.norm(loadings, axis=1, keepdims=True)).T
    return kept[design.rows.reduce(partial(_far, moves)) > 0]


def _far(moves: Array, block: Block) -> Array:
    return np.sum(np.abs(block.dot(moves)) > _QUADRATIC_WITHIN, axis=0)


def penalised_ratios(fit: GLMFit, design: Design, chosen: Array) -> Array:
    """For each of some coefficients, the rise in the penalised deviance when it is held at zero."""
    objective = fit.objective(design)
    refit, loadings = fit.restricted(objective), fit.coordinates.to_user(objective.directions)
    rises = []
    with one_blas_thread():
        best = refit(fit.theta, np.zeros((fit.rank, 0)))[1]
        for j in progress(chosen, "Profiling"):
            line = np.linalg.solve(best.information, loadings[j])
            move = objective.directions @ line * (-fit.params[j] / (loadings[j] @ line))
            # Far from the estimate the others do not follow in a straight line, so it goes by steps.
            steps = int(min(abs(fit.params[j]) / (loadings[j] @ line) ** 0.5 / 2, 7)) + 1
            theta, free = fit.theta, complement(loadings[j][None])
            for _ in range(steps):
                theta, point = refit(theta + move / steps, free)
            rises.append(max(point.value - best.value, 0.0))
    return np.array(rises) / fit.dispersion
