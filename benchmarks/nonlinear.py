"""Nonlinear least squares, from formula and frame to coefficients and standard errors."""

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

import inferreg as ir
from benchmarks.harness import HEADER, R, compare

CURVES = {
    "Decay": ("a*exp(-b*x)", lambda x, a, b: a * np.exp(-b * x), [3, 0.7], [1, 1]),
    "Decay to a level": (
        "a*exp(-b*x) + c",
        lambda x, a, b, c: a * np.exp(-b * x) + c,
        [3, 0.7, 1],
        [1, 1, 0],
    ),
    "Michaelis–Menten": ("a*x/(b + x)", lambda x, a, b: a * x / (b + x), [5, 0.8], [4, 1]),
    "Logistic": (
        "a + b/(1 + exp((c - x)/d))",
        lambda x, a, b, c, d: a + b / (1 + np.exp((c - x) / d)),
        [1, 4, 2.5, 0.5],
        [0, 3, 2, 1],
    ),
}


def run(name, n, target):
    curve, function, truth, values = CURVES[name]
    rng, start = np.random.default_rng(0), dict(zip("abcd", values, strict=False))
    x = rng.uniform(0, 5, n)
    y = function(x, *truth) + rng.normal(0, 0.3, n)
    data, listed = pd.DataFrame({"x": x, "y": y}), ", ".join(f"{k}={v}" for k, v in start.items())
    peers = {
        "curve_fit": lambda: curve_fit(function, x, y, values)[1].diagonal() ** 0.5,
        "R nls": R(f"sqrt(diag(vcov(nls(y ~ {curve}, d, list({listed})))))", data),
    }
    job = f"{name}, {n:,} rows"
    compare(job, lambda: ir.nls(f"y ~ {curve}", data, start).fit().bse.to_numpy(), peers, target)


def main():
    for name in CURVES:
        run(name, 1_000_000, 2)
    run("Logistic", 200, None)


if __name__ == "__main__":
    print(HEADER)
    main()
