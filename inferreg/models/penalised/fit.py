"""A penalised fit, and the fit without a penalty that it is measured against."""

from dataclasses import field
from functools import partial

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.least_squares import least_squares
from inferreg.data.block import Block, as_proportions
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count, listing
from inferreg.families import Family, Gaussian
from inferreg.families.response import response_totals
from inferreg.models.glm.mean import Mean
from inferreg.models.penalised.penalty import Penalty
from inferreg.records import Array, frozen


@frozen
class PenalisedFit(Fit):
    """The minimum of the deviance plus λ times the `penalty`. It has no `root`.

    Attributes
    ----------
    deviance, null_deviance
        Its deviance, which for least squares is RSS, and that of the intercept alone.
    edf
        The effective degrees of freedom, with the intercept.
    violation
        The largest miss of the optimality conditions, as a share of λ.
    """

    response: Mean = field(kw_only=True)
    penalty: Penalty
    lam: float
    deviance: float
    null_deviance: float
    edf: float
    violation: float

    @property
    def family(self) -> Family:
        return self.response.family


def unit_deviances(family: Family, thetas: Array, block: Block) -> Array:
    """Each row's unit deviance under each row of `thetas`; infinite for a mean out of range."""
    etas, y = block.dot(thetas.T).T, as_proportions(block).y
    etas = etas if block.offset is None else etas + block.offset
    if family == Gaussian():
        return (y - etas) ** 2
    low, high = family.domain
    with np.errstate(all="ignore"):
        losses = np.array([family.unit_deviance(y, eta) for eta in etas])
    return np.where((etas > low) & (etas < high), losses, np.inf)


def pearson(family: Family, theta: Array, rows: Rows) -> float:
    """Pearson's χ²."""
    return float(rows.reduce(partial(_pearson, family, theta)))


def _pearson(family: Family, theta: Array, block: Block) -> float:
    mean = family.link.inverse(block.dot(theta) + (0 if block.offset is None else block.offset))
    squares = (block.y - mean) ** 2 / family.variance(mean)
    return squares.sum() if block.weights is None else np.dot(squares, block.weights)


def unpenalised(rows: Rows, family: Family) -> Fit:
    """Least squares, or maximum likelihood."""
    if family == Gaussian():
        return least_squares(rows)
    from inferreg.models.glm.solver import fit_glm

    return fit_glm(response_totals(rows), family)


def unique_unpenalised(rows: Rows, family: Family, penalty: Penalty) -> Fit:
    """The fit at λ = 0, or an error that says why there is not exactly one."""
    size = np.count_nonzero(~penalty.held)
    if size > rows.n:
        raise FitError(
            f"The fit without a penalty is not unique: there are {count(size, 'column')} and only "
            f"{count(rows.n, 'row')}."
        )
    fit = unpenalised(rows, family)
    if (loose := np.flatnonzero(fit.aliased & ~penalty.held)).size:
        raise FitError(
            "The fit without a penalty is not unique: other columns explain "
            f"{listing([rows.coding.names[j] for j in loose])}."
        )
    return fit
