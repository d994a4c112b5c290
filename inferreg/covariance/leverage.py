"""How much of a fit rests on each cluster.

With the rows whitened and the columns orthonormal, a cluster's cross-products A are its share of
the information, and the shares sum to the identity. If rows are independent, the usual clustered
variance of a unit combination c falls short by cᵀ(ΣA²)c, which is called its leverage here. It is
1/G if G clusters bear on c equally, and 1 if one cluster decides it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from inferreg.core.curvature import positive_inverse
from inferreg.core.factorise import upper_factor
from inferreg.core.fit import Fit
from inferreg.covariance.groups import cluster_batches
from inferreg.covariance.satterthwaite import ClusterBlocks
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, GroupSums
from inferreg.data.rows import Rows
from inferreg.records import Array

_PROBES, _ALONE, _QUICK_NUMBERS = 12, 1 - 1e-6, 2e5
_ROW_NUMBERS, _GRAM_NUMBERS, _CHEAP_OPERATIONS, _MOST_EXAMINED = 3e6, 2e6, 1e8, 200


def probes(fit: Fit) -> Array:
    """A few directions whose squares sum to about a row's leverage, however wide the design."""
    if fit.rank <= _PROBES:
        return fit.root
    return fit.root @ np.random.default_rng(0).normal(0, _PROBES**-0.5, (fit.rank, _PROBES))


def information(fit: Fit, block: Block, weights: Array | None) -> Array:
    """Each row's weight in it, given the scores' `weights`.

    With several predictors a row's information is taken as the square of its score.
    """
    if not fit.single_index:
        return np.ones(block.n) if block.counts is None else 1 / block.counts
    return np.ones(block.n) if weights is None else np.maximum(weights, 0)


class _Spans(NamedTuple):
    """Some clusters: their numbers, and for each a matrix F with FᵀF = A."""

    clusters: Array
    spans: Array

    def squares(self, rank: int) -> Array:
        own = self.spans[..., :rank]
        return np.tensordot(own, self.spans @ self.spans.mT @ own, ((0, 1), (0, 1)))

    def axes(self) -> Array:
        """F with orthogonal rows."""
        return np.linalg.eigh(self.spans @ self.spans.mT)[1].mT @ self.spans


class _Grams(NamedTuple):
    """The same, given A itself."""

    clusters: Array
    grams: Array

    def squares(self, rank: int) -> Array:
        stacked = self.grams.reshape(-1, rank)
        return stacked.T @ stacked

    def axes(self) -> Array:
        values, vectors = np.linalg.eigh(self.grams)
        return vectors.mT * np.sqrt(np.maximum(values, 0))[..., None]


class Adjusted(NamedTuple):
    """CR2's `meat`, the share of the variance that is `hidden` from it, and its `blocks`."""

    meat: Array
    hidden: Array
    blocks: ClusterBlocks


@dataclass(frozen=True, eq=False)
class Shares:
    """The clusters' shares of a fit's information.

    Attributes
    ----------
    parts, scores, sums
        The shares, each cluster's total score, and what gives its weighted sum of rows. Beyond the
        first `rank`, their columns are those of absorbed effects.
    full
        For each cluster, the eigenvalue of A from which it is taken to decide a direction alone.
    whole
        Whether any absorbed effects are among the columns.
    """

    parts: list[_Spans | _Grams]
    scores: Array
    sums: Callable[[], Array]
    rank: int
    full: Array
    whole: bool

    @cached_property
    def leverage(self) -> Array:
        """ΣA²."""
        return np.sum([part.squares(self.rank) for part in self.parts], axis=0)

    def adjusted(self, shocks: Array | None) -> Adjusted:
        """Each cluster's score times (I − A)^(−1/2), and what follows from that.

        `shocks` are the variances that the clusters' rows share, over their own, in the model by
        which the degrees of freedom are found.
        """
        rank, batches = self.rank, []
        shared = [] if shocks is None else [self.sums() * np.sqrt(shocks)[:, None]]
        sides = np.stack([self.scores, *shared], axis=1)
        totals, hidden, rest = sides[..., :rank].copy(), np.zeros((rank, rank)), np.eye(rank)
        for part in self.parts:
            axes = part.axes()
            values, own = np.vecdot(axes, axes), axes[..., :rank]
            alone = values > self.full[part.clusters, None]
            scales = 1 / np.sqrt(np.where(alone, np.inf, 1 - values))
            growth = (scales - 1) / np.maximum(values, 1e-12)
            totals[part.clusters] += (sides[part.clusters] @ axes.mT * growth[:, None]) @ own
            hidden += own[alone].T @ own[alone]
            rest -= np.tensordot(own, own, ((0, 1), (0, 1)))
            batches.append((axes, own * scales[..., None]))
        blocks = ClusterBlocks(tuple(batches), rest=rest)
        if shared:
            sums, changed = (
                [each[part.clusters, 1] for part in self.parts] for each in (sides, totals)
            )
            blocks = blocks.with_shocks(sums, changed)
        return Adjusted(totals[:, 0].T @ totals[:, 0], hidden, blocks)


def shares(fit: Fit, rows: Rows, name: str, scores: Array, traces: Array) -> Iterator[Shares]:
    """Those of the clusters under `name`, given a row of `scores` and a rough tr(A) for each.

    On large data the heaviest clusters are examined in full, and the others by their means.
    Where columns for absorbed effects are affordable but slow, shares without them come first.
    """
    (size, rank), root, effects = scores.shape, fit.root, fit.projection.rank
    if not fit.single_index:
        total = root.T @ rows.reduce(partial(_total, fit))[:-1, :-1] @ root
        values, vectors = np.linalg.eigh(positive_inverse(total)[0])
        root = root @ (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    whole = (effects or rows.n < size * rank) and rows.n * (rank + effects) <= _ROW_NUMBERS
    if not whole or rows.n * effects > _QUICK_NUMBERS:
        yield _of_grams(fit, rows, root, name, scores, traces)
    if whole:
        yield Shares(*_of_rows(fit, rows, root, name, size), rank, np.full(size, _ALONE), True)


def _of_grams(fit: Fit, rows: Rows, root: Array, name: str, scores: Array, traces: Array) -> Shares:
    (size, rank), effects = scores.shape, fit.projection.rank
    full = np.full(size, _ALONE)
    most = max(int(_GRAM_NUMBERS / rank**2), 1)
    if rows.n * rank**2 > _CHEAP_OPERATIONS:
        most = min(most, _MOST_EXAMINED)
    heavy, light = np.split(np.argsort(-traces, kind="stable"), [most])
    places = np.full(size, -1)
    places[heavy] = np.arange(len(heavy))
    if rows.coding.sparse_pieces and fit.single_index and rank**2 > 100 * len(heavy):
        grams = root.T @ rows.reduce(partial(_sparse_grams, fit, name, places)) @ root
    else:
        grams = rows.reduce(partial(_grams, fit, root, name, places))
    parts: list[_Spans | _Grams] = [_Grams(heavy, grams)]
    if len(light) or effects:
        means, weights = cluster_means(fit, rows, name, size)
        parts += [_Spans(light, (means[light] @ root)[:, None])] * bool(len(light))
        # Effects that cross the clusters, as years do, hold about a cluster's share of the weight.
        full = 0.9 * (1 - weights / weights.sum()) if effects else full

    def sums() -> Array:
        means, weights = cluster_means(fit, rows, name, size)
        return means @ root * np.sqrt(weights)[:, None]

    return Shares(parts, scores, sums, rank, full, not effects)


def cluster_means(fit: Fit, rows: Rows, name: str, size: int) -> tuple[Array, Array]:
    """Each cluster's mean row times the root of its total weight, and those weights."""
    sums, totals = (each.total() for each in rows.reduce(partial(_sums, fit, name, size)))
    return (sums[:-1] / np.sqrt(np.maximum(totals[0], 1e-300))).T, totals[0]


def shared_variance(fit: Fit, rows: Rows, name: str, size: int) -> Array | None:
    """For each cluster, the variance of a shock that its rows share over that of a row; or None.

    With none, as in Bell and McCaffrey, tests on unequal clusters reject too often. With all that
    the residuals show, as in Imbens and Kolesár, they reject too rarely. This is between the two:
    it gives each cluster the root of its design effect.
    """
    sums, weights, squares = rows.reduce(partial(_residual_sums, fit, name, size)).total()
    weights = np.maximum(weights, 1e-300)
    between = sums**2 / weights
    within = np.sum(squares - between) / max(fit.nobs - size, 1)
    # Large clusters count little more than typical ones, as the fit takes up most of their shocks.
    trust = (weights / (weights + np.median(weights))) ** 2
    shock = np.average((between - within) / weights, weights=trust)
    if shock <= 0:
        return None
    effects = 1 + weights * shock / max(within, 1e-4 * between.mean())
    return (np.sqrt(effects) - 1) / weights


def _residual_sums(fit: Fit, name: str, size: int, block: Block) -> GroupSums:
    _, residuals, weights = fit.scores(block)
    weights = information(fit, block, weights)
    values = np.array([residuals, weights, residuals**2 / np.where(weights > 0, weights, np.inf)])
    return GroupSums(values, block.extras[name].astype(np.intp), size)


def _weighted(fit: Fit, block: Block) -> tuple[Block, Array]:
    regressors, _, weights = fit.scores(block)
    return regressors, information(fit, block, weights)


def _total(fit: Fit, block: Block) -> Array:
    return Block.gram(*_weighted(fit, block))


def _sums(fit: Fit, name: str, size: int, block: Block) -> tuple[ColumnSums, GroupSums]:
    (regressors, weights), codes = _weighted(fit, block), block.extras[name].astype(np.intp)
    return ColumnSums(regressors, weights, codes, size), GroupSums(weights[None], codes, size)


def _padded(columns: Array, codes: Array) -> Iterator[tuple[Array, Array]]:
    """Clusters of like size: their codes, and their rows of `columns` above rows of zeros."""
    for places in cluster_batches(codes, columns.shape[1]):
        rows = columns.take(places, axis=0)
        rows[places < 0] = 0
        yield codes[places[:, 0]], rows


def _of_rows(
    fit: Fit, rows: Rows, root: Array, name: str, size: int
) -> tuple[list[_Spans | _Grams], Array, Callable[[], Array]]:
    block = rows.sample(rows.n)
    (regressors, residuals, weights), codes = fit.scores(block), block.extras[name]
    effects = fit.projection.basis(rows, block, {name: size})
    columns = np.hstack([regressors.dot(root), *effects])
    scores = GroupSums(columns.T, codes, size, residuals).total().T.copy()
    if root is not fit.root:
        scores[:, : fit.rank] = (
            GroupSums(regressors.dot(fit.root).T, codes, size, residuals).total().T
        )
    roots = np.sqrt(information(fit, block, weights))
    columns *= roots[:, None]
    parts: list[_Spans | _Grams] = [
        _Spans(clusters, upper_factor(each) if each.shape[1] > each.shape[2] else each)
        for clusters, each in _padded(columns, codes)
    ]
    return parts, scores, lambda: GroupSums(columns.T, codes, size, roots).total().T


def _grams(fit: Fit, root: Array, name: str, places: Array, block: Block) -> Array:
    codes, grams = places[block.extras[name]], np.zeros((places.max() + 1, fit.rank, fit.rank))
    if len(examined := np.flatnonzero(codes >= 0)):
        regressors, weights = _weighted(fit, block if places.min() >= 0 else block.take(examined))
        columns = np.multiply(regressors.dot(root), np.sqrt(weights)[:, None], order="C")
        for clusters, each in _padded(columns, codes[examined]):
            grams[clusters] = each.mT @ each
    return grams


def _sparse_grams(fit: Fit, name: str, places: Array, block: Block) -> Array:
    """The columns' own cross-products, which leave dummies unexpanded."""
    (regressors, weights), codes = _weighted(fit, block), places[block.extras[name]]
    members = (np.flatnonzero(codes == each) for each in range(places.max() + 1))
    return np.array([regressors.take(at).gram(weights[at])[:-1, :-1] for at in members])
