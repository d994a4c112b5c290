"""2SLS, from formula and frame to clustered standard errors."""

import numpy as np
import pyfixest

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, terms
from benchmarks.inference import FIXEST, MILLION, frame


def peers(formula, data):
    code = f'se(feols({formula}, d, vcov = ~firm))["fit_d"]'
    return {
        "pyfixest": lambda: pyfixest.feols(formula, data, {"CRV1": "firm"}).se()["d"],
        "R fixest": R(code, data, FIXEST),
    }


def main():
    data, rng = frame(MILLION, 9, seed=31, firm=10_000, year=20), np.random.default_rng(32)
    z1, z2, confounder = rng.normal(size=(3, MILLION))
    d = z1 + z2 / 2 + data.x1 / data.x1.std() + confounder
    data = data.assign(z1=z1, z2=z2, d=d, y=data.y + d + confounder)
    for job, effects, target in (
        ("2SLS, 10⁶ × 10, two absorbed effects, clustered", "| firm + year", 4),
        ("2SLS, 10⁶ × 10, clustered", "", None),
    ):
        formula = f"y ~ {terms(data)} {effects} | d ~ z1 + z2"

        def ours(formula=formula):
            return ir.iv(formula, data).fit(cluster="firm").bse["d"]

        compare(job, ours, peers(formula, data), target)


if __name__ == "__main__":
    print(HEADER)
    main()
