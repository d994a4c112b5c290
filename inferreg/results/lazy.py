"""Make a result's predictions lazy on a Dask frame, by running them on each partition."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial, wraps
from operator import attrgetter, methodcaller
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from inferreg.data.dask import is_dask
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.data.schema import Schema, label
from inferreg.records import UNSAVED

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Mark a result's method that maps a table, its first argument, to a value or row per row."""
    table = list(inspect.signature(method).parameters)[1]

    @wraps(method)
    def dispatch(self: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(args[0] if args else options.get(table)):
            return method(self, *args, **options)
        return _Call.of(method, self, *args, **options).lazily(_itself)

    return cast(Method, dispatch)


def lazy_intervals_on_dask(method: Method) -> Method:
    """The same for `get_prediction`, which is also lazy on the rows of a fit to a Dask frame."""

    @wraps(method)
    def dispatch(self: Any, exog: Any = None, *args: Any, **options: Any) -> Any:
        if options.get("average"):
            return method(self, exog, *args, **options)
        lazy = self.design.lazy_frame() if exog is None else None
        if lazy is None and not is_dask(exog):
            return method(self, exog, *args, **options)
        needed = self._for_predictions()
        if self.fit.projection.rank:
            # What the effects add needs the fit's rows, which do not travel to the workers.
            self = replace(self, covariance=self._predicting)
        if lazy is not None:
            self, exog = _bare(self, lazy[1]), lazy[0]
        call = _Call.of(method, self, exog, *args, **options)
        vars(call.result).update(needed)
        return LazyPrediction(call)

    return cast(Method, dispatch)


@dataclass(frozen=True, eq=False)
class _Call:
    """A call of a method, by `name`, of a `result` that has been parted from its training rows."""

    result: Any
    name: str
    frame: Any
    options: dict[str, Any]

    @classmethod
    def of(cls, method: Callable[..., Any], /, *args: Any, **keywords: Any) -> "_Call":
        from inferreg.data.dask.columns import for_prediction

        signature = inspect.signature(method)
        given = signature.bind(*args, **keywords).arguments
        result, data = (given.pop(name) for name in list(signature.parameters)[:2])
        frame, options = for_prediction(result.schema, data, given)
        return cls(_bare(result, result.schema), method.__name__, frame, options)

    def lazily(self, finish: Callable[[Any], Any]) -> Any:
        """The lazy series or frame of what `finish` makes of each partition's outcome."""
        from inferreg.data.dask.graph import blank_row, map_partitions

        run = partial(_run, self.result, self.name, self.options, finish)
        # A row of missing values shows the shape of the answer, and any fault in the call.
        example = run(blank_row(self.frame))
        return map_partitions(self.frame, partial(_unless_empty, run, example), example)


def _bare(result: Any, schema: Schema) -> Any:
    """A result with only what a saved one has, so that no rows travel with it."""
    unsaved = {each.name: each.default for each in fields(result) if each.metadata == UNSAVED}
    return replace(result, model=ModelData(Design(schema)), **unsaved)


def _run(
    result: Any,
    name: str,
    options: dict[str, Any],
    finish: Callable[[Any], Any],
    rows: pd.DataFrame,
) -> Any:
    values = finish(getattr(result, name)(rows, **options))
    return label(values, rows.index) if isinstance(values, np.ndarray) else values


def _unless_empty(run: Callable[[pd.DataFrame], Any], example: Any, rows: pd.DataFrame) -> Any:
    return run(rows) if len(rows) else example.iloc[:0].set_axis(rows.index)


def _itself(values: Any) -> Any:
    return values


class LazyPrediction:
    """A `Prediction` on a Dask frame, with lazy series and frames in place of arrays."""

    _PER_ROW = ("predicted_mean", "predicted", "se_mean", "se", "var_pred_mean", "se_obs")

    def __init__(self, call: _Call) -> None:
        self._call = call

    def __getattr__(self, name: str) -> Any:
        if name not in self._PER_ROW:
            raise AttributeError(f"A prediction on a Dask frame has no {name}.")
        return self._call.lazily(attrgetter(name))

    def conf_int(self, *args: Any, **options: Any) -> Any:
        """The intervals, as two columns. The arguments are those of `Prediction.conf_int`."""
        return self._call.lazily(methodcaller("conf_int", *args, **options))

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """A row for each row predicted: `mean`, `mean_se` and the limits of each interval."""
        return self._call.lazily(methodcaller("summary_frame", alpha=alpha))

    def __repr__(self) -> str:
        return "<lazy predictions on a Dask frame; call .summary_frame()>"
