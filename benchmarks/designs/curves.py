"""Curves.

A band's coverage is the share of the rows at which it holds the true curve.
"""

from functools import partial

import numpy as np

import inferreg as ir
from benchmarks.designs import Design, excludes, rejects


def band(curve, n, rng, effect):
    x, z = rng.uniform(size=(2, n))
    res = ir.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": curve(x) + rng.normal(size=n)}).fit()
    bands = [res.smooth("x", x, with_mean=each) for each in (True, False)]
    return [excludes((each.lower, each.upper), curve(x) - curve(x).mean()) for each in bands]


def in_clusters(sizes, between, binary, rng, effect):
    """z is constant in a cluster if `between`. The fits are the default, the usual, and their data."""
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, z = rng.uniform(size=(2, len(g)))
    z = rng.uniform(size=len(sizes))[g] if between else z
    y = np.sin(6 * x) + effect * np.sin(5 * z) + rng.normal(size=len(sizes))[g]
    y = y + rng.logistic(size=len(g)) > 0 if binary else y + rng.normal(size=len(g))
    data, family = (
        {"x": x, "z": z, "y": 1.0 * y, "g": g},
        ir.families.Binomial() if binary else None,
    )
    res = ir.gam("y ~ s(x) + s(z)", data, family=family).fit(cluster="g")
    return (res, res.get_robustcov_results("cluster", groups="g")), data


def clustered_test(sizes, between, binary, rng, effect):
    fits, data = in_clusters(sizes, between, binary, rng, effect)
    fixed = ir.ols("y ~ spline(x, 6) + spline(z, 4)", data).fit(cov_type="CR2", cluster="g")
    rival = rejects(lambda: fixed.f_test(np.eye(11)[7:]).pvalue)
    return *(rejects(res.smooth_tests().pvalue.iloc[1]) for res in fits), rival


def clustered_band(sizes, rng, effect):
    (res, usual), data = in_clusters(sizes, True, False, rng, effect)
    bands = res.smooth("z", data["z"]), usual.smooth("z", data["z"], with_mean=False)
    return [excludes((each.lower, each.upper)) for each in bands]


def chosen_degree(n, basis, rng, effect):
    x, z = rng.uniform(-1, 1, (2, n))
    data = {"x": x, "z": z, "y": z + effect * x**2 + rng.normal(size=n)}
    chosen = ir.select_degree("y ~ x + z", data, basis=basis)
    fits = (
        chosen.best,
        *(ir.ols(each, data).fit() for each in (chosen.formula, f"y ~ {basis}(x, 4) + z")),
    )
    return [rejects(ir.anova_lm(res, typ=2).iloc[0, -1]) for res in fits]


a_band = partial(Design, "`gam`, a smooth's band", peer="mgcv", draws=500)
a_test = partial(
    Design, "`gam`, a clustered smooth's test", measure="size", peer="Wood's, clustered", draws=500
)
degree = partial(
    Design, "`select_degree`, test of the series", measure="size", peer="The chosen fit"
)
UNEQUAL = np.geomspace(3, 80, 40).astype(int)

DESIGNS = [
    a_band("200 rows, a gentle curve", partial(band, lambda x: 2 * x + x**2, 200), quick=40),
    a_band("100 rows, a wave", partial(band, lambda x: np.sin(6 * x), 100)),
    a_band("30 clusters, x constant in each", partial(clustered_band, [20] * 30)),
    a_test(
        "30 clusters, x constant in each",
        partial(clustered_test, [20] * 30, True, False),
        effect=0.9,
        quick=30,
    ),
    a_test(
        "12 clusters, x constant in each", partial(clustered_test, [20] * 12, True, False), effect=2
    ),
    a_test(
        "100 clusters, x constant in each",
        partial(clustered_test, [6] * 100, True, False),
        effect=0.45,
    ),
    a_test(
        "40 clusters of 3 to 80, binary response",
        partial(clustered_test, UNEQUAL, True, True),
        effect=1.1,
    ),
    a_test(
        "20 clusters, x varies in each",
        partial(clustered_test, [20] * 20, False, False),
        effect=0.3,
    ),
    degree("100 rows, polynomials", partial(chosen_degree, 100, "poly"), effect=1, quick=150),
    degree("30 rows, splines", partial(chosen_degree, 30, "spline"), effect=2, draws=3000),
    degree("300 rows, Fourier", partial(chosen_degree, 300, "fourier"), effect=0.6),
]
