"""Sandwich covariances for rows in clusters."""

from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.leverage import Totals, information, probes, total_sums
from inferreg.data.block import Block
from inferreg.data.grouped import ColumnSums, Grouping, GroupSums
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array

_LIGHT = 0.03
"""If no cluster's leverages sum to more, the usual tests hold their level."""


class ClusterSums(NamedTuple):
    """What one pass gives for each way of clustering, and for each crossing of ways.

    Attributes
    ----------
    squares, counts
        The cross-products of the clusters' scores; and how many are not all singletons.
    heavy
        For each way in which some cluster is heavy, if asked for: a row of scores for each
        cluster, roughly their rows' total leverages unless they are few, and their other sums.
    df_resid
        n − k, where k leaves out absorbed effects that lie within clusters.
    """

    squares: dict[tuple[str, ...], Array]
    counts: dict[tuple[str, ...], int]
    heavy: dict[str, tuple[Array, Array | None, Totals]]
    df_resid: float


def clustered(fit: Fit, rows: Rows, sizes: dict[str, int], **options: bool) -> Covariance:
    """One-way or multiway clustering on the codes in `Block.extras` under the keys of `sizes`."""
    return from_sums(fit, cluster_sums(fit, rows, sizes), **options)


def from_sums(
    fit: Fit,
    sums: ClusterSums,
    use_t: bool = True,
    use_correction: bool = True,
    df_correction: bool = True,
) -> Covariance:
    """The usual clustered covariance.

    Each term of the inclusion–exclusion sum has the factor G/(G − 1) · (n − 1)/(n − k) with its
    own number of clusters G, unless `use_correction` is false. Tests have G − 1 degrees of freedom,
    for the smallest G; or n − k if `df_correction` is false.
    """
    meat = np.zeros((fit.rank, fit.rank))
    for keys, size in sums.counts.items():
        correction = size / (size - 1) if use_correction else 1
        meat += (-1) ** (len(keys) + 1) * correction * sums.squares[keys]
    if use_correction:
        meat *= (fit.n_informative - 1) / sums.df_resid
    clusters = {keys[0]: size for keys, size in sums.counts.items() if len(keys) == 1}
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


def cluster_sums(fit: Fit, rows: Rows, sizes: dict[str, int], heavy: bool = False) -> ClusterSums:
    """Sum the scores by cluster. If asked, find the ways in which some cluster is `heavy`."""
    groupings = [
        Grouping.of(rows, {name: sizes[name] for name in names})
        for ways in range(1, len(sizes) + 1)
        for names in combinations(sizes, ways)
    ]
    found = ClusterSums({}, {}, {}, fit.df_resid + fit.projection.nested_rank(rows, sizes))
    # The clusters' leverages sum to the rank, so a few clusters cannot all be light.
    few = [(name,) for name, size in sizes.items() if heavy and size * _LIGHT < fit.rank]
    directions = probes(fit) if heavy and len(few) < len(sizes) else None
    parts = rows.reduce(partial(_sums, fit, groupings, few, directions))
    for grouping, (sums, others, *more) in zip(groupings, parts, strict=True):
        keys, others = grouping.keys, others.total()
        size = int(np.count_nonzero(others[0])) if fit.projection.n_singletons else grouping.size
        if size < 2:
            raise FitError("Apart from singletons, the rows are in one cluster. Use finer ones.")
        found.squares[keys], found.counts[keys] = sums.squares(fit.root), size
        if more:
            found.heavy[keys[0]] = sums.total()[:-1].T @ fit.root, None, Totals.merged(*more)
        elif heavy and len(keys) == 1 and others[-1].max() > _LIGHT:
            totals = Totals.of(fit, rows, keys[0], grouping.size)
            found.heavy[keys[0]] = sums.total()[:-1].T @ fit.root, others[-1], totals
    return found


def _sums(
    fit: Fit, groupings: list[Grouping], few: list[Any], directions: Array | None, block: Block
) -> tuple[tuple[Any, ...], ...]:
    scores, others, parts = fit.scores(block), [], []
    regressors, residuals, weights = scores
    if fit.projection.n_singletons:
        others.append(1.0 - fit.projection.singletons(block))
    if directions is not None:
        along = regressors.dot(directions).T
        others.append(np.einsum("ij,ij->j", along, along) * information(fit, block, weights))
    values = np.reshape(others, (len(others), block.n))
    for grouping in groupings:
        at = grouping.codes(block), grouping.size
        more = total_sums(fit, block, scores, *at) if grouping.keys in few else ()
        parts.append((ColumnSums(regressors, residuals, *at), GroupSums(values, *at), *more))
    return tuple(parts)
