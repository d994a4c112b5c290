"""Weighted least squares."""

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.factorise import factorise, tolerated_loss
from inferreg.core.fit import Coordinates, Fit
from inferreg.core.refine import exact_dot, refine, sharpen
from inferreg.data.block import Block
from inferreg.data.moments import moments
from inferreg.data.rows import Rows
from inferreg.limits import require_memory
from inferreg.records import Array, record

_ROUNDING = 2.3e-16


@record("linear-fit")
class LinearFit(Fit):
    """A least-squares fit.

    Attributes
    ----------
    centred
        The coefficients of the blocks' target, which give residuals without cancellation.
    constant
        Coefficients of the solver's columns that give a column of ones, if any do.
    rss, centred_tss, raw_tss
        Weighted sums of squares: of the residuals, and of y about its mean and about zero. Those
        that are only rounding error are zero.
    log_weights
        The sum of the logs of the precision weights, which is part of the likelihood.
    """

    centred: Array
    constant: Array | None
    rss: float
    centred_tss: float
    raw_tss: float
    log_weights: float

    def residuals(self, block: Block) -> Array:
        return block.target - block.dot(self.centred)

    def working(self, block: Block) -> tuple[Array, Array | None]:
        residuals = self.residuals(block)
        return residuals if block.weights is None else residuals * block.weights, block.weights


def least_squares(rows: Rows) -> LinearFit:
    """Minimise the weighted sum of squared residuals.

    One pass gives the cross-products. More follow only if the design is ill-conditioned or
    collinear, or if the fit is so close that the residual sum of squares would lose digits.
    """
    size, constant = len(rows.shift), rows.coding.constant
    require_memory(
        6 * size**2, f"Least squares on {size:,} columns", "Absorb factors, or use lasso."
    )
    with np.errstate(over="ignore", invalid="ignore"):
        gram, (nobs, weight, log_weights), sums = rows.reduce(moments)
    root, null, centred, rss, aliased, careful = factorise(rows, gram, weight)
    root = sharpen(rows, root) if careful else root
    coordinates, norms = Coordinates.of(rows), np.sqrt(gram.diagonal())

    level = 0.0 if constant is None else constant * rows.y_shift
    if careful or (norms[-1] + norms[:-1] @ np.abs(centred)) ** 2 > 4 * tolerated_loss(rows) * rss:
        pair, rss = refine(rows, root, centred)
        centred = pair[0] + pair[1]
        params = centred.copy()
        if constant is not None:
            moved = Fraction(rows.y_shift) - exact_dot(rows.shift, pair)
            for j in np.flatnonzero(constant):
                exact = Fraction(pair[0][j]) + Fraction(pair[1][j]) + Fraction(constant[j]) * moved
                params[j] = float(exact)
    else:
        params = coordinates.to_user(centred + level)
    params[aliased] = np.nan

    total = sums[-1] if constant is None else constant @ gram[:-1, -1]
    raw_tss = gram[-1, -1] + rows.y_shift * (2 * total + rows.y_shift * weight)
    centred_tss = gram[-1, -1] - total**2 / weight
    if constant is None:
        constant, centred_tss = _implied_constant(rows, root, sums, weight, centred_tss)
    rss, centred_tss = (
        float(ss) if ss > _ROUNDING**2 * raw_tss else 0.0 for ss in (rss, centred_tss)
    )
    df_resid = round(nobs) - root.shape[1]
    return LinearFit(
        coordinates=coordinates,
        params=params,
        theta=centred + level,
        root=root,
        null=null,
        dispersion=rss / df_resid if df_resid > 0 else np.nan,
        nobs=round(nobs),
        df_resid=df_resid,
        centred=centred,
        constant=constant,
        rss=rss,
        centred_tss=centred_tss,
        raw_tss=float(raw_tss),
        log_weights=float(log_weights),
    )


def _implied_constant(
    rows: Rows, root: Array, sums: Array, weight: float, centred_tss: float
) -> tuple[Array | None, float]:
    """Coefficients that give a column of ones, if any do, and the sum of squares about the mean.

    Shares that add up to one, a full set of dummies and a complete spline basis all imply one.
    """
    effects = sums[:-1] @ root
    if effects @ effects < (1 - 1e-4) * weight:
        return None, centred_tss
    constant = root @ effects
    for _ in range(3):
        gradient, left, centred_tss = rows.reduce(partial(_miss_ones, constant, sums[-1] / weight))
        constant = constant + root @ (gradient @ root)
        if left <= max(1e-26, 4 * rows.coding.coarsest**2) * weight:
            return constant, centred_tss
    return None, centred_tss


def _miss_ones(constant: Array, mean: float, block: Block) -> tuple[Array, Any, Any]:
    weights = 1.0 if block.weights is None else block.weights
    miss, deviation = 1 - block.dot(constant), block.target - mean
    return block.tdot(weights * miss), miss @ (weights * miss), deviation @ (weights * deviation)
