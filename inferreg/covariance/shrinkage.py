"""A matrix that leaves what equal spread implies only as far as the rows clearly demand."""

import numpy as np

from inferreg.core.factorise import invert_upper
from inferreg.records import Array

_LEAST_RATIO = 0.1
_NARROWING = 2.5


def shrunk(common: Array, direct: Array, noise: Array, curvature: bool = True) -> Array:
    """The `common` matrix C, with those departures D of a `direct` estimate that stand out.

    `noise` is the mean of DC⁻¹D by chance. In its units, chance departures have eigenvalues within
    about ±2. Less is asked of those that widen intervals, by lowering a `curvature` or by raising
    a variance, than of those that narrow them.
    """
    whiten, units = _in_noise_units(common, noise)
    departure, least = whiten.T @ (direct - common) @ whiten, 2 - 1.5 / len(units) ** 0.5
    if np.vdot(departure, departure) <= least**2:
        return common
    sizes, directions = np.linalg.eigh(departure)
    sizes = _beyond(sizes, np.where((sizes > 0) == curvature, _NARROWING, least))
    clear = np.flatnonzero(sizes)
    span, triangle = np.linalg.qr(directions[:, clear] * units[:, None])
    changes, axes = np.linalg.eigh(triangle * sizes[clear] @ triangle.T)
    back = common @ (whiten @ (units[:, None] * span @ axes))
    return common + back * np.maximum(changes, _LEAST_RATIO - 1) @ back.T


def shrunk_by_level(levels: Array, common: Array, direct: Array, noise: Array) -> Array:
    """`shrunk` for a curvature whose `levels`, a mask, are dummies with diagonal cross-products.

    Such a matrix is made of the levels' totals, their means of the other columns, and those
    columns' cross-products about the means. Each is shrunk in turn, with no large decomposition.
    """
    inside, rest = np.flatnonzero(levels), np.flatnonzero(~levels)
    across, corner = np.ix_(rest, inside), np.ix_(rest, rest)
    totals, seen, spreads = (each.diagonal()[inside] + 1e-300 for each in (common, direct, noise))

    def within(matrix: Array) -> Array:
        shifted = (matrix[across] - means * matrix.diagonal()[inside] / 2) @ means.T
        return matrix[corner] - shifted - shifted.T

    found, units = np.zeros_like(common), np.sqrt(spreads) * np.sqrt(totals)
    sizes = (seen - totals) / units
    change = units * _beyond(sizes, np.where(sizes > 0, _NARROWING, 2))
    found[inside, inside] = new = np.maximum(totals + change, _LEAST_RATIO * totals)
    if not len(rest):
        return found
    means = common[across] / totals
    inner, inner_noise = within(common), within(noise)
    whiten, scale = _in_noise_units(inner, inner_noise)[0], np.sqrt(units)
    moved = (direct[across] - means * seen) / scale
    _, sizes, patterns = np.linalg.svd(whiten.T @ moved, full_matrices=False)
    kept = _beyond(sizes, 2.0) / np.maximum(sizes, 1)
    means = means + moved @ patterns.T * kept @ patterns * (
        scale / np.max([totals, seen, new], axis=0)
    )
    found[across] = cross = means * new
    found.T[across] = cross
    found[corner] = shrunk(inner, within(direct), inner_noise) + cross @ means.T
    return found


def _in_noise_units(common: Array, noise: Array) -> tuple[Array, Array]:
    """Directions in which chance departures have a size of 1, and the root of that size in C's."""
    ridge = (1e-13 * common.diagonal().max() + 1e-300) * np.eye(len(common))
    whiten = invert_upper(np.linalg.cholesky(common + ridge).T)
    variances, axes = np.linalg.eigh(whiten.T @ noise @ whiten)
    units = np.maximum(variances, 1e-14 * variances[-1]) ** 0.25
    return whiten @ (axes / units), units


def _beyond(sizes: Array, chance: Array | float) -> Array:
    """What is kept of departures, of which those below `chance` count for nothing."""
    return sizes * (1 - (chance / np.maximum(np.abs(sizes), chance)) ** 2)
