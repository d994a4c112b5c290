"""A design that the user gives as a SciPy sparse matrix."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.data.block import Block
from inferreg.data.build import from_arrays
from inferreg.data.design import MemoryDesign, Request
from inferreg.data.schema import Encoded, Schema
from inferreg.errors import DataError, count
from inferreg.formula.coding import Coding, unnamed_coding
from inferreg.formula.values import stored_rounding
from inferreg.records import Array, unlocked


@dataclass(eq=False)
class SparseBlock(Block):
    """Some rows of a sparse `table`. Its one variable holds their numbers."""

    table: Any = None

    @classmethod
    def of(cls, table: Any, coding: Coding, shift: Array, block: Block) -> "SparseBlock":
        """The block with the table's columns in place of its own."""
        parts = {field.name: getattr(block, field.name) for field in fields(Block)}
        parts.update(coding=coding, shift=shift)
        return cls(**parts, table=table)

    @unlocked
    def sparse(self) -> Any:
        """X, in compressed rows."""
        return self.table[self.values[0][0].astype(np.intp)]

    def take(self, rows: slice | Array) -> "SparseBlock":
        return self.of(self.table, self.coding, self.shift, super().take(rows))

    def matrix(self) -> Array:
        return self.sparse.toarray(order="F") - self.shift

    def dot(self, coefficients: Array) -> Array:
        return self.sparse @ coefficients - self.shift @ coefficients

    def tdot(self, vector: Array) -> Array:
        return self.sparse.T @ vector - np.multiply.outer(self.shift, vector.sum(axis=0))

    def gram(self, weights: Array | None) -> Array:
        # Only rows to predict for have a shift, and they are never multiplied out.
        assert not self.shift.any()
        weighted = self.sparse if weights is None else self.sparse.multiply(weights[:, None])
        target = self.target if weights is None else self.target * weights
        out = np.empty((len(self.shift) + 1,) * 2)
        out[:-1, :-1] = (self.sparse.T @ weighted).toarray()
        out[-1] = out[:, -1] = np.append(self.tdot(target), target @ self.target)
        return out


def from_sparse(endog: Any, exog: Any, request: Request) -> MemoryDesign:
    """Take a response and a sparse design. No intercept is added, and nothing is made dense."""
    table, numbers = _read(exog)
    return _widened(table, stored_rounding(exog.dtype), from_arrays(endog, numbers, request))


def _widened(table: Any, rounding: float, design: MemoryDesign) -> MemoryDesign:
    """A design whose one column numbers the table's rows, with the table's columns in its place."""
    used = table
    if design.rows.n < table.shape[0]:
        used = table[design.rows.collect("A sparse fit").values[0][0].astype(np.intp)]
    coding = replace(unnamed_coding(table.shape[1], _constant(used)), pieces=())
    if rounding and (used.data % 1).any():
        coding = replace(coding, rounding=np.full(table.shape[1], rounding))
    shift = np.zeros(table.shape[1])
    return replace(
        design,
        schema=replace(design.schema, coding=coding, shift=shift),
        memory=design.memory.mapped(partial(SparseBlock.of, table, coding, shift)),
        remake=partial(_remade, table, rounding, design.remake),
    )


def _remade(table: Any, rounding: float, remake: Any, *part: Any) -> MemoryDesign:
    return _widened(table, rounding, remake(*part))


def encode_sparse(schema: Schema, exog: Any, offset: Any, exposure: Any) -> Encoded:
    """Sparse rows of the design, to predict for."""
    table, numbers = _read(exog)
    if table.shape[1] != len(schema.shift):
        raise DataError(
            f"The new rows have {count(table.shape[1], 'column')}, but the model has "
            f"{len(schema.shift):,}. Pass the same columns, with the constant if there was one."
        )
    narrow = replace(schema, coding=Coding.of_matrix(["row"]), shift=np.zeros(1))
    new = narrow.encode(numbers, offset=offset, exposure=exposure, transform=False)
    view = partial(SparseBlock.of, table, replace(schema.coding, pieces=()), schema.shift)
    return replace(new, rows=new.rows.mapped(view))


def _read(exog: Any) -> tuple[Any, Array]:
    """A float copy in compressed rows, and a column that stands in for it when rows are screened.

    The column holds each row's number, or its value that is not finite.
    """
    from scipy.sparse import csr_array

    if exog.ndim != 2 or exog.dtype.kind not in "fiub":
        raise DataError("A sparse exog must hold real numbers, with a row for each observation.")
    table = csr_array(exog, dtype=float, copy=True)
    table.sum_duplicates()
    numbers = np.arange(table.shape[0], dtype=float)
    for test in (np.isinf, np.isnan):
        odd = np.flatnonzero(test(table.data))
        numbers[np.searchsorted(table.indptr, odd, side="right") - 1] = table.data[odd]
    return table, numbers[:, None]


def _constant(table: Any) -> Array | None:
    """Coefficients that turn the first constant column into ones."""
    size = table.shape[1]
    for j in np.flatnonzero(np.bincount(table.indices, minlength=size) == table.shape[0]):
        column = table.data[table.indices == j]
        if column[0] and (column == column[0]).all():
            return (np.arange(size) == j) / column[0]
    return None
