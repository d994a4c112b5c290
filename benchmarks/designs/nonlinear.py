"""Nonlinear least squares."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def saturation(rng, n, sd):
    x = np.resize([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], n)
    y = 200 * x / (0.06 + x) + rng.normal(0, sd, n)
    return ir.nls("y ~ V * x / (K + x)", {"x": x, "y": y}, {"V": 150, "K": 0.1}).fit()


def half_saturation(method, rng, effect):
    return (excludes(saturation(rng, 12, 20).conf_int(method=method).loc["K"], 0.06),)


def band(rng, effect):
    interval = saturation(rng, 12, 20).get_prediction({"x": [0.3]}).conf_int()[0]
    return (excludes(interval, 200 * 0.3 / 0.36),)


def clustered(rng, effect):
    x, unit = rng.uniform(0, 4, 96), np.arange(96) // 8
    y = 3 * np.exp(-(0.7 + rng.normal(0, 0.05, 12)[unit]) * x) + rng.normal(0, 0.1, 96)
    fit = ir.nls("y ~ a * exp(-b * x)", {"x": x, "y": y}, {"a": 2, "b": 1}).fit(cluster=unit)
    classical = fit.get_robustcov_results("nonrobust")
    return tuple(excludes(each.conf_int().loc["b"], 0.7) for each in (fit, classical))


def nested(rng, effect):
    x = np.linspace(0, 5, 20)
    data = {"x": x, "y": 3 * np.exp(-0.7 * x) + effect + rng.normal(0, 0.2, 20)}
    small = ir.nls("y ~ a * exp(-b * x)", data, {"a": 2, "b": 1}).fit()
    large = ir.nls("y ~ a * exp(-b * x) + c", data, {"a": 2, "b": 1, "c": 0}).fit()
    return (rejects(large.compare_f_test(small).pvalue),)


SATURATION = "Michaelis–Menten, 12 rows"
DESIGNS = [
    Design("`nls`, a parameter", SATURATION, partial(half_saturation, "wald"), quick=100),
    Design("`nls`, a profile interval", SATURATION, partial(half_saturation, "profile"), draws=400),
    Design("`nls`, the band for the mean", SATURATION, band),
    Design(
        "`nls` with `cluster=`", "Decay, 12 units with their own rates", clustered, peer="Classical"
    ),
    Design("`nls`, nested curves", "Decay to a level, 20 rows", nested, measure="size", effect=0.2),
]
