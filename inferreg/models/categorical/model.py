"""The multinomial logit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.core.parameters import Coordinates
from inferreg.data.design import Request
from inferreg.errors import FormulaError
from inferreg.models.base import Model
from inferreg.models.categorical.classes import read_classes
from inferreg.models.categorical.results import MultinomialResults
from inferreg.models.categorical.solver import MultinomialFit, fit_multinomial
from inferreg.models.glm.options import starting_theta
from inferreg.models.likelihood import WithRowLikelihoods
from inferreg.models.multi_index.model import LikelihoodModel


def mnlogit(
    formula: str,
    data: Data,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> MNLogit:
    """The multinomial logit from a formula: log(pₖ / p₀) = xβₖ for each class k but the first.

    The response holds labels or numbers. The reference is the first in sorted order, or in a
    categorical's own.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"mode": ["bus", "car", "car", "train"]}
    >>> ir.mnlogit("mode ~ 1", data).fit().predict().head(1).round(6)
        bus  car  train
    0  0.25  0.5   0.25
    """
    request = Request(
        weights, freq_weights, sampling_weights, subset=subset, missing=missing, panel=panel
    )
    return MNLogit._of_formula(formula, data, request)


class MNLogit(WithRowLikelihoods, LikelihoodModel[MultinomialResults]):
    """The multinomial logit on arrays.

    Parameters
    ----------
    endog, exog
        Each row's class, and the design matrix. No intercept is added: see `add_constant`.
    weights, freq_weights, sampling_weights, missing
        As for `mnlogit`.
    """

    from_formula = staticmethod(mnlogit)  # type: ignore[assignment]

    classes = True
    _name, _results = "MNLogit", MultinomialResults

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(weights, freq_weights, sampling_weights, missing=missing)
        self._read_arrays(endog, exog, request)

    def _configure(self, request: Request) -> Request:
        return replace(request, labels=True)

    def _maximum(self, start_params: Any, maxiter: int) -> MultinomialFit:
        if self.schema.offsets:
            raise FormulaError("mnlogit has a predictor for each class, and takes no offset().")
        rows, classes = self.design.rows, read_classes(self.design)
        start = starting_theta(start_params, Coordinates.of(rows), len(classes) - 1)
        return fit_multinomial(rows, classes, start, maxiter, self.schema.variables)

    # A column is aliased for every class at once, and is named once.
    _warn_of_aliasing = Model._warn_of_aliasing
