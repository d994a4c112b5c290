"""A least-squares fit with absorbed effects."""

from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.data.block import Block
from inferreg.data.grouped import Grouping
from inferreg.data.products import from_stacked, stacked
from inferreg.errors import DataError
from inferreg.formula.coding import Coding
from inferreg.records import UNSAVED, Array, record

if TYPE_CHECKING:
    from inferreg.core.absorption.system import EffectsSystem

_BASIS_NUMBERS, _GATHERED_NUMBERS = 4_000_000, 60_000


@record("absorbed-factors")
class Factors:
    """The absorbed factors. Their levels are numbered in one run, factor after factor."""

    groupings: tuple[Grouping, ...]

    @cached_property
    def starts(self) -> Array:
        """Where each factor's levels start, and last the number of levels."""
        return np.cumsum([0, *(grouping.size for grouping in self.groupings)])

    def span(self, factor: int) -> slice:
        """Where one factor's levels are."""
        return slice(*self.starts[factor : factor + 2].tolist())

    def levels(self, block: Block) -> list[Array]:
        """For each factor, each row's level."""
        levels = []
        for grouping, start in zip(self.groupings, self.starts, strict=False):
            codes = grouping.codes(block)
            if grouping.cells is not None and codes.min(initial=0) < 0:
                raise DataError(
                    "Some rows have a combination of absorbed levels that the fit did not see, "
                    "so its effect is unknown. Drop those rows."
                )
            levels.append(codes + start if start else codes)
        return levels

    def total(self, effects: Array, block: Block) -> Array:
        """Each row's sum of effects, given one for each level or several rows of them."""
        first, *rest = (effects.take(levels, axis=-1) for levels in self.levels(block))
        return sum(rest, first)


@record("sweep")
class Sweep:
    """The projection of a design's columns and target on the absorbed factors' dummies.

    Attributes
    ----------
    coding
        That of swept blocks.
    shift, y_shift
        Rough means, which are subtracted first.
    table
        For each level, its effect on each shifted column and last on the target.
    """

    factors: Factors
    coding: Coding
    shift: Array
    y_shift: float
    table: Array

    def centred(self, block: Block) -> Block:
        """The block less the rough means."""
        return block.with_(shift=self.shift, y_shift=self.y_shift)

    def __call__(self, block: Block) -> Block:
        """The block with the effects swept out of every column."""
        columns = stacked(self.centred(block))
        step = max(_GATHERED_NUMBERS // len(columns), 64)
        for levels in self.factors.levels(block):
            for start in range(0, block.n, step):
                rows = slice(start, start + step)
                columns[:, rows] -= self.table.take(levels[rows], axis=0).T
        return from_stacked(columns, self.coding, block)


@record("absorbed-fit")
class AbsorbedFit(LinearFit):
    """A fit of the swept target on the swept columns. Its methods take blocks as they come.

    Attributes
    ----------
    effects
        That of each level on the shifted target, beside the shifted columns.
    free_effects
        Rows of effects that sum to zero on every row of the data, and so are not identified.
    sizes
        The root mean square of each shifted column.
    within_tss
        The sum of squares of the swept target.
    informative
        Whether each level has a row that is not a singleton. A singleton is a row that is alone
        in one of its levels, or would be once other singletons were removed.
    n_singletons
        How many there are.
    """

    absorbs: ClassVar[bool] = True

    sweep: Sweep
    effects: Array
    free_effects: Array
    sizes: Array
    within_tss: float
    informative: Array
    n_singletons: int
    system: "EffectsSystem | None" = field(default=None, metadata=UNSAVED)

    @property
    def factors(self) -> Factors:
        return self.sweep.factors

    @property
    def effects_rank(self) -> int:
        """The degrees of freedom that the effects use."""
        return round(self.nobs - self.df_resid - self.rank)

    def regressors(self, block: Block) -> Block:
        return self.sweep(block)

    def predictor(self, block: Block, theta: Array | None = None) -> Array:
        effects = self.factors.total(self.effects, block)
        return super().predictor(self.sweep.centred(block), theta) + effects + self.sweep.y_shift

    def residuals(self, block: Block) -> Array:
        effects = self.factors.total(self.effects, block)
        return super().residuals(self.sweep.centred(block)) - effects

    def scores(self, block: Block) -> tuple[Array, Array]:
        scores, leverage = super().scores(block)
        return scores, leverage + self.effects_leverage(block)

    def singletons(self, block: Block) -> Array:
        """Which rows are singletons."""
        return self.factors.total(~self.informative, block)

    def effects_basis(self, block: Block) -> list[Any]:
        """The rows' dummies in an orthonormal basis: see `EffectsSystem.basis`."""
        from scipy import sparse

        if self.system is None:
            raise DataError(
                "This needs the cross-tabulation of the absorbed factors, and a loaded result "
                "holds none. Fit the model again."
            )
        levels = np.column_stack(self.factors.levels(block))
        ends = np.arange(block.n + 1) * levels.shape[1]
        shape = (block.n, len(self.effects))
        return self.system.basis(
            sparse.csr_array((np.ones(levels.size), levels.ravel(), ends), shape)
        )

    def effects_variance(self, block: Block) -> Array:
        """dᵀ(DᵀWD)⁻d for each row's dummies d."""
        others = len(self.effects) - max(grouping.size for grouping in self.factors.groupings)
        step, variance = max(_BASIS_NUMBERS // (others + 1), 1_000), np.zeros(block.n)
        for rows in (slice(start, start + step) for start in range(0, block.n, step)):
            for part in self.effects_basis(block.take(rows)):
                variance[rows] += (part * part).sum(axis=1)
        return variance

    def effects_leverage(self, block: Block) -> Array:
        """The part of each row's leverage that is due to the effects."""
        variance = self.effects_variance(block)
        return variance if block.weights is None else variance * block.weights

    def predictable(self, block: Block) -> Array:
        """Whether each row's prediction is the same for every best fit."""
        known: Any = (np.abs(self.factors.total(self.free_effects, block)) < 1e-6).all(axis=0)
        if self.null.size:
            size = (np.abs(self.sweep.centred(block).matrix()) + self.sizes) @ np.abs(self.null)
            known &= (np.abs(self.sweep(block).dot(self.null)) <= 1e-7 * size).all(axis=1)
        return known
