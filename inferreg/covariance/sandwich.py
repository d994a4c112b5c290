"""Sandwich covariances for independent rows: HC0 to HC3."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.condense import condensable, products_along
from inferreg.core.factorise import tolerated_loss
from inferreg.core.fit import Fit
from inferreg.core.projection import UNPROJECTED
from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.products import squared_lengths
from inferreg.data.rows import Rows
from inferreg.errors import count
from inferreg.records import Array

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
"""Each squared score is divided by this power of one less its leverage."""

FULL_LEVERAGE = 1e-10
"""A leverage this close to 1 is 1."""

Meat = tuple[Array, Any, int]
"""The meat; and for rows of leverage 1, the sum of their directions' squares and their number."""


def heteroskedastic(fit: Fit, rows: Rows, kind: str, df: float) -> Covariance:
    """The covariance that allows each row its own variance."""
    power = LEVERAGE_POWERS[kind]
    meat, pinned, n_pinned = _from_columns(fit, rows, power) or rows.reduce(
        partial(_of_scores, fit, power)
    )
    if kind == "HC1":
        meat = meat * fit.n_informative / fit.df_resid
    note = f"Standard errors are robust to unequal variance ({kind})."
    found = Covariance(kind, square_root(meat)[0], df, notes=(note,))
    return without_pinned(found, pinned, n_pinned)


def without_pinned(covariance: Covariance, pinned: Any, n_pinned: int) -> Covariance:
    """With no variance along rows of leverage 1, whose residuals are 0 whatever their errors."""
    if not n_pinned:
        return covariance
    values, vectors = np.linalg.eigh(pinned)
    return replace(covariance, unknown=vectors[:, values > 1e-10]).noting(
        f"{count(n_pinned, 'row')} of leverage 1: a coefficient that rests on such a row has "
        "no standard error."
    )


def _from_columns(fit: Fit, rows: Rows, power: int) -> Meat | None:
    """The meat from weighted cross-products of the columns, if that is quicker and loses little.

    It leaves dummies unexpanded, but squares the condition number.
    """
    if not fit.rank:
        return None
    if power and not (rows.coding.sparse_pieces and fit.projection is UNPROJECTED):
        return None
    bread = fit.root @ fit.root.T if power else None
    gram, pinned, n_pinned = rows.reduce(partial(_of_columns, fit, bread, power))
    meat = fit.root.T @ gram @ fit.root
    if (gram.diagonal() @ fit.root**2).max() > tolerated_loss(rows) * meat.diagonal().mean():
        return None
    return meat, pinned, n_pinned


def _of_columns(fit: Fit, bread: Array | None, power: int, block: Block) -> Meat:
    regressors, residuals, weights = fit.scores(block)
    leverage = None
    if bread is not None:
        leverage = squared_lengths(regressors, bread) * (1.0 if weights is None else weights)
    divisors, pinned, n_pinned = _divisors(fit, block, leverage, power)
    return regressors.gram(residuals**2 / divisors)[:-1, :-1], pinned, n_pinned


def _of_scores(fit: Fit, power: int, block: Block) -> Meat:
    regressors, residuals, weights = fit.scores(block)
    if not power and condensable(regressors):
        divisors, pinned, n_pinned = _divisors(fit, block, None, power)
        meat = products_along(regressors, residuals**2 / divisors, fit.root, fit.root)
        return meat, pinned, n_pinned
    scores, leverage = regressors.dot(fit.root), None
    if power:
        leverage = np.einsum("ij,ij->i", scores, scores) * (1.0 if weights is None else weights)
        leverage += fit.projection.leverage(block, weights)
    divisors, pinned, n_pinned = _divisors(fit, block, leverage, power)
    scores *= (residuals / np.sqrt(divisors))[:, None]
    return np.dot(scores.T, scores), pinned, n_pinned


def _divisors(fit: Fit, block: Block, leverage: Array | None, power: int) -> tuple[Any, Any, int]:
    """What divides each squared score, and the rest of a `Meat`."""
    copies = 1.0 if block.counts is None else block.counts
    if leverage is None:
        return copies, 0.0, 0
    slack = 1 - leverage / copies
    pinned = np.flatnonzero(slack < FULL_LEVERAGE)
    slack[pinned] = np.inf
    return slack**power * copies, *pinned_directions(fit, block, pinned)


def pinned_directions(fit: Fit, block: Block, pinned: Array) -> tuple[Any, int]:
    """For the rows at these places, the sum of their directions' squares and their number."""
    if not len(pinned):
        return 0.0, 0
    directions = fit.projection(block.take(pinned)).dot(fit.root)
    lengths = np.linalg.norm(directions, axis=1)
    if fit.projection.rank:
        # A row that the effects fit by themselves bears on no slope.
        bearing = lengths**2 * (1 if block.weights is None else block.weights[pinned]) > 1e-14
        directions, lengths = directions[bearing], lengths[bearing]
    directions = directions / lengths[:, None]
    return directions.T @ directions, len(lengths)
