"""Series in one variable: orthogonal polynomials, and sines and cosines."""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from inferreg.errors import DataError, FormulaError
from inferreg.formula.transforms import (
    Training,
    TrainingArrays,
    Transform,
    tabulate,
    varying_range,
    whole_number,
)
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array, record


@record("powers")
class Powers(Transform):
    """``poly(x, degree, raw=True)``: x, x², and so on."""

    degree: int

    def __call__(self, x: Array) -> Array:
        return tabulate(self._fill, x, self.degree)

    def _fill(self, x: Array, out: Array) -> None:
        for j in range(self.degree):
            np.multiply(x, out[j - 1] if j else 1.0, out=out[j])


@record("poly")
class Polynomial(Transform):
    """``poly(x, degree)``: R's polynomials, orthonormal on the training rows and summing to zero.

    With t = (x − centre)/spread and q₀ = 1, the columns are q₁/√n, q₂/√n, …, where
    bⱼ₊₁qⱼ₊₁ = (t − aⱼ)qⱼ − bⱼqⱼ₋₁ − Σᵢcⱼᵢqᵢ.

    Attributes
    ----------
    means, norms
        a and b.
    corrections
        c, which is zero in exact arithmetic. Where x has outliers, the recurrence magnifies its
        own rounding errors, and c takes them out. That relies on every evaluation rounding
        alike, so it uses only element-wise operations.
    """

    centre: float
    spread: float
    n: float
    means: Array
    norms: Array
    corrections: Array

    @classmethod
    def learn(cls, data: Training, degree: int = 1, *, raw: bool = False) -> Any:
        degree = whole_number("The degree", degree, 1, 100)
        if raw:
            return Powers(degree)
        least, greatest = varying_range(data)
        centre, (means, norms) = data.mean(), np.zeros((2, degree + 1))
        if centre.ndim:
            raise FormulaError("The basis takes one column. Make a term for each.")
        corrections = np.zeros((degree, degree))
        basis = cls(float(centre), greatest - least, float(data.n), means, norms, corrections)
        # Rows in memory are the same in every pass, so their columns need be found only once.
        kept: list[Array] | None = [] if isinstance(data, TrainingArrays) else None
        drifted = False
        for j in range(degree):
            moments, scale = partial(basis._moments, j, kept), abs(means[j]) + norms[j]
            mean, square, weighted = data.mean(moments)
            # Lost orthogonality shows in the mean, and once it has begun it goes on.
            drifted = drifted or abs(mean) > 1e-14 * square**0.5 or square < (1e-5 * scale) ** 2
            if drifted:
                corrections[j, : j + 1] = data.mean(partial(basis._overlaps, j, kept))
                mean, square, weighted = data.mean(moments)
            if square <= (1e-13 * scale) ** 2:
                raise DataError(
                    f"The variable has only {j + 1} distinct values, so the degree can be at most {j}."
                )
            means[j + 1], norms[j + 1] = weighted / square, square**0.5
        return basis

    @property
    def degree(self) -> int:
        return len(self.corrections)

    def _next(self, t: Array, columns: list[Array]) -> Array:
        """bⱼ₊₁qⱼ₊₁, from q₀ to qⱼ."""
        j = len(columns) - 1
        value = t - self.means[j]
        if j:
            value *= columns[j]
            value -= self.norms[j] * columns[j - 1]
        for i in np.flatnonzero(self.corrections[j]):
            value -= self.corrections[j, i] * columns[i]
        return value

    def _columns(self, last: int, known: list[Array] | None, x: Array) -> tuple[Array, list[Array]]:
        """t, and q₀ to the `last` one. `known` holds those found so far, and is added to."""
        known = [] if known is None else known
        if not known:
            known += [(x - self.centre) / self.spread, np.ones(x.shape)]
        for j in range(len(known) - 1, last + 1):
            known.append(self._next(known[0], known[1:]))
            known[-1] /= self.norms[j]
        return known[0], known[1:]

    def _moments(self, j: int, known: list[Array] | None, x: Array) -> Array:
        t, columns = self._columns(j, known, x)
        out = np.empty((3, len(t)))
        out[0] = self._next(t, columns)
        np.multiply(t, np.square(out[0], out=out[1]), out=out[2])
        return out.T

    def _overlaps(self, j: int, known: list[Array] | None, x: Array) -> Array:
        t, columns = self._columns(j, known, x)
        products = np.array(columns)
        products *= self._next(t, columns)
        return products.T

    def __call__(self, x: Array) -> Array:
        return tabulate(self._fill, x, self.degree)

    def _fill(self, x: Array, out: Array) -> None:
        for column, row in zip(self._columns(self.degree, None, x)[1][1:], out, strict=True):
            np.multiply(column, self.n**-0.5, out=row)

    def in_powers(self) -> Array:
        """A row for each column of the basis, with its coefficients of 1, x, x², …."""
        q = np.zeros((self.degree + 1, self.degree + 1))
        q[0, 0] = 1
        for j in range(self.degree):
            times_t = (np.roll(q[j], 1) - self.centre * q[j]) / self.spread
            rest = self.means[j] * q[j] + self.norms[j] * q[j - 1] + self.corrections[j] @ q[:-1]
            q[j + 1] = (times_t - rest) / self.norms[j + 1]
        return q[1:] * self.n**-0.5


@record("fourier")
class Fourier(Transform):
    """``fourier(x, k, period=)``: sin(2πjx/period) and cos(2πjx/period), for j from 1 to k.

    Without a period, one cycle runs from the least training value to the greatest.
    """

    k: int
    period: float
    origin: float

    @classmethod
    def learn(cls, data: Training, k: int = 1, period: float | None = None) -> Self:
        k = whole_number("k", k, 1, MAX_LEVELS)
        if period is None:
            least, greatest = varying_range(data)
            return cls(k, greatest - least, least)
        if np.ndim(period) or not 0 < period < math.inf:
            raise FormulaError("period must be a positive number, in the unit of the variable.")
        return cls(k, float(period), 0.0)

    def __call__(self, x: Array) -> Array:
        return tabulate(self._fill, x, 2 * self.k)

    def _fill(self, x: Array, out: Array) -> None:
        x = x - self.origin
        # Whole cycles come off first, so that a date in seconds keeps its digits.
        cycles = np.rint(x / self.period)
        angle = (x - cycles * self.period) * (2 * np.pi / self.period)
        sine, cosine = np.sin(angle, out=out[0]), np.cos(angle, out=out[1])
        for j in range(2, 2 * self.k, 2):
            np.add(out[j - 2] * cosine, out[j - 1] * sine, out=out[j])
            np.subtract(out[j - 1] * cosine, out[j - 2] * sine, out=out[j + 1])
        # The sine at half the sampling rate is zero, and must not pass for a column of noise.
        noise = 2e-15 * (1 + np.abs(cycles))
        for j, row in enumerate(out):
            row[np.abs(row) < noise * (j // 2 + 1)] = 0
