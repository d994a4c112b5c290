"""The restricted wild cluster bootstrap test, and the interval that inverts it.

In the basis where the columns are orthonormal, let the unit vector l be the combination tested, and
δ its estimate less its null value. Imposing the null adds δ·(Ql) to the residuals, so each draw's
numerator is linear in δ and its variance quadratic. Five numbers a draw therefore give the test of
every null value, as in Roodman, MacKinnon, Nielsen and Webb's "Fast and wild" (2019).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.cluster import clustered
from inferreg.covariance.groups import one_way
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.grouped import ColumnSums
from inferreg.data.rows import Rows
from inferreg.errors import FitError, InferregError, check_fraction, check_whole, count
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.restrictions import Restrictions, restrictions
from inferreg.inference.resampling.draws import batches, wild_kind, wild_weights
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, pvalue, significant
from inferreg.report.numbers import limit_headings

_TIE = 1e-9
_MANY_CLUSTERS, _PILOT_DRAWS, _STEADY = 1_000, 200, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class WildClusterTest(Displayable):
    """The test of one hypothesis.

    Attributes
    ----------
    effect, null, sd
        The combination's estimate, its value under the hypothesis, and its clustered error.
    unit
        That error without its small-sample factor, which all draws share.
    terms
        For each draw: the two coefficients of its numerator, and the three of its variance, as
        polynomials in (effect − null)/unit.
    enumerated
        Whether the draws are all the patterns of signs, so that the p-value is not random.
    """

    hypothesis: str
    effect: float
    null: float
    sd: float
    unit: float
    terms: Array
    enumerated: bool
    notes: tuple[str, ...]

    @property
    def reps(self) -> int:
        """The number of draws."""
        return self.terms.shape[1]

    @property
    def statistic(self) -> float:
        """The t statistic with the clustered standard error."""
        return (self.effect - self.null) / self.sd

    @property
    def pvalue(self) -> float:
        """The share of draws whose |t| is at least the observed one, which counts as a draw."""
        return self._pvalue((self.effect - self.null) / self.unit)

    def _pvalue(self, gap: float) -> float:
        level, slope, constant, linear, square = self.terms
        variance = constant + gap * (2 * linear + gap * square)
        extreme = np.count_nonzero((level + gap * slope) ** 2 >= (1 - _TIE) * gap**2 * variance)
        return float((extreme + (not self.enumerated)) / (self.reps + (not self.enumerated)))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The least and greatest null values that the test does not reject at level `alpha`.

        Parameters
        ----------
        alpha
            The level of the test.

        Returns
        -------
        The two limits.
        """
        check_fraction("alpha", alpha)
        gaps = np.array([self._edge(alpha, side) for side in (1, -1)])
        return self.effect - gaps * self.unit

    def _edge(self, alpha: float, side: int) -> float:
        # The p-value need not fall steadily, so the search starts from far out.
        outside = np.inf
        for inside in (*np.geomspace(1e4, 16, 8), *np.geomspace(14, 1, 24), 0.0):
            if self._pvalue(side * inside) > alpha:
                break
            outside = inside
        while np.isfinite(outside) and outside - inside > 1e-11 * max(outside, 1):
            middle = (inside + outside) / 2
            rejected = self._pvalue(side * middle) <= alpha
            inside, outside = (inside, middle) if rejected else (middle, outside)
        return side * outside

    def summary(self, alpha: float = 0.05) -> Report:
        """The estimate with its test and interval.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A report, which prints as text and has `as_latex`, `as_html` and `as_markdown`.
        """
        row = [
            self.hypothesis,
            significant(self.effect),
            fixed(self.statistic),
            pvalue(self.pvalue),
        ]
        header = ["", "coef", "t", "P>|t|", *limit_headings(alpha)]
        table = Table([[*row, *map(significant, self.conf_int(alpha))]], header)
        return Report("Wild Cluster Bootstrap Test", [table], self.notes)


def wild_cluster_test(
    coefficients: Coefficients,
    design: Design,
    hypothesis: Any,
    cluster: Any,
    reps: int,
    seed: Any,
    weights: str | None,
) -> WildClusterTest:
    """Test one restriction on a least-squares fit."""
    check_whole("reps", reps, 2)
    if cluster is None:
        raise InferregError("The test needs the clusters: pass cluster='firm'.")
    restriction = restrictions(hypothesis, coefficients.names)
    if len(restriction.matrix) > 1:
        raise InferregError("The test takes one restriction. Test several with f_test under CR2.")
    coefficients.check_estimable(restriction)
    rows, name, size = one_way(design, cluster, "The wild cluster bootstrap")
    return restricted_test(coefficients, restriction, rows, name, size, reps, seed, weights)


def restricted_test(
    coefficients: Coefficients,
    restriction: Restrictions,
    rows: Rows,
    name: str,
    size: int,
    reps: int,
    seed: Any,
    weights: str | None,
) -> WildClusterTest:
    """The same for the `size` clusters whose codes are in `Block.extras` under `name`."""
    fit, ((effect,), (direction,)) = coefficients.fit, coefficients.combine(restriction.matrix)
    length = float(np.linalg.norm(direction))
    direction = direction / length
    sums = rows.reduce(partial(_cluster_sums, fit, fit.root @ direction, name, size))
    scores, pulls = (each.total()[:-1].T @ fit.root for each in sums)
    spread = float(np.linalg.norm(scores @ direction))
    if not spread > 1e-9 * fit.dispersion**0.5 > 0:
        raise FitError(
            f"{restriction.labels[0]!r} has no clustered variance: it compares whole clusters that "
            "each have their own effect, or the fit is exact. Use finer clusters."
        )

    def by_row(block: Block) -> Array:
        _, residuals, column = _sides(fit, fit.root @ direction, block)
        return np.array([residuals / spread, column])

    sides, swept = (scores / spread, pulls), fit.projection.reprojection(rows, {name: size}, by_row)
    weights = wild_kind(weights, size)
    enumerated = weights == "rademacher" and size < 40 and 2**size <= reps

    def part(exactly: bool, task: tuple[slice, np.random.Generator]) -> Array:
        draws = np.arange(task[0].start, task[0].stop)
        if enumerated:
            return terms_of(1.0 - 2 * (draws[:, None] >> np.arange(size) & 1), exactly)
        return terms_of(wild_weights(task[1], weights, len(draws), size), exactly)

    def terms_of(signs: Array, exactly: bool) -> Array:
        numerators, errors = [], []
        for side, lost in zip(sides, swept(signs) if swept and exactly else (0, 0), strict=True):
            change = np.dot(signs, side)
            numerators.append(change @ direction)
            errors.append(signs * (side @ direction) - np.dot(change, pulls.T) - lost)
        products = [
            np.einsum("ij,ij->i", errors[i], errors[j]) for i, j in ((0, 0), (0, 1), (1, 1))
        ]
        return np.array([*numerators, *products])

    reps = 2**size if enumerated else reps
    tasks, shift = batches(reps, 4 * size, seed), None
    if swept and size > _MANY_CLUSTERS and reps > _PILOT_DRAWS:
        shift = _steady_shift(terms_of, wild_weights(tasks[0][1], weights, _PILOT_DRAWS, size))
    terms = np.hstack([*parallel_map(partial(part, shift is None), progress(tasks, "Bootstrap"))])
    terms += 0.0 if shift is None else shift
    sd = (
        float(np.linalg.norm(clustered(fit, rows, {name: size}).factor_of(direction[None])))
        * length
    )
    drawn = (
        f"All {reps:,} patterns of signs"
        if enumerated
        else count(reps, f"{weights.capitalize()} draw")
    )
    note = f"{drawn} for the {size:,} clusters of {name}, with the null hypothesis imposed."
    label, null, unit = restriction.labels[0], float(restriction.values[0]), spread * length
    return WildClusterTest(label, float(effect), null, sd, unit, terms, enumerated, (note,))


def _steady_shift(terms_of: Callable[[Array, bool], Array], signs: Array) -> Array | None:
    """What estimating absorbed effects anew adds to the terms, if it is nearly the same in each draw.

    It is a sum over the clusters, so with many of them it need not be solved for every time.
    """
    runs = np.array_split(signs, 10)
    exact, plain = (np.hstack([terms_of(run, each) for run in runs]) for each in (True, False))
    shifts = exact - plain
    # The variance is judged under null values as far away as an interval's ends.
    gaps = np.array([[1, -4, 4], [1, 0, 0], [1, 4, 4]])
    steady = (gaps @ shifts[2:]).std(axis=1) <= _STEADY * (gaps @ exact[2:]).mean(axis=1)
    return shifts.mean(axis=1, keepdims=True) if steady.all() else None


def _sides(fit: Fit, theta: Array, block: Block) -> tuple[Block, Array, Array]:
    """The regressors; and, times the weights, the residuals and the column Ql."""
    regressors, residuals, weights = fit.scores(block)
    return regressors, residuals, regressors.dot(theta) * (1.0 if weights is None else weights)


def _cluster_sums(fit: Fit, theta: Array, name: str, size: int, block: Block) -> tuple[Any, ...]:
    regressors, *sides = _sides(fit, theta, block)
    return tuple(ColumnSums(regressors, s, block.extras[name], size) for s in sides)
