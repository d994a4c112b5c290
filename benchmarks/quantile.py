"""Quantile regression, from formula and frame to coefficients and standard errors."""

import numpy as np
import statsmodels.formula.api as smf

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

NINETEEN = np.arange(1, 20) / 20


def frame(n, p, seed):
    """The spread grows with the signal."""
    data, signal = predictors(n, p, seed)
    noise = np.random.default_rng(seed + 1).standard_t(5, n) * np.exp(signal / 4)
    return data.assign(y=50 + 2 * signal + noise)


def job(library, formula, data, q=0.5, errors=True):
    def run():
        result = library.quantreg(formula, data).fit(q=q)
        _ = errors and result.bse
        return result.params.to_numpy().T

    return run


def rq(formula, data, q=0.5, method="pfn"):
    tau = f"c({', '.join(map(str, np.atleast_1d(q)))})"
    code = f"coef(suppressWarnings(rq({formula}, {tau}, d, method = '{method}')))"
    return {f"R rq, {method}, no standard errors": R(code, data, "library(quantreg)")}


def awkward(data):
    """Responses and designs on which near solutions are poor guides, each with its quantile."""
    rng = np.random.default_rng(5)
    n, signal = len(data), (data.x0 - data.x0.mean()) / data.x0.std()
    rare = np.isin(np.arange(n), rng.choice(n, 7, replace=False))
    return {
        "Cauchy tails": (data.assign(y=signal + rng.standard_cauchy(n)), 0.5),
        "q = 0.01": (data, 0.01),
        "sorted rows": (data.sort_values("y"), 0.5),
        "a dummy on 7 rows": (data.assign(x1=rare * 1.0, y=data.y + 30 * rare), 0.5),
        "a count response": (data.assign(y=rng.poisson(np.exp(1 + signal / 50))), 0.5),
    }


def main():
    if selected(name := "Median, 10⁶ × 20"):
        data = frame(1_000_000, 20, seed=21)
        formula = f"y ~ {terms(data)}"
        compare(name, job(ir, formula, data), rq(formula, data), 5)

    data = frame(100_000, 20, seed=22)
    formula = f"y ~ {terms(data)}"
    peers = rq(formula, data, NINETEEN, "pfnb")
    compare("19 quantiles, 100,000 × 20", job(ir, formula, data, NINETEEN, False), peers, 5)
    compare("… with all their standard errors", job(ir, formula, data, NINETEEN), peers)
    for name, (variant, q) in awkward(data).items():
        peers = rq(formula, variant, q, "fn")
        compare(f"100,000 × 20, {name}", job(ir, formula, variant, q), peers)

    levels = np.random.default_rng(6).integers(0, 50, len(data))
    text = data.assign(g=[f"region {level}" for level in levels], y=data.y + levels / 10)
    formula = f"y ~ g + {terms(data)}"
    compare("100,000 × 20, a 50-level text column", job(ir, formula, text), rq(formula, text))

    for n, p in ((6_000, 350), (5_000, 500)):
        wide = frame(n, p, seed=23)
        formula = f"y ~ {terms(wide)}"
        peers = rq(formula, wide, method="fn") | rq(formula, wide)
        compare(f"Wide, {n:,} × {p}", job(ir, formula, wide, errors=False), peers, 2)
    compare("… with its errors", job(ir, formula, wide), peers)

    narrow = frame(20_000, 3, seed=25)
    formula = f"y ~ g + {terms(narrow)}"
    for size in (100, 300, 1_000):
        levels = np.random.default_rng(size).integers(0, size, len(narrow))
        text = narrow.assign(g=[f"g{level:04}" for level in levels], y=narrow.y + np.sin(levels))
        ours, peers = job(ir, formula, text, 0.4321, False), rq(formula, text, 0.4321, "sfn")
        compare(f"20,000 × 3, {size:,} levels", ours, peers, 2 if size < 1_000 else None)

    for p in (1, 5):
        small = frame(500, p, seed=24)
        formula = f"y ~ {terms(small)}"
        peers = {"statsmodels": job(smf, formula, small)}
        compare(f"Small, 500 × {p}", job(ir, formula, small), peers, 3)


if __name__ == "__main__":
    print(HEADER)
    main()
