"""The user's table, whichever library holds it."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sized
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from inferreg.data.column import as_column, copied
from inferreg.data.dask import is_dask
from inferreg.data.seal import Seal
from inferreg.errors import DataError, count, listing
from inferreg.formula.values import as_labels
from inferreg.formula.variable import unknown_column
from inferreg.records import Array

T = TypeVar("T")

_POSITIONAL = list, np.ndarray, pd.api.extensions.ExtensionArray


class Source:
    """Named columns, each converted only when it is read.

    Takes a pandas or Polars frame, an Arrow table, a structured array, a dict of columns, or one
    row as a Series or a dict of values.
    """

    within: "tuple[Source, Array] | None" = None
    """For a subset: the table that it is of, and its rows' positions there."""

    def __init__(self, data: Any) -> None:
        self._read: dict[Any, pd.Series] = {}
        self._index: pd.Index | None = None
        self.names: Collection[Any]
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, pd.DataFrame):
            self._table: Any = self._own_view(data)
            self.names, self.n, self._index = data.columns, len(data), data.index
        elif isinstance(data, Mapping):
            self._table, self.names = dict(data), list(data)
            sized = [value for value in data.values() if pd.api.types.is_list_like(value)]
            self.n = len(sized[0]) if sized else 1
            self._index = next((v.index for v in sized if isinstance(v, pd.Series)), None)
        else:
            self._table = _other_frame(data)
            self.names, self.n = self._table.columns, len(self._table)
        self.names = dict.fromkeys(
            self.names.tolist() if isinstance(self.names, pd.Index) else self.names
        )

    def _own_view(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.copy(deep=False)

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

    @property
    def labels(self) -> "pd.Index | range":
        """The `index`, for looking up a label or two."""
        return range(self.n) if self._index is None else self._index

    def column(self, name: Any) -> pd.Series:
        """One column."""
        if name not in self._read:
            if name not in self.names:
                unknown_column(name, self.names)
            self._read[name] = self._convert(name)
        return self._read[name]

    def columns(self, names: Collection[Any] | None = None) -> dict[Any, pd.Series]:
        """Some columns, or all."""
        return {name: self.column(name) for name in (self.names if names is None else names)}

    @property
    def lengths(self) -> set[int]:
        """How many values an argument may have: one for each row here, or in a table of origin."""
        return {self.n}

    def _places(self, length: int) -> Array | None:
        """Where these rows are in an argument of this length; None if it is just for them."""
        return None

    def known_finite(self, name: Any) -> bool:
        """Whether reading a column has already shown it to hold only finite numbers."""
        return False

    def sealed(self) -> tuple[Seal, ...]:
        """Note that a model is made, and give the seals of its columns in the user's memory."""
        return ()

    def _convert(self, name: Any) -> pd.Series:
        column, what = self._table[name], f"Column {name!r}"
        if isinstance(self._table, dict):
            return pd.Series(self.aligned(column, what).array, self.index, name=name, copy=False)
        if isinstance(column, pd.DataFrame):
            raise DataError(f"More than one column is called {name!r}. Rename or drop one.")
        return as_column(column, what)

    def aligned(self, values: Any, what: str) -> pd.Series:
        """A value for each row: a Series is matched by its index, anything else by position."""
        if not pd.api.types.is_list_like(values):
            return pd.Series(values, pd.RangeIndex(self.n))
        column = as_column(values, what)
        labelled = isinstance(values, pd.Series | pd.DataFrame) and self._index is not None
        if labelled and not column.index.equals(self.index):
            return column.iloc[match_index(column.index, self.index, what)]
        if len(column) != self.n:
            raise DataError(
                f"{what} has {count(len(column), 'value')}, but the data have "
                f"{count(self.n, 'row')}. Give one for each row, including rows that will be dropped."
            )
        return column

    def per_row(self, spec: Any, what: str) -> pd.Series:
        """An argument such as ``weights=``, given as a column's name, a Series or an array.

        "a:b" stands for the combinations of two columns.
        """
        if parts := crossed_names(spec, self.names):
            return self._crossed(parts)
        return self.column(spec) if isinstance(spec, str) else copied(self.aligned(spec, what))

    def values(self, spec: Any, what: str) -> "pd.Series | Array":
        """As `per_row`, but an array of numbers stays one: a Series costs more than a small fit."""
        if type(spec) is np.ndarray and spec.shape == (self.n,) and spec.dtype.kind in "fiub":
            return spec.copy()
        return self.per_row(spec, what)

    def _crossed(self, names: list[str]) -> pd.Series:
        """Labels for the combinations of some columns, missing where any is."""
        codes, texts = np.zeros(self.n, dtype=np.intp), np.array([""], dtype=object)
        for name in names:
            labels = as_labels(self.column(name))
            size, known = len(labels.levels), (codes >= 0) & (labels.codes >= 0)
            codes[known], cells = pd.factorize((codes * size + labels.codes)[known])
            codes[~known] = -1
            whole = (int(x) if isinstance(x, float) and x % 1 == 0 else x for x in labels.levels)
            own = np.array([f"({level})" for level in whole], dtype=object)
            texts = texts[cells // size] + own[cells % size]
        return pd.Series(pd.Categorical.from_codes(codes, texts), self.index)

    def take(self, rows: Array) -> "Source":
        """The rows at these positions."""
        return _Derived(self, rows)

    def part(self, rows: Array) -> "Source":
        """The same as a subset, from which lags and surveys still see the other rows."""
        part = self.take(rows)
        part.within = self, rows
        return part

    @cached_property
    def _found(self) -> dict[Hashable, Any]:
        return {}

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """A fact about the columns that `key` identifies, found once for all the table's parts."""
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def assign(self, columns: Mapping[Any, Any]) -> "Source":
        """These rows with some columns replaced or added."""
        derived = _Derived(self, None)
        derived.names = dict.fromkeys([*self.names, *columns])
        derived._read = {
            name: self.aligned(values, repr(name)).set_axis(self.index)
            for name, values in columns.items()
        }
        return derived

    def subset(self, spec: Any) -> "Source":
        """The rows picked by a Boolean column, mask or Series, or by a list of index labels."""
        values = self.column(spec) if isinstance(spec, str) else spec
        picks = as_column(values, "subset")
        if pd.api.types.infer_dtype(picks.dropna()) == "boolean":
            mask = self.aligned(values, "subset").astype("boolean").fillna(False)
            rows = np.flatnonzero(mask.to_numpy(dtype=bool))
        else:
            rows = self.index.get_indexer_for(picks)
            if (rows < 0).any() or (len(rows) > 2 and set(picks) <= {0, 1}):
                raise DataError(
                    "subset must be True or False for each row, or labels of the index."
                )
        return self.part(rows)


class _Derived(Source):
    """Another source's columns, at some of its rows or all."""

    def __init__(self, parent: Source, rows: Array | None) -> None:
        self._parent, self._rows, self._read = parent, rows, {}
        self._index = parent._index if rows is None else parent.index[rows]
        self.names, self.n = parent.names, parent.n if rows is None else len(rows)

    @property
    def lengths(self) -> set[int]:
        return {self.n} | self._parent.lengths

    def _places(self, length: int) -> Array | None:
        if length not in self._parent.lengths:
            return None
        above = self._parent._places(length)
        return above if self._rows is None else self._rows if above is None else above[self._rows]

    def aligned(self, values: Any, what: str) -> pd.Series:
        """As for the parent, whose rows an argument may still be given for."""
        parent, length = self._parent, length_of(values)
        if length not in parent.lengths:
            return super().aligned(values, what)
        labelled = isinstance(values, pd.Series | pd.DataFrame) and self._index is not None
        if labelled and length == parent.n and not values.index.equals(parent.index):
            return super().aligned(values, what)
        if isinstance(values, _POSITIONAL) and (rows := self._places(len(values))) is not None:
            # Converting them all for each of many parts would take quadratic time.
            listed = isinstance(values, list)
            return as_column([values[i] for i in rows] if listed else values[rows], what)
        column = parent.aligned(values, what)
        return column if self._rows is None else column.iloc[self._rows]

    def sealed(self) -> tuple[Seal, ...]:
        return self._parent.sealed()

    def _convert(self, name: Any) -> pd.Series:
        column = self._parent.column(name)
        return column if self._rows is None else column.iloc[self._rows]


def crossed_names(spec: Any, names: Collection[Any]) -> list[str]:
    """The columns in "a:b", or in fixest's "a^b"; none if it is a column itself, or not text."""
    if not isinstance(spec, str) or spec in names or not re.search("[:^]", spec):
        return []
    return [part.strip() for part in re.split("[:^]", spec)]


def length_of(spec: Any) -> int | None:
    """How many values an argument holds; None for a column's name or a single value."""
    return len(spec) if isinstance(spec, Sized) and pd.api.types.is_list_like(spec) else None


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

    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(data, arrow.RecordBatch):
        data = arrow.table(data)
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"The data must be a pandas or Polars frame, an Arrow table or a dict of columns, not "
            f"{type(data).__name__}. Read files with pandas, and collect lazy frames first."
        )
    return frame.clone()
