"""A design as a function of the user's variables: its values at other settings, and its slopes."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.mask import as_numbers
from inferreg.data.schema import LOG_EXPOSURE, Schema
from inferreg.data.source import Source
from inferreg.errors import DataError
from inferreg.formula.coding import Coding, Piece
from inferreg.formula.parse import quote
from inferreg.formula.values import Labels, as_floats, as_labels, kind_of
from inferreg.formula.variable import Variable
from inferreg.inference.margins.differences import derivative
from inferreg.records import Array

_OFFSETS = {"exposure": "log({})", "offset": "offset(1.0 * {})"}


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


class Part(NamedTuple):
    """Some `columns` of a design, unshifted, as a block of their own with an `offset`."""

    block: Block
    columns: Array

    def summed(self, weights: Array, size: int) -> Array:
        """The weighted sums of all `size` columns of the design, and last that of the offset."""
        sums = np.zeros(size + 1)
        sums[self.columns] = self.block.tdot(weights)
        sums[-1] = 0 if self.block.offset is None else weights @ self.block.offset
        return sums

    @classmethod
    def of_row(cls, row: Array) -> "Part":
        """One row, or a matrix of several, laid out as by `summed`."""
        rows, size = np.atleast_2d(row), row.shape[-1] - 1
        coding = Coding((), (Piece(0, size, (0,), (None,)),), (), None)
        block = Block(
            coding, [rows.T[:-1]], np.zeros(len(rows)), np.zeros(size), offset=rows[:, -1]
        )
        return cls(block, np.arange(size))


@dataclass(frozen=True, eq=False)
class Scenario:
    """Rows of a fit, with the `values` of its `variables`, which end with the offsets."""

    whole: Block
    source: Source
    variables: Sequence[Variable | None]
    values: Sequence[Array]

    @classmethod
    def of(cls, schema: Schema, block: Block, source: Source) -> "Scenario":
        """The rows as they were fitted."""
        offsets, source = _offsets(schema, block, source)
        variables: list[Variable | None] = [*schema.variables]
        if schema.formula is None:
            coding, columns = block.coding, list(block.values[0])
            pieces = tuple(Piece(j, 1, (j,), (None,)) for j in range(len(columns)))
            block = block.with_(coding=replace(coding, pieces=pieces), values=columns)
            variables = [None] * len(columns)
        variables += offsets
        values = [*block.values, *(_evaluated(each, source) for each in offsets)]
        return cls(block, source, variables, values)

    def inputs(self) -> list[Input]:
        """What can be varied. Of a model made from arrays, that is each column but the constant."""
        coding, bare = self.whole.coding, [j for j, each in enumerate(self.variables) if not each]
        free = [j for j in bare if coding.constant is None or not coding.constant[j]]
        columns = [Input(coding.names[j], (j,)) for j in free]
        return columns + _inputs([*self.variables], self.whole, self.source)

    @cached_property
    def _pieces(self) -> dict[int, list[Piece]]:
        pieces: dict[int, list[Piece]] = {}
        for piece in self.whole.coding.pieces:
            for slot in piece.variables if piece.width else ():
                pieces.setdefault(slot, []).append(piece)
        return pieces

    def current(self, item: Input) -> Array:
        """A number's values."""
        if item.column is None:
            return self.values[item.slots[0]]
        return as_floats(self.source.column(item.column))

    def labels(self, item: Input) -> tuple[Array, tuple[Any, ...]]:
        """The positions of a factor's values among its levels, and those levels."""
        if not item.levels:
            labels = as_labels(self.source.column(item.column))
            return labels.codes, labels.levels
        if item.column is None:
            return self.values[item.slots[0]].astype(np.intp), item.levels
        slot = next(s for s in item.slots if (v := self.variables[s]) and v.levels is item.levels)
        return self.values[slot], item.levels

    def changes(self, item: Input, value: Any) -> dict[int, Array]:
        """The variables that change when a number takes this value, or a factor this level."""
        if item.column is None:
            value = value if item.levels is None else item.levels.index(value)
            return {item.slots[0]: np.broadcast_to(value, self.whole.n)}
        source, changes = self._assigned(item, value), {}
        for slot in item.slots:
            variable = self.variables[slot]
            assert variable is not None
            if item.levels is not None and variable.levels and variable.columns == (item.column,):
                # Every row has the same value, and one is quicker to code than all.
                code = _evaluated(variable, Source({item.column: [value]}))
                changes[slot] = np.broadcast_to(code, self.whole.n)
            else:
                changes[slot] = _evaluated(variable, source)
        return changes

    def defined(self, item: Input, value: Any) -> Array:
        """The rows on which a number can take this value and keep every variable defined."""
        known = np.ones(self.whole.n, dtype=bool)
        if item.column is None:
            return known
        source = self._assigned(item, value)
        for variable in filter(None, (self.variables[slot] for slot in item.slots)):
            values = variable.evaluate(source, None, variable.levels is not None, True).values
            if isinstance(values, Labels):
                known &= values.recoded(variable.levels or ())[0] >= 0
            else:
                known &= np.isfinite(np.atleast_2d(values)).all(axis=0)
        return known

    def _assigned(self, item: Input, value: Any) -> Source:
        if isinstance(value, str):
            value = pd.Series([value]).array.repeat(self.whole.n)
        elif not isinstance(value, np.ndarray):
            value = np.broadcast_to(np.array([value]), self.whole.n)
        return self.source.assign({item.column: value})

    def at(self, setting: Setting) -> "Scenario":
        """These rows with some inputs set, each to one value."""
        scenario = self
        for item, value in setting:
            changes = scenario.changes(item, value if item.levels else float(value))
            source = scenario.source if item.column is None else scenario._assigned(item, value)
            scenario = scenario._changed(item, changes, source)
        return scenario

    def spread(self, axis: Axis, codes: Array) -> "Scenario":
        """These rows with an input set, in each row to the value at its position in `codes`."""
        item, values = axis
        column = pd.Series(list(values), dtype=None if item.levels else float)
        if item.column is None:
            own = np.array([*map(item.levels.index, values)]) if item.levels else column.to_numpy()
            return self._changed(item, {item.slots[0]: own[codes]}, self.source)
        source = self.source.assign({item.column: column.iloc[codes].set_axis(self.source.index)})
        used = {slot: variable for slot in item.slots if (variable := self.variables[slot])}
        return self._changed(item, {k: _evaluated(v, source) for k, v in used.items()}, source)

    def _changed(self, item: Input, changes: Mapping[int, Array], source: Source) -> "Scenario":
        for slot, codes in changes.items():
            if (variable := self.variables[slot]) and variable.levels and codes.min() < 0:
                raise DataError(f"{variable.code} has no level at that {item.label}. Try another.")
        values = [changes.get(slot, each) for slot, each in enumerate(self.values)]
        size = len(self.whole.values)
        offset = np.sum(values[size:], axis=0) if values[size:] else None
        whole = self.whole.with_(values=values[:size], offset=offset)
        return replace(self, whole=whole, source=source, values=values)

    def part(self, slots: Sequence[int], changes: Mapping[int, Array]) -> Part:
        """The columns and offsets that involve some variables, with `changes` to their values."""
        used = {piece.start: piece for slot in slots for piece in self._pieces.get(slot, ())}
        offsets = [slot for slot in slots if slot >= len(self.whole.values)]
        return self.part_of(used.values(), offsets, changes)

    def part_of(
        self, used: Iterable[Piece], slots: Sequence[int], changes: Mapping[int, Array] = {}
    ) -> Part:
        """Some pieces of the design, and the offsets in some slots."""
        values = list(self.values)
        for slot, value in changes.items():
            values[slot] = value
        columns: list[int] = []
        pieces = []
        for piece in used:
            pieces.append(replace(piece, start=len(columns)))
            columns += range(piece.start, piece.start + piece.width)
        offsets = [values[slot] for slot in slots]
        coding = Coding(tuple(columns), tuple(pieces), (), None)
        block = Block(coding, values, self.whole.y, np.zeros(len(columns)))
        block.offset = np.sum(offsets, axis=0) if offsets else None
        return Part(block, np.array(columns, dtype=np.intp))

    def slopes(self, item: Input) -> list[Part]:
        """Parts that add up to the design's derivative in a number, by the product rule."""
        parts = []
        for slot in item.slots:
            variable = self.variables[slot]
            if variable is None or item.column is None or variable.expression.column is not None:
                parts.append(self.part([slot], {slot: np.ones(self.whole.n)}))
            elif variable.levels is None:
                parts.append(self.part([slot], {slot: self._derivative(variable, item)}))
        return parts

    def _derivative(self, variable: Variable, item: Input) -> Array:
        def transform(rows: Array, x: Array) -> Array:
            source = self.source if len(rows) == self.whole.n else self.source.take(rows)
            return _evaluated(variable, source.assign({item.column: x}))

        return derivative(transform, self.current(item))


def _offsets(schema: Schema, block: Block, source: Source) -> tuple[list[Variable], Source]:
    """Variables that add up to the block's offset, and a source that has their columns.

    What no column accounts for, such as an array, becomes a column ``exposure=`` or ``offset=``.
    """
    offsets = [each for each in schema.offsets if is_local(each)]
    named = {
        role: name for role, name in schema.offset_arguments.items() if schema.formula and name
    }
    unnamed = schema.offset_arguments.keys() - named.keys()
    offsets += [_offset(role, name) for role, name in named.items()]
    total: Any = block.offset
    if "exposure" in unnamed:
        source = source.assign({"exposure=": np.exp(block.extras.get(LOG_EXPOSURE, total))})
        offsets.append(_offset("exposure", "exposure="))
    if "offset" in unnamed or not all(map(is_local, schema.offsets)):
        known = sum((_evaluated(each, source) for each in offsets), np.zeros(block.n))
        source = source.assign({"offset=": total - known})
        offsets.append(_offset("offset", "offset="))
    return offsets, source


def _offset(role: str, column: str) -> Variable:
    return Variable(_OFFSETS[role].format(quote(column)), (column,))


def is_local(variable: Variable) -> bool:
    """Whether a row's value depends on that row alone."""
    return variable.row_wise and not variable.expression.lagged


def _evaluated(variable: Variable, source: Source) -> Array:
    values = variable.apply(source, quiet=True).values
    if isinstance(values, Labels) and variable.levels is not None:
        return values.codes
    return as_numbers(values, variable.code)


def _inputs(variables: list[Any], block: Block, source: Source) -> list[Input]:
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
