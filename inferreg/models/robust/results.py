"""The results of robust regression."""

from collections.abc import Iterator
from functools import partial

from inferreg.arguments import Labelled
from inferreg.covariance.specification import Offer
from inferreg.data.block import Block
from inferreg.models.robust.covariance import OFFERS
from inferreg.models.robust.solver import RobustFit
from inferreg.records import Array, record
from inferreg.report import integer
from inferreg.results.inferential import InferentialResults
from inferreg.results.statistics import SCALE, Statistic


@record("robust")
class RLMResults(InferentialResults):
    """A linear model fitted by M- or MM-estimation."""

    fit: RobustFit

    @property
    def scale(self) -> float:
        """The robust estimate of the errors' standard deviation: σ, and not σ²."""
        return self.fit.scale

    @property
    def converged(self) -> bool:
        """Whether the fit met its tolerance."""
        return self.fit.converged

    @property
    def sresid(self) -> Labelled:
        """The residuals in units of their scale."""
        return self._per_row(self.fit.standardised)

    @property
    def weights(self) -> Labelled:
        """Each row's robustness weight ψ(u)/u: 1 for a row that fits, and near 0 for an outlier."""
        return self._per_row(partial(_weights, self.fit))

    @staticmethod
    def _offer(fit: RobustFit) -> Offer:
        return OFFERS[fit.method.name]

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        method = self.fit.method
        facts = {"Method": method.name, "Norm": repr(method.norm), "Scale Est.": method.scale_est}
        yield from (Statistic.fact(*each) for each in facts.items())
        yield from (SCALE, Statistic.fact("No. Iterations", integer(self.fit.iterations)))
        yield Statistic("converged")


def _weights(fit: RobustFit, block: Block) -> Array:
    return fit.method.norm.weights(fit.standardised(block))
