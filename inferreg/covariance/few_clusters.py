"""The default clustered covariance: the usual one, except for tests that it would get wrong.

Whether it would is judged from the design alone, by the size that the usual test would have if
rows were independent. A test that fails takes CR2 with Satterthwaite's degrees of freedom, or
Hotelling's T² if it fails only because it has many restrictions.
"""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, symmetric_root
from inferreg.covariance.cluster import ClusterSums, cluster_sums, from_sums
from inferreg.covariance.leverage import cluster_means, shared_variance, shares
from inferreg.covariance.reduced_bias import MOST_HIDDEN, ReducedBias, hotelling
from inferreg.data.rows import Rows
from inferreg.errors import listing, warn
from inferreg.records import Array, frozen, record

_CLEAR_SIZE, TOLERATED_SIZE, _DEFEATED_SIZE, _BALANCED = 0.065, 0.073, 0.12, 1.1


@record("cluster-leverage")
class Way:
    """One way of clustering into `size` groups, and what it does to the usual variance.

    Attributes
    ----------
    leverage
        ΣA², as `inferreg.covariance.leverage` defines it.
    inflation
        The usual small-sample factor.
    scatter
        The part of a leverage that any fit of so many columns has, and that costs no precision.
    imbalance
        About what a shock shared within clusters multiplies a leverage by: 1 for equal sizes.
    others
        What other ways of clustering add to the reciprocal of the degrees of freedom.
    """

    size: int
    leverage: Array
    inflation: float
    scatter: float
    imbalance: float
    others: float = 0.0

    def _consistent(self) -> bool:
        numbers = self.size, self.inflation, self.imbalance, abs(self.scatter), abs(self.others)
        return self.size > 1 and self.inflation > 0 and self.imbalance > 0 and max(numbers) < 1e18

    def reference(self, leverage: Any) -> tuple[Any, Any]:
        """The usual variance's mean over the true one, and about how many df it has."""
        # The df are 1/leverage for a rare level, and twice that for two groups of equal size.
        df = 1.5 / np.maximum(leverage - self.scatter, 1.5 / (self.size - 1))
        return self.inflation * np.maximum(1 - leverage, 0), df / (1 + df * self.others)

    def test_size(self, leverage: Any, df: float, restrictions: int = 1) -> Any:
        """How often a usual 5% test with `df` would reject a true null, by Hotelling's T²."""
        from scipy import special

        shared = np.maximum(leverage - self.scatter, 0)
        mean, own = self.reference(leverage + (self.imbalance - 1) * shared)
        left = np.maximum(own - restrictions + 1, 1e-3)
        critical = special.fdtri(restrictions, df, 0.95) * mean * left / own
        return special.fdtrc(restrictions, left, critical)


@frozen
class _Joint(Covariance):
    """The covariance of one joint test, with the `reference` that `joint_test` gives."""

    reference: Any = None

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        return self.reference(loadings)


@record("few-clusters-covariance")
class FewClusters(Covariance):
    """The usual clustered covariance as `factor`, and what takes its place where it fails.

    Attributes
    ----------
    ways
        Those ways of clustering that might defeat it.
    corrected, references
        CR2's factor, and what gives its degrees of freedom in each way that does.
    hidden
        The share of each variance that lies within single clusters, where residuals cannot show it.
    """

    ways: tuple[Way, ...] = field(kw_only=True)
    corrected: Array | None = None
    references: tuple[ReducedBias, ...] = ()
    hidden: Array | None = None

    def _consistent(self) -> bool:
        square = np.shape(self.factor)[:1] * 2
        parts = [way.leverage for way in self.ways]
        if self.references or self.corrected is not None or self.hidden is not None:
            parts += [self.corrected, self.hidden]  # type: ignore[list-item]
        widths = {each.loadings.shape[1:] for each in self.references}
        shaped = all(np.shape(each) == square and np.isfinite(each).all() for each in parts)
        return shaped and widths <= {square[:1]} and len(self.ways) > 0 and 0 < self.df < np.inf

    def sizes(self, loadings: Array) -> Array:
        """The size that the usual t test of each combination would have."""
        sizes = [way.test_size(_share(way.leverage, loadings), self.df) for way in self.ways]
        return np.max(sizes, axis=0)

    def lost(self, loadings: Array) -> Array:
        """Which combinations have no standard error."""
        if self.hidden is None:
            return np.zeros(len(loadings), dtype=bool)
        return _share(self.hidden, loadings) > MOST_HIDDEN

    def moved(self, loadings: Array) -> Array:
        """Which take CR2."""
        if self.corrected is None:
            return np.zeros(len(loadings), dtype=bool)
        return (self.sizes(loadings) > TOLERATED_SIZE) & ~self.lost(loadings)

    def factor_of(self, loadings: Array) -> Array:
        cov_factor = super().factor_of(loadings)
        if self.corrected is not None:
            moved = self.moved(loadings)
            cov_factor[moved] = replace(self, factor=self.corrected, corrected=None).factor_of(
                loadings[moved]
            )
            cov_factor[self.lost(loadings)] = np.nan
        return cov_factor

    def dof(self, loadings: Array) -> Array | float:
        if not (moved := self.moved(loadings)).any():
            return self.df
        df = np.full(len(loadings), float(self.df))
        for each in self.references:
            df[moved] = np.fmin(df[moved], each.dof(loadings[moved]))
        if others := min(way.others for way in self.ways):
            df[moved] /= 1 + df[moved] * others
        return df

    def jointly(self, loadings: Array) -> Covariance:
        size, factor = len(loadings), self.factor
        usual = _Joint(self.name, factor, self.df, self.unknown, self.notes)
        if self.hidden is not None and _extremes(self.hidden, loadings)[-1] > MOST_HIDDEN:
            return replace(usual, factor=factor * np.nan)
        leverages = [(way, _extremes(way.leverage, loadings)) for way in self.ways]
        worst = max(way.test_size(each[-1], self.df) for way, each in leverages)
        if self.corrected is not None and worst > TOLERATED_SIZE:
            note = "The joint test uses CR2 and Hotelling's T², as it rests on few clusters."
            corrected = replace(usual, factor=self.corrected, reference=self._corrected_test)
            return corrected.noting(note) if size > 1 else corrected
        way, each = max(
            leverages, key=lambda pair: pair[0].test_size(pair[1].mean(), self.df, size)
        )
        if way.test_size(each.mean(), self.df, size) <= TOLERATED_SIZE:
            return replace(usual, reference=lambda _: (1.0, self.df))
        mean, df = way.reference(each.mean())
        return replace(usual, reference=lambda _: hotelling(size, df, mean)).noting(
            "The joint test uses Hotelling's T², as it has many restrictions for so few clusters."
        )

    def _corrected_test(self, loadings: Array) -> tuple[float, float]:
        tests = [each.joint_test(loadings) for each in self.references]
        return min([*tests, hotelling(len(loadings), self.df)])

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        return self.jointly(loadings).joint_test(loadings)

    def sandwiched(self, curvature: Array | None) -> Self:
        found = super().sandwiched(curvature)
        if self.corrected is None:
            return found
        corrected = Covariance(self.name, self.corrected, self.df).sandwiched(curvature).factor
        return replace(found, corrected=np.asarray(corrected))


def _share(matrix: Array, loadings: Array) -> Array:
    lengths = np.vecdot(loadings, loadings)
    return np.vecdot(loadings @ matrix, loadings) / np.where(lengths > 0, lengths, np.inf)


def _extremes(matrix: Array, loadings: Array) -> Array:
    """The eigenvalues of the matrix within the span of orthonormal `loadings`, in rising order."""
    return np.linalg.eigvalsh(loadings @ matrix @ loadings.T)


def by_default(fit: Fit, rows: Rows, sizes: dict[str, int], names: Any) -> Covariance:
    """The covariance for clusters with no method named. `names` are the coefficients'."""
    sums = cluster_sums(fit, rows, sizes, leverages=True)
    usual = from_sums(fit, sums)
    if (found := _examined(fit, rows, sums, usual)) is None:
        return usual
    loadings, notes = fit.coordinates.to_user(fit.root), list(usual.notes)
    moved, lost = found.moved(loadings) & ~fit.aliased, found.lost(loadings) & ~fit.aliased
    if moved.any():
        kept = ~(moved | lost | fit.aliased)
        notes[0] = notes[0] if kept.any() else notes[0].rpartition(";")[0] + "."
        notes.append(
            f"Few clusters bear on {_named(names, moved) if kept.any() else 'the coefficients'}: "
            "those standard errors are bias-reduced (CR2), with Satterthwaite's degrees of freedom."
        )
    if lost.any():
        notes.append(
            f"No standard error exists for {_named(names, lost)}: a single cluster decides each, "
            "so the residuals cannot show how it varies."
        )
    references = tuple(replace(each, loadings=loadings[moved]) for each in found.references)
    return replace(found, notes=tuple(notes), references=references)


def as_named(fit: Fit, rows: Rows, sizes: dict[str, int], names: Any, **options: Any) -> Covariance:
    """The usual covariance, with a warning if the design defeats it."""
    sums = cluster_sums(fit, rows, sizes, leverages=True)
    usual = from_sums(fit, sums, **options)
    plain = usual if all(options.values()) else from_sums(fit, sums)
    if (found := _examined(fit, rows, sums, plain)) is None:
        return usual
    loadings = fit.coordinates.to_user(fit.root)
    defeated = found.lost(loadings) | (found.sizes(loadings) > _DEFEATED_SIZE)
    return with_warning(usual, fit, rows, sizes, names, defeated)


def with_warning(
    covariance: Covariance, fit: Fit, rows: Rows, sizes: dict[str, int], names: Any, defeated: Array
) -> Covariance:
    """Warn of the `defeated` coefficients, unless they belong to dummies for all the clusters."""
    loadings, defeated = fit.coordinates.to_user(fit.root), defeated & ~fit.aliased
    for name, size in sizes.items():
        if defeated.any() and size <= fit.rank and fit.single_index:
            means = cluster_means(fit, rows, name, size)[0] @ fit.root
            if np.sum(means**2) > size - 1e-3:
                defeated = defeated & (_share(means.T @ means, loadings) < 1e-6)
    if not defeated.any():
        return covariance
    note = (
        f"Too few clusters bear on {_named(names, defeated)} for cov_type={covariance.name!r}, "
        "whose intervals are then far too narrow. Pass cluster= without cov_type."
    )
    warn(note)
    return covariance.noting(note)


def _named(names: Any, marks: Array) -> str:
    return listing([str(names[j]) for j in np.flatnonzero(marks)])


def _examined(fit: Fit, rows: Rows, sums: ClusterSums, usual: Covariance) -> FewClusters | None:
    """None if every cluster is so light that no test can be at risk."""
    if not sums.scores:
        return None
    n, ways, references = fit.n_informative, [], []
    factor = np.asarray(usual.factor)
    plain = factor @ factor.T
    meat, hidden = plain.copy(), np.zeros_like(plain)
    for name, scores in sums.scores.items():
        size = usual.clusters[name]
        counts, traces = sums.weights[name]
        imbalance = float(np.sum(counts**3) * np.sum(counts) / np.sum(counts**2) ** 2)
        others = sum(1 / (each - 1) for key, each in usual.clusters.items() if key != name)
        factor_of_size = size / (size - 1)
        for own in shares(fit, rows, name, scores, traces):
            # Effects that are not among the shares' columns are taken to shrink all residuals alike.
            seen = n - sums.df_resid if own.whole else fit.rank
            inflation = factor_of_size * (n - 1) / (n - seen)
            way = Way(size, own.leverage, inflation, (seen - 1) / n, imbalance, others)
            worst = way.test_size(np.linalg.eigvalsh(way.leverage)[-1], usual.df)
            if worst < _CLEAR_SIZE:
                break
        if worst > TOLERATED_SIZE:
            unequal = imbalance > _BALANCED and fit.single_index
            shocks = shared_variance(fit, rows, name, len(scores)) if unequal else None
            adjusted, unseen, blocks = own.adjusted(shocks)
            way = replace(way, scatter=max(way.scatter - np.trace(unseen) / n, 0.0))
            meat += adjusted * (n - seen) / sums.df_resid
            meat -= factor_of_size * (n - 1) / sums.df_resid * sums.squares[(name,)]
            hidden += unseen
            references.append(ReducedBias.of_blocks(blocks, size, summable=n > fit.rank**2))
        ways.append(way)
    root = symmetric_root(plain) if references else factor
    fields = usual.name, root, usual.df, None, usual.notes, usual.clusters
    found = FewClusters(*fields, ways=tuple(ways))
    if not references:
        return found
    return replace(
        found, corrected=symmetric_root(meat), references=tuple(references), hidden=hidden
    )
