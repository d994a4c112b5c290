"""Models side by side."""

import shutil
import subprocess

import numpy as np
import pytest
from maketables import ETable
from statsmodels.iolib import summary2

import inferreg as ir
from tests.support import table

DATA = table()


def rows(*args, **options):
    """The table's cells by label; those under an estimate by the label and ' below'."""
    found, last = {}, ""
    for label, *cells in ir.summary_col(*args, **options).tables[0].data[1:]:
        found[label or f"{last} below"], last = cells, label
    return found


@pytest.fixture(scope="module")
def pair():
    return [ir.ols("y ~ x", DATA).fit(), ir.ols("y ~ x * g + z", DATA).fit(cov_type="HC3")]


@pytest.fixture(scope="module")
def mixed():
    return [
        ir.ols("y ~ x + z | firm + year", DATA).fit(cluster="firm"),
        ir.logit("binary ~ x + z", DATA).fit(),
        ir.quantreg("y ~ x + z", DATA).fit(q=[0.25, 0.75]),
        ir.mnlogit("choice ~ x", DATA).fit(),
        ir.lasso("y ~ x + w", DATA).fit(lam=100),
        ir.lasso("y ~ x + w", DATA).fit(lam=10).debiased(),
        ir.gam("y ~ x + s(z)", DATA).fit(),
        ir.rlm("y ~ x", DATA).fit(),
    ]


def test_estimates_errors_and_stars(pair):
    found = rows(pair, stars=True)
    for j, result in enumerate(pair):
        for name in result.params.index:
            estimate, error = found[name][j], found[f"{name} below"][j]
            assert float(error.strip("()")) == pytest.approx(result.bse[name], rel=5e-3)
            assert float(estimate.rstrip("*")) == pytest.approx(result.params[name], abs=5e-4)
            assert estimate.count("*") == sum(result.pvalues[name] < p for p in (0.1, 0.05, 0.01))
    assert found["z"][0] == ""
    assert found["N"] == ["240", "240"]
    assert found["Adj. R²"] == [f"{result.rsquared_adj:.3f}" for result in pair]
    assert found["Std. errors"] == ["classical", "HC3"]
    assert "*" not in ir.summary_col(pair).as_text()


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1e4, 1e12])
def test_no_unit_rounds_to_zero(unit):
    result = ir.ols("y ~ x", DATA.assign(x=DATA.x * unit)).fit()
    assert float(rows(result)["x"][0]) == pytest.approx(result.params["x"], rel=1e-3, abs=0)


def test_each_model_has_its_own_statistics(mixed):
    found = rows(mixed)

    def filled(label):
        return np.flatnonzero(found[label]).tolist()

    assert found["firm effects"] == found["year effects"] == ["Yes"] + ["No"] * 9
    assert found["Model below"][2:6] == ["q = 0.25", "q = 0.75", "car", "train"]
    assert found["Std. errors"][0] == "clustered (firm)"
    assert filled("R²") == [0, 6, 8]
    assert filled("Within R²") == [0]
    assert filled("Pseudo R²") == [1, 2, 3, 4, 5]
    assert filled("λ") == [6]
    assert filled("s(z), edf") == [8]
    assert (found["w"][6], found["w below"][6]) == ("0", "")
    assert float(found["x"][5]) == pytest.approx(mixed[3].params.loc["x"].iloc[1], abs=1e-3)
    assert not any(label.startswith("s(z)[") for label in found)


def test_renaming_ordering_and_dropping(pair):
    def labels(**options):
        found = list(rows(pair, below=None, **options))
        return found[1 : found.index("N")]

    assert labels(regressor_order=["z"], drop=["g", "x:g"]) == ["z", "x", "Intercept"]
    assert labels(regressor_order=["z", "x"], drop_omitted=True) == ["z", "x"]
    renamed = labels(rename={"x": "Dose", "g": "Arm"}, drop=["z", "Intercept"])
    assert renamed == ["Dose", "Arm: b", "Arm: c", "Dose × Arm: b", "Dose × Arm: c"]
    assert rows(pair, fixed_effects=["g"])["g effects"] == ["No", "Yes"]
    assert "g[T.b]" not in rows(pair, fixed_effects=["g"])
    logged = ir.ols("y ~ log(z)", DATA).fit()
    assert all(rows([pair[1], logged], rename={"log(z)": "z"})["z"])


def test_statsmodels_options(pair):
    info = {"AIC": lambda result: f"{result.aic:.1f}", "Missing": lambda result: result.prsquared}
    found = rows(pair, "%.2f", ["a", "b"], False, info, include_r2=False)
    assert found["x"][0] == f"{pair[0].params['x']:.2f}"
    assert found["AIC"][1] == f"{pair[1].aic:.1f}"
    assert found["Missing"] == ["", ""]
    assert "R²" not in found
    assert rows(pair, below="t")["x below"][0] == f"({pair[0].tvalues['x']:.2f})"
    assert list(rows(pair, statistics=["bic", "nobs"]))[-3:-1] == ["BIC", "N"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["zz"]}, "Did you mean 'z'"),
        ({"model_names": ["a"]}, "1 names for 2 models"),
        ({"rename": {"x": "z"}}, "both renamed"),
        ({"statistics": ["r2"]}, "statistic 'r2'"),
        ({"float_format": ".3f"}, "float_format"),
    ],
)
def test_bad_options(pair, options, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.summary_col(pair, **options)


def test_loaded_results_and_all_formats(mixed, tmp_path):
    for i, result in enumerate(mixed):
        result.save(tmp_path / str(i))
    report = ir.summary_col([ir.load(tmp_path / str(i)) for i in range(len(mixed))])
    assert report.as_text() == ir.summary_col(mixed).as_text()
    estimate = rows(mixed)["x"][0]
    for text in (report.as_text(), report.as_latex(), report.as_html(), report.as_markdown()):
        assert estimate in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_latex_compiles(mixed, tmp_path):
    report = ir.summary_col(mixed, stars=True, caption="50% & more", label="tab:main")
    diagnosis = ir.ols("positive ~ x", DATA).fit().diagnose()
    body = report.as_latex() + r"\ref{tab:main}" + diagnosis.as_latex()
    page = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "page.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert r"\newlabel{tab:main}" in (tmp_path / "page.aux").read_text()


def test_other_packages_take_our_results(pair, mixed):
    results = [*pair, *mixed[:2], mixed[2][0.25], mixed[-1]]
    theirs = summary2.summary_col(results, stars=True).as_text()
    made = ETable(results).make(type="tex")
    for result in results:
        assert f"{result.params['x']:.4f}" in theirs
        assert f"{result.params['x']:.3f}" in made
    assert pair[0].params.index.name is None


def test_the_constants_of_formulas_and_arrays_share_a_row():
    fits = [ir.ols("y ~ x", DATA).fit(), ir.OLS(DATA.y, ir.add_constant(DATA[["x"]])).fit()]
    first, second = rows(iter(fits), rename={"x": "X"}, stars=0.05)["Intercept"]
    assert first == second != ""
    assert rows(fits, rename={"Intercept": "Constant"}, stars=0.05)["Constant"] == [first, first]
    assert "Intercept" not in rows(fits, drop=["const"])
