"""Markdown with pipe tables."""

import re
from collections.abc import Sequence

from inferreg.report.grid import Grid, Page, one_line

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;"}
_RULES = {"left": ":---", "right": "---:", "center": ":---:"}
_SPECIAL = re.compile(r"[\\`*_\[\]|&<>~$]")


def render(page: Page) -> str:
    parts = [f"**{escape(page.title)}**"] if page.title else []
    for grid in page.tables:
        if grid.title:
            parts.append(f"*{escape(grid.title)}*")
        parts.append(_table(grid))
    for passage in page.passages:
        parts.append(f"**{escape(passage.heading)}**")
        if items := [f"- *{escape(label)}:* {escape(text)}" for label, text in passage.items]:
            parts.append("\n".join(items))
    return "\n\n".join([*parts, *map(escape, page.notes)])


def escape(text: str) -> str:
    """Text that Markdown shows as it is."""
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), one_line(text))


def _table(grid: Grid) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(escape, cells)) + " |"

    rule = "|" + "|".join(_RULES[side] for side in grid.sides()) + "|"
    # Markdown has one row of headings, and no cell that spans columns.
    first, *others = *grid.spans, grid.header or [""] * grid.n_columns
    return "\n".join([line(first), rule, *map(line, (*others, *grid.rows))])
