"""Narrow floats and wide integers mean what they do in the user's table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import inferreg as ir
from tests.support import assert_close, table

SIGMA = 0.9 ** np.abs(np.subtract.outer(np.arange(240), np.arange(240)))
MODELS = {
    "ols": lambda terms, data: ir.ols(f"y ~ {terms}", data).fit(),
    "wls": lambda terms, data: ir.ols(f"y ~ {terms}", data, weights="w").fit(cluster="firm"),
    "gls": lambda terms, data: ir.gls(f"y ~ {terms}", data, sigma=SIGMA).fit(),
    "absorbed": lambda terms, data: ir.ols(f"y ~ {terms} | firm + year", data).fit(),
    "logit": lambda terms, data: ir.logit(f"binary ~ {terms}", data).fit(),
    "poisson": lambda terms, data: ir.poisson(f"events ~ {terms}", data).fit(),
    "mnlogit": lambda terms, data: ir.mnlogit(f"choice ~ {terms}", data).fit(),
    "quantreg": lambda terms, data: ir.quantreg(f"y ~ {terms}", data).fit(q=0.41),
    "rlm": lambda terms, data: ir.rlm(f"y ~ {terms}", data).fit(),
    "gam": lambda terms, data: ir.gam(f"y ~ {terms} + s(z)", data).fit(),
    "polars": lambda terms, data: ir.ols(f"y ~ {terms}", pl.from_pandas(data)).fit(),
    "dask": lambda terms, data: ir.ols(f"y ~ {terms}", dd.from_pandas(data, 3)).fit(),
}


def shares(dtype="float32", level=0):
    parts = np.random.default_rng(1).dirichlet([2, 3, 4], 240) + level
    return table().join(pd.DataFrame(parts, columns=list("abc")).astype(dtype))


@pytest.mark.parametrize("level", [0, 300])
@pytest.mark.parametrize("model", MODELS)
def test_float32_shares_are_aliased_in_every_model(model, level):
    data = shares(level=level)
    with pytest.warns(ir.InferregWarning, match="aliased"):
        result = MODELS[model]("a + b + c", data)
    expected = MODELS[model]("a + b", data)
    assert result.df_resid == pytest.approx(expected.df_resid)
    assert_close(result.predict(data), expected.predict(data), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "float16"])
@pytest.mark.parametrize(
    "terms",
    [
        "(a + b + c) * g",
        "(a + b + c) * x",
        "(a + b + c) ** 2",
        "a + b + c + I(a**2) + I(b**2) + I(c**2)",
        "center(a) + I(100 * b) + standardize(c)",
    ],
)
def test_terms_inherit_their_columns_rounding(terms, dtype):
    if dtype == "float16":
        terms = "a + b + c"
    with pytest.warns(ir.InferregWarning, match="aliased"):
        narrow, wide = (MODELS["ols"](terms, shares(each)) for each in (dtype, float))
    assert narrow.aliased == wide.aliased


def test_float32_arrays_are_aliased(tmp_path):
    data = shares()
    frame = data[list("abc")]
    for exog in (frame, frame.to_numpy(), pl.from_pandas(frame)):
        exog = ir.add_constant(exog)
        with pytest.warns(ir.InferregWarning, match="aliased"):
            result = ir.OLS(data.y, exog).fit()
        expected = MODELS["ols"]("a + b", data)
        assert_close(result.params, [*expected.params, np.nan])
        result.save(tmp_path / "fit")
        assert_close(ir.load(tmp_path / "fit").predict(exog), expected.fittedvalues)
    with pytest.warns(ir.InferregWarning, match="not estimable"):
        assert np.isnan(result.predict([[1, 0.3, 0.3, 0.401]])).all()


def test_float32_shares_imply_a_constant():
    data = shares()
    assert_close(
        MODELS["ols"]("0 + a + b + c", data).rsquared, MODELS["ols"]("a + b", data).rsquared, 1e-5
    )


@pytest.mark.parametrize(
    "terms",
    [
        "t + I(t**2) + I(t**3)",
        "lat + I(lat**2) + I(lat**3)",
        "lat * lon * x",
        "lat * g + lon",
        "serial",
        " + ".join(f"I(a**{k})" for k in range(1, 11)),
    ],
)
def test_float32_columns_far_from_zero_are_not_aliased(terms):
    data = shares().assign(
        t=lambda d: d.year,
        lat=lambda d: 40.7 + d.z / 20,
        lon=lambda d: -74 + d.w / 20,
        serial=lambda d: 16_000_000 + d.f,
    )
    narrow = data.astype(dict.fromkeys(["t", "lat", "lon", "x", "serial"], "float32"))
    wide = narrow.astype(dict.fromkeys(narrow.select_dtypes("float32"), float))
    assert_close(MODELS["ols"](terms, narrow).params, MODELS["ols"](terms, wide).params)


def grades(dtype):
    gpa = np.random.default_rng(2).integers(28, 38, 240) / 10
    return table().assign(gpa=pd.Series(gpa).astype(dtype))


def honours(gpa):
    return gpa >= 3.3


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "float16"])
@pytest.mark.parametrize(
    "term",
    [
        "I(gpa >= 3.3)",
        "I(gpa > 3.2)",
        "I(gpa == 3.1)",
        "I(-gpa <= -3.3)",
        "I(gpa >= cut)",
        "I(gpa - 3.3 >= 0)",
        "I(10 * gpa >= 33)",
        "I((gpa >= 3.3) & (x > 0))",
        "gpa.between(3.3, 3.4)",
        "gpa.isin([3.1, 3.3])",
        "np.where(gpa >= 3.3, 1, 0)",
        "np.digitize(gpa, cuts)",
        "pd.cut(gpa, [2, 3.2, 3.4, 4])",
        "honours(gpa)",
        "gpa.map(lambda v: v >= 3.3)",
        "C(gpa)",
        "C(gpa, Treatment(3.3))",
        "x | gpa",
    ],
)
def test_rows_at_a_cut_stay_on_their_side(term, dtype):
    cut, cuts = 3.3, np.array([3.1, 3.3])  # noqa: F841
    narrow, wide = grades(dtype), grades(float)
    result, expected = ir.ols(f"y ~ {term}", narrow).fit(), ir.ols(f"y ~ {term}", wide).fit()
    pd.testing.assert_series_equal(result.params, expected.params)
    assert_close(result.predict(wide), expected.fittedvalues)
    if dtype != "float16":
        assert_close(expected.predict(narrow), expected.fittedvalues)


def test_a_cut_taken_from_the_column_itself():
    data = grades("float32")
    expected = ir.ols("y ~ above", data.assign(above=grades(float).gpa > 3.3)).fit().params
    for cut in (np.float32(3.3), float(np.float32(3.3))):  # noqa: B007
        assert_close(ir.ols("y ~ I(gpa > cut)", data).fit().params, expected)


@pytest.mark.parametrize(
    ("dtype", "base"),
    [("int64", 10**17), ("Int64", -(10**18)), ("uint64", 2**63 + 5), (object, 10**30)],
)
@pytest.mark.parametrize(
    "term",
    [
        "I(id == base + 3)",
        "I(id > base + 3)",
        "I(id - base)",
        "I((id - base - 7) ** 2)",
        "center(id - base)",
        "log(id - base + 1)",
        "I((id - base % 2) % 2)",
        "I(id - id.min())",
        "id.isin([base + 1, base + 4])",
        "np.where(id != base, x, 0)",
        "x.groupby(id).shift(1)",
        "C(id, Treatment(base + 3))",
        "C(id.astype(str))",
        "chosen(id, base)",
    ],
)
def test_long_integers_keep_every_digit_in_a_term(term, dtype, base, tmp_path):
    def chosen(ids, first):
        return ids == first + 2

    def fit(base):
        chosen  # noqa: B018
        ids = pd.Series([base + int(firm) for firm in table().firm], dtype=dtype)
        data = table().assign(id=ids.mask(table().k == 0) if dtype in ("Int64", object) else ids)
        return ir.ols(f"y ~ {term}", data).fit(), data

    (result, data), (expected, short) = fit(base), fit(100)
    assert_close(result.fittedvalues, expected.fittedvalues)
    result.save(tmp_path / "fit")
    loaded = ir.load(tmp_path / "fit", functions={"chosen": chosen})
    assert_close(loaded.predict(data), expected.predict(short))


@pytest.mark.parametrize("term", ["log(v)", "I(v**2)", "I(v * v / 7)", "v.cumsum()", "root(v)"])
def test_long_integers_do_not_overflow(term):
    def root(values):
        return np.sqrt(values)

    data = table().assign(v=lambda d: d.f * 3 * 10**18)
    assert_close(
        ir.ols(f"y ~ {term}", data).fit().params,
        ir.ols(f"y ~ {term}", data.astype({"v": float})).fit().params,
    )


def test_long_ids_that_became_floats_are_not_matched():
    data = table()[["y", "x"]].assign(id=table().firm + 10**17)
    result = ir.ols("y ~ x + C(id)", data).fit()
    with pytest.raises(ir.DataError, match="came as floats"):
        result.predict(data.iloc[0])
    assert_close(result.predict(data.iloc[[0]]), result.fittedvalues[:1])


def test_float32_shares_where_no_column_may_be_aliased():
    data = shares()
    sparse = ir.add_constant(csr_array(data[list("abc")].to_numpy()))
    for model in (ir.lasso("y ~ a + b + c", data), ir.Lasso(data.y, sparse)):
        with pytest.raises(ir.FitError, match="not unique"):
            model.fit(0)
    with pytest.raises(ir.FitError, match="explain 'c' fully"):
        ir.partial_corr(data, "y", "c", on="a + b")


@pytest.mark.parametrize(
    "terms",
    [
        "I(gpa - 3.3)",
        "np.maximum(gpa - 3.3, 0) + np.minimum(gpa - 3.3, 0)",
        "I((gpa - 3.3) * (gpa >= 3.3)) + I((gpa - 3.3) * (gpa < 3.3))",
        "bs(gpa, knots=[3.3])",
    ],
)
def test_a_cut_leaves_exact_dependencies_exact(terms):
    with pytest.warns(ir.InferregWarning, match="aliased"):
        assert len(MODELS["ols"](f"gpa + {terms}", grades("float32")).aliased) == 1
