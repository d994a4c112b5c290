"""From a fit's predictors to its prediction."""

from typing import Any, ClassVar

import numpy as np

from inferreg.data.block import Block
from inferreg.errors import InferregError, NotApplicable
from inferreg.families.links import Logit
from inferreg.records import Array, record

_STEP = 1e-5


class ResponseMap:
    """The prediction as a function of the predictors η, one for each parameter block.

    Predictors are n × K and predictions n × J, or vectors where there is one. Derivatives are
    always n × J × K. A subclass defines `mean` and `jacobian`; the rest refine what follows.

    Attributes
    ----------
    several
        Whether it has an outcome for each level of the response.
    scale_name
        What it gives, if that is not on the scale of the response.
    blends
        Whether it means anything at an average of a factor's dummies, as linear predictors do.
        If not, it is taken at each level and then averaged.
    """

    several: ClassVar[bool] = False
    scale_name: ClassVar[str] = ""
    blends: ClassVar[bool] = True

    @property
    def categorical(self) -> bool:
        """Whether it gives the probability of an event, or of each of several classes."""
        return False

    @property
    def discrete(self) -> bool:
        """Whether the response is a class or a count, whose variance its mean can fix."""
        return self.categorical

    @property
    def additive(self) -> bool:
        """Whether the response is its prediction plus an error of any size."""
        return False

    @property
    def loss_name(self) -> str:
        """What `loss` measures."""
        return "squared error"

    @property
    def ratio_name(self) -> str:
        """What exp(coef) is; an error if it means nothing."""
        raise InferregError("Here exp(coef) is not a ratio. That needs a logit or a log link.")

    @property
    def outside(self) -> str:
        """Where predictions on new rows can be NaN, and what to do; empty if they cannot."""
        return ""

    def mean(self, eta: Array) -> Array:
        """The prediction."""
        raise NotImplementedError

    def jacobian(self, eta: Array) -> Array:
        """The slope of each outcome in each predictor."""
        raise NotImplementedError

    def hessian(self, eta: Array, change: Array) -> Array:
        """The slope of `jacobian` as the predictors move by `change`, which is n × K."""
        size = np.abs(change).max(axis=1, keepdims=True) / _STEP
        step = (change / np.where(size > 0, size, 1)).reshape(eta.shape)
        return (self.jacobian(eta + step) - self.jacobian(eta - step)) * size[..., None] / 2

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        """The prediction on the scale where intervals are symmetric, and its Jacobian."""
        return self.mean(eta), self.jacobian(eta)

    def from_link(self, values: Array) -> Array:
        """Back from that scale. A value beyond its edge stops at the edge."""
        return values

    def from_link_slope(self, values: Array) -> Array | float:
        """The derivative of `from_link`."""
        return 1.0

    def loss(self, block: Block, eta: Array) -> Array:
        """Each row's loss at these predictors, without its weight."""
        return (block.y - self.mean(eta)) ** 2

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        """For a likelihood: that of the response, frozen by SciPy."""
        raise NotApplicable("This model does not say how one row's response is distributed.")

    def log_chance(self, count: float, eta: Array) -> tuple[Array, Array]:
        """If the response is a count: each row's log probability of this one, and its n × K slopes."""
        raise NotImplementedError

    def frequencies(self, block: Block) -> Array | None:
        """How many units each row stands for in an average; None for one each."""
        return block.frequencies

    def outcomes(self, block: Block) -> Array:
        """If `categorical`: each row's weight in each class."""
        raise NotImplementedError


class OnLogScale(ResponseMap):
    """A positive prediction, whose intervals are found on its log."""

    def from_link(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(values)

    from_link_slope = from_link


class OnLogOdds(ResponseMap):
    """Probabilities, whose intervals are found on their log odds."""

    def from_link(self, values: Array) -> Array:
        return Logit().inverse(values)

    def from_link_slope(self, values: Array) -> Array:
        return Logit().inverse_deriv(values)


@record("identity")
class Identity(ResponseMap):
    """The prediction is the linear predictor; or, of several blocks, those at these `positions`."""

    positions: tuple[int, ...] = (0,)
    as_columns: bool = False

    @property
    def additive(self) -> bool:
        return True

    def mean(self, eta: Array) -> Array:
        if eta.ndim == 1:
            return eta
        return eta[:, self.positions if self.as_columns else self.positions[0]]

    def jacobian(self, eta: Array) -> Array:
        picked = np.eye(1 if eta.ndim == 1 else eta.shape[1])[list(self.positions)]
        return np.broadcast_to(picked, (len(eta), *picked.shape))

    def hessian(self, eta: Array, change: Array) -> Array:
        return np.broadcast_to(0.0, self.jacobian(eta).shape)


IDENTITY = Identity()
