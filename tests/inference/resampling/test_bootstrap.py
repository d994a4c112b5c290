from itertools import product

import numpy as np
import pytest
from scipy import stats

import inferreg as ir
from inferreg.inference.resampling import schemes
from inferreg.inference.resampling.draws import WILD_WEIGHTS, wild_weights
from tests.panel import panel
from tests.support import assert_close, table


@pytest.mark.parametrize("kind", WILD_WEIGHTS)
def test_moments_of_wild_weights(kind):
    draws = wild_weights(np.random.default_rng(0), kind, 999, 401)
    moments = [np.mean(draws**power) for power in (1, 2, 3)]
    assert_close(moments, [0, 1, kind == "mammen"], 0, 0.02)


@pytest.mark.parametrize(
    ("options", "covariance"),
    [
        ({"kind": "residual"}, {}),
        ({"kind": "wild"}, {"cov_type": "HC0"}),
        ({"kind": "pairs"}, {"cov_type": "HC1"}),
        ({"kind": "wild", "cluster": "many"}, {"cluster": "many"}),
        ({"kind": "pairs", "cluster": "many"}, {"cluster": "many"}),
    ],
)
@pytest.mark.parametrize("weights", [{}, {"weights": "w", "freq_weights": "f"}])
def test_errors_approach_the_matching_covariance(options, covariance, weights):
    data = table(900).assign(many=lambda d: d.index // 3)
    data["y"] += data.x * np.repeat(np.random.default_rng(0).normal(size=300), 3)
    model = ir.ols("y ~ x + g", data, **weights)
    found = model.fit().bootstrap(reps=4_000, **options)
    assert found.samples.shape == (4_000, 4)
    assert_close(found.bse, model.fit(**covariance).bse, 0.05)
    assert (abs(found.bias) < 0.1 * found.bse).all()


@pytest.mark.parametrize("width", [0, 60])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z | firm", "y ~ x + z | firm + b"])
def test_each_draw_is_the_fit_to_some_resample(formula, width, monkeypatch):
    monkeypatch.setattr(schemes, "_WIDEST_TABULATED", width)
    data = panel().assign(third=lambda d: d.firm % 3)
    fits = np.array(
        [
            ir.wls(formula, data, weights="w", freq_weights=np.take(counts, data.third))
            .fit()
            .params
            for counts in product(range(4), repeat=3)
            if sum(counts) == 3
        ]
    )
    draws = ir.wls(formula, data, weights="w").fit(cluster="third").bootstrap(reps=60).draws
    gaps = np.abs(draws[:, None] - fits).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-10
    assert len(set(gaps.argmin(axis=1))) > 6


def test_intervals_against_scipy():
    y = np.random.default_rng(1).lognormal(size=40)
    found = ir.OLS(y, np.ones(40)).fit().bootstrap(reps=60_000)
    for method in ("percentile", "bca"):
        theirs = stats.bootstrap([y], np.mean, n_resamples=60_000, method=method, random_state=0)
        assert_close(found.conf_int(method=method)[0], tuple(theirs.confidence_interval), 0.01)
    assert found.conf_int(method="bca")[0, 1] > 1.02 * found.conf_int()[0, 1]


def test_seeds():
    result = ir.ols("y ~ x", panel()).fit()
    for kind in ("pairs", "residual", "wild"):
        first = result.bootstrap(kind, 20).samples
        assert first.equals(result.bootstrap(kind, 20).samples)
        assert not first.equals(result.bootstrap(kind, 20, seed=1).samples)


def test_rare_level_costs_only_its_own_draws():
    data = panel().assign(rare=lambda d: d.index == 3)
    with pytest.warns(ir.InferregWarning, match="had no estimate"):
        found = ir.ols("y ~ x + rare", data).fit().bootstrap(reps=1_000)
    lost = found.samples.isna().mean()
    assert lost["x"] == lost["Intercept"] == 0
    assert_close(lost["rare[T.True]"], np.exp(-1), 0.15)


def test_other_models_are_refitted():
    result = ir.poisson("events ~ x", table(400)).fit(cov_type="HC0")
    assert_close(result.bootstrap(reps=300).bse, result.bse, 0.15)
    with pytest.raises(ir.InferregError, match="least squares"):
        result.bootstrap("wild")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "pair"}, "kind must be"),
        ({"reps": 0}, "reps must be"),
        ({"kind": "residual", "cluster": "firm"}, "independent"),
        ({"cluster": ["firm", "year"]}, "one way"),
        ({"kind": "wild", "weights": "web"}, "webb"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.ols("y ~ x", panel()).fit().bootstrap(**options)


def by_refitting(data, rest, null):
    """The p-value from a full fit for every pattern of signs."""

    def statistic(y):
        result = ir.wls(f"y ~ x + {rest}", data.assign(y=y), weights="w").fit(cluster="year")
        return abs(result.params["x"] - null) / result.bse["x"]

    held = ir.wls(f"y ~ {rest}", data, weights="w", offset=null * data.x).fit()
    draws = [
        statistic(held.fittedvalues + held.resid * np.take((1, *signs), data.year - 2011))
        for signs in product([1, -1], repeat=5)
    ]
    return np.mean(np.array(draws) > statistic(data.y) - 1e-9)


@pytest.mark.parametrize(
    ("rest", "tabulated"), [("z", 9), ("z | year", 9), ("z | firm + year", 9), ("z | worker", 0)]
)
def test_wild_cluster_test_against_refits(rest, tabulated, monkeypatch):
    monkeypatch.setattr("inferreg.core.absorption.effects._MOST_TABULATED", tabulated)
    data = panel()
    result = ir.wls(f"y ~ x + {rest}", data, weights="w").fit(cluster="year")
    test = result.wild_cluster_test("x = 0.4")
    assert test.reps == 64
    assert_close(test.statistic, result.t_test("x = 0.4").tvalue[0])
    assert test.pvalue == by_refitting(data, rest, 0.4)
    lower = test.conf_int(0.2)[0]
    assert by_refitting(data, rest, lower - 1e-6) <= 0.2 < by_refitting(data, rest, lower + 1e-6)


def test_wild_interval_holds_the_values_not_rejected():
    result = ir.ols("y ~ x + z", panel()).fit()
    limits = result.wild_cluster_test("x + z", "worker", reps=999).conf_int()
    for limit, outwards in zip(limits, (-1e-6, 1e-6), strict=True):
        inside, outside = (
            result.wild_cluster_test(([0, 1, 1], limit + step), "worker", reps=999).pvalue
            for step in (-outwards, outwards)
        )
        assert outside <= 0.05 < inside


def test_wild_cluster_test_with_very_few_clusters():
    result = ir.ols("y ~ x + z", panel()).fit()
    assert np.isinf(result.wild_cluster_test("x", "b", weights="rademacher").conf_int()).all()
    assert np.isfinite(result.wild_cluster_test("x", "b").conf_int()).all()
    with pytest.raises(ir.InferregError, match="one restriction"):
        result.wild_cluster_test("x, z", "firm")
    with pytest.raises(ir.InferregError, match="needs the clusters"):
        result.wild_cluster_test("x")
    with pytest.raises(ir.FitError, match="no clustered variance"):
        ir.ols("y ~ b", panel()).fit().wild_cluster_test("b[T.b2]", "b")
