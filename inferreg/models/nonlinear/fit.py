"""The estimate of a curve, and the errors that say why there is none."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, NoReturn

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.least_squares import LinearFit
from inferreg.core.parameters import ONE_PREDICTOR, Coordinates
from inferreg.core.response_map import IDENTITY
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.products import from_stacked
from inferreg.data.rows import Rows
from inferreg.errors import FitError, FormulaError, count, listing
from inferreg.families import Gaussian
from inferreg.formula.coding import Coding
from inferreg.models.nonlinear.curve import Curve
from inferreg.models.nonlinear.problem import Problem, Tangent, linearised
from inferreg.models.nonlinear.solver import Stalled, entangled, find_minimum, root_of
from inferreg.records import Array, frozen

MAXITER = 2_000
_PROBED_ROWS = 200


@frozen
class NonlinearFit(Fit):
    """A minimum of a curve's sum of squares.

    Attributes
    ----------
    rss, log_weights
        As in a `LinearFit`.
    lower, upper
        The parameters' bounds.
    """

    _: KW_ONLY
    response: Curve
    rss: float
    log_weights: float
    lower: Array
    upper: Array

    def on_tangent(self, block: Block) -> Block:
        """The rows with the curve's slopes for columns, and its values for an offset."""
        columns = linearised(self.response, self.theta, block)
        rows = from_stacked(columns, Coding.of_matrix(self.response.names), block)
        rows.y, rows.offset = block.y, block.y - columns[-1]
        return rows

    @property
    def tangent(self) -> LinearFit:
        """The linear fit of those rows, which has this fit's scores, leverages and covariances."""
        return LinearFit.like(
            self,
            blocks=ONE_PREDICTOR,
            response=IDENTITY,
            theta=np.zeros(self.rank),
            centred=np.zeros(self.rank),
            centred_tss=self.rss,
            raw_tss=self.rss,
        )

    def scores(self, block: Block) -> Scores:
        return self.tangent.scores(self.on_tangent(block))

    def predict(self, block: Block, theta: Array | None = None) -> Array:
        return self.response.on_block(block, self.theta if theta is None else theta)[-1]

    def residuals(self, block: Block, kind: str = "response") -> Array:
        residuals = block.y - self.predict(block)
        return residuals if kind == "response" else residuals * np.sqrt(block.row_precision)

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        return Gaussian().distribution(self.response.mean(eta), dispersion, weights)

    def problem(self, rows: Rows) -> Problem:
        """That which it solves, on these rows."""
        return Problem.of(self.response, rows, self.lower, self.upper)

    def refit(self, rows: Rows) -> Fit:
        return fit_curve(self.problem(rows), self.theta)

    @property
    def notes(self) -> list[str]:
        bound = (self.theta == self.lower) | (self.theta == self.upper)
        if not bound.any():
            return []
        return [
            f"The estimate of {_named(self.response, bound)} is on a bound. Standard errors ignore "
            "the bounds; conf_int(method='profile') keeps to them."
        ]


def fit_curve(problem: Problem, start: Array, maxiter: int = MAXITER) -> NonlinearFit:
    """The least-squares estimate that is reached from `start`."""
    curve, size = problem.curve, len(start)
    if problem.nobs <= size:
        raise FitError(
            f"With {count(problem.nobs, 'row')} and {count(size, 'parameter')}, no degrees of "
            "freedom are left to estimate the error. Use more rows, or fewer parameters."
        )
    _check_row_wise(curve, start, problem.rows.sample(_PROBED_ROWS))
    try:
        tangent, stalled = find_minimum(problem, start, maxiter), False
    except Stalled as error:
        tangent, stalled = error.tangent, True
    if stalled or entangled(tangent.slopes).any():
        _explain(problem, start, tangent)
    rss = tangent.rss if tangent.rss**0.5 > problem.rounding(tangent) else 0.0
    return NonlinearFit(
        coordinates=Coordinates(np.zeros((0, size)), np.zeros((0, size))),
        params=tangent.theta,
        theta=tangent.theta,
        root=root_of(tangent.slopes),
        null=np.zeros((size, 0)),
        dispersion=rss / (problem.nobs - size),
        nobs=problem.nobs,
        df_resid=problem.nobs - size,
        constant=None,
        blocks=curve.blocks,
        response=curve,
        rss=rss,
        log_weights=problem.log_weights,
        lower=problem.lower,
        upper=problem.upper,
    )


def _check_row_wise(curve: Curve, start: Array, block: Block) -> None:
    """Rows are handled in blocks, and new ones apart from these, so none may depend on another."""
    # A start such as zero could hide the dependence.
    for theta in (start, start + 0.01 * (start == 0)):
        whole, rows = curve.on_block(block, theta)[-1], np.arange(block.n // 2, 0, -2)
        part = curve.on_block(block.take(rows), theta)[-1]
        if np.any(np.abs(part - whole[rows]) > 1e-6 * np.abs(whole[rows]).max()):
            raise FormulaError(
                f"In {curve.variable.code}, a row's value depends on the other rows, so on new "
                "rows it would mean something else. Compute any mean, sum or lag as a column."
            )


def _explain(problem: Problem, start: Array, reached: Tangent) -> NoReturn:
    curve = problem.curve
    if not reached.finite:
        *slopes, rows = problem.rows.reduce(partial(_not_finite, curve, start))
        what = f"The curve is not finite on {count(rows, 'row')}"
        if not rows and any(slopes):
            what = f"The curve's slope in {_named(curve, np.array(slopes) > 0)} is not finite"
        elif not rows:
            what = "The curve is so large that its squares are not finite"
        raise FitError(
            f"{what} at the start, {_shown(curve, start)}. Choose a start at which nothing "
            "overflows, divides by zero, or takes the log or root of a negative number."
        )
    where, fault = _shown(curve, reached.theta), "which is not a minimum"
    if (lost := entangled(reached.slopes)).any():
        cause = "cannot be told apart: a change in one is undone by the others"
        if not reached.lengths[lost].any():
            cause = "cannot be estimated: the curve does not change with it"
        first = problem.at(start)
        if not first.finite or entangled(first.slopes).any():
            raise FitError(
                f"{_named(curve, lost)} {cause}, at {where}. Remove or fix a parameter; or, if "
                "that is so only at these values, choose a start nearer to the data."
            )
        fault = f"where {_named(curve, lost)} {cause}"
    raise FitError(
        f"The fit did not converge: it stopped at {where}, {fault}. If a parameter is running off, "
        "the data do not settle it: use a simpler curve, or bounds. Otherwise choose a start "
        "nearer to the data, or raise maxiter."
    )


def _not_finite(curve: Curve, theta: Array, block: Block) -> Array:
    return np.sum(~np.isfinite(curve.on_block(block, theta, range(curve.size))), axis=1)


def _named(curve: Curve, chosen: Array) -> str:
    return listing([curve.names[j] for j in np.flatnonzero(chosen)], 12)


def _shown(curve: Curve, theta: Array) -> str:
    return ", ".join(f"{name} = {x:.6g}" for name, x in zip(curve.names, theta, strict=True))
