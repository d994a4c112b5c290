"""Least squares, from formula and frame to coefficients and standard errors."""

import subprocess
import sys

import numpy as np
import polars as pl
import polars_ds
import pyfixest
import statsmodels.formula.api as smf

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, terms

MILLION = 1_000_000


def frame(n, p, seed):
    data, signal = predictors(n, p, seed)
    return data.assign(y=50 + 2 * signal + np.random.default_rng(seed + 1).normal(size=n))


def job(library, formula, data):
    def run():
        result = library.ols(formula, data).fit()
        _ = result.params
        return result.bse.to_numpy()[-5:]

    return run


def polars_job(data):
    polars, names = pl.from_pandas(data), terms(data).split(" + ")
    report = polars_ds.lin_reg_report(*names, target="y", add_bias=True)
    return lambda: polars.select(report).to_series().struct.field("std_err").to_numpy()[-6:-1]


def first_summary(module):
    program = (
        f"import pandas as pd; from {module} import ols; "
        "d = pd.DataFrame({'x': range(50), 'y': [i * i % 7 for i in range(50)]}); "
        "print(ols('y ~ x', d).fit().summary())"
    )
    return lambda: (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True) and None
    )


def main():
    data = frame(MILLION, 20, seed=11)
    formula = f"y ~ {terms(data)}"
    ours, plain = job(ir, formula, data), {"polars-ds": polars_job(data)}
    compare("OLS, 10⁶ × 20", ours, plain, 2)
    compare("OLS, 10⁶ × 20", ours, {"statsmodels": job(smf, formula, data)}, 25)

    rng = np.random.default_rng(12)
    holes = data.assign(**{name: data[name].mask(rng.random(MILLION) < 0.0005) for name in data})
    variants = {
        "1% of rows missing": holes,
        "nullable columns": data.astype("Float64"),
        "Arrow columns": data.astype("double[pyarrow]"),
        "a Polars frame": pl.from_pandas(data),
    }
    for name, variant in variants.items():
        compare(f"… with {name}", job(ir, formula, variant), {"our plain fit": ours}, 0.5)

    text = data.assign(g=np.array([f"region {i}" for i in range(50)])[rng.integers(0, 50, MILLION)])
    with_text = f"y ~ g + {terms(data)}"
    peers = {
        "pyfixest": lambda: pyfixest.feols(f"{formula} | g", text, vcov="iid").se().to_numpy()[-5:],
        "R fixest": R(
            f"tail(se(feols({formula} | g, d, vcov = 'iid')), 5)",
            text,
            "library(fixest); setFixest_nthreads(0)",
        ),
    }
    compare("… with a 50-level text column", job(ir, with_text, text), peers, 5)

    close = data.assign(x1=data.x0 + 1e-6 * data.x0.std() * rng.normal(size=MILLION))
    compare(
        "… ill-conditioned", job(ir, formula, close), {"statsmodels": job(smf, formula, close)}, 2
    )

    small = frame(200, 5, seed=13)
    formula = f"y ~ {terms(small)}"
    compare("OLS, 200 × 5", job(ir, formula, small), {"statsmodels": job(smf, formula, small)}, 10)
    peers = {"statsmodels": first_summary("statsmodels.formula.api")}
    compare("Import, fit and first summary", first_summary("inferreg"), peers, 2)


if __name__ == "__main__":
    print(HEADER)
    main()
