"""Least squares."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def classical(n, p, rng, effect):
    x = ir.add_constant(rng.normal(size=(n, p)))
    return ir.OLS(effect * x[:, 1] + rng.exponential(size=n), x).fit()


def slope(n, p, rng, effect):
    interval = classical(n, p, rng, effect).conf_int()[1]
    return excludes(interval), excludes(interval)


def overall(n, p, rng, effect):
    return (rejects(classical(n, p, rng, effect).f_pvalue),) * 2


def groups(sizes, rng, effect):
    k = np.repeat(np.arange(len(sizes)), sizes)
    y = effect * (k == 0) + rng.normal(size=len(k)) * (1 + k / len(sizes))
    result = ir.ols("y ~ C(k)", {"k": k, "y": y}).fit(cov_type="HC3")
    return rejects(ir.anova_lm(result).iloc[0, -1]), rejects(result.f_pvalue)


def many_added(rng, effect):
    x = ir.add_constant(rng.normal(size=(80, 15)))
    y = effect * x[:, 2] + rng.normal(size=80) * np.exp(x[:, 1] / 2)
    small, large = (ir.OLS(y, each) for each in (x[:, :2], x))
    return [
        rejects(large.fit(cov_type=kind).compare_f_test(small.fit()).pvalue)
        for kind in ("HC3", None)
    ]


def new_rows(n, growth, lowest, rng, effect):
    x, new = rng.uniform(size=n), rng.uniform(lowest, lowest + 0.1, 20)
    y, future = (np.exp(growth * each) * rng.normal(size=len(each)) for each in (x, new))
    model = ir.OLS(y, ir.add_constant(x))
    found = (
        model.fit(cov_type=kind).get_prediction(ir.add_constant(new)) for kind in ("HC3", None)
    )
    return [excludes(each.conf_int(obs=True).T, future) for each in found]


def resampled(kind, n, clusters, rng, effect):
    g = np.arange(n) % (clusters or n)
    x, noise = rng.normal(size=(2, n)) / 2 + rng.normal(size=(2, g.max() + 1))[:, g]
    result = ir.OLS(effect * x + noise, ir.add_constant(x)).fit()
    draws = result.bootstrap(kind, 399, g if clusters else None, seed=rng)
    return [excludes(draws.conf_int(method=each)[1]) for each in (None, "percentile")]


def bootstrap(kind, n, clusters, effect, **options):
    data = f"{clusters} clusters" if clusters else f"{n} rows"
    trial = partial(resampled, kind, n, clusters)
    return Design(
        f'`bootstrap("{kind}")`', data, trial, peer="Percentile", effect=effect, **options
    )


ANOVA, NEW = "`anova_lm` under HC3", "A new observation, under HC3"

DESIGNS = [
    Design(
        "`ols`, a slope",
        "12 rows, skewed errors",
        partial(slope, 12, 2),
        peer="The same",
        effect=0.7,
        quick=200,
    ),
    Design(
        "`ols`, overall F",
        "100 rows, 30 columns, skewed errors",
        partial(overall, 100, 30),
        measure="size",
        peer="The same",
        effect=0.5,
    ),
    *(
        Design(
            ANOVA,
            data,
            partial(groups, sizes),
            measure="size",
            peer="Wald's F",
            effect=effect,
            quick=quick,
        )
        for data, sizes, effect, quick in [
            ("10 groups of 6", [6] * 10, 2, 100),
            ("30 groups of 10", [10] * 30, 1.8, 0),
            ("6 groups of 4 to 40", [4, 5, 8, 12, 20, 40], 2.5, 0),
        ]
    ),
    Design(
        "`compare_f_test` under HC3",
        "80 rows, 14 columns added",
        many_added,
        measure="size",
        peer="Sums of squares",
        effect=0.6,
    ),
    Design(
        NEW,
        "200 rows, at the widest spread",
        partial(new_rows, 200, 2, 0.9),
        peer="One variance",
        quick=50,
    ),
    Design(
        NEW,
        "200 rows, at the narrowest spread",
        partial(new_rows, 200, 2, 0.0),
        peer="One variance",
    ),
    Design(
        NEW, "40 rows, at the widest spread", partial(new_rows, 40, 2, 0.9), peer="One variance"
    ),
    Design(
        NEW,
        "200 rows, a slight rise in spread",
        partial(new_rows, 200, 0.5, 0.9),
        peer="One variance",
    ),
    bootstrap("wild", 80, 8, 0.9, quick=100),
    bootstrap("wild", 15, 0, 0.7),
    bootstrap("pairs", 80, 8, 0.9),
    bootstrap("pairs", 200, 25, 0.4),
    bootstrap("pairs", 15, 0, 0.7),
    bootstrap("residual", 15, 0, 0.7),
]
