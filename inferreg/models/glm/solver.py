"""Generalised linear models by maximum likelihood."""

import math
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import EXACT
from inferreg.core.likelihood import LikelihoodFit, Refit
from inferreg.core.newton import Basis, NotConverged, Point, inverse_root, minimise, rotated
from inferreg.core.parameters import Coordinates
from inferreg.core.scores import Scores
from inferreg.data.block import TRIALS, Block, as_proportions
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.families import Gaussian
from inferreg.families.glm import Family
from inferreg.families.response import Response, response_totals
from inferreg.formula.coding import Coding
from inferreg.limits import require_memory
from inferreg.models.glm.edge import Region, valid_minimum
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.objective import Deviance, predictor, squared_pearson, weighted_terms
from inferreg.models.glm.start import DesignRank, find_start
from inferreg.parallel import one_blas_thread
from inferreg.records import UNSAVED, Array, frozen

_TOLERATED_LOSS = 1e6
_ROUNDING = 1e-14
"""The relative error in a mean that rounding, and the last Newton step, can leave."""


@frozen
class GLMFit(LikelihoodFit):
    """A generalised linear model's fit. Its methods take blocks as the design holds them.

    Attributes
    ----------
    pearson
        Pearson's χ². It and the deviance are zero for an exact fit.
    response_mean
        The weighted mean of the response.
    observed
        Whether the bread inverts the observed information, and not the expected.
    ill_conditioned
        Whether the design is too ill-conditioned for plain cross-products.
    on_edge
        The number of rows whose mean is at a limit of its range, which holds the estimate back.
    firth
        Whether it is Firth's estimate, and not that of maximum likelihood.
    alpha_se
        The standard error of a negative binomial's α, if that was estimated; NaN if α is zero.
    n_separated, incidental_bias
        Beside absorbed effects: the rows dropped for having no information, and roughly the share
        by which estimating the effects inflates a binary model's coefficients.
    """

    response: Mean = field(kw_only=True)
    pearson: float
    response_mean: float
    observed: bool
    ill_conditioned: bool = field(default=False, kw_only=True, metadata=UNSAVED)
    on_edge: int = field(default=0, kw_only=True)
    firth: bool = field(default=False, kw_only=True)
    alpha_se: float | None = field(default=None, kw_only=True)
    n_separated: int = field(default=0, kw_only=True)
    incidental_bias: float = field(default=0.0, kw_only=True)

    reweighted = True

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def pearson_dispersion(self) -> float:
        return self.pearson / self.df_resid

    @property
    def quasi(self) -> bool:
        scaled = self.estimated_scale or self.dispersion != 1
        return self.family.quasi or (self.family.discrete and scaled)

    @property
    def stationary(self) -> bool:
        return not (self.firth or self.family.edges)

    @property
    def concentrated(self) -> bool:
        """Whether the likelihood is taken at RSS/n, as it is for least squares."""
        return self.estimated_scale and self.family == Gaussian()

    @property
    def n_parameters(self) -> float:
        return super().n_parameters + (self.alpha_se is not None)

    @property
    def expected(self) -> "GLMFit":
        return replace(self, observed=False) if self.observed else self

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.dispersion == 0:
            notes.append(EXACT)
        if self.on_edge:
            notes.append(
                f"The maximum is on the edge: the mean of {count(self.on_edge, 'row')} is at "
                f"a limit of its range under the {self.family.link.name} link. Standard errors and "
                "tests do not allow for that. Use conf_int(method='profile'), or a link with no edge."
            )
        if self.incidental_bias > 0.02 and self.rank:
            notes.append(
                "With few rows for each absorbed effect, the coefficients are biased away from "
                f"zero, here by roughly {self.incidental_bias:.0%} (incidental-parameter bias), and "
                "intervals do not allow for that. For a logit without the bias, use clogit."
            )
        return notes

    @property
    def exact(self) -> bool:
        return self.pearson == 0

    def scores(self, block: Block) -> Scores:
        terms = weighted_terms(
            self.family, as_proportions(block), self.predictor(block), self.observed
        )
        return Scores(self.projection(block), terms.score, terms.information)

    def predictor_terms(self, block: Block, observed: bool | None) -> tuple[Array, Array]:
        observed = self.observed if observed is None else observed
        terms = weighted_terms(self.family, as_proportions(block), self.predictor(block), observed)
        return terms.score[None], terms.information[None, None]

    def refit(self, rows: Rows) -> "GLMFit":
        from inferreg.models.glm.firth import fit_firth

        response = response_totals(rows.mapped(as_proportions))
        if self.firth:
            return fit_firth(response, self.family, self.theta, 100, False)
        return fit_glm(response, self.family, start=self.theta)

    @property
    def _likelihood_scale(self) -> float:
        return self.deviance / self.nobs if self.concentrated else self.dispersion

    def log_densities(self, block: Block) -> Array:
        scale, shares = self._likelihood_scale, as_proportions(block)
        saturated = np.multiply(*_saturated_rows(self.family, scale, shares))
        return saturated - self.loss(block) * shares.row_weights / scale / 2

    def log_likelihood(self, design: Design) -> float:
        if not (scale := self._likelihood_scale) > 0:
            return math.inf
        saturated = design.proportions.reduce(partial(_saturated, self.family, scale))
        return saturated - self.deviance / scale / 2

    def null_deviance(self, design: Design) -> float:
        rows, schema = design.proportions, design.schema
        if self.constant is None:
            return deviance_at(rows, self.family, 0.0)
        if schema.offsets or schema.offset_arguments or self.response_mean <= 0:
            return deviance_within(response_totals(rows), self.family, self.constant[:, None])
        return deviance_at(rows, self.family, float(self.family.link(self.response_mean)))

    def residuals(self, block: Block, kind: str = "response") -> Array:
        return self.response.residuals(block, self.predictor(block), kind)

    def objective(self, design: Design) -> Deviance:
        """The deviance, for refits under restrictions: in the fit's own basis, unless `on_edge`."""
        response, basis = (
            response_totals(design.proportions),
            Basis(self.root, self.ill_conditioned),
        )
        # On the edge, the root all but lacks any direction that has no variance.
        if self.on_edge:
            basis = find_start(response, self.family, None, self.theta)[0].basis
        return Deviance(response, self.family, basis, self.aliased)

    def restricted(self, objective: Any) -> Refit:
        from inferreg.models.glm.firth import solve_adjusted

        if self.family.edges:
            return Region(objective).refit
        if not self.firth:
            return super().restricted(objective)
        if not self.family.canonical:
            raise FitError("Under this link Firth's fit has no likelihood to profile. Use logit.")
        return lambda theta, free: solve_adjusted(objective, theta, 200, free)[:2]

    def deviance_within(self, design: Design, columns: Array) -> float:
        span, objective = self.root @ columns, self.objective(design)
        if not self.on_edge:
            # The estimate's projection is a start that is usually a few steps from the answer.
            with suppress(NotConverged), one_blas_thread():
                near = span @ (self.in_basis(self.theta) @ columns)
                return minimise(objective, near, 12, 1e-10, columns).point.value
        return deviance_within(objective.response, self.family, span)


def fit_glm(
    response: Response,
    family: Family,
    *,
    penalty: Array | None = None,
    start: Array | None = None,
    maxiter: int = 100,
    observed: bool = False,
) -> GLMFit:
    """Minimise the deviance, plus θᵀPθ for a `penalty` P, from the coefficients θ = `start`.

    The root is that of (ZᵀWZ + P)⁻¹, with the `observed` or the expected information in W. The
    dispersion is 1 for a discrete family, and otherwise Pearson's χ² over n less the rank.
    """
    size = len(response.rows.shift)
    require_memory(8 * size**2, f"A GLM on {size:,} columns", "Merge levels, or use lasso.")
    with one_blas_thread():
        columns, theta = find_start(response, family, penalty, start)
        objective = Deviance(response, family, columns.basis, columns.aliased, penalty)
        solution, on_edge = valid_minimum(objective, theta, maxiter, columns.guess)
        theta, point, root, _, iterations = solution
        known = (point, root) if family.canonical or on_edge else None
        return conclude(objective, columns, theta, iterations, observed, known, on_edge)


def conclude(
    objective: Deviance,
    columns: DesignRank,
    theta: Array,
    iterations: int,
    observed: bool = False,
    known: tuple[Point, Array] | None = None,
    on_edge: int = 0,
) -> GLMFit:
    """The record of the fit at θ. The objective there, and its root, may be `known` already."""
    response, family = objective.response, objective.family
    point, root = known or information_root(objective, theta, observed)
    # Weights that changed much since the start can spoil cross-products that were good then.
    spread = np.diagonal(point.information).max(initial=1) * np.sum(
        np.square(root).sum(axis=1) / np.maximum(np.square(columns.basis.root).sum(axis=1), 1e-300)
    )
    ill_conditioned = columns.basis.ill_conditioned
    if spread > _TOLERATED_LOSS and not on_edge:
        ill_conditioned, objective = True, replace(objective, basis=Basis(root, True))
        point, root = information_root(objective, theta, observed)
    observed = observed or bool(on_edge)
    pearson = objective.at(theta, True).pearson if observed else point.pearson
    coordinates, df_resid = Coordinates.of(response.rows), response.nobs - root.shape[1]
    cost = 0.0 if objective.penalty is None else float(theta @ objective.penalty @ theta)
    deviance = point.value - cost
    if _is_exact(objective, theta, pearson):
        deviance = pearson = 0.0
    return GLMFit(
        coordinates=coordinates,
        params=np.where(columns.aliased, np.nan, coordinates.to_user(theta)),
        theta=theta,
        root=root,
        null=columns.null,
        dispersion=1.0 if family.discrete else pearson / df_resid if df_resid > 0 else np.nan,
        estimated_scale=not family.discrete,
        nobs=response.nobs,
        df_resid=df_resid,
        response=Mean(family),
        deviance=deviance,
        pearson=pearson,
        response_mean=response.mean,
        iterations=iterations,
        constant=columns.constant,
        observed=observed,
        ill_conditioned=ill_conditioned,
        on_edge=on_edge,
    )


def _is_exact(objective: Deviance, theta: Array, pearson: float) -> bool:
    """Whether the residuals are only rounding error. It takes a pass only if they are tiny."""
    if pearson > 1e-10 * objective.size:
        return False
    pearson, magnitude = objective.rows.reduce(partial(_magnitudes, objective.family, theta))
    return pearson <= _ROUNDING**2 * magnitude


def _magnitudes(family: Family, theta: Array, block: Block) -> tuple[float, float]:
    """Pearson's χ², and what it would be if each mean and linear predictor were off by itself."""
    eta = predictor(block, theta)
    with np.errstate(all="ignore"):
        terms = weighted_terms(family, block, eta)
        reach = np.nan_to_num(family.link.inverse(eta) / family.link.inverse_deriv(eta), posinf=0)
        return squared_pearson(terms).sum(), np.dot(terms.information, eta**2 + reach**2)


def information_root(objective: Deviance, theta: Array, observed: bool) -> tuple[Point, Array]:
    """The objective at θ, and the root of its inverse information."""
    point = objective.at(theta, not observed)
    root = inverse_root(point.information) if point.value < np.inf else None
    if root is None:
        raise FitError("The information is singular at the estimate. Use fewer terms.")
    return point, objective.directions @ root


def deviance_within(response: Response, family: Family, span: Array) -> float:
    """The least deviance of a model whose θ is confined to the span of some columns.

    It is NaN if that model has no fit with valid means.
    """
    if not span.shape[1]:
        return deviance_at(response.rows, family, 0.0)
    rows = response.rows.mapped(partial(rotated, span))
    try:
        return fit_glm(response._replace(rows=rows), family).deviance
    except FitError:
        return np.nan


def null_response(response: Response, constant: bool) -> Response:
    """The rows of the null model: one column, of ones if it has a `constant` and else of zeros."""
    return response._replace(rows=response.rows.mapped(partial(_one_column, float(constant))))


def _one_column(value: float, block: Block) -> Block:
    column = np.full((1, block.n), value)
    return block.with_(coding=Coding.of_matrix(range(1)), values=[column], shift=np.zeros(1))


def deviance_at(rows: Rows, family: Family, level: float) -> float:
    """The deviance when the linear predictor is a constant plus the offset; NaN if invalid."""
    return rows.reduce(partial(_deviance_at, family, level))


def _deviance_at(family: Family, level: float, block: Block) -> float:
    eta = np.full(block.n, level) if block.offset is None else block.offset + level
    if not family.admits(eta):
        return np.nan
    with np.errstate(all="ignore"):
        return float(weighted_terms(family, block, eta).deviance.sum())


def _saturated(family: Family, scale: float, block: Block) -> float:
    return float(np.dot(*_saturated_rows(family, scale, block)))


def _saturated_rows(family: Family, scale: float, block: Block) -> tuple[Array, Array]:
    """Weights on a row of successes and failures repeat it; on any other they are its precision."""
    weights = block.row_weights
    precision = block.extras.get(TRIALS, block.row_precision)
    each = family.saturated(block.y, precision, scale)
    return each, weights / np.where(precision > 0, precision, 1)
