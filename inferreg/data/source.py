"""The user's table, whichever library holds it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.dask import is_dask
from inferreg.errors import DataError, count, listing
from inferreg.formula.variable import unknown_column
from inferreg.records import Array

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


class Source:
    """Named columns, each converted only when it is read, and safe from the user's later edits.

    Takes a pandas or Polars frame, an Arrow table, a structured array, a dict of columns, or one
    row as a Series or a dict of values.
    """

    def __init__(self, data: Any) -> None:
        self._read: dict[Any, pd.Series] = {}
        self._index: pd.Index | None = None
        self._shared = not _COPY_ON_WRITE
        self.names: Collection[Any]
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, pd.DataFrame):
            self._table: Any = data.copy(deep=False)
            self.names, self.n, self._index = data.columns, len(data), data.index
        elif isinstance(data, Mapping):
            self._table, self._shared = dict(data), True
            self.names = list(data)
            sized = [value for value in data.values() if pd.api.types.is_list_like(value)]
            self.n = len(sized[0]) if sized else 1
            self._index = next((v.index for v in sized if isinstance(v, pd.Series)), None)
        else:
            self._table, self._shared = _other_frame(data), False
            self.names, self.n = self._table.columns, len(self._table)
        self.names = dict.fromkeys(
            self.names.tolist() if isinstance(self.names, pd.Index) else self.names
        )

    @staticmethod
    def of_length(n: int, index: pd.Index | None) -> "Source":
        """Rows with no columns, for arguments to be matched to."""
        source = Source({})
        source.n, source._index = n, index if index is not None and len(index) == n else None
        return source

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return pd.RangeIndex(self.n) if self._index is None else self._index

    def column(self, name: Any) -> pd.Series:
        """One column."""
        if name not in self._read:
            if name not in self.names:
                unknown_column(name, self.names)
            column = self._convert(name)
            self._read[name] = column.copy() if self._shared else column
        return self._read[name]

    def columns(self, names: Collection[Any] | None = None) -> dict[Any, pd.Series]:
        """Some columns, or all."""
        return {name: self.column(name) for name in (self.names if names is None else names)}

    def _convert(self, name: Any) -> pd.Series:
        column = self._table[name]
        if isinstance(self._table, pd.DataFrame):
            if column.ndim > 1:
                raise DataError(f"More than one column is called {name!r}. Rename or drop one.")
            return column
        if isinstance(self._table, dict):
            return pd.Series(self.aligned(column, f"Column {name!r}"), self.index, name=name)
        return _other_column(column)

    def aligned(self, values: Any, what: str) -> Any:
        """A value for each row: a Series is matched by its index, anything else by position."""
        if isinstance(values, pd.Series):
            if self._index is not None and not values.index.equals(self._index):
                return values.iloc[match_index(values.index, self._index, what)].array
            values = values.array
        elif not pd.api.types.is_list_like(values):
            return [values] * self.n
        elif not isinstance(values, list | pd.api.extensions.ExtensionArray):
            masked = np.ma.isMaskedArray(values)
            values = pd.Series(values.ravel()).array if masked else np.asarray(values)
            values = values[:, 0] if values.shape[1:] == (1,) else values
        if np.shape(values) != (self.n,):
            raise DataError(
                f"{what} has shape {np.shape(values)}, but the data have {count(self.n, 'row')}. "
                "Give one value for each row, including rows that will be dropped."
            )
        return values

    def per_row(self, spec: Any, what: str) -> pd.Series:
        """An argument such as ``weights=``, given as a column's name, a Series or an array."""
        if isinstance(spec, str):
            return self.column(spec)
        return pd.Series(self.aligned(spec, what), copy=True)

    def take(self, rows: Array) -> "Source":
        """The rows at these positions."""
        return _Derived(self, rows)

    def assign(self, columns: Mapping[Any, Any]) -> "Source":
        """These rows with some columns replaced or added."""
        derived = _Derived(self, None)
        derived.names = dict.fromkeys([*self.names, *columns])
        derived._read = {
            n: pd.Series(self.aligned(v, repr(n)), self.index) for n, v in columns.items()
        }
        return derived

    def subset(self, spec: Any) -> "Source":
        """The rows picked by a Boolean column, mask or Series, or by a list of index labels."""
        values = self.column(spec) if isinstance(spec, str) else spec
        if pd.api.types.infer_dtype(pd.Series(values).dropna()) == "boolean":
            mask = self.per_row(values, "subset").astype("boolean").fillna(False)
            return self.take(np.flatnonzero(mask.to_numpy(dtype=bool)))
        rows = self.index.get_indexer_for(values)
        if (rows < 0).any() or (len(rows) > 2 and set(values) <= {0, 1}):
            raise DataError("subset must be True or False for each row, or labels of the index.")
        return self.take(rows)


class _Derived(Source):
    """Another source's columns, at some of its rows or all."""

    def __init__(self, parent: Source, rows: Array | None) -> None:
        self._parent, self._rows, self._read, self._shared = parent, rows, {}, False
        self._index = parent._index if rows is None else parent.index[rows]
        self.names, self.n = parent.names, parent.n if rows is None else len(rows)

    def aligned(self, values: Any, what: str) -> Any:
        """As for the parent, whose rows an argument may still be given for."""
        if self._rows is not None and np.shape(values)[:1] == (self._parent.n,):
            own = isinstance(values, pd.Series) and not values.index.equals(self._parent.index)
            if not own:
                return pd.Series(self._parent.aligned(values, what)).array[self._rows]
        return super().aligned(values, what)

    def _convert(self, name: Any) -> pd.Series:
        column = self._parent.column(name)
        return column if self._rows is None else column.iloc[self._rows]


def match_index(given: pd.Index, wanted: pd.Index, what: str) -> Array:
    """Where each of the `wanted` labels is in `given`."""
    if not given.is_unique:
        raise DataError(
            f"{what} cannot be matched to the data: its index differs and has duplicate labels. "
            "Make it a column of the data, or pass an array to match by position."
        )
    positions = given.get_indexer(wanted)
    if (positions < 0).any():
        raise DataError(
            f"{what} has no value for the rows labelled {listing(wanted[positions < 0])}. "
            "Make it a column of the data, or pass an array to match by position."
        )
    return positions


def _other_frame(data: Any) -> Any:
    if is_dask(data):
        raise DataError(
            "This needs all rows in memory, and so cannot run on a Dask frame. If they fit, pass "
            "data.compute()."
        )
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"The data must be a pandas or Polars frame, an Arrow table or a dict of columns, not "
            f"{type(data).__name__}. Read files with pandas, and collect lazy frames first."
        )
    return frame.clone()


def _other_column(column: Any) -> pd.Series:
    import narwhals.stable.v2 as nw

    if column.dtype == nw.Enum or (
        column.dtype == nw.Categorical and column.implementation.is_pyarrow()
    ):
        return column.to_native().to_pandas()
    if column.dtype == nw.Categorical:
        return pd.Series(column.to_numpy(), dtype="category")
    if column.dtype == nw.Date:
        column = column.cast(nw.Datetime)
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_numpy()).astype("Int64")
    values = column.to_numpy()
    return pd.Series(values, dtype=values.dtype, copy=False)
