"""Solve (H + diag(l2))θ = b on a changing set of columns, for a Hessian H.

`RootSystem` works with H itself. The other two work with the weighted columns A, where H = AAᵀ,
and need a ridge part in the penalty: they serve when more columns are in use than H has room for.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from inferreg.data.matrix import is_sparse
from inferreg.parallel import parallel_map
from inferreg.records import Array

_DEPENDENT = 1e-13
"""The share of a column's sum of squares that others must leave unexplained for it to be used."""


class System:
    """What the three methods share.

    Attributes
    ----------
    squared
        l2 at λ = 1.
    norms
        The roots of H's diagonal.
    used
        Which columns are in the system.
    """

    def __init__(self, squared: Array, diagonal: Array) -> None:
        self.squared, self.norms, self.ridged = squared, np.sqrt(diagonal), bool(squared.any())
        self.used, self.lam = np.zeros(len(squared), dtype=bool), 0.0

    def times(self, theta: Array) -> Array:
        """Hθ, for a vector or for each row of a matrix."""
        raise NotImplementedError

    def rows(self, columns: Array) -> Array:
        """Some rows of H."""
        raise NotImplementedError

    def use(self, wanted: Array, lam: float) -> None:
        """Take the `wanted` columns, except any that the others explain."""
        self.used, self.lam = wanted.copy(), lam

    def solve(self, right: Array) -> Array:
        """The solution on the columns in use, with zeros elsewhere."""
        raise NotImplementedError

    def forget(self) -> None:
        """Start afresh at the next `use`, without the rounding errors of updates."""


class RootSystem(System):
    """Keeps B, with BBᵀ the inverse of the system, and updates it as columns come and go.

    Unlike a Cholesky factor, B need not stay triangular. So columns leave by one block of
    Householder reflections, and every step is a matrix product (Goldfarb and Idnani, 1983).
    `weights` are the rows' in H, for a caller that will `exchange` columns.
    """

    def __init__(self, gram: Array, squared: Array, weights: Array | None = None) -> None:
        super().__init__(squared, gram.diagonal())
        self.gram, self.weights = gram, weights
        self._members, self._room = np.zeros(0, dtype=np.intp), np.zeros((0, 0))

    def exchange(self, places: Array, rows: Array, squared: Array) -> None:
        """Put new columns, with these `rows` of H, in `places` that are not in use or are new."""
        old, size, used = len(self.gram), len(squared), self.used
        if size > old:
            self.gram, gram = np.empty((size, size)), self.gram
            self.gram[:old, :old] = gram
        self.gram[places], self.gram[:, places] = rows, rows.T
        self.squared, self.norms = squared, np.sqrt(self.gram.diagonal())
        self.ridged = bool(squared.any())

        self.used = np.concatenate([used, np.zeros(size - old, dtype=bool)])

    def times(self, theta: Array) -> Array:
        if theta.size == len(self.gram):
            return blas.dsymv(1.0, self.gram.T, theta.ravel()).reshape(theta.shape)
        return _thin(theta, self.gram)

    def rows(self, columns: Array) -> Array:
        return self.gram.take(columns, axis=0)

    def solve(self, right: Array) -> Array:
        """For a vector, or for each row of a matrix."""
        size, out = len(self._members), np.zeros(right.shape)
        root = self._room[:size, :size]
        out[..., self._members] = _thin(_thin(right.take(self._members, axis=-1), root), root.T)
        return out

    def root(self) -> Array:
        """B, with rows of zeros for the columns that are not in use."""
        size = len(self._members)
        root = np.zeros((len(self.used), size))
        root[self._members] = self._room[:size, :size]
        return root

    def forget(self) -> None:
        self._members, self.used = self._members[:0], np.zeros(len(self.used), dtype=bool)

    def use(self, wanted: Array, lam: float) -> None:
        if self.ridged and lam != self.lam:
            self.forget()
        self.lam, stays = lam, wanted[self._members]
        if not stays.all():
            self._remove(stays)
        entering = (wanted > self.used).nonzero()[0]
        while entering.size:
            entering = self._add(entering)

    def _add(self, columns: Array) -> Array:
        """Border B with the columns up to the first that others explain, and give those after it."""
        size, rows = len(self._members), self.gram.take(columns, axis=0)
        rest = rows.take(columns, axis=1)
        if self.ridged:
            rest.flat[:: len(rest) + 1] += self.lam * self.squared[columns]
        floor = _DEPENDENT * rest.diagonal()
        root = self._room[:size, :size]
        along = _thin(rows.take(self._members, axis=1), root)
        if size:
            rest -= along @ along.T
        lower, kept = _independent_factor(rest, floor)
        if kept is not None:
            columns, along = columns[kept], along[kept]
        if not columns.size:
            return columns
        inverse, end = lapack.dtrtri(lower, lower=1, overwrite_c=1)[0], size + len(columns)
        if end > len(self._room):
            self._room = np.zeros((end + end // 8 + 16,) * 2)
            self._room[:size, :size] = root
        self._room[:size, size:end] = _thin(inverse @ -along, root.T).T
        self._room[size:end, :size] = 0
        self._room[size:end, size:end] = inverse.T
        members = np.concatenate([self._members, columns])
        # A pivot's rounding error grows with the coefficients that cancelled to leave it.
        noise = self.norms[members] @ np.abs(self._room[:end, size:end]) > _DEPENDENT**-0.5
        good = int(noise.argmax()) if noise.any() else len(columns)
        self._members = members[: size + good]
        self.used[columns[:good]] = True
        return columns[good + 1 :]

    def _remove(self, stays: Array) -> None:
        room, members, leaving = self._room, self._members, (~stays).nonzero()[0]
        size, number = len(members), len(leaving)
        left = size - number
        if number > left // 2:
            self.forget()
            return
        self.used[members[leaving]] = False
        # Rotate B until the leaving rows lie in its first columns, and then drop both.
        packed, mixing, _ = lapack.dgeqrt(number, room[leaving, :size].T, overwrite_a=1)
        vectors = np.zeros((len(room), number), order="F")
        vectors[:size] = packed
        for j in range(number):
            vectors[:j, j], vectors[j, j] = 0, 1
        holes, movers = leaving[leaving < left], left + stays[left:].nonzero()[0]
        room[holes], members[holes] = room[movers], members[movers]
        effects = _thin(vectors[:size].T, room[:left, :size].T).T @ mixing
        blas.dgemm(-1.0, vectors, effects.T, 1.0, room[:left].T, overwrite_c=1)
        room[:left, :number] = room[:left, left:size]
        self._members = members[:left]


def _thin(rows: Array, matrix: Array) -> Array:
    """A product with few rows. For very few, BLAS is quicker one at a time than it is at packing."""
    few = rows.ndim == 2 and 1 < len(rows) < 5
    return (rows[:, None] @ matrix)[:, 0] if few else rows @ matrix


def _independent_factor(matrix: Array, floor: Array) -> tuple[Array, Array | None]:
    """The Cholesky factor of the columns whose pivots pass `floor`, and which, unless all do."""
    lower, failed = lapack.dpotrf(matrix.T, lower=1)
    if not failed and (lower.diagonal() ** 2 > floor).all():
        return lower, None
    lower = np.zeros(matrix.shape)
    kept: list[int] = []
    for j in np.flatnonzero(matrix.diagonal() > floor).tolist():
        column = matrix[j, j:] - lower[j:, : len(kept)] @ lower[j, : len(kept)]
        if column[0] > floor[j]:
            lower[j:, len(kept)] = column / column[0] ** 0.5
            kept.append(j)
    return lower[kept, : len(kept)], np.array(kept, dtype=np.intp)


def dense(matrix: Any) -> Array:
    """A matrix as an array, whether or not it is sparse."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def scaled(matrix: Any, factors: Array) -> Any:
    """A dense or sparse matrix times a row or a column of factors."""
    return matrix.multiply(factors).tocsr() if is_sparse(matrix) else matrix * factors


def kernel(matrix: Any, rows: Array, factors: Array) -> Array:
    """AᵀA, where A is some rising `rows` of a dense or sparse matrix times a column of `factors`."""

    def product(start: int) -> Array:
        at, some = rows[start : start + step], factors[start : start + step]
        if is_sparse(matrix):
            part = scaled(matrix[at], some)
            return dense(part.T @ part)
        part = (matrix[at[0] : at[-1] + 1] if at[-1] - at[0] < len(at) else matrix[at]) * some
        return np.dot(part.T, part)

    step = len(rows) if is_sparse(matrix) else max(2 * matrix.shape[1], 1_000)
    starts = range(0, len(rows), step)
    return sum(
        parallel_map(product, starts) if len(starts) > 1 else map(product, starts), np.zeros(())
    )


def row_squares(matrix: Any, weights: Array | None = None) -> Array:
    """The weighted sum of squares of each row of a dense or sparse matrix."""
    if is_sparse(matrix):
        return matrix.power(2) @ (np.ones(matrix.shape[1]) if weights is None else weights)
    if weights is None:
        return np.vecdot(matrix, matrix)
    step = 1 + 60_000 // matrix.shape[1]
    return np.concatenate(
        [matrix[i : i + step] ** 2 @ weights for i in range(0, len(matrix), step)]
    )


class _ColumnSystem(System):
    def __init__(self, columns: Any, squared: Array, diagonal: Array | None = None) -> None:
        super().__init__(squared, row_squares(columns) if diagonal is None else diagonal)
        self.columns = columns

    def times(self, theta: Array) -> Array:
        return (self.columns @ (theta @ self.columns).T).T


class KernelSystem(_ColumnSystem):
    """Solves through an n × n matrix, by Woodbury's identity."""

    def __init__(self, columns: Any, squared: Array, diagonal: Array | None = None) -> None:
        super().__init__(columns, squared, diagonal)
        self._give = np.divide(1, squared, out=np.zeros(len(squared)), where=squared > 0)
        self.forget()

    def forget(self) -> None:
        self.used = np.zeros(len(self.used), dtype=bool)
        self._kernel = np.zeros((self.columns.shape[1],) * 2)

    def use(self, wanted: Array, lam: float) -> None:
        if lam == self.lam and wanted.any() and (wanted == self.used).all():
            return
        for sign, changed in ((1, wanted > self.used), (-1, wanted < self.used)):
            if (at := changed.nonzero()[0]).size:
                self._kernel += sign * kernel(self.columns, at, np.sqrt(self._give[at, None]))
        super().use(wanted, lam)
        matrix = self._kernel.copy()
        # Rounding in the kernel must not outweigh λ. Refinement takes out what this adds.
        matrix.flat[:: len(matrix) + 1] += max(lam, 1e-15 * matrix.trace())
        self._lower = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)[0]
        self._free = (wanted & (self.squared == 0)).nonzero()[0]
        self._basis = self._halfway(dense(self.columns[self._free]).T)
        self._outer = RootSystem(self._basis.T @ self._basis * lam, np.zeros(len(self._free)))
        self._outer.use(np.ones(len(self._free), dtype=bool), 0.0)

    def _halfway(self, right: Array, trans: int = 0) -> Array:
        return lapack.dtrtrs(self._lower, right, lower=1, trans=trans)[0] if right.size else right

    def solve(self, right: Array) -> Array:
        give = self._give * self.used
        half = self._halfway((give * right) @ self.columns)
        free = self._outer.solve(right[self._free] - half @ self._basis)
        fitted = self._halfway(half + self._basis @ free * self.lam, trans=1)
        out = give * (right - self.columns @ fitted) / self.lam
        out[self._free] = free
        return out


class IterativeSystem(_ColumnSystem):
    """Solves by conjugate gradients, for sparse designs that are both long and wide."""

    def solve(self, right: Array) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        at, out = self.used.nonzero()[0], np.zeros(len(right))
        l2 = self.lam * self.squared[at]
        unit = 1 / np.sqrt(self.norms[at] ** 2 + l2)
        part, l2 = scaled(self.columns[at], unit[:, None]), l2 * unit**2
        across = part.T
        operator = LinearOperator(
            (len(at),) * 2, lambda vector: part @ (across @ vector) + l2 * vector, dtype=float
        )
        out[at] = unit * cg(operator, unit * right[at], rtol=1e-9)[0]
        return out
