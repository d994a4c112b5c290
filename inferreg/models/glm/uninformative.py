"""Rows that absorbed effects fit perfectly only at infinity, and that so tell nothing of the slopes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from inferreg.core.absorption.factors import Factors, occupancy
from inferreg.data.block import Block, as_proportions
from inferreg.data.grouped import GroupSums
from inferreg.data.rows import Rows
from inferreg.families.glm import Family
from inferreg.models.glm.absorbed_newton import Predictor
from inferreg.records import Array


@dataclass(frozen=True, eq=False)
class Uninformative:
    """The rows of some `levels`, and those that run off along some `directions`.

    A direction is a step in the coefficients of the columns less `shift`, and in the effects.
    """

    factors: Factors
    family: Family
    shift: Array
    levels: Array
    directions: tuple[Array, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.directions or self.levels.any())

    def marks(self, block: Block) -> Array:
        """Which rows they are."""
        found = self.factors.marked(self.levels, block)
        if self.directions:
            block = as_proportions(block).with_(shift=self.shift)
            predictor = Predictor(self.factors, self.family)
            for direction in self.directions:
                found |= predictor.gains(direction, block)[1] > 1e-5
        return found

    def weightless(self, rows: Rows) -> Rows:
        """The rows, with no weight on these."""
        return rows.mapped(self._weightless) if self else rows

    def _weightless(self, block: Block) -> Block:
        return block.with_(precision=block.row_precision * ~self.marks(block))

    def completed(self, rows: Rows) -> tuple[Self, Array]:
        """With each level whose remaining rows all run off one way; and each level's mean response."""
        found = self
        while True:
            sums = found.weightless(rows).reduce(partial(_level_sums, self.factors, self.family))
            counts, escapes, totals = self.factors.joined(sums).T
            new = (np.abs(escapes) == counts) & (counts > 0)
            if not new.any():
                return found, totals / np.maximum(counts, 1)
            found = replace(found, levels=found.levels | new)


def _level_sums(factors: Factors, family: Family, block: Block) -> tuple[GroupSums, ...]:
    counts = occupancy(block)
    values = np.array([counts, counts * family.escape(block.y), counts * block.y])
    pairs = zip(factors.codes(block), factors.groupings, strict=True)
    return tuple(GroupSums(values, codes, grouping.size) for codes, grouping in pairs)
