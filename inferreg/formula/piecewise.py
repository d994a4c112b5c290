"""Piecewise polynomials, evaluated a column at a time."""

import numpy as np

from inferreg.formula.transforms import tabulate
from inferreg.records import Array, record

_MOST_COMPARISONS = 64


def locate(edges: Array, x: Array) -> Array:
    """How many of the sorted `edges` are at or below each value."""
    if len(edges) * 50 > len(x):
        return np.searchsorted(edges, x, side="right")
    if len(edges) <= _MOST_COMPARISONS:
        return (x >= edges[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    # Bisecting all rows in step is quicker than `searchsorted`, which mispredicts its branches.
    levels = len(edges).bit_length()
    padded, found = np.full(2**levels, np.nan), np.zeros(len(x), dtype=np.intp)
    padded[: len(edges)] = edges
    for step in 2 ** np.arange(levels)[::-1]:
        found += step * (padded[step - 1 :].take(found, mode="clip") <= x)
    return found


def b_splines(knots: Array, degree: int, x: Array, out: Array) -> None:
    """Write the last B-splines on `knots` into the rows of `out`, by de Boor's recurrence.

    Only the ``degree + 1`` that are not zero at a point are computed.
    """
    first, last = np.searchsorted(knots, knots[0], "right"), np.searchsorted(knots, knots[-1])
    above = first + locate(knots[first:last], x)
    left = [x - knots.take(above - j) for j in range(1, degree + 1)]
    values = [np.ones(len(x))]
    for order in range(1, degree + 1):
        widths = knots[order:] - knots[:-order]
        carried: Array | float = 0.0
        for j in range(order):
            # The share of this spline that passes to the next one of the higher order.
            passed = left[order - 1 - j] / widths.take(above + (j - order)) * values[j]
            values[j], carried = values[j] - passed + carried, passed
        values.append(passed)
    every = np.zeros((len(knots) - degree - 1, len(x)))
    places = (above - degree - 1) * len(x) + np.arange(len(x))
    for j, value in enumerate(values):
        every[j:].ravel()[places] = value
    out[:] = every[len(every) - len(out) :]
    out[:, np.isnan(x)] = np.nan


@record("cubics")
class Cubics:
    """Some cubic splines on the same knots, which go on as lines beyond them, or else repeat.

    Attributes
    ----------
    table
        ``table[d, j, i]`` is the coefficient of uᵈ in spline j to the right of knot i, where u is
        the distance from that knot as a share of the range of the knots.
    """

    knots: Array
    table: Array
    cyclic: bool = False

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def __call__(self, x: Array) -> Array:
        return tabulate(self._fill, x, self.width)

    def _fill(self, x: Array, out: Array) -> None:
        lower, span = self.knots[0], self.knots[-1] - self.knots[0]
        if self.cyclic:
            x = np.where((x < lower) | (x >= self.knots[-1]), lower + (x - lower) % span, x)
        piece = locate(self.knots[1:], x)
        u = (x - self.knots.take(piece)) / span
        curved = np.maximum(u, 0)
        # With many rows, one column at a time stays in the cache.
        for columns in range(self.width) if len(x) > 2_000 else [slice(None)]:
            value = self.table[3, columns].take(piece, axis=-1, mode="clip")
            for power in (2, 1, 0):
                value *= curved if power else u
                value += self.table[power, columns].take(piece, axis=-1, mode="clip")
            out[columns] = value

    def support(self) -> tuple[float, float]:
        """The interval outside which the splines are extrapolated."""
        return (-np.inf, np.inf) if self.cyclic else (self.knots[0], self.knots[-1])

    def mean(self, x: Array, counts: Array) -> Array:
        """Each spline's mean at sorted values among the knots, each repeated `counts` times."""
        starts = np.searchsorted(x, self.knots)
        lengths = np.diff(starts, append=len(x))
        u = (x - np.repeat(self.knots, lengths)) / (self.knots[-1] - self.knots[0])
        used, term, total = lengths > 0, counts / counts.sum(), np.zeros(self.width)
        for coefficients in self.table:
            total += coefficients[:, used] @ np.add.reduceat(term, starts[used])
            term *= u
        return total

    def combined(self, weights: Array) -> "Cubics":
        """The sums of these splines under each column of `weights`."""
        return Cubics(self.knots, weights.T @ self.table, self.cyclic)

    def roughness(self) -> Array:
        """A matrix D such that |Dc|² is ∫f″² du, for the sum f of the splines under weights c."""
        gaps = _gaps(self.knots)
        change = 3 * self.table[3, :, :-1] * gaps
        middle = 2 * self.table[2, :, :-1] + change
        return np.hstack([middle * np.sqrt(gaps), change * np.sqrt(gaps / 3)]).T


def _gaps(knots: Array) -> Array:
    return np.diff(knots) / (knots[-1] - knots[0])


def interpolating(knots: Array, values: Array, cyclic: bool = False) -> Cubics:
    """The natural or cyclic cubic splines that take each column of `values` at the knots.

    Cyclic ones have no row of values for the last knot, which is the first one again.
    """
    gaps, values = _gaps(knots), (np.vstack([values, values[:1]]) if cyclic else values).T
    slopes, size = np.diff(values) / gaps, len(gaps)
    # The first derivative is continuous where piece i − 1 meets piece i.
    here = np.arange(size)
    system = np.diag(2 * (gaps + gaps[here - 1]))
    system[here, here - 1] += gaps[here - 1]
    system[here - 1, here] += gaps[here - 1]
    free, bends = slice(0 if cyclic else 1, size), np.zeros(values.shape)
    jumps = 3 * (slopes - slopes[:, here - 1])
    bends[:, free] = np.linalg.solve(system[free, free], jumps[:, free].T).T
    bends[:, -1] = bends[:, 0]
    table = np.zeros((4, *values.shape))
    table[0], table[2], table[3, :, :-1] = values, bends, np.diff(bends) / (3 * gaps)
    table[1, :, :-1] = slopes - gaps * (2 * bends[:, :-1] + bends[:, 1:]) / 3
    table[1, :, -1] = slopes[:, -1] + gaps[-1] * (bends[:, -2] + 2 * bends[:, -1]) / 3
    return Cubics(knots, table, cyclic)
