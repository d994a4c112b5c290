"""Average predictions and slopes over some rows, with their gradients in the coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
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
    whole = Part(fit.regressors(block).with_(offset=None), np.arange(len(block.shift)))
    return whole, fit.predictor(block).reshape(block.n, -1)


class Surface:
    """The prediction, or its log, summed under `weights`; or for each row if those are None.

    Predictors are n × K and outcomes n × J, where K and J are 1 unless there are `several` classes.
    """

    def __init__(
        self, fit: Fit, whole: Part, eta: Array, weights: Array | None, several: bool, log: bool
    ) -> None:
        self.fit, self.whole, self.eta, self.weights = fit, whole, eta, weights
        self.several, self.log = several, log
        self.theta = fit.theta.reshape(-1, len(whole.columns)).T
        self.here = self._shape(eta)

    def _times_theta(self, part: Part) -> Array:
        product, offset = part.block.dot(self.theta[part.columns]), part.block.offset
        return product if offset is None else product + offset[:, None]

    def _mean(self, values: Array) -> Array:
        return values if self.weights is None else self.weights @ values

    def _gradient(self, part: Part, slopes: Array) -> Array:
        """The mean over the rows of n × J × K `slopes` times the part's columns: J × Kp."""
        out = np.zeros((*slopes.shape[1:], len(self.theta)))
        if self.weights is not None and len(part.columns) and slopes.any():
            weighted = slopes.reshape(len(slopes), -1) * self.weights[:, None]
            out[..., part.columns] = part.block.tdot(weighted).T.reshape(*out.shape[:2], -1)
        return out.reshape(len(out), -1)

    def _shape(self, eta: Array) -> tuple[Array, Array, Array]:
        """The outcomes, their slopes in the predictors (n × J × K), and the means."""
        mean = self.fit.mean(eta)
        if self.several:
            relative = np.eye(mean.shape[1])[:, 1:] - mean[:, None, 1:]
            slopes = relative if self.log else mean[..., None] * relative
        else:
            slopes = np.broadcast_to(self.fit.mean_slope(eta), eta.shape)
            slopes = (slopes / mean if self.log else slopes)[..., None]
        return np.log(mean) if self.log else mean, slopes, mean

    def _bend(self, change: Array, effects: Array) -> Array:
        """The slopes in the predictors of the `effects` that a `change` in those has."""
        _, slopes, mean = self.here
        if self.several:
            centred = change - (mean[:, 1:] * change).sum(axis=1, keepdims=True)
            common = -(mean[:, 1:] * centred)[:, None]
            if self.log:
                return np.broadcast_to(common, slopes.shape)
            relative = np.eye(mean.shape[1])[:, 1:] - mean[:, None, 1:]
            return effects[..., None] * relative + mean[..., None] * common
        family = getattr(self.fit, "family", None)
        curvature = 0.0 if family is None else family.link.curvature(self.eta)
        return (effects * (curvature - slopes[..., 0] if self.log else curvature))[..., None]

    def slope(self, probe: Probe) -> tuple[Array, Array]:
        """The derivative of the outcome, and its gradient."""
        (parts, factor), slopes = probe, self.here[1]
        change = np.sum([self._times_theta(part) for part in parts], axis=0)
        change = change if factor is None else change * factor[:, None]
        effects = np.einsum("ijk,ik->ij", slopes, change)
        gradient = self._gradient(self.whole, self._bend(change, effects))
        scaled = slopes if factor is None else slopes * factor[:, None, None]
        return self._mean(effects), sum((self._gradient(part, scaled) for part in parts), gradient)

    def level(self, probe: Probe) -> tuple[Array, Array]:
        """The outcome after an exchange of parts, and its gradient."""
        (old, new), factor = probe
        outcome, slopes, _ = self._shape(self.eta - self._times_theta(old) + self._times_theta(new))
        if factor is not None:
            outcome, slopes = outcome * factor[:, None], slopes * factor[:, None, None]
        moved = self._gradient(new, slopes) - self._gradient(old, slopes)
        return self._mean(outcome), self._gradient(self.whole, slopes) + moved
