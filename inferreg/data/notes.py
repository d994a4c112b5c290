"""Checks on a design's variables, and what a summary should say about its data."""

import unicodedata
from collections import defaultdict

from inferreg.errors import DataError, count, listing, warn
from inferreg.formula.values import Labels
from inferreg.formula.variable import Variable
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array

_FEWEST_ROWS_OF_AN_IDENTIFIER = 50
_MISSING_MARKS = {"", "-", "--", "–", "?", "n/a", "n.a", "#n/a"}


def check_levels(variable: Variable, n: int, absorbed: bool = False) -> list[str]:
    """Refuse an identifier used as a factor, and warn of levels that look like slips."""
    levels, code = variable.levels or (), variable.code
    identifier = n >= _FEWEST_ROWS_OF_AN_IDENTIFIER and len(levels) > 0.95 * n
    if not absorbed and (identifier or len(levels) > MAX_LEVELS):
        raise DataError(
            f"{code} has {count(len(levels), 'level')} in {count(n, 'row')}, such as "
            f"{listing(levels[:3])}: it looks like an identifier. Leave it out, or absorb it with "
            f"'y ~ x | {code}'. A factor may have up to {MAX_LEVELS:,} levels."
        )
    notes = []
    if len(levels) == 1 and not absorbed:
        notes.append(
            f"{code} has only one level, {listing(levels)}, in the {count(n, 'row')} used, so it "
            "has no effect to estimate."
        )
    if any(isinstance(level, str) for level in levels[:1] + levels[-1:]):
        notes += _spelling_notes(code, levels)
    for note in notes:
        warn(note)
    return notes


def _as_read(text: str) -> str:
    """Text without what a reader overlooks: case, spacing, encoding and a closing full stop."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    visible = words if words.isprintable() else "".join(filter(str.isprintable, words))
    return visible.removesuffix(".")


def _spelling_notes(code: str, levels: tuple[object, ...]) -> list[str]:
    spellings = defaultdict(list)
    for level in levels:
        spellings[_as_read(str(level))].append(level)
    notes = []
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        notes.append(
            f"{code} has levels that differ only in case, spaces or small marks, and are kept apart: "
            f"{listing(alike, 8)}. To merge them, use .str.strip().str.lower() or .replace."
        )
    marks = _MISSING_MARKS - {"-"} if "+" in spellings else _MISSING_MARKS
    if blank := [level for text, group in spellings.items() if text in marks for level in group]:
        notes.append(
            f"{code} has a blank or placeholder level, {listing(blank)}. If it means missing, "
            "replace it with None."
        )
    return notes


def respelling_notes(name: str, values: Array | Labels) -> list[str]:
    """Say which spellings of a variable's levels were merged into others."""
    if not isinstance(values, Labels) or not values.respelt:
        return []
    return [
        f"Levels of {name} that differ only in surrounding spaces or Unicode form were merged: "
        f"{listing(values.respelt)}."
    ]


def undefined_note(code: str, rows: int) -> str:
    """Warn that an expression turned present values into missing ones."""
    note = (
        f"{code} is undefined on {count(rows, 'row')} whose data are present, as the log or root "
        "of a negative number is. They were dropped."
    )
    warn(note)
    return note


def dropped_notes(n_missing: int, missing_in: dict[str, int], n_weightless: int) -> list[str]:
    """Say how many rows were dropped, and why."""
    notes = []
    if n_missing:
        worst = sorted(missing_in, key=lambda name: -missing_in[name])
        causes = ", ".join(f"{name}: {missing_in[name]:,}" for name in worst[:4])
        more = ", ..." if len(worst) > 4 else ""
        notes.append(f"{count(n_missing, 'row')} dropped for missing values ({causes}{more}).")
    if n_weightless:
        notes.append(f"{count(n_weightless, 'row')} of zero weight left out.")
    return notes
