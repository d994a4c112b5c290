"""Findings about the shape of the mean: curves, and effects that change over a range."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from inferreg.diagnostics.collinear import geometry
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.diagnostics.fitted import is_plain
from inferreg.diagnostics.ranges import equal_cuts
from inferreg.diagnostics.working import Span, Working
from inferreg.errors import FitError
from inferreg.records import Array
from inferreg.report import significant

_SHARE = 0.01
"""A term matters if it would explain this share of the residual variance..."""

_OF_SIGNAL, _LEAST_SHARE = 0.04, 4e-4
"""...or this share of what the model explains, unless that is next to nothing."""

_MOST_PAIRED = 6
_MOST_CONFIRMED = 3


class Bend(NamedTuple):
    """A variable, and the ends of its lowest and middle thirds."""

    name: str
    values: Array
    low: float
    high: float

    def thirds(self) -> Array:
        """0, 1 or 2 for each row."""
        return np.add(self.values > self.low, self.values > self.high, dtype=np.int8)


def bends(variables: dict[str, Array]) -> list[Bend]:
    """Each variable with its thirds, which need not be exact."""
    found = []
    for name, values in variables.items():
        step = len(values) // 2_000 | 1
        cuts = equal_cuts(values[::step], 3)
        found.append(Bend(name, values, cuts[0], cuts[-1]))
    return found


def _hinges(variables: list[Bend], rows: Span) -> Array:
    """Two columns for each variable, that let its slope change at the ends of its middle third.

    Unlike powers, they are not dominated by a few extreme rows.
    """
    out = np.empty((2 * len(variables), len(variables[0].values[rows])))
    for i, (_, values, low, high) in enumerate(variables):
        np.subtract(low, values[rows], out=out[2 * i])
        np.subtract(values[rows], high, out=out[2 * i + 1])
    return np.maximum(out, 0, out=out)


def _products(pairs: Sequence[tuple[Bend, ...]], rows: Span) -> Array:
    out = np.empty((len(pairs), len(pairs[0][0].values[rows])))
    for row, (a, b) in zip(out, pairs, strict=True):
        np.multiply(a.values[rows] - a.low, b.values[rows] - b.low, out=row)
    return out


class _Candidate(NamedTuple):
    variables: tuple[Bend, ...]
    share: float
    pvalue: float
    coefficients: Array
    changes: Array


def misshapen(
    working: Working, covariance: dict[str, Any], correlation: float
) -> Iterator[Finding]:
    """Curvature in a predictor or in the fitted values, and interactions of the strongest.

    One pass screens every candidate by its classical test, allowing for the `correlation` of
    neighbouring residuals. The best few must then also pass under a sandwich `covariance`, so
    that unequal variance is not taken for a curve.
    """
    variables, result = bends(working.variables), working.result
    fitted = bends({"": working.predictor}) if len(result.names) > 2 else []
    curves = [(each,) for each in variables + fitted]
    pairs = list(combinations(_strongest(working, variables), 2))
    least, candidates = _least_share(working), []
    for sets, columns, width in (
        (curves, partial(_hinges, variables + fitted), 2),
        (pairs, partial(_products, pairs), 1),
    ):
        if not sets:
            continue
        for each, gain, df, *rest in zip(
            sets, *working.gains(working.as_seen(columns), width), strict=True
        ):
            if df and gain >= least * working.rss:
                share = gain / working.rss
                # A curve along sorted rows accounts for its share of their correlation.
                left = max(correlation - share, 0) / max(1 - share, 1e-12)
                test = working.classical(gain, df)
                test = replace(test, statistic=test.statistic * (1 - left) / (1 + left))
                adjusted = test.pvalue * len(sets)
                if adjusted < LEVEL:
                    candidates.append(_Candidate(each, share, adjusted, *rest))
    # A bend in the fitted values has to be clearly the best account to be preferred to a variable.
    candidates.sort(key=lambda each: -each.share * (1 if each.variables[0].name else 0.8))
    best = 0.0
    for candidate in candidates[:_MOST_CONFIRMED]:
        if best and (candidate.share < best / 2 or not candidate.variables[0].name):
            continue
        if len(candidate.variables) == 1:
            columns, tests = partial(_hinges, list(candidate.variables)), len(curves)
        else:
            columns, tests = partial(_products, [candidate.variables]), len(pairs)
        try:
            test = working.test_added(columns, "test", "", covariance)
        except FitError:
            continue
        if test.pvalue * tests < 2 * LEVEL:
            best = best or candidate.share
            describe = _curvature if len(candidate.variables) == 1 else _interaction
            yield describe(working, candidate._replace(pvalue=max(candidate.pvalue, test.pvalue)))
            if not candidate.variables[0].name:
                return


def _least_share(working: Working) -> float:
    if not is_plain(working.fit):
        return _SHARE
    signal = geometry(working.result, "diagnose").vectors @ working.fit.theta
    return float(np.clip(_OF_SIGNAL * (signal @ signal) / working.rss, _LEAST_SHARE, _SHARE))


def _strongest(working: Working, variables: list[Bend]) -> list[Bend]:
    statistics = np.abs(np.nan_to_num(working.result.coefficients.estimates.tvalue))
    strength = dict(zip(map(str, working.result.names), statistics, strict=True))
    return sorted(variables, key=lambda each: -strength.get(each.name, np.inf))[:_MOST_PAIRED]


def _own_column(working: Working, name: str) -> int | None:
    """A variable's column, if the model has it in no other term."""
    schema, names = working.result.schema, list(map(str, working.result.names))
    reads = {each.code: set(each.columns) for each in schema.variables}
    codes = [code for term in schema.coding.terms for code in term.factors]
    uses = sum(bool(reads.get(code, {code}) & reads.get(name, {name})) for code in codes)
    plain = working.closed_form
    return names.index(name) if name in names and uses == 1 and plain else None


def _share_text(candidate: _Candidate) -> str:
    return (
        f"would remove {candidate.share:.1%} of the residual variance ({p_text(candidate.pvalue)})"
    )


def _curvature(working: Working, candidate: _Candidate) -> Finding:
    (name, _, low, high), grade = candidate.variables[0], severity(candidate.share, 0, 0.1)
    if not name:
        change = "another link" if working.family else "a transform of the response such as its log"
        return Finding(
            "curvature",
            grade,
            "Wrong functional form: the response is curved in the fitted values",
            f"Letting the fit bend {_share_text(candidate)}.",
            "The predictors do not add up on this scale, so predictions are biased at the ends.",
            f"ir.diagnostics.reset(res); {change}, or interactions.",
        )
    evidence = f"Letting its slope change over its range {_share_text(candidate)}."
    if (j := _own_column(working, name)) is not None:
        below, above = candidate.coefficients
        middle = working.fit.params[j] + candidate.changes[j]
        evidence += (
            f" The slope is {significant(middle - below, 3)} below {low:.4g} and "
            f"{significant(middle + above, 3)} above {high:.4g}."
        )
    terms = f"add I({name}**2) or bs({name}, df=5)" if j is not None else "a more flexible curve"
    return Finding(
        "curvature",
        grade,
        f"Curvature: the effect of {name} is not the {'curve' if j is None else 'straight line'}"
        " that was fitted",
        evidence,
        "The functional form is wrong. The coefficient is an average that depends on the range "
        "studied, and predictions are biased, most of all beyond the data.",
        f"ir.diagnostics.range_stability(res, {name!r}); "
        + (f"{terms}." if working.result.schema.formula else "add its square as a column."),
        (name,),
    )


def _interaction(working: Working, candidate: _Candidate) -> Finding:
    first, second = (each.name for each in candidate.variables)
    return Finding(
        "interaction",
        severity(candidate.share, 0, 0.1),
        f"Interaction: the effect of {first} depends on the range of {second}",
        f"Their product {_share_text(candidate)}. The slope of {first} changes by "
        f"{significant(candidate.coefficients[0], 3)} for each unit of {second}.",
        f"The coefficient of {first} is an average over the values of {second} that were studied, "
        "and would differ in another sample of them.",
        f"ir.diagnostics.range_stability(res, {second!r}); add the term {first}:{second}.",
        (first, second),
    )
