"""The results of negative binomial, zero-inflated and hurdle models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.core.fit import Fit
from inferreg.covariance.specification import Specification
from inferreg.data.selection import SelectedDesign
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.errors import FitError, check_choice, silenced
from inferreg.families import NegativeBinomial
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.nested import check_nested
from inferreg.inference.reference import edge_tail
from inferreg.models.counts.densities import Count, alpha_block
from inferreg.models.counts.fit import CountFit
from inferreg.models.glm.model import GLM
from inferreg.models.multi_index.objective import MultiIndex
from inferreg.models.multi_index.results import SeveralIndices
from inferreg.models.multi_index.solver import least_deviance
from inferreg.records import Array, record, stored
from inferreg.results.chances import Counted, largest_count
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import MaximumLikelihood

_OVERDISPERSED = 1.25
_SCALES = ("mean", "linear", "mean-main", "prob-zero", "prob")


class _LoggedAlpha(Coefficients):
    """α's estimate is skewed, so as in Stata its interval is Wald's for log α."""

    @cached_property
    def estimates(self) -> Estimates:
        plain = super().estimates
        return replace(plain, intervals=partial(_with_last_as_log, plain))


def _with_last_as_log(estimates: Estimates, alpha: float) -> Array:
    limits, last = estimates.conf_int(alpha), estimates.effect[-1]
    with np.errstate(over="ignore"):
        limits[-1] = last * np.exp(limits[-1] / last - 1)
    return limits


@record("counts")
class CountResults(Counted, SeveralIndices, MaximumLikelihood, InferentialResults):
    """A negative binomial, zero-inflated or hurdle model.

    `params` has the coefficients of the count's log mean; then any for the zeros, whose names
    start with ``inflate_`` or ``zero_``; and last any `alpha`.
    """

    fit: CountFit

    @property
    def alpha(self) -> float:
        """α in the count's variance μ + αμ², which is 1/θ in R; 0 for a Poisson count."""
        return self.fit.alpha

    @cached_property
    def coefficients(self) -> Coefficients:
        """The object behind every standard error, interval and test."""
        kind = _LoggedAlpha if self.alpha else Coefficients
        return kind(self.names, self.fit, self.covariance)

    @property
    def fittedvalues(self) -> Labelled:
        """The means; but as in statsmodels, Xβ for `negativebinomial`. See `mu`."""
        if len(self.fit.predictors) > 1:
            return self.predict()
        return self._per_row(methodcaller("dot", self.fit.theta[self.fit.blocks[0].span]))

    @stored
    def _largest_count(self) -> float:
        return self.design.rows.reduce(largest_count, max)

    def _on_scale(self, which: Any) -> tuple[Fit, pd.Index | None]:
        if chances := self._chances(which):
            return chances
        check_choice("which", which, _SCALES)
        if which == "mean-main":
            return Fit.like(self.fit, response=Count(self.fit.response.dispersed)), None
        fit, outcomes = super()._on_scale(which)
        return fit, outcomes if outcomes is None else pd.Index(["count", outcomes[1]])

    def _most_general(self) -> InferentialResults:
        if len(self.fit.predictors) > 1:
            return self
        model = GLM._of_design(self.design, family=NegativeBinomial(alpha=None))
        with silenced():
            return model.fit(**Specification.repeating(self.covariance).keywords)

    def _own_checks(self) -> Iterator[Finding | str]:
        """Whether a Poisson count should be negative binomial, by the likelihood ratio."""
        fit, size = self.fit, len(self.fit.theta)
        if self.cov_type != "nonrobust" or fit.response.dispersed:
            return
        if (ratio := self.pearson_chi2 / max(self.df_resid, 1)) < _OVERDISPERSED:
            return
        blocks = *fit.blocks, alpha_block(size)
        wider = MultiIndex.of(self.design.rows, replace(fit.response, dispersed=True), blocks)
        gain = np.maximum(self.deviance - least_deviance(wider), 0)
        if (p := edge_tail(gain, 1)) < LEVEL:
            yield Finding(
                "overdispersion",
                severity(ratio, 0, 2.25),
                "Overdispersion: the count varies more than a Poisson count does",
                f"A negative binomial count lowers the deviance by {gain:,.1f} ({p_text(p)}).",
                "The standard errors are too small, and the coefficients of both parts are biased.",
                'Refit with family="negbin".',
            )

    def _compare(
        self, others: Sequence[Self], test: str | None = None, scale: float | None = None
    ) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import alpha_table

        every = [self, *others]
        for each in every:
            each._check_comparable(each)
            each._deviance_test(test, scale)
            if type(each.fit.response) is not type(self.fit.response):
                self._check_comparable(each)
        for one, other in zip(every, others, strict=False):
            _check_each_part(one, other)
        free = np.array([each.fit.response.dispersed for each in every])
        if free.all() or not free.any():
            return super()._compare(others, test, scale)
        columns = np.array([(each.df_resid, each.alpha, each.llf) for each in every]).T
        table = alpha_table(columns[0] + free, columns[1], free, columns[2])
        table["df_resid"] = columns[0]
        return table

    def _notes(self) -> list[str]:
        notes = []
        if len(self.fit.predictors) > 1:
            prefix, event = self.fit.predictors[1].prefixed(""), self.fit.response.event
            notes.append(f"The {prefix} coefficients are log odds of {event}.")
        if self.alpha:
            notes.append("The Wald interval for alpha is found on the log scale.")
        return notes + super()._notes()


def _check_each_part(one: CountResults, other: CountResults) -> None:
    """Refuse two fits unless the same one is the larger in each linear predictor."""
    small, large = sorted(
        (one, other), key=lambda each: -each.df_resid - each.fit.response.dispersed
    )
    for k in range(len(one.fit.predictors) * (len(one.fit.predictors) > 1)):
        (inner, inner_fit), (outer, outer_fit) = (_part(each, k) for each in (small, large))
        if inner_fit.df_resid < outer_fit.df_resid:
            raise FitError(
                "The models are not nested: each has the larger part. Compare their aic."
            )
        check_nested(inner, inner_fit, outer, outer_fit)


def _part(result: CountResults, k: int) -> tuple[SelectedDesign, Fit]:
    block = result.fit.predictors[k]
    columns = block.used(np.arange(len(result.schema.shift)))
    rank = int(np.count_nonzero(~result.fit.aliased[block.span]))
    fit = replace(result.fit.columns, df_resid=result.nobs - rank)
    return SelectedDesign.of(result.design, columns, ""), fit
