"""The results of a binomial model, which also classify."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.errors import DataError
from inferreg.families.response import as_proportions
from inferreg.inference.classification import ROC, roc_curve
from inferreg.models.glm.results import GLMResults
from inferreg.records import Array, record
from inferreg.results.classifier import Classifier


class BinaryClassifier(Classifier):
    """Decisions from the probability of an event. In its tables, weights count as trials."""

    @property
    def classes(self) -> list[Any]:
        """The label of a row without the event, and that of the event."""
        levels = self.schema.responses[0].levels if len(self.schema.responses) == 1 else None
        return list(levels or (0, 1))

    def _outcomes(self) -> Callable[[Block], Array]:
        return _outcomes

    def roc(self, data: Any = None) -> ROC:
        """The ROC curve, with its `auc`, on the rows used or on other `data` with the response.

        Examples
        --------
        >>> import inferreg as ir
        >>> data = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
        >>> print(f"{ir.logit('y ~ x', data).fit().roc().auc:.3f}")
        0.889
        """
        rows = self._scored(data)
        if data is None:
            self.design.frame("An ROC curve")
        return roc_curve(*rows.per_row(partial(_ranked, self.fit)).T)

    @property
    def auc(self) -> float:
        """The area under the ROC curve on the rows used."""
        return self.roc().auc

    def _notes(self) -> list[str]:
        event = f"The event is {self.schema.endog_name} = {self.classes[1]}."
        labelled = self.schema.responses[0].levels is not None
        return [event] * labelled + super()._notes()


@record("binomial-results")
class BinomialResults(BinaryClassifier, GLMResults):
    """A generalised linear model of the probability of an event."""


def _outcomes(block: Block) -> Array:
    block = as_proportions(block)
    if block.y.min(initial=0) < 0 or block.y.max(initial=0) > 1:
        raise DataError("The response must lie between 0 and 1. Code it as it was in the fit.")
    return (np.array([1 - block.y, block.y]) * (1 if block.weights is None else block.weights)).T


def _ranked(fit: Fit, block: Block) -> Array:
    eta = fit.predictor(block)
    return np.column_stack(
        [np.where(fit.mean_slope(eta) < 0, -eta, eta), fit.mean(eta), _outcomes(block)]
    )
