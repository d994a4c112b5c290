"""Clusters.

Half of the errors' variance is shared within a cluster. The usual default is `cov_type="cluster"`,
which is that of Stata and fixest. The other methods tried are CR2 and the wild cluster bootstrap.
"""

from functools import partial

import numpy as np
from scipy.special import expit

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects

DEFAULT, USUAL = "`fit(cluster=)`", "t(G − 1)"
DOMINATED = np.repeat(np.arange(51), [400] + [10] * 50)


def shock(rng, g):
    return (rng.normal(size=g.max() + 1)[g] + rng.normal(size=len(g))) / 2**0.5


def equal(clusters, size=10):
    return np.repeat(np.arange(clusters), size)


def unequal(clusters, ratio=100):
    return np.repeat(np.arange(clusters), np.geomspace(2, 2 * ratio, clusters).astype(int))


def intervals(model, cluster, name, kinds=(None, "cluster", "CR2")):
    fits = (model.fit(cov_type=kind, cluster=cluster) for kind in kinds)
    return [excludes(np.asarray(res.conf_int())[res.names.index(name)]) for res in fits]


def slope(g, columns, rng, effect):
    x = ir.add_constant(columns(rng, g))
    model = ir.OLS(effect * x[:, 1] + shock(rng, g), x)
    wild = model.fit().wild_cluster_test("x1 = 0", cluster=g, reps=199, seed=rng)
    return *intervals(model, g, "x1"), rejects(wild.pvalue)


def by_row(p, rng, g):
    return np.column_stack([shock(rng, g) for _ in range(p)])


def by_cluster(p, rng, g):
    return rng.normal(size=(g.max() + 1, p))[g]


def skewed(rng, g):
    return np.exp(by_cluster(1, rng, g))


def treated(number, rng, g):
    return rng.permutation(g.max() + 1)[g] < number


def differences(number, rng, effect, units=50, periods=10, effects="| g + t"):
    g, t = np.divmod(np.arange(units * periods), periods)
    policy = 1.0 * (g < number) * (t >= periods // 2)
    drift = rng.normal(size=(units, periods)).cumsum(axis=1).ravel() / 2
    data = {"g": g, "t": t, "D": policy, "y": effect * policy + drift + rng.normal(size=len(g))}
    return intervals(ir.ols(f"y ~ D {effects}", data), "g", "D")


def weighted(clusters, rng, effect):
    g = equal(clusters)
    x, weights = ir.add_constant(shock(rng, g)), np.exp(rng.normal(size=clusters))[g]
    return intervals(ir.WLS(effect * x[:, 1] + shock(rng, g), x, weights), g, "x1")


def overall(g, columns, rng, effect):
    x = ir.add_constant(columns(rng, g))
    model = ir.OLS(effect * x[:, 1] + shock(rng, g), x)
    return [
        rejects(model.fit(cov_type=kind, cluster=g).f_pvalue) for kind in (None, "cluster", "CR2")
    ]


def levels(number, rng, g):
    return np.eye(number)[g % number, 1:]


def two_way(years, rng, effect):
    firm, year = np.divmod(np.arange(40 * years), years)
    x = rng.normal(size=years)[year] + rng.normal(size=40)[firm] / 2
    data = {"firm": firm, "year": year, "x": x}
    data["y"] = effect * x + shock(rng, firm) + shock(rng, year)
    return intervals(ir.ols("y ~ x", data), ["firm", "year"], "x", (None, "cluster"))


def needless_two_way(rng, effect):
    firm, year = np.divmod(np.arange(100), 10)
    data = {"firm": firm, "year": year, "x": rng.normal(size=100)}
    data["y"] = effect * data["x"] + rng.normal(size=100)
    return intervals(ir.ols("y ~ x", data), ["firm", "year"], "x", (None, "cluster"))


def discrete(kind, clusters, columns, rng, effect):
    g = equal(clusters, 25)
    x = ir.add_constant(columns(rng, g))
    index = effect * x[:, 1] + rng.normal(0, 0.5, clusters)[g]
    if kind is ir.Poisson:
        return intervals(kind(rng.poisson(np.exp(index)), x), g, "x1")
    if kind is ir.Logit:
        return intervals(kind(rng.random(len(g)) < expit(index), x), g, "x1")
    classes = np.argmax(rng.gumbel(size=(len(g), 3)) + np.outer(index, [0, 1, 0]), axis=1)
    fits = (kind(classes, x).fit(cov_type=each, cluster=g) for each in (None, "cluster"))
    return [rejects(res.pvalues[1, 0]) for res in fits]


def nested(rng, effect):
    g = equal(40)
    data = {"g": g, "k": g % 3, "x": rng.normal(size=400)}
    data["y"] = effect * (g % 3 == 1) + shock(rng, g)
    models = [ir.ols(formula, data) for formula in ("y ~ x", "y ~ x + C(k)")]
    tables = (ir.anova_lm(*(m.fit(cluster=by) for m in models)) for by in ("g", None))
    return [rejects(table["Pr(>F)"].iloc[1]) for table in tables]


def coefficient(data, g, columns, effect, **options):
    return Design(DEFAULT, data, partial(slope, g, columns), peer=USUAL, effect=effect, **options)


def joint(data, g, columns, effect, **options):
    trial, default = partial(overall, g, columns), f"{DEFAULT}, overall F"
    return Design(
        default, data, trial, measure="size", peer="F(q, G − 1)", effect=effect, **options
    )


DESIGNS = [
    coefficient("4 clusters of 50 rows", equal(4, 50), partial(by_row, 1), 0.8),
    coefficient("5 clusters", equal(5), partial(by_row, 1), 0.7),
    coefficient("50 clusters", equal(50), partial(by_row, 3), 0.15),
    coefficient("8 clusters, cluster-level x", equal(8), partial(by_cluster, 1), 1.0),
    coefficient("50 clusters, cluster-level x", equal(50), partial(by_cluster, 1), 0.2),
    coefficient("30 clusters, 10 cluster-level columns", equal(30), partial(by_cluster, 10), 0.4),
    coefficient("100 clusters, skewed cluster-level x", equal(100, 5), skewed, 0.12),
    coefficient("3 of 50 clusters treated", equal(50), partial(treated, 3), 1.6, quick=150),
    coefficient("10 of 50 clusters treated", equal(50), partial(treated, 10), 0.6),
    coefficient("30 clusters of 2 to 200 rows", unequal(30), partial(by_row, 1), 0.25),
    coefficient("100 clusters of 2 to 200 rows", unequal(100), partial(by_cluster, 1), 0.22),
    coefficient(
        "50 clusters of 2 to 200 rows, half treated", unequal(50), partial(treated, 25), 0.6
    ),
    coefficient(
        "One of 51 clusters has 44% of the rows", DOMINATED, partial(treated, 25), 1.1, quick=150
    ),
    Design(
        DEFAULT, "Two-way effects, 3 of 50 treated", partial(differences, 3), peer=USUAL, effect=2
    ),
    Design(
        DEFAULT,
        "Unit and time dummies, 3 of 12 treated",
        partial(differences, 3, units=12, periods=11, effects="+ C(g) + C(t)"),
        peer=USUAL,
        effect=2,
    ),
    Design(
        DEFAULT, "20 clusters with lognormal weights", partial(weighted, 20), peer=USUAL, effect=0.4
    ),
    Design(DEFAULT, "Two-way effects, 1 of 50 treated", partial(differences, 1), peer=USUAL),
    Design(
        DEFAULT, "40 firms and 8 years, both clustered", partial(two_way, 8), peer=USUAL, effect=0.6
    ),
    Design(
        DEFAULT, "10 firms and 10 years, no shared shock", needless_two_way, peer=USUAL, effect=0.25
    ),
    *(
        Design(
            DEFAULT,
            f"{name}, 4 of 40 clusters treated",
            partial(discrete, kind, 40, partial(treated, 4)),
            peer=USUAL,
            effect=1,
        )
        for name, kind in {
            "Logit": ir.Logit,
            "Poisson": ir.Poisson,
            "`mnlogit`": ir.MNLogit,
        }.items()
    ),
    *(
        Design(
            DEFAULT,
            f"{kind.__name__}, 6 clusters",
            partial(discrete, kind, 6, partial(by_row, 1)),
            peer=USUAL,
            effect=effect,
        )
        for kind, effect in ((ir.Logit, 0.8), (ir.Poisson, 0.5))
    ),
    joint("10 slopes, 20 clusters", equal(20), partial(by_row, 10), 0.6, quick=150),
    joint("5 slopes, 50 clusters", equal(50), partial(by_row, 5), 0.2),
    joint("20 slopes, 100 clusters", equal(100, 5), partial(by_row, 20), 0.25),
    joint("5 cluster-level slopes, 30 clusters", equal(30), partial(by_cluster, 5), 0.5),
    joint("5 slopes, 30 clusters of 2 to 200 rows", unequal(30), partial(by_row, 5), 0.35),
    joint("10 levels of 4 clusters each", equal(40), partial(levels, 10), 2.5),
    Design(
        "`anova_lm(small, large)`",
        "40 clusters, a cluster-level factor",
        nested,
        measure="size",
        peer="Sums of squares",
        effect=0.6,
    ),
]
