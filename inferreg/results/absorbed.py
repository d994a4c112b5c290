"""The results of least squares with absorbed effects."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.absorption.effects import AbsorbedFit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.schema import Encoded
from inferreg.errors import FitError, count, warn
from inferreg.models.linear.results import LinearResults
from inferreg.records import Array, record
from inferreg.results.base import Facts
from inferreg.results.goodness import share


@record("absorbed-results")
class AbsorbedResults(LinearResults):
    """A linear model with absorbed effects.

    Its statistics are those of the fit with a dummy for each level, except that `params` has only
    the slopes, and `fvalue` tests only those.
    """

    fit: AbsorbedFit

    @property
    def k_constant(self) -> int:
        """1, since the effects span a constant."""
        return 1

    @property
    def rsquared_within(self) -> float:
        """1 − RSS/TSS, where TSS is what the effects alone leave of the response."""
        total = self.fit.within_tss
        return self._gain_from_slopes[0] / total if total else math.nan

    @property
    def _gain_from_slopes(self) -> tuple[float, float]:
        return max(self.fit.within_tss - self.ssr, 0.0) if self.fit.rank else 0.0, self.fit.rank

    @property
    def df_absorbed(self) -> int:
        """The degrees of freedom that the effects use: their levels, less the redundant ones."""
        return self.fit.effects_rank

    @property
    def n_singletons(self) -> int:
        """The number of rows that the effects fit exactly, as each is alone in a level."""
        return self.fit.n_singletons

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed term, the effect of each level.

        A row's effects and its columns times `params` add up to its fitted value. The first term
        holds the overall level. In each later term the first level is zero, in every set of levels
        that rows connect; effects in different sets cannot be compared.
        """
        fit, levels = self.fit, {each.code: each.levels for each in self.schema.effects}
        effects = fit.effects.copy()
        effects[fit.factors.span(0)] += fit.sweep.y_shift - fit.sweep.shift @ fit.theta
        found = {}
        for i, term in enumerate(self.schema.absorbed):
            labels = [pd.Index(levels[code], name=code, tupleize_cols=False) for code in term]
            grouping, index, name = fit.factors.groupings[i], labels[0], ":".join(term)
            if grouping.cells is not None:
                codes = np.unravel_index(grouping.cells, grouping.sizes)
                index = pd.MultiIndex(labels, codes, names=term)
            found[name] = pd.Series(effects[fit.factors.span(i)], index, name=name)
        return found

    @cached_property
    def press(self) -> float:
        """The sum of squared leave-one-out errors. It can be costly, so it is not saved."""
        return LinearResults.press.func(self)

    def _on_new(self, new: Encoded, function: Callable[[Block], Array]) -> Array:
        values, known = new.rows.per_row(function), new.rows.per_row(self.fit.predictable)
        if not known.all():
            values[~known] = np.nan
            warn(
                f"The prediction is not estimable, and so NaN, on {count(np.sum(~known), 'row')}: "
                "no rows of the fit connect those absorbed levels, or an aliased column departs "
                "from its pattern."
            )
        return values

    def _predictor_with_error(self) -> Callable[[Block], Array]:
        if self.cov_type != "nonrobust":
            raise FitError(
                f"The absorbed effects have no {self.cov_type} covariance, so predictions have no "
                "standard errors. Use predict, or the classical covariance, or dummies."
            )
        return partial(_predictor_with_error, self.fit, self.covariance.df)

    def _refit(self, rows: Rows) -> AbsorbedFit:
        from inferreg.core.absorption.solver import absorb

        return absorb(rows, self.schema)

    def _statistics(self) -> dict[str, Any]:
        return super()._statistics() | {"rsquared_within": self.rsquared_within}

    def _facts(self) -> tuple[Facts, Facts]:
        left, right = super()._facts()
        return left, [*right[:2], ("Within R-squared", share(self.rsquared_within)), *right[2:]]

    def _notes(self) -> list[str]:
        terms = zip(self.schema.absorbed, self.fit.factors.groupings, strict=True)
        listed = ", ".join(f"{':'.join(term)} ({count(g.size, 'level')})" for term, g in terms)
        notes = [
            f"Absorbed effects: {listed}, which use {count(self.df_absorbed, 'degree')} of "
            "freedom. The F-statistic tests the other terms."
        ]
        if self.n_singletons:
            notes.append(
                f"{count(self.n_singletons, 'singleton row')}, which the effects fit exactly, "
                "left out of the counts of rows and clusters in robust standard errors."
            )
        return [*notes, *super()._notes()]


def _predictor_with_error(fit: AbsorbedFit, df: float, block: Block) -> Array:
    """The swept columns are orthogonal to the dummies, so the two variances add."""
    loadings = fit.regressors(block).dot(fit.root)
    variance = np.einsum("ij,ij->i", loadings, loadings) + fit.effects_variance(block)
    error = np.sqrt(fit.dispersion * variance)
    return np.column_stack([fit.predictor(block), error, np.full(block.n, df)])
