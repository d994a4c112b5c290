"""Least squares against exact rational arithmetic, and against NIST's certified values."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import inferreg as ir
from tests.support import assert_close, table

NIST = Path(__file__).parents[3] / "shared" / "nist"
SETS = [
    "norris",
    "pontius",
    "noint1",
    "noint2",
    "filip",
    "longley",
    *(f"wampler{i}" for i in range(1, 6)),
]


def exact_fit(y, x, weights=None):
    """Coefficients and standard errors, by Gauss–Jordan elimination on fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    x, y, w = exact(x), exact(y), exact(np.ones(len(y)) if weights is None else weights)
    n, p = x.shape
    work = np.column_stack([(x.T * w) @ x, (x.T * w) @ y, exact(np.eye(p))])
    for j in range(p):
        work[j] /= work[j, j]
        for i in set(range(p)) - {j}:
            work[i] -= work[i, j] * work[j]
    residuals = y - x @ work[:, p]
    variances = (residuals * w) @ residuals / (n - p) * work[:, p + 1 :].diagonal()
    return work[:, p].astype(float), np.sqrt(variances.astype(float))


@pytest.mark.skipif(not NIST.exists(), reason="NIST's data sets are not beside the checkout")
@pytest.mark.parametrize("name", SETS)
def test_nist(name):
    certified = json.loads((NIST / "certified.json").read_text())[name]
    data = pd.read_csv(NIST / f"{name}.csv", dtype=str).map(float)
    result = ir.ols(certified["formula"], data).fit()
    assert_close(result.params, certified["params"], 1e-7 if name == "filip" else 1e-13)
    assert_close(result.bse, certified["bse"], 1e-7 if name == "filip" else 1e-12, 1e-50)


def ill_conditioned(kind, rng, n=60):
    t = rng.uniform(size=n)
    columns = {
        "polynomial": np.vander(t + 1, 7, increasing=True)[:, 1:],
        "calendar cubic": np.vander(rng.integers(1990, 2021, n), 4, increasing=True)[:, 1:],
        "unix seconds": np.c_[1.7e9 + np.round(t * 3600), rng.normal(size=n)],
        "near twins": np.c_[t, t + 1e-7 * rng.normal(size=n), rng.normal(size=n)],
        "mixed units": rng.normal(size=(n, 4)) * [1e-12, 1, 1e9, 1e15] + [0, 1e3, 0, 1e16],
    }[kind].astype(float)
    return np.c_[np.ones(n), columns], (columns - columns.mean(0)) @ (1 / columns.std(0))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", [1e-7, 1, 1e4])
@pytest.mark.parametrize(
    "kind", ["polynomial", "calendar cubic", "unix seconds", "near twins", "mixed units"]
)
def test_against_exact_arithmetic(kind, noise, weighted):
    rng = np.random.default_rng(1)
    x, signal = ill_conditioned(kind, rng)
    y = 10 + signal + noise * rng.normal(size=len(x))
    weights = 10 ** rng.uniform(-2, 2, len(y)) if weighted else None
    params, errors = exact_fit(y, x, weights)
    result = ir.WLS(y, x, weights).fit()
    assert_close(result.params, params, 1e-12)
    assert_close(result.bse, errors, 1e-8)


@pytest.mark.parametrize("gap", [1, 1e-6])
def test_many_blocks_equal_their_frequency_table(gap):
    data = table(400).assign(z=lambda d: d.x + gap * d.z, f=lambda d: 100 * d.f)
    formula = "y ~ x + z + C(firm) * k + C(year) + g"
    small = ir.wls(formula, data, weights="w", freq_weights="f").fit()
    large = ir.wls(formula, data.loc[data.index.repeat(data.f)], weights="w").fit()
    for name in ("params", "bse", "rsquared", "llf"):
        assert_close(getattr(large, name), getattr(small, name), 1e-8)


@pytest.mark.parametrize(
    "terms", ["C(firm) + C(year) + x", "0 + C(firm):x + C(year):g", "C(year)/z + C(firm, Sum)"]
)
def test_grouped_sums_equal_dense_columns(terms):
    data = table(600)
    result = ir.wls(f"y ~ {terms}", data, weights="w").fit()
    root = np.sqrt(data.w.to_numpy())
    x = result.model.exog * root[:, None]
    assert_close(result.params, np.linalg.lstsq(x, data.y * root)[0], 1e-9)
    assert_close(result.normalized_cov_params, np.linalg.inv(x.T @ x), 1e-8, 1e-12)
    assert_close(result.resid, data.y - result.model.exog @ result.params, 1e-9, 1e-11)


@pytest.mark.parametrize("n", [50, 50_000])
@pytest.mark.parametrize(
    ("make", "partners"),
    [
        (lambda d: d.x, "'x'"),
        (lambda d: 1e-9 * d.x + 1e-9 * d.z, "'x', 'z'"),
        (lambda d: 1.8e9 * d.z + 32e9, "'Intercept', 'z'"),
        (lambda d: d.z + 1e9, "'Intercept', 'z'"),
        (lambda d: (d.z + 1e3) - (d.x + 1e3), "'x', 'z'"),
        (lambda d: d.g == "a", "'Intercept', 'g[T.b]', 'g[T.c]'"),
        (lambda d: d.x * 0 + 0.1, "'Intercept'"),
        (lambda d: d.x * 0, "zero in every row"),
    ],
)
def test_the_last_collinear_column_is_aliased(make, partners, n):
    data = table(n).assign(last=lambda d: make(d).astype(float))
    with pytest.warns(ir.InferregWarning, match="'last' is aliased"):
        result = ir.ols("y ~ x + z + g + last + k", data).fit()
    without = ir.ols("y ~ x + z + g + k", data).fit()
    assert result.aliased == ["last"]
    assert f"{partners}" in result.summary().notes[0]
    assert_close(result.params.dropna(), without.params)
    assert_close(result.bse.dropna(), without.bse)
    assert_close(result.predict(data), without.fittedvalues, atol=1e-10)
    assert (result.df_resid, result.df_model) == (without.df_resid, without.df_model)


def test_last_means_last_in_the_formula():
    data = table().assign(size=lambda d: d.g.map({"a": 1.0, "b": 2.5, "c": 7.0}))
    for terms, aliased in (("size + g", "g[T.c]"), ("g + size", "size")):
        with pytest.warns(ir.InferregWarning):
            assert ir.ols(f"y ~ {terms}", data).fit().aliased == [aliased]


def test_a_large_fit_leaves_the_thread_settings_alone():
    before = threadpoolctl.threadpool_info()
    ir.ols("y ~ x", table(70_000)).fit()
    assert threadpoolctl.threadpool_info() == before
