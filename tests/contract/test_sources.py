"""Every container and dtype gives what plain pandas gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import inferreg as ir
from tests.contract.agreement import assert_same_answers
from tests.contract.cross import draws
from tests.contract.tables import TERMS

SHARING = {
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dict": dict,
}
"""Ways to make a table that does not copy its NumPy columns."""


@draws(first=160)
def test_source_and_dtype(draw):
    plain = draw.but(source="pandas", dtype="ordered" if draw.dtype == "ordered" else "plain")
    assert_same_answers(draw, draw.fit(), plain, plain.fit(extra=TERMS.get(draw.dtype, ())))


@draws(source=list(SHARING), dtype=["plain"])
def test_buffers_reused_after_the_fit(draw):
    """The answer is as of the fit, or else the error says that the data changed."""
    buffers = {
        name: column.to_numpy(copy=True)
        for name, column in draw.data.select_dtypes("number").items()
    }
    others = {name: list(draw.data[name].replace({np.nan: None})) for name in ("g", "choice")}
    result = draw.run(SHARING[draw.source](buffers | others))
    for buffer in buffers.values():
        buffer[:] = buffer[::-1]
    expected = draw.in_pandas.fit()
    for member in draw.members:
        try:
            assert_same_answers(draw, result, draw.in_pandas, expected, [member])
        except ir.DataError as error:
            assert "changed" in str(error)
