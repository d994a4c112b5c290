"""Float32 and long integers in an expression, whose arithmetic is otherwise all in float64."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd

from inferreg.formula.expression import callee
from inferreg.formula.namespace import BUILT_IN
from inferreg.formula.values import WHOLE_IN_FLOATS, as_floats, kind_of
from inferreg.records import Array

EXACT_OPERATORS = (ast.Add, ast.Sub, ast.Mod, ast.FloorDiv, ast.BitAnd, ast.BitOr, ast.BitXor)
EXACT_CALLS = frozenset(
    """astype between bfill diff duplicated eq equal ffill fillna floordiv ge greater
    greater_equal groupby gt iloc isin le less less_equal lt map mask max min mod ne not_equal
    replace shift sub remainder subtract to_numpy values where""".split()  # noqa: SIM905
)
"""The functions and attributes that get long integers with every digit. Others get floats."""

_JUMPS = frozenset(
    """apply between ceil cut digitize eq equal floor ge greater greater_equal gt heaviside isin le
    less less_equal lt map ne not_equal replace searchsorted sign""".split()  # noqa: SIM905
)


def long_integers(column: pd.Series, floats: Array) -> pd.Series | None:
    """The column as Python's integers, which cannot overflow, if its `floats` have lost digits."""
    if column.dtype.kind == "f" or not (np.abs(floats) >= WHOLE_IN_FLOATS).any():
        return None
    return pd.Series(column.to_numpy(object, na_value=np.nan), column.index, object, column.name)


def widened(value: Any) -> Any:
    """Long integers as floats, and anything else as it is."""
    if getattr(value, "dtype", None) != np.object_ or value.ndim != 1 or kind_of(value) != "number":
        return value
    floats = as_floats(value)
    return pd.Series(floats, value.index) if isinstance(value, pd.Series) else floats


def snapped(
    floats: Array, dtype: Any, column: ast.Name, tree: ast.AST, scope: Mapping[str, Any]
) -> Array:
    """A narrow column's `floats`, with each that stands for a cut in the term made equal to it.

    The float32 of 3.3 is 3.2999999523, which would fall on the wrong side of a cut at 3.3.
    """
    constants = np.fromiter(_cuts(tree, column, scope), float)
    constants = np.concatenate([constants, -constants])
    stored = constants.astype(getattr(dtype, "numpy_dtype", dtype)).astype(float)
    inexact = (stored != constants) & np.isfinite(stored) & (stored != 0)
    if not inexact.any():
        return floats
    stored, first = np.unique(stored[inexact], return_index=True)
    at = np.minimum(np.searchsorted(stored, floats), len(stored) - 1)
    return np.where(stored[at] == floats, constants[inexact][first][at], floats)


def rounded(value: Any, dtype: Any) -> Any:
    """One side of a comparison among narrow columns, at their precision."""
    if not isinstance(value, float) and getattr(value, "dtype", None) != np.float64:
        return value
    fraction, exponent = np.frexp(value)
    return np.ldexp(fraction.astype(getattr(dtype, "numpy_dtype", dtype)).astype(float), exponent)


def _cuts(tree: ast.AST, column: ast.Name, scope: Mapping[str, Any]) -> Iterator[float]:
    """The floats in each part of an expression that may jump as this use of a column varies."""
    for node in ast.walk(tree):
        if _may_jump(node, scope) and column in (parts := list(ast.walk(node))):
            for part in parts:
                if isinstance(part, ast.Constant):
                    yield from _floats(part.value)
                elif isinstance(part, ast.Name):
                    yield from _floats(scope.get(part.id))


def _may_jump(node: ast.AST, scope: Mapping[str, Any]) -> bool:
    if isinstance(node, ast.Call):
        name = callee(node)
        return name in _JUMPS or (name not in BUILT_IN and callable(scope.get(name)))
    return isinstance(node, ast.Compare | ast.ListComp) or isinstance(
        getattr(node, "op", None), ast.FloorDiv | ast.Mod
    )


def _floats(value: Any, depth: int = 3) -> Iterator[float]:
    """The floats in a constant, in a collection, or in the code of a function."""
    if isinstance(value, float):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype == float and value.size <= 1_000:
        yield from value.flat
    elif isinstance(value, list | tuple | set | frozenset | dict) and depth and len(value) <= 1_000:
        for item in value:
            yield from _floats(item, depth - 1)
    elif isinstance(value, FunctionType) and depth:
        outer = inspect.getclosurevars(value)
        named = [*outer.nonlocals.values(), *outer.globals.values()]
        yield from _floats([*value.__code__.co_consts, value.__defaults__, *named], depth - 1)
