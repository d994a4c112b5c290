"""Algebra on a tiny matrix for each group. The groups are the last axis, along which NumPy is quick."""

import numpy as np

from inferreg.records import Array

_DEPENDENT = 1e-11
"""A column with less than this share of its squares left, after those before it, adds nothing."""


def times(first: Array, second: Array) -> Array:
    """AB for each group."""
    if len(first) == len(second) == 1:
        return first * second
    return np.einsum("abm,bcm->acm", first, second)


def transposed_times(first: Array, second: Array) -> Array:
    """AᵀB for each group."""
    return times(first.swapaxes(0, 1), second)


def summed(first: Array, second: Array) -> Array:
    """AᵀB, added up over the groups."""
    return np.matmul(first, second.swapaxes(1, 2)).sum(axis=0)


def shifted_inverses(matrices: Array) -> tuple[Array, Array]:
    """(I + A)⁻¹ for each semi-definite A, which is overwritten, and the sum of log|I + A|."""
    total = np.zeros(())
    for a in range(len(matrices)):
        total = total + np.log1p(matrices[a, a]).sum()
        inverse = 1 / (1 + matrices[a, a])
        row = matrices[a] * inverse
        if len(matrices) > 1:
            matrices -= matrices[:, a, None] * row
            matrices[a] = matrices[:, a] = row
        matrices[a, a] = -inverse
    return -matrices, total


def triangles(grams: Array) -> tuple[Array, Array]:
    """R with RᵀR = A for each semi-definite A, and R⁻ᵀ. Both have zero rows where A lacks rank."""
    size = len(grams)
    work = np.concatenate([grams, np.broadcast_to(np.eye(size)[..., None], grams.shape)], axis=1)
    for a in range(size):
        kept = work[a, a] > _DEPENDENT * grams[a, a]
        work[a] *= kept / np.sqrt(np.where(kept, work[a, a], 1))
        work[a + 1 :] -= work[a, a + 1 : size, None] * work[a]
    return np.ascontiguousarray(work[:, :size]), work[:, size:]
