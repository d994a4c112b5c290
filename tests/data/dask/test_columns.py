"""Awkward columns mean the same in partitions as in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close, table


def awkward():
    data, part = table(), np.arange(240) // 60
    return data.assign(
        t=pd.date_range("2024-03-05", periods=240, freq="h", tz="America/New_York"),
        id=(data.firm + 10**17).astype("Int64").mask(data.k == 0),
        long=data.firm.astype("uint64") + np.uint64(2**63),
        gpa=(2.8 + data.k / 10).astype("float32"),
        across=data.g + np.array(["", " ", "  ", " "])[part],
        inside=data.g + np.where(data.flag, " ", ""),
    )


@pytest.mark.parametrize(
    "terms",
    [
        "I(t.dt.hour >= 18)",
        "C(t.dt.floor('3D'))",
        "C(id)",
        "C(long)",
        "x | id",
        f"I(id == {10**17 + 3})",
        f"I(long - {2**63})",
        "I(gpa >= 3.3)",
        "C(gpa, Treatment(3.3))",
        "across",
        "x * inside",
        "x | across",
    ],
)
def test_terms(terms):
    data = awkward()
    lazy = dd.from_pandas(data, 4)
    result, expected = (ir.ols(f"y ~ {terms}", each).fit() for each in (lazy, data))
    pd.testing.assert_series_equal(result.bse, expected.bse, rtol=1e-9)
    assert_close(result.predict(lazy).compute(), expected.predict(data))
    merged = ["were merged" in " ".join(each.summary().notes) for each in (result, expected)]
    assert merged[0] == merged[1]


@pytest.mark.parametrize(("column", "clean"), [("long", "firm"), ("across", "g"), ("inside", "g")])
def test_clusters(column, clean):
    result = ir.ols("y ~ x", dd.from_pandas(awkward(), 4)).fit(cluster=column)
    assert_close(result.bse, ir.ols("y ~ x", table()).fit(cluster=clean).bse)


@pytest.mark.parametrize("n", [12, 3_000])
def test_a_row_of_totals(n):
    data = table(n)[["positive", "z"]]
    data.loc[:3, "z"] = np.nan
    data.loc[n] = data.sum()
    with pytest.raises(ir.DataError, match=f"last row, labelled {n}, holds the totals"):
        ir.ols("positive ~ center(z)", dd.from_pandas(data, 4))
