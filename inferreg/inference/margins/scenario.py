"""A design as a function of the user's variables: its values at other settings, and its slopes."""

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
from inferreg.formula.values import Labels, as_floats, as_labels
from inferreg.formula.variable import Variable
from inferreg.inference.margins.differences import derivative
from inferreg.inference.margins.inputs import Axis, Input, Setting, inputs_of, is_local
from inferreg.records import Array

_OFFSETS = {"exposure": "log({})", "offset": "offset(1.0 * {})"}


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
        return columns + inputs_of([*self.variables], self.whole, self.source)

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


def _evaluated(variable: Variable, source: Source) -> Array:
    values = variable.apply(source, quiet=True).values
    if isinstance(values, Labels) and variable.levels is not None:
        return values.codes
    return as_numbers(values, variable.code)
