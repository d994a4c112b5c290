"""Ordered, count and matched responses, from formula and frame to coefficients and standard errors."""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms


def frame(n, p, stratum=5):
    """A response for each model. Columns are standardised, which R's optimisers need."""
    (data, signal), rng = predictors(n, p, seed=31), np.random.default_rng(32)
    data, mean = (data - data.mean()) / data.std(), np.exp(0.7 + signal / 2)
    sets = np.arange(n) // stratum
    return data.assign(
        rating=np.digitize(signal + rng.logistic(size=n), [-2, -0.5, 0.5, 2]),
        visits=rng.negative_binomial(2, 2 / (2 + mean)),
        catch=rng.poisson(mean) * (rng.logistic(size=n) > data.x0 / 2 - 1),
        case=(signal + rng.normal(size=n)[sets] + rng.logistic(size=n) > 0.5) * 1,
        set=sets,
    )


def job(make, formula, data, name="x0", **options):
    def run():
        result = make(formula, data, **options).fit()
        return result.params[name], result.bse[name]

    return run


def in_r(package, call, data, name="x0"):
    code = f"m <- {call}; c(coef(m)['{name}'], sqrt(diag(vcov(m)))['{name}'])"
    return R(code, data, f"library({package})")


def large():
    data = frame(200_000, 10)
    x = terms(data)
    peer = in_r("ordinal", f"clm(factor(rating) ~ {x}, data = d)", data)
    compare("Ordinal, 200,000 × 10", job(ir.ordinal, f"rating ~ {x}", data), {"R clm": peer}, 3)
    peer = in_r("fixest", f"fenegbin(visits ~ {x}, d, vcov = 'iid')", data)
    ours = job(ir.negativebinomial, f"visits ~ {x}", data)
    compare("Negative binomial, 200,000 × 10", ours, {"R fixest": peer}, 3)
    for name, make, target in (("Zero-inflated", ir.zeroinfl, 10), ("Hurdle", ir.hurdle, None)):
        peer = in_r("pscl", f"{make.__name__}(catch ~ {x} | x0 + x1, d)", data, "count_x0")
        ours = job(make, f"catch ~ {x}", data, inflation="x0 + x1")
        compare(f"{name}, 200,000 × 10", ours, {"R pscl": peer}, target)
    for size in (5, 50):
        if selected(name := f"Conditional logit, 200,000 × 10, strata of {size}"):
            data = frame(200_000, 10, size)
            peer = in_r("survival", f"clogit(case ~ {x} + strata(set), d)", data)
            compare(name, job(ir.clogit, f"case ~ {x} | set", data), {"R survival": peer}, 2)


def small():
    data, x = frame(200, 3), "x0 + x1 + x2"

    def theirs(make):
        def run():
            result = make().fit(method="bfgs", disp=0)
            return result.params["x0"], result.bse["x0"]

        return {"statsmodels": run}

    jobs = {
        "Ordinal": (
            job(ir.ordinal, f"rating ~ {x}", data),
            lambda: OrderedModel.from_formula(f"rating ~ {x} + 0", data, distr="logit"),
        ),
        "Negative binomial": (
            job(ir.negativebinomial, f"visits ~ {x}", data),
            lambda: smf.negativebinomial(f"visits ~ {x}", data),
        ),
        "Zero-inflated": (
            job(ir.zeroinfl, f"catch ~ {x}", data, inflation="1"),
            lambda: sm.ZeroInflatedPoisson.from_formula(f"catch ~ {x}", data),
        ),
        "Conditional logit": (
            job(ir.clogit, f"case ~ {x} | set", data),
            lambda: ConditionalLogit(data.case, data[["x0", "x1", "x2"]], groups=data.set),
        ),
    }
    for name, (ours, make) in jobs.items():
        compare(f"{name}, 200 × 3", ours, theirs(make), 1)


if __name__ == "__main__":
    print(HEADER)
    large()
    small()
