"""From probabilities to classes, and how well they tell the classes apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import DataError, InferregError, listing
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, integer


def cost_matrix(costs: Any, classes: Sequence[Any]) -> Array:
    """The cost of each decision (column) for each true class (row). A frame is matched by label."""
    if isinstance(costs, pd.DataFrame):
        places = [
            pd.Index(axis, dtype=object).get_indexer_for(pd.Index(classes, dtype=object))
            for axis in costs.axes
        ]
        if all(len(each) == len(classes) and each.min() >= 0 for each in places):
            costs = costs.iloc[places[0], places[1]]
        elif not all(isinstance(axis, pd.RangeIndex) for axis in costs.axes):
            raise InferregError(f"Label the rows and columns of costs with {listing(classes, 10)}.")
    try:
        matrix = np.asarray(costs, dtype=float)
    except (TypeError, ValueError):
        matrix = np.zeros(0)
    if matrix.shape != (len(classes),) * 2 or not np.isfinite(matrix).all():
        raise InferregError(
            "costs must be a matrix of finite numbers, with a row for each true class and a column "
            f"for each decision, in the order {listing(classes, 10)}."
        )
    return matrix


def decide(costs: Array | None, probabilities: Array) -> Array:
    """The position of the class of least expected cost, or the most probable; the first if tied."""
    if costs is None:
        return probabilities.argmax(axis=1)
    return np.dot(probabilities, costs).argmin(axis=1)


def confusion(decisions: Array, outcomes: Array) -> Array:
    """The weight of each true class (row) given each decision, from the rows' weights by class."""
    return np.array([np.bincount(decisions, each, outcomes.shape[1]) for each in outcomes.T])


@dataclass(frozen=True, eq=False, repr=False)
class ROC(Displayable):
    """The receiver operating characteristic of predicted probabilities.

    Attributes
    ----------
    thresholds
        Falling from infinity. A row is called an event if its probability is at least this.
    fpr, tpr
        The shares of the other rows, and of the events, that are called events.
    events, others
        The total weight of each.
    """

    thresholds: Array
    fpr: Array
    tpr: Array
    events: float
    others: float

    @property
    def auc(self) -> float:
        """The chance that an event outranks another row, with ties counted as a half."""
        return float(np.trapezoid(self.tpr, self.fpr))

    def summary_frame(self) -> pd.DataFrame:
        """The curve, with a row for each threshold."""
        return pd.DataFrame({"threshold": self.thresholds, "fpr": self.fpr, "tpr": self.tpr})

    def summary(self) -> Report:
        facts = [("Events", integer(self.events)), ("Others", integer(self.others))]
        return Report("ROC Curve", [Table.from_pairs([("AUC", fixed(self.auc, 4)), *facts])])


def roc_curve(ranking: Array, probabilities: Array, others: Array, events: Array) -> ROC:
    """The curve of rows with these weights. `ranking` orders them even where probabilities round."""
    if not (others.any() and events.any()):
        raise DataError("An ROC curve needs rows of both classes. Pass more rows.")
    order = np.argsort(ranking)[::-1]
    last = np.flatnonzero(np.diff(ranking[order], append=-np.inf))
    false, true = (np.append(0, each[order].cumsum()[last]) for each in (others, events))
    thresholds = np.append(np.inf, probabilities[order[last]])
    return ROC(thresholds, false / false[-1], true / true[-1], true[-1], false[-1])
