"""A column is the same whatever holds it and whatever it is for, then and after the fit."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import inferreg as ir
from tests.support import assert_close, table

TABLES = {
    "pandas": lambda d: d,
    "arrow-backed": lambda d: pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "dict of polars": lambda d: pl.from_pandas(d).to_dict(),
    "dict of arrow": lambda d: {name: pa.array(column) for name, column in d.items()},
    "dict of indexes": lambda d: {name: pd.Index(column) for name, column in d.items()},
    "dict of lists": lambda d: pl.from_pandas(d).to_dict(as_series=False),
}
COLUMNS = {
    "polars": pl.from_pandas,
    "polars frame": lambda s: pl.from_pandas(s.to_frame()),
    "arrow": pa.array,
    "chunked": lambda s: pa.chunked_array([pa.array(s[:100]), pa.array(s[100:])]),
    "index": pd.Index,
    "array": lambda s: s.array,
    "frame in another order": lambda s: s.to_frame()[::-1],
}


@pytest.mark.parametrize("kind", TABLES)
def test_time_zones_are_kept(kind):
    # The hours span a change of the clocks.
    times = pd.date_range("2024-03-05", periods=240, freq="h", tz="America/New_York")
    data = table().assign(t=times.where(np.arange(240) != 7), late=times.hour >= 18)
    expected = ir.ols("y ~ late", data.drop(7)).fit()
    given = TABLES[kind](data)
    assert_close(ir.ols("y ~ I(t.dt.hour >= 18)", given).fit().params, expected.params)
    predicted = ir.ols("y ~ I(t.dt.hour >= 18)", data).fit().predict(given)
    assert_close(predicted, expected.fittedvalues.reindex(data.index))


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_order_of_categories_is_kept(kind):
    data = table()
    response = pd.Series(pd.Categorical.from_codes(data.binary, ["low", "high"]), name="r")
    given = COLUMNS[kind](response)
    if kind.startswith("polars"):
        order = pl.Enum(["low", "high"])
        given = given.cast(pl.String).cast(order)
    expected = ir.logit("binary ~ x", data).fit().params
    assert_close(ir.Logit(given, ir.add_constant(data.x)).fit().params, expected)
    assert_close(ir.logit("r ~ x", {"x": data.x, "r": given}).fit().params, expected)


def test_polars_needs_no_pyarrow():
    program = """
import datetime, sys
sys.modules["pyarrow"] = None
import polars as pl, inferreg as ir
data = pl.DataFrame({
    "y": [1.0, 2.0, 4.0, 7.0, 9.0],
    "g": pl.Series(["z", "z", "a", "a", None], dtype=pl.Enum(["z", "a"])),
    "id": [10**17, 10**17, 10**17 + 1, 10**17 + 1, None],
    "t": pl.Series([datetime.datetime(2024, 1, 1, h) for h in (1, 1, 2, 2)] + [None]),
}).with_columns(pl.col("t").dt.replace_time_zone("Asia/Tokyo"), c=pl.col("g").cast(pl.Categorical))
for term in ("g", "C(id)", "I(t.dt.hour == 2)", "c"):
    print(round(ir.ols("y ~ " + term, data).fit().params.iloc[1], 9))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.split() == ["4.0", "4.0", "4.0", "-4.0"], run.stderr


def with_long_ids():
    data = table().assign(id=lambda d: (d.firm + 10**17).astype("Int64").mask(d.k == 0))
    return data, data[data.k != 0]


@pytest.mark.parametrize("kind", TABLES)
def test_long_ids_stay_apart_in_a_table(kind):
    data, complete = with_long_ids()
    given = TABLES[kind](data)
    for formula in ("y ~ x | {}", "y ~ x + C({})"):
        assert_close(
            ir.ols(formula.format("id"), given).fit(cluster="id").bse["x"],
            ir.ols(formula.format("firm"), complete).fit(cluster="firm").bse["x"],
        )


@pytest.mark.parametrize("kind", [*COLUMNS, "list", "masked"])
def test_long_ids_stay_apart_as_an_argument(kind):
    data, complete = with_long_ids()
    others = {
        "list": lambda s: pl.from_pandas(s).to_list(),
        "masked": lambda s: np.ma.array(s.fillna(0).to_numpy("int64"), mask=s.isna()),
    }
    convert = (COLUMNS | others)[kind]
    result = ir.ols("y ~ x", data, weights=convert(data.f)).fit(cluster=convert(data.id))
    assert_close(result.bse, ir.ols("y ~ x", complete, weights="f").fit(cluster="firm").bse)
    groups = convert(data.id.fillna(10**17 + 99))
    folds = ir.cross_validate(ir.ols("y ~ x", data), "loo", groups).folds
    assert folds.nunique() == 16


def test_sparse_columns():
    data = table()
    dense, sparse = (pd.get_dummies(data.g, sparse=each) for each in (False, True))
    assert_close(
        ir.OLS(data.y, sparse).fit().predict(sparse), ir.ols("y ~ g", data).fit().predict()
    )
    holes = data.x.mask(data.k == 0)
    expected = ir.ols("y ~ b + log(v + 9)", dense.assign(y=data.y, v=holes)).fit()
    given = sparse.assign(y=data.y, v=pd.arrays.SparseArray(holes))
    pd.testing.assert_series_equal(
        ir.ols("y ~ b + log(v + 9)", given).fit().params, expected.params
    )
    assert ir.OLS(data.y, ir.add_constant(sparse[["a", "b"]])).fit().df_model == 2


LENDERS = {
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "dict": dict,
}


def swap(values):
    values[[101, 102]] = values[[102, 101]]


EDITS = {
    "scaled": lambda values: np.multiply(values, 3, out=values),
    "negated": lambda values: np.negative(values, out=values),
    "one value": lambda values: values.put(103, 50.0),
    "swapped": swap,
}


def buffers(n):
    return {name: column.to_numpy(copy=True) for name, column in table(n)[["x", "y", "k"]].items()}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kind", LENDERS)
@pytest.mark.parametrize("n", [240, 200_000])
def test_a_reused_buffer_never_changes_an_answer(n, kind, edit):
    columns = buffers(n)
    calls = [
        lambda r: r.HC3_se,
        lambda r: r.resid,
        lambda r: r.model.endog,
        lambda r: r.augment().y,
        lambda r: r.get_robustcov_results("cluster", groups="k").bse,
    ]
    expected = ir.ols("y ~ x", buffers(n)).fit()
    result = ir.ols("y ~ x", LENDERS[kind](columns)).fit()
    assert_close(result.fittedvalues, expected.fittedvalues)
    EDITS[edit](columns["y"])
    assert_close(result.bse, expected.bse)
    for call in calls:
        try:
            assert_close(call(result), call(expected))
        except ir.DataError as error:
            assert "changed" in str(error) and "'y'" in str(error)
            assert n > 240 and kind != "dict"


@pytest.mark.parametrize("kind", ["polars", "arrow", "pandas"])
def test_a_column_that_is_first_read_after_an_edit(kind):
    columns = buffers(100_000)
    model = ir.ols("y ~ x", LENDERS[kind](columns))
    result = model.fit()
    columns["k"] %= 3
    with pytest.raises(ir.DataError, match="changed.*'k'"):
        result.get_robustcov_results("cluster", groups="k")


def test_clusters_passed_as_a_column_are_copied():
    columns = buffers(240)
    result = ir.ols("y ~ x", columns).fit(cluster=pl.Series(columns["k"]))
    expected = result.wild_cluster_test("x = 0.7", seed=0).pvalue
    columns["k"] %= 3
    assert result.wild_cluster_test("x = 0.7", seed=0).pvalue == expected


def test_a_large_frame_may_be_edited_through_pandas():
    data = table(30_000)
    result, expected = (ir.ols("y ~ x", each).fit() for each in (data, data.copy()))
    data.loc[:99, "y"] = 0.0
    data["k"] = data.k % 3
    assert result.get_robustcov_results("cluster", groups="k").n_groups == 12
    assert_close(result.HC3_se, expected.HC3_se)


def test_one_column_as_new_rows():
    data = table()
    result = ir.ols("y ~ x", data, weights=np.array(2.0)).fit()
    assert_close(result.predict(pl.from_pandas(data.x)), result.fittedvalues)


@pytest.mark.parametrize("dtype", [float, "Float64", "float64[pyarrow]", "float32"])
@pytest.mark.parametrize("row", [5, 99_999])
def test_a_large_column_is_screened(row, dtype):
    data = table(100_000)[["y", "x", "z"]].astype(dtype)
    data.loc[row, "x"] = None
    assert ir.ols("y ~ x + z", data).fit().resid.index.equals(data.index.drop(row))
    data.loc[row, "x"] = np.inf
    with pytest.raises(ir.DataError, match="infinite on 1 row"):
        ir.ols("y ~ x + z", data)
