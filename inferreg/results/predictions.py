"""A result's predictions, with their uncertainty."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from inferreg.arguments import NewRows, PerRow
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.inference.prediction import Noise, Prediction, linked_with_error, scaled_noise
from inferreg.records import Array
from inferreg.results.lazy import lazy_intervals_on_dask

if TYPE_CHECKING:
    from inferreg.results.standard_errors import StandardErrors as _Results
else:
    _Results = object


class Predictions(_Results):
    """Intervals for means and for new observations."""

    @lazy_intervals_on_dask
    def get_prediction(
        self,
        exog: NewRows = None,
        transform: bool = True,
        weights: PerRow = None,
        *,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
        average: bool = False,
    ) -> Prediction:
        """Predictions with standard errors and intervals.

        Parameters
        ----------
        exog, transform, which, offset, exposure
            As for `predict`.
        weights
            The new rows' precision weights, which a weighted fit needs for its intervals for new
            observations.
        average
            Give one row: the mean of the predictions for the complete rows.

        Returns
        -------
        The predictions, whose `summary_frame` has the intervals.
        """
        (fit, outcomes), new = (
            self._on_scale(which),
            self._encode(exog, transform, offset, exposure),
        )
        if average:
            from inferreg.inference.margins.averages import average_prediction

            rows = (new or self.model._observed).rows
            mean = average_prediction(self.coefficients, fit, rows, outcomes)
            return replace(mean, short_names=self._short_names)
        index = (new or self.model._observed.frame("get_prediction without new rows")).index
        found = np.asarray(
            self._on_rows(new, fit, partial(linked_with_error, fit, self._predicting))
        )
        linked, error, df = found.reshape(len(found), found.shape[1] // 3, 3).transpose(2, 0, 1)
        if outcomes is None:
            linked, error, df = linked[:, 0], error[:, 0], df[:, 0]
        df = self.covariance.df if np.all((df == self.covariance.df) | np.isnan(df)) else df
        noise = self._noise(exog, weights, index)
        if noise and weights is None and (relative := self._relative_variance()):
            noise = partial(scaled_noise, noise, np.asarray(self._on_rows(new, fit, relative)))
        return Prediction(
            fit.response,
            linked,
            error,
            df,
            noise,
            index,
            outcomes,
            self._short_names,
            self.covariance.df if self.covariance.edition > 1 else 0.0,
        )

    @cached_property
    def _predicting(self) -> Covariance:
        """The covariance, ready for predictions that rest on absorbed effects."""
        covariance = self.covariance
        if not self.fit.projection.rank or covariance.own_variance or covariance.classical:
            return covariance
        from inferreg.covariance.effects import effects_variance

        variance = effects_variance(self.fit, self.design.rows, self.cov_type)
        return replace(covariance, own_variance=variance)

    @property
    def _short_names(self) -> bool:
        """Whether statsmodels treats this as a discrete model, whose predictions have other names."""
        return False

    def _noise(self, exog: Any, weights: Any, index: Any) -> Noise | None:
        """What gives the variance of new observations about their means, if the model has one."""
        if weights is not None:
            raise TypeError("weights= is for a linear model's intervals for new observations.")
        return None

    def _relative_variance(self) -> Callable[[Block], Array] | None:
        """What gives the factor by which that variance differs from row to row, if it does."""
        return None
