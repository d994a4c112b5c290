"""The results of least squares."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.covariance.specification import Offer
from inferreg.covariance.standard import WITH_T
from inferreg.errors import FitError, InferregError, check_fraction, warn
from inferreg.inference import reference
from inferreg.inference.prediction import Noise
from inferreg.models.linear.leave_one_out import press
from inferreg.models.linear.simple_form import SimpleForm
from inferreg.models.linear.squares import SumsOfSquares
from inferreg.models.linear.whitening import Whitening
from inferreg.records import Array, record, stored
from inferreg.results.inferential import InferentialResults
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import (
    AIC,
    BIC,
    LLF,
    Statistic,
)

if TYPE_CHECKING:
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
class LinearResults(SumsOfSquares, InferentialResults):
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
        yield from (LLF, AIC, BIC)
