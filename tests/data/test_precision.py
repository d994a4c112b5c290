"""Narrow floats and wide integers mean what they do in the user's table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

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
