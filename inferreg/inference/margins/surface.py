"""Average predictions and slopes over some rows, with their gradients in the coefficients."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.inference.margins.linearised import cancelled
from inferreg.inference.margins.scenario import Part
from inferreg.records import Array


class Probe(NamedTuple):
    """What to measure, times any `factor`: the slope that some `parts` add up to; or the outcome
    with the first of two parts exchanged for the second."""

    parts: Sequence[Part]
    factor: Array | None = None

    def summed(self, weights: Array, size: int) -> tuple[Array, float]:
        """The weighted sums of each part, in a design of this `size`, and that of the factor."""
        factor = weights.sum() if self.factor is None else weights @ self.factor
        return np.array([part.summed(weights, size) for part in self.parts]), float(factor)

    @classmethod
    def of_means(cls, parts: Array, factor: float) -> "Probe":
        """The probe of the average row, from `summed` over all rows."""
        return cls([Part.of_row(part) for part in parts], np.array([factor]))


def basis_and_predictor(fit: Fit, block: Block) -> tuple[Part, Array]:
    """The whole design as the solver saw it, and the predictors."""
    eta, columns = fit.predictor(block), fit.projection.gradient(block)
    return Part(columns, np.arange(len(columns.shift))), eta.reshape(block.n, -1)


def by_parameter(fit: Fit, sums: Array, totals: Array) -> Array:
    """Gradients in θ, from sums over rows of M × K slopes: times each column, and by themselves."""
    out = np.zeros((sums.shape[1], len(fit.theta)))
    for k, each in enumerate(fit.blocks):
        used = each.used(np.arange(len(sums)))
        out[:, each.span] = totals[:, k, None] if each.auxiliary else sums[used, :, k].T
    return out


def own_gradient(fit: Fit, block: Block, slopes: Array) -> Array:
    """Gradients in the projection's own parameters, from weighted n × J × K slopes."""
    return fit.projection.owner.totals(block, slopes[..., 0].T)


class Surface:
    """The prediction, or its log, summed under `weights`; or for each row if those are None.

    Predictors are n × K and outcomes n × J, for K parameter blocks. A gradient is in θ, and then
    in the projection's own parameters. If the rows are one average row, `own` is its part in those.
    """

    def __init__(
        self,
        fit: Fit,
        whole: Part,
        eta: Array,
        weights: Array | None,
        log: bool,
        own: Array | None = None,
    ) -> None:
        self.fit, self.whole, self.eta, self.own = fit, whole, eta, own
        self.weights, self.log = weights, log
        # A column for each block. An auxiliary parameter does not move with the design.
        self.theta = np.zeros((len(whole.columns), len(fit.blocks)))
        for k, each in enumerate(fit.blocks):
            if not each.auxiliary:
                self.theta[:, k] = each.widened(fit.theta[each.span], len(whole.columns))
        self.offsets = np.array([each.offset and not each.auxiliary for each in fit.blocks])
        self.here = self._shape(eta)

    def _times_theta(self, part: Part) -> Array:
        product, offset = part.block.dot(self.theta[part.columns]), part.block.offset
        return product if offset is None else product + offset[:, None] * self.offsets

    def _mean(self, values: Array) -> Array:
        return values if self.weights is None else self.weights @ values

    def _gradient(self, part: Part, slopes: Array) -> Array:
        """The mean over the rows of n × J × K `slopes` times each block's columns in the part."""
        sums = np.zeros((len(self.theta), *slopes.shape[1:]))
        totals = np.zeros(slopes.shape[1:])
        if self.weights is not None and len(part.columns) and slopes.any():
            weighted = slopes.reshape(len(slopes), -1) * self.weights[:, None]
            sums[part.columns] = part.block.tdot(weighted).reshape(-1, *slopes.shape[1:])
            if part is self.whole and not self.fit.single_index:
                totals = weighted.sum(axis=0).reshape(totals.shape)
        return by_parameter(self.fit, sums, totals)

    def _with_own(self, gradient: Array, slopes: Array) -> Array:
        if self.weights is None or not self.fit.projection.rank:
            return gradient
        if self.own is not None:
            return np.hstack([gradient, slopes[0, :, :1] * self.own])
        weighted = slopes * self.weights[:, None, None]
        return np.hstack([gradient, own_gradient(self.fit, self.whole.block, weighted)])

    def _shape(self, eta: Array) -> tuple[Array, Array, Array]:
        """The outcomes, their slopes in the predictors (n × J × K), and the means."""
        eta = self._as_given(eta)
        mean = self.fit.response.mean(eta).reshape(len(eta), -1)
        slopes = self.fit.response.jacobian(eta)
        return (np.log(mean), slopes / mean[..., None], mean) if self.log else (mean, slopes, mean)

    def _as_given(self, eta: Array) -> Array:
        return eta[:, 0] if self.fit.single_index else eta

    @cached_property
    def _bend(self) -> Array:
        """With one predictor, the outcomes' second derivatives in it, which all inputs share."""
        return self.fit.response.hessian(self.eta[:, 0], np.ones_like(self.eta))

    def _curvature(self, change: Array, effects: Array) -> Array:
        """The slopes in the predictors of the `effects` that a `change` in those has."""
        _, slopes, mean = self.here
        if self.fit.single_index:
            second = self._bend * change[..., None]
        else:
            second = self.fit.response.hessian(self.eta, change)
        if not self.log:
            return second
        square = effects[..., None] * slopes
        return cancelled(second / mean[..., None] - square, np.abs(square))

    def slope(self, probe: Probe) -> tuple[Array, Array]:
        """The derivative of the outcome, and its gradient."""
        (parts, factor), slopes = probe, self.here[1]
        change = reduce(np.add, map(self._times_theta, parts))
        change = change if factor is None else change * factor[:, None]
        effects = np.einsum("ijk,ik->ij", slopes, change)
        curvature = self._curvature(change, effects)
        scaled = slopes if factor is None else slopes * factor[:, None, None]
        gradient = sum(
            (self._gradient(p, scaled) for p in parts), self._gradient(self.whole, curvature)
        )
        return self._mean(effects), self._with_own(gradient, curvature)

    def level(self, probe: Probe) -> tuple[Array, Array]:
        """The outcome after an exchange of parts, and its gradient."""
        (old, new), factor = probe
        outcome, slopes, _ = self._shape(self.eta - self._times_theta(old) + self._times_theta(new))
        if factor is not None:
            outcome, slopes = outcome * factor[:, None], slopes * factor[:, None, None]
        moved = self._gradient(new, slopes) - self._gradient(old, slopes)
        return self._mean(outcome), self._with_own(
            self._gradient(self.whole, slopes) + moved, slopes
        )
