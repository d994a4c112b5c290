"""`lowess` and `GLSAR`, beside statsmodels."""

import numpy as np
import statsmodels.api as sm
from scipy.signal import lfilter

import inferreg as ir
from benchmarks.harness import HEADER, compare, predictors


def smoothing(library, y, x, options):
    return lambda: library.nonparametric.lowess(y, x, **options)[:, 1]


def autoregression(library, y, x, order):
    return lambda: library.GLSAR(y, x, order).iterative_fit(5).bse


def main():
    rng = np.random.default_rng(41)
    for n, options in [
        (100, {}),
        (1_000, {}),
        (5_000, {}),
        (5_000, {"frac": 0.05}),
        (100_000, {"delta": 0.1}),
    ]:
        x = rng.uniform(0, 10, n)
        y = np.sin(x) + rng.standard_t(3, n)
        name = ", ".join([f"lowess, {n:,} points", *(f"{k}={v}" for k, v in options.items())])
        peers = {"statsmodels": smoothing(sm, y, x, options)}
        compare(name, smoothing(ir, y, x, options), peers, 2)

    for n, p, order in [(200, 5, 1), (10_000, 10, 2), (200_000, 20, 1)]:
        columns, signal = predictors(n, p, seed=42)
        x, y = (
            ir.add_constant(columns.to_numpy()),
            signal + lfilter([1], [1, -0.6], rng.normal(size=n)),
        )
        peers = {"statsmodels": autoregression(sm, y, x, order)}
        compare(f"GLSAR({order}), {n:,} × {p}", autoregression(ir, y, x, order), peers)


if __name__ == "__main__":
    print(HEADER)
    main()
