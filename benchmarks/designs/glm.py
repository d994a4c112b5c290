"""Generalised linear models."""

from functools import partial

import numpy as np
from scipy.special import expit

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects

F = ir.families


def columns(rng, n, p=1):
    return ir.add_constant(rng.normal(size=(n, p)))


def overdispersed(n, alpha, rng, effect):
    x = columns(rng, n)
    y = rng.poisson(np.exp(2 + effect * x[:, 1]) * rng.gamma(1 / alpha, alpha, n))
    families = F.NegativeBinomial(), F.NegativeBinomial(alpha=1)
    return [excludes(ir.GLM(y, x, family).fit().conf_int()[1]) for family in families]


def gamma(rng, effect):
    x = columns(rng, 12, 2)
    model = ir.GLM(np.exp(effect * x[:, 1]) * rng.gamma(5, 0.2, 12), x, F.Gamma(F.links.Log()))
    return model.fit(), model.fit(use_t=False)


def gamma_slope(rng, effect):
    return [excludes(res.conf_int()[1]) for res in gamma(rng, effect)]


def gamma_overall(rng, effect):
    return [rejects(res.llr_pvalue) for res in gamma(rng, effect)]


def quasi(rng, effect):
    x = columns(rng, 12)
    model = ir.Poisson(3 * rng.poisson(np.exp(2 + effect * x[:, 1])), x)
    return [excludes(model.fit(scale="X2", use_t=t).conf_int()[1]) for t in (None, False)]


def logit(n, p, rng, effect):
    x = columns(rng, n, p)
    try:
        result = ir.Logit(rng.random(n) < expit(effect * x[:, 1]), x).fit()
    except ir.FitError:
        return np.nan, np.nan
    return (excludes(result.conf_int()[1]),) * 2


def firth(n, slope, rare, rng, effect):
    x = columns(rng, n)
    x[:, 1] = np.arange(n) < rare if rare else x[:, 1]
    result = ir.Logit(rng.random(n) < expit((slope + effect) * x[:, 1]), x).fit(method="firth")
    return [excludes(result.conf_int(method=each)[1], slope) for each in (None, "wald")]


NEGATIVE, ESTIMATED = "`NegativeBinomial()`", "An estimated dispersion"

DESIGNS = [
    Design(NEGATIVE, "200 rows, α = 3", partial(overdispersed, 200, 3), peer="α = 1", effect=0.25),
    Design(NEGATIVE, "40 rows, α = 0.2", partial(overdispersed, 40, 0.2), peer="α = 1", effect=0.2),
    Design(ESTIMATED, "Gamma, 12 rows", gamma_slope, peer="Normal tails", effect=0.35, quick=150),
    Design(ESTIMATED, "Quasi-Poisson, 12 rows", quasi, peer="Normal tails", effect=0.25),
    Design("`llr_pvalue`", "Gamma, 12 rows", gamma_overall, measure="size", peer="χ²", effect=0.4),
    Design("`logit`", "200 rows, 10 columns", partial(logit, 200, 10), peer="The same", effect=0.3),
    Design(
        "Firth",
        "30 rows, a slope of 3",
        partial(firth, 30, 3, 0),
        peer="Wald",
        effect=-2,
        draws=500,
    ),
    Design(
        "Firth",
        "100 rows, a level of 8",
        partial(firth, 100, 2, 8),
        peer="Wald",
        effect=-2,
        draws=500,
    ),
]
