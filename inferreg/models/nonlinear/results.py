"""The results of nonlinear least squares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Offer, Specification
from inferreg.covariance.standard import LEAST_SQUARES, Meat
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.errors import FitError, InferregError, NotApplicable, check_choice
from inferreg.formula.coding import Coding
from inferreg.inference import reference
from inferreg.inference.hypotheses.nested import Comparison, check_same_rows
from inferreg.models.linear import anova
from inferreg.models.linear.results import LinearResults
from inferreg.models.nonlinear.fit import NonlinearFit
from inferreg.models.nonlinear.refits import contains, profile
from inferreg.records import Array, record
from inferreg.results.inferential import InferentialResults
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import AIC, BIC, LLF, Statistic, TableColumn

if TYPE_CHECKING:
    from inferreg.diagnostics.influence import Influence
    from inferreg.inference.frames import ReportFrame


def _on_tangent(estimator: Meat, fit: Any, design: Design, spec: Specification) -> Covariance:
    """A curve's covariance is that of the regression of its residuals on its slopes."""
    return estimator(fit.tangent, design.viewed(methodcaller("mapped", fit.on_tangent)), spec)


_OFFER = Offer(
    {
        k: v._replace(function=partial(_on_tangent, v.function))
        for k, v in LEAST_SQUARES.estimators.items()
    },
    True,
)


@record("nonlinear-least-squares")
class NonlinearResults(InferentialResults):
    """A curve fitted by least squares. With weights, every sum of squares is weighted.

    Standard errors are those of the linear model that touches the curve at the estimate. Where
    the curve bends much within them, ``conf_int(method="profile")`` is the better interval.
    """

    fit: NonlinearFit

    @staticmethod
    def _offer(fit: NonlinearFit) -> Offer:
        return _OFFER

    @property
    def converged(self) -> bool:
        """True: a fit that does not reach a minimum raises `FitError`."""
        return True

    @property
    def df_model(self) -> float:
        """The number of parameters."""
        return self.fit.rank

    @property
    def ssr(self) -> float:
        """The residual sum of squares."""
        return self.fit.rss

    @property
    def resid_pearson(self) -> Labelled:
        """The weighted residuals, over the estimate of σ."""
        return self._per_row(partial(self.fit.residuals, kind="pearson")) / self.scale**0.5

    # What follows from normal errors does not depend on the form of the mean.
    scale_mle, llf = LinearResults.scale_mle, LinearResults.llf
    aic, bic = LinearResults.aic, LinearResults.bic

    def _intervals(self) -> dict[str, Callable[[float], Array]]:
        return {"profile": self._profile}

    def _profile(self, alpha: float) -> Array:
        self._require_classical("A profile interval", "method='wald', or bootstrap()")
        if self.fit.exact:
            return self.coefficients.estimates.conf_int(alpha)
        return profile(self.fit, self.design.rows, reference.critical(alpha, self.covariance.df))

    def _require_classical(self, job: str, remedy: str) -> None:
        if self.cov_type != "nonrobust":
            raise FitError(
                f"{job} assumes independent errors of equal variance, and would ignore the "
                f"{self.cov_type} covariance. Use {remedy}."
            )

    def compare_f_test(self, restricted: Self) -> Comparison:
        """The F test of a special case of this curve, by the extra sum of squares.

        Parameters
        ----------
        restricted
            A fit by `nls` to the same rows, with fewer parameters.

        Returns
        -------
        The test, which prints, and unpacks as the statistic, its p-value and the restrictions.
        """
        return anova.f_test(self.fit.tangent, self._restricted(restricted).tangent)

    def compare_lr_test(self, restricted: Self) -> Comparison:
        """The likelihood-ratio test of a special case of this curve, n·log(RSS₀/RSS) ~ χ²(q).

        Parameters
        ----------
        restricted
            As for `compare_f_test`.

        Returns
        -------
        The test.
        """
        return anova.likelihood_ratio_test(self.fit.tangent, self._restricted(restricted).tangent)

    def _restricted(self, other: Any) -> NonlinearFit:
        if not isinstance(other, NonlinearResults):
            raise InferregError("Compare with another fit by nls. A line is 'y ~ a + b * x'.")
        self._check_nested(other)
        if other.df_resid <= self.df_resid:
            raise FitError("Call the test on the curve with more parameters, and pass the other.")
        return other.fit

    def _check_nested(self, other: Self) -> None:
        for each in (self, other):
            each._require_classical("A comparison of curves", "f_test on the larger one")
        check_same_rows(self.design, self.fit, other.design, other.fit)
        large, small = sorted((self, other), key=lambda each: each.df_resid)
        if not contains(large.fit, large.design.rows, small.fit, small.design.rows):
            raise FitError(
                "The curves are not nested: no values were found at which the larger follows the "
                "smaller. Compare them by AIC or cross_validate."
            )
        if large.ssr > small.ssr * (1 + 1e-8):
            raise FitError(
                "The larger curve fits worse than its special case, so it is at a local minimum. "
                "Refit it from a start near the smaller's estimate."
            )

    def _compare(self, others: Sequence[Self], **options: Any) -> "ReportFrame":
        every = (self, *others)
        formulas = [each.schema.formula for each in every]
        return anova.model_table([each.fit.tangent for each in every], formulas, None, **options)

    def _anova(self, typ: int, *args: Any, **options: Any) -> NoReturn:
        raise NotApplicable(
            "A curve has parameters, not terms. Test them with t_test or f_test, or compare nested "
            "curves with anova_lm(smaller, larger)."
        )

    def wald_test_terms(self, *args: object, **options: object) -> NoReturn:
        """Does not apply: a curve has no terms."""
        self._anova(3)

    def t_test_pairwise(self, *args: object, **options: object) -> NoReturn:
        """Does not apply: use ``means(factor).contrast()``."""
        raise NotApplicable("A curve has no terms. Compare levels with means(factor).contrast().")

    def power_coefficients(self) -> NoReturn:
        """Does not apply: a curve has no terms."""
        self._anova(3)

    def get_influence(self) -> "Influence":
        """Leverage, studentised residuals, Cook's distance and DFBETAS.

        Returns
        -------
        Those of the linear model that touches the curve at the estimate.
        """
        return self._linearised().get_influence()

    def _linearised(self) -> LinearResults:
        names = self.fit.response.names
        view = methodcaller("mapped", self.fit.on_tangent)
        design = self.design.viewed(
            view, coding=Coding.of_matrix(names), shift=np.zeros(len(names))
        )
        return LinearResults(ModelData(design), self.model_name, self.fit.tangent, self.covariance)

    def diagnose(self) -> NoReturn:
        """Does not apply: its checks are of a linear predictor."""
        raise NotApplicable(
            "diagnose checks a linear predictor. For a curve, look at plots.residuals, plots.fit "
            "and get_influence(), and compare it with a larger curve."
        )

    def _on_scale(self, which: str) -> tuple[Fit, pd.Index | None]:
        """With no link, the curve is its own predictor."""
        check_choice("which", which, ("mean", "linear"))
        return self.fit, None

    _noise = observation_noise

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("sigma", "Residual Std. Error", read=lambda each: each.scale**0.5).but(
            short="Residual standard error", usual=True
        )
        yield Statistic("ssr", "Sum of Squared Residuals", short="RSS")
        yield from (LLF, AIC.but(usual=True), BIC)

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        """The parameters enter no linear predictor, yet they are this model's coefficients."""
        for each in super()._table_columns(alpha):
            yield replace(each, auxiliary=(), notes=tuple(self.fit.notes))

    def _notes(self) -> list[str]:
        curve = str(self.schema.formula or self.fit.response.variable.code)
        return [f"The curve is {' '.join(curve.split())}.", *super()._notes()]

    def _consistent(self) -> bool:
        fit, curve = self.fit, self.fit.response
        return (
            fit.lower.shape == fit.upper.shape == (curve.size,) == (fit.rank,)
            and len(curve.variable.columns) <= curve.size + len(self.schema.shift)
            and [(type(b), repr(vars(b))) for b in fit.blocks]
            == [(type(b), repr(vars(b))) for b in curve.blocks]
            and fit.rss >= 0
        )
