"""Estimating equations.

The groups have 4 to 12 rows each, which share a normal effect. `arm` varies between groups, and x
within them.
"""

from functools import partial

import numpy as np
from scipy import stats

import inferreg as ir
from benchmarks.designs import Design, rejects

RESPONSES = {
    "Gaussian": lambda latent: latent,
    "Binomial": lambda latent: latent > 0,
    "Poisson": lambda latent: stats.poisson.ppf(stats.norm.cdf(latent / 1.5**0.5), 3),
}


def trial(family, structure, m, tested, rng, effect):
    sizes = rng.integers(4, 13, m)
    g, t = np.repeat(np.arange(m), sizes), np.concatenate([*map(np.arange, sizes)])
    data = {"g": g, "t": t, "x": rng.normal(size=len(g)), "arm": g % 2}
    latent = effect * data[tested] + rng.normal(0, 0.5**0.5, m)[g] + rng.normal(size=len(g))
    data["y"] = RESPONSES[family](latent)
    options = {"family": getattr(ir.families, family)(), "cov_struct": structure, "time": "t"}
    try:
        result = ir.gee("y ~ x + arm", "g", data, **options).fit()
    except ir.FitError:
        return np.nan, np.nan
    return [
        rejects(each.pvalues[tested]) for each in (result, result.get_robustcov_results("robust"))
    ]


def design(family, structure, m, tested, effect, quick=0):
    return Design(
        f"`gee`, {family}, {structure}",
        f"{m} groups, {'between' if tested == 'arm' else 'within'} them",
        partial(trial, family, structure, m, tested),
        measure="size",
        peer="Plain sandwich",
        effect=effect,
        quick=quick,
    )


DESIGNS = [
    design("Gaussian", "exchangeable", 6, "arm", 1.7, quick=100),
    design("Gaussian", "exchangeable", 6, "x", 0.4),
    design("Gaussian", "ar1", 6, "arm", 1.7),
    design("Binomial", "exchangeable", 6, "arm", 1.7),
    design("Binomial", "exchangeable", 12, "x", 0.3),
    design("Binomial", "ar1", 30, "arm", 0.6),
    design("Poisson", "exchangeable", 6, "arm", 1.7),
    design("Poisson", "exchangeable", 12, "arm", 1.0),
]
