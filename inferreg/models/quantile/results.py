"""The results of quantile regression at one quantile."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.quantile.covariance import QuantileErrors
from inferreg.models.quantile.solver import (
    QuantileFit,
    check_loss,
    marginal_quantiles,
    quantile_fits,
    quantile_text,
)
from inferreg.records import Array, record, stored
from inferreg.report import fixed, significant
from inferreg.results.base import Facts
from inferreg.results.inferential import InferentialResults


@record("quantile-results")
class QuantRegResults(InferentialResults):
    """A linear model for one quantile of the response, given the predictors."""

    fit: QuantileFit

    @property
    def q(self) -> float:
        """The quantile."""
        return self.fit.q

    @property
    def unique(self) -> bool:
        """Whether no other coefficients have as small a loss."""
        return self.fit.unique

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

    @stored
    def _losses(self) -> Array:
        """The total loss of the fit, and that of the response's own quantile."""
        (level,) = marginal_quantiles(self.design.rows, _response, [self.q])
        return self.design.rows.reduce(partial(_losses, self.fit, level))

    @property
    def loss(self) -> float:
        """The minimum of Σ w·ρ(y − xβ)."""
        return float(self._losses[0])

    @property
    def prsquared(self) -> float:
        """Koenker and Machado's R¹: one less the ratio of `loss` to that of an intercept alone."""
        loss, null = self._losses.tolist()
        return 1 - loss / null if null else np.nan

    def _covariance(self, cov_type: str, cov_kwds: dict[str, Any], use_t: Any) -> Covariance:
        errors = QuantileErrors(str(cov_type).lower(), cov_kwds, use_t in (None, True))
        return errors.covariances([self.fit], self.design)[0]

    def _refit(self, rows: Rows) -> QuantileFit:
        return quantile_fits(rows, [self.q])[0]

    @property
    def _loss_name(self) -> str:
        return f"check loss at {quantile_text([self.q])}"

    def _loss(self, block: Block) -> Array:
        return check_loss(self.q, block.y - self.fit.predictor(block))

    def _statistics(self) -> dict[str, Any]:
        return super()._statistics() | {"q": self.q, "loss": self.loss, "prsquared": self.prsquared}

    def _facts(self) -> tuple[Facts, Facts]:
        left, _ = super()._facts()
        return left, [
            ("Quantile", quantile_text([self.q])),
            ("Pseudo R-squared", fixed(self.prsquared, 4)),
            ("Check Loss", significant(self.loss)),
        ]

    def _notes(self) -> list[str]:
        return [*super()._notes(), *uniqueness_notes([self.fit])]


def uniqueness_notes(fits: Sequence[QuantileFit]) -> list[str]:
    """A sentence that names the quantiles whose solution is not unique, if there are any."""
    tied = quantile_text(fit.q for fit in fits if not fit.unique)
    note = f"The solution is not unique at q = {tied}: other coefficients have the same loss."
    return [note] if tied else []


def _response(block: Block) -> tuple[Array, Array | None]:
    return block.y if block.offset is None else block.y - block.offset, block.weights


def _losses(fit: QuantileFit, level: float, block: Block) -> Array:
    y, weights = _response(block)
    losses = check_loss(fit.q, np.array([y - block.dot(fit.theta), y - level]))
    return losses.sum(axis=1) if weights is None else np.dot(losses, weights)
