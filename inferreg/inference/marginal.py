"""Marginal effects: how the prediction changes with each of the user's variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.design import Design
from inferreg.data.selection import SelectedDesign
from inferreg.errors import FitError, FormulaError, check_choice, listing, warn
from inferreg.families.glm import Binomial
from inferreg.families.response import as_proportions
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.scenario import Input, Scenario
from inferreg.inference.surface import Surface
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.solvers.fit import Fit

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
    spread: Array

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
        return self.spread @ self.spread.T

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


@np.errstate(all="ignore")
def marginal_effects(
    coefficients: Coefficients,
    design: Design,
    at: str = "overall",
    method: str = "dydx",
    atexog: Mapping[Any, Any] | None = None,
    dummy: bool = False,
    count: bool = False,
) -> MarginalEffects | RowEffects:
    """The derivative of the prediction in each number, and its change with each level of a factor.

    A column is one variable however many terms use it, as an offset or exposure too. Standard
    errors are by the delta method.

    Parameters
    ----------
    at
        "overall" averages the rows' effects, and "all" keeps each, without errors. "mean",
        "median" and "zero" give the effect at that value of every variable.
    method
        "dydx"; or "eydx", "dyex" and "eyex" to take the log of the prediction, the variable or both.
    atexog
        Values at which to hold some variables, by name or by the position of a design's column.
    dummy, count
        For numbers that are 0 or 1, take the change from 0 to 1; for other whole numbers, half
        the change from one less to one more, or the change on one side if the other is undefined.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 4, 9, 16, 26], "x": [1, 2, 3, 4, 5]}
    >>> ir.ols("y ~ x + I(x**2)", data).fit().get_margeff().margeff.round(6)
    array([6.2])
    """
    check_choice("at", at, _PLACES)
    check_choice("method", method, _METHODS)
    fit, columns = coefficients.fit, None
    if isinstance(design, SelectedDesign):
        # The formula makes all the columns, so those left out take part with coefficients of zero.
        columns, design = design.schema.columns, design.whole
        fit = replace(fit, theta=np.bincount(columns, fit.theta, len(design.schema.shift)))
    observed = Scenario.of(design)
    varied = [item for item in observed.inputs if not item.held]
    if not varied:
        raise FitError(_NO_VARIABLE)
    weights = _row_weights(fit, observed)
    scenario = _placed(observed, weights, at, atexog or {})
    surface = Surface(fit, scenario, weights, at, method.startswith("e"))
    found = [
        effect
        for item in progress(varied, "Marginal effects")
        for effect in _effects(surface, observed, item, method.endswith("ex"), dummy, count)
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
    return _tested(coefficients, design, names, effect, gradient, at, method)


def _tested(
    coefficients: Coefficients,
    design: Design,
    names: list[Any],
    effect: Array,
    gradient: Array,
    at: str,
    method: str,
) -> MarginalEffects:
    fit, covariance, index = coefficients.fit, coefficients.covariance, pd.Index(names)
    outcomes = len(effect) // len(names)
    if outcomes > 1:
        classes = design.schema.responses[0].levels or ()
        index = pd.MultiIndex.from_product([classes, names], names=["endog", "exog"])
        names = [f"{each}:{name}" for each, name in index]
    notes = [f"Effects are {_PLACES[at]}.", *covariance.notes]
    known = np.isfinite(effect) & np.isfinite(gradient).all(axis=1)
    gradient[~known] = 0
    if not (known := known & fit.estimable(gradient)).all():
        notes.append(
            f"The effect of {listing([names[j] for j in np.flatnonzero(~known)])} is NaN: it rests "
            "on collinear columns, or the prediction or its slope is undefined there."
        )
        warn(notes[-1])
    loadings = gradient @ fit.root
    spread = np.where(known[:, None], covariance.spread(loadings), np.nan)
    return MarginalEffects(
        names,
        np.where(known, effect, np.nan),
        np.linalg.norm(spread, axis=1),
        covariance.dof(loadings),
        title=f"Marginal Effects on {design.schema.endog_name}",
        notes=tuple(notes),
        heading=_METHODS[method],
        index=index,
        outcomes=outcomes,
        spread=spread,
    )


def _row_weights(fit: Fit, scenario: Scenario) -> Array:
    """Each row's share of an average. Repeats and trials count, and precision does not."""
    block = as_proportions(scenario.whole)
    binomial = isinstance(getattr(fit, "family", None), Binomial)
    trials = binomial or fit.predictor(block.take(np.arange(1))).ndim > 1
    weights = block.weights if trials else block.counts
    return np.full(block.n, 1 / block.n) if weights is None else weights / weights.sum()


def _placed(observed: Scenario, weights: Array, at: str, atexog: Mapping[Any, Any]) -> Scenario:
    """The rows with the variables set as asked. At the mean, factors keep their shares."""
    names, scenario = observed.whole.coding.names, observed
    known = {key: item for item in observed.inputs[::-1] for key in (item.column, item.name)}
    given = {}
    for key, value in atexog.items():
        name = names[key] if key not in known and key in range(len(names)) else key
        if name is None or name not in known:
            raise FormulaError(
                f"atexog has {name!r}, which is not a variable of the model. They are "
                f"{listing([item.name for item in observed.inputs], 10)}."
            )
        given[known[name].name] = value
    for item in observed.inputs:
        if item.name in given:
            scenario = scenario.setting(item, given[item.name])
        elif at in ("median", "zero") or (at == "mean" and item.levels is None):
            # At an exposure of zero nothing happens, whatever the other variables are.
            empty = at == "zero" and item.held and not observed.defined(item, 0.0).all()
            value = _typical(item, observed.current(item), weights, "mean" if empty else at)
            scenario = scenario.setting(item, value)
    return scenario


def _typical(item: Input, values: Array, weights: Array, at: str) -> Any:
    if item.levels is not None:
        shares = np.bincount(values, weights) * (at == "median")
        return item.levels[shares.argmax() if shares.max() > 0.5 else item.reference]
    if at == "median":
        order = np.argsort(values)
        middle = np.searchsorted(weights[order].cumsum(), [0.5 - 1e-12, 0.5 + 1e-12])
        return values[order[middle]].mean()
    return weights @ values if at == "mean" else 0.0


def _effects(
    surface: Surface, observed: Scenario, item: Input, relative: bool, dummy: bool, count: bool
) -> Iterator[tuple[Any, Array, Array]]:
    """An input's effects: each one's name, value for each outcome, and gradient in θ."""
    if item.levels is not None:
        base = surface.level(item, item.levels[item.reference])
        for level in item.levels[: item.reference] + item.levels[item.reference + 1 :]:
            value, gradient = surface.level(item, level)
            yield f"{item.name}[T.{level}]", value - base[0], gradient - base[1]
        return
    seen, here = observed.current(item), surface.scenario.current(item)
    binary = (dummy or count) and np.isin(seen, (0, 1)).all()
    if binary and dummy:
        upper, lower = surface.level(item, 1.0), surface.level(item, 0.0)
    elif count and not binary and not (seen % 1).any():
        up, down = (1.0 * surface.scenario.defined(item, here + step) for step in (1, -1))
        upper, lower = (
            surface.level(item, end, 1 / (up + down)) for end in (here + up, here - down)
        )
    else:
        yield item.name, *surface.slope(item, here if relative else None)
        return
    yield item.name, upper[0] - lower[0], upper[1] - lower[1]
