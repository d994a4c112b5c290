"""Differences between every two levels of a factor."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.errors import FormulaError, InferregError, check_choice, listing
from inferreg.formula.coding import CodedTerm
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.frames import ReportFrame
from inferreg.inference.hypotheses.multiplicity import (
    ALIASES,
    METHODS,
    adjusted,
    range_critical,
    range_tail,
)
from inferreg.limits import require_memory
from inferreg.progress import progress
from inferreg.records import Array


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
) -> Pairwise:
    """Each later level less each earlier one. A difference that is not estimable is NaN."""
    methods = [method] if isinstance(method, str) else list(method)
    for each in methods:
        check_choice("method", each.lower(), [*METHODS, "tukey", *ALIASES])
    term, levels, coded = _factor(schema, name)
    if labels is not None and len(labels) != len(levels):
        raise InferregError(f"factor_labels needs a label for each of {listing(levels, 10)}.")
    levels, fit = levels if labels is None else labels, coefficients.fit
    if len(fit.predictors) > 1:
        raise InferregError("Pairwise contrasts need one linear predictor. Use t_test.")
    require_memory(len(levels) ** 2 * len(fit.theta) * 3, "Every pair of levels", "Use t_test.")
    earlier, later = np.triu_indices(len(levels), 1)
    matrix = np.zeros((len(later), len(fit.theta)))
    matrix[:, fit.predictors[0].positions(np.arange(term.start, term.stop))] = (
        coded[later] - coded[earlier]
    )
    names = [f"{second}-{first}" for first, second in combinations(levels, 2)]
    tests = coefficients.linear(matrix, names)
    unknown = ~fit.estimable(fit.coordinates.contrasts(matrix))
    tests.effect[unknown] = tests.sd[unknown] = np.nan

    frame, notes = tests.summary_frame(alpha), []
    if np.ndim(tests.df_denom):
        frame["df"] = tests.df_denom
    for each in methods:
        key = ALIASES.get(each.lower(), each.lower())
        if key == "tukey":
            pvalues, margins = _tukey(tests, len(levels), alpha)
            frame[f"lower-{each}"] = tests.effect - margins
            frame[f"upper-{each}"] = tests.effect + margins
        else:
            pvalues = adjusted(tests.pvalues, key)
        frame[f"pvalue-{each}"], frame[f"reject-{each}"] = pvalues, pvalues <= alpha
        notes.append(f"Columns ending in -{each} have the {METHODS.get(key, 'Tukey')} adjustment.")
    if unknown.any():
        notes.append("Blank differences are not estimable, because of aliased columns.")
    if any(other is not term and term.name in other.factors for other in schema.coding.terms):
        notes.append(
            f"{term.name} is in an interaction: these differences hold where the other factors "
            "are at zero or at their reference levels."
        )
    notes += coefficients.covariance.notes
    return Pairwise.of(frame, f"Pairwise Contrasts of {term.name}", notes)


def _factor(schema: Schema, name: str) -> tuple[CodedTerm, Sequence[Any], Array]:
    """A factor's term, its levels, and a row of the term's columns for each level."""
    factors = {v.code: v for v in schema.variables if v.levels is not None and len(v.levels) > 1}
    terms = {term.name: term for term in schema.coding.terms if term.name in factors}
    matches = [code for code in terms if "".join(code.split()) == "".join(name.split())]
    matches = matches or [code for code in terms if factors[code].columns == (name,)]
    if len(matches) != 1:
        known = f"They are {listing(terms)}." if terms else "It has none: add one as 'C(group)'."
        raise FormulaError(f"{name!r} is not one of the model's categorical terms. {known}")
    term, levels = terms[matches[0]], factors[matches[0]].levels or ()
    piece = next(p for p in schema.coding.pieces if p.width and p.start == term.start)
    assert piece.contrasts[0] is not None
    return term, levels, piece.contrasts[0].expand(np.arange(len(levels))).T.astype(float)


def _tukey(tests: Estimates, means: int, alpha: float) -> tuple[Array, Array]:
    """Tukey and Kramer's p-values, and the half-widths of their simultaneous intervals."""
    dfs = np.broadcast_to(tests.df_denom, tests.sd.shape).tolist()
    ranges = zip(np.abs(tests.tvalue) * math.sqrt(2), progress(dfs, "Tukey"), strict=True)
    pvalues = np.array([range_tail(q, means, df) for q, df in ranges])
    critical = cache(range_critical)
    return pvalues, np.array([critical(alpha, means, df) for df in dfs]) * tests.sd / math.sqrt(2)
