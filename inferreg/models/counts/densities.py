"""The negative binomial, zero-inflated and hurdle likelihoods.

Their blocks are the log mean of a Poisson or negative binomial count; any log odds that govern
the zeros; and any α.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from inferreg.core.parameters import ParameterBlock
from inferreg.core.response_map import OnLogScale
from inferreg.data.block import Block
from inferreg.families.glm import Family, NegativeBinomial, Poisson
from inferreg.families.links import Logit
from inferreg.models.glm.overdispersion import alpha_derivatives, by_count
from inferreg.models.multi_index.density import Density, Derivatives
from inferreg.records import Array, record

_LOWEST_LOG = -200.0


def alpha_block(position: int) -> ParameterBlock:
    """α, at this place in θ."""
    return ParameterBlock("alpha", position, position + 1, auxiliary=True)


class _Count(NamedTuple):
    """A count's log-likelihood; and in its log mean and any α, its scores and information."""

    log: Array
    scores: Array
    information: Array

    @property
    def squares(self) -> Array:
        return self.scores[:, None] * self.scores


@record("count")
class Count(OnLogScale, Density):
    """A Poisson count, or if it is `dispersed` a negative binomial one, with a log link."""

    dispersed: bool

    predictors: ClassVar[int] = 1
    kind: ClassVar[str] = ""
    event: ClassVar[str] = ""
    """What any second predictor gives the log odds of."""
    remedy = "Drop or merge those terms, or drop the groups whose counts are all zero."

    @property
    def discrete(self) -> bool:
        return True

    @property
    def description(self) -> str:
        return f"{self.kind}{'NegativeBinomial' if self.dispersed else 'Poisson'}"

    @property
    def positive(self) -> tuple[int, ...]:
        return (-1,) * self.dispersed

    @property
    def loss_name(self) -> str:
        return "-2 log-likelihood"

    @property
    def ratio_name(self) -> str:
        return "rate ratio" if self.predictors == 1 else "rate or odds ratio"

    def alpha(self, eta: Array) -> float:
        """α, from n × K predictors."""
        return float(np.fmax.reduce(eta[:, -1])) if self.dispersed and len(eta) else 0.0

    def _count(self, y: Array, eta: Array, alpha: float) -> _Count:
        """At α = 0, the edge of its range, α is held and has no derivatives."""
        family: Family = NegativeBinomial(alpha=alpha) if alpha > 0 else Poisson()
        eta = np.maximum(eta, -1e300)
        terms, size = family.terms(y, eta, observed=True), 1 + self.dispersed
        scores, information = np.zeros((size, len(y))), np.zeros((size, size, len(y)))
        scores[0], information[0, 0] = terms.score, terms.information
        if alpha > 0:
            mu = np.exp(np.minimum(eta, -_LOWEST_LOG))
            scores[1], information[1, 1] = alpha_derivatives(y, mu, alpha)
            information[0, 1] = information[1, 0] = terms.score * mu / (1 + alpha * mu)
        log = by_count(y, lambda y: family.saturated(y, 1.0, 1.0)) - terms.deviance / 2
        return _Count(log, scores, information)

    def _joined(self, count: _Count, weights: Array, zero: _Count | None = None) -> Derivatives:
        """With those of any `zero` part, whose information is with itself and the count's blocks."""
        (scores, information), pairs = count[1:], {(0, 0): count.information[0, 0]}
        borders, corner = [information[0, 1:]], np.dot(information[1:, 1:], weights)
        if zero is None:
            return Derivatives(count.log, scores, pairs, borders, corner)
        pairs |= {(1, 1): zero.information[0], (0, 1): zero.information[1]}
        scores = np.vstack([scores[0], zero.scores, *scores[1:]])
        borders.append(zero.information[2:])
        return Derivatives(count.log + zero.log, scores, pairs, borders, corner)

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        return self._joined(self._count(y, eta[0], auxiliary.sum()), weights)

    def of_rows(self, y: Array, eta: Array) -> Derivatives:
        alpha = np.array([self.alpha(eta)])
        return self.derivatives(y, eta.T[: self.predictors], alpha, np.ones(len(y)))

    def log_share(self, eta: Array) -> tuple[Array, Array]:
        """The log of the factor on the count's chance of each positive value, and its n × K slopes."""
        return np.zeros(len(eta)), np.zeros(eta.shape)

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        log, slopes = self.log_share(eta)
        slopes[:, 0] += 1
        return eta[:, 0] + log, slopes[:, None]

    def mean(self, eta: Array) -> Array:
        return self.from_link(self.on_link(eta)[0])

    def jacobian(self, eta: Array) -> Array:
        log, slopes = self.on_link(eta)
        return self.from_link(log)[:, None, None] * slopes

    def variance(self, eta: Array) -> Array:
        """That of the response."""
        mean, mu = self.mean(eta), np.exp(eta[:, 0])
        return mean * (1 + self.alpha(eta) * mu + (mu - mean))

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        from inferreg.models.counts.distribution import ZeroModified, plain

        mu, alpha = np.exp(eta[:, 0]), self.alpha(eta)
        count = plain(mu, alpha, weights)
        if self.predictors == 1:
            return count
        return ZeroModified(name=self.description)(np.exp(self.log_share(eta)[0]), mu, alpha)

    def log_chance(self, count: float, eta: Array) -> tuple[Array, Array]:
        log, slopes = self.of_rows(np.full(len(eta), count), eta)[:2]
        return log, slopes.T

    def residuals(self, block: Block, eta: Array, kind: str) -> Array:
        misses = block.y - self.mean(eta)
        if kind == "pearson":
            return misses * np.sqrt(block.row_precision / np.maximum(self.variance(eta), 1e-300))
        if kind == "deviance":
            return np.sign(misses) * np.sqrt(np.abs(self.loss(block, eta)) * block.row_precision)
        return misses

    def _in_block(self, k: int, values: Array) -> Array:
        return np.eye(self.predictors + self.dispersed)[k, :, None] * values

    def margins(self, y: Array) -> Iterator[Array]:
        """A zero's mean may fall, and any other must stay."""
        yield self._in_block(0, np.full(len(y), -1.0))
        yield self._in_block(0, y > 0)
        if self.predictors > 1:
            yield self._in_block(1, np.where(y > 0, -1.0, 1.0))

    def totals(self, block: Block) -> Array:
        """The weight of all rows and of positive ones, and the sum of the counts."""
        weights = block.row_weights
        return np.array([weights.sum(), np.dot(weights, block.y > 0), np.dot(weights, block.y)])

    def start(self, totals: Array) -> Array:
        return np.full(int(self.dispersed), 0.5)

    def targets(self, totals: Array, block: Block) -> Array:
        return np.log((block.y + totals[2] / totals[0]) / 2)[None]


@record("zero-inflated-count")
class Inflated(Count):
    """A zero for certain with probability π, and otherwise the count. The log odds are those of π."""

    predictors, kind, event = 2, "Zero-inflated ", "an excess zero"
    remedy = "Drop or merge those terms, or drop the groups that have only zeros or none."

    @property
    def edges(self) -> tuple[int, ...]:
        return (1, *self.positive)

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        count, zeros = self._count(y, eta[0], auxiliary.sum()), np.flatnonzero(y == 0)
        _, log_rest, rest, certain = Logit().tails(eta[1])
        # Given the response, the chances that the row is a certain zero and that it is a count.
        log, extra, counted = np.zeros(len(y)), np.zeros(len(y)), np.ones(len(y))
        odds = eta[1, zeros] - count.log[zeros]
        _, gain, counted[zeros], extra[zeros] = Logit().tails(odds)
        count.log[zeros] = np.maximum(count.log[zeros], eta[1, zeros])
        log[zeros] = -gain - np.maximum(odds, 0)
        doubt = counted * extra
        information = np.vstack([certain * rest - doubt, doubt * count.scores])
        return self._joined(
            _Count(
                count.log,
                counted * count.scores,
                counted * count.information - doubt * count.squares,
            ),
            weights,
            _Count(log + log_rest, extra - certain, information),
        )

    def log_share(self, eta: Array) -> tuple[Array, Array]:
        (_, log, _, certain), slopes = Logit().tails(eta[:, 1]), np.zeros(eta.shape)
        slopes[:, 1] = -certain
        return log, slopes

    def targets(self, totals: Array, block: Block) -> Array:
        weight, positive, total = totals
        typical = np.where(block.y > 0, block.y, total / weight)
        share = np.clip(0.7 * (1 - positive / weight), 0.05, 0.9)
        return np.array(
            [np.log((typical + total / positive) / 2), np.full(block.n, Logit()(share))]
        )


@record("hurdle-count")
class Truncated(Count):
    """A zero, or else the count given that it is positive. The log odds are those of the second."""

    predictors, kind, event = 2, "Hurdle ", "a count above zero"
    remedy = (
        "Drop or merge those terms, or drop the groups that have only zeros, no zeros, or no count "
        "above 1."
    )

    def _truncation(self, eta: Array, alpha: float) -> _Count:
        """−log of the chance that the count is positive, with its derivatives."""
        mu = np.exp(np.clip(eta, _LOWEST_LOG, -_LOWEST_LOG))
        zero = self._count(np.zeros(len(eta)), np.log(mu), alpha)
        log = -np.log1p(alpha * mu) / alpha if alpha > 0 else -mu
        odds = np.exp(log) / -np.expm1(log)
        information = odds * (zero.information - (1 + odds) * zero.squares)
        below = np.maximum(_LOWEST_LOG - eta, 0)
        return _Count(below - np.log(-np.expm1(log)), odds * zero.scores, information)

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        used, alpha = np.flatnonzero(y > 0), auxiliary.sum()
        parts = self._count(y[used], eta[0, used], alpha), self._truncation(eta[0, used], alpha)
        count = _Count(*(np.zeros((*each.shape[:-1], len(y))) for each in parts[0]))
        for whole, own, truncation in zip(count, *parts, strict=True):
            whole[..., used] = own + truncation
        log_crossed, log_zero, zero, crossed = Logit().tails(eta[1])
        information = np.vstack([zero * crossed, np.zeros(count.scores.shape)])
        log, score = np.where(y > 0, log_crossed, log_zero), np.where(y > 0, zero, -crossed)
        return self._joined(count, weights, _Count(log, score, information))

    def log_share(self, eta: Array) -> tuple[Array, Array]:
        log, scores, _ = self._truncation(eta[:, 0], self.alpha(eta))
        log_crossed, _, zero, _ = Logit().tails(eta[:, 1])
        return log + log_crossed, np.column_stack([scores[0], zero, *scores[1:]])

    def informative(self, predictor: int, block: Block) -> Array | None:
        return block.y > 0 if predictor == 0 else None

    def margins(self, y: Array) -> Iterator[Array]:
        """The mean behind a count of 1 may fall, and that behind a larger one must stay."""
        yield self._in_block(0, -1.0 * (y > 0))
        yield self._in_block(0, y > 1)
        yield self._in_block(1, np.where(y > 0, 1.0, -1.0))

    def targets(self, totals: Array, block: Block) -> Array:
        weight, positive, total = totals
        odds = np.full(block.n, Logit()(positive / weight))
        return np.array([np.log((block.y + total / positive) / 2), odds])
