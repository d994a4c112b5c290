"""What ridge and the lasso give for a range of λ: the coefficients, and the error of each."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.data.schema import Schema
from inferreg.errors import FitError, NotApplicable
from inferreg.models.penalised.descent import Solutions
from inferreg.models.penalised.solver import Solver
from inferreg.records import Array, record
from inferreg.report import Displayable, Report, Table, canvas, significant

_SHOWN = 12


class ShrinkagePath(Displayable):
    """Penalised fits along a range of λ.

    Attributes
    ----------
    lams
        The values of λ.
    deviance
        The deviance at each, which for least squares is RSS.
    kkt_violation
        The largest miss of the optimality conditions at each, as a share of λ.
    """

    def __init__(self, name: str, schema: Schema, solver: Solver, solutions: Solutions) -> None:
        self.model_name, self._schema, self._solver = name, schema, solver
        self.lams, self._thetas, self.deviance, self.kkt_violation = solutions

    @property
    def names(self) -> list[Any]:
        """The names of the coefficients."""
        return list(self._schema.coding.names)

    @property
    def penalized(self) -> Array:
        """Whether each coefficient is penalised."""
        return self._solver.penalty.factors > 0

    @property
    def scales(self) -> Array:
        """What each coefficient is multiplied by in the penalty: its column's spread, or 1."""
        return self._solver.penalty.scales.copy()

    @cached_property
    def params(self) -> Labelled:
        """The coefficients in the data's units: a row for each λ."""
        params = self._solver.params(self._thetas)
        if not self._schema.labelled:
            return params
        return pd.DataFrame(params, pd.Index(self.lams, name="lam"), self.names, copy=False)

    @cached_property
    def bound(self) -> Array:
        """t, the size of the coefficients as the penalty measures it."""
        return self._solver.penalty.size(self._thetas)

    @cached_property
    def shrinkage(self) -> Array:
        """s = t(λ)/t(0). It is absent if the fit without a penalty is not unique."""
        try:
            full = self._solver.penalty.size(self._solver.unpenalised.theta)
        except FitError as error:
            raise NotApplicable(f"There is no shrinkage factor. {error}") from None
        return self.bound / full if full else np.ones(len(self.lams))

    @cached_property
    def df(self) -> Array:
        """The effective degrees of freedom, without the intercept."""
        intercept = self._schema.coding.constant is not None
        return self._solver.edf(self.lams, self._thetas) - intercept

    @property
    def table(self) -> pd.DataFrame:
        """The statistics of each fit: a row for each λ."""
        names = ("df", "bound", "shrinkage", "deviance", "kkt_violation")
        columns = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return pd.DataFrame(columns, pd.Index(self.lams, name="lam"))

    def summary(self) -> Report:
        """Some rows of the `table`."""
        return _abridged(f"{self.model_name} Path", self.table, [], [])


@record("lam-selection")
class Selection(Displayable):
    """How λ was chosen.

    Attributes
    ----------
    criterion, rule
        As given to `fit`.
    measure
        What `mean` is, in words.
    lams, mean
        The values of λ that were tried, in falling order, and the criterion at each.
    se, folds
        The standard error of `mean` between folds, and their number; None if there were none.
    """

    criterion: str
    rule: str
    measure: str
    lams: Array
    mean: Array
    se: Array | None = None
    folds: int | None = None

    @property
    def _best(self) -> int:
        return int(np.argmin(self.mean))

    @property
    def lam_min(self) -> float:
        """The λ with the least error."""
        return float(self.lams[self._best])

    @property
    def lam_1se(self) -> float:
        """The largest λ whose error is within one standard error of the least."""
        if self.se is None:
            raise NotApplicable("The one-standard-error rule needs folds: use criterion='cv'.")
        return float(self.lams[np.argmax(self.mean <= (self.mean + self.se)[self._best])])

    @property
    def lam(self) -> float:
        """The λ that the `rule` chose."""
        return self.lam_min if self.rule == "min" else self.lam_1se

    @property
    def method(self) -> str:
        """The criterion and the rule, in a few words."""
        return f"{self.folds}-fold CV, {self.rule}" if self.folds else self.criterion.upper()

    @property
    def table(self) -> pd.DataFrame:
        """The criterion, and any standard error: a row for each λ."""
        columns = {"mean": self.mean} | ({} if self.se is None else {"se": self.se})
        return pd.DataFrame(columns, pd.Index(self.lams, name="lam"))

    def summary(self) -> Report:
        """Some rows of the `table`, with the one chosen."""
        chosen = [self._best, int(np.argmax(self.lams == self.lam))]
        note = f"The criterion is {self.measure}. The lam chosen is {significant(self.lam)}."
        return _abridged(f"Choice of lam by {self.method}", self.table, chosen, [note])

    def _consistent(self) -> bool:
        shapes = {each.shape for each in (self.lams, self.mean, self.se) if each is not None}
        return shapes == {(self.lams.size or None,)}

    def _draw_losses(self, ax: Any) -> Any:
        ax, shown = canvas.axes(ax), self.lams > 0
        lams, mean = self.lams[shown], self.mean[shown]
        ax.set_xscale("log")
        ax.plot(lams, mean, color=canvas.BLUE)
        marks = {"Minimum": self.lam_min}
        if self.se is not None:
            se, label = self.se[shown], "± one standard error"
            ax.fill_between(
                lams, mean - se, mean + se, color=canvas.BLUE, alpha=0.2, lw=0, label=label
            )
            marks["One-standard-error rule"] = self.lam_1se
        for i, (label, lam) in enumerate(marks.items(), 1):
            if lam > 0:
                ax.axvline(lam, label=f"{label}: λ = {lam:.3g}", **canvas.style(i))
        measure = self.measure.removeprefix("the ")
        return canvas.titled(ax, "λ", measure[:1].upper() + measure[1:])


def _abridged(title: str, table: pd.DataFrame, also: list[int], notes: list[str]) -> Report:
    rows = sorted({*np.linspace(0, len(table) - 1, _SHOWN).round().astype(int).tolist(), *also})
    if len(rows) < len(table):
        notes = [*notes, f"{len(rows)} of {len(table)} values of lam are shown; .table has all."]
    return Report(title, [Table.from_frame(table.iloc[rows].rename(index=significant))], notes)
