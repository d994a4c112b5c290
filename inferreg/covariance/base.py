"""The contract for a covariance."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from inferreg.core.curvature import positive_inverse
from inferreg.data.block import Block
from inferreg.records import UNSAVED, Array, record

FIXED_SCALE, TOO_FEW = "fixed scale", "Too few clusters bear on"


@record("covariance")
class Covariance:
    """The covariance of θ as B·CCᵀ·Bᵀ, where B is the fit's `root`.

    In that form a variance is a sum of squares, which neither cancels nor turns negative.

    Attributes
    ----------
    name
        The `cov_type` that asks for it.
    factor
        C, with a row for each column of B; or a number, for that multiple of the identity.
    df
        Degrees of freedom of the reference distribution; infinite for the normal.
    unknown
        Orthonormal columns, on the same rows as C, along which the variance cannot be estimated.
    notes
        What a summary should say about it.
    clusters
        The number of clusters in each way of clustering, by name.
    edition
        1 in a file of 0.1.0, whose result keeps the tests and intervals of that release.
    defeated
        The loadings of the coefficients on which, as a note says, too few clusters bear.
    options, use_t, named
        The `cov_kwds` and `use_t` that repeat it on another fit, and whether `cov_type` does. They
        may hold rows, and are not saved.
    own_variance
        Gives what a projection's own parameters add to each predictor's variance, once that is known.
    """

    name: str
    factor: Array | float
    df: float
    unknown: Array | None = None
    notes: tuple[str, ...] = ()
    clusters: dict[str, int] = field(default_factory=dict)
    edition: int = field(default=1, kw_only=True)
    defeated: Array | None = field(default=None, kw_only=True)
    options: dict[str, Any] = field(default_factory=dict, metadata=UNSAVED)
    use_t: bool | None = field(default=None, metadata=UNSAVED)
    named: bool = field(default=True, metadata=UNSAVED)
    own_variance: Callable[[Block], Array] | None = field(
        default=None, metadata=UNSAVED, kw_only=True
    )

    @property
    def classical(self) -> bool:
        """Whether it takes the model's variance as right, with the dispersion estimated or given."""
        return self.name in ("nonrobust", FIXED_SCALE)

    def dispersion(self, estimate: float) -> float:
        """The dispersion that it was given, or else the fit's `estimate`."""
        return float(self.factor) ** 2 if self.name == FIXED_SCALE else estimate

    def factor_of(self, loadings: Array) -> Array:
        """S with SSᵀ the covariance of the combinations aθ whose rows a·B are `loadings`."""
        cov_factor = loadings @ self.factor if np.ndim(self.factor) else loadings * self.factor
        if self.unknown is not None:
            along = np.linalg.norm(loadings @ self.unknown, axis=1)
            cov_factor[along > 1e-7 * np.linalg.norm(loadings, axis=1)] = np.nan
        return cov_factor

    def dof(self, loadings: Array) -> Array | float:
        """Degrees of freedom for a test of each of those combinations."""
        return self.df

    def jointly(self, loadings: Array) -> "Covariance":
        """The covariance that serves a joint test of orthonormal `loadings`."""
        return self

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        """For a joint test of orthonormal `loadings`: a factor for F, and its denominator's df."""
        return 1.0, self.df

    def plain(self, factor: Array) -> "Covariance":
        """One with this factor for every combination, and the same df for all."""
        own = self.df, self.unknown, self.notes, self.clusters, self.options
        return Covariance(self.name, factor, *own)

    def notes_on(self, loadings: Array) -> tuple[str, ...]:
        """The notes that concern tests of those combinations."""
        if self.defeated is None:
            return self.notes
        along = (self.defeated @ np.linalg.pinv(loadings)) @ loadings
        if (4 * np.vecdot(along, along) > np.vecdot(self.defeated, self.defeated)).any():
            return self.notes
        return tuple(note for note in self.notes if not note.startswith(TOO_FEW))

    def noting(self, note: str) -> Self:
        """The same, with one more note."""
        return replace(self, notes=(*self.notes, note))

    def sandwiched(self, curvature: Array | None) -> Self:
        """H⁻¹MH⁻¹ for this meat M. Where the `curvature` H is not positive, the variance is unknown."""
        if curvature is None:
            return self
        bread, unknown = positive_inverse(curvature)
        if self.unknown is not None:
            unknown = np.hstack([unknown, self.unknown])
        factor = bread @ self.factor if np.ndim(self.factor) else bread * self.factor
        return replace(self, factor=factor, unknown=unknown if unknown.size else None)


def square_root(meat: Array) -> tuple[Array, bool]:
    """C with CCᵀ = `meat`, and whether negative eigenvalues had to be set to zero."""
    values, vectors = np.linalg.eigh(meat)
    largest = np.abs(values).max(initial=0)
    positive = values > 1e-14 * largest
    return vectors[:, positive] * np.sqrt(values[positive]), bool((values < -1e-10 * largest).any())


def symmetric(root: Array) -> Array:
    """A `square_root` made symmetric. Those of similar matrices are similar, so rows can be mixed."""
    return root / np.linalg.norm(root, axis=0) @ root.T
