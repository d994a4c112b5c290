"""How much a CR2 covariance varies from sample to sample, and so its degrees of freedom.

With U, K and AP as in `reduced_bias`, let p = APL for the combinations L. Each pair of clusters
has a block S = δ·pᵀp − (Uᵀp)ᵀK(Uᵀp). The estimate's mean is the sum of the diagonal blocks, and
the total variance of its entries is the sum of tr(S²) + (tr S)² over all the blocks.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inferreg.progress import progress
from inferreg.records import Array, record

_BATCH_NUMBERS, _EXACT_OPERATIONS = 2_000_000, 2e10

MOST_HIDDEN = 0.1
"""A variance of which residuals cannot show more than this share is not known."""

_GIVEN_BACK = 0.75
"""Found by simulation, over 2 to 20 restrictions and 12 to 80 clusters of many shapes."""


@record("covariance-moments")
class Moments:
    """The estimate's `mean`, and the `form` in the entries of LᵀL that gives its total variance."""

    mean: Array
    form: Array

    def _consistent(self) -> bool:
        square = self.mean.ndim == 2 and self.mean.shape == self.mean.T.shape
        return square and self.form.shape == (self.mean.size,) * 2

    def variance(self, loadings: Array) -> Array:
        """The total variance of the estimated covariance of these combinations, and Σ‖S‖²."""
        square = loadings.T @ loadings
        crossed = np.tensordot(self.form.reshape(square.shape * 2), square, ((1, 3), (0, 1)))
        return np.array([square.ravel() @ self.form @ square.ravel(), np.vdot(crossed, square) / 2])

    def variances(self, loadings: Array) -> Array:
        """The same for each combination by itself."""
        entries = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        return np.vecdot(entries @ self.form, entries)


@dataclass(frozen=True, eq=False)
class ClusterBlocks:
    """The same moments, from `batches` of U and AP, and K as the `middle`.

    `rest` is the part of the mean that is due to clusters too light to add to the variance.
    """

    batches: tuple[tuple[Array, Array], ...]
    middle: Array | None = None
    rest: Array | float = 0.0

    @cached_property
    def _shape(self) -> tuple[int, int]:
        """The number of clusters, and of U's columns."""
        return sum(len(spans) for spans, _ in self.batches), self.batches[0][0].shape[2]

    def _rotated(self, columns: Array) -> Array:
        return columns if self.middle is None else self.middle @ columns

    @cached_property
    def mean(self) -> Array:
        total = self.rest
        for spans, adjusted in self.batches:
            left = adjusted - spans @ self._rotated(spans.mT) @ adjusted
            total = total + np.tensordot(adjusted, left, ((0, 1), (0, 1)))
        return np.asarray(total)

    def variances(self, loadings: Array) -> Array:
        step = max(_BATCH_NUMBERS // math.prod(self._shape), 1)
        chunks = [loadings[start : start + step] for start in range(0, len(loadings), step)]
        return np.concatenate([*map(self._variances, progress(chunks, "Degrees of freedom"))])

    def _variances(self, loadings: Array) -> Array:
        parts = [(spans, adjusted @ loadings.T) for spans, adjusted in self.batches]
        own = np.concatenate([np.einsum("grs,grs->sg", p, p) for _, p in parts], axis=1)
        left = np.concatenate([(p.mT @ spans).swapaxes(0, 1) for spans, p in parts], axis=1)
        left = np.ascontiguousarray(left)
        right = left if self.middle is None else left @ self.middle
        products = left @ right.mT if left.shape[1] < left.shape[2] else left.mT @ right
        diagonal = np.vecdot(own, own - 2 * np.vecdot(left, right))
        return 2 * (diagonal + np.einsum("sij,sji->s", products, products))

    def variance(self, loadings: Array) -> Array:
        """Where all pairs of clusters would be too many, those of an even sample stand for them."""
        parts = [(spans, adjusted @ loadings.T) for spans, adjusted in self.batches]
        total, sizes = np.zeros(2), []
        for spans, p in parts:
            outer = p @ p.mT
            total += _squares(outer - spans @ self._rotated(spans.mT) @ outer)
            sizes.append(np.einsum("grr->g", outer))
        (clusters, width), size = self._shape, len(loadings)
        if min(clusters, width) * clusters * width * size**2 <= _EXACT_OPERATIONS:
            return total + self._across(np.concatenate([spans.mT @ p for spans, p in parts]))
        drawn = min(max(int((_EXACT_OPERATIONS / width) ** 0.5 / size), 8), clusters)
        ranks = ((np.arange(drawn) + 0.5) * clusters / drawn).astype(int)
        chosen = np.isin(np.arange(clusters), np.argsort(np.concatenate(sizes))[ranks])
        marks = np.split(chosen, np.cumsum([len(each) for each in sizes])[:-1])
        images = [spans[at].mT @ p[at] for (spans, p), at in zip(parts, marks, strict=True)]
        pairs = clusters * (clusters - 1) / (drawn * (drawn - 1))
        return total + pairs * self._across(np.concatenate(images))

    def _across(self, images: Array) -> Array:
        """The sum over pairs of different clusters, whose Uᵀp are `images`."""
        rotated, size = self._rotated(images), images.shape[2]
        own = _squares(images.mT @ rotated)
        if len(images) <= images.shape[1]:
            pairs = (image.T @ rotated for image in images)
            return np.sum([(_squares(each)[0], np.vdot(each, each)) for each in pairs], 0) - own
        total, (left, right) = 0.0, (each.reshape(len(each), -1) for each in (images, rotated))
        for a in range(images.shape[1]):
            first = (images[:, a].T @ left).reshape(size, -1, size)
            second = (rotated[:, a].T @ right).reshape(size, -1, size)
            total += np.sum(first * (second + second.transpose(2, 1, 0)))
        squares = np.vdot(
            *(np.tensordot(each, each, ((0, 2), (0, 2))) for each in (images, rotated))
        )
        return np.array([total, squares]) - own

    def with_shocks(self, sums: list[Array], adjusted: list[Array]) -> "ClusterBlocks":
        """The same if each cluster also shares a shock u, given Uᵀu and (AP)ᵀu for each batch.

        That adds a row to p, and as many columns again to U. K must be the identity.
        """
        batches, identity = [], np.eye(self._shape[1])
        for (spans, own), total, extra in zip(self.batches, sums, adjusted, strict=True):
            wide = np.block([[spans, 0 * spans], [0 * total[:, None], total[:, None]]])
            batches.append((wide, np.concatenate([own, extra[:, None]], axis=1)))
        spread = sum(each.T @ each for each in sums)
        middle = np.block([[identity - spread, identity], [identity, 0 * identity]])
        return ClusterBlocks(tuple(batches), middle, self.rest)

    def summed(self) -> Moments:
        """The moments without the clusters, in k⁴ numbers."""
        images = np.concatenate([spans.mT @ adjusted for spans, adjusted in self.batches])
        own = np.concatenate([adjusted.mT @ adjusted for _, adjusted in self.batches])
        rotated = self._rotated(images)
        shared = images.mT @ rotated
        products = np.tensordot(own - shared, own - shared, (0, 0))
        products -= np.tensordot(shared, shared, (0, 0))
        pairs = (np.tensordot(each, each, (0, 0)) for each in (images, rotated))
        products += np.tensordot(next(pairs), next(pairs), ((0, 2), (0, 2))).swapaxes(1, 2)
        form = products + products.transpose(1, 2, 3, 0)
        return Moments(self.mean, form.reshape(self.mean.size, -1))


def _squares(blocks: Array) -> Array:
    """Σ tr(S²) + (tr S)²; and Σ tr(S²), which is Σ‖S‖² for a cluster with itself."""
    squares = np.sum(blocks * blocks.mT)
    return np.array([squares + np.sum(np.einsum("gss->g", blocks) ** 2), squares])


def satterthwaite(moments: Moments | ClusterBlocks, loadings: Array) -> Array:
    """For each combination, the df of the χ² that has its estimated variance's two moments."""
    variances = moments.variances(loadings)
    means = np.vecdot(loadings @ moments.mean, loadings)
    return 2 * means**2 / np.where(variances > 0, variances, np.nan)


def wishart_df(
    moments: Moments | ClusterBlocks, loadings: Array, unevenness: float | None = None
) -> float:
    """The same for the Wishart distribution and several combinations.

    Noise that comes from the clusters' unequal weights harms the estimate's inverse less than a
    Wishart's does. Given their `unevenness`, some of the df that restrictions cost are given back.
    """
    size, (values, vectors) = len(loadings), np.linalg.eigh(loadings @ moments.mean @ loadings.T)
    total, squares = moments.variance((vectors / np.sqrt(values)).T @ loadings)
    df = size * (size + 1) / total
    if unevenness is None:
        return df
    # These would be the df if no noise came from within clusters, and the clusters were alike.
    most = unevenness * size**2 / max(total - squares, 1e-300)
    return df + _GIVEN_BACK * (size - 1) * max(1 - df / most, 0)
