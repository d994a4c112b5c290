"""A curve as the response map of its parameters and its inputs."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from inferreg.core.parameters import ParameterBlock
from inferreg.core.projection import Projection
from inferreg.core.response_map import ResponseMap
from inferreg.data.block import Block
from inferreg.errors import FormulaError
from inferreg.formula.namespace import BUILT_IN
from inferreg.formula.operations import Operations
from inferreg.formula.variable import Variable
from inferreg.inference.margins.differences import derivative
from inferreg.models.nonlinear.dual import Dual, apply
from inferreg.records import Array, record

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.logical_not,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def _inputs(block: Block) -> Array:
    return (block.raw() if block.shift.any() else block.matrix()).T


@record("curve-input")
class InputBlock(ParameterBlock):
    """A predictor with no parameter: the design's `column`, as it stands."""

    column: int = 0

    def widened(self, values: Array, width: int) -> Array:
        return np.eye(width)[self.column]

    def dot(self, block: Block, values: Array) -> Array:
        return np.broadcast_to(0.0, (block.n, *values.shape[1:]))

    def predictor(self, projection: Projection, block: Block, theta: Array) -> Array:
        return _inputs(block)[self.column]


@record("curve")
class Curve(ResponseMap):
    """f(x; θ). The `columns` of its `variable` name the `size` parameters, and then the inputs."""

    variable: Variable
    size: int

    blends: ClassVar[bool] = False

    @property
    def names(self) -> tuple[Any, ...]:
        return self.variable.columns[: self.size]

    @property
    def blocks(self) -> tuple[ParameterBlock, ...]:
        """One for each parameter, and then for each input."""
        size, none = self.size, np.zeros(0, dtype=np.intp)
        inputs = range(len(self.variable.columns) - size)
        return (
            *(ParameterBlock(name, j, j + 1, auxiliary=True) for j, name in enumerate(self.names)),
            *(InputBlock(None, size, size, none, offset=False, column=j) for j in inputs),
        )

    @property
    def additive(self) -> bool:
        return True

    @property
    def outside(self) -> str:
        return "where the curve is not defined. Keep to the range in which it is."

    def on_block(self, block: Block, theta: Array, varied: Iterable[int] = ()) -> Array:
        """A row for the curve's slope in each `varied` parameter, and a last one for its value."""
        return self._evaluate([*theta, *_inputs(block)], block.n, list(varied))

    def mean(self, eta: Array) -> Array:
        return self._at(eta, [])[-1]

    def jacobian(self, eta: Array) -> Array:
        return self._at(eta, range(eta.shape[1]))[:-1].T[:, None]

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        """Slopes in the inputs are left at zero: no interval needs them, and they may be infinite."""
        found = self._at(eta, range(self.size))
        return found[-1], np.pad(found[:-1], [(0, eta.shape[1] - self.size), (0, 0)]).T[:, None]

    def hessian(self, eta: Array, change: Array) -> Array:
        """Only inputs ever change. Slopes in them have no parameter to act on, and are zero."""
        total = np.zeros(eta.shape[::-1])
        for j in np.flatnonzero(change.any(axis=0)).tolist():
            total[: self.size] += self._mixed(eta, j) * change[:, j]
        return total.T[:, None]

    def _mixed(self, eta: Array, j: int) -> Array:
        """The derivative in one input of the slope in each parameter."""

        def slopes(at: Array, rows: Array | slice, x: Array) -> Array:
            moved = at[rows].copy()
            moved[:, j] = x
            return self._at(moved, range(self.size))[:-1]

        def quotient(step: float) -> Array:
            up, down = (slopes(eta, slice(None), x + side) for side in (step, -step))
            return (up - down) / ((x + step) - (x - step))

        # The slopes may be differences themselves, so the steps are as wide as the curve allows.
        x = eta[:, j]
        step = 1e-3 * (x.std() if np.ptp(x) else abs(x[0]) or 1.0)
        wide, narrow = quotient(step), quotient(step / 2)
        slack = 1e-4 * np.abs(narrow) + 1e-8 * np.abs(slopes(eta, slice(None), x)) / step
        found, rough = narrow + (narrow - wide) / 3, ~(np.abs(narrow - wide) <= slack).all(axis=0)
        if rough.any():
            found[:, rough] = derivative(partial(slopes, eta[rough]), x[rough])
        return found

    def _at(self, eta: Array, varied: Sequence[int]) -> Array:
        if not len(eta):
            return np.zeros((len(varied) + 1, 0))
        return self._evaluate([*eta[0, : self.size], *eta.T[self.size :]], len(eta), varied)

    @np.errstate(all="ignore")
    def _evaluate(self, values: list[Any], n: int, varied: Sequence[int]) -> Array:
        variable, out = self.variable, np.empty((len(varied) + 1, n))
        if variable.refusal:
            raise FormulaError(variable.refusal)
        for j in varied:
            values[j] = Dual(values[j], {j: 1})
        try:
            operations, scope = variable.permitted(n)
            names = scope | dict(zip(variable.columns, values, strict=False))
            found = _value(variable.expression.tree, operations, names, BUILT_IN | scope)
            found = found if isinstance(found, Dual) else Dual(found, {})
            if np.shape(found.value) not in ((), (n,)) or np.iscomplexobj(found.value):
                raise ValueError("it must give one real number for each row")
            out[-1] = found.value
            for row, j in zip(out, varied, strict=False):
                row[:] = found.slopes.get(j, 0.0)
        except Exception as error:
            raise FormulaError(
                f"Cannot evaluate {variable.code[:200]}: {error}. A curve is arithmetic and "
                "functions of numbers, in which each column is a NumPy array."
            ) from error
        return out


def _value(
    tree: ast.expr, do: Operations, names: Mapping[Any, Any], functions: Mapping[str, Any]
) -> Any:
    """An expression of values that may be dual. Every step is taken by `do`, which may refuse it."""

    def operate(op: ast.AST, *operands: Any) -> Any:
        return apply(_OPERATORS[type(op)], operands, {}, do.call)

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.Constant(constant):
                return do.constant(constant)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return operate(op, value(left), value(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return operate(op, value(operand))
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                sides = list(map(value, [left, *rest]))
                return reduce(partial(operate, ast.BitAnd()), map(operate, ops, sides, sides[1:]))
            case ast.Attribute(owner, name):
                return do.attribute(value(owner), name)
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            case ast.Call(called, arguments, keywords):
                function = functions[called.id] if isinstance(called, ast.Name) else value(called)
                named = {str(each.arg): value(each.value) for each in keywords}
                return apply(function, list(map(value, arguments)), named, do.call)
        raise ValueError(f"{ast.unparse(node)[:60]} is not arithmetic; for a choice, use np.where")

    return value(tree)
