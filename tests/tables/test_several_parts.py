"""Tables and plots of models with a second predictor, cut points or a dispersion."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import inferreg as ir

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(["a", "b"], 300)})
DATA["y"] = rng.poisson(np.exp(1 + DATA.x / 2) * rng.gamma(2, 0.5, 300))
DATA["grade"] = DATA.y.clip(upper=2)


def hurdle():
    return ir.hurdle("y ~ x + g", DATA, family="negbin").fit()


def body(*args, **options):
    table = ir.summary_col(*args, **options).tables[0]
    first, last = sorted(table.rules)
    return {row[0]: row[1] for row in table.rows[first:last] if row[0]}


def test_each_part_is_together_and_alpha_has_no_stars():
    rows = body(hurdle(), stars=True)
    count = ["g[T.b]", "x", "Intercept"]
    assert list(rows) == [*count, *(f"zero_{name}" for name in count), "alpha"]
    assert "*" in rows["x"]
    assert "*" not in rows["alpha"]


def test_names_reach_both_parts():
    rows = body(hurdle(), rename={"x": "Dose"}, drop=["Intercept"], fixed_effects=["g"])
    assert list(rows) == ["Dose", "zero: Dose", "alpha"]
    rows = body(hurdle(), rename={"zero_x": "Any", "zero": "Use"}, drop=["g"])
    assert list(rows) == ["x", "Intercept", "Any", "Use: Intercept", "alpha"]


def test_a_table_says_what_is_no_ratio_and_what_is_at_a_limit():
    shown = ir.summary_col(ir.ordinal("grade ~ x", DATA).fit(), exponentiate=True)
    assert "Not exponentiated: 0/1, 1/2." in shown.notes
    shown = str(ir.summary_col(ir.negativebinomial("grade ~ x", DATA).fit()))
    assert "boundary" in shown
    assert "NaN" not in shown


def test_ratios_are_drawn_about_one_without_other_parameters():
    for fit, names in (
        (hurdle(), ["g[T.b]", "x", "zero_g[T.b]", "zero_x"]),
        (ir.ordinal("grade ~ x", DATA).fit(), ["x"]),
    ):
        ax = ir.plots.coefficients(fit, exponentiate=True, ax=Figure().subplots())
        assert [each.get_text() for each in ax.get_yticklabels()] == names
        assert ax.get_xscale() == "log"
        assert list(ax.lines[-1].get_xdata()) == [1, 1]


def test_the_parameters_of_a_curve_are_coefficients():
    fit = ir.nls("y ~ a * exp(b * x)", DATA, {"a": 1, "b": 0}).fit()
    assert all("*" in cell for cell in body(fit, stars=True).values())
    assert len(ir.plots.coefficients(fit, ax=Figure().subplots()).get_yticklabels()) == 2


def test_a_long_model_name_is_wrapped_in_latex():
    fits = [ir.negativebinomial("y ~ x", DATA).fit(), hurdle()]
    assert r"Negative\\Binomial" in ir.summary_col(fits).as_latex()


def test_a_negative_binomial_has_added_variable_plots():
    fit = ir.negativebinomial("y ~ x + g", DATA).fit()
    assert ir.plots.added_variable(fit, "x", ax=Figure().subplots()).get_xlabel() == "x | others"


def test_a_table_says_that_a_curve_is_on_a_bound():
    fit = ir.nls("y ~ a * exp(b * x)", DATA, {"a": 1, "b": 1}, bounds={"b": (1, 2)}).fit()
    assert "on a bound" in ir.summary_col(fit).notes[-1]
