"""`fit(cluster=)` keeps the usual numbers where they are calibrated, and only there."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import inferreg as ir
from tests.support import assert_close


def states(clusters=50, size=10, seed=0):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(clusters * size), size)
    data = pd.DataFrame(rng.normal(size=(len(g), 12)), columns=["y", *"xzabcdefhij"])
    late = t >= size // 2
    return data.assign(
        g=g, t=t, half=g % 2, three=1 * (g < 3), D=late * (g < 3) * 1.0, one=late * (g == 9) * 1.0
    )


def each_way(formula, data):
    model = ir.ols(formula, data)
    return [
        model.fit(cov_type=kind, cluster="g").tidy().set_index("term")
        for kind in (None, "cluster", "CR2")
    ]


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + half", "y ~ x + z | g + t"])
def test_enough_clusters_keep_the_usual_numbers(formula):
    model = ir.ols(formula, states())
    assert str(model.fit(cluster="g")) == str(model.fit(cov_type="cluster", cluster="g"))


@pytest.mark.parametrize(
    ("formula", "rare"),
    [("y ~ x + three", "three"), ("y ~ x + D | g + t", "D"), ("y ~ x + D + C(g) + C(t)", "D")],
)
def test_only_the_coefficient_that_needs_it_takes_cr2(formula, rare):
    default, usual, reduced = each_way(formula, states())
    assert_close(default.loc["x"], usual.loc["x"])
    assert_close(default.loc[rare], reduced.loc[rare], 1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + one | g + t", "y ~ x + one + C(g) + C(t)"])
def test_one_treated_cluster_has_no_standard_error(formula):
    model = ir.ols(formula, states())
    result = model.fit(cluster="g")
    assert np.isnan(result.bse["one"])
    assert result.bse["x"] > 0
    assert "No standard error exists" in str(result)
    with pytest.raises(ir.FitError, match="no standard error"):
        result.f_test("x, one")
    for kind in ("cluster", "CR2"):
        with pytest.warns(ir.InferregWarning, match="Too few clusters bear on 'one' for"):
            assert model.fit(cov_type=kind, cluster="g").bse["one"] > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["cluster", "CR2"])
def test_dummies_for_the_clusters_cause_no_warning(kind):
    assert ir.ols("y ~ x + C(g)", states()).fit(cov_type=kind, cluster="g").bse["x"] > 0


def test_many_restrictions_take_hotellings_test():
    """For the means of equal clusters it is exact: the T² test of the clusters' own means."""
    data = states(20, 6)
    test = ir.ols("y ~ 0 + C(t)", data).fit(cluster="g").f_test(np.eye(6))
    table = data.y.to_numpy().reshape(20, 6)
    squared = 20 * table.mean(axis=0) @ np.linalg.solve(np.cov(table.T), table.mean(axis=0))
    assert_close(test.pvalue, stats.f.sf(squared * 14 / (6 * 19), 6, 14))


@pytest.mark.parametrize(("treated", "moves"), [(3, True), (6, False)])
def test_dummies_and_absorbed_effects_choose_alike(treated, moves):
    """With 3 of 12 treated the usual test has a size of 10%, and with 6 of 5%."""
    data = states(12, 11).assign(D=lambda d: (d.g < treated) * (d.t > 4) * 1.0)
    for formula in ("y ~ D | g + t", "y ~ D + C(g) + C(t)"):
        default, usual, reduced = each_way(formula, data)
        assert_close(default.loc["D"], (reduced if moves else usual).loc["D"], 1e-7)


def test_few_clusters_move_only_a_column_that_differs_between_them():
    data = states(5, 50).assign(x=lambda d: d.x + d.g - 2)
    default, usual, reduced = each_way("y ~ x + z", data)
    assert_close(default.loc["z"], usual.loc["z"])
    assert_close(default.loc["x"].iloc[1], reduced.loc["x"].iloc[1])


def test_three_treated_are_seen_among_hundreds_of_dummies():
    result = ir.ols("y ~ D + C(g) + C(t)", states(300, 40)).fit(cluster="g")
    assert result.df_resid_inference["D"] < 3


def test_a_joint_test_does_not_depend_on_how_the_columns_are_written(tmp_path):
    data = states(14, 30).query("t < 2 * g + 4").assign(x=lambda d: d.x + d.g / 4)
    first = ir.ols("y ~ x + z + a + b", data).fit(cluster="g")
    first.save(tmp_path / "fit.inferreg")
    second = ir.ols("y ~ b + I(x + 9) + I(a - z) + z", data.sample(frac=1, random_state=0))
    loaded = ir.load(tmp_path / "fit.inferreg").f_test(np.eye(5)[1:])
    assert_close([loaded.pvalue, second.fit(cluster="g").f_pvalue], first.f_pvalue, 1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + three", "y ~ x + D + one | g + t"])
def test_dask_agrees(formula):
    data = states()
    lazy = ir.ols(formula, dd.from_pandas(data, npartitions=3)).fit(cluster="g")
    assert_close(lazy.conf_int(), ir.ols(formula, data).fit(cluster="g").conf_int(), 1e-7)


def test_large_data_with_absorbed_effects():
    """The effects are not among the columns, so the correction is approximate."""
    data = states(50, 600).assign(t=lambda d: d.t // 6)
    result = ir.ols("y ~ x + D + one | g + t", data).fit(cluster="g")
    exact = ir.ols("y ~ x + D + one | g + t", data).fit(cov_type="CR2", cluster="g")
    assert np.isnan(result.bse["one"])
    assert_close(result.bse["D"], exact.bse["D"], 0.03)
    assert 2 < result.df_resid_inference["D"] < 3


def test_a_rare_level_among_thousands_of_clusters():
    data = states(3_000, 12)
    default, usual, reduced = each_way("y ~ x + three", data)
    assert_close(default.loc["x"], usual.loc["x"])
    assert_close(default.loc["three"], reduced.loc["three"], 1e-6)


def test_a_loaded_result_answers_as_it_did(tmp_path):
    data, path = states(), tmp_path / "fit.inferreg"
    result = ir.ols("y ~ x + half + three", data).fit(cluster="g")
    exact = result.get_robustcov_results("CR2", groups="g")
    result.save(path)
    loaded = ir.load(path)
    assert str(loaded) == str(result)
    assert_close(loaded.f_test("x, three").pvalue, result.f_test("x, three").pvalue, 1e-8)
    assert_close(loaded.t_test("x = three").pvalue, exact.t_test("x = three").pvalue, 1e-8)
    assert_close(*(each.get_prediction(data).conf_int() for each in (loaded, result)))


def test_a_wide_loaded_result_refuses_only_what_needs_the_rows(tmp_path):
    sizes = []
    for size in (10, 40):
        result = ir.ols("y ~ x + z + a + b + c + d + e + f + h + i + j + three", states(size=size))
        result = result.fit(cluster="g")
        result.save(path := tmp_path / "fit.inferreg")
        sizes.append(path.stat().st_size)
    loaded = ir.load(path)
    assert sizes[1] < 1.05 * sizes[0]
    assert_close(loaded.pvalues, result.pvalues)
    assert_close(loaded.f_test("x, z").pvalue, result.f_test("x, z").pvalue)
    with pytest.raises(ir.InferregError, match="need the rows"):
        loaded.f_test("x, three")


@pytest.mark.parametrize(
    ("options", "n", "clusters", "levels"),
    [
        ({"cov_type": "CR2", "cluster": "g"}, 8_000, 4_000, 100),
        ({"cluster": ["g", "h"]}, 100_000, 500, 400),
    ],
)
def test_memory_with_many_dummies(options, n, clusters, levels):
    """A square for each cluster in the first, or the dummies in the second, would take 320 MB."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({name: rng.permutation(n) % clusters for name in "gh"})
    model = ir.ols("y ~ C(k)", data.assign(k=np.arange(n) % levels, y=rng.normal(size=n)))
    tracemalloc.start()
    try:
        model.fit(**options).summary()
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_two_way_clusters_with_many_dummies():
    """The clusters' sums of dummies stay sparse. Given as a matrix, they are dense."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(0, [120, 400, 400], (20_000, 3)), columns=["k", "g", "h"])
    data["x"], data["y"] = rng.normal(size=(2, len(data)))
    model, ways = ir.ols("y ~ x + C(k)", data), data[["g", "h"]]
    dense = ir.OLS(data.y.to_numpy(), np.asarray(model.exog)).fit(cov_type="cluster", cluster=ways)
    assert_close(model.fit(cov_type="cluster", cluster=ways).bse, dense.bse, 1e-8)


@pytest.mark.parametrize("treated", [3, 40])
def test_a_long_panel_absorbed_is_judged_as_its_dummies_are(treated):
    rng = np.random.default_rng(treated)
    state, year = np.divmod(np.arange(80 * 40), 40)
    data = {"state": state, "year": year, "y": rng.normal(size=len(state))}
    data["law"] = (state < treated) * (year >= 20) * 1.0
    absorbed = ir.ols("y ~ law | state + year", data).fit(cluster="state").t_test("law = 0")
    dummies = ir.ols("y ~ law + C(state) + C(year)", data).fit(cluster="state").t_test("law = 0")
    assert np.ravel(absorbed.df_denom) == pytest.approx(np.ravel(dummies.df_denom))
    assert (np.ravel(absorbed.df_denom)[0] == 79) == (treated == 40)


@pytest.mark.parametrize(
    ("units", "periods", "treated", "moves"),
    [(20, 2, 5, True), (20, 2, 6, False), (100, 4, 11, True), (100, 4, 13, False)],
)
def test_the_usual_test_is_kept_up_to_its_level(units, periods, treated, moves):
    """Its size is that of a comparison of two means, whose variances are χ²."""
    rng, others = np.random.default_rng(0), units - treated
    variance = sum(rng.chisquare(m - 1, 100_000) / m**2 for m in (treated, others))
    variance *= units / (units - 1) / (1 / treated + 1 / others)
    size = 2 * stats.norm.sf(stats.t.isf(0.025, units - 1) * variance**0.5).mean()
    data = states(units, periods).assign(D=lambda d: (d.g < treated) * (d.t >= periods / 2) * 1.0)
    df = ir.ols("y ~ D | g + t", data).fit(cluster="g").t_test("D").df_denom
    assert (size > 0.075) == moves == (np.ravel(df)[0] < units - 1)


@pytest.mark.filterwarnings("ignore:Too few clusters")
@pytest.mark.parametrize("kind", [None, "cluster"])
def test_a_test_has_only_the_notes_that_concern_it(kind, tmp_path):
    result = ir.ols("y ~ x + z + three", states()).fit(cov_type=kind, cluster="g")
    result.save(tmp_path / "fit.inferreg")
    for each in (result, ir.load(tmp_path / "fit.inferreg")):
        for test in (each.t_test, each.f_test):
            for names in ("x", "x, z", "three", "x, three"):
                said = " ".join(test(names).notes).lower()
                assert "clustered by" in said
                assert ("few clusters" in said) == ("three" in names)


@pytest.mark.parametrize("extra", ["", " + C(g)", " | g"])
def test_a_named_method_finds_a_rare_level_in_a_wide_fit(extra):
    data = states(50, 200)
    data["level"] = np.random.default_rng(1).integers(0, 60, len(data))
    formula = f"y ~ x + C(level){extra}"
    assert "Too few" not in str(ir.ols(formula, data).fit(cov_type="cluster", cluster="g"))
    data.loc[:2, "level"] = 60
    with pytest.warns(ir.InferregWarning, match=r"bear on 'C\(level\)\[T.60\]' for"):
        ir.ols(formula, data).fit(cov_type="cluster", cluster="g")


def test_a_wide_fit_examines_the_clusters_that_matter():
    """There is no room for all of them, and the dummies give each a large leverage."""
    rng = np.random.default_rng(0)
    data = states(100, 60).assign(level=rng.integers(0, 220, 6_000))
    data = pd.concat([data] * 4).assign(y=rng.normal(size=24_000), D=lambda d: d.three * d.x)
    dummies, absorbed = (
        ir.ols(formula, data).fit(cluster="g").t_test("D")
        for formula in ("y ~ C(level) + z + D", "y ~ z + D | level")
    )
    assert_close(dummies.sd, absorbed.sd, 0.02)
    assert_close(dummies.df_denom, absorbed.df_denom, 0.05)
