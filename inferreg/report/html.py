"""HTML that needs no style sheet, and takes its colours from the page around it."""

from collections.abc import Iterable, Sequence
from html import escape

from inferreg.report.grid import Grid, Page, Passage, runs
from inferreg.report.numbers import Aligned, Number

_RULE = "1px solid currentColor"
_TABLE = (
    "border-collapse:collapse;width:100%;margin:0 0 .6em;font-variant-numeric:tabular-nums;"
    f"border-top:{_RULE};border-bottom:{_RULE}"
)
_BOUND = (
    '<span style="display:inline-block">'
    """<span style="display:list-item;list-style:'&lt;' inside">{}</span></span>"""
)
"""A number after a "<" that is drawn but is not text, so that programs read its column as numbers."""


def render(page: Page) -> str:
    parts = ['<div class="inferreg" style="display:inline-block">']
    if page.title:
        style = "text-align:center;font-weight:bold;margin-bottom:.4em"
        parts.append(f'<div style="{style}">{_text(page.title)}</div>')
    parts += map(_table, page.tables)
    parts += map(_passage, page.passages)
    # A note wraps to the tables' width instead of stretching them.
    style = "font-size:.9em;width:0;min-width:100%"
    parts += [f'<div style="{style}">{_text(note)}</div>' for note in page.notes]
    return "\n".join([*parts, "</div>"])


def _passage(passage: Passage) -> str:
    items = "".join(
        f'<div style="margin-left:1.2em"><i>{_text(label)}:</i> {_text(text)}</div>'
        for label, text in passage.items
    )
    style = "width:46em;max-width:100%;margin-bottom:.6em;text-align:left"
    return f'<div style="{style}"><b>{_text(passage.heading)}</b>{items}</div>'


def _table(grid: Grid) -> str:
    styles = [
        f"text-align:{side};white-space:nowrap;padding:.15em {3 if side == 'center' else 1}ch"
        + (";padding-left:4ch" if grid.paired and j == 2 else "")
        for j, side in enumerate(grid.sides())
    ]

    def line(tag: str, cells: Iterable[Aligned], style: str = "") -> str:
        inner = "".join(_cell(tag, *pair) for pair in zip(cells, styles, strict=True))
        return f'<tr style="{style}">{inner}</tr>' if style else f"<tr>{inner}</tr>"

    parts = [f'<table style="{_TABLE}">']
    if grid.title:
        parts.append(f'<caption style="text-align:left">{_text(grid.title)}</caption>')
    if grid.header:
        header = line("th", map(Aligned, grid.header), f"border-bottom:{_RULE}")
        parts.append(f"<thead>{''.join(map(_spans, grid.spans))}{header}</thead>")
    parts.append("<tbody>")
    for i, row in enumerate(grid.aligned()):
        parts.append(line("td", row, f"border-top:{_RULE}" if i in grid.rules else ""))
    return "\n".join([*parts, "</tbody>", "</table>"])


def _spans(labels: Sequence[str]) -> str:
    style = f"text-align:center;border-bottom:{_RULE}"
    cells = (
        f'<th colspan="{size}" style="{style if label else ""}">{_text(label)}</th>'
        for label, _, size in runs(labels)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _cell(tag: str, cell: Aligned, style: str) -> str:
    # A digit is 1ch wide, and a point about half that.
    width = len(cell.decimals + cell.widest) - cell.decimals.count(".") / 2
    box = f'<span style="display:inline-block;text-align:left;width:{width:g}ch">'
    blank = f"{box}{_text(cell.suffix)}</span>" if width or cell.suffix else ""
    body = _text(cell.body)
    if isinstance(cell.body, Number) and cell.body.startswith("<"):
        body = _BOUND.format(cell.body[1:])
    return f'<{tag} style="{style}">{body}{blank}</{tag}>'


def _text(text: str) -> str:
    # Notebooks would typeset text between two dollar signs in one element as mathematics.
    return escape(text).replace("$", "<span>$</span>")
