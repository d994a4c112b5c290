"""The fit of a conditional logit."""

from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from inferreg.core.factorise import factorise
from inferreg.core.fit import Fit
from inferreg.core.likelihood import LikelihoodFit
from inferreg.core.newton import NotConverged, inverse_root, minimise
from inferreg.core.parameters import ONE_PREDICTOR, Coordinates, ParameterBlock
from inferreg.core.response_map import Identity
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.products import dense_coding, from_stacked, unfolded
from inferreg.data.rows import MemoryRows, Rows
from inferreg.errors import DataError, FitError, NotApplicable
from inferreg.models.categorical.conditional import ConditionalDeviance, Strata, by_size, chances
from inferreg.models.glm.options import starting_theta
from inferreg.models.multi_index.separation import Cone, term_columns
from inferreg.models.multi_index.solver import finite_optimum
from inferreg.parallel import one_blas_thread
from inferreg.records import UNSAVED, Array, frozen, record

STRATUM, COPIES, CHANCE = "stratum", "copies in the stratum", "chance of being a case"
"""The keys in `Block.extras` of a row's stratum, its frequency weight, and its fitted chance."""

_JOB = "A conditional logit"


@record("relative-log-odds")
class RelativeOdds(Identity):
    """The log odds, apart from the stratum's own level."""

    scale_name = "Relative log odds"

    @property
    def discrete(self) -> bool:
        return True

    @property
    def additive(self) -> bool:
        return False

    @property
    def ratio_name(self) -> str:
        return "odds ratio"


@frozen
class ConditionalFit(LikelihoodFit):
    """A conditional logit's fit. Its residuals need `CHANCE` in a block.

    Attributes
    ----------
    centres
        The mean of each column, by stratum.
    """

    n_strata: int
    centres: Array | None = field(default=None, kw_only=True, metadata=UNSAVED)
    n_strata_dropped: int = 0

    @cached_property
    def columns(self) -> Fit:
        return Fit.like(self, blocks=ONE_PREDICTOR)

    @property
    def idle(self) -> str:
        return "constant within every stratum"

    def scores(self, block: Block) -> Scores:
        """Only their sums over whole strata have a meaning."""
        assert self.centres is not None
        columns = np.vstack([block.matrix().T - self.centres[:, block.extras[STRATUM]], block.y])
        within = from_stacked(columns, dense_coding(block.coding), block)
        return Scores(within, self.residuals(block) * block.row_weights)

    def residuals(self, block: Block, kind: str = "response") -> Array:
        chance = block.extras[CHANCE]
        if kind == "deviance":
            raise NotApplicable(
                "A conditional logit's deviance is a sum over strata, and not rows."
            )
        if kind == "response":
            return block.y - chance
        variance = np.maximum(chance * (1 - chance), 1e-300)
        return (block.y - chance) * np.sqrt(block.row_precision / variance)

    def loss(self, block: Block) -> Array:
        raise NotApplicable("A conditional logit has no loss for a row by itself. Compare the aic.")

    def chances(self, rows: Rows) -> Array:
        """Each row's probability of being a case, given its stratum's number of them."""
        folded = rows.numbered().collect(_JOB)
        block, out = unfolded(folded), np.empty(folded.n)
        eta = self.predict(block)
        for at in by_size(block.extras[STRATUM]):
            out[block.extras["position"][at]] = chances(eta[at], block.y[at])
        return out

    def refit(self, rows: Rows) -> "ConditionalFit":
        return fit_conditional(rows, self.params)

    def objective(self, design: Design) -> ConditionalDeviance:
        return _objective(design.rows)[0]

    def null_deviance(self, design: Design) -> float:
        return self.objective(design).at(0 * self.theta, False).value

    def deviance_within(self, design: Design, columns: Array) -> float:
        if not columns.shape[1]:
            return self.null_deviance(design)
        objective = self.objective(design)
        free = np.linalg.qr(objective.inverse @ self.root @ columns)[0]
        return minimise(objective, 0 * self.theta, 100, 1e-11, free).point.value


def _objective(rows: Rows) -> tuple[ConditionalDeviance, Array, Array]:
    """The deviance, with the design's `Fit.null` and aliased columns within strata."""
    block = rows.collect(_JOB)
    if block.frequencies is not None:
        # A bootstrap's counts repeat whole strata, and the user's own repeat rows within them.
        copies = block.extras.get(COPIES, np.ones(block.n))
        block = unfolded(
            block.with_(precision=block.row_weights / copies, counts=copies, sampling=None)
        )
    tables, weights = list(by_size(block.extras[STRATUM])), block.row_weights
    if block.weights is not None and any(
        (weights[at] != weights[at[:, :1]]).any() for at in tables
    ):
        raise DataError(
            "weights must be the same within each stratum, whose log-likelihood they multiply. "
            "For repeated rows, use freq_weights."
        )
    matrix, centred = np.ascontiguousarray(block.matrix()), []
    for at in tables:
        columns = matrix.take(at, axis=0)
        columns -= columns[:, :1].copy()
        columns -= np.full((1, at.shape[1]), 1 / at.shape[1]) @ columns
        centred.append(columns)
    order, size = np.concatenate(tables, axis=None), matrix.shape[1]
    stacked = np.zeros((size + 1, block.n))
    np.concatenate([each.reshape(-1, size).T for each in centred], axis=1, out=stacked[:-1])
    like = block.with_(
        counts=None, precision=None if block.weights is None else weights[order], extras={}
    )
    within = from_stacked(stacked, dense_coding(block.coding), like)
    noise = (4e-16 + block.coding.coarsest) * np.sqrt(
        np.einsum("i,ij,ij->j", weights, matrix, matrix)
    )
    found = factorise(MemoryRows(within), within.gram(within.weights), weights.sum(), noise)
    directions = found.root * weights.sum() ** 0.5
    inverse = np.zeros(directions.shape[::-1])
    inverse[:, ~found.aliased] = np.linalg.inv(directions[~found.aliased])
    offset = np.zeros(block.n) if block.offset is None else block.offset
    strata = [
        Strata(np.tensordot(each, directions, 1), block.y[at], offset[at], weights[at[:, 0]])
        for at, each in zip(tables, centred, strict=True)
    ]
    objective = ConditionalDeviance(strata, directions, inverse, float(weights.mean()))
    return objective, found.null, found.aliased


def fit_conditional(rows: Rows, start_params: Any = None, maxiter: int = 100) -> ConditionalFit:
    """Maximise the conditional likelihood. Each stratum must have cases and controls."""
    with one_blas_thread():
        objective, null, aliased = _objective(rows)
        if aliased.all():
            raise FitError("No column varies within a stratum. Add a predictor that does.")
        coordinates, zero = Coordinates.unshifted(rows), np.zeros(len(aliased))
        start = starting_theta(start_params, coordinates)
        start = zero if start is None else start - null @ start[aliased]
        plain, nobs = objective.normalised(), sum(each.y.size for each in objective.strata)

        def refuse() -> None:
            goal = plain.at(zero, False).score @ plain.inverse / nobs**0.5
            cone = Cone(plain.directions, goal, plain.violations)
            cone.refuse(term_columns(rows.coding), "Drop or merge those terms.")

        theta, iterations = finite_optimum(plain, start, maxiter, nobs, refuse)
        point = objective.at(theta, False)
    if (turn := inverse_root(point.information)) is None:
        raise NotConverged("The likelihood is flat at the estimate. Use fewer terms.")
    return ConditionalFit(
        coordinates=coordinates,
        params=np.where(aliased, np.nan, theta),
        theta=theta,
        root=objective.directions @ turn,
        null=null,
        dispersion=1.0,
        nobs=nobs,
        df_resid=nobs - len(turn),
        constant=None,
        blocks=(ParameterBlock(None, 0, len(theta)),),
        response=RelativeOdds(),
        deviance=point.value,
        iterations=iterations,
        centres=_centres(rows.collect(_JOB)),
        n_strata=sum(len(each.y) for each in objective.strata),
    )


def _centres(block: Block) -> Array:
    codes, weights = block.extras[STRATUM], block.row_weights
    sums = [np.bincount(codes, column * weights) for column in block.matrix().T]
    return np.array(sums) / np.maximum(np.bincount(codes, weights), 1e-300)
