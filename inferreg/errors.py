"""The package's errors and warnings, and the wording that their messages share."""

import difflib
import math
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Integral
from types import FrameType
from typing import SupportsFloat

from inferreg.console import printable

_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


class InferregError(ValueError):
    """A formula, the data or a fit cannot give a right answer."""

    def __str__(self) -> str:
        return printable(super().__str__())


class FormulaError(InferregError):
    """A formula or hypothesis is malformed, or does not say what was meant."""


class DataError(InferregError):
    """The data cannot be used as they are."""


class NoRows(DataError):
    """This needs the rows, and the result was loaded from a file."""


class FitError(InferregError):
    """The estimate or test asked for does not exist, or was not found."""


class NotApplicable(FitError, AttributeError):
    """This result has no such member. As an `AttributeError`, it makes `hasattr` false."""


class InferregWarning(UserWarning):
    """The answer is right, but perhaps not for the question that was meant."""


def user_frame() -> tuple[FrameType, int]:
    """The nearest calling frame outside this package, and how many calls up it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("inferreg.", "functools", "contextlib")
    ):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Issue an `InferregWarning` that points at the user's own line."""
    if (withheld := _withheld.get()) is not None:
        withheld.append(message)
    else:
        message = printable(printable(message), sys.stderr)
        warnings.warn(message, InferregWarning, stacklevel=user_frame()[1] + 1)


@contextmanager
def silenced() -> Iterator[list[str]]:
    """List what `warn` is given by this thread, and show none. Filters are the whole process's."""
    messages: list[str] = []
    token = _withheld.set(messages)
    try:
        yield messages
    finally:
        _withheld.reset(token)


def is_silenced() -> bool:
    """Whether a caller is listing this thread's warnings, and would miss any that came later."""
    return _withheld.get() is not None


def listing(items: Collection[object], limit: int = 5) -> str:
    """The first few items, quoted, and how many more there are."""
    shown = ", ".join(
        repr(str(item)[:60]) if isinstance(item, str) else str(item)
        for item in islice(items, limit)
    )
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def count(number: SupportsFloat, noun: str) -> str:
    """A number and its noun: ``1 row``, ``1,200 rows``."""
    return f"{float(number):,.0f} {noun}{'' if number == 1 else 's'}"


def nearest(name: str, candidates: Iterable[object]) -> str | None:
    """The candidate most likely meant by `name`, ignoring case, spaces and punctuation."""

    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text)).casefold()

    known = {plain(str(candidate)): str(candidate) for candidate in candidates}
    close = difflib.get_close_matches(plain(name), known, n=1)
    return known[close[0]] if close else None


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option's value unless it is one of `choices`."""
    if value not in list(choices):
        raise InferregError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.")


def check_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse an option's value unless it is a whole number in a range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least:,} to {most:,.0f}"
        raise InferregError(f"{name} must be a whole number {bounds}, not {value!r}.")


def check_fraction(name: str, value: float) -> None:
    """Refuse a probability that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InferregError(f"{name} must lie strictly between 0 and 1, such as 0.05; got {value}.")
