"""Average predictions and slopes over a scenario, with their gradients in the coefficients."""

from typing import Any

import numpy as np

from inferreg.inference.scenario import Input, Part, Scenario
from inferreg.records import Array
from inferreg.solvers.fit import Fit


class Surface:
    """The prediction, or its log, over a scenario's rows or at their average row.

    Predictors are n × K and outcomes n × J, where K and J are 1 unless there are several classes.
    """

    def __init__(self, fit: Fit, scenario: Scenario, weights: Array, at: str, log: bool) -> None:
        self.fit, self.scenario, self.log = fit, scenario, log
        self.weights, self.collapsed, self.by_row = (
            weights,
            at not in ("overall", "all"),
            at == "all",
        )
        whole = scenario.whole
        self.theta = fit.theta.reshape(-1, len(whole.shift)).T
        predictor = fit.predictor(whole)
        self.several = predictor.ndim == 2
        self.eta = self._rows(predictor.reshape(whole.n, -1))
        self.whole = Part(fit.regressors(whole), np.arange(len(whole.shift)))
        self.here = self._shape(self.eta)

    def _rows(self, values: Array) -> Array:
        return (self.weights @ values)[None] if self.collapsed else values

    def _times_theta(self, part: Part) -> Array:
        product, offset = part.block.dot(self.theta[part.columns]), part.block.offset
        return self._rows(product if offset is None else product + offset[:, None])

    def _mean(self, values: Array) -> Array:
        return values if self.by_row else values[0] if self.collapsed else self.weights @ values

    def _gradient(self, part: Part, slopes: Array) -> Array:
        """The mean over the rows of n × J × K `slopes` times the part's columns: J × Kp."""
        out = np.zeros((*slopes.shape[1:], len(self.theta)))
        if not self.by_row and len(part.columns) and slopes.any():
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

    def slope(self, item: Input, factor: Array | None) -> tuple[Array, Array]:
        """The mean derivative in a number, times any `factor`, and its gradient."""
        parts, slopes = self.scenario.slopes(item), self.here[1]
        change = np.sum([self._times_theta(part) for part in parts], axis=0)
        scale = None if factor is None else self._rows(factor[:, None])
        change = change if scale is None else change * scale
        effects = np.einsum("ijk,ik->ij", slopes, change)
        gradient = self._gradient(self.whole, self._bend(change, effects))
        for part in parts:
            gradient += self._gradient(part, slopes if scale is None else slopes * scale[..., None])
        return self._mean(effects), gradient

    def level(self, item: Input, value: Any, factor: Array | None = None) -> tuple[Array, Array]:
        """The mean outcome with an input set to a value, times any `factor`, and its gradient."""
        old = self.scenario.part(item.slots, {})
        new = self.scenario.part(item.slots, self.scenario.changes(item, value))
        outcome, slopes, _ = self._shape(self.eta - self._times_theta(old) + self._times_theta(new))
        if factor is not None:
            scale = self._rows(factor[:, None])
            outcome, slopes = outcome * scale, slopes * scale[..., None]
        moved = self._gradient(new, slopes) - self._gradient(old, slopes)
        return self._mean(outcome), self._gradient(self.whole, slopes) + moved
