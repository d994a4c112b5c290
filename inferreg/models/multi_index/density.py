"""All that a multi-index model has to say of itself: the distribution of one row."""

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from inferreg.core.response_map import ResponseMap
from inferreg.data.block import Block
from inferreg.records import Array


class Derivatives(NamedTuple):
    """Each row's log-likelihood, and its derivatives in P predictors and A auxiliary parameters.

    Attributes
    ----------
    log_likelihood, scores
        n values, and their (P + A) × n slopes.
    pairs
        The observed information of each row, for those pairs a ≤ b of predictors that have any.
    borders
        That between each predictor and the auxiliary parameters: A × n.
    corner
        That among the auxiliary parameters, summed under the rows' weights: A × A.
    """

    log_likelihood: Array
    scores: Array
    pairs: Mapping[tuple[int, int], Array]
    borders: Iterable[Array]
    corner: Array


class Density(ResponseMap):
    """A response map that is also a likelihood. Its predictors come before auxiliary parameters.

    Attributes
    ----------
    has_intercepts
        Whether the auxiliary parameters are subtracted intercepts, in place of the design's own.
    remedy
        What to do about separation.
    """

    has_intercepts: ClassVar[bool] = False
    remedy: ClassVar[str] = "Drop or merge those terms."

    @property
    def description(self) -> str:
        """Its name in a summary. Only fits with the same one are nested."""
        raise NotImplementedError

    @property
    def concave(self) -> bool:
        """Whether the log-likelihood is, so that Newton's steps need no restraint."""
        return False

    @property
    def positive(self) -> tuple[int, ...]:
        """Where in θ, counting from the end, are parameters that cannot be negative."""
        return ()

    @property
    def edges(self) -> tuple[int, ...]:
        """The blocks in which the maximum can lie at a limit that is itself a valid model."""
        return self.positive

    def derivatives(self, y: Array, eta: Array, auxiliary: Array, weights: Array) -> Derivatives:
        """Those at the P × n predictors. Outside the domain, a log-likelihood is not finite."""
        raise NotImplementedError

    def margins(self, y: Array) -> Iterator[Array]:
        """Weights on the changes in the blocks, (P + A) × n, whose sums must not be negative.

        Along a direction that meets them all, and some strictly, the likelihood rises without end.
        """
        raise NotImplementedError

    def totals(self, block: Block) -> Array:
        """The sums from which `start` and `targets` work."""
        raise NotImplementedError

    def start(self, totals: Array) -> Array:
        """The auxiliary parameters to start from."""
        raise NotImplementedError

    def targets(self, totals: Array, block: Block) -> Array:
        """Rough predictors, P × n, that include any offset. Their regression is the start."""
        raise NotImplementedError

    def informative(self, predictor: int, block: Block) -> Array | None:
        """Which rows bear on a predictor; None for all."""
        return None

    def residuals(self, block: Block, eta: Array, kind: str) -> Array:
        """Residuals of the kind "response", "pearson" or "deviance", at n × K predictors."""
        raise NotImplementedError

    def of_rows(self, y: Array, eta: Array) -> Derivatives:
        """`derivatives` at n × K predictors."""
        raise NotImplementedError

    def loss(self, block: Block, eta: Array) -> Array:
        """−2 log of the probability of each row's response."""
        with np.errstate(all="ignore"):
            return -2 * self.of_rows(block.y, eta).log_likelihood
