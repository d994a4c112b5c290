"""Influence measures, tests, `diagnose` and tables."""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats import diagnostic
from statsmodels.stats.outliers_influence import variance_inflation_factor

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

MILLION = 1_000_000


def frame(n, p, seed):
    data, signal = predictors(n, p, seed, correlation=0.4)
    return data.assign(y=2 * signal + np.random.default_rng(seed + 1).normal(size=n))


def fits(data, extra=""):
    formula = f"y ~ {terms(data)}{extra}"
    return ir.ols(formula, data).fit(), formula


def influence():
    if selected(job := "Influence, 2,000 × 10"):
        data = frame(2_000, 10, 1)
        ours, formula = fits(data)
        theirs = smf.ols(formula, data).fit()
        compare(
            job,
            lambda: ours.get_influence().summary_frame(),
            {"statsmodels": lambda: theirs.get_influence().summary_frame()},
            50,
        )
    for n in (20_000, 200_000, MILLION):
        if selected(job := f"Influence, {n:,} × 10"):
            data = frame(n, 10, 2)
            ours, formula = fits(data)
            peer = R("influence.measures(fit)$infmat[1:5, 1]", data, f"fit <- lm({formula}, d)")
            compare(
                job,
                lambda ours=ours: ours.get_influence().summary_frame().iloc[:5, 0],
                {"R": peer},
            )


def diagnosis():
    rng = np.random.default_rng(3)
    shapes = {
        "Diagnose, 1,000,000 × 20": (MILLION, 20, ""),
        "Diagnose with faults, 1,000,000 × 20": (MILLION, 20, ""),
        "Diagnose, 20,000 × 500": (20_000, 500, ""),
        "Diagnose, 200,000 × 5 and 200 levels": (200_000, 5, " + C(g)"),
    }
    for job, (n, p, extra) in shapes.items():
        if not selected(job):
            continue
        data = frame(n, p, 4)
        if extra:
            data["g"] = rng.integers(0, 200, n)
        if "faults" in job:
            u = (data.x0 - data.x0.mean()) / data.x0.std()
            data["y"] += 0.5 * u**2 + np.exp(u / 2) * rng.normal(size=n)
        ours, _ = fits(data, extra)
        y, design = ours.model.endog, ours.model.exog
        peers = {
            "statsmodels' fit alone": lambda y=y, design=design: sm.OLS(y, design).fit() and None
        }
        compare(job, lambda ours=ours: ours.diagnose().as_text() and None, peers, 1)


def tests():
    if not selected("Test: vif reset breusch_pagan white breusch_godfrey summary_col"):
        return
    data = frame(50_000, 10, 5)
    (ours, formula), checks = fits(data), ir.diagnostics
    theirs = smf.ols(formula, data).fit()
    design = theirs.model.exog
    jobs = {
        "vif": (
            lambda: checks.vif(ours),
            lambda: [variance_inflation_factor(design, j) for j in range(1, 11)],
        ),
        "reset": (
            lambda: checks.reset(ours).statistic,
            lambda: diagnostic.linear_reset(theirs, use_f=True).fvalue,
        ),
        "breusch_pagan": (
            lambda: checks.breusch_pagan(ours).statistic,
            lambda: diagnostic.het_breuschpagan(theirs.resid, design)[0],
        ),
        "white": (
            lambda: checks.white(ours).statistic,
            lambda: diagnostic.het_white(theirs.resid, design)[0],
        ),
        "breusch_godfrey": (
            lambda: checks.breusch_godfrey(ours, 4).statistic,
            lambda: diagnostic.acorr_breusch_godfrey(theirs, 4)[0],
        ),
        "summary_col": (
            lambda: ir.summary_col([ours] * 4).as_latex() and None,
            lambda: summary_col([theirs] * 4).as_latex() and None,
        ),
    }
    for name, (job, peer) in jobs.items():
        compare(f"Test: {name}, 50,000 × 10", job, {"statsmodels": peer})


def main():
    influence()
    diagnosis()
    tests()


if __name__ == "__main__":
    print(HEADER)
    main()
