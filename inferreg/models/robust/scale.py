"""Robust estimates of the errors' standard deviation.

Each takes the residuals, their counts if any, the share of them that is not spent on coefficients,
and a guess, which is zero if there is none.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from inferreg.core.medians import median, typical
from inferreg.families.norms import HuberT, TukeyBiweight
from inferreg.records import Array

ScaleRule = Callable[[Array, Array | None, float, float], float]

S_NORM = TukeyBiweight(1.54764)
"""The loss whose mean is half of its bound when errors are standard normal."""

S_BOUND = S_NORM.c**2 / 6

NORMAL_QUARTILE = 0.6744897501960817


def mad(residuals: Array, counts: Array | None, free: float, guess: float) -> float:
    """The median absolute residual, over that of a standard normal."""
    return median(np.abs(residuals), counts) / NORMAL_QUARTILE


def proposal_two(
    residuals: Array, counts: Array | None, free: float, guess: float, t: float = 1.345
) -> float:
    """A step towards Huber's scale, at which Σψ(r/s)² is n − p times its mean for normal errors."""
    guess = guess or mad(residuals, counts, free, guess)
    if not guess:
        return 0.0
    squares = np.average(HuberT(t).psi(residuals / guess) ** 2, weights=counts)
    beyond = math.erfc(t / 2**0.5)
    normal = 1 + (t**2 - 1) * beyond - t * math.exp(-(t**2) / 2) * (2 / math.pi) ** 0.5
    return guess * float(squares / (free * normal)) ** 0.5


def s_scale(residuals: Array, counts: Array | None, free: float, guess: float) -> float:
    """The s at which Σρ(r/s) is (n − p)/2 times the bound of `S_NORM`."""
    scale = guess or mad(residuals, counts, free, guess) or typical(residuals)
    for _ in range(100 if scale else 0):
        factor = s_scale_factor(residuals / scale, counts, free)
        scale *= float(factor)
        if abs(factor - 1) < 1e-7:
            break
    return scale


def s_scale_factor(standard: Array, counts: Array | None, free: float) -> Any:
    """For each row of standardised residuals, a Newton step in log s towards `s_scale`."""
    counts = np.ones(standard.shape[-1]) if counts is None else counts
    rest = np.maximum(1 - np.square(standard / S_NORM.c), 0)
    squares = np.square(rest)
    cubes = np.vecdot(squares, rest * counts)
    excess, slope = (1 - free / 2) * counts.sum() - cubes, 6 * (squares @ counts - cubes)
    return np.exp(np.clip(excess / np.maximum(slope, 1e-12), -0.5, 0.5))
