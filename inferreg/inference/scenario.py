"""A design as a function of the user's variables: its values at other settings, and its slopes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.mask import as_numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, listing
from inferreg.formula.coding import Coding, Piece
from inferreg.formula.values import Labels, as_floats, as_labels, kind_of
from inferreg.formula.variable import Variable
from inferreg.records import Array

_JOB = "get_margeff"
_REFINEMENTS = 20


class Input(NamedTuple):
    """Something that can be varied: a `column` of the data, or else one variable as it stands.

    `slots` are the positions of the variables, and then offsets, that depend on it. A factor has
    `levels`, of which the one at `reference` is compared with the others.
    """

    name: Any
    slots: tuple[int, ...]
    column: Any = None
    levels: tuple[Any, ...] | None = None
    reference: int = 0


class Part(NamedTuple):
    """Some `columns` of a design, unshifted, as a block of their own with an `offset`."""

    block: Block
    columns: Array


@dataclass(frozen=True, eq=False)
class Scenario:
    """All rows of a fit, with the `values` of its `variables`, which end with the offsets."""

    whole: Block
    source: Source
    variables: Sequence[Variable | None]
    values: Sequence[Array]
    inputs: list[Input]

    @classmethod
    def of(cls, design: Design) -> "Scenario":
        """The rows as they were fitted."""
        schema, block, source = design.schema, design.rows.collect(_JOB), design.frame(_JOB)
        if schema.formula is None:
            coding, columns = block.coding, list(block.values[0])
            pieces = tuple(Piece(j, 1, (j,), (None,)) for j in range(len(columns)))
            block = block.with_(coding=replace(coding, pieces=pieces), values=columns)
            constant = np.zeros(len(columns)) if coding.constant is None else coding.constant
            inputs = [Input(name, (j,)) for j, name in enumerate(coding.names) if not constant[j]]
            return cls(block, source, [None] * len(columns), columns, inputs)
        offsets = [each for each in schema.offsets if _local(each)]
        variables = [*schema.variables, *offsets]
        values = [*block.values, *(_evaluated(each, source) for each in offsets)]
        return cls(block, source, variables, values, _inputs(variables, block, source))

    @cached_property
    def _pieces(self) -> dict[int, list[Piece]]:
        pieces: dict[int, list[Piece]] = {}
        for piece in self.whole.coding.pieces:
            for slot in piece.variables if piece.width else ():
                pieces.setdefault(slot, []).append(piece)
        return pieces

    def current(self, item: Input) -> Array:
        """A number's values, or the positions of a factor's among its levels."""
        if item.column is None:
            return self.values[item.slots[0]]
        column = self.source.column(item.column)
        return (
            as_floats(column) if item.levels is None else as_labels(column).recoded(item.levels)[0]
        )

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

    def _assigned(self, item: Input, value: Any) -> Source:
        if not isinstance(value, np.ndarray):
            kind = object if isinstance(value, str) else None
            value = np.broadcast_to(np.array([value], dtype=kind), self.whole.n)
        return self.source.assign({item.column: value})

    def setting(self, item: Input, value: Any) -> "Scenario":
        """These rows with an input set to one value."""
        if item.levels is not None and value not in item.levels:
            raise DataError(f"{item.name} has no level {value!r}. It has {listing(item.levels)}.")
        changes = self.changes(item, value if item.levels else float(value))
        values = [changes.get(slot, each) for slot, each in enumerate(self.values)]
        size, offset = len(self.whole.values), self.whole.offset
        for slot in changes:
            offset = offset + values[slot] - self.values[slot] if slot >= size else offset
        source = self.source if item.column is None else self._assigned(item, value)
        whole = self.whole.with_(values=values[:size], offset=offset)
        return replace(self, whole=whole, source=source, values=values)

    def part(self, slots: Sequence[int], changes: Mapping[int, Array]) -> Part:
        """The columns and offsets that involve some variables, with `changes` to their values."""
        values, size = list(self.values), len(self.whole.values)
        for slot, value in changes.items():
            values[slot] = value
        used = {piece.start: piece for slot in slots for piece in self._pieces.get(slot, ())}
        columns: list[int] = []
        pieces = []
        for piece in used.values():
            pieces.append(replace(piece, start=len(columns)))
            columns += range(piece.start, piece.start + piece.width)
        offsets = [values[slot] for slot in slots if slot >= size]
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
        """Central differences with one Richardson step, narrowed on the rows where two disagree."""
        x, source = self.current(item), self.source
        step, rows = 1e-4 * (x.std() if np.ptp(x) else abs(x[0]) or 1.0), np.arange(len(x))
        slope: Array = np.zeros(0)
        jumps = np.zeros(len(x))
        for attempt in range(_REFINEMENTS):
            with np.errstate(all="ignore"):
                (wide, rise, _), (narrow, less, size) = (
                    _difference(variable, source, item.column, x[rows], width)
                    for width in (step, step / 2)
                )
                settled = _size(narrow - wide) <= 1e-6 * _size(narrow) + 1e-14 * size / step
                jumped = ~settled & (less > 0.95 * rise)
                # A row that stays on a jump has no slope there, as under I(x > 0).
                jumps[rows] = (jumps[rows] + 1) * jumped
                slope = slope if attempt else np.empty(narrow.shape)
                slope[..., rows] = np.where(jumped, 0, narrow + (narrow - wide) / 3)
            resolved = settled | (jumps[rows] > 2)
            rows, step = rows[~resolved & (step > 1e-13 * np.abs(x[rows]))], step / 32
            if not len(rows):
                break
            source = self.source.take(rows)
        return slope


def _difference(
    variable: Variable, source: Source, column: Any, x: Array, width: float
) -> tuple[Array, Array, Array]:
    """The variable's slope and rise from x − `width` to x + `width`, and its size there."""
    ends = x + width, x - width
    above, below = (_evaluated(variable, source.assign({column: end})) for end in ends)
    return (above - below) / (ends[0] - ends[1]), _size(above - below), _size(above)


def _size(values: Array) -> Array:
    """For each row, the largest magnitude among a variable's columns."""
    return np.abs(np.atleast_2d(values)).max(axis=0)


def _local(variable: Variable) -> bool:
    """Whether a row's value depends on that row alone."""
    return variable.row_wise and not variable.expression.lagged


def _evaluated(variable: Variable, source: Source) -> Array:
    values = variable.apply(source, quiet=True).values
    if isinstance(values, Labels) and variable.levels is not None:
        return values.codes
    return as_numbers(values, variable.code)


def _inputs(variables: list[Variable], block: Block, source: Source) -> list[Input]:
    """What the formula can be varied by, in the order of the design's columns."""
    size, users = len(block.values), dict[Any, list[int]]()
    for slot, variable in enumerate(variables):
        for column in variable.columns if _local(variable) else ():
            users.setdefault(column, []).append(slot)
    inputs, covered = [], set()
    for column, slots in users.items():
        used = [slot for slot in slots if slot < size]
        factor = next((slot for slot in used if _is_factor_of(variables[slot], column)), None)
        kind = kind_of(source.column(column))
        if factor is not None:
            item = _factor(variables[factor], factor, block.coding)
            inputs.append(item._replace(slots=tuple(slots), column=column))
        elif kind == "number" and any(variables[slot].levels is None for slot in used):
            inputs.append(Input(column, tuple(slots), column))
        elif kind in ("bool", "text", "category") and any(not variables[s].levels for s in used):
            levels = as_labels(source.column(column)).present(None).levels
            inputs.append(Input(column, tuple(slots), column, levels))
        else:
            continue
        covered.update(slots)
    # Thresholds, lags and functions of dates are varied as they stand.
    for slot, variable in enumerate(variables[:size]):
        if slot not in covered and variable.levels is not None:
            inputs.append(_factor(variable, slot, block.coding))
        elif slot not in covered and block.values[slot].ndim == 1:
            inputs.append(Input(variable.code, (slot,)))
    first = {slot: piece.start for piece in block.coding.pieces[::-1] for slot in piece.variables}
    return sorted(inputs, key=lambda item: min(first.get(slot, np.inf) for slot in item.slots))


def _is_factor_of(variable: Variable, column: Any) -> bool:
    """Whether the variable's levels are the column's own values."""
    if variable.levels is None or variable.columns != (column,):
        return False
    bare = re.match(r"C\(\s*(\w+|Q\([^()]*\))\s*[,)]", variable.code)
    return variable.expression.column is not None or bare is not None


def _factor(variable: Variable, slot: int, coding: Coding) -> Input:
    """A factor, compared with the level that its dummies leave out, or else with its first."""
    contrasts = (p.contrasts[p.variables.index(slot)] for p in coding.pieces if slot in p.variables)
    left_out = (int(c.positions.argmin()) for c in contrasts if c and c.positions is not None)
    return Input(variable.code, (slot,), None, variable.levels, next(left_out, 0))
