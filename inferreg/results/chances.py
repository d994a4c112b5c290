"""The chance of each value of a count."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Labelled, NewRows, PerRow
from inferreg.core.fit import Fit
from inferreg.core.response_map import OnLogOdds, ResponseMap
from inferreg.data.block import Block
from inferreg.errors import InferregError, NoRows
from inferreg.inference.prediction import Prediction
from inferreg.records import Array, frozen

if TYPE_CHECKING:
    from inferreg.results.inferential import InferentialResults as _Results
else:
    _Results = object

_MOST_COUNTS = 1_000


@frozen
class Chances(OnLogOdds):
    """The probability of each of some `counts`; or of one, if that is not an array."""

    density: ResponseMap
    counts: Array | int

    def _logs(self, eta: Array) -> tuple[Array, Array]:
        """The n × J log probabilities, and their n × J × K slopes."""
        with np.errstate(all="ignore"):
            found = [self.density.log_chance(float(k), eta) for k in np.atleast_1d(self.counts)]
        logs, slopes = map(np.array, zip(*found, strict=True))
        return logs.T, slopes.transpose(1, 0, 2)

    def mean(self, eta: Array) -> Array:
        chances = np.exp(self._logs(eta)[0])
        return chances if np.ndim(self.counts) else chances[:, 0]

    def jacobian(self, eta: Array) -> Array:
        logs, slopes = self._logs(eta)
        return np.exp(logs)[..., None] * slopes

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        logs, slopes = self._logs(eta)
        rest = np.maximum(-np.expm1(logs), 1e-300)
        return logs - np.log(rest), slopes / rest[..., None]


class Counted(_Results):
    """Predictions of the chance of each count, for a result whose `_on_scale` tries `_chances`."""

    def predict(
        self,
        exog: NewRows = None,
        transform: bool = True,
        *,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
        y_values: ArrayLike | None = None,
        linear: bool = False,
    ) -> Labelled:
        """Predict the mean; or, of a count, the chance of zero or of each value.

        Parameters
        ----------
        exog, transform, offset, exposure
            As for `Results.predict`.
        which
            "mean" for that of the response, or "linear" for the predictors. A count also has
            "prob-zero" for the chance of a zero from any source, and "prob" for the chance of each
            value. "mean-main" is the mean before any zeros are added or removed.
        y_values
            The counts for "prob". By default, from 0 to the largest that was fitted.
        linear
            True is an older spelling of ``which="linear"``.

        Returns
        -------
        A value for each row; or a row of them, for "prob" and for two linear predictors.
        """
        which = _with_counts("linear" if linear else which, y_values)
        return super().predict(exog, transform, which=which, offset=offset, exposure=exposure)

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
        y_values: ArrayLike | None = None,
    ) -> Prediction:
        """Predictions with standard errors and intervals.

        Parameters
        ----------
        exog, transform, which, offset, exposure, y_values
            As for `predict`.
        weights, average
            As for `InferentialResults.get_prediction`.

        Returns
        -------
        The predictions, whose `summary_frame` has the intervals.
        """
        options = {"which": _with_counts(which, y_values), "offset": offset, "exposure": exposure}
        return super().get_prediction(exog, transform, weights, average=average, **options)

    @property
    def _largest_count(self) -> float:
        return self.design.rows.reduce(largest_count, max)

    def _chances(self, which: Any) -> tuple[Fit, pd.Index | None] | None:
        """`_on_scale` for "prob-zero", "prob" or a tuple of counts; None for anything else."""
        if which == "prob-zero":
            return Fit.like(self.fit, response=Chances(self.fit.response, 0)), None
        if which == "prob":
            try:
                largest = self._largest_count
            except NoRows:
                raise NoRows("The fit's counts are not at hand. Pass y_values=range(20).") from None
            if largest > _MOST_COUNTS:
                raise InferregError(
                    f"The counts run to {largest:,.0f}: too many to list. Choose some, as in "
                    "predict(which='prob', y_values=range(20))."
                )
            which = tuple(range(int(largest) + 1))
        if not isinstance(which, tuple):
            return None
        return Fit.like(self.fit, response=Chances(self.fit.response, np.array(which))), pd.Index(
            which
        )


def largest_count(block: Block) -> float:
    """That of a block's responses."""
    return float(block.y.max())


def _with_counts(which: str, y_values: Any) -> Any:
    """`which`, or in place of "prob" the counts that were chosen."""
    if y_values is None:
        return which
    if which != "prob":
        raise TypeError("y_values= names the counts of which='prob'.")
    counts = np.atleast_1d(np.asarray(y_values, dtype=float))
    if counts.ndim > 1 or not len(counts) or not (np.abs(np.rint(counts)) == counts).all():
        raise InferregError("y_values must list whole numbers that are 0 or more.")
    return tuple(counts.astype(int).tolist())
