"""The linear mixed model, by ML or REML. The deviance is profiled over β and σ²."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.least_squares import LinearFit
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import DataError, FitError, count
from inferreg.models.mixed.effects import Conditional, predicted
from inferreg.models.mixed.factors import RandomFactor, block_diagonal
from inferreg.models.mixed.fit import DevianceSurface, MixedFit
from inferreg.models.mixed.optimise import Position, Space, Value, best_minimum, unbounded
from inferreg.models.mixed.system import Elimination, System, group_sums
from inferreg.parallel import one_blas_thread
from inferreg.records import Array

_RESTARTS = 6

_LITTLE_LEFT, _NOTHING_LEFT = 1e-4, 1e-22
"""Shares of the least-squares residuals' squares that remain within the groups."""

_LOST_IN_CROSSING = 1e-13
"""The share at which eliminating a second factor leaves only rounding error."""


@dataclass(frozen=True, eq=False)
class ProfiledDeviance:
    """−2 log L up to a constant, where the system's last column is the response.

    `df` is n, or n − p under `reml`. A free parameter, if there is one, is log σ².
    """

    system: System
    df: float
    reml: bool

    def parts(self, root: Array) -> tuple[Elimination, Array, Array, Array]:
        """The elimination, and the inverse Cholesky factor of its products.

        Then half the slopes in Λ of the log-determinants, and of −df·log(rss).
        """
        elimination = Elimination(self.system, root)
        inverse = np.linalg.inv(np.linalg.cholesky(elimination.products))
        if self.system.crossing and inverse[-1, -1] ** -2 < _LOST_IN_CROSSING:
            raise np.linalg.LinAlgError
        fixed, response = [], []
        for scores in elimination.scores:
            own = inverse @ scores
            response.append(own[:, -1] @ own[:, -1].T)
            if self.reml:
                flat = own[:, :-1].reshape(len(own), -1)
                fixed.append(flat @ flat.T)
        traces = elimination.traces() - (block_diagonal(fixed) @ root if self.reml else 0)
        return elimination, inverse, traces, self.df * block_diagonal(response) @ root

    def __call__(self, at: Position) -> Value:
        elimination, inverse, traces, squares = self.parts(at.root)
        logs = -2 * np.log(inverse.diagonal())
        best = logs[-1] - np.log(self.df)
        log_scale = at.free[0] if len(at.free) else best
        ratio = np.exp(best - log_scale)
        deviance = elimination.log_determinant + self.reml * logs[:-1].sum()
        deviance += self.df * (log_scale + ratio)
        gradient = Position(
            2 * (traces - ratio * squares), np.full(len(at.free), self.df * (1 - ratio))
        )
        covariance = np.exp(log_scale) * inverse[:-1, :-1].T @ inverse[:-1, :-1]
        return Value(deviance, gradient, covariance, (elimination, inverse))

    def start(self, space: Space, root: Array, scale: float | None = None) -> Array:
        """A few of Fellner and Schall's updates, which find each variance's order of magnitude.

        σ² is estimated too, unless it is given as a `scale`.
        """
        for _ in range(12):
            try:
                _, inverse, traces, squares = self.parts(root)
            except np.linalg.LinAlgError:
                raise unbounded() from None
            squares *= 1 if scale is None else inverse[-1, -1] ** -2 / self.df / scale
            moved, ratios = root.copy(), []
            for span in space.spans:
                own, ridge = root[span, span], 1e-9 * np.eye(span.stop - span.start)
                values, vectors = np.linalg.eigh(own.T @ traces[span, span])
                half = vectors / np.sqrt(np.maximum(values, 1e-9)) @ vectors.T
                values, vectors = np.linalg.eigh(
                    half @ (own.T @ squares[span, span] + ridge) @ half
                )
                moved[span, span] = own @ vectors * np.sqrt(np.clip(values, 0.01, 1e3))
                sizes = np.linalg.norm(
                    np.linalg.solve(space.basis[span, span], moved[span, span]), axis=0
                )
                ratios += [*values[sizes > 0.5]]
            root = moved
            if all(0.8 < ratio < 1.25 for ratio in ratios):
                break
        return root


def fit_linear(
    rows: Rows, factors: tuple[RandomFactor, ...], ordinary: LinearFit, reml: bool
) -> MixedFit:
    """The fit, as a correction to the `ordinary` least-squares one, in whose basis it is found."""
    for factor in factors:
        if factor.size >= ordinary.nobs:
            raise DataError(
                f"{factor.name} has {count(factor.size, 'level')} in {count(ordinary.nobs, 'row')}, "
                "so its variance cannot be told from the residual's. Remove its random term, or "
                "group by something that has several rows for each level."
            )
    if not ordinary.rss:
        raise FitError(
            "The fixed effects fit exactly, and leave no variance to share out. Use ols."
        )
    unit, size = ordinary.rss**0.5, ordinary.rank
    *sums, weight = rows.reduce(partial(_sums, factors))
    with one_blas_thread():
        system, ordinary = _system(rows, factors, tuple(sums), ordinary)
        deviance = ProfiledDeviance(system, ordinary.nobs - reml * size, reml)
        space = Space.of(factors, system.grams)
        start = deviance.start(space, space.basis * 3)
        minimum = best_minimum(deviance, space, Position(start), _RESTARTS * system.small)
        root = minimum.chart.origin.root
        elimination, inverse = minimum.workings

    residual, bread = inverse[-1] / inverse[-1, -1] * unit, inverse[:-1, :-1].T
    scale = inverse[-1, -1] ** -2 / deviance.df
    half = np.linalg.inv(bread)
    relative = half @ minimum.slopes.reshape(-1, size, size) @ half.T
    slopes = np.tensordot(minimum.curvature.cov_factor.T, relative, 1) / scale
    constant = deviance.df * np.log(2 * np.pi * unit**2) - ordinary.log_weights
    if reml:
        constant -= 2 * np.linalg.slogdet(ordinary.root[~ordinary.aliased])[1]
    effects = [residual @ each for each in elimination.effects()]
    known, dispersion = Conditional.of(elimination, ordinary), float(scale * unit**2)
    return MixedFit.like(
        _moved(ordinary, -residual[:-1]),
        root=ordinary.root @ bread,
        dispersion=dispersion,
        projection=predicted(known, space.ranks(root), effects, dispersion, weight),
        llf=float(-(minimum.deviance + constant) / 2),
        reml=reml,
        slopes=slopes,
        df_dispersion=float(deviance.df),
        design_root=ordinary.root,
        identified=not minimum.curvature.flat,
        surface=DevianceSurface(deviance, space, Position(root, np.log([scale]))),
    )


def _sums(factors: tuple[RandomFactor, ...], block: Block) -> tuple[Any, ...]:
    return *group_sums(factors, block), float(block.row_weights.sum())


def _moved(fit: LinearFit, step: Array) -> LinearFit:
    """The fit with its coefficients moved by a step in the basis of its root."""
    change = fit.root @ step
    params = fit.params + fit.coordinates.to_user(change)
    return replace(fit, params=params, theta=fit.theta + change, centred=fit.centred + change)


def _columns(fit: LinearFit) -> Array:
    """What turns [X y] into a basis of X, and the fit's residuals in units of √rss."""
    mix = np.pad(fit.root, (0, 1))
    mix[:, -1] = np.append(-fit.centred, 1) / fit.rss**0.5
    return mix


def _system(
    rows: Rows, factors: tuple[RandomFactor, ...], sums: tuple[Any, ...], fit: LinearFit
) -> tuple[System, LinearFit]:
    """The system, and the fit whose residuals are its last column.

    If the largest factor leaves almost nothing, they are those of the regression within its groups,
    and a second pass adds up what is left.
    """
    gram = np.eye(fit.rank + 1)
    system = System.of(factors, sums, _columns(fit), gram)
    values, vectors = np.linalg.eigh(system.within[:-1, :-1])
    vectors, products = vectors[:, values > 1e-9], system.within[-1, :-1]
    step = vectors @ (products @ vectors / values[values > 1e-9])
    if system.within[-1, -1] - products @ step > _LITTLE_LEFT:
        return system, fit
    fit = _moved(fit, step * fit.rss**0.5)
    system = System.of(factors, sums, _columns(fit), gram).sharpened(rows, _columns(fit))
    if system.triangle.any(axis=1).sum() < fit.nobs and system.within[-1, -1] < _NOTHING_LEFT:
        raise FitError(
            f"With the effects of {factors[0].name}, the model fits the response exactly, so it has "
            "no residual variance. Check that the response varies within the groups."
        )
    return system, fit
