"""The results of a multinomial logit."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.core.newton import turned
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.schema import label
from inferreg.data.source import Source
from inferreg.errors import FitError, check_choice
from inferreg.inference.prediction import ClassPrediction, log_odds_with_error
from inferreg.models.categorical.solver import ClassDeviance, MultinomialFit, fit_multinomial
from inferreg.records import Array, record, stored
from inferreg.report import Report
from inferreg.results.base import index_of
from inferreg.results.classifier import Classifier
from inferreg.results.lazy import lazy_intervals_on_dask, lazy_on_dask
from inferreg.results.likelihood import LikelihoodResults


def check_cov_type(cov_type: str | None) -> None:
    """Refuse the covariances that need one leverage for each row."""
    if str(cov_type).upper() in ("HC2", "HC3", "CR2"):
        raise FitError(f"A multinomial fit has no {cov_type} covariance. Use HC0, HC1 or cluster.")


@record("multinomial-results")
class MultinomialResults(Classifier, LikelihoodResults):
    """A multinomial logit.

    `params`, `bse`, `tvalues` and `pvalues` have a column for each class but the first. In a
    hypothesis, a coefficient is named by its class and its column, as in ``"car:income = 0"``.
    """

    fit: MultinomialFit

    @property
    def classes(self) -> list[Any]:
        """The classes' labels, the reference first."""
        return list(self.schema.responses[0].levels or ())

    @cached_property
    def names(self) -> Sequence[Any]:
        """The names of the coefficients, class by class."""
        return self._joined(self.schema.coding.names)

    def _joined(self, columns: Sequence[Any]) -> tuple[str, ...]:
        return tuple(f"{each}:{column}" for each in self.classes[1:] for column in columns)

    @cached_property
    def _index(self) -> pd.Index | None:
        if not self.schema.labelled:
            return None
        levels = [self.classes[1:], list(self.schema.coding.names)]
        return pd.MultiIndex.from_product(levels, names=[self.schema.endog_name, None])

    def _by_name(self, values: Array, columns: Any = None) -> Any:
        if values.ndim > 1:
            return super()._by_name(values, columns)
        matrix = values.reshape(self._runs, -1).T.copy()
        if not self.schema.labelled:
            return matrix
        index = index_of(self.schema.coding.names).view()
        return label(matrix, index, self._class_index.view())

    @cached_property
    def _class_index(self) -> pd.Index:
        return pd.Index(self.classes[1:], tupleize_cols=False)

    @property
    def _columns(self) -> Fit:
        return self.fit.columns

    @property
    def aliased(self) -> list[Any]:
        """The names of the columns that earlier ones explain fully."""
        return [self.schema.coding.names[j] for j in np.flatnonzero(self._columns.aliased)]

    @property
    def fittedvalues(self) -> Any:
        """As in statsmodels, the log odds against the first class. `predict` gives probabilities."""
        return self.predict(which="linear")

    @property
    def resid(self) -> Any:
        """1 for a row's own class and 0 for the others, less the probabilities."""
        return self._per_row(self.fit.residuals, self.classes)

    @property
    def resid_pearson(self) -> Any:
        """`resid` times √(w/p), for each class's probability p."""
        return self._per_row(partial(_pearson_residuals, self.fit), self.classes)

    @property
    def resid_deviance(self) -> Any:
        """The root of each row's deviance. Among several classes it has no sign."""
        return self._per_row(partial(_deviance_residuals, self.fit))

    @stored
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self.design.rows.reduce(partial(_pearson, self.fit))

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return -self.deviance / 2

    @property
    def null_deviance(self) -> float:
        """The deviance at the classes' shares; without an intercept, at equal probabilities."""
        totals = self.fit.totals
        if self.k_constant:
            return -2 * float(totals @ np.log(totals / totals.sum()))
        return 2 * float(totals.sum()) * math.log(len(totals))

    @lazy_on_dask
    def predict(  # type: ignore[override]
        self, exog: Any = None, transform: bool = True, *, which: str = "mean"
    ) -> Any:
        """The probability of each class, or with ``which="linear"`` the log odds against the first.

        The other arguments are those of every `predict`.
        """
        check_choice("which", which, ("mean", "linear"))
        if which == "linear":
            return self._rows_of(self.fit.predictor, exog, transform, self.classes[1:])
        return self._rows_of(partial(_probabilities, self.fit), exog, transform, self.classes)

    def _rows_of(
        self, function: Callable[[Block], Array], exog: Any, transform: bool, columns: Any = None
    ) -> Any:
        if exog is None:
            return self._per_row(function, columns)
        new = self.schema.encode(exog, transform=transform)
        return new.wrap(self._on_new(new, function), columns)

    @lazy_intervals_on_dask
    def get_prediction(  # type: ignore[override]
        self, exog: Any = None, transform: bool = True
    ) -> ClassPrediction:
        """Each class's probability, with its standard error and an interval inside (0, 1)."""
        function = partial(log_odds_with_error, self.fit, self.covariance)
        values = self._rows_of(function, exog, transform)
        log_odds, errors = np.hsplit(np.asarray(values), 2)
        index = getattr(values, "index", None)
        return ClassPrediction(log_odds, errors, self.covariance.df, self.classes, index)

    def augment(self, data: Any = None) -> pd.DataFrame:
        """The model's columns, or all of `data`, with the class `fitted` and each probability."""
        if data is None:
            self.design.frame("augment")
        probabilities = np.asarray(self.predict(None if data is None else Source(data)))
        added = {f"p[{each}]": probabilities[:, j] for j, each in enumerate(self.classes)}
        return self._beside(data, {"fitted": self.classify(data)} | added)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A frame with a row for each coefficient, named by its `outcome` and its `term`."""
        columns = self.schema.coding.names
        frame = super().tidy(alpha, exponentiate=exponentiate).assign(term=[*columns] * self._runs)
        frame.insert(0, "outcome", [each for each in self.classes[1:] for _ in columns])
        return frame

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        *args: Any,
        **options: Any,
    ) -> Report:
        """The report. `xname` may name just the design's columns."""
        if xname is not None and len(xname) == len(self.schema.coding.names):
            xname = self._joined(xname)
        return super().summary(yname, xname, *args, **options)

    def _covariance(self, cov_type: str, cov_kwds: dict[str, Any], use_t: Any) -> Covariance:
        check_cov_type(cov_type)
        return super()._covariance(cov_type, cov_kwds, use_t)

    def _outcomes(self) -> Callable[[Block], Array]:
        return partial(_outcomes, len(self.classes))

    def _objective(self) -> ClassDeviance:
        return self.fit.objective(self.design.rows)

    def _refit(self, rows: Rows) -> MultinomialFit:
        return fit_multinomial(rows, len(self.classes), self.fit.theta)

    def _deviance_within(self, columns: Array) -> float:
        if not columns.shape[1]:
            return 2 * float(self.fit.totals.sum()) * math.log(len(self.classes))
        rows = self.design.rows.mapped(partial(turned, self._columns.root @ columns))
        return fit_multinomial(rows, len(self.classes)).deviance

    @property
    def _loss_name(self) -> str:
        return "multinomial deviance" if self._runs > 1 else "Binomial deviance"

    @property
    def _ratio_name(self) -> str:
        return "odds ratio"

    def _notes(self) -> list[str]:
        reference = f"{self.schema.endog_name} = {self.classes[0]}"
        return [f"Coefficients are log odds against {reference}.", *super()._notes()]


def _probabilities(fit: MultinomialFit, block: Block) -> Array:
    return fit.mean(fit.predictor(block))


def _pearson_residuals(fit: MultinomialFit, block: Block) -> Array:
    probabilities = np.maximum(_probabilities(fit, block), 1e-300)
    return fit.residuals(block) * np.sqrt(block.precision[:, None] / probabilities)


def _deviance_residuals(fit: MultinomialFit, block: Block) -> Array:
    return np.sqrt(fit.loss(block) * block.precision)


def _pearson(fit: MultinomialFit, block: Block) -> float:
    squares = np.square(_pearson_residuals(fit, block)).sum(axis=1)
    return float(squares.sum() if block.counts is None else np.dot(squares, block.counts))


def _outcomes(classes: int, block: Block) -> Array:
    return np.equal.outer(block.y, np.arange(classes)) * np.reshape(
        1.0 if block.weights is None else block.weights, (-1, 1)
    )
