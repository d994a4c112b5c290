"""Let several iterative jobs share their passes over rows that are costly to read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, reduce
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows, Rows, add

S = TypeVar("S")
T = TypeVar("T")

_MOST_JOBS = 20


def in_step(rows: Rows, job: Callable[[Rows, S], T], items: Sequence[S]) -> Iterator[T]:
    """``job(rows, item)`` for each item. One pass serves the next `reduce` of every job.

    Each job is unaware of the others: it runs in a thread, and waits there for its answers.
    Rows in memory cost nothing to read, so on them the jobs take turns.
    """
    if isinstance(rows, MemoryRows):
        yield from map(partial(job, rows), items)
        return
    for start in range(0, len(items), _MOST_JOBS):
        yield from _together(rows, job, items[start : start + _MOST_JOBS])


class _Call(NamedTuple):
    function: Callable[[Block], Any]
    merge: Callable[[Any, Any], Any]
    views: tuple[Callable[[Block], Block], ...]


class _Line:
    """A job's calls, with None once it has ended; and the answers, with None if none will come."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[_Call | None] = SimpleQueue()
        self.answers: SimpleQueue[tuple[Any] | None] = SimpleQueue()

    def hang_up(self, _: object) -> None:
        self.calls.put(None)


class _Follower:
    """`rows`, which are the shared ones seen through `views`, with `reduce` sent down a line."""

    def __init__(self, rows: Rows, line: _Line, views: tuple[Any, ...] = ()) -> None:
        self._rows, self._line, self._views = rows, line, views

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rows, name)

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> Any:
        self._line.calls.put(_Call(function, merge, self._views))
        if (answer := self._line.answers.get()) is None:
            raise CancelledError
        return answer[0]

    def mapped(self, function: Callable[[Block], Block]) -> "_Follower":
        return _Follower(self._rows.mapped(function), self._line, (*self._views, function))

    def cached(self) -> "_Follower":
        return self


def _together(rows: Rows, job: Callable[[Any, S], T], items: Sequence[S]) -> list[T]:
    lines, futures = [_Line() for _ in items], []
    with ThreadPoolExecutor(len(items)) as pool:
        try:
            for line, item in zip(lines, items, strict=True):
                futures.append(pool.submit(copy_context().run, job, _Follower(rows, line), item))
                futures[-1].add_done_callback(line.hang_up)
            active = lines
            while waiting := {line: call for line in active if (call := line.calls.get())}:
                active, calls = list(waiting), list(waiting.values())
                answers = rows.reduce(partial(_each, calls), partial(_merge_each, calls))
                for line, answer in zip(active, answers, strict=True):
                    line.answers.put((answer,))
        finally:
            for line in lines:
                line.answers.put(None)
    return [future.result() for future in futures]


def _each(calls: list[_Call], block: Block) -> list[Any]:
    block.target  # noqa: B018  Fills the columns once, for the views that only change weights.
    return [call.function(reduce(lambda b, view: view(b), call.views, block)) for call in calls]


def _merge_each(calls: list[_Call], first: list[Any], second: list[Any]) -> list[Any]:
    return [call.merge(*pair) for call, *pair in zip(calls, first, second, strict=True)]
