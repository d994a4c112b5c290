"""A fit's own copy of rows in memory, which its solver and its standard errors share.

Standard errors wait until they are read, and by then the user may have written to the table. The
copy lasts as long as some result is still waiting, and all fits of a model use the same one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from inferreg.core.curvature import Curvature
from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import MemoryRows, Rows, add, spread
from inferreg.formula.coding import Coding, Piece
from inferreg.limits import within_memory
from inferreg.models.quantile.rows import SQUARES, band_size
from inferreg.parallel import parallel_map
from inferreg.records import Array, frozen

T = TypeVar("T")


class HeldRows:
    """`Rows` as blocks whose columns are formed. A view is applied at once, and shares those."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks, self._starts = blocks, [0, *accumulate(block.n for block in blocks)]
        first, self.n = blocks[0], self._starts[-1]
        self.coding, self.shift, self.y_shift = first.coding, first.shift, first.y_shift

    def _map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return (parallel_map if len(self._blocks) > 1 else map)(function, self._blocks)

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        return reduce(merge, self._map(function))

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        return np.concatenate(list(self._map(function)))

    def mapped(self, function: Callable[[Block], Block]) -> "HeldRows":
        return HeldRows(list(self._map(function)))

    def sample(self, size: int) -> Block:
        if size >= self.n:
            return self._blocks[0] if len(self._blocks) == 1 else Block.joined(self._blocks)
        rows = spread(size, self.n)
        parts = np.split(rows, rows.searchsorted(self._starts[1:-1]))
        return Block.joined(
            [b.take(at - i) for b, at, i in zip(self._blocks, parts, self._starts, strict=False)]
        )

    def numbered(self) -> "HeldRows":
        return HeldRows(
            [
                block.with_(extras=block.extras | {"position": np.arange(*ends)})
                for block, ends in zip(self._blocks, pairwise(self._starts), strict=True)
            ]
        )

    def cached(self) -> "HeldRows":
        return self

    def collect(self, job: str) -> Block:
        return self.sample(self.n)


@frozen
class HeldDesign(Design):
    """A design that has only its schema and a copy of its rows, whose columns are already shifted."""

    copy: HeldRows

    @property
    def rows(self) -> Rows:
        return self.copy


_COPIES: WeakValueDictionary[MemoryRows, HeldRows] = WeakValueDictionary()


def held(design: Design, linear: Fit) -> Design:
    """The design with rows that no one else can change; as it is, if they are not in memory."""
    rows = design.rows
    if not isinstance(rows, MemoryRows):
        return design
    if (copy := _COPIES.get(rows)) is None:
        # Bands need the rows' lengths, and so will standard errors.
        curvature = Curvature(linear.root) if rows.n > 20 * band_size(linear.rank) else None
        blocks = rows.cached().reduce(partial(_copied, curvature, *_recoded(rows.coding)))
        copy = _COPIES[rows] = HeldRows(blocks)
    return HeldDesign(design.schema, copy)


def _recoded(coding: Coding) -> tuple[Coding, list[int], list[slice]]:
    """A coding whose variables are those of the sparse pieces, and then runs of dense columns."""
    used = sorted({j for piece in coding.sparse_pieces for j in piece.variables})
    pieces = [
        replace(piece, variables=tuple(map(used.index, piece.variables)))
        for piece in coding.sparse_pieces
    ]
    starts = [0, *(piece.start + piece.width for piece in pieces)]
    stops = [*(piece.start for piece in pieces), len(coding.names)]
    runs = [slice(0, 0)]
    for start, stop in zip(starts, stops, strict=True):
        if stop > start:
            pieces.append(Piece(start, stop - start, (len(used) + len(runs) - 1,), (None,)))
            runs.append(slice(runs[-1].stop, runs[-1].stop + stop - start))
    return replace(coding, pieces=tuple(sorted(pieces, key=lambda p: p.start))), used, runs[1:]


def _copied(
    curvature: Curvature | None, coding: Coding, used: list[int], runs: list[slice], block: Block
) -> list[Block]:
    columns = block._dense
    per_row = {name: getattr(block, name) for name in ("precision", "counts", "sampling", "offset")}
    copy = Block(
        coding,
        [*(block.values[j].copy() for j in used), *(columns[run] for run in runs)],
        block.y.copy(),
        np.zeros_like(block.shift),
        block.y_shift,
        **{name: values.copy() for name, values in per_row.items() if values is not None},
    )
    copy._dense = columns
    if curvature is not None:
        copy.extras[SQUARES] = curvature.squares(copy)
    return [copy]


class Deferred(Generic[T]):
    """A value that is found when first asked for or pickled, and then lets go of what it needed."""

    def __init__(self, find: Callable[[], T]) -> None:
        self._find: Callable[[], T] | None = find

    @within_memory
    def __call__(self) -> T:
        if (find := self._find) is not None:
            self._value, self._find = find(), None
        return self._value

    def __getstate__(self) -> dict[str, T | None]:
        return {"_value": self(), "_find": None}
