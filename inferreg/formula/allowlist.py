"""What a term read from a file may do: arithmetic, and calls that only compute on columns."""

import ast
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from inferreg.formula.evaluate import OPERATORS
from inferreg.formula.namespace import BUILT_IN
from inferreg.formula.variable import Module, Variable

MODULES = ("numpy", "pandas", "math")

_ATTRIBUTES = frozenset(
    {
        *(name for name, value in vars(np).items() if isinstance(value, np.ufunc)),
        *("pi", "e", "inf", "nan", "where", "select", "clip", "round", "around", "digitize"),
        *("interp", "sinc", "nan_to_num", "isin", "column_stack", "asarray", "array", "c_"),
        *("float64", "int64", "abs", "pow", "between", "astype", "map", "replace", "mask"),
        *("eq", "ne", "lt", "le", "gt", "ge", "sub", "mul", "div", "values", "to_numpy"),
        *("fillna", "isna", "isnull", "notna", "notnull", "combine_first"),
        *("shift", "diff", "pct_change", "rolling", "groupby"),
        *("mean", "median", "std", "var", "min", "max", "sum", "quantile", "percentile"),
        *("nanmean", "nanmedian", "nanstd", "nanmin", "nanmax"),
        *("cut", "to_datetime", "to_numeric", "Timestamp", "Timedelta", "Categorical"),
        *("str", "lower", "upper", "title", "casefold", "strip", "len", "slice", "contains"),
        *("startswith", "endswith", "dt", "year", "quarter", "month", "day", "hour", "minute"),
        *("second", "weekday", "dayofweek", "day_of_week", "dayofyear", "day_of_year", "days"),
        *("total_seconds", "day_name", "month_name"),
    }
)
_NODES = (
    *(ast.Constant, ast.Name, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *OPERATORS,
)

FUNCTIONS: dict[str, Any] = {
    **{f"numpy.{name}": getattr(np, name) for name in _ATTRIBUTES if callable(vars(np).get(name))},
    **{f"math.{name}": getattr(math, name) for name in ("log", "exp", "sqrt")},
    **{f"builtins.{function.__name__}": function for function in (len, min, max, sum)},
}
"""Functions that a formula may have taken from the caller, and that a file can name."""


def objection(variable: Variable, trusted: Collection[str] = ()) -> str | None:
    """Why a variable from a file must not be evaluated, or None if it may be.

    `trusted` names the objects that the user handed in, whose public attributes may be read.
    """
    known = {*variable.columns, *variable.captured, *BUILT_IN}
    for value in variable.captured.values():
        if isinstance(value, Module) and value.name not in MODULES:
            return f"it imports {value.name}"
    for node in ast.walk(variable.expression.tree):
        match node:
            case ast.Attribute(ast.Name(owner), name) if owner in trusted and name[0] != "_":
                pass
            case ast.Attribute(_, name) if name not in _ATTRIBUTES:
                return f"it uses .{name}"
            case ast.Name(name) if name not in known:
                return f"it uses {name}"
            case ast.keyword(None | "out" | "inplace" | "engine"):
                return f"it passes {ast.unparse(node)}"
            case _ if not isinstance(node, _NODES):
                return f"it uses Python's {type(node).__name__}"
    return None
