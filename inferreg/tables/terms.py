"""The columns and terms of a table of several models: which they are, in order, by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.errors import InferregError, listing, nearest
from inferreg.formula.coding import Coding
from inferreg.models.penalised.debiased import DebiasedResults
from inferreg.results.base import Results

_CONSTANTS = ("Intercept", "const")


@dataclass(frozen=True)
class Column:
    """A result's estimates, or those of one of its quantiles or classes, by term."""

    result: Any
    number: int
    part: str
    estimates: dict[str, dict[str, Any]]

    @property
    def schema(self) -> Schema:
        """The result's schema. Debiased coefficients have only their names."""
        return getattr(self.result, "schema", None) or Schema(
            None, "", Coding.of_matrix(self.result.names), np.zeros(0)
        )


def columns_of(results: Any) -> list[Column]:
    """The columns that one result, or a list of them, fills."""
    results = [results] if hasattr(results, "tidy") or not np.iterable(results) else list(results)
    if not results:
        raise InferregError("summary_col needs at least one result.")
    columns = []
    for number, result in enumerate(results):
        if not isinstance(result, Results | DebiasedResults):
            raise TypeError(
                f"summary_col takes fitted inferreg results, not {type(result).__name__}. "
                "Call .fit() on each model."
            )
        columns += [
            Column(each, number, part, {str(row["term"]): row for row in tidy.to_dict("records")})
            for each, part, tidy in parts(result)
        ]
    return columns


def parts(result: Any, alpha: float = 0.05) -> Iterator[tuple[Any, str, pd.DataFrame]]:
    """The columns that a result fills: whose statistics, what is special, and the estimates."""
    for each in getattr(result, "results", [result]):
        tidy = each.tidy(alpha=alpha) if hasattr(each, "bse") else each.tidy()
        if hasattr(each, "smooths"):
            # A smooth's coefficients mean little one by one.
            tidy = tidy[~tidy["term"].str.contains(r"(?:^|:)s\(.*\)\[\d+\]")]
        if "outcome" in tidy:
            for outcome, rows in tidy.groupby("outcome", sort=False):
                yield each, str(outcome), rows
        else:
            yield each, f"q = {each.q:g}" if hasattr(each, "q") else "", tidy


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
    every = list(dict.fromkeys(term for column in columns for term in column.estimates))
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
