"""Store a file of each kind of result, and beside it what the loaded file answers.

From the root of the repository: ``python -m tests.contract.saved.write``. What is already stored is
left alone. The files in v1 were written by running this on the package as it was in version 0.1.0
(commit 5a4c9b9).
"""

import json
import math
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import log10

import inferreg as ir
from inferreg.families import (
    Binomial,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    links,
)
from tests.contract.case import all_cases
from tests.contract.saved.questions import QUESTIONS, load, plain
from tests.contract.saved.rows import hinge, training_rows

# What the formulas take from their caller.
CUT, KNOTS, CODES = 1.9, np.array([1.6, 2.4]), {"a": 1.0, "b": 4.0, "c": 2.0}
MATRIX, CHOSEN = [[1, 0.5], [-1, 0.5], [0, -1]], np.array(["a", "c"])
START, DAY = pd.Timestamp("2020-03-29"), pd.Timedelta(days=1)
HOLIDAYS = np.array(["2020-03-29T23:30"], dtype="datetime64[s]")
CALLED = (hinge, log10, math)

FIRM, TWO_WAY = {"cluster": "firm"}, {"cluster": ["firm", "year"]}
CR2 = {"cov_type": "CR2", "cluster": "half"}
Q, QS = 0.4321, [0.3456, 0.6543]


def of(make, formula, fit=None, **options):
    return lambda data: make(formula, data, **options).fit(**fit or {})


def glm(response, family, fit=None, **options):
    return of(ir.glm, f"{response} ~ x + g", fit, family=family, **options)


def arrays(kind, response, fit=None, **options):
    def run(data):
        exog = ir.add_constant(data[["x", "z"]].to_numpy())
        return kind(data[response].to_numpy(), exog, **options).fit(**fit or {})

    return run


def with_holes(data):
    return data.assign(x=data.x.mask(data.index < 3), w=data.w.mask(data.index > 237, 0))


FORMULAS = {
    "bases": "bs(x, df=4) + cr(z, df=3, constraints='center') + poly(k, 2) + fourier(w, 1, period=2)",
    "more-bases": "spline(x, 2) + standardize(k) + te(center(z), cc(w, df=3))",
    "other-bases": "poly(x, 2, raw=True) + bs(z, knots=KNOTS, degree=1) + scale(k) + fourier(w, 1)",
    "natural-spline": "ns(x, df=3) + z",
    "polynomial": "poly(x, 3) + z",
    "simple": "x",
    "mean": "1",
    "through-origin": "0 + x + z",
    "interactions": "x * g + g * flag + x:z",
    "nested": "g / x",
    "contrasts-sum-helmert": "C(g, Sum) + C(choice, Helmert) + C(f, Sum(omit=1))",
    "contrasts-diff-poly": "C(g, Diff) + C(f, Poly) + x",
    "contrasts-treatment": "C(g, Treatment('b')) + C(f, levels=[3, 1, 2]) + grade",
    "contrasts-matrix": "C(g, MATRIX) + C(f, ContrastMatrix([[1], [0], [-2]], ['.trend']))",
    "arithmetic": "log(z) + I(x**2) + exp(-w) + sqrt(k) + abs(x) + I(x - x.mean()) + I(k % 2 == 0)",
    "captured": "I(z > CUT) + log10(w) + I(x * math.pi) + g.map(CODES) + np.isin(g, CHOSEN):k",
    "methods": "pd.cut(z, [0, 1.8, 9]) + x.clip(-1, 1) + choice.str.upper() + np.where(flag, k, 0)",
    "dates": "I((stamp - START) / DAY) + I(zoned.dt.day == 30):x + np.isin(stamp, HOLIDAYS):z",
    "lag": "x + x.shift(1)",
    "own-function": "z + hinge(z)",
    "whole-column": "x + z.rank()",
    "names": "Q('net income') + город",
    "offset-term": "x + g + offset(z / 2)",
    "aliased": "x + z + twin + g",
    "empty-cell": "x + g * I((g != 'c') & flag)",
    **{
        f"levels-{column}": f"x + C({column})"
        for column in "stamp zoned day clock wait month price raw band dose big".split()  # noqa: SIM905
    },
}

LINEAR = {
    **{f"ols-{kind.lower()}": {"cov_type": kind} for kind in ("HC0", "HC1", "HC2")},
    "ols-normal-tails": {"cov_type": "HC1", "use_t": False},
    "ols-hac-uniform": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "kernel": "uniform"}},
    "ols-uncorrected": FIRM | {"cov_kwds": {"use_correction": False, "df_correction": False}},
    "ols-hac-cosines": {"cov_type": "HAC"},
    "ols-few-clusters": {"cluster": "year"},
    "ols-cr2": CR2 | {"cluster": "year"},
}

RESULTS = {
    **{name: of(ir.ols, f"y ~ {terms}") for name, terms in FORMULAS.items()},
    **{name: of(ir.ols, "y ~ x + g", fit) for name, fit in LINEAR.items()},
    "ols-log-response": of(ir.ols, "log(positive) ~ x + g"),
    "ols-exact": of(ir.ols, "twin ~ z"),
    "ols-offset": of(ir.ols, "y ~ x + g", offset="z"),
    "ols-offset-array": lambda d: ir.ols("y ~ x + g", d, offset=d.z.to_numpy()).fit(),
    "ols-subset": lambda d: ir.ols("y ~ x + g", d, subset=d.k > 2).fit(),
    "ols-cluster-array": lambda d: ir.ols("y ~ x + g", d).fit(cluster=d.firm.to_numpy()),
    "wls-frequencies": of(ir.wls, "y ~ x + g", {"cov_type": "HC3"}, weights="w", freq_weights="f"),
    "wls-dropped-rows": lambda d: ir.wls("y ~ x + g", with_holes(d), weights="w").fit(),
    "wls-aliased-clustered": of(ir.wls, "y ~ x + z + twin + g", FIRM, weights="w"),
    "gls-diagonal": lambda d: ir.gls("y ~ x + g", d, sigma=d.w).fit(),
    "absorbed-one-way": of(ir.ols, "y ~ x + g | firm", freq_weights="f"),
    "absorbed-cr2": of(ir.ols, "y ~ x + g | firm", CR2 | FIRM),
    "absorbed-hc1": of(ir.ols, "y ~ x + z | g:flag + zoned", {"cov_type": "HC1"}, offset="w"),
    "absorbed-aliased": of(ir.ols, "y ~ x + half + z | firm + year", TWO_WAY),
    "absorbed-disconnected": of(ir.ols, "y ~ x | firm + season"),
    "absorbed-only": of(ir.ols, "y ~ 1 | firm"),
    "panel-lags": lambda d: ir.ols(
        "y ~ lag(x) + i(g, z, ref='b')", d.drop_duplicates(["firm", "year"]), panel=("firm", "year")
    ).fit(cov_type="DK", cov_kwds={"maxlags": 1}),
    # Links and families
    "binomial-cauchy": glm("binary", Binomial(links.Cauchy())),
    "binomial-cloglog": glm("binary", Binomial(links.CLogLog()), offset="w"),
    "binomial-loglog": glm("binary", Binomial(links.LogLog()), {"information": "observed"}),
    "binomial-log": glm("rare", Binomial(links.Log())),
    "binomial-trials": glm("events + f", Binomial()),
    "binomial-proportions": glm("share", Binomial(), weights="trials"),
    "binomial-quasi": glm("events + f", Binomial(), {"scale": "X2"}),
    "gamma-log": glm("positive", Gamma(links.Log()), FIRM, weights="w"),
    "gamma-identity": glm("level", Gamma(links.Identity()), {"scale": "dev", "use_t": True}),
    "gamma-power": glm("level", Gamma(links.Power(1 / 3)), {"scale": 0.5}),
    "gaussian-log": glm("level", Gaussian(links.Log()), freq_weights="f"),
    "inverse-gaussian-canonical": glm("level", InverseGaussian()),
    "poisson-sqrt": glm("trials", Poisson(links.Sqrt())),
    "negative-binomial-estimated": glm("bursts", NegativeBinomial(alpha=None), exposure="w"),
    "negative-binomial-limit": glm("binary", NegativeBinomial(alpha=None)),
    "negative-binomial-clustered": glm("bursts", NegativeBinomial(alpha=None), FIRM),
    "poisson-exposure": of(ir.poisson, "events ~ x + g", exposure="w"),
    "poisson-offsets": of(ir.poisson, "events ~ x + offset(z / 9)", offset="dose", exposure="w"),
    "poisson-quasi": of(ir.poisson, "bursts ~ x + g", {"scale": "X2"}, freq_weights="f"),
    "poisson-hac": of(ir.poisson, "events ~ x", {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    "poisson-no-intercept": of(ir.poisson, "events ~ 0 + x + z"),
    "logit-labels": of(ir.logit, "answer ~ x * g", TWO_WAY),
    "logit-boolean-aliased": of(ir.logit, "flag ~ x + z + twin"),
    "logit-firth-clustered": of(ir.logit, "binary ~ x + g", FIRM | {"method": "firth"}),
    "mnlogit-ordered-clustered": of(ir.mnlogit, "grade ~ x + z + twin", FIRM, freq_weights="f"),
    "mnlogit-two-classes": of(ir.mnlogit, "binary ~ x", {"cov_type": "HC0"}, weights="w"),
    "clogit": of(ir.clogit, "binary ~ x + g | firm:half", {"cov_type": "HC1"}),
    "ordinal-cloglog-aliased": of(ir.ordinal, "grade ~ x + z + twin", FIRM, link="cloglog"),
    "zeroinfl-boundary": of(ir.zeroinfl, "events ~ x + g", inflation="z", family="negbin"),
    # Additive models
    "gam-by-factor": of(ir.gam, "y ~ flag + s(x, k=4, bs='cr'):flag"),
    "gam-by-number": of(ir.gam, "y ~ z + s(x, k=4, bs='cr'):z", {"cov_type": "HC3"}),
    "gam-cyclic": of(ir.gam, "y ~ x + s(k, k=5, period=12)", {"smoothing": 0.01}),
    "gam-gamma": of(ir.gam, "positive ~ s(k, k=4) + z + twin", family=Gamma(links.Log())),
    "gam-exposure": of(ir.gam, "events ~ s(k, k=4) + x", FIRM, family=Poisson(), exposure="w"),
    "gam-trials": of(ir.gam, "events + f ~ s(x, k=4, bs='cr')", family=Binomial()),
    # Penalised models
    "lasso-poisson": of(ir.lasso, "events ~ x + z + g", {"lam": 20}, family=Poisson(), exposure="w"),
    "lasso-empty": of(ir.lasso, "y ~ x + z", {"lam": 1e5}),
    "lasso-bound": of(ir.lasso, "y ~ x + z + g", {"bound": 0.5}, standardize=False, offset="w"),
    "lasso-bic": of(ir.lasso, "y ~ x + z", {"criterion": "bic", "lams": [90, 9]}, freq_weights="f"),
    "lasso-debiased": lambda d: ir.lasso("y ~ x + z + g", d).fit().debiased(),
    "lasso-logistic-debiased": lambda d: RESULTS["lasso-trials"](d).debiased(["x"]),
    "lasso-refit": lambda d: ir.lasso("y ~ x + z + w + g", d).fit(lam=40).refit(),
    "lasso-poisson-refit": lambda d: RESULTS["lasso-poisson"](d).refit(),
    "lasso-trials": of(ir.lasso, "events + f ~ x + z + g", {"lam": 5}, family=Binomial()),
    "ridge-binomial": of(ir.ridge, "binary ~ x + g", {"lam": 3}, family=Binomial()),
    "ridge-gamma": of(ir.ridge, "positive ~ x + g", {"lam": 3}, family=Gamma(links.Log())),
    "ridge-gcv": of(ir.ridge, "y ~ x + z + twin", {"criterion": "gcv", "lams": [90, 9, 1]}),
    "elastic-net-gamma": of(ir.elastic_net, "level ~ x + g", {"lam": 0.1}, family=Gamma()),
    "ols-regularized": lambda d: ir.ols("y ~ x + z", d).fit_regularized(alpha=0.1, L1_wt=0.3),
    # Quantile and robust models
    "quantreg-bootstrap": of(
        ir.quantreg, "y ~ x + g", {"q": Q, "cov_type": "bootstrap", "cov_kwds": {"reps": 50}}
    ),
    "quantreg-aliased": of(ir.quantreg, "y ~ z + twin", {"q": Q}, freq_weights="f", offset="x"),
    "quantreg-pooled": of(ir.quantreg, "y ~ x + g", {"q": Q}),
    "rlm-pooled": of(ir.rlm, "y ~ x + g", {"method": "MM"}),
    "gam-clustered-tests": of(ir.gam, "y ~ s(x) + z", FIRM),
    "quantreg-extreme": of(ir.quantreg, "y ~ x", {"q": 0.99}),
    "quantreg-process-clustered": of(ir.quantreg, "y ~ x + g", FIRM | {"q": QS}, weights="w"),
    "quantreg-process-kernel": of(ir.quantreg, "y ~ x", {"q": QS, "cov_type": "kernel"}),
    "rlm-least-squares": of(ir.rlm, "y ~ x + g", {"cov": "H2"}, M=ir.norms.LeastSquares()),
    "rlm-huber-scale": of(ir.rlm, "y ~ x", {"scale_est": "huber", "cov": "H3"}, M=ir.norms.HuberT(2)),
    "rlm-hc1": of(ir.rlm, "y ~ z + twin", {"cov_type": "HC1"}, freq_weights="f", offset="x"),
    "rlm-mm-clustered": of(ir.rlm, "y ~ x + g", FIRM | {"method": "MM"}),
    # Models made from arrays
    "ols-arrays": lambda d: ir.OLS(d.y, d[["x", "z"]]).fit(),
    "gam-arrays": lambda d: ir.GAM(d.y, d[["x", "z"]]).fit(),
    "logit-frame": lambda d: ir.Logit(d.binary, ir.add_constant(d[["x", "z"]])).fit(cluster=d.firm),
    "wls-numpy": lambda d: arrays(ir.WLS, "y", weights=d.w.to_numpy())(d),
    "gls-numpy": arrays(ir.GLS, "y", {"cov_type": "HC1"}, sigma=np.eye(240) + 0.5),
    "probit-numpy": arrays(ir.Probit, "binary"),
    "poisson-numpy": lambda d: arrays(ir.Poisson, "events", offset=d.dose.to_numpy())(d),
    "glm-numpy": arrays(ir.GLM, ["events", "f"], family=Binomial()),
    "mnlogit-numpy": arrays(ir.MNLogit, "choice"),
    "ridge-numpy": arrays(ir.Ridge, "y", {"lam": 5}),
    "lasso-numpy": arrays(ir.Lasso, "y", {"lam": 50}),
    "elastic-net-numpy": arrays(ir.ElasticNet, "y", {"lam": 50}),
    "quantreg-numpy": arrays(ir.QuantReg, "y", {"q": QS}),
    "rlm-numpy": arrays(ir.RLM, "y"),
}  # fmt: skip
"""Results, and parts of results, that no case has."""


def answers(result):
    """Whatever the result can answer. A question that does not apply to it is left out."""
    found = {}
    for name, ask in QUESTIONS.items():
        with suppress(ir.InferregError, AttributeError, IndexError, TypeError):
            found[name] = plain(ask(result))
    return found


def format_version():
    with tempfile.TemporaryDirectory() as folder:
        ir.ols("y ~ 1", pd.DataFrame({"y": [1.0, 2.0]})).fit().save(f"{folder}/fit")
        with zipfile.ZipFile(f"{folder}/fit") as archive:
            return json.loads(archive.read("manifest.json"))["version"]


def main():
    warnings.simplefilter("ignore", ir.InferregWarning)
    folder = Path(__file__).parent / f"v{format_version()}"
    folder.mkdir(exist_ok=True)
    for name, fit in ({case.name: case.run for case in all_cases()} | RESULTS).items():
        path = folder / f"{name}.inferreg"
        if not path.exists():
            fit(training_rows()).save(path)
        if not path.with_suffix(".json").exists():
            lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers(load(path)).items()]
            path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
