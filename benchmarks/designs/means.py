"""Adjusted means and their contrasts."""

import numpy as np
from scipy.special import expit

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def dunnett(rng, effect):
    g = np.repeat(np.arange(5), [12, 3, 4, 6, 9])
    x = rng.normal(size=len(g)) + g / 2
    data = {"g": g, "x": x, "y": x + effect * (g == 4) + rng.normal(size=len(g))}
    return (
        rejects(ir.ols("y ~ x + C(g)", data).fit().means("g").contrast("reference").pvalues.min()),
    )


def risk_ratio(rng, effect):
    x = rng.normal(size=200)
    treated = rng.logistic(size=200) < x
    data = {"x": x, "treated": treated, "y": rng.logistic(size=200) < x + treated - 1.5}
    ratio = ir.logit("y ~ x + treated", data).fit().means("treated").contrast(measure="ratio")
    return (excludes(ratio.conf_int()[0], expit(x - 0.5).mean() / expit(x - 1.5).mean()),)


DESIGNS = [
    Design(
        "`means`, Dunnett's tests",
        "5 unequal groups of 3 to 12, and a covariate",
        dunnett,
        measure="size",
        effect=1.5,
    ),
    Design("`means`, a risk ratio", "Logit, 200 rows, confounded", risk_ratio),
]
