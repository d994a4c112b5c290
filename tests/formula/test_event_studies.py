"""i(), and the plot of its coefficients."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.support import REFERENCE, assert_close, reference

matplotlib.use("Agg")

DATA, STUDIES = pd.read_csv(REFERENCE / "organs.csv.gz"), reference("panels")["studies"]
STUDY = "Rate ~ i(Quarter_Num, cal, ref=3) | State + Quarter_Num"


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("types", [{}, {"cal": bool, "Quarter_Num": float}])
@pytest.mark.parametrize("formula", STUDIES)
def test_columns_and_names_are_fixests(formula, types):
    params = ir.ols(formula, DATA.astype(types)).fit().params
    assert list(params.index) == list(STUDIES[formula])
    assert_close(params, list(STUDIES[formula].values()), 1e-8)


def test_it_predicts_and_tests_from_a_file_and_on_dask(tmp_path):
    result = ir.ols(STUDY, DATA).fit()
    result.save(tmp_path / "result")
    loaded = ir.load(tmp_path / "result")
    assert_close(loaded.predict(DATA[::-7]), result.fittedvalues[::-7])
    assert_close(ir.ols(STUDY, partitioned(DATA, (1, 60))).fit().bse, result.bse)
    assert_close(loaded.t_test("Quarter_Num::4:cal").tvalue, result.tvalues.iloc[2:3])
    assert "Quarter_Num::4:cal" in ir.summary_col([loaded, result]).as_text()


def test_negative_periods_can_be_tested_and_multiplied_by_an_expression():
    data = DATA.assign(t=DATA.Quarter_Num - 4)
    result = ir.ols("Rate ~ i(t, State == 'California', ref=-1) | State + t", data).fit()
    assert_close(result.params, list(STUDIES[STUDY].values()), 1e-8)
    result = ir.ols("Rate ~ i(t, cal, ref=-1) | State + t", data).fit()
    assert_close(
        result.f_test("t::-3:cal, t::-2:cal").statistic, result.f_test(np.eye(5)[:2]).statistic
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [("i(Quarter_Num, ref=9)", "reference 9"), ("i(Quarter_Num, keep=1)", "arguments")],
)
def test_bad_arguments(term, message):
    with pytest.raises(ir.FormulaError, match=message):
        ir.ols(f"Rate ~ {term}", DATA)


def test_the_plot_has_time_along_its_axis_and_the_reference_at_zero():
    result = ir.ols(STUDY, DATA[DATA.Quarter_Num != 5]).fit()
    ax = ir.plots.event_study(result, alpha=0.1)
    estimates, base = ax.lines[:2]
    assert_close(estimates.get_xydata(), np.column_stack([[1, 2, 4, 6], result.params]))
    assert_close(base.get_xydata(), [[3, 0]])
    assert_close(np.array(ax.collections[0].get_segments())[:, :, 1], result.conf_int(0.1))
    assert ax.get_xlabel() == "Quarter_Num"


def test_the_plot_compares_models_and_leaves_out_the_never_treated():
    data = DATA.assign(t=np.where(DATA.cal, DATA.Quarter_Num - 4, -1000))
    formula = "Rate ~ i(t, ref=[-1, -1000]) | State + Quarter_Num"
    ax = ir.plots.event_study(
        {
            "OLS": ir.ols(formula, data).fit(),
            "WLS": ir.wls(formula, data, weights="Quarter_Num").fit(),
        }
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["OLS", "WLS", "Reference"]
    assert -4 < ax.get_xlim()[0] < -3
    with pytest.raises(ir.InferregError, match="needs a term such as"):
        ir.plots.event_study(ir.ols("Rate ~ cal", DATA).fit())


def test_a_reference_can_be_a_date():
    data = DATA.assign(day=pd.Timestamp("2010-12-31") + pd.to_timedelta(DATA.Quarter_Num, "D"))
    result = ir.ols("Rate ~ i(day, cal, ref='2011-01-03') | State + day", data).fit(cluster="State")
    assert_close(result.params, list(STUDIES[STUDY].values()), 1e-8)
    ax = ir.plots.event_study(result)
    assert ax.get_xticklabels()[2].get_text() == "2011-01-03"
    assert "No standard error" in ax.get_legend_handles_labels()[1]


def test_a_treatment_contrast_keeps_its_reference_too():
    with pytest.warns(ir.InferregWarning, match=r"\[3\]:cal' is aliased"):
        result = ir.ols("Rate ~ C(Quarter_Num, Treatment(3)):cal | State + Quarter_Num", DATA).fit()
    assert_close(result.params.dropna(), list(STUDIES[STUDY].values()), 1e-8)
