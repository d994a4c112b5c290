"""A design that the user gives as an array or a frame."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Data, Labelled
from inferreg.data.mask import numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, check_choice, count, listing
from inferreg.parallel import parallel_map
from inferreg.records import Array

_COPIED_NUMBERS = 65_536


def read_matrix(exog: Any) -> tuple[Array, list[Any] | None, pd.Index | None, list[Any]]:
    """A float copy of the columns as the rows of an array; any names and index; their dtypes."""
    if is_sparse(exog):
        raise DataError("Only Ridge, Lasso and ElasticNet take sparse matrices. Use .toarray().")
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    if isinstance(exog, pd.DataFrame) and not exog.columns.is_unique:
        twice = exog.columns[exog.columns.duplicated()]
        raise DataError(f"More than one column is called {listing(twice)}. Rename or drop one.")
    if isinstance(exog, pd.DataFrame):
        dtypes = exog.dtypes.tolist()
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(dtypes)):
            matrix = _transposed(exog.to_numpy(dtype=float))
            return matrix, exog.columns.tolist(), exog.index, dtypes
    if isinstance(exog, dict) or hasattr(exog, "columns"):
        source = Source(exog)
        columns = [_numeric_column(source, name) for name in source.names]
        matrix = np.array(columns).reshape(len(columns), source.n)
        dtypes = [column.dtype for column in source.columns().values()]
        return matrix, list(source.names), source.index, dtypes
    try:
        array = (
            np.where(np.ma.getmaskarray(exog), np.nan, exog.data)
            if np.ma.isMaskedArray(exog)
            else np.asarray(exog)
        )
        if array.dtype.kind not in "fiub":
            if array.dtype.kind != "O":
                raise TypeError(f"its type is {array.dtype}")
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"exog must be a dense array of numbers ({error}). For text columns, use a formula."
        ) from None
    if array.ndim not in (1, 2):
        raise DataError(
            f"exog must have a row for each observation, but its shape is {array.shape}."
        )
    names = getattr(getattr(exog, "design_info", None), "column_names", None)
    matrix = _transposed(array[:, None] if array.ndim == 1 else array)
    return matrix, names, None, [array.dtype] * len(matrix)


def _numeric_column(source: Source, name: Any) -> Array:
    try:
        return numbers(source.column(name), str(name))
    except DataError as error:
        raise DataError(f"{str(error).partition('. ')[0]}. Convert it, or use a formula.") from None


def _transposed(array: Array) -> Array:
    if array.size <= _COPIED_NUMBERS:
        return np.array(array.T, dtype=float, order="C")
    # Transposing by blocks keeps both sides in the cache. Each thread takes one long stretch.
    out = np.empty(array.shape[::-1])
    source, target = (array, out.T) if len(array) >= len(out) else (array.T, out)
    step = max(_COPIED_NUMBERS // source.shape[1], 64)

    def copy(starts: Array) -> None:
        for start in starts:
            target[start : start + step] = source[start : start + step]

    stretches = np.array_split(np.arange(0, len(source), step), 2)
    list((parallel_map if array.size > 1e6 else map)(copy, stretches))
    return out


def is_sparse(matrix: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices, which it cannot be before they are loaded."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def new_matrix(exog: Any, names: Sequence[Any]) -> tuple[Array, pd.Index | None]:
    """Rows to predict for. A frame's columns are matched by name if the model's have names."""
    if isinstance(exog, pd.Series) and len(names) > 1:
        exog = exog.to_frame().T
    if isinstance(exog, pd.DataFrame) and set(names) <= set(exog.columns):
        exog = exog[list(names)]
    matrix, given, index, _ = read_matrix(exog)
    if given is None and np.ndim(exog) == 1 and len(names) > 1:
        matrix = matrix.T
    if given is not None and set(names) <= set(given):
        if list(names) != given:
            matrix = matrix[[given.index(name) for name in names]]
    elif given is not None and not _default_names(names) and not _default_names(given):
        absent = [name for name in names if name not in given]
        raise DataError(
            f"The new rows lack the columns {listing(absent)}. Add them (for 'const', with "
            "add_constant(new, has_constant='add')), or pass an array to match by position."
        )
    if len(matrix) != len(names):
        raise DataError(
            f"The new rows have {count(len(matrix), 'column')}, but the model has {len(names)}: "
            f"{listing(names)}. To add a constant, use add_constant(new, has_constant='add')."
        )
    return matrix, index


def _default_names(names: Sequence[Any]) -> bool:
    """Whether the columns were numbered by default, and not named by the user."""
    rest = [name for name in names if name != "const"]
    return rest in ([f"x{j + 1}" for j in range(len(rest))], list(range(len(rest))))


def add_constant(
    data: "Data | ArrayLike", prepend: bool = True, has_constant: str = "skip"
) -> Labelled:
    """Add a column of ones, called ``const`` in a frame.

    Parameters
    ----------
    data
        An array, Series or frame.
    prepend
        Put it first, rather than last.
    has_constant
        What to do if a column is constant and not zero: "skip", "add" or "raise". A single row
        always gets the column, unless it has a ``const`` or, in an array, a 1 in its place.

    Returns
    -------
    A copy with the column: a frame if `data` is a pandas object, and otherwise an array.

    Examples
    --------
    >>> add_constant([2.0, 3.0])
    array([[1., 2.],
           [1., 3.]])
    """
    check_choice("has_constant", has_constant, ("skip", "add", "raise"))
    table = _two_dimensional(data)
    if has_constant != "add" and _has_constant(table, 0 if prepend else -1):
        if has_constant == "raise":
            raise DataError("The data already have a constant column. Pass has_constant='add'.")
        return table
    if isinstance(table, pd.DataFrame):
        table = table.copy(deep=False)
        table.insert(0 if prepend else table.shape[1], "const", 1.0, allow_duplicates=True)
        return table
    ones = np.ones((table.shape[0], 1), table.dtype if table.dtype.kind == "f" else float)
    parts = [ones, table] if prepend else [table, ones]
    return (
        sys.modules["scipy.sparse"].hstack(parts, "csr") if is_sparse(table) else np.hstack(parts)
    )


def _two_dimensional(data: Any) -> Any:
    """The data as a pandas frame, a sparse matrix or an array of columns."""
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, pd.DataFrame) or is_sparse(data):
        return data
    if hasattr(data, "columns"):
        return pd.DataFrame(Source(data).columns())
    array = np.asarray(data)
    return array[:, None] if array.ndim == 1 else array


def _has_constant(data: Any, place: int) -> bool:
    if is_sparse(data):
        least, most = (np.ravel(f(axis=0).toarray()) for f in (data.tocsc().min, data.tocsc().max))
        return data.shape[0] > 1 and bool(((least == most) & (most != 0)).any())
    if len(data) == 1:
        return "const" in data if isinstance(data, pd.DataFrame) else data[0, place] == 1
    framed = isinstance(data, pd.DataFrame)
    head = np.asarray(data.head(16) if framed else data[:16])
    head = np.where(pd.isna(head), np.nan, head) if head.dtype == object else head
    for j in np.flatnonzero(((head == head[:1]) & (head != 0)).all(axis=0) & (len(head) > 0)):
        if ((data.iloc[:, j] if framed else data[:, j]) == head[0, j]).all():
            return True
    return False
