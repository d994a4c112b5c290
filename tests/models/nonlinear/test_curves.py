"""What a curve may be made of, and what a fit of one gives."""

import json
import math
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import inferreg as ir
from inferreg.models.nonlinear.dual import _PARTIALS, Dual
from tests.contract.case import COVARIANCES, SANDWICHES
from tests.support import assert_close, table

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 4, 80)
DATA = pd.DataFrame({"x": X, "y": 3 * np.exp(-0.7 * X) + RNG.normal(0, 0.05, 80)})
START = {"a": 1, "b": 1}
CALLED = (special, stats)
DECAY = ir.nls("y ~ a * exp(-b * x)", DATA, START).fit()


def traced(x, a, b):
    return a * np.exp(-b * np.clip(x, 0, None))


def by_rows(x, a, *, rate):
    return np.array([a * math.exp(-rate * each) for each in x])


def in_place(x, both):
    x *= -both[1]
    return both[0] * np.exp(np.asarray(x))


def centred(x, a):
    return a * (x - x.mean())


@pytest.mark.parametrize("function", [f for f in _PARTIALS if f is not np.where], ids=str)
def test_derivatives_are_those_of_numpy(function):
    arguments = [np.array([0.31, 0.83]) + (function is np.arccosh), np.array([0.57, 0.2])]
    arguments = arguments[: function.nin]
    found = function(*(Dual(each, {j: 1}) for j, each in enumerate(arguments)))
    for j in range(function.nin):
        up, down = (
            function(*(each + step * (i == j) for i, each in enumerate(arguments)))
            for step in (1e-6, -1e-6)
        )
        assert_close(found.slopes[j] * np.ones(2), (up - down) / 2e-6, 1e-7, 1e-9)


@pytest.mark.parametrize(
    "curve",
    [
        "traced(x, a, b)",
        "by_rows(x, a, rate=b)",
        "in_place(x, [a, b])",
        "a * (1 / special.expit(b * x) - 1)",
        "a / b * stats.expon.pdf(x, scale=1 / b)",
        "np.polyval([a, 0], np.e ** (-b * x))",
        "np.where((x > 0) & ~(b < -9), a, 0) * exp(-b * x)",
        "a * exp(-b * x / x.max() * np.max(x))",
    ],
)
def test_other_spellings_of_one_curve(curve):
    result = ir.nls(f"y ~ {curve}", DATA, START).fit()
    assert_close(result.params, DECAY.params, 1e-8)
    assert_close(result.bse, DECAY.bse, 1e-8)
    assert_close(result.predict({"x": [0.5]}), DECAY.predict({"x": [0.5]}), 1e-8)
    assert_close(result.get_margeff().sd, DECAY.get_margeff().sd, 1e-5)


def test_awkward_names():
    data = DATA.rename(columns={"x": "time (s)"}).assign(exp=0)
    result = ir.nls("y ~ C * exp(-lambda * Q('time (s)'))", data, {"lambda": 1, "C": 1}).fit()
    assert_close(result.params, DECAY.params[::-1])
    assert list(result.params.index) == ["lambda", "C"]


def test_arrays():
    result = ir.NLS(DATA.y.to_numpy(), ir.add_constant(X), "a * exp(-b * x1)", START).fit()
    assert_close(result.params, DECAY.params)
    assert_close(result.predict(ir.add_constant(X[:3])), DECAY.predict(DATA[:3]))
    assert_close(result.get_margeff().sd, DECAY.get_margeff().sd, 1e-7)


@pytest.mark.parametrize("kind", ["default", *sorted(SANDWICHES)])
def test_a_line_is_least_squares(kind):
    data = table().assign(unit=lambda d: d.firm, batch=lambda d: d.index % 11)
    start, options = {"a": 0, "b": 0, "c": 0}, {"weights": "w", "freq_weights": "f"}
    curve = ir.nls("y ~ a + b * flag + c * x", data, start, **options).fit(**COVARIANCES[kind])
    line = ir.ols("y ~ flag + x", data, **options).fit(**COVARIANCES[kind])
    assert_close(curve.conf_int(), line.conf_int())
    assert_close(*(each.get_influence().summary_frame() for each in (curve, line)), 1e-8)
    assert_close([curve.llf, curve.aic], [line.llf, line.aic])
    assert_close(*(each.get_prediction(data[:4]).summary_frame() for each in (curve, line)))
    assert_close(*(each.means("flag", over="balanced").sd for each in (curve, line)))
    assert_close(*(each.get_margeff(at="mean").sd for each in (curve, line)), 1e-7)


@pytest.mark.parametrize("kind", ["DK", "HAC"])
def test_a_panel(kind):
    data = table().assign(unit=lambda d: d.index // 30, time=lambda d: d.index % 30)
    start, panel = dict.fromkeys("abc", 0), ("unit", "time")
    curve = ir.nls("y ~ a + b * x + c * lag(x)", data, start, panel=panel).fit(cov_type=kind)
    line = ir.ols("y ~ x + lag(x)", data, panel=panel).fit(cov_type=kind)
    assert_close(curve.conf_int(), line.conf_int())


def test_a_survey():
    data, design = table(), {"cluster": "firm", "strata": table().firm % 3}
    curve = ir.nls("y ~ a + b * x", data, START, sampling_weights="w").fit(**design)
    line = ir.ols("y ~ x", data, sampling_weights="w").fit(**design)
    assert_close(curve.conf_int(), line.conf_int())


def test_a_profile_with_no_upper_limit():
    x = np.repeat([1.0, 2, 3, 4], 2)
    data = {"x": x, "y": 20 * x / (30 + x) + np.tile([-0.3, 0.3], 4)}
    result = ir.nls("y ~ a * x / (b + x)", data, START).fit()
    assert result.compare_f_test(ir.nls("y ~ c * x", data, {"c": 1}).fit()).pvalue > 0.05
    with pytest.warns(ir.InferregWarning, match="not found"):
        limits = result.conf_int(method="profile")
    assert limits[1].isna().all()
    assert (limits[0] > 0).all()
    held = ir.nls(f"y ~ a * x / ({limits[0]['b']} + x)", data, {"a": 1}).fit()
    assert_close(result.compare_f_test(held).pvalue, 0.05, 1e-6)


def test_a_dose_of_zero():
    dose = np.repeat([0, 0.1, 0.3, 1, 3, 10], 4)
    data = {"x": dose, "y": 5 / (1 + dose**1.5) + np.random.default_rng(1).normal(0, 0.1, 24)}
    start = {"d": 4, "b": 1, "e": 2}
    logs = ir.nls("y ~ d / (1 + exp(b * (log(x) - log(e))))", data, start).fit()
    powers = ir.nls("y ~ d / (1 + (x / e)**b)", data, start).fit()
    assert logs.nobs == 24
    assert_close(logs.conf_int(), powers.conf_int())
    assert_close(logs.get_prediction({"x": [0]}).se_mean, [logs.bse["d"]])


def test_marginal_effect_beside_a_jump_and_a_pole():
    x = np.repeat([1e-4, 0.01, 0.5, 1, 2, 3], 3)
    data = {"x": x, "y": 2 * x**0.5 + (x > 1) + np.random.default_rng(2).normal(0, 0.05, 18)}
    result = ir.nls("y ~ a * x**b + np.where(x > 1, d, 0)", data, START | {"d": 0}).fit()
    expected = result.delta_method(lambda p: np.mean(p["a"] * p["b"] * x ** (p["b"] - 1)))
    assert_close(result.get_margeff().effect, expected.effect)
    assert_close(result.get_margeff().sd, expected.sd, 1e-6)


def test_profile_limits_are_where_the_f_test_rejects():
    for limit in DECAY.conf_int(0.01, "profile").loc["b"]:
        held = ir.nls(f"y ~ a * exp(-{limit} * x)", DATA, {"a": 1}).fit()
        assert_close(DECAY.compare_f_test(held).pvalue, 0.01, 1e-6)


def test_comparisons():
    level = ir.nls("y ~ m", DATA, {"m": 0}).fit()
    assert_close(level.params, [DATA.y.mean()])
    assert DECAY.compare_f_test(level).df_num == 1
    parabola = ir.nls("y ~ a + b * x + c * x**2", DATA, START | {"c": 0}).fit()
    with pytest.raises(ir.FitError, match="not nested"):
        ir.anova_lm(DECAY, parabola)
    with pytest.raises(ir.FitError, match="different rows"):
        DECAY.compare_f_test(ir.nls("y ~ m", DATA[1:], {"m": 0}).fit())
    with pytest.raises(ir.FitError, match="ignore the HC1"):
        DECAY.get_robustcov_results().compare_f_test(level)
    with pytest.raises(ir.FitError, match="more parameters"):
        level.compare_f_test(DECAY)


def test_plot_and_table():
    ax = ir.plots.fit(DECAY)
    x, y = next(line for line in ax.lines if line.get_label() == "Fit").get_data()
    assert_close(y, DECAY.params["a"] * np.exp(-DECAY.params["b"] * x))
    assert "95% prediction band" in [text.get_text() for text in ax.get_legend().get_texts()]
    points = ir.plots.residuals(DECAY)[0, 0]
    assert_close(points.dataLim.intervalx, [DECAY.fittedvalues.min(), DECAY.fittedvalues.max()])
    text = ir.summary_col([DECAY, ir.ols("y ~ x", DATA).fit()]).as_text()
    assert f"{DECAY.params['a']:.3f}" in text


def test_a_file_needs_the_users_function(tmp_path):
    ir.nls("y ~ by_rows(x, a, rate=b)", DATA, START).fit().save(path := tmp_path / "fit")
    assert_close(ir.load(path).bse, DECAY.bse, 1e-8)
    with pytest.raises(ir.FormulaError, match="your own 'by_rows'"):
        ir.load(path).predict(DATA)
    found = ir.load(path, functions={"by_rows": by_rows}).get_prediction(DATA)
    assert_close(found.se_mean, DECAY.get_prediction().se_mean, 1e-7)


@pytest.mark.parametrize(
    "code",
    [
        "a * np.save('{}', x)",
        "open('{}', 'w')",
        "a * x.tofile('{}')",
        "(lambda: a)()",
        "np.exp(x, out=x)",
        "a * x.__class__",
    ],
)
def test_a_curve_from_a_file_is_guarded(code, tmp_path):
    DECAY.save(tmp_path / "fit")
    code = json.dumps(code.format((tmp_path / "written").as_posix())).encode()
    with zipfile.ZipFile(tmp_path / "fit") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"a * exp(-b * x)"', code))
    with pytest.raises(ir.InferregError, match="it (uses|passes)"):
        ir.load(tmp_path / "new").predict(DATA)
    assert not list(tmp_path.glob("written*"))


@pytest.mark.parametrize(
    ("curve", "start", "bounds", "message"),
    [
        ("a * exp(-X * x)", {"a": 1}, None, "'X', which is neither a column"),
        ("a * x", START, None, "start has 'b'"),
        ("a * x", {"a": 1, "x": 1}, None, "'x' is both"),
        ("a * x", None, None, "start must name"),
        ("a * x", {"a": np.nan}, None, "'a' the value nan"),
        ("a * x^b", START, None, r"Write \*\*"),
        ("a * g", {"a": 1}, None, "g does not hold numbers"),
        ("a * x + C(g)", {"a": 1}, None, r"C\(g\) does not hold numbers"),
        ("a * bs(x, df=4)", {"a": 1}, None, "several columns"),
        ("a * x | x", {"a": 1}, None, "no absorbed"),
        ("a * x + (1 | x)", {"a": 1}, None, "random effects"),
        ("a * x + b * y", START, None, "y is also in its curve"),
        ("a * sin(b * x)", START, None, "np.sin"),
        ("a if x > b else 0", START, None, "np.where"),
        ("centred(x, a)", {"a": 0}, None, "depends on the other rows"),
        ("a * log(x - b)", START, None, r"not finite on \d+ rows at the start, a = 1, b = 1"),
        ("a + sqrt(b) * x", {"a": 1, "b": 0}, None, "slope in 'b' is not finite"),
        ("c + a * b * x", START | {"c": 0}, None, "^'a', 'b' cannot be told apart"),
        ("a * exp(c - b * x)", START | {"c": 0}, None, "^'a', 'c' cannot be told apart"),
        ("a + b * (g == 'typo')", START, None, "^'b' cannot be estimated"),
        ("a + b * x", START, {"c": (0, 1)}, "bounds has 'c'"),
        ("a + b * x", START, {"b": (2, 3)}, "'b', 1, is outside"),
        ("a + b * x", START, {"b": (1, 1)}, "lower bound of 'b'"),
        ("a + b * x", START, {"b": 0}, "two numbers"),
    ],
)
def test_errors_name_their_cause(curve, start, bounds, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.nls(f"y ~ {curve}", DATA.assign(g=["u", "v"] * 40), start, bounds=bounds).fit()
