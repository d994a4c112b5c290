"""The results of ridge, the lasso and the elastic net."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled, Names
from inferreg.data.rows import Rows
from inferreg.data.schema import label
from inferreg.data.selection import SelectedDesign, columns_of
from inferreg.errors import FitError, InferregError, NotApplicable, count, listing
from inferreg.families import Family, Gaussian
from inferreg.limits import require_memory
from inferreg.models.penalised.columns import problem_of
from inferreg.models.penalised.debias import by_inverse, by_nodewise
from inferreg.models.penalised.debiased import DebiasedResults
from inferreg.models.penalised.fit import PenalisedFit, unique_unpenalised
from inferreg.models.penalised.path import Selection
from inferreg.models.penalised.spectrum import Spectrum
from inferreg.records import Array, record, stored
from inferreg.report import Table, integer
from inferreg.results.base import Results
from inferreg.results.classifier import Classifier
from inferreg.results.statistics import (
    DEVIANCE,
    DEVIANCE_EXPLAINED,
    DF_MODEL,
    DF_RESID,
    N_DROPPED,
    NOBS,
    RSQUARED,
    Statistic,
    decimals,
)

if TYPE_CHECKING:
    from inferreg.results.inferential import InferentialResults

_MOST_WITH_ZEROS = 40


@record("penalised")
class PenalisedResults(Classifier, Results):
    """A model fitted under a penalty. Its coefficients are biased by design, and have no tests."""

    fit: PenalisedFit
    selection: Selection | None = None

    @property
    def family(self) -> Family:
        """The distribution of the response, with its link."""
        return self.fit.family

    @property
    def lam(self) -> float:
        """λ, in deviance + λ·t."""
        return self.fit.lam

    @property
    def l1_ratio(self) -> float:
        """r, the lasso's share of the penalty."""
        return self.fit.penalty.l1_ratio

    @property
    def bound(self) -> float:
        """t = Σ[(1 − r)βⱼ² + r|βⱼ|], over the penalised coefficients on the penalty's scale."""
        return float(self.fit.penalty.size(self.fit.theta))

    @property
    def _rows(self) -> Rows:
        return self.design.proportions

    @stored
    def _full_bound(self) -> float | str:
        """t without a penalty, or why there is none."""
        try:
            full = unique_unpenalised(self._rows, self.family, self.fit.penalty)
        except InferregError as error:
            return str(error)
        return float(self.fit.penalty.size(full.theta))

    @property
    def shrinkage(self) -> float:
        """s = t(λ)/t(0). It is absent if the fit without a penalty is not unique."""
        if isinstance(self._full_bound, str):
            raise NotApplicable(f"There is no shrinkage factor. {self._full_bound}")
        return self.bound / self._full_bound if self._full_bound else 1.0

    @property
    def cv(self) -> Selection:
        """The error at each λ that was tried. It is absent if λ was given."""
        if self.selection is None:
            raise NotApplicable("This fit was given its penalty. A bare fit() cross-validates.")
        return self.selection

    @property
    def kkt_violation(self) -> float:
        """The largest miss of the optimality conditions, as a share of λ."""
        return self.fit.violation

    @property
    def _in_model(self) -> Array:
        return (self.fit.theta != 0) & self.fit.penalty.shrunk | self.fit.penalty.free

    @property
    def selected(self) -> list[Any]:
        """The names of the columns that the fit uses, apart from the intercept."""
        used, constant = self._in_model, self.schema.coding.constant
        if constant is not None and np.count_nonzero(constant) == 1:
            used &= constant == 0
        return [self.names[j] for j in np.flatnonzero(used).tolist()]

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, with the intercept; `df_model` is without it."""
        return self.fit.edf

    @property
    def deviance(self) -> float:
        """The deviance, without the penalty. For a Gaussian response it is RSS."""
        return self.fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept alone, or of zero coefficients if there is none."""
        return self.fit.null_deviance

    @property
    def deviance_explained(self) -> float:
        """1 − `deviance`/`null_deviance`."""
        return 1 - self.deviance / self.null_deviance

    @property
    def ssr(self) -> float:
        """The residual sum of squares, of a Gaussian response."""
        if self.family != Gaussian():
            raise NotApplicable("Sums of squares are for a Gaussian response. See deviance.")
        return self.deviance

    @property
    def rsquared(self) -> float:
        """1 − RSS/TSS on the rows used, of a Gaussian response."""
        return 1 - self.ssr / self.null_deviance

    def debiased(self, terms: Names | None = None) -> DebiasedResults:
        """Coefficients with the penalty's bias removed, and intervals and tests for them.

        With rows enough, removing the bias gives the fit without a penalty. Otherwise each
        coefficient costs a lasso of its own, and the intervals assume that few effects are large.

        Parameters
        ----------
        terms
            The terms or columns to report; by default all. Choose them before seeing the fit.

        Returns
        -------
        The estimates, with `bse`, `pvalues` and `conf_int`.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.lasso("child ~ parent", ir.datasets.load("galton")).fit(shrinkage=0.5)
        >>> res.debiased().conf_int().loc["parent"].round(3).tolist()
        [0.566, 0.727]
        """
        if self.schema.sampled:
            raise FitError("Debiasing has no design-based standard errors. Use refit().")
        fit, coding = self.fit, self.schema.coding
        wanted = np.arange(len(self.names)) if terms is None else columns_of(coding, terms)
        if (exact := by_inverse(fit, self._rows)) is not None:
            effect, sd, df = exact[0][wanted], exact[1][wanted], exact[2]
            notes = [exact[3]]
        else:
            (effect, sd), df = by_nodewise(fit, self._rows, wanted), math.inf
            notes = [
                "Debiased by nodewise lassos. The intervals assume that few effects are large."
            ]
        if lacking := [self.names[j] for j in wanted[np.isnan(sd)].tolist()]:
            notes.append(
                f"No estimate for {listing(lacking)}. A column needs variation of its own, and "
                "with so few rows an intercept needs the other columns to be centred."
            )
        names, title = tuple(self.names[j] for j in wanted.tolist()), f"Debiased {self.model_name}"
        return DebiasedResults(
            title, names, effect, sd, df, self.nobs, self.schema.labelled, tuple(notes)
        )

    def refit(self, **options: Any) -> "InferentialResults":
        """Least squares, or the GLM, on the selected columns. Its tests ignore the selection.

        Parameters
        ----------
        **options
            Those of that model's `fit`, such as ``cov_type``.

        Returns
        -------
        That model's result.
        """
        columns, design = np.flatnonzero(self._in_model), self.design
        if not columns.size:
            raise FitError(
                "No column was selected, so there is nothing to refit. Use a smaller lam."
            )
        note = (
            f"Refitted on the columns that the {self.model_name.lower()} selected. The standard "
            "errors, intervals and p-values ignore the selection, and so overstate the evidence. "
            "For valid ones, use debiased()."
        )
        selected = SelectedDesign.of(design, columns, note)
        return self.model._without_penalty(selected).fit(**options)  # type: ignore[attr-defined]

    def _statistics(self) -> Iterator[Statistic]:
        linear, ratio = self.family == Gaussian(), self.l1_ratio
        yield Statistic.fact("Family", self.fit.response.description, left=True).shown(not linear)
        yield from (NOBS, N_DROPPED, DF_RESID.shown(False), DEVIANCE.shown(False))
        yield DF_MODEL.but(show=decimals(2 * (ratio < 1))).shown(not math.isnan(self.edf))
        selected = Statistic(
            "n_selected", "Selected", integer, True, read=lambda res: len(res.selected)
        )
        yield selected.shown(ratio)
        yield Statistic("kkt_violation", "KKT Violation", _violation, left=True)
        yield Statistic("lam", "Lambda", short="λ", usual=True)
        yield RSQUARED.but(show=decimals(4)) if linear else DEVIANCE_EXPLAINED
        if self.selection is not None:
            yield Statistic.fact("Chosen By", self.selection.method)
        yield Statistic("l1_ratio", "L1 Ratio").shown(0 < ratio < 1)
        yield from (Statistic("bound", "Bound"), Statistic("shrinkage", "Shrinkage"))

    @property
    def _shown(self) -> Array:
        return self._in_model | self.fit.aliased | (len(self.names) <= _MOST_WITH_ZEROS)

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        (every,) = super()._tables(names, alpha, exponentiate)
        return [replace(every, rows=list(compress(every.rows, self._shown)))]

    def _notes(self) -> list[str]:
        notes, chosen = [*self._event_notes(), *super()._notes()], self.selection
        if hidden := np.count_nonzero(~self._shown):
            notes.append(f"Not shown: {count(hidden, 'coefficient')} of zero.")
        if self.fit.penalty.free.sum() > self.k_constant:
            free = np.flatnonzero(self.fit.penalty.free)
            notes.append(f"Not penalised: {listing([self.names[j] for j in free.tolist()])}.")
        if chosen is not None and self.lam == chosen.lams[-1] and len(chosen.lams) > 1:
            notes.append("The lam chosen is the smallest tried. For others, pass lams= to fit.")
        return [
            *notes,
            "The penalty biases the coefficients. For intervals and tests, use debiased().",
        ]

    def _with_errors(self, job: str) -> Any:
        raise FitError(
            f"{job} needs standard errors, and residuals without the bias that a {self.model_name} "
            "fit adds on purpose. Use res.refit(), or fit the model without a penalty."
        )

    def _draw_losses(self, ax: Any) -> Any:
        return self.cv._draw_losses(ax)


@record("ridge")
class RidgeResults(PenalisedResults):
    """A ridge fit, which unlike the lasso is smooth in the response and has a covariance."""

    @stored
    def _covariance_factor(self) -> Array | None:
        """S, with SSᵀ the covariance; None if the design is too large."""
        fit = self.fit
        spectrum = Spectrum(problem_of(self._rows, fit.family), fit.penalty, fit.theta)
        if not spectrum.affordable or len(fit.theta) * min(len(fit.theta), fit.nobs) > 5e7:
            return None
        cov_factor = fit.coordinates.to_user(spectrum.cov_factor(fit.lam)) * fit.dispersion**0.5
        return np.where(fit.aliased[:, None], np.nan, cov_factor)

    def cov_params(self, column: Names | None = None) -> Labelled:
        """σ²(H + Λ)⁻¹H(H + Λ)⁻¹ for H = XᵀWX: of all coefficients, or of the terms in `column`.

        It is their spread about their own biased mean, at this λ, and so gives no valid tests.

        Parameters
        ----------
        column
            The names of some coefficients; by default all.

        Returns
        -------
        The matrix, labelled if the coefficients are.
        """
        if self._covariance_factor is None:
            raise FitError("The design is too large for ridge's covariance. Use fewer columns.")
        coding = self.schema.coding
        chosen = np.arange(len(self.names)) if column is None else columns_of(coding, column)
        require_memory(len(chosen) ** 2, "The covariance", "Choose some terms with column=.")
        index = pd.Index(self.names)[chosen] if self.schema.labelled else None
        return label(
            self._covariance_factor[chosen] @ self._covariance_factor[chosen].T, index, index
        )

    def _consistent(self) -> bool:
        factor = vars(self).get("_covariance_factor")
        return factor is None or factor.shape[:-1] == self.fit.theta.shape


def _violation(value: float) -> str:
    return "< 1e-08" if value < 1e-8 else f"{value:.0e}"
