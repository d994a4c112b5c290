"""The one conversion by which a column enters, whatever holds it and whatever it is for."""

from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import DataError
from inferreg.formula.values import WHOLE_IN_FLOATS


def as_column(values: Any, what: str) -> pd.Series:
    """A Series with the values' time zone, order of categories, digits and precision.

    It may share their memory. A table or a matrix of one column stands for that column.
    """
    if isinstance(values, pd.Series):
        return values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return as_column(values.iloc[:, 0], what)
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return as_column(pd.Series(values, copy=False), what)
    if isinstance(values, list | tuple | range):
        return _from_list(list(values))
    if not isinstance(values, np.ndarray | pd.DataFrame):
        values = _from_other_library(values)
        if isinstance(values, pd.Series):
            return values
    array = np.asanyarray(values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{what} has shape {array.shape}. Give one value for each row.")
    if np.ma.is_masked(array) and array.dtype.kind in "iu":
        whole = pd.arrays.IntegerArray(np.ravel(array.data), np.ma.getmaskarray(array).ravel())
        return pd.Series(whole, copy=False)
    array = array if np.ma.is_masked(array) else np.asarray(array)
    return pd.Series(array.reshape(len(array)), copy=False)


def copied(column: pd.Series) -> pd.Series:
    """A column in memory of its own. pandas would not copy Arrow's, which may be a NumPy array's."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return pd.Series(column.array.take(np.arange(len(column))), column.index, name=column.name)
    return column.copy()


def _from_list(values: list[Any]) -> pd.Series:
    column = pd.Series(values)
    # One None makes floats of whole numbers.
    if column.dtype == float and np.nanmax(np.abs(column.to_numpy()), initial=0) >= WHOLE_IN_FLOATS:
        return pd.Series(values, dtype=object)
    return column


def _from_other_library(values: Any) -> Any:
    """A Series for a column that narwhals knows, and anything else as it is."""
    import narwhals.stable.v2 as nw

    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    column = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame) and len(column.columns) == 1:
        column = column[:, 0]
    if not isinstance(column, nw.Series):
        return values

    dtype = column.dtype
    if isinstance(dtype, nw.Enum) and dtype.categories:
        levels = list(dtype.categories)
        codes = column.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        return pd.Series(pd.Categorical.from_codes(codes.fill_null(-1).to_numpy(), levels, True))
    if dtype == nw.Categorical:
        if column.implementation.is_pyarrow():
            return column.to_native().to_pandas()
        return pd.Series(column.to_numpy(), dtype="category")
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        universal = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(universal).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype in (nw.Int128, nw.UInt128):
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        whole = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
        return pd.Series(whole, copy=True)
    array = (column.cast(nw.Datetime) if dtype == nw.Date else column).to_numpy()
    if array.ndim > 1:
        return pd.Series(list(array))
    return pd.Series(array, dtype=array.dtype, copy=False)
