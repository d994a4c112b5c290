"""Frozen records, which are all that a saved result may hold, and the array types in them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar, dataclass_transform

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")

RECORDS: dict[str, type] = {}
"""Every record class, by the tag that names it in a saved file."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(tag: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that can be saved.

    The tag and the field names are part of the file format: changing one needs a migration.
    A field declared with ``metadata=UNSAVED`` is left out, and takes its default on loading.
    """

    def register(cls: type[T]) -> type[T]:
        RECORDS[tag] = dataclass(frozen=True, eq=False, repr=False)(cls)
        return cls

    return register


UNSAVED = {"saved": False}


class unlocked(cached_property[T]):
    """A `cached_property` without the lock that all instances share in Python 3.11."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = vars(instance)[self.func.__name__] = self.func(instance)
        return value


class stored(unlocked[T]):
    """A lazy statistic of a record that needs the rows, and so is computed when it is saved."""
