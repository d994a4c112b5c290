"""The results of generalised estimating equations."""

from collections.abc import Iterator
from typing import Any, NoReturn

from inferreg.covariance.specification import Offer
from inferreg.errors import NotApplicable
from inferreg.families import Family
from inferreg.models.gee.covariance import OFFER
from inferreg.models.gee.solver import DEPENDENT, GEEFit
from inferreg.models.glm.results import GLMResults
from inferreg.records import record
from inferreg.report import integer
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.statistics import N_GROUPS, SCALE, Statistic, decimals


@record("gee")
class GEEResults(Classifier, InferentialResults):
    """A model of the population's mean, fitted to groups of correlated rows.

    Its `scale` is the mean squared Pearson residual in every family. There is no likelihood.
    """

    fit: GEEFit

    converged, resid_pearson = GLMResults.converged, GLMResults.resid_pearson
    resid_deviance, resid_working = GLMResults.resid_deviance, GLMResults.resid_working

    @staticmethod
    def _offer(fit: Any) -> Offer:
        return OFFER

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self.fit.response.family

    @property
    def cov_struct(self) -> str:
        """The kind of working correlation."""
        return self.fit.structure

    @property
    def correlation(self) -> float:
        """The working correlation of two rows in a group; for "ar1", of two a period apart."""
        return self.fit.correlation

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return self.fit.n_groups

    @property
    def _clusters(self) -> Any:
        grouped = self.fit.grouped
        return {grouped.name: grouped.given} if grouped else super()._clusters

    def _without_likelihood(self) -> NoReturn:
        raise NotApplicable(
            "Estimating equations have no likelihood. To compare models, test the terms that "
            "differ with wald_test or wald_test_terms."
        )

    llf = aic = bic = deviance = property(_without_likelihood, doc="Absent: it has no likelihood.")

    def _not_independent(self) -> NoReturn:
        raise NotApplicable(DEPENDENT)

    def diagnose(self) -> NoReturn:
        """Refused: its checks take the rows to be independent."""
        self._not_independent()

    def _resampled(self, cluster: Any) -> NoReturn:
        self._not_independent()

    def _statistics(self) -> Iterator[Statistic]:
        yield from (each.shown(each.name != "df_resid") for each in super()._statistics())
        yield Statistic.fact("Family (Link)", self.fit.response.description)
        yield N_GROUPS.but(label="No. Groups", show=integer)
        yield Statistic.fact("Working Correlation", self.cov_struct)
        if self.cov_struct != "independence":
            yield Statistic("correlation", "Correlation", decimals(4), short="Correlation")
        yield SCALE

    def _notes(self) -> list[str]:
        return [*self._event_notes(), *super()._notes()]
