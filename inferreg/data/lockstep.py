"""Let several iterative jobs share their passes over rows that are costly to read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows, Rows, add

S = TypeVar("S")
T = TypeVar("T")

_MOST_JOBS = 20
_PATIENCE = 0.5
"""Seconds for which a pass waits for the next job. Answers are the same whoever shares it."""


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


_Inbox = SimpleQueue[tuple[_Call, Future[Any]] | None]
"""The jobs' calls, each with a place for its answer; and a None for each job that has ended."""


class _Follower:
    """`rows`, which are the shared ones seen through `views`, with `reduce` posted to an inbox."""

    def __init__(self, rows: Rows, inbox: _Inbox, views: tuple[Any, ...] = ()) -> None:
        self._rows, self._inbox, self._views = rows, inbox, views

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rows, name)

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        answer: Future[T] = Future()
        self._inbox.put((_Call(function, merge, self._views), answer))
        return answer.result()

    def mapped(self, function: Callable[[Block], Block]) -> "_Follower":
        return _Follower(self._rows.mapped(function), self._inbox, (*self._views, function))

    def cached(self) -> "_Follower":
        return self


def _together(rows: Rows, job: Callable[[Any, S], T], items: Sequence[S]) -> list[T]:
    inbox: _Inbox = SimpleQueue()
    waiting: list[tuple[_Call, Future[Any]]] = []
    with ThreadPoolExecutor(len(items)) as pool:
        jobs = [pool.submit(copy_context().run, job, _Follower(rows, inbox), it) for it in items]
        for each in jobs:
            each.add_done_callback(lambda _: inbox.put(None))
        running = len(jobs)
        try:
            while running:
                # A job may be held up by a lock that a waiting one has, so patience must end.
                with suppress(Empty):
                    while len(waiting) < running:
                        if posted := inbox.get(timeout=_PATIENCE if waiting else None):
                            waiting.append(posted)
                        else:
                            running -= 1
                if calls := [call for call, _ in waiting]:
                    for value in rows.reduce(partial(_each, calls), partial(_merge_each, calls)):
                        waiting.pop(0)[1].set_result(value)
        finally:
            while not all(each.done() for each in jobs):
                if posted := waiting.pop() if waiting else inbox.get():
                    posted[1].cancel()
    return [each.result() for each in jobs]


def _each(calls: list[_Call], block: Block) -> list[Any]:
    block.target  # noqa: B018  Fills the columns once, for the views that only change weights.
    return [call.function(reduce(lambda b, view: view(b), call.views, block)) for call in calls]


def _merge_each(calls: list[_Call], first: list[Any], second: list[Any]) -> list[Any]:
    return [call.merge(*pair) for call, *pair in zip(calls, first, second, strict=True)]
