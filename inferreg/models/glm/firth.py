"""Firth's (1993) bias-reduced fit, which is finite even when the rows are separated.

It solves Σ(u + h·μ″/2μ′)·z = 0, for each row's score u and leverage h. Under a canonical link
that is the minimum of the deviance less the log determinant of the information.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.core.newton import Basis, NotConverged, Point, inverse_root
from inferreg.data.block import Block
from inferreg.errors import InferregError, count
from inferreg.families.glm import Family
from inferreg.families.response import Response
from inferreg.models.glm.objective import Deviance, predictor, weighted_terms
from inferreg.models.glm.solver import GLMFit, conclude
from inferreg.models.glm.start import find_start
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import Array

_MEMORY = 8
_TOLERANCE = 1e-20
_LONGEST_STEP = 3.0


class Adjusted(NamedTuple):
    """A solution: θ, the penalised deviance with the adjusted score there, and the steps taken."""

    theta: Array
    point: Point
    iterations: int


def fit_firth(
    response: Response, family: Family, start: Array | None, maxiter: int, observed: bool
) -> GLMFit:
    """The bias-reduced fit, with the plain `observed` or expected information at it."""
    if not family.discrete or family.domain != (-np.inf, np.inf):
        raise InferregError(
            "method='firth' is for probabilities under a link such as the logit, and for counts "
            "under the log link."
        )
    with one_blas_thread():
        columns, theta = find_start(response, family, None, start)
        objective = Deviance(response, family, columns.basis, columns.aliased)
        theta, _, iterations = solve_adjusted(objective, theta, maxiter)
        return replace(conclude(objective, columns, theta, iterations, observed), firth=True)


def solve_adjusted(
    objective: Deviance, theta: Array, maxiter: int, free: Array | None = None
) -> Adjusted:
    """Make the adjusted score vanish along the `free` directions.

    Newton steps that hold the leverages fixed converge only linearly, so near the solution they
    are extrapolated from the last few (Anderson's method).
    """
    free = np.eye(objective.directions.shape[1]) if free is None else free
    directions, position = objective.directions @ free, np.zeros(free.shape[1])
    history: list[tuple[Array, Array]] = []
    previous, move = np.inf, position
    for iteration in progress(iter(range(maxiter + 1)), "Firth steps"):
        here = theta + directions @ position
        point = _adjusted_at(objective, here)
        root = None if point is None else inverse_root(free.T @ point.information @ free)
        if point is None or root is None:
            move = move / 2
            position = position - move
            continue
        effects = point.score @ free @ root
        step, decrement = root @ effects, float(effects @ effects)
        if decrement <= _TOLERANCE or previous <= decrement <= 1e-14:
            return Adjusted(here, point, iteration)
        history = history[-_MEMORY:] if decrement < min(previous, 0.05) else []
        history.append((position + step, step))
        previous, move = decrement, step
        if len(history) > 1:
            ends, steps = (np.diff(each, axis=0).T for each in zip(*history, strict=True))
            metric = np.linalg.inv(root)
            mix = np.linalg.lstsq(metric @ steps, effects, rcond=1e-10)[0]
            # An extrapolation against the score would head for a saddle point.
            if (leap := step - ends @ mix) @ (point.score @ free) > 0:
                move = leap
        if decrement > 0.05 or len(history) > 1:
            reach = objective.response.rows.reduce(partial(_reach, here, directions @ move), max)
            move = move / max(reach, 1)
        position = position + move
    raise NotConverged(
        f"Firth's fit did not converge in {count(maxiter, 'step')}. Raise maxiter, or use ridge."
    )


def _adjusted_at(objective: Deviance, theta: Array) -> Point | None:
    plain = objective.at(theta, True)
    root = inverse_root(plain.information) if plain.value < np.inf else None
    if root is None:
        return None
    basis = objective.basis
    moments = partial(_moments, objective.family, basis, theta, basis.root @ root)
    score, gram = objective.response.rows.reduce(moments)
    value = plain.value + 2 * float(np.log(root.diagonal()).sum())
    return Point(value, basis.vector(score), basis.matrix(gram))


def _moments(
    family: Family, basis: Basis, theta: Array, root: Array, block: Block
) -> tuple[Array, Array]:
    eta, bend, view = predictor(block, theta), family.link.curvature, basis.view(block)
    _, score, expected = weighted_terms(family, block, eta)
    half = expected * np.square(block.dot(root)).sum(axis=1) / 2
    information = expected + half * np.maximum(bend(eta - 0.5) - bend(eta + 0.5), 0)
    if not family.canonical:
        information += np.maximum(weighted_terms(family, block, eta, True)[2] - expected, 0)
    return view.tdot(score + half * bend(eta)), view.gram(information)[:-1, :-1]


def _reach(theta: Array, step: Array, block: Block) -> float:
    """The step's length, in the longest that is trusted. Rows far out in a tail may move more."""
    trusted = _LONGEST_STEP + np.abs(predictor(block, theta)) / 2
    return float(np.max(np.abs(block.dot(step)) / trusted))
