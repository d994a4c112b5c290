"""LaTeX that fits its page, and needs only the booktabs package."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from inferreg.report.grid import Grid, Page, Passage, runs
from inferreg.report.numbers import Aligned, Interval, Number
from inferreg.report.tex import Latex, escape, math, requirements

_LABEL, _CELL = 20, 10
"""The characters in a line of a wide table's labels, and of a heading or a model's text."""

_ONE_PAGE, _EACH_PAGE = 44, 34
"""The most lines that stay in one float, and the most in each float of a longer table."""

_SAFE_WIDTH, _SAFE_HEIGHT = 62, 24
"""The characters and lines that fit any usual page in the document's own type."""

_ONE_LINE = 90
"""The widest table of models whose intervals each stay on one line."""

_ONE_BLOCK, _EACH_BLOCK = 12, 6
"""The most models that stay side by side, and the most in each block of a wider table."""

_FLOATS = 16
"""LaTeX holds only so many floats that wait for a page."""

_SHRINK = r"""\sbox0{\tablebody}% Smaller type is used only if the table would not fit the page.
\def\tablefit#1{\ifnum0\ifdim\wd0>\linewidth1\fi\ifdim\ht0>0.42\textheight1\fi>0
  #1\setlength{\tabcolsep}{0.3em}\sbox0{\tablebody}\fi}%
\tablefit\relax\tablefit\small\tablefit\footnotesize
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{0.999\linewidth}{!}{\usebox0}}\fi\fi
\tablefit\scriptsize\tablefit\tiny
\ifdim\wd0>\linewidth\typeout{Overfull table: load graphicx, and it is scaled to fit}\fi
\makebox[\linewidth]{\usebox0}\par\normalsize"""
"""Only TeX knows the page and the font. Its smallest fonts are wide, so scaling is better, if the
document has graphicx. What is still too wide shares both margins."""


class _Row(NamedTuple):
    """Rows that a page must not part, such as estimates and their errors, and their height."""

    grid: int
    source: str
    lines: int


def render(page: Page, tabular: bool = False) -> str:
    if page.passages and not page.tables:
        # Prose is not put in a float, which cannot break across pages.
        parts = [rf"\subsection*{{{escape(page.title)}}}", *map(_passage, page.passages)]
        parts += [rf"{{\small {escape(note)}\par}}" for note in page.notes]
    else:
        if not tabular:
            page = replace(page, tables=[block for grid in page.tables for block in _blocks(grid)])
        rows = [row for k, grid in enumerate(page.tables) for row in _rows(k, grid)]
        parts = _tabulars(page, rows) if tabular else list(_floats(page, _paginated(rows)))
    source = "\n\n".join(parts)
    return "\n".join([*requirements(source), source])


def _blocks(grid: Grid) -> Iterator[Grid]:
    """A table of more models than any page holds, as several with the same rows."""
    models = range(1, grid.n_columns)
    if not grid.centred or len(models) <= _ONE_BLOCK:
        yield grid
        return
    count = -(-len(models) // _EACH_BLOCK)
    for _, block in groupby(models, lambda j: (j - 1) * count // len(models)):
        cut = itemgetter(0, *block)
        rows, spans = ([*map(cut, lines)] for lines in (grid.rows, grid.spans))
        yield replace(grid, rows=rows, spans=spans, header=cut(grid.header))


def _paginated(rows: list[_Row]) -> list[list[_Row]]:
    """The rows in pages of about equal length."""
    total = sum(row.lines for row in rows)
    if total <= _ONE_PAGE:
        return [rows]
    pages: list[list[_Row]] = [[] for _ in range(-(-total // _EACH_PAGE))]
    above = 0
    for row in rows:
        pages[above * len(pages) // total].append(row)
        above += row.lines
    return list(filter(None, pages))


def _floats(page: Page, pages: list[list[_Row]]) -> Iterator[str]:
    wide = any(_width(grid) > _SAFE_WIDTH for grid in page.tables)
    for i, rows in enumerate(pages):
        lines = [r"\clearpage"] * (i % _FLOATS == 0 < i) + [r"\begin{table}[htbp]", r"\centering"]
        if i:
            number = r"\tablename~\thetable{} " * bool(page.title)
            lines.append(rf"{number}(continued)\par\smallskip")
        elif page.title:
            lines.append(rf"\caption{{{escape(page.title)}}}\smallskip")
        if page.label and not i:
            lines.append(rf"\label{{{re.sub(r'[^A-Za-z0-9:._-]', '-', page.label)}}}")
        tabulars = _tabulars(page, rows)
        if wide or sum(row.lines for row in rows) > _SAFE_HEIGHT:
            body = _stacked(tabulars, "c", "\\\\\\noalign{\\medskip}\n", "c")
            lines += [f"\\def\\tablebody{{%\n{body}}}%", _SHRINK]
        else:
            lines.append("\n\\par\\medskip\n".join(tabulars))
        if rows is pages[-1]:
            lines += map(_passage, page.passages)
            if notes := "\\par\n".join(map(escape, page.notes)):
                box = rf"\parbox{{0.9\linewidth}}{{\footnotesize\centering {notes}}}"
                lines += [r"\par\smallskip", box]
        yield "\n".join([*lines, r"\end{table}"])


def _width(grid: Grid) -> int:
    return sum(max(map(len, column)) + 3 for column in zip(*grid.lines, strict=True))


def _passage(passage: Passage) -> str:
    lines = [rf"\noindent\textbf{{{escape(passage.heading)}}}"]
    if passage.items:
        items = (rf"\item[{escape(label)}:] {escape(text)}" for label, text in passage.items)
        lines += [r"\begin{description}", *items, r"\end{description}"]
    return "\n".join(lines)


def _tabulars(page: Page, rows: list[_Row]) -> list[str]:
    return [
        _tabular(page.tables[k], "\n".join(row.source for row in own))
        for k, own in groupby(rows, lambda row: row.grid)
    ]


def _tabular(grid: Grid, body: str) -> str:
    columns = "".join(side[0] for side in grid.sides())
    if grid.paired:
        columns = columns.replace("rl", r"r@{\qquad}l")
    elif grid.centred:
        columns = f"l*{{{grid.n_columns - 1}}}{{{_centred(grid)}}}"
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    if grid.title:
        lines += [rf"\multicolumn{{{grid.n_columns}}}{{l}}{{{escape(grid.title)}}} \\", r"\midrule"]
    for labels in grid.spans:
        spans = list(runs(labels))
        lines.append(" & ".join(_spanning(grid, text, size) for text, _, size in spans) + r" \\")
        rules = (rf"\cmidrule(r){{{j + 1}-{j + size}}}" for text, j, size in spans if text)
        lines += filter(None, ["".join(rules)])
    if grid.header:
        headings = (_stacked(_wrapped(each, _CELL), "c", anchor="b") for each in grid.header)
        lines += [" & ".join(headings) + r" \\", r"\midrule"]
    body = body.removeprefix("\\midrule\n")
    return "\n".join([*lines, body, r"\bottomrule", r"\end{tabular}"])


def _centred(grid: Grid) -> str:
    """A model's column, with room after it for the stars that hang outside, unless intervals give it."""
    cells = [cell for row in grid.rows for cell in row if isinstance(cell, Number | Interval)]
    if any(isinstance(cell, Interval) for cell in cells) and _width(grid) <= _ONE_LINE:
        return "c"
    stars = max((cell[len(cell.rstrip("*")) :] for cell in cells), default="")
    return rf"c@{{\hphantom{{$^{{{stars}}}$}}\hspace{{2\tabcolsep}}}}" if stars else "c"


def _spanning(grid: Grid, text: str, size: int) -> str:
    cell = _stacked(_wrapped(text, _CELL * size), "c")
    return rf"\multicolumn{{{size}}}{{{_centred(grid)}}}{{{cell}}}" if size > 1 else cell


def _rows(k: int, grid: Grid) -> list[_Row]:
    rows = [_Row(k, "", 2 + 2 * len(grid.spans))]
    room = _LABEL if grid.n_columns > (5 if grid.centred else 7) else 2 * _LABEL
    cramped = grid.centred and _width(grid) > _ONE_LINE
    for i, cells in enumerate(grid.aligned()):
        source, lines = _line(grid, cells, room, cramped)
        source = "\\midrule\n" * (i in grid.rules) + source
        if not i or (not cells[0].body and rows[-1].lines < 8):
            last = rows.pop()
            source, lines = f"{last.source}\n{source}".lstrip("\n"), last.lines + lines
        rows.append(_Row(k, source, lines))
    return rows


def _line(grid: Grid, cells: Sequence[Aligned], room: int, cramped: bool) -> tuple[str, int]:
    """A row, and its height. Long text is wrapped, or written once if all models share it."""
    label, *others = (cell.body for cell in cells)
    first, *later = _wrapped(label, room)
    stacks = [[first, *(rf"\quad {line}" for line in later)]]
    stacks += [_cell(cell, grid.centred, cramped) for cell in cells[1:]]
    shown = [_stacked(stack, "c" if j and grid.centred else "l") for j, stack in enumerate(stacks)]
    if grid.centred and len(set(others)) == 1 and _is_prose(others[0], _CELL):
        shown[1:] = [_spanning(grid, others[0], len(others))]
        stacks[1:] = [_wrapped(others[0], _CELL * len(others))]
    return " & ".join(shown) + r" \\", max(map(len, stacks))


def _is_prose(text: str, longer_than: int) -> bool:
    return len(text) > longer_than and not isinstance(text, Number | Interval | Latex)


def _wrapped(text: str, width: int) -> list[str]:
    if not _is_prose(text, width):
        return [f"${math(text)}$" if text and isinstance(text, Number) else escape(text)]
    # An interaction may break after a colon, which the mark makes a space for a while.
    # So may a name such as NegativeBinomial, before a capital.
    marked = re.sub("(?<=[a-z])(?=[A-Z])" if text.isalpha() else "(?<=:)", "\0 ", text)
    lines = textwrap.wrap(marked, width, break_long_words=False, break_on_hyphens=False)
    return [escape(re.sub("\0 ?", "", line)) for line in lines] or [""]


def _stacked(lines: list[str], side: str, between: str = r"\\", anchor: str = "t") -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{between.join(lines)}\end{{tabular}}"


def _cell(cell: Aligned, narrow: bool, cramped: bool) -> list[str]:
    body, suffix, decimals, widest = cell
    if isinstance(body, Interval):
        return [f"${math(part)}$" for part in (body.split(" ") if cramped else [body])]
    if not isinstance(body, Number) or not body:
        return _wrapped(body, _CELL if narrow else 2 * _LABEL)
    if suffix == widest:
        shown, blank = math(body + suffix), decimals
    else:
        shown = math(body) + (rf"\rlap{{${math(suffix)}$}}" if suffix else "")
        blank = decimals + widest
    return [f"${shown}" + (rf"\phantom{{{math(blank)}}}$" if blank else "$")]
