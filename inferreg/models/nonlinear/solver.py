"""Find a minimum of a curve's sum of squares, and show that it is one.

SciPy's optimisers come near. They see only the problem's triangle, which gives the same steps as
all the rows would. Newton's method then gains the last digits, and only its tests decide whether
the fit has converged.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import optimize

from inferreg.core.newton import NotConverged
from inferreg.data.rows import MemoryRows
from inferreg.models.nonlinear.problem import Problem, Tangent
from inferreg.records import Array

_PILOT_ROWS = 10_000
_COLLINEAR = 1e-10
_NEWTON_STEPS = 30
_CLOSE, _CLOSE_ENOUGH, _PROBE = 1e-8, 1e-4, 1e-4
"""In standard errors: the distance from the minimum that is sought; that which will do if noise in
the curve allows no better; and the step by which curvature is measured."""


class Stalled(NotConverged):
    """No minimum was found. `tangent` is the best point reached."""

    tangent: Tangent


def find_minimum(problem: Problem, start: Array, maxiter: int) -> Tangent:
    """A local minimum, from a start at which the curve is finite; or else `Stalled`."""
    with np.errstate(all="ignore"):
        if problem.rows.n <= 4 * _PILOT_ROWS:
            return _search(problem, start, maxiter)[0]
        # A search that has failed on a sample is likely to fail again, and each step is costly.
        brief = max(maxiter // 40, 1)
        return _from_sample(problem, start, maxiter, brief) or _search(problem, start, brief)[0]


def _search(problem: Problem, start: Array, maxiter: int) -> tuple[Tangent, float]:
    reached: list[Tangent] = []
    for tangent in descents(problem, start, maxiter):
        found = _finished(problem, tangent)
        # A minimum that is worse than where another search stalled is not the answer.
        if found and all(found[0].rss <= each.rss * (1 + 1e-9) for each in reached):
            return found
        reached.append(tangent)
    error = Stalled("The fit did not converge.")
    error.tangent = min(reached, key=lambda each: each.rss)
    if corner := _at_corner(problem, error.tangent):
        return corner, np.inf
    raise error


def _from_sample(problem: Problem, start: Array, maxiter: int, brief: int) -> Tangent | None:
    """Many rows need only a few passes, from the minimum on a sample of them."""
    rows = MemoryRows(problem.rows.sample(_PILOT_ROWS))
    with suppress(Stalled):
        pilot = Problem.of(problem.curve, rows, problem.lower, problem.upper)
        tangent, bend = _search(pilot, start, maxiter)
        if found := _finished(problem, problem.at(tangent.theta), flat=bend < 0.1):
            return found[0]
        return _search(problem, tangent.theta, brief)[0]
    return None


def descents(problem: Problem, start: Array, maxiter: int) -> Iterator[Tangent]:
    """Where the optimiser stops, under each of several ideas of what a short step is."""
    free = problem.lower < problem.upper
    bounds = problem.lower[free], problem.upper[free]

    @lru_cache(maxsize=2)
    def at(values: tuple[float, ...]) -> Tangent:
        theta = start.copy()
        theta[free] = values
        return problem.at(theta)

    first = at(tuple(start[free]))
    if not (free.any() and 0 < first.rss < np.inf):
        yield first
        return
    # In these units the first step changes no parameter by much more than its own size.
    unit, lengths = first.rss**0.5, first.lengths[free]
    sizes = np.where(start[free] != 0, np.abs(start[free]), unit / np.where(lengths, lengths, unit))

    def residuals(values: Array) -> Array:
        tangent = at(tuple(values))
        return tangent.residuals / unit if tangent.finite else np.full(len(start) + 1, 1e100)

    def slopes(values: Array) -> Array:
        return np.nan_to_num(at(tuple(values)).slopes[:, free] / -unit)

    def descend(method: str, scale: Array | str | float, origin: Tangent) -> Tangent:
        found = optimize.least_squares(
            residuals,
            origin.theta[free],
            slopes,
            bounds,
            "trf" if np.isfinite(bounds).any() else method,
            ftol=1e-12,
            xtol=1e-14,
            gtol=1e-15 if method == "lm" else None,
            x_scale=scale,
            max_nfev=maxiter,
        )
        return at(tuple(found.x))

    best = last = first
    searches: list[tuple[str, Any]] = [
        ("trf", sizes),
        ("trf", "jac"),
        ("lm", "jac"),
        ("trf", 1.0),
        ("lm", None),
    ]
    for method, scale in searches:
        # The last goes on from the best point so far, with scales that suit it.
        with suppress(np.linalg.LinAlgError):
            last = descend(method, "jac", best) if scale is None else descend(method, scale, first)
            best = min(best, last, key=lambda each: each.rss)
        yield last


def entangled(slopes: Array) -> Array:
    """Which parameters can move, alone or together, with no effect on the curve."""
    lengths = np.linalg.norm(slopes, axis=0)
    _, values, vectors = np.linalg.svd(slopes / np.where(lengths, lengths, 1))
    return np.linalg.norm(vectors[: len(values)][values < _COLLINEAR], axis=0) > 1e-4


def root_of(slopes: Array) -> Array:
    """B such that the slopes times B are orthonormal."""
    return np.linalg.inv(np.linalg.qr(slopes, mode="r"))


def _finished(
    problem: Problem, tangent: Tangent, flat: bool = False
) -> tuple[Tangent, float] | None:
    """The minimum that Newton's method finds from here, if it finds one, and its bend.

    The bend is how far the Hessian is from JᵀJ. If it is known to be `flat`, that is not measured.
    """
    last, bend = np.inf, 0.0
    for _ in range(_NEWTON_STEPS):
        if not tangent.finite:
            return None
        tangent, free = _on_bounds(problem, tangent)
        if not free.any():
            return tangent, np.inf
        if not tangent.finite or entangled(tangent.slopes[:, free]).any():
            return None
        root = np.eye(len(free))[:, free] @ root_of(tangent.slopes[:, free])
        sigma, noise = (tangent.rss / problem.nobs) ** 0.5, problem.rounding(tangent)
        step: Array = tangent.residuals @ (tangent.slopes @ root)
        distance = float(np.linalg.norm(step))
        close = distance <= max(_CLOSE * sigma, noise)
        close |= last / 2 < distance <= max(_CLOSE_ENOUGH * sigma, 10 * noise)
        if not flat:
            hessian = _hessian(problem, tangent, root, max(_PROBE * sigma, 1e4 * noise) or _PROBE)
            if hessian is None:
                return None
            step = np.linalg.solve(hessian, step)
            bend = float(np.linalg.norm(hessian - np.eye(len(step)), 2))
        moved = problem.at(np.clip(tangent.theta + root @ step, problem.lower, problem.upper))
        if moved.rss**0.5 > tangent.rss**0.5 * (1 + 1e-12) + 10 * noise:
            return (tangent, bend) if close or distance <= _CLOSE_ENOUGH * sigma else None
        # Each step shrinks by as much as the last did, so the next need not be checked.
        if close or (flat and distance**2 <= _CLOSE * sigma * last < np.inf):
            return moved, bend
        tangent, last = moved, distance
    return None


def _on_bounds(problem: Problem, tangent: Tangent) -> tuple[Tangent, Array]:
    """The point moved onto those bounds that hold it back, and which parameters are still free."""
    lower, upper, theta = problem.lower, problem.upper, tangent.theta.copy()
    free = (lower < upper) & ((tangent.lengths > 0) | ((lower < theta) & (theta < upper)))
    if not np.isfinite([lower[free], upper[free]]).any():
        return tangent, free
    unit = tangent.rss**0.5 or 1.0
    scales = np.where(tangent.lengths, tangent.lengths, unit)[free] / unit
    room = [(bound - theta)[free] * scales for bound in (lower, upper)]
    slopes, sides = tangent.slopes[:, free] / (scales * unit), np.zeros(len(theta))
    step = optimize.lsq_linear(slopes, tangent.residuals / unit, room, "bvls", tol=1e-14)
    sides[free] = step.active_mask
    theta = np.select([sides < 0, sides > 0], [lower, upper], theta)
    if (theta != tangent.theta).any():
        theta[free] += np.where(step.active_mask, 0, step.x / scales)
        moved = problem.at(np.clip(theta, lower, upper))
        if moved.rss**0.5 > unit * (1 + 1e-12) + 10 * problem.rounding(tangent):
            return tangent, free
        tangent = moved
    return tangent, free & (sides == 0)


def _hessian(problem: Problem, tangent: Tangent, root: Array, step: float) -> Array | None:
    """Half the Hessian in the basis of `root`, where JᵀJ is the identity; None unless it is positive.

    Where a parameter runs off to infinity its root is vast, and the differences are wild.
    """
    sides = [[problem.at(tangent.theta + s * each).score for each in root.T] for s in (-step, step)]
    down, up = np.array(sides) @ root - tangent.score @ root
    hessian = (down - up + (down - up).T) / (4 * step)
    if not np.abs(hessian).max() < 1e6:
        return None
    return hessian if np.linalg.eigvalsh(hessian)[0] > 1e-4 else None


def _at_corner(problem: Problem, tangent: Tangent) -> Tangent | None:
    """A minimum with no slope of zero, as when the joint of two lines lies on an observation.

    It is one if, with the others at their best, the sum of squares rises on both sides of a parameter.
    """
    if not tangent.finite or entangled(tangent.slopes).any():
        return None
    root, sigma = root_of(tangent.slopes), (tangent.rss / problem.nobs) ** 0.5
    errors = np.linalg.norm(root, axis=1) * sigma
    unbounded = not np.isfinite([problem.lower, problem.upper]).any()
    for j in np.flatnonzero(problem.lower < problem.upper).tolist():
        # Where passes are costly, the others first follow along a line, in place of being refitted.
        if unbounded and problem.rows.n > 4 * _PILOT_ROWS:
            line = root @ root[j] * (_PROBE * sigma**2 / errors[j])
            if any(problem.at(tangent.theta + move).score @ move >= 0 for move in (-line, line)):
                continue
        found = []
        for side in (0, -1, 1):
            theta = tangent.theta.copy()
            theta[j] += side * _PROBE * errors[j]
            if not problem.lower[j] <= theta[j] <= problem.upper[j]:
                break
            best = _finished(held(problem, j, theta[j]), problem.at(theta))
            if best is None or (side and side * best[0].score[j] >= 0):
                break
            found.append(best[0])
        if len(found) == 3 and found[0].rss < min(found[1].rss, found[2].rss):
            return found[0]
    return None


def held(problem: Problem, j: int, value: float) -> Problem:
    """The problem with one parameter fixed."""
    lower, upper = problem.lower.copy(), problem.upper.copy()
    lower[j] = upper[j] = value
    return replace(problem, lower=lower, upper=upper)
