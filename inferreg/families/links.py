"""Links g, which tie the mean μ to the linear predictor η = g(μ)."""

import math
from typing import Any, ClassVar, TypeAlias

import numpy as np

from inferreg.errors import InferregError
from inferreg.records import Array, record

Tails: TypeAlias = tuple[Array, Array, Array, Array]


class Choice:
    """A choice that is no more than its class and arguments, and prints as it is typed."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


class Link(Choice):
    """A link. Calling it on a mean gives the linear predictor."""

    def __call__(self, mu: Any) -> Array:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def rising(self) -> bool:
        """Whether the mean rises with the linear predictor."""
        return True

    def inverse(self, eta: Any) -> Array:
        """The mean."""
        raise NotImplementedError

    def inverse_deriv(self, eta: Any) -> Array:
        """μ′, the slope of the mean in the linear predictor."""
        raise NotImplementedError

    def curvature(self, eta: Any) -> Array:
        """μ″/μ′, which stays finite where both underflow."""
        raise NotImplementedError

    def inverse_deriv2(self, eta: Any) -> Array:
        """μ″."""
        return self.inverse_deriv(eta) * self.curvature(eta)

    def deriv(self, mu: Any) -> Array:
        """g′(μ)."""
        return 1 / self.inverse_deriv(self(mu))

    def domain(self, lowest: float, highest: float) -> tuple[float, float]:
        """The open interval of linear predictors whose means lie between two limits."""
        with np.errstate(divide="ignore"):
            ends = self(np.array([max(lowest, 0.0), highest]))
        return float(ends.min()), float(ends.max())

    def tails(self, eta: Array) -> Tails:
        """For a probability: log μ, log(1 − μ), μ′/μ and μ′/(1 − μ)."""
        mu, slope = self.inverse(eta), self.inverse_deriv(eta)
        return np.log(mu), np.log1p(-mu), slope / mu, slope / (1 - mu)


class ProbabilityLink(Link):
    """The quantile function of a distribution: every linear predictor gives a probability."""

    def domain(self, lowest: float, highest: float) -> tuple[float, float]:
        return -math.inf, math.inf


@record("logit-link")
class Logit(ProbabilityLink):
    """η = log(μ / (1 − μ)), the log odds.

    Examples
    --------
    >>> Logit().inverse([-1000.0, 0.0, 1000.0])
    array([0. , 0.5, 1. ])
    """

    def __call__(self, mu: Any) -> Array:
        return np.log(mu) - np.log1p(np.negative(mu))

    def inverse(self, eta: Any) -> Array:
        return np.exp(np.minimum(eta, 0)) / (1 + np.exp(-np.abs(eta)))

    def inverse_deriv(self, eta: Any) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def curvature(self, eta: Any) -> Array:
        return -np.tanh(np.divide(eta, 2))

    def tails(self, eta: Array) -> Tails:
        total = np.log1p(np.exp(-np.abs(eta)))
        log_mu, log_rest = np.minimum(eta, 0) - total, -np.maximum(eta, 0) - total
        return log_mu, log_rest, np.exp(log_rest), np.exp(log_mu)


@record("probit-link")
class Probit(ProbabilityLink):
    """η = Φ⁻¹(μ), for the normal distribution function Φ."""

    def __call__(self, mu: Any) -> Array:
        from scipy.special import ndtri

        return ndtri(mu)

    def inverse(self, eta: Any) -> Array:
        from scipy.special import ndtr

        return ndtr(eta)

    def inverse_deriv(self, eta: Any) -> Array:
        return np.exp(-np.square(eta) / 2) / math.sqrt(2 * math.pi)

    def curvature(self, eta: Any) -> Array:
        return np.negative(eta)

    def tails(self, eta: Array) -> Tails:
        from scipy.special import erfcx

        # The smaller tail is this times exp(−η²/2), which alone can underflow.
        scaled, exponent = erfcx(np.abs(eta) / math.sqrt(2)) / 2, -eta * eta / 2
        kernel, height = np.exp(exponent), 1 / math.sqrt(2 * math.pi)
        logs = np.log(scaled) + exponent, np.log1p(-scaled * kernel)
        hazards = height / scaled, height * kernel / (1 - scaled * kernel)
        low = eta < 0
        return (
            np.where(low, *logs),
            np.where(low, *logs[::-1]),
            np.where(low, *hazards),
            np.where(low, *hazards[::-1]),
        )


@record("cauchy-link")
class Cauchy(ProbabilityLink):
    """η = tan(π(μ − ½)), R's cauchit."""

    def __call__(self, mu: Any) -> Array:
        return np.tan(np.pi * np.subtract(mu, 0.5))

    def inverse(self, eta: Any) -> Array:
        return np.arctan2(1, np.negative(eta)) / np.pi

    def inverse_deriv(self, eta: Any) -> Array:
        return 1 / (np.pi * (1 + np.square(eta)))

    def curvature(self, eta: Any) -> Array:
        return np.multiply(-2, eta) / (1 + np.square(eta))

    def tails(self, eta: Array) -> Tails:
        mu, rest, slope = self.inverse(eta), self.inverse(-eta), self.inverse_deriv(eta)
        return np.log(mu), np.log(rest), slope / mu, slope / rest


@record("cloglog-link")
class CLogLog(ProbabilityLink):
    """η = log(−log(1 − μ)), the log of a cumulative hazard."""

    def __call__(self, mu: Any) -> Array:
        return np.log(-np.log1p(np.negative(mu)))

    def inverse(self, eta: Any) -> Array:
        return -np.expm1(-_hazard(eta))

    def inverse_deriv(self, eta: Any) -> Array:
        return _hazard(eta) * np.exp(-_hazard(eta))

    def curvature(self, eta: Any) -> Array:
        return 1 - _hazard(eta)

    def tails(self, eta: Array) -> Tails:
        hazard = _hazard(np.maximum(eta, -700))
        mu = -np.expm1(-hazard)
        return np.log(mu) + np.minimum(eta + 700, 0), -hazard, hazard * np.exp(-hazard) / mu, hazard


def _hazard(eta: Any) -> Array:
    """exp(η), held where its square is finite. The probability is 1 long before that."""
    return np.exp(np.minimum(eta, 300))


@record("loglog-link")
class LogLog(ProbabilityLink):
    """η = −log(−log μ), the mirror image of `CLogLog`."""

    def __call__(self, mu: Any) -> Array:
        return -np.log(-np.log(mu))

    def inverse(self, eta: Any) -> Array:
        return np.exp(-_hazard(np.negative(eta)))

    def inverse_deriv(self, eta: Any) -> Array:
        return CLogLog().inverse_deriv(np.negative(eta))

    def curvature(self, eta: Any) -> Array:
        return -CLogLog().curvature(np.negative(eta))

    def tails(self, eta: Array) -> Tails:
        log_rest, log_mu, falling, rising = CLogLog().tails(-eta)
        return log_mu, log_rest, rising, falling


@record("log-link")
class Log(Link):
    """η = log μ."""

    def __call__(self, mu: Any) -> Array:
        return np.log(mu)

    def inverse(self, eta: Any) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def inverse_deriv(self, eta: Any) -> Array:
        return self.inverse(eta)

    def curvature(self, eta: Any) -> Array:
        return np.ones(np.shape(eta))

    def tails(self, eta: Array) -> Tails:
        rest = -np.expm1(eta)
        return eta, np.log(rest), np.ones_like(eta), np.exp(eta) / rest


class PowerLink(Link):
    """η = μ to the `power`."""

    power: ClassVar[float]

    @property
    def rising(self) -> bool:
        return self.power > 0

    def __call__(self, mu: Any) -> Array:
        return np.asarray(mu, dtype=float) ** self.power

    def inverse(self, eta: Any) -> Array:
        return np.asarray(eta, dtype=float) ** (1 / self.power)

    def inverse_deriv(self, eta: Any) -> Array:
        return np.asarray(eta, dtype=float) ** (1 / self.power - 1) / self.power

    def curvature(self, eta: Any) -> Array:
        return np.zeros(np.shape(eta)) if self.power == 1 else np.divide(1 / self.power - 1, eta)

    def domain(self, lowest: float, highest: float) -> tuple[float, float]:
        # Under 1/μ, a fit that straddles the pole is a local minimum far from the data.
        if self.power == 1 and lowest == -math.inf:
            return -math.inf, math.inf
        return super().domain(lowest, highest)


@record("power-link")
class Power(PowerLink):
    """η = μ to any `power` but zero."""

    power: float = 1.0  # type: ignore[misc]

    def __post_init__(self) -> None:
        if not 0 < abs(self.power) < math.inf:
            raise InferregError(f"A link's power cannot be {self.power}. For zero, use Log().")

    @property
    def name(self) -> str:
        return f"Power({self.power:g})"


@record("identity-link")
class Identity(PowerLink):
    """η = μ."""

    power = 1.0


@record("sqrt-link")
class Sqrt(PowerLink):
    """η = √μ."""

    power = 0.5


@record("inverse-link")
class InversePower(PowerLink):
    """η = 1/μ."""

    power = -1.0


@record("inverse-squared-link")
class InverseSquared(PowerLink):
    """η = 1/μ²."""

    power = -2.0


# The spellings of older statsmodels scripts.
logit, probit, cauchy, cloglog, loglog, log = Logit, Probit, Cauchy, CLogLog, LogLog, Log
identity, sqrt, inverse_power, inverse_squared = Identity, Sqrt, InversePower, InverseSquared
