"""Terms that look at other rows: lags under a subset, and the user's stateful transforms."""

import numpy as np
import pandas as pd
import patsy
import pytest

import inferreg as ir
from tests.support import assert_close, table


def previous(values):
    return np.append(0, np.asarray(values)[:-1])


@pytest.mark.parametrize(
    ("term", "outside"),
    [
        ("{}", "x.shift(1)"),
        ("{}", "x.groupby(firm).diff()"),
        ("{}", "x.rolling(3).mean()"),
        ("{}", "x.cumsum()"),
        ("{}", "previous(x)"),
        ("center({})", "x.shift(1)"),
        ("bs({}, df=4)", "x.shift(2)"),
        ("C({})", "g.shift(1)"),
        ("x + offset({})", "z.shift(1)"),
        ("x | C({})", "g.shift(1)"),
    ],
)
def test_a_lag_is_taken_before_the_subset(term, outside):
    data = table().set_axis(range(500, 740))
    data["lag"] = eval(outside, {"previous": previous}, dict(data))
    for subset in (data.year > 2003, data.index[data.flag][::-1]):
        result = ir.ols(f"y ~ {term.format(outside)}", data, subset=subset).fit()
        expected = ir.ols(f"y ~ {term.format('lag')}", data.loc[subset]).fit()
        assert_close(result.params, expected.params)
        assert result.n_dropped == expected.n_dropped
        pd.testing.assert_series_equal(result.resid, expected.resid)


def test_a_lag_under_a_subset_in_later_calls():
    data = table().assign(lag=lambda d: d.x.shift(1))
    models = [ir.ols(f"y ~ {term}", data, subset="flag") for term in ("x.shift(1)", "lag")]
    assert_close(*(model.fit().predict(data) for model in models))
    assert_close(*(ir.cross_validate(model, 3).loss for model in models))
    smooth = [ir.gam(f"y ~ s({term})", data, subset="flag").fit() for term in ("x.shift(1)", "lag")]
    assert_close(*(result.fittedvalues for result in smooth))


def test_rows_outside_the_subset_need_not_make_sense():
    data = table().assign(text=lambda d: d.x.astype(str).where(d.flag, "unknown"))
    result = ir.ols("y ~ text.astype(float)", data, subset="flag").fit()
    assert_close(result.params, ir.ols("y ~ x", data[data.flag]).fit().params)


class Centre:
    def memorize_chunk(self, x, w=None):
        self.mean = np.average(np.asarray(x), weights=w)

    def memorize_finish(self):
        pass

    def transform(self, x, w=None):
        return np.asarray_chkfinite(x) - self.mean


class Impute(Centre):
    def memorize_chunk(self, x):
        self.mean = x.mean()

    def transform(self, x):
        return x.fillna(self.mean)


centre, impute = map(patsy.stateful_transform, (Centre, Impute))


@pytest.mark.parametrize("lacking", ["x", "w", "y"])
def test_a_stateful_transform_learns_from_the_rows_kept(lacking):
    data = table()
    data.loc[[0, 9], lacking] = np.nan
    kept = data.dropna()
    by_hand = kept.assign(v=kept.x - np.average(kept.x, weights=kept.w))
    expected = ir.ols("y ~ v", by_hand).fit()
    for term in ("centre(x, w)", "centre(x, w=w)"):
        result = ir.ols(f"y ~ {term}", data).fit()
        assert result.n_dropped == 2
        assert_close(result.params, expected.params)
        assert_close(result.predict(data)[kept.index], expected.fittedvalues)
        assert np.isnan(result.predict(data)[0]) == (lacking != "y")


def test_a_stateful_transform_sees_repeated_rows_and_may_fill_gaps():
    data = table()
    folded = ir.ols("y ~ centre(x)", data, freq_weights="f").fit()
    assert_close(
        folded.params, ir.ols("y ~ center(x)", data.loc[data.index.repeat(data.f)]).fit().params
    )
    data.loc[[0, 9], "x"] = np.nan
    filled = data.fillna({"x": data.x.mean()})
    assert_close(ir.ols("y ~ impute(x)", data).fit().params, ir.ols("y ~ x", filled).fit().params)
