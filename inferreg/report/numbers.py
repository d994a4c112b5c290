"""Numbers as table cells."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_WHOLE_PART = re.compile(r"[^\d]*[\d,]*")
_DECIMALS = re.compile(r"(\.\d*)?")


class Number(str):
    """A formatted number, with any brackets or stars. Renderers align it on the decimal point."""

    __slots__ = ()

    @property
    def tail(self) -> str:
        """All that follows the whole part."""
        return _WHOLE_PART.sub("", self, count=1)

    @property
    def suffix(self) -> str:
        """All that follows the decimals: an exponent, stars or a bracket."""
        return _DECIMALS.sub("", self.tail, count=1)


class Interval(str):
    """Two formatted limits in brackets, which have no one decimal point to align."""

    __slots__ = ()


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


def limit_headings(alpha: float) -> list[str]:
    """The headings of an interval's two limits: ``[0.025`` and ``0.975]``."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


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


class Aligned(NamedTuple):
    """A cell of a column in proportional type, where a suffix has a width of its own.

    The decimal points line up if each `body` is followed by a blank as wide as the `decimals` that
    it lacks and the column's `widest` suffix, and its own `suffix` is written over that blank.
    """

    body: str
    suffix: str = ""
    decimals: str = ""
    widest: str = ""


def aligned(cells: Sequence[str]) -> list[Aligned]:
    """The cells of a column, with what aligns those that are numbers."""
    numbers = [cell for cell in cells if isinstance(cell, Number)]
    most = max((len(cell.tail) - len(cell.suffix) for cell in numbers), default=0)
    widest = max((cell.suffix for cell in numbers), key=len, default="")
    blank = ".".ljust(most, "0")

    def one(cell: str) -> Aligned:
        if not isinstance(cell, Number):
            return Aligned(cell)
        lacking = blank[len(cell.tail) - len(cell.suffix) : most]
        return Aligned(Number(cell.removesuffix(cell.suffix)), cell.suffix, lacking, widest)

    return list(map(one, cells))


def overhanging(cell: str) -> Aligned:
    """A cell to be centred, with any stars hanging outside it."""
    if not isinstance(cell, Number):
        return Aligned(cell)
    body = cell.rstrip("*")
    return Aligned(Number(body), cell[len(body) :])
