"""CR2, Bell and McCaffrey's cluster covariance, with Satterthwaite's degrees of freedom.

Let Q be the design in a basis that is orthonormal under the weights W, and P = WQ, so that the
hat matrix is H = QPᵀ. Then (I − H)(I − H)ᵀ = I − UKUᵀ, with U = Q and K = I if there are no
weights, and otherwise U = [P, Q] and K = [[0, I], [I, −PᵀP]]. A cluster's residuals are
multiplied by A, the inverse square root of its block of that matrix. Since A is the identity
outside the span of the cluster's rows of U, each cluster is first cut down to the triangle of its
QR factorisation, and no matrix grows with its size.
"""

from collections.abc import Iterator
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.factorise import upper_factor
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.cluster import cluster_note
from inferreg.covariance.sandwich import FULL_LEVERAGE
from inferreg.data.block import Block
from inferreg.data.products import unfolded
from inferreg.data.rows import Rows
from inferreg.errors import FitError, NoRows
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import UNWRITTEN, Array, record, stored

_BATCH_NUMBERS = 500_000
_NEEDS_ROWS = (
    "Under CR2, the degrees of freedom of anything but one coefficient need the rows, and a "
    "loaded result holds none. Fit the model again, or pickle the result."
)


@record("satterthwaite-covariance")
class ReducedBias(Covariance):
    """A CR2 covariance. Each combination of coefficients has its own degrees of freedom.

    Attributes
    ----------
    loadings
        Those of the user's coefficients, whose degrees of freedom are all that a file keeps.
    batches
        For clusters of like size, U and AP, each in the cluster's own orthonormal coordinates.
        They would give away the rows of small clusters, so they are never written.
    middle
        K, or None for the identity.
    """

    loadings: Array = field(kw_only=True)
    batches: tuple[tuple[Array, Array], ...] = field(default=(), metadata=UNWRITTEN)
    middle: Array | None = field(default=None, metadata=UNWRITTEN)

    @stored
    def coefficient_df(self) -> Array:
        """The degrees of freedom of each of the `loadings`."""
        return np.broadcast_to(self._dof(self.loadings), len(self.loadings))

    def dof(self, loadings: Array) -> Array | float:
        if self.df == np.inf or not loadings.size:
            return self.df
        if np.array_equal(loadings, self.loadings):
            return self.coefficient_df
        if self.batches:
            return self._dof(loadings)
        given, own = (
            each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-300)
            for each in (loadings, self.loadings)
        )
        nearest = np.abs(given @ own.T).argmax(axis=1)
        along = np.vecdot(given, own[nearest])[:, None] * own[nearest]
        if not np.abs(given - along).max() <= 1e-12:
            raise NoRows(_NEEDS_ROWS)
        return self.coefficient_df[nearest]

    def _dof(self, loadings: Array) -> Array | float:
        if self.df == np.inf or not loadings.size:
            return self.df
        if not self.batches:
            raise NoRows(_NEEDS_ROWS)
        numbers = sum(len(spans) * spans.shape[2] for spans, _ in self.batches)
        step = max(4 * _BATCH_NUMBERS // numbers, 1)
        chunks = [loadings[start : start + step] for start in range(0, len(loadings), step)]
        return np.concatenate([*map(self._satterthwaite, progress(chunks, "Degrees of freedom"))])

    def _images(self, loadings: Array) -> tuple[list[Array], Array, Array]:
        """For each cluster and combination c: p = APc, and then Uᵀp and KUᵀp."""
        adjusted = [each @ loadings.T for _, each in self.batches]
        pairs = zip(self.batches, adjusted, strict=True)
        images = np.concatenate([spans.mT @ each for (spans, _), each in pairs])
        return adjusted, images, images if self.middle is None else self.middle @ images

    def _satterthwaite(self, loadings: Array) -> Array:
        """(tr S)²/tr S², where S = diag(pᵀp) − (Uᵀp)ᵀK(Uᵀp) has a row for each cluster."""
        adjusted, images, rotated = self._images(loadings)
        own = np.concatenate([np.einsum("grs,grs->gs", each, each) for each in adjusted])
        shared = np.einsum("gms,gms->gs", images, rotated)
        left, right = (np.ascontiguousarray(each.transpose(2, 0, 1)) for each in (images, rotated))
        products = left @ right.mT if left.shape[1] < left.shape[2] else left.mT @ right
        squares = np.sum(own * (own - 2 * shared), axis=0) + np.einsum(
            "sij,sji->s", products, products
        )
        return np.sum(own - shared, axis=0) ** 2 / np.where(squares > 0, squares, np.nan)

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        """Pustejovsky and Tipton's approximation by Hotelling's T², which they call HTZ."""
        if self.df == np.inf:
            return 1.0, self.df
        size = len(loadings)
        if not self.batches:
            if size > 1:
                raise NoRows(_NEEDS_ROWS)
            return 1.0, float(np.min(self.dof(loadings)))
        own, shared, _, _ = self._joint_parts(loadings)
        values, vectors = np.linalg.eigh(np.sum(own - shared, axis=0))
        own, shared, images, rotated = self._joint_parts((vectors / np.sqrt(values)).T @ loadings)
        # The total variance of the standardised covariance's entries is the sum, over pairs of
        # clusters, of tr(S²) + (tr S)² for their block S, which is `own` − imagesᵀ·turned.
        traces = [np.einsum("gss->g", each) for each in (own, shared)]
        variance = np.sum(own * (own - 2 * shared)) + traces[0] @ (traces[0] - 2 * traces[1])
        left, right = (each.reshape(len(each), -1) for each in (images, rotated))
        if len(images) <= images.shape[1]:
            for image in images:
                blocks = image.T @ rotated
                variance += np.sum(blocks * blocks.mT) + np.sum(np.einsum("gss->g", blocks) ** 2)
        else:
            for a in range(images.shape[1]):
                first = (images[:, a].T @ left).reshape(size, -1, size)
                second = (rotated[:, a].T @ right).reshape(size, -1, size)
                variance += np.sum(first * (second + second.transpose(2, 1, 0)))
        df = size * (size + 1) / variance
        if df <= size - 1:
            raise FitError(
                f"There is no joint test of {size} restrictions under CR2, since there are too few "
                "clusters for it. Test fewer at once."
            )
        return float((df - size + 1) / df), float(df - size + 1)

    def _joint_parts(self, loadings: Array) -> tuple[Array, Array, Array, Array]:
        adjusted, images, rotated = self._images(loadings)
        own = np.concatenate([each.mT @ each for each in adjusted])
        return own, images.mT @ rotated, images, rotated


def reduced_bias(fit: Fit, rows: Rows, name: str, size: int, use_t: bool) -> Covariance:
    """CR2 for the `size` clusters whose codes are in `Block.extras` under `name`."""
    block = unfolded(rows.collect("CR2"))
    columns, middle = _columns(fit, rows, block, name, size)
    adjust = partial(_adjust, columns, middle, fit.rank)
    places = list(_batches(block.extras[name], columns.shape[1]))
    scores, spans, adjusted = zip(*parallel_map(adjust, progress(places, "CR2")), strict=True)
    sums, clusters = np.concatenate(scores), {name: size}
    reference = "Satterthwaite's degrees of freedom" if use_t else "normal tails"
    return ReducedBias(
        "CR2",
        square_root(sums.T @ sums)[0],
        size - 1 if use_t else np.inf,
        notes=(cluster_note("Bias-reduced standard errors (CR2)", clusters, reference),),
        clusters=clusters,
        loadings=fit.coordinates.to_user(fit.root),
        batches=tuple(zip(spans, adjusted, strict=True)),
        middle=middle,
    )


def _columns(fit: Fit, rows: Rows, block: Block, name: str, size: int) -> tuple[Array, Any]:
    """U and the residuals side by side, above a row of zeros to pad with; and K."""
    regressors, residuals, weights = fit.scores(block)
    parts = [regressors.dot(fit.root), *fit.projection.basis(rows, block, {name: size})]
    middle = None
    if weights is not None and fit.quadratic:
        basis = np.hstack(parts)
        parts, residuals = [basis * weights[:, None], basis], residuals / weights
        identity = np.eye(basis.shape[1])
        middle = np.block([[0 * identity, identity], [identity, -parts[0].T @ parts[0]]])
    elif weights is not None:
        # Other models' working weights are inverse variances, so their rows are whitened.
        roots = np.sqrt(weights)
        parts, residuals = (
            [np.hstack(parts) * roots[:, None]],
            residuals / np.where(roots > 0, roots, 1),
        )
    columns = np.zeros((block.n + 1, sum(part.shape[1] for part in parts) + 1))
    np.concatenate([*parts, residuals[:, None]], axis=1, out=columns[:-1])
    return columns, middle


def _batches(codes: Array, width: int) -> Iterator[Array]:
    """The rows of clusters of like size, a cluster to a line, padded with −1."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    starts, classes = np.cumsum(counts) - counts, np.ceil(4 * np.log2(counts))
    for each in np.unique(classes):
        members = np.flatnonzero(classes == each)
        within = np.arange(counts[members].max())
        step = max(_BATCH_NUMBERS // (len(within) * width), 1)
        for first in range(0, len(members), step):
            batch = members[first : first + step, None]
            yield np.where(
                within < counts[batch], order.take(starts[batch] + within, mode="clip"), -1
            )


def _adjust(columns: Array, middle: Any, rank: int, places: Array) -> tuple[Array, Array, Array]:
    """For some clusters: the adjusted score PᵀAe, and U and AP in their own coordinates."""
    triangles = upper_factor(columns[places])[:, : columns.shape[1] - 1]
    spans, residuals = triangles[..., :-1], triangles[..., -1]
    values, vectors = np.linalg.eigh((spans if middle is None else spans @ middle) @ spans.mT)
    scales = 1 / np.sqrt(np.where(1 - values > FULL_LEVERAGE, 1 - values, np.inf))
    adjusted = (vectors * scales[:, None]) @ (vectors.mT @ spans[..., :rank])
    return np.einsum("gr,grk->gk", residuals, adjusted), np.ascontiguousarray(spans), adjusted
