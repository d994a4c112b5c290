"""Sandwich covariances for independent rows: HC0 to HC3."""

from functools import partial

import numpy as np

from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import count
from inferreg.records import Array
from inferreg.solvers.fit import Fit

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
"""Each squared score is divided by this power of one less its leverage."""


def heteroskedastic(fit: Fit, rows: Rows, kind: str, df: float) -> Covariance:
    """The covariance that allows each row its own variance."""
    meat, pinned, n_pinned = rows.reduce(partial(_meat, fit, LEVERAGE_POWERS[kind]))
    if kind == "HC1":
        meat = meat * fit.nobs / fit.df_resid
    notes, unknown = [f"Standard errors are robust to unequal variance ({kind})."], None
    if n_pinned:
        unknown = np.linalg.eigh(pinned)[1][:, -n_pinned:]
        notes.append(
            f"{count(n_pinned, 'row')} of leverage 1: a coefficient that rests on such a row has "
            "no standard error."
        )
    return Covariance(kind, square_root(meat)[0], df, unknown, tuple(notes))


def _meat(fit: Fit, power: int, block: Block) -> tuple[Array, Array | float, int]:
    scores, leverage = fit.scores(block)
    copies = 1.0 if block.counts is None else block.counts
    slack = 1 - leverage / copies
    pinned = np.flatnonzero(slack < 1e-10) if power else np.zeros(0, dtype=np.intp)
    slack[pinned] = np.inf
    scores /= np.sqrt(slack**power * copies)[:, None]
    if not len(pinned):
        return scores.T @ scores, 0.0, 0
    directions = block.take(pinned).dot(fit.root)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return scores.T @ scores, directions.T @ directions, len(pinned)
