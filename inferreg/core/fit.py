"""The contract between a family of models and everything that the families share."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, fields
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np

from inferreg.core.parameters import ONE_PREDICTOR, Coordinates, ParameterBlock
from inferreg.core.projection import UNPROJECTED, Projection
from inferreg.core.response_map import IDENTITY, ResponseMap
from inferreg.core.scores import Scores
from inferreg.data.block import Block, as_proportions
from inferreg.data.rows import Rows
from inferreg.errors import NotApplicable
from inferreg.records import Array, frozen

EXACT = "The fit is exact: with no error left, there is nothing to test."


@frozen
class Fit:
    """An estimate, with all that covariances, tests, predictions and files need of it.

    A family's subclass defines `scores`. Any fields that it adds are saved as statistics.
    Everything but `params` is in the solver's coordinates, where a large mean costs no digits.

    Attributes
    ----------
    params, theta
        The user's coefficients, NaN where aliased; and the solver's, zero where aliased.
    root
        A matrix B with a row for each parameter and `rank` columns. Unless the fit has a
        `curvature`, BBᵀ is the bread: the inverse of the information without the dispersion.
    null
        A column for each aliased parameter: a direction in which θ can move with no effect.
    dispersion
        What the bread is multiplied by in the classical covariance.
    nobs, df_resid
        Counts that include frequency weights.
    constant
        Coefficients of the design's shifted columns that give a column of ones, if any do.
    blocks
        The parts of θ: linear predictors, and auxiliary parameters.
    response
        The map from those to the prediction.
    projection
        What stands between the design's columns and those that the scores are made of.
    """

    _: KW_ONLY
    coordinates: Coordinates
    params: Array
    theta: Array
    root: Array
    null: Array
    dispersion: float
    nobs: int
    df_resid: float
    constant: Array | None
    blocks: tuple[ParameterBlock, ...] = ONE_PREDICTOR
    response: ResponseMap = IDENTITY
    projection: Projection = UNPROJECTED

    quadratic: ClassVar[bool] = False
    """Whether the scores are linear in θ, with weights that are given, as in least squares."""

    reweighted: ClassVar[bool] = False
    """Whether it is the last step of a weighted least-squares fit, whose leverages it shares."""

    @classmethod
    def like(cls, other: "Fit", **changes: Any) -> Self:
        """A fit with those fields of another that this class has too, and some changes."""
        shared = {each.name for each in fields(cls)} & {each.name for each in fields(other)}
        return cls(**{name: getattr(other, name) for name in shared} | changes)

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @cached_property
    def aliased(self) -> Array:
        """Which coefficients are not identified."""
        return np.isnan(self.params)

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.dispersion == 0

    @property
    def pearson_dispersion(self) -> float:
        """The dispersion that the residuals show, whatever the family assumes."""
        return self.dispersion

    @property
    def k_constant(self) -> int:
        """1 if the columns, or effects that were absorbed, span a constant, and otherwise 0."""
        return int(self.constant is not None or self.projection.rank > 0)

    @property
    def notes(self) -> list[str]:
        """What a summary should say about the estimate."""
        return []

    @property
    def idle(self) -> str:
        """What a column is, if it tells nothing even by itself."""
        return "zero in every row used"

    @property
    def on_boundary(self) -> Array | None:
        """Directions, in the basis of `root`, in which θ is at a limit and has no variance."""
        return None

    @property
    def expected(self) -> "Fit":
        """The fit whose `scores` have the expected information for weights, if its own do not."""
        return self

    @property
    def single_index(self) -> bool:
        """Whether there is one linear predictor, of all the design's columns, and nothing else."""
        return self.blocks[0].stop is None

    @property
    def columns(self) -> "Fit":
        """A fit with one coefficient for each column, which has the design's rank and basis."""
        return self

    @property
    def n_informative(self) -> int:
        """The n of small-sample factors: the rows, less those that the projection fits exactly."""
        return self.nobs - self.projection.n_singletons

    @property
    def n_parameters(self) -> float:
        """The number of parameters that were estimated, as AIC counts them."""
        return self.nobs - self.df_resid

    @property
    def predictors(self) -> list[ParameterBlock]:
        """The blocks that are linear predictors."""
        return [each for each in self.blocks if not each.auxiliary]

    def names(self, design: Sequence[Any]) -> Sequence[Any]:
        """The parameters' names, given those of the design's columns."""
        if self.single_index:
            return design
        return tuple(name for each in self.blocks for name in each.names(design))

    def scores(self, block: Block) -> Scores:
        """Each row's term in the equations that θ solves: for a likelihood, φ times its gradient."""
        raise NotApplicable("This fit has no scores, and so no standard errors.")

    def curvature(self, rows: Rows) -> Array | None:
        """Minus the slope of the total score, in the basis of `root`; None for the identity."""
        return None

    def refit(self, rows: Rows) -> "Fit":
        """The same estimate from other rows with the same columns, as a bootstrap needs."""
        raise NotApplicable("This model cannot be refitted to resampled rows.")

    def predictor(self, block: Block, theta: Array | None = None) -> Array:
        """The linear predictor with its offset, or a column for each of several `blocks`."""
        theta = self.theta if theta is None else theta
        if self.single_index:
            return self.blocks[0].predictor(self.projection, block, theta)
        return np.array([each.predictor(self.projection, block, theta) for each in self.blocks]).T

    def predict(self, block: Block, theta: Array | None = None) -> Array:
        """The predicted response at the estimate, or at other parameters."""
        return self.response.mean(self.predictor(block, theta))

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        """That of the response at some predictors and precision weights, frozen by SciPy."""
        raise NotApplicable("This model does not say how one row's response is distributed.")

    def unexposed(self) -> Array:
        """The prediction for a row whose offset is very low."""
        eta = [[-500.0 if each.offset and not each.auxiliary else 0.0 for each in self.blocks]]
        with np.errstate(all="ignore"):
            return self.response.mean(np.array(eta[0] if self.single_index else eta))

    def jacobian(
        self, block: Block, directions: Array, slopes: Array | None = None
    ) -> Iterator[Array]:
        """For each outcome, the derivative of `predict` as θ moves along each of some directions.

        Given the `slopes` in the predictors of something else, it is the derivative of that.
        """
        slopes = self.response.jacobian(self.predictor(block)) if slopes is None else slopes
        columns = self.projection.gradient(block)
        moves = [each.dot(columns, directions[each.span]) for each in self.blocks]
        for by_block in slopes.transpose(1, 2, 0):
            yield reduce(np.add, map(np.multiply, moves, by_block[..., None]))

    def residuals(self, block: Block, kind: str = "response") -> Array:
        """The response less its prediction. A likelihood also has "pearson" and "deviance" ones."""
        return as_proportions(block).y - self.predict(block)

    def loss(self, block: Block) -> Array:
        """Each row's loss, without its weight: what cross-validation scores the model by."""
        return self.response.loss(block, self.predictor(block))

    @property
    def loss_name(self) -> str:
        """What `loss` measures. Models are ranked together only if it is the same."""
        return self.response.loss_name

    def in_basis(self, theta: Array) -> Array:
        """The combination of the root's columns that gives θ, or each column of a matrix."""
        root = self.root[~self.aliased]
        scales = np.linalg.norm(root, axis=1)
        return np.linalg.solve(root / scales[:, None], (theta[~self.aliased].T / scales).T)

    def estimable(self, contrasts: Array) -> Array:
        """Whether each row, in the solver's coordinates, is the same for every best θ."""
        if not self.null.size:
            return np.ones(len(contrasts), dtype=bool)
        size, null = np.abs(contrasts), np.abs(self.null)
        shifted = (size @ np.abs(self.coordinates.constant.T)) @ np.abs(self.coordinates.shift)
        noise = 1e-7 * size + 1e-13 * shifted + 4 * self.coordinates.rounding * (size + shifted)
        return (np.abs(contrasts @ self.null) <= noise @ null).all(axis=1)

    def predictable(self, block: Block) -> Array:
        """Whether each row's prediction is the same for every best fit."""
        if (known := self.projection.predictable(block, self.null)) is not None:
            return known
        known = np.ones(block.n, dtype=bool)
        for each in self.blocks if self.null.size else ():
            known &= self.estimable(each.contrasts(block, len(self.theta)))
        return known
