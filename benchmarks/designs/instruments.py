"""Instruments."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def fitted(rng, effect, strength, m, absorbed="", direct=0.0, confounding=0.8, **options):
    """200 rows, whose first-stage F has a mean of about 1 + `strength`."""
    z, (u, v) = rng.normal(size=(m, 200)), rng.normal(size=(2, 200))
    d = (strength / 200) ** 0.5 * z.sum(axis=0) + confounding * u + 0.6 * v
    if options:
        u = u * (0.5 + z[0] ** 2 / 2) ** 0.5
    data = {"y": effect * d + direct * z[0] + u, "d": d, "pair": np.arange(200) // 2}
    names = [f"z{j}" for j in range(m)]
    formula = f"y ~ 1 {absorbed} | d ~ {' + '.join(names)}"
    return ir.iv(formula, data | dict(zip(names, z, strict=True))).fit(**options)


def advised(strength, m, rng, effect, **options):
    """The interval that the summary says to rely on, and Wald's."""
    result = fitted(rng, effect, strength, m, **options)
    wald = excludes(result.conf_int(method="wald").loc["d"])
    strong = result.first_stage_f >= result._strong
    return wald if strong else rejects(result.anderson_rubin(0).pvalue), wald


def agreement(rng, effect):
    test = fitted(rng, 0, 100, 3, "| pair", direct=effect).overid_test()
    return rejects(test.pvalue), float(test.statistic * 200 / 101 > 5.991)


def exogeneity(rng, effect):
    return (rejects(fitted(rng, 1, 100, 2, confounding=effect).endogeneity_test().pvalue),) * 2


SUMMARY = "`iv`, the interval that the summary advises"

DESIGNS = [
    Design(SUMMARY, "4 instruments, F near 2", partial(advised, 1, 4), peer="Wald", quick=100),
    Design(SUMMARY, "1 instrument, F near 10", partial(advised, 9, 1), peer="Wald"),
    Design(SUMMARY, "1 instrument, F near 25", partial(advised, 24, 1), peer="Wald"),
    Design(SUMMARY, "2 instruments, F near 100", partial(advised, 99, 2), peer="Wald", effect=0.13),
    Design(SUMMARY, "30 instruments, F near 130", partial(advised, 130, 30), peer="Wald"),
    Design(
        SUMMARY,
        "4 instruments, F near 2, unequal variances, HC3",
        partial(advised, 1, 4, cov_type="HC3"),
        peer="Wald",
    ),
    Design(
        "`overid_test`", "100 absorbed pairs", agreement, measure="size", peer="n·R²", effect=0.25
    ),
    Design(
        "`endogeneity_test`", "200 rows", exogeneity, measure="size", peer="The same", effect=0.11
    ),
]
