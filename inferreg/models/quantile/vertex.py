"""The exact fit to a band of rows: its linear program, the minimum, and whether that is unique."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.models.quantile.columns import Columns, DenseColumns, GroupedColumns
from inferreg.models.quantile.interior_point import nearness
from inferreg.models.quantile.rows import WIDE, QuantileRows
from inferreg.models.quantile.simplex import Program, Simplex, Unbounded
from inferreg.records import Array


class Vertex(NamedTuple):
    """The coefficients of an exact fit, and whether no others have as small a loss."""

    theta: Array
    unique: bool


def solve(
    data: QuantileRows, q: float, coef: Array, band: Block, gradient: Array | None, at_vertex: bool
) -> tuple[Array, Vertex]:
    """The step from `coef` to the minimum, and the hyperplane through the rows that fix it.

    The band stands for all rows, whose `gradient` at `coef` is given unless it holds them all.
    """
    rank, residuals, weights = data.root.shape[1], band.y - band.dot(coef), band.row_weights
    if band.n < rank:
        raise Unbounded
    columns: Columns
    own: Columns
    if data.gram is None:
        order, raw = np.flatnonzero(data.kept), band.matrix().T
        own = DenseColumns(raw if len(order) == len(raw) else raw[order])
        axes, columns, preference = data.root, DenseColumns(data.root.T @ raw), data.preference
    else:
        own = columns = GroupedColumns.of(band, data.kept, data.gram.diagonal())
        order, axes = columns.order, np.eye(len(coef))[:, columns.order]
        preference = (data.gram @ (data.root @ data.preference))[order]
    tilt = np.zeros(rank)
    if gradient is not None:
        tilt = gradient @ axes - columns.tdot(weights * (q - (residuals < 0)))
    program = Program(columns, residuals, weights, q, tilt, 1e-14 * (data.rows.n * rank) ** 0.5)

    def hyperplane() -> Array:
        basis, theta = np.sort(walk.basis), np.zeros(len(coef))
        rows, exact = own.at(basis).T, band.extras["exact"][basis]
        found = own.through(basis, exact)
        # A second pass leaves each row with no more than the rounding error of its own terms.
        theta[order] = found + own.through(basis, exact - rows @ found)
        return theta

    walk = _descended(program, preference, at_vertex, data.rows.n)
    step, theta = axes @ walk.step, hyperplane()
    unique, done, patience = True, not walk.flat, 2
    while unique and not done:
        try:
            done = walk.descend(-preference, patience if patience < 200 * rank else None)
        except Unbounded:
            return step, Vertex(theta + data.level, False)
        rows, patience = own.at(walk.basis), 4 * patience
        apart = np.abs((hyperplane() - theta)[order] @ rows)
        unique = bool((apart <= 1e-11 * (data.spread + np.abs(theta[order]) @ np.abs(rows))).all())
    return step, Vertex(theta + data.level, unique)


def _descended(program: Program, preference: Array, at_vertex: bool, n: int) -> Simplex:
    """A walk that has reached the preferred minimum. It may start `at_vertex`, as a last one ended."""
    rank, q = len(preference), program.q
    if at_vertex or rank < WIDE:
        nearest = np.argpartition(np.abs(program.residuals), rank - 1)[:rank] if at_vertex else None
        walk = Simplex(program, nearest)
        if walk.descend(preference, None if rank < WIDE else rank // 2):
            return walk
    # Interior points end in the middle of a flat face, unless it slopes a little.
    slope, basis = 1e-3 * min(q, 1 - q) * rank / n**0.5, None
    with suppress(np.linalg.LinAlgError):
        priority = nearness(program._replace(tilt=program.tilt - slope * preference))
        basis = program.columns.independent(np.sqrt(priority))
    walk = Simplex(program, basis)
    walk.descend(preference)
    return walk
