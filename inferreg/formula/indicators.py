"""fixest's ``i``: a dummy for each level but the reference, whatever else the model has."""

import ast
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import FormulaError, listing
from inferreg.formula.expression import name_nodes, parse_expression
from inferreg.formula.values import Labels, categorical, places
from inferreg.records import Array


class Indicators(NamedTuple):
    """The contrast of ``i``. With no `reference`, the first level is left out if it is redundant."""

    reference: tuple[Any, ...] = ()

    def columns(self, code: str, levels: tuple[Any, ...], full: bool) -> tuple[list[str], Array]:
        """The columns' names as in fixest, and each level's column or −1."""
        known = {name: j for j, level in enumerate(levels) for name in (spelt(level), level)}
        omitted = places(self.reference, known, -1) if self.reference else [0] * (not full)
        if -1 in omitted:
            absent = self.reference[omitted.index(-1)]
            raise FormulaError(
                f"In {code}, no row that is kept has the reference {absent!r}. "
                f"The levels are {listing(levels, 10)}: choose one of them."
            )
        kept = ~np.isin(np.arange(len(levels)), omitted)
        name = subject(code) or code
        names = [
            f"{name}::{spelt(level)}" for level, keep in zip(levels, kept, strict=True) if keep
        ]
        return names, np.where(kept, np.cumsum(kept) - 1, -1)


def indicators(data: Any, *, ref: Any = None) -> Labels:
    """A formula's ``i``, once `factors_of` has taken out any variable that it multiplies."""
    reference = () if ref is None else tuple(ref) if np.ndim(ref) else (ref,)
    return replace(categorical(data), contrast=Indicators(reference))


def _call(code: str) -> ast.Call | None:
    match code.startswith("i(") and parse_expression(code).tree:
        case ast.Call(ast.Name("i"), [_, *_]) as call:
            return call
    return None


def subject(code: str) -> str | None:
    """What a factor makes dummies of, if it is a call of ``i``."""
    call = _call(code)
    return ast.unparse(call.args[0]) if call else None


def spelt(level: Any) -> str:
    """A level as text: a whole number without its point, and a date without its midnight."""
    whole = isinstance(level, float) and level % 1 == 0
    return str(int(level) if whole else level).removesuffix(" 00:00:00")


def factors_of(code: str) -> tuple[str, ...]:
    """``i(period, x, ref=-1)`` as the product of ``i(period, ref=-1)`` and x; other code as it is."""
    if _call(code) is None:
        return (code,)
    try:
        call: Any = ast.parse(code, mode="eval").body
    except SyntaxError:
        raise FormulaError(
            f"In {code}, write any name that Python reserves as Q('name')."
        ) from None
    keywords = {each.arg: each.value for each in call.keywords}
    first, *rest = call.args
    by = keywords.pop("var", None)
    if rest and name_nodes(rest[0]):
        by = rest.pop(0)
    if len(rest) + len(keywords) > 1 or keywords.keys() - {"ref"}:
        raise FormulaError(
            f"{code} has too many arguments. Write i(period, x, ref=-1), or i(period)."
        )
    reference = [ast.keyword("ref", each) for each in (*rest, *keywords.values())]
    dummies = ast.unparse(ast.Call(call.func, [first], reference))
    if by is None:
        return (dummies,)
    return dummies, ast.unparse(
        by if isinstance(by, ast.Name | ast.Call) else ast.Call(ast.Name("I"), [by], [])
    )
