"""Findings about groups of rows whose errors are alike."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from inferreg.covariance.groups import one_way
from inferreg.diagnostics.checks.table import FEWEST_GROUPS, Unused
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.diagnostics.fitted import slopes
from inferreg.diagnostics.refits import error_ratios
from inferreg.diagnostics.working import Working
from inferreg.errors import InferregError
from inferreg.formula.parse import quote
from inferreg.formula.values import as_labels
from inferreg.inference import reference
from inferreg.records import Array

ENOUGH_GROUPS = 15
_ALIKE, _WIDER = 0.1, 1.25
"""Groups matter from this correlation within them, or this factor in a standard error."""

_MOST_CONFIRMED, _MOST_FOLLOWED = 2, 6


class Dependence(NamedTuple):
    """A column's `size` groups, the correlation within them, and their factor in an error."""

    name: str
    codes: Array
    size: int
    correlation: float
    factor: float
    pvalue: float


def clustering(unused: Unused) -> Dependence | None:
    """The grouping, unused or among the model's own effects, that the errors most depend on.

    Residuals may share a level within groups. Or, once effects have removed that, they may still
    move with a predictor there, as in a panel whose errors persist.
    """
    working = unused.working
    candidates = dict(_candidates(unused))
    if not candidates:
        return None
    scores, level = _scores(working), LEVEL / (3 * len(candidates))
    found = []
    for name, codes in candidates.items():
        correlation, alike = _likeness(working.pearson, working.counts, codes)
        factor, wider = _inflation(working, scores, codes)
        if factor >= _WIDER:
            wider = min(wider, _persistence(working, codes))
        passed = alike if correlation >= _ALIKE else 1, wider if factor >= _WIDER else 1
        if (least := min(passed)) < level:
            size = int(codes.max()) + 1
            found.append(Dependence(name, codes, size, correlation, factor, least * LEVEL / level))
    return max(found, key=_weight, default=None)


def _weight(each: Dependence) -> tuple[bool, float]:
    return each.size >= ENOUGH_GROUPS, max(each.factor, 1) + 3 * max(each.correlation, 0)


def _candidates(unused: Unused) -> Iterator[tuple[str, Array]]:
    """Each grouping worth testing, with its codes on all the rows."""
    working, rows = unused.working, unused.rows
    counts = None if working.counts is None else working.counts[rows]
    chances = {}
    for column in unused.columns:
        if column.codes is not None and column.codes.max() + 1 >= FEWEST_GROUPS:
            chance = _likeness(working.pearson[rows], counts, column.codes)[1]
            if chance < 0.01 and not unused.restates(column):
                chances[column.name] = chance
    names = sorted(chances, key=chances.__getitem__)[: None if unused.whole else _MOST_CONFIRMED]
    schema = working.design.schema
    dummies = (each for each in schema.variables if len(each.levels or ()) >= ENOUGH_GROUPS)
    names += [each.columns[0] for each in dummies if len(each.columns) == 1]
    names += [*schema.panel[:-1], *(":".join(term) for term in schema.absorbed)]
    specs: dict[str, Any] = {name: name for name in names}
    index = working.design.index
    if index.nlevels > 1:
        levels = (name for name in index.names if isinstance(name, str))
        specs = {name: index.get_level_values(name).to_numpy() for name in levels} | specs
    for name, spec in specs.items():
        # A group may be missing, and an absorbed term may be an expression.
        with suppress(InferregError):
            grouped, key, _ = one_way(working.design, spec, "diagnose")
            codes = grouped.collect("diagnose").extras[key]
            sizes = np.bincount(codes)
            if (
                FEWEST_GROUPS <= len(sizes) <= working.fit.nobs / 1.5
                and 2 * sizes.max() < working.n
            ):
                yield name, codes


def _likeness(residuals: Array, counts: Array | None, codes: Array) -> tuple[float, float]:
    """The intraclass correlation, and its p-value by a one-way analysis of variance."""
    weighted = residuals if counts is None else residuals * counts
    sizes, sums = np.bincount(codes, counts), np.bincount(codes, weighted)
    n, df = sizes.sum(), len(sizes) - 1
    explained = sums @ (sums / sizes)
    within = np.einsum("i,i", weighted, residuals) - explained
    if n - df - 1 < FEWEST_GROUPS or within <= 0:
        return 0.0, 1.0
    ratio = (explained - sums.sum() ** 2 / n) / df / (within / (n - df - 1))
    typical = (n - sizes @ sizes / n) / df
    return float((ratio - 1) / (ratio - 1 + typical)), float(
        reference.f_tail(ratio, df, n - df - 1)
    )


def _persistence(working: Working, codes: Array) -> float:
    """The p-value of a positive correlation between successive residuals of one group."""
    design, steps = working.design, np.diff(working.data.y)
    times = [as_labels(design.per_row(name, "time")).codes for name in design.schema.panel[-1:]]
    if working.counts is not None or not (times or steps.min() < 0 < steps.max()):
        return 1.0
    order, sizes = np.lexsort([*times, codes]), np.bincount(codes)
    residuals = (working.pearson - (np.bincount(codes, working.pearson) / sizes)[codes])[order]
    products = (residuals[1:] * residuals[:-1])[np.diff(codes[order]) == 0]
    # Centring opposes a group's residuals, by this much in a random order.
    expected = -np.sum(np.bincount(codes[order], residuals**2) / sizes)
    z = (products.sum() - expected) / max(np.sqrt(np.einsum("i,i", products, products)), 1e-300)
    return float(reference.two_sided(np.maximum(z, 0), np.inf)) / 2


def _scores(working: Working) -> Array:
    """What one copy of each row adds to each of the first few slopes: slopes × n."""
    free = np.flatnonzero(slopes(working.result) & ~working.fit.aliased).tolist()
    names = working.result.names
    followed = sorted(free, key=lambda j: "[" in str(names[j]))[:_MOST_FOLLOWED] or [0]
    if not working.fit.rank:
        return np.zeros((0, working.n))
    scores = working.along(working.root @ working.root[followed].T).T
    scores *= working.residuals * working.precision
    return scores


def _inflation(working: Working, scores: Array, codes: Array) -> tuple[float, float]:
    """The largest ratio of a clustered standard error to HC2's, and the least p-value of any.

    Its square is taken as a scaled χ², with the variance that random signs would give it.
    """
    counts = 1.0 if working.counts is None else working.counts
    scale = counts / np.maximum(1 - working.leverage, 1e-8)
    factor, chance = 0.0, 1.0
    for score in scores:
        squares = score * score * scale
        sums, own = np.bincount(codes, score * counts), np.bincount(codes, squares)
        pairs = own @ own - np.einsum("i,i", squares, squares / counts)
        if pairs > 1e-12 * (own @ own):
            ratio, df = sums @ sums / own.sum(), own.sum() ** 2 / (own @ own)
            # A few heavy groups skew the ratio as a χ² on `df` is skewed, whatever its variance.
            excess = (ratio - 1) * np.sqrt(own @ own / pairs)
            tail = reference.chi2_tail(max(1 + excess, 0) * df, df)
            factor, chance = max(factor, ratio**0.5), min(chance, len(scores) * float(tail))
    return factor, chance


def dependent(working: Working, grouping: Dependence) -> Finding:
    """The finding for `clustering`."""
    name, codes, size, correlation, _, chance = grouping
    evidence = f"Within the {size:,} groups of {name}, the residuals " + (
        f"have a correlation of {correlation:.2f}" if correlation > 0.005 else "move together"
    )
    meaning, factor = "The rows are not independent, as the tests assume.", 1.0
    if ratios := error_ratios(working.result, cluster=codes):
        column = max(ratios, key=ratios.__getitem__)
        factor = ratios[column]
        meaning += (
            f" Clustered, the standard error of {column} is {factor:.2f} times that reported."
        )
    remedy, grade = f"Refit with fit(cluster={name!r})", severity(factor, 1.1, 1.5)
    # What is left within groups that have their own effects is persistence over time.
    kind = "clustering" if correlation > 0 else "autocorrelation"
    if kind == "clustering" and size < ENOUGH_GROUPS:
        remedy = (
            f"With so few groups, add C({quote(name)}) to the formula; or fit(cluster={name!r})"
        )
        grade = severity(factor, 1.1, np.inf)
    elif kind == "clustering" and working.linear:
        remedy += f", or fit ir.mixedlm with the term (1 | {quote(name)})"
    index = working.design.index
    if name in index.names and name not in working.design.source.names:
        remedy += f"; first make {name} a column, with reset_index()"
    return Finding(
        kind,
        "serious" if correlation >= 0.5 else grade,
        f"{kind.capitalize()}: the errors of rows with the same {name} are correlated",
        f"{evidence} ({p_text(chance)}).",
        meaning,
        f"{remedy}.",
        (name,),
    )
