"""The basis of a penalised smooth, in coordinates where its penalty is a sum of squares."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from inferreg.errors import DataError, FormulaError, check_choice
from inferreg.formula.piecewise import Cubics, interpolating
from inferreg.formula.transforms import (
    Training,
    TrainingArrays,
    Transform,
    varying_range,
    whole_number,
)
from inferreg.parallel import one_blas_thread
from inferreg.records import Array, record

_DEFAULT_SIZE = 10
_THIN_PLATE_KNOTS = 200


@record("s")
class Smooth(Transform):
    """``s(x, k=10, bs="tp")``: a curve for `gam`, from a space of k splines that has the constant.

    Each column has mean zero on the training rows. With x scaled to run from 0 to 1, ∫f″² is the
    sum of the squares of the first `n_penalised` coefficients. The column after those is a line,
    which a cyclic smooth lacks.

    Parameters
    ----------
    k
        By default 10, or the number of distinct values if that is less.
    bs
        "tp" for a thin plate regression spline, "cr" for a cubic one with knots at quantiles,
        or "cc" for a cyclic one.
    period
        The length of the cycle, which implies "cc". By default, the range of x.
    """

    cubics: Cubics
    largest: bool
    """Whether k is as large as the distinct values allow."""

    @classmethod
    def learn(
        cls,
        data: Training,
        k: Any = None,
        *,
        bs: str | None = None,
        period: float | None = None,
        by: Any = None,
    ) -> Self:
        if np.ndim(k):
            raise FormulaError("A smooth has one variable. Write s(x) + s(z).")
        if by is not None:
            raise FormulaError("For a curve for each level of g, write g + s(x):g, without by=.")
        bs = bs or ("tp" if period is None else "cc")
        check_choice("bs", bs, ("tp", "cr", "cc") if period is None else ("cc",))
        least, greatest = varying_range(data)
        if period is not None and not greatest - least <= period < np.inf:
            raise FormulaError(
                f"The variable spans more than one period. Write s(x % {period}, ...)."
            )
        values, counts = _distinct(data)
        if period is not None and greatest < least + period:
            values, counts = np.append(values, least + period), np.append(counts, 0)
        fewest = 4 if bs == "cc" else 3
        default = max(min(_DEFAULT_SIZE, len(values)), fewest)
        size = whole_number("k", default if k is None else k, fewest, 500)
        if size > len(values):
            remedy = f"Use k={len(values)}" if len(values) >= fewest else "Enter it without s()"
            raise DataError(f"The variable has only {len(values)} distinct values. {remedy}.")
        with one_blas_thread():
            space = _thin_plate(values, size) if bs == "tp" else None
            if space and size < len(values):
                space = _on_grid(_diagonalised(space), _grid_size(size))
            cubics = _diagonalised(space or _cardinal(values, size, bs == "cc"))
        table = cubics.table.copy()
        table[0] -= cubics.mean(values, counts)[:, None]
        return cls(replace(cubics, table=table), size == len(values))

    @property
    def n_penalised(self) -> int:
        return self.cubics.width - (not self.cubics.cyclic)

    def __call__(self, x: Array) -> Array:
        return self.cubics(x)

    def support(self) -> tuple[float, float]:
        return self.cubics.support()


def _distinct(data: Training) -> tuple[Array, Array]:
    """The distinct values, in order, and how often each occurs."""
    if not isinstance(data, TrainingArrays):
        raise DataError(
            "A smooth needs all rows in memory, and so cannot run on a Dask frame. Pass "
            "data.compute(), or use a spline of fixed size, such as bs(x, df=10), in ols or glm."
        )
    x = data.arguments[0]
    if x.ndim > 1:
        raise FormulaError("A smooth takes one column. Make a term for each.")
    if data.counts is None:
        return np.unique(x, return_counts=True)
    values, positions = np.unique(x, return_inverse=True)
    return values, np.bincount(positions, data.counts)


def _cardinal(values: Array, size: int, cyclic: bool) -> Cubics:
    """Splines on knots at quantiles, which a constant and, unless `cyclic`, a line complete."""
    knots = np.interp(np.linspace(0, len(values) - 1, size), np.arange(len(values)), values)
    return interpolating(knots, np.eye(size - cyclic)[:, 1 : size - 1], cyclic)


def _thin_plate(values: Array, size: int) -> Cubics | None:
    """Wood's (2003) thin plate splines, which a constant and a line complete.

    They are sums Σδᵢ|x − xᵢ|³ over the distinct values, with δ in the leading eigenvectors of
    |xᵢ − xⱼ|³. Where there are many values, each knot stands for its neighbours. None if far
    outliers leave those eigenvectors to rounding error.
    """
    ranks = _spread_ranks(values, max(_THIN_PLATE_KNOTS, 3 * size))
    knots, weights = values[ranks], np.diff(ranks, prepend=-1) + np.diff(ranks, append=len(values))
    gap = (knots - knots[:, None]) / (knots[-1] - knots[0])
    distance, roots = np.abs(gap), np.sqrt(weights)[:, None]
    cubes = distance * gap * gap
    eigenvalues, vectors = np.linalg.eigh(roots * cubes * roots.T)
    leading = np.argsort(-np.abs(eigenvalues))[:size]
    if abs(eigenvalues[leading[-1]]) < 1e-11 * abs(eigenvalues[leading[0]]):
        return None
    deltas = roots * vectors[:, leading]
    # With δ orthogonal to 1 and x, the sums are straight beyond the knots.
    moments = np.column_stack([deltas.sum(axis=0), gap[0] @ deltas])
    deltas = deltas @ np.linalg.qr(moments, mode="complete")[0][:, 2:]
    table = deltas.T @ np.array([cubes, 3 * gap * distance, 3 * distance, np.where(gap < 0, -1, 1)])
    table[2:, :, -1] = 0
    return Cubics(knots, table)


def _grid_size(size: int) -> int:
    """Knots enough to keep a fit of this many splines within about 1e-4 of its standard error."""
    return min(max(12 * size, 120), 300 + 3 * size)


def _on_grid(exact: Cubics, size: int) -> Cubics:
    """The natural splines through the penalised columns at `size` knots that halve the range.

    The exact knots are the data's own values, which a saved result must not hold. New knots
    split the intervals that would be approximated worst, by width³ times the jumps of f‴ in them.
    """
    lower, span = exact.knots[0], exact.knots[-1] - exact.knots[0]
    places = (exact.knots - lower) / span
    jumps = np.linalg.norm(np.diff(exact.table[3, :-1], prepend=0), axis=0)
    totals, grid = np.append(0, np.cumsum(jumps[1:-1])), np.array([0.0, 1.0])
    while len(grid) < size:
        within = np.diff(totals[np.searchsorted(places[1:-1], grid)])
        errors = np.diff(grid) ** 3 * within
        worst = np.argsort(-errors, kind="stable")[: min(len(grid) // 6 + 1, size - len(grid))]
        grid = np.sort(np.append(grid, (grid[worst] + grid[worst + 1]) / 2))
    knots = np.unique(np.append(lower + span * grid[:-1], exact.knots[-1]))
    return interpolating(knots, exact(knots)[:, :-1])


def _spread_ranks(values: Array, size: int) -> Array:
    """The positions of `size` of the sorted values, spread both by rank and by value."""
    if len(values) <= size:
        return np.arange(len(values))
    place = np.linspace(0, 1, len(values)) + (values - values[0]) / (values[-1] - values[0])
    steps = np.arange(size)
    # The margin keeps evenly spaced values from being chosen by their rounding errors.
    ranks = np.searchsorted(place, np.linspace(0, 2, size) - 1e-7)
    return steps + np.maximum.accumulate(np.clip(ranks - steps, 0, len(values) - size))


def _diagonalised(space: Cubics) -> Cubics:
    """The same space, with a line, in columns of unit roughness that run from smooth to rough."""
    line = np.zeros((4, int(not space.cyclic), len(space.knots)))
    line[0], line[1] = (space.knots - space.knots[0]) / (space.knots[-1] - space.knots[0]), 1
    space = space.combined(np.linalg.inv(np.linalg.qr(space.roughness(), mode="r")))
    # Lines cost nothing, so take them out: the columns are then orthogonal at the knots.
    free = np.linalg.qr(np.vstack([np.ones(len(space.knots)), line[0]]).T)
    parts = np.linalg.solve(free.R, free.Q.T @ space.table[0].T)
    table = space.table - parts[1:].T @ line
    table[0] -= parts[0, :, None]
    turn = np.linalg.svd(table[0], full_matrices=False).U
    table = turn.T @ table
    table *= np.where(table[0, :, :1] < 0, -1, 1)
    return replace(space, table=np.concatenate([table, line], axis=1))
