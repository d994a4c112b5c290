"""Lags that follow a panel, and terms that would run across its units."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import inferreg as ir
from tests.data.dask.support import partitioned
from tests.panel import PANEL, employment
from tests.support import assert_close, reference

DATA = employment()


def earlier(data, name, k=1):
    """By a join."""
    moved = data[["firm", "year", name]].assign(year=data.year + k)
    return data[["firm", "year"]].merge(moved, how="left")[name].set_axis(data.index)


@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas])
def test_lags_are_fixests(held, tmp_path):
    formula = "log(emp) ~ lag(log(wage)) + lead(log(wage), k=2)"
    formula += " + diff(log(capital)) + diff(wage, 2) | firm"
    result, theirs = ir.ols(formula, held(DATA), panel=PANEL).fit(), reference("panels")["lags"]
    assert_close(result.params, theirs["params"], 1e-8)
    assert result.n_dropped == len(DATA) - result.nobs
    assert result.nobs - result.n_singletons == theirs["nobs"]
    result.save(tmp_path / "result")
    new = DATA[DATA.firm.isin(result.fixed_effects["firm"].index)].sort_values("wage")
    predicted = ir.load(tmp_path / "result").predict(new)
    assert_close(predicted.dropna().sort_index(), result.fittedvalues)


@pytest.mark.parametrize(
    ("term", "same"),
    [
        ("lag(wage)", "back"),
        ("lag(lag(wage), -1)", "I(wage + 0 * ahead * wage)"),
        ("I(wage - lag(wage))", "I(wage - back)"),
        ("lag(wage > 22)", "I(1 * (back > 22))"),
        ("I(lag(wage) > 22)", "I(back > 22)"),
        ("C(lag(size))", "C(was)"),
        ("lag(kind)", "C(was)"),
        ("lag(C(kind, Sum))", "C(was, Sum)"),
        ("bs(lag(wage), df=4)", "bs(back, df=4)"),
        ("lag(wage):capital", "back:capital"),
        ("capital + offset(lag(wage))", "capital + offset(back)"),
    ],
)
@pytest.mark.filterwarnings("ignore:bs.*extrapolated")
@pytest.mark.parametrize("subset", [None, "late"])
def test_a_lag_is_the_column_that_a_join_gives(term, same, subset):
    data = DATA.assign(
        wage=DATA.wage.mask(DATA.index % 17 == 0), size=DATA.index % 3, late=DATA.year > 1979
    )
    data = data.assign(kind=data["size"].map("abc".__getitem__), one=1.0)
    data = data.assign(
        back=earlier(data, "wage"), was=earlier(data, "size"), ahead=earlier(data, "one", -1)
    )
    ours = ir.ols(f"emp ~ {term}", data, panel=PANEL, subset=subset).fit()
    theirs = ir.ols(f"emp ~ {same}", data, subset=subset).fit()
    assert_close(ours.params, theirs.params, 1e-8)
    assert_close(ours.predict(data), theirs.predict(data), 1e-8)


@pytest.mark.parametrize("make", [ir.poisson, ir.quantreg, ir.rlm, ir.ridge, ir.gam])
def test_every_model_takes_a_panel(make):
    data = DATA.assign(jobs=DATA.emp.round(), back=earlier(DATA, "wage"))
    ours, theirs = make("jobs ~ lag(wage)", data, panel=PANEL), make("jobs ~ back", data)
    assert_close(ours.fit().params, theirs.fit().params, 1e-7)


def test_a_lag_can_be_an_instrument_or_the_response():
    data = DATA.assign(back=earlier(DATA, "emp"), older=earlier(DATA, "emp", 2))
    ours = ir.iv("diff(emp) ~ 1 | lag(diff(emp)) ~ lag(emp, 2)", data, panel=PANEL).fit()
    theirs = ir.iv("I(emp - back) ~ 1 | I(back - older) ~ older", data).fit()
    assert_close(ours.tvalues, theirs.tvalues, 1e-8)


@pytest.mark.parametrize(
    "times",
    [
        1990 + 5 * np.arange(12),
        np.round(1990 + np.arange(12) / 12, 3),
        pd.date_range("2019-12-01", periods=12, freq="ME"),
        pd.date_range("2019-12-01", periods=12, freq="BQS"),
        pd.date_range("2019-01-01", periods=12, freq="YS").date,
        pd.date_range("2020-03-25", periods=12, freq="D", tz="Europe/Oslo"),
        pd.date_range("2020-03-28 20:00", periods=12, freq="h", tz="Europe/Oslo"),
        pd.date_range("2020-03-25", periods=12, freq="B"),
        pd.date_range("2020-03-25", periods=12, freq="W"),
        pd.period_range("2019Q3", periods=12, freq="Q"),
        pd.to_timedelta(np.arange(12) * 15, "min"),
        pd.Categorical(np.arange(12), np.arange(20)[::-1]),
    ],
    ids=lambda times: str(times[1]),
)
def test_any_kind_of_time_counts_its_periods(times):
    data = DATA.assign(t=pd.Series(times).iloc[DATA.year - 1976].array).query("year != 1980")
    ours, theirs = (ir.ols("emp ~ lag(wage)", data, panel=("firm", t)).fit() for t in ("t", "year"))
    assert_close(ours.params, theirs.params)
    alternate = data[data.year % 2 == 1]
    assert ours.predict(alternate).isna().all()


def test_the_callers_names_do_not_hide_the_functions():
    i, lag = 2, 1
    ours = ir.ols("emp ~ lag(wage, lag) + I(capital**i) + i(sector)", DATA, panel=PANEL).fit()
    theirs = ir.ols(
        f"emp ~ lag(wage, {lag}) + I(capital**{i}) + C(sector)", DATA, panel=PANEL
    ).fit()
    assert_close(ours.params, theirs.params)


@pytest.mark.parametrize(
    ("formula", "panel", "message"),
    [
        ("emp ~ wage.diff() | firm", None, r"Write diff\(wage\), and pass panel=\('firm'"),
        ("emp ~ log(wage).shift(1)", PANEL, r"Write lag\(log\(wage\)\)"),
        ("emp ~ wage.groupby(firm).shift(1)", PANEL, r"Write lag\(wage\)"),
        ("emp ~ wage.cumsum() | firm", None, "from one firm into the next"),
        ("emp ~ lag(wage)", None, "Pass panel="),
        ("emp ~ l(wage, 1)", PANEL, "Did you mean lag"),
        ("emp ~ lag(wage, 0.5)", PANEL, "whole number"),
        ("emp ~ wage", ("sector", "year"), "repeats itself"),
        ("emp ~ wage", "year", "name the unit too"),
        ("emp ~ wage", ("firm", "yaer"), "Did you mean year"),
        ("emp ~ wage", ("firm", "year", "sector"), "panel must name"),
        ("emp ~ lag(wage)", ("firm", "text"), "spacing is not known"),
        ("emp ~ lag(wage)", ("firm", "packed"), "dates written as numbers"),
        ("emp ~ lag(wage)", ("firm", "uneven"), "not whole periods"),
    ],
)
def test_what_would_be_wrong_is_refused(formula, panel, message):
    step = DATA.year - 1976
    data = DATA.assign(text="y" + DATA.year.astype(str), uneven=step**1.5)
    data["packed"] = 200000 + (step + 6) // 12 * 100 + (step + 6) % 12 + 1
    with pytest.raises(ir.InferregError, match=message):
        ir.ols(formula, data, panel=panel)


def test_pandas_methods_stay_where_they_are_right():
    whole = DATA.sort_values(["firm", "year"]).assign(year=lambda d: d.groupby("firm").cumcount())
    ours = ir.ols("emp ~ wage.groupby(firm).diff() | firm", whole, panel=PANEL).fit()
    assert_close(ours.params, ir.ols("emp ~ diff(wage) | firm", whole, panel=PANEL).fit().params)
    series = whole.set_axis(pd.date_range("2020", periods=len(whole))).assign(t=range(len(whole)))
    ours = ir.ols("emp ~ wage.diff() | sector", series).fit()
    assert_close(ours.params, ir.ols("emp ~ diff(wage) | sector", series, panel="t").fit().params)


def test_dask_refuses_a_panel():
    frame = partitioned(DATA, (100,))
    with pytest.raises(ir.DataError, match="in memory"):
        ir.ols("emp ~ lag(wage)", frame, panel=PANEL)
    with pytest.raises(ir.FormulaError, match="other rows"):
        ir.ols("emp ~ lag(wage)", DATA, panel=PANEL).fit().predict(frame)


@pytest.mark.parametrize("terms", ["lag(wage) | year", "C(year) + lag(wage)"])
def test_new_rows_may_hold_the_periods_that_lags_need(terms):
    result = ir.ols(f"emp ~ {terms}", DATA, panel=PANEL).fit()
    assert_close(result.predict(DATA).dropna(), result.fittedvalues)
    with pytest.raises(ir.DataError, match="did not see"):
        result.predict(DATA.assign(year=DATA.year + 1))


@pytest.mark.parametrize(
    ("model", "terms", "spelling"),
    [
        (ir.ols, "np.diff(wage, prepend=0) | firm", r"diff\(wage\)"),
        (ir.ols, "np.roll(wage, 1) | firm", r"lag\(wage\)"),
        (ir.mixedlm, "wage.diff() + (1 | firm)", r"diff\(wage\)"),
    ],
)
def test_other_ways_to_run_across_units(model, terms, spelling):
    with pytest.raises(ir.FormulaError, match=f"from one firm into the next. Write {spelling}"):
        model(f"emp ~ {terms}", DATA)


def test_a_panel_in_the_index_gets_its_remedy():
    with pytest.raises(ir.InferregError, match="reset_index"):
        ir.ols("emp ~ lag(wage)", DATA.set_index(["firm", "year"]), panel=PANEL)


def test_a_lagged_response_beside_unit_effects_is_noted_and_can_be_instrumented():
    rng, periods = np.random.default_rng(0), 12
    level, y = rng.normal(size=5_000) / 2, np.zeros((5_000, 30))
    for t in range(1, 30):
        y[:, t] = level + 0.5 * y[:, t - 1] + rng.normal(size=5_000)
    unit, time = np.divmod(np.arange(5_000 * (periods + 1)), periods + 1)
    data = {"y": y[:, -periods - 1 :].ravel(), "x": rng.normal(size=len(unit))}
    options = {"data": data | {"unit": unit, "time": time}, "panel": ("unit", "time")}
    within = ir.ols("y ~ lag(y) | unit", **options).fit()
    assert "Nickell" in within.as_text()
    assert_close(0.5 - within.params["lag(y)"], 1.5 / periods, 0.15)
    differenced = ir.iv("diff(y) ~ diff(x) | lag(diff(y)) ~ lag(y, 2)", **options).fit()
    assert_close(differenced.params["lag(diff(y))"], 0.5, atol=0.05)
    for formula in ("y ~ lag(x) | unit", "y ~ lag(y) | time"):
        assert "Nickell" not in ir.ols(formula, **options).fit().as_text()
