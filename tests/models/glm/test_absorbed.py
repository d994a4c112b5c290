import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import inferreg as ir
from inferreg import families
from inferreg.core.absorption import system as effects_system
from tests.support import REFERENCE, assert_close, reference, table

R, LOG = reference("absorbed_glm"), families.links.Log()
pytestmark = pytest.mark.filterwarnings("ignore:.*aliased")

TRADE = {
    "gravity": (ir.poisson, "flow ~ log(dist_km) | Origin + Destination + Product + Year"),
    "yearly": (ir.poisson, "flow ~ log(dist_km) | Origin:Year + Destination:Product"),
    "trends": (ir.poisson, "flow ~ log(dist_km) | Origin + Destination[Year] + Product"),
    "logit": (ir.logit, "large ~ log(dist_km) | Origin:Product + Destination"),
    "probit": (ir.probit, "large ~ log(dist_km) | Origin:Product + Destination"),
    "linear": (ir.ols, "flow ~ log(dist_km) | Origin[Year] + Product"),
}


def trade():
    return pd.read_csv(REFERENCE / "trade.csv.gz")


@pytest.mark.parametrize("name", TRADE)
def test_against_fixest(name):
    (make, formula), expected = TRADE[name], R[name]
    options = {"information": "expected"} if name == "probit" else {}
    result = make(formula, trade()).fit(cov_type="HC0", **options)
    assert result.nobs == expected["nobs"] == len(trade()) - result.n_dropped
    assert_close(result.params, expected["params"], 1e-6)
    assert_close(result.bse, expected["HC0"], 1e-5)
    clustered = result.get_robustcov_results("cluster", groups="Origin")
    assert_close(clustered.bse, expected["origin"], 1e-5)


MODELS = {
    "poisson": (ir.poisson, "events", {"exposure": "z", "freq_weights": "f"}),
    "logit": (ir.logit, "binary", {}),
    "probit": (ir.probit, "binary", {"weights": "f"}),
    "trials": (ir.logit, "events + f", {}),
    "survey": (ir.logit, "binary", {"sampling_weights": "w"}),
    "gaussian": (ir.glm, "y", {"weights": "w"}),
    "gamma": (ir.glm, "positive", {"family": families.Gamma(LOG)}),
    "inverse": (ir.glm, "I(1 + positive)", {"family": families.Gamma()}),
    "alpha": (ir.glm, "I(events * f)", {"family": families.NegativeBinomial(alpha=None)}),
    "ols": (ir.ols, "y", {"weights": "w"}),
}


@pytest.mark.parametrize(
    ("effects", "dummies"),
    [
        ("firm + year", "C(firm) + C(year)"),
        ("g[year, z] + firm", "g * (I(year - 2005) + z) + C(firm)"),
    ],
)
@pytest.mark.parametrize("name", MODELS)
def test_equals_the_fit_with_dummies(name, effects, dummies):
    (make, response, options), data = MODELS[name], table(600)
    result = make(f"{response} ~ x + k | {effects}", data, **options).fit()
    expected = make(f"{response} ~ x + k + {dummies}", data, **options).fit()
    assert result.df_resid == expected.df_resid
    assert_close(result.params, expected.params[["x", "k"]], 1e-7)
    assert_close(result.resid, expected.resid, 1e-6, 1e-8)
    for column, value in result.glance().items():
        if column not in ("rsquared_within", "fvalue", "f_pvalue"):
            assert_close(value, expected.glance()[column], 1e-5)
    for kind in (result.cov_type, "HC1", "HC3"):
        ours, theirs = (each.get_robustcov_results(kind) for each in (result, expected))
        assert_close(ours.bse, theirs.bse[["x", "k"]], 1e-6)
        if kind != "survey":
            new = data[:20].assign(x=1.0)
            assert_close(ours.get_prediction(new).se_mean, theirs.get_prediction(new).se_mean, 1e-6)


def test_recovered_slopes_and_their_units(tmp_path):
    data = table(300)
    result = ir.poisson("events ~ x | firm[year] + g", data).fit()
    found = result.fixed_effects
    eta = data.firm.map(found["firm"]) + data.firm.map(found["firm[year]"]) * data.year
    assert_close(
        eta + data.g.map(found["g"]) + data.x * result.params["x"], result.fittedvalues, 0, 1e-9
    )
    seconds = ir.poisson("events ~ x | firm[I(year * 3e7)] + g", data).fit()
    assert_close(seconds.bse, result.bse)
    result.save(tmp_path / "fit")
    assert_close(ir.load(tmp_path / "fit").predict(data), result.predict())
    with pytest.raises(ir.FormulaError, match="numeric"):
        ir.ols("y ~ x | firm[g]", data)


@pytest.mark.parametrize("effects", ["unit[z]", "unit[z] + firm", "unit[k] + firm[z] + year"])
def test_the_rank_of_slopes_in_tiny_groups(effects):
    data = table(1500).assign(unit=np.random.default_rng(1).integers(0, 400, 1500))
    dummies = (
        effects.replace("unit", "C(unit)").replace("firm", "C(firm)").replace("year", "C(year)")
    )
    expected = ir.ols(f"y ~ x + {dummies.replace('[', '/').replace(']', '')}", data).fit()
    result = ir.ols(f"y ~ x | {effects}", data).fit()
    assert result.df_resid == expected.df_resid
    assert_close(result.bse["x"], expected.bse["x"], 1e-8)


def sparse_panel(seed, binary, n=170):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.integers(0, 30, n), "b": rng.integers(0, 25, n)})
    counts = rng.poisson(np.exp(rng.normal(size=30)[data.a] - 0.7))
    return data.assign(x=rng.normal(size=n), y=np.minimum(counts, 1) if binary else counts)


def separated(data, binary):
    """By linear programming: the rows that some combination of the dummies sends off."""
    dummies, n = pd.get_dummies(data[["a", "b"]].astype(str)).to_numpy(float), len(data)
    way = np.where(data.y == 0, -1.0, float(binary))
    found = linprog(
        np.append(np.zeros(dummies.shape[1]), -np.abs(way)),
        np.hstack([-way[:, None] * dummies, np.eye(n)]),
        np.zeros(n),
        np.hstack([dummies * (way == 0)[:, None], np.zeros((n, n))]),
        np.zeros(n),
        [(None, None)] * dummies.shape[1] + [(0, 1)] * n,
    )
    return found.x[-n:] > 0.5


@pytest.mark.parametrize("make", [ir.poisson, ir.logit, ir.probit])
def test_separated_rows_are_those_of_a_linear_programme(make):
    by_combinations = 0
    for seed in range(15):
        data = sparse_panel(seed, make is not ir.poisson, 110 if make is ir.poisson else 150)
        lost = separated(data, make is not ir.poisson)
        result = make("y ~ x | a + b", data).fit()
        assert result.resid.index.equals(data.index[~lost])
        assert result.n_dropped == result.n_separated == lost.sum()
        expected = make("y ~ x + C(a) + C(b)", data[~lost]).fit()
        assert result.df_resid == expected.df_resid
        assert_close(result.bse["x"], expected.bse["x"], 1e-6)
        by_combinations += "combinations" in " ".join(str(result).split())
    assert by_combinations


def test_dropped_groups_on_dask_and_in_prediction():
    data = sparse_panel(3, False, 110).assign(c=np.arange(110) % 9)
    data.loc[5, "c"] = np.nan
    result = ir.poisson("y ~ x | a + b", data).fit(cov_type="cluster", cluster="c")
    lazy = ir.poisson("y ~ x | a + b", dd.from_pandas(data, 2)).fit(cov_type="cluster", cluster="c")
    assert result.n_dropped == result.n_separated + 1 > 1
    assert str(lazy) == str(result)
    assert_close(lazy.resid.compute(), result.resid, 1e-7, 1e-9)
    with pytest.warns(ir.InferregWarning, match="not estimable"):
        assert result.predict(data.dropna()).dropna().index.equals(result.resid.index)


def test_a_term_that_separates_is_named():
    data = table(300)
    data["never"] = (data.events == 0) & (data.k < 4)
    with pytest.raises(ir.FitError, match="never"):
        ir.poisson("events ~ x + never | firm", data).fit()
    with pytest.raises(ir.FitError, match="perfectly"):
        ir.logit("I(x > 0) ~ x | firm", data).fit()


def test_amounts_have_standard_errors_that_ignore_their_unit():
    formula, data = TRADE["gravity"][1], trade()
    first, second = (
        ir.poisson(formula, data.assign(flow=data.flow * k)).fit() for k in (1e-7, np.pi * 1e6)
    )
    assert first.cov_type == "HC3"
    assert_close(first.bse, second.bse, 1e-8)
    whole = ir.poisson(formula, data.assign(flow=(data.flow * 1e9).round())).fit()
    assert_close(first.bse, whole.bse, 1e-6)


def test_iteration_gives_what_factorisation_does(monkeypatch):
    effects = "Origin:Year + Destination:Year + Origin:Destination"
    formula = f"flow ~ I(log(dist_km) * Product) | {effects}"
    direct = ir.poisson(formula, trade()).fit()
    monkeypatch.setattr(effects_system, "_DIRECT_CORE", -1)
    iterated = ir.poisson(formula, trade()).fit(cov_type="HC0")
    assert_close(iterated.params, direct.params, 1e-8)
    assert_close(iterated.bse, direct.get_robustcov_results("HC0").bse, 1e-7)


def test_short_groups_point_to_clogit():
    data = table(600).assign(unit=np.arange(600) // 4)
    assert "clogit" in str(ir.logit("binary ~ x | unit", data).fit())
    assert "incidental" not in str(ir.logit("binary ~ x | g", data).fit())
    assert "incidental" not in str(ir.poisson("events ~ x | unit", data).fit())


def test_clustered_intervals_for_predictions_cover():
    rng, unit, covered = np.random.default_rng(0), np.arange(2400) // 6, []
    for _ in range(3):
        x, effects = rng.normal(size=2400), rng.normal(size=400)[unit]
        noise = rng.normal(size=2400) * rng.uniform(0.5, 2, 400)[unit]
        data = pd.DataFrame({"x": x, "unit": unit, "y": x + effects + noise})
        lower, upper = (
            ir.ols("y ~ x | unit", data).fit(cluster="unit").get_prediction().conf_int().T
        )
        covered.append((lower < x + effects) & (x + effects < upper))
    assert 0.92 < np.mean(covered) < 0.98


def test_marginal_effects_allow_for_the_effects():
    data = table(2000)
    result = ir.logit("binary ~ x | firm + year", data).fit()
    expected = ir.logit("binary ~ x + C(firm) + C(year)", data).fit()
    for kind, tolerance in (("nonrobust", 1e-6), ("HC1", 0.02)):
        ours, theirs = (
            each.get_robustcov_results(kind).get_margeff(variables="x")
            for each in (result, expected)
        )
        assert_close(ours.margeff[0], theirs.margeff[0], 1e-7)
        assert_close(ours.margeff_se[0], theirs.margeff_se[0], tolerance)


@pytest.mark.parametrize("seed", [13, 18, 22])
def test_flows_of_very_unequal_size_add_up_in_every_level(seed):
    rng, (i, j, year) = np.random.default_rng(seed), np.indices((9, 9, 4)).reshape(3, -1)
    size, x = rng.normal(0, 2.5, (9, 4)), rng.normal(size=len(i))
    eta = size[i, year] + size[j, year] + rng.normal(0, 2, (9, 9))[i, j] + x / 2
    y = rng.poisson(0.3 * np.exp(eta) * rng.gamma(1, 1, len(i)))
    data = pd.DataFrame({"i": i, "j": j, "year": year, "x": x, "y": y})[i != j]
    residuals = ir.poisson("y ~ x | i:year + j:year + i:j", data).fit().resid
    for keys in (["i", "year"], ["j", "year"], ["i", "j"]):
        assert residuals.groupby([data[key] for key in keys]).sum().abs().max() < 1e-6
