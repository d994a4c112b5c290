"""The results of least squares."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from inferreg.core.least_squares import LinearFit
from inferreg.covariance.specification import Offer
from inferreg.covariance.standard import WITH_T
from inferreg.errors import FitError, InferregError, NotApplicable, check_fraction, warn
from inferreg.inference import reference
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.inference.prediction import Noise
from inferreg.models.linear.leave_one_out import press
from inferreg.models.linear.simple_form import SimpleForm
from inferreg.models.linear.whitening import Whitening
from inferreg.records import Array, record, stored
from inferreg.results.inferential import InferentialResults
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import (
    AIC,
    BIC,
    F_PVALUE,
    FVALUE,
    LLF,
    RSQUARED,
    RSQUARED_ADJ,
    RSQUARED_WITHIN,
    Statistic,
)

if TYPE_CHECKING:
    from inferreg.core.absorption.effects import Absorption
    from inferreg.inference.frames import ReportFrame
    from inferreg.inference.hypotheses.nested import Comparison
    from inferreg.inference.resampling.wild_cluster import WildClusterTest


def _robust_errors(kind: str) -> property:
    def errors(results: "LinearResults") -> Any:
        return results.get_robustcov_results(kind).bse

    return property(errors, doc=f"The {kind} standard errors, whichever covariance was chosen.")


def _robust_covariance(kind: str) -> property:
    def covariance(results: "LinearResults") -> Array:
        return np.asarray(results.get_robustcov_results(kind).cov_params())

    return property(covariance, doc=f"The {kind} covariance, as an array.")


@record("least-squares")
class LinearResults(InferentialResults):
    """A linear model fitted by least squares. With weights, every sum of squares is weighted.

    With absorbed effects its statistics are those of the fit with a dummy for each level, except
    that `params` has only the slopes, and `fvalue` tests only those. With correlated errors, sums
    of squares are those of the whitened rows.
    """

    fit: LinearFit

    HC0_se, HC1_se, HC2_se, HC3_se = map(_robust_errors, ("HC0", "HC1", "HC2", "HC3"))
    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = map(_robust_covariance, ("HC0", "HC1", "HC2", "HC3"))

    @staticmethod
    def _offer(fit: LinearFit) -> Offer:
        return WITH_T

    @property
    def ssr(self) -> float:
        """The residual sum of squares, RSS."""
        return self.fit.rss

    @property
    def centered_tss(self) -> float:
        """The sum of squares of the response about its mean."""
        return self.fit.centred_tss

    @property
    def uncentered_tss(self) -> float:
        """The sum of squares of the response about zero."""
        return self.fit.raw_tss

    @property
    def _tss(self) -> float:
        return self.centered_tss if self.k_constant else self.uncentered_tss

    @property
    def ess(self) -> float:
        """The explained sum of squares: about the mean, or about zero if there is no constant."""
        return max(self._tss - self.ssr, 0.0) if self.df_model else 0.0

    @property
    def mse_resid(self) -> float:
        """RSS/(n − p), the same as `scale`."""
        return self.scale

    @property
    def mse_model(self) -> float:
        """`ess` over `df_model`."""
        return self.ess / self.df_model if self.df_model else math.nan

    @property
    def mse_total(self) -> float:
        """The total sum of squares over its degrees of freedom."""
        return self._tss / (self.nobs - self.k_constant)

    @property
    def rsquared(self) -> float:
        """1 − RSS/TSS, where TSS is about the mean, or about zero if there is no constant."""
        return self.ess / self._tss

    @property
    def rsquared_adj(self) -> float:
        """R² with each sum of squares divided by its degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / self.df_resid

    @property
    def scale_mle(self) -> float:
        """RSS/n, the maximum-likelihood estimate of σ²."""
        return self.ssr / self.nobs

    def scale_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for σ², from RSS/σ² ~ χ²(n − p). It relies on normal errors."""
        check_fraction("alpha", alpha)
        self._refuse_if_sampled("The interval for σ²")
        lower, upper = (
            self.ssr / reference.chi2_critical(tail, self.df_resid)
            for tail in (alpha / 2, 1 - alpha / 2)
        )
        return lower, upper

    @property
    def llf(self) -> float:
        """The maximum of the normal log-likelihood."""
        self._refuse_if_sampled("A log-likelihood, AIC or BIC")
        if self.ssr == 0:
            return math.inf
        return (self.fit.log_weights - self.nobs * (math.log(2 * math.pi * self.scale_mle) + 1)) / 2

    @property
    def aic(self) -> float:
        """2p − 2 log L. As in statsmodels, and unlike R, σ² is not counted in p."""
        return 2 * (self.nobs - self.df_resid) - 2 * self.llf

    @property
    def bic(self) -> float:
        """p log n − 2 log L."""
        return math.log(self.nobs) * (self.nobs - self.df_resid) - 2 * self.llf

    @property
    def _effects(self) -> "Absorption":
        if not self.schema.absorbed:
            raise NotApplicable(
                "The model absorbs no effects. Name them after a bar: 'y ~ x | firm'."
            )
        return cast("Absorption", self.fit.projection)

    @property
    def df_absorbed(self) -> int:
        """The degrees of freedom that absorbed effects use: their levels, less the redundant ones."""
        return self._effects.rank

    @property
    def n_singletons(self) -> int:
        """The number of rows that absorbed effects fit exactly, as each is alone in a level."""
        return self._effects.n_singletons

    @property
    def rsquared_within(self) -> float:
        """1 − RSS/TSS, where TSS is what absorbed effects alone leave of the response."""
        total = self._effects and self.fit.within_tss
        return self._gain_from_slopes[0] / total if total else math.nan

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed term, the effect of each level.

        A row's effects and its columns times `params` add up to its fitted value. The first term
        holds the overall level. In each later term the first level is zero, in every set of levels
        that rows connect; effects in different sets cannot be compared.
        """
        return self._effects.by_term(self.schema, self.fit.theta)

    @property
    def _gain_from_slopes(self) -> tuple[float, float]:
        """The sum of squares that the slopes explain, and its degrees of freedom."""
        if self.fit.within_tss is None:
            return self.ess, self.df_model
        return max(self.fit.within_tss - self.ssr, 0.0) if self.fit.rank else 0.0, self.fit.rank

    @stored
    def _overall_test(self) -> tuple[float, float] | str:
        """F and its p-value for the model being no better than a constant, or why there are none."""
        gain, size = self._gain_from_slopes
        if self.ssr == 0:
            return "The fit is exact: with no error left, there is nothing to test."
        if not size:
            return ""
        if self.cov_type == "nonrobust":
            statistic = gain / size / self.scale
            return statistic, reference.f_tail(statistic, size, self.df_resid)
        try:
            test = self._with_t.wald(self._slopes(), use_f=True)
        except FitError as error:
            return f"No F-statistic. {error}"
        return test.statistic, test.pvalue

    def _slopes(self) -> Restrictions:
        """Restrictions that leave the coefficients free only to give a constant."""
        kept = np.flatnonzero(~self.fit.aliased)
        matrix = np.eye(len(self.names))[kept]
        if self.fit.constant is not None:
            constant = self.fit.constant[kept]
            pivot = np.argmax(np.abs(constant) / np.linalg.norm(self.fit.root[kept], axis=1))
            matrix[:, kept[pivot]] -= constant / constant[pivot]
            matrix = np.delete(matrix, pivot, axis=0)
        return Restrictions(matrix, np.zeros(len(matrix)), ["every slope = 0"])

    @property
    def fvalue(self) -> float:
        """F for all coefficients but the intercept being zero, under the chosen covariance."""
        return math.nan if isinstance(self._overall_test, str) else self._overall_test[0]

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return math.nan if isinstance(self._overall_test, str) else self._overall_test[1]

    @property
    def wresid(self) -> Any:
        """The residuals times the roots of their precision weights."""
        return self._per_row(partial(self.fit.residuals, kind="pearson"))

    @property
    def resid_pearson(self) -> Any:
        """`wresid` over the estimate of σ."""
        return self.wresid / self.scale**0.5

    @property
    def normalized_cov_params(self) -> Any:
        """(XᵀWX)⁻¹."""
        return self._by_name(self.coefficients.bread, self._index)

    @property
    def condition_number(self) -> float:
        """The weighted design's largest singular value over its smallest. It depends on units."""
        if self.aliased:
            return math.inf
        coordinates, loadings = self.fit.coordinates, self.coefficients.loadings
        triangle = np.linalg.inv(self.fit.root) @ coordinates.to_solver(np.eye(len(loadings)))
        return float(np.linalg.norm(loadings, 2) * np.linalg.norm(triangle, 2))

    def compare_f_test(self, restricted: "LinearResults") -> "Comparison":
        """The F test of a smaller model, fitted on the same rows, against this one.

        F = ((RSS₀ − RSS)/q) / (RSS/(n − p)), for q restrictions. The result prints, and unpacks
        as the statistic, its p-value and q.

        Examples
        --------
        >>> import inferreg as ir
        >>> galton = ir.datasets.load("galton")
        >>> line = ir.ols("child ~ parent", galton).fit()
        >>> curve = ir.ols("child ~ parent + I(parent**2)", galton).fit()
        >>> statistic, pvalue, df = curve.compare_f_test(line)
        >>> print(f"{pvalue:.3f}")
        0.031
        """
        from inferreg.models.linear.anova import f_test

        return f_test(self.fit, self._restricted(restricted))

    def compare_lr_test(self, restricted: "LinearResults") -> "Comparison":
        """The likelihood-ratio test n·log(RSS₀/RSS) ~ χ²(q), used as `compare_f_test` is."""
        from inferreg.models.linear.anova import likelihood_ratio_test

        return likelihood_ratio_test(self.fit, self._restricted(restricted))

    def _restricted(self, other: Any) -> LinearFit:
        from inferreg.inference.hypotheses.nested import check_nested

        if not isinstance(other, LinearResults):
            raise InferregError("Compare with another fitted linear model, from ols(...).fit().")
        check_nested(self.design, self.fit, other.design, other.fit)
        if other.df_resid <= self.df_resid:
            raise FitError(
                "The restricted model must have fewer parameters. Call the test on the larger "
                "model, and pass the smaller."
            )
        self._warn_unless_classical([other])
        return other.fit

    def _warn_unless_classical(self, others: Sequence["LinearResults"]) -> None:
        self._refuse_if_sampled("A comparison of sums of squares")
        if robust := {each.cov_type for each in (self, *others)} - {"nonrobust"}:
            warn(
                "A comparison of sums of squares assumes independent errors of equal variance, and "
                f"ignores the {min(robust)} covariance. For a robust test, use f_test, "
                "wald_test_terms or anova_lm on the larger model."
            )

    def _anova(self, typ: int, robust: str | None = None, **options: Any) -> "ReportFrame":
        from inferreg.models.linear.anova import term_table

        results = self if robust is None else self.get_robustcov_results(robust)
        return term_table(results._with_t, self.schema.coding, typ, **options)

    def _compare(self, others: Sequence["LinearResults"], **options: Any) -> "ReportFrame":
        from inferreg.models.linear.anova import model_table

        self._warn_unless_classical(others)
        models = (self, *others)
        return model_table([m.fit for m in models], [m.schema.formula for m in models], **options)

    def wild_cluster_test(
        self,
        hypothesis: Any,
        cluster: Any = None,
        reps: int = 9_999,
        seed: Any = 0,
        weights: str | None = None,
    ) -> "WildClusterTest":
        """Test one linear hypothesis by the restricted wild cluster bootstrap.

        It keeps its level with far fewer clusters than the t test needs. The result has `pvalue`,
        and `conf_int`, which inverts the test.

        Parameters
        ----------
        hypothesis
            As for `t_test`, such as ``"x = 0"``; a bare name is tested against zero.
        cluster
            A column's name, a Series or an array. By default, the clusters of the fit.
        reps, seed
            The number of draws, and their seed. If `reps` would cover all 2ᴳ patterns of signs,
            each is used once.
        weights
            "rademacher", "webb", "mammen" or "normal". The default is Rademacher's signs; or,
            with five clusters or fewer, when those can never reject at 5%, Webb's six points.

        Examples
        --------
        >>> import inferreg as ir
        >>> galton = ir.datasets.load("galton")
        >>> res = ir.ols("child ~ parent", galton).fit()
        >>> res.wild_cluster_test("parent = 0", cluster=galton.index % 8).pvalue == 2 / 2**8
        True
        """
        from inferreg.inference.resampling.wild_cluster import wild_cluster_test

        cluster = self._resampled(cluster)
        return wild_cluster_test(
            self.coefficients, self.design, hypothesis, cluster, reps, seed, weights
        )

    @stored
    def _press(self) -> float | None:
        """With absorbed effects it can be costly, and so is not saved."""
        return None if self.schema.absorbed else press(self.fit, self.design.rows)

    @cached_property
    def press(self) -> float:
        """The sum of squared leave-one-out prediction errors."""
        return press(self.fit, self.design.rows) if self._press is None else self._press

    def get_influence(self) -> Any:
        """Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS."""
        from inferreg.diagnostics.influence import Influence

        return Influence(self)

    def outlier_test(self, method: str = "bonf", alpha: float = 0.05, **options: Any) -> Any:
        """Each row's studentised residual, with its p-value before and after adjustment."""
        from inferreg.diagnostics.influence import outlier_test

        return outlier_test(self, method, alpha, **options)

    def simple_form(self) -> SimpleForm:
        """The textbook's formulas for a straight line, with their values.

        Examples
        --------
        >>> import inferreg as ir
        >>> form = ir.ols("child ~ parent", ir.datasets.load("galton")).fit().simple_form()
        >>> print(f"{form.slope:.4f} = {form.xy_cov:.4f} / {form.x_var:.4f}")
        0.6463 = 2.0624 / 3.1911
        """
        if self._correlated:
            raise FitError("simple_form needs uncorrelated errors. Use ols or wls.")
        constant = self.schema.coding.constant
        if (
            len(self.names) != 2
            or self.aliased
            or constant is None
            or constant.sum() != 1
            or constant.all()
        ):
            raise FitError("simple_form needs an intercept and one predictor, as in 'y ~ x'.")
        one = int(np.argmax(constant))
        # The root is the inverse of R in the QR factorisation of [1, x − shift].
        (ones, cross), (_, rest) = np.linalg.inv(self.fit.root[[one, 1 - one]])
        slope, weight = self.fit.params[1 - one], ones**2
        x_var = rest**2 / weight
        return SimpleForm(
            x_name=str(self.names[1 - one]),
            y_name=self.schema.endog_name,
            n=weight if self.schema.weighted else self.nobs,
            slope=slope,
            intercept=self.fit.params[one],
            x_mean=self.schema.shift[1 - one] + cross / ones,
            y_mean=self.fit.theta[one] + slope * cross / ones,
            x_var=x_var,
            xy_cov=slope * x_var,
            r=slope * abs(rest) / self.centered_tss**0.5,
            scale=self.scale,
        )

    @property
    def _correlated(self) -> bool:
        return isinstance(self.fit.projection, Whitening)

    def _noise(self, exog: Any, weights: Any, index: Any) -> Noise | None:
        """With correlated errors a new row's variance is σ²/weight, which only the user knows."""
        if self._correlated and weights is None:
            return None
        return observation_noise(self, exog, weights, index)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("sigma", "Residual Std. Error", left=True, read=lambda res: res.scale**0.5)
        for each in (RSQUARED, RSQUARED_ADJ):
            yield each if self.k_constant else each.but(label=f"{each.label} (uncentered)")
        yield RSQUARED_WITHIN
        yield from (each.shown(not math.isnan(FVALUE.of(self) or 0)) for each in (FVALUE, F_PVALUE))
        yield from (LLF, AIC, BIC)

    def _notes(self) -> list[str]:
        effects = self._effects.notes(self.schema) if self.schema.absorbed else []
        if effects:
            effects[0] += " The F-statistic tests the other terms."
        reason = Statistic("_overall_test").of(self)
        return [*effects, *super()._notes(), *[reason] * (isinstance(reason, str) and reason != "")]
