"""Refits of a curve: with a parameter held, for its profile; and to a smaller curve, for nesting."""

from functools import partial

import numpy as np

from inferreg.core.newton import NotConverged, OutOfRange, Point
from inferreg.data.rows import MemoryRows, Rows
from inferreg.inference.hypotheses.profile import profile_intervals
from inferreg.models.nonlinear.fit import NonlinearFit
from inferreg.models.nonlinear.problem import Problem
from inferreg.models.nonlinear.solver import descents, find_minimum, held
from inferreg.records import Array

_MAXITER = 200
_COMPARED_ROWS = 5_000


def profile(fit: NonlinearFit, rows: Rows, critical: float) -> Array:
    """The values of each parameter at which the sum of squares has risen by σ²·`critical`²."""
    scales = np.linalg.norm(fit.root, axis=1)
    refit = partial(_refit, fit.problem(rows), fit.theta, scales)
    limits = profile_intervals(fit, fit.response.names, np.diag(scales), refit, critical)
    for side, bound in enumerate((fit.lower, fit.upper)):
        reached = np.abs(limits[:, side] - bound) <= 1e-6 * critical * fit.dispersion**0.5 * scales
        limits[reached, side] = bound[reached]
    return limits


def _refit(
    problem: Problem, estimate: Array, scales: Array, theta: Array, free: Array
) -> tuple[Array, Point]:
    """The directions are the parameters' own, so those left `free` leave out just one."""
    j = int(np.linalg.norm(free, axis=1).argmin())
    if not problem.lower[j] <= theta[j] <= problem.upper[j]:
        raise OutOfRange("The parameter is beyond its bound.")
    theta = np.clip(theta, problem.lower, problem.upper)
    tangent = problem.at(theta)
    if free.size:
        tangent = find_minimum(held(problem, j, theta[j]), theta, _MAXITER)
    if not tangent.finite:
        raise OutOfRange("The curve is not finite.")
    if tangent.score[j] * (theta[j] - estimate[j]) > 0:
        raise NotConverged("The profile falls here: the step has leapt over a ridge or a pole.")
    slopes = tangent.slopes * scales
    score = tangent.score * scales * (np.arange(len(theta)) == j)
    return tangent.theta, Point(tangent.rss, score, slopes.T @ slopes)


def contains(large: NonlinearFit, outer: Rows, small: NonlinearFit, inner: Rows) -> bool:
    """Whether the larger curve can be made to follow the smaller's fitted values."""
    block = outer.sample(_COMPARED_ROWS).with_(y=small.predict(inner.sample(_COMPARED_ROWS)))
    problem, names = large.problem(MemoryRows(block)), large.response.names
    shared = dict(zip(small.response.names, small.theta, strict=True))
    starts = [
        np.clip(list(map(shared.get, names, others)), large.lower, large.upper)
        for others in (np.zeros(large.rank), np.ones(large.rank), large.theta)
    ]
    near = max(1e-4 * small.dispersion, (1e-12 * problem.length) ** 2)
    with np.errstate(all="ignore"):
        return any(problem.at(start).rss <= near for start in starts) or any(
            tangent.rss <= near
            for start in (large.theta, *starts)
            for tangent in descents(problem, start, _MAXITER)
        )
