"""A data frame that also prints as a report."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import pandas as pd

from inferreg.report import Displayable, Report, Table, integer, pvalue, significant


class ReportFrame(Displayable, pd.DataFrame):
    """A frame of unrounded numbers with a title and notes, and the four output formats.

    Anything derived from it, such as a slice, is a plain frame.
    """

    _metadata = ["_title", "_notes"]  # noqa: RUF012
    _title: str = ""
    _notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> Self:
        """The frame with a title and notes."""
        titled = cls(frame)
        titled._title, titled._notes = title, tuple(notes)
        return titled

    def summary(self) -> Report:
        """The table with its title and notes."""
        formats = {column: _format(str(column)) for column in self.columns}
        return Report(self._title, [Table.from_frame(self, formats)], self._notes)


def _format(column: str) -> Callable[[Any], str]:
    if column.startswith(("Pr", "PR", "P>", "pvalue")):
        return pvalue
    if column.startswith("reject"):
        return str
    return integer if "df" in column.lower() else significant
