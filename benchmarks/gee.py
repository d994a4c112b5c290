"""Generalised estimating equations, from formula and frame to p-values."""

import numpy as np

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, terms


def frame(groups, size, seed):
    """Ten predictors of a binary response, sorted by group and time as geepack needs."""
    (data, signal), rng = predictors(groups * size, 10, seed), np.random.default_rng(seed + 1)
    g, t = np.indices((groups, size)).reshape(2, -1)
    latent = (signal - signal.mean()) / signal.std() + rng.normal(size=groups)[g]
    return data.assign(g=g, t=t + 1, y=(latent + rng.logistic(size=len(g)) > 0) * 1)


def logit(data, structure):
    formula = f"y ~ {terms(data)}"

    def ours():
        options = {"family": ir.families.Binomial(), "cov_struct": structure, "time": "t"}
        return ir.gee(formula, "g", data, **options).fit().tidy()["estimate"]

    fit = f"geeglm({formula}, binomial, d, id = g, waves = t, corstr = '{structure}')"
    peer = R(f"coef(summary({fit}))[, 1]", data, "library(geepack)")
    compare(
        f"GEE logit, {structure}, {len(data):,} × 10, 2,000 groups", ours, {"R geepack": peer}, 10
    )


def main():
    logit(frame(2_000, 50, seed=43), "exchangeable")
    logit(frame(2_000, 15, seed=43), "ar1")  # geepack's cost rises steeply with a group's size.


if __name__ == "__main__":
    print(HEADER)
    main()
