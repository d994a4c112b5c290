"""The columns and terms of a table of several models: which they are, in order, by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inferreg.data.schema import Schema
from inferreg.errors import InferregError, listing, nearest
from inferreg.results.statistics import TableColumn, Tabulable

_CONSTANTS = ("Intercept", "const")


@dataclass(frozen=True, eq=False, kw_only=True)
class Column(TableColumn):
    """A column, with the `number` of its result among those given."""

    number: int

    @cached_property
    def by_term(self) -> dict[str, dict[str, Any]]:
        return {str(row["term"]): row for row in self.estimates.to_dict("records")}


def columns_of(results: Any, job: str, alpha: float = 0.05) -> list[Column]:
    """The columns that one result, or a list of them, fills."""
    single = isinstance(results, Tabulable) or not np.iterable(results)
    if not (results := [results] if single else list(results)):
        raise InferregError(f"{job} needs at least one result.")
    for result in results:
        if not isinstance(result, Tabulable):
            raise TypeError(
                f"{job} takes fitted inferreg results, not {type(result).__name__}. "
                "Call .fit() on each model."
            )
    return [
        Column(**vars(column), number=number)
        for number, result in enumerate(results)
        for column in result._table_columns(alpha)
    ]


def _plain(name: str) -> str:
    return "".join(name.split())


def _factor(code: str) -> str:
    """The variable in ``C(variable, ...)``."""
    return code[2:-1].partition(",")[0] if code.startswith("C(") and code.endswith(")") else code


def _spans(schema: Schema) -> Iterator[tuple[set[str], list[str]]]:
    """The ways to name each term, and its columns."""
    for term in schema.coding.terms:
        names = {_plain(term.name), _plain(":".join(map(_factor, term.factors)))}
        yield names, list(map(str, schema.coding.names[term.start : term.stop]))


def ordered_terms(
    columns: list[Column], first: list[str], hidden: list[str], only: bool
) -> list[str]:
    """The terms to show: those asked for first, then the rest as they come, the constant last."""
    every = list(dict.fromkeys(term for column in columns for term in column.by_term))
    meanings = {_plain(term): list(_CONSTANTS) if term in _CONSTANTS else [term] for term in every}
    for column in columns if first or hidden else ():
        for names, own in _spans(column.schema):
            for name in names:
                meanings[name] = [*meanings.get(name, ()), *own]
        for term in column.schema.absorbed:
            meanings.setdefault(_plain(":".join(map(_factor, term))), [])

    def expanded(names: list[str]) -> list[str]:
        for name in names:
            if _plain(name) not in meanings:
                close = nearest(name, meanings)
                hint = f"Did you mean {close!r}?" if close else f"They have {listing(every, 10)}."
                raise InferregError(f"None of the models has the term {name!r}. {hint}")
        return [term for name in names for term in meanings[_plain(name)]]

    rest = [] if only else sorted(every, key=_CONSTANTS.__contains__)
    shown = set(every) - set(expanded(hidden))
    return [term for term in dict.fromkeys([*expanded(first), *rest]) if term in shown]


def term_label(term: str, labels: dict[str, str]) -> str:
    """A term's label: its own, or that of each renamed variable in it, with the level kept."""
    if term in _CONSTANTS:
        return labels.get("Intercept", labels.get("const", "Intercept"))
    if term in labels or not labels:
        return labels.get(term, term)
    parts = []
    for part in term.split(":"):
        code, bracket, level = part.partition("[")
        name = labels.get(code, labels.get(_factor(code)))
        level = f": {level.removeprefix('T.').removesuffix(']')}" if bracket else ""
        parts.append(labels.get(part, part if name is None else name + level))
    return term if ":".join(parts) == term else " × ".join(parts)


def effect_rows(columns: list[Column], listed: list[str]) -> dict[str, list[bool]]:
    """For each absorbed or listed factor, which models have it, absorbed or as dummies."""
    absorbed = [
        [":".join(map(_factor, term)) for term in column.schema.absorbed] for column in columns
    ]
    return {
        name: [
            name in own or any(_plain(name) in names for names, _ in _spans(column.schema))
            for column, own in zip(columns, absorbed, strict=True)
        ]
        for name in dict.fromkeys([*(name for own in absorbed for name in own), *listed])
    }
