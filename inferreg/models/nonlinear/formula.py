"""The formula of a curve: its response, its inputs from the data, and its arithmetic."""

import ast
import copy
import re
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, listing, nearest
from inferreg.formula.expression import callee, name_nodes, names_read, parse_expression
from inferreg.formula.namespace import caller_scope
from inferreg.formula.parse import Formula, parse, quote
from inferreg.formula.values import kind_of
from inferreg.formula.variable import Variable, resolve

_SIDES = re.compile(r"""((?:'[^']*'|"[^"]*"|[^~'"])+)~(.+)""", re.DOTALL)
_SUMMARY = re.compile("(nan)?(mean|median|std|var|min|max|sum|quantile|percentile)|len")


class Arithmetic(NamedTuple):
    """A curve's `tree`, which names only functions, its `parameters` and its `inputs`."""

    tree: ast.expr
    parameters: tuple[str, ...]
    inputs: tuple[Any, ...]

    @classmethod
    def of(cls, text: Any, parameters: tuple[str, ...], columns: Any) -> "Arithmetic":
        """Parse a curve, whose inputs are all these columns."""
        if not isinstance(text, str):
            raise FormulaError(f"The curve must be text such as 'a * exp(-b * x1)', not {text!r}.")
        tree = parse_expression(" ".join(text.strip().splitlines())).tree
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise FormulaError("In Python ^ is not a power. Write ** for it, as in a * x**b.")
        if _has_bar(tree):
            raise FormulaError(
                "A curve has no absorbed or random effects. Give groups their own parameters, as "
                "in a + d * (g == 'level'), or use fit(cluster='g')."
            )
        _check_names(tree, parameters, columns)
        return cls(tree, parameters, tuple(columns))

    def variable(self) -> Variable:
        """It, with the caller's functions. The `columns` are the parameters, and then the inputs."""
        names = (*self.parameters, *self.inputs)
        data: Any = SimpleNamespace(names=names, n=-1)
        found = resolve(_code(self.tree), data, caller_scope)
        return Variable(found.code, names, found.captured, trust=found.trust)


def split(text: Any, parameters: tuple[str, ...], source: Source) -> tuple[Formula, Arithmetic]:
    """The formula of a design that holds a curve's inputs, and the curve in terms of those.

    An input is a column; or a part that has no parameter and is more than arithmetic, such as
    ``g == 'a'`` or ``center(x)``, and so is evaluated as the terms of any formula are.
    """
    if not isinstance(text, str) or not (sides := _SIDES.fullmatch(text.strip())):
        raise FormulaError(
            f"The formula must be text such as 'y ~ a * exp(-b * x)', not {str(text)[:60]!r}. "
            "The formula comes first and the data second."
        )
    responses, lifter = parse(f"{sides[1]} ~ 1", ()).responses, _Lifter(parameters, source)
    tree = lifter.visit(copy.deepcopy(Arithmetic.of(sides[2], parameters, source.names).tree))
    for response in filter(lifter.inputs.__contains__, responses):
        raise FormulaError(f"The response {response} is also in its curve. Remove it from there.")
    terms = tuple((code,) for code in lifter.inputs) or ((),)
    return Formula(responses, terms, (), ()), Arithmetic(tree, parameters, tuple(lifter.inputs))


class _Lifter(ast.NodeTransformer):
    """Puts a name in the place of each input."""

    def __init__(self, parameters: tuple[str, ...], source: Source) -> None:
        self._parameters, self._source = parameters, source
        self.inputs: dict[str, None] = {}

    def visit(self, node: ast.AST) -> Any:
        names = names_read(node)
        columns = [name for name in names if name in self._source.names]
        if not columns:
            return node
        if isinstance(node, ast.Call) and callee(node) == "C":
            _refuse_labels(_code(node), columns[0])
        match node:
            case ast.Call(_, [ast.Name(name) as flag, _, _]) if callee(node) == "where":
                if name in columns and kind_of(self._source.column(name)) == "number":
                    node.args[0] = ast.Compare(flag, [ast.NotEq()], [ast.Constant(0)])
        if _is_arithmetic(node) or any(name in self._parameters for name in names):
            return self.generic_visit(node)
        code = self._input(node, columns[0])
        self.inputs[code] = None
        return ast.Name(code, ast.Load())

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Call) and isinstance(function := node.func, ast.Name):
            node.func = ast.Constant(None)  # A column may have a function's name.
            super().generic_visit(node)
            node.func = function
            return node
        return super().generic_visit(node)

    def _input(self, node: ast.AST, column: Any) -> str:
        if isinstance(node, ast.Call) and _SUMMARY.fullmatch(callee(node)):
            return f"I({_code(node)} + 0 * {quote(column)})"  # A term has a value for each row.
        if isinstance(node, ast.Name):
            kind = kind_of(self._source.column(column))
            if kind == "number":
                return quote(column)
            if kind != "bool":
                _refuse_labels(quote(column), column)
        return f"I(1.0 * ({_code(node)}))"


def _refuse_labels(code: str, column: Any) -> NoReturn:
    raise DataError(
        f"{code} does not hold numbers, and a curve is arithmetic. Convert it; or for a parameter "
        f"that differs by group, write (a + d * ({quote(column)} == 'level'))."
    )


def _has_bar(tree: ast.expr) -> bool:
    """Whether a | is anything but an "or" of conditions, inside the curve."""
    return any(
        node is tree or _is_number(node.left)
        for node in ast.walk(tree)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)
    )


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return not isinstance(node.op, ast.BitAnd | ast.BitOr)
    return isinstance(node, ast.Constant)


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy"), name)):
            return name in ("I", "where", "pow") or isinstance(vars(np).get(name), np.ufunc)
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.List | ast.Tuple | ast.keyword)


def _check_names(tree: ast.expr, parameters: tuple[str, ...], columns: Any) -> None:
    """A stray variable of the caller's must not stand in for a parameter that was forgotten."""
    names = names_read(tree)
    owners = {
        node.value.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    }
    known = {*parameters, *columns, *owners, "float", "int"}
    if unknown := [name for name in names if name not in known]:
        close = "np.pi" if unknown[0] == "pi" else nearest(str(unknown[0]), [*parameters, *columns])
        raise FormulaError(
            f"The formula uses {listing(unknown)}, which is neither a column of the data nor in "
            f"start. {f'Did you mean {close}? ' if close else ''}Give each parameter a starting "
            "value, and write a constant as its number."
        )
    if unused := [name for name in parameters if name not in names]:
        raise FormulaError(f"start has {listing(unused)}, which the curve does not use. Remove it.")
    if both := [name for name in parameters if name in columns]:
        raise FormulaError(
            f"{listing(both)} is both in start and a column of the data. Rename the parameter."
        )


def _code(tree: ast.AST) -> str:
    """The text of a tree, with any names quoted that need it."""
    tree = copy.deepcopy(tree)
    for node in name_nodes(tree):
        node.id = quote(node.id)
    return ast.unparse(tree)
