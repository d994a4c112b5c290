"""What all models share: being made from arrays or from a formula."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self

from inferreg.console import printable
from inferreg.core.fit import Fit
from inferreg.data.build import from_arrays, from_formula
from inferreg.data.dask import is_dask
from inferreg.data.design import Design, MissingGroups, Request
from inferreg.data.model_data import ModelData
from inferreg.data.notes import dropped_notes
from inferreg.data.seal import steady
from inferreg.errors import FormulaError, warn
from inferreg.formula.bases import refuse_smooths
from inferreg.records import Array
from inferreg.results.aliasing import aliasing_notes


def _dropping_ungrouped(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `fit` drop and count the rows whose cluster is missing, as for any other variable.

    Clusters are named only when the rows have been chosen, so the design is made again.
    """

    @wraps(fit)
    def wrapper(model: "Model", *arguments: Any, **options: Any) -> Any:
        try:
            return fit(model, *arguments, **options)
        except MissingGroups as error:
            if error.without is None or not model._drops_missing:
                raise
            key, without = error.key, error.without
        design = without()
        lost = model.design.rows.n - design.rows.n
        notes = (*model.schema.notes, *dropped_notes(lost, {key: lost}, 0))
        schema = replace(design.schema, n_dropped=model.schema.n_dropped + lost, notes=notes)
        model = copy.copy(model)
        model._adopt(replace(design, schema=schema))
        return wrapper(model, *arguments, **options)

    return wrapper


class Model(ModelData):
    """A model and its data, ready to fit.

    A subclass names its own arguments in `_configure`, which both constructors call.
    """

    classes: ClassVar[bool] = False
    """Whether the response may be labels, or two columns."""

    absorbs: ClassVar[bool] = False
    """Whether the formula may absorb effects."""

    smooths: ClassVar[bool] = False
    """Whether the formula may hold penalised smooths."""

    _drops_missing = True

    def __init_subclass__(cls) -> None:
        if "fit" in vars(cls):
            cls.fit = steady()(_dropping_ungrouped(cls.fit))  # type: ignore[attr-defined]

    def __init__(self, endog: Any, exog: Any = None, **options: Any) -> None:
        if options.get("subset") is not None:
            raise TypeError("subset= needs a formula. Select the rows of endog and exog instead.")
        self._adopt(from_arrays(endog, exog, self._request(**options)))

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> Self:
        """Make the model from a formula and a table."""
        model = cls.__new__(cls)
        request = model._request(**options)
        if is_dask(data):
            from inferreg.data.dask.design import from_dask

            model._adopt(from_dask(formula, data, request))
        else:
            model._adopt(from_formula(formula, data, request))
        return model

    def _request(
        self,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        subset: Any = None,
        missing: str = "drop",
        **own: Any,
    ) -> Request:
        self._drops_missing = missing == "drop"
        try:
            self._configure(**own)
        except TypeError as error:
            raise TypeError(
                str(error).replace(self._configure.__qualname__, type(self).__name__)
            ) from None
        return Request(
            weights, freq_weights, offset, exposure, subset, missing, self.classes, self.absorbs
        )

    def _configure(self) -> None:
        """Check and keep the arguments that are the model's own."""

    def _adopt(self, design: Design) -> None:
        if not self.smooths:
            refuse_smooths(design.schema.every_variable)
        if not design.schema.coding.names and not design.schema.absorbed:
            raise FormulaError("The model has no columns. Add a predictor or an intercept.")
        self.design = design

    def on_rows(self, positions: Array) -> Self:
        """The same model on some of its rows, with levels and transforms learnt from those."""
        model = copy.copy(self)
        model._adopt(self.design.on_rows(positions))
        return model

    def _warn_of_aliasing(self, fit: Fit) -> None:
        if fit.null.size:
            warn(" ".join(aliasing_notes(fit, self.schema.coding.names)))

    def __repr__(self) -> str:
        name = printable(str(self.formula or self.endog_names))
        return f"<{type(self).__name__} model: {name}; call .fit()>"
