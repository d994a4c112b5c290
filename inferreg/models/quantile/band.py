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

import numpy as np

from inferreg.data.block import Block
from inferreg.limits import require_memory
from inferreg.models.quantile.rows import QuantileRows, residuals_and_scores
from inferreg.models.quantile.simplex import Unbounded, lost_in_rounding
from inferreg.models.quantile.vertex import Vertex, solve
from inferreg.progress import progress
from inferreg.records import Array

_GROWTH = 1.5
_LARGEST_BAND = 500_000


def exact_coefficients(data: QuantileRows, quantiles: Array) -> list[Vertex]:
    """Solve for several quantiles in the same passes over the rows."""
    rank, n, size = data.root.shape[1], data.rows.n, data.band
    if size < n:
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
            radii, bands = np.full(len(active), np.inf), [(_everything(data), None)] * len(active)
        tasks = list(zip(active, radii, bands, strict=True))
        for j, radius, (band, gradient) in progress(tasks, "Solving quantiles"):
            with suppress(Unbounded):
                step, solution = solve(data, quantiles[j], coefs[j], band, gradient, at_vertex[j])
                coefs[j] += step
                at_vertex[j] = True
                if radius == np.inf or data.length(step) <= radius:
                    solutions[j] = solution
        if np.isinf(radii[0]) and len(solutions) < len(quantiles):
            raise lost_in_rounding()
        size, outer = size * _GROWTH, 1.0
    return [solutions[j] for j in range(len(quantiles))]


def _everything(data: QuantileRows) -> Block:
    width = len(data.root if data.gram is None else data.rows.coding.dense_columns)
    require_memory(3 * data.rows.n * width, "This quantile fit", "Use fewer columns.")
    if data.sample.n == data.rows.n:
        return data.sample
    if data.rows.n <= 3 * _LARGEST_BAND:
        return data.rows.sample(data.rows.n)
    return data.rows.collect("A quantile fit with this many rows tied near its hyperplane")


def _gather(
    data: QuantileRows, quantiles: Array, coefs: Array, inner: float, outer: float
) -> tuple[Array, list[tuple[Block, Array | None]]]:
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
    near = Block.joined(parts)
    bands = (near.take(np.flatnonzero(near.extras["band"] == j)) for j in range(len(coefs)))
    return radii, list(zip(bands, gradients, strict=True))


def _near(
    quantiles: Array, coefs: Array, radii: Array, pulls: Array, floor: float, block: Block
) -> tuple[Array, list[Block]]:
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
    near = block.take(rows)
    near.precision, near.extras = weight, {"exact": near.extras["exact"], "band": coef}
    return block.tdot(scores.T).T, [near]
