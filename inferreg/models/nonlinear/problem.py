"""A curve's sum of squares, reduced by one pass over the rows to a small triangle."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.core.factorise import upper_factor
from inferreg.data.block import Block, cross_products
from inferreg.data.rows import Rows
from inferreg.errors import FormulaError
from inferreg.models.nonlinear.curve import Curve
from inferreg.records import Array

_FEW_ROWS = 1_000
_HUGE = 1e150


class Tangent(NamedTuple):
    """The linear problem at `theta`: R of the QR factorisation of [J, r], with weights.

    Where the curve or a slope is not finite, nor is the triangle.
    """

    theta: Array
    triangle: Array

    @property
    def slopes(self) -> Array:
        return self.triangle[:, :-1]

    @property
    def residuals(self) -> Array:
        return self.triangle[:, -1]

    @property
    def finite(self) -> bool:
        return bool(np.abs(self.triangle).max() < _HUGE)

    @property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals) if self.finite else np.inf

    @property
    def score(self) -> Array:
        """Minus half the gradient of the sum of squares."""
        return self.residuals @ self.slopes

    @property
    def lengths(self) -> Array:
        """Those of the columns of J."""
        return np.linalg.norm(self.slopes, axis=0)


@dataclass(frozen=True, eq=False)
class Problem:
    """Least squares for a `curve` on some `rows`, within bounds. Equal bounds hold a parameter.

    Attributes
    ----------
    nobs, length
        The number of rows, with their frequencies, and the weighted length of the response.
    log_weights
        The sum of the logs of the precision weights, which is part of the likelihood.
    """

    curve: Curve
    rows: Rows
    lower: Array
    upper: Array
    nobs: int
    length: float
    log_weights: float

    @classmethod
    def of(cls, curve: Curve, rows: Rows, lower: Array, upper: Array) -> "Problem":
        nobs, squares, log_weights = rows.reduce(_totals)
        return cls(curve, rows, lower, upper, round(nobs), squares**0.5, float(log_weights))

    def at(self, theta: Array) -> Tangent:
        """One pass. A function that raises an error, as math.log does, is not finite there."""
        try:
            return Tangent(theta, self.rows.reduce(partial(_triangle, self.curve, theta), _merged))
        except FormulaError:
            return Tangent(theta, np.full((len(theta) + 1,) * 2, np.nan))

    def rounding(self, tangent: Tangent) -> float:
        """The length that rounding error alone may give the residuals."""
        return 2.3e-16 * (self.length + float(tangent.lengths @ np.abs(tangent.theta)))


def linearised(curve: Curve, theta: Array, block: Block) -> Array:
    """A row for the curve's slope in each parameter, and a last one for the residuals."""
    columns = curve.on_block(block, theta, range(curve.size))
    np.subtract(block.y, columns[-1], out=columns[-1])
    return columns


def _totals(block: Block) -> Array:
    logs = 0.0 if block.precision is None else np.log(block.precision)
    log_weights = np.sum(logs if block.counts is None else logs * block.counts)
    return np.array([block.nobs, np.dot(block.y, block.weighted(block.y)), log_weights])


@np.errstate(all="ignore")
def _triangle(curve: Curve, theta: Array, block: Block) -> Array:
    columns = linearised(curve, theta, block)
    if block.weights is not None:
        columns *= np.sqrt(block.weights)
    if block.n > _FEW_ROWS:
        # Cross-products are several times quicker, and lose little if the columns are far apart.
        gram = cross_products(columns, None)
        with suppress(np.linalg.LinAlgError):
            triangle = np.linalg.cholesky(gram).T
            if (triangle.diagonal() ** 2 > 1e-4 * gram.diagonal()).all():
                return triangle
    if block.n < len(columns):
        columns = np.pad(columns, [(0, 0), (0, len(columns) - block.n)])
    return upper_factor(columns.T)


def _merged(first: Array, second: Array) -> Array:
    return upper_factor(np.vstack([first, second]))
