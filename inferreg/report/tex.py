"""Text and numbers as LaTeX reads them."""

import re
import unicodedata
from typing import Self

from inferreg.report.grid import one_line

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
_SCRIPTS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿ]+)|[₀-₎]+")
_BEYOND_LATIN = re.compile(r"[^\0-ſȘ-ț–—‘’“”„‚‹›…†‡•‰€]|[ĦħĸĿŀŉŦŧſ]")
_NEEDS_T1 = re.compile("[«»ÐðÞþĄąĘęĮįŲųĐđŊŋ„‚‹›]")


class Latex(str):
    r"""A label, heading or note that `as_latex` passes through, where other text is escaped.

    Parameters
    ----------
    tex
        What LaTeX is to read.
    text
        What the other formats show. By default, the same.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> table = ir.summary_col(res, rename={"parent": ir.Latex(r"$\beta_1$", "Slope")})
    >>> r"$\beta_1$" in table.as_latex(), "Slope" in table.as_text()
    (True, True)
    """

    tex: str

    def __new__(cls, tex: str, text: str | None = None) -> Self:
        latex = super().__new__(cls, tex if text is None else text)
        latex.tex = tex
        return latex

    def __str__(self) -> str:
        return self


def joined(*parts: str, by: str = "") -> str:
    """Pieces of a label as one, in which any `Latex` is still passed through."""
    text = by.join(parts)
    if any(isinstance(part, Latex) for part in parts):
        return Latex(escape(by).join(map(escape, parts)), text)
    return text


def escape(text: str) -> str:
    """Text that LaTeX prints as it is."""
    if isinstance(text, Latex):
        escaped = text.tex
    else:
        escaped = unicodedata.normalize("NFC", one_line(text)).translate(_ESCAPES)
        escaped = _SCRIPTS.sub(_script, re.sub("-(?=-)", "-{}", escaped))
    # After the \\ that ends a row, these would be read as its options.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def _script(found: re.Match[str]) -> str:
    level = unicodedata.normalize("NFKC", found[0]).replace("−", "-")
    return f"${'^' if found[1] else '_'}{{{level}}}$"


def math(number: str) -> str:
    """A formatted number or interval, for use in math mode."""
    number = re.sub(r"e([-+]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", number)
    number = re.sub(r",(?=\d)", "{,}", re.sub(r"\*+", r"{}^{\g<0>}", number)).replace("%", r"\%")
    return number.replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}").replace("<", "{<}")


def requirements(source: str) -> list[str]:
    """Comments that say what a document needs for the letters in some LaTeX."""
    foreign = set(_BEYOND_LATIN.findall(source))
    if others := sorted(each for each in foreign if not "Ѐ" <= each <= "џ"):
        return [f"% Needs LuaLaTeX or XeLaTeX, and a font that has {' '.join(others[:8])}"]
    encodings = ["T1"] * bool(_NEEDS_T1.search(source)) + ["T2A"] * bool(foreign)
    return [rf"% Needs \usepackage[{','.join(encodings)}]{{fontenc}}"] if encodings else []
