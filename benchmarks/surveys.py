"""A survey logit beside R's survey, from formula and frame to design-based standard errors."""

import numpy as np

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, terms

if __name__ == "__main__":
    (data, signal), rng = predictors(n := 200_000, 10, seed=41), np.random.default_rng(42)
    stratum = rng.integers(0, 100, n)
    data = data.assign(y=(rng.logistic(size=n) < signal) * 1, w=rng.uniform(100, 900, n))
    data = data.assign(stratum=stratum, psu=10 * stratum + rng.integers(0, 10, n))
    formula = f"y ~ {terms(data)}"

    def ours():
        model = ir.logit(formula, data, sampling_weights="w")
        return model.fit(cluster="psu", strata="stratum").tvalues.to_numpy()

    design = "svydesign(~psu, strata = ~stratum, weights = ~w, data = d)"
    code = f"m <- svyglm({formula}, {design}, family = quasibinomial()); coef(m) / SE(m)"
    print(HEADER)
    compare("Survey logit, 200,000 × 10", ours, {"survey": R(code, data, "library(survey)")}, 5)
