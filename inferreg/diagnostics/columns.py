"""A fit's predictors, and the columns that a check adds to them."""

from functools import partial
from typing import Any

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import MemoryDesign
from inferreg.diagnostics.fitted import Fitted
from inferreg.formula.coding import CodedTerm, Coding, Contrast, Piece
from inferreg.formula.values import Labels, as_floats, kind_of
from inferreg.records import Array

_GROUP = "added group"


def numeric_variables(result: Fitted, block: Block) -> dict[str, Array]:
    """The values of each numeric predictor, once, in the first form that the formula has it.

    That is ``log(x)`` for ``log(x)``, and x itself for ``x + I(x**2)`` or ``bs(x, df=5)``.
    """
    schema = result.schema
    if schema.is_matrix:
        constant = schema.coding.constant
        return {
            str(name): block.values[0][j]
            for j, name in enumerate(schema.coding.names)
            if constant is None or not constant[j]
        }
    found: dict[Any, tuple[str, Array]] = {}
    pairs = zip(schema.variables, block.values, strict=True)
    for variable, values in sorted(pairs, key=lambda pair: pair[0].expression.column is None):
        key = variable.code if variable.expression.lagged else variable.columns
        if variable.levels is not None or key in found:
            continue
        if values.ndim == 1:
            found[key] = variable.code, values
        elif len(variable.columns) == 1:
            column = result.design.frame("Diagnostics").column(variable.columns[0])
            if kind_of(column) == "number":
                found[key] = str(variable.columns[0]), as_floats(column)
    return dict(found.values())


def factors(result: Fitted, block: Block) -> dict[str, Labels]:
    """The categorical predictors."""
    return {
        variable.code: Labels(values, variable.levels)
        for variable, values in zip(result.schema.variables, block.values, strict=False)
        if variable.levels is not None and not result.schema.is_matrix
    }


def extended(block: Block, values: Array, contrast: Contrast | None = None) -> Block:
    """A block with more columns: the rows of `values`, or the `contrast` of the codes in it."""
    coding = block.coding
    start, width = len(coding.names), len(values) if contrast is None else contrast.width
    coding = Coding(
        (*coding.names, *(f"added column {j + 1}" for j in range(width))),
        (*coding.pieces, Piece(start, width, (len(block.values),), (contrast,))),
        (*coding.terms, CodedTerm("added", ("added",), start, start + width)),
        None if coding.constant is None else np.append(coding.constant, np.zeros(width)),
        None if coding.rounding is None else np.append(coding.rounding, np.zeros(width)),
    )
    shift = np.append(block.shift, np.zeros(width))
    return block.with_(coding=coding, values=[*block.values, values], shift=shift)


def with_intercepts(design: MemoryDesign, groups: Labels) -> MemoryDesign:
    """The design with a dummy for each group, after its own columns."""
    rows, size = design.grouped({_GROUP: groups.codes})[0], len(groups.levels)
    return design.with_rows(rows.mapped(partial(_with_dummies, dummies(rows.coding, size))))


def dummies(coding: Coding, size: int) -> Contrast:
    """A column for each of `size` groups, but for the first if the design has a constant."""
    skipped = int(coding.constant is not None)
    return Contrast(size - skipped, np.arange(size) - skipped)


def _with_dummies(contrast: Contrast, block: Block) -> Block:
    return extended(block, block.extras[_GROUP], contrast)
