"""Generalised least squares: ordinary least squares on rows multiplied by L⁻¹, where LLᵀ = Σ."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial

import numpy as np

from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.core.parameters import Coordinates
from inferreg.core.projection import RowWise
from inferreg.data.block import Block
from inferreg.data.design import MemoryDesign
from inferreg.data.products import dense_coding, from_stacked, stacked
from inferreg.data.rows import MemoryRows
from inferreg.errors import DataError
from inferreg.formula.coding import Coding
from inferreg.records import UNSAVED, Array, record

WHITENED = "whitened columns"
"""The key in `Block.extras` of L⁻¹ times the shifted columns and the target."""


@record("whitening")
class Whitening(RowWise):
    """Multiplication by L⁻¹. Scores are those of the whitened rows; predictions are not."""

    log_determinant: float = 0.0
    coding: Coding | None = field(default=None, metadata=UNSAVED)
    whiten: Callable[[Array], Array] | None = field(default=None, metadata=UNSAVED)

    independent = False

    def __call__(self, block: Block) -> Block:
        assert self.coding is not None
        return from_stacked(block.extras[WHITENED], self.coding, block)

    def applied(self, block: Block, columns: Array) -> Array:
        assert self.whiten is not None
        return self.whiten(columns)


def _whitened(sigma: Callable[[], Array], columns: Array) -> Array:
    return _solved(lower_factor(sigma()), columns)


def _solved(lower: Array, columns: Array) -> Array:
    from scipy.linalg import solve_triangular

    return solve_triangular(lower, columns.T, lower=True, check_finite=False).T


def lower_factor(sigma: Array) -> Array:
    """L, for a matrix that must be a covariance."""
    from scipy.linalg import cholesky

    diagonal = sigma.diagonal()
    if np.isfinite(sigma).all() and (diagonal > 0).all():
        scale = np.sqrt(diagonal)
        for start in range(0, len(sigma), 256):
            part = slice(start, start + 256)
            skew = np.abs(sigma[part, start:] - sigma[start:, part].T)
            if (skew > 1e-8 * np.outer(scale[part], scale[start:])).any():
                raise DataError("sigma is not symmetric. Pass the covariance, not a factor of it.")
        try:
            lower = cholesky(sigma.T, lower=True, check_finite=False)
            if (lower.diagonal() > 1e-7 * scale).all():
                return lower
        except np.linalg.LinAlgError:
            pass
    raise DataError(
        "sigma must be finite and positive definite on the rows used. Check it for missing values "
        "and for rows that are perfectly correlated."
    )


def with_ones(block: Block) -> Array:
    """What is whitened, as rows: the shifted columns, the target, and ones."""
    return np.vstack([stacked(block), np.ones(block.n)])


def generalised_least_squares(
    rows: MemoryRows, sigma: Callable[[], Array]
) -> tuple[LinearFit, Array]:
    """The fit, and the whitened columns that its methods expect in `Block.extras`."""
    block, lower = rows.collect("GLS"), lower_factor(sigma())
    whitened = _solved(lower, with_ones(block))
    projection = Whitening(-float(np.log(lower.diagonal()).sum()), whiten=partial(_whitened, sigma))
    fit = whitened_fit(rows, block, whitened, 1 / lower.diagonal()[:, None], projection)
    return replace(fit, log_weights=2 * projection.log_determinant), whitened[:-1]


def whitened_fit(
    rows: MemoryRows, block: Block, whitened: Array, gain: Array | float, projection: Whitening
) -> LinearFit:
    """The fit to `rows`, which are all in `block`, from their `with_ones` once whitened.

    `gain` is about what whitening multiplies each row's own errors by.
    """
    columns, ones, coding = whitened[:-1], whitened[-1], dense_coding(rows.coding)
    response = columns[-1] + block.y_shift * ones
    if coding.rounding is not None:
        # Rounding errors are not correlated as the columns are, so whitening scales them apart.
        errors = coding.rounding * np.linalg.norm(block.raw() * gain, axis=0)
        lengths = np.linalg.norm(columns[:-1], axis=1)
        coding = replace(coding, rounding=errors / np.where(lengths, lengths, 1))
    inner = least_squares(MemoryRows(from_stacked(columns, coding, block)))
    constant = rows.coding.constant
    level = 0.0 if constant is None else constant * rows.y_shift
    if constant is None:
        implied = inner.root @ (ones @ columns[:-1].T @ inner.root)
        spanned = np.linalg.norm(implied @ columns[:-1] - ones) <= 1e-9 * np.linalg.norm(ones)
        constant = implied if spanned else None
    theta, coordinates = inner.centred + level, Coordinates.of(rows)
    deviations = columns[-1] - ones * (ones @ columns[-1]) / (ones @ ones)
    raw_tss, centred_tss = float(response @ response), float(deviations @ deviations)
    return replace(
        inner,
        coordinates=coordinates,
        params=np.where(inner.aliased, np.nan, coordinates.to_user(theta)),
        theta=theta,
        constant=constant,
        centred_tss=centred_tss if centred_tss > 1e-30 * raw_tss else 0.0,
        raw_tss=raw_tss,
        projection=replace(projection, coding=coding),
    )


def with_whitened(design: MemoryDesign, columns: Array) -> MemoryDesign:
    """The design with the whitened columns of its rows in `Block.extras`."""
    every = np.zeros((len(columns), design.source.n))
    every[:, slice(None) if design.kept is None else design.kept] = columns
    return replace(design, memory=design.memory.with_extras({WHITENED: every}))
