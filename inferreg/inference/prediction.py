"""Predictions with their standard errors and intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.core.response_map import IDENTITY, ResponseMap
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.errors import InferregError
from inferreg.inference import reference
from inferreg.records import Array

_MOST_LOADINGS = 1_000_000
"""A block leaves its dummies unexpanded, so it may have more rows than their loadings have room for."""

Noise = Callable[[], Array | float]
"""Gives the variance of new observations about their means."""


def scaled_noise(noise: Noise, factors: Array) -> Array:
    """That variance times a factor for each row."""
    return noise() * factors


def linked_with_error(fit: Fit, covariance: Covariance, block: Block) -> Array:
    """By row and outcome: the prediction on the link's scale, its standard error, and its df."""
    if block.n > (step := max(_MOST_LOADINGS // (fit.rank + 1), 2_048)):
        stretches = (block.take(slice(i, i + step)) for i in range(0, block.n, step))
        return np.vstack([linked_with_error(fit, covariance, each) for each in stretches])
    values, slopes = fit.response.on_link(fit.predictor(block))
    out = np.empty((*slopes.shape[:2], 3))
    out[..., 0] = values.reshape(slopes.shape[:2])
    for j, loadings in enumerate(fit.jacobian(block, fit.root, slopes)):
        cov_factor = covariance.factor_of(loadings)
        variance = np.einsum("ij,ij->i", cov_factor, cov_factor)
        if covariance.own_variance:
            variance = np.maximum(
                variance + covariance.own_variance(block) * slopes[:, j, 0] ** 2, 0
            )
        elif np.any(own := fit.projection.variance(block)):
            variance += covariance.dispersion(fit.dispersion) * own * slopes[:, j, 0] ** 2
        out[:, j, 1], out[:, j, 2] = np.sqrt(variance), covariance.dof(loadings)
    return out.reshape(block.n, 3 * out.shape[1])


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predictions for some rows, with intervals for their means and for new observations.

    If there are several outcomes, such as classes, arrays have a column for each.

    Attributes
    ----------
    predictor, se_predictor, df
        The prediction on the scale of the link, with its standard error and degrees of freedom.
    noise
        Gives the variance of a new observation about its mean; None if the model has none.
    row_labels, outcomes
        The rows' index; and the outcomes' labels, if there are several.
    short_names
        Whether the frame repeats its columns under statsmodels' names for `logit` and its like.
    df_noise
        The degrees of freedom of `noise`, if they are more than a row's `df`.
    """

    response: ResponseMap
    predictor: Array
    se_predictor: Array
    df: Array | float
    noise: Noise | None
    row_labels: pd.Index | None
    outcomes: pd.Index | None = None
    short_names: bool = False
    df_noise: float = 0.0

    @property
    def predicted_mean(self) -> Array:
        """The predictions."""
        return self.response.from_link(self.predictor)

    @property
    def se_mean(self) -> Array:
        """Their standard errors."""
        return self.se_predictor * np.abs(self.response.from_link_slope(self.predictor))

    @property
    def var_pred_mean(self) -> Array:
        """Their variances."""
        return self.se_mean**2

    @property
    def se_obs(self) -> Array:
        """The standard deviation of a new observation about its prediction."""
        if self.noise is None:
            raise InferregError("This model gives intervals for the mean only. Use obs=False.")
        return np.sqrt(self.var_pred_mean + self.noise())

    @property
    def linpred(self) -> "Prediction":
        """The same predictions on the scale of the link."""
        return replace(self, response=IDENTITY, noise=None)

    predicted, se = predicted_mean, se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals, which are found on the link's scale and so stay in the mean's range.

        Parameters
        ----------
        obs
            Whether they are for new observations, and not for the means.
        alpha
            One less their level.

        Returns
        -------
        The lower and upper limits, along the last axis.
        """
        return self._interval(obs, alpha)

    def _interval(self, obs: bool, alpha: float) -> Array:
        error, df = self.se_obs if obs else self.se_predictor, self.df
        if obs and np.any(df < self.df_noise):
            # Few degrees of freedom for the mean count only as far as its variance does.
            share = self.var_pred_mean / np.where(error > 0, error**2, np.inf)
            df = 1 / np.maximum(share**2 / df + (1 - share) ** 2 / self.df_noise, 1 / self.df_noise)
        margin = reference.critical(alpha, df) * error
        ends = [self.response.from_link(self.predictor + side * margin) for side in (-1, 1)]
        return np.stack([np.minimum(*ends), np.maximum(*ends)], axis=-1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions as a table.

        Parameters
        ----------
        alpha
            One less the intervals' level.

        Returns
        -------
        A row for each row predicted: `mean`, `mean_se` and the limits of each interval. For
        several outcomes, each of those has a column for each.
        """
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for kind in ("mean", "obs") if self.noise else ("mean",):
            lower, upper = np.moveaxis(self._interval(kind == "obs", alpha), -1, 0)
            columns |= {f"{kind}_ci_lower": lower, f"{kind}_ci_upper": upper}
        if self.short_names:
            columns |= zip(
                ("predicted", "se", "ci_lower", "ci_upper"), [*columns.values()], strict=True
            )
        if self.outcomes is None:
            return pd.DataFrame(columns, self.row_labels)
        names = pd.MultiIndex.from_product([list(columns), self.outcomes])
        return pd.DataFrame(np.hstack([*columns.values()]), self.row_labels, names)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
