"""Plain text, aligned for a terminal."""

import textwrap
from collections.abc import Sequence

from inferreg.console import printable
from inferreg.report.grid import Grid, Page, Passage, one_line, runs
from inferreg.report.numbers import Number

_GAP = 2
_MIN_WIDTH = 60
_PROSE_WIDTH = 79


def render(page: Page) -> str:
    cells = [_cells(grid) for grid in page.tables]
    widths = list(map(_widths, page.tables, cells))
    natural = [sum(each) + _GAP * len(each) for each in widths]
    total = max(_PROSE_WIDTH if page.passages else _MIN_WIDTH, _width(page.title), *natural)

    lines = [" " * ((total - _width(page.title)) // 2) + _shown(page.title)] if page.title else []
    for grid, rows, each in zip(page.tables, cells, widths, strict=True):
        lines.append("=" * total)
        if grid.title:
            lines += [_shown(grid.title), "-" * total]
        lines += _lines(grid, rows, each, total)
    for i, passage in enumerate(page.passages):
        lines += ["" if i else "=" * total, *_passage(passage, total)]
    lines.append("=" * total)
    for note in page.notes:
        lines += _wrapped(note, total, "", 2)
    return "\n".join(lines)


def _shown(text: str) -> str:
    """Text as it will be printed, which is what must be measured."""
    return printable(one_line(text))


def _wrapped(text: str, total: int, first: str, indent: int) -> list[str]:
    return textwrap.wrap(
        _shown(text),
        total,
        initial_indent=first,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
    )


def _passage(passage: Passage, total: int) -> list[str]:
    lines = _wrapped(passage.heading, total, "", 3)
    indent = 5 + max((len(_shown(label)) for label, _ in passage.items), default=0)
    for label, text in passage.items:
        lines += _wrapped(text, total, f"   {_shown(label)}:".ljust(indent), indent)
    return lines


def _width(text: str) -> int:
    """Terminal cells taken: two for a Chinese character, none for a combining accent."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(_shown(text))


def _cells(grid: Grid) -> list[list[str]]:
    body = [[_shown(cell) + " " * len(pad) for cell, pad in row] for row in grid.padded()]
    if grid.centred:
        # Numbers of one width keep their points in line when they are centred.
        for j in range(1, grid.n_columns):
            numbers = [
                new for new, row in zip(body, grid.rows, strict=True) if isinstance(row[j], Number)
            ]
            width = max((len(new[j]) for new in numbers), default=0)
            for new in numbers:
                new[j] = new[j].rjust(width)
    return [[_shown(cell) for cell in grid.header], *body] if grid.header else body


def _widths(grid: Grid, rows: list[list[str]]) -> list[int]:
    """The width of each column, with its share of any heading that spans it."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for label, start, size in (run for labels in grid.spans for run in runs(labels)):
        lacking = _width(label) - sum(widths[start : start + size]) - _GAP * (size - 1)
        for j in range(start, start + size):
            widths[j] += max(-(-lacking // size), 0)
    return widths


def _spans(labels: Sequence[str], widths: list[int], gaps: list[int]) -> list[str]:
    """A row of spanning headings, and the rules under them."""
    above = under = ""
    for label, j, size in runs(labels):
        width = sum(widths[j : j + size]) + sum(gaps[j + 1 : j + size])
        spare = width - _width(label)
        above += " " * (gaps[j] + spare // 2) + _shown(label) + " " * (spare - spare // 2)
        under += " " * gaps[j] + ("-" if label else " ") * width
    return [above.rstrip(), under.rstrip()]


def _lines(grid: Grid, rows: list[list[str]], widths: list[int], total: int) -> list[str]:
    """The rows, with the spare width shared among the gaps between columns."""
    share, extra = divmod(total - sum(widths), max(len(widths) - 1, 1))
    gaps = [0] + [share + (j < extra) for j in range(len(widths) - 1)]
    if grid.paired and len(widths) == 4:
        spare = total - sum(widths) - 2 * _GAP
        gaps = [0, spare // 2, 2 * _GAP, spare - spare // 2]
    rules = {1, *(i + 1 for i in grid.rules)} if grid.header else set(grid.rules)
    sides = grid.sides()
    lines = [line for labels in grid.spans for line in _spans(labels, widths, gaps)]
    for i, row in enumerate(rows):
        if i in rules:
            lines.append("-" * total)
        line = ""
        for cell, width, gap, side in zip(row, widths, gaps, sides, strict=True):
            spare = width - _width(cell)
            before = {"left": 0, "center": spare // 2, "right": spare}[side]
            line += " " * (gap + before) + cell + " " * (spare - before)
        lines.append(line.rstrip())
    return lines
