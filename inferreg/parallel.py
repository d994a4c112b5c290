"""Work on blocks in threads, each with a single-threaded BLAS."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import lru_cache
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")

_MOST_THREADS = min(os.cpu_count() or 1, 8)
_lock = threading.RLock()
_held = False
_threads = 1
_worker = threading.local()


@lru_cache(maxsize=1)
def _blas(_scipy_loaded: bool) -> Any:
    """The BLAS libraries in this process. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that the user allows it.

    The setting is the whole process's, but only the thread that set a limit can lift it. So the
    first holder both sets and lifts it, and any that come in between leave it alone.
    """
    global _held, _threads
    with ExitStack() as limit:
        with _lock:
            if not _held:
                blas = _blas("scipy.linalg" in sys.modules)
                allowed = _allowed(blas)
                _threads = min([*allowed, _MOST_THREADS])
                if max(allowed, default=1) > 1:
                    _held, limiter = True, ExitStack()
                    limit.callback(_lift, limiter)
                    limiter.enter_context(blas.limit(limits=1))
                    if _allowed(blas) == allowed:  # One of the user's threads has the say.
                        limit.close()
            threads = _threads
        yield threads


def _allowed(blas: Any) -> list[int]:
    return [library.num_threads for library in blas.lib_controllers]


def _lift(limiter: ExitStack) -> None:
    global _held
    with _lock:
        _held = False
        limiter.close()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep `parallel_map` on this thread, for work so light that threads would only trade the GIL."""
    before, _worker.busy = getattr(_worker, "busy", False), True
    try:
        yield
    finally:
        _worker.busy = before


def parallel_map(function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """`map`, on as many threads as BLAS may use. Results come in order, and few wait at a time.

    Splitting one block's product among BLAS threads moves it between the cores' caches, and
    can take longer than one thread does. A block to a thread also overlaps the copying.
    """
    with one_blas_thread() as threads:
        if threads == 1 or getattr(_worker, "busy", False):
            yield from map(function, items)
            return
        with ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(_worker, "busy", True)
        ) as pool:
            waiting: deque[Future[T]] = deque()
            for item in items:
                # The context carries NumPy's error state.
                waiting.append(pool.submit(copy_context().run, function, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
