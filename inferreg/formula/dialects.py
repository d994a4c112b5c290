"""Other packages' ways of writing instruments, recognised so that a message can give ours."""

import re
from collections.abc import Iterable

from inferreg.formula.expression import STRING

_SIDE = r"(?:[^()\[\]~=,<>!]|\([^()]*\))"
_BRACKETED = re.compile(rf"(?<![\w.)\]])[(\[]({_SIDE}*?[\w)])\s*[~=]({_SIDE}+)[)\]]")
"""Stata's (educ = z), lfe's and Julia's (educ ~ z), and linearmodels' [educ ~ z]."""

LAST_BAR = "Instruments follow a last bar, as 'endogenous ~ instruments'."


def respelt(
    response: str,
    exogenous: Iterable[str],
    endogenous: Iterable[str],
    instruments: Iterable[str],
    effects: str = "",
) -> str:
    """The call that fits such a model."""
    parts = [" + ".join(exogenous) or "1", effects, " + ".join(endogenous)]
    formula = f"{response} ~ {' | '.join(filter(None, parts))} ~ {' + '.join(instruments)}"
    return f"iv({formula.strip()!r}, data)"


def from_brackets(text: str) -> str | None:
    """That call, if a formula has its instruments in brackets."""
    hidden = STRING.sub(lambda found: "_" * len(found[0]), text[:1_000])
    if not (found := _BRACKETED.search(hidden)):
        return None
    rest = (text[: found.start()] + text[found.end() :]).strip()
    response, _, right = rest.partition("~" if "~" in rest else " ")
    exogenous, effects, *_ = (*right.split("|"), "")
    endogenous, instruments = (_terms(text[slice(*found.span(i))]) for i in (1, 2))
    effects = "" if effects.strip() == "0" else effects.strip()
    return respelt(response.strip(), _terms(exogenous), endogenous, instruments, effects)


def from_two_parts(text: str, overlapping: bool = False) -> str | None:
    """That call, if a formula can be ivreg's 'y ~ x + educ | x + z'; `overlapping` requires an x."""
    response, _, right = text.partition("~")
    regressors, _, instruments = right.partition("|")
    terms, listed = _terms(regressors), _terms(instruments.replace("-", "+ -"))
    if "." in listed:
        removed = [term[1:].strip() for term in listed if term.startswith("-")]
        listed = [t for t in terms if t not in removed] + [t for t in listed if t[0] not in ".-"]
    exogenous = [term for term in terms if term in (*listed, "0")]
    endogenous = [term for term in terms if term not in (*exogenous, "1")]
    excluded = [term for term in listed if term not in terms]
    if not (endogenous and excluded and (exogenous or not overlapping)):
        return None
    return respelt(response.strip(), exogenous, endogenous, excluded)


def _terms(text: str) -> list[str]:
    """Terms with plus signs between them, lfe's bars or Stata's spaces."""
    terms = text.split() if re.fullmatch(r"[\w\s]*", text) else re.split("[+|]", text)
    return [term.strip() for term in terms if term.strip()]
