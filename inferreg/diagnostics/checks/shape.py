"""Findings about the shape of the mean: curves, and effects that change over a range."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np

from inferreg.diagnostics.collinear import geometry
from inferreg.diagnostics.columns import factors
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.diagnostics.fitted import is_plain
from inferreg.diagnostics.ranges import equal_cuts
from inferreg.diagnostics.working import AddedColumns, Span, Working
from inferreg.errors import FitError
from inferreg.formula.values import Labels
from inferreg.records import Array
from inferreg.report import significant

_SHARE = 0.01
"""A term matters if it would explain this share of the residual variance..."""

_OF_SIGNAL, _LEAST_SHARE = 0.04, 4e-4
"""...or this share of what the model explains, unless that is next to nothing."""

_MOST_PAIRED, _WIDEST_PRODUCT = 6, 9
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


def hinges(variables: list[Bend], rows: Span) -> Array:
    """Two columns for each variable, that let its slope change at the ends of its middle third.

    Unlike powers, they are not dominated by a few extreme rows.
    """
    out = np.empty((2 * len(variables), len(variables[0].values[rows])))
    for i, (_, values, low, high) in enumerate(variables):
        np.subtract(low, values[rows], out=out[2 * i])
        np.subtract(values[rows], high, out=out[2 * i + 1])
    return np.maximum(out, 0, out=out)


class _Factor(NamedTuple):
    name: str
    labels: Labels


_Pair = tuple[Bend | _Factor, ...]


def _columns(variable: Bend | _Factor, rows: Span) -> Array:
    if isinstance(variable, Bend):
        return (variable.values[rows] - variable.low)[None]
    return variable.labels.codes[rows] == np.arange(1, len(variable.labels.levels))[:, None]


def _width(pair: _Pair) -> int:
    return math.prod(len(_columns(each, slice(1))) for each in pair)


def _products(pairs: Sequence[_Pair], rows: Span) -> Array:
    """The products of the columns of each pair. All pairs have the same `_width`."""
    variables = {each.name: each for pair in pairs for each in pair}
    own = {name: _columns(each, rows) for name, each in variables.items()}
    n = own[pairs[0][0].name].shape[1]
    out = np.empty((len(pairs), _width(pairs[0]), n))
    for part, (a, b) in zip(out, pairs, strict=True):
        np.multiply(own[a.name][:, None], own[b.name], out=part.reshape(len(own[a.name]), -1, n))
    return out.reshape(-1, n)


class _Candidate(NamedTuple):
    variables: tuple[Any, ...]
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
    pairs = _pairs(working, variables)
    screens: list[tuple[Sequence[_Pair], AddedColumns, int, int]] = [
        (curves, partial(hinges, variables + fitted), 2, len(curves))
    ]
    for width, group in groupby(sorted(pairs, key=_width), _width):
        alike = list(group)
        screens.append((alike, partial(_products, alike), width, len(pairs)))
    least, candidates = _least_share(working), []
    for sets, columns, width, tests in screens:
        if not sets:
            continue
        for each, gain, df, *rest in zip(
            sets, *working.gains(working.as_seen(columns), width), strict=True
        ):
            if 0 < df < working.fit.df_resid and gain >= least * working.rss:
                share = gain / working.rss
                # A curve along sorted rows accounts for its share of their correlation.
                left = max(correlation - share, 0) / max(1 - share, 1e-12)
                test = working.classical(gain, df)
                test = replace(test, statistic=test.statistic * (1 - left) / (1 + left))
                adjusted = test.pvalue * tests
                if adjusted < LEVEL:
                    candidates.append(_Candidate(each, share, adjusted, *rest))
    # A bend in the fitted values has to be clearly the best account to be preferred to a variable.
    candidates.sort(key=lambda each: -each.share * (1 if each.variables[0].name else 0.6))
    best = 0.0
    for candidate in candidates[:_MOST_CONFIRMED]:
        if best and (candidate.share < best / 2 or not candidate.variables[0].name):
            continue
        if len(candidate.variables) == 1:
            columns, tests = partial(hinges, list(candidate.variables)), len(curves)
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


def _pairs(working: Working, variables: list[Bend]) -> list[_Pair]:
    """Each pair of the strongest predictors, with a number before a factor."""
    statistics = np.abs(np.nan_to_num(working.result.coefficients.estimates.tvalue))
    strength = dict(zip(map(str, working.result.names), statistics, strict=True))
    for term in working.result.schema.coding.terms:
        strength.setdefault(term.name, statistics[term.start : term.stop].max(initial=0))
    labelled = [
        _Factor(name, labels)
        for name, labels in factors(working.result, working.data).items()
        if 1 < len(labels.levels) <= _WIDEST_PRODUCT + 1
    ]
    every: list[Bend | _Factor] = [*variables, *labelled]
    strongest = sorted(every, key=lambda each: -strength.get(each.name, np.inf))[:_MOST_PAIRED]
    strongest.sort(key=lambda each: isinstance(each, _Factor))
    return [pair for pair in combinations(strongest, 2) if _width(pair) <= _WIDEST_PRODUCT]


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
    one, other = candidate.variables
    first, second = one.name, other.name
    evidence = f"Their product {_share_text(candidate)}."
    if isinstance(other, Bend):
        change = significant(candidate.coefficients[0], 3)
        evidence += f" The slope of {first} changes by {change} for each unit of {second}."
    elif isinstance(one, Bend) and (j := _own_column(working, first)) is not None:
        slopes = working.fit.params[j] + candidate.changes[j] + np.append(0, candidate.coefficients)
        ends = (
            f"{significant(slopes[i], 3)} for {other.labels.levels[i]}"
            for i in (np.argmin(slopes), np.argmax(slopes))
        )
        # For any other fit, these would be only the first step towards the slopes.
        evidence += f" The slope of {first} is {' and '.join(ends)}." * working.linear
    look = (
        f"ir.diagnostics.range_stability(res, {second!r}); add"
        if isinstance(other, Bend)
        else "Add"
    )
    return Finding(
        "interaction",
        severity(candidate.share, 0, 0.1),
        f"Interaction: the effect of {first} depends on {second}",
        evidence,
        f"The coefficient of {first} is an average over the values of {second} that were studied, "
        "and would differ in another sample of them.",
        f"{look} the term {first}:{second}.",
        (first, second),
    )
