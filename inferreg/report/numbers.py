"""Numbers as table cells."""

import math
import re
from collections.abc import Sequence

_WHOLE_PART = re.compile(r"[^\d]*[\d,]*")


class Number(str):
    """A formatted number, with any brackets or stars. Renderers align it on the decimal point."""

    __slots__ = ()

    @property
    def tail(self) -> str:
        """All that follows the whole part."""
        return _WHOLE_PART.sub("", self, count=1)


def significant(value: float, digits: int = 4) -> Number:
    """A number to so many significant digits, in exponent form only when very large or small.

    >>> [significant(x) for x in (0.646290, 23941.53, 1.2e-9)]
    ['0.6463', '23942', '1.200e-09']
    """
    if not math.isfinite(value):
        return Number("NaN" if math.isnan(value) else value)
    if value == 0:
        return Number("0")
    exponential = f"{value:.{digits - 1}e}"
    exponent = int(exponential.partition("e")[2])
    if -4 <= exponent < max(7, digits):
        return Number(f"{value:.{max(digits - 1 - exponent, 0)}f}")
    return Number(exponential)


def fixed(value: float, decimals: int = 3) -> Number:
    """A number whose scale is known, such as a t statistic, to so many decimals."""
    return Number(f"{value:z.{decimals}f}") if abs(value) < 1e9 else significant(value)


def integer(value: float) -> Number:
    """A count or degrees of freedom; the decimals show only if there are any."""
    return Number(f"{value:,.0f}") if float(value).is_integer() else fixed(value, 2)


def pvalue(value: float) -> Number:
    """A p-value that is never rounded to zero.

    >>> [pvalue(p) for p in (0.04321, 1.7e-49, 0.0)]
    ['0.043', '1.7e-49', '<1e-300']
    """
    if value < 1e-300:
        return Number("<1e-300")
    return Number(f"{value:.1e}") if value < 0.001 else fixed(value)


def digits_for(estimate: float, error: float) -> int:
    """Significant digits that show an estimate down to the second digit of its standard error."""
    if not 0 < error < abs(estimate) < math.inf:
        return 4
    spread = math.floor(math.log10(abs(estimate))) - math.floor(math.log10(error))
    return min(max(4, spread + 2), 12)


def missing_tails(cells: Sequence[str]) -> list[str]:
    """For each cell, the end of the longest number's tail that it lacks.

    Padding right-aligned numbers by that much lines up their decimal points.
    """
    longest = max((cell.tail for cell in cells if isinstance(cell, Number)), key=len, default="")
    return [longest[len(cell.tail) :] if isinstance(cell, Number) else "" for cell in cells]
