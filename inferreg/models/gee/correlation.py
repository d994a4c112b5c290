"""Working correlations, for rows that are sorted by group. None of them forms a matrix."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from inferreg.records import Array

_HIGHEST = 0.999
_LADDER = np.array([1e-8, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, _HIGHEST])
"""Correlations at the median gap, between which a root is sought."""


@dataclass(frozen=True, eq=False)
class Independence:
    """No correlation. Subclasses have one parameter α, and need a group of two rows or more.

    Attributes
    ----------
    codes, counts
        Each row's group, rising from 0, and its frequency weight.
    """

    codes: Array
    counts: Array

    @cached_property
    def starts(self) -> Array:
        """Each group's first row."""
        return np.flatnonzero(np.diff(self.codes, prepend=-1))

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return np.add.reduceat(self.counts, self.starts)

    @property
    def limits(self) -> tuple[float, float]:
        """The range within which α is held, so that no matrix is close to singular."""
        return -1.0, 1.0

    def estimate(self, residuals: Array) -> float:
        """The α whose correlations are nearest to the products of standardised residuals."""
        return 0.0

    def whiten(self, columns: Array, alpha: float) -> Array:
        """Multiply each row of `columns`, in place, by a root of the inverse correlation matrix."""
        return columns


class Exchangeable(Independence):
    """Any two rows of a group have the correlation α."""

    @cached_property
    def _partners(self) -> float:
        """The mean number of other rows in a row's group."""
        return float(self.sizes @ (self.sizes - 1) / self.sizes.sum())

    @property
    def limits(self) -> tuple[float, float]:
        # The largest group's design effect, 1 + (m − 1)α, is at least half of a typical row's.
        return float(-_HIGHEST / (2 * (self.sizes.max() - 1) - self._partners)), _HIGHEST

    def estimate(self, residuals: Array) -> float:
        sums = np.add.reduceat(residuals * self.counts, self.starts)
        return float(np.clip((sums @ sums / self.sizes.sum() - 1) / self._partners, *self.limits))

    def whiten(self, columns: Array, alpha: float) -> Array:
        shares = (1 - np.sqrt((1 - alpha) / (1 + (self.sizes - 1) * alpha))) / self.sizes
        for column in columns:
            column -= (np.add.reduceat(column * self.counts, self.starts) * shares)[self.codes]
        columns /= np.sqrt(1 - alpha)
        return columns


@dataclass(frozen=True, eq=False)
class Autoregressive(Independence):
    """Rows that are d periods apart have the correlation αᵈ. A group's rows are in order of time.

    Attributes
    ----------
    gaps
        The periods since the row before; zero for a group's first row.
    """

    gaps: Array

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        """The gaps that occur, which start with zero, and each row's place among them."""
        return np.unique(self.gaps, return_inverse=True)

    @cached_property
    def _ladder(self) -> Array:
        """Rising values of α. It can be negative only if every gap is whole."""
        rungs = _LADDER ** (1 / np.median(self.gaps[self.gaps > 0]))
        if (self._distinct[0] % 1).any():
            return rungs
        return np.concatenate([-rungs[::-1], rungs])

    @property
    def limits(self) -> tuple[float, float]:
        return float(self._ladder[0]), float(self._ladder[-1])

    def _neighbours(self, alpha: float) -> Array:
        """Each row's correlation with the row before."""
        gaps, places = self._distinct
        return np.where(gaps > 0, alpha**gaps, 0)[places]

    def _moment(self, alpha: float, values: Array) -> float:
        """Σ d·αᵈ·vᵢvⱼ over all pairs of rows within groups, by two recursions along the rows."""
        from scipy.linalg.lapack import dtbtrs

        band = np.zeros((2, len(values)), order="F")
        band[1, :-1] = -self._neighbours(alpha)[1:]
        earlier = dtbtrs(band, values, "L", diag="U")[0] - values
        return float(values @ dtbtrs(band, self.gaps * earlier, "L", diag="U")[0])

    def estimate(self, residuals: Array) -> float:
        from scipy.optimize import brentq

        @cache
        def pull(alpha: float) -> float:
            """Minus half the slope of Σ(rᵢrⱼ − αᵈ)²."""
            if alpha == 0:
                return pull(1e-100)
            return (self._moment(alpha, residuals) - self._moment(alpha**2, self.counts)) / alpha

        # Near zero the closest pairs alone decide the slope, so the search starts well above it.
        ladder, at = self._ladder, len(self._ladder) - len(_LADDER) // 2 - 1
        way = 1 if pull(ladder[at]) > 0 else -1
        while 0 <= at + way < len(ladder):
            if way * pull(ladder[at + way]) <= 0:
                return float(brentq(pull, ladder[at], ladder[at + way], xtol=1e-14))
            at += way
        return float(ladder[at])

    def whiten(self, columns: Array, alpha: float) -> Array:
        neighbours = self._neighbours(alpha)
        for column in columns:
            column[1:] -= neighbours[1:] * column[:-1]
        columns /= np.sqrt(1 - neighbours**2)
        return columns
