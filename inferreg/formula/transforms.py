"""Transforms that learn from the training rows, and apply what they learnt to any rows."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from inferreg.errors import DataError, FormulaError
from inferreg.limits import require_memory
from inferreg.parallel import parallel_map
from inferreg.records import Array, record

_STRETCH = 16_384


class Training(Protocol):
    """A transform's arguments on the rows kept, seen only through statistics that merge."""

    n: int

    def mean(self, function: Callable[..., Array] | None = None) -> Array:
        """The mean over rows of `function` of the arguments; by default, of the first one."""

    def range(self) -> tuple[float, float]:
        """The least and greatest value of the first argument."""

    def quantiles(self, levels: Array, distinct_in: tuple[float, float] | None = None) -> Array:
        """Quantiles of the first argument, or of its distinct values in a closed interval."""


class TrainingArrays:
    """`Training` for rows in memory, each repeated `counts` times."""

    def __init__(self, arguments: list[Array], counts: Array | None = None) -> None:
        self.arguments, self.counts = arguments, counts
        self.n = len(arguments[0]) if counts is None else counts.sum()

    def mean(self, function: Callable[..., Array] | None = None) -> Array:
        values = function(*self.arguments) if function else self.arguments[0]
        return np.asarray(np.average(values, axis=0, weights=self.counts))

    def range(self) -> tuple[float, float]:
        return float(self.arguments[0].min()), float(self.arguments[0].max())

    def quantiles(self, levels: Array, distinct_in: tuple[float, float] | None = None) -> Array:
        x, counts = self.arguments[0], None if distinct_in else self.counts
        if counts is not None:
            order = np.argsort(x)
            x, ends = x[order], np.cumsum(counts[order])
        elif distinct_in:
            x = np.unique(x[(distinct_in[0] <= x) & (x <= distinct_in[1])])
        else:
            x = np.sort(x)
        ranks = levels * ((len(x) if counts is None else self.n) - 1)
        below, above = (
            x[rank.astype(np.intp) if counts is None else np.searchsorted(ends, rank, side="right")]
            for rank in (np.floor(ranks), np.ceil(ranks))
        )
        return below + (above - below) * (ranks % 1)


class Transform:
    """A function in a formula whose value on a row depends on all the training rows.

    Subclasses are records. `learn` takes the options that follow the data in the formula's call.
    Calling the instance maps float arrays, which may hold NaN, to a value or a row for each row.
    """

    variadic = False
    """Whether every positional argument is data, and not only the first."""

    @classmethod
    def learn(cls, data: Training, *options: Any, **keywords: Any) -> Self:
        raise NotImplementedError

    def __call__(self, x: Array, /) -> Array:
        raise NotImplementedError

    def support(self) -> tuple[float, float]:
        """The interval outside which the transform extrapolates."""
        return -np.inf, np.inf


def tabulate(fill: Callable[[Array, Array], None], x: Array, width: int) -> Array:
    """The n × `width` basis whose columns ``fill(x, out)`` writes into the rows of `out`.

    It is filled in stretches that fit in the processor's cache, on several threads.
    """
    if x.ndim > 1:
        raise FormulaError("The basis takes one column. Make a term for each.")
    require_memory(len(x) * width, "The basis", "Use fewer columns.")
    out = np.empty((width, len(x)))

    def stretch(start: int) -> None:
        fill(x[start : start + _STRETCH], out[:, start : start + _STRETCH])

    starts = range(0, len(x), _STRETCH)
    list(parallel_map(stretch, starts) if len(starts) > 2 else map(stretch, starts))
    return out.T


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """An option that must be a whole number in a range."""
    if np.ndim(value) or isinstance(value, bool) or value not in range(least, most + 1):
        given = "an array" if np.ndim(value) else repr(value)
        raise FormulaError(f"{name} must be a whole number from {least} to {most:,}, not {given}.")
    return int(value)


def varying_range(data: Training) -> tuple[float, float]:
    """The least and greatest value of a variable, which must not be constant."""
    least, greatest = data.range()
    if not least < greatest:
        raise DataError("The variable is constant on the rows used. Remove the term.")
    return least, greatest


@record("standardize")
class Standardize(Transform):
    """``standardize(x)`` or ``scale(x)``: subtract the mean, divide by the standard deviation."""

    mean: Array
    deviation: Array

    @classmethod
    def learn(
        cls, data: Training, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> Self:
        mean, deviation = data.mean(), np.ones(())
        if rescale:
            variance = data.mean(lambda x: (x - mean) ** 2) * data.n / (data.n - ddof)
            deviation = np.asarray(np.sqrt(variance))
            if not np.all(deviation > 4 * np.spacing(np.abs(mean))):
                raise DataError("A constant cannot be standardised. Remove the term.")
        return cls(mean if center else np.zeros(()), deviation)

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) / self.deviation


@record("center")
class Center(Transform):
    """``center(x)``: subtract the mean."""

    mean: Array

    @classmethod
    def learn(cls, data: Training) -> Self:
        return cls(data.mean())

    def __call__(self, x: Array) -> Array:
        return x - self.mean
