"""One table model, and its text, LaTeX, HTML and Markdown renderers. Nothing here sees a model."""

from inferreg.report.display import Displayable, Report, Table
from inferreg.report.grid import Passage
from inferreg.report.numbers import Number, fixed, integer, pvalue, significant

__all__ = [
    "Displayable",
    "Number",
    "Passage",
    "Report",
    "Table",
    "fixed",
    "integer",
    "pvalue",
    "significant",
]
