"""One order for the rows of a partition, where a shuffle gives them in whichever they arrive."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

PASSED = " (as passed)"
"""Ends the name of a column that holds an argument. Two models of one frame may differ in those."""


def is_unsteady(frame: Any) -> bool:
    """Whether the rows pass through one of Dask's shuffles that do not keep their order."""
    steps = (type(step).__name__ for step in frame.expr.lower_completely().walk())
    return any("DiskShuffle" in name or "P2P" in name for name in steps)


def steadied(data: Any, names: list[Any]) -> Any:
    """Some columns, with each partition's rows in an order that depends only on what they hold.

    All columns have a say, so that any two models of the frame see the same order.
    """
    task = partial(_in_order, names, _sort_keys(data))
    return data.map_partitions(task, meta=make_meta(data)[names], enforce_metadata=False)


def _sort_keys(data: Any) -> list[tuple[Any, bool]]:
    """The columns that the frame was last sorted by, and which ascend. None is the index."""
    for step in data.expr.walk():
        if type(step).__name__ == "SetIndex":
            return [(None, True)]
        if type(step).__name__ == "SortValues":
            keys = zip(step.by, np.broadcast_to(step.ascending, len(step.by)), strict=True)
            return [(name, bool(up)) for name, up in keys if name in data.columns]
    return []


def _in_order(names: list[Any], by: list[tuple[Any, bool]], frame: pd.DataFrame) -> pd.DataFrame:
    digest = np.zeros(len(frame), dtype=np.uint64)
    for name, column in frame.items():
        if not str(name).endswith(PASSED):
            digest = digest * np.uint64(31) + _hashes(column)
    ranks = [
        pd.factorize(frame.index if key is None else frame[key], sort=True)[0] * (1 if up else -1)
        for key, up in by
    ]
    return frame[names].iloc[np.lexsort([digest, *ranks[::-1]])]


def _hashes(column: pd.Series) -> Any:
    try:
        return pd.util.hash_pandas_object(column, index=False).to_numpy()
    except (TypeError, NotImplementedError):  # Lists and the like, which no model can use.
        return np.uint64(0)
