"""What absorbed effects add to the variance of a prediction, under a robust covariance."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from inferreg.core.fit import Fit
from inferreg.covariance.sandwich import FULL_LEVERAGE, LEVERAGE_POWERS
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.limits import require_memory
from inferreg.records import Array


def effects_variance(fit: Fit, rows: Rows, kind: str) -> Callable[[Block], Array]:
    """The function that gives it for new rows, on the scale of the linear predictor.

    For HC0 to HC3 the total is that of the fit with dummies. Within a cluster the scores of its own
    effect cancel, so other kinds take the larger of the HC1 variance and the classical one.
    """
    *sparse_parts, core = fit.projection.owner.in_basis(rows.sample(1))
    require_memory(
        3 * sum(part.shape[1] for part in sparse_parts) * (core.shape[1] + fit.rank),
        "Robust intervals",
        "Use predict, or classical ones.",
    )
    *meat, pearson = rows.reduce(partial(_meat, fit, LEVERAGE_POWERS.get(kind, 0)))
    factor = 1.0 if kind in ("HC0", "HC2", "HC3") else fit.n_informative / fit.df_resid
    floor = None if kind in LEVERAGE_POWERS else pearson / fit.df_resid
    return partial(_variance, fit, [each * factor for each in meat], pearson / fit.df_resid, floor)


def _columns(fit: Fit, block: Block, slopes: Block) -> tuple[Any, Array]:
    """In an orthonormal basis: the effects' sparse columns; and their dense ones, then the slopes'."""
    *parts, core = fit.projection.owner.in_basis(block)
    rest = np.hstack([core, slopes.dot(fit.root)])
    return sparse.hstack(parts, format="csr"), rest


def _squared_lengths(own: Any, rest: Array) -> Array:
    return (own * own).sum(axis=1) + np.vecdot(rest, rest)


def _meat(fit: Fit, power: int, block: Block) -> tuple[Any, ...]:
    regressors, residuals, weights = fit.scores(block)
    own, rest = _columns(fit, block, regressors)
    weights = np.ones(block.n) if weights is None else np.maximum(weights, 1e-300)
    copies = 1.0 if block.counts is None else block.counts
    slack = 1 - _squared_lengths(own, rest) * weights / copies
    pinned = slack < FULL_LEVERAGE
    squares = residuals**2 / copies / np.where(pinned, 1, slack) ** power
    scaled = (own * squares[:, None]).T.tocsr()
    exact = (own * (pinned * weights)[:, None]).T @ own
    dense = np.dot(rest.T * squares, rest)
    return scaled @ own, scaled @ rest, dense, exact, np.sum(residuals**2 / weights)


def _variance(fit: Fit, meat: list[Any], pooled: float, floor: float | None, block: Block) -> Array:
    own, rest = _columns(fit, block, fit.projection.gradient(block))
    sparse_meat, cross, dense, exact = meat
    core = rest.copy()
    core[:, rest.shape[1] - fit.rank :] = 0
    other = core if floor is not None else rest
    # A row that its effects fit exactly shows no variance, and is given the pooled one.
    variance = ((own @ (sparse_meat + pooled * exact)) * own).sum(axis=1)
    variance += 2 * np.vecdot(own @ cross, other) + np.vecdot(core @ dense, 2 * other - core)
    return variance if floor is None else np.maximum(variance, floor * _squared_lengths(own, core))
