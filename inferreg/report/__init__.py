"""One table model, and its text, LaTeX, HTML and Markdown renderers. Nothing here sees a model."""

from inferreg.report.display import Displayable, Report, Table
from inferreg.report.grid import Passage
from inferreg.report.numbers import Interval, Number, fixed, integer, pvalue, significant
from inferreg.report.tex import Latex, joined

__all__ = [
    "Displayable",
    "Interval",
    "Latex",
    "Number",
    "Passage",
    "Report",
    "Table",
    "fixed",
    "integer",
    "joined",
    "pvalue",
    "significant",
]
