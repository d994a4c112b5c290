"""Thousands of small fits by group, and one small fit on arrays."""

import numpy as np
import polars as pl
import polars_ds
import statsmodels.api as sm

import inferreg as ir
from benchmarks.harness import HEADER, compare, predictors, terms


def by_group(label, sizes, p):
    rng = np.random.default_rng(len(sizes))
    firm = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    data, signal = predictors(len(firm), p, seed=p)
    data = data.assign(firm=firm, y=signal + rng.normal(size=len(firm)))
    frame, names = pl.from_pandas(data), terms(data).split(" + ")
    report = polars_ds.lin_reg_report(*names, target="y", add_bias=True)

    def ours():
        fits = ir.ols(f"y ~ {terms(data)}", data).fit_by("firm")
        _ = fits.bse, fits.pvalues
        return fits.params.x0

    def theirs():
        fits = frame.group_by("firm").agg(report.alias("fit")).sort("firm")
        return fits["fit"].list.first().struct.field("beta")

    compare(f"fit_by, {label}", ours, {"polars-ds": theirs}, 5)


def on_arrays(n, p):
    rng = np.random.default_rng(n)
    data, signal = predictors(n, p, seed=n)
    x, y = sm.add_constant(data.to_numpy()), signal + rng.normal(size=n)
    weights, firm, binary = rng.uniform(0.5, 2, n), rng.integers(0, n // 5, n), 1.0 * (y > 0)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": firm}}
    jobs = {
        "OLS": lambda lib: lib.OLS(y, x).fit(),
        "WLS": lambda lib: lib.WLS(y, x, weights).fit(),
        "HC1": lambda lib: lib.OLS(y, x).fit(cov_type="HC1"),
        "HC3": lambda lib: lib.OLS(y, x).fit(cov_type="HC3"),
        "Clusters": lambda lib: lib.OLS(y, x).fit(**clustered),
        "Logit": lambda lib: lib.Logit(binary, x).fit(disp=0),
    }
    for name, job in jobs.items():
        ours, theirs = (lambda job=job, lib=lib: job(lib).bse for lib in (ir, sm))
        compare(f"{name} on arrays, {n:,} × {p}", ours, {"statsmodels": theirs}, 1, budget=0.3)


if __name__ == "__main__":
    print(HEADER)
    by_group("5,000 groups of 50 rows × 5", np.full(5_000, 50), 5)
    by_group("50,000 groups of 20 rows × 2", np.full(50_000, 20), 2)
    unequal = np.random.default_rng(0).geometric(1 / 150, 3_000) + 20
    by_group("3,000 groups of 20 to 1,200 rows × 10", unequal, 10)
    for shape in [(100, 5), (1_000, 10)]:
        on_arrays(*shape)
