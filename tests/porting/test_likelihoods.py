"""A model's log-likelihood and its derivatives, against SciPy's densities and differences."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import inferreg as ir

rng = np.random.default_rng(4)
N = 150
D = pd.DataFrame({"x": rng.normal(3, 1, N), "w": rng.integers(1, 4, N), "g": np.arange(N) // 10})
D["o"], D["copy"] = rng.normal(0, 0.2, N), 2 * D.x
D["k"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.5 * D.x))) * (rng.random(N) > 0.2)
D["y"], D["b"], D["c"] = rng.gamma(4, D.x.abs()), (D.k > 2) * 1, np.digitize(D.k, [2, 5])
D.loc[7, "x"] = np.nan
KEPT, SIGMA = D.dropna(), 0.5 ** np.abs(np.subtract.outer(range(N), range(N)))
GAMMA = ir.families.Gamma(ir.families.links.Log())

BY_ROW = {
    "logit": lambda: ir.logit("b ~ x", D, freq_weights="w"),
    "trials": lambda: ir.probit("k + w ~ x", D),
    "aliased": lambda: ir.poisson("k ~ x + copy + o", D, exposure="w"),
    "gamma": lambda: ir.glm("y ~ x", D, family=GAMMA, var_weights="w"),
    "gaussian": lambda: ir.glm("y ~ x + offset(o)", D, var_weights="w"),
    "negativebinomial": lambda: ir.negativebinomial("k ~ x", D, offset="o"),
    "zeroinfl": lambda: ir.zeroinfl("k ~ x", D, family="negbin"),
    "hurdle": lambda: ir.hurdle("k ~ x", D, freq_weights="w"),
    "mnlogit": lambda: ir.mnlogit("c ~ x", D, weights="w"),
    "ordinal": lambda: ir.ordinal("c ~ x + copy", D),
}
MODELS = BY_ROW | {
    "wls": lambda: ir.wls("y ~ x + copy + offset(o)", D, weights="w"),
    "absorbed": lambda: ir.ols("y ~ x | g", D, weights="w"),
    "gls": lambda: ir.gls("y ~ x", D, sigma=SIGMA),
    "clogit": lambda: ir.clogit("b ~ x | g", D),
}

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")


def slopes(function, at):
    steps = 1e-6 * np.eye(len(at))
    return np.array([(function(at + h) - function(at - h)) / 2e-6 for h in steps])


def near(result):
    params = np.nan_to_num(np.ravel(result.params, order="F"))
    return params + np.linspace(0.01, 0.03, len(params))


@pytest.mark.parametrize("name", MODELS)
def test_the_derivatives_are_those_of_a_likelihood_that_peaks_at_llf(name):
    result = (model := MODELS[name]()).fit()
    assert model.loglike(result.params) == pytest.approx(result.llf, rel=1e-10)
    assert_allclose(model.score(result.params), 0, atol=1e-4)
    at, scale = near(result), 2.0 if name in ("gamma", "gaussian") else None
    gradient = slopes(lambda p: model.loglike(p, scale), at)
    assert_allclose(model.score(at, scale), gradient, rtol=1e-5, atol=1e-5)
    curvature = slopes(lambda p: model.score(p, scale), at)
    assert_allclose(model.hessian(at, scale), curvature, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", BY_ROW)
def test_the_rows_add_up(name):
    at = near((model := BY_ROW[name]()).fit())
    assert model.loglikeobs(at).sum() == pytest.approx(model.loglike(at), rel=1e-10)
    assert_allclose(model.score_obs(at).sum(axis=0), model.score(at), rtol=1e-8)


def test_the_rows_have_scipys_densities():
    mean = np.exp(1 + 0.4 * KEPT.x)
    found = BY_ROW["gamma"]().loglikeobs([1, 0.4], 0.5)
    assert_allclose(found, stats.gamma.logpdf(KEPT.y, 2 * KEPT.w, scale=mean / 2 / KEPT.w))
    chance = stats.norm.cdf(0.1 * KEPT.x)
    found = BY_ROW["trials"]().loglikeobs([0, 0.1])
    assert_allclose(found, stats.binom.logpmf(KEPT.k, KEPT.k + KEPT.w, chance))
    joint = stats.multivariate_normal(1 + 3 * KEPT.x, 9 * SIGMA[np.ix_(KEPT.index, KEPT.index)])
    assert MODELS["gls"]().loglike([1, 3], 9) == pytest.approx(joint.logpdf(KEPT.y))


def test_the_expected_information_gives_the_covariance():
    result = (model := BY_ROW["gamma"]()).fit()
    assert_allclose(
        np.linalg.inv(-model.hessian(result.params, observed=False)), result.cov_params()
    )


def test_on_dask_and_at_limits():
    lazy = ir.logit("b ~ x", dd.from_pandas(D, 3), freq_weights="w")
    assert_allclose(lazy.hessian([0, 1]), BY_ROW["logit"]().hessian([0, 1]))
    assert_allclose(lazy.score_obs([0, 1]).compute(), BY_ROW["logit"]().score_obs([0, 1]))
    even = ir.negativebinomial("w ~ 1", D)
    assert even.fit().alpha == 0 and even.loglike([0, -1]) == -np.inf
    assert even.loglike([0, 1]) == pytest.approx(stats.nbinom.logpmf(D.w, 1, 0.5).sum())
    separated = ir.Logit([0, 0, 1, 1], ir.add_constant([1, 2, 3, 4]))
    assert separated.loglike([0, 0]) == pytest.approx(4 * np.log(0.5))


def test_what_has_no_likelihood_says_so():
    with pytest.raises(ir.FitError, match="sampling weights"):
        ir.logit("b ~ x", D, sampling_weights="w").score([0, 0])
    with pytest.raises(ir.FitError, match=r"C\(firm\)"):
        ir.poisson("k ~ x | g", D).loglike([0])
    with pytest.raises(ir.InferregError, match="no dispersion"):
        ir.poisson("k ~ x", D).loglike([0, 0], 2)


@pytest.mark.parametrize("name", ["wls", "absorbed", "gls"])
def test_least_squares_on_the_whitened_rows_is_the_fit(name):
    result = (model := MODELS[name]()).fit()
    params = np.linalg.lstsq(model.wexog, model.wendog)[0]
    assert_allclose(model.wendog - model.wexog @ params, result.wresid, atol=1e-9)
    assert model.rank == np.linalg.matrix_rank(model.wexog)


def test_a_probits_generalised_residual_is_the_inverse_mills_ratio():
    result, sign = ir.probit("b ~ x", D).fit(), 2 * KEPT.b - 1
    index = result.predict(linear=True)
    assert_allclose(
        result.resid_generalized, sign * stats.norm.pdf(index) / stats.norm.cdf(sign * index)
    )


@pytest.mark.parametrize("kind", ["response", "pearson", "deviance", "working"])
def test_independent_estimating_equations_have_a_glms_residuals(kind):
    grouped = ir.gee("y ~ x", "g", D, family=GAMMA, cov_struct="independence").fit(scale="X2")
    plain = ir.glm("y ~ x", D, family=GAMMA).fit()
    pd.testing.assert_series_equal(*(getattr(each, f"resid_{kind}") for each in (grouped, plain)))


def test_a_weighted_fits_distribution_has_its_weights():
    result = BY_ROW["gamma"]().fit()
    assert result.get_distribution().logpdf(KEPT.y).sum() == pytest.approx(result.llf)
    assert_allclose(result.get_distribution(KEPT).var(), result.get_distribution().var())
    with pytest.raises(ir.DataError, match="Pass var_weights="):
        result.get_distribution(KEPT[["x"]])


def test_a_score_test_takes_columns_by_name():
    result = ir.poisson("k ~ x", D).fit()
    assert result.score_test("o").statistic == result.score_test(D.o).statistic
    assert result.score_test(["o", "w"]).statistic == result.score_test(D[["o", "w"]]).statistic


def test_predictions_on_the_links_scale():
    result = ir.poisson("k ~ x", D).fit()
    found, expected = result.get_prediction().linpred, result.get_prediction(which="linear")
    assert_allclose(found.summary_frame(), expected.summary_frame())


def test_a_loaded_results_model_points_to_the_result(tmp_path):
    ir.poisson("k ~ x", D).fit().save(tmp_path / "fit")
    with pytest.raises(AttributeError, match="the result's own"):
        _ = ir.load(tmp_path / "fit").model.df_resid


def test_a_number_is_a_row_of_a_design_with_one_column():
    assert_allclose(ir.OLS([2.0, 4.1, 5.9], [1, 2, 3]).fit().predict(14), [27.9])
