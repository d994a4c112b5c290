"""Means and effects where a variable is a condition, the response a log, or the model a curve."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.uniform(0, 2, 200), "code": rng.choice([1, 2, 2, 3], 200)})
DATA["g"] = DATA.code.map({1: "a", 2: "b", 3: "c"})
DATA["y"] = DATA.code * np.exp(DATA.x / DATA.code + rng.normal(0, 0.1, 200))


@pytest.mark.parametrize(
    "term", ["I(1 * (x > 1))", "I((x > 1).astype(int))", "np.where(x > 1, 1, 0)"]
)
def test_a_condition_written_as_a_number_has_its_effect(term):
    fit = ir.ols(f"y ~ {term}", DATA).fit()
    assert_close(fit.get_margeff().margeff, fit.params.to_numpy()[1:])


def test_tests_of_a_code_make_a_factor():
    tests, factor = (
        ir.ols(f"y ~ x + {terms}", DATA).fit() for terms in ("I(code == 2) + I(code == 3)", "g")
    )
    assert_close(*(each.means(over="balanced").effect for each in (tests, factor)))
    assert_close(tests.means("code").sd, factor.means("g").sd)


@pytest.mark.parametrize(("column", "b", "c"), [("g", "'b'", "'c'"), ("code", 2, 3)])
def test_a_curve_is_taken_at_each_level_and_then_averaged(column, b, c):
    curve = f"y ~ np.where({column} == {b}, p, q) * exp((r + s * ({column} == {c})) * x)"
    fit = ir.nls(curve, DATA, dict.fromkeys("pqrs", 1)).fit()
    levels = DATA.drop_duplicates("g").assign(x=1)
    found, expected = fit.means({"x": 1}, over="balanced"), fit.get_prediction(levels, average=True)
    assert_close(found.effect, expected.predicted_mean)
    assert_close(found.sd, expected.se_mean)
    up, down = (fit.predict(DATA.assign(x=DATA.x.mean() + h)).mean() for h in (1e-5, -1e-5))
    assert_close(fit.get_margeff(at="mean", variables="x").margeff, [(up - down) / 2e-5], 1e-6)
    means = fit.means(column).effect
    assert_close(fit.get_margeff(variables=column).margeff, means[1:] - means[0])


@pytest.mark.parametrize("response", ["log(y)", "np.log10(y / 1000)"])
def test_a_ratio_of_a_logged_response_is_of_geometric_means(response):
    found = ir.ols(f"{response} ~ g", DATA).fit().means("g")
    found = found.contrast("reference", measure="ratio", adjust="none")
    plain = ir.ols("log(y) ~ g", DATA).fit()
    assert_close(found.effect, np.exp(plain.params.to_numpy()[1:]))
    assert_close(found.conf_int(), np.exp(plain.conf_int().to_numpy()[1:]))


def test_groups_are_given_by_name():
    with pytest.raises(ir.FormulaError, match="names of columns"):
        ir.ols("y ~ x", DATA).fit().means(by=DATA.x > 1)


def test_a_flag_that_chooses_a_parameter_is_a_factor():
    data = DATA.assign(flag=1 * (DATA.code == 2))
    fit = ir.nls("y ~ np.where(flag, p, q)", data, {"p": 1, "q": 1}).fit()
    assert_close(fit.get_margeff().margeff, [fit.params["p"] - fit.params["q"]])
    assert_close(fit.means(over="balanced").effect, [fit.params.mean()])


def test_the_reference_of_two_factors_is_the_models_own():
    fit = ir.ols("y ~ C(g, Treatment('b')) + big", DATA.assign(big=DATA.x > 1)).fit()
    names = fit.means(["g", "big"]).contrast("reference", adjust="none").labels["contrast"]
    assert names.str.endswith("- (b, False)").all()


def test_the_delta_method_asks_for_a_function():
    with pytest.raises(ir.InferregError, match="lambda"):
        ir.ols("y ~ x", DATA).fit().delta_method("x / Intercept")
