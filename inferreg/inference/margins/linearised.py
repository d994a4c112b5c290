"""The delta method for functions of a fit's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.response_map import ResponseMap
from inferreg.covariance.base import square_root
from inferreg.data.design import Design
from inferreg.data.selection import SelectedDesign
from inferreg.errors import listing
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.records import Array

_ROUNDING = 1e-12


class Measure(NamedTuple):
    """Some `values`, each with a row of derivatives. Measures of parts of the rows add up.

    Attributes
    ----------
    gradient, own
        The derivatives in θ, and in the projection's own parameters.
    moved
        The gradient, less any part that is known to be estimable.
    """

    values: Array
    gradient: Array
    own: Array
    moved: Array

    @classmethod
    def joined(cls, measures: Sequence[Sequence[Array]]) -> Self:
        """Measures with a value for each outcome as one, in which the outcome changes slowest."""
        parts = (np.stack(each, axis=1) for each in zip(*measures, strict=True))
        return cls(*(each.reshape(len(each) * len(measures), *each.shape[2:]) for each in parts))


def cancelled(total: Array, size: Array) -> Array:
    """A sum with zeros where it is only the rounding error of terms of this total `size`."""
    return np.where(np.abs(total) < _ROUNDING * size, 0, total)


@dataclass(frozen=True, eq=False)
class Linearised:
    """Estimates, with the derivatives that give their covariance.

    Attributes
    ----------
    loadings
        The gradient, in the basis of the fit's root.
    own
        S such that SSᵀ is the classical covariance from the projection's own parameters.
    moved
        As in a `Measure`, if any columns are aliased.
    pooled
        Whether `own` is at the residuals' dispersion, and so may stand beside a robust covariance.
    """

    coefficients: Coefficients
    values: Array
    loadings: Array
    own: Array
    moved: Array
    pooled: bool = False

    @classmethod
    def of(cls, coefficients: Coefficients, measure: Sequence[Array], pooled: bool = False) -> Self:
        """From a measure. A value is NaN if any of its derivatives is not finite."""
        fit, (values, *slopes) = coefficients.fit, measure
        known = np.isfinite(values) & np.isfinite(slopes[0]).all(axis=1)
        gradient, own, moved = (np.where(known[:, None], each, 0) for each in slopes)
        if own.any():
            _, sizes, right = np.linalg.svd(own, full_matrices=False)
            kept = sizes > 1e-10 * sizes[0]
            own = own @ right[kept].T
            if (classical := coefficients.covariance.classical) or pooled:
                scale = coefficients.covariance.dispersion(fit.dispersion)
                dispersion = scale if classical else fit.pearson_dispersion
                bread = fit.projection.owner.bread(right[kept])
                own = own @ square_root(dispersion * bread)[0]
        else:
            own = own[:, :0]
        moved = moved if fit.null.size else moved[:, :0]
        return cls(
            coefficients, np.where(known, values, np.nan), gradient @ fit.root, own, moved, pooled
        )

    def mapped(self, values: Array, slopes: Array | float) -> Self:
        """A function of each estimate, given its `values` and `slopes`."""
        slopes = np.nan_to_num(np.reshape(slopes, (-1, 1)))
        parts = {name: slopes * getattr(self, name) for name in ("loadings", "own", "moved")}
        return replace(self, values=values, **parts)

    def combined(self, weights: Any) -> Self:
        """The sums of the estimates under each row of a sparse matrix."""
        own, size = weights @ self.own, abs(weights)
        own *= (np.linalg.norm(own, axis=1) > 1e-8 * (size @ self._own_sd))[:, None]
        moved = cancelled(weights @ self.moved, size @ np.abs(self.moved))
        values, loadings = weights @ self.values, weights @ self.loadings
        return replace(self, values=values, loadings=loadings, own=own, moved=moved)

    def factor_of(self, weights: Any) -> Array:
        """The `cov_factor` of those sums."""
        return self.combined(weights).cov_factor

    @cached_property
    def _own_sd(self) -> Array:
        return np.linalg.norm(self.own, axis=1)

    @cached_property
    def known(self) -> Array:
        """Which are defined, and the same for every best fit."""
        return np.isfinite(self.values) & self.coefficients.fit.estimable(self.moved)

    @cached_property
    def refused(self) -> Array:
        """Which rest on parameters of the projection that the covariance does not cover."""
        covered = self.pooled or self.coefficients.covariance.classical
        return self.known & (self._own_sd > 0) & (not covered)

    @cached_property
    def cov_factor(self) -> Array:
        """S such that SSᵀ is the covariance, with rows of NaN where that is not known."""
        factor = np.hstack([self.coefficients.covariance.factor_of(self.loadings), self.own])
        factor[~self.known | self.refused] = np.nan
        return factor

    def numbers(self) -> tuple[Array, Array, Array | float]:
        """The estimates, their standard errors and their degrees of freedom."""
        sd = np.sqrt(np.vecdot(self.cov_factor, self.cov_factor))
        sd[~self.known] = np.nan
        df = self.coefficients.covariance.dof(self.loadings)
        return np.where(self.known, self.values, np.nan), sd, df


def refusal(coefficients: Coefficients) -> str:
    """Why `Linearised.refused` estimates have no standard errors."""
    return (
        f"{coefficients.fit.projection.description.capitalize()} have no "
        f"{coefficients.covariance.name} covariance, so what rests on them has no standard error. "
        "Take a contrast that cancels them, or use the classical covariance or dummies."
    )


def unknown_note(noun: str, estimates: Estimates) -> str:
    """What to say of those estimates that are NaN, if any are."""
    if not (names := list(compress(estimates.names, np.isnan(estimates.effect)))):
        return ""
    return (
        f"The {noun} {listing(names)} is not estimable, and so NaN: it rests on collinear columns "
        "or an empty cell, or the prediction or its slope is undefined there."
    )


@dataclass(frozen=True, eq=False)
class Subject:
    """A fit on all the columns that its formula makes, of which it may have kept some.

    Attributes
    ----------
    fit, design
        The fit that predicts on the scale asked for, with zeros for any columns left out.
    kept
        The columns that the coefficients are of.
    """

    coefficients: Coefficients
    fit: Fit
    design: Design
    kept: Array | slice

    @classmethod
    def of(cls, coefficients: Coefficients, design: Design, fit: Fit) -> Self:
        """The subject of some coefficients, which predicts as `fit` does."""
        if not isinstance(design, SelectedDesign):
            return cls(coefficients, fit, design, slice(None))
        kept, whole = design.schema.columns, design.whole
        fit = replace(fit, theta=np.bincount(kept, fit.theta, len(whole.schema.shift)))
        return cls(coefficients, fit, whole, kept)

    @property
    def response(self) -> ResponseMap:
        """The model's own response map, which says how rows count on any scale."""
        return self.coefficients.fit.response

    def linearised(self, measure: Measure, pooled: bool = False) -> Linearised:
        """A measure of `fit`, in terms of the coefficients."""
        gradient, moved = measure.gradient[:, self.kept], measure.moved[:, self.kept]
        return Linearised.of(
            self.coefficients, measure._replace(gradient=gradient, moved=moved), pooled
        )
