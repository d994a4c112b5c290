"""Records as JSON and numeric arrays, and back. Decoding builds only the types listed here."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.errors import InferregError, listing
from inferreg.formula.allowlist import FUNCTIONS, MODULES
from inferreg.formula.namespace import Module
from inferreg.formula.variable import Trust, Variable
from inferreg.records import RECORDS, Array, stored


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# For each tag: the type, the parts that a value is saved as, and how to make it from them.
# A subclass comes before its base.
_KINDS: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "float": (float, lambda v: [repr(v)], float),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (dict, lambda v: [list(v), list(v.values())], lambda k, v: dict(zip(k, v, strict=True))),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "timestamp": (datetime.datetime, lambda v: [v.isoformat(), v.tzinfo and str(v.tzinfo)], _timestamp),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda v: [str(pd.Timedelta(v))], pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "model": (ModelData, lambda v: [v.schema], lambda schema: ModelData(Design(schema))),
}  # fmt: skip


class Encoder:
    """Turns a value into JSON data, and collects the `arrays` that it refers to by number."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._tags = {kind: tag for tag, kind in RECORDS.items()}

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
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if type(value) in self._tags:
            return self._record(value)
        for name, function in FUNCTIONS.items():
            if value is function:
                return {"function": name}
        for tag, (kind, parts, _) in _KINDS.items():
            if isinstance(value, kind):
                return {"type": tag, "parts": self.encode(parts(value))}
        raise InferregError(
            f"The result holds a {type(value).__name__}, which this format cannot. Compute the "
            "term that uses it as a column of the data, or use pickle."
        )

    def _record(self, value: Any) -> dict[str, Any]:
        names = [f.name for f in dataclasses.fields(value) if f.metadata.get("saved", True)]
        names += _stored_names(type(value))
        fields = {name: getattr(value, name) for name in names}
        if isinstance(value, Variable):
            captured = value.__getstate__()["captured"]
            fields["captured"] = {k: v if self._fits(v) else _FOREIGN for k, v in captured.items()}
        encoded = {name: self.encode(field) for name, field in fields.items()}
        return {"record": self._tags[type(value)], "fields": encoded}

    def _fits(self, value: Any) -> bool:
        try:
            Encoder().encode(value)
        except InferregError:
            return False
        return not isinstance(value, Module) or value.name in MODULES


_FOREIGN = Module("")
"""Stands in a file for a function or object of the user's, which `load` must be handed."""


def _stored_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if isinstance(getattr(kind, name), stored)]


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
                return _KINDS[tag][2](*self.decode(parts))
            case {"record": str(tag), "fields": dict(fields)}:
                return self._record(RECORDS[tag], {k: self.decode(v) for k, v in fields.items()})
            case dict():
                raise ValueError("unknown entry")
        return data

    def _record(self, kind: type, fields: dict[str, Any]) -> Any:
        lazy = {name: fields.pop(name, None) for name in _stored_names(kind)}
        value = kind(**fields)
        vars(value).update(lazy)
        return self._vetted(value) if isinstance(value, Variable) else value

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
