"""Shrinkage."""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes


def logistic(n, p, size, rng, effect):
    """Three of p columns have effects of this size. The interval is for the first."""
    x = ir.add_constant(rng.normal(size=(n, p)))
    y = 1.0 * (rng.logistic(size=n) < x[:, 1:4] @ [size + effect, -size, size])
    res = ir.Lasso(y, x, family=ir.families.Binomial()).fit(lam=0.45 * (n * np.log(p)) ** 0.5)
    return excludes(res.debiased(["x1"]).conf_int()[0], size)


binomial = partial(Design, "Binomial `debiased()`", draws=500)

DESIGNS = [
    binomial("300 × 29, effects of 2", partial(logistic, 300, 29, 2), quick=100),
    binomial("60 × 5, effects of 1", partial(logistic, 60, 5, 1)),
    binomial("300 × 90, effects of 2", partial(logistic, 300, 90, 2)),
    binomial("200 × 250, effects of 0.8", partial(logistic, 200, 250, 0.8), quick=60),
    binomial("200 × 250, effects of 3", partial(logistic, 200, 250, 3)),
]
