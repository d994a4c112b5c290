"""A fit is unchanged by what should not matter, whatever the model."""

import copy
import io
import pickle
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import inferreg as ir
from tests.contract.agreement import assert_close
from tests.contract.case import table
from tests.contract.members import MEMBERS

NEW = table(12, seed=99).assign(
    x=lambda d: d.x / 2, z=lambda d: 1 + d.z / 2, k=lambda d: 1 + d.k // 2
)
SEEDS = [0, 1]


def assert_same_fit(case, first, second):
    assert list(first.params.index) == list(second.params.index)
    assert first.nobs == second.nobs
    for name in {"params", "bse", "df_resid", "predict"} & case.members:
        ask = MEMBERS[name]
        assert_close(ask(second, NEW), ask(first, NEW), case.rtol, case.rtol / 100)


def assert_same_tests(case, first, second, names=("x", "z", "k")):
    if "tvalues" in case.members:
        names = [name for name in names if name in first.tvalues.index]
        assert_close(second.tvalues.loc[names], first.tvalues.loc[names], 100 * case.rtol)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_unit_of_a_column(case, factor):
    data = table()
    first, second = case.run(data), case.run(data.assign(z=data.z * factor))
    assert_close(
        second.predict(NEW.assign(z=NEW.z * factor)), first.predict(NEW), case.rtol, case.rtol
    )
    assert_same_tests(case, first, second)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_unit_of_the_response(case, factor):
    if not case.scales_with_y:
        pytest.skip("The response has no unit.")
    data = table()
    first = case.run(data)
    second = case.run(data.assign(**{case.response: data[case.response] * factor}))
    assert_close(second.predict(NEW) / factor, first.predict(NEW), case.rtol, case.rtol)
    assert_same_tests(case, first, second)


def test_origin_of_a_column(case):
    data = table()
    first, second = case.run(data), case.run(data.assign(x=data.x + 1e9))
    assert_close(
        second.predict(NEW.assign(x=NEW.x + 1e9)), first.predict(NEW), case.rtol, case.rtol
    )
    assert_same_tests(case, first, second)


@pytest.mark.parametrize("seed", SEEDS)
def test_order_of_rows(case, seed):
    data = table(seed=seed)
    first = case.run(data)
    for other in (data.sample(frac=1, random_state=seed), data.sort_values(case.response)):
        second = case.run(other)
        assert_same_fit(case, first, second)
        assert_close(second.fittedvalues.sort_index(), first.fittedvalues, case.rtol, case.rtol)


def test_duplicate_index(case):
    data = table()
    assert_same_fit(case, case.run(data), case.run(data.set_axis(data.index // 3)))


def test_series_in_another_order(case):
    data = table()
    shuffled = data.sample(frac=1, random_state=1)
    fit = {"cluster": shuffled.firm} if case.fit.get("cluster") == "firm" else {}
    assert_same_fit(case, case.run(data, weights="w"), case.run(data, fit=fit, weights=shuffled.w))


@pytest.mark.parametrize("column", ["x", "g", "response"])
def test_rows_with_missing_values(case, column):
    data, column = table(), case.response if column == "response" else column
    more = table(3, seed=5).assign(g="only here")
    more[column] = more[column].where(np.zeros(3, dtype=bool))
    second = case.run(pd.concat([more, data], ignore_index=True))
    assert_same_fit(case, case.run(data), second)
    assert second.n_dropped == 3
    assert "3 rows dropped" in second.summary().as_text()


def test_rows_with_no_cluster(case):
    if "clustered" not in case.covariances or "cov_type" in case.fit:
        pytest.skip("The case takes no clusters.")
    data, more = table(), table(3, seed=5).assign(unit=np.nan)
    data["unit"], fit = data.index // 4, {"cluster": "unit"}
    more.loc[0, "x"] = np.nan
    longer = pd.concat([more, data], ignore_index=True)
    second = case.run(longer, fit=fit)
    assert_same_fit(case, case.run(data, fit=fit), second)
    assert second.n_dropped == 3
    with pytest.raises(ir.DataError, match="'unit' is missing on 2 rows"):
        case.run(longer[1:], fit=fit, missing="raise")


def test_rows_of_zero_weight(case):
    data, more = table(), table(4, seed=5).assign(w=0.0, g="only here", firm=99)
    longer = pd.concat([data, more], ignore_index=True)
    assert_same_fit(case, case.run(data, weights="w"), case.run(longer, weights="w"))


def test_unused_category(case):
    data = table()
    unused = data.assign(g=pd.Categorical(data.g, ["none", "a", "b", "other", "c"]))
    assert_same_fit(case, case.run(data), case.run(unused))


def test_duplicate_column(case):
    data = table()
    with pytest.warns(ir.InferregWarning, match="twin"):
        second = case.run(data.assign(twin=2 * data.z), extra="twin")
    first = case.run(data)
    assert second.aliased == ["twin"]
    assert np.isnan(np.asarray(second.params.loc["twin"])).all()
    assert_close(second.params.drop("twin"), first.params, case.rtol, case.rtol / 100)
    assert_close(
        second.predict(NEW.assign(twin=2 * NEW.z)), first.predict(NEW), case.rtol, case.rtol
    )
    assert_same_tests(case, first, second)


@pytest.mark.parametrize("seed", SEEDS)
def test_frequency_weights(case, seed):
    data = table(seed=seed)
    repeated = data.loc[data.index.repeat(data.f)]
    assert_same_fit(case, case.run(repeated), case.run(data, freq_weights="f"))


CONVERSIONS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "narrow": lambda d: d.astype({"x": "float32", "k": "int8", "g": "category"}),
    "objects": lambda d: d.astype(object).assign(z=d.z.map(Decimal)),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dict": lambda d: {name: column.to_numpy() for name, column in d.items()},
}


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_kind_of_table(case, kind):
    data, convert = table(), CONVERSIONS[kind]
    data.loc[5, "z"], data.loc[9, "g"] = np.nan, None
    first, second = case.run(data), case.run(convert(data))
    assert_same_fit(case, first, second)
    assert_close(second.predict(convert(NEW)), first.predict(NEW), case.rtol, case.rtol)


def test_later_edits(case):
    data = table()
    second = case.run(data)
    data.loc[:, ["x", "z", "w"]] = 5.0
    data.iloc[:100, data.columns.get_loc(case.response)] = data[case.response].iloc[0]
    params = second.params
    params.iloc[0] = 1e6
    first = case.run(table())
    assert_same_fit(case, first, second)
    assert_close(second.fittedvalues, first.fittedvalues, case.rtol)
    assert second.summary().as_text() == first.summary().as_text()


def test_immutable(case):
    result = case.run()
    for name in ("params", "nobs", "anything"):
        with pytest.raises(AttributeError):
            setattr(result, name, 0)


def through_joblib(result):
    buffer = io.BytesIO()
    joblib.dump(result, buffer)
    return joblib.load(io.BytesIO(buffer.getvalue()))


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r)), through_joblib]
)
def test_copies(case, clone):
    first = case.run()
    str(first)
    second = clone(first)
    assert_same_fit(case, first, second)
    assert_close(second.fittedvalues, first.fittedvalues, 1e-13, 1e-14)


def test_prediction_keeps_every_row(case):
    result, new = case.run(), NEW.set_axis(list("aabcdefghijk"))
    whole = result.predict(new)
    new.iloc[2, new.columns.get_loc("x")] = np.nan
    holed = result.predict(new)
    assert list(holed.index) == list(new.index)
    assert np.isnan(np.asarray(holed.loc["b"])).all()
    assert_close(holed.drop("b"), whole.drop("b"), 1e-12, 1e-14)
    assert_close(result.predict(new.iloc[[5]]), whole.iloc[[5]], 1e-12, 1e-14)
    with pytest.raises(ir.InferregError, match="unseen"):
        result.predict(NEW.assign(g="unseen"))


def test_unknown_keywords(case):
    with pytest.raises(TypeError, match="wieghts"):
        case.run(wieghts="w")
    with pytest.raises(TypeError, match="covtype"):
        case.run(fit={"covtype": "HC3"})


def test_reports(case):
    result = case.run()
    report = result.summary()
    assert str(result) == report.as_text()
    for text in (report.as_text(), report.as_latex(), report.as_html(), report.as_markdown()):
        assert case.response in text
    assert {"term", "estimate"} <= set(result.tidy().columns)
    assert (result.glance()["nobs"] == result.nobs).all()
    assert len(result.augment()) == len(table())
