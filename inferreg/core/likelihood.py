"""What a fit by maximum likelihood adds to the contract."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias

from inferreg.core.fit import Fit
from inferreg.core.newton import Objective, Point, minimise
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import NotApplicable
from inferreg.records import Array, frozen

Refit: TypeAlias = Callable[[Array, Array], tuple[Array, Point]]
"""From a starting θ and the directions left free, to the best θ and the objective there."""


@frozen
class LikelihoodFit(Fit):
    """A minimum of a deviance. Its null model keeps any offset, and the intercept if there is one.

    Attributes
    ----------
    deviance
        Twice the log-likelihood lost against a perfect fit, without any penalty.
    iterations
        The Newton steps taken on all the rows.
    estimated_scale
        Whether the dispersion was estimated.
    """

    deviance: float
    iterations: int
    estimated_scale: bool = field(default=False, kw_only=True)

    @property
    def quasi(self) -> bool:
        """Whether it has only a quasi-likelihood."""
        return False

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        if self.quasi:
            raise NotApplicable(
                "A quasi-likelihood gives the response a variance, but no distribution."
            )
        return self.response.distribution(eta, dispersion, weights)

    def predictor_terms(self, block: Block, observed: bool | None) -> tuple[Array, Array]:
        """For the first T blocks, which a new column would enter: what a score test needs.

        They are the rows' weighted scores in those predictors, T × n, and their information with
        all K blocks, T × K × n. That is `observed` or expected, if the fit has both.
        """
        raise NotApplicable(
            "This model has no score test. Fit the larger one, and compare the two."
        )

    @property
    def stationary(self) -> bool:
        """Whether a `restricted` minimum is where the objective's score vanishes."""
        return True

    def log_likelihood(self, design: Design) -> float:
        """That at the estimate."""
        return -self.deviance / 2

    def log_densities(self, block: Block) -> Array:
        """Each row's term in that, with its weight."""
        return -self.loss(block) * block.row_weights / 2

    @property
    def unrestricted(self) -> "LikelihoodFit":
        """The fit whose `objective` may leave any boundary that holds the estimate."""
        return self

    def null_deviance(self, design: Design) -> float:
        """The deviance of the null model; NaN if that has no valid means."""
        raise NotImplementedError

    def objective(self, design: Design) -> Objective:
        """The deviance as a function of θ."""
        raise NotImplementedError

    def restricted(self, objective: Objective) -> Refit:
        """How to minimise that `objective` along some directions only."""
        return lambda theta, free: minimise(objective, theta, 30, 1e-10, free)[:2]

    def deviance_within(self, design: Design, columns: Array) -> float:
        """The least deviance among some orthonormal columns, given in the basis of `columns`."""
        raise NotImplementedError

    def rank_within(self, design: Design, columns: Array) -> int:
        """The number of parameters that are free among those columns."""
        return len(self.predictors) * columns.shape[1]
