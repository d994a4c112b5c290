import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import inferreg as ir
from inferreg.inference.hypotheses import maxima
from tests.panel import panel
from tests.support import assert_close, reference, table

PAIRS = reference("covariances")["pairs"]


def range_tail(q, means, df):
    return maxima.studentised(lambda x: maxima.range_tail(means, x), q / 2**0.5, df)


@pytest.mark.parametrize("factor", ["b", "C(b, Sum)"])
def test_pairs_against_emmeans(factor):
    methods = ["tukey", "holm", "bonferroni", "fdr_bh"]
    result = ir.ols(f"y ~ x + z + a + {factor}", panel()).fit()
    found = result.t_test_pairwise("b", methods).loc[PAIRS["name"]]
    assert_close(found[["coef", "std err"]].T, [PAIRS["estimate"], PAIRS["se"]])
    for method in methods:
        assert_close(found[f"pvalue-{method}"], PAIRS[method], 1e-8)
    # R stops its search for the range's quantile at about four digits.
    assert_close(found["lower-tukey"], PAIRS["lower"], 0, 1e-4)


@pytest.mark.parametrize("options", [{}, {"method": ["sidak", "fdr_by"]}])
def test_pairs_have_the_frame_of_statsmodels(options):
    ours, theirs = (
        library.ols("y ~ x + C(b)", panel()).fit().t_test_pairwise("C(b)", **options).result_frame
        for library in (ir, smf)
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_pairs_that_are_not_estimable():
    data = panel().assign(last=lambda d: 1.0 * (d.b == "b4"))
    with pytest.warns(ir.InferregWarning, match="aliased"):
        result = ir.ols("y ~ b + last", data).fit()
    found = result.t_test_pairwise("b", ["holm", "tukey"])
    assert list(found.dropna().index) == ["b2-b1", "b3-b1", "b3-b2"]
    with pytest.raises(ir.FormulaError, match="categorical terms"):
        result.t_test_pairwise("last")


@pytest.mark.parametrize("df", [1, 2.5, 10, 500, 1e6, np.inf])
def test_range_of_two_means_is_t(df):
    for q in (0.01, 1, 5, 30):
        assert_close(range_tail(q, 2, df), 2 * stats.t.sf(q / 2**0.5, df), 1e-9)


@pytest.mark.parametrize(("q", "means", "df"), [(3, 4, 2), (5, 50, 30), (7, 300, 5), (4, 9, 900)])
def test_range_against_scipy(q, means, df):
    assert_close(range_tail(q, means, df), stats.studentized_range.sf(q, means, df), 1e-8)


def test_delta_method_against_car():
    found = ir.ols("y ~ x + z", panel()).fit().delta_method(lambda b: np.exp(b["x"]) / b["z"])
    assert_close([*found.effect, *found.sd], reference("small_samples")["delta"])


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_delta_method_on_any_scale(unit):
    result = ir.ols("y ~ x + z", panel().assign(x=lambda d: d.x * unit)).fit(
        cov_type="cluster", cluster="firm"
    )
    x, z = result.params[["x", "z"]]
    cases = [
        (lambda b: 1 / b["x"], [0, -1 / x**2, 0]),
        (lambda b: np.log(b["x"]) + abs(b["z"]), [0, 1 / x, np.sign(z)]),
        (lambda b: 1 / (1.001 * z - b["z"]), [0, 0, 1e6 / z**2]),
        (lambda b: np.tanh(30 * (b["z"] - z) + 1), [0, 0, 30 / np.cosh(1) ** 2]),
    ]
    found = result.delta_method(lambda b: [function(b) for function, _ in cases])
    assert_close(found.sd, result.t_test([gradient for _, gradient in cases]).sd, 1e-8)
    assert found.df_denom == 11


def test_delta_method_refuses_what_is_not_estimable():
    with pytest.warns(ir.InferregWarning):
        result = ir.ols("y ~ x + z + twin", panel().assign(twin=lambda d: d.x)).fit()
    assert_close(result.delta_method(lambda b: b["z"]).sd, [result.bse["z"]])
    for name, words in (("x", "not estimable"), ("twin", "not finite")):
        with pytest.raises(ir.FitError, match=words):
            result.delta_method(lambda b, name=name: b[name] ** 2)


def test_term_tests_of_other_models():
    data = table()
    logit, multinomial = (f("binary ~ x + g", data).fit() for f in (ir.logit, ir.mnlogit))
    expected = logit.wald_test("g[T.b], g[T.c]").statistic
    for result in (logit, multinomial):
        assert_close(result.wald_test_terms().statistic["g"], expected, 1e-7)
    assert ir.mnlogit("choice ~ x + g", data).fit().wald_test_terms().df_constraint["g"] == 4
