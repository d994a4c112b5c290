"""The contract between a solver and everything that follows it."""

from functools import cached_property
from typing import ClassVar

import numpy as np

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
            none = np.zeros((0, len(rows.shift)))
            return cls(none, none, rows.coding.coarsest)
        return cls(rows.shift[None], rows.coding.constant[None], rows.coding.coarsest)

    def to_user(self, theta: Array) -> Array:
        """β from θ, for a vector or for each column of a matrix."""
        return theta - self.constant.T @ (self.shift @ theta)

    def to_solver(self, params: Array) -> Array:
        """θ from β, for a vector or for each column of a matrix."""
        return params + self.constant.T @ (self.shift @ params)

    def contrasts(self, matrix: Array) -> Array:
        """Rows a′ such that a′θ = aβ, for each row a of the matrix."""
        return matrix - (matrix @ self.constant.T) @ self.shift


@record("fit")
class Fit:
    """An estimate, with what covariances, tests and predictions need of it.

    Everything but `params` is in the solver's coordinates, where a column with a large mean
    loses no digits.

    Attributes
    ----------
    params
        The user's coefficients, with NaN for aliased columns.
    theta
        The solver's coefficients, with zero for aliased columns.
    root
        A p × rank matrix B such that the bread, the inverse of the information without the
        dispersion, is BBᵀ. The columns of ZB are orthonormal under the information's weights.
    null
        A column for each aliased one: a direction in which θ can move and leave Zθ as it is.
    dispersion
        What the bread is multiplied by in the classical covariance.
    nobs, df_resid
        Counts that include frequency weights.
    """

    coordinates: Coordinates
    params: Array
    theta: Array
    root: Array
    null: Array
    dispersion: float
    nobs: int
    df_resid: float

    absorbs: ClassVar[bool] = False
    """Whether effects were swept out of the columns."""

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.dispersion == 0

    @cached_property
    def aliased(self) -> Array:
        """Which coefficients are not identified."""
        return np.isnan(self.params)

    def predictor(self, block: Block, theta: Array | None = None) -> Array:
        """The linear predictor, offset included, at the estimate or at other coefficients."""
        predictor = block.dot(self.theta if theta is None else theta)
        return predictor if block.offset is None else predictor + block.offset

    def mean(self, predictor: Array) -> Array:
        """The prediction for a value of the linear predictor."""
        return predictor

    def mean_slope(self, predictor: Array) -> Array | float:
        """The derivative of `mean`."""
        return 1.0

    def working(self, block: Block) -> tuple[Array, Array | None]:
        """For each row, u and w: its score is u·z, and its information w·zzᵀ. None is ones."""
        raise NotImplementedError

    def regressors(self, block: Block) -> Block:
        """The block as the solver saw it: less any absorbed effects, or whitened."""
        return block

    def scores(self, block: Block) -> tuple[Array, Array]:
        """Each row's score times `root`, n × rank, and its leverage."""
        residual, weights = self.working(block)
        basis = self.regressors(block).dot(self.root)
        leverage = np.einsum("ij,ij->i", basis, basis)
        basis *= residual[:, None]
        return basis, leverage if weights is None else leverage * weights

    def estimable(self, contrasts: Array) -> Array:
        """Whether each row, in the solver's coordinates, is the same for every best θ."""
        if not self.null.size:
            return np.ones(len(contrasts), dtype=bool)
        size, null = np.abs(contrasts), np.abs(self.null)
        shifted = (size @ np.abs(self.coordinates.constant.T)) @ np.abs(self.coordinates.shift)
        noise = 1e-7 * size + 1e-13 * shifted + 4 * self.coordinates.rounding * (size + shifted)
        return (np.abs(contrasts @ self.null) <= noise @ null).all(axis=1)
