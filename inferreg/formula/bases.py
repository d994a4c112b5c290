"""Where a basis such as ``poly(x, 3)`` is among a design's columns."""

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import FormulaError
from inferreg.formula.smooth import Smooth
from inferreg.formula.variable import Variable
from inferreg.records import Array


class Occurrence(NamedTuple):
    """A basis by itself, or times one column of other variables.

    The name of each of its `columns` is the basis column's, between `before` and `after`.
    """

    before: str
    after: str
    columns: Array

    def named(self, text: str) -> str:
        """A column's name with this text in place of the basis; with none, the other factors'."""
        return ":".join(filter(None, [self.before, text, self.after]))


def basis_of(variable: Variable) -> Any:
    """The transform whose values the variable is, if there is one."""
    return variable.state.get(0) if isinstance(variable.expression.tree, ast.Call) else None


def argument_of(variable: Variable) -> str:
    """The text of what that transform is applied to."""
    argument = next(iter(variable.expression.calls)).args[0]
    return str(argument.id) if isinstance(argument, ast.Name) else ast.unparse(argument)


def occurrences(names: Sequence[str], code: str, width: int) -> list[Occurrence]:
    """Each set of columns that the variable `code`, of this width, has a part in."""
    parts = [f":{code}[{j}]:" for j in range(width)] if width > 1 else [f":{code}:"]
    position, found = {f":{name}:": j for j, name in enumerate(names)}, []
    for name in position:
        before, present, after = name.partition(parts[0])
        if present:
            columns = np.array([position[before + part + after] for part in parts])
            found.append(Occurrence(before[1:], after[:-1], columns))
    return found


def refuse_smooths(variables: Iterable[Variable]) -> None:
    """Refuse ``s(x)`` for a model that would fit its columns without their penalty."""
    for variable in variables:
        if any(isinstance(each, Smooth) for each in variable.state.values()):
            raise FormulaError(
                f"{variable.code} is a penalised smooth, which only gam fits. Call gam(formula, "
                "data), with family= for a GLM; or use a spline of fixed size, such as bs(x, df=5)."
            )
