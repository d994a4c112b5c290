"""How the groups of the largest factor meet the effects of the other factors.

Once the largest factor is eliminated, the others' effects fall into sets that share no group, and
each set is a dense block. A nested design has many small blocks, and a crossed one has one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from inferreg.errors import DataError
from inferreg.limits import MAX_CROSSED_EFFECTS, require_memory
from inferreg.models.mixed import batches
from inferreg.models.mixed.factors import RandomFactor, spans_of
from inferreg.records import Array

_MOST_PAIRS, _PRODUCTS_PER_PAIR = 40_000_000, 30
_DENSE_NUMBERS = 4_000_000
_SMALL_BLOCK = 48


class Blocks(NamedTuple):
    """Where the other factors' effects are, in `number` blocks of one `size`.

    Attributes
    ----------
    spans, slots
        For each factor, its place within any block; and for each of its effects and groups, the
        position among all blocks. Positions that none has are padding, without data.
    """

    number: int
    size: int
    spans: list[slice]
    slots: list[Array]

    @classmethod
    def of(cls, factors: Sequence[RandomFactor], sets: Sequence[Array]) -> "Blocks":
        """Given the number of the set that each factor's groups are in."""
        count = 1 + max(int(each.max()) for each in sets)
        longest = [int(np.bincount(each).max()) for each in sets]
        spans = spans_of([f.width * n for f, n in zip(factors, longest, strict=True)])
        slots = []
        for own, span, n in zip(sets, spans, longest, strict=True):
            order, places = np.argsort(own, kind="stable"), np.empty_like(own)
            places[order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
            starts = np.arange(span.start, span.stop, n)
            slots.append(starts[:, None] + own * spans[-1].stop + places)
        return cls(count, spans[-1].stop, spans, slots)

    def left(self, matrices: Sequence[Array], table: Array) -> Array:
        """For each block, its rows with each group's effects mixed by its factor's matrix."""
        out = np.empty(table.shape)
        for matrix, span in zip(matrices, self.spans, strict=True):
            shape = self.number, len(matrix), -1
            own, target = (each[:, span].reshape(shape) for each in (table, out))
            if len(matrix) == 1:
                np.multiply(own, matrix.item(), out=target)
            else:
                np.einsum("ac,bcn->ban", matrix, own, out=target)
        return out

    def right(self, table: Array, matrices: Sequence[Array]) -> Array:
        """The same for the columns."""
        flat = table.reshape(-1, self.size)
        return (
            self._replace(number=len(flat)).left([m.T for m in matrices], flat).reshape(table.shape)
        )

    def entries(self, table: Array, first: Array, second: Array) -> Array:
        """Those of a block-diagonal matrix at some pairs of slots."""
        same = first // self.size == second // self.size
        return table.reshape(-1, self.size)[first, second % self.size] * same

    def shifted_inverse(self, table: Array) -> tuple[Array, float]:
        """(I + A)⁻¹ for each semi-definite block A, which is overwritten, and Σ log|I + A|."""
        diagonal = np.einsum("bii->bi", table)
        diagonal += 1
        if self.size <= _SMALL_BLOCK:
            pivots = np.linalg.cholesky(table).diagonal(0, 1, 2)
            return np.linalg.inv(table), 2 * np.log(pivots).sum()
        total = 0.0
        for block in table:
            factor, failed = lapack.dpotrf(block.T, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError
            total += 2 * np.log(factor.diagonal()).sum()
            block.T[:] = lapack.dpotri(factor, overwrite_c=True)[0]
        return _mirrored(table), total


def _mirrored(triangles: Array) -> Array:
    """Symmetric blocks, from those with zeros on one side of the diagonal."""
    np.einsum("bii->bi", triangles)[:] /= 2
    return triangles + triangles.swapaxes(1, 2)


class Crossing:
    """C, with a row for each effect and group of the largest factor, and a column for each slot.

    It is given by its entries in order of their `groups`: `values` has a row for each effect.
    """

    def __init__(self, blocks: Blocks, m: int, groups: Array, slots: Array, values: Array) -> None:
        self.blocks, self.shape = blocks, (len(values), m)
        ends, shape = np.searchsorted(groups, np.arange(m + 1)), (m, blocks.number * blocks.size)
        self.parts = [sparse.csr_array((each, slots, ends), shape) for each in values]
        self.homes = np.zeros(m, dtype=np.intp)
        self.homes[groups] = slots // blocks.size

    def dot(self, table: Array) -> Array:
        """C times a table with a row for each slot, as effects × columns × groups."""
        flat = table.reshape(-1, table.shape[-1])
        return np.array([(part @ flat).T for part in self.parts])

    def tdot(self, table: Array) -> Array:
        """Cᵀ times such an array, as blocks × slots × columns."""
        total: Any = sum(part.T @ own.T for part, own in zip(self.parts, table, strict=True))
        return total.reshape(self.blocks.number, self.blocks.size, -1)

    def stretches(self) -> Iterator[slice]:
        """Runs of groups whose rows are few enough to be made dense."""
        step = max(_DENSE_NUMBERS // (self.shape[0] * self.blocks.size), 1)
        return (slice(start, start + step) for start in range(0, self.shape[1], step))

    def _dense(self, run: slice) -> Array:
        whole = run.start == 0 and run.stop >= self.shape[1]
        return np.array([(part if whole else part[run]).toarray() for part in self.parts])

    def gram(self, middle: Array) -> Array:
        """CᵀMC for a matrix M for each group."""
        total = np.zeros((self.blocks.size,) * 2)
        for run in self.stretches():
            rows = self._dense(run)
            mixed = np.einsum("abm,bmr->amr", middle[..., run], rows)
            total += rows.reshape(-1, len(total)).T @ mixed.reshape(-1, len(total))
        return total[None]

    def diagonal(self, middle: Array) -> Array:
        """Each group's block of CKCᵀ, for a block-diagonal K."""
        runs = map(self._dense, self.stretches())
        return np.concatenate([np.einsum("amr,bmr->abm", x @ middle[0], x) for x in runs], axis=2)


class SparseCrossing(Crossing):
    """One whose groups each meet few effects. It lists the product of every pair that they meet."""

    def __init__(self, blocks: Blocks, m: int, groups: Array, slots: Array, values: Array) -> None:
        super().__init__(blocks, m, groups, slots, values)
        ends = self.parts[0].indptr
        earlier = np.arange(len(groups)) - ends[groups] + 1
        starts = np.append(0, np.cumsum(earlier))
        second = np.arange(starts[-1]) - np.repeat(starts[:-1] - ends[groups], earlier)
        cells = np.repeat(slots * blocks.size, earlier) + (slots % blocks.size)[second]
        shape, self._pairs = (m, blocks.number * blocks.size**2), {}
        for a, b in np.ndindex(len(values), len(values)):
            products = np.repeat(values[a], earlier) * values[b][second]
            products[starts[1:] - 1] /= 2
            self._pairs[a, b] = sparse.csr_array((products, cells, starts[ends]), shape)

    def gram(self, middle: Array) -> Array:
        half: Any = sum(pairs.T @ middle[at] for at, pairs in self._pairs.items())
        half = half.reshape(self.blocks.number, self.blocks.size, -1)
        return half + half.swapaxes(1, 2)

    def diagonal(self, middle: Array) -> Array:
        half = np.array([pairs @ middle.ravel() for pairs in self._pairs.values()])
        half = half.reshape(self.shape[0], *self.shape)
        return half + half.swapaxes(0, 1)


def arrange(
    factors: Sequence[RandomFactor], products: Any, whiten: Array
) -> tuple[Crossing, Array]:
    """The crossing, and the other factors' own cross-products in its blocks.

    `products` is the sparse table of all the factors' columns against the others', by effect and
    then group. `whiten` makes the columns of each of the largest factor's groups orthonormal.
    """
    (first, *others), size = factors, products.shape[1]
    m, start = first.size, first.size * first.width
    above = products.row < start
    keys = products.row[above].astype(np.intp) % m * size + products.col[above]
    keys, places = np.unique(keys, return_inverse=True)
    (groups, columns), values = np.divmod(keys, size), np.zeros((first.width, 1, len(keys)))
    values[products.row[above] // m, 0, places] = products.data[above]
    values = batches.times(whiten[..., groups], values)[:, 0]

    met = np.bincount(groups, minlength=m)
    pairs = met @ (met + 1) // 2 * first.width**2
    blocks = Blocks.of(others, [np.zeros(each.size, dtype=np.intp) for each in others])
    listed = pairs <= _MOST_PAIRS and size > _SMALL_BLOCK
    if listed:
        apart = Blocks.of(others, _sets(factors, products))
        blocks = apart if apart.number * apart.size**2 < size**2 else blocks
    if blocks.size > MAX_CROSSED_EFFECTS:
        raise DataError(
            f"Beside those of {first.name}, the model has {blocks.size:,} crossed random effects, "
            f"and the limit is {MAX_CROSSED_EFFECTS:,}. Use a sample of the groups; or absorb the "
            "factors, as in ols('y ~ x | a + b')."
        )
    require_memory(8 * blocks.number * blocks.size**2, "These random effects", "Use fewer groups.")
    listed &= blocks.number > 1 or _PRODUCTS_PER_PAIR * pairs < start * size**2
    slots = np.concatenate([each.ravel() for each in blocks.slots])
    crossing = (SparseCrossing if listed else Crossing)(blocks, m, groups, slots[columns], values)

    gram = np.zeros((blocks.number * blocks.size, blocks.size))
    rows, columns = slots[products.row[~above] - start], slots[products.col[~above]]
    gram[rows, columns % blocks.size] = products.data[~above]
    return crossing, gram.reshape(blocks.number, blocks.size, -1)


def _sets(factors: Sequence[RandomFactor], products: Any) -> list[Array]:
    """For the groups of each factor but the largest, the number of their connected set."""
    spans = spans_of([each.size for each in factors])
    pairs = zip(factors, spans, strict=True)
    nodes = np.concatenate([np.tile(np.arange(s.start, s.stop), f.width) for f, s in pairs])
    edges = nodes[products.row], nodes[products.col + len(nodes) - products.shape[1]]
    graph = sparse.coo_array((np.ones(products.nnz), edges), (spans[-1].stop,) * 2)
    labels = connected_components(graph, directed=False)[1][spans[0].stop :]
    numbers = np.unique(labels, return_inverse=True)[1]
    return [numbers[span] for span in spans_of([each.size for each in factors[1:]])]
