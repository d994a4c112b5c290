"""Defaults that are chosen for their level give the numbers of the methods that they stand for."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import inferreg as ir
from tests.support import assert_close

F = ir.families


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["e", "x", "z"])
    data = data.assign(g=np.arange(n) // 10, k=np.arange(n) % 4, w=rng.uniform(1, 3, n))
    data["count"] = rng.poisson(np.exp(1 + data.x / 2) * rng.gamma(1 / 3, 3, n))
    return data.assign(y=5 + data.x + data.e * np.exp(data.x / 2))


def reloaded(result, folder):
    result.save(folder / "fit.inferreg")
    return ir.load(folder / "fit.inferreg")


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"cov_type": "HC1"}, {"cov_type": "HAC"}])
@pytest.mark.parametrize(
    ("small", "large", "hypothesis"),
    [
        ("y ~ x", "y ~ x + z + e", "z, e"),
        ("y ~ I(x + z)", "y ~ x + z", "x = z"),
        ("y ~ 0 + I(2 * x)", "y ~ x + z", "Intercept, z"),
        ("y ~ z + offset(x)", "y ~ x + z", "x = 1"),
        ("y ~ I(x + z) | g", "y ~ x + z | g", "x = z"),
    ],
)
def test_robust_fits_are_compared_by_walds_test(small, large, hypothesis, options):
    data = table().assign(period=lambda d: np.arange(len(d)))
    panel = "period" if "|" in large else None
    small, large = (ir.wls(each, data, weights="w", panel=panel) for each in (small, large))
    expected = large.fit(**options).f_test(hypothesis)
    for fits in [(small.fit(**options), large.fit(**options)), (small.fit(**options), large.fit())]:
        assert_close(
            fits[1].compare_f_test(fits[0])[:2], [expected.statistic, expected.pvalue], 1e-7
        )
        assert_close(ir.anova_lm(*fits)["Pr(>F)"].iloc[1], expected.pvalue, 1e-7)


def test_absorbed_effects_have_no_robust_comparison():
    fits = [ir.ols(each, table()).fit(cluster="g") for each in ("y ~ x", "y ~ x | k")]
    with pytest.raises(ir.FitError, match="as dummies"):
        ir.anova_lm(*fits)


def test_anova_of_equal_groups_under_hc3_is_welchs(tmp_path):
    data = table(60).assign(k=np.arange(60) % 10)
    result = ir.ols("e ~ C(k)", data).fit(cov_type="HC3")
    groups = data.groupby("k").e
    weights = 6 / groups.var()
    between = weights @ (groups.mean() - np.average(groups.mean(), weights=weights)) ** 2 / 9
    spread = 10 * 0.9**2 / 5  # Welch's sum, at equal variances.
    expected = stats.f.sf(between / (1 + 16 * spread / 99), 9, 99 / (3 * spread))
    for each in (result, reloaded(result, tmp_path)):
        assert_close(ir.anova_lm(each).loc["C(k)", ["F", "PR(>F)"]], [result.fvalue, expected])


def test_hac_finds_the_long_run_variance():
    """That of an AR(1) series with coefficient 0.9 and unit shocks is 100."""
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=200_003))
    result = ir.ols("y ~ 1", {"y": y}).fit(cov_type="HAC")
    assert_close(len(y) * result.bse**2, [100], 0.1)
    assert result.df_resid_inference == int(0.6 * len(y) ** (2 / 3))


def test_intervals_for_new_observations_follow_the_spread(tmp_path):
    result = ir.ols("y ~ x", table(4_000)).fit(cov_type="HC3")
    new = pd.DataFrame({"x": [-1.5, 0, 1.5]})
    found = result.get_prediction(new).se_obs
    assert_close(found, np.exp(new.x / 2), 0.05)
    assert_close(reloaded(result, tmp_path).get_prediction(new).se_obs, found)
    assert_close(result.get_prediction(dd.from_pandas(new, npartitions=2)).se_obs.compute(), found)
    assert_close(result.get_prediction(new, weights=1).se_obs, [result.scale**0.5] * 3, 0.01)


@pytest.mark.parametrize(
    "fit",
    [
        lambda data, family: ir.glm("count ~ x", data, family=family).fit(),
        lambda data, family: ir.glm("count ~ x", data, family=family).fit(method="firth"),
        lambda data, family: ir.gam("count ~ s(x)", data, family=family).fit(),
        lambda data, family: ir.lasso("count ~ x + z", data, family=family).fit(lam=1),
    ],
)
def test_alpha_is_estimated_by_default(fit):
    assert 2.5 < fit(table(2_000), F.NegativeBinomial()).fit.family.alpha < 3.5


def test_gross_overdispersion_is_noted(tmp_path):
    rng, data = np.random.default_rng(0), table()
    data["hits"] = rng.binomial(20, rng.beta(2, 2, 400))
    data["fair"], data["sparse"] = rng.binomial(20, 0.5, 400), rng.poisson(0.02, 400)
    counts = ir.poisson("count ~ x", data)
    for result in (counts.fit(), ir.logit("hits + I(20 - hits) ~ x", data).fit()):
        assert "overdispersed" in str(reloaded(result, tmp_path))
    for result in (
        counts.fit(scale="X2"),
        counts.fit(cov_type="HC3"),
        ir.poisson("sparse ~ x", data).fit(),
        ir.logit("fair + I(20 - fair) ~ x", data).fit(),
        ir.logit("I(e > 0) ~ x", data.assign(w=5), weights="w").fit(),
    ):
        assert "overdispersed" not in str(result)


def test_firths_tests_agree_with_its_profile_intervals(tmp_path):
    result = ir.logit("I(x + e > 0) ~ x + z", table(30)).fit(method="firth")
    assert_close(result.conf_int(), result.conf_int(method="profile"))
    assert_close(result.tidy()["conf_low"], result.conf_int()[0])
    assert str(reloaded(result, tmp_path)) == str(result)
    for name in ("x", "z"):
        assert result.conf_int(result.pvalues[name]).loc[name].abs().min() < 1e-4


def test_the_wild_bootstrap_inverts_its_test():
    result = ir.ols("y ~ x", table(80)).fit(cluster="g")
    expected = result.wild_cluster_test("x = 0").conf_int()
    assert_close(result.bootstrap("wild").conf_int().loc["x"], expected)


def test_the_wild_test_with_many_clusters_and_crossed_effects():
    """With so many clusters it must agree with the t test, whose factor allows for the effects."""
    data = table(12_000).assign(h=np.random.default_rng(1).integers(0, 2_000, 12_000))
    result = ir.ols("e ~ x | g + h", data).fit(cluster="g")
    lower, upper = result.wild_cluster_test("x = 0").conf_int()
    assert_close(upper - lower, np.ptp(result.conf_int().loc["x"]), 0.03)
