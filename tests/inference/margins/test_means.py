"""Means and contrasts, against emmeans, marginaleffects and their definitions."""

import tracemalloc
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close, reference, table

R = reference("means")
DATA = panel().assign(
    event=lambda d: 1 * (d.y > 0.5), count=lambda d: (d.w * np.exp(d.y / 4)).round()
)
OVER = pytest.mark.parametrize("over", ["data", "balanced"])


@cache
def fit(name):
    linear = ir.ols("y ~ x * a + a * b + log(z)", DATA)
    if name == "clustered":
        return linear.fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    return {
        "linear": linear,
        "logit": ir.logit("event ~ x * a + b + z", DATA),
        "rates": ir.poisson("count ~ x + a + b", DATA, exposure="w"),
        "curved": ir.logit("event ~ ns(x, 3) + a", DATA),
        "classes": ir.mnlogit("b ~ x + a", DATA),
    }[name].fit()


def balanced(name, *variables, **options):
    return fit(name).means(*variables, over="balanced", **options)


def assert_same(found, expected, rtol=1e-8):
    assert_close([found.effect, found.sd], [expected.effect, expected.sd], rtol, 1e-12)


EMMEANS = {
    "linear": lambda: balanced("linear", "b"),
    "pairs": lambda: balanced("linear", "b").contrast(),
    "holm": lambda: balanced("linear", "b").contrast(adjust="holm"),
    "sidak": lambda: balanced("linear", "b").contrast(adjust="sidak"),
    "weights": lambda: balanced("linear", "b").contrast({"trend": [-3, -1, 1, 3]}),
    "within": lambda: balanced("linear", "a", by="b", at={"x": 2}).contrast(),
    "slanted": lambda: balanced("linear", "a").contrast(),
    "logit": lambda: balanced("logit", "a"),
    "odds": lambda: balanced("logit", "a").contrast(measure="odds ratio"),
    "risks": lambda: balanced("logit", "a").contrast(),
    "ratios": lambda: balanced("logit", "a").contrast(measure="ratio"),
    "rates": lambda: balanced("rates", "a"),
    "spline": lambda: balanced("curved", {"x": [0, 2]}).contrast(measure="odds ratio"),
}


@pytest.mark.parametrize("name", EMMEANS)
def test_against_emmeans(name):
    found, expected = EMMEANS[name](), np.array(R["balanced"][name])
    if name in ("pairs", "holm", "sidak"):
        expected = expected[[0, 1, 3, 2, 4, 5]]
    assert_close(np.c_[found.effect, found.sd], expected[:, :2], 1e-6)
    # R stops its search for the range's quantile at about four digits.
    assert_close(found.conf_int(), expected[:, 2:4], 1e-4, 1e-4)
    if isinstance(found, ir.Contrasts):
        assert_close(found.pvalues, expected[:, 4], 1e-5, 1e-9)


def test_clustered_means_against_emmeans():
    found = balanced("clustered", "a")
    assert_close(np.c_[found.effect, found.sd], np.array(R["balanced"]["clustered"])[:, :2])
    assert found.df_denom == 11


@pytest.mark.parametrize(("kind", "name"), [("reference", "dunnett"), ("consecutive",) * 2])
def test_dunnett_against_genz(kind, name):
    found = balanced("linear", "b").contrast(kind)
    assert_close(found.pvalues, R["balanced"][name], 2e-4, 2e-6)
    assert np.abs(found.conf_int(found.pvalues[2])[2]).min() < 1e-8


def test_dunnett_has_his_critical_values():
    """With 4 and 9 treatments, and 20 degrees of freedom, his tables give 2.65 and 2.95."""
    for groups, size, value in ((5, 5, 2.65), (10, 3, 2.95)):
        data = {"g": np.arange(groups).repeat(size), "y": table().y[: groups * size]}
        found = ir.ols("y ~ C(g)", data).fit().means("g").contrast("reference")
        assert_close((found.conf_int()[:, 1] - found.effect) / found.sd, value, 0, 0.005)


MARGINALEFFECTS = {
    "linear": lambda: fit("clustered").means("a"),
    "logit": lambda: fit("logit").means("a"),
    "link": lambda: fit("logit").means("a", scale="link"),
    "groups": lambda: fit("logit").means(by="year"),
    "within": lambda: fit("logit").means("a", by="b"),
    "numbers": lambda: fit("logit").means({"x": [0, 2]}),
    "overall": lambda: fit("logit").means(),
    "differences": lambda: fit("logit").means("a").contrast("reference"),
    "rates": lambda: fit("rates").means("a"),
    "classes": lambda: fit("classes").means("a"),
    "slopes": lambda: fit("logit").get_margeff(variables="x", by="a"),
}


@pytest.mark.parametrize("name", MARGINALEFFECTS)
def test_against_marginaleffects(name):
    """Its derivatives are finite differences."""
    found = MARGINALEFFECTS[name]()
    assert_close(np.c_[found.effect, found.sd], R["data"][name], 1e-5)


@pytest.mark.parametrize(("measure", "name"), [("ratio", "ratios"), ("odds ratio", "odds")])
def test_ratios_against_marginaleffects(measure, name):
    found = fit("logit").means("a").contrast("reference", measure=measure, adjust="none")
    log, sd = np.transpose(R["data"][name])
    assert_close(
        found.conf_int(), np.exp(log[:, None] + np.outer(sd, stats.norm.interval(0.95))), 1e-5
    )
    assert_close([found.effect, found.tvalue], [np.exp(log), log / sd], 1e-5)


@pytest.mark.filterwarnings("ignore:.*extrapolat")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("df1", "1"),
        ("df2", "df=2"),
        ("df5", "5"),
        ("knots", "knots=[0, 2], intercept=True, lower_bound=-1, upper_bound=3"),
    ],
)
def test_ns_has_the_columns_of_r(name, arguments, tmp_path):
    ir.ols(f"y ~ 0 + ns(x, {arguments})", DATA).fit().save(tmp_path / "fit")
    new = ir.load(tmp_path / "fit").schema.encode({"x": R["ns"]["at"]}, quiet=True)
    assert_close(new.rows.collect("").raw(), R["ns"][name], 1e-9, 1e-12)


def test_ns_on_dask():
    found = ir.logit("event ~ ns(x, 3) + a", dd.from_pandas(DATA, 3)).fit()
    assert_close(found.params.iloc[[0, 3, 4, 5, 1, 2]], R["ns"]["coefficients"], 1e-7)


@OVER
@pytest.mark.parametrize("scale", ["response", "link"])
def test_frequencies_and_trials_count_as_rows(over, scale):
    data = table().assign(wins=lambda d: d.binary * d.f, losses=lambda d: (1 - d.binary) * d.f)
    expected, *others = (
        model.fit().means("g", by="flag", over=over, scale=scale)
        for model in (
            ir.logit("binary ~ x * g + flag", data.loc[data.index.repeat(data.f)]),
            ir.logit("binary ~ x * g + flag", data, freq_weights="f"),
            ir.logit("wins + losses ~ x * g + flag", data),
        )
    )
    for found in others:
        assert_same(found, expected)
        assert over == "balanced" or "weighted" in found.summary().notes[0]


@OVER
@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbed_effects_are_as_dummies(over, weights):
    absorbed, dummies = (
        ir.wls(f"y ~ x * g {effects}", table(), weights=weights).fit()
        for effects in ("| firm + year", "+ C(firm) + C(year)")
    )
    assert_same(*(each.means("g", over=over) for each in (absorbed, dummies)))
    assert_same(*(each.means(by="year").contrast() for each in (absorbed, dummies)))
    assert_close(*(each.get_prediction(average=True).se for each in (absorbed, dummies)))
    assert_same(
        *(
            each.get_margeff(method="eydx", atexog={"x": 9}, variables="x")
            for each in (absorbed, dummies)
        ),
        1e-6,
    )


@OVER
def test_clustered_absorbed_effects_must_cancel(over):
    result = ir.ols("y ~ x + g | firm", table()).fit(cluster="firm")
    means = result.means("g", over=over)
    assert_same(means.contrast("reference"), result.t_test("g[T.b], g[T.c]"))
    assert "no cluster covariance" in means.summary().notes[-1]
    for ask in (lambda: means.sd, means.conf_int, means.contrast([1, 0, 0]).conf_int):
        with pytest.raises(ir.FitError, match="cancels them"):
            ask()


@pytest.mark.parametrize(("terms", "name"), [("I(z**2) | firm[z]", "z"), ("x:g | g", "g")])
def test_what_is_also_absorbed_cannot_be_changed(terms, name):
    result = ir.ols(f"y ~ x + {terms}", table()).fit()
    assert result.get_margeff().names == ["x"]
    for ask in (result.means, lambda name: result.get_margeff(variables=name)):
        with pytest.raises(ir.FormulaError, match="through absorbed effects"):
            ask(name)


def test_ratios_and_elasticities_cancel_the_effects_of_a_poisson_fit():
    result = ir.poisson("events ~ x + g | firm", table()).fit(cluster="firm")
    assert_close(result.get_margeff(method="eydx").sd, result.bse)
    assert_close(
        result.means("g").contrast("reference", measure="ratio").tvalue, result.tvalues[:2]
    )


@pytest.mark.filterwarnings("ignore:.*aliased")
@OVER
def test_an_empty_cell_is_not_estimable(over):
    data = DATA.query("not (a == 'a1' and b == 'b2')")
    with pytest.warns(ir.InferregWarning, match="'a = a1' is not estimable"):
        means = ir.ols("y ~ a * b", data).fit().means("a", over=over)
    cells = data.groupby(["a", "b"]).y.mean().unstack()
    shares = data.b.value_counts(normalize=True) if over == "data" else 1 / 4
    assert_close(means.effect, (cells * shares).sum(axis=1, skipna=False))
    with pytest.warns(ir.InferregWarning, match="not estimable"):
        found = means.contrast()
    assert list(np.isnan(found.pvalues)) == [True, True, False]


@pytest.mark.filterwarnings("ignore:.*(aliased|not estimable)")
@OVER
@pytest.mark.parametrize("terms", ["x + twin", "x + size | firm", "I(x - x.mean()) + twin"])
def test_aliasing_elsewhere_does_not_matter(over, terms):
    data = table().assign(twin=lambda d: 2 * d.x, size=lambda d: np.sqrt(d.firm))
    result = ir.ols(f"y ~ g + {terms}", data).fit()
    means = result.means("g", over=over)
    assert np.isfinite(means.sd).all() or (over == "balanced" and "|" in terms)
    assert_same(means.contrast("reference"), result.t_test("g[T.b], g[T.c]"))
    assert np.isnan(result.means({"size" if "|" in terms else "twin": [5]}, over=over).effect).all()


@OVER
def test_dask_agrees(over):
    data = table().sort_values("year")
    by = "year" if over == "data" else "flag"
    found, expected = (
        ir.poisson("events ~ ns(x, 2) * g + flag", rows, exposure="w", freq_weights="f").fit()
        for rows in (dd.from_pandas(data, 3, sort=False), data)
    )
    for ask in (
        lambda r: r.means("g", by=by, over=over),
        lambda r: r.get_margeff("mean" if over == "balanced" else "overall", by=by),
    ):
        pd.testing.assert_frame_equal(ask(found).tidy(), ask(expected).tidy(), rtol=1e-6)
    assert_close(*(each.get_prediction(average=True).se for each in (found, expected)), 1e-7)


def test_a_column_that_enters_through_thresholds():
    result = ir.ols("y ~ pd.cut(z, [0, 2, 3]) + x", DATA).fit()
    for over in ("data", "balanced"):
        found = result.means({"z": [1, 2.5]}, over=over)
        assert_close(found.effect, [result.predict(DATA.assign(z=z)).mean() for z in (1, 2.5)])
    with pytest.raises(ir.DataError, match="no level at that z"):
        result.means({"z": [7]})


def test_extrapolation_and_rows_without_a_group_are_told():
    with pytest.warns(ir.InferregWarning, match="extrapolated"):
        fit("curved").means({"x": [0, 50]})
    result = ir.ols("y ~ x", DATA.assign(a=DATA.a.where(DATA.index > 6))).fit()
    for found in (result.means(by="a"), result.get_margeff(by="a")):
        assert "without 7 rows" in found.summary().notes[0]
    assert_close(result.means(by="a").effect, result.fittedvalues[7:].groupby(DATA.a).mean())


def test_sampling_weights_count_in_averages():
    result = ir.logit("event ~ x * a", DATA, sampling_weights="w").fit()
    expected = [np.average(result.predict(DATA.assign(a=a)), weights=DATA.w) for a in ("a1", "a3")]
    assert_close(result.means({"a": ["a1", "a3"]}).effect, expected)


def test_default_values_and_reference_level():
    result = ir.ols("y ~ x + event + C(b, Treatment('b3'))", DATA).fit()
    assert_close(
        result.means("x").labels.x,
        np.quantile(DATA.x, [0, 0.25, 0.5, 0.75, 1], method="averaged_inverted_cdf"),
    )
    assert result.means("event").names == ["event = 0", "event = 1"]
    assert list(result.means("b").contrast("reference").labels.contrast) == [
        "b1 - b3",
        "b2 - b3",
        "b4 - b3",
    ]


def test_effects_by_group_and_at_several_values():
    result = fit("logit")
    found = result.get_margeff(atexog={"z": [1, 3], "b": "b2"}, variables=["a", "x"])
    each = [result.get_margeff(atexog={"z": z, "b": "b2"}).summary_frame() for z in (1, 3)]
    names = ["a[T.a2]", "a[T.a3]", "x"]
    assert_close(found.summary_frame(), pd.concat([frame.loc[names] for frame in each]))
    assert list(found.tidy().columns[:3]) == ["z", "term", "estimate"]
    curve = ir.ols("y ~ x + I(x**2) + I(x**3)", DATA).fit()
    x, b = DATA.groupby("a").x.mean(), curve.params.to_numpy()
    assert_close(
        curve.get_margeff("mean", by="a").margeff, b[1] + 2 * b[2] * x + 3 * b[3] * x**2, 1e-7
    )


@pytest.mark.parametrize("name", ["logit", "classes"])
def test_average_prediction(name):
    found = fit(name).get_prediction(DATA.assign(a="a2"), average=True)
    expected = fit(name).means(at={"a": "a2"})
    assert_close(
        [found.predicted_mean.ravel(), found.se_mean.ravel()], [expected.effect, expected.sd]
    )
    assert len(found.summary_frame()) == 1


def test_pairwise_tests_are_at_the_means_and_saved(tmp_path):
    fit("linear").save(tmp_path / "fit")
    for result in (fit("linear"), ir.load(tmp_path / "fit")):
        found = result.t_test_pairwise("a", "tukey")[["coef", "std err", "pvalue-tukey"]]
        assert_close(found, np.array(R["balanced"]["slanted"])[:, [0, 1, 4]], 1e-6)


def test_many_pairs_take_little_memory():
    rng, g = np.random.default_rng(0), np.arange(900) % 300
    result = ir.ols("y ~ C(g)", {"g": g, "y": rng.normal(size=900) + g / 50}).fit()
    tracemalloc.start()
    found = result.t_test_pairwise("g", "tukey")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(found) * 300
    some = found[found["pvalue-tukey"].between(1e-3, 0.99)].iloc[::3000]
    assert_close(
        some["pvalue-tukey"], stats.studentized_range.sf(some.t.abs() * 2**0.5, 300, 600), 1e-6
    )


def test_tables_take_means_contrasts_and_effects():
    means = fit("logit").means("a")
    columns = [means, means.contrast(measure="ratio"), fit("classes").get_margeff()]
    text = ir.summary_col(columns, float_format="%.3f").as_text()
    for shown in ("a = a1", "a: a2 / a1", "dy/dx", "b4", f"{means.effect[0]:.3f}"):
        assert shown in text


def test_plots_show_the_means():
    pyplot.switch_backend("Agg")
    means = fit("logit").means("a", by="b")
    ax = ir.plots.means(means)
    assert_close([line.get_ydata() for line in ax.lines], means.effect.reshape(4, 3))
    assert_close(np.array(ax.collections[0].get_segments())[..., 1], means.conf_int()[:3])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["a1", "a2", "a3"]
    curves = ir.plots.means(fit("classes"), {"x": np.linspace(-1, 2, 20)})
    assert_close(sum(line.get_ydata() for line in curves.lines), 1)
    assert len(ir.plots.coefficients(means.contrast()).get_yticklabels()) == 12
    pyplot.close("all")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda r: r.means("A"), "Did you mean 'a'"),
        (lambda r: r.means({"a": ["a9"]}), "no level 'a9'"),
        (lambda r: r.means({"x": ["high"]}), "numbers"),
        (lambda r: r.means({"x": []}), "no value"),
        (lambda r: r.means({"x": [1, 1]}), "twice"),
        (lambda r: r.means({"x": [1, 2]}, at={"x": 3}), "twice"),
        (lambda r: r.means(by="nothing"), "nothing"),
        (lambda r: r.means(over="rows"), "over must be"),
        (lambda r: r.means().contrast(), "only one mean"),
        (lambda r: r.means("a").contrast([1, -1]), "each of 3 means"),
        (lambda r: r.means("a").contrast("reference", adjust="tukey"), "all pairs"),
        (lambda r: r.means("a").contrast(measure="odds ratio"), "between 0 and 1"),
        (lambda r: r.means("a", scale="link").contrast(measure="ratio"), "scale="),
        (lambda r: r.get_margeff("all", by="a"), "Leave out by="),
    ],
)
def test_refusals(ask, words):
    with pytest.raises(ir.InferregError, match=words):
        ask(fit("linear"))
