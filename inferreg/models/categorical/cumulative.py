"""The cumulative-link likelihood of ordered classes: P(y ≤ k) = F(cutₖ − η)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inferreg.core.parameters import ParameterBlock
from inferreg.data.block import Block
from inferreg.errors import FitError, InferregError
from inferreg.families import links
from inferreg.models.categorical.classes import Classes
from inferreg.models.multi_index.density import Density, Derivatives
from inferreg.records import Array, frozen, record


class _Interval(NamedTuple):
    """log(F(u) − F(l)); its slopes in u and in −l; and its information in u, in l, and between."""

    log: Array
    upper: Array
    lower: Array
    at_upper: Array
    at_lower: Array
    between: Array


@record("cumulative")
class Cumulative(Classes, Density):
    """The probabilities of all classes, from a predictor and the cut points between them."""

    link: links.Link

    has_intercepts = True
    remedy = "Merge neighbouring classes or rare levels, or drop those terms."

    @property
    def description(self) -> str:
        return f"Cumulative {self.link.name}"

    @property
    def concave(self) -> bool:
        return not isinstance(self.link, links.Cauchy)

    @property
    def ratio_name(self) -> str:
        if not isinstance(self.link, links.Logit):
            raise InferregError(
                f"Under the {self.link.name} link, exp(coef) is not an odds ratio. Use the logit "
                "link, or get_margeff."
            )
        return "odds ratio"

    def _interval(self, upper: Array, lower: Array, first: Array, last: Array) -> _Interval:
        """From the tail that is the smaller, in logs. The `first` and `last` classes have one end."""
        above = last | ((lower > 0) & ~first)
        near = np.where(above, lower, upper)
        far = np.where(first | last, near, np.where(above, upper, lower))
        (log, hazard), (far_log, far_hazard) = (
            (np.where(above, tails[1], tails[0]), np.where(above, tails[3], tails[2]))
            for tails in map(self.link.tails, (near, far))
        )
        inner, gap = ~(first | last), far_log - log
        share = np.where(inner, -np.expm1(gap), 1)
        hazard, far_hazard = hazard / share, far_hazard * np.exp(gap) * inner / share
        up, low = np.where(above, far_hazard, hazard), np.where(above, hazard, far_hazard)
        curvatures = (
            up * (up - self.link.curvature(upper)),
            low * (low + self.link.curvature(lower)),
        )
        return _Interval(log + np.log(share), up, low, *curvatures, -up * low)

    def _every_class(self, eta: Array) -> _Interval:
        ends = eta[:, 1:] - eta[:, :1]
        ends, own = np.hstack([ends[:, :1], ends, ends[:, -1:]]), np.arange(self.classes)
        return self._interval(ends[:, 1:], ends[:, :-1], own == 0, own == self.classes - 1)

    def mean(self, eta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.exp(self._every_class(eta).log)

    def _by_cut(self, upper: Array, lower: Array) -> Array:
        """Slopes in the predictor and each cut, from each class's in its own two ends."""
        out, cuts = np.zeros((*upper.shape, self.classes)), np.arange(1, self.classes)
        out[:, cuts - 1, cuts], out[:, cuts, cuts] = upper[:, :-1], -lower[:, 1:]
        out[..., 0] = -out.sum(axis=2)
        return out

    def _of_heights(self, heights: Array) -> Array:
        return self._by_cut(np.pad(heights, [(0, 0), (0, 1)]), np.pad(heights, [(0, 0), (1, 0)]))

    def jacobian(self, eta: Array) -> Array:
        return self._of_heights(self.link.inverse_deriv(eta[:, 1:] - eta[:, :1]))

    def hessian(self, eta: Array, change: Array) -> Array:
        curvatures = self.link.inverse_deriv2(eta[:, 1:] - eta[:, :1])
        return self._of_heights(curvatures * (change[:, 1:] - change[:, :1]))

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        """Each class's log odds against all the others."""
        found, ends = self._every_class(eta), eta[:, 1:] - eta[:, :1]
        below, above = self.link.tails(ends)[:2]
        none = np.full((len(eta), 1), -np.inf)
        rest = np.logaddexp(np.hstack([none, below]), np.hstack([above, none]))
        others = np.maximum(np.exp(rest), 1e-300)
        return found.log - rest, self._by_cut(found.upper / others, found.lower / others)

    def _own_class(self, codes: Array, upper: Array, lower: Array, cuts: Array) -> _Interval:
        """Each row's interval, given the predictors at its two ends."""
        ends = np.concatenate([cuts[:1], cuts, cuts[-1:]])
        limits = ends[1:].take(codes) - upper, ends.take(codes) - lower
        return self._interval(*limits, codes == 0, codes == self.classes - 1)

    def _spread(self, codes: Array, upper: Array | float, lower: Array | float) -> Array:
        """A row for each cut, holding each row's values at its upper and lower ones."""
        out = np.zeros((self.classes + 1, len(codes)))
        places = codes * len(codes) + np.arange(len(codes))
        out.ravel()[places], out.ravel()[places + len(codes)] = lower, upper
        return out[1:-1]

    def _corner(self, codes: Array, found: _Interval, weights: Array) -> Array:
        upper, lower, between = (np.bincount(codes, x * weights, self.classes) for x in found[3:])
        return np.diag(upper[:-1] + lower[1:]) + np.diag(between[1:-1], 1)

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        codes = y.astype(np.intp)
        found = self._own_class(codes, eta[0], eta[0], auxiliary)
        upper, lower = found.at_upper + found.between, found.at_lower + found.between
        return Derivatives(
            found.log,
            np.vstack([found.lower - found.upper, self._spread(codes, found.upper, -found.lower)]),
            {(0, 0): upper + lower},
            [self._spread(codes, -upper, -lower)],
            self._corner(codes, found, weights),
        )

    def of_rows(self, y: Array, eta: Array) -> Derivatives:
        cuts = self.classes - 1
        return self.derivatives(y, eta.T[:-cuts], eta[0, -cuts:], np.ones(len(y)))

    def margins(self, y: Array) -> Iterator[Array]:
        """The cut above a row must not fall towards its predictor, nor that below it rise."""
        for ends in ((1.0, 0.0), (0.0, -1.0)):
            cuts = self._spread(y.astype(np.intp), *ends)
            yield np.vstack([-self._at_predictors(cuts), cuts])

    def _at_predictors(self, cuts: Array) -> Array:
        return cuts.sum(axis=0, keepdims=True)

    def totals(self, block: Block) -> Array:
        weights = block.row_weights
        offset = 0.0 if block.offset is None else np.dot(block.offset, weights)
        return np.append(np.bincount(block.y.astype(np.intp), weights, self.classes), offset)

    def start(self, totals: Array) -> Array:
        if not totals[:-1].all():
            raise FitError("A class has no rows, so its cut point cannot be estimated.")
        sums = np.cumsum(totals[:-1])
        return self.link(sums[:-1] / sums[-1]) + totals[-1] / sums[-1]

    def targets(self, totals: Array, block: Block) -> Array:
        return np.full((1, block.n), totals[-1] / totals[:-1].sum())


@frozen
class NonParallel(Cumulative):
    """The same with a predictor for each cut, which `test_parallel` compares it with."""

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        codes, rows, cuts = y.astype(np.intp), np.arange(len(y)), range(len(eta))
        ends = eta[np.minimum(codes, cuts[-1]), rows], eta[np.maximum(codes - 1, 0), rows]
        found = self._own_class(codes, *ends, auxiliary)
        scores = self._spread(codes, found.upper, -found.lower)
        own = self._spread(codes, found.at_upper, found.at_lower)
        pairs = {(k, k): own[k] for k in cuts}
        pairs |= {(k - 1, k): found.between * (codes == k) for k in cuts[1:]}
        none = np.zeros(len(y))
        borders = (-np.array([pairs.get((min(j, k), max(j, k)), none) for j in cuts]) for k in cuts)
        corner = self._corner(codes, found, weights)
        return Derivatives(found.log, np.vstack([-scores, scores]), pairs, borders, corner)

    def _at_predictors(self, cuts: Array) -> Array:
        return cuts

    def targets(self, totals: Array, block: Block) -> Array:
        return super().targets(totals, block).repeat(self.classes - 1, axis=0)


def ordinal_blocks(
    columns: Array, cuts: list[str], names: list[str | None]
) -> tuple[ParameterBlock, ...]:
    """A predictor on these columns for each of some `names`, and then the cut points."""
    size, first = len(columns), len(names) * len(columns)
    return (
        *(ParameterBlock(x, k * size, (k + 1) * size, columns) for k, x in enumerate(names)),
        *(ParameterBlock(x, k, k + 1, auxiliary=True) for k, x in enumerate(cuts, first)),
    )
