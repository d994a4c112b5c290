"""Frozen records, which are all that a saved result may hold, and the array types in them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar, dataclass_transform

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")

RECORDS: dict[str, type] = {}
"""Every record class, by the concept that names it in a saved file."""

UNSAVED = {"saved": False}
"""The metadata of a field that is left out of a file, and takes its default on loading."""

UNWRITTEN = {"saved": False, "read": True}
"""The same, for a field that is read if an older file holds it."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that compares by identity."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(concept: str) -> Callable[[type[T]], type[T]]:
    """Make a class `frozen`, and let a file hold it under the name of the concept that it is."""

    def register(cls: type[T]) -> type[T]:
        RECORDS[concept] = frozen(cls)
        return cls

    return register


class unlocked(cached_property[T]):
    """A `cached_property` without the lock that all instances share in Python 3.11."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = vars(instance)[self.func.__name__] = self.func(instance)
        return value


class stored(unlocked[T]):
    """A lazy statistic that needs the rows, and so is computed when its owner is saved."""
