"""The result of one F or χ² test."""

from dataclasses import dataclass

import numpy as np

from inferreg.inference import reference
from inferreg.report import Displayable, Report, Table, integer, pvalue, significant


@dataclass(frozen=True, eq=False, repr=False)
class JointTest(Displayable):
    """A test that carries its null hypothesis and its distribution.

    Attributes
    ----------
    title, null
        The test's name, and its null hypothesis in words.
    statistic, df_num, df_denom
        F(`df_num`, `df_denom`); or χ²(`df_num`) if `df_denom` is None.
    """

    title: str
    null: str
    statistic: float
    df_num: float
    df_denom: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def distribution(self) -> str:
        """ "F" or "chi2"."""
        return "chi2" if self.df_denom is None else "F"

    @property
    def df(self) -> float | tuple[float, float]:
        """The degrees of freedom: one number for χ², two for F."""
        return self.df_num if self.df_denom is None else (self.df_num, self.df_denom)

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic / self.df_num if self.df_denom is None else self.statistic

    @property
    def pvalue(self) -> float:
        """The chance of a statistic at least this large if the null hypothesis holds."""
        df_denom = np.inf if self.df_denom is None else self.df_denom
        return reference.f_tail(self.fvalue, self.df_num, df_denom)

    def summary(self) -> Report:
        """The statistic, its degrees of freedom and its p-value."""
        dfs = {"df": self.df_num}
        if self.df_denom is not None:
            dfs = {"df num": self.df_num, "df denom": self.df_denom}
        row = [significant(self.statistic), *map(integer, dfs.values()), pvalue(self.pvalue)]
        table = Table([[self.distribution, *row]], ["", "statistic", *dfs, "p-value"])
        return Report(self.title, [table], [f"Null hypothesis: {self.null}.", *self.notes])
