"""What ordered and unordered classes share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import NewRows
from inferreg.core.response_map import OnLogOdds
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, count, listing
from inferreg.families.glm import whole_trials
from inferreg.records import Array, frozen
from inferreg.results.classifier import Classifier

_MOST_CLASSES = 200


@frozen
class Classes(OnLogOdds):
    """A probability for each of some `classes`."""

    classes: int

    several = True

    @property
    def categorical(self) -> bool:
        return True

    @property
    def loss_name(self) -> str:
        return "multinomial deviance" if self.classes > 2 else "Binomial deviance"

    def distribution(self, eta: Array, dispersion: float, weights: Array) -> Any:
        from scipy import stats

        return stats.multinomial(whole_trials(weights), self.mean(eta))

    def frequencies(self, block: Block) -> Array | None:
        return block.weights

    def outcomes(self, block: Block) -> Array:
        return np.equal.outer(block.y, np.arange(self.classes)) * block.row_weights[:, None]

    def residuals(self, block: Block, eta: Array, kind: str) -> Array:
        """The "response" or "pearson" residual of each row in each class; or its "deviance" one."""
        if kind == "deviance":
            return np.sqrt(self.loss(block, eta) * block.row_precision)
        probabilities = self.mean(eta)
        residuals = class_residuals(block.y, probabilities.T)
        if kind == "pearson":
            residuals *= np.sqrt(block.row_precision / np.maximum(probabilities.T, 1e-300))
        return residuals.T


def own_class(y: Array) -> Array:
    """Where each row's own class is in a flattened array with a row for each class."""
    return y.astype(np.intp) * len(y) + np.arange(len(y))


def class_residuals(y: Array, shares: Array) -> Array:
    """1 for a row's own class and 0 for the others, less the probabilities: a row for each class."""
    # The others' sum keeps its digits where the own class's probability rounds to 1.
    residuals, own = -shares, own_class(y)
    residuals.put(own, 0)
    residuals.put(own, -residuals.sum(axis=0))
    return residuals


def read_classes(design: Design) -> Sequence[Any]:
    """The response's levels, which must be few, but more than one."""
    name, levels = design.schema.endog_name, design.schema.responses[0].levels or ()
    if len(levels) < 2:
        raise FitError(
            f"The response {name} is constant on the rows used, so there is nothing to "
            "explain. Check the column and any filter."
        )
    if len(levels) > (most := min(_MOST_CLASSES, max(design.rows.n // 2, 20))):
        raise DataError(
            f"{name} has {count(len(levels), 'distinct value')}, such as {listing(levels[:3])}: "
            f"too many to be classes. Merge them into {most} at most, or use ols."
        )
    return levels


def with_probabilities(self: Classifier, data: NewRows = None) -> pd.DataFrame:
    """Add the most probable class, `fitted`, and the probability of each.

    Parameters
    ----------
    data
        Rows to predict. By default, the model's columns on the rows used.

    Returns
    -------
    A frame with those rows and the new columns.
    """
    if data is None:
        self.design.frame("augment")
    probabilities = np.asarray(self.predict(None if data is None else Source(data)))
    added = {f"p[{each}]": probabilities[:, j] for j, each in enumerate(self.classes)}
    return self._beside(data, {"fitted": self.classify(data)} | added)
