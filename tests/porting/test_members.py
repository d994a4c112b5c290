"""The members and keywords that statsmodels scripts use, against R and against arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import inferreg as ir
from tests.contract.case import all_cases, table
from tests.support import assert_close, reference

R = reference("score_tests")
MEASURED, DATA = pd.DataFrame(R["data"]), table()
LOG = ir.families.links.Log()


@pytest.mark.parametrize("case", [c for c in all_cases() if not c.fit], ids=lambda case: case.name)
def test_a_model_agrees_with_its_result(case):
    res = case.run()
    model, options = res.model, {"random": False} if res.schema.random else {}
    assert (model.nobs, model.df_resid, model.df_model) == (res.nobs, res.df_resid, res.df_model)
    if "predict" in case.members:
        assert_close(model.predict(res.params), res.predict(**options), 1e-8, 1e-10)
        assert_close(model.predict(res.params, DATA[:9]), res.predict(DATA[:9], **options), 1e-8)


def test_predictions_at_other_coefficients():
    data = DATA.assign(twice=2 * DATA.x, t=DATA.z + 2000)
    model = ir.poisson("events ~ x + twice + t", data, exposure="w")
    params = pd.Series([-20, 0.2, 0.1, 0.01], model.exog_names)
    rates = np.exp(model.exog @ params)
    assert_close(model.predict(params[::-1]), rates * data.w)
    for exog in (model.exog, model.data.orig_exog, data):
        assert_close(model.predict(params.values, exog, exposure=np.ones(240)), rates)
    assert (model.df_model, model.df_resid) == (2, 237)
    assert_close(pickle.loads(pickle.dumps(model)).predict(params), rates * data.w)
    assert model.on_rows(np.arange(100)).df_resid == 97
    with pytest.raises(ir.InferregError, match="a number for each of"):
        model.predict([1, 2])

    model, params = ir.mnlogit("choice ~ t", data), np.array([[-20, 2], [0.01, -0.001]])
    expected = special.softmax(np.pad(model.exog @ params, [(0, 0), (1, 0)]), axis=1)
    assert_close(model.predict(params), expected)

    model = ir.OrderedModel(data.rating, data[["t"]], distr="probit")
    cuts = model.transform_threshold_params([0.01, 19, 20, 21.5])
    below = stats.norm.cdf(cuts - 0.01 * data.t.values[:, None])
    assert_close(model.predict([0.01, 19, 20, 21.5]), np.diff(below), 1e-8)


def test_a_separated_model_predicts():
    model = ir.Logit([0, 0, 1, 1], ir.add_constant([1, 2, 3, 4]))
    assert_close(model.predict([-5, 2]), special.expit([-3, -1, 1, 3]))
    assert_close([model.cdf(1), model.pdf(1)], [stats.logistic.cdf(1), stats.logistic.pdf(1)])


def test_a_models_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 2))
    model, kept = ir.logit("events + f ~ x", data, weights="w", freq_weights="f"), data.dropna()
    assert_close([model.var_weights, model.freq_weights], [kept.w, kept.f])
    pd.testing.assert_frame_equal(model.data.orig_endog, kept[["events", "f"]].astype(float))
    assert model.data.row_labels.equals(kept.index)
    model = ir.poisson("events ~ x", data, exposure="w")
    assert model.offset is None
    assert_close(model.exposure, np.log(kept.w))
    assert model.fit()._results.params[1] == model.fit().params["x"]


@pytest.mark.parametrize(
    ("make", "response", "options"),
    [
        (ir.logit, "binary", {}),
        (ir.poisson, "events", {"exposure": "w"}),
        (ir.glm, "bursts", {"family": ir.families.NegativeBinomial()}),
        (ir.glm, "positive", {"family": ir.families.Gamma(LOG)}),
        (ir.glm, "positive", {"family": ir.families.InverseGaussian(LOG)}),
        (ir.negativebinomial, "bursts", {}),
        (ir.zeroinfl, "catch", {}),
        (ir.zeroinfl, "catch", {"family": "negbin"}),
        (ir.hurdle, "catch", {"family": "negbin"}),
    ],
)
def test_the_distribution_has_the_likelihood_and_the_moments(make, response, options):
    res = make(f"{response} ~ x", DATA, **options).fit()
    found, y = res.get_distribution(), DATA[response]
    assert_close(np.sum((found.logpdf if response == "positive" else found.logpmf)(y)), res.llf)
    assert_close(found.mean(), res.predict())
    assert_close((y - found.mean()) / found.std(), res.resid_pearson / res.scale**0.5)
    if response in ("positive", "binary"):
        return
    new = DATA[:4].assign(x=[np.nan, -1, 0, 2])
    found, counts = res.get_distribution(new), np.arange(60)
    chances = res.predict(new, which="prob", y_values=counts).to_numpy()
    assert_close(found.cdf(counts[:, None]), chances.cumsum(axis=1).T)
    for q in (0.01, 0.5, 0.9):
        assert_close(found.ppf(q)[1:], (chances.cumsum(axis=1) < q).sum(axis=1)[1:])
    assert res.get_distribution().rvs(random_state=0).shape == (240,)


def test_other_distributions():
    res = ir.wls("y ~ x", DATA, weights="w").fit()
    found = res.model.get_distribution(res.params, res.scale_mle, var_weights=DATA.w)
    assert_close(found.logpdf(DATA.y).sum(), res.llf)
    res = ir.nls("positive ~ a * exp(b * x)", DATA, start={"a": 1, "b": 0}).fit()
    assert_close(res.get_distribution().mean(), res.predict())
    res = ir.logit("events + f ~ x", DATA).fit()
    assert_close(
        res.get_distribution(n_trials=DATA.events + DATA.f).logpmf(DATA.events).sum(), res.llf
    )
    res = ir.mnlogit("choice ~ x", DATA).fit()
    assert_close(
        res.get_distribution().logpmf(pd.get_dummies(DATA.choice).values * 1).sum(), res.llf
    )
    for res in (
        ir.poisson("events ~ x", DATA).fit(scale="X2"),
        ir.quantreg("y ~ x", DATA).fit(),
        ir.iv("y ~ 1 | x ~ positive", DATA).fit(),
        ir.gls("y ~ x", DATA, sigma=np.eye(240) + 0.1).fit(),
    ):
        with pytest.raises(ir.FitError, match="distribut"):
            res.get_distribution()


def test_the_chance_of_a_poisson_count_has_the_delta_methods_error():
    res = ir.poisson("events ~ x", DATA).fit()
    found = res.get_prediction({"x": [1.0]}, which="prob", y_values=[0, 3])
    expected = res.delta_method(lambda b: stats.poisson.pmf([0, 3], np.exp(b.sum())))
    assert_close([found.predicted[0], found.se[0]], [expected.effect, expected.sd], 1e-6)


def test_tests_under_a_given_covariance():
    res = ir.ols("y ~ I(x * 1e6) + z + k", DATA).fit()
    matrix = res.get_robustcov_results("HC3").cov_params()
    rows = np.array([[0, 1e6, 1, 0], [0, 0, 1, -1]])
    effect, variance = rows @ res.params, rows @ matrix.values @ rows.T
    assert_close(res.t_test(rows, cov_p=matrix[::-1]).sd, variance.diagonal() ** 0.5)
    assert_close(
        res.f_test(rows, matrix.values).fvalue, effect @ np.linalg.solve(variance, effect) / 2
    )
    assert_close(res.cov_params(rows, cov_p=matrix), variance)
    for wrong in (np.eye(3), -matrix, np.triu(matrix), matrix * np.nan):
        with pytest.raises(ir.InferregError, match="cov_p"):
            res.t_test(rows, wrong)


def test_use_t_among_the_options():
    model = ir.ols("y ~ x", DATA)
    assert not model.fit(cov_type="cluster", cov_kwds={"groups": "firm", "use_t": False}).use_t
    assert model.fit(cov_type="HC1", cov_kwds={"use_t": False}, use_t=True).use_t


def test_fixed_scale(tmp_path):
    res = ir.wls("amount ~ x", MEASURED, weights="w").fit(cov_type="fixed scale")
    assert_close(res.cov_params(), R["line"])
    assert_close(res.pvalues, 2 * stats.norm.sf(abs(res.tvalues)))
    res.get_robustcov_results("fixed_scale", scale=4).save(tmp_path / "known")
    loaded = ir.load(tmp_path / "known")
    found = loaded.get_prediction({"x": [0.0], "w": [2.0]})
    assert_close(found.se_obs**2, [4 * R["line"][0][0] + 2])
    assert (loaded.scale, loaded.mse_resid) == (4, res.ssr / 118)
    curve = ir.nls("amount ~ p * exp(q * x)", MEASURED, start={"p": 1, "q": 0}, weights="w")
    assert_close(curve.fit(cov_type="fixed scale").cov_params(), R["curve"], 1e-5)
    absorbed, dummies = (
        ir.ols(formula, DATA).fit(cov_type="fixed scale", cov_kwds={"scale": 9})
        for formula in ("y ~ x | g", "y ~ x + g")
    )
    assert_close(absorbed.get_prediction().se_obs, dummies.get_prediction().se_obs)
    assert_close(absorbed.means({"x": [1]}).sd, dummies.means({"x": [1]}).sd)
    with pytest.raises(ir.InferregError, match="positive"):
        res.get_robustcov_results("fixed scale", scale=0)


@pytest.mark.parametrize(
    "model",
    [
        ir.probit("binary ~ x", DATA),
        ir.mnlogit("choice ~ x", DATA),
        ir.negativebinomial("bursts ~ x", DATA, loglike_method="nb2"),
        ir.mixedlm("y ~ x + (1 | firm)", DATA),
        ir.gee("y ~ x", "firm", DATA),
    ],
    ids=repr,
)
def test_loose_tolerances_change_nothing(model):
    loose = model.fit(gtol=1, xtol=1, ftol=1, atol=1, rtol=1, maxfun=1, maxiter=100, disp=0)
    assert_close(loose.params, model.fit().params, 0)
    with pytest.raises(TypeError, match="gtoll"):
        model.fit(gtoll=1)


def test_an_absent_member_names_its_stand_in():
    res = ir.poisson("events ~ x", DATA).fit(scale="X2")
    with pytest.raises(AttributeError, match="GLMResults has no resid_anscombe. Use resid_dev"):
        res.resid_anscombe  # noqa: B018
    with pytest.raises(AttributeError, match="Poisson has no fit_constrained. Use offset"):
        res.model.fit_constrained("x = 1")
    with pytest.raises(ir.FitError, match="quasi-likelihood"):
        res.aic  # noqa: B018
    assert not hasattr(res, "parms")


def test_marginal_effects_at_a_whole_row_of_the_design():
    res = ir.logit("binary ~ x", DATA).fit()
    slope = stats.logistic.pdf(res.params @ [1, 2]) * res.params["x"]
    assert_close(res.get_margeff(atexog={0: 1, 1: 2}).margeff, [slope], 1e-7)


def test_statsmodels_spellings_of_grouped_models():
    data = DATA.assign(y=DATA.y + np.sin(DATA.firm) + np.cos(DATA.firm * DATA.g.map(ord)))
    for terms, written in (("1", "(1 | firm/g)"), (None, "(1 | firm:g)")):
        found = ir.mixedlm("y ~ x", data, terms, {"g": "0 + C(g)"}, groups="firm").fit()
        assert_close(found.llf, ir.mixedlm(f"y ~ x + {written}", data).fit().llf)
    with pytest.raises(ir.FormulaError, match="dummies of a factor"):
        ir.mixedlm("y ~ x", data, vc_formula={"x": "0 + x"}, groups="firm")
    found = ir.gee("y ~ x", "firm", data, cov_struct=ir.cov_struct.Independence()).fit()
    assert_close(found.params, ir.ols("y ~ x", data).fit().params)


def test_fitted_values_of_counts_are_linear_as_in_statsmodels():
    for make in (ir.poisson, ir.negativebinomial):
        res = make("bursts ~ z", DATA, exposure="w").fit()
        assert_close(res.fittedvalues, res.model.exog @ res.params[:2])


def test_degrees_of_freedom_cannot_be_set():
    with pytest.raises(AttributeError, match="absorb them instead"):
        ir.ols("y ~ x", DATA).df_resid = 100


@pytest.mark.parametrize("norm", [ir.norms.AndrewWave(), ir.norms.RamsayE()], ids=repr)
def test_hubers_scale_with_statsmodels_constant(norm):
    res = ir.rlm("positive ~ x", DATA, M=norm).fit(scale_est=ir.robust.scale.HuberScale())
    normal = stats.norm.expect(lambda u: min(u**2, 2.5**2))
    assert_close(np.minimum(res.sresid**2, 2.5**2).sum(), res.df_resid * normal, 1e-6)
    assert_close(norm.psi(res.sresid.values) @ res.model.exog, 0, atol=1e-5)
