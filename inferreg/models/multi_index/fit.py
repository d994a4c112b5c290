"""The record of a multi-index fit."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from inferreg.core.factorise import complement
from inferreg.core.fit import Fit
from inferreg.core.likelihood import LikelihoodFit, Refit
from inferreg.core.newton import NotConverged, OutOfRange, Point, inverse_root
from inferreg.core.parameters import ONE_PREDICTOR, Coordinates, ParameterBlock
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.limits import require_memory
from inferreg.models.glm.options import starting_theta
from inferreg.models.multi_index.density import Density
from inferreg.models.multi_index.objective import MultiIndex
from inferreg.models.multi_index.solver import (
    FLAT,
    flat_directions,
    least_deviance,
    maximise,
    relative,
)
from inferreg.parallel import one_blas_thread
from inferreg.records import Array, frozen, record


@record("design-basis")
class DesignBasis:
    """The design's own columns, as a `Fit` of them all would describe them."""

    coordinates: Coordinates
    root: Array
    null: Array
    aliased: Array
    constant: Array | None


@frozen
class MultiIndexFit(LikelihoodFit):
    """The maximum of a `Density`. Its deviance is −2 times its log-likelihood.

    Attributes
    ----------
    n_constants
        How many predictors have a constant of their own.
    n_held
        How many of the last columns of `root` are directions in which θ is on its boundary.
    """

    response: Density = field(kw_only=True)
    basis: DesignBasis
    n_constants: int
    n_held: int

    @classmethod
    def of(
        cls,
        rows: Rows,
        density: Density,
        blocks: tuple[ParameterBlock, ...],
        start_params: Any = None,
        maxiter: int = 100,
    ) -> Self:
        """Maximise the likelihood."""
        size = blocks[-1].stop or 0
        require_memory(10 * size**2, f"A fit of {size:,} parameters", "Merge levels.")
        with one_blas_thread():
            model = MultiIndex.of(rows, density, blocks)
            return cls.at(model, *cls._solve(model, _given(model, start_params), maxiter))

    @staticmethod
    def _solve(model: MultiIndex, start: Array | None, maxiter: int) -> tuple[Array, int]:
        return maximise(model, start, maxiter)

    @classmethod
    def at(cls, model: MultiIndex, theta: Array, iterations: int) -> Self:
        """The record of the fit at the best θ."""
        point, scales = model.at(theta, False), relative(model, theta)
        information = point.information * scales * scales[:, None] / model.unit(point)
        for j in model.density.positive:
            if 0 < theta[j] < 1 and abs(information[j, j]) < FLAT:
                return cls.at(model, theta * (np.arange(-len(theta), 0) != j), iterations)
        held = _boundary(model, information)
        free = complement(held.T)
        turn = inverse_root(free.T @ information @ free)
        if turn is None:
            raise NotConverged("The likelihood is flat at the estimate. Use fewer terms.")
        mean_weight, whole = model.unit(point), model.whole
        root = model.directions * scales @ np.hstack([free @ turn, held]) / mean_weight**0.5
        (aliased, null), own = model.aliasing, not model.density.has_intercepts
        columns = Coordinates.of(model.rows), whole.basis.root, whole.null, whole.aliased
        constants = [rank.constant for rank in model.ranks if own]
        return cls(
            coordinates=model.coordinates,
            params=np.where(aliased, np.nan, model.coordinates.to_user(theta)),
            theta=theta,
            root=root,
            null=null,
            dispersion=1.0,
            nobs=model.nobs,
            df_resid=model.nobs - root.shape[1],
            constant=whole.constant if own and constants[0] is not None else None,
            blocks=model.blocks,
            response=model.density,
            deviance=point.value,
            iterations=iterations,
            basis=DesignBasis(*columns, whole.constant),
            n_constants=sum(each is not None for each in constants),
            n_held=held.shape[1],
        )

    @cached_property
    def columns(self) -> Fit:
        parts = dict(vars(self.basis))
        params = np.where(parts.pop("aliased"), np.nan, 0.0)
        theta = np.zeros(len(params))
        return Fit.like(self, **parts, params=params, theta=theta, blocks=ONE_PREDICTOR)

    @property
    def on_boundary(self) -> Array | None:
        return np.eye(self.rank)[:, self.rank - self.n_held :] if self.n_held else None

    def scores(self, block: Block) -> Scores:
        with np.errstate(all="ignore"):
            scores = self.response.of_rows(block.y, self.predictor(block)).scores
        return Scores.of_predictors(self.blocks, block, scores * block.row_weights)

    def predictor_terms(self, block: Block, observed: bool | None) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            found = self.response.of_rows(block.y, self.predictor(block))
        pairs = [found.pairs.get((0, k), np.zeros(block.n)) for k in range(len(self.predictors))]
        information = np.vstack([*pairs, next(iter(found.borders))])
        return found.scores[:1] * block.row_weights, information[None] * block.row_weights

    def residuals(self, block: Block, kind: str = "response") -> Array:
        return self.response.residuals(block, self.predictor(block), kind)

    def refit(self, rows: Rows) -> "MultiIndexFit":
        return self.of(rows, self.response, self.blocks, None if self.n_held else self.params)

    def _model(self, design: Design) -> MultiIndex:
        return MultiIndex.of(design.rows, self.response, self.blocks)

    def null_deviance(self, design: Design) -> float:
        constant, width = self.basis.constant, len(self.basis.root)
        columns = np.zeros((width, 0)) if constant is None else constant[:, None]
        with one_blas_thread():
            return least_deviance(self._model(design).within(columns))

    def deviance_within(self, design: Design, columns: Array) -> float:
        with one_blas_thread():
            return least_deviance(self._model(design).within(self.basis.root @ columns))

    def rank_within(self, design: Design, columns: Array) -> int:
        return self._model(design).within(self.basis.root @ columns).directions.shape[1]

    @property
    def unrestricted(self) -> Self:
        return replace(self, n_held=0)

    def objective(self, design: Design) -> MultiIndex:
        if self.n_held:
            raise FitError(
                "The estimate is on the boundary, where the likelihood has no profile. Fit the "
                "simpler model that the summary's note describes, or use method='wald'."
            )
        return self._model(design)

    def restricted(self, objective: Any) -> Refit:
        refit = super().restricted(objective)

        def in_range(theta: Array, free: Array) -> tuple[Array, Point]:
            for j in self.response.positive:
                if theta[j] <= 0:
                    if not np.abs(objective.directions[j] @ free).max(initial=0) > 1e-9:
                        raise OutOfRange
                    theta = np.where(np.arange(-len(theta), 0) == j, self.theta, theta)
            return refit(theta, free)

        return in_range


def _given(model: MultiIndex, start_params: Any) -> Array | None:
    theta = starting_theta(start_params, model.coordinates)
    aliased, null = model.aliasing
    return None if theta is None else theta - null @ theta[aliased]


def _boundary(model: MultiIndex, information: Array) -> Array:
    """The flat directions that move a block whose limit is a valid model."""
    if not model.density.edges or not (flat := flat_directions(information)).size:
        return information[:, :0]
    widths = [root.shape[1] for root in model.roots] + [1] * model.n_auxiliary
    edges = np.zeros(len(widths), dtype=bool)
    edges[list(model.density.edges)] = True
    _, shares, turn = np.linalg.svd(flat[np.repeat(edges, widths)], full_matrices=False)
    return flat @ turn[shares > 0.1].T
