"""Differences between every two levels of a factor."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.errors import DataError, FormulaError, InferregError, NoRows, listing
from inferreg.formula.coding import CodedTerm
from inferreg.formula.variable import Variable
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.frames import ReportFrame
from inferreg.inference.hypotheses.multiplicity import METHODS, Family, adjustment
from inferreg.inference.margins.balanced import Balance
from inferreg.inference.margins.census import census, pooled
from inferreg.inference.margins.contrasts import compare, level_pairs
from inferreg.inference.margins.inputs import is_factor_of
from inferreg.inference.margins.linearised import Linearised, Measure, Subject
from inferreg.records import Array

_NAMES = METHODS | {"tukey": "Tukey", "mvt": "multivariate t"}


class Pairwise(ReportFrame):
    """A row for each pair of levels, with a p-value and a decision for each adjustment."""

    @property
    def result_frame(self) -> pd.DataFrame:
        """The same numbers as a plain frame."""
        return pd.DataFrame(self)

    def summary_frame(self) -> pd.DataFrame:
        """The same numbers as a plain frame."""
        return self.result_frame


def pairwise(
    coefficients: Coefficients,
    schema: Schema,
    name: str,
    method: str | Sequence[str],
    alpha: float,
    labels: Sequence[Any] | None,
    balanced: Callable[[], Mapping[str, Array]],
) -> Pairwise:
    """Each later level less each earlier one, on the link's scale. `balanced` gives `level_rows`."""
    methods = [method] if isinstance(method, str) else list(method)
    keys = [adjustment(each, "method", _NAMES) for each in methods]
    (term, factor), fit = _factor(schema, name), coefficients.fit
    levels = factor.levels or ()
    if labels is not None and len(labels) != len(levels):
        raise InferregError(f"factor_labels needs a label for each of {listing(levels, 10)}.")
    if len(fit.predictors) > 1:
        raise InferregError(
            "t_test_pairwise needs one linear predictor. Use means(...).contrast()."
        )
    rows, notes = _main_effect(schema, term, len(levels)), []
    if _interacts(schema, term, factor):
        where = "at zero or at their reference levels, since the file holds no means"
        with suppress(NoRows):
            if term.name not in (known := balanced()):
                raise FormulaError(f"{term.name} has no balanced means. Use means(...).contrast().")
            rows, where = known[term.name], "at their means, with equal weight on levels"
        notes.append(f"{term.name} is in an interaction: the other variables are {where}.")
    matrix, columns = np.zeros((len(levels), len(fit.theta))), np.arange(rows.shape[1])
    matrix[:, fit.predictors[0].positions(columns)] = rows[:, fit.predictors[0].used(columns)]
    gradient = fit.coordinates.contrasts(matrix)
    measure = Measure(coefficients.combine(matrix)[0], gradient, gradient[:, :0], gradient)
    earlier, later, weights = level_pairs("pairwise", len(levels))
    levels = levels if labels is None else tuple(labels)
    names = [f"{levels[j]}-{levels[i]}" for i, j in zip(earlier, later, strict=True)]
    means = Linearised.of(coefficients, measure)
    tests = Estimates(names, *compare(means, weights)[0])

    frame = tests.summary_frame(alpha)
    if np.ndim(tests.df_denom):
        frame["df"] = tests.df_denom
    for each, key in zip(methods, keys, strict=True):
        family = Family(key, tests.tvalue, tests.df_denom, partial(means.factor_of, weights))
        if key not in METHODS:
            margins = family.critical(alpha) * tests.sd
            frame[f"lower-{each}"] = tests.effect - margins
            frame[f"upper-{each}"] = tests.effect + margins
        frame[f"pvalue-{each}"] = pvalues = family.pvalues()
        frame[f"reject-{each}"] = pvalues <= alpha
        notes.append(f"Columns ending in -{each} have the {_NAMES[key]} adjustment.")
    if np.isnan(tests.effect).any():
        notes.append("Blank differences are not estimable, because of aliased columns.")
    notes += coefficients.covariance.notes
    return Pairwise.of(frame, f"Pairwise Contrasts of {term.name}", notes)


def level_rows(subject: Subject, schema: Schema) -> dict[str, Array]:
    """For each factor in an interaction, each level's balanced row less the first level's."""
    factors = {name: each for name, each in _factors(schema).items() if _interacts(schema, *each)}
    found = {}
    for each in (population := pooled(census(subject, "means"))).inputs if factors else ():
        if each.item.name in factors:
            with suppress(FormulaError, DataError):
                axis = each.input, each.input.levels or ()
                base, change = Balance.of(subject.design, population, [axis]).rows()
                rows = base.whole.matrix() + change[:, :-1]
                found[each.item.name] = rows - rows[0]
    return found


def _factors(schema: Schema) -> dict[str, tuple[CodedTerm, Variable]]:
    """The factors that are terms by themselves."""
    factors = {v.code: v for v in schema.variables if v.levels is not None and len(v.levels) > 1}
    return {t.name: (t, factors[t.name]) for t in schema.coding.terms if t.name in factors}


def _factor(schema: Schema, name: str) -> tuple[CodedTerm, Variable]:
    terms = _factors(schema)
    matches = [code for code in terms if "".join(code.split()) == "".join(name.split())]
    matches = matches or [code for code in terms if terms[code][1].columns == (name,)]
    if len(matches) != 1:
        known = f"They are {listing(terms)}." if terms else "It has none: add one as 'C(group)'."
        raise FormulaError(f"{name!r} is not one of the model's categorical terms. {known}")
    return terms[matches[0]]


def _interacts(schema: Schema, term: CodedTerm, factor: Variable) -> bool:
    """Whether another term has the factor, or another variable of the column that it is."""
    codes = {factor.code}
    if is_factor_of(factor, factor.columns[0] if factor.columns else None):
        codes |= {each.code for each in schema.variables if factor.columns[0] in each.columns}
    return any(other is not term and codes & {*other.factors} for other in schema.coding.terms)


def _main_effect(schema: Schema, term: CodedTerm, size: int) -> Array:
    """For each level, a row of the design that has only the factor's own term."""
    piece = next(p for p in schema.coding.pieces if p.width and p.start == term.start)
    assert piece.contrasts[0] is not None
    rows = np.zeros((size, len(schema.shift)))
    rows[:, term.start : term.stop] = piece.contrasts[0].expand(np.arange(size)).T
    return rows
