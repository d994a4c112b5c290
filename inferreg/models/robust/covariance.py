"""Covariances of M- and MM-estimates."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.curvature import Curvature, positive_inverse
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.effective import MOST_ROW_NOISE, EffectiveCovariance, unit_loadings
from inferreg.covariance.shrinkage import shrunk
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import SANDWICHES
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import warn
from inferreg.models.robust.m_estimate import root_precision
from inferreg.models.robust.scale import S_BOUND, S_NORM
from inferreg.models.robust.solver import RobustFit
from inferreg.records import Array

_MEAT_NOISE, _CURVATURE_NOISE = 1.3, 0.4
"""About the relative variances of the biweight's ψ² and ψ′ when errors are normal."""


def _checked(estimator: Estimator, fit: Any, design: Design, spec: Specification) -> Covariance:
    """The covariance, with a warning and a note if some or all of it cannot be estimated."""
    if not fit.scale:
        return _with_warning(
            Covariance(str(spec.kind), 0.0, spec.df(fit.df_resid), np.eye(fit.rank)),
            "The scale is zero, since about half of the rows or more lie exactly on the fitted "
            "hyperplane, so there are no standard errors. For a discrete response, use a GLM.",
        )
    found = estimator.function(fit, design, spec)
    if found.unknown is None:
        return found
    return _with_warning(
        found,
        "Some coefficients have no standard error: one row decides them, or their rows are all "
        "outliers. Merge rare levels, or check those rows.",
    )


def _with_warning(covariance: Covariance, note: str) -> Covariance:
    warn(note)
    return covariance.noting(note)


def _totals(block: Block, *values: Array) -> Array:
    return np.sum(values, axis=1) if block.counts is None else np.dot(values, block.counts)


def _moments(fit: RobustFit, block: Block) -> Array:
    standard, norm = fit.standardised(block), fit.method.norm
    derivs = norm.psi_deriv(standard)
    return _totals(block, norm.psi(standard) ** 2, derivs, derivs**2)


def _hubers(fit: Any, design: Design, spec: Specification) -> Covariance:
    """Huber's three estimates for errors of equal spread, with his correction for small samples."""
    rows, kind, df = design.rows, str(spec.kind), spec.df(fit.df_resid)
    squares, deriv, deriv_squares = rows.reduce(partial(_moments, fit)) / fit.nobs
    if deriv <= 0:
        return Covariance(kind, 0.0, df, np.eye(fit.rank))
    correction = 1 + fit.rank / fit.nobs * (deriv_squares / deriv**2 - 1)
    spread = fit.scale * (squares * fit.nobs / fit.df_resid) ** 0.5
    if kind == "H1" and spec.use_t and not spec.named:
        df = max(_free_rows(fit, deriv, deriv_squares) ** 2 / fit.df_resid, min(2, fit.df_resid))
        note = f"Tests use t({df:,.1f}), which allows for the rows that the loss gives less weight."
        return Covariance(kind, spread * correction / deriv, df, notes=(note,))
    if kind == "H1":
        return Covariance(kind, spread * correction / deriv, df)
    curvature = fit.curvature(rows)
    if kind == "H3":
        return Covariance(kind, spread / correction**0.5, df).sandwiched(curvature)
    meat = square_root(curvature)[0] * spread * (correction / deriv) ** 0.5
    return Covariance(kind, meat, df).sandwiched(curvature)


def _free_rows(fit: RobustFit, deriv: float, deriv_squares: float) -> float:
    """The trace of ∂ψ/∂y, from the means of ψ′ and its square. For least squares it is n − p."""
    taken = fit.rank * deriv_squares / deriv if deriv > 0 else np.inf
    return max(fit.nobs * deriv - taken, fit.df_resid / 10)


def _pooled(fit: Any, design: Design, spec: Specification) -> Covariance:
    """The covariance for errors of equal spread, with a sandwich's clear departures from it."""
    rows, n = design.rows, fit.nobs
    squares, deriv, deriv_squares = rows.reduce(partial(_moments, fit)) / n
    if deriv <= 0:
        return Covariance("pooled", 0.0, spec.df(fit.df_resid), np.eye(fit.rank))
    # Wild predictors that the fit rejects must not count as information.
    gram, weight = rows.reduce(partial(_weighted_gram, fit))
    inverse, mean = positive_inverse(gram)[0], weight / n
    along = unit_loadings(fit) @ inverse
    (noise, scores), shares = rows.reduce(
        partial(_by_leverage, fit, square_root(inverse)[0], along)
    )
    # Few rows for each column skew the chance departures, and with many a sandwich does no harm.
    noise *= 10 * fit.rank / n
    meat = shrunk(gram, scores * mean / squares, _MEAT_NOISE * noise, curvature=False)
    curvature = shrunk(gram, fit.curvature(rows) * mean / deriv, _CURVATURE_NOISE * noise)
    free = _free_rows(fit, deriv, deriv_squares)
    size = fit.scale * (squares * weight * fit.df_resid) ** 0.5 / free
    note = "Standard errors allow for unequal spread, as far as the rows show it (pooled)."
    # A row that has a coefficient to itself is fitted exactly, and says nothing of its variance.
    found = Covariance(
        "pooled",
        size * square_root(meat)[0],
        spec.df(max(free, 1)),
        positive_inverse(scores)[1],
        (note,),
    )
    found = found.sandwiched(curvature)
    # Whatever the departures add to a variance rests on its rows of high leverage.
    common = np.maximum(np.vecdot(along @ gram, along), 1e-100)
    variances = np.sum((unit_loadings(fit) @ found.factor / size) ** 2, axis=1)
    added = 1 - common / np.maximum(variances, common)
    return EffectiveCovariance.of(
        found, fit, np.minimum(5 * added * shares / common**2, MOST_ROW_NOISE)
    )


def _weighted_gram(fit: RobustFit, block: Block) -> tuple[Array, float]:
    weights = fit.method.norm.weights(fit.standardised(block))
    gram = Curvature(fit.root).of_block(block, weights * block.row_weights)
    return gram, _totals(block, weights)[0]


def _by_leverage(fit: RobustFit, whiten: Array, along: Array, block: Block) -> tuple[Array, Array]:
    """The cross-products weighted by leverage and by squared scores, and the rows' squared shares.

    The scores are inflated for leverage above the average, as in HC3.
    """
    standard, basis = fit.standardised(block), block.dot(fit.root @ whiten)
    weights, curvature = fit.method.norm.weights(standard), Curvature(fit.root)
    stretched = weights * block.row_precision
    leverage = np.einsum("ij,ij->i", basis, basis) * stretched
    slack = np.maximum(1 - leverage, 0.1) * fit.nobs / fit.df_resid
    each = leverage * weights, (fit.method.norm.psi(standard) / slack) ** 2
    grams = np.array([curvature.of_block(block, part * block.row_weights) for part in each])
    shares = np.square(np.square(block.dot(fit.root @ along.T)))
    return grams, (stretched * weights * block.row_weights) @ shares


def _with_scale(fit: Any, design: Design, spec: Specification) -> Covariance:
    """The scores' variance, with what the S-scale's error adds to it.

    The losses that fix the scale are centred on 1/2, as by Croux, Dhaene and Hoorelbeke. In a
    small sample that can leave a negative variance, which centring on their own mean cannot.
    """
    meat, (drag, shared), (slope, squares) = design.rows.reduce(partial(_scale_terms, fit))
    # A row that has a coefficient to itself is fitted exactly, and says nothing of its variance.
    drag, unknown = drag / slope, positive_inverse(meat)[1]
    meat = meat - np.outer(drag, shared) - np.outer(shared, drag)
    for centre in (0.5, 0.5 * fit.df_resid / fit.nobs):
        root, clipped = square_root(meat + (squares - fit.nobs * centre**2) * np.outer(drag, drag))
        if not clipped:
            break
    note = "Standard errors allow for unequal spread, and for the scale's own error."
    found = Covariance("sandwich", fit.scale * root, spec.df(fit.df_resid), unknown, (note,))
    return found.sandwiched(fit.curvature(design.rows))


def _scale_terms(fit: RobustFit, block: Block) -> tuple[Array, Array, Array]:
    standard, first = fit.standardised(block), fit.standardised(block, fit.initial)
    slopes, losses = fit.method.norm.psi(standard), S_NORM.rho(first) / S_BOUND
    counts, stretch = 1.0 if block.counts is None else block.counts, root_precision(block)
    pulls = np.array([fit.method.norm.psi_deriv(standard) * standard, slopes * losses])
    return (
        Curvature(fit.root).of_block(block, counts * (stretch * slopes) ** 2),
        block.tdot((pulls * counts * stretch).T).T @ fit.root,
        _totals(block, S_NORM.psi(first) * first / S_BOUND, losses**2),
    )


class _Offer(Offer):
    def settle(self, asked: Specification) -> Specification:
        """Normal tails are statsmodels' way with a named covariance. The default has t tails."""
        unnamed = asked.kind is None and asked.use_t is None
        return super().settle(replace(asked, use_t=True) if unnamed else asked)


def _offer(own: dict[str, Estimator], use_t: bool) -> Offer:
    every = own | {name: SANDWICHES[name] for name in ("HC0", "HC1", "survey", "cluster")}
    return _Offer({k: v._replace(function=partial(_checked, v)) for k, v in every.items()}, use_t)


OFFERS = {
    "M": _offer(dict.fromkeys(("H1", "H2", "H3"), Estimator(_hubers)), use_t=False),
    "MM": _offer({"pooled": Estimator(_pooled), "sandwich": Estimator(_with_scale)}, use_t=True),
}
