"""What the results of multi-index models share."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.errors import FitError
from inferreg.models.multi_index.fit import MultiIndexFit
from inferreg.records import stored
from inferreg.results.statistics import DEVIANCE, NULL_DEVIANCE, Statistic

if TYPE_CHECKING:
    from inferreg.results.likelihood import MaximumLikelihood as _Results
else:
    _Results = object


class SeveralIndices(_Results):
    """For a `MultiIndexFit`. It goes before `MaximumLikelihood` among a result's bases."""

    fit: MultiIndexFit

    @property
    def aliased(self) -> list[Any]:
        """The names of the coefficients whose columns earlier ones explain fully."""
        return [self.names[j] for j in np.flatnonzero(self.fit.aliased).tolist()]

    @property
    def df_model(self) -> float:
        """The number of parameters apart from intercepts and auxiliary ones."""
        fit = self.fit
        return fit.rank - fit.n_constants - sum(each.auxiliary for each in fit.blocks)

    @stored
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self.design.rows.reduce(partial(_pearson_chi2, self.fit))

    def _check_comparable(self, other: Self) -> None:
        super()._check_comparable(other)
        own, theirs = (each.fit.response.description for each in (self, other))
        if own != theirs:
            raise FitError(
                f"The models are not nested: one is {own} and the other {theirs}. Compare their aic."
            )

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Distribution", self.fit.response.description, left=True)
        for each in self._likelihood_statistics():
            yield each.shown(each not in (DEVIANCE, NULL_DEVIANCE))


def _pearson_chi2(fit: Fit, block: Block) -> float:
    """The sum of a block's squared Pearson residuals, of which a row may have several."""
    squares = np.square(fit.residuals(block, "pearson")).reshape(block.n, -1).sum(axis=1)
    return float(squares.sum() if block.frequencies is None else np.dot(squares, block.frequencies))
