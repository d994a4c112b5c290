"""The simulations of `benchmarks.calibration`, a module for each family. See least_squares.py."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

import inferreg as ir

LEVEL = 0.05
GOALS = {"size": 0.075, "coverage": 0.92}


@dataclass(frozen=True)
class Design:
    """One row of the table: a `default`, such as "`fit(cluster=)`", on some kind of `data`.

    Attributes
    ----------
    trial
        `trial(rng, effect)` draws one sample, in which the truth is `effect` away from the null
        value. It returns `rejects(...)` or `excludes(...)` of that null value for each method: our
        default, then the `peer` if there is one, then any rivals whose power we should match.
    measure, goal
        "size" or "coverage", and the figure to reach if it is not the usual one.
    peer
        What statsmodels or R does by default.
    effect
        Where power is measured: best where it is about a half. Zero for no power.
    draws, quick
        The number of samples for the manual, and for the tests. Keep `quick` to a second or so.
    """

    default: str
    data: str
    trial: Callable
    _: KW_ONLY
    measure: str = "coverage"
    goal: float | None = None
    peer: str = ""
    effect: float = 0.0
    draws: int = 1000
    quick: int = 0

    @property
    def name(self):
        return f"{self.default}: {self.data}"

    @property
    def limit(self):
        """The highest rate of errors that meets the goal."""
        goal = self.goal or GOALS[self.measure]
        return goal if self.measure == "size" else round(1 - goal, 10)


def rejects(pvalue):
    """Whether a test rejects; NaN if there is none. A function that gives the p-value may refuse."""
    try:
        pvalue = float(pvalue() if callable(pvalue) else pvalue)
    except ir.FitError:
        return np.nan
    return np.nan if np.isnan(pvalue) else float(pvalue < LEVEL)


def excludes(interval, value=0.0):
    """Whether (lower, upper) leaves out the value; NaN if there is no interval.

    For arrays of limits or of values, it is the share that are left out.
    """
    lower, upper = (np.asarray(limit, dtype=float) for limit in interval)
    if np.isnan(lower).any() or np.isnan(upper).any():
        return np.nan
    return float(np.mean((value < lower) | (value > upper)))
