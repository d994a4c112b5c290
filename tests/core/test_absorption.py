import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

import inferreg as ir
from inferreg.core.absorption import system as effects_system
from tests.panel import panel
from tests.support import assert_close, reference, table

R = reference("absorbed")
SLOPES = ["x", "z"]
pytestmark = pytest.mark.filterwarnings("ignore:.*C.*aliased")


def with_dummies(effects, data, terms="x + z", **options):
    data = data.assign(cell=data.firm * 10_000 + data.year)
    dummies = " + ".join(f"C({f.strip()})" for f in effects.replace("firm:year", "cell").split("+"))
    return ir.ols(f"y ~ {dummies} + {terms}", data, **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", R["plain"])
def test_against_fixest(effects, weights):
    expected = R["weighted" if weights else "plain"][effects]
    model = ir.ols(f"y ~ x + z | {effects.replace('^', ':')}", panel(), weights=weights)
    result = model.fit()
    assert_close(result.params, expected["params"], 1e-8)
    assert_close(result.bse, expected["iid"], 1e-8)
    assert_close([result.rsquared_within], expected["within"], 1e-8)
    assert [result.n_singletons] == expected["singletons"]
    assert_close(result.HC1_se, expected["HC1"], 1e-8)
    for name, cluster in {"firm": "firm", "worker": "worker", "two_way": ["firm", "year"]}.items():
        assert_close(model.fit(cov_type="cluster", cluster=cluster).bse, expected[name], 1e-8)
    assert_close(model.fit(cov_type="cluster", cluster="firm").pvalues, expected["p_firm"], 1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "effects", ["firm", "worker + firm", "firm:year + a", "firm + year + worker + market"]
)
def test_equals_the_fit_with_dummies(effects, weights):
    data = panel().assign(market=lambda d: d.firm > 8)
    ours = ir.ols(f"y ~ x + z | {effects}", data, weights=weights).fit()
    theirs = with_dummies(effects, data, weights=weights).fit()
    for name in ("params", "bse", "pvalues", "HC0_se", "HC3_se"):
        assert_close(getattr(ours, name), getattr(theirs, name)[SLOPES])
    for name in ("nobs", "df_resid", "df_model", "rsquared", "rsquared_adj", "llf", "aic", "press"):
        assert_close(getattr(ours, name), getattr(theirs, name))
    assert_close(ours.resid, theirs.resid, atol=1e-11)
    assert_close(ours.fvalue, theirs.f_test("x, z").statistic)
    assert_close(ours.get_prediction().summary_frame(), theirs.get_prediction().summary_frame())


def test_recovered_effects():
    data = panel()
    result = ir.ols("y ~ x + z | firm + year", data).fit()
    firms, years = result.fixed_effects["firm"], result.fixed_effects["year"]
    dummies = ir.ols("y ~ 0 + C(firm) + C(year) + x + z", data).fit().params
    assert_close(firms, dummies[:12])
    assert_close(years, [0, *dummies[12:17]])
    cells = ir.ols("y ~ 1 | a:b", data).fit().fixed_effects["a:b"]
    pd.testing.assert_series_equal(cells, data.groupby(["a", "b"]).y.mean(), check_names=False)


def test_prediction_across_disconnected_groups():
    data = panel()
    result = ir.ols("y ~ x | worker + firm", data).fit()
    new = pd.DataFrame({"x": 1.0, "worker": [1, 1, 101], "firm": [7, 12, 12]})
    with pytest.warns(ir.InferregWarning, match="not estimable"):
        predicted = result.predict(new)
    effects = result.fixed_effects
    expected = effects["worker"][new.worker].to_numpy() + effects["firm"][new.firm].to_numpy()
    assert_close(predicted, np.where([1, 0, 1], expected + result.params["x"], np.nan))
    with pytest.raises(ir.DataError, match="did not see"):
        result.predict(new.assign(firm=77))
    with pytest.raises(ir.DataError, match="combination"):
        ir.ols("y ~ x | worker:firm", data).fit().predict(new)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize("plus", [0, 1])
def test_explained_column_is_aliased_at_any_scale(unit, origin, plus):
    data = panel()
    data["fixed"] = origin + unit * (np.sin(data.firm) + np.sqrt(data.year) + plus * data.x)
    with pytest.warns(ir.InferregWarning, match="'fixed' is aliased.*absorbed effects"):
        result = ir.ols("y ~ x + fixed + z | firm + year", data).fit()
    expected = ir.ols("y ~ x + z | firm + year", data).fit()
    assert result.aliased == ["fixed"]
    assert_close(result.bse[SLOPES], expected.bse)
    assert_close(result.predict(data), expected.fittedvalues, atol=1e-11)


def test_column_with_little_variation_within_is_kept():
    data = table()
    plain = ir.ols("y ~ x | firm + year", data).fit()
    tiny = ir.ols("y ~ x | firm + year", data.assign(x=data.x + 2.0**26 * data.firm)).fit()
    assert_close([tiny.params, tiny.bse], [plain.params, plain.bse], 1e-7)


def test_singletons_are_removed_in_turn():
    chain = pd.DataFrame({"worker": [900, 901, 901, 902, 902], "firm": [50, 50, 51, 51, 12]})
    data = panel()
    longer = pd.concat([data, chain.assign(x=1.0, y=np.arange(5.0))], ignore_index=True)
    first, second = (ir.ols("y ~ x | worker + firm", d).fit(cluster="firm") for d in (data, longer))
    assert second.n_singletons == first.n_singletons + 5
    assert second.n_groups == first.n_groups
    assert_close(second.bse, first.bse)


def labour_market(shape, firms=1_500, seed=0):
    """Workers seen twice. Movers link firms in a chain, in a band, or at random."""
    rng = np.random.default_rng(seed)
    home = np.tile(np.arange(firms), 6)
    steps = {
        "chain": 1,
        "band": rng.integers(1, 9, len(home)),
        "random": rng.integers(0, firms, len(home)),
    }
    data = pd.DataFrame(
        {
            "worker": np.tile(np.arange(len(home)), 2),
            "firm": np.append(
                home,
                np.minimum(home + steps[shape], firms - 1) if shape != "random" else steps[shape],
            ),
            "year": rng.integers(0, 5, 2 * len(home)),
        }
    )
    data["x"] = data.firm / 100 + rng.normal(size=len(data))
    return data.assign(y=data.x + np.sqrt(data.firm) + rng.normal(size=len(data)))


@pytest.mark.parametrize("effects", [["worker", "firm"], ["worker", "firm", "year"]])
@pytest.mark.parametrize("shape", ["chain", "band", "random"])
def test_large_panels_against_a_sparse_factorisation(shape, effects):
    data = labour_market(shape)
    dummies = [
        sparse.eye_array(data[f].max() + 1, format="csr")[data[f].to_numpy()] for f in effects
    ]
    design = sparse.hstack([dummies[0], *(d[:, 1:] for d in dummies[1:]), data[["x"]].to_numpy()])
    solution = splu((design.T @ design).tocsc(), "NATURAL", 0.0).solve(design.T @ data.y)
    result = ir.ols(f"y ~ x | {' + '.join(effects)}", data).fit()
    assert result.df_resid == len(data) - design.shape[1]
    assert_close(result.params["x"], solution[-1], 1e-9)
    assert_close(result.fittedvalues, design @ solution, 0, 1e-7)


def test_aliasing_survives_iteration():
    data = labour_market("random").assign(fixed=lambda d: np.sin(d.firm) * 1e6 + d.worker + d.x)
    with pytest.warns(ir.InferregWarning, match="aliased"):
        assert ir.ols("y ~ x + fixed | worker + firm", data).fit().aliased == ["fixed"]


@pytest.mark.parametrize("fill", [-1, 99])
@pytest.mark.parametrize("effects", ["age + year + cohort", "pair + exports + imports"])
def test_rank_without_a_factorisation(effects, fill, monkeypatch):
    i, j, year = np.indices((13, 13, 11)).reshape(3, -1)
    x, y = np.random.default_rng(0).normal(size=(2, len(i)))
    data = {"x": x, "y": y, "year": year, "age": i + j, "cohort": year - i - j}
    data |= {"pair": 13 * i + j, "exports": 11 * i + year, "imports": 11 * j + year}
    direct = ir.ols(f"y ~ x | {effects}", data).fit()
    assert (
        direct.df_absorbed
        == {"a": 25 + 11 + 35 - 3, "p": 169 + 2 * 143 - 13 - 13 - 11 + 1}[effects[0]]
    )
    monkeypatch.setattr(effects_system, "_DIRECT_CORE", 25)
    monkeypatch.setattr(effects_system, "_FILL_PER_ENTRY", fill)
    iterated = ir.ols(f"y ~ x | {effects}", data).fit()
    assert not iterated.fit.projection.known.system.direct
    assert_close([iterated.params, iterated.bse], [direct.params, direct.bse])


def test_categorical_terms_and_offsets():
    data, terms = table(), "x + C(k) + offset(z)"
    ours = ir.ols(f"y ~ 0 + {terms} | firm", data).fit(cov_type="HC2")
    theirs = with_dummies("firm", data, terms).fit(cov_type="HC2")
    assert len(ours.params) == 12
    assert_close(ours.bse, theirs.bse[ours.params.index])
    assert_close(ours.predict(data), theirs.fittedvalues)


def test_refusals():
    data = panel()
    with pytest.raises(ir.FitError, match="no degrees of freedom"):
        ir.ols("y ~ 1 | row", data.assign(row=data.index)).fit()
    with pytest.raises(ir.FitError, match="constant"):
        ir.ols("y ~ x | firm", data.assign(y=0.1)).fit()
    explained = ir.ols("y ~ x | firm", data.assign(y=np.sin(data.firm))).fit()
    assert np.isnan(explained.pvalues["x"])
    assert "exact" in str(explained)


@pytest.mark.parametrize("ordered", [False, True])
def test_more_levels_than_a_block_has_rows(ordered):
    data, rng = table(150_000), np.random.default_rng(7)
    data["person"] = rng.integers(0, 110_000, len(data))
    data = data.sort_values("person") if ordered else data
    columns = ["y", "x", "z", "w"]
    within = data[columns] - data.groupby("person")[columns].transform("mean")
    ours = ir.ols("y ~ x + z + w | person", data).fit()
    theirs = ir.ols("y ~ 0 + x + z + w", within).fit()
    assert_close(ours.params, theirs.params)
    assert ours.n_singletons == (data.person.value_counts() == 1).sum()
    assert ours.df_absorbed == data.person.nunique()
