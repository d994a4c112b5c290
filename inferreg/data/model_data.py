"""What a result knows of its model."""

from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inferreg.absent import explain_absence
from inferreg.data.block import SECOND_RESPONSE, Block
from inferreg.data.design import Design
from inferreg.data.schema import Schema
from inferreg.errors import NotApplicable
from inferreg.limits import require_memory, within_memory
from inferreg.records import Array


class ModelData:
    """A model's formula, names and data. A loaded result's has the first two only."""

    def __init__(self, design: Design) -> None:
        self.design = design

    if not TYPE_CHECKING:
        __getattr__ = explain_absence

    @property
    def _observed(self) -> Design:
        """The rows that have data, predictions and residuals to show. A fit's may be fewer."""
        return self.design

    @property
    def schema(self) -> Schema:
        """What the model knows of its columns, without the rows."""
        return self.design.schema

    @property
    def formula(self) -> str | None:
        """The formula as typed; None for a model made from arrays."""
        return self.schema.formula

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.schema.endog_name

    @property
    def exog_names(self) -> list[Any]:
        """The names of the design's columns."""
        return list(self.schema.coding.names)

    @property
    def endog(self) -> Array:
        """The response on the rows used; for successes and failures, the share of successes."""
        return self._observed.proportions.per_row(attrgetter("y"))

    @property
    def weights(self) -> Array:
        """The precision weights on the rows used; ones if there are none."""
        return self._observed.rows.per_row(attrgetter("row_precision"))

    var_weights = weights

    @property
    def freq_weights(self) -> Array:
        """The frequency weights on the rows used; ones if there are none."""
        return self._observed.rows.per_row(_counts)

    @property
    def offset(self) -> Array | None:
        """The `offset` argument on the rows used; None if there was none."""
        return self._offset_argument("offset")

    @property
    def exposure(self) -> Array | None:
        """As in statsmodels, the log of the `exposure` on the rows used; None if there was none."""
        return self._offset_argument("exposure")

    def _offset_argument(self, name: str) -> Array | None:
        if name not in self.schema.offset_arguments:
            return None
        if self.schema.offsets or len(self.schema.offset_arguments) > 1:
            raise NotApplicable(
                f"The {name} is kept only in a sum with others. Read it from the data."
            )
        return self._observed.rows.per_row(attrgetter("offset"))

    @property
    def data(self) -> "LabelledData":
        """The response and the design with their labels, under statsmodels' names."""
        return LabelledData(self)

    @property
    @within_memory
    def exog(self) -> Array:
        """The design matrix on the rows used. It is built anew each time: fitting needs none."""
        block = self._observed.rows.collect("exog")
        require_memory(
            block.n * len(block.shift), "The design matrix", "Use fewer rows or columns."
        )
        return block.raw()


class LabelledData:
    """The rows that a model uses, and the names of its columns."""

    def __init__(self, model: ModelData) -> None:
        self._model, self.xnames, self.ynames = model, model.exog_names, model.endog_names

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._model._observed.frame("data.frame").columns())

    @property
    def row_labels(self) -> pd.Index:
        return self._model._observed.frame("row_labels").index

    @property
    def orig_exog(self) -> Any:
        return self._model._observed.wrap(self._model.exog, self.xnames)

    @property
    def orig_endog(self) -> Any:
        design = self._model._observed
        if design.paired:
            return design.wrap(design.rows.per_row(_pairs), self.ynames.rsplit(" + ", 1))
        return design.wrap(self._model.endog)


def _counts(block: Block) -> Array:
    return np.ones(block.n) if block.counts is None else block.counts


def _pairs(block: Block) -> Array:
    return np.column_stack([block.y, block.extras[SECOND_RESPONSE]])
