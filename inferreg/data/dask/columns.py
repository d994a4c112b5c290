"""Which columns of a Dask frame a job reads, with its per-row arguments added as columns."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import dask.dataframe as dd
import numpy as np
from dask.dataframe.utils import make_meta

from inferreg.data.dask import is_dask
from inferreg.data.dask.order import PASSED
from inferreg.data.dask.reader import check_variable
from inferreg.data.schema import Schema
from inferreg.data.source import Source, crossed_names
from inferreg.errors import DataError
from inferreg.formula.variable import unknown_column


def check_frame(data: Any) -> None:
    """Refuse a Dask collection that is not a frame."""
    if not isinstance(data, dd.DataFrame):
        raise DataError(
            f"Of Dask's collections only a DataFrame will do, not {type(data).__name__}."
        )


def select_columns(data: Any, names: Iterable[Any], where: str = "the data") -> Any:
    """Some columns of a Dask frame. Dask then reads no others from its files."""
    names, known = list(dict.fromkeys(names)), set(data.columns)
    for name in names:
        if name not in known:
            unknown_column(name, data.columns, where)
    try:
        data[names].simplify()
    except ValueError:
        # Some releases of Dask fail to move a selection past categorize(), so hide it from them.
        return data.map_partitions(itemgetter(names), meta=make_meta(data)[names])
    return data[names]


def with_columns(data: Any, specs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The frame with a column for each spec that is not None, and those columns' names.

    A spec is a column's name, a Dask series or one value for all rows.
    """
    columns = {}
    for what, spec in specs.items():
        if parts := crossed_names(spec, data.columns):
            spec = select_columns(data, parts).map_partitions(_crossed, spec, meta=(None, object))
        if isinstance(spec, str):
            if spec not in data.columns:
                unknown_column(spec, data.columns)
            columns[what] = spec
        elif isinstance(spec, (dd.Series, int, float, np.number)):
            columns[what] = what + PASSED
            data = data.assign(**{columns[what]: spec})
        elif spec is not None:
            held = (
                "is not a series"
                if is_dask(spec)
                else "is in memory, and cannot be matched to its rows"
            )
            raise DataError(
                f"The data are a Dask frame, but {what} {held}. Give the name of a column, or a "
                "Dask series made from the frame."
            )
    return data, columns


def _crossed(frame: Any, spec: str) -> Any:
    return Source(frame).per_row(spec, spec).astype(object)


def for_prediction(
    schema: Schema, data: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The columns that predicting reads, and the options with per-row ones given by name."""
    check_frame(data)
    specs: dict[str, Any] = {name: options.get(name) for name in ("offset", "exposure", "weights")}
    if schema.formula is None or not options.get("transform", True):
        if any(np.ndim(spec) or isinstance(spec, str) for spec in specs.values()):
            raise DataError("With offsets or weights, predicting on a Dask frame needs a formula.")
        return data, options
    data, named = with_columns(data, specs)
    variables = (*schema.variables, *schema.offsets, *schema.effects)
    for variable in (*variables, *schema.random_variables):
        check_variable(variable)
    implied = [*schema.offset_arguments.values(), schema.weight_column]
    implied += [name for variable in schema.random_variables for name in variable.columns]
    used = [name for variable in variables for name in variable.columns]
    used += [*named.values(), *(name for name in implied if name in data.columns)]
    return select_columns(data, used or data.columns[:1], "the new data"), options | named
