"""Binomial, Poisson and negative binomial mixed models, by maximum likelihood."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from inferreg.errors import DataError, FitError, InferregError, warn
from inferreg.families import Binomial, Family, NegativeBinomial, links
from inferreg.families.glm import PoissonLimit
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.solver import GLMFit
from inferreg.models.mixed.effects import Conditional, predicted
from inferreg.models.mixed.factors import block_diagonal, terms_of
from inferreg.models.mixed.fit import DevianceSurface, MixedFit
from inferreg.models.mixed.glm.integrals import (
    Integral,
    Integrator,
    Laplace,
    Observations,
    Quadrature,
)
from inferreg.models.mixed.linear import ProfiledDeviance
from inferreg.models.mixed.optimise import Position, Space, Value, best_minimum, local_minimum
from inferreg.models.mixed.system import Elimination, System
from inferreg.records import Array, frozen

_FEW_ROWS, _FEW_GROUPS = 2_000, 40
_NODES = 7, 15, 31, 63, 127
_NODES_TOLERANCE = 1e-4
"""How far the deviance of 100 groups may move with twice the nodes."""

_LATENT_VARIANCES: dict[type, float] = {
    links.Logit: np.pi**2 / 3,
    links.Probit: 1.0,
    links.CLogLog: np.pi**2 / 6,
    links.LogLog: np.pi**2 / 6,
}
"""The binomial links that are allowed, each with the variance of its distribution."""


@frozen
class GeneralisedFit(MixedFit):
    """A generalised mixed model's fit.

    Attributes
    ----------
    nodes
        Those of the quadrature; 1 is Laplace's approximation.
    estimated_alpha
        Whether it estimates a negative binomial's α.
    response_mean
        The weighted mean of the response.
    """

    response: Mean = field(kw_only=True)
    nodes: int
    estimated_alpha: bool
    response_mean: float

    residuals: ClassVar[Any] = GLMFit.residuals

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def reference(self) -> str:
        return "Degrees of freedom count the groups that each estimate rests on (Satterthwaite)."

    @property
    def scale_name(self) -> str:
        return "alpha" * self.estimated_alpha

    @property
    def residual_variance(self) -> float:
        """The latent distribution's; or for counts, roughly that of log y (Nakagawa and others)."""
        if isinstance(self.family, Binomial):
            return _LATENT_VARIANCES[type(self.family.link)]
        return float(np.log1p(self.family.variance(self.response_mean) / self.response_mean**2))

    def variances(self, at: Position | None = None) -> tuple[Array, float]:
        size = len(self.effects.root)
        root = self.effects.to_user @ (self.effects.root if at is None else at.root[:size, :size])
        if not isinstance(self.family, NegativeBinomial):
            return root @ root.T, np.nan
        return root @ root.T, self.family.alpha if at is None else at.root[-1, -1] ** 2


def check_family(family: Family) -> None:
    """Refuse a family that is not discrete, or a link under which the effects may have two modes."""
    if not family.discrete:
        raise InferregError(
            "mixedglm takes the Binomial, Poisson and NegativeBinomial families. For a continuous "
            "response, use mixedlm, perhaps on its log."
        )
    allowed = _LATENT_VARIANCES if isinstance(family, Binomial) else [links.Log]
    if type(family.link) not in allowed:
        raise InferregError(
            f"mixedglm cannot use the {family.link.name} link. Use Log for counts; and Logit, "
            "Probit, CLogLog or LogLog for a binomial response."
        )


def _check_outcomes(data: Observations) -> None:
    """Refuse a binomial response whose groups give no measure of their variance."""
    block = data.block
    if (np.abs(block.row_precision - np.rint(block.row_precision)) > 1e-6).any():
        raise DataError("A binomial mixed model's weights count trials. Use whole numbers.")
    for factor, codes in zip(data.factors, data.codes, strict=True):
        events, others = (np.bincount(codes, each) for each in (block.y, 1 - block.y))
        if not (events * others).any():
            raise FitError(
                f"No level of {factor.name} has both outcomes, so its variance has no finite "
                "estimate. Remove its random term, or fit a logit to one row for each level."
            )


@dataclass(eq=False)
class Marginal:
    """The marginal deviance, where the fixed part of η is `base` + `design` times the free parameters.

    If the family's α is None, the last element of Λ is its root, in units of `alpha_unit`. The
    effects at the best position so far are kept, as the place from which to seek the next mode.
    """

    data: Observations
    method: Integrator
    family: Family
    base: Array
    design: Array
    alpha_unit: float | None
    effects: list[Array]
    _least: float = np.inf

    def family_at(self, root: Array) -> Family:
        if self.alpha_unit is None:
            return self.family
        alpha = float(root[-1, -1] ** 2)
        link = self.family.link
        return NegativeBinomial(link, alpha) if alpha > 1e-30 else PoissonLimit(link, 0.0)

    def integral(self, at: Position) -> Integral:
        """With the deviance as −2 log L, constants and all."""
        family, block = self.family_at(at.root), self.data.block
        root = at.root if self.alpha_unit is None else at.root[:-1, :-1]
        with np.errstate(all="ignore"):
            found = self.method(family, self.base + self.design @ at.free, root, self.effects)
        if not np.isfinite(found.deviance):
            raise np.linalg.LinAlgError
        saturated = family.saturated(block.y, block.row_precision, 1.0)
        total = saturated.sum() if block.counts is None else block.counts @ saturated
        return found._replace(deviance=found.deviance - 2 * total)

    def __call__(self, at: Position) -> Value:
        deviance, slopes, rows, effects = self.integral(at)
        if deviance < self._least + 1:
            self.effects, self._least = effects, min(deviance, self._least)
        if self.alpha_unit is not None:
            step, slopes = np.zeros(at.root.shape), np.pad(slopes, (0, 1))
            step[-1, -1] = 1e-3 * np.hypot(at.root[-1, -1], self.alpha_unit)
            above, below = (self.integral(at._replace(root=at.root + h))[0] for h in (step, -step))
            slopes[-1, -1] = (above - below) / (2 * step[-1, -1])
        return Value(deviance, Position(slopes, rows @ self.design))


def _working(
    data: Observations, family: Family, fixed: Array, effects: list[Array], design: Array
) -> System:
    """The system of the linear mixed model that stands in for this one near some effects."""
    random = data.dot(effects)
    terms = data.terms(family, fixed + random)
    return data.system(terms.information, terms.score + terms.information * random, design)


def _start(data: Observations, pooled: GLMFit) -> tuple[Array, Array, Array, list[Array], Space]:
    """By penalised quasi-likelihood: θ, a root of its covariance, Λ, the effects and their space."""
    block, family, theta = data.block, pooled.family, pooled.theta
    design = block.dot(pooled.root)
    effects = [np.zeros((each.width, each.size)) for each in data.factors]
    for _ in range(3):
        system = _working(data, family, pooled.predictor(block, theta), effects, design)
        space = Space.of(data.factors, system.grams)
        root = ProfiledDeviance(system, block.n, True).start(space, 3 * space.basis, 1.0)
        products = Elimination(system, root).products
        bread = pooled.root @ np.linalg.inv(np.linalg.cholesky(products[:-1, :-1])).T
        step = np.linalg.solve(products[:-1, :-1], products[-1, :-1])
        theta = theta + pooled.root @ step / max(1, np.abs(design @ step).max() / 2)
        with np.errstate(all="ignore"):
            _, units, *_, elimination = Laplace(data).mode(
                family, pooled.predictor(block, theta), root, effects
            )
        effects = [own @ u for own, u in zip(elimination.roots, units, strict=True)]
    return theta, bread, root, effects, space


def _with_alpha(space: Space, root: Array, unit: float, pooled: float) -> tuple[Space, Array]:
    """The space and Λ with a last element for √α, which starts well below its `pooled` estimate."""
    spans = [*space.spans, slice(len(root), len(root) + 1)]
    start = np.eye(1) * np.sqrt(unit**2 + pooled / 4)
    wider = Space(spans, block_diagonal([space.basis, np.eye(1) * unit]))
    return wider, block_diagonal([root, start])


def fit_generalised(
    data: Observations, family: Family, pooled: GLMFit, nodes: int | None
) -> GeneralisedFit:
    """The fit, starting from the `pooled` one, which has no random effects."""
    block, scalar = data.block, sum(each.width for each in data.factors) == 1
    if nodes not in (None, 1) and not scalar:
        raise InferregError("Quadrature needs one random effect for each row. Leave out nodes=.")
    if isinstance(family, Binomial):
        _check_outcomes(data)
    theta, bread, root, effects, space = _start(data, pooled)
    unit = None
    if isinstance(family, NegativeBinomial) and family.alpha is None:
        means = np.exp(pooled.predictor(block, theta) + data.dot(effects))
        unit = float(block.row_weights @ means**2 / 2) ** -0.25
        space, root = _with_alpha(space, root, unit, float(pooled.family.variance(1.0)) - 1)
    used = nodes or (_NODES[0] if scalar else 1)
    method = Quadrature(data, used) if scalar else Laplace(data)
    parts = pooled.predictor(block, theta), block.dot(bread), unit, effects
    marginal = Marginal(data, method, family, *parts)
    few = block.n <= _FEW_ROWS and sum(each.size for each in data.factors) <= _FEW_GROUPS
    restarts = few * min(2 * len(space.spans), 4)
    minimum = best_minimum(marginal, space, Position(root, np.zeros(pooled.rank)), restarts)
    adaptive = scalar and not nodes
    while adaptive and (needed := _enough_nodes(marginal, minimum.chart.origin, used)) > used:
        used, marginal = needed, replace(marginal, method=Quadrature(data, needed), _least=np.inf)
        minimum = local_minimum(marginal, space, minimum.chart.origin)

    best, k = minimum.chart.origin, len(minimum.chart.directions)
    theta, family = theta + bread @ best.free, marginal.family_at(best.root)
    effects = marginal.integral(best).effects
    root = best.root if unit is None else best.root[:-1, :-1]
    system = _working(data, family, pooled.predictor(block, theta), effects, marginal.design)
    elimination = Elimination(system, root)
    half = np.linalg.cholesky(elimination.products[:-1, :-1])
    cov_factor = minimum.curvature.cov_factor[k:]
    values, vectors = np.linalg.eigh(half.T @ cov_factor @ cov_factor.T @ half)
    known = Conditional.of(elimination, replace(pooled, root=bread))
    ranks = space.ranks(best.root)[: len(space.spans) - (unit is not None)]
    projection = predicted(known, ranks, effects, 1.0, 1.0)
    trials = block.row_weights.sum() if isinstance(family, Binomial) else 0
    squares = [z * block.row_weights @ z.T / block.row_weights.sum() for z in data.columns]
    return GeneralisedFit.like(
        pooled,
        params=np.where(pooled.aliased, np.nan, pooled.coordinates.to_user(theta)),
        theta=theta,
        root=bread @ np.linalg.solve(half.T, vectors * np.sqrt(values) @ vectors.T),
        response=Mean(family),
        projection=replace(projection, squares=block_diagonal(squares)),
        llf=float(-minimum.deviance / 2),
        reml=False,
        slopes=_slopes(system, root),
        df_dispersion=float(max(trials, pooled.nobs) - pooled.rank),
        identified=not minimum.curvature.flat,
        design_root=pooled.root,
        surface=DevianceSurface(marginal, space, best),
        nodes=used,
        estimated_alpha=unit is not None,
    )


def _enough_nodes(marginal: Marginal, at: Position, nodes: int) -> int:
    """The fewest, from so many, for which twice as many give the same deviance."""
    data, last = marginal.data, marginal.integral(at).deviance
    tolerance = _NODES_TOLERANCE * max(data.factors[0].size / 100, 1)
    for more in _NODES[_NODES.index(nodes) + 1 :]:
        deviance = replace(marginal, method=Quadrature(data, more)).integral(at).deviance
        if abs(deviance - last) < tolerance:
            return nodes
        nodes, last = more, deviance
        if nodes == _NODES[-1]:
            warn(
                f"The groups differ so much that even {nodes} nodes may not give the likelihood to "
                "four decimals. Check whether many groups have only zeros, or one outcome."
            )
    return nodes


def _slopes(system: System, root: Array) -> Array:
    """Those of `Satterthwaite`, from the expected information of the working model.

    Of a term's m groups, ν are left beyond the fixed effects. Maximum likelihood shrinks its variance
    by ν/m, and to make up for that it is given ν²/m degrees of freedom. Unlike the observed
    information, that count holds when a variance is estimated as zero.
    """
    basis = Space.of(system.factors, system.grams).basis
    whitened = np.linalg.solve(basis, root)
    root = basis @ np.linalg.cholesky(whitened @ whitened.T + 1e-6 * np.eye(len(root)))
    elimination = Elimination(system, root)
    inverse = np.linalg.inv(np.linalg.cholesky(elimination.products[:-1, :-1]))
    pairs = zip(elimination.roots, elimination.scores, strict=True)
    scores = [row for own, x in pairs for row in np.tensordot(own.T, inverse @ x[:, :-1], 1)]
    information, slopes = root.T @ elimination.traces(), []
    for factor, span in terms_of(system.factors):
        half = np.linalg.cholesky(information[span, span] / factor.size)
        own = np.tensordot(np.linalg.inv(half), scores[span], 1)
        share = np.matmul(own, own.swapaxes(1, 2)).sum(axis=0)
        left = factor.size - np.trace(share) / len(own)
        slopes.append(share * (2 / max(left**2 / factor.size, 1)) ** 0.5)
    return np.array(slopes)
