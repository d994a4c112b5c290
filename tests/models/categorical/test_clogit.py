import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.support import assert_close, reference

R = reference("responses")
DATA = pd.DataFrame(R["data"])
FORMULA = "case ~ g + x + z | set"


@pytest.fixture(scope="module")
def result():
    return ir.clogit(FORMULA, DATA).fit()


def test_against_survival():
    found = ir.clogit("case ~ g + x + z + offset(t / 9) | set", DATA).fit()
    robust = ir.clogit("first ~ x + z | set", DATA).fit(cov_type="HC0")
    for ours, theirs in ((found, R["clogit"]), (robust, R["clogit_robust"])):
        for name, expected in theirs.items():
            assert_close(getattr(ours, name), expected)


@pytest.mark.parametrize("cells", [[[9000, 3000], [4000, 4000]], [[3, 2000], [9, 1500]]])
def test_one_large_stratum_is_fishers_noncentral_hypergeometric(cells):
    data = pd.DataFrame({"y": [1, 0, 1, 0], "x": [1, 1, 0, 0], "f": np.ravel(cells), "s": 0})
    found = ir.clogit("y ~ x | s", data, freq_weights="f").fit()
    (a, b), (c, d) = cells
    k = np.arange(max(0, a - d), min(a + b, a + c) + 1)
    logs = stats.hypergeom.logpmf(k, a + b + c + d, a + b, a + c) + k * found.params["x"]
    chances = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    assert_close(chances @ k, a, 1e-8)
    assert_close(found.bse["x"] ** -2, chances @ (k - a) ** 2, 1e-7)


def test_strata_without_information_are_counted(result):
    idle = DATA.groupby("set").case.transform("nunique") == 1
    assert (result.n_strata_dropped, result.nobs) == (DATA.set[idle].nunique(), (~idle).sum())
    assert f"10 strata ({idle.sum()} rows) dropped" in str(result)
    assert_close(result.fittedvalues.groupby(DATA.set).sum(), DATA[~idle].groupby("set").case.sum())


def test_spellings(result, tmp_path):
    halves = DATA.assign(a=DATA.set // 7, b=DATA.set % 7)
    exog = pd.get_dummies(DATA[["g"]], drop_first=True, dtype=float).join(DATA[["x", "z"]])
    result.save(tmp_path / "fit")
    for other in (
        ir.clogit("case ~ g + x + z | a:b", halves.sample(frac=1, random_state=0)).fit(),
        ir.clogit(FORMULA, pl.from_pandas(DATA.assign(z=DATA.z + 1e5 * DATA.set))).fit(),
        ir.ConditionalLogit(DATA.case, exog, groups=DATA.set).fit(),
        ir.load(tmp_path / "fit"),
    ):
        assert_close([*other.params, *other.bse], [*result.params, *result.bse], 1e-7)
    assert str(other) == str(result)
    assert_close(other.predict(DATA.drop(columns="set")), exog @ result.params.to_numpy())


def test_weights_repeat_strata_and_frequencies_rows():
    data = DATA.assign(w=1 + DATA.set % 2)
    twice = pd.concat([data, data[data.w == 2].assign(set=lambda d: -d.set)])
    assert_close(
        ir.clogit(FORMULA, data, weights="w").fit().bse, ir.clogit(FORMULA, twice).fit().bse
    )
    assert_close(
        ir.clogit(FORMULA, data, sampling_weights="w").fit().bse,
        ir.clogit(FORMULA, data, weights="w").fit(cov_type="HC1").bse,
    )
    assert_close(
        ir.clogit(FORMULA, data, weights=data.w * 1000.1).fit().bse,
        ir.clogit(FORMULA, data, sampling_weights="w").fit().bse,
    )
    folded = ir.clogit(FORMULA, DATA, freq_weights="t").fit(cluster="set")
    repeated = ir.clogit(FORMULA, DATA.loc[DATA.index.repeat(DATA.t)]).fit(cluster="set")
    assert_close(folded.bse, repeated.bse)
    assert_close(folded.bootstrap(reps=20).bse, repeated.bootstrap(reps=20).bse, 1e-7)


def test_probabilities_of_new_rows():
    found = ir.clogit("first ~ x + z | set", DATA).fit()
    new = found.probabilities(DATA.assign(set=DATA.set + 100), "set")
    assert_close(new[found.fittedvalues.index], found.fittedvalues)


def test_likelihood_ratios(result):
    smaller = ir.clogit("case ~ x + z | set", DATA).fit()
    assert_close(result.compare_lr_test(smaller)[0], ir.anova_lm(result, typ=2).chi2["g"])
    for limit in result.conf_int(method="profile").loc["x"]:
        held = ir.clogit("case ~ g + z | set", DATA, offset=limit * DATA.x).fit()
        assert_close(2 * (result.llf - held.llf), stats.chi2.isf(0.05, 1), 1e-6)


def test_a_column_that_is_constant_within_strata_is_aliased(result):
    with pytest.warns(ir.InferregWarning, match="'age' is aliased"):
        found = ir.clogit("case ~ g + x + z + age | set", DATA.assign(age=DATA.set / 7)).fit()
    assert_close(found.params, [*result.params, np.nan])


@pytest.mark.parametrize(
    "column", [DATA.case + DATA.set + DATA.z / 2, DATA.case * (DATA.index < 30)]
)
def test_separation(column):
    with pytest.raises(ir.FitError, match="separation by 'bad':"):
        ir.clogit("case ~ x + bad | set", DATA.assign(bad=column)).fit()


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda r: ir.clogit("case ~ x", DATA), "after a bar"),
        (lambda r: ir.clogit("case ~ x | set[z]", DATA), "after a bar"),
        (lambda r: ir.clogit("rating ~ x | set", DATA), "0 or 1"),
        (lambda r: ir.clogit(FORMULA, DATA, weights="w").fit(), "same within each stratum"),
        (lambda r: ir.clogit(FORMULA, partitioned(DATA, (100,))), "Dask"),
        (lambda r: r.model.fit(cluster="firm"), "whole strata"),
        (lambda r: r.get_margeff(), "no means or marginal effects"),
        (lambda r: r.means("g"), "no means or marginal effects"),
        (lambda r: ir.cross_validate({"": r.model}), "no loss for a row"),
    ],
)
def test_refusals(result, ask, reason):
    with pytest.raises(ir.InferregError, match=reason):
        ask(result)


def test_a_matching_variable_is_said_to_be_constant_within_strata():
    with pytest.warns(ir.InferregWarning, match="constant within every stratum"):
        found = ir.clogit("case ~ x + age | set", DATA.assign(age=DATA.set % 7)).fit()
    assert "constant within every stratum" in str(found)


def test_relative_log_odds_are_not_scored_as_probabilities():
    with pytest.raises(ir.InferregError, match="relative log odds"):
        ir.cross_validate(ir.clogit(FORMULA, DATA), 3, groups="set", loss="brier")
