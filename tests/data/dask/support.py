"""Dask frames cut at chosen rows, which count how often they are read."""

import itertools
import uuid

import dask
import dask.dataframe as dd
import numpy as np

from tests.support import assert_close

UNEVEN = (0, 1, 3, 3, 70, 150, 150, 239)
"""Cuts of 240 rows: empty partitions, the first among them, and some of one and two rows."""


def pieces(data, cuts=UNEVEN):
    return [data.iloc[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(data)])]


class Counted:
    """`frame` is made of `parts`, exactly as they are. The count is right on local schedulers."""

    def __init__(self, parts):
        self.parts, self.reads, self.token = parts, [], uuid.uuid4().hex

    @property
    def frame(self):
        parts, meta = self.parts, max(self.parts, key=len).iloc[:0]
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(self, range(len(parts)), meta=meta, enforce_metadata=False)

    def __dask_tokenize__(self):
        return self.token

    def __call__(self, number):
        self.reads.append(number)
        return self.parts[number]

    def passes(self):
        """The most reads of any one partition since the last call."""
        reads, self.reads = self.reads, []
        return np.bincount(reads, minlength=1).max()


def partitioned(data, cuts=UNEVEN):
    return Counted(pieces(data, cuts)).frame


def assert_same(lazy, memory):
    """The results agree to 1e-9, in the columns' own units, and have the same notes."""
    assert list(lazy.names) == list(memory.names)
    assert (lazy.nobs, lazy.n_dropped, lazy.aliased) == (
        memory.nobs,
        memory.n_dropped,
        memory.aliased,
    )
    assert lazy.schema.notes == memory.schema.notes
    for name in ("params", "bse", "df_resid", "scale", "rsquared", "llf", "lam"):
        if hasattr(memory, name):
            assert_close(getattr(lazy, name), getattr(memory, name), 1e-9)
