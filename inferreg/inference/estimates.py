"""Estimates with standard errors, and the one table that shows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from inferreg.inference import reference
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, pvalue, significant
from inferreg.report.numbers import digits_for, limit_headings

TIDY_COLUMNS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
"""What a tidy frame calls the columns of `Estimates.numbers`."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Displayable):
    """Estimated quantities, each with a t or z test of its null value.

    Attributes
    ----------
    names, effect, sd
        What was estimated, the estimates and their standard errors.
    df_denom
        Degrees of freedom, for all or for each; infinite for the normal distribution.
    null
        The value of each under its null hypothesis.
    intervals, tails
        Give the intervals at an `alpha`, and the p-values, if they are not Wald's.
    """

    names: Sequence[Any]
    effect: Array
    sd: Array
    df_denom: Array | float
    null: Array | float = 0.0
    title: str = ""
    notes: tuple[str, ...] = ()
    intervals: Callable[[float], Any] | None = field(default=None, kw_only=True)
    tails: Callable[[], Array] | None = field(default=None, kw_only=True)

    @property
    def use_t(self) -> bool:
        """Whether the reference distribution is Student's t."""
        return not np.all(np.isinf(self.df_denom))

    @cached_property
    def tvalue(self) -> Array:
        """(effect − null) / sd; NaN where there is no spread to test against."""
        return (self.effect - self.null) / np.where(self.sd > 0, self.sd, np.nan)

    @property
    def statistic(self) -> Array:
        """The same as `tvalue`."""
        return self.tvalue

    @property
    def pvalue(self) -> Array | float:
        """Two-sided p-values; a number if there is one test."""
        return self.pvalues.squeeze()[()]

    @cached_property
    def pvalues(self) -> Array:
        """Two-sided p-values, always as a vector."""
        return self.tails() if self.tails else reference.two_sided(self.tvalue, self.df_denom)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Intervals of level 1 − `alpha`: a row of lower and upper limits for each estimate.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        An array of two columns.
        """
        if self.intervals:
            return np.asarray(self.intervals(alpha))
        margin = reference.critical(alpha, self.df_denom) * self.sd
        return np.column_stack([self.effect - margin, self.effect + margin])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table as a frame.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The table.
        """
        letter = "t" if self.use_t else "z"
        columns = ["coef", "std err", letter, f"P>|{letter}|", "Conf. Int. Low", "Conf. Int. Upp."]
        return pd.DataFrame(self.numbers(alpha), list(self.names), columns)

    def numbers(self, alpha: float) -> Array:
        """A row for each estimate: itself, its standard error, statistic, p-value and interval.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        An array of six columns.
        """
        return np.column_stack(
            [self.effect, self.sd, self.tvalue, self.pvalues, self.conf_int(alpha)]
        )

    def header(self, alpha: float) -> list[str]:
        """Headings for `numbers`.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A heading for each column.
        """
        letter = "t" if self.use_t else "z"
        return ["coef", "std err", letter, f"P>|{letter}|", *limit_headings(alpha)]

    def table(self, alpha: float = 0.05, ratio: str = "") -> Table:
        """The table of estimates, standard errors, tests and intervals.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        ratio
            What exp(effect) is called, such as "odds ratio", to show that.

        Returns
        -------
        The table, without title or notes.
        """
        numbers = self.numbers(alpha)
        return self.table_of(as_ratios(numbers) if ratio else numbers, alpha, ratio)

    def table_of(self, every: Array, alpha: float, heading: str = "") -> Table:
        """The table of other `numbers` for these estimates, which may have another heading.

        Parameters
        ----------
        every
            The numbers, in the order of `numbers`.
        alpha
            One less the level of the intervals.
        heading
            That of the first column, if not the usual one.

        Returns
        -------
        The table, without title or notes.
        """
        rows, header = [], ["", *self.header(alpha)]
        header[1] = heading or header[1]
        for name, numbers in zip(self.names, every.tolist(), strict=True):
            effect, sd, statistic, p, lower, upper = numbers
            shown = [significant(value, digits_for(value, sd)) for value in (effect, lower, upper)]
            rows.append(
                [str(name), shown[0], significant(sd), fixed(statistic), pvalue(p), *shown[1:]]
            )
        if not np.ndim(self.df_denom):
            return Table(rows, header)
        for row, df, sd in zip(rows, np.asarray(self.df_denom), self.sd, strict=True):
            row.append(fixed(df if sd > 0 else np.nan, 1))
        return Table(rows, [*header, "df"])

    def noting(self, *notes: str) -> Self:
        """The same with more notes, of which empty ones are left out.

        Parameters
        ----------
        *notes
            The sentences to add.

        Returns
        -------
        A copy.
        """
        return replace(self, notes=(*self.notes, *filter(None, notes)))

    def summary(self, alpha: float = 0.05) -> Report:
        """The table with its title and notes.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        return Report(self.title, [self.table(alpha)], self.notes)


def as_ratios(numbers: Array) -> Array:
    """`Estimates.numbers`, or its first column, for exp(effect): the tests stay as they are."""
    numbers = numbers.copy()
    with np.errstate(over="ignore"):
        numbers[:, 0], numbers[:, 4:] = np.exp(numbers[:, 0]), np.exp(numbers[:, 4:])
        numbers[:, 1:2] *= numbers[:, :1]
    return numbers
