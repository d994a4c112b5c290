"""Medians, as solvers take them of residuals."""

import numpy as np

from inferreg.records import Array


def median(values: Array, counts: Array | None = None) -> float:
    """The median of the values, each repeated by its count."""
    if counts is None:
        half = len(values) // 2
        parted = np.partition(values, half)
        return float(parted[half] if len(values) % 2 else (parted[half] + parted[:half].max()) / 2)
    order = np.argsort(values)
    ends = counts[order].cumsum()
    return float(values[order[ends.searchsorted([ends[-1] / 2, (ends[-1] + 1) / 2])]].mean())


def typical(values: Array) -> float:
    """The median size of the values that are not zero."""
    sizes = np.abs(values[values != 0])
    return median(sizes) if len(sizes) else 0.0
