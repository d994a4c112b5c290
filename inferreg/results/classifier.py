"""What a result has if its response is in classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.schema import label
from inferreg.errors import DataError, InferregError, check_fraction
from inferreg.inference.classification import confusion, cost_matrix, decide
from inferreg.records import Array
from inferreg.results.base import Results
from inferreg.results.lazy import lazy_on_dask


class Classifier(Results):
    """Decisions from a fit's probabilities."""

    @property
    def classes(self) -> list[Any]:
        """The classes' labels, the reference first."""
        raise NotImplementedError

    def _outcomes(self) -> Callable[[Block], Array]:
        """A function that gives each row's weight in each class."""
        raise NotImplementedError

    @lazy_on_dask
    def classify(self, exog: Any = None, costs: Any = None, **options: Any) -> Any:
        """The most probable class of each row, or the one of least expected cost.

        Parameters
        ----------
        exog, **options
            As for `predict`. A row with a missing predictor gets a missing class.
        costs
            ``costs[i][j]`` is the cost of choosing class j when the truth is class i, in the order
            of `classes`. A frame is matched by its labels.
        """
        matrix = None if costs is None else cost_matrix(costs, self.classes)
        labels = pd.Series(self.classes).to_numpy()
        if exog is None:
            return self._per_row(partial(_chosen, self.fit, matrix, labels))
        predicted = self.predict(exog, **options)
        probabilities = _by_class(np.asarray(predicted))
        labels = labels[decide(matrix, probabilities)]
        if (unknown := np.isnan(probabilities[:, 0])).any():
            labels = labels.astype(float if labels.dtype.kind in "iuf" else object)
            labels[unknown] = np.nan
        return label(labels, getattr(predicted, "index", None))

    def pred_table(self, threshold: float | None = None, *, costs: Any = None) -> Array:
        """Counts of the rows used by true class (row) and predicted class (column), as an array.

        Of two classes, the second is predicted where its probability exceeds the `threshold`.
        """
        return self.confusion(threshold=threshold, costs=costs).to_numpy()

    def confusion(
        self, data: Any = None, *, threshold: float | None = None, costs: Any = None
    ) -> pd.DataFrame:
        """`pred_table` with the classes' labels, on the rows used or on other `data`."""
        if threshold is not None:
            if costs is not None or len(self.classes) > 2:
                raise InferregError("threshold is for two classes and no costs. Give costs alone.")
            check_fraction("threshold", threshold)
            costs = [[0, threshold], [1 - threshold, 0]]
        matrix = None if costs is None else cost_matrix(costs, self.classes)
        counts = self._scored(data).reduce(partial(_confusion, self.fit, self._outcomes(), matrix))
        actual, predicted = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(counts, actual, predicted)

    def _scored(self, data: Any) -> Rows:
        """The rows used, or the complete rows of a table with the response."""
        if data is None:
            return self.design.rows
        if self.schema.formula is None:
            raise DataError("Scoring new rows needs a formula. Compare classify(exog) with them.")
        return self.schema.encode(data, response=True).rows


def _by_class(means: Array) -> Array:
    return means if means.ndim == 2 else np.column_stack([1 - means, means])


def _decisions(fit: Fit, costs: Array | None, block: Block) -> Array:
    return decide(costs, _by_class(fit.mean(fit.predictor(block))))


def _chosen(fit: Fit, costs: Array | None, labels: Array, block: Block) -> Array:
    return labels[_decisions(fit, costs, block)]


def _confusion(
    fit: Fit, outcomes: Callable[[Block], Array], costs: Array | None, block: Block
) -> Array:
    return confusion(_decisions(fit, costs, block), outcomes(block))
