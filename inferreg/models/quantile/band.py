"""Exact quantile fits to many rows, from linear programs on a few.

A pass gathers the band of rows nearest a hyperplane, and sums the rest into a linear term, which is
exact for as long as none of them changes sides (Portnoy and Koenker's preprocessing). A weighted
random sample of the rest comes too, so that the small program follows the true loss farther out,
and has a minimum even if the hyperplane is poor or most rows are tied.

With orthonormal columns, a step δ moves the hyperplane at a row z by at most ‖z‖‖δ‖. The band holds all
rows with |r| ≤ c‖z‖. So if the small program's minimum has ‖δ‖ ≤ c, it is a local minimum of the
true loss, and by convexity the global one. Otherwise the next pass starts from it, with a wider band.
"""

from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.limits import require_memory
from inferreg.models.quantile.interior_point import near_minimum
from inferreg.models.quantile.rows import QuantileRows, residuals_and_scores
from inferreg.models.quantile.simplex import Program, Simplex, Unbounded, lost_in_rounding
from inferreg.progress import progress
from inferreg.records import Array

_WIDE = 40
"""From this many columns, interior-point steps are quicker than the pivots that they save."""

_GROWTH = 1.5
_LARGEST_BAND = 500_000


class Vertex(NamedTuple):
    """The coefficients of an exact fit, and whether no others have as small a loss."""

    theta: Array
    unique: bool


class _Band(NamedTuple):
    """Gathered rows: Z transposed, residuals, responses with their ties, and inflated weights."""

    columns: Array
    residuals: Array
    exact: Array
    weights: Array


def band_size(rank: int) -> int:
    """How many rows the first band holds."""
    return max(500, min(60 * rank, 600 + 30 * rank))


def exact_coefficients(data: QuantileRows, quantiles: Array) -> list[Vertex]:
    """Solve for several quantiles in the same passes over the rows."""
    rank, n = data.root.shape[1], data.rows.n
    size = float(band_size(rank))
    if n > 3 * size:
        coefs = data.rough_coefficients(quantiles, data.robust_start)
        coefs = data.near_coefficients(quantiles, coefs, max(size / rank**0.5, 6 * rank))
    else:
        coefs = data.rough_coefficients(quantiles, data.start)
    solutions: dict[int, Vertex] = {}
    at_vertex, outer = np.zeros(len(quantiles), dtype=bool), 0.3
    while active := [j for j in range(len(quantiles)) if j not in solutions]:
        if n > 3 * size and size <= _LARGEST_BAND:
            radii, bands = _gather(data, quantiles[active], coefs[active], size, outer * size)
        else:
            radii, bands = np.full(len(active), np.inf), _everything(data, coefs[active])
        tasks = list(zip(active, radii, bands, strict=True))
        for j, radius, (band, gradient) in progress(tasks, "Solving quantiles"):
            with suppress(Unbounded):
                step, solution = _solve(data, quantiles[j], band, gradient, at_vertex[j])
                coefs[j] += data.root @ step
                at_vertex[j] = True
                if np.linalg.norm(step) <= radius:
                    solutions[j] = solution
        if np.isinf(radii[0]) and len(solutions) < len(quantiles):
            raise lost_in_rounding()
        size, outer = size * _GROWTH, 1.0
    return [solutions[j] for j in range(len(quantiles))]


def _everything(data: QuantileRows, coefs: Array) -> list[tuple[_Band, Array | None]]:
    require_memory(3 * data.rows.n * len(data.root), "This quantile fit", "Use fewer columns.")
    if data.sample.n == data.rows.n:
        block = data.sample
    elif data.rows.n <= 3 * _LARGEST_BAND:
        block = data.rows.sample(data.rows.n)
    else:
        block = data.rows.collect("A quantile fit with this many rows tied near its hyperplane")
    columns, weights = block.matrix().T, block.row_weights
    return [
        (_Band(columns, block.y - block.dot(coef), block.extras["exact"], weights), None)
        for coef in coefs
    ]


def _gather(
    data: QuantileRows, quantiles: Array, coefs: Array, inner: float, outer: float
) -> tuple[Array, list[tuple[_Band, Array | None]]]:
    """For each hyperplane: the radius c, and the rows near it with the gradient of all rows.

    About `inner` rows lie within the radius. Of the others, about `outer` are drawn with chances
    that fall with distance, and as many by leverage, which finds the rows of rare dummies.
    """
    sample, share = data.sample, data.sample.n / data.rows.n
    radii, pulls = np.empty((2, len(coefs)))
    count = max(int(inner * share), 16)
    for j, coef in enumerate(coefs):
        distances = np.abs(sample.y - sample.dot(coef)) / sample.extras["length"]
        edge = np.partition(distances, count)[count] + 1e-200
        radii[j] = edge * min(inner * share / count, 1)
        pulls[j] = outer * share / (sample.row_weights @ (1 / np.maximum(distances, edge)))
    floor = outer / data.root.shape[1]
    gradients, parts = data.rows.reduce(partial(_near, quantiles, coefs, radii, pulls, floor))
    bands = (
        _Band(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))
        for pieces in zip(*parts, strict=True)
    )
    return radii, list(zip(bands, gradients, strict=True))


def _near(
    quantiles: Array, coefs: Array, radii: Array, pulls: Array, floor: float, block: Block
) -> tuple[Array, list[list[_Band]]]:
    residuals, scores = residuals_and_scores(quantiles, coefs, block)
    weights, length, draw = block.row_weights, block.extras["length"], block.extras["draw"]
    least = floor * weights * length**2
    luck = np.where(draw <= least, np.inf, weights / draw)
    distances = np.abs(residuals)
    distances /= length
    coef, rows = np.divmod(
        np.flatnonzero((distances <= radii[:, None]) | (distances / luck <= pulls[:, None])),
        block.n,
    )
    distance, weight = distances[coef, rows], weights[rows]
    chance = np.maximum(pulls[coef] * weight / np.maximum(distance, radii[coef]), least[rows])
    weight /= np.where(distance <= radii[coef], 1, np.minimum(chance, 1))
    found = block.take(rows).matrix().T, residuals[coef, rows], block.extras["exact"][rows], weight
    ends = coef.searchsorted(np.arange(len(coefs) + 1))
    bands = [_Band(*(each[..., a:b] for each in found)) for a, b in pairwise(ends)]
    return block.tdot(scores.T).T, [bands]


def _solve(
    data: QuantileRows, q: float, band: _Band, gradient: Array | None, at_vertex: bool
) -> tuple[Array, Vertex]:
    """The step to the minimum of the band's program, and the hyperplane through the rows that fix it."""
    columns, rank = data.root.T @ band.columns, data.root.shape[1]
    if len(band.weights) < rank:
        raise Unbounded
    tilt = np.zeros(rank)
    if gradient is not None:
        tilt = gradient @ data.root - columns @ (band.weights * (q - (band.residuals < 0)))
    noise = 1e-14 * (data.rows.n * rank) ** 0.5
    program = Program(columns, band.residuals, band.weights, q, tilt, noise)

    # Among equally good hyperplanes, the lowest on average; the other terms settle what that leaves.
    preference = np.append(1, 1e-3 * np.cos(np.arange(1, rank) ** 2))
    walk = Simplex(program, at_vertex)
    if rank >= _WIDE and not (at_vertex and walk.descend(preference, patience=rank // 2)):
        walk = Simplex(program._replace(residuals=near_minimum(program)), at_vertex=True)
    walk.descend(preference)
    step = np.linalg.solve(columns[:, walk.basis].T, band.residuals[walk.basis])
    theta, unique = _through(data, band, walk.basis), True
    if walk.flat:
        try:
            walk.descend(-preference)
        except Unbounded:
            return step, Vertex(theta + data.level, False)
        apart = np.abs((_through(data, band, walk.basis) - theta) @ band.columns)
        unique = bool((apart <= 1e-11 * (data.spread + np.abs(theta) @ np.abs(band.columns))).all())
    return step, Vertex(theta + data.level, unique)


def _through(data: QuantileRows, band: _Band, basis: Array) -> Array:
    """The coefficients of the hyperplane through some of the rows."""
    theta, basis = np.zeros(len(data.kept)), np.sort(basis)
    rows = band.columns[:, basis][data.kept].T
    # The second pass leaves each row with no more than the rounding error of its own terms.
    for _ in range(2):
        theta[data.kept] += np.linalg.solve(rows, band.exact[basis] - rows @ theta[data.kept])
    return theta
