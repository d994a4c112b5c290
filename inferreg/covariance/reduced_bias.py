"""CR2, Bell and McCaffrey's cluster covariance, with Satterthwaite's degrees of freedom.

Let Q be the design in a basis that is orthonormal under the weights W, and P = WQ, so that the
hat matrix is H = QPᵀ. Then (I − H)(I − H)ᵀ = I − UKUᵀ, with U = Q and K = I if there are no
weights, and otherwise U = [P, Q] and K = [[0, I], [I, −PᵀP]]. A cluster's residuals are
multiplied by A, the inverse square root of its block of that matrix. Since A is the identity
outside the span of the cluster's rows of U, each cluster is first cut down to the triangle of its
QR factorisation, and no matrix grows with its size.
"""

from dataclasses import field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from inferreg.core.factorise import upper_factor
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.cluster import cluster_note
from inferreg.covariance.groups import cluster_batches
from inferreg.covariance.sandwich import FULL_LEVERAGE
from inferreg.covariance.satterthwaite import (
    MOST_HIDDEN,
    ClusterBlocks,
    Moments,
    satterthwaite,
    wishart_df,
)
from inferreg.data.block import Block
from inferreg.data.products import unfolded
from inferreg.data.rows import Rows
from inferreg.errors import FitError, NoRows
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import UNSAVED, UNWRITTEN, Array, record, stored

_MOST_SUMMED = 12, 1_500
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
    middle, rest
        As for `ClusterBlocks`.
    summable
        Whether a file may keep the `moments`, as they sum over far more rows than they have terms.
    """

    loadings: Array = field(kw_only=True)
    batches: tuple[tuple[Array, Array], ...] = field(default=(), metadata=UNWRITTEN)
    middle: Array | None = field(default=None, metadata=UNWRITTEN)
    rest: Array | float = field(default=0.0, metadata=UNSAVED)
    summable: bool = field(default=False, metadata=UNSAVED)

    @classmethod
    def of_blocks(cls, blocks: ClusterBlocks, size: int, loadings: Array, summable: bool) -> Self:
        """One that only gives the degrees of freedom, for `size` clusters."""
        _, _, width = blocks.batches[0][0].shape
        rank = blocks.batches[0][1].shape[2]
        summable = summable and rank <= _MOST_SUMMED[0] and rank * width <= _MOST_SUMMED[1]
        own = {"batches": blocks.batches, "middle": blocks.middle, "rest": blocks.rest}
        return cls("CR2", 0.0, size - 1, loadings=loadings, summable=summable, **own)  # type: ignore[arg-type]

    @stored
    def coefficient_df(self) -> Array:
        """The degrees of freedom of each of the `loadings`."""
        if self.df == np.inf or not self.loadings.size:
            return np.full(len(self.loadings), float(self.df))
        return satterthwaite(self._known(), self.loadings)

    @stored
    def moments(self) -> Moments | None:
        """What gives any degrees of freedom without the clusters, for a fit of few columns."""
        return self._blocks.summed() if self.summable else None

    @cached_property
    def _blocks(self) -> ClusterBlocks:
        return ClusterBlocks(self.batches, self.middle, self.rest)

    @property
    def lost(self) -> Array:
        """Which coefficients a single cluster decides, so that their variance is understated."""
        loadings = self.loadings
        if self.middle is None:
            whole = np.vecdot(loadings, loadings)
        else:
            rank, half = loadings.shape[1], len(self.middle) // 2
            whole = -np.vecdot(loadings @ self.middle[half:, half:][:rank, :rank], loadings)
        return np.vecdot(loadings @ self._blocks.mean, loadings) < (1 - MOST_HIDDEN) * whole

    def _known(self) -> Moments | ClusterBlocks:
        if not (self.moments or self.batches):
            raise NoRows(_NEEDS_ROWS)
        return self.moments or self._blocks

    def dof(self, loadings: Array) -> Array | float:
        if self.df == np.inf or not loadings.size:
            return self.df
        if np.array_equal(loadings, self.loadings):
            return self.coefficient_df
        if self.moments or self.batches or not len(self.loadings):
            return satterthwaite(self._known(), loadings)
        given, own = (
            each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-300)
            for each in (loadings, self.loadings)
        )
        nearest = np.abs(given @ own.T).argmax(axis=1)
        along = np.vecdot(given, own[nearest])[:, None] * own[nearest]
        if not np.abs(given - along).max() <= 1e-12:
            raise NoRows(_NEEDS_ROWS)
        return self.coefficient_df[nearest]

    def joint_test(self, loadings: Array, unevenness: float | None = None) -> tuple[float, float]:
        """Pustejovsky and Tipton's approximation by Hotelling's T², which they call HTZ."""
        if self.df == np.inf or len(loadings) == 1:
            return 1.0, float(np.min(self.dof(loadings)))
        return hotelling(len(loadings), wishart_df(self._known(), loadings, unevenness))


def hotelling(size: int, df: float, mean: float = 1.0) -> tuple[float, float]:
    """F's factor and df, if the covariance is `mean` times a Wishart estimate with `df`."""
    if df <= size - 1:
        raise FitError(
            f"There is no joint test of {size} restrictions, since there are too few clusters "
            "for it. Test fewer at once."
        )
    return float(mean * (df - size + 1) / df), float(df - size + 1)


def reduced_bias(fit: Fit, rows: Rows, name: str, size: int, use_t: bool) -> ReducedBias:
    """CR2 for the `size` clusters whose codes are in `Block.extras` under `name`."""
    block = unfolded(rows.collect("CR2"))
    columns, middle = _columns(fit, rows, block, name, size)
    adjust = partial(_adjust, columns, middle, fit.rank)
    places = list(cluster_batches(block.extras[name], columns.shape[1]))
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


def _adjust(columns: Array, middle: Any, rank: int, places: Array) -> tuple[Array, Array, Array]:
    """For some clusters: the adjusted score PᵀAe, and U and AP in their own coordinates."""
    triangles = upper_factor(columns[places])[:, : columns.shape[1] - 1]
    spans, residuals = triangles[..., :-1], triangles[..., -1]
    values, vectors = np.linalg.eigh((spans if middle is None else spans @ middle) @ spans.mT)
    scales = 1 / np.sqrt(np.where(1 - values > FULL_LEVERAGE, 1 - values, np.inf))
    adjusted = (vectors * scales[:, None]) @ (vectors.mT @ spans[..., :rank])
    return np.einsum("gr,grk->gk", residuals, adjusted), np.ascontiguousarray(spans), adjusted
