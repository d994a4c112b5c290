"""The distributions of generalised linear models.

Methods take the linear predictor η and not the mean, which rounds to 0 or 1 long before the
likelihood stops changing. They give values for rows of unit weight and unit dispersion.
"""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from inferreg.absent import explain_absence
from inferreg.errors import InferregError, NotApplicable
from inferreg.families import links
from inferreg.families.links import Choice, Link, ProbabilityLink
from inferreg.records import Array, frozen, record

_LARGEST_LOG = 230.0
"""Beyond this log mean, whose cube would overflow, the deviance goes on in a straight line."""


class Terms(NamedTuple):
    """Each row's unit deviance d, its score −d′/2, and its information in η."""

    deviance: Array
    score: Array
    information: Array


class Edge(NamedTuple):
    """A finite linear `predictor` at which the mean reaches a limit of its range.

    `inward` is the sign of a move away from it. Only a row with this `response` has a finite loss
    there; or any row, if that is None.
    """

    predictor: float
    inward: int
    response: float | None

    def distance(self, eta: Any) -> Array:
        """How far inside the edge each linear predictor is."""
        return self.inward * (eta - self.predictor)

    def allows(self, y: Array) -> Array:
        """Whether each row's mean can be on the edge."""
        return np.full(len(y), True) if self.response is None else y == self.response


@frozen
class Family(Choice):
    """A distribution for the response, with a link.

    Attributes
    ----------
    limits
        The ends of the mean's range.
    discrete
        Whether the dispersion is 1 unless asked otherwise.
    """

    link: Link = None  # type: ignore[assignment]

    default_link: ClassVar[Link]
    limits: ClassVar[tuple[float, float]] = (0.0, math.inf)
    discrete: ClassVar[bool] = False

    if not TYPE_CHECKING:
        __getattr__ = explain_absence

    def __post_init__(self) -> None:
        link: Any = self.default_link if self.link is None else self.link
        link = link() if isinstance(link, type) and issubclass(link, Link) else link
        if not isinstance(link, Link):
            raise InferregError(
                f"link must be one of inferreg.families.links, such as links.Log(), not {link!r}."
            )
        if isinstance(link, ProbabilityLink) and not isinstance(self, Binomial):
            raise InferregError(f"The {link.name} link is for probabilities. Use Binomial.")
        object.__setattr__(self, "link", link)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def reaches_limits(self) -> bool:
        """Whether the response may be at a limit of the mean's range."""
        return self.discrete

    @property
    def quasi(self) -> bool:
        """Whether it has only a quasi-likelihood, whatever the dispersion."""
        return False

    @property
    def canonical(self) -> bool:
        """Whether the observed information is the expected."""
        return self.link == self.default_link

    @property
    def domain(self) -> tuple[float, float]:
        """The open interval of linear predictors that give a valid mean."""
        return self.link.domain(*self.limits)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The ends of the `domain` at which the likelihood can be greatest.

        There are none for a response that must be positive. Under a power above 1 the mean rises
        infinitely steeply from zero, which makes a local maximum of any contact with the edge.
        """
        steep = isinstance(self.link, links.PowerLink) and self.link.power > 1
        if steep or (not self.reaches_limits and self.limits[0] == 0):
            return ()
        means = (0.0, self.limits[1])[:: 1 if self.link.rising else -1]
        return tuple(
            Edge(end, inward, mean if self.reaches_limits else None)
            for end, inward, mean in zip(self.domain, (1, -1), means, strict=True)
            if math.isfinite(end) and math.isfinite(mean)
        )

    def admits(self, eta: Array) -> bool:
        """Whether every linear predictor is inside the `domain`."""
        low, high = self.domain
        return (low == -math.inf or eta.min() > low) and (high == math.inf or eta.max() < high)

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        """That of a response with this mean, dispersion and precision, frozen by SciPy."""
        raise NotApplicable(f"SciPy has no {self.name} distribution.")

    def variance(self, mu: Any) -> Array:
        """V(μ): the response's variance is φ·V(μ)/w, for dispersion φ and weight w."""
        raise NotImplementedError

    def _variance_growth(self, mu: Array) -> Array | float:
        """V′/V."""
        raise NotImplementedError

    def _deviance(self, y: Array, mu: Array) -> Array:
        raise NotImplementedError

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """Twice the log-likelihood that each row loses against a perfect fit."""
        return self.terms(y, eta).deviance

    def score(self, y: Array, eta: Array) -> Array:
        """The score alone, sooner than from `terms`, but with no care for the far tails."""
        return self.terms(y, eta).score

    def terms(self, y: Array, eta: Array, observed: bool = False) -> Terms:
        """All that a Newton step needs. The `observed` information can be negative."""
        log = isinstance(self.link, links.Log)
        if log and max(eta.max(initial=0), -eta.min(initial=0)) > _LARGEST_LOG:
            near = np.clip(eta, -_LARGEST_LOG, _LARGEST_LOG)
            edge = self.terms(y, near, observed)
            return edge._replace(deviance=edge.deviance - 2 * edge.score * (eta - near))
        mu = self.link.inverse(eta)
        if log and self.canonical:
            return Terms(self._deviance(y, mu), y - mu, mu)
        slope = mu if log else self.link.inverse_deriv(eta)
        ratio = slope / self.variance(mu)
        score, information = (y - mu) * ratio, slope * ratio
        if observed and not self.canonical:
            information -= score * (self.link.curvature(eta) - slope * self._variance_growth(mu))
        return Terms(self._deviance(y, mu), score, information)

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        """Each row's log-likelihood at μ = y, given its precision weight and the dispersion."""
        return -np.log(2 * np.pi * scale * self.variance(y) / weights) / 2

    def escape(self, y: Array) -> Array:
        """The way, −1 or 1, in which each row's η can run off and fit ever better; 0 for none."""
        if isinstance(self.link, ProbabilityLink):
            return (y == 1) * 1.0 - (y == 0)
        if isinstance(self.link, links.Log):
            return (y <= 0) * -1.0
        return (y <= 0) * float(not self.link.rising)


@record("gaussian-family")
class Gaussian(Family):
    """Normal errors: V = 1. The default link is the identity."""

    default_link = links.Identity()
    limits = (-math.inf, math.inf)

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        return _scipy().norm(mu, np.sqrt(scale / weights))

    def variance(self, mu: Any) -> Array:
        return np.ones(np.shape(mu))

    def _variance_growth(self, mu: Array) -> float:
        return 0.0

    def _deviance(self, y: Array, mu: Array) -> Array:
        return (y - mu) ** 2


@record("binomial-family")
class Binomial(Family):
    """Events, or their share of some trials: V = μ(1 − μ). The default link is the logit.

    Examples
    --------
    >>> Binomial(links.Probit())
    Binomial(link=Probit())
    """

    default_link = links.Logit()
    limits = (0.0, 1.0)
    discrete = True

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        return _scipy().binom(whole_trials(weights), mu)

    def variance(self, mu: Any) -> Array:
        return np.multiply(mu, np.subtract(1, mu))

    def score(self, y: Array, eta: Array) -> Array:
        return y - 1 / (1 + np.exp(-eta)) if self.canonical else super().score(y, eta)

    def terms(self, y: Array, eta: Array, observed: bool = False) -> Terms:
        rest = 1 - y
        if self.canonical:
            odds = np.exp(-np.abs(eta))
            likelier = 1 / (1 + odds)
            rarer, miss = odds * likelier, y - ~np.signbit(eta)
            loss = np.log1p(odds) - miss * eta
            score, information = miss + np.copysign(rarer, eta), rarer * likelier
        else:
            log_mu, log_rest, rising, falling = self.link.tails(eta)
            loss, score = -y * log_mu - rest * log_rest, y * rising - rest * falling
            if observed:
                bend = self.link.curvature(eta)
                information = y * rising * (rising - bend) + rest * falling * (falling + bend)
            else:
                information = rising * falling
        if np.dot(y, rest):
            loss += _x_log_x(y) + _x_log_x(rest)
        return Terms(2 * loss, score, information)

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        if not np.dot(y, 1 - y):
            return np.zeros(len(y))
        trials = np.broadcast_to(weights, len(y))
        return _stirling(trials) - _stirling(trials * y) - _stirling(trials * (1 - y))


@record("poisson-family")
class Poisson(Family):
    """Counts: V = μ. The default link is the log."""

    default_link = links.Log()
    discrete = True

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        return _scipy().poisson(_unweighted(mu, weights))

    def variance(self, mu: Any) -> Array:
        return np.asarray(mu, dtype=float)

    def _variance_growth(self, mu: Array) -> Array:
        return 1 / mu

    def _deviance(self, y: Array, mu: Array) -> Array:
        gap = y - mu
        return 2 * (y * _log_ratio(gap, mu) - gap)

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        return -weights * _stirling(y)


@record("negative-binomial-family")
class NegativeBinomial(Family):
    """Overdispersed counts: V = μ + αμ². The default link is the log.

    Parameters
    ----------
    alpha
        α, which is 1/θ in R's MASS. By default it is estimated by maximum likelihood.
    """

    alpha: Any = None

    default_link = links.Log()
    discrete = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None and not 0 < self.alpha < math.inf:
            raise InferregError(
                f"alpha must be positive, or None to estimate it, not {self.alpha}. For zero, use "
                "the Poisson family."
            )

    @property
    def canonical(self) -> bool:
        return False

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        if not self.alpha:
            return Poisson().distribution(mu, scale, weights)
        return _scipy().nbinom(1 / self.alpha, 1 / (1 + self.alpha * _unweighted(mu, weights)))

    def variance(self, mu: Any) -> Array:
        if self.alpha is None:
            raise InferregError(
                "alpha has not been estimated. Use a result's family, or give alpha."
            )
        return np.multiply(mu, 1 + np.multiply(self.alpha, mu))

    def _variance_growth(self, mu: Array) -> Array:
        return 1 / mu + self.alpha / (1 + self.alpha * mu)

    def _deviance(self, y: Array, mu: Array) -> Array:
        size, gap = 1 / self.alpha, y - mu
        growth = np.where(
            y + size > mu / 2, _log_ratio(gap, mu + size), np.log((y + size) / (mu + size))
        )
        return 2 * (y * _log_ratio(size * gap, mu * (y + size)) - size * growth)

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        size = np.array([1 / self.alpha])
        ways = _stirling(y + size) - _stirling(size) - _stirling(y)
        return weights * (ways - np.log1p(self.alpha * y))


@record("poisson-limit-family")
class PoissonLimit(NegativeBinomial):
    """The negative binomial whose α is estimated as zero."""

    alpha: Any = 0.0

    def __post_init__(self) -> None:
        Family.__post_init__(self)

    @property
    def name(self) -> str:
        return "NegativeBinomial"

    def _deviance(self, y: Array, mu: Array) -> Array:
        return Poisson()._deviance(y, mu)

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        return Poisson().saturated(y, weights, scale)


@record("gamma-family")
class Gamma(Family):
    """Positive amounts whose spread is proportional to the mean: V = μ². The default link is 1/μ."""

    default_link = links.InversePower()

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        return _scipy().gamma(weights / scale, scale=mu * scale / weights)

    def variance(self, mu: Any) -> Array:
        return np.square(mu)

    def _variance_growth(self, mu: Array) -> Array:
        return 2 / mu

    def _deviance(self, y: Array, mu: Array) -> Array:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def saturated(self, y: Array, weights: Array | float, scale: float) -> Array:
        shape = np.atleast_1d(weights / scale)
        return np.log(shape / y) - _stirling(shape)


@record("inverse-gaussian-family")
class InverseGaussian(Family):
    """Positive amounts with a long tail: V = μ³. The default link is 1/μ²."""

    default_link = links.InverseSquared()

    def distribution(self, mu: Array, scale: float, weights: Array | float) -> Any:
        return _scipy().invgauss(mu * scale / weights, scale=weights / scale)

    def variance(self, mu: Any) -> Array:
        return np.square(mu) * mu

    def _variance_growth(self, mu: Array) -> Array:
        return 3 / mu

    def _deviance(self, y: Array, mu: Array) -> Array:
        return (y / mu - 1) ** 2 / y


def as_family(family: Any) -> Family:
    """The family that a ``family=`` argument asks for: Gaussian if it is None."""
    if family is None:
        return Gaussian()
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if not isinstance(family, Family):
        raise InferregError(
            f"family must be one of inferreg.families, such as families.Poisson(), not {family!r}."
        )
    return family


def whole_trials(weights: Array | float) -> Array:
    """Weights as numbers of trials."""
    if np.any(np.mod(weights, 1)):
        raise InferregError("n_trials must be whole numbers.")
    return np.asarray(weights).astype(int)


def _unweighted(mu: Array, weights: Array | float) -> Array:
    if np.any(weights != 1):
        raise InferregError("A count takes no var_weights or n_trials. Give it an exposure.")
    return mu


def _scipy() -> Any:
    """`scipy.stats`, which is slow to import."""
    from scipy import stats

    return stats


def _log_ratio(gap: Array, base: Array) -> Array:
    """log(1 + gap/base), kept finite for the sake of a count of zero that multiplies it."""
    return np.log1p(np.maximum(gap / base, -1 + 2e-16))


def _x_log_x(x: Array) -> Array:
    return x * np.log(np.maximum(x, 1e-300))


def _stirling(x: Array) -> Array:
    """log x! − x log x + x, without the cancellation of those terms at large x."""
    from scipy.special import gammaln

    out = gammaln(x + 1) - _x_log_x(x) + x
    if (large := x > 1e3).any():
        out[large] = np.log(2 * np.pi * x[large]) / 2 + 1 / (12 * x[large] + 0.4 / x[large])
    return out
