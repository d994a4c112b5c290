import numpy as np
import polars as pl
import pytest

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("on", ["z + C(firm)", "z | firm + year", "poly(z, 2) * a"])
def test_frisch_waugh_lovell(on, weights):
    data = panel().set_axis(np.arange(160)[::-1])
    data.loc[3, "x"] = data.loc[8, "z"] = data.loc[9, "y"] = np.nan
    full = ir.ols(f"y ~ x + {on}", data, weights=weights).fit()
    left = ir.partial_out(data, ["y", "x"], on=on, weights=weights)
    assert left.index.equals(data.index)
    assert left.isna().sum().tolist() == [3, 3]
    short = ir.ols("y ~ 0 + x", left, weights=weights and data.w).fit()
    assert_close(short.params["x"], full.params["x"])
    assert_close(short.resid, full.resid, atol=1e-11)
    found = ir.partial_corr(data, "y", "x", on=on, weights=weights)
    assert_close([found.statistic, found.pvalue], [full.tvalues["x"], full.pvalues["x"]])


def test_partial_correlation_from_the_inverse_covariance():
    data = panel()
    inverse = np.linalg.inv(data[["y", "x", "z", "w"]].cov())
    r = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
    found = ir.partial_corr(pl.from_pandas(data), ["y", "x"], on=["z", "w"])
    assert_close(float(found), r)
    margin = 1.959963984540054 / np.sqrt(160 - 2 - 3)
    assert_close(found.conf_int(), np.tanh(np.arctanh(r) + np.array([-margin, margin])))


@pytest.mark.parametrize("on", ["C(firm)", "1 | firm"])
def test_explained_column_leaves_exactly_nothing(on):
    data = panel().assign(size=lambda d: 1e9 + np.sqrt(d.firm))
    assert not ir.partial_out(data, "size", on=on)["size"].any()
    with pytest.raises(ir.FitError, match="explain 'size' fully"):
        ir.partial_corr(data, "y", "size", on=on)


def test_refusals():
    with pytest.raises(ir.InferregError, match="no column 'yy'"):
        ir.partial_out(panel(), ["yy"], on="z")
    with pytest.raises(ir.DataError):
        ir.partial_out(panel(), ["y", "a"], on="z")
    with pytest.raises(ir.DataError, match="two columns"):
        ir.partial_corr(panel(), ["y", "x", "w"], on="z")


def test_short_ways_to_name_the_nuisance_variables():
    data, columns = panel()[["y", "x", "z", "year"]], ["y", "x"]
    for short, full in ((".", "z + year"), ("| year", "C(year)"), ("~ z", "z")):
        found, expected = (ir.partial_out(data, columns, on) for on in (short, full))
        assert_close(found, expected, atol=1e-12)
    with pytest.raises(ir.InferregError, match="offset"):
        ir.partial_out(data, columns, "year + offset(z)")
