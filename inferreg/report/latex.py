"""LaTeX that needs only the booktabs package."""

import re
import unicodedata

from inferreg.report.grid import Equation, Grid, Page, Passage, one_line
from inferreg.report.numbers import Aligned, Number

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_MATH = {
    **{
        chr(0x3B1 + i): "o" if name == "o" else "\\" + name for i, name in enumerate(_GREEK.split())
    },
    **{
        chr(0x391 + i): "\\" + name.title()
        for i, name in enumerate(_GREEK.split())
        if chr(0x391 + i) in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
    **{digit: f"^{i}" for i, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{digit: f"_{i}" for i, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "<": "<",
    ">": ">",
    "|": "|",
    "~": r"\sim",
    "−": "-",
    "µ": r"\mu",
    "×": r"\times",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "±": r"\pm",
    "∞": r"\infty",
    "√": r"\surd",
    "→": r"\rightarrow",
    "·": r"\cdot",
    "′": "'",
}
_ESCAPES = str.maketrans(
    {
        **{symbol: f"${command}$" for symbol, command in _MATH.items()},
        **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        '"': r"\texttt{\char34}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
    }
)


def render(page: Page) -> str:
    if page.passages and not page.tables:
        # Prose is not put in a float, which cannot break across pages.
        parts = [rf"\subsection*{{{escape(page.title)}}}", *map(_passage, page.passages)]
        return "\n\n".join(parts + [rf"{{\small {escape(note)}\par}}" for note in page.notes])
    lines = [r"\begin{table}[htbp]", r"\centering"]
    if page.title:
        lines.append(rf"\caption{{{escape(page.title)}}}\smallskip")
    if page.label:
        lines.append(rf"\label{{{re.sub(r'[^A-Za-z0-9:._-]', '-', page.label)}}}")
    if any(grid.centred for grid in page.tables):
        # Room for the stars that hang outside their columns.
        lines.append(r"\setlength{\tabcolsep}{9pt}")
    lines.append("\n\\par\\medskip\n".join(map(_tabular, page.tables)))
    lines += map(_passage, page.passages)
    if page.notes:
        notes = "\\par\n".join(map(escape, page.notes))
        lines += [
            r"\par\smallskip",
            rf"\parbox{{0.9\linewidth}}{{\footnotesize\centering {notes}}}",
        ]
    return "\n".join([*lines, r"\end{table}"])


def escape(text: str) -> str:
    """Text that LaTeX prints as it is."""
    escaped = unicodedata.normalize("NFC", one_line(text)).translate(_ESCAPES)
    escaped = re.sub("-(?=-)", "-{}", escaped)
    # After the \\ that ends a row, these would be read as its options.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def math(number: str) -> str:
    """A formatted number, for use in math mode."""
    number = re.sub(r"e([-+]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", number)
    number = re.sub(r"\*+", r"{}^{\g<0>}", number).replace(",", "{,}").replace("%", r"\%")
    return number.replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}").replace("<", "{<}")


def _passage(passage: Passage) -> str:
    lines = [rf"\noindent\textbf{{{escape(passage.heading)}}}"]
    if passage.items:
        items = (rf"\item[{escape(label)}:] {escape(text)}" for label, text in passage.items)
        lines += [r"\begin{description}", *items, r"\end{description}"]
    return "\n".join(lines)


def _tabular(grid: Grid) -> str:
    columns = "".join(side[0] for side in grid.sides())
    spaced = columns.replace("rl", r"r@{\qquad}l") if grid.paired else columns
    lines = [rf"\begin{{tabular}}{{{spaced}}}", r"\toprule"]
    if grid.title:
        lines += [rf"\multicolumn{{{len(columns)}}}{{l}}{{{escape(grid.title)}}} \\", r"\midrule"]
    if grid.header:
        lines += [" & ".join(map(escape, grid.header)) + r" \\", r"\midrule"]
    for i, row in enumerate(grid.aligned()):
        if i in grid.rules:
            lines.append(r"\midrule")
        lines.append(" & ".join(map(_cell, row)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _cell(cell: Aligned) -> str:
    body, suffix, decimals, widest = cell
    if isinstance(body, Equation):
        return f"${body.tex}$"
    if not isinstance(body, Number) or not body:
        return escape(body)
    if suffix == widest:
        shown, blank = math(body + suffix), decimals
    else:
        shown = math(body) + (rf"\rlap{{${math(suffix)}$}}" if suffix else "")
        blank = decimals + widest
    return f"${shown}" + (rf"\phantom{{{math(blank)}}}$" if blank else "$")
