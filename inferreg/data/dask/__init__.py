"""Rows in a Dask frame. Only `is_dask` is here, so that asking does not import Dask."""

from typing import Any


def is_dask(data: Any) -> bool:
    """Whether this is a lazy Dask collection: a frame, a series, an array or a scalar."""
    return hasattr(type(data), "__dask_graph__")
