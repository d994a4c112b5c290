"""Tables as a journal prints them."""

import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close, table
from tests.tables.test_side_by_side import rows

DATA = table()
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")


def limits(cell):
    return [float(each) for each in cell.strip("[]").split(",")]


def test_ratios_with_their_intervals():
    fits = [
        ir.logit("binary ~ x + z", DATA).fit(),
        ir.poisson("events ~ x", DATA).fit(cov_type="HC1"),
        ir.ols("y ~ x", DATA).fit(),
        ir.mnlogit("choice ~ x", DATA).fit(),
    ]
    found = rows(fits, "%.8f", exponentiate=True, below="ci", alpha=0.1)
    assert found["Estimate"] == ["odds ratio", "rate ratio", "coefficient", *["odds ratio"] * 2]
    for j, scale in enumerate([np.exp, np.exp, np.asarray]):
        assert_close(float(found["x"][j]), scale(fits[j].params["x"]), 1e-7)
        assert_close(limits(found["x below"][j]), scale(fits[j].conf_int(0.1).loc["x"]), 1e-7)
    assert_close(found["x"][3:], np.exp(fits[3].params.loc["x"]), 1e-7)
    assert "90% confidence" in ir.summary_col(fits, below="ci", alpha=0.1).notes[0]
    with pytest.raises(ir.InferregError, match="logit or a log link"):
        ir.summary_col(fits[2], exponentiate=True)


def test_profile_intervals_in_a_summary_and_a_table():
    result = ir.logit("binary ~ x", DATA[:40]).fit()
    wald, profile = result.conf_int(), result.conf_int(method="profile").loc["x"]
    report = result.summary(method="profile", exponentiate=True)
    assert_close(report.tables[1].data[2][5:], np.exp(profile), 1e-3)
    assert "profile" in report.notes[-1]
    assert_close(
        limits(rows(result, "%.8f", below="ci", method="profile")["x below"][0]), profile, 1e-6
    )
    assert_close(result.conf_int(), wald)
    classes = ir.mnlogit("choice ~ x", DATA).fit()
    shown = [row[-2:] for row in classes.summary(method="profile").tables[1].data[1:]]
    assert_close(shown, classes.conf_int(method="profile"), 1e-3)
    with pytest.raises(ir.InferregError, match="method"):
        ir.ols("y ~ x", DATA).fit().summary(method="profile")


def test_an_interaction_has_one_row_in_any_order_and_spacing():
    fits = [
        ir.ols("y ~ I(x**2) + z:g | firm:year", DATA).fit(),
        ir.ols("y ~ I(x**2) + g:z | year:firm", DATA).fit(),
        ir.ols("y ~ I(x**2) + g:z + C(year):C(flag)", DATA).fit(),
    ]
    found = rows(fits, rename={"I(x**2)": "Square", "firm": "Firm"}, fixed_effects=["flag:year"])
    assert all(found["z:g[a]"]) and all(found["Square"])
    assert [label for label in found if "effects" in label] == [
        "Firm × year effects",
        "flag:year effects",
    ]
    assert found["Firm × year effects"] == ["Yes", "Yes", "No"]
    assert found["flag:year effects"] == ["No", "No", "Yes"]
    assert not any("g[" in label for label in rows(fits, drop=["g:z"]))


def test_literal_rows_and_more_statistics(tmp_path):
    fits = [
        ir.wls("y ~ x", DATA, weights="w").fit(cluster="firm"),
        ir.logit("events + f ~ x", DATA).fit(cluster=["firm", "year"]),
        ir.mnlogit("choice ~ x", DATA).fit(),
    ]
    fits[0].save(tmp_path / "fit")
    fits[0] = ir.load(tmp_path / "fit")
    literal = {"Controls": [False, True, "Some"], "Sample": "All"}
    found = rows(fits, rows=literal, statistics=["n_groups", "response_mean"])
    assert found["Controls"] == ["No", "Yes", "Some", "Some"]
    assert found["Sample"] == ["All"] * 4
    assert found["Clusters"] == ["15", "15 / 8", "", ""]
    means = np.average(DATA.y, weights=DATA.w), DATA.events.sum() / (DATA.events + DATA.f).sum()
    assert_close(found["Mean of response"][:2], means, 1e-3)
    with pytest.raises(ir.InferregError, match="2 values for 3 models"):
        ir.summary_col(fits, rows={"Controls": [True, False]})


def test_no_negative_zero():
    result = ir.ols("y ~ z", DATA.assign(z=DATA.z * 1e6)).fit()
    assert result.params["z"] < 0
    assert rows(result, "%.3f")["z"] == ["0.000"]


def test_spanning_headers_in_each_format():
    heading = "A heading far wider than the two columns that it stands over"
    report = ir.summary_col([ir.ols("y ~ x", DATA).fit()] * 3, headers=[heading, heading, None])
    above, rule, numbers = report.as_text().splitlines()[1:4]
    assert above.strip() == heading
    assert (
        rule.index("-")
        <= numbers.index("(1)")
        < numbers.index("(2)")
        < len(rule)
        < numbers.index("(3)")
    )
    assert r"\cmidrule(r){2-3}" in report.as_latex()
    assert re.search(f'colspan="2"[^>]*>{heading}', report.as_html())
    assert report.as_markdown().count(heading) == report.as_csv().count(heading) == 2


def test_latex_is_passed_through_only_on_purpose():
    result = ir.ols("y ~ x * g | firm", DATA).fit()
    rename = {"x": ir.Latex(r"$\beta$", "beta"), "g": "$g_1$", "firm": ir.Latex(r"\emph{Firm}")}
    report = ir.summary_col(result, rename=rename, notes=[ir.Latex(r"See \ref{a}.")], caption="T")
    for part in (r"$\beta$ $\times$ \$g\_1\$: b", r"\emph{Firm} effects", r"See \ref{a}."):
        assert part in report.as_latex()
    assert "beta × $g_1$: b" in report.as_text()
    alone = report.as_latex(tabular=True)
    assert alone.startswith(r"\begin{tabular}") and alone.endswith(r"\end{tabular}")


def test_a_bound_on_a_p_value_is_read_as_a_number():
    grid = ir.ols("I(x + y / 1e4) ~ x + z", DATA).fit().summary().tables[1]
    assert grid.data[2][4] == "<1e-300"
    assert pd.read_csv(io.StringIO(grid.as_csv()))["P>|t|"][1] == pytest.approx(1e-300, abs=0)
    cells = re.findall("<td[^>]*>(.*?)</td>", grid.as_html())
    assert float(re.sub("<[^>]*>", "", cells[7 + 4])) == 1e-300


def compiled(folder, body, preamble=""):
    """What TeX finds wrong with a document."""
    start = rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}"
    (folder / "page.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "page.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    return re.findall("^(?:!|Overfull|LaTeX Warning: Float).*", log.stdout, re.MULTILINE)


@needs_tex
@pytest.mark.parametrize(
    ("models", "preamble"), [(6, ""), (9, r"\textwidth=550pt\textheight=345pt")]
)
def test_tables_fit_their_page(tmp_path, models, preamble):
    data = DATA.assign(
        school=DATA.g.map({"a": "High school", "b": "College", "c": "Advanced degree"})
    )
    fits = [ir.ols("y ~ x + school + I(z**2) | year", data).fit(cluster="firm")] * models
    parts = [
        ir.summary_col(fits, stars=True, caption="Wide", rename={"y": "Log hourly wage"}),
        fits[0].t_test_pairwise("school"),
        fits[0],
    ]
    assert compiled(tmp_path, "\n".join(each.as_latex() for each in parts), preamble) == []


@needs_tex
def test_a_long_table_goes_on_over_pages(tmp_path):
    result = ir.ols("y ~ C(level)", DATA.assign(level=np.arange(240) % 80)).fit()
    side = ir.summary_col(result, caption="Long").as_latex()
    assert all(side.count(f"[T.{k}]") == 1 for k in range(1, 80))
    assert side.count(r"\caption") == 1 < side.count(r"& (1) \\") == side.count(r"\begin{table}")
    assert "\\midrule\n & $(" not in side
    assert compiled(tmp_path, side + result.as_latex()) == []


@needs_tex
@pytest.mark.parametrize("level", ["mol⁻¹ CO₂", "доход", "«Wałęsa»"])
def test_latex_says_what_its_letters_need(tmp_path, level):
    source = ir.ols("y ~ u", DATA.assign(u=["a", level] * 120)).fit().as_latex()
    preamble = "".join(re.findall("^% Needs (.*)", source))
    assert bool(preamble) == ("mol" not in level)
    assert compiled(tmp_path, source, preamble) == []


def test_means_and_contrasts_are_renamed_and_say_what_they_are():
    result = ir.logit("binary ~ g + x", DATA).fit()
    means = result.means("g")
    columns = [result, means, means.contrast(measure="ratio")]
    found = rows(columns, "%.8f", rename={"g": "Arm"}, exponentiate=True, below="ci")
    assert found["Estimate"] == ["odds ratio", "mean", "ratio"]
    assert_close(float(found["Arm = b"][1]), np.asarray(means.effect)[1], 1e-7)
    assert_close(limits(found["Arm: b / a below"][2]), np.asarray(columns[2].conf_int())[0], 1e-7)
    assert "(3): P-values and intervals have Tukey's" in ir.summary_col(columns).notes[-1]


def test_a_trend_is_not_called_effects():
    data = DATA.assign(year=np.arange(len(DATA)) % 5)
    forms = ["x | year", "x + year", "x + C(year)", "i(year, x, ref=0)"]
    fits = [ir.ols(f"y ~ {form}", data).fit() for form in forms]
    found = rows(fits, rename={"year": "Year"})
    assert [cell == "Yes" for cell in found["Year effects"]] == [True, False, True, False]
    assert "Year: 1 × x" in found


@needs_tex
def test_intervals_of_six_models_and_a_fit_for_many_groups_fit_the_page(tmp_path):
    model = ir.ols("y ~ I(1000 * x) + g", DATA.assign(part=DATA.index % 14))
    six = ir.summary_col([model.fit()] * 6, below="ci", stars=True)
    fits = model.fit_by("part")
    many = ir.summary_col(fits, "%.6f", headers=["Early"] * 7 + ["Late"] * 7).as_latex()
    assert compiled(tmp_path, six.as_latex() + many) == []
    assert all(many.count(f"{each:.6f}") == 1 for each in fits.params["Intercept"])
    (problem,) = compiled(tmp_path, ir.summary_col([model.fit()] * 12).as_latex())
    assert "graphicx" in problem


def test_levels_quoted_names_and_slopes_are_labelled():
    data = DATA.rename(columns={"x": "x.1"})
    result = ir.ols("y ~ Q('x.1') + g | firm[z]", data).fit()
    names = {"x.1": "Dose", "a": "Placebo", "b": "Drug", "firm": "Firm"}
    found = rows([result, result.means("g").contrast("reference")], rename=names)
    assert {"Dose", "g: Drug", "g[T.c]", "g: Drug - Placebo", "g: c - Placebo"} <= found.keys()
    assert found["Firm effects"] == found["Firm × z slopes"] == ["Yes", "Yes"]


def test_a_ratio_without_a_standard_error_is_not_rounded_to_one():
    result = ir.ridge("binary ~ I(1e5 * x)", DATA, family=ir.families.Binomial()).fit(lam=1)
    (shown,) = rows(result, exponentiate=True)[result.params.index[1]]
    assert_close(np.log(float(shown)), result.params.iloc[1], 0.05)


def test_a_table_says_that_an_estimate_has_no_standard_error():
    data = DATA.assign(alone=1.0 * (DATA.firm == DATA.firm[0]))
    result = ir.ols("y ~ x + alone", data).fit(cluster="firm")
    assert "no standard error" in ir.summary_col(result).notes[-1]
    assert "no standard error" not in ir.summary_col(result, drop="alone").notes[-1]
