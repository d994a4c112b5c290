"""What every fit by maximum likelihood has: deviances, likelihood-ratio tests and profiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.newton import Objective, Point, minimise
from inferreg.errors import FitError, check_choice
from inferreg.inference import reference
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.profile import Refit, profile_intervals
from inferreg.records import Array, record
from inferreg.report import Report, Table, fixed, pvalue, significant
from inferreg.results.base import Facts
from inferreg.results.deviance import DevianceResults


@record("likelihood-results")
class LikelihoodResults(DevianceResults):
    """A model fitted by maximum likelihood.

    Its null model keeps any offset, and has an intercept only if the model has one.
    """

    @property
    def _runs(self) -> int:
        """The number of linear predictors."""
        return len(self.fit.params) // len(self.schema.coding.names)

    @property
    def df_model(self) -> float:
        """The number of coefficients apart from intercepts."""
        return self.nobs - self.df_resid - self.k_constant * self._runs

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return self.llf - self.llr / 2

    @property
    def llr(self) -> float:
        """The likelihood-ratio χ² against the null model."""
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
        """A pseudo-R²: "cs" (Cox and Snell), "mcf" (McFadden), "nagelkerke" or "deviance"."""
        kind = {"cox": "cs", "lr": "cs", "mcfadden": "mcf"}.get(kind.lower(), kind.lower())
        check_choice("kind", kind, ("cs", "mcf", "nagelkerke", "deviance"))
        if kind == "deviance":
            return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan
        if kind == "mcf":
            if not hasattr(self, "llf"):
                raise FitError("A quasi-likelihood fit has no McFadden's R². Use kind='deviance'.")
            return 1 - self.llf / self.llnull
        gain, most = (-math.expm1(-each / self.nobs) for each in self._gains)
        return gain if kind == "cs" else gain / most if most else math.nan

    @property
    def _gains(self) -> tuple[float, float]:
        """Twice the log-likelihood that the fit gains on the null model, and that a perfect one would."""
        return self.llr, self.null_deviance / self.scale

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> Any:
        """Intervals of level 1 − `alpha` for the coefficients: columns 0 and 1 are the limits.

        With ``method="profile"`` they hold the values that a likelihood-ratio test does not
        reject. Those need not be symmetric, and cover better in small samples.
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "wald" or self.scale == 0:
            return super().conf_int(alpha)
        self._require_classical("A profile interval", "method='wald'")
        objective, critical = self._objective(), reference.critical(alpha, self.covariance.df)
        refit = self._restricted(objective)
        return self._by_name(
            profile_intervals(self.fit, self.names, objective.directions, refit, critical)
        )

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _restricted(self, objective: Any) -> Refit:
        def refit(theta: Array, free: Array) -> tuple[Array, Point]:
            return minimise(objective, theta, 30, 1e-10, free)[:2]

        return refit

    def _require_classical(self, job: str, remedy: str) -> None:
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
            raise FitError("The fit is exact: with no error left, there is nothing to test.")
        return DevianceTest.chosen(self.scale, self._scale_df, test, scale)

    @property
    def _scale_df(self) -> float | None:
        """The degrees of freedom of the dispersion, if it was estimated."""
        return None

    @property
    def _columns(self) -> Fit:
        """A fit of one linear predictor on the design."""
        return self.fit

    def _deviance_within(self, columns: Array) -> float:
        """The least deviance among some orthonormal columns, given in the basis of `_columns`."""
        raise NotImplementedError

    def _anova(self, typ: int, test: str | None = None, scale: float | None = None) -> Any:
        from inferreg.inference.hypotheses.likelihood_ratio import term_table
        from inferreg.inference.hypotheses.terms import term_hypotheses

        def within(columns: Array) -> float:
            whole = columns.shape[1] == self._columns.rank
            return self.deviance if whole else self._deviance_within(columns)

        self._check_comparable(self)
        hypotheses = term_hypotheses(self._columns, self.schema.coding, typ)
        judge = self._deviance_test(test, scale)
        return term_table(hypotheses, within, self._runs, self.nobs, typ, judge, self._test_notes())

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
        """The likelihood-ratio test of a model nested in this one: χ², its p-value and its df."""
        from inferreg.results.anova import anova_lm

        if restricted._parameters >= self._parameters:
            raise FitError("Call compare_lr_test on the larger model, and pass the smaller one.")
        row = anova_lm(restricted, self, test="Chisq").iloc[1]
        return float(row["chi2"]), float(row["Pr(>Chi)"]), float(row["df"])

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
        *,
        exponentiate: bool = False,
    ) -> Report:
        """The report. With `exponentiate` it shows odds ratios or rate ratios, exp(coef).

        The other arguments are those of every `summary`.
        """
        report = super().summary(yname, xname, title, alpha, slim)
        if not exponentiate:
            return report
        estimates = replace(self.coefficients.estimates, names=xname or self.names)
        table = _Ratios(**{k: getattr(estimates, k) for k in ("names", "effect", "sd", "df_denom")})
        ratios = table.table(alpha)
        ratios = Table(ratios.rows, ["", self._ratio_name, *ratios.header[2:]])
        return Report(report.title, [report.tables[0], ratios], report.notes)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> Any:
        """A frame with a row for each coefficient, or with `exponentiate` for each ratio."""
        frame = super().tidy(alpha)
        if exponentiate:
            _ = self._ratio_name
            frame.iloc[:, 1:] = _as_ratios(frame.iloc[:, 1:].to_numpy())
        return frame

    @property
    def _ratio_name(self) -> str:
        """What exp(coef) is; an error if it means nothing."""
        raise NotImplementedError

    def _statistics(self) -> dict[str, Any]:
        names = ["llf", "llnull", "llr", "llr_pvalue", "prsquared", "aic", "bic"]
        names += ["deviance", "null_deviance", "scale"]
        return super()._statistics() | {n: getattr(self, n) for n in names if hasattr(self, n)}

    def _facts(self) -> tuple[Facts, Facts]:
        left, _ = super()._facts()
        right: Facts = [("Pseudo R-squared", fixed(self.prsquared, 4))]
        if self.df_model and self.cov_type == "nonrobust" and self.scale and hasattr(self, "llr"):
            right += [("LR chi2", significant(self.llr)), ("LLR p-value", pvalue(self.llr_pvalue))]
        right += [
            ("Deviance", significant(self.deviance, 5)),
            ("Null Deviance", significant(self.null_deviance, 5)),
        ]
        if hasattr(self, "llf"):
            likelihood = {"Log-Likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
            right += [(name, fixed(value, 2)) for name, value in likelihood.items()]
        return left, right


def _as_ratios(numbers: Array) -> Array:
    """`Estimates.numbers` for exp(coef): the errors by the delta method, and the same tests."""
    numbers = numbers.copy()
    with np.errstate(over="ignore"):
        numbers[:, [0, 4, 5]] = np.exp(numbers[:, [0, 4, 5]])
        numbers[:, 1] *= numbers[:, 0]
    return numbers


class _Ratios(Estimates):
    def numbers(self, alpha: float) -> Array:
        return _as_ratios(super().numbers(alpha))
