"""The `Rows` contract on a Dask frame."""

import functools
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.dask.graph import Partitions, map_partitions
from inferreg.data.dask.reader import BlockReader, Positions, blocks, data_changed
from inferreg.data.moments import Moments, moments
from inferreg.data.rows import SHIFT_ROWS, add, spread
from inferreg.data.schema import label
from inferreg.data.source import Source
from inferreg.errors import DataError
from inferreg.records import Array

T = TypeVar("T")
View = Callable[[Block], Block]


@dataclass(frozen=True, eq=False)
class _Route:
    """All that a worker needs to get from a partition to the blocks that a solver sees.

    `spans` are the positions, among all rows kept, of those in each partition that has any. On the
    first pass, the rows at the positions `picked` had the `responses`.
    """

    reader: BlockReader
    spans: dict[int, range]
    picked: Array
    responses: Array
    views: tuple[View, ...] = ()
    numbered: bool = False

    def whole(self, number: int | None, frame: pd.DataFrame) -> tuple[Block | None, pd.Index]:
        """A partition's rows before the views, checked against its `number` if that is known."""
        block, index = self.reader.read(frame)
        if number is not None:
            span = self.spans.get(number, range(0))
            if len(index) != len(span):
                raise data_changed()
            if self.numbered and block is not None:
                first, last = np.searchsorted(self.picked, [span.start, span.stop])
                now = block.y[self.picked[first:last] - span.start]
                if not np.allclose(now, self.responses[first:last], rtol=1e-9, atol=0):
                    raise data_changed()  # Positions would mean other rows than on other passes.
                block.extras["position"] = np.arange(span.start, span.stop)
        return block, index

    def viewed(self, block: Block) -> Block:
        for view in self.views:
            block = view(block)
        return block

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T],
        number: int,
        frame: pd.DataFrame,
    ) -> list[T] | None:
        whole, _ = self.whole(number, frame)
        if whole is None:
            return None
        # The list tells a function's own None from an empty partition.
        return [functools.reduce(merge, map(function, map(self.viewed, blocks(whole))))]

    def with_frame(
        self, function: Callable[[Block, Source], T], number: int, frame: pd.DataFrame
    ) -> list[T]:
        whole, _ = self.whole(number, frame)
        assert whole is not None
        return [function(self.viewed(whole), self.reader.reader.read(frame).source)]

    def per_row(
        self,
        function: Callable[[Block], Array],
        empty: Array,
        number: int | None,
        frame: pd.DataFrame,
    ) -> Any:
        whole, index = self.whole(number, frame)
        parts = [empty] if whole is None else [function(self.viewed(b)) for b in blocks(whole)]
        return label(np.concatenate(parts), index)

    def pick(self, positions: Array, number: int, frame: pd.DataFrame) -> list[Block]:
        (whole, _), span = self.whole(number, frame), self.spans[number]
        assert whole is not None
        first, last = np.searchsorted(positions, [span.start, span.stop])
        return [whole.take(positions[first:last] - span.start)]


@dataclass(eq=False)
class DaskRows:
    """Rows in a Dask frame. Every call reads the frame anew: Dask decides what stays in memory.

    Attributes
    ----------
    example
        A few rows from each partition, before the views. They show the shape of any result.
        Their positions and groups are only placeholders.
    sums
        ``reduce(moments)``, if that was found while the rows were screened.
    complete
        Whether every row of the frame is kept.
    """

    partitions: Partitions
    route: _Route
    example: Block
    sums: Moments | None = field(default=None, repr=False)
    complete: bool = False

    def __post_init__(self) -> None:
        self.n = sum(map(len, self.route.spans.values()))
        self._model = model = self.route.viewed(self.example.take(slice(1)))
        self.coding, self.shift, self.y_shift = model.coding, model.shift, model.y_shift

    @classmethod
    def of(
        cls,
        partitions: Partitions,
        reader: BlockReader,
        sizes: dict[int, int],
        example: Block,
        picks: list[int],
        sums: Moments | None,
        complete: bool,
    ) -> "DaskRows":
        """The rows, given how many each partition keeps, and how many of them `example` has."""
        spans = _spans(sizes)
        picked = [s.start + spread(k, len(s)) for s, k in zip(spans.values(), picks, strict=True)]
        route = _Route(reader, spans, np.concatenate(picked), example.y)
        return cls(partitions, route, example, sums, complete)

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        if function is moments and merge is add and self.sums is not None:
            known: Any = tuple(each.copy() for each in self.sums)
            return known
        task = partial(self.route.reduce, function, merge)
        return self.partitions.reduce(task, partial(_merge_boxed, merge), self.route.spans)[0]

    def reduce_with_frame(self, function: Callable[[Block, Source], T]) -> T:
        """Add up what `function` gives for each partition's rows and their table."""
        task = partial(self.route.with_frame, function)
        return self.partitions.reduce(task, partial(_merge_boxed, add), self.route.spans)[0]

    def per_row(self, function: Callable[[Block], Array]) -> Any:
        """A lazy series, or a lazy frame if `function` gives rows of values."""
        empty = function(self._model)[:0]
        task, example = partial(self.route.per_row, function, empty), label(empty, pd.RangeIndex(0))
        if self.route.numbered:
            return self.partitions.lazily(task, example)
        frame = self.partitions.frame if self.complete else self.partitions.unjoined
        return map_partitions(frame, partial(task, None), example)

    def mapped(self, function: View) -> "DaskRows":
        return replace(
            self, route=replace(self.route, views=(*self.route.views, function)), sums=None
        )

    def numbered(self) -> "DaskRows":
        route = replace(self.route, numbered=True)
        return replace(self, route=route, example=self._with_placeholders(["position"]))

    def with_groups(
        self,
        groups: dict[str, tuple[Any, Positions]],
        partitions: Partitions,
        sizes: dict[int, int],
    ) -> "DaskRows":
        """The same rows with group codes, from `partitions` that also hold the groups' columns."""
        route = replace(
            self.route, reader=replace(self.route.reader, groups=groups), spans=_spans(sizes)
        )
        return DaskRows(partitions, route, self._with_placeholders(groups), None, self.complete)

    def without(self, marks: Callable[[Block], Array]) -> "DaskRows":
        """The rows that `marks` does not pick, from blocks as they are before any view."""
        blocks = self.route.reader
        blocks = replace(
            blocks, reader=replace(blocks.reader, excluded=partial(blocks.marked, marks))
        )
        sizes = self.partitions.reduce(partial(_size, blocks), add, self.route.spans)
        spans, none = _spans({i: size for i, size in sizes if size}), np.zeros(0, dtype=np.intp)
        route = replace(self.route, reader=blocks, spans=spans, picked=none, responses=none)
        return DaskRows(self.partitions, route, self.example)

    def _with_placeholders(self, keys: Iterable[str]) -> Block:
        zeros = np.zeros(self.example.n, dtype=np.intp)
        return self.example.with_(extras=self.example.extras | dict.fromkeys(keys, zeros))

    def sample(self, size: int) -> Block:
        """The rows that `MemoryRows.sample` would pick; or, if few will do, some at hand."""
        route, example = self.route, self.example
        if size <= min(example.n, SHIFT_ROWS) and not (route.numbered or route.reader.groups):
            return route.viewed(example.take(spread(size, example.n)))
        positions = np.arange(self.n) if size >= self.n else spread(size, self.n)
        holders = [
            number
            for number, span in self.route.spans.items()
            if np.ptp(np.searchsorted(positions, [span.start, span.stop]))
        ]
        parts = self.partitions.reduce(
            partial(replace(route, views=()).pick, positions), add, holders
        )
        return self.route.viewed(Block.joined(parts))

    def cached(self) -> "DaskRows":
        """These rows as they are: they may not fit in memory, and users can persist a frame."""
        return self

    def collect(self, job: str) -> NoReturn:
        refuse(job)


def _size(blocks: BlockReader, number: int, frame: pd.DataFrame) -> list[tuple[int, int]]:
    return [(number, blocks.reader.read(frame).tally.n_kept)]


def _spans(sizes: dict[int, int]) -> dict[int, range]:
    ends = zip(sizes.items(), accumulate(sizes.values()), strict=True)
    return {number: range(end - size, end) for (number, size), end in ends}


def refuse(job: str) -> NoReturn:
    """Refuse a job that would bring a Dask frame's rows into memory."""
    raise DataError(
        f"{job} needs all rows in memory, and so cannot run on a Dask frame. If they fit, or a "
        "sample will do, make the model from data.compute() or data.sample(frac=...).compute()."
    )


def _merge_boxed(merge: Callable[[T, T], T], first: list[T], second: list[T]) -> list[T]:
    # A merge may use up its arguments, but Dask may run a task twice on the same ones.
    return [merge(deepcopy(first[0]), deepcopy(second[0]))]
