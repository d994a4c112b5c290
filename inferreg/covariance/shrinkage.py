"""A matrix that leaves what equal spread implies only as far as the rows clearly demand."""

import numpy as np

from inferreg.records import Array

_LEAST_RATIO = 0.1


def shrunk(common: Array, direct: Array, noise: Array, curvature: bool = True) -> Array:
    """The `common` matrix C, with those departures D of a `direct` estimate that stand out.

    `noise` is the mean of DC⁻¹D by chance. In its units, chance departures have eigenvalues within
    about ±2. Less is asked of those that widen intervals, by lowering a `curvature` or by raising
    a variance, than of those that narrow them.
    """
    values, vectors = np.linalg.eigh(common)
    whiten = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
    variances, axes = np.linalg.eigh(whiten.T @ noise @ whiten)
    whiten, units = whiten @ axes, np.maximum(variances, 1e-14 * variances[-1]) ** 0.25
    departure = whiten.T @ direct @ whiten - np.eye(len(units))
    sizes, directions = np.linalg.eigh(departure / units / units[:, None])
    chance = np.where((sizes > 0) == curvature, 2.5, 2 - 1.5 / len(sizes) ** 0.5)
    sizes *= 1 - (chance / np.maximum(np.abs(sizes), chance)) ** 2
    directions *= units[:, None]
    ratios, axes = np.linalg.eigh(np.eye(len(units)) + directions * sizes @ directions.T)
    back = common @ whiten @ axes
    return back * np.maximum(ratios, _LEAST_RATIO) @ back.T
