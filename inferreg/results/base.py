"""What every result has: coefficients, predictions, a summary and saving."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import attrgetter
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.absent import explain_absence
from inferreg.arguments import Labelled, NewRows, PerRow
from inferreg.core.fit import Fit
from inferreg.core.response_map import Identity
from inferreg.data.block import Block, as_proportions
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.data.schema import Encoded, Schema, label
from inferreg.data.source import Source
from inferreg.errors import (
    DataError,
    FitError,
    InferregError,
    NotApplicable,
    check_choice,
    count,
    listing,
    warn,
)
from inferreg.inference.estimates import TIDY_COLUMNS, as_ratios
from inferreg.limits import keep_within_memory
from inferreg.records import Array, frozen, stored
from inferreg.report import Displayable, Report, Table, significant
from inferreg.results.aliasing import aliasing_notes
from inferreg.results.lazy import lazy_on_dask
from inferreg.results.statistics import COUNTS, Statistic, TableColumn, values

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

    from inferreg.diagnostics.diagnose import Diagnosis
    from inferreg.diagnostics.findings import Finding


@frozen
class Results:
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

    as_text, as_latex = Displayable.as_text, Displayable.as_latex
    as_html, as_markdown = Displayable.as_html, Displayable.as_markdown
    __repr__, _repr_html_ = Displayable.__repr__, Displayable._repr_html_

    if not TYPE_CHECKING:
        __getattr__ = explain_absence

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keep_within_memory(cls)

    @property
    def design(self) -> Design:
        """The schema, and the rows used if the result still has them."""
        return self.model.design

    @property
    def schema(self) -> Schema:
        """What the model knows of its columns, without the rows."""
        return self.model.design.schema

    @cached_property
    def names(self) -> Sequence[Any]:
        """The names of the coefficients."""
        return self.fit.names(self.schema.coding.names)

    @cached_property
    def _index(self) -> pd.Index | None:
        return index_of(tuple(self.names)) if self.schema.labelled else None

    def _by_name(self, values: Array, columns: Any = None) -> Any:
        """A copy of a value or a row for each coefficient, labelled if the data were."""
        return label(values.copy(), None if self._index is None else self._index.view(), columns)

    @property
    def params(self) -> Labelled:
        """The coefficients; NaN for an aliased column."""
        return self._by_name(self.fit.params)

    @property
    def _results(self) -> Self:
        """The same with arrays in place of pandas objects, as statsmodels scripts reach them."""
        model = copy(self.model)
        model.design = replace(self.design, schema=replace(self.schema, labelled=False))
        return replace(self, model=model)

    @property
    def _as_fitted(self) -> Self:
        """The same, whose data, predictions and residuals are on just the rows of its `design`."""
        same = self.model._observed is self.design
        return self if same else replace(self, model=ModelData(self.design))

    def _at(self, params: Any, scale: float | None = None) -> Self:
        """The result with other coefficients, shaped or labelled as `params` are, to predict with."""
        own: Any = self.params
        fit = self.fit
        labelled = isinstance(params, pd.Series | pd.DataFrame) and not isinstance(own, np.ndarray)
        if labelled and params.index.is_unique and set(params.index) == set(own.index):
            params = params.loc[own.index]
        values = np.asarray(params, dtype=float)
        fits = values.shape in (own.shape, fit.params.shape)
        values = values.ravel(order="F")
        if not fits or not np.isfinite(values[~fit.aliased]).all():
            raise InferregError(f"params needs a number for each of {listing(self.names)}.")
        theta = fit.coordinates.to_solver(np.nan_to_num(values))
        null = fit.null if np.isnan(values).any() else fit.null[:, :0]
        if scale is not None and not fit.response.discrete:
            if not 0 < scale < np.inf:
                raise InferregError(f"scale must be a positive number, not {scale}.")
            fit = replace(fit, dispersion=scale)
        return replace(self, fit=replace(fit, params=values, theta=theta, null=null))

    @property
    def aliased(self) -> list[Any]:
        """The names of the columns that earlier ones explain fully."""
        names = self.fit.columns.names(self.schema.coding.names)
        return [names[j] for j in np.flatnonzero(self.fit.columns.aliased).tolist()]

    @property
    def nobs(self) -> int:
        """The number of rows used, counting frequency weights."""
        return self.fit.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows dropped for missing values, or separated by absorbed effects."""
        return self.schema.n_dropped

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, written, implied or absorbed, and otherwise 0."""
        return self.fit.k_constant

    @property
    def df_resid(self) -> float:
        """The number of rows less the number of parameters."""
        return self.fit.df_resid

    @property
    def df_model(self) -> float:
        """The number of parameters apart from intercepts and auxiliary ones."""
        others = sum(1 if each.auxiliary else self.k_constant for each in self.fit.blocks)
        return self.nobs - self.df_resid - others

    @property
    def scale(self) -> float:
        """The dispersion: for least squares, the unbiased estimate RSS/(n − p) of σ²."""
        return self.fit.dispersion

    @property
    def fittedvalues(self) -> Labelled:
        """The prediction for each row used."""
        return self.predict()

    @property
    def resid(self) -> Labelled:
        """The response less the prediction, for each row used."""
        return self._on_rows(None, self.fit, self.fit.residuals, self._outcomes)

    @property
    def resid_response(self) -> Labelled:
        """The same as `resid`."""
        return self.resid

    def _per_row(self, function: Callable[[Block], Array], columns: Any = None) -> Any:
        return self.design.wrap(self.design.rows.per_row(function), columns)

    @lazy_on_dask
    def predict(
        self,
        exog: NewRows = None,
        transform: bool = True,
        *,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
    ) -> Labelled:
        """Predict the response: one value for each row given, NaN where a predictor is missing.

        Parameters
        ----------
        exog
            A table with the formula's columns, or rows of the design if the model was made from
            arrays. By default, the rows used in the fit.
        transform
            False if `exog` holds rows of the design although the model has a formula.
        which
            "mean", or "linear" for the linear predictor.
        offset, exposure
            For the new rows, if the model was given them as arrays.

        Returns
        -------
        The predictions, with the rows' index if they have one.
        """
        fit, outcomes = self._on_scale(which)
        new = self._encode(exog, transform, offset, exposure)
        return self._on_rows(new, fit, fit.predict, outcomes)

    def get_distribution(
        self,
        exog: NewRows = None,
        transform: bool = True,
        *,
        offset: PerRow = None,
        exposure: PerRow = None,
        var_weights: ArrayLike | None = None,
        n_trials: ArrayLike = 1,
    ) -> "rv_frozen":
        """The distribution of each row's response, taking the estimates as the truth.

        Parameters
        ----------
        exog, transform, offset, exposure
            As for `predict`.
        var_weights
            The precision of a continuous response, for all rows or for each. By default, that
            which the fit's weights give.
        n_trials
            For events or classes, the number of trials in which they are counted.

        Returns
        -------
        A frozen SciPy distribution, with `rvs`, `cdf` and `ppf`.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.poisson("claims ~ 1", {"claims": [0, 1, 2, 5]}).fit()
        >>> res.get_distribution().sf(3).round(3)
        array([0.143, 0.143, 0.143, 0.143])
        """
        if var_weights is None:
            weighted = self.schema.weighted and not self.fit.response.discrete
            known = self._precisions(exog) if weighted else 1.0
            if known is None:
                raise DataError("The fit is weighted, and the new rows are not. Pass var_weights=.")
            var_weights = (
                Source(exog).per_row(known, "weights") if isinstance(known, str) else known
            )
        weights = np.multiply(np.asarray(var_weights, dtype=float), np.asarray(n_trials))
        new = self._encode(exog, transform, offset, exposure)
        eta = np.asarray(self._on_rows(new, self.fit, self.fit.predictor))
        if weights.shape not in ((), (len(eta),)) or not (weights > 0).all():
            raise InferregError(
                "var_weights and n_trials must be positive: one, or one for each row."
            )
        return self.fit.distribution(eta, self.scale, weights)

    def _precisions(self, exog: Any) -> Any:
        """The weights of the rows used; or for new rows, the name of their column if they have it."""
        if exog is None:
            return self.design.rows.per_row(attrgetter("row_precision"))
        name = self.schema.weight_column
        return name if self.schema.formula and name in Source(exog).names else None

    @property
    def _outcomes(self) -> pd.Index | None:
        """The labels of a prediction's columns, if it has several."""
        if not self.fit.response.several:
            return None
        return pd.Index(self.schema.responses[0].levels, tupleize_cols=False)

    def _on_scale(self, which: str) -> tuple[Fit, pd.Index | None]:
        """The fit that predicts the mean or the linear predictors, and the labels of several."""
        check_choice("which", which, ("mean", "linear", *["prob"] * self.fit.response.categorical))
        if which != "linear":
            return self.fit, self._outcomes
        positions = tuple(k for k, each in enumerate(self.fit.blocks) if not each.auxiliary)
        names = pd.Index([each.name for each in self.fit.predictors], tupleize_cols=False)
        several = len(names) > 1 or names[0] is not None
        return replace(self.fit, response=Identity(positions, several)), names if several else None

    def _encode(self, exog: Any, transform: bool, offset: Any, exposure: Any) -> Encoded | None:
        if exog is None:
            return None
        exog = [exog] if np.isscalar(exog) else exog
        return self.schema.encode(exog, offset=offset, exposure=exposure, transform=transform)

    def _for_predictions(self) -> dict[str, Any]:
        """The stored statistics that prediction intervals need, by name."""
        return {}

    def _on_rows(
        self, new: Encoded | None, fit: Fit, function: Callable[[Block], Array], columns: Any = None
    ) -> Any:
        """A function's values on the rows used, or on new ones with NaN where the fit cannot predict."""
        if new is None:
            observed = self.model._observed
            return observed.wrap(observed.rows.per_row(function), columns)
        new.check_exposure(fit.unexposed)
        found = new.rows.per_row(function)
        if fit.response.outside and (lost := np.isnan(np.atleast_2d(found.T)[0]).sum()):
            warn(f"The prediction is NaN on {count(lost, 'row')} {fit.response.outside}")
        if (fit.null.size or fit.projection.rank) and not (
            known := new.rows.per_row(fit.predictable)
        ).all():
            found[~known] = np.nan
            cause = "the collinearity among the training columns does not hold there"
            if fit.projection.rank:
                cause = f"no rows of the fit connect those levels, or {cause}"
            rows = count(np.sum(~known), "row")
            warn(f"The prediction is not estimable, and so NaN, on {rows}: {cause}.")
        return new.wrap(found, columns)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A frame with a row for each coefficient, or with `exponentiate` for each ratio.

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
        numbers = self._numbers(alpha)
        if exponentiate and self.fit.response.ratio_name:
            numbers = self._as_ratios(numbers)
        frame = pd.DataFrame(numbers, columns=TIDY_COLUMNS[: numbers.shape[1]])
        frame.insert(0, "term", list(self.names))
        return frame

    def _as_ratios(self, numbers: Array) -> Array:
        """`_numbers` for exp(coef). Auxiliary parameters are no logs of ratios, and stay as they are."""
        ratios = as_ratios(numbers)
        for each in self.fit.blocks:
            if each.auxiliary:
                ratios[each.span] = numbers[each.span]
        return ratios

    def _numbers(self, alpha: float) -> Array:
        """A row for each coefficient: its estimate, and any standard error, test and interval."""
        return self.fit.params[:, None]

    def glance(self) -> pd.DataFrame:
        """A frame of one row, with the statistics of the whole fit."""
        named = values((each for each in self._statistics() if each.name), self)
        return pd.DataFrame([{each.name: value for each, value in named}])

    def _statistics(self) -> Iterator[Statistic]:
        """What `summary`, `glance` and `summary_col` report of the whole fit."""
        yield from COUNTS

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        known, ratio = (self.tidy(alpha), tuple(self._statistics())), ""
        with suppress(InferregError):
            ratio = self.fit.response.ratio_name
        fit = self.fit
        yield TableColumn(
            self,
            self.model_name,
            self.schema,
            *known,
            ratio_name=ratio,
            notes=() if fit.on_boundary is None else tuple(fit.notes),
            auxiliary=tuple(str(each.name) for each in fit.blocks if each.auxiliary),
            prefixed={
                each.prefixed(name): (str(each.name), str(name))
                for each in fit.predictors
                if each.name is not None
                for name in self.schema.coding.names
            },
        )

    @stored
    def _response_mean(self) -> float | None:
        """The mean of the response under the fit's weights, unless it is one of several classes."""
        if self.fit.response.several:
            return None
        total, weight = self.design.rows.reduce(_response_total)
        return float(total / weight)

    def augment(self, data: NewRows = None) -> pd.DataFrame:
        """The model's columns on the rows used, with `fitted` and `resid`.

        Given `data`, all its rows and columns, with `fitted` alone. A name that is taken gets
        a dot before it.

        Parameters
        ----------
        data
            A table to predict for. By default, the rows used in the fit.

        Returns
        -------
        A new frame.
        """
        if data is not None:
            return self._beside(data, {"fitted": self.predict(data)})
        return self._beside(None, {"fitted": self.predict(), "resid": self.resid})

    def _beside(self, data: Any, added: dict[str, Any]) -> pd.DataFrame:
        """New columns beside those of `data`, or beside the model's own if that is None."""
        if data is not None:
            frame = pd.DataFrame(Source(data).columns())
        elif self.schema.formula is None:
            frame = pd.DataFrame(
                self.model.exog, self.model._observed.frame("augment").index, self.names
            )
            frame.insert(0, self.schema.endog_name, self.model.endog, allow_duplicates=True)
        else:
            used = dict.fromkeys(n for each in self.schema.every_variable for n in each.columns)
            frame = pd.DataFrame(self.model._observed.frame("augment").columns(used))
        return frame.assign(**{"." * (k in frame) + k: np.asarray(v) for k, v in added.items()})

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
        """The report: facts about the fit, the coefficients, and notes if there are any.

        Parameters
        ----------
        yname, xname, title
            Text to show in place of the response's name, the coefficients' names and the title.
        alpha
            One less the level of the intervals.
        slim
            Show only the first facts.
        exponentiate
            Show odds ratios or rate ratios, exp(coef).
        method
            How the intervals are found, as in `conf_int`: "profile", for a likelihood.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        if xname is not None and len(xname) != len(self.names):
            raise InferregError(f"xname needs a name for each of {len(self.names)} coefficients.")
        left = [("Dep. Variable", yname or self.schema.endog_name), ("Model", self.model_name)]
        right: list[tuple[str, str]] = []
        for each, value in values((each for each in self._statistics() if each.label), self):
            (left if each.left else right).append((each.label, each.show(value)))
        facts = Table.from_pairs(*(side[:4] if slim else side for side in (left, right)))
        shown = self if method is None else self._with_errors("method=")._with_intervals(method)
        tables = shown._tables(self.names if xname is None else xname, alpha, exponentiate)
        notes = [*self._notes(), *[f"Intervals are by the {method} method."] * bool(method)]
        return Report(title or f"{self.model_name} Regression Results", [facts, *tables], notes)

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        heading = self.fit.response.ratio_name if exponentiate else "coef"
        pairs = zip(names, self.tidy(exponentiate=exponentiate)["estimate"], strict=True)
        return [Table([[str(name), significant(value)] for name, value in pairs], ["", heading])]

    def _notes(self) -> list[str]:
        return [*self.schema.notes, *aliasing_notes(self.fit, self.names)]

    def _consistent(self) -> bool:
        """For a loaded result: whether what its family added to the file fits the rest."""
        return True

    def _refuse_if_sampled(self, what: str) -> None:
        if self.schema.sampled:
            raise NotApplicable(
                f"{what} does not hold under sampling weights, which give no true likelihood. For "
                "a design-based test, use wald_test or wald_test_terms."
            )

    @property
    def _clusters(self) -> Any:
        """The groups within which the fit lets rows be correlated, as `cluster=` takes them."""
        return None

    def _linearised(self) -> Any:
        """The result whose residuals and leverages stand for its own: itself, unless it is a curve."""
        return self

    def _with_errors(self, job: str) -> Any:
        """The result with one set of standard errors that a job needs; or why there is none."""
        raise FitError(f"{job} needs standard errors, which a {self.model_name} fit does not have.")

    def _most_general(self) -> "Results":
        """The same fit as a result of a wider kind, if that has more checks and comparisons."""
        return self

    def _own_checks(self) -> "Iterator[Finding | str]":
        """What `diagnose` should find or remark on the assumptions of this family alone."""
        return iter(())

    def diagnose(self) -> "Diagnosis":
        """What is wrong with the fit, most serious first, in plain words."""
        from inferreg.diagnostics.diagnose import diagnose

        return diagnose(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result, without any rows of data, to a file that `inferreg.load` opens.

        Parameters
        ----------
        path
            The file to write.
        """
        from inferreg.storage.archive import save

        save(self, path)


def _response_total(block: Block) -> Array:
    block = as_proportions(block)
    return np.array([np.dot(block.y, block.row_weights), block.row_weights.sum()])


@lru_cache(maxsize=64)
def index_of(names: tuple[Any, ...]) -> pd.Index:
    """Making an index of text takes as long as a small fit."""
    return pd.Index(names, tupleize_cols=False)
