"""Tukey's comparisons of all pairs of groups, from raw values."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import Canvas, Picture
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, check_choice, check_fraction, count, listing
from inferreg.inference.hypotheses.multiplicity import Family
from inferreg.records import Array, frozen
from inferreg.report import Displayable, Report, Table, canvas, pvalue, significant

__getattr__ = explaining(__name__)

_HEADER = ["group1", "group2", "meandiff", "p-adj", "lower", "upper", "reject"]


@dataclass(frozen=True, repr=False)
class _Comparisons(Report):
    """A report whose `data` are its header and its rows, as numbers."""

    data: Sequence[Sequence[Any]] = ()


@frozen
class TukeyHSDResults(Displayable):
    """Differences between all pairs of groups' means, each the later group's less the earlier's.

    Attributes
    ----------
    groupsunique, means, sizes
        The groups, with their means and numbers of rows.
    variance
        The pooled variance, or that of each group.
    alpha
        The chance that any of the intervals misses.
    n_dropped
        The number of rows left out.
    """

    groupsunique: Array
    means: Array
    sizes: Array
    variance: float | Array
    alpha: float
    n_dropped: int

    def _pairs(self, values: Array) -> tuple[Array, Array]:
        first, second = np.triu_indices(len(values), 1)
        return values[first], values[second]

    @property
    def meandiffs(self) -> Array:
        """The differences."""
        first, second = self._pairs(self.means)
        return second - first

    @property
    def std_pairs(self) -> Array:
        """Their standard errors over √2, which is the scale of the studentised range."""
        return np.sqrt(np.mean(self._pairs(self.variance / self.sizes), axis=0))

    @property
    def df_total(self) -> float | Array:
        """The degrees of freedom; with unequal variances, Welch's for each pair."""
        if not np.ndim(self.variance):
            return int(np.sum(self.sizes - 1))
        shares = (self.variance / self.sizes) ** 2 / (self.sizes - 1)
        return 4 * self.std_pairs**4 / np.sum(self._pairs(shares), axis=0)

    @cached_property
    def _family(self) -> Family:
        t = self.meandiffs / self.std_pairs / math.sqrt(2)
        return Family("tukey", t, self.df_total, lambda: np.empty(0))

    @cached_property
    def pvalues(self) -> Array:
        """The adjusted p-values."""
        return self._family.pvalues()

    @cached_property
    def q_crit(self) -> float | Array:
        """The critical value of the studentised range; with unequal variances, one for each pair."""
        critical = self._family.critical(self.alpha) * math.sqrt(2)
        return critical if np.ndim(self.variance) else float(critical[0])

    @property
    def confint(self) -> Array:
        """The intervals, with a row for each pair."""
        return self.meandiffs[:, None] + np.outer(self.q_crit * self.std_pairs, [-1, 1])

    @property
    def reject(self) -> Array:
        """Whether each interval excludes zero."""
        return np.abs(self.meandiffs) > self.q_crit * self.std_pairs

    @property
    def halfwidths(self) -> Array:
        """A margin for each group's mean, such that a pair's add up to about that of its interval."""
        k = len(self.means)
        margins = np.zeros((k, k))
        margins[np.triu_indices(k, 1)] = self.q_crit * self.std_pairs
        totals = (margins + margins.T).sum(axis=0)
        return totals / 2 if k == 2 else (totals - margins.sum() / (k - 1)) / (k - 2)

    def summary_frame(self) -> pd.DataFrame:
        """A row for each pair, where `meandiff` is the mean of `group_t` less that of `group_c`."""
        columns = [*self._pairs(self.groupsunique)[::-1], self.meandiffs, self.pvalues]
        columns += [*self.confint.T, self.reject]
        return pd.DataFrame(dict(zip(["group_t", "group_c", *_HEADER[2:]], columns, strict=True)))

    def summary(self) -> Report:
        """The table of all pairs. Its `data` are the header and the rows."""
        rows = [[b, a, *rest] for a, b, *rest in self.summary_frame().itertuples(False, None)]
        formats: tuple[Any, ...] = str, str, significant, pvalue, significant, significant, str
        cells = [[show(each) for show, each in zip(formats, row, strict=True)] for row in rows]
        name = "Games-Howell" if np.ndim(self.variance) else "Tukey"
        notes = [
            f"meandiff is group2 less group1. The {canvas.level(self.alpha)} intervals hold together."
        ]
        notes += [f"Left out for a missing value or group: {count(self.n_dropped, 'row')}."] * bool(
            self.n_dropped
        )
        title = f"{name} Comparisons of Means"
        return _Comparisons(title, [Table(cells, _HEADER)], notes, data=[list(_HEADER), *rows])

    # Scripts commonly build a frame from this.
    _results_table = property(summary)

    def plot_simultaneous(
        self,
        comparison_name: Hashable = None,
        ax: Canvas = None,
        figsize: tuple[float, float] | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> Picture:
        """Each group's mean with its `halfwidths`. Groups whose bars do not overlap differ.

        Parameters
        ----------
        comparison_name
            A group to mark, along with those that differ from it.
        ax, figsize, xlabel, ylabel
            The axes to draw on, the figure's size in inches, and the axes' labels.

        Returns
        -------
        The figure.
        """
        names, margins = self.groupsunique.tolist(), self.halfwidths
        check_choice("comparison_name", comparison_name, [None, *names])
        ax, styles = canvas.tight_axes(ax), [(canvas.BLUE, "o")] * len(names)
        if comparison_name is not None:
            own, differs = names.index(comparison_name), np.zeros((len(names),) * 2, bool)
            differs[np.triu_indices(len(names), 1)] = self.reject
            styles = [
                (canvas.VERMILION, "D") if each else (canvas.GREY, "o")
                for each in differs[own] | differs[:, own]
            ]
            styles[own] = canvas.BLUE, "s"
            for side in (-1, 1):
                canvas.guide(ax.axvline, self.means[own] + side * margins[own])
        for i, (colour, marker) in enumerate(styles):
            ax.errorbar(self.means[i], i, xerr=max(margins[i], 0), color=colour, marker=marker)
        ax.set_yticks(range(len(names)), list(map(canvas.plain, names)))
        ax.set_ylim(-0.6, len(names) - 0.4)
        if figsize:
            ax.figure.set_size_inches(figsize)
        return canvas.titled(ax, xlabel or "Mean", ylabel or "", "Comparisons of all pairs").figure


class MultiComparison:
    """Values in groups. Rows with either missing are dropped, and two Series are matched by index.

    Parameters
    ----------
    data, groups
        Each row's value and its group.
    group_order
        The groups to compare, in order. By default all, sorted.
    """

    def __init__(
        self, data: ArrayLike, groups: ArrayLike, group_order: Sequence[Any] | None = None
    ) -> None:
        rows = pd.DataFrame(Source({"data": data, "groups": groups}).columns())
        present = rows.dropna()
        names = np.unique(present["groups"].to_numpy()) if group_order is None else group_order
        self.groupsunique = pd.Index(names).to_numpy()
        codes = pd.Index(names).get_indexer(present["groups"].to_numpy())
        values = present["data"].to_numpy(float)[codes >= 0]
        if absent := [name for j, name in enumerate(names) if j not in codes]:
            raise DataError(f"No row is in {listing(absent)}. Take it out of group_order.")
        if len(names) < 2 or np.isinf(values).any():
            raise DataError("Comparisons need finite values in at least two groups.")
        self._grouped = pd.Series(values).groupby(codes[codes >= 0])
        self._n_dropped = len(rows) - len(values)

    def tukeyhsd(self, alpha: float = 0.05, use_var: str = "equal") -> TukeyHSDResults:
        """Compare all pairs.

        Parameters
        ----------
        alpha, use_var
            As for `pairwise_tukeyhsd`.

        Returns
        -------
        The comparisons.
        """
        check_fraction("alpha", alpha)
        check_choice("use_var", use_var, ("equal", "unequal"))
        means, sizes, variance = self._grouped.agg(["mean", "size", "var"]).to_numpy().T
        if use_var == "equal":
            variance = np.nansum(variance * (sizes - 1)) / max(np.sum(sizes - 1), 1)
        if not np.all(variance > 0):
            where = "any group" if use_var == "equal" else "some group"
            raise FitError(
                f"The values do not vary within {where}, so there is no error to compare with."
            )
        return TukeyHSDResults(self.groupsunique, means, sizes, variance, alpha, self._n_dropped)


def pairwise_tukeyhsd(
    endog: ArrayLike, groups: ArrayLike, alpha: float = 0.05, use_var: str = "equal"
) -> TukeyHSDResults:
    """Tukey's comparisons of all pairs of groups. To adjust for other variables, use a fit's `means`.

    Parameters
    ----------
    endog, groups
        Each row's value and its group. Rows with either missing are dropped.
    alpha
        The chance that any of the intervals misses.
    use_var
        "equal" to pool the groups' variances, or "unequal" for Games and Howell's method.

    Returns
    -------
    The comparisons, which print as a table.

    Examples
    --------
    >>> pairwise_tukeyhsd([1, 2, 3, 2, 3, 4, 7, 8, 9], list("aaabbbccc")).reject
    array([False,  True,  True])
    """
    return MultiComparison(endog, groups).tukeyhsd(alpha, use_var)
