"""The operations of a term from a file: only those on the allow-list, within a budget.

Every step is judged by the values that it is given, before it is taken, and what it returns must be
plain data. So no function of the file's choosing is ever passed to code that would call it.
"""

import ast
import builtins
import datetime
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.typing import Rolling, SeriesGroupBy

from inferreg.errors import FormulaError
from inferreg.formula import allowlist
from inferreg.formula.operations import OPERATORS, Operations
from inferreg.formula.precision import EXACT_CALLS
from inferreg.formula.series import Fourier, Polynomial, Powers
from inferreg.formula.smooth import Smooth
from inferreg.formula.splines import BSpline, NaturalSpline, Tensor
from inferreg.formula.transforms import Center, Standardize, Transform
from inferreg.formula.values import Labels, kind_of
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array

_WIDEST = 1_000
"""All the values that a term computes may fill this many columns, and `_SPARE` bytes."""
_SPARE = 30_000_000
_LONGEST_TEXT = 1_000
_MOST_BITS = 1_024
_STEPS_PER_BYTE = 20
"""The rate at which work that takes no memory is charged."""

_LARGEST = {"decimals": 300, "ndigits": 300, "precision": 300, "bins": MAX_LEVELS, "q": 100}
_LARGEST |= dict.fromkeys(("window", "periods"), 1_000_000)
_SCALARS = (
    *(type(None), type(...), type(pd.NA), float, complex, np.number, np.bool_, np.datetime64),
    *(datetime.date, datetime.time, datetime.timedelta, pd.Period, pd.Interval),
)
_COLUMNS = (np.ndarray, pd.Series, ExtensionArray)
_PASSABLE = (bool, int, float, str, abs, len, np.float64, np.int64)
_TABLES = {"bins", "labels", "categories", "xp", "fp", "test_elements", "mapping", "to_replace"}
"""Parameters that are not broadcast against the rows."""


class Refused(FormulaError):
    """A term from a file goes beyond what it may do. The message is the reason."""


def _refuse(reason: str) -> NoReturn:
    raise Refused(reason)


@dataclass(frozen=True)
class _Member:
    """A method or accessor that was allowed. It can be used on the spot, but not passed on."""

    owner: Any
    name: str
    kind: str


class Guarded(Operations):
    """For `n` rows. `handed` are the user's own objects, given to `load`."""

    def __init__(self, n: int, handed: Collection[Any]) -> None:
        self._n, self._budget = n, _SPARE + 8 * _WIDEST * n
        self._handed, self._own = list(handed), list(handed)

    def python(self, node: ast.expr, names: dict[str, Any]) -> NoReturn:
        _refuse(f"it uses {ast.unparse(node)[:60]}")

    def constant(self, value: Any) -> Any:
        if not (isinstance(value, ModuleType) or callable(value)):
            self._spend(self._size(value))
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        if _among(owner, allowlist.MODULES.values()):
            if name in allowlist.CONSTANTS or f"{owner.__name__}.{name}" in allowlist.FUNCTIONS:
                return getattr(owner, name)
        elif _among(owner, self._handed) and _is_users(owner, name):
            self._own.append(getattr(owner, name))
            return self._own[-1]
        elif kind := _kind(owner):
            if name in ("str", "dt") and kind == "column":
                return _Member(owner, name, "text" if name == "str" else "dates")
            if name in allowlist.METHODS[kind]:
                return _Member(owner, name, "method")
            if name in allowlist.PROPERTIES and kind in ("column", "dates"):
                return self._result(getattr(_unwrapped(owner), name))
        _refuse(f"it uses .{name}")

    def item(self, owner: Any, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        values = [part for part in parts if not isinstance(part, slice)]
        for value in values:
            self._spend(self._size(value))
        if _among(owner, self._own):
            self._own.append(owner[index])
            return self._own[-1]
        if owner is np.c_:
            if len(values) < len(parts) or any(isinstance(value, str) for value in values):
                _refuse("np.c_ is given more than columns")
        elif isinstance(owner, np.ndarray):
            if any(map(np.ndim, values)):
                row = max(owner.shape) if owner.ndim > 1 else 1
                self._afford(_cells(values) * row * owner.itemsize)
        elif not isinstance(owner, list | tuple | dict | str) and (
            _kind(owner) not in ("column", "text") or np.ndim(index)
        ):
            _refuse("it picks rows")
        return self._result(_unwrapped(owner)[index])

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        sizes = [self._size(value) for value in (*arguments, *keywords.values())]
        if _among(function, self._own):
            self._spend(sum(sizes))
            self._own.append(function(*arguments, **keywords))
            return self._own[-1]
        owner: list[Any] = []
        if isinstance(function, _Member) and function.kind == "method":
            name, kind = function.name, _kind(function.owner)
            parameters = allowlist.METHODS[str(kind)][name]
            owner = [getattr(function.owner, "owner", function.owner)]
            function = getattr(_unwrapped(function.owner), name)
        elif _among(function, OPERATORS.values()):
            name, kind, parameters = function.__name__, None, ["x1", "x2"]
        elif _among(function, allowlist.PARAMETERS):
            name, kind, parameters = function.__name__, None, allowlist.PARAMETERS[function]
            if function in (min, max):
                parameters = [f"x{j}" for j in range(len(arguments))]
        else:
            _refuse(f"it calls a {type(function).__name__}")
        given = _bound(name, parameters, arguments, keywords)
        if kind == "text":
            self._check_text(owner[0], name, given)
        elif kind in (None, "column"):
            self._check_work(name, owner, given)
        if isinstance(function, np.ufunc) and name not in EXACT_CALLS:
            arguments = tuple(map(_fixed_width, arguments))
        return self._result(function(*arguments, **keywords))

    def transform(self, transform: Transform, data: list[Array]) -> Array:
        match transform:
            case Fourier():
                width = 2 * transform.k
            case Powers() | Polynomial() if transform.degree <= 100:
                width = transform.degree
            case BSpline() if transform.degree <= 50:
                width = len(transform.knots)
            case NaturalSpline():
                width = max([len(transform.knots), *np.shape(transform.projection)])  # type: ignore[arg-type]
                self._spend(8 * min(width, _WIDEST) ** 2)
            case Smooth():
                width = transform.cubics.width
            case Tensor():
                width = math.prod(each.size // max(self._n, 1) for each in data)
                width = max([width, *np.shape(transform.projection)])  # type: ignore[arg-type]
            case Center() | Standardize():
                width = _cells([*data, *vars(transform).values()]) // max(self._n, 1)
            case _:
                _refuse("what it learnt is not a transform that a fit could have made")
        if width > _WIDEST:
            _refuse(f"it has more than {_WIDEST:,} columns")
        self._spend(8 * self._n * max(width, 1))
        return transform(*data)

    def _afford(self, cost: float) -> None:
        if not cost <= self._budget:
            _refuse("it would take too much time or memory")

    def _spend(self, cost: float) -> None:
        self._afford(cost)
        self._budget -= int(cost)

    def _result(self, value: Any) -> Any:
        if isinstance(value, SeriesGroupBy | Rolling):
            return value
        if isinstance(value, pd.Series) and len(value) != self._n:
            _refuse("it changes the number of rows")
        self._spend(self._size(value))
        return value

    def _size(self, value: Any) -> int:
        """The bytes that a value takes, or would take as an array. Refuses all but plain data."""
        if isinstance(value, _COLUMNS) and value.ndim <= 2:
            if not value.size:
                return 8 * _cells([value])
            if value.dtype != object and getattr(value.dtype, "storage", None) != "python":
                return int(value.nbytes)
            flat = pd.Series(np.ravel(value), dtype=object, copy=False)
            if kind_of(flat) != "text" or pd.api.types.infer_dtype(flat) == "string":
                return int(flat.memory_usage(index=False, deep=True))
            if all(map(pd.api.types.is_scalar, flat)):
                return sum(map(self._size, flat))
        elif isinstance(value, list | tuple):
            return len(value) * max(map(self._size, value), default=0) + 8
        elif isinstance(value, dict):
            return self._size(list(value)) + self._size(list(value.values()))
        elif isinstance(value, Labels):
            return value.codes.nbytes
        elif isinstance(value, str | bytes) and len(value) <= _LONGEST_TEXT:
            return 4 * len(value) + 8
        elif _is_atom(value) or _among(value, self._own):
            return 8
        _refuse(f"it makes a {type(value).__name__} of a kind or size that is not allowed")

    def _check_work(self, name: str, owner: list[Any], given: dict[str, Any]) -> None:
        """Refuse a call whose result or work would be out of proportion to its arguments."""
        operands = owner + [value for key, value in given.items() if key not in _TABLES]
        if name in ("mul", "multiply", "mod", "remainder", "pow", "sum", "matmul"):
            self._check_arithmetic(name, operands)
        if name == "matmul":
            first, second = map(np.shape, operands)
            self._spend(8 * math.prod(first) * math.prod(second[1:]) / _STEPS_PER_BYTE)
            self._afford(8 * math.prod(first[:-1]) * math.prod(second[1:]))
            return
        if name in ("isin", "replace"):
            lengths = [len(v) if isinstance(v, dict) else np.size(v) for v in given.values()]
            self._spend(np.size(operands[0]) * max(lengths, default=0) / _STEPS_PER_BYTE**2)
        if name == "replace":
            operands = owner
        elif name in ("select", "column_stack", "groupby"):
            operands = [
                v for each in operands for v in (each if type(each) in (list, tuple) else [each])
            ]
        widest = max((self._size(v) // max(np.size(v), 1) for v in operands), default=0)
        self._afford(_cells(operands) * widest)

    def _check_arithmetic(self, name: str, operands: list[Any]) -> None:
        """Python repeats and formats text and lists, and its whole numbers have no bound."""
        if name == "mul" and len(operands) == 2:
            for sequence, times in (operands, operands[::-1]):
                if isinstance(sequence, list | tuple | str | bytes) and not np.ndim(times):
                    if len(sequence) * abs(float(times)) > MAX_LEVELS:
                        _refuse("it repeats a list or text too often")
                    return
        for value in operands:
            column = value if isinstance(value, _COLUMNS) else np.asarray(value)
            if kind_of(column if column.ndim == 1 else np.ravel(column)) in ("text", "category"):
                _refuse("it does arithmetic on text")
        if name == "pow":
            if not any(map(np.ndim, operands)):
                base, exponent = (abs(float(value)) for value in operands)
                if base > 1 and math.log2(base) * float(operands[1]) > _MOST_BITS:
                    _refuse(f"{base:g} to the power {exponent:g} is too large")
            elif any(np.asarray(value).dtype == object for value in operands if _unbounded(value)):
                _refuse("it raises Python's objects to a power")

    def _check_text(self, column: pd.Series, name: str, given: dict[str, Any]) -> None:
        if name not in ("contains", "replace"):
            return
        lengths, pattern = column.str.len().to_numpy(float, na_value=0) + 1, given["pat"]
        if not all(isinstance(text, str) for text in (pattern, given.get("repl", ""))):
            _refuse(f".str.{name} is given more than text")
        self._afford(lengths.sum() * len(given.get("repl", "")))
        regex = given.get("regex", name == "contains")
        repeats, choices = _backtracking(pattern) if regex else (0, 1)
        self._spend((lengths ** (1 + repeats)).sum() * choices / _STEPS_PER_BYTE)


def _backtracking(pattern: str) -> tuple[int, float]:
    """(r, c) such that searching a text of length L takes at most about c·L^(1 + r) steps."""
    bare = re.sub(r"\\.|\(\?:|^\(\?i\)", lambda found: "(" if found[0] == "(?:" else "x", pattern)
    if re.search(r"\(\?|\)[*+{]", bare):
        _refuse(f"the pattern {pattern[:60]!r} could take too long")
    branches = [bare] if "(" in bare else bare.split("|")
    repeats = max(len(re.findall("[*+{]", branch)) for branch in branches)
    choices = math.log2(1 + bare.count("|")) * (1 + bare.count("(")) + bare.count("?")
    return repeats, len(pattern) * 2 ** min(choices, 100)


def _bound(
    name: str, parameters: list[str], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    """The arguments by name, each within what its parameter may be."""
    if len(arguments) > [*parameters, "*"].index("*"):
        _refuse(f"it passes {len(arguments)} arguments to {name}")
    given = dict(zip(parameters, arguments, strict=False)) | keywords
    for key, value in given.items():
        if key not in parameters:
            _refuse(f"it passes {key}= to {name}")
        if key == "dtype":
            allowed = isinstance(value, str | type) and value in allowlist.DTYPES
        elif key == "tz":
            allowed = not str(value).startswith("dateutil")  # That would name a file to read.
        elif key in _LARGEST and np.ndim(value):
            allowed = key == "bins" and np.size(value) <= MAX_LEVELS
        elif key in _LARGEST:
            allowed = isinstance(value, str | datetime.timedelta) or abs(value) <= _LARGEST[key]
        else:
            allowed = key in ("mapping", "to_replace") or not isinstance(value, dict)
        if not allowed:
            _refuse(f"it passes {key}={str(value)[:40]} to {name}")
    return given


def _is_atom(value: Any) -> bool:
    """Whether a value is one small number or date, or a function that is harmless on any."""
    if isinstance(value, int | Decimal):
        return bool(-(2**_MOST_BITS) < value < 2**_MOST_BITS)
    if isinstance(value, np.ufunc):
        return value.nin == 1 and value in allowlist.PARAMETERS
    return isinstance(value, _SCALARS) or _among(value, _PASSABLE)


def _unbounded(value: Any) -> bool:
    """Whether a value may hold Python's own whole numbers, and pass them on to a whole array."""
    return not isinstance(value, _COLUMNS) or value.dtype == object


def _fixed_width(value: Any) -> Any:
    """An argument of a NumPy function as machine numbers, which cannot grow."""
    kind = (value if isinstance(value, _COLUMNS) else np.asarray(value)).dtype.kind
    if kind in "biufcmM" or isinstance(value, datetime.date | datetime.timedelta):
        return value
    if kind != "O":
        _refuse("it does arithmetic on text")
    return value.astype(float) if isinstance(value, _COLUMNS) else np.asarray(value, dtype=float)


def _cells(values: list[Any]) -> int:
    """At least the number of elements that these broadcast to."""
    shapes = [np.shape(value)[::-1] for value in values]
    depth = max(map(len, shapes), default=0)
    return math.prod(max(s[axis] or 1 for s in shapes if len(s) > axis) for axis in range(depth))


def _kind(value: Any) -> str | None:
    """The key of a value's methods on the allow-list."""
    if isinstance(value, _Member):
        return None if value.kind == "method" else value.kind
    if isinstance(value, SeriesGroupBy | Rolling):
        return "window" if isinstance(value, Rolling) else "groups"
    if isinstance(value, datetime.date | datetime.timedelta):
        return "dates"
    return "column" if isinstance(value, (*_COLUMNS, np.number, np.bool_)) else None


def _unwrapped(value: Any) -> Any:
    return getattr(value.owner, value.name) if isinstance(value, _Member) else value


def _is_users(owner: Any, name: str) -> bool:
    """Whether an attribute of what the user handed in is theirs, and not a library's that it holds."""

    def package(value: Any) -> str:
        return str(getattr(value, "__module__", None)).partition(".")[0]

    if name.startswith("_"):
        return False
    if package(type(owner)) in ("pandas", "numpy"):
        return name in ("loc", "iloc")
    value = getattr(owner, name)
    if isinstance(value, ModuleType | np.ufunc) or _among(value, vars(builtins).values()):
        return value is None or isinstance(value, np.ufunc | bool)
    if isinstance(owner, ModuleType) and callable(value):
        return package(value) == owner.__name__.partition(".")[0]
    return True


def _among(value: Any, others: Any) -> bool:
    return any(value is other for other in others)
