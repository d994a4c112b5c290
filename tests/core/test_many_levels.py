"""Slopes within many levels: as accurate as on few, and never by way of the expanded design."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import inferreg as ir
from inferreg.core.absorption.system import EffectsSystem
from inferreg.core.separation import Search
from inferreg.data.block import Block
from tests.core.test_least_squares import exact_fit
from tests.support import assert_close


def grouped(n, levels, mean=0.0):
    """`x` is `centred` plus the mean, without rounding."""
    rng = np.random.default_rng(levels)
    centred, z = np.round(rng.normal(size=n) * 1024) / 1024, rng.normal(size=n)
    signal = 0.4 * centred + 0.3 * z
    columns = {
        "g": pd.Categorical(rng.permutation(n) % levels),
        "h": pd.Categorical(rng.integers(0, 9, n)),
        "w": rng.integers(1, 9, n) / 3,
        "y": signal + rng.normal(size=n),
        "amount": np.exp(signal + rng.normal(size=n) / 2),
        "binary": (rng.logistic(size=n) < signal) * 1,
        "choice": (np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "events": rng.negative_binomial(3, 3 / (3 + np.exp(signal + 1))),
    }
    return pd.DataFrame({"x": centred + mean, "centred": centred, "z": z, **columns})


def peak(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mean", [300, 1e8])
@pytest.mark.parametrize("terms", ["x * g + z", "g:x + z", "g * (x + z)", "g / x + h"])
def test_least_squares_against_exact_arithmetic(terms, mean):
    data = grouped(120, 9, mean)
    result = ir.wls(f"y ~ {terms}", data, weights="w").fit()
    params, errors = exact_fit(data.y, result.model.exog, data.w)[:2]
    assert_close(result.params, params, 1e-10)
    assert_close(result.bse, errors, 1e-12)


@pytest.mark.parametrize("mean", [1e3, 1e7])
@pytest.mark.parametrize(
    ("model", "response", "options"),
    [
        (ir.ols, "y", {}),
        (ir.logit, "binary", {}),
        (ir.probit, "binary", {}),
        (ir.glm, "amount", {"family": ir.families.Gaussian(ir.families.links.Log())}),
        (ir.mnlogit, "choice", {}),
        (ir.ordinal, "choice", {}),
        (ir.negativebinomial, "events", {}),
    ],
)
def test_slopes_do_not_depend_on_the_mean(model, response, options, mean):
    data = grouped(4_000, 40, mean)
    far, near = (
        model(f"{response} ~ z + g * {x}", data, **options).fit() for x in ("x", "centred")
    )
    slopes = [name.endswith(("x", "z")) for name in far.params.index]
    assert_close(far.bse[slopes], near.bse[slopes], 1e-6)
    assert_close(far.tvalues[slopes], near.tvalues[slopes], 0, 1e-6)


@pytest.mark.parametrize("mean", [0.1, 1e3, 1e8])
def test_a_level_with_one_value_has_no_slope(mean):
    data = grouped(30_000, 70, mean)
    data.loc[data.g.isin([5, 66]), "x"] = mean + 0.1
    with pytest.warns(ir.InferregWarning, match="aliased"):
        result = ir.ols("y ~ z + g * x", data).fit()
    assert result.aliased == ["g[T.5]:x", "g[T.66]:x"]
    assert_close(result.params["z"], ir.ols("y ~ z | g[x]", data).fit().params["z"], 1e-7)


@pytest.mark.parametrize("mean", [1e3, 1e8])
@pytest.mark.parametrize(("model", "response"), [(ir.ols, "y"), (ir.logit, "binary")])
def test_the_design_is_not_expanded(model, response, mean):
    data = grouped(30_000, 100, mean)
    model(f"{response} ~ z + g * x", data[:10_000]).fit()  # This imports what the fit needs.
    assert peak(lambda: model(f"{response} ~ z + g * x", data).fit().bse) < 8 * 30_000 * 200 / 4


def counted(monkeypatch, owner, name):
    """The arguments of each call of a method from now on."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or method(*given))
    return calls


def test_profiles_of_many_levels_share_one_factorisation(monkeypatch):
    data = grouped(1_500, 50)
    result = ir.poisson("events ~ z + g", data).fit()
    products = counted(monkeypatch, Block, "gram")
    limits = result.conf_int(method="profile")
    assert len(products) <= 2
    exog = pd.DataFrame(result.model.exog, columns=limits.index)
    for name in ("Intercept", "g[T.7]", "z"):
        for value in limits.loc[name]:
            held = ir.Poisson(data.events, exog.drop(columns=name), offset=value * exog[name]).fit()
            assert_close(held.deviance - result.deviance, stats.chi2.ppf(0.95, 1), 1e-7)


def test_the_wild_test_does_not_absorb_the_effects_for_every_draw(monkeypatch):
    rng = np.random.default_rng(0)
    data = grouped(12_000, 2_000).assign(firm=rng.integers(0, 1_500, 12_000))
    result = ir.ols("y ~ z | g + firm", data).fit(cluster="firm")
    solved = counted(monkeypatch, EffectsSystem, "solve")
    assert result.wild_cluster_test("z = 0.3", reps=2_999, seed=0).reps == 2_999
    assert 0 < sum(sums.shape[1] for _, sums, _ in solved) <= 500


def test_separation_among_many_terms_is_traced_without_wide_programmes(monkeypatch):
    rng = np.random.default_rng(30)
    x = (rng.random((3_000, 70)) < 0.05) * 4.0
    y = (rng.logistic(size=3_000) < 8 * x @ rng.normal(size=70)) * 1
    programmes = counted(monkeypatch, Search, "_best")
    with pytest.raises(ir.FitError, match="Quasi-complete separation"):
        ir.Logit(y, ir.add_constant(x)).fit()
    assert sum(32 < span.shape[1] <= 70 for _, _, span in programmes) == 0


def test_predictions_hold_few_rows_of_loadings():
    data = grouped(30_000, 300)
    result = ir.ols("y ~ z + g", data).fit()
    found = []
    assert peak(lambda: found.append(result.get_prediction(data).se_mean)) < 8 * 30_000 * 300 / 2
    assert_close(found[0][-5:], result.get_prediction(data[-5:]).se_mean)


@pytest.mark.parametrize("member", ["gram", "dot"])
def test_running_out_of_memory_is_a_refusal(monkeypatch, member):
    data = grouped(300, 9).assign(stratum=np.arange(300) // 10)
    result = ir.ols("y ~ z + g", data).fit()
    monkeypatch.setattr(Block, member, lambda *_: np.empty(2**55))
    jobs = {
        "gram": ir.clogit("binary ~ z | stratum", data).fit,
        "dot": lambda: result.predict(data),
    }
    with pytest.raises(ir.DataError, match=r"more memory than is available.*Use fewer"):
        jobs[member]()


@pytest.mark.parametrize(("model", "response"), [(ir.ols, "y"), (ir.poisson, "events")])
def test_robust_errors_of_slopes_do_not_depend_on_the_mean(model, response):
    data = grouped(2_000, 20, 1e6).assign(f=lambda d: 3 * d.w)
    far, near = (
        model(f"{response} ~ z + g * {x}", data, freq_weights="f").fit(cov_type="HC1").bse
        for x in ("x", "centred")
    )
    assert_close(far.iloc[20:], near.iloc[20:], 1e-7)
