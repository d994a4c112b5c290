"""Quantile regression: the exact minimiser of the check loss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from functools import partial

import numpy as np

from inferreg.core.curvature import check_rank
from inferreg.core.fit import Fit
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.formula.coding import Coding
from inferreg.models.quantile.band import exact_coefficients
from inferreg.models.quantile.rows import SQUARES, QuantileRows, band_size
from inferreg.parallel import one_blas_thread
from inferreg.progress import progress
from inferreg.records import UNSAVED, Array, frozen

_MOST_AT_ONCE = 20
_BAND_NUMBERS = 10_000_000


def check_loss(q: Array | float, residuals: Array) -> Array:
    """ρ(r) = r·(q − [r < 0])."""
    return residuals * (q - (residuals < 0))


def quantile_text(quantiles: Iterable[float]) -> str:
    """Quantiles for a message or a table, with the digits that tell 0.9999999 from 1."""
    return ", ".join(f"{q:.15g}" for q in quantiles)


@frozen
class QuantileFit(Fit):
    """The fit of one quantile. Its `root` is that of least squares: covariances add the density.

    Attributes
    ----------
    q
        The quantile.
    unique
        Whether no other coefficients have as small a loss.
    resolution
        The size of a residual that is only rounding error.
    neighbours
        The fits at the quantiles that its density is estimated from, if they were found with it.
    linear
        The least-squares fit, which further quantiles of the same rows start from.
    """

    q: float
    unique: bool
    resolution: float
    neighbours: tuple["QuantileFit", ...] = field(default=(), metadata=UNSAVED)
    linear: LinearFit | None = field(default=None, metadata=UNSAVED)

    def residuals(self, block: Block, kind: str = "response") -> Array:
        """The residuals, which are exactly zero for the rows on the hyperplane."""
        return self.denoised(block.y - self.predictor(block), block)

    def denoised(self, distances: Array, block: Block, margin: float = 1.0) -> Array:
        """Set to zero, in place, the rows' distances from the hyperplane that are only rounding error.

        That error grows with the terms that cancel in a prediction, as do those of ``t * g`` when
        t is far from zero. They are formed only for the few rows close enough for it to matter.
        """
        sizes = np.abs(distances)
        near = np.flatnonzero(sizes <= 1e9 * self.resolution + 1e-15 * np.abs(block.y))
        beyond = sizes[near] - margin * self.resolution - 1e-15 * np.abs(block.y[near])
        if len(unsure := np.flatnonzero(beyond > 0)):
            beyond[unsure] -= 4e-15 * np.abs(block.take(near[unsure]).matrix()) @ np.abs(self.theta)
        distances[near[beyond <= 0]] = 0
        return distances

    def scores(self, block: Block) -> Scores:
        residuals, weights = self.residuals(block), block.weights
        slopes = self.q * (residuals != 0) - (residuals < 0)
        return Scores(block, slopes if weights is None else slopes * weights, weights)

    def refit(self, rows: Rows) -> "QuantileFit":
        return quantile_fits(rows, [self.q])[0]

    def loss(self, block: Block) -> Array:
        return check_loss(self.q, block.y - self.predictor(block))

    @property
    def loss_name(self) -> str:
        return f"check loss at {quantile_text([self.q])}"

    @property
    def notes(self) -> list[str]:
        return uniqueness_notes([self])


def uniqueness_notes(fits: Sequence[QuantileFit]) -> list[str]:
    """A sentence that names the quantiles whose solution is not unique, if there are any."""
    tied = quantile_text(fit.q for fit in fits if not fit.unique)
    note = f"The solution is not unique at q = {tied}: other coefficients have the same loss."
    return [note] if tied else []


def quantile_fits(
    rows: Rows, quantiles: Sequence[float], linear: LinearFit | None = None
) -> list[QuantileFit]:
    """Minimise Σ w·ρ(y − xβ) for each quantile. `linear` is the rows' least-squares fit."""
    linear = linear or least_squares(rows)
    check_rank(linear)
    at_once = min(_MOST_AT_ONCE, _BAND_NUMBERS // (band_size(linear.rank) * linear.rank) + 1)
    wanted = np.array(quantiles, dtype=float)
    groups = [wanted[start : start + at_once] for start in range(0, len(wanted), at_once)]
    # NumPy's BLAS and SciPy's take turns here, and each one's threads would spin through the other's.
    with one_blas_thread():
        data = QuantileRows.of(rows, linear)
        solutions = [
            solution
            for group in progress(groups, "Fitting quantiles")
            for solution in exact_coefficients(data, group)
        ]
    return [
        QuantileFit.like(
            linear,
            params=np.where(linear.aliased, np.nan, linear.coordinates.to_user(theta)),
            theta=theta,
            dispersion=1.0,
            q=float(q),
            unique=unique,
            resolution=1e-12 * data.spread,
            linear=linear,
        )
        for q, (theta, unique) in zip(quantiles, solutions, strict=True)
    ]


def marginal_quantiles(
    rows: Rows, values: Callable[[Block], tuple[Array, Array | None]], quantiles: Sequence[float]
) -> Array:
    """The lower quantiles of the `values`, with their weights, that a function gives each block."""
    alone = rows.mapped(partial(_alone, values))
    return np.array([fit.params[0] for fit in quantile_fits(alone, quantiles)])


_INTERCEPT = Coding.of_matrix(["const"], np.ones(1))


def _alone(values: Callable[[Block], tuple[Array, Array | None]], block: Block) -> Block:
    y, weights = values(block)
    ones = np.ones((1, block.n))
    extras = {key: each for key, each in block.extras.items() if key != SQUARES}
    return Block(_INTERCEPT, [ones], y, np.zeros(1), precision=weights, extras=extras)
