"""The results of least squares."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.mask import numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, check_fraction, warn
from inferreg.inference import reference
from inferreg.inference.restrictions import Restrictions
from inferreg.inference.significance import JointTest
from inferreg.inference.simple_form import SimpleForm
from inferreg.records import Array, record, stored
from inferreg.report import fixed, pvalue, significant
from inferreg.results.base import Facts
from inferreg.results.inferential import InferentialResults
from inferreg.solvers.least_squares import LinearFit


@record("linear-results")
class LinearResults(InferentialResults):
    """A linear model fitted by least squares. With weights, every sum of squares is weighted."""

    fit: LinearFit

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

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
        lower, upper = (
            self.ssr / reference.chi2_critical(tail, self.df_resid)
            for tail in (alpha / 2, 1 - alpha / 2)
        )
        return lower, upper

    @property
    def llf(self) -> float:
        """The maximum of the normal log-likelihood."""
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

    @cached_property
    def _overall(self) -> JointTest | str:
        """The test that the model is no better than a constant, or why there is none."""
        null = "only the intercept matters"
        if self.ssr == 0:
            return "The fit is exact: with no error left, there is nothing to test."
        if not self.df_model:
            return ""
        if self.cov_type == "nonrobust":
            return JointTest(
                "F Test", null, self.mse_model / self.scale, self.df_model, self.covariance.df
            )
        try:
            return self.coefficients.wald(self._slopes(), use_f=True)
        except FitError as error:
            return f"No F-statistic. {error}"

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
        return math.nan if isinstance(self._overall, str) else self._overall.statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return math.nan if isinstance(self._overall, str) else self._overall.pvalue

    @property
    def normalized_cov_params(self) -> Any:
        """(XᵀWX)⁻¹."""
        loadings = np.where(self.fit.aliased[:, None], np.nan, self.coefficients.loadings)
        return self._by_name(loadings @ loadings.T, self._index)

    @property
    def condition_number(self) -> float:
        """The weighted design's largest singular value over its smallest. It depends on units."""
        if self.aliased:
            return math.inf
        coordinates, loadings = self.fit.coordinates, self.coefficients.loadings
        triangle = np.linalg.inv(self.fit.root) @ coordinates.to_solver(np.eye(len(loadings)))
        return float(np.linalg.norm(loadings, 2) * np.linalg.norm(triangle, 2))

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> "LinearResults":
        """The same fit under another covariance. `cov_kwds` are as in `fit`."""
        use_t = True if use_t is None else use_t
        covariance = choose_covariance(self.fit, self.design, cov_type, cov_kwds, None, use_t)
        return replace(self, covariance=covariance)

    @stored
    def press(self) -> float:
        """The sum of squared leave-one-out prediction errors."""
        from inferreg.inference.leave_one_out import press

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
        column = self.schema.weight_column
        if weights is None and self.schema.weighted:
            if exog is None:
                weights = self.design.rows.per_row(_precision)
            elif column is not None and self.schema.formula and column in Source(exog).names:
                weights = column
        return partial(_noise, self.scale, self.schema.weighted, exog, weights, index)

    def _statistics(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic")
        own = {name: getattr(self, name) for name in names}
        return super()._statistics() | own | {"sigma": self.scale**0.5}

    def _facts(self) -> tuple[Facts, Facts]:
        left, _ = super()._facts()
        kind = "" if self.k_constant else " (uncentered)"
        right: Facts = [
            (f"R-squared{kind}", _share(self.rsquared)),
            (f"Adj. R-squared{kind}", _share(self.rsquared_adj)),
        ]
        if not isinstance(self._overall, str):
            right += [
                ("F-statistic", significant(self.fvalue)),
                ("Prob (F-statistic)", pvalue(self.f_pvalue)),
            ]
        likelihood = {"Log-Likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
        right += [(name, fixed(value, 2)) for name, value in likelihood.items()]
        return [*left, ("Residual Std. Error", significant(self.scale**0.5))], right

    def _notes(self) -> list[str]:
        reason = self._overall if isinstance(self._overall, str) else ""
        return [*super()._notes(), *filter(None, [reason])]


def _share(value: float) -> str:
    """Four decimals, or as many as show that a value is not quite 0 or 1."""
    if 0 < abs(value) < 1e-3:
        return significant(value, 2)
    return fixed(value, min(2 - math.ceil(math.log10(1 - value)), 12) if 0.999 < value < 1 else 4)


def _precision(block: Block) -> Array:
    if block.weights is None:
        return np.ones(block.n)
    return block.weights if block.counts is None else block.weights / block.counts


def _whitened_residuals(fit: LinearFit, block: Block) -> Array:
    return fit.residuals(block) * np.sqrt(_precision(block))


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
