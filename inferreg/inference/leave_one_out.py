"""Leave-one-out errors of least squares, without refitting."""

from functools import partial

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.records import Array
from inferreg.solvers.least_squares import LinearFit
from inferreg.solvers.nested import Nested


def press(fit: LinearFit, rows: Rows) -> float:
    """Σ w·(e / (1 − h))², for residuals e and leverages h; infinite if a leverage is 1."""
    return rows.reduce(partial(_press, fit))


def nested_press(nested: Nested, rows: Rows) -> Array:
    """`press` for each of some nested fits, in one pass."""
    return rows.reduce(partial(_nested_press, nested))


def _press(fit: LinearFit, block: Block) -> float:
    return _squares(fit.residuals(block), fit.scores(block)[1], block)


def _nested_press(nested: Nested, block: Block) -> Array:
    basis, ranks = block.dot(nested.fit.root).T, nested.ranks
    residuals, leverage, totals = block.target.copy(), np.zeros(block.n), []
    for start, stop in zip([0, *ranks[:-1]], ranks, strict=True):
        for column, effect in zip(basis[start:stop], nested.effects[start:stop], strict=True):
            residuals -= effect * column
            leverage += column * column
        weighted = leverage if block.weights is None else leverage * block.weights
        totals.append(_squares(residuals, weighted, block))
    return np.array(totals)


def _squares(residuals: Array, leverage: Array, block: Block) -> float:
    slack = 1 - (leverage if block.counts is None else leverage / block.counts)
    if slack.min() < 1e-10:
        return np.inf
    errors = np.divide(residuals, slack, out=slack)
    return float(np.dot(errors, errors if block.weights is None else errors * block.weights))
