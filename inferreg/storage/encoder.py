"""A result as JSON data and numeric arrays."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from inferreg.errors import InferregError, NoRows
from inferreg.formula.allowlist import FUNCTIONS, MODULES
from inferreg.formula.namespace import Module
from inferreg.formula.variable import Variable
from inferreg.records import RECORDS, Array
from inferreg.storage import layout
from inferreg.storage.values import KINDS

FOREIGN = Module("")
"""Stands in a file for a function or object of the user's, which `load` must be handed."""


class Encoder:
    """Turns a value into JSON data, and collects the `arrays` that it refers to by number."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}
        self._concepts = {kind: concept for concept, kind in RECORDS.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufUmM":
            if self._numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        if type(value) in self._concepts:
            return self._result(value) if layout.is_result(type(value)) else self._record(value)
        for name, function in FUNCTIONS.items():
            if value is function:
                return {"function": name}
        for tag, (kind, parts, _) in KINDS.items():
            if isinstance(value, kind):
                return {"type": tag, "parts": self.encode(parts(value))}
        raise InferregError(
            f"The result holds a {type(value).__name__}, which this format cannot. Compute the "
            "term that uses it as a column of the data, or use pickle."
        )

    def _members(self, owner: Any, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.encode(getattr(owner, name)) for name in names}

    def _statistics(self, owner: Any) -> dict[str, Any]:
        """Those that are known: a result that was itself loaded may lack some."""
        found = {}
        for name, statistic in layout.statistics(type(owner)).items():
            try:
                found[name] = self.encode(getattr(owner, statistic.func.__name__))
            except NoRows:
                continue
        return found

    def _result(self, result: Any) -> dict[str, Any]:
        kind, fit = type(result), result.fit
        return {
            "result": self._concepts[kind],
            "name": result.model_name,
            "formula": self.encode(result.schema),
            "parameters": self._members(fit, layout.PARAMETERS),
            **self._members(fit, layout.FIT_PARTS),
            **self._members(result, {"covariance"} & layout.fields(kind).keys()),
            "details": self._members(fit, layout.details(layout.fields(kind)["fit"]))
            | self._members(result, layout.details(kind)),
            "statistics": self._statistics(result),
        }

    def _record(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Variable):
            captured = value.__getstate__()["captured"]
            value = replace(
                value, captured={k: v if self._fits(v) else FOREIGN for k, v in captured.items()}
            )
        fields = self._members(value, layout.fields(type(value))) | self._statistics(value)
        return {"record": self._concepts[type(value)], "fields": fields}

    def _fits(self, value: Any) -> bool:
        try:
            Encoder().encode(value)
        except InferregError:
            return False
        return not isinstance(value, Module) or value.name in MODULES
