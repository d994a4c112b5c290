"""All that a renderer may know."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from inferreg.report.numbers import Aligned, Number, aligned, missing_tails, overhanging


@dataclass(frozen=True, repr=False)
class Grid:
    """Rows of cells. A cell is a `Number`, an `Interval`, `Latex`, or text that each renderer escapes.

    Attributes
    ----------
    rows
        The body. The first cell of a row is its label.
    header
        Column headings, if any.
    title
        A line above the table.
    rules
        Positions of the rows that have a rule above them.
    paired
        The columns are pairs of a name and a value, so numbers are not aligned on the point.
    centred
        The columns after the first are centred, as a journal sets models side by side.
    spans
        Rows of headings above the `header`. Equal neighbours are one heading over their columns.
    """

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    title: str = ""
    rules: tuple[int, ...] = ()
    paired: bool = False
    centred: bool = False
    spans: Sequence[Sequence[str]] = ()

    @property
    def lines(self) -> list[Sequence[str]]:
        """The header, if any, and the rows."""
        return [row for row in (self.header, *self.rows) if row]

    @property
    def n_columns(self) -> int:
        return len(self.header or (self.rows[0] if self.rows else ()))

    def sides(self) -> list[str]:
        """How each column is set: "left", "right" or "center"."""

        def side(j: int) -> str:
            if self.paired or not j:
                return "right" if j % 2 else "left"
            if self.centred:
                return "center"
            return "right" if any(isinstance(row[j], Number) for row in self.rows) else "left"

        return [side(j) for j in range(self.n_columns)]

    def padded(self) -> list[list[tuple[str, str]]]:
        """Each cell with the text whose width, left blank after it, aligns its decimal point."""
        if self.paired:
            return [[(cell, "") for cell in row] for row in self.rows]
        columns = [
            zip(column, missing_tails(column), strict=True)
            for column in zip(*self.rows, strict=True)
        ]
        return [list(row) for row in zip(*columns, strict=True)]

    def aligned(self) -> list[Sequence[Aligned]]:
        """The same as `padded`, for proportional type."""
        if self.paired:
            return [[Aligned(cell) for cell in row] for row in self.rows]
        if self.centred:
            return [list(map(overhanging, row)) for row in self.rows]
        return list(zip(*map(aligned, zip(*self.rows, strict=True)), strict=True))


@dataclass(frozen=True, repr=False)
class Passage:
    """Prose under a heading: paragraphs, each with a label."""

    heading: str
    items: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, repr=False)
class Page:
    """Tables and passages under one title, with notes. LaTeX refers to it by its `label`."""

    title: str
    tables: Sequence[Grid]
    notes: Sequence[str] = ()
    label: str = ""
    passages: Sequence[Passage] = ()


def runs(labels: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each of a row of spanning headings, with its first column and its number of columns."""
    start = 0
    for label, same in groupby(labels):
        yield label, start, (size := len(list(same)))
        start += size


def one_line(text: str) -> str:
    """The text with line breaks and other control characters turned into spaces."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
