"""From probabilities to classes, and how well they tell the classes apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.errors import DataError, InferregError, check_choice, listing
from inferreg.inference import reference
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, integer
from inferreg.report.numbers import limit_headings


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


def by_class(means: Array) -> Array:
    """Probabilities with a column for each class, though of two only the event's is predicted."""
    return means if means.ndim == 2 else np.column_stack([1 - means, means])


def decided_labels(labels: Array, probabilities: Array, costs: Array | None = None) -> Array:
    """The label that `decide` chooses for each row, and NaN for one with no probabilities."""
    chosen = labels[decide(costs, probabilities)]
    if (unknown := np.isnan(probabilities[:, 0])).any():
        chosen = chosen.astype(float if chosen.dtype.kind in "iuf" else object)
        chosen[unknown] = np.nan
    return chosen


def confusion(decisions: Array, outcomes: Array) -> Array:
    """The weight of each true class (row) given each decision, from the rows' weights by class."""
    return np.array([np.bincount(decisions, each, outcomes.shape[1]) for each in outcomes.T])


class _Sampled(NamedTuple):
    """A class under sampling weights: its size, and its squared weights at each threshold."""

    size: float
    squares: Array


class _Clustered(NamedTuple):
    """The area's variance over clusters, and their number: the least, if there are several ways."""

    variance: float
    size: int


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
    _sampled: tuple[_Sampled, _Sampled] | None = None
    _clustered: _Clustered | None = None

    @property
    def auc(self) -> float:
        """The chance that an event outranks another row, with ties counted as a half."""
        return float(np.trapezoid(self.tpr, self.fpr))

    @cached_property
    def auc_se(self) -> float:
        """DeLong's standard error of the `auc` for given probabilities, summed over any clusters."""
        if self._clustered:
            return self._clustered.variance**0.5
        variance = 0.0
        classes = (self.others, self.fpr, self.tpr), (self.events, self.tpr, self.fpr)
        for k, (total, own, other) in enumerate(classes):
            shares = np.diff(own)
            size, squares = self._sampled[k] if self._sampled else (total, shares * total)
            # A row's placement is the share of the other class above it, with ties as a half.
            placements = (other[1:] + other[:-1]) / 2
            placements -= placements[shares.argmax()]
            spread = squares @ (placements - shares @ placements) ** 2 / total**2
            variance += spread * size / (size - 1) if size > 1 else np.nan
        return float(variance**0.5)

    def conf_int(self, alpha: float = 0.05, method: str = "logit") -> tuple[float, float]:
        """An interval for the `auc`, from `auc_se`. With clusters it has t tails.

        Parameters
        ----------
        alpha
            One less the level.
        method
            "logit" is symmetric in the log odds of the area, and covers better near 1. "delong"
            is symmetric in the area, and cut at 0 and 1.

        Returns
        -------
        The limits; NaN if the rows show no spread, as when the classes do not overlap.
        """
        check_choice("method", method, ("logit", "delong"))
        df = self._clustered.size - 1 if self._clustered else np.inf
        area, margin = self.auc, float(reference.critical(alpha, df)) * self.auc_se
        if not (margin > 0 and 0 < area < 1):
            return np.nan, np.nan
        if method == "delong":
            return max(area - margin, 0.0), min(area + margin, 1.0)
        odds = area / (1 - area) * np.exp(np.array([-margin, margin]) / (area * (1 - area)))
        return tuple((odds / (1 + odds)).tolist())

    def summary_frame(self) -> pd.DataFrame:
        """The curve, with a row for each threshold."""
        return pd.DataFrame({"threshold": self.thresholds, "fpr": self.fpr, "tpr": self.tpr})

    def summary(self, alpha: float = 0.05) -> Report:
        """The area with its interval, and the sizes of the classes.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        row = [fixed(each, 4) for each in (self.auc, self.auc_se, *self.conf_int(alpha))]
        header = ["", "estimate", "std err", *limit_headings(alpha)]
        units = f"{self._clustered.size:,} clusters" if self._clustered else "independent rows"
        notes = [
            f"Events: {integer(self.events)}. Others: {integer(self.others)}.",
            f"The standard error is DeLong's, for {units}, and the interval is found on the "
            "logit scale. The area is too high if the probabilities were fitted to these rows.",
        ]
        return Report("ROC Curve", [Table([["AUC", *row]], header)], notes)


def roc_curve(
    ranking: Array,
    probabilities: Array,
    others: Array,
    events: Array,
    sampling: Array | None = None,
    clusters: Sequence[Array] = (),
) -> ROC:
    """The curve of rows with these weights, which include any `sampling` weights.

    `ranking` orders the rows even where their probabilities round. `clusters` has the rows' codes
    for each way of clustering; a way with a single cluster is passed over.
    """
    if not (others.any() and events.any()):
        raise DataError("An ROC curve needs rows of both classes. Pass more rows.")
    order = np.argsort(ranking)[::-1]
    last = np.flatnonzero(np.diff(ranking[order], append=-np.inf))
    false, true = (np.append(0, each[order].cumsum()[last]) for each in (others, events))
    thresholds = np.append(np.inf, probabilities[order[last]])
    curve = ROC(thresholds, false / false[-1], true / true[-1], true[-1], false[-1])
    if ways := [codes[order] for codes in clusters if np.ptp(codes)]:
        ties = np.diff(last, prepend=-1)
        above, ahead = (np.repeat(x[1:] + x[:-1], ties) / 2 for x in (curve.fpr, curve.tpr))
        influence = events[order] * (1 - above - curve.auc) / curve.events
        influence += others[order] * (ahead - curve.auc) / curve.others
        curve = replace(curve, _clustered=_over_clusters(influence, ways))
    if sampling is None:
        return curve
    starts = np.append(0, last[:-1] + 1)
    first, second = (
        _Sampled(np.sum(each / sampling), np.add.reduceat((each * sampling)[order], starts))
        for each in (others, events)
    )
    return replace(curve, _sampled=(first, second))


def _over_clusters(influence: Array, ways: list[Array]) -> _Clustered:
    """The variance of a sum: by inclusion and exclusion, but no less than under any one way."""

    def one(crossed: Sequence[Array]) -> _Clustered:
        totals = pd.Series(influence).groupby(list(crossed)).sum().to_numpy()
        return _Clustered(float(len(totals) * totals.var(ddof=1)), len(totals))

    variances, sizes = zip(*(one([way]) for way in ways), strict=True)
    shared = (each for k in range(2, len(ways) + 1) for each in combinations(ways, k))
    total = sum(variances) - sum((-1) ** len(each) * one(each).variance for each in shared)
    return _Clustered(max(total, *variances), min(sizes))
