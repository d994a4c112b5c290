"""Findings about unused columns that a coefficient depends on."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.core.least_squares import least_squares
from inferreg.data.rows import MemoryRows
from inferreg.diagnostics.checks.shape import bends, hinges
from inferreg.diagnostics.checks.table import Unused, UnusedColumn
from inferreg.diagnostics.columns import dummies, extended
from inferreg.diagnostics.controls import formula_designs
from inferreg.diagnostics.findings import LEVEL, Finding, in_words, p_text
from inferreg.diagnostics.fitted import slopes
from inferreg.diagnostics.refits import identified, refit
from inferreg.diagnostics.working import Gains, gains, standardised
from inferreg.errors import InferregError, count, silenced
from inferreg.formula.parse import quote
from inferreg.inference import reference
from inferreg.records import Array
from inferreg.report import significant

_LEAST_CHANGE, _LEAST_ERRORS = 0.25, 1.5
"""A coefficient must move by this share of itself, and by so many of its standard errors."""

_MOST_LEVELS = 100
_MOST_REFITS = 2
_SECOND_MEASURE = 0.7
"""The share of the residual variance from which a column may just measure the response again."""


class _Addition(NamedTuple):
    """What a column, as a `term`, does to the regression on the screened rows."""

    column: UnusedColumn
    term: str
    gain: float
    df: int
    changes: Array


class _Suspect(NamedTuple):
    addition: _Addition
    coefficient: int
    reverses: bool
    pvalue: float


class Confounded(NamedTuple):
    """The finding, and the result of the model with the column."""

    finding: Finding
    adjusted: Any


def confounded(unused: Unused) -> Confounded | None:
    """The unused column that changes a coefficient most, if that matters and is not chance.

    Every column is screened in the working regression. The model itself is then fitted with the
    chief suspect, so that the numbers reported are those that the user would get.
    """
    if not unused.columns or not slopes(unused.working.result).any():
        return None
    suspects = _Screen(unused).suspects()
    for i, suspect in enumerate(suspects[:_MOST_REFITS]):
        others = [each for each in suspects[i + 1 :] if each.coefficient == suspect.coefficient]
        if found := _confirmed(unused, suspect, [each.addition.column.name for each in others]):
            return found
    return None


class _Screen:
    """The working regression on the screened rows, to which each column is added in turn."""

    def __init__(self, unused: Unused) -> None:
        self.unused, self.working = unused, unused.working
        self.block = self.working.rows.at(unused.rows).collect("diagnose")
        self.rows = MemoryRows(self.block).numbered()
        self.base = least_squares(self.rows)
        self.df = self.base.df_resid - self.working.fit.projection.rank * unused.whole

    def suspects(self) -> list[_Suspect]:
        """The columns that bear on both the response and a predictor, the weightiest first."""
        if self.base.rss <= 0:
            return []
        additions = [*self._numbers(), *self._factors()]
        scored = filter(None, (self._scored(each, len(additions)) for each in additions))
        found: dict[str, _Suspect] = {}
        for _, suspect in sorted(scored, key=lambda pair: -pair[0]):
            column = suspect.addition.column
            if column.name in found or self._is_curve(suspect):
                continue
            if (suspect.reverses and column.codes is not None) or not self.unused.restates(column):
                found[column.name] = suspect
        return list(found.values())

    def _gains(self, values: Array, width: int) -> Gains:
        added = partial(_at, values)
        seen = self.working.as_seen(added) if self.unused.whole else added
        return gains(self.rows, self.base.root, seen, width)

    def _is_curve(self, suspect: _Suspect) -> bool:
        """Whether a number only stands in for a bend in the predictor's own effect."""
        column, _, gain, df, _ = suspect.addition
        name = str(self.working.result.names[suspect.coefficient])
        if column.numbers is None or df > 1 or name not in self.working.variables:
            return False
        bent = hinges(bends({name: self.working.variables[name][self.unused.rows]}), slice(None))
        both = np.vstack([bent, standardised(column.numbers)])
        return bool(self._gains(both, 3).gain[0] - self._gains(bent, 2).gain[0] < gain / 4)

    def _numbers(self) -> Iterator[_Addition]:
        columns = [each for each in self.unused.columns if each.numbers is not None]
        if not columns:
            return
        values = np.array([standardised(np.asarray(each.numbers)) for each in columns])
        found = self._gains(values, 1)
        for column, gain, df, _, changes in zip(columns, *found, strict=True):
            yield _Addition(column, quote(column.name), gain, df, changes)

    def _factors(self) -> Iterator[_Addition]:
        """Labels and then whole numbers as groups; fewer of them if the model is wide."""
        base, width = self.base, len(self.base.theta)
        most, left = min(_MOST_LEVELS, self.block.n // 5), np.clip(600 // width, 4, 30)
        for column in sorted(self.unused.columns, key=lambda each: each.numbers is not None):
            size = 0 if column.codes is None else int(column.codes.max()) + 1
            if not left or not 2 + (column.numbers is not None) <= size <= most:
                continue
            left -= 1
            block = extended(self.block, np.asarray(column.codes), dummies(self.block.coding, size))
            fit = least_squares(MemoryRows(block))
            changes = fit.theta[:width] - base.theta
            if fit.null.size:
                rows = fit.coordinates.contrasts(np.eye(width, len(fit.theta)))
                changes[~fit.estimable(rows)] = 0
            term = f"C({quote(column.name)})"
            yield _Addition(column, term, base.rss - fit.rss, fit.rank - base.rank, changes)

    def _scored(self, addition: _Addition, tests: int) -> tuple[float, _Suspect] | None:
        working, base = self.working, self.base
        _, _, gain, df, changes = addition
        share, df_resid = gain / base.rss, self.df - df
        if df < 1 or df_resid < 1 or not 0 < share < 1 - 1e-9:
            return None
        columns = np.flatnonzero(slopes(working.result) & ~base.aliased)
        params, errors = working.fit.params[columns], working.result.coefficients.errors[columns]
        classical = np.linalg.norm(base.root[columns], axis=1) * (base.rss / self.df) ** 0.5
        overall = classical * (base.nobs / working.fit.nobs) ** 0.5
        # The regression of another model's scores is not in the units of its coefficients.
        units = 1.0 if working.closed_form else errors / overall
        changes, classical, overall = changes[columns] * units, classical * units, overall * units
        # Both tests are deflated by as much as the result's own covariance widens its errors.
        effect = np.maximum(errors / overall, 1) ** 2
        linked = np.abs(changes) / classical / np.sqrt(share * effect)
        critical = reference.critical(LEVEL / max(len(columns), 1), df_resid)
        passed = (linked >= critical) & _matters(params, changes, errors)
        # A column made from the response shrinks a coefficient, and does not reverse it.
        reverses = -np.sign(params) * (params + changes) > 2 * errors * np.sqrt(1 - share)
        if share >= _SECOND_MEASURE:
            # Given the response, a second measure of it is unrelated to the predictor.
            variance = share * (1 - share) * (classical**2 + params**2 / self.df)
            passed &= reverses | (np.abs(changes + share * params) >= critical * np.sqrt(variance))
        if not passed.any():
            return None
        moves = np.where(passed, np.abs(changes) / errors, 0)
        j = int(np.argmax(moves))
        statistic = share / (1 - share) * df_resid / df / effect[j]
        if not (chance := tests * reference.f_tail(statistic, df, df_resid)) < LEVEL:
            return None
        # Of columns that do much the same, the one with fewer parameters is named, and labels
        # before numbers, which are more often another outcome.
        weight = share * (2 if addition.column.numbers is None else 1) / df**0.25
        return moves[j] * weight, _Suspect(addition, int(columns[j]), bool(reverses[j]), chance)


def _at(values: Array, rows: slice | Array) -> Array:
    return values[:, rows]


def _matters(before: Array, change: Array, error: Array) -> Array:
    clear = np.maximum(np.abs(before), np.abs(before + change)) >= 2 * error
    return clear & (
        np.abs(change) >= np.maximum(_LEAST_CHANGE * abs(before), _LEAST_ERRORS * error)
    )


def _confirmed(unused: Unused, suspect: _Suspect, others: list[str]) -> Confounded | None:
    result, (column, term, *_) = unused.working.result, suspect.addition
    name, by = result.names[suspect.coefficient], column.name
    try:
        with silenced():
            design = formula_designs(unused.working.design, name, [term])
            long = refit(result, design([True]))
            short = result if long.nobs == result.nobs else refit(result, design([False]))
    except InferregError:
        return None
    if name not in long.names or name not in short.names:
        return None
    before, error, statistic = identified(short)[short.names.index(name), :3]
    after, _, _, chance = identified(long)[long.names.index(name), :4]
    if not _matters(before, after - before, error):
        return None
    flipped = before * after < 0 and abs(statistic) >= 1 and chance < 0.05
    vanished = after / before < 1 / 3 and chance >= 0.05 if before else False
    grouped = term.startswith("C(")
    title = f"Confounding: the coefficient of {name} depends on {by}, which the model leaves out"
    if flipped:
        where = f"within groups of {by}" if grouped else f"once {by} is held fixed"
        title = f"Sign reversal: the effect of {name} changes sign {where}"
    evidence = (
        f"It is {significant(before, 3)} without {by} and {significant(after, 3)} with it"
        + f", on the {count(long.nobs, 'row')} where that is known" * (short is not result)
        + f". {by} is related both to {name} and to the residuals ({p_text(suspect.pvalue)})."
    )
    if others:
        evidence += f" It also depends on {in_words(others, 5)}."
    finding = Finding(
        "sign reversal" if flipped else "confounding",
        "serious" if flipped or vanished else "moderate",
        title,
        evidence,
        f"If {by} is a cause of both {name} and the response, the coefficient misleads"
        + " (Simpson's paradox)" * bool(flipped)
        + ". If it is a result of either, it is rightly left out. The data cannot say which.",
        f"Add {term} to the formula; "
        f"ir.diagnostics.specification_sensitivity(res, {name!r}, [{term!r}]).",
        (str(name), by),
    )
    return Confounded(finding, long)
