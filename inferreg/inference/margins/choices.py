"""The variables that a user names, and the values that they ask for."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, listing, nearest
from inferreg.formula.values import places
from inferreg.inference.margins.census import Population
from inferreg.inference.margins.inputs import Axis, Input, is_local


def as_list(given: Any) -> list[Any]:
    """None, one thing or several, as a list."""
    if not pd.api.types.is_list_like(given):
        return [] if given is None else [given]
    return given.tolist() if isinstance(given, np.ndarray) else list(given)


def column_names(by: Any) -> list[Any]:
    """The columns that split the rows."""
    if isinstance(by, pd.Series):
        raise FormulaError("by takes the names of columns. Add the groups to the data, and refit.")
    return as_list(by)


def named(population: Population, schema: Schema, name: Any, argument: str) -> Input:
    """The input of this name or column; or a column that enters only through thresholds."""
    inputs = [each.input for each in population.inputs]
    for item in inputs:
        if name is not None and str(name).replace(" ", "") in (
            str(each).replace(" ", "") for each in (item.name, item.label)
        ):
            return item
    users = [
        j for j, each in enumerate(schema.variables) if name in each.columns and is_local(each)
    ]
    if users and schema.formula:
        return Input(name, tuple(users), name)
    labels = [item.label for item in inputs]
    close = nearest(str(name), labels)
    hint = f"Did you mean {close!r}?" if close else f"It has {listing(labels, 10) or 'none'}."
    if any(name in each.columns for each in schema.effects):
        hint = "An absorbed factor cannot be set: split the rows with by=, or give it dummies."
    raise FormulaError(f"{argument} has {name!r}, which is not a variable of the model. {hint}")


def axis(item: Input, given: Any, argument: str) -> Axis:
    """An input with one value or several, which must be numbers or its levels."""
    if not (values := as_list(given)):
        raise DataError(f"{argument} gives {item.label} no value. Give at least one.")
    if item.levels is None:
        for value in values:
            if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
                raise DataError(f"{argument} must give {item.label} numbers, not {value!r}.")
    else:
        found = places(values, {level: i for i, level in enumerate(item.levels)}, -1)
        if -1 in found:
            lacking = values[found.index(-1)]
            raise DataError(f"{item.name} has no level {lacking!r}. It has {listing(item.levels)}.")
        values = [item.levels[i] for i in found]
    if len(set(values)) < len(values):
        raise DataError(f"{argument} gives {item.label} a value twice. Give each once.")
    return item, tuple(values)


def is_absorbed(item: Input, schema: Schema) -> bool:
    """Whether its column is also an absorbed factor, or has slopes that vary with one."""
    return any(item.column in each.columns for each in schema.effects)


def check_not_absorbed(items: Sequence[Input], schema: Schema) -> None:
    """Refuse to change inputs that the absorbed effects would not follow."""
    if names := [item.label for item in items if is_absorbed(item, schema)]:
        raise FormulaError(
            f"{listing(names)} cannot be changed, since it also acts through absorbed effects. "
            "Split the rows with by=, or write those effects as dummies."
        )


def check_axes(axes: Sequence[Axis], schema: Schema) -> None:
    """Refuse to set an input twice, or one that some part of the model would not follow.

    A value that a basis must extrapolate to gives the warning that it does in `predict`.
    """
    items = [item for item, _ in axes]
    if twice := [name for name, n in Counter(item.label for item in items).items() if n > 1]:
        raise FormulaError(f"{listing(twice)} is given values twice. Name it once.")
    check_not_absorbed(items, schema)
    for item, variable in product(items, schema.variables):
        if item.column in variable.columns and not variable.row_wise:
            raise FormulaError(
                f"{item.label} cannot be set, since {variable.code} depends on all the rows "
                "together. Split the rows with by=, or make that term a column."
            )
    for (item, values), variable in product(axes, filter(is_local, schema.variables)):
        if variable.state and not item.levels and variable.columns == (item.column,):
            variable.apply(Source({item.column: np.array(values, dtype=float)}))
