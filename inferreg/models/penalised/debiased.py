"""Intervals and tests after a penalised fit."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.data.schema import Schema, label
from inferreg.formula.coding import Coding
from inferreg.inference.estimates import TIDY_COLUMNS, Estimates
from inferreg.records import Array, record
from inferreg.report import Displayable, Report
from inferreg.results.statistics import NOBS, TableColumn


@record("debiased")
class DebiasedResults(Displayable):
    """Coefficients with the penalty's bias removed, and their standard errors.

    Attributes
    ----------
    df
        The degrees of freedom of the tests; infinite for normal tails.
    labelled
        Whether results are pandas objects, and not arrays.
    """

    model_name: str
    names: tuple[Any, ...]
    effect: Array
    sd: Array
    df: float
    nobs: int
    labelled: bool
    notes: tuple[str, ...]

    @property
    def _estimates(self) -> Estimates:
        title = f"{self.model_name} Regression Results"
        return Estimates(self.names, self.effect, self.sd, self.df, title=title, notes=self.notes)

    def _by_name(self, values: Array) -> Any:
        return label(values.copy(), list(self.names) if self.labelled else None)

    @property
    def params(self) -> Labelled:
        """The debiased coefficients. They are not sparse: predict with the penalised fit."""
        return self._by_name(self.effect)

    @property
    def bse(self) -> Labelled:
        """Their standard errors."""
        return self._by_name(self.sd)

    @property
    def tvalues(self) -> Labelled:
        """Each coefficient over its standard error."""
        return self._by_name(self._estimates.tvalue)

    @property
    def pvalues(self) -> Labelled:
        """Two-sided p-values for each coefficient being zero, not adjusted for their number."""
        return self._by_name(self._estimates.pvalues)

    def conf_int(self, alpha: float = 0.05) -> Labelled:
        """Intervals of level 1 − `alpha`.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The lower and upper limits, as columns 0 and 1.
        """
        return self._by_name(self._estimates.conf_int(alpha))

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A frame with a row for each coefficient.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The estimates with their standard errors, tests and intervals, where those exist.
        """
        numbers = dict(zip(TIDY_COLUMNS, self._estimates.numbers(alpha).T, strict=True))
        return pd.DataFrame({"term": list(self.names), **numbers})

    def summary(self, alpha: float = 0.05) -> Report:
        """The table of estimates, standard errors, tests and intervals.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        return self._estimates.summary(alpha)

    def _consistent(self) -> bool:
        return self.effect.shape == self.sd.shape == (len(self.names),)

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        schema = Schema(None, "", Coding.of_matrix(self.names), np.zeros(0))
        yield TableColumn(
            self, self.model_name, schema, self.tidy(alpha), (NOBS,), errors="debiased"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to a file that `inferreg.load` opens.

        Parameters
        ----------
        path
            The file to write.
        """
        from inferreg.storage.archive import save

        save(self, path)
