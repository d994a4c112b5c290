"""How much of a fit rests on each cluster.

With the rows whitened and the columns orthonormal, a cluster's cross-products A are its share of
the information, and the shares sum to the identity. If rows are independent, the usual clustered
variance of a unit combination c falls short by cᵀ(ΣA²)c, which is called its leverage here. It is
1/G if G clusters bear on c equally, and 1 if one cluster decides it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from inferreg.core.curvature import positive_inverse
from inferreg.core.fit import Fit
from inferreg.core.scores import Scores
from inferreg.covariance.groups import cluster_batches
from inferreg.covariance.satterthwaite import MOST_HIDDEN, ClusterBlocks
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, GroupSums
from inferreg.data.rows import Rows
from inferreg.records import Array, unlocked

_PROBES, _ALONE, _QUICK_NUMBERS = 12, 1 - 1e-6, 2e5
_BALANCED, _MIXED = 1.1, 0.16
_GATHERED_NUMBERS, _SHARE_OPERATIONS = 5e4, 1e7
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


def partial_leverages(
    fit: Fit, directions: Array, sizes: dict[str, int], block: Block
) -> tuple[GroupSums, ...]:
    """For each way of clustering, cᵀAc: the clusters' shares in each direction's variance."""
    regressors, weights = _weighted(fit, block)
    along = regressors.dot(directions).T
    along *= along
    return tuple(GroupSums(along, block.extras[key], size, weights) for key, size in sizes.items())


class Totals(NamedTuple):
    """For each cluster, the sums of its weighted `rows`, and of some numbers that rows have."""

    rows: Array
    weights: Array
    counts: Array
    residuals: Array
    squares: Array

    @classmethod
    def of(cls, fit: Fit, rows: Rows, name: str, size: int) -> Self:
        """Those of the `size` clusters under `name`."""
        return cls.merged(*rows.reduce(partial(_sums, fit, name, size)))

    @classmethod
    def merged(cls, rows: ColumnSums, others: GroupSums) -> Self:
        """From the `total_sums` of all the blocks."""
        weights, *rest = others.total()
        return cls(rows.total()[:-1].T, np.maximum(weights, 1e-300), *rest)

    @property
    def means(self) -> Array:
        """Each cluster's mean row times the root of its weight."""
        return self.rows / np.sqrt(self.weights)[:, None]

    @property
    def imbalance(self) -> float:
        """The mean weight as a shared shock sees it, over that which a row sees."""
        weights = self.weights / self.weights.sum()
        return float(weights**2 @ weights / (weights @ weights) ** 2)

    @property
    def shock(self) -> float:
        """The root of a typical cluster's design effect less 1, if half the variance is shared."""
        return float(1 + self.counts @ self.counts / self.counts.sum()) ** 0.5 - 1

    def shared_variance(self) -> Array | None:
        """For each cluster, the variance of a shock that its rows share over that of a row; or None.

        With none, as in Bell and McCaffrey, tests on unequal clusters reject too often. With all
        that the residuals show, as in Imbens and Kolesár, they reject too rarely. This is between
        the two: it gives each cluster the root of its design effect.
        """
        weights, between = self.weights, self.residuals**2 / self.weights
        within = np.sum(self.squares - between) / max(np.sum(self.counts - 1), 1)
        # Large clusters count little more than typical ones, as the fit takes up their shocks.
        trust = (weights / (weights + np.median(weights))) ** 2
        if (shock := trust @ ((between - within) / weights) / trust.sum()) <= 0:
            return None
        effects = 1 + weights * shock / max(within, 1e-4 * between.mean())
        return (np.sqrt(effects) - 1) / weights


def _sums(fit: Fit, name: str, size: int, block: Block) -> tuple[ColumnSums, GroupSums]:
    return total_sums(fit, block, fit.scores(block), block.extras[name].astype(np.intp), size)


def total_sums(
    fit: Fit, block: Block, scores: Scores, codes: Array, size: int
) -> tuple[ColumnSums, GroupSums]:
    """One block's part in the `Totals` of `size` clusters."""
    regressors, residuals, weights = scores
    weights, counts = information(fit, block, weights), block.counts
    counts = np.ones(block.n) if counts is None else counts
    squares = residuals**2 / np.where(weights > 0, weights, np.inf)
    values = np.array([weights if fit.single_index else counts, counts, residuals, squares])
    return ColumnSums(regressors, weights, codes, size), GroupSums(values, codes, size)


def coefficient_shares(
    fit: Fit, rows: Rows, name: str, totals: Totals
) -> tuple[Array | slice, Array, Array]:
    """Some coefficients; the clusters' shares in their variances; and their means' shares in all.

    A large fit takes only the coefficients whose own columns lie most within a few clusters.
    """
    loadings, size = fit.coordinates.to_user(fit.root), len(totals.counts)
    loadings = loadings / np.sqrt(np.maximum(np.vecdot(loadings, loadings), 1e-300))[:, None]
    along = (loadings @ (totals.means @ fit.root).T * fit.single_index) ** 2
    most = max(int(_SHARE_OPERATIONS / (rows.n * fit.rank)), _PROBES)
    chosen: Array | slice = slice(None)
    if most < fit.rank and fit.single_index and not fit.projection.rank:
        squares = totals.rows**2
        largest = squares.max(axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
        # A dummy for a cluster lies wholly within it, but its coefficient varies between clusters.
        order = np.argsort(largest * (along.sum(axis=1) - 1))
        # Among hundreds of small levels some always look lumpy, so other columns are ranked apart.
        dense = np.isin(order, rows.coding.dense_columns)
        chosen = np.append(order[dense][:most], order[~dense][:most])
    directions = fit.root @ loadings[chosen].T
    shares = rows.reduce(partial(partial_leverages, fit, directions, {name: size}))[0].total()
    return chosen, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300), along


class _Spans(NamedTuple):
    """Some clusters: their numbers, and for each a matrix F with FᵀF = A."""

    clusters: Array
    spans: Array

    def squares(self) -> Array:
        spans, width = self.spans, self.spans.shape[2]
        return spans.reshape(-1, width).T @ (spans @ spans.mT @ spans).reshape(-1, width)

    def traces(self, omitted: Array) -> Array:
        """Without the part along some orthonormal columns."""
        along = np.tensordot(self.spans, omitted, 1)
        return np.einsum("grj,grj->g", self.spans, self.spans) - np.sum(along**2, axis=(1, 2))

    def total(self, weights: Array) -> Array:
        scaled = (self.spans * np.sqrt(weights)[:, None, None]).reshape(-1, self.spans.shape[2])
        return scaled.T @ scaled

    def axes(self) -> Array:
        """F with orthogonal rows."""
        return np.linalg.eigh(self.spans @ self.spans.mT)[1].mT @ self.spans


class _Grams(NamedTuple):
    """The same, given A itself."""

    clusters: Array
    grams: Array

    def squares(self) -> Array:
        stacked = self.grams.reshape(-1, self.grams.shape[2])
        return stacked.T @ stacked

    def traces(self, omitted: Array) -> Array:
        return np.tensordot(self.grams, np.eye(len(omitted)) - omitted @ omitted.T)

    def total(self, weights: Array) -> Array:
        return np.tensordot(weights, self.grams, 1)

    def axes(self) -> Array:
        values, vectors = np.linalg.eigh(self.grams)
        return vectors.mT * np.sqrt(np.maximum(values, 0))[..., None]


@dataclass(frozen=True, eq=False)
class Shares:
    """The clusters' shares of a fit's information.

    Attributes
    ----------
    parts, scores, sums
        The shares, each cluster's total score, and its weighted sum of rows. Beyond the first
        `rank`, their columns are those of absorbed effects.
    totals
        Their other sums.
    full
        For each cluster, the eigenvalue of A from which it is taken to decide a direction alone.
    whole
        Whether any absorbed effects are among the columns.
    single_index
        Whether there is one linear predictor, in which a cluster's rows could share a shock.
    """

    parts: list[_Spans | _Grams]
    scores: Array
    sums: Array
    totals: Totals
    rank: int
    full: Array
    whole: bool
    single_index: bool

    @unlocked
    def _squares(self) -> Array:
        return np.add.reduce([part.squares() for part in self.parts])

    @unlocked
    def _spectrum(self) -> Array:
        return np.linalg.eigvalsh(self._squares)

    @unlocked
    def _decided(self) -> Array:
        """Orthonormal columns for the directions that lie within single clusters."""
        if self._spectrum[-1] <= _ALONE:
            return self._squares[:, :0]
        values, vectors = np.linalg.eigh(self._squares)
        return vectors[:, values > _ALONE]

    @property
    def leverage(self) -> Array:
        """ΣA²."""
        return self._squares[: self.rank, : self.rank].copy()

    @unlocked
    def heaviest(self) -> float:
        """The greatest leverage of any combination of the coefficients."""
        alone = len(self._squares) == self.rank
        return (self._spectrum if alone else np.linalg.eigvalsh(self.leverage))[-1]

    @unlocked
    def spread(self) -> Array:
        """The eigenvalues of ΣA², but for directions that lie within single clusters."""
        return self._spectrum[(self._spectrum > 1e-12) & (self._spectrum < _ALONE)]

    @property
    def scatter(self) -> float:
        """The leverage that most directions have, beyond that of one which is alike in all clusters."""
        weights, spread = self.totals.weights, self.spread
        least = spread[(len(spread) - 1) // 4] if len(spread) > 2 else 0
        return max(float(least - weights @ weights / weights.sum() ** 2), 0.0)

    @property
    def decisive(self) -> bool:
        """Whether a cluster may decide a direction alone. Absorbed effects can be part of one."""
        alone = len(self._squares) == self.rank
        return bool(self.heaviest > (self.full.min() ** 2 if alone else MOST_HIDDEN))

    @unlocked
    def _between(self) -> Array:
        return self.sums.T / self.totals.weights @ self.sums

    @property
    def between(self) -> Array | None:
        """The share of the clusters' means."""
        return self._between[: self.rank, : self.rank].copy() if self.single_index else None

    def traced(self) -> Array:
        """Σ τ·A and Σ A/√τ, where τ is the part of tr(A) that a cluster does not decide alone."""
        found = np.zeros((2, self.rank, self.rank))
        for part in self.parts:
            traces = np.maximum(part.traces(self._decided), 1e-9)
            found += [part.total(traces**p)[: self.rank, : self.rank] for p in (1, -0.5)]
        return found

    def _shocks(self) -> Array | None:
        """None too where they change no df: on equal clusters, if no column varies at both levels."""
        if not self.single_index:
            return None
        between = np.linalg.eigvalsh(self._between)
        mixed = np.max(between * (1 - between)) > _MIXED
        return self.totals.shared_variance() if mixed or self.totals.imbalance > _BALANCED else None

    @unlocked
    def _axes(self) -> list[tuple[Array, Array, Array]]:
        """For each part: its axes, their eigenvalues, and which of them a cluster decides alone."""
        found = []
        for part in self.parts:
            values = np.vecdot(axes := part.axes(), axes)
            found.append((axes, values, values > self.full[part.clusters, None]))
        return found

    @property
    def hidden(self) -> Array:
        """The share of the variance that lies along those, and so is hidden from the residuals."""
        if self.whole:
            return self._decided[: self.rank] @ self._decided[: self.rank].T
        own = np.concatenate([axes[alone, : self.rank] for axes, _, alone in self._axes])
        return own.T @ own

    def adjusted(self) -> tuple[Array, ClusterBlocks]:
        """CR2's meat, from each cluster's score times (I − A)^(−1/2); and its blocks."""
        rank, batches, shocks = self.rank, [], self._shocks()
        shared = [] if shocks is None else [self.sums * np.sqrt(shocks)[:, None]]
        sides = np.stack([self.scores, *shared], axis=1)
        totals, rest = sides[..., :rank].copy(), np.eye(rank)
        for part, (axes, values, alone) in zip(self.parts, self._axes, strict=True):
            own = axes[..., :rank]
            scales = 1 / np.sqrt(np.where(alone, np.inf, 1 - values))
            growth = (scales - 1) / np.maximum(values, 1e-12)
            totals[part.clusters] += (sides[part.clusters] @ axes.mT * growth[:, None]) @ own
            rest -= np.tensordot(own, own, ((0, 1), (0, 1)))
            batches.append((axes, own * scales[..., None]))
        blocks = ClusterBlocks(tuple(batches), rest=rest)
        if shared:
            sums, changed = (
                [each[part.clusters, 1] for part in self.parts] for each in (sides, totals)
            )
            blocks = blocks.with_shocks(sums, changed)
        return totals[:, 0].T @ totals[:, 0], blocks


def shares(
    fit: Fit, rows: Rows, name: str, scores: Array, traces: Array | None, totals: Totals
) -> Iterator[Shares]:
    """Those of the clusters under `name`, given a row of `scores` for each, and any rough `traces`.

    On large data the heaviest clusters are examined in full, and the others by their means.
    Where columns for absorbed effects are affordable but slow, shares without them come first.
    """
    (size, rank), root, effects = scores.shape, fit.root, fit.projection.rank
    if not fit.single_index:
        total = root.T @ rows.reduce(partial(_total, fit))[:-1, :-1] @ root
        values, vectors = np.linalg.eigh(positive_inverse(total)[0])
        root = root @ (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    whole = effects and rows.n * (rank + effects) <= _ROW_NUMBERS
    if not whole or rows.n * effects > _QUICK_NUMBERS:
        yield _of_grams(fit, rows, root, name, scores, traces, totals)
    if whole:
        found, full = _of_rows(fit, rows, root, name, scores), np.full(size, _ALONE)
        yield Shares(*found, totals, rank, full, True, fit.single_index)


def _of_grams(
    fit: Fit,
    rows: Rows,
    root: Array,
    name: str,
    scores: Array,
    traces: Array | None,
    totals: Totals,
) -> Shares:
    (size, rank), sums, weights = scores.shape, totals.rows @ root, totals.weights
    most = max(int(_GRAM_NUMBERS / rank**2), 1)
    if rows.n * rank**2 > _CHEAP_OPERATIONS:
        most = min(most, _MOST_EXAMINED)
    if rows.n < size * rank and rows.n * rank <= _ROW_NUMBERS:
        most = size
    order = np.arange(size) if size <= most else np.argsort(-_need(fit, rows, name, traces, totals))
    heavy, light = order[:most], order[most:]
    places = np.full(size, -1)
    places[heavy] = np.arange(len(heavy))
    parts: list[_Spans | _Grams]
    sparse = rows.coding.sparse_pieces and fit.single_index and rank**2 > 100 * len(heavy)
    if totals.counts[heavy].sum() <= max(len(heavy) * rank, _GATHERED_NUMBERS / rank):
        gathered = rows.reduce(partial(_examined, fit, root, name, places))
        parts = _parts(*map(np.concatenate, zip(*gathered, strict=True)))
    elif sparse:
        grams = rows.reduce(partial(_sparse_grams, fit, name, places))
        parts = [_Grams(heavy, root.T @ grams @ root)]
    else:
        parts = [_Grams(heavy, rows.reduce(partial(_grams, fit, root, name, places)))]
    if len(light):
        parts.append(_Spans(light, (sums[light] / np.sqrt(weights[light, None]))[:, None]))
    # Effects that cross the clusters, as years do, hold about a cluster's share of the weight.
    effects = fit.projection.rank
    full = 0.9 * (1 - weights / weights.sum()) if effects else np.full(size, _ALONE)
    return Shares(parts, scores, sums, totals, rank, full, not effects, fit.single_index)


def _need(fit: Fit, rows: Rows, name: str, traces: Array | None, totals: Totals) -> Array:
    """How much of each cluster's leverage its mean does not show.

    Among few clusters all traces are large, and hide one that weighs on a single coefficient.
    """
    if traces is None:
        chosen, shares, along = coefficient_shares(fit, rows, name, totals)
        return np.max(shares - along[chosen], axis=0)
    return traces - fit.single_index * np.sum((totals.means @ probes(fit)) ** 2, axis=1)


def _weighted(fit: Fit, block: Block) -> tuple[Block, Array]:
    regressors, _, weights = fit.scores(block)
    return regressors, information(fit, block, weights)


def _total(fit: Fit, block: Block) -> Array:
    return Block.gram(*_weighted(fit, block))


def _padded(columns: Array, codes: Array) -> Iterator[tuple[Array, Array]]:
    """Clusters of like size: their codes, and their rows of `columns` above rows of zeros."""
    for places in cluster_batches(codes, columns.shape[1]):
        rows = columns.take(places, axis=0)
        rows[places < 0] = 0
        yield codes[places[:, 0]], rows


def _parts(columns: Array, codes: Array) -> list[_Spans | _Grams]:
    """The shares of whitened `columns`, each in its smaller form."""
    return [
        _Grams(clusters, each.mT @ each)
        if each.shape[1] > each.shape[2]
        else _Spans(clusters, each)
        for clusters, each in _padded(columns, codes)
    ]


def _of_rows(
    fit: Fit, rows: Rows, root: Array, name: str, own: Array
) -> tuple[list[_Spans | _Grams], Array, Array]:
    block, size = rows.sample(rows.n), len(own)
    (regressors, residuals, weights), codes = fit.scores(block), block.extras[name]
    effects = fit.projection.basis(rows, block, {name: size})
    columns = np.hstack([regressors.dot(root), *effects])
    scores = GroupSums(columns.T, codes, size, residuals).total().T.copy()
    scores[:, : fit.rank] = own
    roots = np.sqrt(information(fit, block, weights))
    columns *= roots[:, None]
    return _parts(columns, codes), scores, GroupSums(columns.T, codes, size, roots).total().T


def _examined(
    fit: Fit, root: Array, name: str, places: Array, block: Block
) -> list[tuple[Array, Array]]:
    """The whitened rows of the clusters that have `places`, and their codes, if there are any."""
    if places.min() < 0:
        block = block.take(np.flatnonzero(places[block.extras[name]] >= 0))
    if not block.n:
        return []
    regressors, weights = _weighted(fit, block)
    columns = np.multiply(regressors.dot(root), np.sqrt(weights)[:, None], order="C")
    return [(columns, block.extras[name])]


def _grams(fit: Fit, root: Array, name: str, places: Array, block: Block) -> Array:
    grams = np.zeros((places.max() + 1, fit.rank, fit.rank))
    for columns, codes in _examined(fit, root, name, places, block):
        for clusters, each in _padded(columns, codes):
            grams[places[clusters]] = each.mT @ each
    return grams


def _sparse_grams(fit: Fit, name: str, places: Array, block: Block) -> Array:
    """The columns' own cross-products, which leave dummies unexpanded."""
    (regressors, weights), codes = _weighted(fit, block), places[block.extras[name]]
    members = (np.flatnonzero(codes == each) for each in range(places.max() + 1))
    return np.array([regressors.take(at).gram(weights[at])[:-1, :-1] for at in members])
