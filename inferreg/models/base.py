"""What all models share: being made from arrays or from a formula."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from inferreg.absent import advising
from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.console import printable
from inferreg.core.curvature import check_rank
from inferreg.core.fit import Fit
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.data.build import from_arrays, from_formula
from inferreg.data.dask import is_dask
from inferreg.data.design import Design, MissingGroups, Request
from inferreg.data.notes import dropped_notes
from inferreg.data.seal import steady
from inferreg.errors import FormulaError, warn
from inferreg.formula.bases import refuse_smooths
from inferreg.formula.dialects import from_two_parts
from inferreg.formula.namespace import caller_scope, smoothing_scope
from inferreg.limits import within_memory
from inferreg.models.by_group import Divisible
from inferreg.models.unfitted import ignoring_search_options
from inferreg.records import Array
from inferreg.results.aliasing import aliasing_notes


def _dropping_ungrouped(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `fit` drop and count the rows whose cluster is missing, as for any other variable.

    Clusters are named only when the rows have been chosen, so the design is made again.
    """

    @wraps(fit)
    def wrapper(model: Model, *arguments: Any, **options: Any) -> Any:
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


class Model(Divisible):
    """A model and its data, ready to fit.

    A subclass writes `fit`. One with arguments of its own spells out both constructors, which
    hand them to `_configure`.
    """

    classes: ClassVar[bool] = False
    """Whether the response may be labels, or two columns."""

    parts: ClassVar[tuple[str, ...]] = ()
    """Which of a formula's optional parts it takes: "effects", "instruments" or "random"."""

    smooths: ClassVar[bool] = False
    """Whether the formula may hold penalised smooths."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls):
            cls.__init__ = advising(cls.__init__)  # type: ignore[method-assign]
        if "fit" in vars(cls):
            fit = ignoring_search_options(advising(vars(cls)["fit"]))
            cls.fit = steady()(_dropping_ungrouped(within_memory(fit)))  # type: ignore[attr-defined]

    @advising
    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            weights, freq_weights, sampling_weights, offset, exposure, missing=missing
        )
        self._read_arrays(endog, exog, request)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        *,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        subset: PerRow = None,
        missing: Missing = "drop",
        panel: PanelColumns = None,
    ) -> Self:
        """Make the model from a formula and a table.

        Parameters
        ----------
        formula, data
            As for `ols`.
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
            As for `ols`.

        Returns
        -------
        The model, ready to fit.
        """
        request = Request(
            weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        )
        return cls._of_formula(formula, data, request)

    def _read_arrays(self, endog: Any, exog: Any, request: Request, **own: Any) -> None:
        self._adopt(from_arrays(endog, exog, self._request(request, **own)))

    @classmethod
    def _of_formula(cls, formula: str, data: Any, request: Request, **own: Any) -> Self:
        model = cls.__new__(cls)
        request = model._request(request, **own)
        scope = smoothing_scope if cls.smooths else caller_scope
        if is_dask(data):
            from inferreg.data.dask.design import from_dask

            model._adopt(from_dask(formula, data, request, scope))
        else:
            model._adopt(from_formula(formula, data, request, scope))
        return model

    @classmethod
    def _of_design(cls, design: Design, **own: Any) -> Self:
        model = cls.__new__(cls)
        model._configure(Request(), **own)
        model._adopt(design)
        return model

    def _request(self, request: Request, **own: Any) -> Request:
        self._drops_missing = request.missing == "drop"
        return self._configure(replace(request, classes=self.classes, parts=self.parts), **own)

    def _configure(self, request: Request) -> Request:
        """Check and keep the model's own arguments, and say how its rows are to be read."""
        return request

    def _adopt(self, design: Design) -> None:
        if not self.smooths:
            refuse_smooths(design.schema.every_variable)
        if not design.schema.coding.names and not design.schema.absorbed:
            raise FormulaError("The model has no columns. Add a predictor or an intercept.")
        super()._adopt(design)

    def on_rows(self, positions: Array) -> Self:
        """The same model on some of its rows, with levels and transforms learnt from those.

        Parameters
        ----------
        positions
            Which of the rows used to keep.

        Returns
        -------
        A new model.
        """
        model = copy.copy(self)
        model._adopt(self.design.on_rows(positions))
        return model

    def _keeping_whole(self, groups: Array, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """The `options` of `fit`, such that no folds which it draws split these groups of rows."""
        return options

    def _warn_of_aliasing(self, fit: Fit) -> None:
        if fit.null.size:
            notes = aliasing_notes(fit.columns, fit.columns.names(self.schema.coding.names))
            if self.schema.absorbed and not self.schema.instrumentation:
                call = from_two_parts(str(self.formula), overlapping=True)
                notes += [f"If the bar was meant for instruments, write {call}."] * bool(call)
            warn(" ".join(notes))

    def _least_squares(self) -> LinearFit:
        """For a model that starts from least squares, which gives its rank and a basis."""
        linear = least_squares(self.design.rows)
        linear.check_fittable(self.endog_names)
        check_rank(linear)
        self._warn_of_aliasing(linear)
        return linear

    def __repr__(self) -> str:
        name = printable(str(self.formula or self.endog_names))
        return f"<{type(self).__name__} model: {name}; call .fit()>"
