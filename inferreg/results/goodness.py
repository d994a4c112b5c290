"""How well least squares fits: sums of squares, R², the likelihood and the overall F test."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.errors import FitError, check_fraction
from inferreg.inference import reference
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.report import fixed, pvalue, significant
from inferreg.results.base import Facts
from inferreg.results.inferential import InferentialResults


class GoodnessOfFit(InferentialResults):
    """The members of a linear model's results that follow from its sums of squares."""

    fit: LinearFit

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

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

    @property
    def _gain_from_slopes(self) -> tuple[float, float]:
        """The sum of squares that the slopes explain, and its degrees of freedom."""
        return self.ess, self.df_model

    @cached_property
    def _overall(self) -> JointTest | str:
        """The test that the model is no better than a constant, or why there is none."""
        null, (gain, size) = "every slope is zero", self._gain_from_slopes
        if self.ssr == 0:
            return "The fit is exact: with no error left, there is nothing to test."
        if not size:
            return ""
        if self.cov_type == "nonrobust":
            return JointTest("F Test", null, gain / size / self.scale, size, self.df_resid)
        try:
            return self._with_t.wald(self._slopes(), use_f=True)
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

    def _statistics(self) -> dict[str, Any]:
        names = ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic")
        own = {name: getattr(self, name) for name in names}
        return super()._statistics() | own | {"sigma": self.scale**0.5}

    def _facts(self) -> tuple[Facts, Facts]:
        left, _ = super()._facts()
        kind = "" if self.k_constant else " (uncentered)"
        right: Facts = [
            (f"R-squared{kind}", share(self.rsquared)),
            (f"Adj. R-squared{kind}", share(self.rsquared_adj)),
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


def share(value: float) -> str:
    """Four decimals, or as many as show that a value is not quite 0 or 1."""
    if 0 < abs(value) < 1e-3:
        return significant(value, 2)
    return fixed(value, min(2 - math.ceil(math.log10(1 - value)), 12) if 0.999 < value < 1 else 4)
