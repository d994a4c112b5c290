"""The distribution of the coefficients, from which every error, interval and test comes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.factorise import upper_factor
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.errors import FitError, InferregError, listing
from inferreg.inference import reference
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import Restrictions, position
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A fit's coefficients under a covariance."""

    names: Sequence[Any]
    fit: Fit
    covariance: Covariance

    @cached_property
    def loadings(self) -> Array:
        """Each of the user's coefficients in terms of the fit's orthonormal basis."""
        return self.fit.coordinates.to_user(self.fit.root)

    @cached_property
    def effects(self) -> Array:
        """The estimate in that basis: g such that θ = root·g."""
        return self.fit.in_basis(self.fit.theta)

    @property
    def bread(self) -> Array:
        """The inverse of the information at a dispersion of 1, with NaN for aliased columns."""
        loadings = np.where(self.fit.aliased[:, None], np.nan, self.loadings)
        return loadings @ loadings.T

    @cached_property
    def cov_factor(self) -> Array:
        """S such that SSᵀ is the covariance, with rows of NaN where that is not known."""
        cov_factor = self.covariance.factor_of(self.loadings)
        cov_factor[self.fit.aliased] = np.nan
        return cov_factor

    @cached_property
    def errors(self) -> Array:
        """The standard errors."""
        return np.sqrt(np.einsum("ij,ij->i", self.cov_factor, self.cov_factor))

    @cached_property
    def estimates(self) -> Estimates:
        """Each coefficient with its test of zero."""
        return Estimates(
            self.names, self.fit.params, self.errors, self.covariance.dof(self.loadings)
        )

    def under(self, matrix: Any) -> "Coefficients":
        """The same coefficients with a given covariance matrix, whose labels are matched by name."""
        if isinstance(matrix, pd.DataFrame) and set(matrix.index) == set(matrix) == set(self.names):
            matrix = matrix.loc[list(self.names), list(self.names)]
        matrix, size, kept = np.asarray(matrix, dtype=float), len(self.names), ~self.fit.aliased
        if matrix.shape != (size, size):
            raise InferregError(f"cov_p needs a row and a column for each of {size} coefficients.")
        scales = np.sqrt(np.abs(matrix.diagonal()[kept]))[:, None]
        scales[scales == 0] = 1
        unit = matrix[np.ix_(kept, kept)] / scales / scales.T
        if not np.allclose(unit, unit.T, atol=1e-7) or (root := square_root(unit))[1]:
            raise InferregError("cov_p must be finite and symmetric, with no negative eigenvalue.")
        lengths = np.linalg.norm(self.loadings[kept], axis=1, keepdims=True)
        factor = np.linalg.solve(self.loadings[kept] / lengths, scales / lengths * root[0])
        return Coefficients(self.names, self.fit, Covariance("given", factor, self.covariance.df))

    def combine(self, matrix: Array) -> tuple[Array, Array]:
        """The estimates of R·β, and their loadings. Aliased coefficients count as zero."""
        contrasts = self.fit.coordinates.contrasts(matrix)
        params = np.where(self.fit.aliased, 0, self.fit.params)
        # Either form is exact in theory; the one with the smaller terms cancels less.
        direct = np.abs(matrix) @ np.abs(params) <= np.abs(contrasts) @ np.abs(self.fit.theta)
        return np.where(
            direct, matrix @ params, contrasts @ self.fit.theta
        ), contrasts @ self.fit.root

    def linear(self, matrix: Array, names: Sequence[Any], **details: Any) -> Estimates:
        """R·β with standard errors. `details` are the other attributes of `Estimates`."""
        effect, loadings = self.combine(matrix)
        sd = np.linalg.norm(self.covariance.factor_of(loadings), axis=1)
        return Estimates(names, effect, sd, self.covariance.dof(loadings), **details)

    def check_estimable(self, hypothesis: Restrictions) -> None:
        """Refuse a hypothesis whose answer depends on which collinear column was left out."""
        estimable = self.fit.estimable(self.fit.coordinates.contrasts(hypothesis.matrix))
        if not estimable.all():
            labels = [
                label for label, ok in zip(hypothesis.labels, estimable, strict=True) if not ok
            ]
            aliased = [name for name, out in zip(self.names, self.fit.aliased, strict=True) if out]
            raise FitError(
                f"{listing(labels)} is not estimable: it involves columns that are collinear with "
                f"{listing(aliased)}. Remove the aliased columns from the model, and test again."
            )

    def t_test(self, hypothesis: Restrictions) -> Estimates:
        """Test each restriction by itself."""
        self.check_estimable(hypothesis)
        return self.linear(
            hypothesis.matrix,
            hypothesis.labels,
            null=hypothesis.values,
            title="Tests of Linear Hypotheses",
            notes=self.covariance.notes_on(self.combine(hypothesis.matrix)[1]),
        )

    def wald(self, hypothesis: Restrictions, use_f: bool) -> JointTest:
        """Test the restrictions together. Those that follow from others are not counted."""
        effect, loadings = self.combine(hypothesis.matrix)
        gap, independent = effect - hypothesis.values, _independent_rows(hypothesis)
        basis, triangle = np.linalg.qr(loadings[independent].T)
        null = ", ".join(hypothesis.labels[:6]) + (", ..." if len(gap) > 6 else "")
        return self.wald_in_basis(
            basis.T, np.linalg.solve(triangle.T, gap[independent]), null, use_f
        )

    def wald_in_basis(self, loadings: Array, gap: Array, null: str, use_f: bool) -> JointTest:
        """The Wald test that combinations with orthonormal `loadings`, now at `gap`, are zero."""
        covariance = self.covariance.jointly(loadings)
        cov_factor, size = covariance.factor_of(loadings), len(gap)
        if np.isnan(cov_factor).any():
            raise FitError(
                "There is no joint test, since a coefficient in it has no standard error."
            )
        vectors, values, _ = np.linalg.svd(cov_factor, full_matrices=False)
        rank = int(np.sum(values > 1e-7 * values.max(initial=0)))
        if rank < size:
            raise FitError(
                f"There is no joint test of {size} restrictions, since their covariance has rank "
                f"{rank}: there are too few clusters, or the fit is exact. Test fewer at once."
            )
        chi2 = float(np.sum((gap @ vectors / values) ** 2))
        notes = covariance.notes_on(loadings)
        if not use_f:
            return JointTest("Wald Test", null, chi2, size, None, notes)
        factor, df = covariance.joint_test(loadings)
        return JointTest("F Test", null, factor * chi2 / size, size, df, notes)

    def chosen(self, names: Sequence[Any] | None) -> list[int]:
        """Where some coefficients are, which must have errors; by default all that have."""
        if not len(self.names):
            raise FitError("The model has no coefficient, only absorbed effects. Add a predictor.")
        known = self.errors > 0
        if names is None and known.any():
            return np.flatnonzero(known).tolist()
        chosen = [position(name, self.names) for name in (self.names if names is None else names)]
        if lacking := [self.names[j] for j in chosen if not known[j]]:
            raise FitError(
                f"{listing(lacking)} has no distribution: it is aliased, or has no standard error. "
                "The notes of the summary give the reason."
            )
        return chosen

    def distribution(self, names: Any) -> Any:
        """A frozen SciPy distribution: marginal for one name, joint for a list or None."""
        from scipy import stats

        single = names is not None and np.ndim(names) == 0
        chosen = self.chosen([names] if single else names)
        centre, cov_factor = self.fit.params[chosen], self.cov_factor[chosen]
        df = float(np.min(self.covariance.dof(self.loadings[chosen])))
        if single:
            place = {"loc": centre[0], "scale": self.errors[chosen[0]]}
            return stats.t(df, **place) if df < np.inf else stats.norm(**place)
        from inferreg.inference.joint import joint_distribution

        return joint_distribution(centre, cov_factor, df)

    def ellipse(self, first: Any, second: Any, alpha: float, points: int) -> Array:
        """Points around the boundary of the joint confidence region of two coefficients."""
        chosen = self.chosen([first, second])
        if chosen[0] == chosen[1]:
            raise FitError("An ellipse needs two different coefficients. For one, use conf_int.")
        basis = np.linalg.qr(self.loadings[chosen].T)[0].T
        covariance = self.covariance.jointly(basis)
        if np.isnan(cov_factor := covariance.factor_of(self.loadings[chosen])).any():
            raise FitError(
                "There is no ellipse: a single cluster decides a combination of the two."
            )
        factor, df = covariance.joint_test(basis)
        radius = np.sqrt(2 * reference.f_critical(alpha, 2, df) / factor)
        angles = np.linspace(0, 2 * np.pi, points)
        triangle = upper_factor(cov_factor.T)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])[:, : len(triangle)]
        return self.fit.params[chosen] + radius * circle @ triangle


def _independent_rows(hypothesis: Restrictions) -> Array:
    """Positions of restrictions from which the others follow."""
    matrix, values = hypothesis.matrix, hypothesis.values
    if np.count_nonzero(matrix, axis=0).max() == 1:
        return np.arange(len(matrix))
    from scipy.linalg import qr

    used = matrix[:, matrix.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    lengths = np.linalg.norm(used, axis=1)
    used, values = used / lengths[:, None], values / lengths
    triangle, order = qr(used.T, mode="r", pivoting=True)
    independent = np.sort(order[: np.sum(np.abs(triangle.diagonal()) > 1e-12)])
    implied = used @ np.linalg.lstsq(used[independent], values[independent])[0]
    if (
        len(independent) < len(matrix)
        and np.abs(implied - values).max() > 1e-9 * np.abs(values).max()
    ):
        raise FitError(f"The restrictions {listing(hypothesis.labels)} contradict each other.")
    return independent
