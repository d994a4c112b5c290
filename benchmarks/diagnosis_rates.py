"""How often `diagnose` finds a fault that is there, and how often one that is not.

Run ``python -m benchmarks.diagnosis_rates``; numbers on the command line select sample sizes.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import inferreg as ir

REPEATS = {30: 500, 100: 500, 1_000: 200, 1_000_000: 5}
FORMULA = "y ~ x1 + x2 + x3"


def table(rng, n):
    """Three normal predictors with correlation 0.3, a factor, their linear `mean`, and an error."""
    x1, x2, x3 = 0.3**0.5 * rng.normal(size=n) + 0.7**0.5 * rng.normal(size=(3, n))
    columns = {"x1": x1, "x2": x2, "x3": x3, "g": pd.Categorical(rng.integers(0, 3, n))}
    return pd.DataFrame(columns | {"mean": 1 + x1 + 0.5 * x2 - 0.5 * x3, "e": rng.normal(size=n)})


def ols(d, y, formula=FORMULA, **options):
    return ir.ols(formula, d.assign(y=y)).fit(**options)


def autoregressive(errors, correlation):
    from scipy.signal import lfilter

    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], errors)


def logit(d, rng, predictor):
    return ir.logit(FORMULA, d.assign(y=rng.logistic(size=len(d)) < predictor)).fit()


def poisson(d, rng, multiplier=1):
    return ir.poisson(FORMULA, d.assign(y=rng.poisson(np.exp(d["mean"] / 2) * multiplier))).fit()


def wild(d):
    """One row, far out in x1, whose response did not follow."""
    d.loc[len(d) // 2, "x1"] = 8 * (len(d) / 100) ** 0.5
    return ols(d, d["mean"] + d.e)


def simpson(d):
    level = d.g.cat.codes
    return ols(d.assign(x1=d.x1 + 3 * level), d["mean"] + d.e - 6 * level)


def with_unused(d, rng):
    """Columns that the response does not depend on, though some are related to a predictor."""
    n = len(d)
    numbers = {f"u{i}": d.x1 * (i % 2) + rng.normal(size=n) for i in range(10)}
    return d.assign(**numbers, firm=np.arange(n) // 5, region=rng.integers(0, 12, n))


def confounded(d, rng):
    z = rng.normal(size=len(d))
    return ols(d.assign(x1=d.x1 + z, z=z).drop(columns="mean"), d["mean"] + 3 * z + d.e)


def clustered(d, rng):
    firm = rng.permutation(len(d)) % max(len(d) // 5, 10)
    return ols(d.assign(firm=firm), d["mean"] + rng.normal(size=len(d))[firm] + d.e)


def inflated(d, rng):
    return poisson(d, rng, 3 * (rng.random(len(d)) > 0.3))


RIGHT = {
    "Linear, normal errors": lambda d, rng: ols(d, d["mean"] + d.e),
    "x, x², an interaction and a factor": lambda d, rng: ols(
        d.assign(x1=d.x1 + 10),
        d["mean"] + d.x1**2 + d.x1 * d.x2 + d.g.cat.codes + d.e,
        "y ~ x1 + I(x1**2) + x2 + x1:x2 + x3 + g",
    ),
    "A log-normal predictor": lambda d, rng: ols(
        d.assign(x1=np.exp(d.x1)), d["mean"] - d.x1 + np.exp(d.x1) + d.e
    ),
    "Unequal variance, fitted with HC3": lambda d, rng: ols(
        d, d["mean"] + d.e * np.exp(d.x1 / 2), cov_type="HC3"
    ),
    "Twelve more unused columns": lambda d, rng: ols(with_unused(d, rng), d["mean"] + d.e),
    "Logit": lambda d, rng: logit(d, rng, d["mean"] - 1),
    "Poisson": poisson,
    "Negligible faults: + 0.02 x1², spread exp(0.02 x1)": lambda d, rng: ols(
        d, d["mean"] + 0.02 * d.x1**2 + d.e * np.exp(0.02 * d.x1)
    ),
}

WRONG = {
    "x2 is x1 plus noise of 0.1": (
        "collinearity",
        lambda d, rng: ols(
            d.assign(x2=d.x1 + 0.1 * d.x2), d["mean"] + (d.x1 - 0.9 * d.x2) / 2 + d.e
        ),
    ),
    "+ 0.5 x1²": ("curvature", lambda d, rng: ols(d, d["mean"] + 0.5 * d.x1**2 + d.e)),
    "The slope of x1 goes from 1 to −1 at 0": (
        "curvature",
        lambda d, rng: ols(d, d["mean"] - 2 * np.maximum(d.x1, 0) + d.e),
    ),
    "+ 0.7 x1·x2": ("interaction", lambda d, rng: ols(d, d["mean"] + 0.7 * d.x1 * d.x2 + d.e)),
    "The slope of x1 is 1, 0 or −1 by a factor": (
        "interaction",
        lambda d, rng: ols(d, d["mean"] - d.x1 * d.g.cat.codes + d.e, f"{FORMULA} + g"),
    ),
    "An unused z adds to x1, and 2z to y": ("confounding", confounded),
    "Groups of 5 with a correlation of 0.5": ("clustering", clustered),
    "A hidden grouping reverses x1": ("sign reversal", lambda d, rng: simpson(d)),
    "Spread exp(0.5 x1)": (
        "unequal variance",
        lambda d, rng: ols(d, d["mean"] + d.e * np.exp(d.x1 / 2)),
    ),
    "Error x1·Z": ("unequal variance", lambda d, rng: ols(d, d["mean"] + d.e * d.x1)),
    "AR(1) errors, 0.5": (
        "autocorrelation",
        lambda d, rng: ols(d.assign(t=d.index), d["mean"] + autoregressive(d.e, 0.5)),
    ),
    "The same, with no column of times": (
        "autocorrelation",
        lambda d, rng: ols(d, d["mean"] + autoregressive(d.e, 0.5)),
    ),
    "Exponential errors": (
        "non-normality",
        lambda d, rng: ols(d, d["mean"] + rng.exponential(size=len(d))),
    ),
    "One wild row": ("influence", lambda d, rng: wild(d)),
    "Logit, + x1²": ("curvature", lambda d, rng: logit(d, rng, d["mean"] - 2 + d.x1**2)),
    "30% of counts set to zero": ("excess zeros", inflated),
    "Negative binomial counts as Poisson": (
        "overdispersion",
        lambda d, rng: poisson(d, rng, rng.gamma(2, 1 / 2, len(d))),
    ),
}


def rate(make, kind, n, repeats):
    """The share of samples with a finding of this kind, or with any if `kind` is None."""
    rng, found = np.random.default_rng(n), []
    while len(found) < repeats:
        try:
            kinds = make(table(rng, n), rng)
        except ir.FitError:
            continue  # A small sample may be separated, and then has no logit.
        kinds = kinds.diagnose().kinds
        found.append(bool(kinds) if kind is None else kind in kinds)
    return np.mean(found)


def main():
    sizes = [int(word) for word in sys.argv[1:]] or list(REPEATS)
    heads = " | ".join(f"n = {n:,}" for n in sizes)
    warnings.simplefilter("ignore", ir.InferregWarning)
    right = {name: (None, make) for name, make in RIGHT.items()}
    for title, cases in (("Right model: any finding", right), ("Fault: its finding", WRONG)):
        print(f"\n| {title} | {heads} |\n|:---|{'---:|' * len(sizes)}")
        for name, (kind, make) in cases.items():
            rates = (f"{rate(make, kind, n, REPEATS.get(n, 100)):.1%}" for n in sizes)
            print(f"| {name} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
