"""The results of least squares."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from inferreg.arguments import Clusters, Hypotheses, Labelled, Seed
from inferreg.core.least_squares import LinearFit
from inferreg.core.projection import UNPROJECTED
from inferreg.covariance.sandwich import LEVERAGE_POWERS
from inferreg.covariance.specification import Offer, Specification
from inferreg.covariance.standard import LEAST_SQUARES
from inferreg.data.block import Block
from inferreg.errors import FitError, InferregError, check_fraction, warn
from inferreg.families.glm import Family, Gaussian
from inferreg.inference import reference
from inferreg.inference.prediction import Noise
from inferreg.models.linear.iteration import Iterated, Iteration
from inferreg.models.linear.leave_one_out import press
from inferreg.models.linear.simple_form import SimpleForm
from inferreg.models.linear.squares import SumsOfSquares
from inferreg.models.linear.whitening import Whitening
from inferreg.records import UNSAVED, Array, record, stored
from inferreg.results.inferential import InferentialResults
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import (
    AIC,
    BIC,
    LLF,
    Statistic,
)

if TYPE_CHECKING:
    from inferreg.diagnostics.influence import Influence
    from inferreg.inference.frames import ReportFrame
    from inferreg.inference.hypotheses.nested import Comparison
    from inferreg.inference.resampling.wild_cluster import WildClusterTest


def _robust_errors(kind: str) -> property:
    def errors(results: "LinearResults") -> Labelled:
        return results.get_robustcov_results(kind).bse

    return property(errors, doc=f"The {kind} standard errors, whichever covariance was chosen.")


def _robust_covariance(kind: str) -> property:
    def covariance(results: "LinearResults") -> Array:
        return np.asarray(results.get_robustcov_results(kind).cov_params())

    return property(covariance, doc=f"The {kind} covariance, as an array.")


def _classical(results: Sequence["LinearResults"]) -> bool:
    return all(each.cov_type == "nonrobust" for each in results)


@record("least-squares")
class LinearResults(SumsOfSquares, Iterated, InferentialResults):
    """A linear model fitted by least squares. With weights, every sum of squares is weighted.

    With absorbed effects its statistics are those of the fit with a dummy for each level, except
    that `params` has only the slopes, and `fvalue` tests only those. With correlated errors, sums
    of squares are those of the whitened rows.
    """

    fit: LinearFit
    _iteration: Iteration | None = field(default=None, kw_only=True, metadata=UNSAVED)

    HC0_se, HC1_se, HC2_se, HC3_se = map(_robust_errors, ("HC0", "HC1", "HC2", "HC3"))
    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = map(_robust_covariance, ("HC0", "HC1", "HC2", "HC3"))

    @staticmethod
    def _offer(fit: LinearFit) -> Offer:
        return LEAST_SQUARES

    @property
    def scale_mle(self) -> float:
        """RSS/n, the maximum-likelihood estimate of σ²."""
        return self.ssr / self.nobs

    def scale_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for σ², from RSS/σ² ~ χ²(n − p). It relies on normal errors.

        Parameters
        ----------
        alpha
            One less the level of the interval.

        Returns
        -------
        The lower and upper limits.
        """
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
    def normalized_cov_params(self) -> Labelled:
        """(XᵀWX)⁻¹."""
        return self._by_name(self.coefficients.bread, self._index)

    @property
    def condition_number(self) -> float:
        """The weighted design's largest singular value over its smallest. It depends on units."""
        if self.aliased:
            return math.inf
        coordinates, loadings = self.fit.coordinates, self.coefficients.loadings
        triangle = np.linalg.inv(self.fit.root) @ coordinates.to_solver(np.eye(len(loadings)))
        return float(np.prod([np.linalg.svdvals(x).max(initial=0) for x in (loadings, triangle)]))

    def compare_f_test(self, restricted: "LinearResults") -> "Comparison":
        """The F test of a smaller model, fitted on the same rows, against this one.

        F = ((RSS₀ − RSS)/q) / (RSS/(n − p)), for q restrictions. If either fit has a robust or
        clustered covariance, it is the Wald test under that.

        Parameters
        ----------
        restricted
            The smaller model, fitted on the same rows.

        Returns
        -------
        The test, which prints, and unpacks as the statistic, its p-value and q.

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

        small = self._restricted(restricted)
        return f_test(self.fit, small) if _classical([self, restricted]) else self._wald(restricted)

    def compare_lr_test(self, restricted: "LinearResults") -> "Comparison":
        """The likelihood-ratio test n·log(RSS₀/RSS) ~ χ²(q), used as `compare_f_test` is.

        Parameters
        ----------
        restricted
            The smaller model, fitted on the same rows.

        Returns
        -------
        The statistic, its p-value and its degrees of freedom.
        """
        from inferreg.models.linear.anova import likelihood_ratio_test

        small = self._restricted(restricted)
        self._refuse_if_sampled("A comparison of sums of squares")
        if not _classical([self, restricted]):
            warn(
                "A likelihood-ratio test assumes independent errors of equal variance, and ignores "
                "the fits' own covariance. For a robust test, use compare_f_test."
            )
        return likelihood_ratio_test(self.fit, small)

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
        return other.fit

    def _wald(self, small: "LinearResults", use_f: bool = True) -> "Comparison":
        """The test of a smaller model under this one's covariance, or else under the smaller's."""
        from inferreg.inference.hypotheses.nested import Comparison
        from inferreg.models.linear import anova, comparison, welch

        large, other = self, small.covariance
        if _classical([self]):
            asked = Specification.repeating(other)
            large = replace(self, covariance=LEAST_SQUARES.covariance(self.fit, self.design, asked))
        tested, gap = comparison.restrictions_between(
            large.coefficients, self.design, small.fit, small.design
        )
        test = large._with_t.wald_in_basis(tested, gap, anova.NULL, use_f)
        if large.cov_type in LEVERAGE_POWERS:
            (spread,) = welch.spreads(self.fit, self.design.rows, large.cov_type, [tested])
            test = welch.calibrated(test, *spread)
        return Comparison(**vars(test))

    @stored
    def _term_spreads(self) -> list[Array] | None:
        """Under HC0 to HC3, what each type of ANOVA needs of the rows."""
        from inferreg.inference.hypotheses.terms import term_hypotheses
        from inferreg.models.linear.welch import spreads

        if self.cov_type not in LEVERAGE_POWERS or self.df_resid <= 0:
            return None
        types = [term_hypotheses(self.fit, self.schema.coding, typ) for typ in (1, 2, 3)]
        tested = [each[1] for hypotheses in types for each in hypotheses]
        found = spreads(self.fit, self.design.rows, self.cov_type, tested)
        return np.split(found, np.cumsum([len(each) for each in types[:2]]))

    def _consistent(self) -> bool:
        from inferreg.inference.hypotheses.terms import is_intercept

        if (spreads := vars(self).get("_term_spreads")) is None:
            return True
        coding = self.schema.coding
        others = sum(not is_intercept(term, coding) for term in coding.terms)
        return [each.shape for each in spreads] == [
            (others, 2),
            (others, 2),
            (len(coding.terms), 2),
        ]

    def _anova(self, typ: int, robust: str | None = None, **options: Any) -> "ReportFrame":
        from inferreg.models.linear.anova import term_table

        results = self if robust is None else self.get_robustcov_results(robust)
        spreads = results._if_known("_term_spreads")
        coding, own = self.schema.coding, spreads[typ - 1] if spreads else None
        return term_table(results._with_t, coding, typ, own, **options)

    def _compare(self, others: Sequence["LinearResults"], **options: Any) -> "ReportFrame":
        from inferreg.models.linear.anova import model_table

        def wald(i: int) -> "Comparison":
            large, small = sorted(models[i - 1 : i + 1], key=lambda each: each.df_resid)
            return large._wald(small, options.get("test", "F") == "F")

        models = (self, *others)
        fits, formulas = [m.fit for m in models], [m.schema.formula for m in models]
        return model_table(fits, formulas, None if _classical(models) else wald, **options)

    @property
    def _conditional_family(self) -> Family | None:
        return Gaussian() if self.fit.projection is UNPROJECTED else None

    def wild_cluster_test(
        self,
        hypothesis: Hypotheses,
        cluster: Clusters = None,
        reps: int = 9_999,
        seed: Seed = 0,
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

        Returns
        -------
        The test.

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

    def get_influence(self) -> "Influence":
        """Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS."""
        from inferreg.diagnostics.influence import Influence

        return Influence(self)

    def outlier_test(
        self,
        method: str = "bonf",
        alpha: float = 0.05,
        *,
        labels: Sequence[Hashable] | None = None,
        order: bool = False,
        cutoff: float | None = None,
    ) -> Labelled:
        """Each row's studentised residual, with its p-value before and after adjustment.

        Parameters
        ----------
        method, alpha, labels, order, cutoff
            As for `diagnostics.outlier_test`.

        Returns
        -------
        A row for each residual, as `diagnostics.outlier_test` gives.
        """
        from inferreg.diagnostics.influence import outlier_test

        return outlier_test(self, method, alpha, labels=labels, order=order, cutoff=cutoff)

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

    @stored
    def _log_variance(self) -> Array | None:
        """Under a robust covariance, how the errors' variance changes with the columns, if it does."""
        from inferreg.models.linear.variance import log_variance

        if self.covariance.classical or self._correlated or self.schema.sampled:
            return None
        return log_variance(self.fit, self.design.rows)

    def _for_predictions(self) -> dict[str, Any]:
        return {"_log_variance": self._if_known("_log_variance")}

    def _relative_variance(self) -> Callable[[Block], Array] | None:
        from inferreg.models.linear.variance import relative_variance

        line = self._if_known("_log_variance")
        return None if line is None else partial(relative_variance, self.fit, line)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield from (LLF, AIC, BIC)
