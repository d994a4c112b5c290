"""Objects that print in all four formats."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Protocol, Self

import pandas as pd

from inferreg.console import printable, printable_markup
from inferreg.report import html, latex, markdown, text
from inferreg.report.grid import Grid, Page
from inferreg.report.numbers import Number, significant


class Summarised(Protocol):
    """Anything with a report."""

    def summary(self) -> "Report": ...


class Displayable:
    """Gives the four formats, `print` and notebook display to a class that defines `summary`."""

    def summary(self) -> "Report":
        """The tables and notes to show."""
        raise NotImplementedError

    def as_text(self: Summarised) -> str:
        """Plain text, aligned for a terminal."""
        return text.render(self.summary())

    def as_latex(self: Summarised, *, tabular: bool = False) -> str:
        """A LaTeX table, which shrinks to fit its page, or goes on over several.

        The document needs the booktabs package. A first comment names any other need.

        Parameters
        ----------
        tabular
            Give the tabular alone, without the float, caption and notes.

        Returns
        -------
        str
        """
        return latex.render(self.summary(), tabular)

    def as_html(self: Summarised) -> str:
        """An HTML fragment."""
        return printable_markup(html.render(self.summary()))

    def as_markdown(self: Summarised) -> str:
        """Markdown with pipe tables."""
        return printable_markup(markdown.render(self.summary()))

    __repr__, _repr_html_ = as_text, as_html


class Report(Page, Displayable):
    """A title, `tables` and `notes`, as text, LaTeX, HTML or Markdown."""

    def summary(self) -> Self:
        return self

    def as_csv(self) -> str:
        """The tables as comma-separated values, with numbers as they are printed."""
        return "\n".join(_csv(table) for table in self.tables)


class Table(Grid, Displayable):
    """One table of a report."""

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        formats: Mapping[str, Callable[[Any], str]] | None = None,
        *,
        title: str = "",
        blank: bool = True,
    ) -> Self:
        """A frame's rows under its index. `formats` are by column; NaN is left `blank`."""

        def cell(column: str, value: Any) -> str:
            if isinstance(value, str):
                return value
            if blank and pd.isna(value):
                return ""
            return (formats or {}).get(column, significant)(value)

        rows = [
            [str(label), *map(cell, frame.columns, values)]
            for label, *values in frame.itertuples(name=None)
        ]
        return cls(rows, [str(frame.index.name or ""), *map(str, frame.columns)], title)

    @classmethod
    def from_pairs(cls, *sides: Sequence[tuple[str, str]]) -> Self:
        """Lists of names and values, side by side."""
        rows = [
            [cell for name, value in pairs for cell in (name and name + ":", value)]
            for pairs in zip_longest(*filter(None, sides), fillvalue=("", ""))
        ]
        return cls(rows, paired=True)

    @property
    def data(self) -> list[list[str]]:
        """The header and the rows, as text."""
        return [list(map(str, row)) for row in self.lines]

    def summary(self) -> Report:
        return Report("", [self])

    def as_csv(self) -> str:
        """Comma-separated values, with numbers as they are printed."""
        return _csv(self)


def _csv(grid: Grid) -> str:
    # A p-value's bound is written as a number, so that its column is read as numbers.
    rows = [
        [cell.removeprefix("<") if isinstance(cell, Number) else cell for cell in row]
        for row in (*grid.spans, *grid.lines)
    ]
    return printable(pd.DataFrame(rows).to_csv(index=False, header=False))
