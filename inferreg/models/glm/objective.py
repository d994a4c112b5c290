"""A generalised linear model's deviance, as an objective for Newton's method."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.newton import Basis, Point, Rotated, Solution, bfgs_steps_for
from inferreg.core.separation import EXTREME, Search
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.families.glm import Family, Terms
from inferreg.families.response import Response
from inferreg.parallel import one_thread
from inferreg.records import Array

_NARROW = 32
"""Up to this many columns, a score is too little work to share among threads."""


@dataclass(frozen=True, eq=False)
class Deviance:
    """The weighted deviance, plus θᵀPθ if there is a `penalty` P."""

    response: Response
    family: Family
    basis: Basis
    aliased: Array
    penalty: Array | None = None

    @property
    def rows(self) -> Rows:
        return self.response.rows

    @property
    def directions(self) -> Array:
        return self.basis.root

    @property
    def _threshold(self) -> float:
        """The squared Pearson residual below which a row is fitted all but perfectly."""
        scale = 1.0 if self.family.discrete else self.response.mean_square
        return EXTREME * scale * self.response.weight / self.rows.n

    def at(self, theta: Array, safe: bool) -> Point:
        moments = partial(_moments, self.family, self.basis, theta, not safe, self._threshold)
        (value, pearson, extreme), score, gram = self.rows.reduce(moments)
        if not math.isfinite(value):
            return Point(math.inf, score, gram)
        information = self.basis.matrix(gram)
        if self.penalty is not None:
            information = information + self.basis.root.T @ self.penalty @ self.basis.root
        value, score = self._penalised(theta, value, self.basis.vector(score))
        return Point(value, score, information, float(pearson), int(extreme))

    def slope(self, theta: Array) -> tuple[float, Array]:
        with one_thread() if len(theta) <= _NARROW else nullcontext():
            value, score = self.rows.reduce(partial(_slope, self.family, theta))
        return self._penalised(theta, value, score @ self.basis.root)

    @property
    def bfgs_steps(self) -> int:
        return bfgs_steps_for(self.rows, self.basis)

    def _penalised(self, theta: Array, value: float, score: Array) -> tuple[float, Array]:
        if self.penalty is not None:
            pull = self.penalty @ theta
            value, score = value + theta @ pull, score - pull @ self.basis.root
        return max(float(value), 0.0), score

    @property
    def size(self) -> float:
        """Roughly what Pearson's χ² would be if each residual were as large as the response."""
        response = self.response
        spread = self.family.variance(response.mean or 1.0)
        return float(response.weight * response.mean_square / spread)

    def unit(self, point: Point) -> float:
        # An exact fit leaves no deviance, so the response's own size sets a floor.
        response, floor = self.response, 1e-14 * self.size
        centre = response.mean or 1.0
        if self.family.discrete:
            # Rare events leave little deviance a row, but their dispersion is still 1.
            floor = max(floor, response.weight * min(response.mean_square / centre, 1))
        return max(point.value, floor) / response.rows.n

    def extreme_leverage(self, solution: Solution) -> float:
        arguments = self.family, solution.theta, solution.root, self._threshold
        return self.rows.reduce(partial(_extreme_leverage, *arguments))

    def search(self) -> Search:
        firth = (
            "glm's fit(method='firth'), " if self.family.discrete and self.penalty is None else ""
        )
        remedy = f"Use {firth}a penalty such as ridge(..., family=), or drop or merge those terms."
        columns = self.rows, partial(_margins, self.family), self.basis.root, self.aliased
        either = self.family.escape(np.ones(1)).any()
        symptom = f"The response is {'always 0 or always 1' if either else 'never above 0'}"
        return Search(*columns, 1, symptom, remedy, self.response.variables, self.penalty)


def predictor(block: Block, theta: Array) -> Array:
    """Zθ plus the offset."""
    eta = block.dot(theta)
    return eta if block.offset is None else eta + block.offset


def weighted_terms(family: Family, block: Block, eta: Array, observed: bool = False) -> Terms:
    """`Family.terms` times the rows' weights."""
    terms = family.terms(block.y, eta, observed)
    return terms if block.weights is None else Terms(*(each * block.weights for each in terms))


def squared_pearson(terms: Terms) -> Array:
    """Each row's squared score over its information."""
    return terms.score * terms.score / np.maximum(terms.information, 1e-300)


def signed_gram(block: Block | Rotated, weights: Array) -> Array:
    """ZᵀWZ for weights of either sign."""
    if isinstance(block, Rotated) or weights.min() >= 0:
        return block.gram(weights)[:-1, :-1]
    negative = np.flatnonzero(weights < 0)
    rest = block.take(negative).gram(-weights[negative])
    return (block.gram(np.maximum(weights, 0)) - rest)[:-1, :-1]


def _moments(
    family: Family, basis: Basis, theta: Array, observed: bool, threshold: float, block: Block
) -> tuple[Array, Any, Any]:
    eta = predictor(block, theta)
    if not family.admits(eta):
        return np.array([math.inf, 0, 0]), 0.0, 0.0
    # A trial step may be wild. It then gives a deviance that is not finite, and is shortened.
    with np.errstate(all="ignore"):
        terms, view = weighted_terms(family, block, eta, observed), basis.view(block)
        pearson = squared_pearson(terms)
        extreme = np.count_nonzero(family.escape(block.y[pearson < threshold]))
        totals = np.array([terms.deviance.sum(), pearson.sum(), extreme])
        return totals, view.tdot(terms.score), signed_gram(view, terms.information)


def _slope(family: Family, theta: Array, block: Block) -> tuple[float, Array]:
    eta = predictor(block, theta)
    if not family.admits(eta):
        return math.inf, np.zeros(len(theta))
    with np.errstate(all="ignore"):
        terms = weighted_terms(family, block, eta)
        return terms.deviance.sum(), block.tdot(terms.score)


def _extreme_leverage(
    family: Family, theta: Array, root: Array, threshold: float, block: Block
) -> float:
    with np.errstate(over="ignore"):
        terms = weighted_terms(family, block, predictor(block, theta), True)
        rows = np.flatnonzero((squared_pearson(terms) < threshold) & (family.escape(block.y) != 0))
    if not len(rows):
        return 0.0
    return float(
        np.abs(terms.information[rows]) @ np.square(block.take(rows).dot(root)).sum(axis=1)
    )


def _margins(family: Family, block: Block, change: Array) -> Array:
    """A row that can run off must do so the right way; any other must stay where it is.

    A row of no trials is free.
    """
    way = family.escape(block.y)
    return (np.array([way + (way == 0), (way == 0) * -1.0]) * (block.row_weights > 0)).T * change
