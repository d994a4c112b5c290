"""The record of a count model's fit."""

from contextlib import suppress
from dataclasses import field, replace

import numpy as np

from inferreg.data.block import Block
from inferreg.data.selection import select
from inferreg.errors import FitError
from inferreg.families import Binomial, NegativeBinomial
from inferreg.families.response import response_totals
from inferreg.models.counts.densities import Count, Inflated
from inferreg.models.glm.overdispersion import fit_negative_binomial
from inferreg.models.glm.solver import fit_glm
from inferreg.models.multi_index.fit import MultiIndexFit
from inferreg.models.multi_index.objective import MultiIndex
from inferreg.models.multi_index.solver import maximise
from inferreg.records import Array, frozen

_FEWEST_HELD = 1e-6
_MOST_ROWS_RESTARTED = 20_000


@frozen
class CountFit(MultiIndexFit):
    """A fit whose response is a `Count`."""

    response: Count = field(kw_only=True)

    @staticmethod
    def _solve(model: MultiIndex, start: Array | None, maxiter: int) -> tuple[Array, int]:
        if isinstance(model.density, Inflated) and start is None:
            return _better_of_two(model, maxiter)
        if len(model.predictors) > 1:
            return maximise(model, start, maxiter)
        response, family = response_totals(model.rows), NegativeBinomial(alpha=None)
        fit = fit_negative_binomial(
            response, family, None if start is None else start[:-1], maxiter
        )
        return np.append(fit.theta, vars(fit.family)["alpha"]), fit.iterations

    @property
    def alpha(self) -> float:
        return float(self.theta[-1]) if self.response.dispersed else 0.0

    @property
    def notes(self) -> list[str]:
        if not self.n_held:
            return []
        notes, held = [], np.abs(self.root[:, self.rank - self.n_held :]).max(axis=1)
        lengths = np.maximum(np.linalg.norm(self.root, axis=1), 1e-300)
        moved = held > _FEWEST_HELD * lengths
        if self.response.dispersed and not self.alpha:
            simpler = replace(self.response, dispersed=False).description
            notes.append(
                "alpha is estimated as 0, on the boundary of its range: the counts vary no more "
                f"than Poisson counts do. This is the {simpler} fit, and alpha has no standard error."
            )
        elif self.response.dispersed and moved[-1]:
            notes.append(
                "The maximum is on the boundary where alpha is infinite and the positive counts "
                "follow a logarithmic series. Coefficients without standard errors stand for that "
                "limit. Predictions are not affected."
            )
        if len(self.predictors) > 1 and moved[self.blocks[1].span].any():
            notes.append(
                "The maximum is on the boundary: in some or all rows the probability of an excess "
                "zero is 0, or 1. Coefficients without standard errors stand for that limit, and "
                "their size means nothing. Use fewer inflation terms, or a model without inflation."
            )
        return notes


def _better_of_two(model: MultiIndex, maxiter: int) -> tuple[Array, int]:
    """A mixture can have several maxima. A second search starts from a logit of all the zeros."""
    first, zero = maximise(model, None, maxiter), model.predictors[1]
    if model.nobs > _MOST_ROWS_RESTARTED or model.roots[1].shape[1] < 2:
        return first
    rows = model.rows if zero.columns is None else select(model.rows, zero.columns)
    with suppress(FitError):
        start = first[0].copy()
        start[zero.span] = fit_glm(response_totals(rows.mapped(_is_zero)), Binomial()).theta
        start[zero.stop :] = model.density.start(model.totals)
        second = maximise(model, start, maxiter)
        before, after = (model.at(theta, False) for theta, _ in (first, second))
        if after.value < before.value - 1e-6 * model.unit(before):
            return second
    return first


def _is_zero(block: Block) -> Block:
    return block.with_(y=1.0 * (block.y == 0), offset=None)
