"""Transforms learn from a Dask frame by putting questions to all its partitions.

A transform's `learn` runs on the driver until it needs a statistic that is not yet known, and
pauses. One pass answers the questions of every transform in the formula. Each then starts
again, and is given its earlier answers in turn.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.dask.graph import Partitions
from inferreg.data.dask.quantiles import quantiles
from inferreg.data.dask.reader import pause
from inferreg.data.rows import add
from inferreg.errors import FormulaError
from inferreg.formula.transforms import TrainingArrays
from inferreg.records import Array


class Question(NamedTuple):
    """A statistic of one partition's training rows, and how to merge two of them."""

    answer: Callable[[TrainingArrays], Any]
    merge: Callable[[Any, Any], Any]


class _Outline(NamedTuple):
    """The count of the rows, and the sum and range of the first argument."""

    n: Any
    total: Array
    least: float
    greatest: float

    @classmethod
    def of(cls, data: TrainingArrays) -> "_Outline":
        return cls(data.n, _total(None, data), *data.range())

    def merged(self, other: "_Outline") -> "_Outline":
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        return _Outline(self.n + other.n, self.total + other.total, least, greatest)


OUTLINE = Question(_Outline.of, _Outline.merged)
"""Every transform's first question, which is answered before it is asked."""


class TrainingPartitions:
    """`Training` for a Dask frame.

    Parameters
    ----------
    answers
        To the questions asked so far.
    series
        Gives the lazy series made of a function's values on each partition's training rows.
    """

    def __init__(
        self, answers: list[Any], series: Callable[[Callable[[TrainingArrays], Array]], Any]
    ) -> None:
        self._answers, self._series, self._asked = answers, series, 0
        self._outline = self._ask(OUTLINE)
        self.n = self._outline.n

    def _ask(self, question: Question) -> Any:
        if self._asked == len(self._answers):
            pause(question)
        return self._next_answer()

    def _next_answer(self) -> Any:
        self._asked += 1
        return self._answers[self._asked - 1]

    def mean(self, function: Callable[..., Array] | None = None) -> Array:
        if function is None:
            return np.asarray(self._outline.total / self.n)
        return np.asarray(self._ask(Question(partial(_total, function), add)) / self.n)

    def range(self) -> tuple[float, float]:
        return self._outline.least, self._outline.greatest

    def quantiles(self, levels: Array, distinct_in: tuple[float, float] | None = None) -> Array:
        if distinct_in is None:
            return quantiles(self._ask_of_values, levels, self.range())
        if self._asked == len(self._answers):
            self._answers.append(self._distinct_quantiles(levels, distinct_in))
        return self._next_answer()

    def _ask_of_values(self, function: Callable[..., Any], merge: Callable[..., Any]) -> Any:
        return self._ask(Question(partial(_of_values, function), merge))

    def _distinct_quantiles(self, levels: Array, bounds: tuple[float, float]) -> Array:
        """Only a shuffle can tell which values are distinct, so these take passes of their own."""
        values = self._series(partial(_distinct, bounds))
        values = values.drop_duplicates(split_out=True, shuffle_method="tasks")
        distinct = Partitions(values.to_frame("value"), ["value"])

        def ask(function: Callable[..., Any], merge: Callable[..., Any]) -> Any:
            return distinct.reduce(partial(_of_series, function), merge)

        if not (bounds[0] <= self._outline.greatest and self._outline.least <= bounds[1]):
            raise FormulaError("No value lies between lower_bound and upper_bound. Widen them.")
        return quantiles(ask, levels, bounds)


def _total(function: Callable[..., Array] | None, data: TrainingArrays) -> Array:
    return data.mean(function) * data.n


def _of_values(function: Callable[..., Any], data: TrainingArrays) -> Any:
    return function(data.arguments[0].ravel(), data.counts)


def _of_series(function: Callable[..., Any], _: int, frame: pd.DataFrame) -> Any:
    return function(frame["value"].to_numpy(), None)


def _distinct(bounds: tuple[float, float], data: TrainingArrays) -> Array:
    x = data.arguments[0]
    # Adding zero turns −0 into 0, which a shuffle would send to different partitions.
    return np.unique(x[(bounds[0] <= x) & (x <= bounds[1])]) + 0.0
