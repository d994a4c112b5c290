"""What follows from the residuals of a linear model, however its coefficients were found."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from inferreg.arguments import Labelled
from inferreg.core.fit import EXACT
from inferreg.core.least_squares import LinearFit
from inferreg.errors import FitError
from inferreg.inference import reference
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.records import stored
from inferreg.results.absorbed import AbsorbedEffects
from inferreg.results.statistics import (
    F_PVALUE,
    FVALUE,
    RSQUARED,
    RSQUARED_ADJ,
    RSQUARED_WITHIN,
    Statistic,
)


class SumsOfSquares(AbsorbedEffects):
    """Sums of squares, R², the overall F and any absorbed effects, for results of a `LinearFit`."""

    fit: LinearFit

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
        """RSS/(n − p), which is `scale` unless that was fixed."""
        return self.fit.dispersion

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
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / (self.df_resid or math.nan)

    @property
    def rsquared_within(self) -> float:
        """1 − RSS/TSS, where TSS is what absorbed effects alone leave of the response."""
        total = self._effects and self.fit.within_tss
        return self._gain_from_slopes[0] / total if total else math.nan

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
        if self.df_resid == 0:
            return (
                "With as many coefficients as rows, the fit passes through every point. No degrees "
                "of freedom are left to estimate the error, so there are no standard errors or tests."
            )
        if self.ssr == 0:
            return EXACT
        if not size:
            return ""
        if self.cov_type == "nonrobust" and self.fit.projection.exogenous:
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
    def wresid(self) -> Labelled:
        """The residuals times the roots of their precision weights."""
        return self._per_row(partial(self.fit.residuals, kind="pearson"))

    @property
    def resid_pearson(self) -> Labelled:
        """`wresid` over the estimate of σ."""
        return self.wresid / self.scale**0.5

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("sigma", "Residual Std. Error", left=True, read=lambda res: res.scale**0.5)
        for each in (RSQUARED, RSQUARED_ADJ):
            yield each if self.k_constant else each.but(label=f"{each.label} (uncentered)")
        yield RSQUARED_WITHIN
        yield from (each.shown(not math.isnan(FVALUE.of(self) or 0)) for each in (FVALUE, F_PVALUE))

    def _notes(self) -> list[str]:
        effects = self._effects.notes(self.schema) if self.schema.absorbed else []
        if effects:
            effects[0] += " The F-statistic tests the other terms."
        reason = Statistic("_overall_test").of(self)
        return [*effects, *super()._notes(), *[reason] * (isinstance(reason, str) and reason != "")]
