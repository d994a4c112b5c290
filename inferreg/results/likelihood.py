"""What every fit by maximum likelihood has: deviances, likelihood-ratio tests and profiles."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Labelled
from inferreg.core.fit import EXACT
from inferreg.core.likelihood import LikelihoodFit
from inferreg.covariance.specification import Specification
from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import FitError, InferregError, NotApplicable, check_choice
from inferreg.inference import reference
from inferreg.inference.hypotheses.profile import profile_intervals
from inferreg.records import Array, stored
from inferreg.report import pvalue, significant
from inferreg.results.statistics import AIC, BIC, DEVIANCE, LLF, NULL_DEVIANCE, PRSQUARED, Statistic

if TYPE_CHECKING:
    from inferreg.inference.hypotheses.score import ScoreTest
    from inferreg.results.inferential import InferentialResults as _Results
else:
    _Results = object


class Likelihood(_Results):
    """What follows from a `LikelihoodFit`, with or without a penalty.

    The null model keeps any offset, and has an intercept only if the model has one.
    """

    fit: LikelihoodFit

    @property
    def converged(self) -> bool:
        """True: a fit that does not converge raises `FitError`."""
        return True

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """`converged`, and the number of `iterations` on all the rows."""
        return {"converged": self.converged, "iterations": self.fit.iterations}

    @property
    def mu(self) -> Labelled:
        """The fitted means. As in statsmodels, they carry no labels."""
        return self.design.rows.per_row(self.fit.predict)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, at a dispersion of 1."""
        return self.fit.deviance

    @property
    def resid_pearson(self) -> Labelled:
        """(y − μ)·√(w/V(μ)), for each row used."""
        return self._per_row(partial(self.fit.residuals, kind="pearson"), self._outcomes)

    @property
    def resid_deviance(self) -> Labelled:
        """The root of each row's deviance, with the sign of y − μ if there is one mean."""
        return self._per_row(partial(self.fit.residuals, kind="deviance"))

    resid_dev = resid_deviance

    @stored
    def null_deviance(self) -> float:
        """The deviance of the null model; NaN if that has no valid means."""
        return self.fit.null_deviance(self.design)

    @stored
    def _llf(self) -> float:
        return self.fit.log_likelihood(self.design)

    @property
    def llf(self) -> float:
        """The log-likelihood. A discrete family whose dispersion is not 1 has none."""
        self._refuse_if_sampled("A log-likelihood, AIC or BIC")
        if self.fit.quasi:
            raise NotApplicable("A quasi-likelihood fit has no llf, aic or bic. Use its deviance.")
        return self._llf

    @property
    def aic(self) -> float:
        """2p − 2 log L. As in statsmodels, and unlike R, a dispersion is not counted in p."""
        return 2 * self.fit.n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """p log n − 2 log L."""
        return math.log(self.nobs) * self.fit.n_parameters - 2 * self.llf


class MaximumLikelihood(Likelihood):
    """What a fit without a penalty adds: likelihood-ratio tests, pseudo-R²s and profile intervals."""

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return self.llf - self.llr / 2

    @property
    def llr(self) -> float:
        """The likelihood-ratio χ² against the null model."""
        self._refuse_if_sampled("A likelihood-ratio test")
        return max(self.null_deviance - self.deviance, 0.0) / self.scale if self.df_model else 0.0

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return reference.chi2_tail(self.llr, self.df_model) if self.df_model else math.nan

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R², 1 − `llf`/`llnull`."""
        return self.pseudo_rsquared("mcf")

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        """A pseudo-R².

        Parameters
        ----------
        kind
            "cs" (Cox and Snell), "mcf" (McFadden), "nagelkerke" or "deviance".

        Returns
        -------
        The share explained.
        """
        kind = {"cox": "cs", "lr": "cs", "mcfadden": "mcf"}.get(kind.lower(), kind.lower())
        check_choice("kind", kind, ("cs", "mcf", "nagelkerke", "deviance"))
        if kind == "deviance" or (kind == "mcf" and self.schema.sampled):
            return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan
        if kind == "mcf":
            if self.fit.quasi:
                raise FitError("A quasi-likelihood fit has no McFadden's R². Use kind='deviance'.")
            return 1 - self.llf / self.llnull
        gain, most = (-math.expm1(-each / self.nobs) for each in self._gains)
        return gain if kind == "cs" else gain / most if most else math.nan

    @property
    def _gains(self) -> tuple[float, float]:
        """Twice the log-likelihood that the fit gains on the null model, and that a perfect one would."""
        return self.llr, self.null_deviance / self.scale

    def _intervals(self) -> dict[str, Callable[[float], Array]]:
        return {"profile": self._profile}

    def _profile(self, alpha: float, chosen: Array | None = None) -> Array:
        if self.scale == 0:
            return self.coefficients.estimates.conf_int(alpha)
        self._require_classical("A profile interval", "method='wald'")
        objective, critical = (
            self.fit.objective(self.design),
            reference.critical(alpha, self.covariance.df if self.covariance.use_t else np.inf),
        )
        refit = self.fit.restricted(objective)
        slope = objective.slope if self.fit.stationary else None
        return profile_intervals(
            self.fit, self.names, objective.directions, refit, critical, chosen, slope
        )

    def _require_classical(self, job: str, remedy: str) -> None:
        self._refuse_if_sampled(job)
        if self.cov_type != "nonrobust":
            raise FitError(
                f"{job} trusts the likelihood, and would ignore the {self.cov_type} covariance. "
                f"Use {remedy}, or fit without cov_type."
            )

    def _check_comparable(self, other: Self) -> None:
        """Refuse a likelihood-ratio test with the other result, or with itself, if it is invalid."""
        other._require_classical("A likelihood-ratio test", "wald_test or wald_test_terms")

    def _deviance_test(self, test: str | None = None, scale: float | None = None) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import DevianceTest

        if self.scale == 0 and scale is None:
            raise FitError(EXACT)
        return DevianceTest.chosen(
            self.scale, self.df_resid if self.fit.estimated_scale else None, test, scale
        )

    def _anova(self, typ: int, test: str | None = None, scale: float | None = None) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import term_table
        from inferreg.inference.hypotheses.terms import term_hypotheses

        def within(columns: Array) -> float:
            whole = columns.shape[1] == self.fit.columns.rank
            return self.deviance if whole else self.fit.deviance_within(self.design, columns)

        self._check_comparable(self)
        hypotheses = term_hypotheses(self.fit.columns, self.schema.coding, typ)
        if not self.k_constant:
            hypotheses = [each for each in hypotheses if each.name != "Intercept"]
        judge = self._deviance_test(test, scale)
        rank = partial(self.fit.rank_within, self.design)
        return term_table(hypotheses, within, rank, self.nobs, typ, judge, self._test_notes())

    def _compare(
        self, others: Sequence[Self], test: str | None = None, scale: float | None = None
    ) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import model_table

        every = [self, *others]
        largest = min(every, key=lambda each: each.df_resid)
        for each in every:
            largest._check_comparable(each)
        df_resid = np.array([each.df_resid for each in every], dtype=float)
        deviances = np.array([each.deviance for each in every])
        judge = largest._deviance_test(test, scale)
        return model_table(df_resid, deviances, judge, largest._test_notes())

    def _test_notes(self) -> list[str]:
        return [] if self.scale == 1 else [f"The dispersion is {significant(self.scale)}."]

    def compare_lr_test(self, restricted: Self) -> tuple[float, float, float]:
        """The likelihood-ratio test of a model nested in this one: χ², its p-value and its df.

        Parameters
        ----------
        restricted
            The smaller model, fitted on the same rows.

        Returns
        -------
        The statistic, its p-value and its degrees of freedom.
        """
        from inferreg.results.anova import anova_lm

        if with_errors(restricted, "compare_lr_test").fit.n_parameters >= self.fit.n_parameters:
            raise FitError("Call compare_lr_test on the larger model, and pass the smaller one.")
        row = anova_lm(restricted, self, test="Chisq").iloc[1]
        return float(row["chi2"]), float(row["Pr(>Chi)"]), float(row["df"])

    def score_test(
        self,
        exog_extra: Sequence[str] | ArrayLike | None = None,
        params_constrained: ArrayLike | None = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        k_constraints: int | None = None,
        observed: bool | None = None,
    ) -> "ScoreTest":
        """Rao's score test that more columns would add nothing, without fitting the larger model.

        Parameters
        ----------
        exog_extra
            The columns, by name or with a row for each row of the data. In a model with two parts
            they enter the count, and in `mnlogit` every class.
        params_constrained, k_constraints
            In place of columns: this model's estimate under some restrictions, and their number.
        cov_type, cov_kwds
            The covariance of the scores, as for `fit`. By default, the result's.
        observed
            In a GLM, True for the observed information, and False for the expected, as in R. By
            default, that of the fit.

        Returns
        -------
        The test, which prints, and unpacks as its statistic and p-value.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.poisson("y ~ 1", {"y": [1, 0, 2, 4, 3, 8]}).fit()
        >>> print(f"{res.score_test([1, 2, 3, 4, 5, 6]).statistic:.2f}")
        10.08
        """
        from inferreg.inference.hypotheses import score

        self._check_maximum()
        own, asked = self.covariance, Specification.of(cov_type, cov_kwds)
        if not (asked.kind or asked.options):
            asked = Specification(own.name, own.options)
        if exog_extra is not None and params_constrained is None and k_constraints is None:
            columns = score.read_columns(self.design, exog_extra)
            return score.omitted(self.fit, self.design, columns, asked, observed)
        size = k_constraints or 0
        if exog_extra is not None or params_constrained is None or not 0 < size <= self.fit.rank:
            raise InferregError(
                "score_test needs either exog_extra, or params_constrained and k_constraints."
            )
        if asked.kind != "nonrobust":
            raise FitError(
                f"With params_constrained the test would ignore the {asked.kind} covariance. Fit "
                "the smaller model, and pass exog_extra."
            )
        theta = self._at(params_constrained).fit.theta
        return score.at_restricted(self.fit, self.design, theta, size, observed)

    def _check_maximum(self) -> None:
        """Refuse a score test unless the scores of the model's own coefficients are zero."""
        if self.scale == 0:
            raise FitError("The fit is exact: with no error left, there is nothing to test.")
        if self.fit.on_boundary is not None:
            raise FitError("An estimate on the boundary has no score test. Fit the simpler model.")

    def _likelihood_statistics(self) -> Iterator[Statistic]:
        tested = self.df_model and self.cov_type == "nonrobust" and self.scale
        yield PRSQUARED
        yield Statistic("llr", "LR chi2").shown(tested)
        yield Statistic("llr_pvalue", "LLR p-value", pvalue).shown(tested)
        yield from (DEVIANCE, NULL_DEVIANCE, LLF.but(usual=True), AIC.but(usual=True), BIC)
        yield Statistic("llnull")
