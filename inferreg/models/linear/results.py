"""The results of least squares."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.data.block import Block
from inferreg.data.mask import numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, InferregError, warn
from inferreg.models.linear.simple_form import SimpleForm
from inferreg.records import Array, record, stored
from inferreg.results.base import Results
from inferreg.results.goodness import GoodnessOfFit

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


@record("linear-results")
class LinearResults(GoodnessOfFit):
    """A linear model fitted by least squares. With weights, every sum of squares is weighted."""

    fit: LinearFit

    HC0_se, HC1_se, HC2_se, HC3_se = map(_robust_errors, ("HC0", "HC1", "HC2", "HC3"))
    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = map(_robust_covariance, ("HC0", "HC1", "HC2", "HC3"))

    @property
    def resid(self) -> Any:
        """The response less the fitted value, for each row used."""
        return self._per_row(self.fit.residuals)

    @property
    def wresid(self) -> Any:
        """The residuals times the roots of their precision weights."""
        return self._per_row(partial(_whitened_residuals, self.fit))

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
        from inferreg.inference.hypotheses.nested import f_test

        return f_test(self.fit, self._restricted(restricted))

    def compare_lr_test(self, restricted: "LinearResults") -> "Comparison":
        """The likelihood-ratio test n·log(RSS₀/RSS) ~ χ²(q), used as `compare_f_test` is."""
        from inferreg.inference.hypotheses.nested import likelihood_ratio_test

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

        cluster = self.covariance.options.get("groups") if cluster is None else cluster
        return wild_cluster_test(
            self.coefficients, self.design, hypothesis, cluster, reps, seed, weights
        )

    @stored
    def press(self) -> float:
        """The sum of squared leave-one-out prediction errors."""
        from inferreg.models.linear.leave_one_out import press

        return press(self.fit, self.design.rows)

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

    def _noise(self, exog: Any, weights: Any, index: Any) -> Callable[[], Array | float]:
        return observation_noise(self, exog, weights, index)


def observation_noise(
    result: Results, exog: Any, weights: Any, index: Any
) -> Callable[[], Array | float]:
    """What gives σ²/w for the rows of a prediction, taking w from the data where it can."""
    schema = result.schema
    if weights is None and schema.weighted:
        if exog is None:
            weights = result.design.rows.per_row(attrgetter("precision"))
        elif schema.formula and schema.weight_column in Source(exog).names:
            weights = schema.weight_column
    return partial(_noise, result.scale, schema.weighted, exog, weights, index)


def _whitened_residuals(fit: LinearFit, block: Block) -> Array:
    return fit.residuals(block) * np.sqrt(block.precision)


def _noise(scale: float, weighted: bool, exog: Any, weights: Any, index: Any) -> Array | float:
    """σ²/w for new rows."""
    if weights is None:
        if weighted:
            warn(
                "The fit is weighted, but the new rows have no weights: intervals for new "
                "observations take them to be 1. Pass weights= to get_prediction."
            )
        return scale
    if not isinstance(weights, str) and np.ndim(weights) == 0:
        values = np.array(weights, dtype=float)
    else:
        n = len(weights if index is None else index)
        source = Source(exog) if isinstance(weights, str) else Source.of_length(n, index)
        values = numbers(source.per_row(weights, "weights"), "weights")
    if (values <= 0).any():
        raise DataError("The weights of new rows must be positive.")
    return scale / values
