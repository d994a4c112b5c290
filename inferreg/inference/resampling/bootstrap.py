"""Pairs, residual, wild and cluster bootstraps, with their intervals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arguments import Labelled
from inferreg.core.fit import Fit
from inferreg.data.design import Design
from inferreg.data.rows import MemoryRows
from inferreg.errors import (
    FitError,
    InferregError,
    check_choice,
    check_fraction,
    check_whole,
    count,
    warn,
)
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.inference.resampling import schemes as resampling
from inferreg.inference.resampling.draws import wild_kind
from inferreg.inference.resampling.schemes import Units
from inferreg.inference.resampling.wild_cluster import WildClusterTest, restricted_test
from inferreg.limits import require_memory
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table
from inferreg.report.numbers import limit_headings

_INTERVALS = {
    "percentile": "percentile",
    "bca": "BCa",
    "expanded": "expanded percentile",
    "studentized": "studentised",
}
_MOST_STUDENTISED, _MOST_EXPANDED = 500, 50


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Displayable):
    """Resampled coefficients.

    Attributes
    ----------
    names, estimate
        The coefficients' names, and their values in the fit.
    draws
        A row for each draw, with NaN for a coefficient that its resample does not identify.
    acceleration
        For BCa intervals: a sixth of the skewness of each coefficient's influence values.
    shaped
        Labels a value, or a row of them, for each coefficient as the fit does.
    units, df
        The number of rows or clusters, and the degrees of freedom that they leave.
    tests
        For wild draws, what gives each coefficient's test.
    """

    names: Sequence[Any]
    estimate: Array
    draws: Array
    acceleration: Array
    shaped: Callable[[Array], Any]
    title: str
    notes: tuple[str, ...]
    units: int
    df: float
    tests: Callable[[], list[WildClusterTest | None]] | None

    @property
    def reps(self) -> int:
        """The number of draws."""
        return len(self.draws)

    @property
    def params(self) -> Labelled:
        """The fit's coefficients."""
        return self.shaped(self.estimate)

    @property
    def samples(self) -> Labelled:
        """A row for each draw and a column for each coefficient."""
        if isinstance(self.params, np.ndarray):
            return self.draws.copy()
        return pd.DataFrame(self.draws, columns=list(self.names), copy=True)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.draws - self.estimate)

    @property
    def bse(self) -> Labelled:
        """The standard deviation of each coefficient's draws."""
        return self.shaped(self._frame.std().to_numpy())

    @property
    def bias(self) -> Labelled:
        """The mean of each coefficient's draws, less its estimate."""
        return self.shaped(self._frame.mean().to_numpy())

    def cov_params(self) -> Labelled:
        """The covariance of the draws."""
        matrix, names = self._frame.cov().to_numpy(), list(self.names)
        return matrix if isinstance(self.params, np.ndarray) else pd.DataFrame(matrix, names, names)

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> Labelled:
        """Intervals of level 1 − `alpha`.

        "percentile" takes quantiles of the draws. "bca" moves them for bias and skewness: the
        level Φ(z) becomes Φ(z₀ + (z₀ + z)/(1 − a·(z₀ + z))), where Φ(z₀) is the share of draws below
        the estimate and a is the acceleration. "expanded" widens the percentile interval as t
        widens the normal one. For wild draws, "studentized" gives the values that a bootstrap of
        the t statistic does not reject.

        The default is "studentized" for wild draws of up to 500 rows or clusters, "expanded" with
        under 50 degrees of freedom, and otherwise "percentile".

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        method
            "percentile", "bca", "expanded" or "studentized".

        Returns
        -------
        The lower and upper limits, as columns 0 and 1.
        """
        return self.shaped(self._limits(alpha, method))

    def _method(self, method: str | None) -> str:
        if method is None:
            if self.tests and self.units <= _MOST_STUDENTISED:
                return "studentized"
            return "expanded" if self.df < _MOST_EXPANDED else "percentile"
        offered = [name for name in _INTERVALS if self.tests or name != "studentized"]
        check_choice("method", str(method).lower(), offered)
        return method.lower()

    @cached_property
    def _tests(self) -> list[WildClusterTest | None]:
        return self.tests() if self.tests else []

    def _limits(self, alpha: float, method: str | None) -> Array:
        check_fraction("alpha", alpha)
        if (method := self._method(method)) == "studentized":
            return np.array([t.conf_int(alpha) if t else [np.nan] * 2 for t in self._tests])
        limits = np.full((len(self.names), 2), np.nan)
        for j, column in enumerate(self.draws.T):
            column, levels = column[~np.isnan(column)], np.array([alpha / 2, 1 - alpha / 2])
            if len(column) < 2:
                continue
            if method == "bca":
                below = np.mean(np.sign(self.estimate[j] - column) + 1) / 2
                bias = special.ndtri(np.clip(below, 0.5 / len(column), 1 - 0.5 / len(column)))
                moved = bias + special.ndtri(levels)
                levels = special.ndtr(
                    bias + moved / np.maximum(1 - self.acceleration[j] * moved, 1e-9)
                )
            limits[j] = np.quantile(column, levels, method="weibull")
        if method == "expanded":
            stretch = reference.critical(alpha, self.df) / reference.critical(alpha, np.inf)
            stretch *= (self.units / (self.units - 1)) ** 0.5
            return self.estimate[:, None] + (limits - self.estimate[:, None]) * stretch
        return limits

    def summary_frame(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """A row for each coefficient: its estimate, bias, standard error and interval.

        Parameters
        ----------
        alpha, method
            As for `conf_int`.

        Returns
        -------
        The table.
        """
        numbers = [
            self.estimate,
            self._frame.mean(),
            self._frame.std(),
            self._limits(alpha, method),
        ]
        columns = ["coef", "bias", "std err", *limit_headings(alpha)]
        return pd.DataFrame(np.column_stack(numbers), list(self.names), columns)

    def summary(self, alpha: float = 0.05, method: str | None = None) -> Report:
        """That table with its title and notes.

        Parameters
        ----------
        alpha, method
            As for `conf_int`.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        table = Table.from_frame(self.summary_frame(alpha, method), blank=False)
        intervals = (
            f"{count(self.reps, 'draw')}, with {_INTERVALS[self._method(method)]} intervals."
        )
        return Report(self.title, [table], [intervals, *self.notes])


def bootstrap(
    coefficients: Coefficients,
    design: Design,
    shaped: Callable[[Array], Any],
    kind: str,
    reps: int,
    cluster: Any,
    seed: Any,
    weights: str | None,
) -> Bootstrap:
    """Draw the coefficients. The fit is repeated only where least squares offers no short cut."""
    fit, loadings = coefficients.fit, coefficients.loadings
    _check(fit, kind, reps, cluster, weights)
    if np.isnan(fit.dispersion) and fit.exact:
        raise FitError("The fit passes through every point, so a bootstrap can show no error.")
    units = Units(design, cluster)
    require_memory(3 * units.block.n * fit.rank + reps * fit.rank, "A bootstrap", "Use fewer rows.")
    scores, notes = units.sums(fit.scores(units.block).along(fit.root)), []
    tests = None
    if units.name is not None:
        notes.append(f"The units are the {units.size:,} clusters of {units.name}.")
    if kind == "wild":
        weights = wild_kind(weights, units.size)
        draws = fit.params + resampling.wild(scores, weights, reps, seed) @ loadings.T
        tests = partial(_wild_tests, coefficients, units, reps, seed, weights)
        notes.append(f"The weights are {weights.capitalize()}.")
    elif kind == "residual":
        basis, residuals = _whitened(fit, units)
        residuals = (residuals - residuals.mean()) * np.sqrt(fit.nobs / fit.df_resid)
        draws = fit.params + resampling.residual(basis, residuals, reps, seed) @ loadings.T
    elif fit.quadratic and fit.projection.survives(units.rows, units.clusters):
        draws = fit.params + resampling.pairs(units, *_whitened(fit, units), loadings, reps, seed)
    else:
        draws = resampling.refits(units, fit, reps, seed)
        if fit.rank and np.isnan(draws).all():
            fit.refit(units.rows)  # If the model cannot be refitted at all, this says why.
            raise FitError("No resample could be fitted. Use more rows or fewer terms.")
    if failed := np.count_nonzero(np.isnan(draws[:, ~fit.aliased]).any(axis=1)):
        notes.append(
            f"In {failed:,} of {reps:,} resamples some coefficient had no estimate, as when a rare "
            "level is not drawn. Each coefficient's results come from the draws that have it."
        )
        warn(notes[-1])
    influence = scores @ loadings.T
    squares = influence * influence
    cubed = squares.sum(axis=0) ** 1.5
    acceleration = np.einsum("ij,ij->j", squares, influence) / np.where(
        cubed > 0, 6 * cubed, np.inf
    )
    df = max(fit.df_resid if units.name is None else min(units.size - 1, fit.df_resid), 1)
    title = f"{kind.capitalize()} {'' if cluster is None else 'Cluster '}Bootstrap"
    return Bootstrap(
        coefficients.names,
        fit.params,
        draws,
        acceleration,
        shaped,
        title,
        (*notes,),
        units.size,
        df,
        tests,
    )


def _wild_tests(
    coefficients: Coefficients, units: Units, reps: int, seed: Any, weights: str
) -> list[WildClusterTest | None]:
    """The restricted test of each coefficient that has one."""
    codes = np.arange(units.size) if units.codes is None else units.codes
    name = units.name or "position"
    rows = MemoryRows(units.block).with_extras({name: codes})

    def test(j: int) -> WildClusterTest | None:
        matrix = np.eye(1, len(coefficients.names), j)
        restriction = Restrictions(matrix, np.zeros(1), [str(coefficients.names[j])])
        with suppress(FitError):
            return restricted_test(
                coefficients, restriction, rows, name, units.size, reps, seed, weights
            )
        return None

    return [None if out else test(j) for j, out in enumerate(coefficients.fit.aliased)]


def _check(fit: Fit, kind: str, reps: int, cluster: Any, weights: str | None) -> None:
    check_choice("kind", kind, ("pairs", "residual", "wild"))
    check_whole("reps", reps, 2)
    if weights is not None and kind != "wild":
        raise TypeError("weights= names the random weights of kind='wild'.")
    if kind != "pairs" and not (fit.quadratic and fit.projection.exogenous):
        raise InferregError(f"The {kind} bootstrap is for linear least squares. Use kind='pairs'.")
    if kind == "residual" and cluster is not None:
        raise InferregError(
            "The residual bootstrap treats rows as independent. For clusters use kind='pairs' or "
            "'wild'; to ignore the fit's clusters, pass cluster=False."
        )


def _whitened(fit: Fit, units: Units) -> tuple[Array, Array]:
    """The orthonormal basis and the residuals, each times the root of the weights."""
    regressors, residuals, weights = fit.scores(units.block)
    basis = regressors.dot(fit.root)
    if weights is None:
        return basis, residuals
    return basis * np.sqrt(weights)[:, None], residuals / np.sqrt(weights)
