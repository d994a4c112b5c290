"""What every result has: coefficients, predictions, a summary and saving."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.data.schema import Encoded, Schema, label
from inferreg.data.source import Source
from inferreg.errors import InferregError, count, warn
from inferreg.records import Array, record
from inferreg.report import Displayable, Report, Table, integer, significant
from inferreg.results.aliasing import aliasing_notes
from inferreg.results.lazy import lazy_on_dask

Facts = list[tuple[str, str]]


@record("results")
class Results(Displayable):
    """A fitted model.

    Attributes
    ----------
    model
        The model, with its `formula`, `endog`, `exog` and their names.
    model_name
        What kind it is, such as "OLS".
    fit
        The solver's record.
    """

    model: ModelData
    model_name: str
    fit: Fit

    @property
    def design(self) -> Design:
        return self.model.design

    @property
    def schema(self) -> Schema:
        return self.model.design.schema

    @property
    def names(self) -> Sequence[Any]:
        """The names of the coefficients."""
        return self.schema.coding.names

    @cached_property
    def _index(self) -> pd.Index | None:
        return index_of(tuple(self.names)) if self.schema.labelled else None

    def _by_name(self, values: Array, columns: Any = None) -> Any:
        """A copy of a value or a row for each coefficient, labelled if the data were."""
        return label(values.copy(), None if self._index is None else self._index.view(), columns)

    @property
    def params(self) -> Any:
        """The coefficients; NaN for an aliased column."""
        return self._by_name(self.fit.params)

    @property
    def aliased(self) -> list[Any]:
        """The names of the columns that earlier ones explain fully."""
        return [self.names[j] for j in np.flatnonzero(self.fit.aliased).tolist()]

    @property
    def nobs(self) -> int:
        """The number of rows used, counting frequency weights."""
        return self.fit.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows dropped for missing values."""
        return self.schema.n_dropped

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, written or implied, and otherwise 0."""
        return int(self.schema.coding.constant is not None)

    @property
    def df_resid(self) -> float:
        """The number of rows less the number of parameters."""
        return self.fit.df_resid

    @property
    def df_model(self) -> float:
        """The number of parameters apart from the intercept."""
        return self.nobs - self.df_resid - self.k_constant

    @property
    def scale(self) -> float:
        """The dispersion: for least squares, the unbiased estimate RSS/(n − p) of σ²."""
        return self.fit.dispersion

    @property
    def fittedvalues(self) -> Any:
        """The prediction for each row used."""
        return self._per_row(partial(_mean, self.fit))

    @property
    def resid(self) -> Any:
        """The response less the prediction, for each row used."""
        return self._per_row(partial(_residual, self.fit))

    def _per_row(self, function: Callable[[Block], Array], columns: Any = None) -> Any:
        return self.design.wrap(self.design.rows.per_row(function), columns)

    @lazy_on_dask
    def predict(
        self, exog: Any = None, transform: bool = True, *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """Predict the response: one value for each row given, NaN where a predictor is missing.

        Parameters
        ----------
        exog
            A table with the formula's columns, or rows of the design if the model was made from
            arrays. By default, the rows used in the fit.
        transform
            False if `exog` holds rows of the design although the model has a formula.
        offset, exposure
            For the new rows, if the model was given them as arrays.
        """
        if exog is None:
            return self._per_row(partial(_mean, self.fit))
        new = self.schema.encode(exog, offset=offset, exposure=exposure, transform=transform)
        return new.wrap(self._on_new(new, partial(_mean, self.fit)))

    def _on_new(self, new: Encoded, function: Callable[[Block], Array]) -> Array:
        """A function's values on new rows, with NaN where the fit cannot predict."""
        new.check_exposure(self.fit.mean)
        values = new.rows.per_row(function)
        if self.fit.null.size:
            estimable = new.rows.per_row(partial(_estimable, self.fit))
            if not estimable.all():
                values[~estimable] = np.nan
                warn(
                    f"The prediction is not estimable, and so NaN, on {count(np.sum(~estimable), 'row')}"
                    ": the collinearity among the training columns does not hold there."
                )
        return values

    @property
    def _loss_name(self) -> str:
        """What `_loss` measures. Models are ranked together only if it is the same."""
        return "squared error"

    def _loss(self, block: Block) -> Array:
        """Each row's loss, without its weight: what cross-validation scores the model by."""
        return _residual(self.fit, block) ** 2

    def tidy(self) -> pd.DataFrame:
        """A frame with a row for each coefficient."""
        return pd.DataFrame({"term": list(self.names), "estimate": self.fit.params})

    def glance(self) -> pd.DataFrame:
        """A frame of one row, with the statistics of the whole fit."""
        return pd.DataFrame([self._statistics()])

    def _statistics(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("nobs", "n_dropped", "df_model", "df_resid")}

    def augment(self, data: Any = None) -> pd.DataFrame:
        """The model's columns on the rows used, with `fitted` and `resid`.

        Given `data`, all its rows and columns, with `fitted` alone. A name that is taken gets
        a dot before it.
        """
        if data is not None:
            return self._beside(data, {"fitted": self.predict(data)})
        return self._beside(None, {"fitted": self.predict(), "resid": self.resid})

    def _beside(self, data: Any, added: dict[str, Any]) -> pd.DataFrame:
        """New columns beside those of `data`, or beside the model's own if that is None."""
        if data is not None:
            frame = pd.DataFrame(Source(data).columns())
        elif self.schema.formula is None:
            frame = pd.DataFrame(self.model.exog, self.design.frame("augment").index, self.names)
            frame.insert(0, self.schema.endog_name, self.model.endog, allow_duplicates=True)
        else:
            used = dict.fromkeys(n for each in self.schema.every_variable for n in each.columns)
            frame = pd.DataFrame(self.design.frame("augment").columns(used))
        return frame.assign(**{"." * (k in frame) + k: np.asarray(v) for k, v in added.items()})

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
    ) -> Report:
        """The report: facts about the fit, the coefficients, and notes if there are any.

        Parameters
        ----------
        yname, xname, title
            Text to show in place of the response's name, the coefficients' names and the title.
        alpha
            One less the level of the intervals.
        slim
            Show only the first facts.
        """
        if xname is not None and len(xname) != len(self.names):
            raise InferregError(f"xname needs a name for each of {len(self.names)} coefficients.")
        left, right = self._facts()
        left = [
            ("Dep. Variable", yname or self.schema.endog_name),
            ("Model", self.model_name),
            *left,
        ]
        facts = Table.from_pairs(*(side[:4] if slim else side for side in (left, right)))
        tables = self._tables(self.names if xname is None else xname, alpha)
        return Report(
            title or f"{self.model_name} Regression Results", [facts, *tables], self._notes()
        )

    def _facts(self) -> tuple[Facts, Facts]:
        """The two columns at the head of the summary."""
        counts = {
            "No. Observations": self.nobs,
            "Df Residuals": self.df_resid,
            "Df Model": self.df_model,
        }
        return [(name, integer(value)) for name, value in counts.items()], []

    def _tables(self, names: Sequence[Any], alpha: float) -> list[Table]:
        rows = [[str(n), significant(v)] for n, v in zip(names, self.fit.params, strict=True)]
        return [Table(rows, ["", "coef"])]

    def _notes(self) -> list[str]:
        return [*self.schema.notes, *aliasing_notes(self.fit, self.names)]

    def diagnose(self) -> Any:
        """What is wrong with the fit, most serious first, in plain words."""
        from inferreg.diagnostics.diagnose import diagnose

        return diagnose(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result, without any rows of data, to a file that `inferreg.load` opens."""
        from inferreg.storage.archive import save

        save(self, path)


@lru_cache(maxsize=64)
def index_of(names: tuple[Any, ...]) -> pd.Index:
    """Making an index of text takes as long as a small fit."""
    return pd.Index(names, tupleize_cols=False)


def _mean(fit: Fit, block: Block) -> Array:
    return fit.mean(fit.predictor(block))


def _residual(fit: Fit, block: Block) -> Array:
    return block.y - _mean(fit, block)


def _estimable(fit: Fit, block: Block) -> Array:
    return fit.estimable(block.matrix())
