"""Leave-one-out errors of least squares, without refitting."""

from functools import partial

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.solvers.least_squares import LinearFit


def press(fit: LinearFit, rows: Rows) -> float:
    """Σ w·(e / (1 − h))², for residuals e and leverages h; infinite if a leverage is 1."""
    return rows.reduce(partial(_press, fit))


def _press(fit: LinearFit, block: Block) -> float:
    slack = 1 - fit.scores(block)[1] / (1 if block.counts is None else block.counts)
    if slack.min() < 1e-10:
        return np.inf
    squares = (fit.residuals(block) / slack) ** 2
    return float(squares.sum() if block.weights is None else squares @ block.weights)
