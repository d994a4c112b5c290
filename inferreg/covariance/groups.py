"""From the clusters that the user names to codes on the rows."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from inferreg.data.column import as_column, copied
from inferreg.data.dask import is_dask
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.data.source import Source
from inferreg.errors import FitError, InferregError, listing
from inferreg.records import Array

_BATCH_NUMBERS, _FEW_NUMBERS = 500_000, 30_000

_MOST_WAYS = 4
"""A longer list is taken to hold each row's cluster."""

_SNAPSHOTS: "WeakValueDictionary[int, Any]" = WeakValueDictionary()
"""The copies in use, by their ids. Many fits can share one, since nothing edits it."""


def clusters_of(design: Design, groups: Any) -> tuple[Rows, dict[str, int]]:
    """The rows with cluster codes in `Block.extras`, and the number of clusters under each key."""
    rows, sizes = design.grouped(group_specs(groups))
    for name, size in sizes.items():
        if size < 2:
            raise FitError(f"{name!r} has one cluster in the rows used. Clustering needs several.")
    return rows, sizes


def one_way(design: Design, groups: Any, job: str) -> tuple[Rows, str, int]:
    """The same for a `job` that takes one way of clustering: the rows, the key and the number."""
    rows, sizes = clusters_of(design, groups)
    if len(sizes) > 1:
        raise InferregError(
            f"{job} takes one way of clustering, not {listing(sizes)}. Choose the coarsest, or "
            "use cov_type='cluster' for several."
        )
    return rows, *sizes.popitem()


def group_specs(groups: Any) -> dict[str, Any]:
    """Each way of clustering, by name: from names, Series, arrays, a list of these, or a frame."""
    if isinstance(groups, dict):
        return groups
    if isinstance(groups, pd.DataFrame) or (is_dask(groups) and groups.ndim == 2):
        ways = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif hasattr(groups, "columns") and not is_dask(groups):
        return {name: column.array for name, column in Source(groups).columns().items()}
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= _MOST_WAYS:
        ways = list(groups)
    else:
        ways = [groups]
    names = [way if isinstance(way, str) else getattr(way, "name", None) for way in ways]
    if None in names or len(set(names)) < len(names):
        names = ["groups"] if len(ways) == 1 else [f"groups {i + 1}" for i in range(len(ways))]
    return dict(zip(map(str, names), ways, strict=True))


def label_notes(design: Design, groups: Any) -> list[str]:
    """What a summary should say of the clusters' labels. Numbers need nothing."""
    if isinstance(groups, np.ndarray) and groups.dtype.kind in "biuf":
        return []
    return design.group_notes(group_specs(groups))


def snapshot(groups: Any) -> Any:
    """The clusters, safe from the user's later edits: bootstraps and diagnostics read them again."""
    if isinstance(groups, list | tuple) and len(groups) <= _MOST_WAYS:
        return [*map(snapshot, groups)]
    if isinstance(groups, str | dict) or is_dask(groups) or id(groups) in _SNAPSHOTS:
        return groups
    if isinstance(groups, np.ndarray | pd.DataFrame):
        own: Any = groups.copy()
    elif hasattr(groups, "columns"):
        return {name: copied(column).array for name, column in Source(groups).columns().items()}
    else:
        column = copied(as_column(groups, "cluster"))
        own = column if isinstance(groups, pd.Series) else column.array
    return _SNAPSHOTS.setdefault(id(own), own)


def cluster_batches(codes: Array, width: int) -> Iterator[Array]:
    """The rows of clusters of like size, a cluster to a line, padded with −1."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    starts, classes = np.cumsum(counts) - counts, np.ceil(4 * np.log2(np.maximum(counts, 0.5)))
    if len(counts) * counts.max() * width <= _FEW_NUMBERS:
        classes[:] = 0
    for each in sorted(set(classes[counts > 0].tolist())):
        members = np.flatnonzero((classes == each) & (counts > 0))
        within = np.arange(counts[members].max())
        step = max(_BATCH_NUMBERS // (len(within) * width), 1)
        for first in range(0, len(members), step):
            batch = members[first : first + step, None]
            yield np.where(
                within < counts[batch], order.take(starts[batch] + within, mode="clip"), -1
            )
