"""Mixed models.

The groups have 2 to 12 rows each, and their effects have half the errors' variance. Those of
`mixedglm` have three times as many rows, and the same variance on the scale of the link. Each test
rests on 400 samples.
"""

from functools import partial

import numpy as np
from scipy import stats

import inferreg as ir
from benchmarks import designs
from benchmarks.designs import excludes, rejects

SD = 0.5**0.5
Design = partial(designs.Design, draws=400)


def groups(rng, m, slopes=0.0, spread=SD, repeats=1):
    """Rows whose `arm` and `site` vary between groups, and x within them; and the groups' part of y."""
    g = np.repeat(np.arange(m), repeats * rng.integers(2, 13, m))
    x, (level, slope) = rng.normal(size=len(g)), rng.normal(size=(2, m))[:, g]
    return {"g": g, "x": x, "arm": g % 2, "site": g % 3}, spread * level + slopes * slope * x


def linear(rng, formula, m, slopes=0.0, spread=SD, **effects):
    data, y = groups(rng, m, slopes, spread)
    y = y + sum(size * data[name] for name, size in effects.items()) + rng.normal(size=len(y))
    return ir.mixedlm(formula, data | {"y": y}).fit()


def both(result, name):
    return rejects(result.pvalues[name]), rejects(2 * stats.norm.sf(abs(result.tvalues[name])))


def between(m, rng, effect):
    return both(linear(rng, "y ~ x + arm + (1 | g)", m, arm=effect), "arm")


def slope(rng, effect):
    return both(linear(rng, "y ~ x + (x | g)", 6, slopes=SD, x=effect), "x")


def term(rng, effect):
    row = ir.anova_lm(linear(rng, "y ~ x + C(site) + (1 | g)", 9), typ=2).loc["C(site)"]
    return rejects(row["PR(>F)"]), rejects(stats.chi2.sf(2 * row["F"], 2))


def variance(rng, effect):
    limits = linear(rng, "y ~ x + (1 | g)", 6).variance_components
    return excludes(limits[["conf_low", "conf_high"]].iloc[0], SD**2)


def added_slope(rng, effect):
    larger = linear(rng, "y ~ x + (x | g)", 20, slopes=effect)
    data = larger.augment()
    statistic, pvalue, df = larger.compare_lr_test(ir.mixedlm("y ~ x + (1 | g)", data).fit())
    return rejects(pvalue), rejects(stats.chi2.sf(statistic, df))


def generalised(family, m, rng, effect, name="arm", spread=SD):
    """The groups are three times the size, as a binary or small count says less than a measurement."""
    data, eta = groups(rng, m, spread=spread, repeats=3)
    eta = eta + effect * data[name]
    binary = family is ir.families.Binomial
    y = rng.logistic(size=len(eta)) < eta if binary else rng.poisson(np.exp(eta + 1))
    try:
        result = ir.mixedglm("y ~ x + arm + (1 | g)", data | {"y": y}, family=family()).fit()
    except ir.FitError:
        return np.nan, np.nan
    return both(result, name)


LOGIT, POISSON = (
    partial(generalised, each) for each in (ir.families.Binomial, ir.families.Poisson)
)
GLM = "`mixedglm`, t test"
T, NORMAL = "`mixedlm`, t test", {"measure": "size", "peer": "Normal tails"}

DESIGNS = [
    Design(T, "6 groups, between them", partial(between, 6), **NORMAL, effect=1.7, quick=100),
    Design(T, "30 groups, between them", partial(between, 30), **NORMAL, effect=0.6),
    Design(T, "6 groups, a random slope", slope, **NORMAL, effect=0.8),
    Design("`mixedlm`, F test", "9 groups at 3 sites", term, measure="size", peer="χ²"),
    Design("`mixedlm`, a variance's interval", "6 groups", variance, draws=1500),
    Design(
        "`mixedlm`, test of a random slope",
        "20 groups",
        added_slope,
        measure="size",
        peer="χ²(2)",
        effect=0.35,
    ),
    Design(GLM, "binary, 6 groups, between them", partial(LOGIT, 6), **NORMAL, effect=2),
    Design(GLM, "binary, 6 groups, within them", partial(LOGIT, 6, name="x"), **NORMAL, effect=0.4),
    Design(GLM, "binary, 30 groups, between them", partial(LOGIT, 30), **NORMAL, effect=0.65),
    Design(
        GLM, "counts, 6 groups, between them", partial(POISSON, 6), **NORMAL, effect=1.4, quick=50
    ),
    Design(GLM, "counts, 12 groups, between them", partial(POISSON, 12), **NORMAL, effect=0.9),
]
