"""The cross's rows, and the dtypes and containers in which a user may hold them."""

import functools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.contract.case import table
from tests.data.dask.support import partitioned

SIZES = {"complete": 300, "holes": 300, "many-rows": 75_000}
"""With many rows, a design is read in several blocks, and is too large for them to be kept."""


@functools.lru_cache(maxsize=8)
def rows(kind, seed):
    """Plain float64, int64 and text. Every number is exact in float32.

    The responses are curved in x and z, since the λ of a smooth that is a line has no finite value.
    The weights are whole numbers, so that they can count trials.
    """
    data, rng = table(SIZES[kind], seed), np.random.default_rng(seed)
    n = len(data)
    data = data.assign(
        x=2 * np.tanh(data.x / 2),
        z=0.6 + data.z**2 / 3,
        w=np.ceil(2 * data.w),
        unit=rng.integers(0, 60, n),
        batch=rng.integers(0, 40, n),
        dose=rng.uniform(0, 0.3, n),
        when=pd.Timestamp("2021-06-01") + pd.to_timedelta(rng.integers(0, 999, n), "h"),
    )
    floats = data.select_dtypes(float).columns
    data[floats] = data[floats].astype("float32").astype(float)
    if kind != "complete":
        for place, name in enumerate(["x", "g", "w", "dose", "unit", "y", "choice"]):
            data[name] = data[name].mask(data.index == 41 * place)
    return data


@functools.cache
def new_rows():
    data = rows("complete", 99)[:12]
    return data.assign(x=data.x / 4, z=1.5 + data.z.round(0) / 4, k=1 + data.k // 2)


def ordered(data):
    """Categories that are not in sorted order, so that the reference levels change."""
    orders = {"g": ["c", "a", "b"], "choice": ["train", "bus", "car"]}
    return data.astype({k: pd.CategoricalDtype(v, ordered=True) for k, v in orders.items()})


def narrow(data):
    types = dict.fromkeys(data.select_dtypes(float), "float32")
    return data.astype(types | dict.fromkeys(["k", "f", "events", "binary"], "int8"))


DTYPES = {
    "plain": lambda d: d,
    "narrow": narrow,
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype({"k": object, "g": object}).assign(z=d.z.map(Decimal)),
    "ordered": ordered,
    "zoned": lambda d: d.assign(when=d.when.dt.tz_localize("Asia/Tokyo")),
    "long-ids": lambda d: d.assign(unit=d.unit.astype("Int64") + 2**60, firm=d.firm + 2**60),
}
"""Apart from "ordered", each holds the same values as "plain" does."""

TERMS = {"zoned": ["I(when.dt.hour < 9)"]}
"""What a formula needs, to notice whether a dtype was kept."""


def as_polars(data):
    categories = data.select_dtypes("category")
    enums = {name: pl.Enum(column.cat.categories.tolist()) for name, column in categories.items()}
    return pl.from_pandas(data).cast(enums)


def as_dask(data):
    """Uneven partitions, among them an empty one and one of a single row."""
    return partitioned(data, (1, len(data) // 3, len(data) // 3))


SOURCES = {
    "pandas": lambda d: d,
    "polars": as_polars,
    "arrow": lambda d: pa.Table.from_pandas(d, preserve_index=False),
    "dict": lambda d: {name: column.array for name, column in d.items()},
    "polars-dict": lambda d: as_polars(d).to_dict(),
    "dask": as_dask,
}
