"""The deviance of a `Density`, as an objective for Newton's method."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from inferreg.core.condense import condensable, products_along
from inferreg.core.factorise import complement
from inferreg.core.newton import Point, inverse_root
from inferreg.core.parameters import Coordinates, ParameterBlock
from inferreg.core.projection import UNPROJECTED
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.selection import select
from inferreg.models.glm.objective import signed_gram
from inferreg.models.glm.start import DesignRank, weighted_columns
from inferreg.models.multi_index.density import Density, Derivatives
from inferreg.records import Array


@dataclass(frozen=True, eq=False)
class MultiIndex:
    """−2 times the weighted log-likelihood.

    Along each of its `directions`, a typical row's predictor moves by about 1.

    Attributes
    ----------
    whole, ranks
        The factorisation of the design's columns, and of those of each predictor.
    roots
        Each predictor's directions, with a row for each column of the design.
    weight, nobs, totals
        The sum of the weights, the number of rows with their repeats, and the density's own sums.
    """

    rows: Rows
    density: Density
    blocks: tuple[ParameterBlock, ...]
    whole: DesignRank
    ranks: tuple[DesignRank, ...]
    roots: tuple[Array, ...]
    weight: float
    nobs: int
    totals: Array

    bfgs_steps = 0

    @classmethod
    def of(cls, rows: Rows, density: Density, blocks: tuple[ParameterBlock, ...]) -> "MultiIndex":
        """Factorise the columns of each predictor."""
        weight, nobs, totals = rows.reduce(partial(_totals, density))
        whole, width, ranks, roots = weighted_columns(rows), len(rows.shift), [], []
        for k, each in enumerate(each for each in blocks if not each.auxiliary):
            if density.has_intercepts:
                rank, root = whole, _slopes(rows, whole.basis.root)
            else:
                own = rows if each.columns is None else select(rows, each.columns)
                if density.informative(k, rows.sample(1)) is not None:
                    own = own.mapped(partial(_informative, density, k))
                rank = whole if own is rows else weighted_columns(own)
                root = each.widened(rank.basis.root, width)
            ranks.append(rank)
            roots.append(root * weight**0.5)
        parts = tuple(ranks), tuple(roots), float(weight), round(nobs), totals
        return cls(rows, density, blocks, whole, *parts)

    @property
    def predictors(self) -> tuple[ParameterBlock, ...]:
        return self.blocks[: len(self.roots)]

    @property
    def n_auxiliary(self) -> int:
        return len(self.blocks) - len(self.roots)

    @cached_property
    def directions(self) -> Array:
        from scipy.linalg import block_diag

        own = [_own(each, root) for each, root in zip(self.predictors, self.roots, strict=True)]
        return block_diag(*own, np.eye(self.n_auxiliary))

    @cached_property
    def coordinates(self) -> Coordinates:
        """Each predictor's constant, or the intercepts in its place, takes up its columns' shifts."""
        rows, size = self.rows, len(self.directions)
        shift, constant = np.zeros((2, len(self.roots), size))
        for k, each in enumerate(self.predictors):
            shift[k, each.span] = _own(each, rows.shift)
            if self.density.has_intercepts:
                constant[k, self._intercepts(k)] = -1
            elif rows.coding.constant is not None:
                constant[k, each.span] = _own(each, rows.coding.constant)
        return Coordinates(shift, constant, rows.coding.coarsest)

    def _intercepts(self, predictor: int) -> slice:
        """Where in θ a predictor's are: all the auxiliary parameters, or one for each predictor."""
        first = len(self.directions) - self.n_auxiliary + predictor
        return slice(first, None if len(self.roots) == 1 else first + 1)

    @cached_property
    def aliasing(self) -> tuple[Array, Array]:
        """Which parameters are aliased, and `Fit.null`."""
        aliased, null = np.zeros(len(self.directions), dtype=bool), []
        for k, (each, rank) in enumerate(zip(self.predictors, self.ranks, strict=True)):
            own = np.zeros((len(aliased), rank.null.shape[1]))
            if self.density.has_intercepts:
                aliased[each.span], own[each.span] = _own(each, rank.aliased), _own(each, rank.null)
                if (constant := self.rows.coding.constant) is not None:
                    own[self._intercepts(k)] = -(constant @ rank.null) / (constant @ constant)
            else:
                aliased[each.span], own[each.span] = rank.aliased, rank.null
            null.append(own)
        return aliased, np.hstack(null)

    def within(self, columns: Array) -> "MultiIndex":
        """The model whose predictors are confined to the span of some θ of the design's columns."""
        whole, roots = self.whole, []
        basis = whole.basis.root[~whole.aliased]

        def in_basis(theta: Array) -> Array:
            free = (theta - whole.null @ theta[whole.aliased])[~whole.aliased]
            return np.linalg.solve(basis, free)

        if self.density.has_intercepts and self.rows.coding.constant is not None:
            columns = np.column_stack([columns, self.rows.coding.constant])
        allowed = in_basis(columns)
        vectors, values, _ = np.linalg.svd(allowed / np.linalg.norm(allowed, axis=0), False)
        outside = complement(vectors[:, values > 1e-8].T).T
        for root in self.roots:
            _, values, vectors = np.linalg.svd(outside @ in_basis(root) / self.weight**0.5)
            roots.append(root @ vectors[np.count_nonzero(values > 1e-7) :].T)
        return replace(self, roots=tuple(roots))

    def start(self) -> Array:
        """θ from a regression of the density's targets."""
        sums = self.rows.reduce(self._target_sums) / self.weight
        parts = zip(self.predictors, self.roots, sums.T, strict=True)
        theta = [_own(each, root @ (total @ root)) for each, root, total in parts]
        return np.concatenate([*theta, self.density.start(self.totals)])

    def _target_sums(self, block: Block) -> Array:
        targets = self.density.targets(self.totals, block)
        for k, each in enumerate(self.predictors):
            if each.offset and block.offset is not None:
                targets[k] -= block.offset
            if (used := self.density.informative(k, block)) is not None:
                targets[k] *= used
        return block.tdot((targets * block.row_weights).T)

    def derivatives(self, theta: Array, block: Block) -> Derivatives:
        """The density's, at θ."""
        eta = np.array([each.predictor(UNPROJECTED, block, theta) for each in self.predictors])
        auxiliary = theta[len(theta) - self.n_auxiliary :]
        return self.density.derivatives(block.y, eta, auxiliary, block.row_weights)

    def at(self, theta: Array, safe: bool) -> Point:
        if (theta[list(self.density.positive)] < 0).any():
            return Point(math.inf, theta, theta)
        value, score, upper = self.rows.reduce(partial(self._moments, theta))
        if not math.isfinite(value + upper.sum()):
            return Point(math.inf, score, upper)
        information = np.triu(upper) + np.triu(upper, 1).T
        return Point(float(value), score, positive(information) if safe else information)

    def slope(self, theta: Array) -> tuple[float, Array]:
        if (theta[list(self.density.positive)] < 0).any():
            return math.inf, theta
        value, score = self.rows.reduce(partial(self._slope, theta))
        return float(value) if math.isfinite(value + score.sum()) else math.inf, score

    def _slope(self, theta: Array, block: Block) -> tuple[Any, Array]:
        with np.errstate(all="ignore"):
            found, weights = self.derivatives(theta, block), block.row_weights
            scores = found.scores * weights
            parts = [block.tdot(scores[a]) @ root for a, root in enumerate(self.roots)]
            score = np.concatenate([*parts, scores[len(parts) :].sum(axis=1)])
            return -2 * np.dot(found.log_likelihood, weights), score

    def unit(self, point: Point) -> float:
        return self.weight / self.nobs

    def _moments(self, theta: Array, block: Block) -> tuple[Any, Array, Array]:
        """The deviance, the score, and the information on and above its diagonal."""
        ends = np.cumsum([0, *(root.shape[1] for root in self.roots), self.n_auxiliary])
        *spans, last = map(slice, ends, ends[1:])
        score, upper = np.zeros(ends[-1]), np.zeros((ends[-1], ends[-1]))
        products = _Products(block, self.roots, any(r.basis.ill_conditioned for r in self.ranks))
        # A trial step may be wild. It then gives a deviance that is not finite, and is shortened.
        with np.errstate(all="ignore"):
            found, weights = self.derivatives(theta, block), block.row_weights
            for a, (span, border) in enumerate(zip(spans, found.borders, strict=True)):
                score[span] = products.sums(a, found.scores[a])
                upper[span, last] = products.sums(a, border).T
            for (a, b), information in found.pairs.items():
                upper[spans[a], spans[b]] = products.gram(a, b, information)
            score[last] = np.dot(found.scores[len(spans) :], weights)
            upper[last, last] = found.corner
            return -2 * np.dot(found.log_likelihood, weights), score, upper


class _Products:
    """Weighted sums over a block along each predictor's directions.

    Rows are rotated first, which loses no digits, unless that would expand wide sets of dummies.
    """

    def __init__(self, block: Block, roots: tuple[Array, ...], ill_conditioned: bool) -> None:
        self.block, self.roots, self.rotated = block, roots, None
        self.condensed = ill_conditioned and condensable(block)
        if (ill_conditioned and not self.condensed) or not block.coding.sparse_pieces:
            self.rotated = [block.dot(root).T for root in roots]

    def sums(self, a: int, values: Array) -> Array:
        values = self.block.weighted(values)
        if self.rotated is not None:
            return np.dot(values, self.rotated[a].T)
        if not len(values):
            return np.zeros((0, self.roots[a].shape[1]))
        return self.block.tdot(values.T).T @ self.roots[a]

    def gram(self, a: int, b: int, values: Array) -> Array:
        values = self.block.weighted(values)
        if self.rotated is not None:
            return np.dot(self.rotated[a], (self.rotated[b] * values).T)
        values = np.nan_to_num(values)
        if self.condensed:
            return products_along(self.block, values, self.roots[a], self.roots[b])
        return self.roots[a].T @ signed_gram(self.block, values) @ self.roots[b]


def positive(information: Array) -> Array:
    """The information; or if it is indefinite, with the signs of its negative eigenvalues changed."""
    if inverse_root(information) is not None:
        return information
    scales = np.sqrt(np.abs(information.diagonal()) + 1e-12)
    values, vectors = np.linalg.eigh(information / scales / scales[:, None])
    vectors *= scales[:, None]
    return vectors * np.maximum(np.abs(values), 1e-13) @ vectors.T


def _own(block: ParameterBlock, values: Array) -> Array:
    """Of a value or row for each of the design's columns, those that a predictor uses."""
    return values if block.columns is None else values[block.columns]


def _slopes(rows: Rows, root: Array) -> Array:
    """A root without the constant, which is its first column."""
    if rows.coding.constant is None:
        return root
    slopes = root * (rows.coding.constant == 0)[:, None]
    return slopes[:, 1:]


def _totals(density: Density, block: Block) -> tuple[float, float, Array]:
    return block.row_weights.sum(), block.nobs, density.totals(block)


def _informative(density: Density, predictor: int, block: Block) -> Block:
    return block.reweighted(block.row_weights * density.informative(predictor, block))
