"""HTML that needs no style sheet, and takes its colours from the page around it."""

from html import escape

from inferreg.report.grid import Grid, Page

_RULE = "1px solid currentColor"
_TABLE = (
    "border-collapse:collapse;width:100%;margin:0 0 .6em;font-variant-numeric:tabular-nums;"
    f"border-top:{_RULE};border-bottom:{_RULE}"
)


def render(page: Page) -> str:
    parts = ['<div class="inferreg" style="display:inline-block">']
    if page.title:
        style = "text-align:center;font-weight:bold;margin-bottom:.4em"
        parts.append(f'<div style="{style}">{escape(page.title)}</div>')
    parts += map(_table, page.tables)
    # A note wraps to the tables' width instead of stretching them.
    style = "font-size:.9em;width:0;min-width:100%"
    parts += [f'<div style="{style}">{escape(note)}</div>' for note in page.notes]
    return "\n".join([*parts, "</div>"])


def _table(grid: Grid) -> str:
    right = grid.right_aligned()

    def line(tag: str, cells: list[tuple[str, str]], style: str = "") -> str:
        inner = "".join(
            _cell(tag, text, pad, flush) for (text, pad), flush in zip(cells, right, strict=True)
        )
        return f'<tr style="{style}">{inner}</tr>' if style else f"<tr>{inner}</tr>"

    parts = [f'<table style="{_TABLE}">']
    if grid.title:
        parts.append(f'<caption style="text-align:left">{escape(grid.title)}</caption>')
    if grid.header:
        header = line("th", [(text, "") for text in grid.header], f"border-bottom:{_RULE}")
        parts.append(f"<thead>{header}</thead>")
    parts.append("<tbody>")
    for i, row in enumerate(grid.padded()):
        parts.append(line("td", row, f"border-top:{_RULE}" if i in grid.rules else ""))
    return "\n".join([*parts, "</tbody>", "</table>"])


def _cell(tag: str, text: str, pad: str, right: bool) -> str:
    # A digit is 1ch wide, and punctuation about half that.
    blank = sum(1 if c.isalnum() else 0.5 for c in pad)
    side = "right" if right else "left"
    style = f"text-align:{side};white-space:nowrap;padding:.15em {1 + blank:g}ch .15em 1ch"
    # Notebooks would typeset text between two dollar signs in one element as mathematics.
    content = escape(text).replace("$", "<span>$</span>")
    return f'<{tag} style="{style}">{content}</{tag}>'
