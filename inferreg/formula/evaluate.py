"""Evaluation of one factor's expression on rows of data.

The tree is interpreted, not compiled, so that arithmetic is done in float64, missing values
survive comparisons, and whatever summarises the training rows is kept for prediction. Values are
reached only through `Operations`, which is where a term from a file is held to the allow-list.
"""

import ast
import copy
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, Protocol

import numpy as np
import pandas as pd

from inferreg.errors import DataError, FormulaError, count, warn
from inferreg.formula.expression import LAGS, MISSING_AWARE, Expression, callee, name_nodes
from inferreg.formula.indicators import indicators
from inferreg.formula.operations import OPERATORS, Operations
from inferreg.formula.panel import Panel, Shift, taken
from inferreg.formula.precision import (
    EXACT_CALLS,
    EXACT_OPERATORS,
    long_integers,
    rounded,
    snapped,
    widened,
)
from inferreg.formula.transforms import Training, TrainingArrays, Transform
from inferreg.formula.values import (
    Labels,
    any_column,
    as_floats,
    categorical,
    interpret,
    kind_of,
    stored_rounding,
)
from inferreg.records import Array

_LARGEST_SUMMARY = 100


class Columns(Protocol):
    """Named columns of equal length."""

    n: int

    @property
    def within(self) -> "tuple[Columns, Array] | None":
        """For a subset: the table that it is of, and its rows' positions there."""

    @property
    def names(self) -> Any:
        """The columns' names."""

    def column(self, name: Any) -> pd.Series:
        """One column."""

    def take(self, rows: Array) -> "Columns":
        """The same columns at these positions."""

    def part(self, rows: Array) -> "Columns":
        """The same, as a subset that is `within` these."""

    def once(self, key: Hashable, find: Callable[[], Array]) -> Array:
        """What `find` gives, which is kept under the `key`."""


class Evaluation:
    """One pass of an expression over some rows.

    Parameters
    ----------
    expression, data
        What to evaluate, and on which rows.
    operations
        What the expression may do.
    scope
        The value of each name that is not a column.
    functions
        The value of each name that is called, which may be a column's name as well.
    state
        What each call has learnt from the training rows, by the call's number.
    train
        Given while learning: picks the training rows from a transform's arguments. What is
        learnt is added to `state`.
    plain
        Whether numeric columns can be NumPy arrays, which is quicker, because no method or
        function of the user's will see them.
    panel
        What lags follow.

    Attributes
    ----------
    missing
        The rows on which an input was missing, whatever value the expression gives them.
    undefined
        The rows on which a side of a comparison, or a value being cast, was missing.
    """

    def __init__(
        self,
        expression: Expression,
        data: Columns,
        operations: Operations,
        scope: Mapping[Any, Any],
        functions: Mapping[str, Any],
        state: dict[int, Any],
        train: Callable[[list[Array]], Training] | None = None,
        plain: bool = False,
        panel: Panel | None = None,
    ) -> None:
        self.expression, self.data, self.scope = expression, data, scope
        self.operations, self.panel = operations, panel
        self.functions, self.state, self.train, self.plain = functions, state, train, plain
        self.missing = np.zeros(data.n, dtype=bool)
        self.undefined = np.zeros(data.n, dtype=bool)
        self.outside: list[tuple[int, float, float]] = []
        self._long = False
        filling = filter(self._handles_missing, expression.calls)
        self._filled = {name.id for call in filling for name in name_nodes(call)}
        self._lagged = {
            node for call in expression.calls if callee(call) in LAGS for node in ast.walk(call)
        }

    def run(self, labels: bool = False) -> Any:
        """The expression's value. With `labels`, whole numbers stay whole, to name levels."""
        with np.errstate(all="ignore"):
            return self._value(self.expression.tree, labels)

    def warn_of_extrapolation(self, code: str) -> None:
        for rows, lower, upper in self.outside:
            warn(
                f"{code} is extrapolated on {count(rows, 'row')} outside {lower:g} to {upper:g}, "
                "the range of its knots."
            )

    def _handles_missing(self, call: ast.Call) -> bool:
        function = self.functions.get(call.func.id) if isinstance(call.func, ast.Name) else None
        if stateful := getattr(function, "__patsy_stateful_transform__", None):
            function = stateful.transform
        words = getattr(getattr(function, "__code__", None), "co_names", ())
        return callee(call) in MISSING_AWARE or not MISSING_AWARE.isdisjoint(words)

    def _value(self, node: ast.expr, whole: bool = False) -> Any:
        do = self.operations
        match node:
            case ast.Constant(value):
                return do.constant(value)
            case ast.Name(name) if name in self.scope:
                return do.constant(self.scope[name])
            case ast.Name():
                return self._column(node, whole)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._arithmetic(left, op, right, whole)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return do.call(OPERATORS[type(op)], self._value(operand, whole))
            case ast.Compare(left, ops, rest) if all(type(op) in OPERATORS for op in ops):
                return self._comparison([left, *rest], ops)
            case ast.Call(_, args, keywords) if all(k.arg for k in keywords) and not any(
                isinstance(argument, ast.Starred) for argument in args
            ):
                return self._call(node, whole)
            case ast.Attribute(owner, "astype") if not self._filled:
                cast = self._known(owner, True)
                if isinstance(cast, pd.Series) and cast.hasnans:
                    rows = np.where(cast.isna(), cast.notna().argmax(), np.arange(len(cast)))
                    cast = cast.iloc[rows].set_axis(cast.index)
                return do.attribute(cast, "astype")
            case ast.Attribute(owner, name):
                value = self._value(owner, whole or name in ("astype", "map"))
                return do.attribute(value if name in EXACT_CALLS else self._floats(value), name)
            case ast.Subscript(owner, index):
                return do.item(self._value(owner), self._index(index))
            case ast.List(items) | ast.Tuple(items):
                values = [self._value(item, whole) for item in items]
                return do.constant(values if isinstance(node, ast.List) else tuple(values))
            case ast.Dict(keys, items) if all(keys):
                pairs = zip(filter(None, keys), items, strict=True)
                return do.constant({self._value(k, True): self._value(v, True) for k, v in pairs})
        return self._python(node)

    def _index(self, node: ast.expr) -> Any:
        match node:
            case ast.Slice(lower, upper, step):
                return slice(*(part and self._value(part) for part in (lower, upper, step)))
            case ast.Tuple(items):
                return tuple(map(self._index, items))
        return self._value(node, True)

    def _python(self, node: ast.expr) -> Any:
        """Leave comprehensions, lambdas and the like to Python."""
        columns = {
            name.id: self._column(name, True)
            for name in name_nodes(node)
            if name.id not in self.scope and name.id in self.data.names
        }
        return self.operations.python(node, {**self.functions, **columns})

    def _column(self, node: ast.Name, whole: bool) -> Any:
        column = self.data.column(node.id)
        kind, filled = kind_of(column), node.id in self._filled
        values = as_floats(column) if kind == "number" else None
        if not filled and node not in self._lagged:
            self.missing |= column.isna().to_numpy() if values is None else np.isnan(values)
        if values is not None:
            if (integers := long_integers(column, values)) is not None:
                self._long = True
                return integers
            if stored_rounding(column.dtype):
                if self._is_factor(node):
                    return column
                values = snapped(values, column.dtype, node, self.expression.tree, self.scope)
            if whole and column.dtype.kind in "iu":
                return column.astype("Int64" if column.hasnans else np.int64)
            if whole and column.dtype == object:
                return column
            return values if self.plain else pd.Series(values, column.index, name=node.id)
        if kind == "bool" and column.dtype != bool:
            return self._decided(column.astype("boolean"))
        return column

    def _is_factor(self, node: ast.Name) -> bool:
        return any(
            callee(call) in ("C", "i") and node in call.args[:1] for call in self.expression.calls
        )

    def _floats(self, value: Any) -> Any:
        """A value for an operation that long integers could not take, or would be slow in."""
        return widened(value) if self._long else value

    def _arithmetic(self, left: ast.expr, op: ast.operator, right: ast.expr, whole: bool) -> Any:
        logical = isinstance(op, ast.BitAnd | ast.BitOr | ast.BitXor)
        whole = logical or (whole and not isinstance(op, ast.Pow))
        sides = [self._value(left, whole), self._value(right, whole)]
        sides = sides if isinstance(op, EXACT_OPERATORS) else list(map(self._floats, sides))
        kinds = [getattr(getattr(side, "dtype", None), "kind", "") for side in sides]
        if isinstance(op, ast.BitXor) and kinds != ["b", "b"]:
            power = ast.unparse(ast.BinOp(left, ast.Pow(), right))
            raise FormulaError(f"In Python ^ is not a power. Write I({power}).")
        if "O" in kinds and any(isinstance(side, int | float) for side in sides):
            for node, side in zip((left, right), sides, strict=True):
                self._refuse_text(node, side)
        if isinstance(op, ast.Add | ast.Sub) and kinds == ["b", "b"]:
            sides[0] = sides[0].astype(np.int64)  # NumPy would add them as a logical "or".
        if isinstance(op, ast.Pow) and isinstance(sides[0], int) and np.any(abs(sides[1]) > 60):
            sides[0] = np.float64(sides[0])
        return self.operations.call(OPERATORS[type(op)], *sides)

    def _refuse_text(self, node: ast.expr, value: Any) -> None:
        if isinstance(value, pd.Series) and kind_of(value) in ("text", "category", "time"):
            interpret(value, ast.unparse(node))
            raise DataError(f"{ast.unparse(node)} holds labels, not numbers. Use it as a factor.")

    def _comparison(self, nodes: list[ast.expr], tests: list[ast.cmpop]) -> Any:
        sides, result = [self._known(node) for node in nodes], True
        if any(isinstance(side, int | float) for side in sides):
            for node, side in zip(nodes, sides, strict=True):
                if isinstance(side, pd.Series) and kind_of(side) == "text":
                    self._refuse_text(node, side)
        if narrow := self._narrow_dtype(nodes):
            sides = [rounded(side, narrow) for side in sides]
        for test, first, second in zip(tests, sides, sides[1:], strict=False):
            truth = self.operations.call(OPERATORS[type(test)], first, second)
            result = self.operations.call(OPERATORS[ast.BitAnd], result, truth)
        return self._decided(result)

    def _narrow_dtype(self, nodes: list[ast.expr]) -> Any:
        """The widest dtype of the columns in some nodes, if all are narrower than float64."""
        names = {name.id for node in nodes for name in name_nodes(node)}
        read = [name for name in names if name not in self.scope and name in self.data.names]
        dtypes = [self.data.column(name).dtype for name in read]
        finest = min(dtypes, key=stored_rounding, default=None)
        return finest if finest is not None and stored_rounding(finest) else None

    def _known(self, node: ast.expr, whole: bool = False) -> Any:
        """A value about to become True, False or whole, which cannot show where it is missing."""
        value = self._value(node, whole)
        names = (name.id for name in name_nodes(node))
        if np.shape(value) == (self.data.n,) and self._filled.isdisjoint(names):
            self.undefined |= np.asarray(pd.isna(value))
        return value

    def _decided(self, truth: Any) -> Any:
        """Nullable truth values as plain ones, unless the formula deals with the missing itself."""
        if self._filled or not isinstance(truth, pd.Series) or truth.dtype == bool:
            return truth
        return truth.fillna(False).astype(bool)

    def _call(self, node: ast.Call, whole: bool) -> Any:
        number = self.expression.calls[node]
        learnt = self.state.get(number)
        if learnt is not None and not hasattr(learnt, "transform") and not callable(learnt):
            return self.operations.constant(learnt)
        before = self.missing.copy(), self.undefined.copy()
        if isinstance(node.func, ast.Name):
            function = self.functions[node.func.id]
        else:
            function = self._value(node.func, whole)
        if isinstance(function, type) and issubclass(function, Transform):
            return self._transform(node, function)
        if isinstance(function, Shift):
            return self._shifted(node, function, whole)

        factor = function is categorical or function is indicators
        if factor and not self.train:  # The coding is already chosen.
            data = [*node.args, *(each.value for each in node.keywords if each.arg == "data")]
            return categorical(self._value(data[0], True))

        whole = whole or factor
        arguments, keywords = self._arguments(node, 0, whole)
        if isinstance(function, np.ufunc) and function not in (np.equal, np.not_equal):
            for argument, value in zip(node.args, arguments, strict=True):
                self._refuse_text(argument, value)
        if hasattr(function, "__patsy_stateful_transform__"):
            return self._patsy_transform(node, function, [*map(self._floats, arguments)], keywords)
        value = self._result(node, function, arguments, keywords)
        if self.train and self._is_summary(node, value):
            self.state[number], (self.missing, self.undefined) = value, before
        return value

    def _shifted(self, node: ast.Call, shift: Shift, whole: bool) -> Any:
        """A lag, lead or difference. What is undefined inside it moves with the values."""
        if self.panel is None:
            raise FormulaError("A lag needs a panel. Pass panel=('firm', 'year').")
        values, back, undefined = self._unshifted(node, shift, whole)
        if shift.subtracts:
            self._refuse_text(node.args[0], values)
            self.undefined |= undefined
        if self.data.within:
            # Only the rows that the subset looks back to are read.
            table, own = self.data.within
            rows = table.once((self.panel.columns, back), partial(self.panel.earlier, table, back))
            rows, there = rows[own], copy.copy(self)
            there.data, there.outside = table.part(np.where(rows < 0, own, rows)), []
            there.missing = self.missing.copy()
            earlier, _, undefined = there._unshifted(node, shift, whole)
            earlier = earlier.set_axis(values.index) if isinstance(earlier, pd.Series) else earlier
            rows, self._long = np.where(rows < 0, -1, np.arange(len(own))), there._long
        else:
            earlier, rows = values, self.panel.earlier(self.data, back)
        found = taken(earlier, np.where(undefined[rows], -1, rows))
        return taken(values, np.arange(self.data.n)) - found if shift.subtracts else found

    def _unshifted(self, node: ast.Call, shift: Shift, whole: bool) -> tuple[Any, int, Array]:
        """The values that a lag moves, by how many periods, and where they are undefined."""
        outer, self.undefined = self.undefined, np.zeros(self.data.n, dtype=bool)
        arguments, keywords = self._arguments(node, 0, whole)
        inner, self.undefined = self.undefined, outer
        return *shift(*arguments, **keywords), inner

    def _result(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        """What a call returns. A user's function gets long integers whole, if it can take them."""
        if self._long and callee(node) not in EXACT_CALLS:
            if isinstance(node.func, ast.Name) and isinstance(function, FunctionType):
                with suppress(TypeError, AttributeError, ArithmeticError):
                    return self.operations.call(function, *arguments, **keywords)
            arguments = list(map(widened, arguments))
            keywords = {name: widened(value) for name, value in keywords.items()}
        return self.operations.call(function, *arguments, **keywords)

    def _arguments(
        self, node: ast.Call, start: int, whole: bool
    ) -> tuple[list[Any], dict[Any, Any]]:
        return (
            [self._value(argument, whole) for argument in node.args[start:]],
            {keyword.arg: self._value(keyword.value, whole) for keyword in node.keywords},
        )

    def _is_summary(self, node: ast.Call, value: Any) -> bool:
        """Whether a call, such as ``x.mean()``, reduced the rows to a few values."""
        small = np.isscalar(value) or isinstance(value, pd.Timestamp | pd.Timedelta)
        if isinstance(value, np.ndarray):
            small = value.size <= _LARGEST_SUMMARY and value.shape[:1] != (self.data.n,)
        return small and any(name.id in self.data.names for name in name_nodes(node))

    def _transform(self, node: ast.Call, kind: type[Transform]) -> Any:
        number, n_data = self.expression.calls[node], len(node.args) if kind.variadic else 1
        data = [self._numbers(argument) for argument in node.args[:n_data]]
        if self.train and number not in self.state:
            options, keywords = self._arguments(node, n_data, False)
            self.state[number] = kind.learn(self.train(data), *options, **keywords)
        transform = self.state[number]
        value = self.operations.transform(transform, data)
        lower, upper = transform.support()
        if lower > -np.inf and (rows := np.count_nonzero((data[0] < lower) | (data[0] > upper))):
            self.outside.append((int(rows), lower, upper))
        return self._as_series(value)

    def _as_series(self, value: Any) -> Any:
        if self.plain or value.ndim > 1:
            return value
        column = next(name for name in self.expression.names if name not in self.scope)
        return pd.Series(value, self.data.column(column).index)

    def _numbers(self, node: ast.expr) -> Array:
        value = self._value(node)
        self._refuse_text(node, value)
        if isinstance(value, Labels) or np.shape(value)[:1] != (self.data.n,):
            raise FormulaError(f"{ast.unparse(node)} must give a number for each row.")
        return as_floats(value) if np.ndim(value) == 1 else np.asarray(value, dtype=float)

    def _patsy_transform(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        """Apply a transform that the user made with ``patsy.stateful_transform``.

        It sees no missing values, unless it fills or tests for them.
        """
        number, n = self.expression.calls[node], self.data.n
        lacking = np.zeros(n, dtype=bool)
        for value in () if self._handles_missing(node) else (*arguments, *keywords.values()):
            if np.shape(value)[:1] == (n,):
                lacking |= any_column(np.asarray(pd.isna(value)).T)

        def on(rows: Array, method: Any) -> Any:
            def pick(value: Any) -> Any:
                return np.take(value, rows, axis=0) if np.shape(value)[:1] == (n,) else value

            return self.operations.call(
                method, *map(pick, arguments), **{k: pick(v) for k, v in keywords.items()}
            )

        if self.train and number not in self.state:
            training = self.train([np.where(lacking, np.nan, np.arange(n))])
            if not isinstance(training, TrainingArrays):
                raise FormulaError("Your own stateful transform needs the data in memory.")
            counts = 1 if training.counts is None else training.counts.astype(np.intp)
            self.state[number] = function.__patsy_stateful_transform__()
            on(
                training.arguments[0].astype(np.intp).repeat(counts),
                self.state[number].memorize_chunk,
            )
            self.state[number].memorize_finish()
        if not lacking.any() or lacking.all():
            return self.operations.call(self.state[number].transform, *arguments, **keywords)
        value = on(np.flatnonzero(~lacking), self.state[number].transform)
        labelled = isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)
        value = pd.Categorical(value) if labelled else np.asarray(value)
        places = np.where(lacking, -1, np.cumsum(~lacking) - 1)
        return self._as_series(pd.api.extensions.take(value, places, allow_fill=True))
