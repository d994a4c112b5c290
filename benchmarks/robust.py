"""Robust regression, from formula and frame to coefficients and standard errors."""

import numpy as np
import statsmodels.formula.api as smf

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, terms


def frame(n, p, seed):
    """A tenth of the responses are wild, all on one side."""
    data, signal = predictors(n, p, seed)
    rng = np.random.default_rng(seed + 1)
    noise = rng.normal(size=n) + (rng.random(n) < 0.1) * rng.exponential(15, n)
    return data.assign(y=50 + 2 * signal + noise)


def job(library, formula, data, **options):
    return lambda: library.rlm(formula, data).fit(**options).bse.to_numpy()[-5:]


def in_r(package, function, formula, data):
    code = f"tail(coef(summary({function}({formula}, d)))[, 2], 5)"
    return {f"R {package}": R(code, data, f"library({package}); set.seed(1)")}


def main():
    large, levels = frame(100_000, 20, seed=31), np.random.default_rng(3).integers(0, 50, 100_000)
    text = large.assign(g=[f"region {level}" for level in levels])
    for name, data, target in [
        ("Huber, 100,000 × 20", large, 3),
        ("Huber, with a 50-level text column", text, None),
        ("Huber, 5,000 × 500", frame(5_000, 500, seed=32), None),
    ]:
        formula = f"y ~ {'g + ' * ('g' in data)}{terms(data)}"
        compare(name, job(ir, formula, data), in_r("MASS", "rlm", formula, data), target)

    small = frame(200, 5, seed=33)
    formula = f"y ~ {terms(small)}"
    peers = {"statsmodels": job(smf, formula, small)} | in_r("MASS", "rlm", formula, small)
    compare("Huber, 200 × 5", job(ir, formula, small), peers)

    for n, p, target in [(10_000, 10, 2), (200, 5, None), (5_000, 50, None)]:
        data = frame(n, p, seed=34)
        formula = f"y ~ {terms(data)}"
        ours, peers = (
            job(ir, formula, data, method="MM"),
            in_r("robustbase", "lmrob", formula, data),
        )
        compare(f"MM, {n:,} × {p}", ours, peers, target)


if __name__ == "__main__":
    print(HEADER)
    main()
