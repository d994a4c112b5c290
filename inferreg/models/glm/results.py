"""The results of generalised linear models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.core.fit import Fit
from inferreg.covariance.specification import Offer
from inferreg.covariance.standard import ASYMPTOTIC, WITH_T
from inferreg.data.block import Block
from inferreg.errors import FitError, NotApplicable, listing
from inferreg.families import Family, Tweedie
from inferreg.families.glm import NegativeBinomial, Poisson
from inferreg.families.response import response_totals
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.models.glm.mean import ChanceOfZero
from inferreg.models.glm.overdispersion import fit_negative_binomial, pearson_variance
from inferreg.models.glm.small_sample import curved, penalised_ratios
from inferreg.models.glm.solver import GLMFit, fit_glm, null_response
from inferreg.records import Array, record, stored
from inferreg.report import significant
from inferreg.results.absorbed import AbsorbedEffects
from inferreg.results.chances import Counted
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import MaximumLikelihood
from inferreg.results.statistics import SCALE, Statistic

if TYPE_CHECKING:
    from inferreg.diagnostics.influence import Influence


@record("glm")
class GLMResults(Counted, MaximumLikelihood, Classifier, AbsorbedEffects, InferentialResults):
    """A generalised linear model. That of a binomial response also classifies."""

    fit: GLMFit

    @staticmethod
    def _offer(fit: GLMFit) -> Offer:
        return WITH_T if fit.estimated_scale else ASYMPTOTIC

    @stored
    def _profiled(self) -> Array | None:
        """For Firth's fit, a row for each coefficient that Wald's method would fail.

        It holds the coefficient's position, its penalised likelihood ratio and its 95% limits.
        """
        classical = self.cov_type == "nonrobust" and self.scale > 0
        if not (self.fit.firth and self.family.canonical and classical):
            return None
        if not len(chosen := curved(self.fit, self.design)):
            return None
        ratios = penalised_ratios(self.fit, self.design, chosen)
        return np.column_stack([chosen, ratios, self._profile(0.05, chosen)[chosen]])

    @cached_property
    def coefficients(self) -> Coefficients:
        """The object behind every standard error, interval and test."""
        found = Coefficients(self.names, self.fit, self.covariance)
        if self.fit.firth:
            intervals, tails = (
                partial(each, found.estimates) for each in (self._firth_limits, self._firth_tails)
            )
            vars(found)["estimates"] = replace(found.estimates, intervals=intervals, tails=tails)
        return found

    def _firth_limits(self, wald: Estimates, alpha: float) -> Array:
        limits = wald.conf_int(alpha)
        if (profiled := self._if_known("_profiled")) is not None:
            chosen = profiled[:, 0].astype(int)
            limits[chosen] = (
                profiled[:, 2:] if alpha == 0.05 else self._profile(alpha, chosen)[chosen]
            )
        return limits

    def _firth_tails(self, wald: Estimates) -> Array:
        statistics = wald.tvalue.copy()
        if (profiled := self._if_known("_profiled")) is not None:
            statistics[profiled[:, 0].astype(int)] = np.sqrt(profiled[:, 1])
        return reference.two_sided(statistics, wald.df_denom)

    @stored
    def _overdispersion(self) -> float | None:
        """Pearson's χ² over its degrees of freedom, if that is grossly more than the family's 1."""
        if not self.family.discrete or self.fit.quasi or self._free_alpha or self.df_resid <= 0:
            return None
        ratio, rows = self.pearson_chi2 / self.df_resid, self.design.proportions
        if ratio < 1.5 or self.cov_type != "nonrobust":
            return None
        if self.fit.response.categorical and not rows.reduce(_mixed):
            return None
        error = rows.reduce(partial(pearson_variance, self.fit)) ** 0.5
        return ratio if self.pearson_chi2 - self.df_resid > 4 * error else None

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self.fit.family

    @property
    def resid_working(self) -> Labelled:
        """(y − μ)·g′(μ), on the scale of the linear predictor."""
        return self._per_row(partial(self.fit.residuals, kind="working"))

    @property
    def resid_generalized(self) -> Labelled:
        """Each row's score in its linear predictor: for `probit`, the inverse Mills ratio."""
        return self._per_row(partial(self.fit.residuals, kind="score"))

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self.fit.pearson

    @property
    def _short_names(self) -> bool:
        """Whether it is `logit`, `probit` or `poisson`, which statsmodels treats apart from `glm`."""
        return self.model_name in ("Logit", "Probit", "Poisson")

    @property
    def method(self) -> str:
        """How it was fitted: "MLE", or "Firth"."""
        return "Firth" if self.fit.firth else "MLE"

    @property
    def estimated_scale(self) -> bool:
        """Whether the dispersion was estimated."""
        return self.fit.estimated_scale

    @property
    def alpha_se(self) -> float | None:
        """The standard error of a negative binomial's ``family.alpha``, if that was estimated."""
        return self.fit.alpha_se

    @property
    def n_separated(self) -> int:
        """How many of `n_dropped` are rows that absorbed effects would fit only at infinity."""
        return self.fit.n_separated

    @property
    def fittedvalues(self) -> Labelled:
        """The means; but as in statsmodels, Xβ for `logit`, `probit` and `poisson`. See `mu`."""
        return self._per_row(partial(_index, self.fit)) if self._short_names else self.predict()

    @property
    def normalized_cov_params(self) -> Labelled:
        """The inverse of the information at a dispersion of 1."""
        return self._by_name(self.coefficients.bread, self._index)

    @property
    def bic_llf(self) -> float:
        """The same as `bic`."""
        return self.bic

    @property
    def _free_alpha(self) -> bool:
        """Whether the likelihood is maximised over a negative binomial's α too."""
        return self.alpha_se is not None and not self.fit.quasi

    @stored
    def _refitted_llnull(self) -> float | None:
        """`llnull`, if the null model has a dispersion or an α of its own to estimate."""
        if self.fit.quasi or self.schema.sampled or not (self.estimated_scale or self._free_alpha):
            return None
        response = null_response(response_totals(self.design.proportions), bool(self.k_constant))
        try:
            if self._free_alpha:
                fit = fit_negative_binomial(response, NegativeBinomial(self.family.link))
            else:
                fit = fit_glm(response, self.family)
        except FitError:
            return math.nan
        by_deviance = str(self.fit_options.get("scale")).lower() == "dev"
        if by_deviance:
            fit = replace(fit, dispersion=fit.deviance / fit.df_resid)
        return fit.log_likelihood(self.design)

    @property
    def llnull(self) -> float:
        """The `llf` of the null model's own fit, with its own dispersion or α if those are free."""
        self._refuse_if_sampled("A log-likelihood")
        if self._refitted_llnull is not None:
            return self._refitted_llnull
        if self.fit.firth:
            return self.llf - (self.null_deviance - self.deviance) / 2
        return super().llnull

    @stored
    def _penalised_llr(self) -> float | None:
        if not self.fit.firth or not self.family.canonical:
            return None
        objective, constant = self.fit.objective(self.design), self.fit.constant
        refit = self.fit.restricted(objective)
        free, theta = np.zeros((self.fit.rank, 0)), np.zeros_like(self.fit.theta)
        best = refit(self.fit.theta, free)[1].value
        if constant is not None:
            free = np.linalg.qr(self.fit.in_basis(constant)[:, None])[0]
            theta = constant * self.family.link(objective.response.mean)
        return max(refit(theta, free)[1].value - best, 0.0)

    @property
    def llr(self) -> float:
        """The likelihood-ratio χ² against the null model; for Firth's fit, the penalised one."""
        self._refuse_if_sampled("A likelihood-ratio test")
        if self.fit.firth:
            if self._penalised_llr is None:
                raise NotApplicable("Under this link Firth's fit maximises no likelihood.")
            return self._penalised_llr / self.scale
        if self.scale == 0:
            return math.nan
        if self._free_alpha and self._refitted_llnull is not None and self.df_model:
            return max(2 * (self.llf - self._refitted_llnull), 0.0)
        if self.fit.concentrated and self.df_model:
            return self.nobs * max(math.log(self.null_deviance / self.deviance), 0.0)
        return super().llr

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`; with an estimated dispersion and t tails, that of the F test."""
        by_f = self.estimated_scale and self.use_t and self.covariance.edition > 1
        if not (by_f and self.df_model and self.scale):
            return super().llr_pvalue
        gain = super().llr if self.fit.concentrated else self.llr
        return reference.f_tail(gain / self.df_model, self.df_model, self.df_resid)

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R²; with a dispersion, the share of the deviance explained."""
        if self.family.discrete and not self.fit.quasi:
            return super().prsquared
        return self.pseudo_rsquared("deviance")

    @property
    def _gains(self) -> tuple[float, float]:
        if self.fit.quasi and not self.scale:
            return math.inf, math.inf
        if self._refitted_llnull is None:
            return super()._gains
        gain = 2 * (self.llf - self.llnull)
        # As a dispersion shrinks, a perfect fit's density grows without limit.
        return gain, math.inf if self.estimated_scale else gain + self.deviance

    def get_influence(self, observed: bool = False) -> "Influence":
        """Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS.

        Parameters
        ----------
        observed
            They rest on the expected information, as in R. True is accepted under a canonical
            link, where the observed is the same.

        Returns
        -------
        The measures for each row.
        """
        from inferreg.diagnostics.influence import Influence

        if observed and not self.family.canonical:
            raise FitError("Influence rests on the expected information. Leave out observed=True.")
        return Influence(self)

    def _on_scale(self, which: str) -> tuple[Fit, pd.Index | None]:
        if which == "prob-zero" and isinstance(self.family, Tweedie):
            return Fit.like(self.fit, response=ChanceOfZero(self.family, self.scale)), None
        counts = isinstance(self.family, Poisson | NegativeBinomial) and not self.fit.quasi
        return (self._chances(which) if counts else None) or super()._on_scale(which)

    def _check_maximum(self) -> None:
        super()._check_maximum()
        if self.fit.firth or self.fit.on_edge:
            raise FitError(
                "A score test needs the unpenalised maximum, with no mean on the edge of its range. "
                "Fit the larger model, and use conf_int(method='profile')."
            )

    def _check_comparable(self, other: Self) -> None:
        super()._check_comparable(other)
        if other.fit.firth:
            raise FitError(
                "Firth's fit does not minimise the deviance, so deviances do not test it. Use "
                "conf_int(method='profile') or wald_test_terms."
            )
        if other.family != self.family:
            raise FitError(
                f"The models are not nested: their families are {other.family} and {self.family}. "
                "Fit both with the second, or compare their aic."
            )

    def _compare(
        self, others: Sequence[Self], test: str | None = None, scale: float | None = None
    ) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import alpha_table

        every = [self, *others]
        if scale is not None or not any(each._free_alpha for each in every):
            return super()._compare(others, test, scale)
        for each in every:
            each._check_comparable(each)
            each._deviance_test(test)
            counts = isinstance(each.family, Poisson | NegativeBinomial) and not each.fit.quasi
            if not counts or each.family.link != self.family.link:
                raise FitError(
                    "A negative binomial fit contains only Poisson and negative binomial fits "
                    "with the same link and a scale of 1. Refit the other model as one of those."
                )
        return alpha_table(
            np.array([each.df_resid for each in every], dtype=float),
            np.array([vars(each.family).get("alpha", 0.0) for each in every]),
            np.array([each._free_alpha for each in every]),
            np.array([each.llf for each in every]),
        )

    @property
    def _conditional_family(self) -> Family | None:
        if self.fit.firth or self.fit.projection.rank or not self.family.discrete:
            return None
        return self.family if self.alpha_se is None else NegativeBinomial(self.family.link, None)

    def _test_notes(self) -> list[str]:
        held = "alpha is held at its estimate. To estimate it in each model, compare their fits."
        return super()._test_notes() + [held] * self._free_alpha

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Family (Link)", self.fit.response.description, left=True)
        yield SCALE.but(left=True).shown(self.estimated_scale or self.scale != 1)
        yield from self._likelihood_statistics()

    def _notes(self) -> list[str]:
        effects = self._effects.notes(self.schema) if self.schema.absorbed else []
        notes = [*self._event_notes(), *effects, *super()._notes()]
        if self.fit.firth:
            notes.append("The estimates are Firth's, with reduced bias.")
            if (profiled := self._if_known("_profiled")) is not None:
                names = listing([str(self.names[int(j)]) for j in profiled[:, 0]])
                notes.append(f"The p-values and intervals of {names} are by penalised likelihood.")
        if ratio := self._if_known("_overdispersion"):
            counts = "" if self.fit.response.categorical else ", or family=NegativeBinomial()"
            notes.append(
                f"The data are overdispersed: Pearson's chi2 is {ratio:.1f} times its degrees of "
                f"freedom, so the standard errors are about {ratio**0.5:.1f} times too small. Use "
                f"fit(scale='X2'), cov_type='HC3'{counts}."
            )
        if self.alpha_se is not None and math.isnan(self.alpha_se):
            notes.append(
                "alpha is estimated as 0, the edge of its range: the counts vary no more than "
                "Poisson counts do, so this is the Poisson fit."
            )
        elif isinstance(self.family, NegativeBinomial):
            alpha = significant(self.family.alpha)
            notes.append(
                f"alpha is fixed at {alpha}. To estimate it, use NegativeBinomial(alpha=None)."
                if self.alpha_se is None
                else f"alpha is estimated as {alpha} (standard error {significant(self.alpha_se)})."
            )
        return notes


def _mixed(block: Block) -> int:
    """The rows with both successes and failures. Without any, there can be no overdispersion."""
    return int(np.count_nonzero((block.y > 0) & (block.y < 1)))


def _index(fit: GLMFit, block: Block) -> Array:
    return fit.projection.predictor(block, fit.theta)
