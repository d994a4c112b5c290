"""What means and their contrasts share: rows with labels, as numbers, frames and tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from inferreg.core.response_map import ResponseMap
from inferreg.errors import FitError
from inferreg.inference import reference
from inferreg.inference.estimates import TIDY_COLUMNS, Estimates
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table

Tabulator: TypeAlias = Callable[[pd.DataFrame, str, str], Any]
"""Makes a column for `summary_col` from a tidy frame, what it measures, and any outcome."""


def shown(value: Any) -> str:
    """A variable's value, as a label has it."""
    return f"{value:.{6 if abs(value) < 1e3 else 12}g}" if isinstance(value, float) else str(value)


def equations(names: Iterable[Any], values: Iterable[Any]) -> str:
    """Some variables with their values: ``g = a, x = 2``."""
    return ", ".join(map("{} = {}".format, names, map(shown, values)))


def columns_by_outcome(
    tabulate: Tabulator, tidy: pd.DataFrame, heading: str, outcomes: Any
) -> Iterator[Any]:
    """A table's columns, from a tidy frame that has the rows of one outcome after another."""
    parts = [""] if outcomes is None else list(map(str, outcomes))
    for part, rows in zip(parts, np.arange(len(tidy)).reshape(len(parts), -1), strict=True):
        yield tabulate(tidy.iloc[rows].reset_index(drop=True), heading, part)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelledEstimates(Displayable):
    """Estimates that are tested on one scale, and may be reported on another.

    Attributes
    ----------
    labels
        A frame with a row for each estimate, which says what it is.
    outcomes
        The outcomes, if there are several. They are then the first column of `labels`.
    linked, link
        The estimates on the scale where their intervals are symmetric, and the way back.
    heading
        What one of them is called.
    refusal
        Why some have no standard errors, if that is so.
    """

    labels: pd.DataFrame
    outcomes: pd.Index | None
    linked: Estimates
    link: ResponseMap
    heading: str
    refusal: str
    tabulate: Tabulator

    _tested: ClassVar[bool] = True

    @property
    def names(self) -> list[str]:
        """A name for each estimate, apart from its outcome."""
        return list(self.linked.names)

    @cached_property
    def effect(self) -> Array:
        """The estimates; NaN for one that is not estimable."""
        return self.link.from_link(self.linked.effect)

    @property
    def sd(self) -> Array:
        """Their standard errors."""
        self._check()
        return self._sd

    @property
    def df_denom(self) -> Array | float:
        """Degrees of freedom, for all or for each; infinite for the normal distribution."""
        return self.linked.df_denom

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Confidence intervals. Those of contrasts hold together, unless they are unadjusted.

        Parameters
        ----------
        alpha
            One less their level.

        Returns
        -------
        A row of lower and upper limits for each estimate.
        """
        self._check()
        return self._limits(alpha)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates as a frame.

        Parameters
        ----------
        alpha
            One less the intervals' level.

        Returns
        -------
        A row for each: its `labels`, `estimate`, `std_error`, any `statistic` and `p_value`,
        `conf_low`, `conf_high` and `df`.
        """
        numbers = pd.DataFrame(self._numbers(alpha), columns=TIDY_COLUMNS).assign(df=self.df_denom)
        untested = [] if self._tested else ["statistic", "p_value"]
        return pd.concat([self.labels, numbers.drop(columns=untested)], axis=1)

    def summary(self, alpha: float = 0.05) -> Report:
        """The table, with notes that say what was averaged over.

        Parameters
        ----------
        alpha
            One less the intervals' level.

        Returns
        -------
        The report.
        """
        table = self.linked.table_of(self._numbers(alpha), alpha, self.heading)
        kept = [j for j in range(1, len(table.header)) if self._tested or j not in (3, 4)]
        labels = [self.labels.columns, *self.labels.astype(object).to_numpy()]
        header, *rows = (
            [*(list(map(shown, own)) or [""]), *(row[j] for j in kept)]
            for own, row in zip(labels, [table.header, *table.rows], strict=True)
        )
        notes = filter(None, [*self.linked.notes, self.refusal])
        return Report(self.linked.title, [Table(rows, header)], list(notes))

    def _check(self) -> None:
        if self.refusal:
            raise FitError(self.refusal)

    @property
    def _sd(self) -> Array:
        return self.linked.sd * np.abs(self.link.from_link_slope(self.linked.effect))

    def _critical(self, alpha: float) -> Array | float:
        return reference.critical(alpha, self.df_denom)

    def _tests(self) -> tuple[Array, Array]:
        """The statistics and their p-values."""
        return (np.full(len(self.effect), np.nan),) * 2

    def _limits(self, alpha: float) -> Array:
        margin = self._critical(alpha) * self.linked.sd
        ends = [self.link.from_link(self.linked.effect + side * margin) for side in (-1, 1)]
        return np.column_stack([np.minimum(*ends), np.maximum(*ends)])

    def _numbers(self, alpha: float) -> Array:
        return np.column_stack([self.effect, self._sd, *self._tests(), self._limits(alpha)])

    def _table_columns(self, alpha: float) -> Iterator[Any]:
        self._check()
        tidy = pd.DataFrame(self._numbers(alpha), columns=TIDY_COLUMNS)
        tidy.insert(0, "term", self.names)
        return columns_by_outcome(self.tabulate, tidy, self.heading, self.outcomes)
