"""Autocorrelated errors.

The errors are AR(1). The usual default is Newey and West's, with ⌊4·(n/100)^(2/9)⌋ lags. At an
autocorrelation of 0.8 or more, the goal is 89%.
"""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects

DEFAULT, USUAL = '`cov_type="HAC"`', "Newey–West"


def series(rng, n, rho, columns=1):
    shocks = rng.normal(size=(n + 100, columns)) * (1 - rho**2) ** 0.5
    return lfilter([1], [1, -rho], shocks, axis=0)[100:]


def fits(n, rho, columns, rng, effect, counts=False):
    x = series(rng, n, rho, columns) if columns else np.linspace(-1.7, 1.7, n)[:, None]
    y = effect * x[:, 0] + series(rng, n, rho)[:, 0]
    x = ir.add_constant(x)
    model = ir.Poisson(rng.poisson(np.exp(1 + y / 2)), x) if counts else ir.OLS(y, x)
    return [model.fit(cov_type="HAC", cov_kwds=each) for each in (None, {"kernel": "bartlett"})]


def slope(*design, **options):
    return [excludes(res.conf_int()[1]) for res in fits(*design, **options)]


def overall(*design):
    return [rejects(res.f_pvalue) for res in fits(*design)]


def coverage(data, n, rho, columns, effect, counts=False, **options):
    trial, goal = partial(slope, n, rho, columns, counts=counts), 0.89 if rho >= 0.8 else None
    return Design(DEFAULT, data, trial, goal=goal, peer=USUAL, effect=effect, **options)


DESIGNS = [
    coverage("200 rows, 0.8, a trend", 200, 0.8, 0, 0.5, quick=200),
    coverage("200 rows, 0.8 in x too", 200, 0.8, 1, 0.35),
    coverage("200 rows, 0.9 in x too", 200, 0.9, 1, 0.5),
    coverage("200 rows, independent", 200, 0.0, 1, 0.16),
    coverage("50 rows, 0.5, a trend", 50, 0.5, 0, 0.6),
    coverage("100 rows, 0.7, 8 columns", 100, 0.7, 8, 0.4),
    coverage("5,000 rows, 0.7", 5_000, 0.7, 1, 0.05),
    coverage("Poisson, 300 rows, 0.6", 300, 0.6, 1, 0.25, counts=True),
    Design(
        f"{DEFAULT}, overall F",
        "200 rows, 0.5, 5 columns",
        partial(overall, 200, 0.5, 5),
        measure="size",
        peer=USUAL,
        effect=0.35,
    ),
]
