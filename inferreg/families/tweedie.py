"""The Tweedie family."""

import math
from typing import Any

import numpy as np

from inferreg.errors import InferregError
from inferreg.families import links
from inferreg.families.glm import Family, Gamma, InverseGaussian, Poisson
from inferreg.records import Array, record

_SPECIAL = {1: Poisson, 2: Gamma, 3: InverseGaussian}
_MANY_CLAIMS = 1e6
"""From this number of summands on, the saddlepoint density is closer than the series can be summed."""


@record("tweedie-family")
class Tweedie(Family):
    """Amounts whose variance is a power of the mean: V = μᵖ. The default link is the log.

    For 1 < p < 2 the response is a Poisson sum of gamma amounts, such as the total of a policy's
    claims, and may be exactly zero. There is a likelihood for 1 < p ≤ 2 and for p = 3.

    Parameters
    ----------
    var_power
        p, which is 1 or more.

    Examples
    --------
    >>> Tweedie(var_power=1.5)
    Tweedie(link=Log(), var_power=1.5)
    """

    var_power: float = 1.0

    default_link = links.Log()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.var_power < math.inf:
            raise InferregError(
                f"var_power must be 1 or more, not {self.var_power}. For amounts with zeros, use a "
                "value between 1 and 2; for 0, use the Gaussian family."
            )
        object.__setattr__(self, "var_power", float(self.var_power))

    @property
    def name(self) -> str:
        return f"Tweedie({self.var_power:g})"

    @property
    def canonical(self) -> bool:
        return False

    @property
    def reaches_limits(self) -> bool:
        return self.var_power < 2

    @property
    def quasi(self) -> bool:
        return not (1 < self.var_power <= 2 or self.var_power == 3)

    def variance(self, mu: Any) -> Array:
        return np.power(mu, self.var_power)

    def _variance_growth(self, mu: Array) -> Array:
        return self.var_power / mu

    def _deviance(self, y: Array, mu: Array) -> Array:
        if (p := self.var_power) in _SPECIAL:
            return _SPECIAL[int(p)]()._deviance(y, mu)
        ratio = y / mu
        log = np.log(np.where(y > 0, ratio, 1))
        inner = ratio * np.expm1((1 - p) * log) / (1 - p) - np.expm1((2 - p) * log) / (2 - p)
        return 2 * mu ** (2 - p) * np.where(y > 0, inner, 1 / (2 - p))

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        if (p := self.var_power) >= 2:
            return _SPECIAL[int(p)]().saturated(y, weights, scale)
        out, positive = np.zeros(len(y)), y > 0
        y, weights = y[positive], np.broadcast_to(weights, len(y))[positive]
        claims = weights * y ** (2 - p) / (scale * (2 - p))
        logs, few = super().saturated(y, weights, scale), claims < _MANY_CLAIMS
        logs[few] = _log_series(claims[few], (2 - p) / (p - 1)) - np.log(y[few])
        out[positive] = logs
        return out


def _log_series(claims: Array, shape: float) -> Array:
    """log(y·f(y)) at μ = y: a sum over the number j of gamma amounts, of which `claims` are expected.

    Its terms form a bell, so a grid of whole numbers finer than its width gives the sum.
    """
    from scipy.special import gammaln

    width = np.sqrt(claims / (1 + shape))
    step, total = np.maximum(np.floor(width / 2), 1), np.full(len(claims), -np.inf)
    centre, rate = np.rint(claims), np.log(claims) + shape * np.log(shape * claims)
    for k in range(-40, 61):
        j = np.maximum(place := centre + k * step, 1)
        term = j * rate - gammaln(j + 1) - gammaln(j * shape)
        total = np.where(place > 0, np.logaddexp(total, term), total)
    return total + np.log(step) - claims * (1 + shape)
