"""`diagnose` gives a fault its right name, and names the column or the row behind it."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from benchmarks.diagnosis_rates import autoregressive


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def school(rng, n=300):
    age = rng.uniform(6, 16, n)
    weight, score = 4 * age + rng.normal(0, 5, n), 5 * age + rng.normal(0, 8, n)
    return pd.DataFrame({"age": age, "weight": weight, "score": score})


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("missing", [0, 20])
def test_a_confounder_is_named_in_place_of_the_curve_that_it_causes(rng, n, missing):
    d = school(rng, n).assign(noise=rng.normal(size=n), tags=[[1]] * n)
    d.loc[d.index[:missing], "age"] = np.nan
    (finding,) = ir.ols("score ~ weight", d).fit().diagnose()
    assert (finding.kind, finding.variables) == ("confounding", ("weight", "age"))
    quoted = float(finding.evidence.split(" and ")[1].split()[0])
    assert quoted == pytest.approx(ir.ols("score ~ weight + age", d).fit().params["weight"], 0.01)


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: ir.logit("I(score > 55) ~ weight", d).fit(),
        lambda d: ir.quantreg("score ~ weight", d).fit(),
        lambda d: ir.ols("score ~ weight | room", d).fit(cluster="room"),
        lambda d: ir.ols("score ~ weight", d, freq_weights=d.room % 3 + 1).fit(),
    ],
)
def test_confounders_of_other_fits(rng, fit):
    d = school(rng, 900).assign(room=np.arange(900) % 30)
    assert fit(d).diagnose()[0].variables == ("weight", "age")


def test_what_is_no_confounder(rng):
    x, other, e = rng.normal(size=(3, 2_000))
    y = 10 + x + other + e
    d = pd.DataFrame({"x": x, "y": y, "other": other, "log_y": np.log(y), "high": y > 10})
    d = d.assign(reported=y + rng.normal(0, 0.3, 2_000), grade=pd.qcut(y, 9), twin=x + e[::-1])
    assert not ir.ols("y ~ x", d).fit().diagnose()
    assert not ir.ols("y ~ x", d.sort_values("y").assign(number=range(2_000))).fit().diagnose()
    # An odds ratio grows when an independent predictor is added, and that is not confounding.
    chosen = pd.DataFrame({"x": x, "other": other, "y": rng.logistic(size=2_000) < x + 3 * other})
    assert not ir.logit("y ~ x", chosen).fit().diagnose()


@pytest.mark.parametrize("label", [int, "g{}".format])
def test_groups_that_do_not_overlap_still_reverse_a_sign(rng, label):
    group, within = np.arange(60) % 3, rng.uniform(size=60)
    y = 10 * group - within + rng.normal(0, 0.1, 60)
    d = pd.DataFrame({"x": 2 * group + within, "y": y, "group": map(label, group)})
    finding = ir.ols("y ~ x", d).fit().diagnose()[0]
    assert (finding.kind, finding.variables) == ("sign reversal", ("x", "group"))


def test_a_square_in_the_table_is_curvature(rng):
    x = rng.uniform(-1, 3, 500)
    d = pd.DataFrame({"x": x, "square": x**2, "y": x**2 + rng.normal(size=500)})
    assert ir.ols("y ~ x", d).fit().diagnose().kinds == ["curvature"]


def test_interactions_with_labels(rng):
    d = pd.DataFrame({"x": rng.normal(size=600), "e": rng.normal(size=600)})
    d["arm"], d["site"] = rng.choice(["a", "b"], 600), rng.choice(["p", "q", "r"], 600)
    d["y"] = np.where(d.arm == "a", d.x, -d.x) + d.e
    finding = ir.ols("y ~ x + arm", d).fit().diagnose()[0]
    assert (finding.kind, finding.variables) == ("interaction", ("x", "arm"))
    assert f"{np.polyfit(d.x[d.arm == 'b'], d.y[d.arm == 'b'], 1)[0]:.2f}"[:4] in finding.evidence
    d["y"] = 2.0 * ((d.arm == "a") & (d.site == "q")) + d.e
    assert set(ir.ols("y ~ arm + site", d).fit().diagnose()[0].variables) == {"arm", "site"}


@pytest.mark.parametrize("label", [int, "s{}".format])
@pytest.mark.parametrize("groups", [18, 3_000])
def test_clusters_are_found_in_any_order(rng, label, groups):
    day, subject = np.divmod(np.arange(10 * groups), groups)
    y = day + rng.normal(size=groups)[subject] + rng.normal(size=len(day))
    model = ir.ols("y ~ day", pd.DataFrame({"day": day, "subject": map(label, subject), "y": y}))
    (finding,) = model.fit().diagnose()
    assert (finding.kind, finding.variables) == ("clustering", ("subject",))
    factor = model.fit(cluster="subject").bse["day"] / model.fit().bse["day"]
    assert f"{factor:.2f} times" in finding.meaning


def test_clusters_in_the_index(rng):
    index = pd.MultiIndex.from_product([range(40), range(6)], names=["firm", "year"])
    d = pd.DataFrame(rng.normal(size=(240, 2)), index, ["x", "y"])
    assert not ir.ols("y ~ x", d).fit().diagnose()
    d["y"] += d.x**2 + 2 * rng.normal(size=40).repeat(6)
    found = {each.kind: each for each in ir.ols("y ~ x", d.assign(x=d.x.iloc[1:])).fit().diagnose()}
    assert found.keys() == {"curvature", "clustering"}
    assert found["clustering"].variables == ("firm",)


@pytest.mark.parametrize("make", [ir.ols, ir.rlm])
def test_several_faults_among_missing_rows(rng, make):
    d = school(rng, 900).assign(room=np.arange(900) % 30, x=rng.normal(size=900))
    d["score"] += 6 * d.x**2 + 8 * rng.normal(size=30)[d.room]
    d.loc[:9, "x"], d.loc[20:39, "age"] = np.nan, np.nan
    kinds = make("score ~ weight + x", d).fit().diagnose().kinds
    assert {"confounding", "curvature", "clustering"} <= set(kinds)


def test_small_clusters_in_a_large_table(rng):
    family = np.arange(100_000) // 3
    x = rng.normal(size=100_000)
    y = x + rng.normal(size=100_000)[family] + rng.normal(size=100_000)
    report = ir.ols("y ~ x", {"x": x, "y": y, "family": family}).fit().diagnose()
    assert [each.variables for each in report] == [("family",)]


def test_a_whole_number_with_a_smooth_effect_is_no_cluster(rng):
    x, age = rng.normal(size=1_000), rng.integers(20, 60, 1_000)
    d = pd.DataFrame({"x": x, "age": age, "y": x + age / 10 + rng.normal(size=1_000)})
    assert not ir.ols("y ~ x", d).fit().diagnose()


def test_autocorrelation_needs_rows_in_time(rng):
    x = rng.normal(size=1_000)
    d = pd.DataFrame({"x": x, "y": x + autoregressive(rng.normal(size=1_000), 0.25)})
    dated = d.set_axis(pd.date_range("2020", periods=1_000)).sample(frac=1, random_state=0)
    shuffled = d.assign(step=d.index).sample(frac=1, random_state=0)
    for model in (
        ir.ols("y ~ x", d.assign(week=d.index)),
        ir.ols("y ~ x", dated),
        ir.ols("y ~ x", shuffled, panel="step"),
    ):
        (finding,) = model.fit().diagnose()
        factor = model.fit(cov_type="HAC").bse["x"] / model.fit().bse["x"]
        assert finding.kind == "autocorrelation"
        assert f"{factor:.2f} times" in finding.meaning
    halves = d.assign(low=d.y < 0).sort_values(["low", "y"])
    roughly = d.iloc[np.argsort(d.y + rng.normal(0, 0.3, 1_000))]
    for stored in (d, halves, roughly):
        assert not ir.ols("y ~ x", stored).fit().diagnose()


def test_one_row_sets_the_slope():
    y = [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89]
    anscombe = pd.DataFrame({"x": [8] * 7 + [19] + [8] * 3, "y": y})
    (finding,) = ir.ols("y ~ x", anscombe).fit().diagnose()
    assert (finding.kind, "row 7" in finding.title) == ("influence", True)
    assert not ir.ols("y ~ x", anscombe.assign(x=1 * (anscombe.x > 8))).fit().diagnose()


def test_a_swapped_row_is_not_blamed_on_the_others(rng):
    height = rng.normal(170, 9, 200)
    d = pd.DataFrame({"height": height, "weight": height - 105 + rng.normal(0, 8, 200)})
    d.iloc[11] = d.iloc[11].to_numpy()[::-1]
    (finding,) = ir.ols("weight ~ height", d).fit().diagnose()
    assert "row 11" in finding.title
    assert "coefficient of height" in finding.meaning


def test_zeros_are_told_from_overdispersion(rng):
    x = rng.normal(size=1_000)
    mean = np.exp(1.5 + 0.3 * x)
    inflated = {"x": x, "y": rng.poisson(mean) * (rng.random(1_000) > 0.4)}
    spread = {"x": x, "y": rng.poisson(mean * rng.exponential(size=1_000))}
    for make in (ir.poisson, ir.negativebinomial):
        assert make("y ~ x", inflated).fit().diagnose().kinds[0] == "excess zeros"
    assert ir.poisson("y ~ x", spread).fit().diagnose().kinds == ["overdispersion"]
    assert not ir.negativebinomial("y ~ x", spread).fit().diagnose()


def test_overdispersion_is_not_hidden_by_its_own_long_tail():
    cases = [1] * 20 + [0] * 14 + [2] * 12 + [9, 8]
    herds = pd.DataFrame({"ill": cases, "well": 15 - np.array(cases)})
    assert "overdispersion" in ir.logit("ill + well ~ 1", herds).fit().diagnose().kinds
