"""The columns and terms of a table of several models: which they are, in order, by name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import is_
from typing import Any, TypeAlias

import numpy as np

from inferreg.data.schema import Schema
from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import InferregError, listing, nearest
from inferreg.formula.parse import absorbed_name
from inferreg.inference.estimates import TIDY_COLUMNS
from inferreg.inference.hypotheses.restrictions import position
from inferreg.report import joined
from inferreg.results.statistics import TableColumn, Tabulable

_QUOTED = re.compile(r"""Q\((["'])(.*)\1\)""")
_CONSTANTS = ("Intercept", "const")
_SETTING = re.compile(r"[^\s,:()\[\]]+(?: = |: )")
"""How the name of a mean or a contrast begins, such as "race = 1" or "race: 2 - 1"."""
_BETWEEN = re.compile("(, |: | [-/=] )")
"""What parts the variables and levels in such a name."""


Tabulated: TypeAlias = Tabulable | Iterable[Tabulable] | Mapping[Any, Tabulable]
"""A result, or its means or marginal effects; a list of those; or a dict of them by name."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelColumn(TableColumn):
    """A column, with the `number` of its result among those given."""

    number: int

    @property
    def ratios(self) -> bool:
        return self.measure.endswith("ratio")

    @cached_property
    def by_term(self) -> dict[str, dict[str, Any]]:
        rows = {str(row["term"]): row for row in self.estimates.to_dict("records")}
        for term in rows.keys() & self.auxiliary:
            rows[term].update(statistic=np.nan, p_value=np.nan)
        return rows


def model_columns(
    results: Any,
    job: str,
    alpha: float = 0.05,
    exponentiate: bool = False,
    method: str | None = None,
) -> list[ModelColumn]:
    """The columns that some results fill. A term has one name in them all."""
    results = list(results.values()) if isinstance(results, Mapping) else results
    single = isinstance(results, Tabulable) or not np.iterable(results)
    if not (results := [results] if single else list(results)):
        raise InferregError(f"{job} needs at least one result.")
    for result in results:
        if not isinstance(result, Tabulable):
            raise TypeError(
                f"{job} takes fitted inferreg results, not {type(result).__name__}. "
                "Call .fit() on each model."
            )
    if method is not None:
        results = [with_errors(each, "method=")._with_intervals(method) for each in results]
    spellings: dict[tuple[str, ...], str] = {}
    columns = [
        _respelt(ModelColumn(**vars(column), number=number), spellings)
        for number, result in enumerate(results)
        for column in result._table_columns(alpha)
    ]
    if not exponentiate:
        return columns
    if not any(column.ratio_name or column.ratios for column in columns):
        raise InferregError(
            "In none of these is exp(coef) a ratio. That needs a logit or a log link, and "
            "coefficients. Leave out exponentiate=True."
        )
    return [_exponentiated(column, alpha) if column.ratio_name else column for column in columns]


def _respelt(column: ModelColumn, spellings: dict[tuple[str, ...], str]) -> ModelColumn:
    """The column with each interaction written as it first was: a:b, if that came before b:a."""
    coded = column.schema.coding.names if column.schema.formula else ()
    names = {name: spellings.setdefault(tuple(sorted(_parts(name))), name) for name in coded}
    terms = [names.get(term, term) for term in column.estimates["term"]]
    return replace(column, estimates=column.estimates.assign(term=terms))


def _exponentiated(column: ModelColumn, alpha: float) -> ModelColumn:
    estimates = column.estimates.copy()
    numbers = estimates.columns.intersection(TIDY_COLUMNS)
    estimates[numbers] = column.result.tidy(alpha, exponentiate=True).loc[estimates.index, numbers]
    return replace(column, estimates=estimates, measure=column.ratio_name)


def _parts(term: str) -> list[str]:
    """A term's factors: it is split at the colons that are in no brackets."""
    parts: list[str] = []
    depth = 0
    for piece in re.split("(?<!:):(?!:)", term):
        parts.append(f"{parts.pop()}:{piece}" if depth else piece)
        depth += sum(map(piece.count, "([")) - sum(map(piece.count, ")]"))
    return parts


def _plain(name: str) -> str:
    """What a name is known by, whatever its spacing and the order of its factors."""
    return ":".join(sorted(_parts("".join(name.split()))))


def _factor(code: str) -> str:
    """The variable in ``C(variable, ...)``."""
    return code[2:-1].partition(",")[0] if code.startswith("C(") and code.endswith(")") else code


def _effect(factors: Sequence[str]) -> str:
    return ":".join(map(_factor, factors))


def _spans(schema: Schema) -> Iterator[tuple[set[str], list[str]]]:
    """The ways to name each term, and its columns."""
    for term in schema.coding.terms:
        names = {_plain(term.name), _plain(_effect(term.factors))}
        yield names, list(map(str, schema.coding.names[term.start : term.stop]))


def _meanings(columns: list[ModelColumn], every: list[str]) -> dict[str, list[str]]:
    """The terms that each name stands for: one of `every`, or all the columns of a factor."""
    meanings = {_plain(term): list(_CONSTANTS) if term in _CONSTANTS else [term] for term in every}
    spelt = {tuple(sorted(_parts(term))): term for term in every}
    for column in columns:
        for names, coded in _spans(column.schema):
            own = [spelt.get(tuple(sorted(_parts(term))), term) for term in coded]
            for name in names:
                meanings[name] = [*meanings.get(name, ()), *own]
        for term in column.schema.absorbed:
            for name in (":".join(term), _effect(term)):
                meanings.setdefault(_plain(name), [])
    return meanings


def chosen_terms(columns: list[ModelColumn], names: Sequence[Any], every: list[Any]) -> list[Any]:
    """Those of `every` that are named: by their own names or positions, or by their factor's."""
    meanings, chosen = _meanings(columns, list(map(str, every))), []
    for name in names:
        own = () if name in every or not isinstance(name, str) else meanings.get(_plain(name), ())
        chosen += [term for term in own if term in every] or [every[position(name, every)]]
    return list(dict.fromkeys(chosen))


def ordered_terms(
    columns: list[ModelColumn], first: list[str], hidden: list[str], only: bool
) -> list[str]:
    """The terms to show: those asked for first, then the rest as they come.

    Each linear predictor's are together, with its constant last. Auxiliary parameters follow.
    """
    prefixed = {term: pair for column in columns for term, pair in column.prefixed.items()}
    auxiliary = {term for column in columns for term in column.auxiliary}
    every = list(dict.fromkeys(term for column in columns for term in column.by_term))
    meanings = _meanings(columns if first or hidden else [], every)

    def expanded(names: list[str]) -> list[str]:
        for name in names:
            if _plain(name) not in meanings:
                close = nearest(name, meanings)
                hint = f"Did you mean {close!r}?" if close else f"They have {listing(every, 10)}."
                raise InferregError(f"None of the models has the term {name!r}. {hint}")
        terms = [term for name in names for term in meanings[_plain(name)]]
        return [*terms, *(term for term, (_, own) in prefixed.items() if own in terms)]

    def place(term: str) -> tuple[bool, str, bool]:
        prefix, own = prefixed.get(term, ("", term))
        return term in auxiliary, prefix, own in _CONSTANTS

    rest = [] if only else sorted(every, key=place)
    shown = set(every) - set(expanded(hidden))
    return [term for term in dict.fromkeys([*expanded(first), *rest]) if term in shown]


class Renames:
    """The user's labels, found whatever a name's spacing and the order of its factors."""

    def __init__(self, given: Mapping[str, str] | None) -> None:
        self._exact = {str(key): str(value) for key, value in (given or {}).items()}
        self._plain = {_plain(key): value for key, value in self._exact.items()}

    def get(self, *names: str) -> str | None:
        """The label of the first of some names that has one."""
        names += tuple(quoted[2] for quoted in map(_QUOTED.fullmatch, names) if quoted)
        found = (self._exact.get(name, self._plain.get(_plain(name))) for name in names)
        return next((label for label in found if label is not None), None)

    def __call__(self, term: str) -> str:
        """A term's label: its own, or that of each renamed variable in it, with the level kept."""
        if term in _CONSTANTS:
            return self.get(*_CONSTANTS) or "Intercept"
        if (own := self.get(term)) is not None:
            return own
        if any(map(_SETTING.match, term.split(", "))):
            pieces = enumerate(_BETWEEN.split(term))
            return joined(*(each if j % 2 else self.get(each) or each for j, each in pieces))
        parts = _parts(term)
        labels = list(map(self._part, parts))
        return term if all(map(is_, labels, parts)) else joined(*labels, by=" × ")

    def effect(self, name: str) -> str:
        """The label of a row that says which models absorb a factor, or slopes that vary with it."""
        factor, _, slope = name.removesuffix("]").partition("[")
        if not slope or self.get(name) is not None:
            return joined(self(name), " effects")
        return joined(self(factor), " × ", self(slope), " slopes")

    def prefixed(self, term: str, prefix: str, own: str) -> str:
        """The label of a named predictor's term: its own, or else from those of its two parts."""
        labels = self.get(prefix) or prefix, self(own)
        kept = labels == (prefix, own) or self.get(term) is not None
        return self(term) if kept else joined(*labels, by=": ")

    def _part(self, part: str) -> str:
        code, bracket, level = part.partition("[")
        if (own := self.get(part)) is not None:
            return own
        variable, colons, period = part.partition("::")
        if colons and (name := self.get(variable)) is not None:
            return joined(name, f": {period}")
        name = self.get(code, _factor(code), f"C({code})")
        if not bracket:
            return part if name is None else name
        level = level.removeprefix("T.").removesuffix("]")
        if name is None and level not in self._exact:
            return part
        return joined(_factor(code) if name is None else name, ": ", self._exact.get(level, level))


def effect_rows(columns: list[ModelColumn], listed: list[str]) -> dict[str, list[bool]]:
    """For each absorbed or listed factor, which models have it, absorbed or as dummies."""
    absorbed = [
        [absorbed_name((_effect(term),), slope) for term, slope in column.schema.absorbed_parts]
        for column in columns
    ]
    names: dict[str, str] = {}
    for name in chain(*absorbed, (_effect(_parts(name)) for name in listed)):
        names.setdefault(_plain(name), name)
    asked = {_plain(_effect(_parts(name))) for name in listed}
    known = [
        {*map(_plain, own), *_as_dummies(column.schema, asked)} if names else ()
        for column, own in zip(columns, absorbed, strict=True)
    ]
    return {name: [key in own for own in known] for key, name in names.items()}


def _as_dummies(schema: Schema, asked: set[str]) -> Iterator[str]:
    """The terms that are dummies, or that the user has `asked` to call effects. A trend is neither."""
    factors = {each.code for each in schema.variables if each.levels is not None}
    for term, (ways, _) in zip(schema.coding.terms, _spans(schema), strict=True):
        yield from ways if factors.issuperset(term.factors) else ways & asked
