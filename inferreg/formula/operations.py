"""The steps by which an expression reaches Python, and what they do for a formula that was typed."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from inferreg.formula.transforms import Transform
from inferreg.records import Array

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Operations:
    """Any Python. A term from a file gets `Guarded` instead, which overrides every step."""

    def constant(self, value: Any) -> Any:
        """A literal, a list or dict of values, or what a name stands for."""
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        return getattr(owner, name)

    def item(self, owner: Any, index: Any) -> Any:
        return owner[index]

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Apply a function, a method or one of the `OPERATORS`."""
        return function(*arguments, **keywords)

    def transform(self, transform: Transform, data: list[Array]) -> Array:
        return transform(*data)

    def python(self, node: ast.expr, names: dict[str, Any]) -> Any:
        """Comprehensions, lambdas and whatever else is not interpreted."""
        return eval(compile(ast.Expression(node), "<formula>", "eval"), names)
