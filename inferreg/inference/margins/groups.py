"""The rows of a fit, split by their own values of some columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import add
from inferreg.data.source import Source
from inferreg.errors import DataError, listing
from inferreg.formula.values import as_labels

T = TypeVar("T")

Key = tuple[Any, ...]
"""A group's value of each column."""


def merged_levels(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    """The levels of two parts of the rows: in their own order if they agree, and else sorted."""
    return tuple(first if list(first) == list(second) else sorted({*first, *second}))


@dataclass(frozen=True, eq=False)
class _Groups(Generic[T]):
    """What was `found` for each group of some rows, and the order of each column's `levels`."""

    found: dict[Key, T]
    levels: tuple[tuple[Any, ...], ...]

    def __add__(self, other: "_Groups[T]") -> "_Groups[T]":
        both = {k: add(v, other.found[k]) for k, v in self.found.items() if k in other.found}
        levels = tuple(map(merged_levels, self.levels, other.levels))
        return _Groups(self.found | other.found | both, levels)


def by_group(
    design: Design, by: Sequence[Any], function: Callable[[Key, Block, Source], T], job: str
) -> dict[Key, T]:
    """Add up what `function` gives for each group's rows. Rows with no group are left out."""
    groups = design.reduce_with_frame(partial(_each, by, function), job, by)
    if not groups.found:
        raise DataError(f"No row of the fit has a value of {listing(by)}. Choose another column.")
    ranks = [{level: i for i, level in enumerate(levels)} for levels in groups.levels]
    order = sorted(groups.found, key=lambda key: list(map(dict.get, ranks, key)))
    return {key: groups.found[key] for key in order}


def _each(
    by: Sequence[Any], function: Callable[[Key, Block, Source], T], block: Block, source: Source
) -> _Groups[T]:
    if not by:
        return _Groups({(): function((), block, source)}, ())
    labels = [as_labels(source.column(name)) for name in by]
    found = {}
    for codes, rows in _runs(np.array([each.codes for each in labels])):
        key = tuple(each.levels[code] for each, code in zip(labels, codes, strict=True))
        found[key] = function(key, block.take(rows), source.take(rows))
    return _Groups(found, tuple(each.levels for each in labels))


def _runs(codes: Any) -> Iterator[tuple[Any, Any]]:
    """Each combination of codes, of which none is missing, and the positions that have it."""
    order = np.lexsort(codes)
    for rows in np.split(order, np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1):
        if (codes[:, rows[0]] >= 0).all():
            yield codes[:, rows[0]], rows
