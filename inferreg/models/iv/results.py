"""The results of a fit by instruments."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.core.curvature import positive_inverse
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.design import Design
from inferreg.data.instruments import Instrumentation
from inferreg.data.schema import label
from inferreg.diagnostics.findings import LEVEL, Diagnosis, Finding, in_words, p_text
from inferreg.errors import FitError, InferregError, check_choice, listing, warn
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.models.iv import validity
from inferreg.models.iv.first_stage import FirstStage
from inferreg.models.iv.joint import Joint
from inferreg.models.iv.reduced_form import ReducedForm
from inferreg.models.iv.solver import IVFit
from inferreg.models.linear.results import LinearResults
from inferreg.models.linear.squares import SumsOfSquares
from inferreg.records import Array, record, stored
from inferreg.report import Table, pvalue, significant
from inferreg.results.inferential import InferentialResults
from inferreg.results.statistics import Statistic

WEAK = 23.1
"""Montiel Olea and Pflueger's effective F, below which the bias may be a tenth of the worst."""

STRONG = 104.7
"""Lee, McCrary, Moreira and Porter's F, from which a t test keeps its level at any endogeneity."""

_STRONG_FOR_EACH = 15
"""The bias of 2SLS grows with the number of instruments, and so must that F."""


_STRENGTH = "First-stage F (eff.)"


def _classical(fit: Any, design: Design, spec: Specification) -> Covariance:
    """LIML's: σ² times the inverse of Xᵀ(I − κM)X."""
    inverse, unknown = positive_inverse(fit.information)
    factor = square_root(inverse)[0] * fit.dispersion**0.5
    return Covariance("nonrobust", factor, spec.df(fit.df_resid), unknown if unknown.size else None)


_LIML = replace(WITH_T, estimators={**WITH_T.estimators, "nonrobust": Estimator(_classical)})


@record("instrumental-variables")
class IVResults(SumsOfSquares, InferentialResults):
    """A linear model fitted by 2SLS, LIML or GMM.

    Residuals and predictions use the endogenous columns themselves, so R² can be negative. The
    first stages and the tests of the instruments use the same kind of covariance as the fit.
    """

    fit: IVFit

    @staticmethod
    def _offer(fit: IVFit) -> Offer:
        return WITH_T if fit.information is None else _LIML

    @property
    def kappa(self) -> float:
        """The k of the k-class: LIML's estimate, and otherwise 1."""
        return self.fit.kappa

    @property
    def endogenous(self) -> list[Any]:
        """The names of the endogenous columns, apart from any that are aliased."""
        return [self.names[j] for j in self._columns]

    @property
    def instruments(self) -> list[Any]:
        """The names of the excluded instruments' columns."""
        return list(self._given.coding.names[len(self.names) :])

    @property
    def _given(self) -> Instrumentation:
        assert self.schema.instrumentation is not None
        return self.schema.instrumentation

    @property
    def _columns(self) -> Array:
        columns = self._given.endogenous
        return columns[~self.fit.aliased[columns]]

    @property
    def _joint(self) -> Joint:
        projection: Any = self.fit.projection
        return projection.joint

    @property
    def _asked(self) -> Specification:
        return Specification.repeating(self.covariance)

    @cached_property
    def first_stage(self) -> dict[Any, LinearResults]:
        """For each endogenous column, its regression on the exogenous columns and the instruments."""
        stage = partial(FirstStage.of, self.design, self._given, self._joint)
        return {self.names[j]: stage(j).fit(**self._asked.keywords) for j in self._columns}

    @stored
    def _reduced_form(self) -> ReducedForm:
        return ReducedForm.of(
            self._joint, self.design, self._asked, self._columns, self.fit.centred
        )

    def weak_instruments(self) -> pd.DataFrame:
        """How strongly the excluded instruments predict each endogenous column.

        Returns
        -------
        A row for each. `F` tests them in its first stage, on `df_num` and `df_denom` degrees of
        freedom. `effective_F` is Montiel Olea and Pflueger's, which still measures the bias of 2SLS
        under a robust covariance. `conditional_F` is that of the part which the other endogenous
        columns leave, after Sanderson and Windmeijer: below 23.1, the instruments are weak.
        `partial_rsquared` is the share that they explain of what the exogenous columns do not.
        """
        form = self._reduced_form
        columns = ["F", "effective_F", "conditional_F", "partial_rsquared"]
        frame = pd.DataFrame(form.strength(), self.endogenous, columns)
        return frame.assign(df_num=form.n_instruments, df_denom=form.df)

    @property
    def first_stage_f(self) -> float:
        """The least `conditional_F` of `weak_instruments`: for one column, its effective F."""
        return float(self._reduced_form.strength()[:, 2].min())

    def anderson_rubin(self, value: float | Sequence[float] | Mapping[Any, float] = 0) -> JointTest:
        """Test the endogenous coefficients by an F test that holds however weak the instruments are.

        Parameters
        ----------
        value
            Their value under the null hypothesis: one for all, or one for each in order or by name.

        Returns
        -------
        The test that the instruments do not predict the response less those columns' effects.
        """
        names, form = self.endogenous, self._reduced_form
        if isinstance(value, Mapping | pd.Series):
            value = [value[name] for name in names] if {*value.keys()} == {*names} else []
        values = np.asarray(value, dtype=float)
        if values.shape not in ((), (len(names),)) or not np.isfinite(values).all():
            raise InferregError(f"value must be a number, or one for each of {listing(names)}.")
        values = np.broadcast_to(values, len(names))
        statistic = form.statistic(values - self.fit.params[self._columns])
        null = ", ".join(f"{name} = {each:g}" for name, each in zip(names, values, strict=True))
        return self._test("Anderson–Rubin Test", null, (statistic, form.n_instruments, form.df))

    def anderson_rubin_set(self, alpha: float = 0.05) -> dict[Any, list[tuple[float, float]]]:
        """The values of each endogenous coefficient that `anderson_rubin` does not reject.

        With several, each is tested at the most favourable values of the others.

        Parameters
        ----------
        alpha
            One less the level of the sets.

        Returns
        -------
        For each, a list of intervals. Weak instruments can give two rays or the whole line, and
        instruments that contradict each other can give none.
        """
        form, errors, found = self._reduced_form, self.coefficients.errors, {}
        for k, j in enumerate(self._columns):
            intervals = self.fit.params[j] + form.accepted(k, alpha, errors[j])
            found[self.names[j]] = [(lower, upper) for lower, upper in intervals.tolist()]
        return found

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> Labelled:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        alpha
            One less their level.
        method
            "wald" for those of the summary's table, which is the default, with a warning if the
            instruments are weak. "ar" for the least intervals that hold `anderson_rubin_set`.

        Returns
        -------
        The limits in columns 0 and 1. Under "ar" only endogenous coefficients have a row, whose
        limits may be infinite, and are NaN if the set is empty.
        """
        check_choice("method", method, (None, "wald", "ar"))
        if method == "ar":
            sets = self.anderson_rubin_set(alpha).values()
            limits = np.array([(s[0][0], s[-1][1]) if s else (np.nan, np.nan) for s in sets])
            return label(limits, None if self._index is None else self._index[self._columns])
        if method is None and self._below(WEAK):
            warn(f"{self._weakness} Use conf_int(method='ar').")
        return super().conf_int(alpha)

    def _limits(self, alpha: float, method: str) -> Array:
        limits = np.full((len(self.names), 2), np.nan)
        limits[self._columns if method == "ar" else slice(None)] = self.conf_int(alpha, method)
        return limits

    def _below(self, limit: float) -> bool:
        strength = self._if_known("first_stage_f")
        return strength is not None and strength < limit

    @property
    def _weakness(self) -> str:
        return (
            f"The instruments are weak (effective F = {significant(self.first_stage_f, 3)}, below "
            f"{WEAK}), so the estimates lean towards least squares, and Wald's intervals and tests "
            "can mislead."
        )

    def _statistic_of(self, test: Callable[..., tuple[float, ...]]) -> tuple[float, ...] | str:
        try:
            return test(self._joint, self.fit, self.design, self._asked)
        except FitError as error:
            return str(error)

    @stored
    def _overidentification(self) -> tuple[float, ...] | str:
        return self._statistic_of(validity.overidentification)

    @stored
    def _endogeneity(self) -> tuple[float, ...] | str:
        return self._statistic_of(validity.endogeneity)

    def _test(self, title: str, null: str, found: Any) -> JointTest:
        if isinstance(found, str):
            raise FitError(found)
        return replace(JointTest(title, null, *found), notes=self.covariance.notes)

    @property
    def _overid_name(self) -> str:
        return "Sargan" if self.cov_type == "nonrobust" else "Hansen"

    def overid_test(self) -> JointTest:
        """Test that the instruments agree, which takes more of them than endogenous columns.

        Returns
        -------
        Sargan's χ² test; or under any robust covariance, Hansen's J.
        """
        null = "the instruments are uncorrelated with the errors"
        return self._test(f"{self._overid_name} Test", null, self._overidentification)

    def endogeneity_test(self) -> JointTest:
        """Test whether least squares would have done, given that the instruments are valid.

        Returns
        -------
        The Wu–Hausman F test of the first stages' residuals, added to the least-squares fit.
        """
        null = f"{in_words(self.endogenous)} can be taken as exogenous"
        return self._test("Wu–Hausman Test", null, self._endogeneity)

    def diagnose(self) -> Diagnosis:
        """What is wrong with the instruments, in plain words.

        Returns
        -------
        Findings of the kinds "weak instruments" and "invalid instruments".
        """
        findings = []
        unchecked = ["Not checked: the residuals, whose checks need exogenous columns."]
        if self._below(WEAK):
            findings.append(
                Finding(
                    "weak instruments",
                    "serious" if self.first_stage_f < 10 else "moderate",
                    "The instruments are weak",
                    f"The effective F is {significant(self.first_stage_f, 3)}, below {WEAK}.",
                    "The estimates lean towards least squares, and Wald's intervals can mislead.",
                    "Report conf_int(method='ar'); with many instruments, fit(method='liml').",
                    tuple(self.endogenous),
                )
            )
        if isinstance(self._overidentification, str):
            unchecked.append(
                f"Not checked: whether the instruments agree. {self._overidentification}"
            )
        elif (chance := self.overid_test().pvalue) < LEVEL:
            findings.append(
                Finding(
                    "invalid instruments",
                    "serious",
                    "The instruments disagree",
                    f"{self._overid_name}'s test has {p_text(chance)}.",
                    "Some instrument affects the response directly, or the effect varies.",
                    "Fit with each instrument alone, and compare.",
                    tuple(self.instruments),
                )
            )
        title = f"Diagnosis of the {self.model_name} fit of {self.schema.endog_name}"
        findings.sort(key=lambda each: each.severity != "serious")
        return Diagnosis(title, findings, [], unchecked)

    @property
    def ess(self) -> float:
        """The total sum of squares less `ssr`, which can be negative."""
        return self._tss - self.ssr

    @property
    def _gain_from_slopes(self) -> tuple[float, float]:
        gain, size = super()._gain_from_slopes
        return gain if self.fit.within_tss is None else self.fit.within_tss - self.ssr, size

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("kappa", "Kappa", lambda k: significant(k, 6)).shown(
            self.model_name == "LIML"
        )
        yield Statistic("first_stage_f", _STRENGTH, short=_STRENGTH, usual=True)
        for name, title, test in (
            ("endogeneity_pvalue", "Wu–Hausman", IVResults.endogeneity_test),
            ("overid_pvalue", self._overid_name, IVResults.overid_test),
        ):
            yield Statistic(name, f"Prob ({title})", pvalue, read=_pvalue_of(test))

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        tables = super()._tables(names, alpha, exponentiate)
        if (form := self._if_known("_reduced_form")) is None:
            return tables
        header = ["First stage", "F", "Effective F", "Conditional F", "Partial R²"]
        rows = [
            [str(names[j]), *map(significant, each)]
            for j, each in zip(self._columns, form.strength().tolist(), strict=True)
        ]
        if len(rows) == 1:
            del header[3], rows[0][3]
        if self.first_stage_f < self._strong and form.testable:
            header.append(f"Anderson–Rubin {100 * (1 - alpha):g}% interval")
            for row, intervals in zip(rows, self.anderson_rubin_set(alpha).values(), strict=True):
                row.append(_as_text(intervals))
        return [*tables, Table(rows, header)]

    @property
    def _strong(self) -> float:
        return max(STRONG, _STRONG_FOR_EACH * len(self.instruments))

    def _notes(self) -> list[str]:
        notes = [
            f"Endogenous: {in_words(self.endogenous)}. Instruments: {in_words(self.instruments)}."
        ]
        if self._below(self._strong):
            doubt = (
                f"Below an effective F of {self._strong:g}, Wald's intervals may cover too seldom."
            )
            advice = " Rely on the Anderson–Rubin interval." * self._reduced_form.testable
            notes.append((self._weakness if self._below(WEAK) else doubt) + advice)
        elif math.isnan(self._if_known("first_stage_f") or 0):
            notes.append(
                "The instruments may be weak: too few rows or clusters bear on them to tell."
            )
        return [*notes, *super()._notes()]


def _pvalue_of(test: Callable[[IVResults], JointTest]) -> Callable[[Any], float | None]:
    def read(result: Any) -> float | None:
        try:
            return test(result).pvalue
        except FitError:
            return None

    return read


def _as_text(intervals: list[tuple[float, float]]) -> str:
    def one(lower: float, upper: float) -> str:
        left = "(-inf" if lower == -math.inf else f"[{significant(lower)}"
        return f"{left}, " + ("inf)" if upper == math.inf else f"{significant(upper)}]")

    return " or ".join(one(*each) for each in intervals) or "empty"
