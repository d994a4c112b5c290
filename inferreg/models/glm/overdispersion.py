"""The negative binomial's α by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.core.newton import NotConverged
from inferreg.data.block import Block
from inferreg.errors import count
from inferreg.families.glm import NegativeBinomial, Poisson, PoissonLimit
from inferreg.families.response import Response
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.solver import GLMFit, fit_glm
from inferreg.progress import progress
from inferreg.records import Array

_TRIAL_ALPHAS = np.geomspace(1e-3, 1e2, 11)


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
    position, low, high = math.log(alpha), -math.inf, math.inf
    last = None
    for _ in progress(iter(range(maxiter)), "Estimating alpha"):
        family = replace(family, alpha=math.exp(position))
        fit = solve(response, family, start=fit.theta, maxiter=maxiter, observed=observed)
        slope, curvature = response.rows.reduce(partial(_derivatives, fit, 1 / family.alpha))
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


def _derivatives(fit: GLMFit, size: float, block: Block) -> Array:
    """The log-likelihood's slope in log α, and minus its second derivative. `size` is 1/α."""
    from scipy.special import digamma, zeta

    y, mu = block.y, fit.predict(block)
    values, codes = np.unique(y, return_inverse=True)
    first = (digamma(values + size) - digamma(size))[codes]
    second = (zeta(2, values + size) - zeta(2, size))[codes]
    gap = (mu - y) / (mu + size)
    slope = size * (first - np.log1p(mu / size) + gap)
    return _total(block, -slope, -slope - size**2 * (second + (mu / size - gap) / (mu + size)))
