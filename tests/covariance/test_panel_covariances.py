"""Driscoll and Kraay's covariance, panel HAC, and crossed clusters."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.panel import PANEL, employment
from tests.support import assert_close, reference

DATA, LAGS = employment(), {"maxlags": 2}
OPTIONS = {
    "DK": {"cov_type": "DK", "cov_kwds": LAGS},
    "HAC": {"cov_type": "HAC", "cov_kwds": LAGS},
    "crossed": {"cov_type": "cluster", "cluster": "sector:year"},
}


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("formula", reference("panels")["errors"])
def test_errors_are_fixests(formula, kind):
    result = ir.ols(formula, DATA, panel=PANEL).fit(**OPTIONS[kind])
    theirs = reference("panels")["errors"][formula][kind]
    assert_close(result.bse, np.ravel(theirs["se"]), 1e-7)
    assert_close(result.pvalues, np.ravel(theirs["p"]), 1e-6)


@pytest.mark.parametrize(
    "correction", [{}, {"use_correction": False}, {"use_correction": "cluster"}]
)
@pytest.mark.parametrize(
    ("kind", "given"), [("hac-panel", "groups"), ("hac-panel", "time"), ("hac-groupsum", "time")]
)
def test_statsmodels_names_give_its_numbers(kind, given, correction):
    data = DATA.sort_values(["firm", "year"]).assign(year=lambda d: d.groupby("firm").cumcount())
    options = LAGS | correction | {given: data["firm" if given == "groups" else "year"].to_numpy()}
    theirs = smf.ols("emp ~ wage + capital", data).fit(cov_type=kind, cov_kwds=options)
    assert_close(
        ir.ols("emp ~ wage + capital", data).fit(cov_type=kind, cov_kwds=options).bse, theirs.bse
    )
    shuffled = ir.ols("emp ~ wage + capital", data.sample(frac=1, random_state=1), panel=PANEL)
    assert_close(shuffled.fit(cov_type=kind, cov_kwds=LAGS | correction).bse, theirs.bse)


@pytest.mark.parametrize("make", [ir.ols, ir.poisson])
def test_the_limits_are_clusters(make):
    model = make("jobs ~ wage | sector", DATA.assign(jobs=DATA.emp.round()), panel=PANEL)
    plain = {"use_correction": False}

    def clustered(by):
        return model.fit(cov_type="cluster", cov_kwds=plain | {"groups": by}).bse

    assert_close(model.fit(cov_type="DK", cov_kwds=plain | {"maxlags": 0}).bse, clustered("year"))
    every = plain | {"maxlags": 8, "kernel": "uniform"}
    assert_close(model.fit(cov_type="HAC", cov_kwds=every).bse, clustered("firm"))
    assert str(model.fit(cov_type="HAC")) == str(model.fit(cluster="firm"))


def test_one_series_follows_its_time_and_its_gaps():
    data = DATA.assign(t=DATA.index + DATA.index // 7)
    result = ir.ols("emp ~ wage", data.sort_values("wage"), panel="t").fit(**OPTIONS["HAC"])
    x = ir.add_constant(data.wage.to_numpy())
    scores = x * result.resid.sort_index().to_numpy()[:, None] @ np.linalg.inv(x.T @ x)
    weights = np.maximum(1 - np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2)) / 3, 0)
    assert_close(result.cov_params(), scores.T @ weights @ scores)
    assert_close(
        result.get_robustcov_results("HAC").bse, ir.ols("emp ~ wage", data).fit(cov_type="HAC").bse
    )


def test_instruments_are_tested_under_the_same_covariance():
    result = ir.iv("emp ~ 1 | firm | wage ~ capital", DATA, panel=PANEL).fit(cov_type="DK")
    first = ir.ols("wage ~ capital | firm", DATA, panel=PANEL).fit(cov_type="DK")
    assert_close(result.weak_instruments().F, first.tvalues**2)


def test_crossed_clusters_on_any_source():
    data = DATA.assign(sector=DATA.sector.mask(DATA.index == 3), name="y" + DATA.year.astype(str))
    expected = ir.ols("emp ~ wage", data).fit(cluster=[data.sector * 10_000 + data.year, data.firm])
    for held in (data, partitioned(data, (1, 100))):
        result = ir.ols("emp ~ wage", held).fit(cluster=["sector:name", "firm"])
        assert_close(result.bse, expected.bse)
        assert result.n_dropped == 1 and "sector:name" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OPTIONS["HAC"], r"panel=\('firm', 'year'\)"),
        ({"cov_type": "DK"}, "needs the time"),
        ({"cov_type": "DK", "cov_kwds": {"time": "year", "maxlags": 9}}, "from 0 to 8"),
        ({"cov_type": "hac-panel", "cov_kwds": LAGS}, "needs the units"),
        ({"cov_type": "hac-panel", "cov_kwds": LAGS | {"time": "year"}}, "same unit and time"),
        ({"cluster": "sector:yaer"}, "Did you mean year"),
    ],
)
def test_what_would_be_wrong_is_refused(options, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.ols("emp ~ wage | firm", DATA).fit(**options)


def test_diagnose_gives_the_factor_by_which_clustering_matters():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(rng.permutation(1_200), 12)
    shocks = rng.normal(size=(2, 100, 12))
    for (x, y), persistent in ((shocks.cumsum(axis=2), True), (shocks, False)):
        data = {"y": y[firm, year], "x": x[firm, year], "firm": firm}
        result = ir.ols("y ~ x | firm", data).fit()
        factor = result.get_robustcov_results(cluster="firm").bse["x"] / result.bse["x"]
        assert (f"{factor:.2f} times" in " ".join(str(result.diagnose()).split())) == persistent
