"""Quantile regression.

The rival for power is the rank-score test, which is valid where the spread is equal.
"""

from functools import partial

import numpy as np
from scipy import stats

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects

NID = "nid"


def normal(n, p, rng):
    return rng.normal(size=(n, p)), rng.normal(size=n)


def errors(draw, n, p, rng):
    return rng.normal(size=(n, p)), draw(rng, n)


heavy = partial(errors, lambda rng, n: rng.standard_t(2, n))
skewed = partial(errors, lambda rng, n: rng.lognormal(size=n))
two_modes = partial(errors, lambda rng, n: rng.normal(size=n) + rng.choice([-2, 2], n))
counts = partial(errors, lambda rng, n: rng.poisson(3, n))


def level(m, ratio, q, n, p, rng):
    """A level of m rows, whose spread is `ratio` times the others'."""
    x, e = normal(n, p, rng)
    x[:, 0] = np.arange(n) < m
    return x, (e - stats.norm.ppf(q)) * np.where(x[:, 0], ratio, 1)


def unequal(spread, q, n, p, rng):
    x, e = normal(n, p, rng)
    return x, (e - stats.norm.ppf(q)) * spread(x[:, 0])


def rank_score(x, y, q, tested):
    """The p-value that the first `tested` columns have no effect."""
    others = ir.add_constant(x[:, tested:]) if tested < x.shape[1] else np.ones((len(y), 1))
    signs = np.sign(ir.QuantReg(y, others).fit(q, cov_type="kernel").resid)
    scores = np.where(signs == 0, 0, q - (signs < 0))
    basis = np.linalg.qr(np.column_stack([others, x[:, :tested]]))[0][:, -tested:]
    return stats.chi2.sf(np.sum((scores @ basis) ** 2) / (q - q * q), tested)


def fitted(data, n, p, q, rng, effect):
    x, e = data(n, p, rng)
    y = rng.choice([-effect, effect]) * x[:, 0] + e
    res = ir.QuantReg(y, ir.add_constant(x)).fit(q)
    return x, y, (res, res.get_robustcov_results("nid"))


def slope(data, n, p, q, rng, effect):
    x, y, fits = fitted(data, n, p, q, rng, effect)
    return *(excludes(res.conf_int()[1]) for res in fits), rejects(rank_score(x, y, q, 1))


def joint(data, n, p, q, rng, effect):
    x, y, fits = fitted(data, n, p, q, rng, effect)
    tests = [rejects(lambda res=res: res.f_test(np.eye(p + 1)[1:]).pvalue) for res in fits]
    return *tests, rejects(rank_score(x, y, q, p))


def equal_slopes(data, n, p, quantiles, rng, effect):
    x, e = data(n, p, rng)
    model = ir.QuantReg(e * np.exp(effect * x[:, 0]), ir.add_constant(x))
    fits = [model.fit(quantiles, cov_type=kind) for kind in (None, "nid")]
    return [rejects(lambda res=res: res.test_equal_slopes().pvalue) for res in fits]


def clustered(sizes, treated, p, q, rng, effect):
    """The first column is constant in a cluster: normal, or 1 in so many `treated` ones."""
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, e = normal(len(g), max(p, 2), rng)
    x[:, 0] = g < treated if treated else rng.normal(size=len(sizes))[g]
    y = effect * x[:, 0] + e + rng.normal(size=len(sizes))[g]
    res = ir.QuantReg(y, ir.add_constant(x)).fit(q, cluster=g)
    fits = res, res.get_robustcov_results("cluster", groups=g)
    if p == 1:
        return [excludes(res.conf_int()[1]) for res in fits]
    return [rejects(lambda res=res: res.f_test(np.eye(p + 1)[1:]).pvalue) for res in fits]


interval = partial(Design, "`quantreg`, an interval", peer=NID)
test = partial(Design, "`quantreg`, `f_test`", measure="size", peer=NID)
slopes = partial(Design, "`test_equal_slopes`", measure="size", peer=NID, draws=500)
by_cluster = partial(Design, "`quantreg`, `fit(cluster=)`", peer="nid, clustered")
QUARTILES, DECILES = [0.25, 0.5, 0.75], np.arange(1, 10) / 10
UNEQUAL = np.geomspace(3, 100, 40).astype(int)

DESIGNS = [
    interval("25 × 2, median", partial(slope, normal, 25, 2, 0.5), effect=0.6),
    interval("100 × 20, median", partial(slope, normal, 100, 20, 0.5), effect=0.3),
    interval("200 × 2, q = 0.95", partial(slope, normal, 200, 2, 0.95), effect=0.35),
    interval("1,000 × 2, q = 0.99, t(2)", partial(slope, heavy, 1000, 2, 0.99), effect=2.5),
    interval("200 × 2, q = 0.1, lognormal", partial(slope, skewed, 200, 2, 0.1), effect=0.07),
    interval(
        "A level of 20 rows in 1,000, q = 0.9",
        partial(slope, partial(level, 20, 1, 0.9), 1000, 2, 0.9),
        effect=0.8,
        quick=100,
    ),
    interval(
        "The same, with three times the spread",
        partial(slope, partial(level, 20, 3, 0.9), 1000, 2, 0.9),
        effect=2.4,
    ),
    interval(
        "300 × 2, q = 0.75, spread exp(x/2)",
        partial(slope, partial(unequal, lambda x: np.exp(x / 2), 0.75), 300, 2, 0.75),
        effect=0.14,
    ),
    interval(
        "300 × 2, median, spread 1 + x²",
        partial(slope, partial(unequal, lambda x: 1 + x**2, 0.5), 300, 2, 0.5),
        effect=0.35,
    ),
    interval(
        "500 × 5, q = 0.25, spread 1 + |x|",
        partial(slope, partial(unequal, lambda x: 1 + np.abs(x), 0.25), 500, 5, 0.25),
        effect=0.25,
    ),
    interval(
        "300 × 2, median between two modes",
        partial(slope, two_modes, 300, 2, 0.5),
        effect=0.8,
        quick=100,
    ),
    interval("301 counts, q = 0.4", partial(slope, counts, 301, 1, 0.4), quick=100),
    test("500 × 10, q = 0.9", partial(joint, normal, 500, 10, 0.9), effect=0.25, quick=100),
    test("200 × 15, q = 0.9", partial(joint, normal, 200, 15, 0.9), effect=0.5),
    test("60 × 5, median, t(2)", partial(joint, heavy, 60, 5, 0.5), effect=0.6),
    test("300 × 30, q = 0.75", partial(joint, normal, 300, 30, 0.75), effect=0.35, draws=500),
    slopes(
        "1,000 × 10, quartiles",
        partial(equal_slopes, normal, 1000, 10, QUARTILES),
        effect=0.12,
        quick=40,
    ),
    slopes("200 × 3, deciles, t(2)", partial(equal_slopes, heavy, 200, 3, DECILES), effect=0.5),
    by_cluster(
        "50 clusters of 10, q = 0.9",
        partial(clustered, [10] * 50, 0, 1, 0.9),
        effect=0.4,
        quick=100,
    ),
    by_cluster("12 clusters of 20, median", partial(clustered, [20] * 12, 0, 1, 0.5), effect=0.9),
    by_cluster(
        "40 clusters of 3 to 100, median", partial(clustered, UNEQUAL, 0, 1, 0.5), effect=0.55
    ),
    by_cluster("5 of 50 clusters treated", partial(clustered, [10] * 50, 5, 1, 0.5), effect=1.5),
    by_cluster(
        "F of 8 slopes, 25 clusters",
        partial(clustered, [20] * 25, 0, 8, 0.5),
        measure="size",
        effect=1.0,
    ),
]
