"""Plots with several curves, and those of probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import inferreg as ir
from inferreg import plots
from tests.plots.test_plots import DATA, closed, line  # noqa: F401
from tests.support import assert_close


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_curve_for_each_level_over_its_own_rows():
    data = DATA.assign(x=DATA.x + 5 * (DATA.g == "c"))
    result = ir.ols("y ~ x * g + z", data).fit()
    ax = plots.fit(result, "x", by="g", at={"z": 2.0})
    assert legend(ax) == ["g = a", "g = b", "g = c"]
    for (level, rows), points in zip(data.groupby("g"), ax.collections, strict=False):
        x, y = line(ax, f"g = {level}")
        assert_close(y, result.predict(pd.DataFrame({"x": x, "g": level, "z": 2.0})))
        assert_close(x[[0, -1]], [rows.x.min(), rows.x.max()], atol=0.1)
        assert_close(points.get_offsets()[:, 1], rows.y + result.params["z"] * (2 - rows.z))


def test_curves_at_values_of_a_number_and_across_levels():
    result = ir.logit("binary ~ g * z", DATA).fit()
    assert len(legend(plots.fit(result, "g", by="z"))) == 3 + 1
    ax = plots.fit(result, "g", by="z", at={"z": [1.5, 2.5]})
    assert_close(line(ax, "z = 2.5")[1], result.predict({"g": list("abc"), "z": [2.5] * 3}))
    for by, message in (("g", "both"), ("w", "not a predictor"), (["z"], "not a predictor")):
        with pytest.raises(ir.InferregError, match=message):
            plots.fit(result, "g", by=by)


def test_several_fits_are_told_apart():
    mean, median = ir.ols("y ~ x", DATA).fit(), ir.quantreg("y ~ x", DATA).fit()
    ax = plots.fit([mean, median])
    assert legend(ax) == ["OLS", "QuantReg (q = 0.5)"]
    x, y = line(ax, "QuantReg")
    assert_close(y, median.predict({"x": x}))
    assert len(ax.collections) == 1
    flat = ir.ols("y ~ 1", DATA).fit()
    assert legend(plots.fit([flat, mean])) == ["y ~ 1", "y ~ x"]
    assert_close(line(plots.fit({"flat": flat, "line": mean}), "flat")[1], DATA.y.mean())
    ax = plots.fit(median, ax=plots.fit(mean))
    curves = [each for each in ax.lines if "~" in each.get_label()]
    assert len({each.get_color() for each in curves}) == 2
    assert "Fit" not in legend(ax)
    with pytest.raises(ir.InferregError, match="one response"):
        plots.fit([mean, ir.ols("z ~ x", DATA).fit()])


@pytest.mark.parametrize("term", ["pd.cut(k, [-1, 3, 7, 12])", "I(k > 4)", "C(k // 4)"])
def test_a_binned_number_is_drawn_as_steps(term):
    result = ir.ols(f"y ~ {term}", DATA.assign(k=DATA.k * 0.9)).fit()
    ax = plots.fit(result)
    x, y = line(ax, "Fit")
    assert_close(x, 0.9 * np.arange(12))
    assert_close(y, result.predict({"k": x}))
    assert ax.lines[0].get_drawstyle() == "steps-mid"


def test_ratios_are_on_a_log_scale():
    odds = ir.logit("binary ~ x + z", DATA).fit()
    ax = plots.coefficients(odds, exponentiate=True)
    limits = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_close(limits, np.exp(odds.conf_int().loc[["x", "z"]]))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio, with its 95% interval")
    assert list(ax.lines[-1].get_xdata()) == [1, 1]
    with pytest.raises(ir.InferregError, match="share no axis"):
        plots.coefficients([odds, ir.ols("y ~ x", DATA).fit()], exponentiate=True)


def test_calibration_in_bins_with_wilsons_intervals():
    result = ir.logit("binary ~ x + z", DATA).fit()
    ax, p = plots.calibration(result, bins=4), result.predict()
    bins = DATA.assign(p=p).groupby(pd.qcut(p, 4), observed=True)
    assert_close(ax.lines[0].get_xydata(), bins[["p", "binary"]].mean())
    wilson = [stats.binomtest(k, 60).proportion_ci(method="wilson") for k in bins.binary.sum()]
    assert_close([segment[:, 1] for segment in ax.collections[0].get_segments()], wilson)


def test_calibration_and_roc_out_of_fold():
    models = {name: ir.logit(f"binary ~ {name}", DATA, freq_weights="f") for name in "xz"}
    found = ir.cross_validate(models, 3)
    means = [np.average(each, weights=DATA.f) for each in (found.predictions["z"], DATA.binary)]
    assert_close(line(plots.calibration(found, bins=1), "z")[:, 0], means)
    assert legend(plots.roc(found))[0] == f"x, AUC {found.roc('x').auc:.3f}"
    with pytest.raises(TypeError, match="binary model"):
        plots.calibration(ir.ols("y ~ x", DATA).fit())


def test_a_logit_has_binned_residuals_that_show_a_missing_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4_000)
    data = {"x": x, "y": rng.logistic(size=4_000) < x + x**2 - 1}

    def outside(formula):
        ax = plots.residuals(ir.logit(formula, data).fit())[0, 1]
        return np.mean(np.abs(ax.collections[0].get_offsets()[:, 1]) > line(ax, "± 2")[1])

    assert outside("y ~ x + I(x**2)") < 0.1 < 0.5 < outside("y ~ x")


def test_calibration_intervals_do_not_shrink_with_the_scale_of_sampling_weights():
    plain = ir.logit("binary ~ x", DATA).fit()
    scaled = ir.logit("binary ~ x", DATA.assign(w=1000.0), sampling_weights="w").fit()
    assert_close(*(plots.calibration(r).collections[0].get_segments() for r in (plain, scaled)))


def ticks(ax):
    return [each.get_text() for each in ax.get_yticklabels()]


def test_coefficients_are_chosen_and_labelled_by_their_factor():
    result = ir.ols("y ~ x + g", DATA).fit()
    ax = plots.coefficients(result, ["g", "x"], rename={"g": "Arm", "c": "High"})
    assert ticks(ax) == ["Arm: b", "Arm: High", "x"]
    assert_close(ax.lines[0].get_xdata(), result.params[["g[T.b]", "g[T.c]", "x"]])


def test_one_coefficient_of_several_fits_is_a_forest_plot():
    fits = ir.ols("y ~ x + z", DATA).fit_by("g")
    ax = plots.coefficients(fits, "x")
    assert (ticks(ax), ax.get_title(), ax.get_legend()) == (["a", "b", "c"], "x", None)
    assert_close(ax.lines[0].get_xdata(), fits.params["x"])
    ends = [each[:, 0] for each in ax.collections[0].get_segments()]
    assert_close(ends, [each.conf_int().loc["x"] for each in fits.values()])
