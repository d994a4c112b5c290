"""Predictions with their standard errors and intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.errors import InferregError
from inferreg.inference import reference
from inferreg.records import Array
from inferreg.solvers.fit import Fit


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
            raise InferregError("This model gives intervals for the mean only. Use obs=False.")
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
