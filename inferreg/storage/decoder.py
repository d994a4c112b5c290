"""A result from JSON data and arrays. Only the package's own records are built, and each is checked."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.data.schema import Schema
from inferreg.errors import listing
from inferreg.formula.allowlist import FUNCTIONS
from inferreg.formula.namespace import Module
from inferreg.formula.variable import Trust, Variable
from inferreg.records import RECORDS, Array
from inferreg.storage import layout
from inferreg.storage.validation import check_loaded, check_record, check_type
from inferreg.storage.values import KINDS


class UnknownKind(Exception):
    """A file names a concept that no class has claimed."""


class Decoder:
    """The inverse of `Encoder`. `functions` are the user's own, by name."""

    def __init__(self, array: Callable[[int], Array], functions: Mapping[str, Any]) -> None:
        self._array, self._functions = array, functions

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return [self.decode(item) for item in data]
            case {"array": int(number)}:
                return self._array(number)
            case {"function": str(name)}:
                return FUNCTIONS[name]
            case {"type": str(tag), "parts": list(parts)}:
                return KINDS[tag][2](*self.decode(parts))
            case {"record": str(concept), "fields": dict(fields)}:
                return self.record(concept, self._each(fields))
            case {"result": str(concept)}:
                return self._entry(concept, dict(data))
            case dict():
                raise ValueError("unknown entry")
        return data

    def _each(self, data: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in data.items()}

    def _entry(self, concept: str, entry: dict[str, Any]) -> Any:
        """A result, without decoding any statistic that is not known here."""
        known = layout.statistics(self._kind(entry.pop("result")))
        entry["statistics"] = {k: v for k, v in entry["statistics"].items() if k in known}
        tables = {
            key: self._each(entry.pop(key)) for key in ("parameters", "details", "statistics")
        }
        parts: dict[str, Any] = tables | self._each(entry)
        return self.result(concept, **parts)

    def _kind(self, concept: str) -> type:
        if concept not in RECORDS:
            raise UnknownKind(concept)
        return RECORDS[concept]

    def record(self, concept: str, fields: dict[str, Any]) -> Any:
        """A record from its decoded fields and statistics."""
        kind = self._kind(concept)
        if layout.is_result(kind):
            raise ValueError("a result is not a plain record")
        statistics = {name: fields.pop(name) for name in layout.statistics(kind) if name in fields}
        value = _built(kind, fields, statistics)
        check_record(value)
        return self._vetted(value) if isinstance(value, Variable) else value

    def result(
        self,
        concept: str,
        name: str,
        *,
        formula: Schema,
        parameters: dict[str, Any],
        response: Any,
        projection: Any,
        details: dict[str, Any],
        statistics: dict[str, Any],
        **covariance: Any,
    ) -> Any:
        """A result from its decoded parts. Details and statistics that it does not know are left."""
        kind = self._kind(concept)
        check_type(formula, Schema)
        fit_kind = layout.fields(kind)["fit"]
        of_fit, own = (
            {key: details[key] for key in layout.details(each) if key in details}
            for each in (fit_kind, kind)
        )
        fit = _built(
            fit_kind, parameters | of_fit | {"response": response, "projection": projection}
        )
        own |= {"model": ModelData(Design(formula)), "model_name": name, "fit": fit}
        result = _built(kind, own | covariance, statistics)
        check_loaded(result)
        return result

    def _vetted(self, variable: Variable) -> Variable:
        """The variable with the user's functions, or with a refusal to evaluate it."""
        if not variable.columns:
            return dataclasses.replace(variable, refusal="The model has no formula.")
        foreign = [k for k, v in variable.captured.items() if isinstance(v, Module) and not v.name]
        handed = {name: self._functions[name] for name in foreign if name in self._functions}
        variable = dataclasses.replace(variable, captured=variable.captured | handed)
        refusal = None
        if lacking := [name for name in foreign if name not in handed]:
            refusal = (
                f"{variable.code} uses your own {listing(lacking)}, which a file does not hold. "
                f"Hand it in: load(path, functions={{{lacking[0]!r}: {lacking[0]}}})."
            )
        return dataclasses.replace(variable, refusal=refusal, trust=Trust(handed=tuple(handed)))


def _built(kind: type, fields: dict[str, Any], statistics: Mapping[str, Any] = {}) -> Any:
    hints = layout.fields(kind, reading=True)
    for name, value in fields.items():
        check_type(value, hints[name])
    built = kind(**fields)
    for name, statistic in layout.statistics(kind).items():
        if name in statistics:
            check_type(statistics[name], statistic.func.__annotations__["return"])
            vars(built)[statistic.func.__name__] = statistics[name]
    return built
