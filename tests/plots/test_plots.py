"""Each plot draws the result's own numbers under the user's names."""

import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import inferreg as ir
from inferreg import plots
from tests.contract.case import all_cases
from tests.support import assert_close, table

matplotlib.use("Agg")
DATA = table()


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def result():
    return ir.ols("y ~ x + I(x**2) + z + g", DATA).fit()


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata().T


def test_fit_and_its_bands(result):
    own = pyplot.subplots()[1]
    ax = plots.fit(result, "x", at={"z": 2.0, "g": "c"}, alpha=0.1, ax=own)
    x, y = line(ax, "Fit")
    expected = result.get_prediction(pd.DataFrame({"x": x, "z": 2.0, "g": "c"})).summary_frame(0.1)
    assert ax is own
    assert_close(y, expected["mean"])
    assert_close(line(ax, "90% prediction")[1], expected["obs_ci_lower"])
    assert_close(
        ax.collections[1].get_paths()[0].vertices[:, 1].max(), expected["mean_ci_upper"].max()
    )
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == (
        "x",
        "y, adjusted",
        "At z = 2, g = c",
    )
    assert [t.get_text() for t in plots.fit(result, "g").get_xticklabels()] == ["a", "b", "c"]
    with pytest.raises(ir.InferregError, match="not a predictor"):
        plots.fit(result, "w")


def test_fit_from_arrays_and_with_an_exposure():
    arrays = ir.OLS(DATA.y.to_numpy(), ir.add_constant(DATA.x.to_numpy())).fit()
    x, y = line(plots.fit(arrays), "Fit")
    assert_close(y, arrays.params[0] + arrays.params[1] * x)
    counts = ir.poisson("events ~ x", DATA, exposure=np.full(240, 2.0)).fit()
    x, y = line(plots.fit(counts), "Fit")
    assert_close(y, counts.predict({"x": x}, exposure=2.0))


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_every_kind_of_result_has_a_fit_and_coefficients(case):
    fitted, (first, second) = case.run(), pyplot.subplots(2)[1]
    assert np.isfinite(plots.fit(fitted, "z", ax=first).lines[-1].get_ydata()).all()
    name = "b1" if "b1" in fitted.names else "k"  # A curve names its own parameters.
    (label,) = plots.coefficients(fitted, [name], ax=second).get_yticklabels()
    assert label.get_text() == name


def test_residual_panels(result):
    grid, influence = plots.residuals(result), result.get_influence()
    assert_close(grid[0, 0].collections[0].get_offsets().T, [result.fittedvalues, result.resid])
    standard = influence.resid_studentized_internal
    assert_close(grid[0, 1].collections[0].get_offsets()[:, 1], np.sort(standard))
    assert_close(grid[1, 1].collections[0].get_offsets().T, [influence.hat_matrix_diag, standard])
    assert grid[1, 1].texts[0].get_text() == str(np.argmax(influence.cooks_d))
    assert (
        plots.residuals(ir.poisson("events ~ x", DATA).fit())[0, 0].get_ylabel()
        == "Pearson residual"
    )


def test_many_rows_become_a_density_that_keeps_outliers():
    data = table(60_000)
    data.loc[7, "y"] = 40
    grid = plots.residuals(ir.ols("y ~ x + z", data).fit())
    mesh, points = grid[0, 0].collections
    assert mesh.get_array().sum() + len(points.get_offsets()) == 60_000
    assert len(points.get_offsets()) < 2_000
    assert points.get_offsets()[:, 1].max() > 35
    assert grid[0, 1].collections[0].get_offsets()[:, 1].max() > 30
    grid[0, 0].figure.canvas.draw()


def test_added_variable_is_the_partial_regression():
    fitted = ir.wls("y ~ x + z + g", DATA, weights="w").fit()
    expected = [ir.wls(f"{v} ~ z + g", DATA, weights="w").fit().resid for v in "xy"]
    assert_close(plots.added_variable(fitted, "x").collections[0].get_offsets().T, expected, 1e-7)
    assert len(plots.added_variable(fitted)) == 4
    with pytest.raises(ir.InferregError, match="one panel"):
        plots.added_variable(fitted, ax=pyplot.gca())


def test_coefficients_distribution_and_ellipse(result):
    ax = plots.coefficients({"$a$": result, "_b": ir.ols("y ~ x", DATA).fit()}, ["z", "x"])
    limits = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_close(limits, result.conf_int().loc[["z", "x"]])
    assert [t.get_text().strip() for t in ax.get_legend().get_texts()] == [r"\$a\$", "_b"]
    x, density = plots.distribution(result, "z").lines[0].get_xydata().T
    assert_close(density, result.distribution("z").pdf(x))
    assert_close(
        line(plots.ellipse(result, "x", "z"), "95% joint").T, result.conf_ellipse("x", "z")
    )


def test_paths_and_cross_validation():
    model = ir.lasso("y ~ x + z + k + w", DATA)
    fitted, path = model.fit(), model.path()
    assert_close(line(plots.path(path, standardize=False), "x"), [path.lams, path.params["x"]])
    ax = plots.path(fitted, "shrinkage")
    assert_close(line(ax, "z"), [path.shrinkage, path.params["z"] * DATA.z.std(ddof=0)])
    assert_close(line(ax, "This fit")[0], fitted.shrinkage)
    assert_close(line(plots.cv(fitted), "Minimum")[0], fitted.cv.lam_min)
    degrees = ir.select_degree("y ~ x", DATA, max_degree=3)
    assert_close(plots.cv(degrees).lines[0].get_ydata(), degrees.table["loo_mse"])
    compared = ir.cross_validate({"a": ir.ols("y ~ x", DATA), "b": ir.ols("y ~ z", DATA)})
    assert_close(plots.cv(compared).lines[0].get_xdata(), compared.loss)


def test_quantile_process_with_the_least_squares_line():
    process = ir.quantreg("y ~ x", DATA).fit(q=[0.7, 0.3, 0.5])
    ax = plots.quantile_process(process)
    assert_close(line(ax, "Quantile")[1], process.params.loc["x", [0.3, 0.5, 0.7]])
    assert_close(line(ax, "OLS")[1], ir.ols("y ~ x", DATA).fit().params["x"])


def test_bias_variance_smooth_and_roc():
    fits = {k: lambda d, k=k: ir.ols(f"y ~ poly(x, {k})", d).fit() for k in (1, 3)}
    found = ir.bias_variance(fits, lambda d: np.sin(d["x"]), DATA[["x"]], sigma=1, reps=5)
    assert_close(line(plots.bias_variance(found), "Total")[1], found.mse)
    additive = ir.gam("y ~ s(x) + s(z)", DATA).fit()
    assert_close(plots.smooth(additive, "z").lines[0].get_ydata(), additive.smooth("z")["effect"])
    assert [ax.get_xlabel() for ax in plots.smooth(additive)] == ["x", "z"]
    binary = ir.logit("binary ~ x", DATA).fit()
    x, y = line(plots.roc(binary), "AUC")
    assert_close(np.trapezoid(y, x), binary.auc)


@pytest.mark.parametrize(
    "name", ["path", "cv", "quantile_process", "bias_variance", "smooth", "roc"]
)
def test_the_wrong_kind_of_result(result, name):
    with pytest.raises(TypeError, match=f"plots.{name} takes"):
        getattr(plots, name)(result)


def test_without_matplotlib(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plots.fit(result)


def test_binned_responses_count_frequency_weights():
    data = {"y": [0, 1, 0, 1], "g": list("aabb"), "count": [9, 1, 2, 8]}
    ax = ir.plots.fit(ir.logit("y ~ g", data, freq_weights="count").fit())
    (bins,) = (line for line in ax.lines if line.get_label() == "Data, in bins")
    assert bins.get_ydata() == pytest.approx([0.1, 0.8])
