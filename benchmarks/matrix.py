"""Every model and follow-up call, by formula and by arrays, at each shape, beside its peers.

A slow peer is left out of the large shapes where another is known to be faster. A peer that
gets the answer wrong is passed over.
"""

import itertools
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import polars as pl
import polars_ds
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn import linear_model

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

SHAPES = [(100, 5), (10_000, 5), (1_000_000, 5), (10_000, 500), (1_000_000, 500)]
SEED = 27_012
APPLIED_SHAPES = [(150, 4), (6_000, 4), (120_000, 4), (6_000, 80)]
"""For the models whose peers, all in R, would take hours at the largest shapes."""

FIXEST = "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)"


class Problem:
    """Data of one shape with about `p` columns of one kind, and a response for each model."""

    def __init__(self, n, p, kind):
        self.n, self.p, self.kind = n, p, kind
        self.label = f"{n:,} × {p}, {kind}"
        self.large = n * p > 1e8

    @cached_property
    def data(self):
        rng, n = np.random.default_rng(SEED + self.n + self.p), self.n
        frame, signal = predictors(n, self.p if self.kind == "numeric" else 2, SEED + n)
        levels = {"numeric": 2, "categorical": self.p - 1, "interaction": self.p // 2}[self.kind]
        group, firm = rng.integers(0, levels, n), rng.integers(0, int(n**0.5), n)
        signal = 0.6 * signal + 0.2 * np.sin(group)
        return frame.assign(
            g=np.array([f"level{i:03}" for i in range(levels)])[group],
            firm=firm,
            w=rng.uniform(0.5, 2, n),
            y=5 + signal + rng.standard_t(6, n),
            # Two rows in turn are 0 and 1 in every level, so that no level is separated.
            binary=np.where(
                (turn := pd.Series(group).groupby(group).cumcount()) < 8,
                turn % 2,
                rng.logistic(size=n) < signal,
            ),
            events=rng.poisson(np.exp(signal + 0.5)),
            amount=rng.gamma(4, np.exp(signal) / 4),
            choice=(np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        )

    @property
    def terms(self):
        return {
            "numeric": terms(self.data),
            "categorical": "g + x0 + x1",
            "interaction": "g * x0 + x1",
        }[self.kind]

    @cached_property
    def matrix(self):
        return np.ascontiguousarray(sm.add_constant(self.data.filter(regex="^x").to_numpy()))

    def design(self, interface):
        """The columns without a constant, as a peer with no formulas must get them."""
        if interface == "arrays":
            return self.matrix[:, 1:]
        if self.kind == "numeric":
            return self.data[terms(self.data).split(" + ")].to_numpy()
        return np.asarray(patsy.dmatrix(self.terms, self.data))[:, 1:]

    def in_r(self, code, setup, response):
        used = [response, "w", "firm", "g", *terms(self.data).split(" + ")]
        return R(code, self.data[used], f"{setup}; f <- {response} ~ {self.terms}")


def family(library):
    return {"family": library.families.Gamma(library.families.links.Log())}


# For each job: the formula function, the class, the response, and the options of model and fit.
MODELS = {
    "OLS": ("ols", "OLS", "y", None, None),
    "WLS": ("wls", "WLS", "y", lambda lib, d: {"weights": d.w.to_numpy()}, None),
    "GLS": (
        "gls",
        "GLS",
        "y",
        lambda lib, d: {"sigma": 0.5 ** abs(d.index.values - d.index.values[:, None])},
        None,
    ),
    "HC3": ("ols", "OLS", "y", None, lambda d: {"cov_type": "HC3"}),
    "HAC": ("ols", "OLS", "y", None, lambda d: {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}),
    "Clustered": (
        "ols",
        "OLS",
        "y",
        None,
        lambda d: {"cov_type": "cluster", "cov_kwds": {"groups": d.firm.to_numpy()}},
    ),
    "Logit": ("logit", "Logit", "binary", None, lambda d: {"disp": 0}),
    "Probit": ("probit", "Probit", "binary", None, lambda d: {"disp": 0}),
    "Poisson": ("poisson", "Poisson", "events", None, lambda d: {"disp": 0}),
    "Gamma": ("glm", "GLM", "amount", lambda lib, d: family(lib), None),
    "Multinomial": ("mnlogit", "MNLogit", "choice", None, lambda d: {"disp": 0}),
    "Median": ("quantreg", "QuantReg", "y", None, None),
    "Huber": ("rlm", "RLM", "y", None, None),
}
PENALISED = {"Ridge": 0.0, "Elastic net": 0.5, "Lasso": 1.0}
WITH_FACTORS = ("OLS", "Clustered", "Logit", "Median", "Lasso")
AT_THE_LARGEST = ("OLS", "Logit")
"""The jobs at 10⁶ × 500, where one copy of the design takes 4 GB."""


def fitted(library, job, problem, interface):
    function, name, response, options, fit_options = MODELS[job]
    data = problem.data
    options = options(library, data) if options else {}
    if interface == "arrays":
        model = getattr(library, name)(data[response].to_numpy(), problem.matrix, **options)
    else:
        module = smf if library is sm else ir
        model = getattr(module, function)(f"{response} ~ {problem.terms}", data, **options)
    return model.fit(**(fit_options(data) if fit_options else {}))


def last_coefficient(library, job, problem, interface):
    result = fitted(library, job, problem, interface)
    _ = result.bse
    return np.ravel(result.params)[-1]


def peers(job, problem, interface):
    response, found = MODELS[job][2], {}
    y, big = problem.data[response].to_numpy(), problem.n * problem.p >= 1e6
    if not problem.large and not (big and job in ("Median", "Multinomial", "Gamma")):
        found["statsmodels"] = partial(last_coefficient, sm, job, problem, interface)
    numeric = problem.kind == "numeric"
    if job in ("OLS", "HC3") and numeric and not (job == "HC3" and problem.n > 100):
        names = terms(problem.data).split(" + ")
        frame = pl.from_pandas(problem.data[[*names, "y"]])
        options = {"std_err": "hc3"} if job == "HC3" else {}
        report = polars_ds.lin_reg_report(*names, target="y", add_bias=True, **options)
        found["polars-ds"] = lambda: frame.select(report).to_series().struct.field("beta")[-2]
    if job in ("Logit", "Multinomial") and (numeric or not problem.large):
        model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
        found["scikit-learn"] = lambda: model.fit(problem.design(interface), y) and None
    if job in ("Poisson", "Gamma") and big:
        model = GeneralizedLinearRegressor(family=job.lower(), alpha=0, scale_predictors=True)
        found["glum"] = lambda: model.fit(problem.design(interface), y).coef_[-1]
    if job == "Median" and not problem.large:
        method = "br" if problem.n < 1_000 else "fn" if problem.n < 100_000 else "pfn"
        code = f"suppressWarnings(coef(rq(f, data = d, method = '{method}')))"
        last = "tail(%s, 1)" if numeric else "{%s; numeric()}"
        found["R quantreg"] = problem.in_r(last % code, "library(quantreg)", response)
    if job == "Huber":
        found["R MASS"] = problem.in_r("tail(coef(rlm(f, d)), 1)", "library(MASS)", response)
    if job in ("OLS", "Clustered", "Logit") and big and not (numeric and problem.p > 5):
        terms_ = {"categorical": "x0 + x1 | g", "interaction": "x1 | g[x0]"}.get(
            problem.kind, problem.terms
        )
        call = "feglm" if job == "Logit" else "feols"
        options = {"Logit": "family = 'logit', vcov = 'iid'", "Clustered": "cluster = ~firm"}.get(
            job, "vcov = 'iid'"
        )
        code = f"tail(coef({call}({response} ~ {terms_}, d, {options})), 1)"
        found["R fixest"] = problem.in_r(code, FIXEST, response)
    return found


def penalised(ratio, problem, interface):
    """Our job and scikit-learn's, at the same penalty on standardised columns."""
    data, lam = problem.data, 0.02 * problem.n
    y = data.y.to_numpy()

    def ours():
        if interface == "arrays":
            model = ir.ElasticNet(y, problem.matrix, l1_ratio=ratio)
        else:
            model = ir.elastic_net(f"y ~ {problem.terms}", data, l1_ratio=ratio)
        return np.asarray(model.fit(lam=lam).params)[1:]

    def theirs():
        x = problem.design(interface)
        deviation, alpha = x.std(axis=0), lam * (1 - ratio / 2) / problem.n
        model = linear_model.ElasticNet(
            alpha, l1_ratio=ratio / (2 - ratio), precompute=True, tol=1e-7
        )
        model = model if ratio else linear_model.Ridge(lam)
        return model.fit(x / deviation, y).coef_ / deviation

    return ours, {"scikit-learn": theirs}


def follow_ups(library, result, data, folder):
    """Calls on a fitted model, by name."""
    path, one = str(Path(folder, library.__name__)), data[:1]
    if library is sm:
        # A pickled formula model of statsmodels rebuilds its design when it is loaded.
        result.save(path)
    calls = {
        "predict 1 row": lambda: result.predict(one),
        "predict all rows": lambda: result.predict(data),
        "intervals": lambda: np.asarray(result.get_prediction(data).summary_frame())[:, 0],
        "summary": lambda: str(result.summary()) and None,
        "t test": lambda: result.t_test("x0 = x1").effect,
        "Wald test": lambda: result.wald_test("x0 = 0, x1 = 0", scalar=True).statistic,
        "save": lambda: result.save(path),
        "load": lambda: library.load(path) and None,
    }
    result.save(path)
    if hasattr(result, "prsquared"):
        return calls | {"marginal effects": lambda: np.ravel(result.get_margeff().margeff)[-1]}
    return calls | {"ANOVA": lambda: library.stats.anova_lm(result, typ=2)["F"].loc["x1"]}


def run(problem):
    def cell(job, make):
        name = f"{job}; {problem.label}"
        if selected(name):
            compare(name, *make(), budget=0.1, within=1e-3)

    numeric = problem.kind == "numeric"
    for job, interface in itertools.product(
        [*MODELS, *PENALISED], ["formula", "arrays"][: 1 + numeric]
    ):
        if (not numeric and job not in WITH_FACTORS) or (job == "GLS" and problem.n > 100):
            continue
        if problem.large and (job not in AT_THE_LARGEST or interface == "arrays"):
            continue
        if job in PENALISED:
            cell(f"{job}, {interface}", partial(penalised, PENALISED[job], problem, interface))
        else:
            ours = partial(last_coefficient, ir, job, problem, interface)
            cell(f"{job}, {interface}", lambda: (ours, peers(job, problem, interface)))  # noqa: B023
    if not numeric or problem.large:
        return
    if problem.p == 5:
        formula = f"y ~ {problem.terms} | firm + g"
        peer = partial(
            problem.in_r, f"tail(coef(feols({formula}, d, vcov = 'iid')), 1)", FIXEST, "y"
        )
        cell(
            "Absorbed effects",
            lambda: (
                lambda: ir.ols(formula, problem.data).fit().tidy().estimate.iloc[-1],
                {"R fixest": peer()},
            ),
        )
        smooth = "y ~ s(x0) + s(x1) + x2"
        call = (
            f"bam({smooth}, data = d, discrete = TRUE)"
            if problem.n > 100
            else f"gam({smooth}, data = d, method = 'REML')"
        )
        curve = partial(problem.in_r, f"coef({call})['x2']", "library(mgcv)", "y")
        cell(
            "GAM",
            lambda: (lambda: ir.gam(smooth, problem.data).fit().params["x2"], {"R mgcv": curve()}),
        )
    for job in ("OLS", "Logit"):
        if not selected(f"{job}: follow-ups; {problem.label}"):
            continue
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = (
                follow_ups(lib, fitted(lib, job, problem, "formula"), problem.data, folder)
                for lib in (ir, sm)
            )
            for name in ours:
                slow = problem.p > 5 and name in ("marginal effects", "ANOVA")
                label = f"{job}: follow-ups; {problem.label}: {name}"
                if not slow:
                    compare(label, ours[name], {"statsmodels": theirs[name]}, budget=0.1)


# For each job: our function, the formula, its options and those of fit; R's package and call.
APPLIED = {
    "IV": (ir.iv, "y ~ {x} | dose ~ push", {}, {}, "fixest", "feols({f}, d, vcov = 'iid')"),
    "Panel lags, DK": (
        ir.ols,
        "y ~ {x} + lag(dose) | unit",
        {"panel": ("unit", "period")},
        {"cov_type": "DK", "cov_kwds": {"maxlags": 2}},
        "fixest",
        "feols(y ~ {x} + l(dose) | unit, d, panel.id = ~unit + period, vcov = DK(2))",
    ),
    "Absorbed Poisson": (ir.poisson, "events ~ {x} | unit + period", {}, {}, "fixest", "fepois({f}, d)"),
    "Absorbed slopes, logit": (
        ir.logit, "binary ~ {x} | firm[dose]", {}, {}, "fixest", "feglm({f}, d, 'logit')"
    ),
    "Survey logit": (
        ir.logit,
        "binary ~ {x}",
        {"sampling_weights": "w"},
        {"cluster": "firm"},
        "survey",
        "svyglm({f}, svydesign(~firm, weights = ~w, data = d), family = quasibinomial)",
    ),
    "Ordinal": (ir.ordinal, "rating ~ {x}", {}, {}, "ordinal", "clm(factor(rating) ~ {x}, data = d)"),
    "Negative binomial": (ir.negativebinomial, "bursts ~ {x}", {}, {}, "fixest", "fenegbin({f}, d)"),
    "Zero-inflated": (
        ir.zeroinfl, "catch ~ {x}", {"inflation": "1"}, {}, "pscl", "zeroinfl({f} | 1, d)"
    ),
    "Hurdle": (ir.hurdle, "catch ~ {x}", {"inflation": "x0"}, {}, "pscl", "hurdle({f} | x0, d)"),
    "Conditional logit": (
        ir.clogit, "binary ~ {x} | unit", {}, {}, "survival", "clogit(binary ~ {x} + strata(unit), d)"
    ),
    "Mixed": (ir.mixedlm, "score ~ {x} + (1 | unit)", {}, {}, "lme4", "lmer({f}, d)"),
    "Mixed, crossed": (
        ir.mixedlm, "score ~ {x} + (dose | unit) + (1 | firm)", {}, {}, "lme4", "lmer({f}, d)"
    ),
    "Mixed Poisson": (
        ir.mixedglm,
        "bursts ~ {x} + (1 | unit)",
        {"family": ir.families.Poisson()},
        {},
        "glmmTMB",
        "glmmTMB({f}, d, poisson)",
    ),
    "GEE": (
        lambda formula, data: ir.gee(formula, "unit", data),
        "score ~ {x}",
        {},
        {},
        "geepack",
        "geeglm({f}, gaussian, d, id = unit, corstr = 'exchangeable')",
    ),
}  # fmt: skip


def applied_data(problem):
    """A panel of six periods. Columns are standardised, which R's optimisers need."""
    data, rng, n = problem.data, np.random.default_rng(SEED), problem.n
    x = data.filter(regex="^x")
    unit, period = np.divmod(np.arange(n), 6)
    push, effect = rng.normal(size=n), rng.normal(size=n)[unit]
    return data.assign(
        **(x - x.mean()) / x.std(),
        unit=unit,
        period=period,
        push=push,
        dose=(dose := push + rng.normal(size=n)),
        score=data.y + effect + 0.4 * dose * rng.normal(size=n)[unit] + np.sin(data.firm),
        rating=np.digitize(data.y, [4, 5, 6]),
        bursts=rng.poisson(data.amount * np.exp(1 + effect / 2)),
        catch=rng.poisson(1 + data.amount) * (rng.random(n) < 0.7),
    )


def run_applied(problem):
    data = applied_data(problem)

    def ours(make, formula, options, fit_options):
        result = make(formula, data, **options).fit(**fit_options)
        _ = result.bse
        return result.params["x0"]

    for job, (make, formula, options, fit_options, package, call) in APPLIED.items():
        formula = formula.format(x=problem.terms)
        fit = call.format(f=formula, x=problem.terms)
        table = "m$cond" if package == "glmmTMB" else "m"
        code = (
            f"m <- coef(summary(suppressWarnings({fit}))); m <- {table}; "
            "if (is.list(m) && !is.data.frame(m)) m <- m$count; "
            "if (is.null(dim(m))) m['x0'] else m['x0', 1]"
        )
        peer = R(code, data, FIXEST if package == "fixest" else f"library({package})")
        job_here = partial(ours, make, formula, options, fit_options)
        compare(f"{job}; {problem.label}", job_here, {f"R {package}": peer}, budget=0.1)

    if selected(label := f"Means of a logit; {problem.label}"):
        formula = f"binary ~ {problem.terms} + g"
        result = ir.logit(formula, data).fit()
        setup = f"library(marginaleffects); m <- glm({formula}, binomial, d)"
        peer = R(
            "avg_predictions(m, variables = list(g = c('level000', 'level001')))$estimate",
            data,
            setup,
        )
        means = lambda: result.means({"g": ["level000", "level001"]}).tidy().estimate  # noqa: E731
        compare(label, means, {"R marginaleffects": peer}, budget=0.1)
    if problem.n >= 6_000 and problem.p < 10 and problem.kind == "numeric":
        formula, few = f"events ~ {problem.terms}", data[data.firm < 60]
        compare(
            f"Poisson by group; {problem.label}",
            lambda: ir.poisson(formula, few).fit_by("firm").params.x0,
            {"statsmodels": partial(each_group, formula, few)},
            budget=0.1,
        )


def each_group(formula, data):
    return [smf.poisson(formula, rows).fit(disp=0).params["x0"] for _, rows in data.groupby("firm")]


def main():
    sys.setrecursionlimit(10_000)  # patsy, under statsmodels, recurses for each of 500 terms.
    for (n, p), kind in itertools.product(SHAPES, ("numeric", "categorical", "interaction")):
        run(Problem(n, p, kind))
    for n, p in APPLIED_SHAPES:
        for kind in ("numeric", "categorical")[: 1 + (p > 10)]:
            run_applied(Problem(n, p, kind))


if __name__ == "__main__":
    print(HEADER)
    main()
