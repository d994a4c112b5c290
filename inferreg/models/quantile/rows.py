"""Rows made ready for quantile fits, and a quick way to hyperplanes near the exact ones."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from inferreg.core.curvature import Curvature
from inferreg.core.least_squares import LinearFit
from inferreg.core.medians import typical
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.quantile.columns import widest_dummies
from inferreg.records import Array

WIDE = 40
"""From this many columns, interior-point steps are quicker than the pivots that they save."""

_MOST_PASSES = 14
_MOST_INFLATION = 1e7
"""Columns more collinear than this are made orthonormal, even if that expands dummies."""


SQUARES = "squared length"
"""The key in `Block.extras` of `squares` in the least-squares basis, if they are known already."""


def squares(curvature: Curvature, block: Block) -> Array:
    """Each row's squared length in the basis of the rows' least-squares fit."""
    return block.extras[SQUARES] if SQUARES in block.extras else curvature.squares(block)


def band_size(rank: int) -> int:
    """How many rows the first band holds."""
    return max(500, min(60 * rank, 600 + 30 * rank))


@dataclass(frozen=True, eq=False)
class QuantileRows:
    """Rows whose response is centred and free of ties, and whose weights average about 1.

    Attributes
    ----------
    rows, sample
        All the rows, and a few. Their `Block.extras` are "exact", the response with its ties;
        "draw", a uniform random number; and for bands "length", that of the row times `root`.
    root
        Makes the columns orthonormal under the weights.
    kept
        The columns that are not aliased.
    level
        The coefficients of what was taken from the response.
    start, constant
        Coefficients of a rough central fit, and of a column of ones if the design implies one.
    spread
        The typical distance of the response from its median.
    gram
        The weighted cross-products of the columns, if dummies are to stay as codes.
    band
        How many rows to gather at first: infinitely many if it is quicker to take them all.
    """

    rows: Rows
    sample: Block
    root: Array
    kept: Array
    level: Array | float
    start: Array
    constant: Array | None
    spread: float
    gram: Array | None
    band: float

    @classmethod
    def of(cls, rows: Rows, linear: LinearFit) -> "QuantileRows":
        """Prepare rows, given their least-squares fit."""
        rows, constant = rows.numbered(), rows.coding.constant
        sample = rows.sample(max(min(500 * linear.rank, 12_000), 4_000, 30 * linear.rank))
        response = sample.y if sample.offset is None else sample.y - sample.offset
        middle = 0.0 if constant is None else float(np.sort(response)[sample.n // 2])
        level = 0.0 if constant is None else middle * constant
        start = linear.theta - level
        spread = typical(response - middle) or (linear.centred_tss / rows.n) ** 0.5 or 1.0
        scatter = typical(linear.residuals(sample))
        if scatter > spread:
            # One wild response ruins least squares, which then is a worse start than a flat hyperplane.
            start, scatter = np.zeros_like(start), spread
        unit = 1.0 if sample.weights is None else float(sample.weights.mean())
        root = linear.root * unit**0.5
        gram, band = _gram_if_grouped(rows, linear), float(band_size(linear.rank))
        if rows.n <= (3 if gram is None else 20) * band:
            band = np.inf
        curvature = Curvature(linear.root) if band < np.inf else None
        view = partial(_prepared, curvature, middle, unit, 1e-10 * scatter + 1e-14 * spread)
        sample = view(sample)
        return cls(
            rows.mapped(view).cached(),
            sample,
            root,
            ~linear.aliased,
            level,
            start,
            linear.constant,
            spread,
            None if gram is None else gram / unit,
            band,
        )

    def length(self, step: Array) -> float:
        """The norm of a change of the coefficients, in the basis of `root`."""
        return float(np.linalg.norm(self._in_basis(step)))

    def _in_basis(self, coef: Array) -> Array:
        if self.gram is None:
            return np.linalg.solve(self.root[self.kept], coef[self.kept])
        return coef @ self.gram @ self.root

    @cached_property
    def preference(self) -> Array:
        """In the basis of `root`, what the chosen one of equally good hyperplanes has least of.

        That is its mean height, and then a small fixed tilt to settle what is left.
        """
        places = np.arange(self.root.shape[1])
        height = places == 0 if self.constant is None else self._in_basis(self.constant)
        return height / np.linalg.norm(height) + 1e-3 * np.cos(places**2)

    @cached_property
    def basis(self) -> Array:
        """The sample's rows times `root`, as columns."""
        return np.ascontiguousarray(self.sample.dot(self.root).T)

    def rough_coefficients(self, quantiles: Array, start: Array) -> Array:
        """For each quantile a row of coefficients: `start`, moved to that share of the sample."""
        if self.constant is None:
            return np.tile(start, (len(quantiles), 1))
        ordered = np.sort(self.sample.y - self.sample.dot(start))
        return start + ordered[(quantiles * (len(ordered) - 1)).astype(int), None] * self.constant

    @cached_property
    def robust_start(self) -> Array:
        """`start`, after least squares on clipped residuals for as long as that clearly helps."""
        basis, coef = self.basis, self.start
        gram = basis @ basis.T + 1e-3 * self.sample.n / self.rows.n * np.eye(len(basis))
        residuals = self.sample.y - self.sample.dot(coef)
        scatter = typical(residuals)
        for _ in range(_MOST_PASSES):
            pull = basis @ np.clip(residuals, -2 * scatter, 2 * scatter)
            trial = coef + self.root @ np.linalg.solve(gram, 1.2 * pull)
            residuals = self.sample.y - self.sample.dot(trial)
            if typical(residuals) > (0.95 - len(basis) / self.sample.n) * scatter:
                break
            coef, scatter = trial, typical(residuals)
        return coef

    def near_coefficients(self, quantiles: Array, coefs: Array, misplaced: float) -> Array:
        """Improve hyperplanes until about `misplaced` rows lie between each and its exact fit.

        These are Newton steps, with the gradient of all rows and a kernel estimate of the
        curvature from the sample. They are given up where they do not help, as among ties.
        """
        coefs, trial, size = coefs.copy(), coefs.copy(), len(quantiles)
        losses, distances = np.full((2, size), np.inf)
        strikes, active = np.zeros(size), np.arange(size)
        for _ in range(_MOST_PASSES):
            loss, gradients = self.rows.reduce(partial(_losses, quantiles[active], trial[active]))
            for j, new, gradient in zip(active, loss, gradients @ self.root, strict=True):
                if new > losses[j]:
                    strikes[j] += 1
                    trial[j] = coefs[j] + (trial[j] - coefs[j]) / 3
                    continue
                distance = np.linalg.norm(gradient) * self.rows.n**0.5
                strikes[j] += distance > 0.7 * distances[j]
                coefs[j], losses[j], distances[j] = trial[j], new, distance
                trial[j] += self._newton_step(quantiles[j], trial[j], gradient)
                if distance <= misplaced:
                    coefs[j], strikes[j] = trial[j], np.inf
            active = np.flatnonzero(strikes < 3)
            if not len(active):
                break
        return coefs

    def _newton_step(self, q: float, coef: Array, gradient: Array) -> Array:
        sample, size = self.sample, len(gradient)
        distances = np.abs(sample.y - sample.dot(coef))
        count = max(int(min(0.25, q, 1 - q) * sample.n), 20)
        width = np.partition(distances, count)[count]
        near = np.flatnonzero(distances <= width)
        columns = self.basis.take(near, axis=1)
        if sample.weights is not None:
            columns *= np.sqrt(sample.weights[near])
        # With equal spread this would be the identity, to which a few rows' estimate is drawn.
        # Directions that the sample misses, such as rare dummies, must not get long steps.
        shape = (self.rows.n * (columns @ columns.T) + 3 * size * np.eye(size)) / (count + 3 * size)
        values, vectors = np.linalg.eigh(shape)
        step = vectors @ (gradient @ vectors / np.maximum(values, 0.5))
        return self.root @ step * (2 * width * sample.n / count)


def residuals_and_scores(quantiles: Array, coefs: Array, block: Block) -> tuple[Array, Array]:
    """A row of residuals for each hyperplane, and one of the check function's weighted slopes."""
    residuals = block.dot(coefs.T).T
    np.subtract(block.y, residuals, out=residuals)
    scores = quantiles[:, None] - (residuals < 0)
    if block.weights is not None:
        scores *= block.weights
    return residuals, scores


def _losses(quantiles: Array, coefs: Array, block: Block) -> tuple[Array, Array]:
    residuals, scores = residuals_and_scores(quantiles, coefs, block)
    return np.vecdot(residuals, scores), block.tdot(scores.T).T


def _gram_if_grouped(rows: Rows, linear: LinearFit) -> Array | None:
    if linear.rank < WIDE or not widest_dummies(rows.coding)[~linear.aliased].any():
        return None
    gram = rows.reduce(_gram)
    inflation = gram.diagonal() * np.einsum("ij,ij->i", linear.root, linear.root)
    return gram if inflation.max() < _MOST_INFLATION else None


def _gram(block: Block) -> Array:
    return block.gram(block.weights)[:-1, :-1]


def _prepared(
    curvature: Curvature | None,
    middle: float,
    unit: float,
    jitter: float,
    block: Block,
) -> Block:
    exact = (block.y if block.offset is None else block.y - block.offset) - middle
    draw, shake = _uniforms(block.extras["position"])
    weights = None if block.weights is None else block.weights / unit
    y = exact + (jitter + 1e-14 * np.abs(exact)) * (shake - 0.5)
    extras = {"exact": exact, "draw": draw}
    if curvature is not None:
        extras["length"] = np.sqrt(unit * squares(curvature, block)) + 1e-100
    block = block.with_(precision=weights, counts=None, sampling=None)
    # Set in place, so that the columns stay shared. The solver has no use for the block's target.
    block.y, block.offset, block.extras = y, None, extras
    return block


def _uniforms(positions: Array) -> tuple[Array, Array]:
    """Two numbers in (0, 1) for each position, by a multiply-and-shift hash."""
    bits = (positions + 1).astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(31)
    halves = (bits.view(np.uint32) + 0.5) * 2.0**-32
    return halves[::2], halves[1::2]
