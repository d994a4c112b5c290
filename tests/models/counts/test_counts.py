import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import inferreg as ir
from inferreg import families
from tests.support import assert_close, reference

R = reference("responses")
DATA = pd.DataFrame(R["data"])
FIRST = DATA.iloc[[0, 6, 19]]
TWO_PARTS = pytest.mark.parametrize("make", [ir.zeroinfl, ir.hurdle])


def test_negative_binomial_against_mass_and_glm():
    options = {"formula": "visits ~ g + x + z", "data": DATA, "weights": "w", "exposure": "t"}
    found = ir.negativebinomial(**options).fit()
    glm = ir.glm(**options, family=families.NegativeBinomial(alpha=None)).fit()
    assert_close(found.params, R["negative_binomial"]["params"], 1e-7)
    assert_close([found.llf, found.llnull], [R["negative_binomial"]["llf"], glm.llnull])
    assert_close(found.params, [*glm.params, glm.family.alpha])
    assert found.predict(FIRST.assign(t=0)).tolist() == [0, 0, 0]
    assert found.tidy(exponentiate=True).estimate.iloc[-1] == found.alpha


def test_alphas_interval_is_that_of_its_log():
    found = ir.negativebinomial("visits ~ x", DATA).fit()
    log = found.delta_method(lambda b: np.log(b["alpha"]))
    assert_close(found.conf_int().loc["alpha"], np.exp(log.conf_int()[0]), 1e-7)
    assert_close(found.tidy().iloc[:, -2:], found.conf_int())


def test_a_negative_binomial_is_diagnosed_as_its_glm():
    options = {"formula": "visits ~ z", "data": DATA.assign(z=np.exp(2 * DATA.x))}
    found = ir.negativebinomial(**options).fit(cluster="firm")
    glm = ir.glm(**options, family=families.NegativeBinomial(alpha=None)).fit(cluster="firm")
    assert "curvature" in found.diagnose().kinds
    assert found.diagnose().kinds == glm.diagnose().kinds
    ours, theirs = (ir.plots.residuals(each)[0, 0].collections[0] for each in (found, glm))
    assert_close(ours.get_offsets(), theirs.get_offsets())


def test_negative_binomial_against_statsmodels():
    import statsmodels.formula.api as smf

    for options in ({}, {"cov_type": "HC0"}):
        ours = ir.negativebinomial("visits ~ g + x", DATA).fit(**options)
        theirs = smf.negativebinomial("visits ~ g + x", DATA)
        theirs = theirs.fit(ours.params.to_numpy(), method="newton", disp=0, **options)
        assert_close([*ours.params, *ours.bse], [*theirs.params, *theirs.bse], 1e-7)


@TWO_PARTS
@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_against_pscl(make, family):
    options = {"family": family, "weights": "w", "exposure": "t"}
    found = make("catch ~ g + x", DATA, inflation="x + z", **options).fit()
    expected = R[f"{make.__name__} {family}"]
    assert_close(
        [*found.params[:7], found.alpha], [*expected["params"], expected["alpha"]], 0, 1e-6
    )
    assert_close(found.bse[:7], expected["bse"], 1e-5)
    assert_close(found.llf, expected["llf"])
    assert_close(found.predict(FIRST), expected["mean"], 1e-6)
    assert_close(found.predict(FIRST, which="prob", y_values=range(4)), expected["prob"], 1e-6)
    assert_close((found.resid_pearson / DATA.w**0.5)[FIRST.index], expected["pearson"], 1e-5)
    smaller = make("catch ~ g", DATA, inflation="z", **options).fit()
    gain = 2 * (expected["llf"] - expected["without_x"])
    assert_close(ir.anova_lm(found, typ=2).loc["x", ["df", "chi2"]], [2, gain], 1e-7)
    assert_close(found.compare_lr_test(smaller)[::2], [gain, 2], 1e-7)


@pytest.mark.parametrize("make", [ir.negativebinomial, ir.zeroinfl, ir.hurdle])
def test_chances_give_the_mean_and_have_standard_errors(make):
    options = {} if make is ir.negativebinomial else {"family": "negbin", "inflation": "z"}
    found = make("catch ~ x", DATA, **options).fit()
    chances = found.predict(FIRST, which="prob", y_values=range(400))
    assert_close(chances @ np.arange(400), found.predict(FIRST), 1e-7)
    assert found.predict(which="prob").shape == (300, DATA.catch.max() + 1)

    def zero(b):
        count = stats.nbinom.pmf(0, 1 / b["alpha"], 1 / (1 + b["alpha"] * np.exp(b["Intercept"])))
        if make is ir.zeroinfl:
            return 1 - (1 - count) / (1 + np.exp(b["inflate_Intercept"]))
        return count if make is ir.negativebinomial else 1 / (1 + np.exp(b["zero_Intercept"]))

    predicted = found.get_prediction({"x": [0], "z": [0]}, which="prob-zero")
    expected = found.delta_method(zero)
    assert_close(
        [predicted.predicted_mean, predicted.se_mean], [expected.effect, expected.sd], 1e-6
    )


@TWO_PARTS
def test_each_part_is_coded_as_if_alone(make, tmp_path):
    plain = make("catch ~ g * x", DATA, inflation="g + z").fit()
    for formula, inflation in (("catch ~ 0 + g / x", "z + g"), ("catch ~ g * x", "0 + g + z")):
        found = make(formula, DATA, inflation=inflation).fit()
        found.save(tmp_path / "fit")
        assert_close(ir.load(tmp_path / "fit").predict(DATA), plain.predict(), 1e-7)
        assert_close([found.llr, found.df_model], [plain.llr, plain.df_model])
        assert_close(found.get_margeff().margeff_se, plain.get_margeff().margeff_se, 1e-6)
    holed = make("catch ~ x", DATA.assign(z=DATA.z.mask(DATA.index < 4)), inflation="z").fit()
    assert holed.n_dropped == 4


def test_a_panel_gives_lags_to_either_part():
    data = DATA.assign(year=DATA.groupby("firm").cumcount(), last=DATA.groupby("firm").z.shift())
    model = ir.hurdle("catch ~ x", data, inflation="lag(z)", panel=("firm", "year"))
    plain = ir.hurdle("catch ~ x", data, inflation="last")
    assert_close(model.fit().bse, plain.fit().bse)


def test_arrays():
    found = ir.ZeroInflated(DATA.catch, ir.add_constant(DATA[["x", "z"]]), inflation=["z"]).fit()
    assert_close(found.bse, ir.zeroinfl("catch ~ x + z", DATA, inflation="z").fit().bse)


def test_models_whose_parts_are_not_nested():
    one, other = (
        ir.hurdle(f"catch ~ {a}", DATA, inflation=b).fit() for a, b in ("xz", ("z + g", "x"))
    )
    with pytest.raises(ir.FitError, match="not nested"):
        ir.anova_lm(one, other)
    with pytest.raises(ir.FitError, match="not nested"):
        ir.anova_lm(ir.zeroinfl("catch ~ x", DATA, inflation="1").fit(), one)


def test_against_poisson_the_boundary_halves_the_p_value():
    data = DATA[:25]
    for larger, smaller in (
        (ir.negativebinomial("visits ~ x", data), ir.poisson("visits ~ x", data)),
        (ir.hurdle("visits ~ x", data, family="negbin"), ir.hurdle("visits ~ x", data)),
    ):
        larger, smaller = larger.fit(), smaller.fit()
        gain = 2 * (larger.llf - smaller.llf)
        assert_close(larger.compare_lr_test(smaller), [gain, stats.chi2.sf(gain, 1) / 2, 1], 1e-7)


EVEN = DATA.assign(y=np.random.default_rng(0).binomial(6, 1 / (2 + np.exp(-DATA.x / 3))))
EVEN.loc[(EVEN.y == 0) & (EVEN.groupby(["g", "y"]).cumcount() > 0), "y"] = 1


@pytest.mark.parametrize(
    ("model", "held"),
    [
        (ir.negativebinomial("y ~ x", EVEN), 1),
        (ir.zeroinfl("y ~ x", EVEN, inflation="1"), 1),
        (ir.zeroinfl("y ~ x", EVEN, inflation="g", family="negbin"), 4),
    ],
)
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
def test_on_the_boundary_it_is_the_poisson_fit(model, held, options, tmp_path):
    found, poisson = model.fit(**options), ir.poisson("y ~ x", EVEN).fit(**options)
    assert found.alpha == 0 and "boundary" in str(found)
    assert_close(found.llf, poisson.llf)
    assert_close(found.bse, [*poisson.bse, *[np.nan] * held], 1e-7)
    assert_close(found.get_prediction().se_mean, poisson.get_prediction().se_mean, 1e-7)
    assert_close(
        found.get_margeff(variables="x").margeff_se, poisson.get_margeff().margeff_se, 1e-7
    )
    assert model.fit(cluster="firm").bse.isna().tolist() == [False] * 2 + [True] * held
    found.save(tmp_path / "fit")
    assert str(ir.load(tmp_path / "fit")) == str(found)


def test_one_group_without_excess_zeros():
    data = EVEN.assign(y=EVEN.y * ((EVEN.g == "b") | (EVEN.z < 0.5)))
    found = ir.zeroinfl("y ~ x", data, inflation="g").fit()
    assert found.bse.index[found.bse.isna()].tolist() == ["inflate_g[T.b]"]
    assert "boundary" in str(found)


def test_a_hurdle_whose_alpha_is_infinite():
    y = np.array([0] * 30 + [1] * 60 + [2] * 4 + [40, 90])
    found = ir.hurdle("y ~ 1", {"y": y}, family="negbin").fit()
    series = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[y > 0], p).sum(), bounds=(0, 1), options={"xatol": 1e-9}
    )
    assert_close(found.llf, stats.bernoulli.logpmf(y > 0, np.mean(y > 0)).sum() - series.fun, 1e-8)
    assert "logarithmic series" in str(found)
    assert_close(found.predict()[0], y.mean(), 1e-6)


@pytest.mark.parametrize(
    ("make", "where", "part", "name"),
    [
        (ir.zeroinfl, DATA.catch == 0, "count", "bad"),
        (ir.zeroinfl, DATA.catch == 0, "zero", "inflate_bad"),
        (ir.zeroinfl, DATA.catch > 0, "zero", "inflate_bad"),
        (ir.hurdle, DATA.catch == 1, "count", "bad"),
        (ir.hurdle, DATA.catch > 0, "zero", "zero_bad"),
    ],
)
@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_separation(make, where, part, name, family):
    data = DATA.assign(bad=where & (DATA.index < 50))
    terms = ("x + bad", "z") if part == "count" else ("x", "z + bad")
    with pytest.raises(ir.FitError, match=f"separation by '{name}':"):
        make(f"catch ~ {terms[0]}", data, inflation=terms[1], family=family).fit()


def test_separation_in_a_negative_binomial():
    data = DATA.assign(bad=(DATA.visits == 0) & (DATA.index < 50))
    with pytest.raises(ir.FitError, match="separation by 'bad'"):
        ir.negativebinomial("visits ~ x + bad", data).fit()


@TWO_PARTS
@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("I(catch + 1) ~ x", {}, "no zeros"),
        ("catch ~ x | z", {}, "inflation='z'"),
        ("cost ~ x", {}, "fractions"),
        ("I(catch - 1) ~ x", {}, "zero or more"),
        ("catch ~ x", {"inflation": "z + offset(t)"}, "only terms"),
        ("catch ~ x", {"inflation": "catch"}, "also a predictor"),
        ("catch ~ x", {"family": families.NegativeBinomial(alpha=2)}, "no fixed alpha"),
    ],
)
def test_refusals(make, formula, options, reason):
    with pytest.raises(ir.InferregError, match=reason):
        make(formula, DATA, **options).fit()


@TWO_PARTS
def test_diagnose_finds_that_a_poisson_count_varies_too_much(make):
    rng = np.random.default_rng(0)
    used, rate = rng.random(600) < 0.7, rng.gamma(1, 5, 600)
    data = {"even": rng.poisson(5, 600) * used, "wild": rng.poisson(rate) * used}
    assert not make("even ~ 1", data).fit().diagnose()
    assert make("wild ~ 1", data).fit().diagnose().kinds == ["overdispersion"]
    assert not make("wild ~ 1", data, family="negbin").fit().diagnose()
