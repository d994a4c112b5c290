"""GLMs with absorbed effects beside fixest, from formula and frame to clustered standard errors."""

import itertools
import os
from functools import partial

import numpy as np
import pandas as pd

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

SETUP = f"library(fixest); setFixest_nthreads({os.cpu_count()}); setFixest_notes(FALSE)"


def panel(model, n=1_000_000):
    (data, signal), rng = predictors(n, 10, seed=31), np.random.default_rng(32)
    firm, year = rng.integers(0, 20_000, n), rng.integers(0, 30, n)
    eta = (signal + rng.normal(size=20_000)[firm] + rng.normal(size=30)[year] / 2) / 2
    y = rng.poisson(np.exp(eta)) if model == "poisson" else (rng.logistic(size=n) < 2 * eta) * 1
    return data.assign(y=y, firm=firm, year=year)


def gravity(countries=600, partners=25, years=20):
    """Countries on a ring, each of which trades with its nearest neighbours only."""
    rng = np.random.default_rng(33)
    exporter, gap, year = np.indices((countries, partners, years)).reshape(3, -1)
    importer, n = (exporter + gap + 1) % countries, len(year)
    size = rng.normal(0, 1, (countries, 1)) + rng.normal(0, 0.3, (countries, years))
    pair = exporter * partners + gap
    data = pd.DataFrame({"x0": (rng.random(n) < year / years) * 1.0, "x1": rng.normal(size=n)})
    eta = size[exporter, year] + size[importer, year] + rng.normal(size=pair.max() + 1)[pair]
    y = np.exp(eta + 0.3 * data.x0 - 0.2 * data.x1) * rng.gamma(2, 1, n) * (rng.random(n) > 0.2)
    return data.assign(y=y, ey=exporter * years + year, iy=importer * years + year, pair=pair)


def interaction(model, n):
    """250 levels, which are also the cells of a and b. The slope's variable has a large mean."""
    (data, signal), rng = predictors(n, 1, seed=34), np.random.default_rng(35)
    g, time = rng.permutation(n) % 250, rng.normal(size=n)
    eta = (signal + time * np.cos(g) + np.sin(g)) / 3
    y = rng.poisson(np.exp(eta)) if model == "poisson" else (rng.logistic(size=n) < eta) * 1
    return data.assign(y=y, g=g, a=g // 10, b=g % 10, time=2_000 + 10 * time)


def race(job, model, make_data, effects, cluster, target):
    if not selected(job):
        return
    data = make_data()
    formula = f"y ~ {terms(data)} | {effects}"

    def ours():
        result = getattr(ir, model)(formula, data).fit(cov_type="cluster", cluster=cluster)
        return result.tvalues.to_numpy()

    code = (
        f"m <- feglm({formula.replace(':', '^')}, d, '{model}', vcov = ~{cluster}); coef(m) / se(m)"
    )
    compare(job, ours, {"fixest": R(code, data, SETUP)}, target)


if __name__ == "__main__":
    print(HEADER)
    race(
        "Poisson, 10⁶ × 10, two effects",
        "poisson",
        lambda: panel("poisson"),
        "firm + year",
        "firm",
        4,
    )
    race("Logit, 10⁶ × 10, two effects", "logit", lambda: panel("logit"), "firm + year", "firm", 3)
    race("Three-way gravity, badly connected", "poisson", gravity, "ey + iy + pair", "pair", 2)
    for model, n, effects in itertools.product(
        ("logit", "poisson"), (10_000, 200_000), ("g[time]", "a:b")
    ):
        job = f"{model.capitalize()}, {n:,} rows, 250 levels of {effects}"
        race(job, model, partial(interaction, model, n), effects, "g", 2)
