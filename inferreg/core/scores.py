"""The rows' scores, in the factored form that every sandwich and bootstrap is built on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inferreg.core.parameters import ParameterBlock
from inferreg.data.block import Block
from inferreg.data.products import from_stacked
from inferreg.formula.coding import Coding
from inferreg.records import Array


class Scores(NamedTuple):
    """A row's score is u·z, for its `residuals` u and its `regressors` z; weights are included in u.

    With one predictor, its information is w·zzᵀ for the `weights` w, where None is ones. In this
    form, sums of scores never expand dummies.
    """

    regressors: Block
    residuals: Array
    weights: Array | None = None

    @classmethod
    def of_predictors(
        cls, blocks: Sequence[ParameterBlock], block: Block, slopes: Sequence[Array] | Array
    ) -> "Scores":
        """Those of several `blocks`, given for each the weighted scores of its value in each row."""
        parts = [each.matrix(block).T * slope for each, slope in zip(blocks, slopes, strict=True)]
        columns = np.vstack([*parts, np.zeros(block.n)])
        coding = Coding.of_matrix(range(len(columns) - 1))
        return cls(from_stacked(columns, coding, block), np.ones(block.n))

    def along(self, directions: Array) -> Array:
        """Each row's score times some directions: n × directions."""
        scores = self.regressors.dot(directions)
        scores *= self.residuals[:, None]
        return scores
