"""The response map of a family and its link."""

from typing import Any

import numpy as np

from inferreg.core.response_map import ResponseMap
from inferreg.data.block import Block, as_proportions
from inferreg.errors import DataError, InferregError
from inferreg.families import Binomial, Family, Gaussian, NegativeBinomial, Tweedie, links
from inferreg.models.glm.objective import squared_pearson
from inferreg.records import Array, frozen, record


@record("inverse-link-map")
class Mean(ResponseMap):
    """The inverse link; NaN for a predictor outside its domain, which only new rows can be."""

    family: Family

    @property
    def categorical(self) -> bool:
        return isinstance(self.family, Binomial)

    @property
    def discrete(self) -> bool:
        return self.family.discrete

    @property
    def additive(self) -> bool:
        return isinstance(self.family, Gaussian)

    @property
    def description(self) -> str:
        """The family and the link, for a summary."""
        return f"{self.family.name} ({self.family.link.name})"

    @property
    def loss_name(self) -> str:
        if isinstance(self.family, NegativeBinomial):
            return f"NegativeBinomial deviance at alpha = {self.family.alpha:g}"
        return "squared error" if self.additive else f"{self.family.name} deviance"

    @property
    def ratio_name(self) -> str:
        if isinstance(self.family.link, links.Logit):
            return "odds ratio"
        if isinstance(self.family.link, links.CLogLog):
            return "hazard ratio"
        if not isinstance(self.family.link, links.Log):
            raise InferregError(
                f"Under the {self.family.link.name} link, exp(coef) is not a ratio. Use the logit "
                "or log link, or get_margeff."
            )
        if isinstance(self.family, Binomial):
            return "risk ratio"
        return "rate ratio" if self.family.discrete else "mean ratio"

    @property
    def outside(self) -> str:
        if self.family.domain == (-np.inf, np.inf):
            return ""
        return (
            f"where the {self.family.link.name} link gives no valid mean. Use a link without an "
            "edge, such as the log or the logit, to extrapolate."
        )

    def _inside(self, eta: Array) -> Array:
        low, high = self.family.domain
        if high == np.inf == -low:
            return eta
        return np.where((eta > low) & (eta < high), eta, np.nan)

    def mean(self, eta: Array) -> Array:
        return self.family.link.inverse(self._inside(eta))

    def jacobian(self, eta: Array) -> Array:
        return self.family.link.inverse_deriv(self._inside(eta))[:, None, None]

    def hessian(self, eta: Array, change: Array) -> Array:
        return self.jacobian(eta) * (self.family.link.curvature(eta) * change[:, 0])[:, None, None]

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        return self._inside(eta), np.ones((len(eta), 1, 1))

    def from_link(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.family.link.inverse(np.clip(values, *self.family.domain))

    def from_link_slope(self, values: Array) -> Array:
        return self.family.link.inverse_deriv(values)

    def loss(self, block: Block, eta: Array) -> Array:
        """Each row's unit deviance; infinite where the mean is out of range."""
        eta = self._inside(eta)
        with np.errstate(all="ignore"):
            loss = self.family.unit_deviance(as_proportions(block).y, eta)
        return np.where(np.isnan(eta), np.inf, loss)

    def residuals(self, block: Block, eta: Array, kind: str) -> Array:
        """Residuals of a kind: "response", "score", "working", "pearson" or "deviance".

        The last two allow for precision weights and trials, but not for frequency weights.
        """
        block = as_proportions(block)
        if kind == "response":
            return block.y - self.mean(eta)
        terms = self.family.terms(block.y, eta)
        if kind == "score":
            return terms.score
        with np.errstate(over="ignore"):
            if kind == "working":
                return terms.score / np.maximum(terms.information, 1e-300)
            squares = (
                np.maximum(terms.deviance, 0) if kind == "deviance" else squared_pearson(terms)
            )
        sign = np.sign(terms.score) * (1 if self.family.link.rising else -1)
        return np.sqrt(squares * block.row_precision) * sign

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        return self.family.distribution(self.mean(eta), dispersion, weights)

    def log_chance(self, count: float, eta: Array) -> tuple[Array, Array]:
        y = np.full(len(eta), count)
        terms = self.family.terms(y, self._inside(eta))
        return self.family.saturated(y, 1.0, 1.0) - terms.deviance / 2, terms.score[:, None]

    def frequencies(self, block: Block) -> Array | None:
        """Repeats, sampling weights and trials count, and precision does not."""
        return as_proportions(block).weights if self.categorical else block.frequencies

    def outcomes(self, block: Block) -> Array:
        block = as_proportions(block)
        if block.y.min(initial=0) < 0 or block.y.max(initial=0) > 1:
            raise DataError("The response must lie between 0 and 1. Code it as it was in the fit.")
        return (
            np.array([1 - block.y, block.y]) * (1 if block.weights is None else block.weights)
        ).T


@frozen
class ChanceOfZero(ResponseMap):
    """That of a Tweedie amount: the chance that a Poisson number of gamma amounts is none."""

    family: Tweedie
    dispersion: float

    def mean(self, eta: Array) -> Array:
        if (rest := 2 - self.family.var_power) <= 0 or self.family.quasi:
            raise InferregError("A chance of zero needs a var_power between 1 and 2.")
        return np.exp(-(Mean(self.family).mean(eta) ** rest) / (self.dispersion * rest))

    def jacobian(self, eta: Array) -> Array:
        raise InferregError(
            "The chance of zero rests on the dispersion, which has no standard error. Use predict."
        )
