"""Formulas that would silently mean something else, and formulas that should just work."""

from math import log  # noqa: F401  (a formula must not pick this up)

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close, table


def params(formula, data):
    return ir.ols(formula, data).fit().params.to_numpy()


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ x + x*x", "I(x*x)"),
        ("y ~ I(k^2)", "I(k ** 2)"),
        ("y ~ x^2", "I(x ** 2)"),
        ("y - z ~ x", "I(y - z)"),
        ("y / z ~ x", "I(y / z)"),
        ("y + z ~ x", "I(y + z)"),
        ("y ~ x + y", "also a predictor"),
        ("y ~ x + Q('y')", "also a predictor"),
        ("y ~ x / 100", "I(x / 100)"),
        ("y ~ 1 / x", "I(1 / x)"),
        ("y ~ -x", "I(-x)"),
        ("y ~ x**0.5", "I(x**0.5)"),
        ("y = x", "~"),
        ("x + z", "no response"),
        ("y ~ x z", "Q('x z')"),
        ("y ~ x + (z", "Cannot read"),
        ("y ~ x ~ z", "~"),
        ("y ~ lg(z)", "log"),
        ("y ~ log(g)", "labels"),
        ("y ~ x | firm^year", "| firm:year"),
        ("y ~ factor(k)", "mean C"),
        ("y ~ log10(z)", "np.log10"),
        ("y ~ 0", "no columns"),
        ("y ~ 'x'", "unquoted"),
        ("y ~ I(x.mean())", "each of the"),
        ("y ~ C(g, Treatment('nope'))", "'a', 'b', 'c'"),
        ("y ~ C(g, levels=['a', 'b'])", "'c'"),
        ("y ~ I(x > 0 and z > 2)", "&"),
        ("y ~ bs(x)", "df="),
        ("y ~ x:offset(z)", "offset"),
    ],
)
def test_refused_with_the_remedy(formula, remedy):
    with pytest.raises(ir.InferregError) as caught:
        ir.ols(formula, table())
    assert remedy in str(caught.value)


def test_minus_that_removes_nothing():
    with pytest.warns(ir.InferregWarning, match=r"I\(x - z\)"):
        ir.ols("y ~ x - z", table())


@pytest.mark.filterwarnings("ignore:.*does nothing")
@pytest.mark.parametrize(
    ("header", "written", "remedy"),
    [
        ("income", "incme", "income"),
        ("Income", "income", "Income"),
        ("income ", "income", "Q('income ')"),
        ("Sepal.Length", "Sepal.Length", "Q('Sepal.Length')"),
        ("Sepal.Length", "log(Sepal.Length)", "Q('Sepal.Length')"),
        ("net income", "net_income", "Q('net income')"),
        ("net income", "net income", "Q('net income')"),
        ("net-income", "net-income", "Q('net-income')"),
        ("weight (kg)", "weight (kg)", "Q('weight (kg)')"),
        (2020, "Q('2020')", "Q(2020)"),
    ],
)
def test_unknown_column(header, written, remedy):
    with pytest.raises(ir.FormulaError) as caught:
        ir.ols(f"y ~ {written}", table().rename(columns={"z": header}))
    assert remedy in str(caught.value)


@pytest.mark.parametrize(
    "name", ["C", "I", "Q", "class", "lambda", "in", "µg", "m²", "np", "scale", "рост"]
)
def test_awkward_names_work_bare_or_quoted(name):
    data = table().rename(columns={"z": name})
    expected = params("y ~ z + I(z**2) + C(k)", table())
    for written in (name, ir.quote(name), f"Q('{name}')"):
        assert_close(params(f"y ~ {written} + I({written}**2) + C(k)", data), expected)


@pytest.mark.parametrize(
    "name", ["a b", "it's", 'say "x"', "a~b|c", "\\", "a\nb", "", "None", 7, "x)+f("]
)
def test_quote(name):
    data = table()[["y", "z"]].rename(columns={"z": name})
    expected = params("y ~ z", table())
    assert_close(params(f"y ~ {ir.quote(name)}", data), expected)
    assert_close(params("y ~ .", data), expected)


def test_dot():
    data = table()[["x", "y", "g", "z", "w"]]
    assert ir.ols("log(z) ~ . - w", data).exog_names == ["Intercept", "g[T.b]", "g[T.c]", "x", "y"]
    assert ir.ols("y ~ .**2", data[["y", "x", "z"]]).exog_names == ["Intercept", "x", "z", "x:z"]
    assert ir.ols("y ~ x * .", data[["y", "x", "z"]]).exog_names == ["Intercept", "x", "z", "x:z"]


def test_twenty_thousand_terms():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 20_001))).add_prefix("v")
    for terms in (".", " + ".join(data.columns[1:])):
        assert_close(ir.ols(f"v0 ~ {terms}", data).exog[:, 1:], data.iloc[:, 1:])


def test_arithmetic_is_in_float64():
    data = pd.DataFrame({"y": [1.0, 2, 4], "a": np.int8([12, 1, 2]), "b": [60_000, 1, 2]})
    data = data.assign(c=np.float32([4097, 1, 2]), p=[True, True, False], q=[True, False, False])
    terms = "I(a**2) + I(b**4) + I(c * c) + np.square(a) + I(p + q) + I(a**-1) + exp(a) + b.pow(4)"
    first = ir.ols(f"y ~ 0 + {terms}", data).exog[0]
    assert_close(first, [144, 6e4**4, 4097**2, 144, 2, 1 / 12, np.exp(12), 6e4**4], 1e-15)


@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
@pytest.mark.parametrize(
    ("term", "dropped"),
    [
        ("I(z > 2)", 5),
        ("C(z > 2)", 5),
        ("np.where(z > 2, 1, 0)", 5),
        ("I((z > 2) & (x > 0))", 5),
        ("z.between(1, 2)", 5),
        ("I((z > 2).astype(int))", 5),
        ("C(z.astype(int))", 5),
        ("I(z.shift(1) > 2)", 6),
        ("I(z.fillna(0) > 2)", 0),
        ("I(z.fillna(0) * (x.shift(1) > 0))", 1),
        ("round(z)", 5),
        ("np.isnan(z)", 0),
        ("np.where(z.isna(), 0, z)", 0),
        ("I(x - z.mean())", 0),
    ],
)
def test_missing_values_survive_comparison(term, dropped, dtype):
    data = table()
    data["z"] = data.z.mask(data.index < 5).astype(dtype)
    assert ir.ols(f"y ~ {term}", data).fit().n_dropped == dropped


def test_missing_text_survives_comparison():
    data = table()
    data.loc[:3, "g"] = None
    for dtype in (object, "string", "category"):
        for term in ("I(g == 'a')", "np.where(g == 'a', x, z)", "g.isin(['a'])"):
            assert ir.ols(f"y ~ {term}", data.astype({"g": dtype})).fit().n_dropped == 4
    assert ir.ols("y ~ g.fillna('none')", data).fit().n_dropped == 0


@pytest.mark.parametrize(
    "term", ["center(x)", "bs(x, df=5)", "I(standardize(x)**2)", "cr(center(x), 4)"]
)
def test_state_is_learnt_from_the_rows_kept(term):
    data = table()
    data.loc[0, "x"], data.loc[1, "y"], data.loc[2, "z"] = np.nan, np.nan, np.nan
    formula = f"y ~ 0 + {term} + center(log(z))"
    assert_close(params(formula, data), params(formula, data.dropna()))


def test_lags_are_taken_before_rows_are_dropped():
    data = table()
    data.loc[10, "y"] = np.nan
    assert_close(
        params("y ~ x.shift(1)", data), params("y ~ lag", data.assign(lag=data.x.shift(1)))
    )


def test_summaries_keep_their_training_value():
    data = table()
    for term in ("I(x - x.mean())", "I(x / np.std(x))", "I(x > x.median())", "I(x / max(x))"):
        result = ir.ols(f"y ~ {term}", data).fit()
        assert_close(result.predict(data[:3]), result.fittedvalues[:3])


def zscore(values):
    return (values - values.mean()) / values.std()


def capped(values):
    return values.clip(upper=values.quantile(0.99))


@pytest.mark.parametrize(
    "term",
    [
        *("pd.qcut(x, 3)", "pd.cut(x, 3)", "x.rank()", "np.cumsum(x)", "zscore(x)", "capped(x)"),
        *("x.groupby(g).transform('mean')", "g.astype('category').cat.codes", "np.arange(len(x))"),
    ],
)
def test_terms_that_depend_on_all_rows_do_not_predict(term):
    result = ir.ols(f"y ~ {term}", table()).fit()
    with pytest.raises(ir.FormulaError, match="center"):
        result.predict(table()[:5])


def test_row_data_never_come_from_the_caller():
    data, extra, listed = table(), table().z, list(table().z)  # noqa: F841
    for term in ("extra", "I(x * extra)", "I(x * listed)", "data.x", "np.log(data['z'])"):
        with pytest.raises(ir.FormulaError, match="not a column"):
            ir.ols(f"y ~ {term}", data)
    x = data.x  # noqa: F841
    with pytest.raises(ir.FormulaError, match="no column 'x'"):
        ir.ols("y ~ x", data).fit().predict(data[["z"]])


def test_constants_and_functions_come_from_the_caller():
    data, power, knots = table(), 2, [1.5, 2.5]

    def scale(values):
        return values * 10

    result = ir.ols("y ~ I(x**power) + scale(k) + log(w) + bs(z, knots=knots)", data).fit()
    assert_close(
        result.model.exog[:, 1:4], np.c_[data.x**2, scale(data.k), np.log(data.w)], atol=1e-13
    )
    power, knots[0] = power + 1, 1.1
    assert_close(result.predict(data.assign(power=9)), result.fittedvalues)


def test_python_expressions():
    data = table()
    for term in (
        "x.apply(lambda v: v * 2)",
        "I([2 * v for v in x])",
        "I(x * g.map({'a': 2, 'b': 2, 'c': 2}))",
    ):
        result = ir.ols(f"y ~ {term}", data).fit()
        assert_close(result.params, params("y ~ I(2 * x)", data))
        assert_close(result.predict(data[:2]), result.fittedvalues[:2])


def test_splines_extrapolate_with_a_warning():
    data = table().assign(y=lambda d: d.z**3 + 1e-9 * d.x)
    with pytest.warns(ir.InferregWarning, match=r"bs\(z, df=5\).* 1 row"):
        beyond = ir.ols("y ~ bs(z, df=5)", data).fit().predict({"z": [2, 4]})
    assert_close(beyond, [8, 64], 1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        f"({' + '.join(f'v{j}' for j in range(26))})**10",
        "(" * 5_000 + "x" + ")" * 5_000,
        "I(" * 5_000 + "x" + ")" * 5_000,
        "-" * 5_000 + "x",
        "I(" + " + ".join(["x"] * 20_000) + ")",
        " * ".join(f"v{j}" for j in range(26)),
        ":".join(f"C(v{j} > 0)" for j in range(26)),
        "I(x * 9**9**9**9)",
        "bs(x, df=10**9)",
    ],
    ids=range(9),
)
def test_limits(terms):
    data = table().assign(**{f"v{j}": table().x + j / 100 for j in range(26)})
    with pytest.raises(ir.InferregError):
        ir.ols(f"y ~ {terms}", data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(8))
def test_random_text_gives_a_model_or_our_error(seed):
    words = [
        *"xzgk.012~+-*/:|()()[]^,'\"= \\#$!<{}\t\0é²",
        "**",
        "I(",
        "C(",
        "Q('x')",
        "log(",
        "bs(",
    ]
    words += [
        "class",
        "lambda",
        "np.",
        "offset(",
        "center(",
        " + ",
        " + ",
        "x",
        "g",
        "1e",
        "if",
        "0x",
    ]
    rng, data = np.random.default_rng(seed), table(30)
    result, fitted = ir.ols("y ~ x + g", data).fit(), 0
    for _ in range(400):
        text = "".join(words[i] for i in rng.integers(len(words), size=rng.integers(1, 8)))
        for job in (
            lambda t: ir.ols("y ~ " + t, data).fit(),
            lambda t: ir.ols(t, data),
            result.t_test,
        ):
            try:
                fitted += bool(str(job(text)))
            except ir.InferregError:
                continue
    assert fitted


@pytest.mark.parametrize("name", ["inf", "nan", "Infinity"])
def test_a_column_named_as_a_number_is_a_column(name, tmp_path):
    data = pd.DataFrame({name: [1.0, 3.0, 5.0, 7.5], "u": [0.0, 1.0, 2.0, 3.0]})
    assert ir.ols(f"{name} ~ u", data).fit().params["u"] == pytest.approx(2.15)
    result = ir.ols(f"u ~ {name}", data).fit()
    result.save(tmp_path / "fit")
    line = np.polyval(np.polyfit(data[name], data.u, 1), data[name])
    assert ir.load(tmp_path / "fit").predict(data).to_numpy() == pytest.approx(line)


@pytest.mark.parametrize("formula", ["bdi.2m ~ x", "x ~ bdi.2m"])
def test_a_term_that_cannot_be_read_is_quoted_as_it_was_typed(formula):
    with pytest.raises(ir.InferregError, match=r"write Q\('bdi\.2m'\)"):
        ir.ols(formula, {"bdi.2m": [1.0, 2, 4], "x": [1, 3, 2]})
