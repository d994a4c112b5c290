"""Columns as people have them."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import inferreg as ir
from inferreg.data.folds import fold_of
from tests.support import assert_close, table


def fit(formula, data, **options):
    return ir.ols(formula, data, **options).fit()


@pytest.mark.parametrize(
    "dtype", ["Int64", "UInt8", "Float32", "boolean", "bool[pyarrow]", "int32[pyarrow]", object]
)
def test_nullable_columns(dtype):
    data = table()
    plain = data.flag if "bool" in str(dtype) else data.k
    column = plain.astype(dtype)
    column[:3] = pd.NA
    for term in ("v", "C(v)", "I(v * 2)"):
        result = fit(f"y ~ {term}", data.assign(v=column))
        assert result.n_dropped == 3
        assert_close(result.params, fit(f"y ~ {term}", data.assign(v=plain)[3:]).params)


@pytest.mark.parametrize(
    ("spell", "shown"),
    [
        (lambda v: f"{v:.1f}".replace(".", ","), ","),
        (lambda v: f"{1000 * v:,.0f}", ","),
        (lambda v: f"{10 * v:.0f}%", "%"),
        (lambda v: f"${v:.2f}", "$"),
        (lambda v: f"{v:.2f} kg", "kg"),
        (lambda v: "n/a" if v > 2.98 else str(v), "n/a"),
        (lambda v: "n/a" if v > 2.98 else v, "n/a"),
        (lambda v: "-" if v > 1.5 else str(v), "'-'"),
        (lambda v: str(round(v)), "'1'"),
    ],
)
def test_numbers_as_text(spell, shown):
    data = table().assign(price=lambda d: d.z.map(spell))
    for formula in (
        "y ~ price",
        "price ~ x",
        "y ~ log(price)",
        "y ~ I(2 * price)",
        "y ~ I(price > 2)",
    ):
        with pytest.raises(ir.DataError) as caught:
            ir.ols(formula, data)
        assert all(part in str(caught.value) for part in ("price", shown, "to_numeric", "C(price)"))


@pytest.mark.parametrize(
    "levels", [["18-24", "25-34", "65+"], ["1st", "2nd", "3rd"], ["5 mg", "10 mg"]]
)
def test_labels_with_digits_are_labels(levels):
    assert len(fit("y ~ v", table().assign(v=np.resize(levels, 240))).params) == len(levels)


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020", periods=240),
        pd.date_range("2020", periods=240, tz="UTC"),
        pd.to_timedelta(range(240), "D"),
        pd.period_range("2020", periods=240, freq="M"),
        [datetime.date(2020, 1, 1 + i % 9) for i in range(240)],
        pd.array([datetime.date(2020, 1, 1 + i % 9) for i in range(240)], "date32[pyarrow]"),
    ],
)
def test_dates_need_a_unit(column):
    data = table().assign(when=column)
    for each in [data] if isinstance(column, pd.PeriodIndex) else [data, pl.from_pandas(data)]:
        with pytest.raises(ir.DataError, match=r"unit.*C\(when\)"):
            ir.ols("y ~ when", each)


def test_dates_as_levels_or_in_a_unit():
    data = table().assign(when=lambda d: pd.Timestamp("2020") + pd.to_timedelta(d.k, "D"))
    data.loc[0, "when"] = pd.NaT
    assert_close(fit("y ~ C(when)", data).params, fit("y ~ C(k)", data[1:]).params)
    days = fit("y ~ I((when - when.min()).dt.days)", data)
    assert_close(days.params, fit("y ~ k", data[1:]).params)
    assert_close(days.predict(data[1:3]), days.fittedvalues[:2])


def test_levels_that_look_alike():
    data = table().assign(sex=np.resize(["Male", "male ", "Female"], 240))
    with pytest.warns(ir.InferregWarning, match="'Male', 'male '"):
        assert "'Male', 'male '" in " ".join(fit("y ~ sex", data).summary().notes)


def test_text_is_never_missing():
    result = fit("y ~ v", table().assign(v=np.resize(["Nan", "None", "NA", "inf"], 240)))
    assert (result.nobs, len(result.params)) == (240, 4)


def test_one_level_left():
    data = table().query("g == 'a' and flag")
    for factor in ("g", "flag", "C(g, Sum)"):
        with pytest.warns(ir.InferregWarning, match="only one level"):
            assert_close(fit(f"y ~ x * {factor}", data).params, fit("y ~ x", data).params)


def test_infinite_values():
    data = table()
    with pytest.raises(ir.DataError, match=rf"log\(k\) is infinite on {sum(data.k == 0)} rows"):
        ir.ols("y ~ log(k)", data)
    with pytest.raises(ir.DataError, match="infinite"):
        ir.ols("y ~ center(log(k))", data)
    data.loc[3, "x"] = np.inf
    with pytest.raises(ir.DataError, match="x is infinite on 1 row"):
        ir.ols("y ~ x", data)
    data.loc[3, "y"] = np.nan
    assert fit("y ~ x", data).n_dropped == 1


@pytest.mark.parametrize("term", ["log(x)", "center(log(x))", "I(log(x) > 0)"])
def test_log_of_negative_values(term):
    data = table().query("x != 0")
    message = f"undefined on {sum(data.x < 0)} rows"
    with pytest.warns(ir.InferregWarning, match=message):
        assert message in " ".join(fit(f"y ~ {term}", data).summary().notes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d[:0], "no rows"),
        (lambda d: d.assign(z=np.nan), "z on 240 rows"),
        (lambda d: d.assign(z=None), "z on 240 rows"),
        (lambda d: d.assign(y=0.1), "constant"),
        (lambda d: d[:2], "degrees of freedom"),
        (lambda d: d.assign(y=d.g), "numeric"),
        (lambda d: d.assign(z=d.z * 1j), "complex"),
        (lambda d: d.assign(z=[[1]] * 240), "lists"),
        (lambda d: d.assign(z=d.z * 1e200), "unit"),
        (lambda d: d.assign(z=d.z * 1e-200), "unit"),
        (lambda d: d.assign(z=[f"id{i}" for i in range(240)]), "identifier"),
        (lambda d: d.rename(columns={"k": "z"}), "More than one"),
        (lambda d: "data.csv", "pandas"),
        (lambda d: pl.from_pandas(d).lazy(), "collect"),
        (lambda d: {"y": d.y.values, "x": d.x.values, "z": d.z.values[1:]}, "240 rows"),
    ],
)
def test_cause_is_named(change, cause):
    with pytest.raises(ir.InferregError, match=cause):
        fit("y ~ x + z", change(table()))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": -table().w}, "negative"),
        ({"weights": table().w[1:]}, "no value for the rows labelled 0"),
        ({"weights": np.ones(3)}, "240 rows"),
        ({"weights": table().w.set_axis([0] * 240)}, "duplicate"),
        ({"weights": "g"}, "numeric"),
        ({"weights": "W"}, "Did you mean w"),
        ({"weights": np.zeros(240)}, "no rows"),
        ({"freq_weights": "w"}, "whole"),
        ({"subset": [999]}, "labels"),
        ({"subset": table().flag.astype(int)}, "True or False"),
        ({"missing": "skip"}, "'drop'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ir.InferregError, match=cause):
        fit("y ~ x", table(), **options)


def test_missing_raise():
    with pytest.raises(ir.DataError, match="x on 1 row"):
        fit("y ~ x", table().assign(x=lambda d: d.x.shift()), missing="raise")


def test_subset():
    data = table().set_axis(range(1000, 1240))
    expected = fit("y ~ center(x)", data[data.flag], weights="w").params
    for subset in (data.flag, data.flag[::-1], data.flag.to_numpy(), "flag", data.index[data.flag]):
        for weights in ("w", data.w, data.w[::-1], data.w.to_numpy(), data.w[data.flag]):
            assert_close(
                fit("y ~ center(x)", data, subset=subset, weights=weights).params, expected
            )


def test_unused_columns_are_not_read():
    data = pl.from_pandas(table()).with_columns(nested=pl.struct("x", "g"), empty=None)
    assert fit("y ~ x", data).nobs == 240


def test_categories_of_other_libraries():
    data, order = table(), ["c", "a", "b"]
    ordered = data.assign(g=pd.Categorical(data.g, order))
    polars = pl.from_pandas(data)
    names = ["Intercept", "g[T.a]", "g[T.b]"]
    assert ir.ols("y ~ g", polars.cast({"g": pl.Enum(order)})).exog_names == names
    assert ir.ols("y ~ g", pa.Table.from_pandas(ordered)).exog_names == names
    arrow_backed = pa.Table.from_pandas(ordered).to_pandas(types_mapper=pd.ArrowDtype)
    assert ir.ols("y ~ g", arrow_backed).exog_names == names
    assert ir.ols("y ~ g", polars.cast({"g": pl.Categorical})).exog_names[1:] == [
        "g[T.b]",
        "g[T.c]",
    ]
    numbered = polars.with_columns(pl.col("k").cast(str).cast(pl.Categorical))
    assert len(ir.ols("y ~ k", numbered).exog_names) == 12


def test_edits_to_arrays_do_not_reach_a_result():
    data = {name: table()[name].to_numpy(copy=True) for name in "xy"}
    matrix = ir.add_constant(data["x"])
    results = [fit("y ~ x", data), ir.OLS(data["y"], matrix).fit()]
    data["x"][:], data["y"][:], matrix[:] = 0, 0, 0
    for result in results:
        assert_close(result.resid, fit("y ~ x", table()).resid)


def test_folds_are_balanced_and_seeded():
    folds = fold_of(np.arange(1003), 1003, 10, seed=1)
    assert set(np.bincount(folds)) == {100, 101}
    assert (fold_of(np.arange(500, 600), 1003, 10, seed=1) == folds[500:600]).all()
    assert np.mean(fold_of(np.arange(1003), 1003, 10, seed=2) == folds) < 0.3


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_refusals_under_a_memory_cap():
    program = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np, pandas as pd, inferreg as ir
i = np.arange(300_000)
d = pd.DataFrame({"y": np.sin(i), "id": i, "a": i % 200, "b": i // 1500})
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
for terms in ("C(id)", "C(a) * C(b)", "C(a):C(b):C(id % 99)", "bs(id, df=4000)"):
    try:
        ir.ols("y ~ " + terms, d).fit()
    except ir.InferregError as error:
        print(error)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    causes = ["identifier", "GB of memory", "too large", "memory"]
    assert all(cause in line for cause, line in zip(causes, run.stdout.splitlines(), strict=True))
