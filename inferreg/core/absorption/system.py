"""The normal equations DᵀWD·a = b of the dummies D of several factors.

Levels that share no row can be eliminated together, exactly, since their block of DᵀWD is
diagonal. That is done first for the largest factor, and then in rounds for levels with few
neighbours: the chains and twigs of a badly connected panel, which are what make iterations slow.
The core that remains is factorised if it is small, and solved by conjugate gradients if not.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from inferreg.core.absorption.equations import Equations
from inferreg.errors import FitError
from inferreg.progress import progress
from inferreg.records import Array

_REDUNDANT = 1e-11
"""A pivot below this share of the weight that has gone into it is rounding error."""

_TOLERANCE, _NEAR_ENOUGH = 1e-12, 1e6
_DIRECT_CORE, _LARGEST_FACTORISED = 1_200, 6_000
_MOST_NEIGHBOURS = 4
_FILL_PER_ENTRY = 5
_FIRST_TRY, _PATIENCE, _MOST_ITERATIONS = 30, 150, 20_000
_SETS_WORK = 2e11


class _Round(NamedTuple):
    """Levels eliminated together, the inverses of their pivots (zero if redundant), the levels
    left, and the entries that link the latter to the former."""

    gone: Array
    inverse: Array
    left: Array
    links: Any
    transposed: Any

    def update(self) -> Any:
        """What their elimination takes from the equations of the levels left."""
        links, height = self.links, len(self.left)
        if links.nnz > 0.05 * height * len(self.gone):
            dense = links.toarray()
            return sparse.csr_array((dense * self.inverse) @ dense.T)
        scaled = links.data * self.inverse[links.indices], links.indices, links.indptr
        return sparse.csr_array(scaled, links.shape) @ self.transposed


class EffectsSystem:
    """A symmetric, semidefinite sparse matrix, made ready for solving.

    Parameters
    ----------
    matrix
        DᵀWD.
    slow
        Whether a diagonal preconditioner is known to converge slowly, as under other weights.
    """

    def __init__(self, matrix: Equations, slow: bool = False) -> None:
        self.matrix, self.slow = matrix, slow
        self._rounds: list[_Round] = []
        self._mass = matrix.diagonal
        self._core: Any
        self._deferred = len(matrix.left) > _DIRECT_CORE and _would_fill(matrix)
        self._eliminate(matrix)
        while not self._deferred and len(self._mass) > _DIRECT_CORE / 4:
            loose = _loose_levels(self._core)
            if len(loose) < 0.01 * len(self._mass):
                break
            self._eliminate(Equations.split(self._core, loose))
        # The slopes within one factor's levels are not linked to each other.
        pivots, size = self._core.diagonal(), len(self._mass)
        if size and not self._deferred and self._core.nnz == np.count_nonzero(pivots):
            every, inverse = np.arange(size), _inverse(pivots, self._mass)
            self._rounds.append(_Round(every, inverse, every[:0], *_no_links(size)))
            self._core, self._mass = _no_links(0)[0], self._mass[:0]

    def _eliminate(self, matrix: Equations) -> None:
        """Take the Schur complement. If deferred, it stays a difference of two products."""
        gone, left, links = matrix.gone, matrix.left, matrix.links
        inverse = _inverse(matrix.diagonal[gone], self._mass[gone])
        self._mass = self._mass[left] + abs(links) @ (inverse * self._mass[gone])
        self._rounds.append(_Round(gone, inverse, left, links, links.T))
        self._core = matrix.rest if self._deferred else matrix.rest - self._rounds[-1].update()

    @property
    def direct(self) -> bool:
        """Whether the core is factorised, so that `rank` is exact."""
        return len(self._mass) <= _DIRECT_CORE

    @property
    def rank(self) -> int:
        """The matrix's rank if `direct`, and otherwise an upper bound."""
        core = self._core_root.shape[1] if self.direct else len(self._mass)
        return core + sum(int(np.count_nonzero(each.inverse)) for each in self._rounds)

    def _explicit_core(self) -> Any:
        return self._core - self._rounds[0].update() if self._deferred else self._core

    @cached_property
    def _core_root(self) -> Array:
        """B such that BBᵀ is a generalised inverse of the core."""
        size = len(self._mass)
        if size > _LARGEST_FACTORISED:
            raise FitError(
                f"This needs leverages, and so a dense matrix for {size:,} closely connected "
                f"levels of the absorbed factors; the limit is {_LARGEST_FACTORISED:,}. "
                "HC0, HC1 and clustered standard errors need none."
            )
        if not size:
            return np.zeros((0, 0))
        scale = 1 / np.sqrt(np.where(self._mass > 0, self._mass, 1))
        scaled = self._explicit_core().toarray() * scale * scale[:, None]
        if scaled.diagonal().max() <= _REDUNDANT:
            return np.zeros((size, 0))
        upper, order, rank, _ = lapack.dpstrf(scaled, tol=_REDUNDANT)
        root, kept = np.zeros((size, rank)), order[:rank] - 1
        root[kept] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0]) * scale[kept, None]
        return root

    def solve(self, sums: Array, squares: Array) -> Array:
        """A solution for each column of `sums`, which is DᵀWv for a v with vᵀWv in `squares`."""
        parts = []
        for gone, inverse, left, links, _ in self._rounds:
            parts.append(sums[gone] * inverse[:, None])
            sums = sums[left] - links @ parts[-1]
        if self.direct:
            solution = self._core_root @ (self._core_root.T @ sums)
        else:
            solution = self._iterate(sums, _TOLERANCE**2 * squares)
        for gone, inverse, left, _, transposed in reversed(self._rounds):
            whole = np.empty((len(gone) + len(left), solution.shape[1]))
            whole[gone] = parts.pop() - (transposed @ solution) * inverse[:, None]
            whole[left], solution = solution, whole
        return solution

    def basis(self, dummies: Any) -> list[Any]:
        """Rows of D in a basis that is orthonormal under W, as a matrix for each round.

        The first is that of the largest factor. All are sparse but the last, that of the core.
        """
        parts = []
        for gone, inverse, left, _, transposed in self._rounds:
            own = dummies[:, gone]
            dummies = dummies[:, left] - (own * inverse) @ transposed
            parts.append(own * np.sqrt(inverse))
        crowded = dummies.nnz > 0.05 * np.prod(dummies.shape)
        return [*parts, (dummies.toarray() if crowded else dummies) @ self._core_root]

    def _times_core(self, vectors: Array) -> Array:
        product = self._core @ vectors
        if self._deferred:
            _, inverse, _, links, transposed = self._rounds[0]
            product -= links @ ((transposed @ vectors) * inverse[:, None])
        return product

    def _iterate(self, sums: Array, allowed: Array) -> Array:
        jacobi = self._jacobi
        solution, best = np.zeros_like(sums), np.zeros_like(sums)
        least = np.full(sums.shape[1], np.inf)

        def converges(
            precondition: Callable[[Array], Array], steps: int, halfway: Any = np.inf
        ) -> bool:
            """Conjugate gradients on every column at once, going on from `solution`.

            They give up early if the residual's squares are slow to come down to `halfway`.
            """
            residual, direction = sums - self._times_core(solution), np.zeros_like(sums)
            previous = np.ones(sums.shape[1])
            for number in progress(range(steps), "Absorbing effects"):
                left = _dots(residual, jacobi * residual)
                if self.slow:
                    better = left < least
                    best[:, better], least[better] = solution[:, better], left[better]
                    # Under extreme weights, rounding turns the residual back up just short of the goal.
                    spent = (least <= _NEAR_ENOUGH * allowed) & (left > 1e4 * least)
                    solution[:, spent], residual[:, spent], left[spent] = best[:, spent], 0, 0
                if not (active := left > allowed).any():
                    return True
                if number == _FIRST_TRY and (left > np.maximum(halfway, allowed)).any():
                    return False
                guess = precondition(residual)
                size = np.where(active, _dots(residual, guess), 1)
                direction *= active * size / previous
                direction += guess
                image, previous = self._times_core(direction), size
                step = size / np.where(active, _dots(direction, image), np.inf)
                solution[:] += step * direction
                residual -= step * image
            return False

        halfway = np.sqrt(allowed * _dots(sums, jacobi * sums))
        if not self.slow and converges(jacobi.__mul__, _PATIENCE, halfway):
            return solution
        self.slow = True
        if "_whole" not in vars(self) and converges(self._without_largest, _PATIENCE):
            return solution
        # Slow progress means that the graph has narrow necks, and then its factor is sparse.
        if converges(self._whole, _MOST_ITERATIONS):
            return solution
        raise FitError(
            "The absorbed effects did not converge. Check for extreme weights, or absorb fewer "
            "factors and write the smallest as '+ C(year)'."
        )

    @cached_property
    def _jacobi(self) -> Array:
        diagonal = self._core.diagonal()
        if self._deferred:
            diagonal = diagonal - self._rounds[0].links.power(2) @ self._rounds[0].inverse
        return _inverse(diagonal, self._mass)[:, None]

    @cached_property
    def _without_largest(self) -> Callable[[Array], Array]:
        """Solve as if the largest factor were not there, if the others then fall into small sets.

        In a gravity model, exporter-years and importer-years make a set for each year. Failing
        that, it is the diagonal preconditioner.
        """
        if not self._deferred:
            return self._jacobi.__mul__
        sizes = np.bincount(connected_components(self._core, directed=False)[1])
        small = sizes.max() > 1 and np.sum(sizes**3.0) <= _SETS_WORK
        return self._factor(self._core, 1e-7) if small else self._jacobi.__mul__

    @cached_property
    def _whole(self) -> Callable[[Array], Array]:
        return self._factor(self._explicit_core(), 100 * _REDUNDANT)

    def _factor(self, matrix: Any, ridge: float) -> Callable[[Array], Array]:
        """Solve with a matrix plus a small ridge, which makes it definite."""
        from scipy.sparse.linalg import splu

        definite = matrix + sparse.diags_array(ridge * np.where(self._mass > 0, self._mass, 1))
        return splu(definite.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def __getstate__(self) -> dict[str, Any]:
        # A sparse factorisation cannot be pickled.
        return {k: v for k, v in vars(self).items() if k not in ("_without_largest", "_whole")}


def _inverse(pivots: Array, mass: Array) -> Array:
    return 1 / np.where(pivots > _REDUNDANT * mass, pivots, np.inf)


@lru_cache(maxsize=8)
def _no_links(size: int) -> tuple[Any, Any]:
    return sparse.csr_array((0, size)), sparse.csc_array((size, 0))


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->j", first, second)


def _hubs(neighbours: Array, size: int) -> Array:
    """Levels, such as years, with so many neighbours that linking them to more costs little."""
    return neighbours > max(size / 20, 100)


def _would_fill(matrix: Equations) -> bool:
    """Whether the first elimination, which links each level's neighbours, adds many entries."""
    links, lengths = matrix.links, np.diff(matrix.links.indptr)
    hub = _hubs(lengths + np.diff(matrix.rest.indptr), len(matrix.diagonal))
    neighbours = 1.0 + np.bincount(links.indices[np.repeat(~hub, lengths)])
    entries = len(matrix.gone) + 2 * links.nnz + matrix.rest.nnz
    return bool(neighbours @ neighbours > _FILL_PER_ENTRY * entries)


def _loose_levels(matrix: Any) -> Array:
    """Levels with few neighbours apart from hubs, no two of them adjacent."""
    size, entries = matrix.shape[0], matrix.tocoo()
    hub = _hubs(np.diff(matrix.indptr), size)
    link = (entries.row != entries.col) & ~hub[entries.col]
    row, column = entries.row[link], entries.col[link]
    neighbours = np.bincount(row, minlength=size)
    # Ties are broken irregularly, since in the order of a chain only its end would win.
    rank = neighbours + np.arange(size) * 0.6180339887 % 1
    loose = (neighbours <= _MOST_NEIGHBOURS) & ~hub
    loose[np.where(rank[row] > rank[column], row, column)[~hub[row]]] = False
    return np.flatnonzero(loose)
