"""Limits set above real use, so that a slip is refused before anything large is allocated."""

from collections.abc import Callable
from functools import cached_property, wraps
from types import FunctionType
from typing import ParamSpec, TypeVar

import numpy as np

from inferreg.errors import DataError

P = ParamSpec("P")
T = TypeVar("T")

MAX_TERMS = 25_000
MAX_COLUMNS = 50_000
MAX_LEVELS = 5_000
MAX_NESTING = 50
MAX_FACTORS_IN_TERM = 10
"""Categorical factors in one interaction: patsy looks at every subset of them."""

MAX_EFFECTS_IN_GROUP = 20
MAX_CROSSED_EFFECTS = 10_000
"""Random effects that are linked to each other, apart from those of the largest factor."""


def require_memory(numbers: float, job: str, remedy: str) -> None:
    """Refuse a job unless the system would grant room for this many float64 numbers.

    The request is never written to, so it costs neither time nor memory.
    """
    if numbers < 1e7:
        return
    try:
        np.empty(int(numbers))
    except (MemoryError, ValueError):
        raise DataError(
            f"{job} needs about {numbers * 8e-9:,.1f} GB of memory, which is not available. {remedy}"
        ) from None


def within_memory(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function refuse its job if memory runs out at a step whose size was not checked."""
    if vars(function).get("within_memory"):
        return function

    @wraps(function)
    def guarded(*args: P.args, **options: P.kwargs) -> T:
        try:
            return function(*args, **options)
        except MemoryError as error:
            raise DataError(
                f"This job needs more memory than is available. {error}{'. ' * bool(str(error))}"
                "Use fewer rows, columns or levels."
            ) from error

    vars(guarded)["within_memory"] = True
    return guarded


def keep_within_memory(cls: type) -> None:
    """Apply `within_memory` to the public methods and properties of a class and its bases."""
    for base in cls.__mro__:
        for name, member in list(vars(base).items()):
            if name.startswith("_"):
                continue
            if isinstance(member, FunctionType):
                setattr(base, name, within_memory(member))
            elif isinstance(member, cached_property):
                member.func = within_memory(member.func)
            elif isinstance(member, property) and isinstance(member.fget, FunctionType):
                setattr(base, name, member.getter(within_memory(member.fget)))
