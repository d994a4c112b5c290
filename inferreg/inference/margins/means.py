"""Adjusted means: the average prediction at chosen values of some variables."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.response_map import IDENTITY
from inferreg.errors import FormulaError, check_choice, listing, warn
from inferreg.inference.estimates import Estimates
from inferreg.inference.margins.averages import means_over_rows
from inferreg.inference.margins.balanced import Balance
from inferreg.inference.margins.census import Population, census, pooled
from inferreg.inference.margins.choices import as_list, axis, check_axes, column_names, named
from inferreg.inference.margins.contrasts import Contrasts, Kind, contrasts
from inferreg.inference.margins.inputs import Axis, Input
from inferreg.inference.margins.labelled import LabelledEstimates, Tabulator, equations
from inferreg.inference.margins.linearised import Linearised, Subject, refusal, unknown_note
from inferreg.limits import require_memory

_LOG_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Means(LabelledEstimates):
    """Adjusted means, with standard errors and intervals; `contrast` compares them.

    Attributes
    ----------
    compared
        How many of the last columns of `labels` a contrast compares, within each value of the rest.
    reference
        Which of the means that it compares is the reference.
    factors
        The columns of `labels` that hold levels of the model's factors.
    response_name, scale
        What they are means of, and whether on the scale of the "response" or the "link".
    log_base
        If they are means of a logarithm, its base.
    averaging
        Sentences that say what was averaged over.
    """

    linearised: Linearised
    compared: int
    reference: int
    factors: frozenset[Any]
    response_name: str
    scale: str
    log_base: float | None
    averaging: tuple[str, ...]

    _tested = False

    def contrast(
        self, kind: Kind = "pairwise", *, measure: str = "difference", adjust: str | None = None
    ) -> Contrasts:
        """Compare the means, later against earlier, within each group of `by` and each outcome.

        Parameters
        ----------
        kind
            "pairwise"; "reference", for each against the reference level; "consecutive"; or a
            weight for each mean, as a list, a matrix, or a dict of lists by name.
        measure
            "difference", "ratio" or "odds ratio". Ratios are tested on the log scale. For a
            response such as ``log(y)``, "ratio" compares the geometric means of y.
        adjust
            "tukey", "dunnett" (or "mvt"), "bonferroni", "sidak", "holm", "holm-sidak", "fdr_bh",
            "fdr_by" or "none". By default Tukey's for pairs, none for weights, and else Dunnett's.

        Returns
        -------
        The contrasts, whose `pvalue` and `conf_int()` are adjusted.
        """
        return contrasts(self, kind, measure, adjust)


def means(
    subject: Subject,
    variables: Any,
    by: Any,
    at: Mapping[Any, Any] | None,
    over: str,
    scale: str,
    outcomes: pd.Index | None,
    tabulate: Tabulator,
) -> Means:
    """The means at each combination of the values of `by`, `at` and `variables`, in that order."""
    check_choice("over", over, ("data", "balanced"))
    schema, by = subject.design.schema, column_names(by)
    population = pooled(census(subject, "means"))
    asked = dict(variables if isinstance(variables, Mapping) else dict.fromkeys(as_list(variables)))
    fixed = [axis(named(population, schema, k, "at"), v, "at") for k, v in (at or {}).items()]

    def axis_of(name: Any, argument: str) -> Axis:
        item, values = named(population, schema, name, argument), asked.get(name)
        if values is None and (own := [each for each in fixed if each[0].name == item.name]):
            fixed.remove(own[0])
            return own[0]
        values = _usual(subject, population, item, over) if values is None else values
        return axis(item, values, argument)

    varied = [axis_of(name, "variables") for name in asked]
    strata = [axis_of(name, "by") for name in by] if over == "balanced" else []
    strata += [each for each in fixed if len(each[1]) > 1]
    held = [(item, values[0]) for item, values in fixed if len(values) == 1]
    axes, by = [*strata, *varied], by if over == "data" else []
    every = [*axes, *((item, (value,)) for item, value in held)]
    check_axes(every, schema)
    size = np.prod([len(values) for _, values in axes], dtype=float)
    require_memory(int(4 * size * (len(subject.fit.theta) + 50)), "The means", "Set fewer values.")
    cells = list(product(*(values for _, values in axes)))

    if over == "data":
        items = [item for item, _ in axes]
        settings = [list(zip(items, cell, strict=True)) for cell in cells]
        sizes, measure = means_over_rows(subject, by, held, settings)
        averaged = population.described(by, population.size - sum(sizes.values()))
        keys, link, notes = list(sizes), IDENTITY, [f"Predictions are averaged over {averaged}."]
    else:
        balance = Balance.of(subject.design, population, every)
        keys, measure = [()], balance.means(subject.fit)
        link, notes = subject.fit.response, list(balance.notes())  # type: ignore[assignment]
    if by and not varied:
        notes.append("Each group keeps its own values of the other variables, taken as fixed.")
    if held:
        notes.append(f"Held at {equations([i.label for i, _ in held], [x for _, x in held])}.")

    # A column that both splits the rows and is set has its own values under another name.
    columns = [item.label for item, _ in axes]
    columns = [*(f"observed {name}" if name in columns else name for name in by), *columns]
    rows = [(*key, *cell) for key in keys for cell in cells]
    names = [equations(columns, row) or "Mean" for row in rows]
    compared = len(varied) or len(columns)
    if outcomes is not None:
        names, rows = names * len(outcomes), [(each, *row) for each in outcomes for row in rows]
        columns = [schema.endog_name, *columns]
    linearised = subject.linearised(measure)
    response_name = schema.endog_name + ", on the link's scale" * (scale != "response")
    linked = Estimates(names, *linearised.numbers(), title=f"Adjusted Means of {response_name}")
    if unknown := unknown_note("mean at", linked):
        warn(unknown)
    return Means(
        labels=pd.DataFrame(rows, columns=columns),
        outcomes=outcomes,
        linked=linked.noting(*notes, *subject.coefficients.covariance.notes, unknown),
        link=link,
        heading="mean",
        refusal=refusal(subject.coefficients) if linearised.refused.any() else "",
        tabulate=tabulate,
        linearised=linearised,
        compared=compared,
        reference=_reference(varied),
        factors=frozenset(item.label for item, _ in axes if item.levels),
        response_name=schema.endog_name,
        scale=scale,
        log_base=_log_base(subject),
        averaging=tuple(notes),
    )


def _log_base(subject: Subject) -> float | None:
    if subject.design.schema.formula and subject.response.additive:
        match subject.design.schema.responses[0].expression.tree:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [_]):
                return _LOG_BASES.get(name)
    return None


def _reference(axes: Sequence[Axis]) -> int:
    """Where the model's own reference level is on each axis, unless values were chosen."""
    place = 0
    for item, values in axes:
        place = place * len(values) + (item.reference if values == item.levels else 0)
    return place


def _usual(subject: Subject, population: Population, item: Input, over: str) -> Sequence[Any]:
    """The values that a variable takes when none are given."""
    if item.levels:
        return item.levels
    own = next((each for each in population.inputs if each.item.name == item.name), None)
    if own is None:
        through = listing([subject.design.schema.variables[slot].code for slot in item.slots])
        raise FormulaError(f"{item.name} acts through {through}. Name that, or give it numbers.")
    if own.binary:
        return 0, 1
    if over == "balanced":
        return [own.typical("mean")]
    subject.design.frame(f"Finding the quartiles of {item.name}, since no values are given,")
    ranked = pooled(census(subject, "means", "median")).inputs[population.inputs.index(own)]
    return list(dict.fromkeys(ranked.quartiles))
