"""A design seen through some of its columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.data.schema import Encoded, Schema
from inferreg.data.source import Source
from inferreg.data.sparse import SparseBlock
from inferreg.errors import FormulaError, listing, nearest
from inferreg.formula.coding import Coding
from inferreg.records import Array, record


def columns_of(coding: Coding, terms: Any) -> Array:
    """The positions of some terms' columns. Each is a term's name, a column's, or its position."""
    terms = list(terms) if pd.api.types.is_list_like(terms) else [terms]
    if not terms:
        return np.zeros(0, dtype=np.intp)
    known = {_plain(name): range(j, j + 1) for j, name in enumerate(coding.names)}
    known |= {_plain(term.name): range(term.start, term.stop) for term in coding.terms}
    columns: list[int] = []
    for term in terms:
        if _plain(term) in known:
            columns += known[_plain(term)]
        elif np.issubdtype(type(term), np.integer) and 0 <= term < len(coding.names):
            columns.append(term)
        else:
            names = [each.name for each in coding.terms] or coding.names
            close = nearest(str(term), names)
            hint = f"Did you mean {close!r}?" if close else f"It has {listing(names)}."
            raise FormulaError(f"The model has no term or column {term!r}. {hint}")
    return np.array(list(dict.fromkeys(columns)), dtype=np.intp)


def _plain(name: Any) -> tuple[str, ...]:
    """A name apart from its spaces, and from the order of an interaction's factors."""
    return tuple(sorted(re.split("(?<!:):(?!:)", str(name).replace(" ", ""))))


def select(rows: Rows, columns: Array) -> Any:
    """The rows with only these columns, which must include any that make up the constant."""
    return rows.mapped(partial(_selected, _coding(rows.coding, columns), columns))


def _coding(whole: Coding, columns: Array) -> Coding:
    constant = None if whole.constant is None else whole.constant[columns]
    coding = Coding.of_matrix([whole.names[j] for j in columns.tolist()], constant)
    return coding if whole.rounding is None else replace(coding, rounding=whole.rounding[columns])


def _selected(coding: Coding, columns: Array, block: Block) -> Block:
    if isinstance(block, SparseBlock):
        values = np.ascontiguousarray(block.sparse[:, columns].T.toarray())
    else:
        values = block.raw().T[columns]
    parts = {each.name: getattr(block, each.name) for each in fields(Block)}
    parts.update(coding=coding, values=[values], shift=block.shift[columns])
    return Block(**parts)


@record("selected-schema")
class SelectedSchema(Schema):
    """Some `columns` of the `whole` schema. New rows are given as they would be to that."""

    whole: Schema = field(kw_only=True)
    columns: Array = field(kw_only=True)

    @property
    def is_matrix(self) -> bool:
        return True

    def encode(self, data: Any, **options: Any) -> Encoded:
        new = self.whole.encode(data, **options)
        view = partial(_selected, self.coding, self.columns)
        return replace(new, rows=new.rows.mapped(view))


@dataclass(frozen=True, eq=False)
class SelectedDesign(Design):
    """Some columns of the `whole` design."""

    schema: SelectedSchema
    whole: Design

    @classmethod
    def of(cls, whole: Design, columns: Array, note: str) -> "SelectedDesign":
        """The design of these columns, with a `note` for summaries."""
        schema = whole.schema
        parts = {each.name: getattr(schema, each.name) for each in fields(Schema)}
        parts["coding"], parts["shift"] = _coding(schema.coding, columns), schema.shift[columns]
        parts["notes"] = (note, *schema.notes)
        return cls(SelectedSchema(**parts, whole=schema, columns=columns), whole)

    @cached_property
    def rows(self) -> Rows:
        return select(self.whole.rows, self.schema.columns)

    def frame(self, job: str) -> Source:
        return self.whole.frame(job)

    def wrap(self, values: Any, columns: Any = None) -> Any:
        return self.whole.wrap(values, columns)

    def per_row(self, spec: Any, what: str) -> pd.Series:
        return self.whole.per_row(spec, what)

    def grouped(self, specs: dict[str, Any]) -> tuple[Rows, dict[str, int]]:
        rows, sizes = self.whole.grouped(specs)
        return select(rows, self.schema.columns), sizes

    def surveyed(
        self, specs: dict[str, Any], numeric: dict[str, Any]
    ) -> tuple[Rows, dict[str, int], pd.DataFrame]:
        rows, sizes, census = self.whole.surveyed(specs, numeric)
        return select(rows, self.schema.columns), sizes, census

    def viewed(self, change: Callable[[Any], Any], **schema: Any) -> "SelectedDesign":
        return SelectedDesign(replace(self.schema, **schema), self.whole.viewed(change, **schema))

    def __getattr__(self, name: str) -> Any:
        """What else the whole design knows of its rows, such as their labels."""
        if name not in ("index", "kept", "source"):
            raise AttributeError(name)
        return getattr(self.whole, name)
