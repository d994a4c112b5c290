"""Robust covariances, absorbed effects and bootstraps, from formula and frame to the answer.

pyfixest's wild bootstrap needs the wildboottest package.
"""

import sys

import numpy as np
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, selected, terms

MILLION = 1_000_000
FIXEST = "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)"


def frame(n, p, seed, **levels):
    """Predictors and a response, with factors of so many levels that shift both."""
    data, signal = predictors(n, p, seed)
    rng = np.random.default_rng(seed + 1)
    data["y"] = 50 + 2 * signal + rng.normal(size=n) * (1 + signal**2) ** 0.5
    return with_effects(data, {name: rng.integers(0, k, n) for name, k in levels.items()}, rng)


def with_effects(data, factors, rng):
    for name, codes in factors.items():
        effects = rng.normal(size=codes.max() + 1)[codes]
        data = data.assign(
            y=data.y + effects, x0=data.x0 + data.x0.std() * effects, **{name: codes}
        )
    return data


def labour_market(movers, seed, workers=100_000, firms=10_000, years=10):
    """A share of the workers change firm once: most to a nearby one, and a tenth to any."""
    rng = np.random.default_rng(seed)
    first = rng.integers(0, firms, workers)
    near = (first + rng.integers(-20, 21, workers)) % firms
    second = np.where(rng.random(workers) < 0.9, near, rng.integers(0, firms, workers))
    move = np.where(rng.random(workers) < movers, rng.integers(1, years, workers), years)
    worker, year = np.divmod(np.arange(workers * years), years)
    firm = np.where(year < move[worker], first[worker], second[worker])
    return with_effects(frame(len(firm), 20, seed), {"worker": worker, "firm": firm}, rng)


def errors(formula, data, library=ir, **options):
    return lambda: library.ols(formula, data).fit(**options).bse.to_numpy()[-5:]


def fixed_effects_peers(formula, data, cluster, hard=False):
    """Both peers, with errors clustered by one column, or with HC3.

    On a `hard` panel they converge to 1e-8, and pyfixest uses LSMR, its solver for such panels.
    """
    vcov, r_vcov = ({"CRV1": cluster}, f"~{cluster}") if cluster else ("HC3", "'hc3'")
    demeaner = pyfixest.LsmrDemeaner() if hard else None
    code = f"feols({formula}, d, vcov = {r_vcov}, fixef.tol = {1e-8 if hard else 1e-6})"
    return {
        "pyfixest": lambda: pyfixest.feols(formula, data, vcov, demeaner=demeaner).se().iloc[-5:],
        "R fixest": R(f"tail(se({code}), 5)", data, FIXEST),
    }


def covariances():
    data = frame(MILLION, 20, seed=21, firm=10_000, year=20)
    formula = f"y ~ {terms(data)}"
    peers = fixed_effects_peers(formula, data, None)
    compare("HC3, 10⁶ × 20", errors(formula, data, cov_type="HC3"), peers, 5)
    peers = fixed_effects_peers(formula, data, "firm")
    compare("10,000 clusters, 10⁶ × 20", errors(formula, data, cluster="firm"), peers, 5)
    hac = {"cov_type": "HAC", "cov_kwds": {"maxlags": 10}}
    peers = {"statsmodels": errors(formula, data, smf, **hac)}
    compare("HAC with 10 lags, 10⁶ × 20", errors(formula, data, **hac), peers)
    formula += " | firm + year"
    peers = fixed_effects_peers(formula, data, "firm")
    compare("Two absorbed effects, clustered", errors(formula, data, cluster="firm"), peers, 3)


def badly_connected():
    job = "Workers and firms, 10% movers"
    if selected(job):
        data = labour_market(0.1, seed=22)
        formula = f"y ~ {terms(data)} | worker + firm"
        peers = fixed_effects_peers(formula, data, "worker", hard=True)
        if "fixest" not in sys.argv:  # It runs for minutes on this panel: name it to include it.
            del peers["R fixest"]
        compare(job, errors(formula, data, cluster="worker"), peers, 2)


def resampling():
    data = frame(100_000, 20, seed=23, state=50)
    formula = f"y ~ {terms(data)}"

    def ours():
        return ir.ols(formula, data).fit().wild_cluster_test("x1", "state", reps=9_999).statistic

    def theirs():
        fit = pyfixest.feols(formula, data, {"CRV1": "state"})
        return fit.wildboottest(param="x1", reps=9_999, seed=0)["t value"]

    compare("Wild cluster bootstrap, 9,999 draws", ours, {"pyfixest": theirs}, 2)


def analysis_of_variance():
    data = frame(100_000, 5, seed=24, a=8, b=12)
    formula = f"y ~ C(a) * C(b) + {terms(data)}"

    def job(library, anova):
        return lambda: anova(library.ols(formula, data).fit(), typ=2).F.sort_values()

    peers = {"statsmodels": job(smf, sm.stats.anova_lm)}
    compare("Type II ANOVA, 100,000 rows, 96 cells", job(ir, ir.anova_lm), peers)


def main():
    covariances()
    badly_connected()
    resampling()
    analysis_of_variance()


if __name__ == "__main__":
    print(HEADER)
    main()
