"""What a term read from a file may name: arithmetic, and calls that only compute on columns.

Each call is listed with the parameters that it may be given, in their order. Those after a ``*``
go by keyword only. Nothing here writes to an argument, or looks up a function by a string.
"""

import ast
import builtins
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from inferreg.formula.namespace import BUILT_IN, Module
from inferreg.formula.operations import OPERATORS

MODULES = {"numpy": np, "pandas": pd, "math": math}


def _table(calls: dict[str, str]) -> dict[str, list[str]]:
    return {name: each.split() for names, each in calls.items() for name in names.split()}


_CALLS = {
    np: {
        **{
            name: "x" if function.nin == 1 else "x1 x2"
            for name, function in vars(np).items()
            if isinstance(function, np.ufunc) and function.nin < 3 and function.nout == 1
        },
        "where": "condition x y",
        "select": "condlist choicelist default",
        "clip": "a a_min a_max * min max",
        "round around": "a decimals",
        "digitize": "x bins right",
        "interp": "x xp fp left right period",
        "sinc float64 int64": "x",
        "nan_to_num": "x * nan posinf neginf",
        "isin": "element test_elements * invert",
        "column_stack": "tup",
        "array asarray": "object dtype",
        "mean median std var min max sum nanmean nanmedian nanstd nanmin nanmax": "a axis * ddof",
        "quantile percentile": "a q axis * method",
    },
    pd: {
        "cut": "x bins right labels * precision include_lowest duplicates ordered",
        "to_datetime": "arg errors dayfirst yearfirst utc * format unit origin",
        "to_numeric": "arg errors",
        "Timestamp": "year month day hour minute second * tz unit",
        "Timedelta": "value unit * weeks days hours minutes seconds milliseconds",
        "Categorical": "values categories ordered",
        "isna isnull notna notnull": "obj",
    },
    math: {"log": "x base", "exp sqrt log2 log10 log1p sin cos floor ceil": "x"},
    builtins: {"abs bool float int str len sum": "x", "pow min max": "x1 x2", "round": "x ndigits"},
}
PARAMETERS: dict[Any, list[str]] = {
    getattr(module, name): parameters
    for module, calls in _CALLS.items()
    for name, parameters in _table(calls).items()
} | {BUILT_IN["I"]: ["x"]}
"""The functions that may be called."""

FUNCTIONS: dict[str, Any] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, calls in _CALLS.items()
    for name in _table(calls)
}
"""The same by name, for a formula that took one from the caller."""

CONSTANTS = frozenset({"pi", "e", "inf", "nan", "c_"})
"""What else may be read from a module."""

PROPERTIES = frozenset(
    {
        *("values", "str", "dt", "year", "quarter", "month", "day", "hour", "minute", "second"),
        *("weekday", "dayofweek", "day_of_week", "dayofyear", "day_of_year", "days"),
    }
)
_LAGS = {"shift": "periods * fill_value", "diff pct_change": "periods"}
_WINDOW = {"rolling": "window min_periods center * closed"}
_SUMMARIES = {"mean median std var min max sum": "* axis ddof skipna", "quantile": "q"}
METHODS = {
    "column": _table(
        {
            **_LAGS,
            **_WINDOW,
            **_SUMMARIES,
            "abs isna isnull notna notnull total_seconds day_name month_name": "",
            "eq ne lt le gt ge add sub subtract mul multiply div divide mod pow": "other * fill_value",
            "where mask": "cond other",
            "clip": "lower upper * min max",
            "round": "decimals",
            "between": "left right inclusive",
            "isin": "test_elements",
            "astype": "dtype",
            "to_numpy": "dtype * na_value",
            "map": "mapping na_action",
            "replace": "mapping value * to_replace",
            "fillna combine_first": "value",
            "groupby": "by * level sort observed dropna",
        }
    ),
    "groups": _table(_LAGS | _WINDOW),
    "window": _table(_SUMMARIES),
    "dates": _table({"total_seconds day_name month_name": "", "round floor ceil": "freq"}),
    "text": _table(
        {
            "lower upper title casefold len": "",
            "strip": "to_strip",
            "slice": "start stop step",
            "startswith endswith": "prefix na",
            "contains": "pat case * na regex",
            "replace": "pat repl n case * regex",
        }
    ),
}
"""The methods of each kind of value."""

_UNITS = ("Y", "M", "D", "s", "ms", "us", "ns")
DTYPES = (
    *(bool, int, float, str, np.float64, np.int64),
    *("bool", "boolean", "int", "float", "str", "string", "object", "category"),
    *(f"{kind}{bits}" for kind in ("int", "uint", "Int") for bits in (8, 16, 32, 64)),
    *("float32", "float64", "Float64", "f4", "f8", "i4", "i8"),
    *(f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in _UNITS),
)

_ATTRIBUTES = {
    *CONSTANTS,
    *PROPERTIES,
    *(name.partition(".")[2] for name in FUNCTIONS),
    *(name for methods in METHODS.values() for name in methods),
}
_NODES = (
    *(ast.Constant, ast.Name, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *OPERATORS,
)


def objection(
    tree: ast.expr, columns: Collection[Any], captured: Mapping[str, Any], handed: Collection[str]
) -> str | None:
    """What a term's text already shows to be forbidden. `Guarded` judges the rest, as it runs.

    `handed` names the objects that the user gave to `load`, whose attributes may have any name.
    """
    for value in captured.values():
        if isinstance(value, Module) and value.name not in MODULES:
            return f"it imports {value.name}"
    nodes = list(ast.walk(tree))
    # Each use of a column may prompt a search of the whole tree.
    if len(nodes) * sum(isinstance(node, ast.Name) for node in nodes) > 500_000:
        return "it is too long"
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    functions = {*captured, *BUILT_IN}
    known = {*functions, *columns}
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(owner), _) if owner in handed:
                pass
            case ast.Attribute(_, name) if name not in _ATTRIBUTES:
                return f"it uses .{name}"
            case ast.Name(name) if name not in (functions if node in called else known):
                return f"it uses {name}"
            case _ if not isinstance(node, _NODES):
                return f"it uses Python's {type(node).__name__}"
    return None
