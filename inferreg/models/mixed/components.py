"""The variance components as a list, and their profile-likelihood intervals."""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import NoRows, check_fraction
from inferreg.inference import reference
from inferreg.models.mixed.factors import terms_of
from inferreg.models.mixed.fit import MixedFit
from inferreg.models.mixed.optimise import Chart, Eigensystem, Position
from inferreg.records import Array


class Component(NamedTuple):
    """The variance of an effect, or its correlation with another, at a place in their covariance.

    With no `place`, it is the family's own parameter.
    """

    group: str
    name: Any
    place: tuple[int, int] | None = None

    @property
    def is_variance(self) -> bool:
        return self.place is None or self.place[0] == self.place[1]

    def value(self, covariance: Array, own: float) -> float:
        """Given what `MixedFit.variances` gives. A correlation is NaN if a variance is zero."""
        if self.place is None or self.is_variance:
            return own if self.place is None else float(covariance[self.place])
        size = np.sqrt(covariance.diagonal()[list(self.place)]).prod()
        return float(np.clip(covariance[self.place] / size, -1, 1)) if size else np.nan


def components(fit: MixedFit) -> list[Component]:
    """Each term's variances and then its correlations; and last the family's own parameter."""
    factors, found = fit.effects.factors, []
    names = [name for each in factors for name in each.names]
    for factor, span in terms_of(factors):
        places = range(span.start, span.stop)
        found += [Component(factor.name, names[i], (i, i)) for i in places]
        for i, j in combinations(places, 2):
            found.append(Component(factor.name, f"corr({names[i]}, {names[j]})", (i, j)))
    return found + [Component(fit.scale_name, "")] * bool(fit.scale_name)


@np.errstate(all="ignore")
def profile_limits(fit: MixedFit, alpha: float) -> Array:
    """For each component, its extremes among the parameters that a likelihood-ratio test accepts."""
    check_fraction("alpha", alpha)
    if fit.surface is None:
        raise NoRows("A loaded result has only the 95% intervals. For others, fit the model again.")
    listed = components(fit)
    limits = np.full((len(listed), 2), np.nan)
    if not fit.identified:
        return limits
    region = _Region(Chart.about(*fit.surface), reference.chi2_critical(alpha, 1))
    vanishing = set[int]()
    for each, ends in zip(listed, limits, strict=True):

        def value(at: Position, each: Component = each) -> float:
            return each.value(*fit.variances(at))

        if each.is_variance:
            ends[:] = region.extreme(value, -1), region.extreme(value, 1)
            if ends[0] < 1e-8 * ends[1]:
                ends[0] = 0
                vanishing.update(each.place or ())
        elif vanishing.intersection(each.place or ()):
            ends[:] = -1, 1
        else:
            ends[:] = region.extreme(value, -1), region.extreme(value, 1)
    return limits


class _Region:
    """Where the deviance is within `rise` of its least, in coordinates that make it nearly a ball."""

    def __init__(self, chart: Chart, rise: float) -> None:
        values, axes = Eigensystem.of(chart.derivatives()[0])
        self._chart, self._rise = chart, rise
        self._axes = axes * np.sqrt(2 * rise / np.maximum(values, 0.05))
        self._least = chart.at(np.zeros(chart.size))[0]
        self._room = lru_cache(maxsize=1)(self._room_at)

    def _room_at(self, point: tuple[float, ...]) -> tuple[float, Array]:
        """The share of the rise that is left, and its gradient."""
        deviance, gradient, _ = self._chart.at(self._axes @ point)
        if not np.isfinite(deviance):
            return -1e6, -np.array(point)
        return 1 - (deviance - self._least) / self._rise, -gradient @ self._axes / self._rise

    def extreme(self, function: Callable[[Position], float], side: int) -> float:
        """The least or the greatest value of a function there; NaN if it was not found."""
        from scipy.optimize import minimize

        def loss(point: Array) -> float:
            return -side * function(self._chart.position(self._axes @ point))

        def slope(point: Array) -> Array:
            return np.array([loss(point + h) - loss(point - h) for h in 1e-6 * units]) / 2e-6

        units = np.eye(self._chart.size)
        centre, downhill = loss(0 * units[0]), -slope(0 * units[0])
        ways = [*units, *-units, downhill / (np.linalg.norm(downhill) or 1)]
        start = min((way * reach for way in ways for reach in (1, 0.5, 0.1)), key=loss)
        if not (gain := centre - loss(start)) > 1e-12 * abs(centre):
            return -side * centre
        while self._room(tuple(start))[0] < -1:
            start = start / 2
        found = minimize(
            lambda point: np.arcsinh((loss(point) - centre) / gain),  # Far limits come nearer.
            start,
            jac=lambda point: slope(point) / np.hypot(gain, loss(point) - centre),
            method="SLSQP",
            constraints={
                "type": "ineq",
                "fun": lambda point: self._room(tuple(point))[0],
                "jac": lambda point: self._room(tuple(point))[1],
            },
            options={"ftol": 1e-9, "maxiter": 100},
        )
        room = self._room(tuple(found.x))[0]
        stalled = found.status == 8 and abs(room) < 1e-4  # Rounding stopped the line search.
        return -side * loss(found.x) if found.success or stalled else np.nan
