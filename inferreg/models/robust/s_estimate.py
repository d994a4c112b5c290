"""S-estimation: the hyperplane whose residuals have the least robust scale.

That scale has many local minima. As in Salibián-Barrera and Yohai's fast-S, many starts get a few
steps on a small sample, and only the best go on to more rows. Random sets of p rows are rarely
clean when p is large, so halves of the sample, cut along several directions, are tried as well.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inferreg.core.factorise import invert_upper, upper_factor
from inferreg.core.medians import median
from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows
from inferreg.families.norms import RobustNorm
from inferreg.formula.coding import Coding
from inferreg.models.quantile.solver import quantile_fits
from inferreg.models.robust.m_estimate import Estimate, RobustProblem, root_precision
from inferreg.models.robust.scale import S_NORM, s_scale, s_scale_factor
from inferreg.records import Array
from inferreg.seeds import generator

_RANDOM_STARTS = 600
_SEMIFINALISTS, _FINALISTS = 10, 2
_MOST_DIRECTIONS = 24
_WILD, _FAR = 6.0, 100.0
"""In median deviations: predictors past these may be wrong, and would upset the arithmetic."""

_CLOSE = 5.0
_FEW = 0.07


class SEstimate(NamedTuple):
    """The estimate, the problem in a basis that suits it, and the number of disputed rows.

    Those have wild predictors and are rejected, although a hyperplane of smaller loss fits them.
    `tame` marks the rows whose predictors are not wild, if a fit of those may take its place.
    """

    estimate: Estimate
    problem: RobustProblem
    disputed: int = 0
    tame: Array | None = None


def s_estimate(
    problem: RobustProblem, start: Array, seed: int, tol: float, wary: bool
) -> SEstimate:
    """Search for the S-estimate.

    Directions that a subset of the rows leaves open keep their value in `start`. If `wary`, a
    few wild rows are enough to dispute a fit.
    """
    # One wild response ruins least squares, and the others' residuals from it would be rounded away.
    counts = problem.block.frequencies
    fitted, flat = (median(np.abs(problem.residuals(each)), counts) for each in (start, 0 * start))
    start = start if fitted < 100 * flat else 0 * start
    # Samples are drawn along this order, which the order and units of the data do not change.
    order, rank = np.argsort(problem.residuals(start)), problem.root.shape[1]
    small, large = (_sample(problem, order, size) for size in (400 + 5 * rank, 2_000 + 10 * rank))
    distances = _distances(problem.block, small)
    reach = _FAR / np.maximum(distances, _FAR)
    bulk = _rebased(problem, reach)
    search = _Search(small, bulk, start, wary)
    coefs = search.fits(_subsets(small, rank, generator(seed)), np.zeros(rank))
    coefs = search.improve(coefs, 2, _SEMIFINALISTS)
    coefs = _Search(large, bulk, start, wary).improve(coefs, 8, _FINALISTS)
    found = []
    for theta in start + coefs @ bulk.root.T:
        residuals = problem.residuals(theta)
        scale = s_scale(residuals, counts, problem.free, 0)
        own = _rebased(problem, np.where(np.abs(residuals) > 10 * scale, reach, 1))
        found.append(SEstimate(_finish(own, Estimate(theta, scale), tol), own))
    best, *rivals = sorted(found, key=lambda each: each.estimate.scale)
    # Many wild predictors can give a hyperplane through them the least scale. A rival's scale is within
    # a fixed factor of that, so it keeps the breakdown point.
    for rival in rivals:
        dispute = _Dispute.of(best, rival)
        if disputed := dispute.many() or (dispute.few() if wary else 0):
            best = rival._replace(disputed=disputed)
            break
    return best._replace(tame=distances < _WILD if wary else None)


def mm_estimate(
    first: SEstimate, norms: Sequence[RobustNorm], tol: float, maxiter: int
) -> tuple[SEstimate, Estimate, RobustNorm, int]:
    """The start that was used, and what `_last_step` gives from it.

    A few wild predictors can leave the scale with no minimum near the fit of the other rows. If they
    draw the estimate away from that fit, it is the start in place of the S-estimate.
    """
    found = _last_step(first, norms, tol, maxiter)
    tame = _of_tame_rows(first, norms[0], tol, maxiter)
    if tame and (disputed := _Dispute.of(SEstimate(found[0], first.problem), tame).few()):
        first = tame._replace(disputed=disputed)
        found = _last_step(first, norms, tol, maxiter)
    return first, *found


def _of_tame_rows(first: SEstimate, norm: RobustNorm, tol: float, maxiter: int) -> SEstimate | None:
    """The fit and scale of the rows without wild predictors, if enough have and enough have not."""
    (start, problem, _, tame), block = first, first.problem.block
    if tame is None or not start.scale:
        return None
    counts = np.ones(block.n) if block.frequencies is None else block.frequencies
    n, rank = counts @ tame, problem.root.shape[1]
    if not max(counts.sum() / 2, 3 * rank) < n <= (1 - _FEW) * counts.sum():
        return None
    others = RobustProblem(block.take(np.flatnonzero(tame)), problem.root, 1 - rank / n)
    found = others.minimise(norm, start, s_scale, tol, maxiter)
    return SEstimate(found, problem) if found.converged else None


def _last_step(
    first: SEstimate, norms: Sequence[RobustNorm], tol: float, maxiter: int
) -> tuple[Estimate, RobustNorm, int]:
    """The M-estimate that goes on from an S-estimate, its loss, and the number of disputed rows.

    Outliers inflate the scale, and an efficient loss can then reach the nearest of them and be
    drawn to the rest. So it is the first of the `norms` that is not, or else the S-estimate: at
    that scale, a narrower loss is wide enough.
    """
    fits = (
        SEstimate(first.problem.minimise(norm, first.estimate, None, tol, maxiter), first.problem)
        for norm in norms
    )
    found = next(fits)
    dispute = _Dispute.of(found, first)
    if drawn_to := dispute.many():
        return first.estimate, S_NORM, drawn_to
    if not (drawn_to := dispute.few() if len(norms) > 1 else 0):
        return found.estimate, norms[0], first.disputed
    for norm, found in zip(norms[1:], fits, strict=True):
        if not _Dispute.of(found, first).costly:
            return found.estimate, norm, drawn_to
    return first.estimate, S_NORM, drawn_to


class _Dispute(NamedTuple):
    """The rows' distances from a fit and its `rival`, the rival's rows, and the fit's other `rows`."""

    rival: SEstimate
    misses: Array
    rivals: Array
    theirs: Array
    rows: Array
    counts: Array

    @classmethod
    def of(cls, best: SEstimate, rival: SEstimate) -> "_Dispute":
        problem, block = rival.problem, rival.problem.block
        misses, rivals = (np.abs(problem.residuals(each.estimate.theta)) for each in (best, rival))
        theirs = rivals < 3 * rival.estimate.scale
        close = 0 < rival.estimate.scale < _CLOSE * best.estimate.scale
        rows = (misses < 3 * best.estimate.scale) & ~theirs & close
        counts = np.ones(block.n) if block.frequencies is None else block.frequencies
        return cls(rival, misses, rivals, theirs, rows, counts)

    def many(self) -> int:
        """How many rows only the fit keeps, if they are many and wild, and cost all the others."""
        _, misses, rivals, theirs, rows, counts = self
        if counts @ rows < 0.25 * counts.sum():
            return 0
        if median(misses[theirs], counts[theirs]) < 1.5 * median(rivals[theirs], counts[theirs]):
            return 0
        return self._wild(2)

    def few(self) -> int:
        """The same for fewer rows, which must be wilder."""
        enough = self.counts @ self.rows >= max(_FEW * self.counts.sum(), 5)
        return self._wild(5) if enough and self.costly else 0

    @property
    def costly(self) -> bool:
        """Whether the fit's squared errors on the rival's rows are larger, by far more than chance."""
        rival, misses, rivals, theirs, _, counts = self
        cost = counts[theirs] @ (misses[theirs] ** 2 - rivals[theirs] ** 2)
        least = max(0.1 * counts[theirs].sum(), 10 + 2 * rival.problem.root.shape[1])
        return bool(cost > least * rival.estimate.scale**2)

    def _wild(self, times: float) -> int:
        """The number of rows, if their leverage among the rival's closest is over `times`·(p + 3)/m."""
        problem, rows, counts = self.rival.problem, self.rows, self.counts
        basis = problem.block.dot(problem.root)
        # The few outliers that come near the rival would mask the leverage of the others.
        core = self.rivals < self.rival.estimate.scale
        leverage = np.vecdot(basis @ problem.inverse(1.0 * core)[0], basis)
        leverage *= problem.block.row_precision
        high = times * (basis.shape[1] + 3) / (counts @ core)
        return int(counts @ rows) if median(leverage[rows], counts[rows]) > high else 0


def _distances(block: Block, sample: Block) -> Array:
    """For each row, how many median deviations its farthest predictor is from the median."""
    centre, spread = _location(sample.matrix())
    units = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)

    def farthest(part: Block) -> Array:
        return (np.abs(part.matrix() - centre) * units).max(axis=1)

    return MemoryRows(block).per_row(farthest)


def _rebased(problem: RobustProblem, factors: Array) -> RobustProblem:
    """The problem in a basis that is orthonormal once the rows are multiplied by `factors`.

    Wild predictors would otherwise squeeze all the other rows below the rounding error.
    """
    if factors.min() == 1:
        return problem
    block = problem.block
    factors = factors if block.weights is None else factors * np.sqrt(block.weights)
    triangle = upper_factor(block.dot(problem.root) * factors[:, None])
    triangle *= np.sign(triangle.diagonal())[:, None]
    return replace(problem, root=problem.root @ invert_upper(triangle))


def _sample(problem: RobustProblem, order: Array, size: int) -> Block:
    """Rows evenly spaced along `order`, in which each is repeated by its count."""
    counts = problem.block.frequencies
    ends = np.arange(1, len(order) + 1) if counts is None else counts[order].cumsum()
    size = min(size, int(ends[-1]))
    return problem.block.take(order[ends.searchsorted((np.arange(size) + 0.5) * ends[-1] / size)])


def _location(columns: Array) -> tuple[Array, Array]:
    """Each column's median and median deviation, which is zero if it is mostly one value."""
    centre = np.median(columns, axis=0)
    return centre, np.median(np.abs(columns - centre), axis=0)


def _subsets(sample: Block, rank: int, rng: np.random.Generator) -> Array:
    """A row for each start, which marks the rows that it is fitted to."""
    points = np.column_stack([sample.matrix(), sample.target])
    centre, spread = _location(points)
    points = (points - centre)[:, spread > 0] / spread[spread > 0]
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
    """Steps for many candidates at once, on a sample. Each is a move from `start`, in the basis."""

    def __init__(self, sample: Block, problem: RobustProblem, start: Array, wary: bool) -> None:
        self._unlike = 1 / 5 if wary else 1 / 3
        stretch = root_precision(sample)
        self._columns = np.ascontiguousarray(sample.dot(problem.root).T * stretch)
        self._y = (sample.target - sample.dot(start)) * stretch
        self._free = 1 - len(self._columns) / sample.n
        self._least = problem.resolution + 1e-300
        self._ridge = 1e-9 * np.median(np.square(self._columns).sum(axis=0)) + 1e-300

    def fits(self, weights: Array, coefs: Array, residuals: Array | None = None) -> Array:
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
        return coefs + np.linalg.solve(grams, pulls[..., None])[..., 0]

    def improve(self, coefs: Array, steps: int, keep: int) -> Array:
        """After some reweighted steps, the `keep` hyperplanes of least scale, and their rivals.

        Rivals come close in scale by fitting other rows. A sample may rank them wrongly.
        """
        residuals = self._y - coefs @ self._columns
        middle = (residuals.shape[1] + len(self._columns)) // 2
        scales = np.partition(np.abs(residuals), middle)[:, middle] * 1.5 + self._least
        for _ in range(steps):
            coefs = self.fits(S_NORM.weights(residuals / scales[:, None]), coefs, residuals)
            residuals = self._y - coefs @ self._columns
            scales *= s_scale_factor(residuals / scales[:, None], None, self._free)
        scales *= s_scale_factor(residuals / scales[:, None], None, self._free)
        order = np.argsort(scales, kind="stable")
        close = order[scales[order] <= _CLOSE * scales[order[0]]]
        fitted = np.abs(residuals[close]) < S_NORM.c * scales[close, None]
        chosen = order[:keep].tolist()
        while len(close) and len(chosen) < 2 * keep + 1:
            chosen += [] if close[0] in chosen else [close[0]]
            unlike = (fitted != fitted[0]).mean(axis=1) > self._unlike
            close, fitted = close[unlike], fitted[unlike]
        return coefs[chosen]


def _finish(problem: RobustProblem, start: Estimate, tol: float) -> Estimate:
    """The nearest minimum for all the rows."""
    found = problem.minimise(S_NORM, start, s_scale, tol, 500)
    if not found.scale:
        return found
    residuals = problem.residuals(found.theta)
    lost = problem.root @ problem.inverse(S_NORM.weights(residuals / found.scale))[1]
    if not lost.size:
        return found
    # Every row of some rare level is rejected, so nothing pulls its coefficient: take its median.
    columns = problem.block.dot(lost).T * problem.stretch
    rows = np.flatnonzero(np.abs(columns).max(axis=0) > 1e-6 * np.abs(columns).max())
    coding, counts = Coding.of_matrix(range(len(columns))), problem.block.frequencies
    block = Block(coding, [columns], residuals, np.zeros(len(columns)), precision=counts)
    (middle,) = quantile_fits(MemoryRows(block, rows), [0.5])
    revived = Estimate(found.theta + lost @ middle.theta, found.scale)
    return problem.minimise(S_NORM, revived, s_scale, tol, 500)
