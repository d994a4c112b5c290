"""`diagnose` finds what is there, and leaves right models alone."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from benchmarks import diagnosis_rates as rates
from tests.contract.case import all_cases
from tests.support import table


@pytest.mark.parametrize("name", rates.WRONG)
def test_each_fault_is_found_and_explained(name):
    kind, make = rates.WRONG[name]
    rng = np.random.default_rng(1)
    report = make(rates.table(rng, 1_000), rng).diagnose()
    assert report.kinds[0] == kind
    text = " ".join(report.as_text().split())
    assert all(part in text for part in (report[0].evidence, report[0].meaning, report[0].remedy))


@pytest.mark.parametrize("name", rates.RIGHT)
def test_false_alarms_are_rare(name):
    assert rates.rate(rates.RIGHT[name], None, 100, 40) <= 0.15


def test_a_significant_but_negligible_fault_is_no_finding():
    rng = np.random.default_rng(0)
    d = rates.table(rng, 200_000)
    result = rates.ols(d, d["mean"] + 0.02 * d.x1**2 + d.e * np.exp(0.02 * d.x1))
    assert ir.diagnostics.curvature(result)["pvalue"]["x1"] < 1e-9
    assert ir.diagnostics.breusch_pagan(result).pvalue < 1e-9
    assert not result.diagnose()
    assert "No problems found" in str(result.diagnose())


def test_a_variable_beside_its_powers_is_no_alarm():
    d = table().eval("year = year + z")
    d = d.assign(square=d.year**2, product=d.year * d.x)
    results = [
        ir.ols("y ~ year + I(year**2) + I(year**3) + x * year + z + k + g", d).fit(),
        ir.ols("y ~ year + square + x + product + z + k + g", d).fit(),
        ir.OLS(d.y.to_numpy(), ir.add_constant(d[["year", "square", "x"]].to_numpy())).fit(),
    ]
    for result in results:
        assert ir.diagnostics.vif(result).max() > 1e5
        assert "collinearity" not in result.diagnose().kinds
    copied = ir.ols("y ~ year + square + copy + x", d.eval("copy = year + w / 10")).fit()
    assert set(copied.diagnose()[0].variables) == {"year", "copy"}


def test_the_slopes_in_the_evidence_are_those_of_the_bent_fit():
    d = table(3_000)
    d["x"] = np.where(d.x.abs() < 0.6, 0, d.x)
    d["y"] = np.where(d.x < 0, 3, -2) * d.x + d.w / 100
    assert (
        "slope is 3.00 below 0 and -2.00 above 0" in ir.ols("y ~ x", d).fit().diagnose()[0].evidence
    )


def test_what_the_covariance_allows_for_is_no_fault():
    rng = np.random.default_rng(0)
    firm = np.repeat(range(60), 20)
    x, shock = rng.normal(size=(2, 60))[:, firm]
    d = pd.DataFrame(
        {"firm": firm, "x": x, "y": x + shock + np.exp(x / 2) * rng.normal(size=1_200)}
    )
    model = ir.ols("y ~ x", d)
    assert {"clustering", "unequal variance"} <= set(model.fit().diagnose().kinds)
    assert not model.fit(cluster="firm").diagnose()


def test_short_panels_are_not_autocorrelated():
    d = table(900).assign(firm=np.arange(900) // 3)
    for effects in ("+ C(firm)", "| firm"):
        assert not ir.ols(f"y ~ x + z + k + g {effects}", d).fit().diagnose()


def test_outliers_in_the_middle_of_the_data():
    d = table(500)
    d.loc[d.x.abs().nsmallest(2).index, "y"] += 12
    assert ir.ols("y ~ x + z", d).fit().diagnose().kinds == ["outliers"]


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_every_kind_of_result_reports_or_refuses(case):
    result = case.run()
    if hasattr(result, "selected"):
        with pytest.raises(ir.FitError, match=r"refit\(\)"):
            result.diagnose()
        result = result.refit()
    elif "diagnose" not in case.members:
        with pytest.raises(ir.InferregError, match="independent|linear predictor"):
            result.diagnose()
        return
    serious = [finding.kind for finding in result.diagnose() if finding.severity == "serious"]
    # These counts are multiplied by 1, 4 or 9, which a Poisson count cannot follow.
    assert serious == ["overdispersion"] * (case.name in ("zeroinfl", "hurdle"))


@pytest.mark.parametrize(
    "make", [ir.quantreg, ir.rlm, ir.gam, lambda f, d: ir.ols(f + " | firm", d)]
)
def test_other_models_are_checked_for_curvature(make):
    d = table(600).eval("y = y + x**2")
    assert make("y ~ x + z", d).fit().diagnose()[0].variables == ("x",)


@pytest.mark.parametrize(
    ("formula", "n", "reason"),
    [
        ("y ~ x", 5, "degrees of freedom"),
        ("I(2 * x) ~ x", 50, "exact"),
        ("y ~ 1", 50, "No problems"),
    ],
)
def test_little_to_check(formula, n, reason):
    assert reason in ir.ols(formula, table(n)).fit().diagnose().as_text()


def test_all_formats_keep_names_as_text():
    d = table().eval("y = y + 2 * x**2").rename(columns={"x": "a<b_1"})
    report = ir.ols("y ~ Q('a<b_1')", d).fit().diagnose()
    assert "a&lt;b_1" in report.as_html()
    assert r"a$<$b\_1" in report.as_latex()
    assert r"a&lt;b\_1" in report.as_markdown()


def test_a_response_that_the_absorbed_effects_explain_fully():
    report = ir.ols("I(2 * firm) ~ x + z | firm", table()).fit().diagnose()
    assert not report.kinds
    assert "the fit is exact" in report.as_text()
