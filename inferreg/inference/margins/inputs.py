"""What a formula can be varied by: the user's columns, or else its variables as they stand."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.data.source import Source
from inferreg.formula.coding import Coding
from inferreg.formula.values import kind_of
from inferreg.formula.variable import Variable


class Input(NamedTuple):
    """Something that can be varied: a `column` of the data, or else one variable as it stands.

    `slots` are the positions of the variables, and then offsets, that depend on it. A factor has
    `levels`, of which the one at `reference` is compared with the others; they are empty until
    counted, if the formula makes no factor of the column. A number that is
    `held` acts only as an offset: it can be set, but its effect is not reported.
    """

    name: Any
    slots: tuple[int, ...]
    column: Any = None
    levels: tuple[Any, ...] | None = None
    reference: int = 0
    held: bool = False

    @property
    def label(self) -> Any:
        """Its column's name if it has one: ``g`` for ``C(g)``."""
        return self.name if self.column is None else self.column


Setting = Sequence[tuple[Input, Any]]
"""Some inputs, each with a value."""


Axis = tuple[Input, tuple[Any, ...]]
"""An input with several values."""


def is_local(variable: Variable) -> bool:
    """Whether a row's value depends on that row alone."""
    return variable.row_wise and not variable.expression.lagged


def inputs_of(variables: list[Any], block: Block, source: Source) -> list[Input]:
    """What the formula can be varied by, in the order of the design's columns."""
    size, users = len(block.values), dict[Any, list[int]]()
    for slot, variable in enumerate(variables):
        for column in variable.columns if variable and is_local(variable) else ():
            users.setdefault(column, []).append(slot)
    inputs, held = [], []
    covered = {slot for slot, variable in enumerate(variables) if variable is None}
    for column, slots in users.items():
        used = [slot for slot in slots if slot < size]
        factor = next((slot for slot in used if is_factor_of(variables[slot], column)), None)
        kind = kind_of(source.column(column))
        tests = [_condition(variables[slot]) for slot in used]
        labelled = kind in ("bool", "text", "category") and any(
            not variables[s].levels for s in used
        )
        coded = kind == "number" and len(used) > 1 and all(map(_picks_a_value, tests))
        numeric = [not (test or variables[s].levels) for s, test in zip(used, tests, strict=True)]
        if factor is not None:
            item = _factor(variables[factor], factor, block.coding)
            inputs.append(item._replace(slots=tuple(slots), column=column))
        elif kind == "number" and any(numeric):
            inputs.append(Input(column, tuple(slots), column))
        elif labelled or coded:
            inputs.append(Input(column, tuple(slots), column, ()))
        else:
            if kind == "number" and len(used) < len(slots):
                held.append(Input(column, tuple(slots), column, held=True))
            continue
        covered.update(slots)
    # Thresholds, lags and functions of dates are varied as they stand.
    for slot, variable in enumerate(variables[:size]):
        if slot not in covered and variable.levels is not None:
            inputs.append(_factor(variable, slot, block.coding))
        elif slot not in covered and block.values[slot].ndim == 1:
            levels = (False, True) if _condition(variable) else None
            inputs.append(Input(variable.code, (slot,), None, levels))
    first = {slot: piece.start for piece in block.coding.pieces[::-1] for slot in piece.variables}
    inputs.sort(key=lambda item: min(first.get(slot, np.inf) for slot in item.slots))
    return inputs + held


def _condition(variable: Variable) -> ast.Compare | None:
    """The comparison of which a variable is the indicator, as a factor or as 0 and 1."""
    node = variable.expression.tree
    while True:
        match node:
            case ast.Compare():
                return node
            case (
                ast.Call(ast.Name("I" | "C"), [inner])
                | ast.Call(ast.Attribute(inner, "astype"))
                | ast.Call(ast.Attribute(_, "where"), [inner, ast.Constant(1), ast.Constant(0)])
                | ast.BinOp(ast.Constant(1), ast.Mult(), inner)
                | ast.BinOp(inner, ast.Mult(), ast.Constant(1))
            ):
                node = inner
            case _:
                return None


def _picks_a_value(test: ast.Compare | None) -> bool:
    """Whether it is like ``code == 2``. Several such make a factor of a number."""
    match test:
        case ast.Compare(ast.Name(), [ast.Eq()], [ast.Constant()]):
            return True
    return False


def is_factor_of(variable: Variable, column: Any) -> bool:
    """Whether the variable's levels are the column's own values."""
    if variable.levels is None or variable.columns != (column,):
        return False
    bare = re.match(r"[Ci]\(\s*(\w+|Q\([^()]*\))\s*[,)]", variable.code)
    return variable.expression.column is not None or bare is not None


def _factor(variable: Variable, slot: int, coding: Coding) -> Input:
    """A factor, compared with the level that its dummies leave out, or else with its first."""
    contrasts = (p.contrasts[p.variables.index(slot)] for p in coding.pieces if slot in p.variables)
    left_out = (int(c.positions.argmin()) for c in contrasts if c and c.positions is not None)
    return Input(variable.code, (slot,), None, variable.levels, next(left_out, 0))
