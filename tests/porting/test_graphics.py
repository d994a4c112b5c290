"""`inferreg.graphics` draws the right numbers, and returns figures."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from scipy import stats
from statsmodels.stats.outliers_influence import summary_table

import inferreg as ir
from inferreg import graphics
from tests.contract.case import all_cases
from tests.plots.test_plots import closed  # noqa: F401
from tests.support import assert_close, table

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

DATA = table(60).rename(index="row {}".format)
DATA.loc["row 4", "z"] = np.nan
USED = DATA.dropna()
FORMULA = "y ~ g + x + z"
PLAIN, WEIGHTED = ir.ols(FORMULA, DATA).fit(), ir.wls(FORMULA, DATA, weights="w").fit()
COUNTS = ir.poisson("events ~ g + x + z", DATA).fit()


def points(figure, panel=0, line=0):
    return np.asarray(figure.axes[panel].lines[line].get_xydata()).T


def labels(figure):
    return {text.get_text() for text in figure.axes[0].texts}


@pytest.mark.parametrize(
    ("name", "arguments", "panels"),
    [
        ("plot_fit", ["x"], 1),
        ("plot_ccpr", [3], 1),
        ("plot_ccpr_grid", [], 4),
        ("plot_partregress_grid", [], 5),
        ("plot_regress_exog", ["z"], 4),
        ("plot_leverage_resid2", [], 1),
    ],
)
def test_the_points_are_those_of_statsmodels(name, arguments, panels):
    ours = getattr(graphics, name)(PLAIN, *arguments)
    theirs = getattr(sm.graphics, name)(smf.ols(FORMULA, DATA).fit(), *arguments)
    assert len(ours.axes) == panels
    for panel in range(panels):
        found, expected = (points(each, panel) for each in (ours, theirs))
        assert_close(found[:, found[1].argsort()], expected[:, expected[1].argsort()], 1e-8, 1e-10)


def test_fit_has_each_weighted_rows_interval():
    figure = graphics.plot_fit(WEIGHTED, "x", y_true=2 * DATA.x, color="k")
    limits = WEIGHTED.get_prediction().conf_int(obs=True)
    assert_close(np.array(figure.axes[0].collections[0].get_segments())[:, :, 1], limits)
    assert_close(points(figure, line=1)[1], 2 * np.sort(USED.x))
    assert_close(points(figure, line=2)[1], WEIGHTED.fittedvalues[USED.x.sort_values().index])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_partial_regression_uses_the_weights(frame):
    result = ir.wls(FORMULA, frame(DATA), weights="w").fit()
    expected = [smf.wls(f"{each} ~ g + z", USED, weights=USED.w).fit().resid for each in "xy"]
    assert_close(points(graphics.plot_partregress_grid(result, "x")), expected)


def test_a_glm_is_drawn_on_its_own_scales():
    mean = COUNTS.predict()
    expected = COUNTS.params["x"] * USED.x + (USED.events - mean) / mean
    assert_close(points(graphics.plot_ccpr(COUNTS, "x")), [USED.x, expected], 1e-7)
    pearson = (USED.events - mean) / mean**0.5
    assert_close(points(graphics.plot_regress_exog(COUNTS, "x"), 1), [USED.x, pearson])


def test_partial_regression_from_text_and_from_arrays():
    expected = [smf.ols(f"{each} ~ z + k", USED).fit().resid for each in "xy"]
    others = ir.add_constant(DATA[["z", "k"]])
    for arguments in [
        ("y", "x", ["z", "k"], DATA),
        ("y", "x", "z + k", pl.from_pandas(DATA)),
        (DATA.y, DATA.x[::-1], others),
        (DATA.y.to_numpy(), DATA.x.tolist(), others.to_numpy()),
    ]:
        figure, coordinates = graphics.plot_partregress(*arguments, ret_coords=True)
        assert_close(coordinates, expected)
        assert_close(points(figure), expected)
    assert labels(graphics.plot_partregress("y", "x", ["z"], DATA)) == set(USED.index)
    assert_close(points(graphics.plot_partregress(DATA.y, DATA.x, [])), [DATA.x, DATA.y])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("y", "g", ["z"], DATA), "adds 2"),
        (("y", "flag", ["I(2 * flag)"], DATA), "Nothing of"),
        (("y", DATA.x, ["z"], DATA), "all as arrays"),
    ],
)
def test_partial_regression_refuses(arguments, message):
    with pytest.raises(ir.InferregError, match=message):
        graphics.plot_partregress(*arguments)


@pytest.mark.parametrize("result", [WEIGHTED, COUNTS], ids=["wls", "glm"])
def test_influence(result):
    influence, figure = ir.stats.OLSInfluence(result), graphics.influence_plot(result)
    marks, leverage = figure.axes[0].collections[0], influence.hat_matrix_diag
    assert_close(marks.get_offsets().T, [leverage, influence.resid_studentized_external])
    assert_close(np.corrcoef(marks.get_sizes(), influence.cooks_d)[0, 1], 1)
    large = np.abs(influence.resid_studentized_external) > stats.t.ppf(0.975, 54)
    assert labels(figure) == set(USED.index[large | (leverage > 10 / 59)])
    assert labels(influence.plot_index(threshold=0.05)) == set(USED.index[influence.cooks_d > 0.05])
    assert_close(points(influence.plot_index("dfbeta", idx=3))[1], influence.dfbetas[:, 3])


def test_tables_of_influence():
    theirs = smf.ols(FORMULA, DATA).fit()
    assert_close(ir.stats.summary_table(PLAIN, 0.1)[1], summary_table(theirs, 0.1)[1])
    for name in ("influence", "resid_std"):
        assert_close(getattr(PLAIN.get_influence(), name), getattr(theirs.get_influence(), name))
    assert "row 59" in str(PLAIN.get_influence().summary_table())


@pytest.mark.parametrize("line", ["s", "r", "q"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit": True, "a": 0.5},
        {"dist": stats.t, "distargs": (4,), "loc": 1},
        {"dist": stats.t(3)},
    ],
    ids=["normal", "fitted", "t", "frozen"],
)
def test_quantiles(line, options):
    ours, theirs = ir.qqplot(DATA.z, line=line, **options), sm.qqplot(USED.z, line=line, **options)
    assert_close(points(ours), points(theirs))
    assert_close(points(ours, line=1), points(theirs, line=1)[:, [0, -1]])


def test_probabilities():
    figure = ir.ProbPlot([3, 1, 5], loc=3, scale=2).ppplot(line="45")
    assert_close(points(figure), [[0.25, 0.5, 0.75], stats.norm.cdf([-1, 0, 1])])
    assert_close(*points(figure, line=1))
    with pytest.raises(ir.DataError, match="res.resid"):
        ir.qqplot(PLAIN)


def test_interactions_keep_the_order_of_categories():
    x = DATA.g.astype(pd.CategoricalDtype(list("cab")))
    figure = graphics.interaction_plot(x, DATA.flag[::-1], DATA.z, np.median, colors="rb", ms=9)
    assert [each.get_text() for each in figure.axes[0].get_xticklabels()] == list("cab")
    assert_close(points(figure, line=1)[1], DATA[DATA.flag].groupby("g").z.median()[list("cab")])
    assert figure.axes[0].get_ylabel() == "median of z"
    polars = pl.from_pandas(DATA)
    figure = graphics.interaction_plot(polars["f"], polars["g"], polars["y"])
    assert_close(points(figure), [[1, 2, 3], DATA[DATA.g == "a"].groupby("f").y.mean()])


def test_lines_leave_the_view_on_the_data():
    result = ir.OLS(DATA.y, ir.add_constant(DATA.x + 1000, prepend=False)).fit()
    ax = pyplot.subplots()[1]
    ax.plot(DATA.x + 1000, DATA.y, "o")
    graphics.abline_plot(model_results=result, horiz=0, ax=ax, c="k")
    x, y = ax.lines[1].get_xy1()
    assert_close(y, result.params["const"] + result.params["x"] * x)
    assert ax.get_xlim()[0] > 990 and ax.lines[2].get_ydata()[0] == 0
    assert_close(
        points(graphics.add_lowess(ax, frac=0.5), line=3).T, ir.lowess(DATA.y, DATA.x + 1000, 0.5)
    )
    with pytest.raises(ir.InferregError, match="one predictor"):
        graphics.abline_plot(model_results=PLAIN)


def test_tukeys_bars():
    found = ir.stats.pairwise_tukeyhsd(DATA.y, DATA.g)
    bars = [
        each.get_segments()[0][:, 0] for each in found.plot_simultaneous("b").axes[0].collections
    ]
    assert_close(bars, found.means[:, None] + np.outer(found.halfwidths, [-1, 1]))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_script_may_give_the_figure_and_tighten_it():
    figure = pyplot.figure()
    assert graphics.plot_ccpr_grid(PLAIN, ["x", "z"], (2, 1), figure) is figure
    graphics.influence_plot(PLAIN).tight_layout(pad=1)


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_every_model_is_drawn_or_refused(case):
    result, ax = case.run(), pyplot.subplots()[1]
    for draw in (graphics.plot_fit, graphics.plot_ccpr):
        with suppress(ir.InferregError):
            draw(result, "z", ax=ax.clear() or ax)
            assert np.isfinite(points(ax.figure)).all()
