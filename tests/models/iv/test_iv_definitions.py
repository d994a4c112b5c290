"""Estimators and tests by instruments, against their textbook matrices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.support import assert_close

FORMULA = "y ~ x | d ~ z1 + z2 + z3"
COVARIANCES = [{}, {"cov_type": "HC3"}, {"cov_type": "cluster", "cluster": "firm"}]


def sample(n=300, strength=0.5, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 6)), columns=["x", "z1", "z2", "z3", "u", "v"])
    d = strength * (data.z1 + data.z2 / 2) + data.x / 2 + data.u + data.v
    e = strength * (data.z3 - data.z2) + data.u / 2 + rng.normal(size=n)
    y = 1 + d - data.x + data.u * (1 + data.z1.abs())
    groups = {"firm": rng.integers(0, 40, n), "g": rng.integers(0, 10, n)}
    return data.assign(d=d, e=e, y=y, w=rng.uniform(0.5, 2, n), **groups)


def matrices(data):
    x, z = (ir.add_constant(data[c].to_numpy()) for c in (["x", "d"], ["x", "z1", "z2", "z3"]))
    return data.y.to_numpy(), x, z


def left(columns, given):
    return columns - given @ np.linalg.lstsq(given, columns)[0]


def test_liml_is_the_k_class_at_the_least_eigenvalue():
    y, x, z = matrices(data := sample())
    about_all, about_own = (left(data[["y", "d"]].to_numpy(), each) for each in (z, x[:, :2]))
    kappa = linalg.eigh(about_own.T @ about_own, about_all.T @ about_all)[0][0]
    bread = np.linalg.inv((x - kappa * left(x, z)).T @ x)
    params = bread @ (x - kappa * left(x, z)).T @ y
    result, residuals = ir.iv(FORMULA, data).fit("liml"), y - x @ params
    assert_close([result.kappa, *result.params], [kappa, *params])
    assert_close(result.cov_params(), bread * (residuals @ residuals) / 297, 1e-8)
    scores = (x - left(x, z)) * residuals[:, None] @ bread
    assert_close(result.get_robustcov_results("HC0").cov_params(), scores.T @ scores, 1e-8)


@pytest.mark.parametrize("clustered", [False, True])
def test_gmm_weights_the_moments_by_their_inverse_covariance(clustered):
    y, x, z = matrices(data := sample())
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm", "use_correction": False}}
    model, options = ir.iv(FORMULA, data), options if clustered else {}

    def meat(params):
        moments = pd.DataFrame(z * (y - x @ params)[:, None])
        moments = moments.groupby(data.firm).sum() if clustered else moments
        return (moments.T @ moments).to_numpy()

    weight = np.linalg.inv(meat(model.fit().params))
    solver = np.linalg.solve(x.T @ z @ weight @ z.T @ x, x.T @ z @ weight)
    params, result = solver @ z.T @ y, model.fit("gmm", **options)
    assert_close(result.params, params)
    assert_close(result.cov_params(), solver @ meat(params) @ solver.T, 1e-8)
    moments = z.T @ (y - x @ params)
    for each in (result, model.fit(**options or {"cov_type": "HC1"})):
        assert_close(each.overid_test().statistic, moments @ weight @ moments)
    assert_close(model.fit("gmm", cov_type="nonrobust").params, model.fit().params)


@pytest.mark.parametrize("method", ["2sls", "liml", "gmm"])
@pytest.mark.parametrize("kind", ["HC0", "HC2", "CR2"])
def test_absorbed_effects_are_dummies(method, kind):
    options = {"cov_type": kind} | ({"cluster": "firm"} if kind == "CR2" else {})
    absorbed, dummies = (
        ir.iv(f"y ~ x {g} | d ~ z1 + z2 + z3", sample(), weights="w").fit(method, **options)
        for g in ("| g", "+ C(g)")
    )
    assert_close(absorbed.params, dummies.params[["x", "d"]], 1e-8)
    assert_close(absorbed.conf_int(method="ar"), dummies.conf_int(method="ar"), 1e-7)
    if method != "gmm":
        assert_close(absorbed.bse, dummies.bse[["x", "d"]], 1e-8)
        assert_close(absorbed.predict(sample(seed=1)), dummies.predict(sample(seed=1)), 1e-7)


@pytest.mark.parametrize(
    "options",
    [
        *COVARIANCES,
        {"cov_type": "CR2", "cluster": "firm"},
        {"cluster": "g"},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}},
        {"strata": "g"},
    ],
)
def test_anderson_rubin_is_a_regression_on_the_instruments(options):
    result = ir.iv(FORMULA, data := sample(strength=0.3)).fit(**options)

    def direct(value):
        reduced = ir.ols("r ~ x + z1 + z2 + z3", data.assign(r=data.y - value * data.d))
        return reduced.fit(**options).f_test("z1, z2, z3")

    for value in (0, 0.8, -50):
        ours, theirs = result.anderson_rubin(value), direct(value)
        assert_close([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], 1e-8)
    for limit in result.conf_int(0.1, method="ar").loc["d"]:
        assert_close(direct(limit).pvalue, 0.1, 1e-7)


def test_the_anderson_rubin_set_has_every_shape():
    shapes = set()
    invalid = sample(strength=1).assign(y=lambda d: d.y + d.z3)
    samples = [invalid, *(sample(100, 0.15 * (seed % 4), seed) for seed in range(16))]
    for seed, data in enumerate(samples):
        result = ir.iv(FORMULA, data).fit(**COVARIANCES[seed % 2])
        intervals = result.anderson_rubin_set()["d"]
        for value in np.tan(np.linspace(-1.57, 1.57, 60)):
            inside = any(lower <= value <= upper for lower, upper in intervals)
            assert inside == (result.anderson_rubin(value).pvalue >= 0.05)
        shapes.add((len(intervals), bool(np.isinf(intervals).any())))
        assert ("inf" in str(result)) == np.isinf(intervals).any()
    assert shapes >= {(0, False), (1, False), (1, True), (2, True)}


@pytest.mark.parametrize("options", COVARIANCES[:2])
def test_with_two_endogenous_columns_the_other_takes_its_best_value(options):
    result = ir.iv("y ~ x | d + e ~ z1 + z2 + z3", sample()).fit(**options)
    for limit in result.conf_int(method="ar").loc["d"]:
        best = optimize.minimize_scalar(
            lambda e, d=limit: result.anderson_rubin({"e": e, "d": d}).statistic, (-1, 1)
        )
        assert_close(3 * best.fun / 2, stats.f.isf(0.05, 2, 295), 1e-6)


def test_measures_of_strength():
    data = sample()
    found = ir.iv(FORMULA, data).fit(cov_type="HC1").weak_instruments().loc["d"]
    first = ir.ols("d ~ x + z1 + z2 + z3", data).fit(cov_type="HC1")
    _, x, z = matrices(data)
    squares = left(z[:, 2:], x[:, :2]).T @ left(z[:, 2:], x[:, :2])
    slopes, covariance = first.params[2:], first.cov_params().to_numpy()[2:, 2:]
    assert_close(found.effective_F, slopes @ squares @ slopes / np.trace(covariance @ squares))
    assert_close(found.partial_rsquared, 1 - first.ssr / ir.ols("d ~ x", data).fit().ssr)

    found = ir.iv("y ~ x | d + e ~ z1 + z2 + z3", data).fit().weak_instruments().loc["d"]
    rest = ir.iv("d ~ x | e ~ z1 + z2 + z3", data).fit().resid
    test = ir.ols("r ~ x + z1 + z2 + z3", data.assign(r=rest)).fit().f_test("z1, z2, z3")
    assert_close(found.conditional_F, test.statistic * 3 / 2)


def test_weak_instruments_are_announced():
    weak, strong = (ir.iv(FORMULA, sample(strength=each)).fit() for each in (0.2, 2))
    assert "Anderson–Rubin 95%" in str(weak) and "Anderson" not in str(strong)
    assert (weak.diagnose().kinds, strong.diagnose().kinds) == (["weak instruments"], [])
    with pytest.warns(ir.InferregWarning, match="method='ar'"):
        weak.conf_int()
    assert_close(strong.conf_int(), strong.conf_int(method="wald"))
    assert "First-stage F" in ir.summary_col([weak, strong]).as_text()


def test_a_first_stage_is_a_linear_result(tmp_path):
    data = sample().assign(y=lambda d: d.y.mask(d.index < 9), h=lambda d: d.e > 0)
    result = ir.iv("y ~ x | g | d + h ~ z1 * x + bs(z2, df=3) + z3", data, offset="v").fit()
    for name, response in (("d", "d"), ("h[T.True]", "I(1 * h)")):
        ours = result.first_stage[name]
        theirs = ir.ols(f"{response} ~ z1 * x + bs(z2, df=3) + z3 | g", data[9:]).fit()
        assert_close(ours.tvalues[theirs.params.index], theirs.tvalues, 1e-8)
        assert_close(
            ours.get_margeff().summary_frame().sort_index(),
            theirs.get_margeff().summary_frame().sort_index(),
            1e-6,
        )
        ours.save(tmp_path / "first")
        new = data.loc[9:, ["x", "z1", "z2", "z3", "g"]]
        assert_close(ir.load(tmp_path / "first").predict(new), theirs.predict(new), 1e-8)


@pytest.mark.parametrize("method", ["liml", "gmm"])
def test_every_source_and_copy_gives_the_same_summary(method, tmp_path):
    data = sample(strength=0.3).assign(z2=lambda d: d.z2.mask(d.index == 7))
    data = data.assign(firm=data.firm.mask(data.index == 8), zg=np.digitize(data.z3, [-1, 0, 1]))
    formula, options = "y ~ x | g | d ~ z1 + center(z2) + C(zg)", COVARIANCES[2]
    result = ir.iv(formula, data).fit(method, **options)
    on_dask = ir.iv(formula, partitioned(data, (1, 100))).fit(method, **options)
    result.save(tmp_path / "result")
    assert result.n_dropped == 2
    for other in (on_dask, ir.load(tmp_path / "result"), pickle.loads(pickle.dumps(result))):
        assert str(other) == str(result)
        assert_close(other.conf_int(method="ar"), result.conf_int(method="ar"), 1e-7)
    assert_close(on_dask.first_stage["d"].bse, result.first_stage["d"].bse)


def test_arrays_give_what_the_formula_does():
    data = sample().assign(z1=lambda d: d.z1.mask(d.index == 3) + 1e6)
    ours, theirs = ir.IV(*matrices(data)).fit("liml"), ir.iv(FORMULA, data).fit("liml")
    assert_close(ours.cov_params(), theirs.cov_params(), 1e-7)
    assert_close(ours.first_stage["x2"].params, theirs.first_stage["d"].params, 1e-7)
    assert_close(ours.conf_int(method="ar"), theirs.conf_int(method="ar"), 1e-7)


def test_redundant_columns_and_instruments_change_nothing():
    data = sample().assign(twin=lambda d: 2 * d.d - d.x)
    with pytest.warns(ir.InferregWarning, match="'twin' is aliased"):
        ours = ir.iv("y ~ x | d + twin ~ x + z1 + z2 + z3 + I(z1 - z2)", data).fit("liml")
    theirs = ir.iv(FORMULA, data).fit("liml")
    assert_close(ours.bse, [*theirs.bse, np.nan], 1e-8)
    pd.testing.assert_frame_equal(ours.weak_instruments(), theirs.weak_instruments())


def test_a_constant_among_the_endogenous_columns():
    data = sample().assign(t=lambda d: d.d > 0, s=lambda d: d.z1 > 0)
    ours, theirs = (ir.iv(f"y ~ {c} + x | t ~ s", data).fit() for c in "01")
    assert_close(ours.predict(), theirs.predict(), 1e-8)


@pytest.mark.parametrize("method", ["2sls", "liml", "gmm"])
def test_the_bootstrap_repeats_the_first_stage(method):
    result = ir.iv(FORMULA, sample(strength=1)).fit(method, cov_type="HC1")
    assert_close(result.bootstrap(reps=150).bse, result.bse, 0.2)
    with pytest.raises(ir.InferregError, match="kind='pairs'"):
        result.bootstrap("wild")


def test_a_perfect_first_stage_is_least_squares():
    data = sample().assign(copy=lambda d: 3 * d.d)
    result = ir.iv("y ~ x | d ~ copy", data).fit(cov_type="HC1")
    assert_close(result.bse, ir.ols("y ~ x + d", data).fit(cov_type="HC1").bse)
    assert result.first_stage_f == np.inf and "weak" not in str(result)


def test_more_instruments_than_clusters():
    model = ir.iv(FORMULA, sample(strength=0.1).assign(half=lambda d: d.firm % 2))
    result = model.fit(cov_type="cluster", cluster="half")
    assert np.isnan(result.weak_instruments().F["d"]) and "Hansen" not in str(result)
    for call in (result.anderson_rubin, lambda: model.fit("gmm", cluster="half")):
        with pytest.raises(ir.FitError, match="too few clusters"):
            call()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + d | x + z1 + z2",
        "y ~ x + d | . - d + z1 + z2",
        "y ~ x | d | z1 + z2",
        "y ~ x + [d ~ z1 + z2]",
        "y ~ x + (d ~ z1 + z2)",
        "y ~ x | 0 | (d ~ z1 + z2) | firm",
        "y x (d = z1 z2)",
    ],
)
def test_other_packages_spellings_are_translated(formula):
    with pytest.raises(ir.FormulaError) as refusal:
        ir.iv(formula, sample())
    assert "iv('y ~ x | d ~ z1 + z2', data)" in str(refusal.value)


def test_effects_after_the_instruments_are_moved():
    with pytest.raises(ir.FormulaError) as refusal:
        ir.iv("y ~ x | d ~ z1 + z2 | firm", sample())
    assert "iv('y ~ x | firm | d ~ z1 + z2', data)" in str(refusal.value)


def test_ivregs_spelling_is_noticed_in_ols():
    data = sample().assign(h=lambda d: d.g % 3)
    with pytest.warns(ir.InferregWarning, match=r"iv\('y ~ h \| d ~ g', data\)"):
        ir.ols("y ~ h + d | h + g", data).fit()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d + e ~ z1", "Too few instruments"),
        ("y ~ x | d ~ x", "Too few instruments"),
        ("y ~ x | g | d ~ I(2 * g)", "Too few instruments.*add nothing"),
        ("y ~ x | d ~ useless", "do not identify 'd'"),
        ("y ~ x | g | I(2 * g) ~ z1", "explain .* fully"),
        ("y ~ x + d | d ~ z1", "both endogenous and exogenous"),
        ("y ~ x | d ~ d + z1", "both endogenous and an instrument"),
        ("y ~ x | d ~ y", "response"),
        ("y ~ x + d", "names no instruments"),
    ],
)
def test_models_that_are_not_identified(formula, message):
    data = sample()
    data["useless"] = ir.ols("z1 ~ x + d", data).fit().resid
    with pytest.raises(ir.InferregError, match=message):
        ir.iv(formula, data).fit()


def test_a_function_of_an_endogenous_column_is_not_silently_exogenous():
    with pytest.warns(ir.InferregWarning, match="made from d"):
        ir.iv("y ~ x + I(d**2) | d ~ z1", sample())


def test_an_exact_fit_keeps_its_first_stage():
    data = sample()
    exact = ir.iv(FORMULA, data.assign(y=1 + data.x + 2 * data.d)).fit("liml")
    assert_close(exact.params, [1, 1, 2])
    assert_close(exact.weak_instruments(), ir.iv(FORMULA, data).fit().weak_instruments())
    assert "The fit is exact" in str(exact)


def test_tables_take_the_anderson_rubin_interval():
    result = ir.iv(FORMULA, sample()).fit()
    upper = result.conf_int(method="ar").loc["d", 1]
    assert f"{upper:.3f}]" in ir.summary_col([result], below="ci", method="ar").as_text()
