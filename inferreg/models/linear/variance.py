"""How the errors' variance changes with the columns, for intervals for new observations."""

from functools import partial

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.inference import reference
from inferreg.records import Array

_LEVEL, _MOST_STEPS, _ROWS, _MOST_EFFECTS = 0.05, 50, 50_000, 200


def log_variance(fit: Fit, rows: Rows) -> Array | None:
    """Of log(Var ε/σ²): its slopes in the fit's basis, level and range; and the mean precision.

    It is a Gamma regression of the squared residuals, or None if Breusch and Pagan's test finds
    no need for one.
    """
    if fit.exact or not fit.rank:
        return None
    width = fit.rank + min(fit.projection.rank, _MOST_EFFECTS)
    block = rows.sample(min(_ROWS, max(10_000_000 // width, 10 * width)))
    counts = np.ones(block.n) if block.counts is None else block.counts
    basis, total = _basis(fit, block), counts.sum()
    slack = 1 - np.vecdot(basis, basis) * block.row_precision
    counts = counts * (slack > 1e-8)
    squares = fit.residuals(block) ** 2 * block.row_precision / np.maximum(slack, 1e-8)
    squares, shares = squares / fit.dispersion, counts / counts.sum()
    centre = shares @ basis
    values, axes = np.linalg.eigh((basis - centre).T * shares @ (basis - centre))
    kept = values > 1e-10 * max(values[-1], centre @ centre)
    root = axes[:, kept] / np.sqrt(values[kept])
    columns = np.column_stack([(basis - centre) @ root, np.ones(block.n)])
    *slopes, mean = shares * squares @ columns
    statistic = total * np.dot(slopes, slopes) / max(2 * mean**2, 1e-300)
    if not slopes or reference.chi2_tail(statistic, len(slopes)) > _LEVEL:
        return None
    theta, loss = np.zeros(columns.shape[1]), partial(_loss, columns, squares + 1e-8, shares)
    for _ in range(_MOST_STEPS):
        step = shares * ((squares + 1e-8) * np.exp(-columns @ theta) - 1) @ columns
        if step @ step < 1e-20:
            break
        while loss(theta + step) > loss(theta) + 1e-12:
            step /= 2
        theta += step
    line, slopes = columns @ theta, root @ theta[:-1]
    rest = theta[-1] - centre @ slopes, line.min(), line.max(), shares @ block.row_precision
    return np.append(slopes, rest)


def _basis(fit: Fit, block: Block) -> Array:
    """The orthonormal columns, with those of absorbed effects unless there are many."""
    slopes = fit.projection.gradient(block).dot(fit.root)
    if not 0 < fit.projection.rank <= _MOST_EFFECTS:
        return slopes
    *parts, core = fit.projection.owner.in_basis(block)
    return np.hstack([slopes, *(part.toarray() for part in parts), core])


def _loss(columns: Array, squares: Array, shares: Array, theta: Array) -> float:
    line = np.clip(columns @ theta, -300, 300)
    return float(shares @ (line + squares * np.exp(-line)))


def relative_variance(fit: Fit, line: Array, block: Block) -> Array:
    """Var ε/σ² for some rows, raised so that an interval allows for the error in the `line`."""
    basis, (level, least, most, precision) = _basis(fit, block), line[-4:]
    leverage = np.minimum(np.vecdot(basis, basis) * precision, 0.5)
    return np.exp(np.clip(basis @ line[:-4] + level, least, most) + 2.4 * leverage)
