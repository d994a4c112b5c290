"""Least squares."""

from functools import partial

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
]
