"""The results of a multinomial logit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from inferreg.arguments import Labelled
from inferreg.data.schema import label
from inferreg.models.categorical.classes import with_probabilities
from inferreg.models.categorical.solver import MultinomialFit
from inferreg.models.multi_index.results import SeveralIndices
from inferreg.records import Array, record
from inferreg.report import Report
from inferreg.results.base import index_of
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import MaximumLikelihood
from inferreg.results.statistics import SCALE, Statistic, TableColumn


@record("multinomial-logit")
class MultinomialResults(MaximumLikelihood, Classifier, InferentialResults):
    """A multinomial logit.

    `params`, `bse`, `tvalues` and `pvalues` have a column for each class but the first. In a
    hypothesis, a coefficient is named by its class and its column, as in ``"car:income = 0"``.
    """

    fit: MultinomialFit

    @cached_property
    def _index(self) -> pd.Index | None:
        if not self.schema.labelled:
            return None
        levels = [self.classes[1:], list(self.schema.coding.names)]
        return pd.MultiIndex.from_product(levels, names=[self.schema.endog_name, None])

    def _by_name(self, values: Array, columns: Any = None) -> Any:
        if values.ndim > 1:
            return super()._by_name(values, columns)
        matrix = values.reshape(len(self.fit.blocks), -1).T.copy()
        if not self.schema.labelled:
            return matrix
        index = index_of(self.schema.coding.names).view()
        return label(matrix, index, self._class_index.view())

    @cached_property
    def _class_index(self) -> pd.Index:
        return pd.Index(self.classes[1:], tupleize_cols=False)

    @property
    def fittedvalues(self) -> Labelled:
        """As in statsmodels, the log odds against the first class. `predict` gives probabilities."""
        return self._per_row(self.fit.predictor, self._class_index)

    augment, pearson_chi2 = with_probabilities, SeveralIndices.pearson_chi2

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A frame with a row for each coefficient, named by its `outcome` and its `term`.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        exponentiate
            Give odds ratios or rate ratios, exp(coef).

        Returns
        -------
        The estimates with their standard errors, tests and intervals, where those exist.
        """
        columns = self.schema.coding.names
        frame = (
            super()
            .tidy(alpha, exponentiate=exponentiate)
            .assign(term=[*columns] * len(self.fit.blocks))
        )
        frame.insert(0, "outcome", [each for each in self.classes[1:] for _ in columns])
        return frame

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
        *,
        exponentiate: bool = False,
        method: str | None = None,
    ) -> Report:
        """The report. `xname` may name just the design's columns.

        Parameters
        ----------
        yname, xname, title, alpha, slim, exponentiate, method
            As for `Results.summary`.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        if xname is not None and len(xname) == len(self.schema.coding.names):
            xname = self.fit.names(xname)
        return super().summary(
            yname, xname, title, alpha, slim, exponentiate=exponentiate, method=method
        )

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield from (SCALE.shown(False), *self._likelihood_statistics())

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        (whole,) = super()._table_columns(alpha)
        for each in self.fit.blocks:
            yield replace(whole, estimates=whole.estimates[each.span], part=str(each.name))

    def _consistent(self) -> bool:
        labels = [each.name for each in self.fit.blocks]
        return self.fit.basis.shape[:-1] == self.schema.shift.shape and labels == self.classes[1:]

    def _notes(self) -> list[str]:
        reference = f"{self.schema.endog_name} = {self.classes[0]}"
        return [f"Coefficients are log odds against {reference}.", *super()._notes()]
