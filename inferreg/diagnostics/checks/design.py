"""Findings about the predictors: collinearity, and signs that depend on what is held fixed."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np

from inferreg.core.factorise import invert_upper
from inferreg.diagnostics.collinear import Geometry, geometry, inflation, unit_triangle
from inferreg.diagnostics.findings import Finding, in_words, severity
from inferreg.diagnostics.working import Working, standardised
from inferreg.records import Array
from inferreg.report import significant

_HIGH_VIF, _EXTREME_VIF = 10, 100
_PRECISE = 10
"""The t statistic from which a coefficient is known well enough whatever its VIF."""

_MOST_DEPENDENCIES = 3
_MOST_SEARCHED_COLUMNS = 24
_CLEAR = 2.6
"""The t statistic from which a coefficient's sign is taken as known."""


def collinear(result: Any) -> Iterator[Finding | str]:
    """Exact dependencies, and variables that the others nearly determine."""
    shape, names = geometry(result, "diagnose"), result.schema.coding.names
    if shape.tied.any():
        tied = tuple(str(names[j]) for j in np.flatnonzero(shape.tied))
        yield Finding(
            "collinearity",
            "serious",
            f"Exact collinearity: the effects of {in_words(tied)} are not identified",
            f"{in_words(result.aliased or tied)} adds nothing to the other terms, and has no "
            "coefficient.",
            "The remaining coefficients include the effect of what was left out, so they are not "
            "separate effects. Predictions are not affected.",
            "Remove the term that you do not mean to interpret; ir.diagnostics.collinearity(res) "
            "names the columns.",
            tied,
        )
    groups = _columns_by_variable(result, shape)
    factors = _per_column(shape, groups)
    if derived := _derived(result, {k: groups[k] for k in factors if factors[k] >= _HIGH_VIF}):
        groups = {name: columns for name, columns in groups.items() if name not in derived}
        factors = _per_column(shape, groups)
    for involved in islice(_dependencies(shape, groups, factors), _MOST_DEPENDENCIES):
        worst, columns = factors[involved[0]], [j for name in involved for j in groups[name]]
        evidence = (
            f"The other predictors explain {1 - 1 / worst:.{1 + int(np.log10(worst) - 1)}%} of "
            f"{involved[0]} (VIF {worst:,.0f})."
        )
        weakest = 0.0
        if result.fit.single_index:
            weakest = np.abs(result.coefficients.estimates.tvalue[columns]).min()
        if worst < _EXTREME_VIF and weakest >= _PRECISE:
            yield f"{evidence} There are enough rows to estimate its effect well even so."
            continue
        yield Finding(
            "collinearity",
            "minor" if weakest >= _PRECISE else severity(worst, _HIGH_VIF, _EXTREME_VIF),
            f"Collinearity: the data can hardly separate {in_words(involved)}",
            evidence,
            f"Its interval is {worst**0.5:,.1f} times as wide as it would be otherwise, and small "
            "changes in the data can move these coefficients far. Their joint effect and the "
            "predictions are not harmed.",
            "ir.diagnostics.collinearity(res); test them together with res.f_test; then combine "
            "them, keep one, or use ir.ridge.",
            tuple(involved),
        )


def _columns_by_variable(result: Any, shape: Geometry) -> dict[str, list[int]]:
    """The design's columns, with all that are made from one variable together.

    A product is left out if any of its variables is also there alone. The collinearity of x with
    x² or x:z comes from the coding, and no conclusion depends on it.
    """
    schema, free = result.schema, set(shape.free.tolist())
    sources = {
        each.code: (each.code,) if each.expression.lagged else each.columns
        for each in schema.variables
    }
    found: dict[frozenset[Any], tuple[str, list[int]]] = {}
    for term in schema.coding.terms:
        if columns := [j for j in range(term.start, term.stop) if j in free]:
            key = frozenset(name for code in term.factors for name in sources.get(code, (code,)))
            found.setdefault(key, (term.name, []))[1].extend(columns)
    alone = {name for key in found if len(key) == 1 for name in key}
    return dict(value for key, value in found.items() if len(key) == 1 or not key & alone)


def _per_column(shape: Geometry, groups: dict[str, list[int]]) -> dict[str, float]:
    """Generalised VIFs on the scale of one column's."""
    factors = inflation(shape.vectors, groups)
    return {name: factor ** (1 / len(groups[name])) for name, factor in factors.items()}


def _derived(result: Any, suspects: dict[str, list[int]]) -> set[str]:
    """Columns that the user computed as a power of another, or as a product of two."""
    single = {name: columns[0] for name, columns in suspects.items() if len(columns) == 1}
    single = dict(islice(single.items(), _MOST_SEARCHED_COLUMNS))
    if not single:
        return set()
    sample = result.design.rows.sample(200).raw()
    parents = list(dict.fromkeys([*single.values(), *range(sample.shape[1])]))
    parents, derived = parents[:_MOST_SEARCHED_COLUMNS], set()
    products = {(a, b): sample[:, a] * sample[:, b] for a, b in combinations(parents, 2)}
    for name, j in reversed(single.items()):
        parents.remove(j)
        column = standardised(sample[:, j])
        if any(_is_power(column, sample[:, k]) for k in parents) or any(
            j not in pair and np.allclose(values, sample[:, j], rtol=1e-6, atol=0)
            for pair, values in products.items()
        ):
            derived.add(name)
        else:
            parents.append(j)
    return derived


def _is_power(column: Array, base: Array) -> bool:
    """Whether a standardised column is exactly a polynomial in another, and not a line."""
    if len(np.unique(base)) < 6:
        return False
    powers = np.vander(standardised(base), 5, increasing=True)
    line, curve = (
        np.abs(column - part @ np.linalg.lstsq(part, column)[0]).max()
        for part in (powers[:, :2], powers)
    )
    return bool(curve < 1e-4 * line and line > 1e-9)


def _dependencies(
    shape: Geometry, groups: dict[str, list[int]], factors: dict[str, float]
) -> Iterator[list[str]]:
    """For each high VIF not yet accounted for, worst first: it and what explains it most."""
    waiting = sorted((k for k in factors if factors[k] >= _HIGH_VIF), key=lambda k: -factors[k])
    if not waiting:
        return
    owners = np.array([name for name, columns in groups.items() for _ in columns], dtype=object)
    inverse = invert_upper(unit_triangle(shape.vectors[:, np.concatenate(list(groups.values()))]))
    named: set[str] = set()
    while waiting:
        name = waiting[0]
        # A column of the inverse correlations holds that column's regression on the others.
        parts = np.linalg.norm(inverse @ inverse[owners == name].T, axis=1) * (owners != name)
        order = np.argsort(-parts)[: np.count_nonzero(parts >= 0.25 * parts.max())]
        involved = list(dict.fromkeys([name, *owners[order]]))
        waiting = [each for each in waiting if each not in involved]
        # A variable that only joins a dependency already reported is not a new one.
        if not named.issuperset(involved[1:]):
            yield involved
        named.update(involved)


def reversed_by_controls(working: Working) -> Iterator[str]:
    """Remark on the clearest coefficient whose sign is the opposite of the predictor's alone."""
    result, fit = working.result, working.fit
    if fit.within_tss == 0:
        return
    shape = geometry(result, "diagnose")
    groups = _columns_by_variable(result, shape)
    if len(groups) < 2 or sum(map(len, groups.values())) < len(shape.free) or shape.tied.any():
        return
    columns = np.array([own[0] for own in groups.values() if len(own) == 1], dtype=np.intp)
    fitted, vectors = shape.vectors @ fit.centred, shape.vectors[:, columns]
    squares = np.einsum("ij,ij->j", vectors, vectors)
    alone, own = fitted @ vectors / squares, fit.params[columns]
    clarity = np.abs(alone) * np.sqrt(squares * fit.nobs / (fitted @ fitted + fit.rss))
    if fit.rss:
        clarity = np.minimum(clarity, np.abs(result.coefficients.estimates.tvalue[columns]))
    clarity = np.where(alone * own < 0, np.nan_to_num(clarity), 0)
    if clarity.max(initial=0) >= _CLEAR:
        i = int(np.argmax(clarity))
        parts = (vectors[:, i] @ shape.vectors) * fit.centred * np.sign(alone[i])
        cause = max(groups, key=lambda name: parts[groups[name]].sum())
        name = result.names[columns[i]]
        yield (
            f"The coefficient of {name} is {significant(own[i], 3)} here but "
            f"{significant(alone[i], 3)} by itself: its sign reverses, chiefly because {cause} is "
            "held fixed. Each answers a different question. See "
            f"ir.diagnostics.specification_sensitivity(res, {name!r}, [{cause!r}])."
        )
