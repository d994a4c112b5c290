"""GLMs and the multinomial logit, from formula and frame to coefficients and standard errors."""

from functools import cache

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

MILLION = 1_000_000
LEVELS = {"plain": 0.0, "sorted": 0.0, "rare events": -6.5}


@cache
def columns(n, p):
    return predictors(n, p, seed=21)


def frame(model, n, p, level=0.0):
    (data, signal), rng = columns(n, p), np.random.default_rng(22)
    if model == "poisson":
        return data.assign(y=rng.poisson(np.exp(level + signal / 2)))
    if model == "mnlogit":
        utility = np.outer(signal, [0, 1, -1, 0.5, -0.5]) + rng.gumbel(size=(n, 5))
        return data.assign(y=utility.argmax(axis=1))
    return data.assign(y=(rng.logistic(size=n) < level + signal).astype(int))


def job(make, formula, data, **options):
    def run():
        result = make(formula, data, **options).fit(disp=0)
        _ = result.bse
        return result.params.to_numpy()[-5:]

    return run


def array_peers(model, data):
    """These get standardised arrays, without which they stall, and give no standard errors."""
    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    scale = x.std(axis=0)
    x = (x - x.mean(axis=0)) / scale

    def slopes(estimator):
        def run():
            found = np.atleast_2d(estimator.fit(x, y).coef_) / scale
            return (found[0] if len(found) == 1 else (found[1:] - found[0]).T)[-5:]

        return run

    options = {"solver": "newton-cholesky", "tol": 1e-8}
    if model == "poisson":
        peers = {"scikit-learn": slopes(PoissonRegressor(alpha=0, **options))}
    else:
        peers = {"scikit-learn": slopes(LogisticRegression(C=np.inf, **options))}
    if model == "mnlogit":
        return peers | {"scikit-learn lbfgs": slopes(LogisticRegression(C=np.inf, tol=1e-8))}
    family = "poisson" if model == "poisson" else "binomial"
    glum = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-8)
    return peers | {"glum": slopes(glum)}


def fixest(model, formula, data):
    family = "poisson" if model == "poisson" else "binomial"
    code = f"m <- feglm({formula}, d, '{family}', vcov = 'iid'); se(m); tail(coef(m), 5)"
    return R(code, data, "library(fixest); setFixest_nthreads(0)")


def large(model, variant):
    name = f"{model}, 10⁶ × 20, {variant}"
    if not selected(name):
        return
    data = frame(model, MILLION, 20, LEVELS[variant])
    data = data.sort_values("y") if variant == "sorted" else data
    formula = f"y ~ {terms(data)}"
    peers = array_peers(model, data) | {"R fixest": fixest(model, formula, data)}
    compare(name, job(getattr(ir, model), formula, data), peers, 2.5)


def against_statsmodels(name, model, data, target=None, family=None, extra=""):
    formula = f"y ~ {terms(data)}{extra}"
    ours, theirs = (
        job(getattr(api, model), formula, data, **({"family": family(kinds)} if family else {}))
        for api, kinds in ((ir, ir.families), (smf, sm.families))
    )
    compare(name, ours, {"statsmodels": theirs}, target)


def after_the_fit():
    data = frame("logit", 20_000, 20)
    fits = [api.logit(f"y ~ {terms(data)}", data).fit(disp=0) for api in (ir, smf)]
    uses = {
        "marginal effects": lambda fit: fit.get_margeff().margeff_se,
        "predict": lambda fit: fit.predict(data),
        "get_prediction": lambda fit: fit.get_prediction(data).summary_frame()["se"],
    }
    for name, use in uses.items():
        ours, theirs = (lambda use=use, fit=fit: use(fit) for fit in fits)
        compare(f"after a logit on 20,000 × 20: {name}", ours, {"statsmodels": theirs})


def main():
    for model in ("logit", "poisson"):
        for variant in LEVELS:
            large(model, variant)
    data = frame("mnlogit", 200_000, 20)
    ours = job(ir.mnlogit, f"y ~ {terms(data)}", data)
    compare("5 classes, 200,000 × 20", ours, array_peers("mnlogit", data), 2)

    for model in ("logit", "probit", "poisson", "mnlogit"):
        against_statsmodels(f"small {model}, 200 × 5", model, frame(model, 200, 5), 5)
    data = frame("logit", 100_000, 20)
    against_statsmodels("probit, 100,000 × 20", "probit", data)
    rng = np.random.default_rng(23)
    text = data.assign(g=rng.choice([f"region {i}" for i in range(50)], len(data)))
    against_statsmodels("a 50-level text column, 100,000 × 20", "logit", text, extra=" + g")
    amounts = data.assign(y=rng.gamma(3, np.exp(columns(100_000, 20)[1] / 2)))
    against_statsmodels(
        "gamma, 100,000 × 20", "glm", amounts, family=lambda each: each.Gamma(each.links.Log())
    )
    data = frame("logit", 20_000, 500)
    compare("wide, 20,000 × 500", job(ir.logit, "y ~ .", data), array_peers("logit", data))
    after_the_fit()


if __name__ == "__main__":
    print(HEADER)
    main()
