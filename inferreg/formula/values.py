"""What a column or an evaluated factor is: numbers, or labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import Treatment
from patsy.util import SortAnythingKey

from inferreg.errors import DataError, listing
from inferreg.records import Array

WHOLE_IN_FLOATS = 2**53
"""From here on, float64 cannot tell neighbouring whole numbers apart."""

_NUMERIC_OBJECTS = {"floating", "integer", "integer-na", "mixed-integer-float", "decimal", "empty"}
_TIME_OBJECTS = {"datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period"}
_LOOKS_NUMERIC = re.compile(
    r"[\s(']*[-+−–]?\s*[$€£¥₽]?\s*[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-%$€£¥₽*)\s]*"
)
_HAS_UNIT = re.compile(r"\s*[-−]?\d[\d.,]*\s*[^\d\s]{1,7}\d?\s*")
_SAMPLED_ROWS = 200
_MOST_DOSES = 20
"""Up to this many values such as "5 mg" are the levels of a factor; more are measurements."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A categorical variable: each row's position in `levels`, or −1 where it is missing.

    `respelt` holds the spellings that were merged into a level that is spelt otherwise. `ordered` is
    whether the user has said that the levels run from low to high.
    """

    codes: Array
    levels: tuple[Any, ...]
    contrast: Any = None
    respelt: tuple[str, ...] = ()
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def recoded(self, levels: tuple[Any, ...]) -> tuple[Array, list[Any]]:
        """Positions in other `levels`, matched by label, and the labels in use that they lack."""
        if _long(self.levels, float) and _long(levels, int):
            raise DataError(
                "Whole numbers above 2**53 came as floats, which cannot tell them apart. Keep the "
                "column as integers; for one row, pass data.iloc[[i]] and not data.iloc[i]."
            )
        if levels == self.levels:
            return self.codes, []
        mapping = np.array([*places(self.levels, {x: i for i, x in enumerate(levels)}, -2), -1])
        codes = mapping[self.codes]
        unknown = np.unique(self.codes[codes == -2]) if (mapping == -2).any() else ()
        return codes, [self.levels[i] for i in unknown]

    def without(self, rows: Array) -> "Labels":
        """These labels, missing on the marked rows."""
        return replace(self, codes=np.where(rows, -1, self.codes))

    def present(self, rows: Array | None) -> "Labels":
        """These labels without the levels that do not occur in `rows`."""
        codes = self.codes if rows is None else self.codes[rows]
        seen = np.bincount(codes, minlength=len(self.levels)) > 0
        if seen.all():
            return self
        mapping = np.append(np.where(seen, np.cumsum(seen) - 1, -1), -1)
        levels = tuple(level for level, keep in zip(self.levels, seen, strict=True) if keep)
        return replace(self, codes=mapping[self.codes], levels=levels)


def _long(levels: tuple[Any, ...], kind: type) -> bool:
    return any(isinstance(x, kind) and abs(x) >= WHOLE_IN_FLOATS for x in levels[:1] + levels[-1:])  # type: ignore[arg-type]


def places(labels: Sequence[Any], positions: Mapping[Any, int], absent: int) -> list[int]:
    """The position of each label, or failing that of another spelling of it."""
    found = [positions.get(label, absent) for label in labels]
    if absent not in found:
        return found
    meant = {_meant(level): i for level, i in positions.items()}
    pairs = zip(labels, found, strict=True)
    return [meant.get(_meant(label), absent) if i == absent else i for label, i in pairs]


def _meant(label: Any) -> Any:
    """Text without the spaces around it, in one Unicode form; a float32 as its shortest decimal."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label.strip())
    if isinstance(label, float) and abs(label) < 2**23 and float(np.float32(label)) == label:
        return float(str(np.float32(label)))
    return label


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Labels:
    """A formula's ``C``: treat the data as labels, with a contrast and an order of levels."""
    labels = data if isinstance(data, Labels) else as_labels(data)
    if levels is not None:
        levels = tuple(pd.Index(list(levels), tupleize_cols=False).tolist())
        codes, unknown = labels.recoded(levels)
        if unknown:
            raise DataError(f"The data hold {listing(unknown)}, which levels= lacks. Add them.")
        labels = replace(labels, codes=codes, levels=levels, ordered=True)
    if isinstance(contrast, Treatment) and isinstance(contrast.reference, str | float):
        (i,) = places([contrast.reference], {x: i for i, x in enumerate(labels.levels)}, -1)
        contrast = contrast if i < 0 else Treatment(labels.levels[i])
    return labels if contrast is None else replace(labels, contrast=contrast)


def as_labels(data: Any) -> Labels:
    """Any column as labels: in a categorical's own order, and otherwise sorted.

    Text that differs only in the spaces around it, or in its Unicode form, is one level.
    """
    if _is_arrow_dictionary(getattr(data, "dtype", None)):
        data = data.array.__arrow_array__().to_pandas()
    if isinstance(getattr(data, "dtype", None), pd.CategoricalDtype):
        values = getattr(data, "array", data)
        labels = _merged(values.codes.astype(np.intp), _listed(values.categories))
        return replace(labels, ordered=True) if values.ordered else labels
    data = data if isinstance(data, pd.Series) else np.asarray(data)
    if data.dtype == np.float16:
        data = as_decimals(data)
    if data.dtype == bool:
        return Labels(np.asarray(data, dtype=np.intp), (False, True))
    if isinstance(data.dtype, np.dtype) and data.dtype.kind == "i" and len(data):
        values = np.asarray(data)
        low = int(values.min())
        if int(values.max()) - low <= 4 * len(values):  # Counting is quicker than hashing.
            codes = values.astype(np.intp, copy=False) - low
            seen = np.bincount(codes) > 0
            codes = codes if seen.all() else (np.cumsum(seen) - 1)[codes]
            return Labels(codes, tuple((np.flatnonzero(seen) + low).tolist()))
    codes, uniques = pd.factorize(data)
    levels = _listed(uniques)
    if uniques.dtype.kind in "iuf":
        order = np.argsort(np.asarray(uniques))
    else:
        keys = [_meant(level) if isinstance(level, str) else level for level in levels]
        try:
            order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
        except TypeError:
            order = np.array(sorted(range(len(keys)), key=lambda i: SortAnythingKey(keys[i])))
    rank = np.full(len(levels) + 1, -1)
    rank[order] = np.arange(len(levels))
    return _merged(rank[codes], list(map(levels.__getitem__, order.tolist())))


def _listed(levels: Any) -> list[Any]:
    return (as_decimals(levels) if stored_rounding(levels.dtype) else levels).tolist()


def _merged(codes: Array, levels: list[Any]) -> Labels:
    """Labels in which the spellings of a level are one. A level with only one keeps it."""
    if not any(isinstance(level, str) for level in levels[:1] + levels[-1:]):
        return Labels(codes, tuple(levels))
    keys = [_meant(level) if isinstance(level, str) else level for level in levels]
    if keys == levels or len(spellings := Counter(keys)) == len(levels):
        return Labels(codes, tuple(levels))
    position = {key: i for i, key in enumerate(spellings)}
    spelt = dict(zip(keys, levels, strict=True))
    return Labels(
        np.array([*map(position.get, keys), -1])[codes],
        tuple(key if n > 1 else spelt[key] for key, n in spellings.items()),
        respelt=tuple(
            x for x, key in zip(levels, keys, strict=True) if x != key and spellings[key] > 1
        ),
    )


def _is_arrow_dictionary(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary")


def kind_of(column: Any) -> str:
    """One of "number", "bool", "category", "time" and "text", whatever the dtype."""
    dtype = column.dtype
    if dtype.kind in "fiu":
        return "number"
    if isinstance(dtype, pd.CategoricalDtype) or _is_arrow_dictionary(dtype):
        return "category"
    if dtype.kind == "b":
        return "bool"
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if inferred in ("mixed", "mixed-integer"):
        inferred = pd.api.types.infer_dtype(pd.Series(np.asarray(column)).dropna())
    if dtype.kind in "mM" or inferred in _TIME_OBJECTS:
        return "time"
    if inferred == "boolean":
        return "bool"
    return "number" if inferred in _NUMERIC_OBJECTS else "text"


def as_floats(column: Any) -> Array:
    """A numeric column as float64 with NaN for missing values, without a copy if it is already."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return np.asarray(getattr(column, "values", column), dtype=np.float64)
    return pd.Series(column, copy=False).to_numpy(dtype=np.float64, na_value=np.nan)


def stored_rounding(dtype: Any) -> float:
    """The relative spacing of floats that are narrower than float64; 0 for any other dtype."""
    narrow = dtype.kind == "f" and (dtype := getattr(dtype, "numpy_dtype", dtype)).itemsize < 8
    return float(np.finfo(dtype).eps) if narrow else 0.0


def as_decimals(column: Any) -> Array:
    """Narrow floats as the float64 of their shortest decimals: 3.3, and not 3.2999999523."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    distinct, codes = np.unique(as_floats(column), return_inverse=True)
    decimals = distinct.astype(dtype).astype(str).astype(float)
    return np.where(distinct == np.rint(distinct), distinct, decimals)[codes]


def interpret(column: Any, name: str) -> "Array | Labels":
    """A column as numbers or labels, refusing one that would silently become the wrong kind."""
    kind = kind_of(column)
    if kind == "number":
        return as_floats(column)
    if kind == "time":
        raise DataError(
            f"{name} holds dates or durations. Choose a unit, such as {name}.dt.year or "
            f"({name} - start) / pd.Timedelta(days=1), or write C({name}) for a level per value."
        )
    if column.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers. Take np.real, np.imag or abs of it.")
    try:
        labels = as_labels(column)
    except (TypeError, NotImplementedError):
        raise DataError(f"{name} holds lists or other containers. Give one value a row.") from None
    if kind == "text":
        _refuse_numbers_as_text(labels, name)
    return labels


def _refuse_numbers_as_text(labels: Labels, name: str) -> None:
    """Refuse text of which most rows, or most of many distinct values, look like numbers."""
    codes = labels.codes[:: max(len(labels) // _SAMPLED_ROWS, 1)]
    codes = codes[codes >= 0] if codes.max(initial=-1) >= 0 else np.arange(len(labels.levels))
    counts = np.bincount(codes)
    sampled = np.flatnonzero(counts)
    patterns = [_LOOKS_NUMERIC, _HAS_UNIT] if len(sampled) > _MOST_DOSES else [_LOOKS_NUMERIC]
    numeric = [i for i in sampled if any(p.fullmatch(str(labels.levels[i])) for p in patterns)]
    if 2 * counts[numeric].sum() <= len(codes) and len(numeric) <= max(len(sampled) / 2, 4):
        return
    parsed = pd.to_numeric(pd.Series(labels.levels, dtype=object), errors="coerce")
    odd = [labels.levels[i] for i in np.flatnonzero(parsed.isna())]
    culprit = f" Not read as numbers: {listing(odd, 3)}." if odd else ""
    raise DataError(
        f"{name} is text, but mostly holds numbers such as "
        f"{listing([labels.levels[i] for i in numeric[:3]])}.{culprit} Convert it, with "
        "pd.to_numeric or with decimal=, thousands= or na_values= when reading the file; "
        f"or write C({name}) if these are categories."
    )


def blanked(values: "Array | Labels", rows: Array) -> "Array | Labels":
    """The values, missing on the marked rows."""
    if not rows.any():
        return values
    return values.without(rows) if isinstance(values, Labels) else np.where(rows, np.nan, values)


def any_column(marks: Array) -> Array:
    """For each row, whether it is marked in any column of a variable."""
    return marks if marks.ndim == 1 else np.logical_or.reduce(marks, axis=0)


def missing_rows(values: "Array | Labels") -> Array | None:
    """Which rows are missing; None if none is."""
    missing = values.codes < 0 if isinstance(values, Labels) else any_column(np.isnan(values))
    return missing if missing.any() else None
