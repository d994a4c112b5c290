"""The sums that least squares needs from the rows."""

import numpy as np

from inferreg.data.block import Block
from inferreg.records import Array

Moments = tuple[Array, Array, Array]


def moments(block: Block) -> Moments:
    """Cross-products; `weight_totals`; and, with no constant, the column sums.

    Rows that are costly to read gather these while they are screened, so that
    ``rows.reduce(moments)`` may need no pass of its own.
    """
    sums = np.zeros(0)
    if block.coding.constant is None:
        each = block.row_weights
        sums = np.append(block.tdot(each), block.target @ each)
    return block.gram(block.weights), weight_totals(block), sums


def weight_totals(block: Block) -> Array:
    """The count, the weight and the sum of log precision weights."""
    weights, counts = block.weights, block.counts
    if weights is None:
        totals = [block.n, block.n, 0.0]
    elif counts is None:
        totals = [block.n, weights.sum(), np.log(weights).sum()]
    else:
        totals = [counts.sum(), weights.sum(), float(counts @ np.log(weights / counts))]
    return np.array(totals, dtype=float)


def translated(sums: Moments, constant: Array | None, step: Array) -> Moments:
    """The moments after `step` is added to the columns and, last, to the target.

    `constant` holds the coefficients that give a column of ones. A design without any is never
    shifted. No digits are lost as long as the old shift was a rough mean of the rows summed.
    """
    if constant is None:
        return sums
    gram, totals, _ = sums
    half = np.outer(constant @ gram[:-1] + step * (totals[1] / 2), step)
    gram = gram + (half + half.T)
    np.fill_diagonal(gram, np.maximum(gram.diagonal(), 0))
    return gram, totals, sums[2]
