"""The table of `select_degree`, against separate fits and against refitting without each row."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close, table


def wave(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, n)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=n)})


def test_errors_are_those_of_refitting_without_each_row():
    data = wave(30)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    for degree, found in ir.select_degree("y ~ x", data, 7).table.loo_mse.items():
        fits = [
            np.polynomial.Legendre.fit(np.delete(x, i), np.delete(y, i), degree) for i in range(30)
        ]
        assert_close(found, np.mean([(y[i] - fit(x[i])) ** 2 for i, fit in enumerate(fits)]), 1e-8)


@pytest.mark.parametrize("basis", ["poly", "fourier", "spline"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "freq_weights": "f", "subset": "flag"}])
def test_table_equals_separate_fits(basis, options):
    data, others = table(), "g * k + offset(w)"
    data.loc[:9, "k"] = np.nan
    chosen = ir.select_degree(f"y ~ x + z + {others}", data, 5, basis, variable="z", **options)
    assert list(chosen.table.index) == [1, 2, 3, 4, 5]
    for degree, row in chosen.table.iterrows():
        fit = ir.ols(f"y ~ x + {basis}(z, {degree}) + {others}", data, **options).fit()
        names = ["rsquared", "rsquared_adj", "press", "aic", "bic"]
        assert_close(row[names], [getattr(fit, name) for name in names])
        assert row.n_params == len(fit.params)
        if degree == chosen.degree:
            assert_close(chosen.best.fittedvalues, fit.fittedvalues)
            assert chosen.best.schema.notes == fit.schema.notes
    assert chosen.degree == chosen.table.press.idxmin()


def test_training_fit_rises_while_the_error_turns():
    chosen = ir.select_degree("y ~ x", wave(), max_degree=20)
    assert chosen.table.rsquared.is_monotonic_increasing
    assert 3 <= chosen.degree <= 7
    assert chosen.table.loo_mse[[1, 20]].min() > 1.5 * chosen.table.loo_mse.min()
    assert chosen.formula in str(chosen)
    assert "largest degree" in str(ir.select_degree("y ~ x", wave(), max_degree=3))


def test_exact_polynomial_gets_its_own_degree():
    assert ir.select_degree("y ~ x", wave().assign(y=lambda d: 5 + d.x**3)).degree == 3


def test_period_and_quoted_name():
    data = wave(200).rename(columns={"x": "time of day"})
    chosen = ir.select_degree("y ~ Q('time of day')", data, 4, "fourier", period=1)
    assert_close(chosen.best.params.iloc[:3], [0, 1, 0], 0, 0.1)


def test_default_stops_at_what_the_data_can_bear():
    assert len(ir.select_degree("y ~ I(k // 3)", table()).table) == 3
    assert len(ir.select_degree("y ~ x", wave(6)).table) == 4


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ k", {"max_degree": 12}, "at most 11"),
        ("y ~ x", {"max_degree": 0}, "whole number"),
        ("y ~ x", {"basis": "wavelet"}, "basis"),
        ("y ~ g + x", {}, "variable="),
        ("y ~ poly(x, 3)", {}, "as it is"),
        ("y ~ x", {"variable": "z"}, "formula's terms"),
        ("y ~ 1", {}, "no predictor"),
        ("y ~ 0 + x", {}, "intercept"),
        ("y ~ x | firm", {}, "absorbs"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.select_degree(formula, table(), **options)


def test_unknown_keywords():
    for options in ({"maxdegree": 3}, {"period": 2}):
        with pytest.raises(TypeError, match=next(iter(options))):
            ir.select_degree("y ~ x", table(), **options)


def test_a_row_that_the_others_cannot_predict_is_not_scored():
    data = wave().assign(alone=lambda d: d.index == 7)
    with pytest.warns(ir.InferregWarning, match="1 row of leverage 1"):
        found = ir.select_degree("y ~ x + alone", data, 5)
    expected = ir.select_degree("y ~ x", data.drop(7), 5)
    assert_close(found.table[["press", "loo_mse"]], expected.table[["press", "loo_mse"]])
    assert found.degree == expected.degree
    assert "leverage" in str(found)


def test_the_best_fit_is_widened_only_where_the_choice_was_close():
    x, noise = np.linspace(-1, 1, 200), np.random.default_rng(0).normal(size=200)
    noise -= np.polyval(np.polyfit(x, noise, 10), x)
    for size, ratio in ((0.4, 2), (10, 1)):
        chosen = ir.select_degree("y ~ x", data := {"x": x, "y": x + size * x**2 + noise})
        plain = ir.ols(chosen.formula, data).fit()
        assert_close(chosen.best.params, plain.params)
        assert_close(chosen.best.bse / plain.bse, [1, 1, ratio])
        assert "degree" in chosen.best.summary().notes[-1]
