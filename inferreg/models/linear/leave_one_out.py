"""Leave-one-out errors of least squares, without refitting."""

from functools import partial

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.linear.nested import Nested
from inferreg.records import Array

_LEAST_SLACK = 1e-10


def press(fit: LinearFit, rows: Rows) -> float:
    """Σ w·(e / (1 − h))², for residuals e and leverages h; infinite if a leverage is 1."""
    return rows.reduce(partial(_press, fit))


def nested_press(nested: Nested, rows: Rows) -> tuple[Array, int]:
    """`press` for each of some nested fits, less the rows of leverage 1 in all; and their number."""
    totals = rows.reduce(partial(_nested_press, nested))
    return totals[:-1], int(totals[-1])


def _press(fit: LinearFit, block: Block) -> float:
    regressors, residuals = fit.projection.regression(block, fit.centred)
    basis = regressors.dot(fit.root)
    variance = np.einsum("ij,ij->i", basis, basis) + fit.projection.variance(block)
    slack = 1 - variance * block.row_precision
    return _squares(residuals, slack, block.weights)


def _nested_press(nested: Nested, block: Block) -> Array:
    basis, ranks = block.dot(nested.fit.root).T, nested.ranks
    residuals, slack, totals = block.target.copy(), np.ones(block.n), list[float]()
    precision, scratch = block.precision, np.empty(block.n)
    for start, stop in zip([0, *ranks[:-1]], ranks, strict=True):
        for column, effect in zip(basis[start:stop], nested.effects[start:stop], strict=True):
            residuals -= np.multiply(column, effect, out=scratch)
            np.square(column, out=column)
            slack -= column if precision is None else column * precision
        if not totals:
            slack[slack < _LEAST_SLACK] = np.inf
        totals.append(_squares(residuals, slack, block.weights))
    return np.array([*totals, np.isinf(slack).sum()])


def _squares(residuals: Array, slack: Array, weights: Array | None) -> float:
    """Σ w·(e / slack)², where the slack is 1 less the leverage of one copy of the row."""
    if slack.min() < _LEAST_SLACK:
        return np.inf
    errors = residuals / slack
    return float(np.dot(errors, errors if weights is None else errors * weights))
