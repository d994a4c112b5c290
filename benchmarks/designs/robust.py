"""Robust regression.

The rival for power on clean normal rows is least squares.
"""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects

LMROB, BIWEIGHT = ir.norms.TukeyBiweight(4.685061), ir.norms.TukeyBiweight()
USUAL = {"M": "H1", "MM": "sandwich"}


def answers(fits, joint):
    if not joint:
        return [excludes(res.conf_int()[1]) for res in fits]
    slopes = np.eye(len(fits[0].params))[1:]
    return [rejects(lambda res=res: res.wald_test(slopes).pvalue) for res in fits]


def clean(method, n, p, joint, rng, effect, norm=None):
    x = ir.add_constant(rng.normal(size=(n, p)))
    y = effect * x[:, 1] + rng.normal(size=n)
    res = ir.RLM(y, x, norm).fit(method=method)
    return answers([res, res.get_robustcov_results(USUAL[method]), ir.OLS(y, x).fit()], joint)


def unequal(n, rng, effect):
    x = ir.add_constant(rng.normal(size=(n, 2)))
    y = effect * x[:, 1] + np.sqrt(0.5 + x[:, 1] ** 2) * rng.normal(size=n)
    res = ir.RLM(y, x).fit(method="MM")
    return answers([res, res.get_robustcov_results("sandwich")], False)


def wild(n, share, rng, effect):
    """Some rows lie 10 standard deviations out in one column, with ordinary responses."""
    x, bad = rng.normal(size=(n, 3)), int(share * n)
    y = x.sum(axis=1) + rng.normal(size=n)
    x[:bad, 0], y[:bad] = rng.normal(10, 1, bad), rng.normal(size=bad)
    fits = [ir.RLM(y, ir.add_constant(x), norm).fit(method="MM") for norm in (None, LMROB)]
    return [
        excludes(res.conf_int()[1], 1)
        for res in (fits[0], fits[1].get_robustcov_results("sandwich"))
    ]


def clustered(method, rng, effect):
    g = np.arange(300) % 15
    x = ir.add_constant(np.column_stack([rng.normal(size=15)[g], rng.normal(size=300)]))
    y = effect * x[:, 1] + rng.normal(size=15)[g] + rng.standard_t(3, 300)
    res = ir.RLM(y, x).fit(method=method, cluster=g)
    return answers([res, res.get_robustcov_results("cluster", groups=g)], False)


m_test = partial(Design, "`rlm`, `wald_test`", measure="size", peer="H1, normal tails")
mm_test = partial(Design, "MM, `wald_test`", measure="size", peer="lmrob")
mm_interval = partial(Design, "MM, an interval", peer="lmrob")

DESIGNS = [
    Design(
        "`rlm`, an interval",
        "12 × 1",
        partial(clean, "M", 12, 1, False),
        peer="H1, normal tails",
        effect=0.8,
    ),
    m_test("30 × 5", partial(clean, "M", 30, 5, True), effect=0.7, quick=200),
    m_test("50 × 15", partial(clean, "M", 50, 15, True), effect=0.7),
    m_test("50 × 10, biweight", partial(clean, "M", 50, 10, True, norm=BIWEIGHT), effect=0.65),
    Design(
        "`rlm`, `fit(cluster=)`",
        "15 clusters of 20",
        partial(clustered, "M"),
        peer="Clustered",
        effect=0.8,
    ),
    mm_test("30 × 5", partial(clean, "MM", 30, 5, True), effect=0.7, quick=80),
    mm_test("100 × 20", partial(clean, "MM", 100, 20, True), effect=0.5, draws=500),
    mm_interval("15 × 1", partial(clean, "MM", 15, 1, False), effect=0.7),
    mm_interval("100 × 2, unequal spread", partial(unequal, 100), effect=0.35),
    mm_interval(
        "1,000 × 3, 20% with a wild predictor", partial(wild, 1000, 0.2), draws=400, quick=15
    ),
    mm_interval("100 × 3, 10% with a wild predictor", partial(wild, 100, 0.1)),
    mm_interval("100 × 3, 20% with a wild predictor", partial(wild, 100, 0.2), quick=60),
]
