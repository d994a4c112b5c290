"""An estimate, its stars, and what goes under it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inferreg.errors import InferregError
from inferreg.report import Interval, Number, fixed, pvalue, significant
from inferreg.report.numbers import digits_for

BELOW = {
    "se": "Standard errors in parentheses.",
    "t": "Test statistics in parentheses.",
    "p": "P-values in parentheses.",
    "ci": "{level:g}% confidence intervals in brackets.",
    None: "",
}
"""What can go under an estimate, and the note that says so."""


@dataclass(frozen=True)
class Style:
    """How estimates are written: their format, the levels that earn a star, and what is `below`."""

    float_format: str | None
    levels: Sequence[float]
    below: str | None

    def cells(self, row: Mapping[str, Any] | None, ratio: bool) -> tuple[str, str]:
        """The upper and lower cell for a row of a tidy frame, whose estimate may be a `ratio`."""
        if row is None:
            return "", ""
        estimate, error, p, statistic = (
            row.get(key, math.nan) for key in ("estimate", "std_error", "p_value", "statistic")
        )
        if math.isnan(estimate):
            return "aliased", ""
        stars = "*" * sum(p < level for level in self.levels)
        if ratio and math.isnan(error) and self.float_format is None:
            return Number(
                significant(estimate, digits_for(estimate, abs(estimate - 1))) + stars
            ), ""
        upper = Number(self._rounded(estimate, error) + stars)
        if self.below is None or math.isnan(p if self.below in ("t", "p") else error):
            return upper, ""
        if self.below == "ci":
            lower, higher = (self._rounded(row[key], error) for key in ("conf_low", "conf_high"))
            return upper, Interval(f"[{lower}, {higher}]")
        if self.below == "se":
            under = self._rounded(error, error) if self.float_format else _error(error)
        else:
            under = fixed(statistic, 2) if self.below == "t" else pvalue(p)
        return upper, Number(f"({under})")

    def _rounded(self, value: float, error: float) -> str:
        """By default, to the third digit of the standard error, and never to zero."""
        if self.float_format is not None:
            try:
                return re.sub(r"-(?=[0.]+$)", "", self.float_format % value)
            except (TypeError, ValueError):
                raise InferregError(
                    f"float_format must be like '%.3f', not {self.float_format!r}."
                ) from None
        under = _error(error)
        if not 0 < error < math.inf or "e" in under or not abs(value) < 1e9:
            return significant(value)
        shown = fixed(value, len(under.partition(".")[2]))
        return significant(value, 2) if value and not float(shown) else shown


def _error(error: float) -> str:
    """Three significant digits, without an exponent down to a millionth."""
    return (
        fixed(error, 2 - math.floor(math.log10(error)))
        if 1e-6 <= error < 1e-4
        else significant(error, 3)
    )
