"""The contract between data and solvers: map a function over blocks of rows, and merge."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from inferreg.data.block import Block
from inferreg.formula.coding import Coding
from inferreg.limits import require_memory, within_memory
from inferreg.parallel import one_blas_thread, parallel_map
from inferreg.progress import progress
from inferreg.records import Array

T = TypeVar("T")

_BLOCK_NUMBERS = 360_000
SHIFT_ROWS = 512


def add(first: Any, second: Any) -> Any:
    """Add partial results: numbers, arrays, or tuples of them."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return first + second


class Rows(Protocol):
    """The rows that a model is fitted on, wherever they are.

    Attributes
    ----------
    n
        How many there are, not counting frequency weights.
    coding, shift, y_shift
        Those of every `Block`.
    """

    n: int
    coding: Coding
    shift: Array
    y_shift: float

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        """Apply `function` to each block, none of them empty, and merge neighbours in order.

        Blocks may be handled at the same time, in other threads or processes.
        """

    def per_row(self, function: Callable[[Block], Array]) -> Any:
        """Join the values, or rows of values, that `function` gives for each block's rows."""

    def mapped(self, function: Callable[[Block], Block]) -> "Rows":
        """The rows seen through `function`, which may change anything but the number of rows."""

    def sample(self, size: int) -> Block:
        """About `size` rows from all over the data, the same each time; all if there are fewer."""

    def numbered(self) -> "Rows":
        """The rows with their positions, 0 to n − 1, in `Block.extras` under "position"."""

    def cached(self) -> "Rows":
        """The same rows, ready for many passes at the cost of a copy of the data."""

    def collect(self, job: str) -> Block:
        """All rows in order. Rows that are not in memory refuse, naming the `job`."""


class MemoryRows:
    """Rows in memory: those of `whole` at the positions `kept`, or all of them."""

    def __init__(
        self,
        whole: Block,
        kept: Array | None = None,
        views: tuple[Callable[[Block], Block], ...] = (),
        cache: bool = False,
    ) -> None:
        self._whole, self._kept, self._views = whole, kept, views
        self.n = whole.n if kept is None else len(kept)
        model = self._block(slice(0, 1)) if views else whole
        self.coding, self.shift, self.y_shift = model.coding, model.shift, model.y_shift
        self._length = block_length(self.coding)
        if self.n > self._length:  # An even number of equal blocks keeps threads equally busy.
            self._length = math.ceil(self.n / (2 * math.ceil(self.n / (2 * self._length))))
        self._blocks: dict[int, Block] = {}
        self._source: MemoryRows | None = None
        self._cache = cache or self.n * len(self.shift) <= _BLOCK_NUMBERS

    @classmethod
    def centred(cls, whole: Block, kept: Array | None = None) -> "MemoryRows":
        """The rows, shifted by their rough means if the design has a constant to take that up."""
        rows = cls(whole, kept)
        if whole.coding.constant is None:
            return rows
        size = min(SHIFT_ROWS, max(32, 200_000 // len(whole.shift)))
        # On a wide design BLAS would wake threads that then spin through the fit.
        with one_blas_thread() if len(whole.shift) > 200 else nullcontext():
            shift, y_shift = rough_means(rows.sample(size))
        return cls(whole.with_(shift=shift, y_shift=y_shift), kept)

    def _check(self) -> None:
        for seal in self._whole.seals:
            seal.check()

    def _block(self, rows: slice | Array | None) -> Block:
        if self._kept is not None:
            rows = self._kept if rows is None else self._kept[rows]
        block = self._whole.with_() if rows is None else self._whole.take(rows)
        for view in self._views:
            block = view(block)
        return block

    def _block_at(self, start: int) -> Block:
        block = self._blocks.get(start)
        if block is None:
            if self._source is not None:
                block = self._views[-1](self._source._block_at(start))
            else:
                whole = self.n <= self._length
                block = self._block(None if whole else slice(start, start + self._length))
            if self._cache:
                self._blocks[start] = block
        return block

    @within_memory
    def _apply(self, function: Callable[[Block], T], start: int) -> T:
        return function(self._block_at(start))

    def _map(self, function: Callable[[Block], T]) -> Iterator[T]:
        self._check()
        apply = partial(self._apply, function)
        if self.n <= self._length:
            return map(apply, [0])
        return parallel_map(apply, progress(range(0, self.n, self._length), "Reading rows"))

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        return reduce(merge, self._map(function))

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        return np.concatenate(list(self._map(function)))

    def mapped(self, function: Callable[[Block], Block]) -> "MemoryRows":
        rows = MemoryRows(self._whole, self._kept, (*self._views, function))
        if (self._cache or self._source) and rows._length == self._length:
            rows._source = self  # The earlier views need not be taken again.
        return rows

    def sample(self, size: int) -> Block:
        self._check()
        if size >= self.n:
            return self._block(None)
        return self._block(spread(size, self.n))

    def cached(self) -> "MemoryRows":
        if self._cache:
            return self
        require_memory(self.n * len(self.coding.dense_columns), "This fit", "Use fewer columns.")
        return MemoryRows(self._whole, self._kept, self._views, cache=True)

    def collect(self, job: str) -> Block:
        require_memory(self.n * len(self.coding.dense_columns), job, "Use fewer rows or columns.")
        self._check()
        return self._block(None)

    def numbered(self) -> "MemoryRows":
        position = np.arange(self._whole.n)
        if self._kept is not None:
            position[self._kept] = np.arange(self.n)
        return self.with_extras({"position": position})

    def at(self, kept: Array) -> "MemoryRows":
        """Other rows of the same whole."""
        return MemoryRows(self._whole, kept, self._views)

    def with_extras(self, extras: dict[str, Array]) -> "MemoryRows":
        """The rows with more `Block.extras`, each with a value for every row, kept or not."""
        whole = self._whole.with_(extras=self._whole.extras | extras)
        return MemoryRows(whole, self._kept, self._views)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_blocks": {}, "_source": None}


def block_length(coding: Coding) -> int:
    """Rows in a block: it fits in the cache, unless adding up p × p matrices would dominate."""
    fitting = min(_BLOCK_NUMBERS // (len(coding.dense_columns) + 1), 32_768)
    return max(fitting, 2 * len(coding.names), 2_048)


def spread(size: int, n: int) -> Array:
    """A position in each of `size` stretches, at an irregular place so that cycles are not echoed."""
    stretch = np.arange(size)
    return ((stretch + stretch * 0.6180339887 % 1) * (n / size)).astype(np.intp)


def rough_means(sample: Block) -> tuple[Array, float]:
    """Shifts for the columns and the response, from unshifted rows of a design with a constant.

    Sparse columns, and those that make up the constant, stay as they are.
    """
    weights = sample.row_weights
    weights = weights / weights.sum()
    coding, shift = sample.coding, sample.tdot(weights)
    for piece in coding.sparse_pieces:
        shift[piece.start : piece.start + piece.width] = 0
    shift[coding.constant != 0] = 0
    return shift, float(sample.target @ weights)
