"""Marginal effects: how the prediction changes with each of the user's variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import FitError, FormulaError, InferregError, check_choice, listing, warn
from inferreg.inference.estimates import TIDY_COLUMNS, Estimates
from inferreg.inference.margins.census import Census, Population, census, pooled, row_weights
from inferreg.inference.margins.choices import (
    as_list,
    axis,
    check_not_absorbed,
    column_names,
    is_absorbed,
    named,
)
from inferreg.inference.margins.groups import Key, by_group
from inferreg.inference.margins.inputs import Axis, Input, Setting
from inferreg.inference.margins.labelled import Tabulator, columns_by_outcome, equations
from inferreg.inference.margins.linearised import Measure, Subject, cancelled, refusal, unknown_note
from inferreg.inference.margins.scenario import Part, Scenario
from inferreg.inference.margins.surface import Probe, Surface, basis_and_predictor
from inferreg.progress import progress
from inferreg.records import Array

Step = Literal["slope", "count", "rise"] | tuple[Any, ...]
"""An input is differentiated, moved by one both ways or only up, or set to a base and then to
other values."""

Measures = tuple[tuple[Array, Array], ...]
"""For each of an input's probes, a value for each outcome and its gradient in θ."""

_METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
_JOB = "get_margeff"
_PLACES = {
    "overall": "averaged over {}",
    "mean": "at the variables' means over {}",
    "median": "at the variables' medians over {}",
    "zero": "with the variables at zero",
    "all": "for each row",
}
_NO_VARIABLE = "The model has no variable that could have an effect. Add a predictor."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalEffects(Estimates):
    """Marginal effects with their tests. For several classes, arrays have a column for each."""

    heading: str
    labels: Sequence[tuple[Any, ...]]
    levels: Sequence[Any]
    outcomes: int
    cov_factor: Array
    tabulate: Tabulator

    @property
    def index(self) -> pd.Index:
        """The labels of the effects: any class, values of `atexog` and group, and the variable."""
        if len(self.levels) == 1:
            return pd.Index(self.names)
        return pd.MultiIndex.from_tuples(self.labels, names=self.levels)

    def _shaped(self, values: Array) -> Array:
        return values if self.outcomes == 1 else values.reshape(self.outcomes, -1).T

    @property
    def margeff(self) -> Array:
        """The effects."""
        return self._shaped(self.effect)

    @property
    def margeff_se(self) -> Array:
        """Their standard errors."""
        return self._shaped(self.sd)

    @property
    def tvalues(self) -> Array:
        """Each effect over its standard error."""
        return self._shaped(self.tvalue)

    @property
    def margeff_cov(self) -> Array:
        """Their covariance, in the order of `summary_frame`."""
        return self.cov_factor @ self.cov_factor.T

    def header(self, alpha: float) -> list[str]:
        return [self.heading, *super().header(alpha)[1:]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each variable, or each class and variable, under statsmodels' headings.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The table.
        """
        letter = "t" if self.use_t else "z"
        columns = [self.heading, "Std. Err.", letter, f"Pr(>|{letter}|)"]
        columns += ["Conf. Int. Low", "Cont. Int. Hi."]
        return pd.DataFrame(self.numbers(alpha), self.index, columns)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects as a frame, under the headings of a result's `tidy`.

        Parameters
        ----------
        alpha
            One less the intervals' level.

        Returns
        -------
        A row for each effect. Any `outcome`, group and value of `atexog` come before its `term`.
        """
        first = int(self.outcomes > 1)
        columns = [*["outcome"] * first, *self.levels[first:-1], "term"]
        numbers = pd.DataFrame(self.numbers(alpha), columns=TIDY_COLUMNS)
        return pd.concat([pd.DataFrame(self.labels, columns=columns), numbers], axis=1)

    def _table_columns(self, alpha: float) -> Iterator[Any]:
        tidy = pd.DataFrame(self.numbers(alpha), columns=TIDY_COLUMNS)
        first = int(self.outcomes > 1)
        tidy.insert(0, "term", _names([each[first:] for each in self.labels], self.levels[first:]))
        outcomes = self.index.unique(0) if first else None
        return columns_by_outcome(self.tabulate, tidy, self.heading, outcomes)


@dataclass(frozen=True, eq=False)
class RowEffects:
    """Each row's own effects: `margeff` is by row and variable, and then by class."""

    names: list[Any]
    margeff: Array


def marginal_effects(
    subject: Subject,
    at: str,
    method: str,
    atexog: Mapping[Any, Any] | None,
    dummy: bool,
    count: bool,
    variables: Any,
    by: Any,
    tabulate: Tabulator,
) -> MarginalEffects | RowEffects:
    """The derivative of the prediction in each number, and its change with each level of a factor."""
    check_choice("at", at, _PLACES)
    check_choice("method", method, _METHODS)
    design, schema, by = subject.design, subject.design.schema, column_names(by)
    if at in ("all", "median"):
        design.frame(f"{_JOB}(at={at!r})")
    groups = census(subject, _JOB, at, count, by)
    population = pooled(groups)
    axes = _axes(population, schema, atexog or {})
    check_not_absorbed([item for item, _ in axes], schema)
    varied = [j for j, (_, values) in enumerate(axes) if len(values) > 1]
    if at == "all" and (by or varied):
        raise InferregError(
            "at='all' gives each row one effect. Leave out by= and lists of values."
        )
    given = {item.name for item, _ in axes}
    steps = [
        (
            each.input,
            _step(each, dummy, count, each.item.name in given or at not in ("overall", "all")),
        )
        for each in _chosen(population, schema, variables)
    ]
    found: dict[tuple[Any, ...], tuple[Array, Array]] = {}
    by_rows = at in ("overall", "all") or not subject.fit.response.blends
    way = partial(_Plan.over_rows, by_row=at == "all") if by_rows else _Plan.sums
    for cell in product(*(values for _, values in axes)):
        fixed = {item.name: value for (item, _), value in zip(axes, cell, strict=True)}
        plans = {
            key: _Plan(
                subject.fit, schema, steps, _setting(own, population, at, fixed), method, own.weight
            )
            for key, own in groups.items()
        }
        for key, measured in by_group(design, by, partial(_by_plan, plans, way), _JOB).items():
            measured = measured if by_rows else plans[key].at_average(*measured)
            for (item, _), own in zip(steps, measured, strict=True):
                for name, value, gradient in _effects(item, own):
                    found[*(cell[j] for j in varied), *key, name] = value, gradient
    if not isinstance(subject.kept, slice):
        used = {label[-1] for label, (value, _) in found.items() if value.any()}
        found = {label: each for label, each in found.items() if label[-1] in used}
    if not found:
        raise FitError(_NO_VARIABLE)
    if at == "all":
        stacked = np.stack([value for value, _ in found.values()], axis=1)
        names = [name for (name,) in found]
        return RowEffects(names, stacked[..., 0] if stacked.shape[2] == 1 else stacked)
    rows = population.described(by, design.rows.n - population.size)
    notes = [f"Effects are {_PLACES[at].format(rows)}."]
    if absorbed := [c.item.label for c in population.inputs if is_absorbed(c.item, schema)]:
        notes.append(f"{listing(absorbed)} also acts through absorbed effects, and has no line.")
    if rising := [item.name for item, step in steps if step == "rise"]:
        notes.append(f"For {listing(rising)}, the change is to one more: one less is undefined.")
    levels = [*(axes[j][0].label for j in varied), *by, "exog"]
    return _tested(subject, found, levels, notes, method, tabulate)


def _tested(
    subject: Subject,
    found: Mapping[tuple[Any, ...], tuple[Array, Array]],
    levels: list[Any],
    notes: list[str],
    method: str,
    tabulate: Tabulator,
) -> MarginalEffects:
    schema, size, labels = subject.design.schema, len(subject.fit.theta), list(found)
    measures = [(value, g[:, :size], g[:, size:], g[:, :size]) for value, g in found.values()]
    effects = subject.linearised(Measure.joined(measures), pooled=not subject.fit.quadratic)
    names, outcomes = _names(labels, levels), len(effects.values) // len(labels)
    if outcomes > 1:
        classes = schema.responses[0].levels or ()
        labels = [(each, *label) for each in classes for label in labels]
        levels = ["endog", *levels]
        names = [f"{each}:{name}" for each in classes for name in names]
    tests = MarginalEffects(
        names,
        *effects.numbers(),
        title=f"Marginal Effects on {schema.endog_name}",
        heading=_METHODS[method],
        labels=labels,
        levels=levels,
        outcomes=outcomes,
        cov_factor=effects.cov_factor,
        tabulate=tabulate,
    )
    problems = [unknown_note("effect of", tests)]
    problems += [refusal(subject.coefficients)] if effects.refused.any() else []
    for problem in filter(None, problems):
        warn(problem)
    return tests.noting(*notes, *subject.coefficients.covariance.notes, *problems)


def _names(labels: Sequence[tuple[Any, ...]], levels: Sequence[Any]) -> list[Any]:
    """Each effect's name, with any values at which it is taken."""
    return [f"{name}, {equations(levels, where)}" if where else name for *where, name in labels]


def _axes(population: Population, schema: Schema, atexog: Mapping[Any, Any]) -> list[Axis]:
    """The inputs in `atexog`, which may give a column's position for its name, with their values."""
    names, labels = schema.coding.names, {each.item.label for each in population.inputs}
    given = {
        names[k] if k not in labels and k in range(len(names)) else k: v for k, v in atexog.items()
    }
    for name in {"Intercept", "const"} - labels:
        if np.array_equal(given.get(name, 0), 1):
            del given[name]
    return [
        axis(_known(population, schema, k, "atexog").input, v, "atexog") for k, v in given.items()
    ]


def _known(population: Population, schema: Schema, name: Any, argument: str) -> Census:
    item = named(population, schema, name, argument)
    for each in population.inputs:
        if each.item.name == item.name:
            return each
    through = [schema.variables[slot].code for slot in item.slots]
    raise FormulaError(
        f"{argument} has {name!r}, which acts through {listing(through)}. Name that."
    )


def _chosen(population: Population, schema: Schema, variables: Any) -> list[Census]:
    """The inputs whose effects are wanted. One that is also absorbed has none that is known."""
    chosen = [_known(population, schema, name, "variables") for name in as_list(variables)]
    check_not_absorbed([each.item for each in chosen], schema)
    usual = (c for c in population.inputs if not c.item.held and not is_absorbed(c.item, schema))
    if not (chosen := chosen or list(usual)):
        raise FitError(_NO_VARIABLE)
    return chosen


def _setting(group: Population, whole: Population, at: str, fixed: Mapping[Any, Any]) -> Setting:
    """The inputs to set in a group, each with its value. At the mean, factors keep their shares."""
    values = {c.item.name: c.typical(at) for c in group.inputs if at not in ("overall", "all")}
    values |= fixed
    inputs = (each.input for each in whole.inputs)
    return [(item, values[item.name]) for item in inputs if values.get(item.name) is not None]


def _by_plan(
    plans: Mapping[Key, "_Plan"], way: Callable[..., Any], key: Key, block: Block, source: Source
) -> Any:
    return way(plans[key], block, source)


def _step(counted: Census, dummy: bool, count: bool, placed: bool) -> Step:
    """How an input is changed."""
    item = counted.input
    if item.levels is not None:
        others = item.levels[: item.reference] + item.levels[item.reference + 1 :]
        return (item.levels[item.reference], *others)
    if counted.binary:
        return (0.0, 1.0) if dummy else "slope"
    if count and counted.whole:
        return "rise" if counted.floored and not placed else "count"
    return "slope"


@dataclass(frozen=True, eq=False)
class _Plan:
    """How to measure the effects on any rows, such that the measures add up over the rows."""

    fit: Fit
    schema: Schema
    steps: list[tuple[Input, Step]]
    setting: Setting
    method: str
    weight: float

    @np.errstate(all="ignore")
    def over_rows(self, block: Block, source: Source, by_row: bool) -> tuple[Measures, ...]:
        """These rows' part of the average effects, or each row's own."""
        scenario, weights = self._placed(block, source)
        whole, eta = basis_and_predictor(self.fit, scenario.whole)
        probes = (self._probes(scenario, *step) for step in self.steps)
        return self._measured(whole, eta, None if by_row else weights, probes)

    @np.errstate(all="ignore")
    def sums(self, block: Block, source: Source) -> tuple[Any, ...]:
        """These rows' part of the average row: its columns, predictors and probes."""
        (scenario, weights), size = self._placed(block, source), len(block.shift)
        whole, eta = basis_and_predictor(self.fit, scenario.whole)
        probes = tuple(
            tuple(probe.summed(weights, size) for probe in self._probes(scenario, *step))
            for step in self.steps
        )
        own = self.fit.projection.owner.totals(scenario.whole, weights[None])
        return whole.summed(weights, size), weights @ eta, own, probes

    @np.errstate(all="ignore")
    def at_average(self, row: Array, eta: Array, own: Array, sums: Any) -> tuple[Measures, ...]:
        """The effects at the average row, given the `sums` over all rows."""
        probes = ([Probe.of_means(*probe) for probe in each] for each in sums)
        return self._measured(Part.of_row(row), eta[None], np.ones(1), probes, own)

    def _placed(self, block: Block, source: Source) -> tuple[Scenario, Array]:
        scenario = Scenario.of(self.schema, block, source).at(self.setting)
        return scenario, row_weights(block, self.fit.response) / self.weight

    def _probes(self, scenario: Scenario, item: Input, step: Step) -> Iterator[Probe]:
        """An input's slope; or the outcome at a base, and then at each value compared with that."""
        values: Sequence[Any] = step
        factor = None
        if step == "slope":
            factor = scenario.current(item) if self.method.endswith("ex") else None
            yield Probe(scenario.slopes(item), factor)
            return
        if step in ("count", "rise"):
            here = scenario.current(item)
            down, up = (1.0 * scenario.defined(item, here + change) for change in (-1, 1))
            down = down * (1 - up) if step == "rise" else down
            values, factor = (here - down, here + up), 1 / (down + up)
        old = scenario.part(item.slots, {})
        for value in values:
            yield Probe((old, scenario.part(item.slots, scenario.changes(item, value))), factor)

    def _measured(
        self,
        whole: Part,
        eta: Array,
        weights: Array | None,
        probes: Iterable[Iterable[Probe]],
        own: Array | None = None,
    ) -> tuple[Measures, ...]:
        surface = Surface(self.fit, whole, eta, weights, self.method.startswith("e"), own)
        return tuple(
            tuple(map(surface.slope if step == "slope" else surface.level, each))
            for (_, step), each in zip(
                progress(self.steps, "Marginal effects"), probes, strict=True
            )
        )


def _effects(item: Input, measures: Measures) -> Iterator[tuple[Any, Array, Array]]:
    """An input's effects: each one's name, value for each outcome, and gradient in θ."""
    base, *others = measures
    if item.levels is None and not others:
        yield item.name, *base
        return
    levels = [level for j, level in enumerate(item.levels or ()) if j != item.reference]
    names = [item.name] if item.levels is None else [f"{item.name}[T.{each}]" for each in levels]
    for name, (value, gradient) in zip(names, others, strict=True):
        with np.errstate(invalid="ignore"):
            change = value - base[0], cancelled(gradient - base[1], np.abs(gradient))
        yield name, *change
