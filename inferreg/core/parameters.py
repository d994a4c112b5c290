"""How a fit's parameters are laid out, and how the solver's relate to the user's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inferreg.core.projection import Projection
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.records import Array, record


@record("coordinates")
class Coordinates:
    """The link between the user's coefficients β, of X, and a solver's θ, of Z = X − shift.

    With X·constant = 1, Zθ = Xβ for β = θ − constant·(shift·θ). Both arrays have a row for each
    linear predictor that has a constant: none, one, or one for each class of a multinomial fit.
    `rounding` is the relative error of X, if it was stored in less than float64.
    """

    shift: Array
    constant: Array
    rounding: float = 0.0

    @classmethod
    def of(cls, rows: Rows) -> "Coordinates":
        """Those of one linear predictor on these rows."""
        if rows.coding.constant is None:
            return cls.unshifted(rows)
        return cls(rows.shift[None], rows.coding.constant[None], rows.coding.coarsest)

    @classmethod
    def unshifted(cls, rows: Rows) -> "Coordinates":
        """Those in which θ is β."""
        nothing = np.zeros((0, len(rows.shift)))
        return cls(nothing, nothing, rows.coding.coarsest)

    def to_user(self, theta: Array) -> Array:
        """β from θ, for a vector or for each column of a matrix."""
        return theta - self.constant.T @ (self.shift @ theta)

    def to_solver(self, params: Array) -> Array:
        """θ from β, for a vector or for each column of a matrix."""
        return params + self.constant.T @ (self.shift @ params)

    def contrasts(self, matrix: Array) -> Array:
        """Rows a′ such that a′θ = aβ, for each row a of the matrix."""
        return matrix - (matrix @ self.constant.T) @ self.shift


@record("parameter-block")
class ParameterBlock:
    """The coefficients of one linear predictor, or one auxiliary parameter such as a cut point.

    An auxiliary parameter is treated as a predictor that has the same value in every row.

    Attributes
    ----------
    name
        The parameter's name; or what the predictor's coefficients are prefixed with, if anything.
    start, stop
        Its place in θ. With no `stop`, it is the only block.
    columns
        The design's columns that the predictor uses, in order; None for all.
    offset
        Whether the model's offset is added to it.
    joiner
        What stands between a predictor's name and a column's.
    """

    name: Any = None
    start: int = 0
    stop: int | None = None
    columns: Array | None = None
    auxiliary: bool = False
    offset: bool = True
    joiner: str = ":"

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)

    def names(self, design: Sequence[Any]) -> list[Any]:
        """Its parameters' names, given those of the design's columns."""
        if self.auxiliary:
            return [self.name]
        own = design if self.columns is None else [design[j] for j in self.columns]
        return list(map(self.prefixed, own))

    def prefixed(self, name: Any) -> Any:
        """A column's or term's name after its own."""
        if self.name is None:
            return name
        return f"{self.name}{self.joiner}{name}"

    def used(self, columns: Array) -> Array:
        """Those of some of the design's columns that it uses."""
        if self.auxiliary:
            return columns[:0]
        return columns if self.columns is None else columns[np.isin(columns, self.columns)]

    def positions(self, columns: Array) -> Array:
        """Where in θ its coefficients of those are."""
        used = self.used(columns)
        return self.start + (used if self.columns is None else np.searchsorted(self.columns, used))

    def widened(self, values: Array, width: int) -> Array:
        """Its coefficients, with zeros for those of the design's columns that it does not use."""
        if self.columns is None:
            return values
        whole = np.zeros((width, *values.shape[1:]))
        whole[self.columns] = values
        return whole

    def dot(self, block: Block, values: Array) -> Array:
        """Its columns times a vector or matrix with a row for each of its parameters."""
        if self.auxiliary:
            return np.broadcast_to(values[0], (block.n, *values.shape[1:]))
        return block.dot(self.widened(values, len(block.shift)))

    def matrix(self, block: Block) -> Array:
        """Its columns."""
        if self.auxiliary:
            return np.ones((block.n, 1))
        return block.matrix() if self.columns is None else block.matrix()[:, self.columns]

    def contrasts(self, block: Block, size: int) -> Array:
        """For each row, the combination of all `size` parameters that gives the predictor."""
        if self.stop is None:
            return block.matrix()
        return np.pad(self.matrix(block), [(0, 0), (self.start, size - self.stop)])

    def predictor(self, projection: Projection, block: Block, theta: Array) -> Array:
        """Its value in each row, given all of θ."""
        if self.auxiliary:
            return self.dot(block, theta[self.span])
        eta = projection.predictor(block, self.widened(theta[self.span], len(block.shift)))
        return eta + block.offset if self.offset and block.offset is not None else eta


ONE_PREDICTOR = (ParameterBlock(),)
