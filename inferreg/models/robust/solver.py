"""Robust regression: M-estimates, and MM-estimates that start from an S-estimate."""

from dataclasses import field, replace
from functools import partial

import numpy as np

from inferreg.core.curvature import Curvature, check_rank
from inferreg.core.fit import Fit
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.core.medians import median
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.families.norms import RobustNorm, TukeyBiweight
from inferreg.models.robust.m_estimate import Estimate, RobustProblem, root_precision
from inferreg.models.robust.s_estimate import mm_estimate, s_estimate
from inferreg.models.robust.scale import ScaleRule, mad, proposal_two
from inferreg.parallel import one_blas_thread
from inferreg.records import UNSAVED, Array, frozen, record

SCALE_RULES: dict[str, ScaleRule] = {
    "mad": mad,
    "huber": proposal_two,
    "huber-2.5": partial(proposal_two, t=2.5),
}
_NARROWER = TukeyBiweight(3.44), TukeyBiweight(2.7)
"""These are 85% and 70% as efficient as least squares when errors are normal."""


@record("robust-method")
class RobustMethod:
    """How to fit: the arguments of `RLM.fit`, with `scale_est` "fixed" if it is not updated."""

    name: str
    norm: RobustNorm
    scale_est: str
    tol: float
    maxiter: int
    seed: int
    start_params: Array | None = None
    start_scale: float | None = None
    narrowing: bool = field(default=False, metadata=UNSAVED)
    """Whether narrower losses may take the place of an MM-estimate's, which was not named."""


@frozen
class RobustFit(Fit):
    """A robust fit. Its `root` comes from the design alone.

    Attributes
    ----------
    scale
        The robust estimate of the errors' standard deviation.
    initial, disputed
        For an MM-estimate: the coefficients of the S-estimate, and its number of disputed rows.
    resolution
        The size of a residual that is only rounding error.
    """

    method: RobustMethod
    scale: float
    initial: Array | None
    disputed: int
    resolution: float
    iterations: int
    converged: bool

    def standardised(self, block: Block, theta: Array | None = None) -> Array:
        """The residuals in units of their scale; 0 or ±1e300 if that is zero."""
        residuals = (block.y - self.predictor(block, theta)) * root_precision(block)
        if self.scale:
            return residuals / self.scale
        off = np.abs(residuals) > 1e3 * self.resolution + 1e-15 * np.abs(block.y)
        return np.where(off, np.copysign(1e300, residuals), 0.0)

    def scores(self, block: Block) -> Scores:
        scores = self.scale * self.method.norm.psi(self.standardised(block)) * root_precision(block)
        return Scores(
            block,
            scores if block.frequencies is None else scores * block.frequencies,
            block.weights,
        )

    def curvature(self, rows: Rows) -> Array:
        return Curvature(self.root).of_rows(rows, [self._psi_derivs])[0]

    def _psi_derivs(self, block: Block) -> Array:
        derivs = self.method.norm.psi_deriv(self.standardised(block))
        return derivs if block.weights is None else derivs * block.weights

    def refit(self, rows: Rows) -> "RobustFit":
        fit = robust_fit(rows.collect("rlm"), least_squares(rows), self.method)
        if not fit.converged:
            raise FitError(fit.notes[0])
        return fit

    def loss(self, block: Block) -> Array:
        """2s²ρ(r/s), which is the squared error where that is small."""
        standard = self.standardised(block.with_(precision=None, counts=None))
        return 2 * self.scale**2 * self.method.norm.rho(standard)

    @property
    def loss_name(self) -> str:
        return f"{self.method.norm} loss"

    @property
    def notes(self) -> list[str]:
        """A sentence for each reason not to trust the fit."""
        notes = []
        if not self.converged:
            notes.append(
                "The fit did not converge, so its numbers are not final. Raise maxiter, or tol."
            )
        if self.disputed:
            notes.append(
                f"The fit rejects {count(self.disputed, 'row')} with wild predictors, although a very "
                "different fit through them has a smaller loss. Check those predictors: if they are "
                "right, the model is not linear over their range."
            )
        return notes


def robust_fit(block: Block, linear: LinearFit, method: RobustMethod) -> RobustFit:
    """Fit a block of all the rows, given their least-squares fit."""
    check_rank(linear)
    constant, level = block.coding.constant, np.zeros(len(block.shift))
    if constant is not None:
        # The mean that blocks take from the response is no better than the worst outlier.
        middle = median(block.y if block.offset is None else block.y - block.offset)
        block, level = block.with_(y_shift=middle), middle * constant
    problem = RobustProblem(block, linear.root, linear.df_resid / linear.nobs)
    start, initial, rule = linear.theta - level, None, SCALE_RULES.get(method.scale_est)
    disputed = 0
    with one_blas_thread():
        if method.name == "MM":
            resistant = s_estimate(problem, start, method.seed, method.tol, method.narrowing)
            norms = [method.norm, *_NARROWER] if method.narrowing else [method.norm]
            resistant, found, norm, disputed = mm_estimate(
                resistant, norms, method.tol, method.maxiter
            )
            first, problem = resistant.estimate, resistant.problem
            initial, method = first.theta + level, replace(method, norm=norm)
        else:
            if method.start_params is not None:
                given = linear.coordinates.to_solver(method.start_params)
                start = given - linear.null @ given[linear.aliased] - level
            scale = method.start_scale or mad(problem.residuals(start), block.frequencies, 1, 0)
            first = Estimate(start, scale)
            found = problem.minimise(method.norm, first, rule, method.tol, method.maxiter)
    theta = found.theta + level
    return RobustFit.like(
        linear,
        params=np.where(linear.aliased, np.nan, linear.coordinates.to_user(theta)),
        theta=theta,
        root=problem.root,
        dispersion=found.scale**2,
        method=method,
        scale=found.scale,
        initial=initial,
        disputed=disputed,
        resolution=problem.resolution,
        iterations=found.iterations,
        converged=found.converged and first.converged,
    )
