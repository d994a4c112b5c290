"""Sandwich covariances for rows in clusters."""

from functools import partial
from itertools import combinations

import numpy as np

from inferreg.covariance.base import Covariance, square_root
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.records import Array
from inferreg.solvers.fit import Fit


def clustered(fit: Fit, rows: Rows, sizes: dict[str, int], df: float | None = None) -> Covariance:
    """One-way or multiway clustering on the codes in `Block.extras` under the keys of `sizes`.

    Each term of the inclusion–exclusion sum has the factor G/(G − 1) · (n − 1)/(n − k) with its
    own number of clusters G. Tests have G − 1 degrees of freedom, for the smallest G.
    """
    for name, size in sizes.items():
        if size < 2:
            raise FitError(f"{name!r} has one cluster in the rows used. Clustering needs several.")
    meat = np.zeros((fit.rank, fit.rank))
    for ways in range(1, len(sizes) + 1):
        for names in combinations(sizes, ways):
            keys = {name: sizes[name] for name in names}
            parts = rows.reduce(partial(_cluster_sums, fit, keys))
            sums = _sum_by(*(np.concatenate(each) for each in zip(*parts, strict=True)))[1]
            meat += (-1) ** (ways + 1) * len(sums) / (len(sums) - 1) * (sums.T @ sums)
    factor, clipped = square_root(meat * (fit.nobs - 1) / fit.df_resid)
    df = min(sizes.values()) - 1 if df is None else df
    groups = " and ".join(f"{name} ({size:,} clusters)" for name, size in sizes.items())
    tails = f"; tests use t({df:,})" if df < np.inf else ""
    notes = [f"Standard errors are clustered by {groups}{tails}."]
    if clipped:
        notes.append("The multiway covariance was indefinite: negative eigenvalues were set to 0.")
    return Covariance("cluster", factor, df, notes=tuple(notes))


def _cluster_sums(fit: Fit, sizes: dict[str, int], block: Block) -> list[tuple[Array, Array]]:
    cells = np.ravel_multi_index([block.extras[name] for name in sizes], tuple(sizes.values()))
    return [_sum_by(cells, fit.scores(block)[0])]


def _sum_by(cells: Array, scores: Array) -> tuple[Array, Array]:
    present, codes = np.unique(cells, return_inverse=True)
    return present, np.array([np.bincount(codes, column) for column in scores.T]).T
