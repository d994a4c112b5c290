"""Predictions with their standard errors and intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.errors import InferregError
from inferreg.inference import reference
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.families.glm import Family

_MEAN_ONLY = "This model gives intervals for the mean only. Use obs=False."


def predictor_with_error(fit: Fit, covariance: Covariance, block: Block) -> Array:
    """Three columns: the linear predictor, its standard error and its degrees of freedom."""
    loadings = block.dot(fit.root)
    spread = covariance.spread(loadings)
    error = np.sqrt(np.einsum("ij,ij->i", spread, spread))
    df = np.broadcast_to(covariance.dof(loadings), block.n)
    return np.column_stack([fit.predictor(block), error, df])


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predictions for some rows, with intervals for their means and for new observations.

    Attributes
    ----------
    predictor, se_predictor, df
        The linear predictor, with its standard error and degrees of freedom.
    noise
        Gives the variance of a new observation about its mean; None if the model has none.
    row_labels
        The rows' index.
    """

    fit: Fit
    predictor: Array
    se_predictor: Array
    df: Array | float
    noise: Callable[[], Array | float] | None
    row_labels: pd.Index | None

    @property
    def predicted_mean(self) -> Array:
        """The predictions."""
        return self.fit.mean(self.predictor)

    @property
    def se_mean(self) -> Array:
        """Their standard errors."""
        return self.se_predictor * np.abs(self.fit.mean_slope(self.predictor))

    @property
    def var_pred_mean(self) -> Array:
        """Their variances."""
        return self.se_mean**2

    @property
    def se_obs(self) -> Array:
        """The standard deviation of a new observation about its prediction."""
        if self.noise is None:
            raise InferregError(_MEAN_ONLY)
        return np.sqrt(self.var_pred_mean + self.noise())

    predicted, se = predicted_mean, se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals for the means, or with `obs` for new observations, as two columns.

        They are found for the linear predictor and then mapped, so they stay in the mean's range.
        """
        return self._interval(obs, reference.critical(alpha, self.df))

    def _interval(self, obs: bool, critical: Any) -> Array:
        margin = critical * (self.se_obs if obs else self.se_predictor)
        ends = self.fit.mean(self.predictor - margin), self.fit.mean(self.predictor + margin)
        return np.column_stack([np.minimum(*ends), np.maximum(*ends)])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each row predicted: `mean`, `mean_se` and the limits of each interval."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        critical = reference.critical(alpha, self.df)
        for kind in ("mean", "obs") if self.noise else ("mean",):
            lower, upper = self._interval(kind == "obs", critical).T
            columns |= {f"{kind}_ci_lower": lower, f"{kind}_ci_upper": upper}
        return pd.DataFrame(columns, self.row_labels)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


@dataclass(frozen=True, eq=False, repr=False)
class LinkPrediction(Prediction):
    """Predictions through a link.

    With `short_names` the frame repeats its columns under the names that statsmodels gives them
    for `logit`, `probit` and `poisson`.
    """

    family: "Family"
    short_names: bool

    def _interval(self, obs: bool, critical: Any) -> Array:
        """An interval that crosses the edge of the link's domain stops at the edge."""
        margin = critical * (self.se_obs if obs else self.se_predictor)
        ends = np.clip([self.predictor - margin, self.predictor + margin], *self.family.domain)
        with np.errstate(divide="ignore"):
            means = np.sort(self.family.link.inverse(ends).T, axis=1)
        return np.where(np.isnan(self.predicted_mean)[:, None], np.nan, means)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        frame = super().summary_frame(alpha)
        if not self.short_names:
            return frame
        short = frame.set_axis(["predicted", "se", "ci_lower", "ci_upper"], axis=1)
        return pd.concat([frame, short], axis=1)


def log_odds_with_error(fit: Fit, covariance: Covariance, block: Block) -> Array:
    """For a multinomial fit: each class's log odds against all others, then their standard errors."""
    eta = np.column_stack([np.zeros(block.n), fit.predictor(block)])
    classes, size = eta.shape[1], len(block.shift)
    spread = covariance.spread(fit.root).reshape(classes - 1, size, -1)
    spreads = np.array([block.dot(each) for each in spread])
    out = np.empty((2, classes, block.n))
    for j in range(classes):
        others = np.where(np.arange(classes) == j, -np.inf, eta)
        rest = np.logaddexp.reduce(others, axis=1)
        slopes = (np.arange(classes) == j) - np.exp(others - rest[:, None])
        error = np.linalg.norm(np.einsum("ik,kir->ir", slopes[:, 1:], spreads), axis=1)
        out[:, j] = eta[:, j] - rest, error
    return out.reshape(2 * classes, block.n).T


@dataclass(frozen=True, eq=False, repr=False)
class ClassPrediction:
    """The probabilities of several classes: arrays with a column for each.

    Intervals are found for each class's `log_odds` and then mapped, so they stay inside (0, 1).
    """

    log_odds: Array
    se_log_odds: Array
    df: float
    classes: list[Any]
    row_labels: pd.Index | None

    @property
    def predicted_mean(self) -> Array:
        """The probabilities."""
        return _expit(self.log_odds)

    @property
    def se_mean(self) -> Array:
        """Their standard errors."""
        return self.se_log_odds * _expit(self.log_odds) * _expit(-self.log_odds)

    predicted, se = predicted_mean, se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """The limits, by row, class and side."""
        if obs:
            raise InferregError(_MEAN_ONLY)
        margin = reference.critical(alpha, self.df) * self.se_log_odds
        return _expit(np.stack([self.log_odds - margin, self.log_odds + margin], axis=-1))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each row predicted. ``frame["mean"]``, and so on, has a column for each class."""
        values = [
            self.predicted_mean,
            self.se_mean,
            *np.moveaxis(self.conf_int(alpha=alpha), -1, 0),
        ]
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        columns = pd.MultiIndex.from_product([names, self.classes])
        return pd.DataFrame(np.hstack(values), self.row_labels, columns)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def _expit(log_odds: Array) -> Array:
    from inferreg.families.links import Logit

    return Logit().inverse(log_odds)
