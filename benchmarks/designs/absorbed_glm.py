"""GLMs with absorbed effects."""

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes


def panel(rng, effect):
    firm, year = np.divmod(np.arange(1500), 10)
    quality = rng.normal(size=150)[firm] / 2
    x = rng.normal(size=1500) + quality
    return {"firm": firm, "year": year, "x": x}, np.exp((0.3 + effect) * x + quality)


def counts(rng, effect):
    data, mean = panel(rng, effect)
    result = ir.poisson("y ~ x | firm + year", data | {"y": rng.poisson(mean)}).fit()
    return (excludes(result.conf_int().loc["x"], 0.3),) * 2


def amounts(rng, effect):
    data, mean = panel(rng, effect)
    model = ir.poisson("y ~ x | firm + year", data | {"y": 10 * mean * rng.exponential(size=1500)})
    return [
        excludes(model.fit(cov_type=kind).conf_int().loc["x"], 0.3) for kind in (None, "nonrobust")
    ]


DEFAULT = "`poisson` with `| firm + year`, a slope"
DESIGNS = [
    Design(DEFAULT, "150 firms, 10 years, counts", counts, peer="The same", effect=0.05, quick=100),
    Design(DEFAULT, "150 firms, 10 years, amounts", amounts, peer="Classical", effect=0.07),
]
