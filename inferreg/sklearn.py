"""Formula models as scikit-learn estimators. Only this module needs scikit-learn."""

import inspect
import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

import inferreg
from inferreg.arguments import NewRows
from inferreg.data.column import as_column
from inferreg.data.source import Source
from inferreg.errors import (
    DataError,
    FormulaError,
    InferregError,
    check_choice,
    count,
    listing,
    warn,
)
from inferreg.families import Binomial, Family
from inferreg.formula.namespace import Module, caller_scope, in_scope
from inferreg.formula.parse import quote
from inferreg.inference.classification import by_class, decided_labels
from inferreg.inference.unseen import averaged_over_levels
from inferreg.records import Array

__all__ = ["FormulaClassifier", "FormulaRegressor"]

WeightType = Literal["frequency", "sampling", "precision"]

_WEIGHTS = {"frequency": "freq_weights", "sampling": "sampling_weights", "precision": "weights"}

_PENALISED = ("ridge", "lasso", "elastic_net")

_UNSAMPLED = ("wls", "mixedlm", "mixedglm", "gee", *_PENALISED)
"""Models that refuse sampling weights, or in which the weights' scale has a meaning."""


class _FormulaEstimator(BaseEstimator):
    """What the two estimators share: all but the reading of the response."""

    _models: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        formula: str,
        model: str,
        family: Family | None,
        lam: float | None,
        options: Mapping[str, Any] | None,
        weight_type: WeightType | None,
        unseen: str,
        namespace: Mapping[str, Any] | None,
    ) -> None:
        self.formula, self.model, self.family, self.lam = formula, model, family, lam
        self.options, self.weight_type = options, weight_type
        self.unseen, self.namespace = unseen, namespace
        # By the time of a fit the caller is scikit-learn, perhaps in another process.
        self._scope = _needed_by(formula, caller_scope())

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin._scope = self._scope
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """X under the names that it had in the fit, or scikit-learn's x0, x1, … if it had none."""
        if hasattr(X, "columns"):
            table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(Source(X).columns())
        else:
            array = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=self)
            table = pd.DataFrame(array).infer_objects()
        validate_data(self, table, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(table.shape[1])])
        return table.set_axis(names, axis="columns")

    def _fit(self, X: Any, y: Any, name: Any, weights: Any, model: str, **defaults: Any) -> None:
        """Fit to a response that is matched to the rows by position, and is called `name`."""
        check_choice("model", self.model, self._models)
        check_choice("unseen", self.unseen, ("average", "raise"))
        table, right = self._table(X, reset=True), _right_side(self.formula)
        check_consistent_length(table, y, weights)
        name = name if isinstance(name, str) and name else "y"
        while name in table.columns or re.search(rf"\b{re.escape(name)}\b", right):
            name += "_"
        table[name] = y

        own = {"family": self.family, "lam": self.lam}
        options = defaults | {key: value for key, value in own.items() if value is not None}
        options |= self.options or {}
        weights = self._weights(weights, model)
        for key in weights.keys() & options.keys():
            raise InferregError(f"sample_weight and {key} are both given. Multiply them into one.")

        make = getattr(inferreg, model)
        for_model = {key: options.pop(key) for key in _keywords(make) & options.keys()}
        with in_scope({**self._scope, **(self.namespace or {})}):
            try:
                unfitted = make(f"{quote(name)} {right}", data=table, **for_model, **weights)
            except FormulaError as error:
                error.add_note(
                    "Give the estimator any function or constant of yours in namespace=."
                )
                raise
        for key in options.keys() - _keywords(unfitted.fit):
            raise InferregError(f"Neither {model} nor its fit takes {key}. Leave it out.")
        self.result_ = unfitted.fit(**options)

    def _weights(self, sample_weight: Any, model: str) -> dict[str, Array]:
        """The argument by which the model takes `sample_weight`."""
        check_choice("weight_type", self.weight_type, (None, *_WEIGHTS))
        if sample_weight is None:
            return {}
        weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        if not weights.any():
            raise DataError("Every sample_weight is zero. Give some rows a positive weight.")
        fractional = "precision" if model in _UNSAMPLED else "sampling"
        kind = self.weight_type or (fractional if (weights % 1).any() else "frequency")
        return {_WEIGHTS[kind]: weights}

    def _means(self, X: Any) -> Array:
        """The result's predictions, as an array of their own."""
        check_is_fitted(self, "result_")
        table, result = self._table(X, reset=False), self.result_
        try:
            means = np.array(result.predict(table))
        except DataError:
            if self.unseen == "raise":
                raise
            means = averaged_over_levels(result, table)
        if gaps := np.isnan(means.T).reshape(-1, len(means) or 1).any(axis=0).sum():
            warn(
                f"There is no prediction for {count(gaps, 'row')}, where a predictor is missing or "
                "the fit says nothing of the mix of values. Drop them, or impute before the estimator."
            )
        return means


class FormulaRegressor(RegressorMixin, _FormulaEstimator):
    """A model of a number, as a scikit-learn regressor.

    Parameters
    ----------
    formula
        The right side alone, such as ``"~ log(income) + C(region)"``. The columns of an array are
        x0, x1, and so on.
    model
        The name of a formula function: "ols", "wls", "iv", "glm", "poisson", "logit", "probit",
        "negativebinomial", "zeroinfl", "hurdle", "ridge", "lasso", "elastic_net", "quantreg", "rlm",
        "nls", "gam", "mixedlm", "mixedglm" or "gee".
    family
        The family, for a model that takes one.
    lam
        The penalty λ of ridge, the lasso or the elastic net. By default they cross-validate.
    options
        Other arguments of the formula function or of its `fit`, such as ``{"q": 0.9}`` or
        ``{"exposure": "years", "cluster": "firm"}``. Name columns of X, which follow the folds.
    weight_type
        What `sample_weight` is to the inference in `result_`. By default whole numbers are
        "frequency" weights, which repeat rows. Others are "sampling" weights, with robust standard
        errors; or "precision" weights for wls, gee, and penalised and mixed models.
    unseen
        For a level that the fit did not see: "average" the predictions at the levels that it did,
        with a warning, or "raise".
    namespace
        Functions and constants for the formula, by name. Functions, modules and single values
        that `formula` names when the estimator is made are found without it.

    Attributes
    ----------
    result_
        The fitted result, with its summary, tests and intervals.
    n_features_in_, feature_names_in_
        The number of columns of X, and their names if it had them.

    Examples
    --------
    >>> galton = inferreg.datasets.load("galton")
    >>> line = FormulaRegressor("~ parent").fit(galton[["parent"]], galton.child)
    >>> print(line.result_.bse["parent"].round(3))
    0.041
    """

    _models = (
        *("ols", "wls", "iv", "glm", "poisson", "logit", "probit"),
        *("negativebinomial", "zeroinfl", "hurdle", *_PENALISED),
        *("quantreg", "rlm", "nls", "gam", "mixedlm", "mixedglm", "gee"),
    )

    def __init__(
        self,
        formula: str = "~ .",
        model: str = "ols",
        *,
        family: Family | None = None,
        lam: float | None = None,
        options: Mapping[str, Any] | None = None,
        weight_type: WeightType | None = None,
        unseen: Literal["average", "raise"] = "average",
        namespace: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(formula, model, family, lam, options, weight_type, unseen, namespace)

    def fit(self, X: NewRows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the rows that have no missing value.

        Parameters
        ----------
        X
            A pandas or Polars frame, or an array.
        y, sample_weight
            A number for each row, matched by position and never by index.

        Returns
        -------
        The estimator.
        """
        if np.ndim((self.options or {}).get("q", 0.5)):
            raise InferregError("An estimator predicts one quantile. Make one for each q.")
        values = column_or_1d(y, warn=True)
        self._fit(X, values, getattr(y, "name", None), sample_weight, self.model)
        return self

    def predict(self, X: NewRows) -> Array:
        """Predict the response: its mean, or for "quantreg" its quantile.

        Parameters
        ----------
        X
            Rows with the columns of the fit.

        Returns
        -------
        A number for each row. Where there is none it is NaN, with a warning.
        """
        return self._means(X)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):
    """A model of classes, as a scikit-learn classifier.

    Parameters
    ----------
    formula, family, lam, options, weight_type, unseen, namespace
        As for `FormulaRegressor`. The family is binomial by default.
    model
        For any number of classes: "logit", which becomes "mnlogit" with more than two, or
        "ordinal". For two: "probit", "glm", "ridge", "lasso", "elastic_net", "gam", "mixedglm" or
        "gee".
    levels
        For "ordinal", the classes from lowest to highest. Text labels need it in tools that hand
        the estimator their alphabetical ranks, as `cross_val_predict` and `StackingClassifier` do.

    Attributes
    ----------
    classes_
        The labels, sorted. Of two, the second is the event.
    result_, n_features_in_, feature_names_in_
        As for `FormulaRegressor`.
    """

    _several = ("logit", "mnlogit", "ordinal")
    _models = (*_several, "probit", "glm", *_PENALISED, "gam", "mixedglm", "gee")

    def __init__(
        self,
        formula: str = "~ .",
        model: str = "logit",
        *,
        family: Family | None = None,
        lam: float | None = None,
        options: Mapping[str, Any] | None = None,
        weight_type: WeightType | None = None,
        unseen: Literal["average", "raise"] = "average",
        namespace: Mapping[str, Any] | None = None,
        levels: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(formula, model, family, lam, options, weight_type, unseen, namespace)
        self.levels = levels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.model in self._several
        return tags

    def fit(self, X: NewRows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the rows that have no missing value.

        Parameters
        ----------
        X, sample_weight
            As for `FormulaRegressor.fit`.
        y
            Each row's label, matched by position. For "ordinal" without `levels`, numbers or an
            ordered categorical.

        Returns
        -------
        The estimator.
        """
        labels = column_or_1d(y, warn=True)
        codes, classes = pd.factorize(labels, sort=True)
        check_classification_targets(classes[:2] if classes.dtype == object else labels[codes >= 0])
        if len(classes) < 2:
            raise DataError("y has only one class. A classifier needs rows of two or more.")
        if len(classes) > 2 and self.model in set(self._models) - set(self._several):
            raise DataError(
                f"Only binary classification is supported by {self.model}, and y has "
                f"{len(classes)} classes. Use 'mnlogit', or wrap it in OneVsRestClassifier."
            )
        model = "mnlogit" if self.model == "logit" and len(classes) > 2 else self.model
        response: Any = pd.Categorical.from_codes(codes, classes)
        if model == "ordinal" and self.levels is not None:
            response = response.reorder_categories(_in_order(classes, self.levels), ordered=True)
        elif model == "ordinal":
            response = as_column(y, "y").array
        binomial = {} if model in (*self._several, "probit") else {"family": Binomial()}
        self._fit(X, response, getattr(y, "name", None), sample_weight, model, **binomial)
        self.classes_, self._columns = classes, pd.Index(classes).get_indexer(self.result_.classes)
        if model == "ordinal" and self.levels is None and _may_be_ranks(y):
            _check_order(self.result_)
        return self

    def predict_proba(self, X: NewRows) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X
            Rows with the columns of the fit.

        Returns
        -------
        A column for each of `classes_`. A row with no prediction is NaN, with a warning.
        """
        means = by_class(self._means(X))
        # A class whose rows were all dropped, or had no weight, gets a probability of zero.
        return means @ np.eye(len(self.classes_))[self._columns]

    def predict(self, X: NewRows) -> Array:
        """The most probable class.

        Parameters
        ----------
        X
            Rows with the columns of the fit.

        Returns
        -------
        One of `classes_` for each row. Where there is none it is NaN, with a warning.
        """
        probabilities = self.predict_proba(X)
        return decided_labels(self.classes_, probabilities)


def _in_order(classes: Array, levels: Sequence[Any]) -> list[Any]:
    """The classes in the order of the `levels`, of which they may be the sorted ranks."""
    order, present = pd.Index(list(levels)).unique(), pd.Index(classes)
    # Without the last rank, there is no telling which level the whole of y lacked.
    if not present.isin(order).all() and _may_be_ranks(classes) and classes[-1] == len(order) - 1:
        order = order.sort_values().get_indexer(order)
    if not present.isin(order).all():
        raise DataError(
            f"y holds {listing(classes)}, but levels has {listing(levels)}. List just the classes "
            "of y, from lowest to highest, and have each of them in every fold."
        )
    return [classes[j] for j in present.get_indexer(order) if j >= 0]


def _may_be_ranks(y: Any) -> bool:
    """Whether y is such as scikit-learn's `LabelEncoder` gives."""
    return isinstance(y, np.ndarray) and y.dtype.kind == "i" and y.min() >= 0


def _check_order(result: Any) -> None:
    """Warn if the rows of some class clearly lie below those of the class before it."""
    scores = pd.Series(np.asarray(result.predict(which="linear"))).groupby(result.model.endog)
    variance = scores.transform("var").mean() / scores.size()
    if (scores.mean().diff() < -3 * np.sqrt(variance + variance.shift())).any():
        warn(
            "The predictors do not put the classes in the order of their numbers. If scikit-learn "
            "made those from text labels, the order is alphabetical: give the true one in levels=. "
            "If the classes have no order, use model='mnlogit'."
        )


def _right_side(formula: str) -> str:
    """The formula, with a ~ in front if it had none."""
    if not isinstance(formula, str) or formula.partition("~")[0].strip() not in (
        "",
        formula.strip(),
    ):
        raise FormulaError(
            f"The formula must start with ~, as in '~ x + z', since the response is the y of "
            f"fit(X, y). Got {formula!r}."
        )
    return formula.strip() if "~" in formula else f"~ {formula}"


def _needed_by(formula: Any, scope: Mapping[str, Any]) -> dict[str, Any]:
    """The functions that a formula calls, and the modules and single values that it names.

    Other variables are left, since they are mostly data that share a column's name.
    """
    found: dict[str, Any] = {}
    for name, called in re.findall(r"(\w+)(\s*\()?", str(formula)):
        value = scope.get(name)
        if isinstance(value, ModuleType):
            found[name] = Module(value.__name__)
        elif callable(value) if called else np.isscalar(value):
            found[name] = value
    return found


def _keywords(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters) - {"formula", "data"}
