"""Ordered, count and matched responses."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def draw(n, rng, effect):
    x, z = rng.normal(size=(2, n))
    signal, sets = effect * x + 0.5 * z, np.arange(n) // 5
    mean = np.exp(1 + signal)
    visits = rng.negative_binomial(2, 2 / (2 + mean))
    return {
        "x": x,
        "z": z,
        "set": sets,
        "rating": np.digitize(signal + rng.logistic(size=n), [-1.2, 0, 1.2]),
        "visits": visits,
        "catch": visits * (rng.logistic(size=n) > z / 2 - 0.7),
        "plain": rng.poisson(mean),
        "case": signal + rng.normal(size=n)[sets] > rng.logistic(size=n),
        "cost": rng.gamma(rng.poisson(mean**0.5), mean**0.5),
    }


def slope(make, formula, options, n, rng, effect):
    try:
        return excludes(make(formula, draw(n, rng, effect), **options).fit().conf_int().loc["x"])
    except ir.FitError:
        return np.nan


def parallel(n, fit, rng, effect):
    model = ir.ordinal("rating ~ x + z", draw(n, rng, 0.5))
    return rejects(lambda: model.fit(**fit).test_parallel().pvalue)


def alpha(n, rng, effect):
    return excludes(
        ir.negativebinomial("visits ~ x + z", draw(n, rng, 0)).fit().conf_int().iloc[-1], 0.5
    )


def against_poisson(n, rng, effect):
    data = draw(n, rng, 0)
    larger, smaller = (
        make("plain ~ x + z", data).fit() for make in (ir.negativebinomial, ir.poisson)
    )
    return rejects(larger.compare_lr_test(smaller)[1])


NEGBIN, TWEEDIE = (
    {"family": "negbin", "inflation": "z"},
    {"family": ir.families.Tweedie(var_power=1.5)},
)
SLOPES = [
    ("`ordinal`", "60 rows, 4 classes", ir.ordinal, "rating ~ x + z", {}, 60),
    ("`negativebinomial`", "100 rows", ir.negativebinomial, "visits ~ x + z", {}, 100),
    ("`zeroinfl`", "200 rows, negative binomial", ir.zeroinfl, "catch ~ x + z", NEGBIN, 200),
    (
        "`zeroinfl`",
        "100 rows, no excess zeros",
        ir.zeroinfl,
        "plain ~ x + z",
        {"inflation": "1"},
        100,
    ),
    ("`hurdle`", "200 rows, negative binomial", ir.hurdle, "catch ~ x + z", NEGBIN, 200),
    ("`clogit`", "20 strata of 5", ir.clogit, "case ~ x + z | set", {}, 100),
    ("`Tweedie`", "100 rows, power 1.5", ir.glm, "cost ~ x + z", TWEEDIE, 100),
]

DESIGNS = [
    *(
        Design(f"{name}, a slope", data, partial(slope, *rest), quick=60)
        for name, data, *rest in SLOPES
    ),
    Design("`negativebinomial`, alpha", "100 rows", partial(alpha, 100)),
    Design(
        "`negativebinomial` against `poisson`",
        "100 rows",
        partial(against_poisson, 100),
        measure="size",
    ),
    Design("`test_parallel`", "150 rows, 4 classes", partial(parallel, 150, {}), measure="size"),
    Design(
        "`test_parallel`, clustered",
        "60 clusters of 5",
        partial(parallel, 300, {"cluster": "set"}),
        measure="size",
    ),
]
