"""A model's rows in groups, each of which gets a design of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inferreg.data.source import Source, crossed_names, length_of
from inferreg.formula.values import Labels, as_labels
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.data.design import Design


@dataclass(frozen=True, eq=False)
class Split:
    """Some groups of rows.

    Attributes
    ----------
    keys
        The groups' labels, in order.
    n_ungrouped
        How many rows have no label.
    design
        Makes the design of the group with this number.
    codes
        For rows in memory, the number of each one's group; past the last if it has none.
    """

    keys: pd.Index
    n_ungrouped: int
    design: Callable[[int], "Design"]
    codes: Array | None = None


def cells_of(source: Source, specs: dict[str, Any]) -> tuple[Array, pd.Index]:
    """Each row's number among the combinations of some columns, or −1; and their labels."""
    ways: dict[str, Labels] = {}
    for name, spec in specs.items():
        parts = {part: part for part in crossed_names(spec, source.names)} or {name: spec}
        ways |= {key: as_labels(source.per_row(each, "by")) for key, each in parts.items()}
    known = np.all([each.codes >= 0 for each in ways.values()], axis=0)
    first, *others = ways.values()
    codes = first.codes[known]
    for each in others:
        codes = as_labels(codes).codes * len(each.levels) + each.codes[known]
    cells, codes = as_labels(codes), np.full(source.n, -1)
    codes[known], examples = cells.codes, np.zeros(len(cells.levels), dtype=np.intp)
    examples[cells.codes] = np.flatnonzero(known)
    labels = [
        pd.Index(each.levels, name=name, tupleize_cols=False)[each.codes[examples]]
        for name, each in ways.items()
    ]
    return codes, pd.MultiIndex.from_arrays(labels) if others else labels[0]


def split_table(
    source: Source, specs: dict[str, Any], domains: bool, remake: Callable[..., "Design"]
) -> Split:
    """The groups of a table in memory. `remake` gives a design from a part and its positions."""
    if domains:
        codes, keys = cells_of(source, specs)
        parts = _Parts(source, codes, remake, source.within or (source, np.arange(source.n)))
    elif source.within and {*map(length_of, specs.values())} <= {None, source.within[0].n}:
        whole, picked = source.within
        outer, keys = cells_of(whole, specs)
        used = np.setdiff1d(outer[picked], -1)
        outer, keys = pd.Index(used).get_indexer(outer), keys[used]
        codes = outer[picked]
        parts = _Parts(source, codes, remake, source.within, outer)
    else:
        codes, keys = cells_of(source, specs)
        parts = _Parts(source, codes, remake)
    return Split(keys, int(np.sum(codes < 0)), parts, np.where(codes < 0, len(keys), codes))


@dataclass(frozen=True, eq=False)
class _Parts:
    """The groups of a `source`, which may be `within` a table whose other rows a formula sees.

    Given the `outer` codes of that table's rows, a group sees only its own.
    """

    source: Source
    codes: Array
    remake: Callable[..., "Design"]
    within: tuple[Source, Array] | None = None
    outer: Array | None = None

    @cached_property
    def _rows(self) -> dict[int, Array]:
        return _positions(self.codes)

    @cached_property
    def _outer_rows(self) -> dict[int, Array]:
        return {} if self.outer is None else _positions(self.outer)

    def __call__(self, number: int) -> "Design":
        rows = self._rows[number]
        part = self.source.take(rows)
        if self.within:
            whole, picked = self.within[0], self.within[1][rows]
            if (own := self._outer_rows.get(number)) is not None:
                whole, picked = whole.take(own), np.searchsorted(own, picked)
            part.within = whole, picked
        return self.remake(part, rows)


def _positions(codes: Array) -> dict[int, Array]:
    return pd.Series(codes).groupby(codes).indices
