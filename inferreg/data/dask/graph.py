"""One pass over a Dask frame: a task for each partition, and a tree of merges."""

import functools
import uuid
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.dataframe.utils import make_meta

from inferreg.data.dask.columns import select_columns
from inferreg.data.dask.order import is_unsteady, steadied
from inferreg.errors import InferregError
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress

T = TypeVar("T")

_FAN_IN = 8


class Partitions:
    """The partitions of some columns of a frame, numbered, with their rows in a steady order.

    Dask may join small partitions, depending on the columns read, so the numbers are this
    object's own and not the user's.
    """

    def __init__(self, data: Any, names: list[Any]) -> None:
        self.data, self.frame = data, select_columns(data, names)
        names = list(self.frame.columns)
        self._parts = (
            steadied(data, names) if is_unsteady(self.frame) else self.frame
        ).to_delayed()

    def __len__(self) -> int:
        return len(self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, (self.data, list(self.frame.columns))

    @property
    def unjoined(self) -> Any:
        """The columns, or else the whole frame, in the user's own partitions.

        Partitions that Dask has joined may repeat the labels of their rows, and a series that
        lacks some rows could then not be assigned to them. Dask joins none if all columns are read.
        """
        return self.frame if len(self) == self.frame.npartitions else self.data

    def reduce(
        self,
        function: Callable[[int, Any], T | None],
        merge: Callable[[T, T], T],
        only: Iterable[int] | None = None,
    ) -> Any:
        """Merge in order what `function` gives for each number and partition, passing over None.

        The scheduler is whichever Dask would use: the open client's, or else local threads. The
        order of the merges does not depend on it, so neither does the rounding.
        """
        level = self._tasks(function, range(len(self)) if only is None else only)
        reads = {task.key for task in level}
        ticks = progress(reads, "Reading partitions")
        join = dask.delayed(_merge)
        while len(level) > 1:
            name, shared = _name("merge"), _shared(merge)
            level = [
                join(shared, *level[i : i + _FAN_IN], dask_key_name=(name, i))
                for i in range(0, len(level), _FAN_IN)
            ]

        def tick(key: Any, *_: Any) -> None:
            if key in reads:
                next(ticks, None)

        # Given as an argument, a callback stays out of the set that all Dask's threads share.
        callbacks = [*Callback.active, (None, None, None, tick, None)]
        with one_blas_thread():
            return level[0].compute(callbacks=callbacks)

    def lazily(self, function: Callable[[int, Any], Any], example: Any) -> Any:
        """The lazy series or frame, like `example`, that `function` gives by number and partition."""
        tasks = self._tasks(function, range(len(self)))
        return dd.from_delayed(tasks, meta=_like(example, self.frame), verify_meta=False)

    def _tasks(self, function: Callable[[int, Any], Any], numbers: Iterable[int]) -> list[Any]:
        read, name, shared = dask.delayed(_run), _name("read"), _shared(function)
        return [read(shared, i, self._parts[i], dask_key_name=(name, i)) for i in numbers]


def map_partitions(frame: Any, function: Callable[[pd.DataFrame], Any], example: Any) -> Any:
    """The lazy series or frame, like `example`, that `function` gives. It lines up with `frame`."""
    task = functools.partial(_run, _Job(function))
    # Dask gives all readers of a frame the union of the columns that their results have. Without a
    # step that has them all, it would read or shuffle the frame twice, and the rows might not match.
    frame = frame.map_partitions(_same, meta=make_meta(frame), enforce_metadata=False)
    return frame.map_partitions(task, meta=_like(example, frame), enforce_metadata=False)


def _same(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def blank_row(frame: Any) -> pd.DataFrame:
    """One row of missing values, with the frame's columns."""
    return make_meta(frame).reset_index(drop=True).reindex([0])


def _like(example: Any, frame: Any) -> Any:
    return example.iloc[:0].set_axis(make_meta(frame).index)


class _Job:
    """A function and the caller's handling of floating-point errors, opaque to Dask."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.errors, self._token = function, np.geterr(), _name("job")

    def __dask_tokenize__(self) -> str:
        return self._token


def _name(step: str) -> str:
    """A new name for a group of tasks, by which Dask learns their cost and shows their progress."""
    return f"inferreg-{step}-{uuid.uuid4().hex}"


def _shared(function: Callable[..., Any]) -> Any:
    """A function as one node of the graph, which is sent to each worker once."""
    return dask.delayed(_Job(function), traverse=False, pure=False)


def _run(job: _Job, *arguments: Any) -> Any:
    # Dask already keeps every core busy with a partition.
    with np.errstate(**job.errors), one_blas_thread():
        try:
            return job.function(*arguments)
        except InferregError as error:
            raise type(error)(f"{error} (Found in one partition of the Dask frame.)") from None


def _merge(job: _Job, *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    with np.errstate(**job.errors), one_blas_thread():
        return functools.reduce(job.function, present) if present else None
