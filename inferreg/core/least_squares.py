"""Weighted least squares."""

from collections.abc import Callable
from dataclasses import field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.factorise import factorise, tolerated_loss
from inferreg.core.fit import Fit
from inferreg.core.parameters import Coordinates
from inferreg.core.refine import exact_dot, refine, sharpen
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.moments import moments
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.families import Gaussian
from inferreg.limits import require_memory
from inferreg.records import UNSAVED, Array, frozen

_ROUNDING = 2.3e-16


@frozen
class LinearFit(Fit):
    """A least-squares fit, after any projection.

    Attributes
    ----------
    centred
        The coefficients of the blocks' target, which give residuals without cancellation.
    rss, centred_tss, raw_tss
        Weighted sums of squares: of the residuals, and of y about its mean and about zero. Those
        that are only rounding error are zero.
    within_tss
        That of what absorbed effects leave of y, if there are any.
    log_weights
        The sum of the logs of the precision weights, which is part of the likelihood.
    solver
        Repeats the fit on other rows, if a resample changes the projection.
    """

    centred: Array
    rss: float
    centred_tss: float
    raw_tss: float
    log_weights: float
    within_tss: float | None = None
    solver: Callable[[Rows], Fit] | None = field(default=None, metadata=UNSAVED)

    quadratic = reweighted = True

    def scores(self, block: Block) -> Scores:
        regressors, residuals = self.projection.regression(block, self.centred)
        weights = block.weights
        return Scores(regressors, residuals if weights is None else residuals * weights, weights)

    def residuals(self, block: Block, kind: str = "response") -> Array:
        if kind == "response":
            return self.projection.residuals(block, self.centred)
        return self.projection.regression(block, self.centred)[1] * np.sqrt(block.row_precision)

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        if not self.projection.exogenous or not self.projection.independent:
            return super().distribution(eta, dispersion, weights)
        return Gaussian().distribution(eta, dispersion, weights)

    def refit(self, rows: Rows) -> Fit:
        return self.solver(rows) if self.solver else super().refit(rows)

    @property
    def exact(self) -> bool:
        return self.df_resid == 0 or self.dispersion == 0

    @property
    def interpolates(self) -> bool:
        """Whether there are just as many rows as columns, and they determine every coefficient."""
        return self.nobs == self.rank == len(self.params) and not self.projection.rank

    def check_fittable(self, response: str, *, interpolating: bool = False) -> None:
        """Refuse a fit with nothing to explain, or no error to estimate unless it may interpolate."""
        if self.df_resid <= 0 and not (interpolating and self.interpolates):
            size = self.nobs - self.df_resid if self.projection.rank else len(self.params)
            raise FitError(
                f"With {count(self.nobs, 'row')} and {count(size, 'column')}, no degrees "
                "of freedom are left to estimate the error. Use more rows, fewer terms, or ridge."
            )
        if (self.centred_tss if self.k_constant else self.raw_tss) == 0:
            raise FitError(
                f"The response {response} is constant on the rows used, so there is "
                "nothing to explain. Check the column and any filter."
            )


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
    root, null, centred, rss, aliased, ill_conditioned = factorise(rows, gram, weight)
    coordinates, norms = Coordinates.of(rows), np.sqrt(gram.diagonal())
    root = sharpen(rows, root, norms[:-1]) if ill_conditioned else root

    level = 0.0 if constant is None else constant * rows.y_shift
    if (
        ill_conditioned
        or (norms[-1] + norms[:-1] @ np.abs(centred)) ** 2 > 4 * tolerated_loss(rows) * rss
    ):
        pair, rss = refine(rows, root, norms[:-1], centred)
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
    df_resid = round(nobs) - root.shape[1]
    rss, centred_tss = (
        float(ss) if ss > _ROUNDING**2 * raw_tss else 0.0
        for ss in (rss if df_resid else 0.0, centred_tss)
    )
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
