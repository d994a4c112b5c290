import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close, reference, table

R = reference("covariances")
OPTIONS = {
    **{kind: {"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")},
    "one_way": {"cov_type": "cluster", "cluster": "firm"},
    "two_way": {"cov_type": "cluster", "cluster": ["firm", "year"]},
    "three_way": {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year", "worker"]}},
    "uncorrected": {"cluster": "firm", "cov_kwds": {"use_correction": False}},
    "hac": {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}},
    "hac_corrected": {"cov_type": "HAC", "cov_kwds": {"maxlags": 7, "use_correction": True}},
    "hac_uniform": {"cov_type": "hac", "cov_kwds": {"maxlags": 2, "kernel": "uniform"}},
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", OPTIONS)
def test_against_r(kind, weights):
    result = ir.ols("y ~ x + z", panel(), weights=weights).fit(**OPTIONS[kind])
    assert_close(result.cov_params(), R["weighted" if weights else "plain"][kind])


def by_definition(result, data, kind):
    """The sandwich from whole matrices."""
    x, weights = result.model.exog, data.w.to_numpy()
    bread = np.linalg.inv(x.T * weights @ x)
    scores = x * (weights * result.resid.to_numpy())[:, None]
    if kind == "HC3":
        scores /= 1 - (weights * np.einsum("ij,ij->i", x @ bread, x))[:, None]
    elif kind == "cluster":
        scores = pd.DataFrame(scores).groupby(data.big.to_numpy()).sum().to_numpy()
        scores = scores * (len(scores) / (len(scores) - 1) * (len(x) - 1) / result.df_resid) ** 0.5
    meat = scores.T @ scores
    for lag in range(1, 31 if kind == "HAC" else 0):
        cross = (1 - lag / 31) * scores[lag:].T @ scores[:-lag]
        meat += cross + cross.T
    return np.sqrt(np.diag(bread @ meat @ bread))


@pytest.mark.parametrize("kind", ["HC0", "HC3", "cluster", "HAC"])
def test_many_blocks_with_wide_factors(kind):
    data = table(70_000)
    data["big"] = np.random.default_rng(1).integers(0, 20_000, len(data))
    options = {"cluster": {"groups": "big"}, "HAC": {"maxlags": 30}}.get(kind)
    result = ir.wls("y ~ z + C(firm) + C(k):x", data, weights="w").fit("qr", kind, options)
    assert_close(result.bse, by_definition(result, data, kind))


def test_kernel_function_matches_the_named_kernel():
    model = ir.ols("y ~ x", table(70_000))
    own = {"maxlags": 5, "weights_func": lambda lags: 1 - np.arange(lags + 1) / (lags + 1)}
    assert_close(model.fit("qr", "HAC", own).bse, model.fit("qr", "HAC", {"maxlags": 5}).bse)


def test_two_ways_with_very_many_possible_cells():
    data, rng = table(6_000), np.random.default_rng(2)
    data["i"] = rng.integers(0, 2_500, len(data))
    data["j"] = (data.i + rng.integers(0, 3, len(data))) % 2_400
    model = ir.ols("y ~ x", data)
    first, second, both = (
        model.fit(cluster=groups).cov_params() for groups in ("i", "j", data.i * 9_999 + data.j)
    )
    assert_close(model.fit(cluster=["i", "j"]).cov_params(), first + second - both)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_nearly_collinear_columns(kind):
    data = table().assign(near=lambda d: d.x + d.z / 2**22)
    close, apart = (ir.ols(f"y ~ x + {t} + C(k)", data).fit(cov_type=kind) for t in ("near", "z"))
    assert_close(close.tvalues["near"], apart.tvalues["z"], 1e-7)


@pytest.mark.parametrize("factor", ["alone", "C(k)"])
def test_leverage_one_costs_only_its_own_term(factor):
    data = table().assign(alone=lambda d: 1.0 * (d.index == 7))
    data.loc[7, "k"] = 99
    result = ir.ols(f"y ~ x + {factor}", data).fit(cov_type="HC3")
    without = ir.ols("y ~ x" + " + C(k)" * (factor != "alone"), data.drop(7)).fit(cov_type="HC3")
    assert result.bse.isna().sum() == 1
    assert_close(result.bse.dropna(), without.bse)
    assert "leverage 1" in str(result)


def test_members_of_statsmodels():
    ours, theirs = (library.ols("y ~ x + z", panel()).fit() for library in (ir, smf))
    for name in [f"HC{i}_se" for i in range(4)] + [f"cov_HC{i}" for i in range(4)]:
        assert_close(getattr(ours, name), getattr(theirs, name))
    assert list(ours.HC3_se.index) == list(ours.params.index)
    clustered = ours.get_robustcov_results("cluster", groups=panel().firm)
    assert (clustered.n_groups, clustered.df_resid_inference) == (12, 11)
    assert ours.get_robustcov_results("HAC", kernel="bartlett").cov_kwds["maxlags"] == 4
    assert not hasattr(ours, "n_groups")


def test_summary_names_the_covariance():
    model = ir.ols("y ~ x", panel())
    text = " ".join(str(model.fit(cov_type="cluster", cluster=["firm", "year"])).split())
    assert "firm (12 clusters) and year (6 clusters); tests use t(5)" in text
    assert "17 prewhitened cosines" in " ".join(str(model.fit(cov_type="HAC")).split())
    assert not model.fit(cluster="firm", use_t=False).use_t
    unadjusted = model.fit(cluster="firm", cov_kwds={"df_correction": False})
    assert unadjusted.df_resid_inference == 158


def test_more_restrictions_than_clusters():
    result = ir.ols("y ~ x + z + a + b", panel()).fit(cluster="year")
    assert np.isnan(result.fvalue)
    assert "too few clusters" in " ".join(str(result).split())


@pytest.mark.parametrize("kind", ["cluster", "CR2"])
def test_rounding_error_is_not_significant(kind):
    data = panel()
    whole_clusters = ir.ols("y ~ b", data).fit(cov_type=kind, cluster="b")
    exact = ir.ols("y ~ x + z", data.assign(y=data.x / 3)).fit(cov_type=kind, cluster="firm")
    for result, words in ((whole_clusters, "scores cancel"), (exact, "exact")):
        assert result.pvalues.isna().all()
        assert words in str(result)
    assert whole_clusters.conf_int().isna().all(axis=None)


def test_indefinite_two_way_covariance():
    result = ir.ols("y ~ x + C(firm) + C(year)", panel())
    result = result.fit(cov_type="cluster", cluster=["firm", "year"])
    assert np.isfinite(result.bse).all()
    assert "indefinite" in str(result)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"cov_type": "HC4"}, ir.InferregError, "cov_type must be one of"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlag": 2}}, TypeError, "maxlags"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": -1}}, ir.InferregError, "whole number"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 2.5}}, ir.InferregError, "whole number"),
        ({"cov_type": "HAC", "cov_kwds": {"kernel": "parsen"}}, ir.InferregError, "bartlett"),
        ({"cov_type": "HC1", "cluster": "firm"}, TypeError, "no options"),
        ({"cov_type": "CR2"}, ir.InferregError, "needs the clusters"),
        ({"cov_type": "CR2", "cluster": ["firm", "year"]}, ir.InferregError, "one way"),
        ({"cluster": np.ones(160)}, ir.FitError, "one cluster"),
        ({"cluster": "firm", "cov_kwds": {"groups": "year"}}, TypeError, "twice"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        ir.ols("y ~ x", panel()).fit(**options)


def test_hc3_covers_when_the_error_is_x_times_noise():
    rng, covered = np.random.default_rng(3), []
    for _ in range(1_000):
        x = rng.normal(size=200)
        result = ir.OLS(2 * x + x * rng.normal(size=200), np.column_stack([x**0, x])).fit()
        intervals = result.conf_int()[1], result.get_robustcov_results("HC3").conf_int()[1]
        covered.append([lower < 2 < upper for lower, upper in intervals])
    classical, robust = np.mean(covered, axis=0)
    assert classical < 0.8
    assert 0.93 < robust < 0.97


@pytest.mark.parametrize(
    "options",
    [{}, {"cov_type": "HC3"}, {"cluster": "firm"}, {"cov_type": "CR2", "cluster": "firm"}],
)
def test_t_and_f_keep_their_degrees_of_freedom_under_normal_tails(options):
    model = ir.ols("y ~ x + z", table())
    normal, exact = model.fit(use_t=False, **options), model.fit(**options)
    assert_close(normal.f_pvalue, exact.f_pvalue)
    assert_close(normal.f_test("x = 0, z = 0").pvalue, exact.f_pvalue)
    assert_close(normal.t_test("z = 0", use_t=True).pvalue, exact.pvalues["z"])
    assert_close(exact.t_test("z = 0", use_t=False).pvalue, normal.pvalues["z"])
    assert_close(ir.anova_lm(normal, typ=2), ir.anova_lm(exact, typ=2))
    assert not normal.get_robustcov_results("HC1").use_t


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas])
def test_clusters_in_another_kind_of_frame(library):
    data = table()
    model = ir.ols("y ~ x", data.assign(x=data.x.mask(data.k == 3)).set_index(data.index[::-1]))
    found = model.fit(cluster=library(data[["firm", "g"]]))
    assert_close(found.bse, model.fit(cluster=["firm", "g"]).bse)


def test_editing_the_clusters_after_the_fit_changes_nothing():
    data = table()
    groups = data.firm.to_numpy(copy=True)
    result = ir.ols("y ~ x", data).fit(cluster=groups)
    before = result.bootstrap(reps=20).bse
    groups %= 3
    assert_close(result.bootstrap(reps=20).bse, before)


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2020", periods=240, tz="Asia/Tokyo"),
        pd.period_range("2000", periods=240, freq="M"),
        pd.Index(pd.date_range("2020", periods=240).date),
    ],
)
def test_hac_orders_the_rows_by_their_dates(dates):
    data = table().set_axis(dates).assign(x=lambda d: d.x.cumsum().mask(d.k == 0))
    shuffled = data.sample(frac=1, random_state=0)
    for model in (
        lambda d: ir.ols("y ~ x", d, weights="w"),
        lambda d: ir.poisson("events ~ x", d),
        lambda d: ir.OLS(d.y, ir.add_constant(d.x)),
    ):
        expected = model(data.reset_index()).fit(cov_type="HAC").bse
        assert_close(model(shuffled).fit(cov_type="HAC").bse, expected)
    with pytest.raises(ir.DataError, match="out of order.*repeated"):
        ir.ols("y ~ x", pd.concat([data, data])).fit(cov_type="HAC")


@pytest.mark.parametrize("family", [ir.families.Gaussian(), ir.families.Poisson()])
def test_default_hac_gives_no_error_for_a_dummy_of_one_period(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=120), "y": rng.poisson(20, 120)})
    data["strike"] = 1.0 * (data.index == 70)
    result = ir.glm("y ~ x + strike", data, family=family).fit(cov_type="HAC")
    assert result.bse.isna().tolist() == [False, False, True]
    assert "1 row of leverage 1" in str(result.summary())
