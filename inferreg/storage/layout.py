"""Which parts of a record or a result a file holds, and under what names."""

import dataclasses
from typing import Any

from inferreg.core.fit import Fit
from inferreg.records import stored

FIT_PARTS = ("response", "projection")
PARAMETERS = tuple(each.name for each in dataclasses.fields(Fit) if each.name not in FIT_PARTS)
_RESULT_PARTS = ("model", "model_name", "fit", "covariance")


def fields(kind: type, reading: bool = False) -> dict[str, Any]:
    """The type of each field that is written, or that may be read."""
    return {
        each.name: each.type
        for each in dataclasses.fields(kind)
        if each.metadata.get("saved", True) or (reading and each.metadata.get("read"))
    }


def statistics(kind: type) -> dict[str, stored[Any]]:
    """The lazy statistics that are saved, by their names without an underscore."""
    members = (getattr(kind, name) for name in dir(kind))
    return {each.func.__name__.lstrip("_"): each for each in members if isinstance(each, stored)}


def is_result(kind: type) -> bool:
    """Whether a record is a fitted model, which is laid out by concept."""
    return "fit" in fields(kind)


def details(kind: type) -> dict[str, Any]:
    """The fields that a family adds to a fit or to a result."""
    common = (*PARAMETERS, *FIT_PARTS, *_RESULT_PARTS)
    return {name: hint for name, hint in fields(kind).items() if name not in common}
