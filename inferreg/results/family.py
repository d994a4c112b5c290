"""What every model with a family and a link has."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.data.block import Block
from inferreg.data.schema import Encoded
from inferreg.errors import check_choice, count, warn
from inferreg.families.glm import Family, Gaussian, NegativeBinomial
from inferreg.families.response import TRIALS, Response, family_rows, survey
from inferreg.inference.prediction import LinkPrediction
from inferreg.models.glm.solver import GLMFit, deviance_at, deviance_within
from inferreg.records import Array, record, stored
from inferreg.results.deviance import DevianceResults
from inferreg.results.lazy import lazy_intervals_on_dask, lazy_on_dask


@record("family-results")
class FamilyResults(DevianceResults):
    """A model with a family. `estimated_scale` is whether its dispersion was estimated."""

    fit: GLMFit
    estimated_scale: bool = False

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self.fit.family

    @property
    def _response(self) -> Response:
        return survey(family_rows(self.design))

    @property
    def _named_model(self) -> bool:
        """Whether it is `logit`, `probit` or `poisson`, which statsmodels treats apart from `glm`."""
        return self.model_name in ("Logit", "Probit", "Poisson")

    @property
    def resid_pearson(self) -> Any:
        """(y − μ)·√(w/V(μ))."""
        return self._per_row(partial(self.fit.residuals, kind="pearson"))

    @property
    def resid_deviance(self) -> Any:
        """The root of each row's deviance, with the sign of y − μ."""
        return self._per_row(partial(self.fit.residuals, kind="deviance"))

    resid_dev = resid_deviance

    @property
    def resid_working(self) -> Any:
        """(y − μ)·g′(μ), on the scale of the linear predictor."""
        return self._per_row(partial(self.fit.residuals, kind="working"))

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self.fit.pearson

    @stored
    def null_deviance(self) -> float:
        """The deviance of the null model; NaN if that has no valid means."""
        rows = family_rows(self.design)
        if self.fit.constant is None:
            return deviance_at(rows, self.family, 0.0)
        if self.schema.offsets or self.schema.offset_arguments or self.fit.response_mean <= 0:
            return deviance_within(survey(rows), self.family, self.fit.constant[:, None])
        return deviance_at(rows, self.family, float(self.family.link(self.fit.response_mean)))

    @property
    def _quasi(self) -> bool:
        return self.family.discrete and (self.estimated_scale or self.scale != 1)

    @property
    def _concentrated(self) -> bool:
        """Whether the likelihood is taken at RSS/n, as it is for least squares."""
        return self.estimated_scale and self.family == Gaussian()

    @stored
    def _llf(self) -> float:
        return self._likelihood(self.fit, self.scale)

    def _likelihood(self, fit: GLMFit, dispersion: float) -> float:
        """The log-likelihood of a fit to this model's rows."""
        scale = fit.deviance / self.nobs if self._concentrated else dispersion
        if not scale > 0:
            return math.inf
        saturated = family_rows(self.design).reduce(partial(_saturated, fit.family, scale))
        return saturated - fit.deviance / scale / 2

    @property
    def llf(self) -> float:
        """The log-likelihood. A discrete family whose dispersion is not 1 has none."""
        if self._quasi:
            raise AttributeError("A quasi-likelihood fit has no llf, aic or bic. Use its deviance.")
        return self._llf

    @lazy_on_dask
    def predict(
        self, exog: Any = None, transform: bool = True, *, which: str = "mean", **offsets: Any
    ) -> Any:
        """Predict the mean, or with ``which="linear"`` the linear predictor.

        The other arguments, `offset` and `exposure` among them, are those of every `predict`.
        """
        check_choice("which", which, ("mean", "linear"))
        if which == "linear":
            linear = replace(self, fit=replace(self.fit, family=Gaussian()))
            return linear.predict(exog, transform, **offsets)
        return super().predict(exog, transform, **offsets)

    def _on_new(self, new: Encoded, function: Callable[[Block], Array]) -> Array:
        if self.family.domain != (-math.inf, math.inf):
            outside = np.isnan(self.fit.mean(new.rows.per_row(self.fit.predictor)))
            if outside.any():
                warn(
                    f"The prediction is NaN on {count(outside.sum(), 'row')} where the "
                    f"{self.family.link.name} link gives no valid mean. Use a link without an "
                    "edge, such as the log or the logit, to extrapolate."
                )
        return super()._on_new(new, function)

    @lazy_intervals_on_dask
    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        *,
        which: str = "mean",
        **offsets: Any,
    ) -> LinkPrediction:
        """Predictions with standard errors and intervals. The arguments are those of `predict`."""
        check_choice("which", which, ("mean", "linear"))
        if which == "linear":
            linear = replace(self, fit=replace(self.fit, family=Gaussian()))
            return linear.get_prediction(exog, transform, weights, **offsets)
        plain = super().get_prediction(exog, transform, weights, **offsets)
        return LinkPrediction(**vars(plain), family=self.family, short_names=self._named_model)

    @property
    def _loss_name(self) -> str:
        if isinstance(self.family, NegativeBinomial):
            return f"NegativeBinomial deviance at alpha = {self.family.alpha:g}"
        gaussian = isinstance(self.family, Gaussian)
        return "squared error" if gaussian else f"{self.family.name} deviance"

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self.scale == 0:
            notes.append("The fit is exact: with no error left, there is nothing to test.")
        if self.fit.on_edge:
            notes.append(
                f"The maximum is on the edge: the mean of {count(self.fit.on_edge, 'row')} is at "
                f"a limit of its range under the {self.family.link.name} link. Standard errors and "
                "tests do not allow for that. Use conf_int(method='profile'), or a link with no edge."
            )
        return notes


def _saturated(family: Family, scale: float, block: Block) -> float:
    """Weights on a row of successes and failures repeat it; on any other they are its precision."""
    weights = block.row_weights
    precision = block.extras.get(TRIALS, block.precision)
    each = family.saturated(block.y, precision, scale)
    return float(np.dot(each, weights / np.where(precision > 0, precision, 1)))
