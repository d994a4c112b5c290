"""Bases, the choice of degree, and additive models."""

from functools import partial

import numpy as np
import pandas as pd
import patsy

import inferreg as ir
from benchmarks.harness import HEADER, R, compare

MILLION = 1_000_000
SMOOTHS = "s(x0) + s(x1) + s(x2)"


def frame(n, seed):
    rng = np.random.default_rng(seed)
    x0, x1, x2 = rng.uniform(0, 1, n), rng.normal(50, 10, n), rng.gamma(4, 1e3, n)
    signal = np.sin(2 * np.pi * x0) + np.tanh((x1 - 50) / 10) + np.log(x2 / 4e3) / 2
    responses = {
        "y": signal + rng.normal(size=n),
        "binary": (rng.logistic(size=n) < signal).astype(int),
        "events": rng.poisson(np.exp(signal / 2)),
    }
    return pd.DataFrame({"x0": x0, "x1": x1, "x2": x2, **responses})


def our_design(term, data):
    return ir.ols(f"y ~ {term}", data).exog[::1_000]


def patsys_design(term, data):
    return np.asarray(patsy.dmatrix(term, data))[::1_000]


def our_gam(response, family, data):
    result = ir.gam(f"{response} ~ {SMOOTHS}", data, family=family).fit()
    _ = result.bse
    return result.predict(data[:100])


def mgcv(call, data):
    return R(f"fitted({call})[1:100]", data, "library(mgcv)")


def main():
    data = frame(MILLION, seed=81)
    for term in ("bs(x1, df=10)", "cr(x1, df=10)", "cc(x0, df=10)"):
        peers = {"patsy": partial(patsys_design, term, data)}
        compare(f"Design of {term}, 10⁶ rows", partial(our_design, term, data), peers, 5)

    some = data[:100_000]
    for basis in ("poly", "fourier", "spline"):
        compare(
            f"Degrees 1 to 15 of {basis}, 100,000 rows",
            lambda basis=basis: ir.select_degree("y ~ x1", some, 15, basis).table.aic[15],
            {"our largest fit": lambda basis=basis: ir.ols(f"y ~ {basis}(x1, 15)", some).fit().aic},
            0.5,
        )

    small = frame(500, seed=82)
    for response, name in (("y", "gaussian"), ("binary", "binomial"), ("events", "poisson")):
        ours = partial(our_gam, response, getattr(ir.families, name.title())())
        model = f"{response} ~ {SMOOTHS}, {name}, d"
        bam = mgcv(f"bam({model}, discrete = TRUE, nthreads = parallel::detectCores())", data)
        compare(f"Three smooths, {name}, 10⁶ rows", partial(ours, data), {"mgcv bam": bam}, 2)
        peers = {"mgcv gam": mgcv(f"gam({model}, method = 'REML')", small)}
        compare(f"Three smooths, {name}, 500 rows", partial(ours, small), peers)


if __name__ == "__main__":
    print(HEADER)
    main()
