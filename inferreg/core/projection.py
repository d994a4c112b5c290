"""What stands between a design's columns and those that a fit's scores are made of."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array, record

Clusters = dict[str, int]
"""For each way of clustering, the key of its codes in `Block.extras` and their number."""


class Projection:
    """Absorption, whitening or instruments. A subclass defines `__call__`.

    The other methods suit a projection that changes the scores alone, as instruments do. One that
    also fits parameters of its own, as absorption does, overrides them.

    Attributes
    ----------
    rank, n_singletons
        The parameters that it fits, and the rows that those fit exactly.
    description
        What they are called in a sentence; empty if there are none.
    log_determinant
        That of any matrix that it multiplies the response by. Fits are compared only if it agrees.
    exogenous
        Whether the design's own columns are taken to be uncorrelated with the errors.
    independent
        Whether the errors are taken to be uncorrelated with each other.
    """

    rank: int = 0
    n_singletons: int = 0
    description: str = ""
    log_determinant: float = 0.0
    exogenous: ClassVar[bool] = True
    independent: ClassVar[bool] = True

    @property
    def owner(self) -> "Projection":
        """The projection that fits its parameters: itself, or one that it wraps."""
        return self

    def __call__(self, block: Block) -> Block:
        """The columns that the scores are made of."""
        raise NotImplementedError

    def predictor(self, block: Block, theta: Array) -> Array:
        """The linear predictor, without the offset."""
        return block.dot(theta)

    def gradient(self, block: Block) -> Block:
        """The derivative of `predictor` in θ, with the projection's own parameters following."""
        return block

    def centred(self, block: Block) -> Block:
        """The block less rough means, if its own parameters can take those up."""
        return block

    def residuals(self, block: Block, theta: Array) -> Array:
        """The block's target less `predictor`."""
        return block.target - block.dot(theta)

    def regression(self, block: Block, theta: Array) -> tuple[Block, Array]:
        """The columns and the residuals whose products are the scores of least squares."""
        return self(block), self.residuals(block, theta)

    def applied(self, block: Block, columns: Array) -> Array:
        """Other columns, each a row of an array, treated as the design's. `block` has all rows."""
        raise FitError("Columns cannot be added to this fit. Put them in its formula, and refit.")

    def predictable(self, block: Block, null: Array) -> Array | None:
        """Whether each row's prediction is identified, if the projection has a say in that."""
        return None

    def variance(self, block: Block) -> Array | float:
        """What its parameters add to each predictor's variance, at a dispersion of 1."""
        return 0.0

    def totals(self, block: Block, weights: Array) -> Array:
        """For each row of `weights`, the derivative in its parameters of the summed predictors."""
        return np.zeros((len(weights), 0))

    def bread(self, totals: Array) -> Array:
        """The covariance of such sums that its parameters cause, at a dispersion of 1."""
        return np.zeros((len(totals), len(totals)))

    def balanced(self, row: Block) -> tuple[Block, Array]:
        """Copies of a row, and weights that add to 1, whose sum gives its levels equal weight."""
        return row, np.ones(1)

    def in_basis(self, block: Block) -> list[Any]:
        """Their columns on some rows, in an orthonormal basis: sparse parts, and last a dense one."""
        return [np.zeros((block.n, 0))]

    def leverage(self, block: Block, weights: Array | None, rough: bool = False) -> Array | float:
        """What they add to each row's leverage. If `rough`, the block must have all the rows."""
        variance = self.variance(block)
        return variance if weights is None or not self.rank else variance * weights

    def singletons(self, block: Block) -> Array:
        """Which rows they fit exactly."""
        return np.zeros(block.n, dtype=bool)

    def example(self, block: Block, rng: np.random.Generator) -> Array | float:
        """A column that they fit exactly, drawn at random."""
        return 0.0

    def basis(self, rows: Rows, block: Block, clusters: Clusters) -> list[Array]:
        """Their columns in an orthonormal basis, less any that CR2 can do without."""
        return []

    def nested_rank(self, rows: Rows, clusters: Clusters) -> int:
        """How many of them a small-sample factor leaves out, as they lie within clusters."""
        return 0

    def survives(self, rows: Rows, clusters: Clusters) -> bool:
        """Whether each row's projection stays as it is when clusters, or rows, are resampled."""
        return False

    def reprojection(
        self, rows: Rows, clusters: Clusters, sides: Callable[[Block], Array]
    ) -> Callable[[Array], list[Array]] | None:
        """For a wild bootstrap: what projecting anew takes from each cluster's score, if anything.

        `sides` gives two weighted columns, of which the second is the one tested. The function
        returned takes a row of the clusters' weights for each draw, and answers for each side.
        """
        return None


class RowWise(Projection):
    """A projection after which least squares is the ordinary kind, on rows that can be resampled."""

    def regression(self, block: Block, theta: Array) -> tuple[Block, Array]:
        projected = self(block)
        return projected, projected.target - projected.dot(theta)

    def survives(self, rows: Rows, clusters: Clusters) -> bool:
        return True


@record("unprojected")
class Unprojected(RowWise):
    """The design's own columns."""

    def __call__(self, block: Block) -> Block:
        return block

    def applied(self, block: Block, columns: Array) -> Array:
        return columns


UNPROJECTED = Unprojected()
