"""What a result has if its response is in classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Labelled, NewRows, PerRow
from inferreg.core.fit import Fit
from inferreg.covariance.groups import group_specs
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.schema import Encoded, label
from inferreg.data.source import Source, crossed_names
from inferreg.errors import DataError, InferregError, NotApplicable, check_fraction
from inferreg.formula.values import as_labels
from inferreg.inference.classification import (
    ROC,
    by_class,
    confusion,
    cost_matrix,
    decide,
    decided_labels,
    roc_curve,
)
from inferreg.records import Array
from inferreg.results.lazy import lazy_on_dask

if TYPE_CHECKING:
    from inferreg.results.base import Results as _Results
else:
    _Results = object


Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass
class _Conditional:
    """A method that a result has only if it has some other `member`."""

    method: Any
    member: str

    def __get__(self, result: Any, owner: type | None = None) -> Any:
        if result is not None:
            getattr(result, self.member)
        return self.method.__get__(result, owner)


def requires(member: str) -> Callable[[Method], Method]:
    """Make a method absent from any result that lacks a member."""
    return cast(Any, partial(_Conditional, member=member))


class Classifier(_Results):
    """Decisions from a fit's probabilities, for results whose response can be in classes.

    Where it is not, they are absent. In their tables, weights count as trials.
    """

    @property
    def classes(self) -> list[Any]:
        """The classes' labels, the reference first."""
        if not self.fit.response.categorical:
            raise NotApplicable(
                "Only a model of probabilities has classes. Use Binomial or mnlogit."
            )
        levels = self.schema.responses[0].levels if len(self.schema.responses) == 1 else None
        return list(levels or (0, 1))

    @property
    def _event(self) -> Any:
        """The class whose probability is predicted, if there are two."""
        if self.fit.response.several:
            raise NotApplicable("An ROC curve needs one probability. Fit a logit of each class.")
        return self.classes[1]

    def _event_notes(self) -> list[str]:
        if not self.fit.response.categorical or self.schema.responses[0].levels is None:
            return []
        return [f"The event is {self.schema.endog_name} = {self._event}."]

    @requires("classes")
    @lazy_on_dask
    def classify(
        self,
        exog: NewRows = None,
        costs: ArrayLike | None = None,
        *,
        transform: bool = True,
        offset: PerRow = None,
        exposure: PerRow = None,
    ) -> Labelled:
        """The most probable class of each row, or the one of least expected cost.

        Parameters
        ----------
        exog, transform, offset, exposure
            As for `predict`. A row with a missing predictor gets a missing class.
        costs
            ``costs[i][j]`` is the cost of choosing class j when the truth is class i, in the order
            of `classes`. A frame is matched by its labels.

        Returns
        -------
        A label for each row.
        """
        matrix = None if costs is None else cost_matrix(costs, self.classes)
        labels = pd.Series(self.classes).to_numpy()
        if exog is None:
            return self._per_row(partial(_chosen, self.fit, matrix, labels))
        predicted = self.predict(exog, transform, offset=offset, exposure=exposure)
        chosen = decided_labels(labels, by_class(np.asarray(predicted)), matrix)
        return label(chosen, getattr(predicted, "index", None))

    @requires("classes")
    def pred_table(
        self, threshold: float | None = None, *, costs: ArrayLike | None = None
    ) -> Array:
        """Counts of the rows used by true class (row) and predicted class (column), as an array.

        Parameters
        ----------
        threshold
            Of two classes, the second is predicted where its probability exceeds this.
        costs
            As for `classify`.

        Returns
        -------
        A square array.
        """
        return self.confusion(threshold=threshold, costs=costs).to_numpy()

    @requires("classes")
    def confusion(
        self,
        data: NewRows = None,
        *,
        threshold: float | None = None,
        costs: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """`pred_table` with the classes' labels, on the rows used or on other `data`.

        Parameters
        ----------
        data
            A table with the response. By default, the rows used in the fit.
        threshold, costs
            As for `pred_table`.

        Returns
        -------
        A square frame.
        """
        if threshold is not None:
            if costs is not None or len(self.classes) > 2:
                raise InferregError("threshold is for two classes and no costs. Give costs alone.")
            check_fraction("threshold", threshold)
            costs = [[0, threshold], [1 - threshold, 0]]
        matrix = None if costs is None else cost_matrix(costs, self.classes)
        counts = self._scored(data).reduce(partial(_confusion, self.fit, matrix))
        actual, predicted = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(counts, actual, predicted)

    @requires("_event")
    def roc(self, data: NewRows = None, *, cluster: Clusters = None) -> ROC:
        """The ROC curve, with its `auc`, on the rows used or on other `data` with the response.

        Parameters
        ----------
        data
            A table with the response. By default, the rows used in the fit.
        cluster
            The clusters that the area's standard error allows for, or False for none. By default
            those of the fit, if any; on other `data`, if it has the columns that named them.

        Returns
        -------
        The curve.

        Examples
        --------
        >>> import inferreg as ir
        >>> data = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
        >>> print(f"{ir.logit('y ~ x', data).fit().roc().auc:.3f}")
        0.889
        """
        groups = self._clusters if cluster is None else cluster
        ways = {} if groups is None or groups is False else group_specs(groups)
        source = self.design.frame("An ROC curve") if data is None else Source(data)
        if cluster is None:
            ways = {key: way for key, way in ways.items() if _is_in(source, way, data is None)}
        if data is None:
            rows, labels = self.design.rows, [self.design.per_row(ways[key], key) for key in ways]
        else:
            encoded = self._encoded(source)
            rows, kept = encoded.rows, slice(None) if encoded.kept is None else encoded.kept
            labels = [source.per_row(way, key).iloc[kept] for key, way in ways.items()]
        ranking, chances, others, events, *sampling = rows.per_row(partial(_ranked, self.fit)).T
        codes = [*map(_cluster_codes, labels)]
        return roc_curve(ranking, chances, others, events, next(iter(sampling), None), codes)

    @property
    def auc(self) -> float:
        """The area under the ROC curve on the rows used."""
        return self.roc(cluster=False).auc

    def _scored(self, data: Any) -> Rows:
        """The rows used, or the complete rows of a table with the response."""
        return self.design.rows if data is None else self._encoded(data).rows

    def _encoded(self, data: Any) -> Encoded:
        if self.schema.formula is None:
            raise DataError("Scoring new rows needs a formula. Compare classify(exog) with them.")
        return self.schema.encode(data, response=True)


def _is_in(source: Source, way: Any, fitted: bool) -> bool:
    """Whether some rows have a fit's clusters. Values, unlike names, are for those `fitted`."""
    if not isinstance(way, str):
        return fitted
    return way in source.names or bool(crossed_names(way, source.names))


def _cluster_codes(labels: pd.Series) -> Array:
    """A row with no label is a cluster of its own."""
    codes = as_labels(labels).codes
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def _decisions(fit: Fit, costs: Array | None, block: Block) -> Array:
    return decide(costs, by_class(fit.predict(block)))


def _chosen(fit: Fit, costs: Array | None, labels: Array, block: Block) -> Array:
    return labels[_decisions(fit, costs, block)]


def _confusion(fit: Fit, costs: Array | None, block: Block) -> Array:
    return confusion(_decisions(fit, costs, block), fit.response.outcomes(block))


def _ranked(fit: Fit, block: Block) -> Array:
    eta, response = fit.predictor(block), fit.response
    sampling = [] if block.sampling is None else [block.sampling]
    rising = np.where(response.jacobian(eta)[:, 0, 0] < 0, -eta, eta)
    return np.column_stack([rising, response.mean(eta), response.outcomes(block), *sampling])
