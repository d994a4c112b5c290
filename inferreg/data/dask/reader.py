"""What a worker does with one partition: evaluate the formula, and make blocks of rows."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.dask import is_dask
from inferreg.data.design import Request
from inferreg.data.layout import Key, Layout
from inferreg.data.rows import block_length
from inferreg.data.sample import RowCounts, Sample, Values
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, InferregError
from inferreg.formula.coding import Coding
from inferreg.formula.expression import LAGS
from inferreg.formula.values import Labels, as_labels, places
from inferreg.formula.variable import Evaluated, Variable
from inferreg.records import Array

Positions = dict[Any, int]
"""Levels in order, each with its code."""

_NEIGHBOURLY = LAGS | {"ffill", "bfill", "interpolate", "cummax", "cummin", "duplicated", "codes"}
"""Attributes whose dependence on the rest of a partition may not show on the rows probed."""


class Pause(BaseException):
    """Carries a need out of a formula's evaluation, which reports any Exception as the user's."""


class Reading(NamedTuple):
    """A partition's variables: the `values` of some, and the `arguments` of the first transform
    that each of the others has yet to learn."""

    sample: Sample
    values: dict[Key, Values]
    arguments: dict[Key, list[Array]]
    kept: Array | None
    tally: RowCounts

    @property
    def source(self) -> Source:
        """The partition's table, at the rows kept."""
        return self.sample.source if self.kept is None else self.sample.source.take(self.kept)


@dataclass(frozen=True, eq=False)
class Reader:
    """Evaluates and screens partitions.

    Attributes
    ----------
    layout
        The variables, with what their transforms have learnt so far.
    request
        With weights, offsets and the subset given by their columns' names.
    screens
        Variables that only drop rows: those that transforms are being learnt again in place of.
    excluded
        Marks the rows of a partition that a fit has dropped.
    """

    layout: Layout
    request: Request
    screens: dict[Key, Variable] = field(default_factory=dict)
    excluded: Callable[[pd.DataFrame], Array] | None = None

    def source(self, frame: pd.DataFrame) -> Source:
        source = Source(frame)
        return source if self.request.subset is None else source.subset(self.request.subset)

    def read(self, frame: pd.DataFrame) -> Reading:
        source = self.source(frame)
        request = replace(self.request, excluded=self.excluded and self.excluded(frame))
        sample, values, arguments = Sample(source, request), {}, {}
        for key, variable in self.screens.items():
            self.layout.screen(key, _evaluate(variable, source, key[1]), sample)
        for key, variable in self.layout.in_order():
            try:
                evaluated = _evaluate(variable, source, key[1])
            except Pause as pause:
                arguments[key] = pause.args[0]
                for argument in arguments[key]:
                    sample.mask.screen(key[0], argument.T)
            else:
                self.layout.screen(key, evaluated, sample)
                values[key] = evaluated.values
        return Reading(sample, values, arguments, *sample.close())


def pause(need: Any) -> NoReturn:
    raise Pause(need)


def _evaluate(variable: Variable, source: Source, labels: bool) -> Evaluated:
    """A variable's values, which must not depend on the other rows that share the partition."""
    own = replace(variable, state=dict(variable.state)) if variable.expression.calls else variable
    try:
        return (
            own.evaluate(source, pause, labels, quiet=True) if source.n else Evaluated(np.zeros(0))
        )
    except InferregError:
        columns = source.columns(variable.columns).values()
        # A column with no values may have come with any dtype.
        if any(column.isna().all() for column in columns):
            return Evaluated(np.full(source.n, np.nan), np.ones(source.n, dtype=bool))
        # Whether text mostly holds numbers is judged on rows from all partitions.
        if variable.expression.column is not None:
            (column,) = columns
            if pd.api.types.infer_dtype(column) == "string":
                return Evaluated(as_labels(column))
        raise
    finally:
        if len(own.state) > len(variable.state):
            refuse_across_rows(variable)


def check_variable(variable: Variable) -> None:
    """Refuse a variable whose code shows that it cannot be evaluated a partition at a time."""
    nodes = ast.walk(variable.expression.tree)
    if variable.panel or any(
        isinstance(node, ast.Attribute) and node.attr in _NEIGHBOURLY for node in nodes
    ):
        refuse_across_rows(variable)
    for name, value in variable.captured.items():
        if is_dask(value):
            raise FormulaError(
                f"{variable.code} uses {name}, which is lazy. Compute it first if it is a "
                f"constant, or else add it to the frame, as in data.assign({name}={name})."
            )


def refuse_across_rows(variable: Variable) -> NoReturn:
    raise FormulaError(
        f"{variable.code} depends on other rows, and so on how the Dask frame is partitioned. Use "
        "center, standardize or fixed cut points, or compute it with Dask as a column."
    )


@dataclass(frozen=True, eq=False)
class BlockReader:
    """Turns partitions into blocks, once transforms and levels are known.

    Attributes
    ----------
    levels
        Those of each categorical variable.
    groups
        For each further key of `Block.extras`, its column and that column's levels.
    """

    reader: Reader
    levels: dict[Key, Positions]
    coding: Coding
    shift: Array
    y_shift: float
    groups: dict[str, tuple[Any, Positions]] = field(default_factory=dict)

    def read(self, frame: pd.DataFrame) -> tuple[Block | None, pd.Index]:
        """The rows kept as one block, or None if there are none; and their index."""
        block, source, kept = self._read(frame)
        if block is None:
            return None, frame.index[:0]
        return block, source.index if kept is None else source.index[kept]

    def marked(self, marks: Callable[[Block], Array], frame: pd.DataFrame) -> Array:
        """Which of a partition's rows, within any subset, are not kept or have a mark."""
        block, source, kept = self._read(frame)
        found = np.ones(source.n, dtype=bool)
        if block is not None:
            found[slice(None) if kept is None else kept] = marks(block)
        return found

    def _read(self, frame: pd.DataFrame) -> tuple[Block | None, Source, Array | None]:
        sample, values, _, kept, tally = self.reader.read(frame)
        source = sample.source
        if not tally.n_kept:
            return None, source, kept
        for key, positions in self.levels.items():
            values[key] = recoded(values[key], positions, kept)
        block = self.reader.layout.block(values, sample, self.coding)
        block.shift, block.y_shift = self.shift, self.y_shift
        for name, (column, positions) in self.groups.items():
            block.extras[name] = recoded(as_labels(source.column(column)), positions, kept).codes
        return block if kept is None else block.take(kept), source, kept


def recoded(labels: Values, positions: Positions, kept: Array | None) -> Labels:
    """A partition's labels in the levels of the whole frame, which those on rows kept are among."""
    if not isinstance(labels, Labels):
        raise data_changed()
    mapping = np.array([*places(labels.levels, positions, -1), -1])
    codes = mapping[labels.codes]
    if (codes if kept is None else codes[kept]).min() < 0:
        raise data_changed()
    return Labels(codes, tuple(positions), labels.contrast, ordered=labels.ordered)


def data_changed() -> DataError:
    return DataError(
        "The Dask frame gave other rows than when the model was made, or in another order. If its "
        "files have changed, make the model again; if it is random, persist it or write it to files."
    )


def blocks(whole: Block) -> Iterator[Block]:
    """A partition's rows in blocks of the length that they have in memory."""
    length = block_length(whole.coding)
    return (whole.take(slice(start, start + length)) for start in range(0, whole.n, length))
