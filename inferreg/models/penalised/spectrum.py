"""The ridge part of the penalty at every λ from one eigendecomposition, or at one by Cholesky."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.limits import require_memory
from inferreg.models.penalised.columns import ColumnProblem
from inferreg.models.penalised.penalty import Penalty
from inferreg.models.penalised.problems import Problem
from inferreg.models.penalised.systems import RootSystem, dense, kernel, row_squares
from inferreg.records import Array, unlocked

LARGEST_SPECTRUM = 4_000
"""The most rows or columns, whichever are fewer, of which a spectrum is taken unasked."""


class Spectrum:
    """The Hessian H at θ, on the columns in use, beside the penalty's Λ = diag(l2)/λ.

    The columns of `basis` make both diagonal. The first are those of the free columns, with
    H = 1 and Λ = 0; the others have H = d, an eigenvalue, and Λ = 1. A wide design's
    eigenvalues come from an n × n matrix.
    """

    def __init__(self, problem: Problem, penalty: Penalty, theta: Array) -> None:
        used = penalty.shrunk & ((theta != 0) | (penalty.l1_ratio == 0))
        self._problem, self._theta = problem, theta
        self._free, self._shrunk = np.flatnonzero(penalty.free), np.flatnonzero(used)
        self._unit = penalty.squared[used, None] ** -0.5
        n = len(problem.y) if isinstance(problem, ColumnProblem) else np.inf
        self._wide = len(self._shrunk) > n
        self.affordable = min(n, len(self._shrunk)) <= LARGEST_SPECTRUM
        self._latest: tuple[float, Array] | None = None

    @unlocked
    def _parts(self) -> tuple[Array, Array, Array, Any]:
        """The matrix to decompose, a root for the free columns, and their products with the rest.

        Last, if the design is wide, come its weighted columns.
        """
        problem, free, theta = self._problem, len(self._free), self._theta
        columns = np.concatenate([self._free, self._shrunk])
        if not isinstance(problem, ColumnProblem):
            hessian = problem.hessian(theta).take(columns, axis=0).take(columns, axis=1)
        elif not self._wide:
            hessian = problem.at(columns).hessian(theta[columns])
        else:
            require_memory(4 * len(problem.y) ** 2, "Ridge's spectrum", "Use cross-validation.")
            weighted = problem.weighted(theta)
            first, inner = dense(weighted[self._free]), kernel(weighted, self._shrunk, self._unit)
            root = _root(first @ first.T)
            coef = root.T @ first
            along = coef @ inner
            inner -= np.dot(coef.T, along)
            inner -= np.dot(inner @ coef.T, coef)
            return inner, root, along, weighted
        root = _root(hessian[:free, :free].copy())
        along = root.T @ hessian[:free, free:] * self._unit.T
        inner = hessian[free:, free:] * self._unit
        inner *= self._unit.T
        inner -= np.dot(along.T, along)
        return inner, root, along, None

    @unlocked
    def _eigen(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self._parts[0])
        kept = values > (1e-14 * values.max(initial=0) if self._wide else 0)
        return values[kept], vectors[:, kept]

    def _directions(self, vectors: Array) -> Array:
        """A column of θ for each of `vectors`, with the free columns' fit to it taken out."""
        _, root, along, weighted = self._parts
        out = np.zeros((len(self._theta), vectors.shape[1]))
        out[self._free] = -root @ (along @ vectors)
        if self._wide:
            vectors = (weighted @ vectors)[self._shrunk] * self._unit
        out[self._shrunk] = self._unit * vectors
        return out

    @unlocked
    def basis(self) -> Array:
        root, (values, vectors) = self._parts[1], self._eigen
        require_memory(3 * len(self._theta) * len(values), "Ridge's spectrum", "Use fewer columns.")
        first = np.zeros((len(self._theta), root.shape[1]))
        first[self._free] = root
        return np.hstack([first, self._directions(vectors / (values**0.5 if self._wide else 1))])

    def _factorable(self, lams: Array) -> bool:
        """Whether there is one λ, at which a Cholesky factor has digits enough."""
        return len(lams) == 1 and 0 < 1e-7 * self._parts[0].trace() < lams[0] < np.inf

    def _inverse_factor(self, lam: float) -> Array:
        """R, with RᵀR the inverse of the matrix to decompose plus λ."""
        latest = self._latest
        if latest is None or latest[0] != lam:
            matrix = self._parts[0].copy()
            matrix.flat[:: len(matrix) + 1] += lam
            lower = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)[0]
            latest = self._latest = lam, lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
        return latest[1]

    @property
    def values(self) -> Array:
        """The diagonal of H in the `basis`."""
        return np.concatenate([np.ones(self._parts[1].shape[1]), self._eigen[0]])

    def inverses(self, lams: Array) -> Array:
        """For each λ, the diagonal of (H + λΛ)⁻¹ in the `basis`."""
        free = np.ones((len(lams), self._parts[1].shape[1]))
        return np.hstack([free, 1 / (self._eigen[0] + lams[:, None])])

    def edf(self, lams: Array) -> Array:
        """tr H(H + λΛ)⁻¹ for each λ; NaN if the design is both too long and too wide."""
        if not self.affordable:
            return np.full(len(lams), np.nan)
        if not self._factorable(lams):
            return self.inverses(lams) @ self.values
        factor = self._inverse_factor(lams[0])
        return self._parts[1].shape[1] + len(factor) - lams * row_squares(factor.T).sum()

    def thetas(self, lams: Array) -> Array:
        """Least squares' ridge coefficients: a row for each λ."""
        problem: Any = self._problem
        (_, root, along, weighted), score = self._parts, problem.products_with_y
        effects = score[self._free] @ root
        if self._wide:
            right = problem.y * (1 if problem.weights is None else np.sqrt(problem.weights))
            right -= (root @ effects) @ weighted[self._free]
        else:
            right = score[self._shrunk] * self._unit[:, 0] - effects @ along
        if self._factorable(lams):
            factor = self._inverse_factor(lams[0])
            solved = factor.T @ (factor @ right[:, None])
        else:
            values, vectors = self._eigen
            solved = vectors @ (right @ vectors / (values + lams[:, None])).T
        thetas = np.ascontiguousarray(self._directions(solved).T)
        thetas[:, self._free] += root @ effects
        return thetas

    def cov_factor(self, lam: float) -> Array:
        """S, with SSᵀ = (H + λΛ)⁻¹H(H + λΛ)⁻¹."""
        return self.basis * (self.inverses(np.array([lam])) * np.sqrt(self.values))

    def press(self, rows: Rows, lams: Array) -> Array:
        """Least squares' Σ w·(e / (1 − h))² for each λ, from its residuals e and leverages h."""
        score, inverses = self._problem.products_with_y, self.inverses(lams)
        return rows.reduce(partial(_press, self.basis, inverses, inverses * (score @ self.basis)))


def _root(gram: Array) -> Array:
    """B, with BBᵀ a generalised inverse of the matrix."""
    system = RootSystem(gram, np.zeros(len(gram)))
    system.use(np.ones(len(gram), dtype=bool), 0.0)
    return system.root()


def _press(basis: Array, inverses: Array, effects: Array, block: Block) -> Array:
    rotated = block.dot(basis)
    slack = 1 - np.dot(inverses, rotated.T**2) * block.row_precision
    errors = (block.target - np.dot(effects, rotated.T)) / np.maximum(slack, 1e-100)
    return np.where(slack.min(axis=1) > 1e-11, np.dot(errors**2, block.row_weights), np.inf)
