"""Slips of data entry that must not decide a fit: rows of totals, and stray spellings."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

import inferreg as ir
from tests.support import assert_close, table


def with_totals(data, digits=12):
    totals = data.sum(numeric_only=True).round(digits).to_frame("Total").T
    return pd.concat([data, totals])


def sheet(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "sales": rng.lognormal(5, 0.5, n),
            "cost": rng.uniform(10, 90, n).round(2),
            "staff": rng.integers(1, 9, n),
            "shops": rng.poisson(4, n),
            "profit": rng.normal(size=n),
            "growth": rng.normal(size=n),
        }
    )


@pytest.mark.parametrize("n", [9, 30, 5_000])
@pytest.mark.parametrize(
    "formula", ["sales ~ cost", "log(sales) ~ log(cost)", "shops ~ staff", "sales ~ 1"]
)
def test_a_row_of_totals_is_named(formula, n):
    data = sheet(n)
    data.loc[2, "cost"] = np.nan
    for each in (with_totals(data), with_totals(data, 0), with_totals(data).astype("float32")):
        with pytest.raises(ir.DataError, match="last row, labelled 'Total', holds the totals"):
            ir.ols(formula, each)


def test_totals_wherever_they_come_from():
    data = with_totals(sheet(20))
    footed = data.reindex([*data.index, "", "Source"])
    for make in (
        lambda: ir.ols("profit ~ growth", data),
        lambda: ir.ols("sales ~ cost", footed),
        lambda: ir.ols("sales ~ cost", data[::-1]),
        lambda: ir.ols("sales ~ cost", data.assign(cost=data.cost.clip(upper=90))),
        lambda: ir.ols("sales ~ cost", data, subset=data.staff > 2),
        lambda: ir.poisson("shops ~ staff", pl.from_pandas(data)),
        lambda: ir.OLS(data.sales.to_numpy(), ir.add_constant(data.cost.to_numpy())),
    ):
        with pytest.raises(ir.DataError, match="holds the totals"):
            make()
    assert ir.ols("sales ~ cost", data, subset=data.index != "Total").fit().nobs == 20


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.poisson(0.5, n),
        lambda rng, n: 1000 * rng.poisson(0.5, n),
        lambda rng, n: rng.integers(-3, 4, n) / 7,
        lambda rng, n: rng.normal(size=n).round(1),
        lambda rng, n: np.sort(rng.pareto(1, n)),
        lambda rng, n: np.sort(rng.lognormal(2, 1.5, n).round()),
        lambda rng, n: 2.0 ** np.arange(n),
        lambda rng, n: 0.5 ** np.arange(n),
        lambda rng, n: np.sin(2 * np.pi * np.arange(n) / rng.integers(3, 13)),
    ],
)
def test_ordinary_rows_are_not_taken_for_totals(draw):
    rng = np.random.default_rng(0)
    for n in np.resize(np.arange(8, 40), 320):
        model = ir.ols("y ~ x + z", {name: draw(rng, n) for name in "xyz"})
        assert len(model.endog) == n


def respelt(column):
    ways = [str, "{} ".format, "\u00a0{}".format, lambda text: unicodedata.normalize("NFD", text)]
    return [ways[i % 4](text) for i, text in enumerate(column)]


def towns():
    clean = table().assign(town=lambda d: d.firm.map("Orléans {:x}".format))
    return clean, clean.assign(town=respelt(clean.town))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    "fit",
    [
        lambda d: ir.ols("y ~ x + town", d).fit(),
        lambda d: ir.ols("y ~ C(town, Treatment('Orléans 3 '))", d).fit(),
        lambda d: ir.ols("y ~ x | town", d).fit(),
        lambda d: ir.ols("y ~ x", d).fit(cluster="town"),
        lambda d: ir.ols("y ~ x", d).fit(cov_type="CR2", cluster=d.town.to_numpy()),
    ],
)
def test_spellings_of_a_level_are_one_with_a_note(fit, dtype):
    clean, messy = towns()
    expected, result = fit(clean), fit(messy.astype({"town": dtype}))
    assert_close(result.fittedvalues, expected.fittedvalues)
    if dtype != "category":
        pd.testing.assert_series_equal(result.bse, expected.bse)
    assert result.df_resid == expected.df_resid
    assert "were merged" in " ".join(result.summary().notes)
    assert "were merged" not in " ".join(expected.summary().notes)
    for rows in (messy, messy[1:2], messy[3:4]):
        assert_close(expected.predict(rows), expected.fittedvalues[rows.index])


def test_spellings_of_a_response():
    data = table().assign(answer=lambda d: respelt(np.where(d.binary, "sí", "no")))
    expected = ir.logit("binary ~ x", data).fit().params
    assert_close(ir.logit("answer ~ x", data).fit().params, expected)
    assert_close(ir.Logit(data.answer, ir.add_constant(data.x)).fit().params, expected)


def test_a_level_with_one_spelling_keeps_it():
    data = table()
    result = ir.ols("y ~ g", data.assign(g=data.g.replace("b", " b"))).fit()
    assert list(result.params.index) == ["Intercept", "g[T. b]", "g[T.c]"]
    assert_close(result.predict(data), result.fittedvalues)
