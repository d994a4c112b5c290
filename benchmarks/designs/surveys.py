"""Surveys."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes


def sample(strata, rng, effect):
    """Two clusters from each stratum. Cases are oversampled, so that the weights matter."""
    psu = np.repeat(np.arange(2 * strata), 100)
    x = rng.normal(size=len(psu)) + 0.5 * rng.normal(size=2 * strata)[psu]
    y = rng.logistic(size=len(psu)) < effect * x + 0.5 * rng.normal(size=2 * strata)[psu] - 1
    chance = np.where(y & (x > 0), 0.9, 0.35)
    drawn = rng.random(len(psu)) < chance
    data = {"y": y, "x": x, "psu": psu, "stratum": psu // 2, "weight": 1000 / chance}
    return {name: values[drawn] for name, values in data.items()}


def slope(strata, rng, effect):
    model = ir.logit("y ~ x", sample(strata, rng, effect), sampling_weights="weight")
    return (excludes(model.fit(cluster="psu", strata="stratum").conf_int().loc["x"]),) * 2


DESIGNS = [
    Design(
        "`logit(sampling_weights=)`, a slope",
        "15 strata of 2 clusters, informative weights",
        partial(slope, 15),
        peer="The same",
        effect=0.15,
        draws=2000,
        quick=100,
    )
]
