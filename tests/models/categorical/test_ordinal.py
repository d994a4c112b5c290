import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.support import assert_close, reference

R = reference("responses")
DATA = pd.DataFrame(R["data"])
WORDS = ["poor", "fair", "good", "best"]
TEXT = DATA.assign(rating=np.array(WORDS)[DATA.rating])
FORMULA = "rating ~ g + x + z"


@pytest.fixture(scope="module")
def result():
    return ir.ordinal(FORMULA, DATA).fit()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
def test_against_clm(link):
    found = ir.ordinal(f"{FORMULA} + offset(t / 9)", DATA, link=link, weights="w").fit()
    for name, expected in R[link].items():
        assert_close(getattr(found, name), expected)


def test_cauchit_maximises_its_likelihood():
    found = ir.ordinal("rating ~ x", DATA, link="cauchit").fit()

    def llf(params):
        ends = np.array([-np.inf, *params[1:], np.inf])[[DATA.rating, DATA.rating + 1]]
        return np.log(np.diff(stats.cauchy.cdf(ends - params[0] * DATA.x.values), axis=0)).sum()

    assert_close(found.llf, llf(found.params.to_numpy()))
    assert np.abs(optimize.approx_fprime(found.params, llf)).max() < 1e-4


def test_follow_ups_against_r(result):
    expected, predicted = R["ordinal"], result.get_prediction(DATA.iloc[[0, 6, 19]])
    assert_close(predicted.predicted_mean, expected["prob"])
    assert_close(predicted.se_mean, expected["prob_se"])
    assert_close(predicted.conf_int()[..., 0], expected["prob_lower"])
    assert_close(result.conf_int(method="profile")[:4], expected["profile"], 1e-6)
    assert_close(ir.anova_lm(result, typ=3)["chi2"], expected["drop"])
    assert_close(result.test_parallel().statistic, expected["parallel"])
    assert result.test_parallel().df == 8
    assert_close(result.get_robustcov_results("HC0").bse, expected["HC0"], 1e-4)
    assert (result.classify() == result.predict().idxmax(axis=1)).all()


def test_unequal_slopes_are_found_under_any_covariance():
    spread = np.random.default_rng(0).logistic(size=len(DATA)) * np.exp(2 * DATA.z)
    model = ir.ordinal("rating ~ z", DATA.assign(rating=np.digitize(spread, [-2, 2])))
    assert model.fit().test_parallel().pvalue < 1e-3
    clustered = model.fit(cluster="firm")
    assert clustered.test_parallel().pvalue < 0.01 and clustered.test_parallel().df_denom <= 24
    with pytest.raises(ir.FitError, match="trusts the likelihood"):
        clustered.test_parallel("lr")


def test_two_classes_are_a_logit():
    ours, logit = (make("case ~ g + x", DATA).fit() for make in (ir.ordinal, ir.logit))
    assert_close(ours.params, [*logit.params[1:], -logit.params["Intercept"]])
    assert_close(ours.llr, logit.llr)
    with pytest.raises(ir.FitError, match="three classes"):
        ours.test_parallel()


@pytest.mark.parametrize(
    "data",
    [TEXT, TEXT.astype({"rating": "category"}), pl.from_pandas(TEXT), partitioned(TEXT, (100,))],
    ids=["text", "unordered", "polars", "dask"],
)
def test_text_needs_a_stated_order(data, result):
    with pytest.raises(ir.DataError, match="no stated order"):
        ir.ordinal(FORMULA, data)
    assert_close(
        ir.ordinal("C(rating, levels=WORDS) ~ g + x + z", data).fit().params, result.params
    )


def test_ordered_categories(result):
    data = TEXT.assign(rating=pd.Categorical(TEXT.rating, ["none", *WORDS], ordered=True))
    enum = pl.from_pandas(TEXT).cast({"rating": pl.Enum(WORDS)})
    for each in (data, enum, partitioned(data, (100,))):
        found = ir.ordinal(FORMULA, each).fit()
        assert list(found.thresholds.index) == ["poor/fair", "fair/good", "good/best"]
        assert_close(found.params, result.params)
    with pytest.raises(ir.DataError, match="no stated order"):
        ir.OrderedModel(TEXT.rating, DATA[["x"]])


def test_cut_points_stand_in_for_any_constant(result):
    assert_close(ir.ordinal(f"{FORMULA} - 1", DATA).fit().params, result.params)
    exog = result.model.exog
    for columns in (exog, exog[:, 1:], exog[:, 1:] + [0, 0, 1e7, 0]):
        found = ir.OrderedModel(DATA.rating.to_numpy(), columns).fit()
        assert_close(found.bse[:4], result.bse[:4], 1e-7)
        assert_close(found.predict(columns), result.predict(), 1e-7)
        assert_close([found.llr, found.test_parallel().statistic], [result.llr, 6.877434], 1e-6)
    dummies = pd.get_dummies(DATA.g, dtype=float)
    with pytest.warns(ir.InferregWarning, match="'c' is aliased"):
        found = ir.OrderedModel(DATA.rating, dummies).fit()
    assert_close(found.predict(dummies), ir.ordinal("rating ~ g", DATA).fit().predict())


def test_odds_ratios_leave_the_cut_points(result):
    ratios = result.tidy(exponentiate=True).estimate
    assert_close(ratios, [*np.exp(result.params[:4]), *result.thresholds])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    "column",
    [DATA.rating + DATA.z / 2, (DATA.rating == 3) & (DATA.index < 9), DATA.rating > 1],
    ids=["complete", "a few in the top class", "at one cut"],
)
def test_separation(column, link):
    with pytest.raises(ir.FitError, match="separation by 'bad':"):
        ir.ordinal("rating ~ x + bad + g", DATA.assign(bad=column * 1.0), link=link).fit()


def test_what_is_not_separation():
    middle = DATA.assign(rare=(DATA.rating == 1) & (DATA.index < 20))
    assert ir.ordinal("rating ~ x + rare", middle).fit().bse.max() < 2
    far = pd.concat([DATA, DATA[:1].assign(x=1e7, rating=3)])
    # The outlier moves the column's mean by 3e4 of its spread, and the information has that squared.
    assert_close(*(ir.ordinal("rating ~ x", d).fit().bse for d in (far, DATA)), 1e-5)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_diagnose_finds_slopes_that_differ(cov_type):
    rng = np.random.default_rng(0)
    x, noise = rng.integers(0, 2, 1000), rng.logistic(size=1000)
    data = {"x": x, "shifted": np.digitize(noise + x, [-1, 1])}
    data["spread"] = np.digitize(noise * (1 + 2 * x), [-1, 1])
    assert not ir.ordinal("shifted ~ x", data).fit(cov_type=cov_type).diagnose()
    assert ir.ordinal("spread ~ x", data).fit(cov_type=cov_type).diagnose().kinds == [
        "unequal slopes"
    ]


def test_a_covariance_in_the_place_of_the_start():
    with pytest.raises(ir.InferregError, match="cov_type='HC1'"):
        ir.ordinal(FORMULA, DATA).fit("HC1")
