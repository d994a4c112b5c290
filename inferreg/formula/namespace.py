"""What the names in a formula mean when they are not columns."""

import builtins
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
import patsy

from inferreg.errors import nearest, user_frame
from inferreg.formula.indicators import indicators
from inferreg.formula.panel import SHIFTS
from inferreg.formula.series import Fourier, Polynomial
from inferreg.formula.smooth import Smooth
from inferreg.formula.splines import (
    BSpline,
    CyclicSpline,
    NaturalBSpline,
    NaturalSpline,
    NestedSpline,
    Tensor,
)
from inferreg.formula.transforms import Center, Standardize, Transform
from inferreg.formula.values import categorical
from inferreg.records import record


@record("module")
class Module:
    """A module that a formula uses, kept by name so that a result can be pickled."""

    name: str


def _identity(x: Any) -> Any:
    return x


BUILT_IN: dict[str, Any] = {
    "I": _identity,
    "offset": _identity,
    "C": categorical,
    "i": indicators,
    **SHIFTS,
    "np": np,
    "pd": pd,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "center": Center,
    "standardize": Standardize,
    "scale": Standardize,
    "bs": BSpline,
    "cr": NaturalSpline,
    "ns": NaturalBSpline,
    "cc": CyclicSpline,
    "te": Tensor,
    "spline": NestedSpline,
    "poly": Polynomial,
    "fourier": Fourier,
    "s": Smooth,
    **{
        n: getattr(patsy, n)
        for n in ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
    },
    **{n: getattr(builtins, n) for n in ("abs", "bool", "float", "int", "pow", "str")},
    "round": np.round,
}
"""The names that every formula can use."""


_R_SPELLINGS = {
    "cbind": "'successes + failures ~ x'",
    "factor": "C",
    "l": "lag",
    "f": "lead",
    "d": "diff",
    "ifelse": "np.where",
    "relevel": "C(g, Treatment('level'))",
}
"""What R's users mean by functions that formulas here lack."""


def meant_by(name: str) -> str | None:
    """The function, of those that exist, that an unknown name most likely stands for."""
    if callable(vars(np).get(name)):
        return f"np.{name}"
    return _R_SPELLINGS.get(name) or nearest(name, BUILT_IN)


_given: ContextVar[Mapping[str, Any] | None] = ContextVar("scope", default=None)


@contextmanager
def in_scope(names: Mapping[str, Any]) -> Iterator[None]:
    """Make `names` stand for the caller's variables, where another library is the caller."""
    token = _given.set(ChainMap(dict(names), vars(builtins)))
    try:
        yield
    finally:
        _given.reset(token)


def caller_scope() -> Mapping[str, Any]:
    """The variables of the user's code that called into this package."""
    if (given := _given.get()) is not None:
        return given
    frame, _ = user_frame()
    return ChainMap(frame.f_locals, frame.f_globals, frame.f_builtins)


def smoothing_scope() -> Mapping[str, Any]:
    """The same for an additive model, where ``s(x)`` is a smooth whatever the caller's ``s`` does."""
    names = caller_scope()
    return ChainMap({"s": Smooth}, names) if callable(names.get("s")) else names  # type: ignore[arg-type]


def overrides(name: str, value: Any, called: bool = True) -> bool:
    """Whether the caller's `value` is meant, rather than the built-in of the same name.

    The caller's own function is. A variable that happens to be called ``scale`` is not, nor is an
    import of patsy's or the math module's version of a built-in. Transforms, lags and ``i`` are only ever
    `called`, so in ``I(x / scale)`` the variable is meant.
    """
    if name not in BUILT_IN:
        return True
    if not called and (
        name in ("i", *SHIFTS) or Transform in getattr(BUILT_IN[name], "__mro__", ())
    ):
        return True
    origin = str(getattr(value, "__module__", "")).partition(".")[0]
    return (
        callable(value)
        and value is not BUILT_IN[name]
        and name not in ("I", "C", "offset")
        and origin not in ("patsy", "math")
    )
