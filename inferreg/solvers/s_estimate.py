"""S-estimation: the plane whose residuals have the least robust scale.

That scale has many local minima. As in Salibián-Barrera and Yohai's fast-S, many starts get a few
steps on a small sample, and only the best go on to more rows. Random sets of p rows are rarely
clean when p is large, so halves of the sample, cut along several directions, are tried as well.
"""

from dataclasses import replace

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows
from inferreg.formula.coding import Coding
from inferreg.records import Array
from inferreg.solvers.factorise import invert_upper, upper_factor
from inferreg.solvers.m_estimate import Estimate, RobustProblem, root_precision
from inferreg.solvers.quantile import quantile_fits
from inferreg.solvers.robust_scale import S_NORM, s_scale, s_scale_factor

_RANDOM_STARTS = 600
_SEMIFINALISTS, _FINALISTS = 12, 3
_MOST_DIRECTIONS = 24


def without_leverage(problem: RobustProblem, order: Array) -> RobustProblem:
    """The problem in a basis that suits the bulk of the rows, however far out the others lie."""
    sample = _sample(problem, order, 2_000)
    distances = np.linalg.norm(_standardised(sample.matrix()), axis=1) + 1
    shrink = np.minimum(2 * np.median(distances) / distances, 1) * root_precision(sample)
    counts = problem.block.counts
    shrink *= ((problem.block.n if counts is None else counts.sum()) / sample.n) ** 0.5
    rows = sample.dot(problem.root) * shrink[:, None]
    # Rare dummies may be missing from the sample; their columns keep the length that they had.
    _, values, vectors = np.linalg.svd(upper_factor(rows))
    missing = vectors[np.count_nonzero(values > 1e-12 * values[0]) :]
    triangle = upper_factor(np.vstack([rows, missing]))
    return replace(
        problem, root=problem.root @ invert_upper(triangle * np.sign(triangle.diagonal())[:, None])
    )


def s_estimate(
    problem: RobustProblem, order: Array, start: Array, seed: int, tol: float
) -> Estimate:
    """Search for the S-estimate. Directions that a start leaves open keep their value in `start`."""
    rank = problem.root.shape[1]
    small, large = (_sample(problem, order, size) for size in (400 + 5 * rank, 2_000 + 10 * rank))
    search = _Search(small, problem, start)
    planes = search.fits(_subsets(small, rank, np.random.default_rng(seed)), np.zeros(rank))
    planes = search.improve(planes, 2)[:_SEMIFINALISTS]
    planes = _Search(large, problem, start).improve(planes, 8)[:_FINALISTS]
    found = (_finish(problem, start + problem.root @ plane, tol) for plane in planes)
    return min(found, key=lambda each: each.scale)


def _sample(problem: RobustProblem, order: Array, size: int) -> Block:
    """Rows evenly spaced along `order`, in which each is repeated by its count."""
    counts = problem.block.counts
    ends = np.arange(1, len(order) + 1) if counts is None else counts[order].cumsum()
    size = min(size, int(ends[-1]))
    return problem.block.take(order[ends.searchsorted((np.arange(size) + 0.5) * ends[-1] / size)])


def _standardised(columns: Array) -> Array:
    """The columns that are not mostly one value, about their medians and in robust units."""
    deviations = columns - np.median(columns, axis=0)
    spread = np.median(np.abs(deviations), axis=0)
    return deviations[:, spread > 0] / spread[spread > 0]


def _subsets(sample: Block, rank: int, rng: np.random.Generator) -> Array:
    """A row for each start, which marks the rows that it is fitted to."""
    points = _standardised(np.column_stack([sample.matrix(), sample.target]))
    most = max(min(_MOST_DIRECTIONS, 1_000 // rank), 2)
    axes = np.linalg.eigh(points.T @ points)[1][:, -min(most, 4) :]
    ends = np.column_stack([np.arange(sample.n), points[:, -most:], points @ axes])
    centres = np.column_stack([np.linalg.norm(points, axis=1), np.abs(ends[:, 1:])])
    places = np.hstack([ends, -ends, centres]).T.argsort(kind="stable").argsort()
    halves = places < max(0.45 * sample.n, min(rank + 1, sample.n))
    count = min(_RANDOM_STARTS, 300_000 // rank**2)
    drawn = np.zeros((count, sample.n), dtype=bool)
    np.put_along_axis(drawn, rng.random(drawn.shape).argpartition(rank - 1)[:, :rank], True, 1)
    return np.vstack([np.ones(sample.n), halves, drawn])


class _Search:
    """Steps for many planes at once, on a sample. A plane is a move from `start`, in the basis."""

    def __init__(self, sample: Block, problem: RobustProblem, start: Array) -> None:
        stretch = root_precision(sample)
        self._columns = np.ascontiguousarray(sample.dot(problem.root).T * stretch)
        self._y = (sample.target - sample.dot(start)) * stretch
        self._free = 1 - len(self._columns) / sample.n
        self._least = problem.resolution + 1e-300
        self._ridge = 1e-9 * np.median(np.square(self._columns).sum(axis=0)) + 1e-300

    def fits(self, weights: Array, planes: Array, residuals: Array | None = None) -> Array:
        """Least squares under each row of weights, which leaves open directions as they are."""
        columns, rank = self._columns, len(self._columns)
        if len(weights) > 2 * rank:
            pairs = (columns[:, None] * columns).reshape(rank**2, -1)
            grams = (weights @ pairs.T).reshape(-1, rank, rank)
        else:
            grams = np.array([(columns * each) @ columns.T for each in weights])
        diagonal = np.einsum("kii->ki", grams)
        diagonal += self._ridge + 1e-13 * diagonal.max(axis=1, keepdims=True)
        pulls = (weights * (self._y if residuals is None else residuals)) @ columns.T
        return planes + np.linalg.solve(grams, pulls[..., None])[..., 0]

    def improve(self, planes: Array, steps: int) -> Array:
        """The planes after some reweighted steps, with those of least scale first."""
        residuals = self._y - planes @ self._columns
        middle = (residuals.shape[1] + len(self._columns)) // 2
        scales = np.partition(np.abs(residuals), middle)[:, middle] * 1.5 + self._least
        for _ in range(steps):
            planes = self.fits(S_NORM.weights(residuals / scales[:, None]), planes, residuals)
            residuals = self._y - planes @ self._columns
            scales *= s_scale_factor(residuals / scales[:, None], None, self._free)
        scales *= s_scale_factor(residuals / scales[:, None], None, self._free)
        return planes[np.argsort(scales, kind="stable")]


def _finish(problem: RobustProblem, theta: Array, tol: float) -> Estimate:
    """The nearest minimum for all the rows."""
    found = problem.minimise(S_NORM, Estimate(theta, 0.0), s_scale, tol, 500)
    if not found.scale:
        return found
    residuals = problem.residuals(found.theta)
    lost = problem.root @ problem.inverse(S_NORM.weights(residuals / found.scale))[1]
    if not lost.size:
        return found
    # Every row of some rare level is rejected, so nothing pulls its coefficient: take its median.
    columns = problem.block.dot(lost).T * problem.stretch
    rows = np.flatnonzero(np.abs(columns).max(axis=0) > 1e-6 * np.abs(columns).max())
    coding, counts = Coding.of_matrix(range(len(columns))), problem.block.counts
    block = Block(coding, [columns], residuals, np.zeros(len(columns)), weights=counts)
    (median,) = quantile_fits(MemoryRows(block, rows), [0.5])
    revived = Estimate(found.theta + lost @ median.theta, found.scale)
    return problem.minimise(S_NORM, revived, s_scale, tol, 500)
