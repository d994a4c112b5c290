"""The negative binomial's α by maximum likelihood."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.core.newton import Basis, NotConverged, inverse_root
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.families.glm import Family, NegativeBinomial, Poisson, PoissonLimit
from inferreg.families.links import Log
from inferreg.families.response import Response
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.objective import predictor
from inferreg.models.glm.solver import GLMFit, fit_glm, null_response
from inferreg.progress import progress
from inferreg.records import Array

_TRIAL_ALPHAS = np.geomspace(1e-3, 1e2, 11)
_MOST_JOINT_STEPS = 10


def fit_negative_binomial(
    response: Response,
    family: NegativeBinomial,
    start: Array | None = None,
    maxiter: int = 100,
    observed: bool = False,
    solve: Callable[..., GLMFit] = fit_glm,
) -> GLMFit:
    """The fit at the best α, with the standard error of α, which is NaN if α is zero.

    α and the coefficients are asymptotically independent, so taking turns converges quickly.
    """
    fit = solve(response, Poisson(family.link), start=start, maxiter=maxiter, observed=observed)
    excess, squares = response.rows.reduce(partial(_excess_variance, fit))
    alpha = excess / squares
    if excess <= 0:
        # Zero is a local maximum. A few large counts that fit closely can hide a greater one.
        likelihoods = response.rows.reduce(partial(_likelihoods, fit))
        alpha = (0.0, *_TRIAL_ALPHAS)[np.argmax(likelihoods)]
    if not alpha:
        return replace(fit, response=Mean(PoissonLimit(family.link)), alpha_se=math.nan)
    # Halving this bracket guards the Newton steps on log α.
    theta, position, low, high, last = fit.theta, math.log(alpha), -math.inf, math.inf, None
    if solve is fit_glm and family.link == Log():
        theta, position = _joint_steps(response.rows, fit, position)
    for _ in progress(iter(range(maxiter)), "Estimating alpha"):
        family = replace(family, alpha=math.exp(position))
        fit = solve(response, family, start=theta, maxiter=maxiter, observed=observed)
        theta = fit.theta
        slope, curvature = response.rows.reduce(partial(_derivatives, fit, family.alpha))
        # The secant allows for the coefficients' response to α, which few rows make large.
        secant = (last[1] - slope) / (position - last[0]) if last else 0.0
        bend, last = secant if secant > 0 else curvature, (position, slope)
        step = slope / bend if bend > abs(slope) / 2 else math.copysign(2, slope)
        if min(abs(step), high - low) < 1e-9 and curvature > 0:
            return replace(fit, alpha_se=family.alpha / curvature**0.5)
        low, high = (position, high) if slope > 0 else (low, position)
        position = position + step if low < position + step < high else (low + high) / 2
    raise NotConverged(
        f"The negative binomial's alpha did not converge in {count(maxiter, 'step')}. Raise "
        "maxiter, or give alpha."
    )


def with_alpha(family: Family, response: Response) -> Family:
    """The family for a penalised fit, with any open α as the plain fit of its columns estimates it.

    If that fit does not exist, or has under five rows for each column, α is that of the null model.
    """
    if not isinstance(family, NegativeBinomial) or family.alpha is not None:
        return family
    if response.rows.n >= 5 * len(response.rows.shift):
        with suppress(FitError):
            return fit_negative_binomial(response, family).family
    return fit_negative_binomial(null_response(response, True), family).family


def pearson_variance(fit: GLMFit, block: Block) -> float:
    """At most about the variance of Pearson's χ² for counts: more than 2n if the means are small."""
    copies = np.ones(block.n) if block.counts is None else block.counts
    spread = fit.family.variance(fit.predict(block)) * block.row_precision
    return float(copies @ (2 + 1 / np.maximum(spread, 1e-3)))


def _joint_steps(rows: Rows, fit: GLMFit, position: float) -> tuple[Array, float]:
    """θ and log α by Newton steps on both at once, which spare the turns; as given if they stray."""
    basis, theta, moved = Basis(fit.root, fit.ill_conditioned), fit.theta, position
    for _ in range(_MOST_JOINT_STEPS):
        score, information = rows.reduce(partial(_joint_moments, basis, theta, math.exp(moved)))
        if not np.isfinite(information).all() or (root := inverse_root(information)) is None:
            break
        effects = score @ root
        step = root @ effects
        step /= max(abs(step[-1]), 1)
        theta, moved = theta + fit.root @ step[:-1], moved + step[-1]
        if max(np.abs(effects).max(), abs(step[-1])) < 1e-5:
            return theta, moved
    return fit.theta, position


def _joint_moments(basis: Basis, theta: Array, alpha: float, block: Block) -> tuple[Array, Array]:
    """The score and the observed information under the log link, in the basis and then log α."""
    y, view, size = block.y, basis.view(block), basis.root.shape[1]
    information = np.zeros((size + 1, size + 1))
    with np.errstate(all="ignore"):
        mu = np.exp(predictor(block, theta))
        spread = 1 + alpha * mu
        score, share = block.row_weights * (y - mu) / spread, mu / spread
        slope, information[-1, -1] = _in_log_alpha(block, mu, alpha)
        gram = view.gram(block.row_weights * share * (1 + alpha * y) / spread)
        information[:-1, :-1] = basis.matrix(gram[:-1, :-1])
        information[-1, :-1] = information[:-1, -1] = basis.vector(view.tdot(alpha * score * share))
        return np.append(basis.vector(view.tdot(score)), slope), information


def _total(block: Block, *values: Array) -> Array:
    rows = np.array(values)
    return rows.sum(axis=1) if block.weights is None else np.dot(rows, block.weights)


def _excess_variance(fit: GLMFit, block: Block) -> Array:
    """Twice the score of α at zero, and twice its information."""
    mu = fit.predict(block)
    return _total(block, (block.y - mu) ** 2 - block.y, mu * mu)


def _likelihoods(fit: GLMFit, block: Block) -> Array:
    """The log-likelihood at a Poisson fit's means, for α = 0 and for each trial value."""
    eta, link = fit.predictor(block), fit.family.link
    families = [fit.family, *(NegativeBinomial(link, alpha) for alpha in _TRIAL_ALPHAS)]
    return _total(
        block, *(f.saturated(block.y, 1, 1) - f.unit_deviance(block.y, eta) / 2 for f in families)
    )


def _derivatives(fit: GLMFit, alpha: float, block: Block) -> Array:
    return _in_log_alpha(block, fit.predict(block), alpha)


def _in_log_alpha(block: Block, mu: Array, alpha: float) -> Array:
    """The log-likelihood's slope in log α, and minus its second derivative."""
    slope, information = alpha_derivatives(block.y, mu, alpha)
    return _total(block, alpha * slope, alpha * (alpha * information - slope))


def alpha_derivatives(y: Array, mu: Array, alpha: float) -> tuple[Array, Array]:
    """Each row's score and observed information in α, in a form that keeps its digits near zero."""
    size = 1 / alpha
    first, second = by_count(y, lambda y: _digamma_less_log(y + size) - _digamma_less_log(size))
    gap = (y - mu) / (mu + size)
    growth = np.log1p(np.maximum(gap, -0.5)) + np.log(np.minimum(2 * (y + size) / (mu + size), 1))
    slope = first + growth - gap
    return -(size**2) * slope, -(size**3) * (2 * slope + size * (second + gap * gap / (y + size)))


def by_count(y: Array, function: Callable[[Array], Array]) -> Array:
    """A costly function of the counts, from a table of it if they are few."""
    if (top := y.max(initial=0)) < len(y) / 2 and ((codes := y.astype(np.intp)) == y).all():
        return function(np.arange(top + 1)).take(codes, axis=-1)
    return function(y)


def _digamma_less_log(x: Array | float) -> Array:
    """ψ(x) − log x, and its slope. For large x, by the asymptotic series."""
    from scipy.special import digamma, zeta

    x = np.atleast_1d(x)
    r = 1 / np.maximum(x, 100)
    series = (
        -r * (1 / 2 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252))),
        r * r * (1 / 2 + r * (1 / 6 - r * r * (1 / 30 - r * r / 42))),
    )
    return np.where(x > 100, series, (digamma(x) - np.log(x), zeta(2, x) - 1 / x))
