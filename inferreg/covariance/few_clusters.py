"""The default clustered covariance: the usual one, except for tests that it would get wrong.

Whether it would is judged from the design alone, by the size that the usual test would have. A test
that fails takes CR2 with Satterthwaite's degrees of freedom, or Hotelling's T² if it fails only
because it has many restrictions. CR2 is found when a test first needs it.
"""

from dataclasses import field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root, symmetric
from inferreg.covariance.cluster import ClusterSums, cluster_sums, from_sums
from inferreg.covariance.leverage import Shares, shares
from inferreg.covariance.named import marked
from inferreg.covariance.reduced_bias import ReducedBias, hotelling
from inferreg.covariance.satterthwaite import MOST_HIDDEN
from inferreg.covariance.way import Way, share
from inferreg.data.rows import Rows
from inferreg.errors import NoRows
from inferreg.records import UNSAVED, Array, frozen, record, stored, unlocked

_CLEAR_SIZE, TOLERATED_SIZE = 0.065, 0.073
_BETWEEN = np.linspace(0, 1, 41)
_MOVED = (
    "Few clusters bear on {}: those standard errors are bias-reduced (CR2), with Satterthwaite's "
    "degrees of freedom."
)
_LOST = (
    "No standard error exists for {}: a single cluster decides each, so the residuals cannot show "
    "how it varies."
)


class _Term(NamedTuple):
    """What CR2 needs of one way: it puts `scale` times its meat in place of the `usual` one."""

    size: int
    shares: Shares
    scale: float
    usual: Array


class _Correction(NamedTuple):
    """What CR2 needs: the usual meat's `root`, and a term for each way that might defeat it.

    It also keeps the `coefficients`' loadings, and which of them are `moved` once that is known.
    """

    root: Array
    terms: list[_Term]
    summable: bool
    coefficients: Array
    moved: Array | None = None
    curvature: Array | None = None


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
    hidden
        The share of each variance that lies within single clusters, where residuals cannot show it.
    """

    ways: tuple[Way, ...] = field(kw_only=True)
    hidden: Array | None = None
    correction: _Correction | None = field(default=None, metadata=UNSAVED)

    @unlocked
    def _reduced_bias(self) -> tuple[Array | None, tuple[ReducedBias, ...]]:
        if self.correction is None:
            raise NoRows("This test needs CR2, and so the rows. Fit the model again.")
        root, terms, summable, coefficients, _, curvature = self.correction
        if not terms:
            return None, ()
        meat, references, moved = root @ root.T, [], coefficients[self.moved(coefficients)]
        for term in terms:
            adjusted, blocks = term.shares.adjusted()
            meat += term.scale * adjusted - term.usual
            references.append(ReducedBias.of_blocks(blocks, term.size, moved, summable))
        found = Covariance(self.name, symmetric(square_root(meat)[0]), self.df)
        return np.asarray(found.sandwiched(curvature).factor), tuple(references)

    @stored
    def corrected(self) -> Array | None:
        """CR2's factor, unless no test can need it."""
        return self._reduced_bias[0]

    @stored
    def references(self) -> tuple[ReducedBias, ...]:
        """What gives CR2's degrees of freedom, in each way that might need it."""
        return self._reduced_bias[1]

    def _consistent(self) -> bool:
        if not {"corrected", "references"} <= vars(self).keys():
            return False
        square = np.shape(self.factor)[:1] * 2
        parts = [*(way.leverage for way in self.ways), self.corrected, self.hidden]
        shaped = all(a is None or (a.shape == square and np.isfinite(a).all()) for a in parts)
        shaped &= {each.loadings.shape[1:] for each in self.references} <= {square[:1]}
        paired = bool(self.references) == (self.corrected is not None)
        return shaped and paired and len(self.ways) > 0 and 0 < self.df < np.inf

    def sizes(self, loadings: Array) -> Array:
        """The size that the usual t test of each combination would have."""
        return np.maximum.reduce([w.test_size(w.leverages(loadings), self.df) for w in self.ways])

    def lost(self, loadings: Array) -> Array:
        """Which combinations have no standard error."""
        if self.hidden is None:
            return np.zeros(len(loadings), dtype=bool)
        return share(self.hidden, loadings) > MOST_HIDDEN

    def moved(self, loadings: Array) -> Array:
        """Which take CR2."""
        if (known := self.correction) and not known.terms:
            return np.zeros(len(loadings), dtype=bool)
        if known and known.moved is not None and np.array_equal(loadings, known.coefficients):
            return known.moved
        return (self.sizes(loadings) > TOLERATED_SIZE) & ~self.lost(loadings)

    def factor_of(self, loadings: Array) -> Array:
        cov_factor, moved = super().factor_of(loadings), self.moved(loadings)
        if moved.any() and self.corrected is not None:
            cov_factor[moved] = self.plain(self.corrected).factor_of(loadings[moved])
        if self.hidden is not None:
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

    @property
    def _general_notes(self) -> tuple[str, ...]:
        starts = tuple(note.partition("{}")[0] for note in (_MOVED, _LOST))
        return tuple(note for note in self.notes if not note.startswith(starts))

    def notes_on(self, loadings: Array) -> tuple[str, ...]:
        notes = self._general_notes
        for note, marks in (_MOVED, self.moved(loadings)), (_LOST, self.lost(loadings)):
            if marks.any():
                notes += (note.format("what is tested" if marks.all() else "some of these"),)
        return notes

    def jointly(self, loadings: Array) -> Covariance:
        size, factor = len(loadings), self.factor
        notes = self._general_notes if size > 1 else self.notes_on(loadings)
        usual = _Joint(self.name, factor, self.df, self.unknown, notes)
        hidden = None if self.hidden is None else loadings @ self.hidden @ loadings.T
        if hidden is not None and np.linalg.eigvalsh(hidden)[-1] > MOST_HIDDEN:
            return replace(usual, factor=factor * np.nan)
        leverages = [(way, way.leverages(way.axes(loadings))) for way in self.ways]
        worst = max(way.test_size(each.max(), self.df) for way, each in leverages)
        if worst > TOLERATED_SIZE and self.corrected is not None:
            note = "The joint test uses CR2 and Hotelling's T², as it rests on few clusters."
            corrected = replace(usual, factor=self.corrected, reference=self._corrected_test)
            return corrected.noting(note) if size > 1 else corrected
        sizes = [way.test_size(each.mean(), self.df, loadings) for way, each in leverages]
        if max(sizes) <= TOLERATED_SIZE:
            return replace(usual, reference=lambda _: (1.0, self.df))
        way = self.ways[np.argmax(sizes)]
        mean, df = way.reference(share(way.leverage, loadings).mean(), loadings)
        return replace(usual, reference=lambda _: hotelling(size, df, mean)).noting(
            "The joint test uses Hotelling's T², as it has many restrictions for so few clusters."
        )

    def _corrected_test(self, loadings: Array) -> tuple[float, float]:
        uneven = min((way.unevenness(loadings) for way in self.ways), key=lambda each: each or 0)
        tests = [each.joint_test(loadings, uneven) for each in self.references]
        return min([*tests, hotelling(len(loadings), self.df)])

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        return self.jointly(loadings).joint_test(loadings)

    def sandwiched(self, curvature: Array | None) -> Self:
        if curvature is None or self.correction is None:
            return self
        correction = self.correction._replace(curvature=curvature)
        return replace(super().sandwiched(curvature), correction=correction)


def by_default(fit: Fit, rows: Rows, sizes: dict[str, int], names: Any) -> Covariance:
    """The covariance for clusters with no method named. `names` are the coefficients'."""
    sums = cluster_sums(fit, rows, sizes, heavy=True)
    usual = from_sums(fit, sums)
    if not sums.heavy:
        return usual
    loadings, notes = fit.coordinates.to_user(fit.root), list(usual.notes)
    found = _examined(fit, rows, sums, usual, loadings)
    moved, lost = found.moved(loadings) & ~fit.aliased, found.lost(loadings) & ~fit.aliased
    if moved.any():
        kept = ~(moved | lost | fit.aliased)
        notes[0] = notes[0] if kept.any() else notes[0].rpartition(";")[0] + "."
        notes.append(_MOVED.format(marked(names, moved) if kept.any() else "the coefficients"))
    if lost.any():
        notes.append(_LOST.format(marked(names, lost)))
    correction = found.correction and found.correction._replace(moved=moved)
    return replace(found, notes=tuple(notes), correction=correction)


def _examined(
    fit: Fit, rows: Rows, sums: ClusterSums, usual: Covariance, coefficients: Array
) -> FewClusters:
    """The `usual` covariance, with each way in which some cluster is heavy enough to matter."""
    n, ways, terms = fit.n_informative, [], []
    for name, (scores, traces, totals) in sums.heavy.items():
        size = usual.clusters[name]
        others = sum(1 / (each - 1) for key, each in usual.clusters.items() if key != name)
        factor = size / (size - 1) * (n - 1)
        for own in shares(fit, rows, name, scores, traces, totals):
            # Effects that are not among the shares' columns are taken to shrink all residuals alike.
            seen = n - sums.df_resid if own.whole else fit.rank
            nested = max(seen - len(own.spread), 1)
            way = Way(
                size,
                own.leverage,
                inflation=factor / (n - seen),
                scatter=min((seen - nested) / n, own.scatter),
                imbalance=totals.imbalance,
                others=others,
                nested=1 + (nested - 1) / (n - seen),
                between=own.between,
                shock=totals.shock,
                shares=own,
            )
            if way.test_size(way.raised(own.heaviest, 0), usual.df) < _CLEAR_SIZE:
                break
        ways.append(way)
        worst = way.raised(own.heaviest, _BETWEEN).max()
        if own.decisive or way.test_size(worst, usual.df) > TOLERATED_SIZE:
            replaced = factor / sums.df_resid * sums.squares[(name,)]
            terms.append(_Term(size, own, (n - seen) / sums.df_resid, replaced))
    hidden = [term.shares.hidden for term in terms if term.shares.decisive]
    root = symmetric(np.asarray(usual.factor)) if terms else np.asarray(usual.factor)
    return FewClusters(
        *(usual.name, root, usual.df, None, usual.notes, usual.clusters),
        ways=tuple(ways),
        hidden=np.sum(hidden, axis=0) if hidden else None,
        correction=_Correction(root, terms, n > fit.rank**2, coefficients),
    )
