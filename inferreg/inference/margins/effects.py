"""Marginal effects: how the prediction changes with each of the user's variables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.schema import Schema
from inferreg.data.selection import SelectedDesign
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, FormulaError, check_choice, listing, warn
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.margins.census import Census, census, row_weights
from inferreg.inference.margins.scenario import JOB, Input, Part, Scenario
from inferreg.inference.margins.surface import Probe, Surface, basis_and_predictor
from inferreg.progress import progress
from inferreg.records import Array

Step = Literal["slope", "count", "rise"] | tuple[Any, ...]
"""An input is differentiated, moved by one both ways or only up, or set to a base and then to
other values."""

Measures = tuple[tuple[Array, Array], ...]
"""For each of an input's probes, a value for each outcome and its gradient in θ."""

_METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
_PLACES = {
    "overall": "averaged over the rows",
    "mean": "at the variables' means",
    "median": "at the variables' medians",
    "zero": "with the variables at zero",
    "all": "for each row",
}
_NO_VARIABLE = "The model has no variable that could have an effect. Add a predictor."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalEffects(Estimates):
    """Marginal effects with their tests. For several classes, arrays have a column for each."""

    heading: str
    index: pd.Index
    outcomes: int
    cov_factor: Array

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
        """A row for each variable, or each class and variable, under statsmodels' headings."""
        letter = "t" if self.use_t else "z"
        columns = [self.heading, "Std. Err.", letter, f"Pr(>|{letter}|)"]
        columns += ["Conf. Int. Low", "Cont. Int. Hi."]
        return pd.DataFrame(self.numbers(alpha), self.index, columns)


@dataclass(frozen=True, eq=False)
class RowEffects:
    """Each row's own effects: `margeff` is by row and variable, and then by class."""

    names: list[Any]
    margeff: Array


def marginal_effects(
    coefficients: Coefficients,
    design: Design,
    at: str,
    method: str,
    atexog: Mapping[Any, Any] | None,
    dummy: bool,
    count: bool,
) -> MarginalEffects | RowEffects:
    """The derivative of the prediction in each number, and its change with each level of a factor."""
    check_choice("at", at, _PLACES)
    check_choice("method", method, _METHODS)
    fit, columns = coefficients.fit, None
    if isinstance(design, SelectedDesign):
        # The formula makes all the columns, so those left out take part with coefficients of zero.
        columns, design = design.schema.columns, design.whole
        fit = replace(fit, theta=np.bincount(columns, fit.theta, len(design.schema.shift)))
    if at in ("all", "median"):
        design.frame(f"{JOB}(at={at!r})")
    counts = census(design, fit.response, at, dummy or count)
    settings = _settings(counts, design.schema.coding.names, at, atexog or {})
    placed = {item.name for item, _ in settings}
    steps = [
        (each.input, _step(each, dummy, count, each.item.name in placed))
        for each in counts
        if not each.item.held
    ]
    if not steps:
        raise FitError(_NO_VARIABLE)
    plan = _Plan(fit, design.schema, steps, settings, method, counts[0].weight)
    if at in ("overall", "all"):
        measured = design.reduce_with_frame(partial(plan.over_rows, at == "all"), JOB)
    else:
        measured = plan.at_average(*design.reduce_with_frame(plan.sums, JOB))
    found = [
        effect
        for (item, _), values in zip(steps, measured, strict=True)
        for effect in _effects(item, values)
    ]
    if columns is not None:
        found = [(name, value, slopes[:, columns]) for name, value, slopes in found if value.any()]
    if not found:
        raise FitError(_NO_VARIABLE)
    names, effects, gradients = (list(each) for each in zip(*found, strict=True))
    if at == "all":
        stacked = np.stack(effects, axis=1)
        return RowEffects(names, stacked[..., 0] if stacked.shape[2] == 1 else stacked)
    effect = np.array(effects).T.ravel()
    gradient = np.swapaxes(gradients, 0, 1).reshape(len(effect), -1)
    notes = [f"Effects are {_PLACES[at]}."]
    if rising := [item.name for item, step in steps if step == "rise"]:
        notes.append(f"For {listing(rising)}, the change is to one more: one less is undefined.")
    return _tested(coefficients, design, names, effect, gradient, notes, method)


def _tested(
    coefficients: Coefficients,
    design: Design,
    names: list[Any],
    effect: Array,
    gradient: Array,
    notes: list[str],
    method: str,
) -> MarginalEffects:
    fit, covariance, index = coefficients.fit, coefficients.covariance, pd.Index(names)
    outcomes = len(effect) // len(names)
    if outcomes > 1:
        classes = design.schema.responses[0].levels or ()
        index = pd.MultiIndex.from_product([classes, names], names=["endog", "exog"])
        names = [f"{each}:{name}" for each, name in index]
    notes = [*notes, *covariance.notes]
    known = np.isfinite(effect) & np.isfinite(gradient).all(axis=1)
    gradient[~known] = 0
    if not (known := known & fit.estimable(gradient)).all():
        notes.append(
            f"The effect of {listing([names[j] for j in np.flatnonzero(~known)])} is NaN: it rests "
            "on collinear columns, or the prediction or its slope is undefined there."
        )
        warn(notes[-1])
    loadings = gradient @ fit.root
    cov_factor = np.where(known[:, None], covariance.factor_of(loadings), np.nan)
    return MarginalEffects(
        names,
        np.where(known, effect, np.nan),
        np.linalg.norm(cov_factor, axis=1),
        covariance.dof(loadings),
        title=f"Marginal Effects on {design.schema.endog_name}",
        notes=tuple(notes),
        heading=_METHODS[method],
        index=index,
        outcomes=outcomes,
        cov_factor=cov_factor,
    )


def _settings(
    counts: Sequence[Census], names: Sequence[Any], at: str, atexog: Mapping[Any, Any]
) -> list[tuple[Input, Any]]:
    """The inputs to set, each with its value. At the mean, factors keep their shares."""
    inputs = [each.input for each in counts]
    known = {key: item for item in inputs[::-1] for key in (item.column, item.name)}
    values = {c.item.name: c.typical(at) for c in counts if at not in ("overall", "all")}
    for key, value in atexog.items():
        name = names[key] if key not in known and key in range(len(names)) else key
        if name is None or name not in known:
            raise FormulaError(
                f"atexog has {name!r}, which is not a variable of the model. They are "
                f"{listing([item.name for item in inputs], 10)}."
            )
        item = known[name]
        if item.levels is not None and value not in item.levels:
            raise DataError(f"{item.name} has no level {value!r}. It has {listing(item.levels)}.")
        if item.levels is None and not isinstance(value, Real | np.bool_):
            raise DataError(f"atexog must give {item.name} one number, not {value!r}.")
        values[item.name] = value
    return [(item, values[item.name]) for item in inputs if values.get(item.name) is not None]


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
    settings: list[tuple[Input, Any]]
    method: str
    weight: float

    @np.errstate(all="ignore")
    def over_rows(self, by_row: bool, block: Block, source: Source) -> tuple[Measures, ...]:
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
        return whole.summed(weights, size), weights @ eta, probes

    @np.errstate(all="ignore")
    def at_average(self, row: Array, eta: Array, sums: Any) -> tuple[Measures, ...]:
        """The effects at the average row, given the `sums` over all rows."""
        probes = ([Probe.of_means(*each) for each in own] for own in sums)
        return self._measured(Part.of_row(row), eta[None], np.ones(1), probes)

    def _placed(self, block: Block, source: Source) -> tuple[Scenario, Array]:
        scenario = Scenario.of(self.schema, block, source)
        for item, value in self.settings:
            scenario = scenario.setting(item, value)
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
        self, whole: Part, eta: Array, weights: Array | None, probes: Iterable[Iterable[Probe]]
    ) -> tuple[Measures, ...]:
        surface = Surface(self.fit, whole, eta, weights, self.method.startswith("e"))
        return tuple(
            tuple(map(surface.slope if step == "slope" else surface.level, own))
            for (_, step), own in zip(progress(self.steps, "Marginal effects"), probes, strict=True)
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
            change = value - base[0], gradient - base[1]
        yield name, *change
