"""Results with a covariance, and so with standard errors, intervals and tests."""

from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from inferreg.arguments import Clusters, Seed
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Offer, Specification
from inferreg.covariance.standard import ASYMPTOTIC
from inferreg.data.model_data import ModelData
from inferreg.errors import FitError, NoRows
from inferreg.records import UNSAVED, Array, frozen
from inferreg.report import Displayable, Report, Table
from inferreg.results.base import Results
from inferreg.results.hypotheses import HypothesisTests
from inferreg.results.margins import Margins
from inferreg.results.predictions import Predictions
from inferreg.results.standard_errors import StandardErrors
from inferreg.results.statistics import Statistic, TableColumn
from inferreg.results.trials import checked_trials

if TYPE_CHECKING:
    from inferreg.inference.resampling.bootstrap import Bootstrap


@frozen
class InferentialResults(HypothesisTests, Margins, Predictions, StandardErrors, Results):
    """A fitted model whose coefficients have a distribution.

    Attributes
    ----------
    fit_options
        The keywords of the model's `fit` that repeat this estimator on other rows or columns.
    """

    covariance: Covariance
    fit_options: dict[str, Any] = field(default_factory=dict, kw_only=True, metadata=UNSAVED)

    @classmethod
    def of(
        cls, model: ModelData, name: str, fit: Fit, asked: Specification, **fit_options: Any
    ) -> Self:
        """The result of a fit, under the covariance that was asked for."""
        checked, asked = checked_trials(model, fit, asked)
        design = (model if asked.clustered else checked).design
        covariance = cls._offer(fit).covariance(fit, design, asked)
        return cls(checked, name, fit, covariance, fit_options=fit_options)

    @staticmethod
    def _offer(fit: Any) -> Offer:
        """The covariances that such a fit has."""
        return ASYMPTOTIC

    def get_robustcov_results(
        self, cov_type: str | None = None, use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """The same fit under another covariance, by default HC1.

        Parameters
        ----------
        cov_type, use_t, **cov_kwds
            As for the model's `fit`.

        Returns
        -------
        A new result with the same coefficients.
        """
        cluster, use_t = (
            cov_kwds.pop("cluster", None),
            self.covariance.use_t if use_t is None else use_t,
        )
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster)
        asked = asked if asked.kind or asked.clustered else replace(asked, kind="HC1")
        return replace(
            self, covariance=self._offer(self.fit).covariance(self.fit, self.design, asked)
        )

    def bootstrap(
        self,
        kind: str = "pairs",
        reps: int = 1_999,
        cluster: Clusters = None,
        seed: Seed = 0,
        weights: str | None = None,
    ) -> "Bootstrap":
        """Resample the coefficients.

        Parameters
        ----------
        kind
            "pairs" resamples rows. For least squares, "residual" resamples residuals, and "wild"
            multiplies them by random `weights`, as `wild_cluster_test` does.
        cluster
            Resample whole clusters. By default those of the fit, if any; False for none.
        reps, seed
            The number of draws, and their seed.
        weights
            For "wild", as in `wild_cluster_test`.

        Returns
        -------
        The draws, with `samples`, `bse` and `conf_int`.
        """
        from inferreg.inference.resampling.bootstrap import bootstrap

        cluster = self._resampled(cluster)
        if kind == "residual":
            self._refuse_if_sampled("The residual bootstrap")
        options = kind, reps, None if cluster is False else cluster, seed, weights
        return bootstrap(self.coefficients, self.design, self._by_name, *options)

    @property
    def _clusters(self) -> Any:
        groups, strata = map(self.covariance.options.get, ("groups", "strata"))
        if groups is None:  # A loaded result has only their names, which a survey's need not be.
            return {way: way for way in self.covariance.clusters if self.cov_type != "survey"}
        if strata is None:
            return groups
        return f"{strata}:{groups}" if isinstance(strata, str) and isinstance(groups, str) else None

    def _resampled(self, cluster: Any) -> Any:
        """The clusters that a bootstrap draws: those given, or else the fit's."""
        options = self.covariance.options
        if cluster is None and options.keys() & {"strata", "fpc"}:
            raise FitError(
                "A bootstrap would ignore the survey's strata and fpc. Use the fit's own standard "
                "errors; or pass cluster=, with labels that no two strata share."
            )
        return options.get("groups") if cluster is None else cluster

    def _if_known(self, statistic: str) -> Any:
        """A stored statistic; or None from a file that was saved before there was one."""
        try:
            return getattr(self, statistic)
        except NoRows:
            return None

    def summary2(self, alpha: float = 0.05) -> "FrameSummary":
        """The summary, with its `tables` as frames of unrounded numbers.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The summary.
        """
        estimates, report = self.coefficients.estimates, self.summary(alpha=alpha)
        columns = ["Coef.", "Std.Err.", *estimates.header(alpha)[2:]]
        coefficients = pd.DataFrame(estimates.numbers(alpha), list(self.names), columns)
        return FrameSummary(report, [pd.DataFrame(report.tables[0].rows), coefficients])

    def _with_errors(self, job: str) -> Self:
        return self

    def _numbers(self, alpha: float) -> Array:
        return self.coefficients.estimates.numbers(alpha)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Covariance Type", self.cov_type, left=True)

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        errors = {"nonrobust": "classical", "cluster": "clustered", "survey": "design-based"}.get(
            self.cov_type, self.cov_type
        )
        ways = tuple(way for way in self.covariance.clusters if way != "groups")
        for column in super()._table_columns(alpha):
            yield replace(column, errors=errors, clusters=ways)

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        estimates = replace(self.coefficients.estimates, names=names)
        if not exponentiate:
            return [estimates.table(alpha)]
        ratios = self._as_ratios(estimates.numbers(alpha))
        return [estimates.table_of(ratios, alpha, self.fit.response.ratio_name)]

    def _notes(self) -> list[str]:
        return [*super()._notes(), *self.covariance.notes, *self.fit.notes]


class FrameSummary(Displayable):
    """A summary whose `tables` are frames: the facts, then the coefficients."""

    def __init__(self, report: Report, tables: list[pd.DataFrame]) -> None:
        self._report, self.tables = report, tables

    def summary(self) -> Report:
        return self._report
