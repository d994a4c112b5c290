import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close, reference

R, NESTED = reference("small_samples"), reference("covariances")
FORMULAS = {
    "crossed": "y ~ x + a * b",
    "slopes": "y ~ x * a + b * z + a:b",
    "three_way": "y ~ a * b * x",
    "curves": "y ~ poly(x, 2) * a + b",
    "weighted": "y ~ x + a * b",
    "empty": "y ~ x + a * b",
}
pytestmark = pytest.mark.filterwarnings("ignore:.*aliased")


def with_an_empty_cell():
    return panel().query("not (a == 'a1' and b == 'b1')")


def assert_table(ours, theirs, columns):
    def key(term):
        return sorted(term.strip("()").removesuffix("s").split(":"))

    assert [key(term) for term in ours.index] == [key(term) for term in theirs["terms"]]
    assert_close(ours[columns], theirs["values"], 1e-8)


@pytest.mark.parametrize(("name", "typ"), [(n, int(t)) for n in FORMULAS for t in R["anova"][n]])
def test_against_r(name, typ):
    data = with_an_empty_cell() if name == "empty" else panel()
    result = ir.ols(FORMULAS[name], data, weights="w" if name == "weighted" else None).fit()
    found = ir.anova_lm(result, typ=typ)
    assert_table(found, R["anova"][name][str(typ)], list(found.columns))


@pytest.mark.parametrize("typ", [2, 3])
def test_robust_tests_against_car(typ):
    model = ir.ols("y ~ x + a * b", panel())
    for result, robust in ((model.fit(), "hc3"), (model.fit(cov_type="HC3"), None)):
        found = ir.anova_lm(result, typ=typ, robust=robust)
        assert_table(found, R["robust"][str(typ)], ["df", "F", "PR(>F)"])


@pytest.mark.parametrize("typ", [1, 2, 3])
@pytest.mark.parametrize("data", [panel(), with_an_empty_cell()], ids=["full", "empty cell"])
def test_coding_and_units_do_not_matter(typ, data):
    first, *others = (
        ir.anova_lm(ir.ols(f"y ~ {terms}", data).fit(), typ=typ)
        for terms in (
            "x + a * b",
            "I(1e8 * x) + C(a, Sum) * C(b, Helmert)",
            "x + C(a, Treatment('a3')) * C(b, Poly)",
        )
    )
    for other in others:
        assert_close(other, first)


def test_type_three_with_an_empty_cell_by_its_definition():
    """LaMotte's form: drop a term's dummies, and keep of the interaction only what they cannot fit."""
    data = with_an_empty_cell()
    found = ir.anova_lm(ir.ols("y ~ a * b", data).fit(), typ=3)
    a, b, cells = (pd.get_dummies(f).to_numpy(float) for f in (data.a, data.b, data.a + data.b))

    def hat(*columns):
        return np.hstack(columns) @ np.linalg.pinv(np.hstack(columns), 1e-10)

    kept = cells @ cells.T @ (hat(cells) - hat(a, b))
    for name, other, df in (("a", b, 2), ("b", a, 3)):
        assert found.df[name] == df
        assert_close(found.sum_sq[name], data.y @ (hat(cells) - hat(other, kept)) @ data.y)


def test_order_typed_without_an_intercept():
    data = panel()
    found = ir.anova_lm(ir.ols("y ~ 0 + x + a", data).fit())
    assert_close(found.sum_sq["x"], (data.x @ data.y) ** 2 / (data.x @ data.x))
    assert_close(found.sum_sq.sum(), data.y @ data.y)


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_absorbed_effects_come_first(typ):
    ours, dummies = (
        ir.anova_lm(ir.ols(formula, panel()).fit(), typ=typ)
        for formula in ("y ~ x + a * b | firm", "y ~ C(firm) + x + a * b")
    )
    assert_close(ours, dummies.loc[ours.index])


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_each_column_of_an_array_is_a_term(typ):
    data = panel()
    arrays = ir.OLS(data.y.to_numpy(), ir.add_constant(data[["x", "z"]].to_numpy())).fit()
    assert_close(ir.anova_lm(arrays, typ=typ), ir.anova_lm(*fits("x + z"), typ=typ))


def test_aliased_term_has_no_test():
    result = ir.ols("y ~ x + z + twin", panel().assign(twin=lambda d: 3e7 * d.x)).fit()
    assert ir.anova_lm(result).df.tolist() == [1, 1, 0, 157]
    assert ir.anova_lm(result, typ=2).df.tolist() == [0, 1, 0, 157]
    assert result.wald_test_terms().df_constraint.tolist() == [1, 0, 1, 0]


def fits(*terms, data=None):
    return [ir.ols(f"y ~ {each}", panel() if data is None else data).fit() for each in terms]


def test_nested_models():
    small, middle, large = fits("x", "x + z", "x + z + a + b")
    found = ir.anova_lm(small, middle, large)
    assert_close(found[1:], NESTED["nested"][1:])
    assert_close(found.iloc[0], [*NESTED["nested"][0][:2], 0, np.nan, np.nan, np.nan])
    assert_close(large.compare_lr_test(small), [*NESTED["lr"], 6])
    assert_close(large.compare_f_test(middle), [*NESTED["nested"][2][4:], 5])
    assert_close(ir.anova_lm(large, middle).F[1], NESTED["nested"][2][4])


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("I(x + z)", "x + z"),
        ("x", "poly(x, 3)"),
        ("x + offset(z)", "x + z"),
        ("x", "x | firm"),
        ("x | a", "x + a + z"),
        ("x | firm", "x | firm:year"),
    ],
)
def test_nesting_is_about_spans(small, large):
    small, large = fits(small, large)
    size = small.df_resid - large.df_resid
    assert_close(large.compare_f_test(small)[0], (small.ssr - large.ssr) / size / large.scale)


def test_models_that_cannot_be_compared():
    data = panel()
    (small,), holed = fits("x"), data.assign(z=data.z.mask(data.index < 5))
    for large, words in (
        (*fits("x + z", data=holed), "different rows"),
        (*fits("x + z", data=data.assign(y=-data.y)), "different rows, responses"),
        (ir.wls("y ~ x + z", data, weights="w").fit(), "weights"),
        (*fits("z + a"), "not nested"),
        (*fits("z | firm"), "not nested"),
    ):
        for compare in (ir.anova_lm, lambda small, large: large.compare_f_test(small)):
            with pytest.raises(ir.FitError, match=words):
                compare(small, large)
    with pytest.raises(ir.FitError, match="fewer parameters"):
        small.compare_lr_test(*fits("x + z"))
    with pytest.warns(ir.InferregWarning, match="use compare_f_test"):
        fits("x + z")[0].get_robustcov_results("HC3").compare_lr_test(small)
    with pytest.raises(ir.FitError, match="every margin"):
        ir.anova_lm(*fits("a:b + a:C(year)"), typ=3)
    with pytest.raises(ir.InferregError, match="typ must be"):
        ir.anova_lm(small, typ=4)


def test_shapes_of_statsmodels():
    ours, theirs = (library.ols("y ~ a + b + x", panel()).fit() for library in (ir, smf))
    for typ in (1, 2):
        found = pd.DataFrame(ir.anova_lm(ours, typ=typ))
        pd.testing.assert_frame_equal(found, sm.stats.anova_lm(theirs, typ=typ))
    options = {"combine_terms": ["x"], "extra_constraints": [("own", [[0, 0, 0, 0, 0, 1, -1]])]}
    found = ours.wald_test_terms(True, **options).summary_frame()
    options["extra_constraints"] = [("own", np.array([[0, 0, 0, 0, 0, 1, -1]]))]
    expected = theirs.wald_test_terms(True, **options, scalar=True).summary_frame()
    assert list(found.columns) == list(expected.columns)
    assert_close(found, expected.loc[found.index])


def test_every_test_prints_in_four_formats():
    small, large = fits("x", "x + a")
    for shown, word in (
        (ir.anova_lm(large, typ=3), "Residual"),
        (pickle.loads(pickle.dumps(ir.anova_lm(small, large))), "Model 1"),
        (large.compare_f_test(small), "smaller model"),
        (large.compare_lr_test(small), "chi2"),
        (large.wald_test_terms(), "Intercept"),
        (large.t_test_pairwise("a", "tukey"), "Tukey"),
        (large.delta_method(lambda b: {"ratio": b["x"] / b["Intercept"]}), "ratio"),
        (large.bootstrap(reps=50), "percentile"),
        (large.wild_cluster_test("x", "firm", reps=99), "Rademacher"),
        (ir.partial_corr(panel(), "y", "x", on="a"), "y and x"),
    ):
        assert str(shown) == shown.as_text()
        for text in (shown.as_text(), shown.as_latex(), shown.as_html(), shown.as_markdown()):
            assert word in text


def test_a_name_that_stands_for_other_values_is_not_nested():
    data = panel()
    large = ir.ols("y ~ x + z | firm", data).fit()
    for other in (data.assign(x=data.x**2), data.assign(firm=data.year)):
        with pytest.raises(ir.InferregError, match="not nested"):
            large.compare_f_test(ir.ols("y ~ x | firm", other).fit())
    rescaled = ir.ols("y ~ x | firm", data.assign(x=data.x * 3)).fit()
    assert_close(large.compare_f_test(rescaled).pvalue, large.pvalues["z"])


CODINGS = [("a", "b"), ("C(a, Sum)", "C(b, Treatment('b1'))"), ("C(a, Helmert)", "C(b, Sum)")]


def coded(terms, a, b):
    return [term.format(a=a, b=b) for term in terms]


@pytest.mark.parametrize(("a", "b"), CODINGS)
@pytest.mark.parametrize(
    "terms",
    [
        ["0", "{a}", "{b}"],
        ["0", "x", "{a}"],
        ["0", "{b}", "x", "{a}", "{a}:{b}"],
        ["0", "C(year)", "{a}:{b}"],
        ["1", "x:{a}", "x:{b}"],
        ["1", "{a}:poly(x, 2)", "poly(x, 2):{b}"],
        ["1", "{a}:{b}", "{b}:C(z > z.median())"],
        ["1", "{a}", "{a}:{b}", "{b}:C(z > z.median())"],
    ],
    ids=" + ".join,
)
def test_type_two_drops_a_term_from_the_formula(terms, a, b):
    start, *terms = coded(terms, a, b)

    def fitted(kept):
        return ir.ols(f"y ~ {' + '.join([start, *kept])}", panel()).fit()

    found = ir.anova_lm(fitted(terms), typ=2)
    for term in terms:
        rest = [each for each in terms if not set(term.split(":")) <= set(each.split(":"))]
        small, large = fitted(rest), fitted([*rest, term])
        expected = [small.ssr - large.ssr, small.df_resid - large.df_resid]
        assert_close(found.loc[term, ["sum_sq", "df"]], expected, 1e-8)


@pytest.mark.parametrize(("a", "b"), CODINGS)
@pytest.mark.parametrize("rows", [panel, with_an_empty_cell])
@pytest.mark.parametrize(
    "terms", ["{a} + {b} + x", "{a} * {b}", "C(year) + {a} * {b}", "{a} * x + {b}"]
)
def test_an_intercept_that_two_terms_imply_changes_no_test(terms, rows, a, b):
    data = pd.concat([rows().assign(k=k) for k in range(3)], ignore_index=True)
    data["f"], right = np.random.default_rng(0).integers(1, 9, len(data)), terms.format(a=a, b=b)
    for model, y in ((ir.ols, "y"), (ir.poisson, "k"), (ir.mnlogit, "k")):
        without, usual = (
            model(f"{y} ~ {start} + {right}", data, weights="f").fit() for start in "01"
        )
        for typ in (2, 3):
            found = ir.anova_lm(without, typ=typ)
            assert_close(found, ir.anova_lm(usual, typ=typ).loc[found.index], 1e-5, 1e-7)
        assert_close(without.wald_test_terms(), usual.wald_test_terms().drop("Intercept"), 1e-5)


def test_type_three_of_slopes_that_share_their_margin():
    first, *others = (
        ir.anova_lm(ir.ols(f"y ~ x:C(year) + x:{a} + x:{b} + x:{a}:{b}", panel()).fit(), typ=3)
        for a, b in CODINGS
    )
    usual = ir.anova_lm(ir.ols("y ~ x + x:C(year) + x:a + x:b + x:a:b", panel()).fit(), typ=3)
    for found in (first, *others):
        assert_close(found, usual.drop("x"), 1e-8)
