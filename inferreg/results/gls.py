"""The results of generalised least squares with a full covariance matrix."""

from typing import Any

from inferreg.errors import FitError
from inferreg.models.linear.results import LinearResults
from inferreg.models.linear.simple_form import SimpleForm
from inferreg.models.linear.whitening import WhitenedFit
from inferreg.records import record
from inferreg.results.base import Results


@record("gls-results")
class GLSResults(LinearResults):
    """A linear model with correlated errors. Sums of squares are those of the whitened rows."""

    fit: WhitenedFit

    resid = Results.resid

    def simple_form(self) -> SimpleForm:
        raise FitError("simple_form needs uncorrelated errors. Use ols or wls.")

    def _noise(self, exog: Any, weights: Any, index: Any) -> Any:
        """A new row's variance is σ²/weight, but only the user knows its weight."""
        return None if weights is None else super()._noise(exog, weights, index)
