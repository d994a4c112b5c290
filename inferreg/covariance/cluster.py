"""Sandwich covariances for rows in clusters."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, Grouping, GroupSums
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array


def clustered(
    fit: Fit,
    rows: Rows,
    sizes: dict[str, int],
    use_t: bool = True,
    use_correction: bool = True,
    df_correction: bool = True,
) -> Covariance:
    """One-way or multiway clustering on the codes in `Block.extras` under the keys of `sizes`.

    Each term of the inclusion–exclusion sum has the factor G/(G − 1) · (n − 1)/(n − k) with its
    own number of clusters G, unless `use_correction` is false. Tests have G − 1 degrees of freedom,
    for the smallest G; or n − k if `df_correction` is false.
    """
    groupings = [
        Grouping.of(rows, {name: sizes[name] for name in names})
        for ways in range(1, len(sizes) + 1)
        for names in combinations(sizes, ways)
    ]
    meat, clusters = np.zeros((fit.rank, fit.rank)), {}
    for grouping, (sums, size) in zip(groupings, _cluster_sums(fit, rows, groupings), strict=True):
        if len(grouping.keys) == 1:
            clusters[grouping.keys[0]] = size
        correction = size / (size - 1) if use_correction else 1
        meat += (-1) ** (len(grouping.keys) + 1) * correction * (sums @ sums.T)
    if use_correction:
        meat *= (fit.n_informative - 1) / (fit.df_resid + fit.projection.nested_rank(rows, sizes))
    factor, clipped = square_root(meat)
    df = (min(clusters.values()) - 1 if df_correction else fit.df_resid) if use_t else np.inf
    notes = [cluster_note("Standard errors", clusters, f"t({df:,})" if use_t else "normal tails")]
    if clipped:
        notes.append("The multiway covariance was indefinite: negative eigenvalues were set to 0.")
    return Covariance("cluster", factor, df, notes=tuple(notes), clusters=clusters)


def cluster_note(errors: str, clusters: dict[str, int], reference: str) -> str:
    """What a summary says of the clusters."""
    groups = " and ".join(f"{name} ({size:,} clusters)" for name, size in clusters.items())
    return f"{errors} are clustered by {groups}; tests use {reference}."


def _cluster_sums(fit: Fit, rows: Rows, groupings: list[Grouping]) -> list[tuple[Array, int]]:
    """For each grouping: the scores' sums, rank × G, and how many groups are not all singletons."""
    found = []
    for grouping, (sums, *occupied) in zip(
        groupings, rows.reduce(partial(_sums, fit, groupings)), strict=True
    ):
        size = int(np.count_nonzero(occupied[0].total())) if occupied else grouping.size
        if size < 2:
            raise FitError("Apart from singletons, the rows are in one cluster. Use finer ones.")
        found.append((fit.root.T @ sums.total()[:-1], size))
    return found


def _sums(fit: Fit, groupings: list[Grouping], block: Block) -> tuple[tuple[Any, ...], ...]:
    summers: list[Callable[[Array, int], Any]] = [partial(ColumnSums, *fit.scores(block)[:2])]
    if fit.projection.n_singletons:
        summers.append(partial(GroupSums, 1.0 - fit.projection.singletons(block)[None]))
    places = [(grouping.codes(block), grouping.size) for grouping in groupings]
    return tuple(tuple(summer(*place) for summer in summers) for place in places)
