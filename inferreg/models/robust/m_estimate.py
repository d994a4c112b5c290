"""M-estimation: minimise a robust loss of the residuals, in units of a robust scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inferreg.core.curvature import Curvature, positive_inverse
from inferreg.core.medians import typical
from inferreg.data.block import Block
from inferreg.families.norms import RobustNorm
from inferreg.models.robust.scale import ScaleRule
from inferreg.progress import progress
from inferreg.records import Array

_PATIENT_STEPS = 60
_ROUNDING, _MOST_STALLS = 1e-6, 5


class Estimate(NamedTuple):
    """Coefficients of the block's target, the scale, and how the search for them ended."""

    theta: Array
    scale: float
    iterations: int = 0
    converged: bool = True


def root_precision(block: Block) -> Array | float:
    """What each residual is multiplied by, so that all have the same scale."""
    return 1.0 if block.precision is None else np.sqrt(block.precision)


@dataclass(frozen=True, eq=False)
class RobustProblem:
    """All the rows, a `root` that makes their columns about orthonormal, and (n − p)/n."""

    block: Block
    root: Array
    free: float

    @cached_property
    def resolution(self) -> float:
        """The size of a scale that is only rounding error."""
        return 1e-13 * typical(self.block.target * self.stretch)

    @cached_property
    def stretch(self) -> Array | float:
        return root_precision(self.block)

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature(self.root)

    def residuals(self, theta: Array) -> Array:
        """The residuals times the roots of their precision weights."""
        return (self.block.target - self.block.dot(theta)) * self.stretch

    def inverse(self, weights: Array) -> tuple[Array, Array]:
        """`positive_inverse` of the cross-products, under these weights and the rows' own."""
        own = self.block.weights
        return positive_inverse(
            self._curvature.of_block(self.block, weights if own is None else weights * own)
        )

    def minimise(
        self, norm: RobustNorm, start: Estimate, rule: ScaleRule | None, tol: float, maxiter: int
    ) -> Estimate:
        """Alternate steps of the coefficients and, by its `rule`, of the scale.

        Reweighted least squares always lowers the loss, and decides which of several minima is
        found. Newton steps take over once they are safe. The search ends when the fit and the
        scale move by less than `tol` of the scale.
        """
        block, theta, scale = self.block, start.theta, start.scale
        stalls = 0
        residuals, newton, size, before = self.residuals(theta), None, np.inf, np.inf
        pull = self.stretch if block.frequencies is None else self.stretch * block.frequencies
        for iteration in progress(range(1, maxiter + 1), "Robust steps"):
            found = scale if rule is None else rule(residuals, block.frequencies, self.free, scale)
            if found <= self.resolution:
                return Estimate(theta, 0.0, iteration)
            drift = abs(found - scale) / found
            # The median can send the scale back and forth for ever, unless it is damped.
            scale = found if iteration < _PATIENT_STEPS else (scale + found) / 2
            standard = residuals / scale
            gradient = block.tdot(pull * norm.psi(standard)) @ self.root
            if size > 0.02 and norm.redescending:
                newton = None
            elif newton is None or size > 0.3 * before:
                newton, flat = self.inverse(norm.psi_deriv(standard))
                newton = None if flat.size else newton
            if newton is not None:
                step, moved = self._move(newton @ gradient)
                doubtful = size > min(1e-4, 0.5 * before)
                if doubtful and self._fall(norm, standard, moved) < -1e-15:
                    newton = None
            if newton is None:
                step, moved = self._move(self.inverse(norm.weights(standard))[0] @ gradient)
                # Where the loss is flat or concave, these steps crawl.
                while size < 1e-3 and self._fall(norm, standard - moved, moved) > 1e-15:
                    step, moved = 2 * step, 2 * moved
            theta, before = theta + scale * step, size
            size = self._mean((moved / np.maximum(np.abs(standard), 1)) ** 2) ** 0.5
            # Wild predictors can put the rounding error of a step above any tolerance.
            stalls += before <= size < _ROUNDING and drift < _ROUNDING
            if max(size, drift) <= tol or stalls == _MOST_STALLS:
                return Estimate(theta, scale, iteration)
            # Small steps are subtracted, so that fresh rounding errors cannot hide convergence.
            residuals = self.residuals(theta) if size > 0.02 else residuals - scale * moved
        return Estimate(theta, scale, maxiter, False)

    def _move(self, direction: Array) -> tuple[Array, Array]:
        step = self.root @ direction
        return step, self.block.dot(step) * self.stretch

    def _fall(self, norm: RobustNorm, standard: Array, moved: Array) -> float:
        return self._mean(norm.rho(standard) - norm.rho(standard - moved))

    def _mean(self, values: Array) -> float:
        counts = self.block.frequencies
        return float(values.mean() if counts is None else values @ counts / counts.sum())
