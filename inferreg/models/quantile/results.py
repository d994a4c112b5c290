"""The results of quantile regression at one quantile."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Offer, Specification
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.models.quantile.covariance import OFFER
from inferreg.models.quantile.held import Deferred
from inferreg.models.quantile.solver import (
    QuantileFit,
    check_loss,
    marginal_quantiles,
    quantile_text,
)
from inferreg.records import Array, record, stored, unlocked
from inferreg.results.inferential import InferentialResults
from inferreg.results.statistics import PRSQUARED, Statistic, TableColumn


@record("quantile")
class QuantRegResults(InferentialResults):
    """A linear model for one quantile of the response, given the predictors."""

    fit: QuantileFit

    @classmethod
    def _deferred(
        cls, model: ModelData, fit: QuantileFit, design: Design, asked: Specification
    ) -> Self:
        """The result, whose covariance will be found from this `design` when it is first read."""
        result, find = cls.__new__(cls), Deferred(partial(OFFER.covariance, fit, design, asked))
        vars(result).update(
            model=model, model_name="QuantReg", fit=fit, fit_options={"q": fit.q}, _waiting=find
        )
        return result

    @unlocked  # type: ignore[misc]
    def covariance(self) -> Covariance:
        """The record behind the standard errors."""
        return vars(self)["_waiting"]()

    @property
    def q(self) -> float:
        """The quantile."""
        return self.fit.q

    @property
    def unique(self) -> bool:
        """Whether no other coefficients have as small a loss."""
        return self.fit.unique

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

    @staticmethod
    def _offer(fit: QuantileFit) -> Offer:
        return OFFER

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("q", "Quantile", lambda q: quantile_text([q]))
        yield from (PRSQUARED, Statistic("loss", "Check Loss"))

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        return (replace(each, part=f"q = {self.q:g}") for each in super()._table_columns(alpha))


def _response(block: Block) -> tuple[Array, Array | None]:
    return block.y if block.offset is None else block.y - block.offset, block.weights


def _losses(fit: QuantileFit, level: float, block: Block) -> Array:
    y, weights = _response(block)
    losses = check_loss(fit.q, np.array([y - block.dot(fit.theta), y - level]))
    return losses.sum(axis=1) if weights is None else np.dot(losses, weights)
