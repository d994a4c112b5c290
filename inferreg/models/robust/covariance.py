"""Covariances of M- and MM-estimates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.curvature import Curvature, positive_inverse
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.bread import sandwich
from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.errors import check_choice, listing, warn
from inferreg.models.robust.m_estimate import root_precision
from inferreg.models.robust.scale import S_BOUND, S_NORM
from inferreg.models.robust.solver import RobustFit
from inferreg.records import Array

_OWN = {"M": ("H1", "H2", "H3"), "MM": ("sandwich",)}
_SHARED = ("HC0", "HC1", "cluster")


def robust_covariance(
    fit: RobustFit,
    design: Design,
    cov_type: str | None,
    options: Mapping[str, Any],
    use_t: bool | None,
) -> Covariance:
    """The covariance of a kind; by default "cluster" if there are groups, or the method's own."""
    kinds = (*_OWN[fit.method.name], *_SHARED)
    cov_type = cov_type or ("cluster" if "groups" in options else kinds[0])
    kind = {name.lower(): name for name in kinds}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", kind, kinds)
    if options and kind not in _SHARED:
        raise TypeError(f"cov_type={kind!r} takes no options, not {listing(options)}.")
    use_t = (fit.method.name == "MM" or kind == "cluster") if use_t is None else use_t
    rows, df = design.rows, fit.df_resid if use_t else np.inf
    if not fit.scale:
        return _with_warning(
            Covariance(kind, 0.0, df, np.eye(fit.rank)),
            "The scale is zero, since about half of the rows or more lie exactly on the fitted "
            "plane, so there are no standard errors. For a discrete response, use a GLM.",
        )
    if kind in _SHARED:
        found = _with_bread(fit, rows, choose_covariance(fit, design, kind, options, None, use_t))
    elif kind == "sandwich":
        found = _with_bread(fit, rows, _meat_with_scale(fit, rows, df))
    else:
        found = _hubers(fit, rows, kind, df)
    if found.unknown is None:
        return found
    return _with_warning(
        found,
        "Some coefficients have no standard error: one row decides them, or their rows are all "
        "outliers. Merge rare levels, or check those rows.",
    )


def _with_warning(covariance: Covariance, note: str) -> Covariance:
    warn(note)
    return replace(covariance, notes=(*covariance.notes, note))


def _curvature(fit: RobustFit, rows: Rows) -> Array:
    return Curvature(fit.root).of_rows(rows, [partial(_bends, fit)])[0]


def _with_bread(fit: RobustFit, rows: Rows, meat: Covariance) -> Covariance:
    return sandwich(_curvature(fit, rows), meat)


def _bends(fit: RobustFit, block: Block) -> Array:
    bends = fit.method.norm.psi_deriv(fit.standardised(block))
    return bends if block.weights is None else bends * block.weights


def _totals(block: Block, *values: Array) -> Array:
    return np.sum(values, axis=1) if block.counts is None else np.dot(values, block.counts)


def _moments(fit: RobustFit, block: Block) -> Array:
    standard, norm = fit.standardised(block), fit.method.norm
    bends = norm.psi_deriv(standard)
    return _totals(block, norm.psi(standard) ** 2, bends, bends**2)


def _hubers(fit: RobustFit, rows: Rows, kind: str, df: float) -> Covariance:
    """Huber's three estimates for errors of equal spread, with his correction for small samples."""
    squares, bend, bend_squares = rows.reduce(partial(_moments, fit)) / fit.nobs
    if bend <= 0:
        return Covariance(kind, 0.0, df, np.eye(fit.rank))
    correction = 1 + fit.rank / fit.nobs * (bend_squares / bend**2 - 1)
    spread = fit.scale * (squares * fit.nobs / fit.df_resid) ** 0.5
    if kind == "H1":
        return Covariance(kind, spread * correction / bend, df)
    curvature = _curvature(fit, rows)
    if kind == "H3":
        return sandwich(curvature, Covariance(kind, spread / correction**0.5, df))
    meat = square_root(curvature)[0] * spread * (correction / bend) ** 0.5
    return sandwich(curvature, Covariance(kind, meat, df))


def _meat_with_scale(fit: RobustFit, rows: Rows, df: float) -> Covariance:
    """The scores' variance, with what the S-scale's error adds to it.

    The losses that fix the scale are centred on 1/2, as by Croux, Dhaene and Hoorelbeke. In a
    small sample that can leave a negative variance, which centring on their own mean cannot.
    """
    meat, (drag, shared), (slope, squares) = rows.reduce(partial(_scale_terms, fit))
    # A row that has a coefficient to itself is fitted exactly, and says nothing of its variance.
    drag, unknown = drag / slope, positive_inverse(meat)[1]
    meat = meat - np.outer(drag, shared) - np.outer(shared, drag)
    for centre in (0.5, 0.5 * fit.df_resid / fit.nobs):
        root, clipped = square_root(meat + (squares - fit.nobs * centre**2) * np.outer(drag, drag))
        if not clipped:
            break
    note = "Standard errors allow for unequal spread, and for the scale's own error."
    return Covariance("sandwich", fit.scale * root, df, unknown if unknown.size else None, (note,))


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
