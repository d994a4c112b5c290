"""Lasso paths and cross-validation, with each solver's miss of the optimality conditions.

Every solver gets the same design and the same 100 values of λ, and the peers keep their default
tolerances. adelie needs NumPy 1: install it in an environment of its own, and name
that environment's Python in the ADELIE_PYTHON environment variable.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import Ridge, lasso_path

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, duration, measure, selected

SHAPES = [(100_000, 100), (5_000, 1_000), (500, 5_000), (200, 20_000)]
LOGISTIC_SHAPES = [(70_000, 120), (3_000, 700), (400, 6_000)]
PATH_HEADER = (
    "| Job | Solver | Time | Speed-up | Miss, as a share of λ |\n|:---|:---|---:|---:|---:|"
)

ADELIE = """
import os, sys, time, adelie, numpy as np
folder = sys.argv[1]
X, y, lams = (np.load(f"{folder}/{name}.npy") for name in ("X", "y", "lams"))
best = np.inf
for threads in sorted({1, min(os.cpu_count(), 8)}):
    for _ in range(2):
        start = time.perf_counter()
        fit = adelie.grpnet(X, adelie.glm.gaussian(y), lmda_path=lams, early_exit=False,
                            n_threads=threads, progress_bar=False)
        best = min(best, time.perf_counter() - start)
np.save(f"{folder}/params.npy", np.column_stack([fit.intercepts, fit.betas.toarray()]))
print(best)
"""

# The harness calls as.numeric on the result after timing, which here lists the nonzero entries.
GLMNET = """library(glmnet)
X <- matrix(d$v[seq_len({n} * {p})], {n}); y <- d$v[{n} * {p} + seq_len({n})]; lams <- tail(d$v, 100)
folds <- rep_len(1:10, {n})
as.double.glmnet <- function(x, ...) unlist(Matrix::summary(coef(x)))"""


def design(n, p, logistic=False, raw=False, seed=0):
    """Standardised columns with correlation 0.5, of which 20 matter.

    `raw` ones have unequal means and scales, and a correlation of 0.7 between neighbours.
    """
    rng = np.random.default_rng(seed)
    common, X = rng.normal(size=(n, 1)), rng.normal(size=(n, p))
    X = lfilter([1], [1, -0.7], X) if raw else common + X
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = X[:, rng.choice(p, 20, replace=False)] @ rng.normal(size=20)
    signal /= signal.std()
    y = (rng.logistic(size=n) < 2 * signal) * 1.0 if logistic else signal + rng.normal(size=n) / 2
    top = np.abs((y - y.mean()) @ X).max() / n
    if raw:
        X = (X + rng.choice([0, 3, 10], p)) * 10 ** rng.uniform(-2, 3, p)
    return X, y, top * np.geomspace(1, 1e-4 if n > p else 1e-2, 100)


def miss(X, y, lams, params, logistic):
    """The largest miss of the optimality conditions, for λ on glmnet's scale."""
    lams, predictors = lams[: len(params), None], params[:, :1] + params[:, 1:] @ X.T
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    scores = (y - (expit(predictors) if logistic else predictors)) @ standard / len(y) / lams
    signs = np.sign(params[:, 1:])
    return np.where(signs == 0, np.abs(scores) - 1, np.abs(scores - signs)).max()


def in_r(code, X, y, lams):
    values = pd.DataFrame({"v": np.concatenate([X.ravel("F"), y, lams])})
    return R(code, values, GLMNET.format(n=len(X), p=X.shape[1]))


def glmnet(X, y, lams, family, raw):
    code = f"glmnet(X, y, '{family}', lambda = lams, standardize = {str(raw).upper()})"
    seconds, entries = measure(in_r(code, X, y, lams))
    columns, rows, values = entries.reshape(3, -1)
    params = np.zeros((int(rows.max()), X.shape[1] + 1))
    params[rows.astype(int) - 1, columns.astype(int) - 1] = values
    return seconds, params


def adelie(X, y, lams):
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": np.asfortranarray(X), "y": y, "lams": lams}.items():
            np.save(Path(folder, name), values)
        command = [os.environ["ADELIE_PYTHON"], "-I", "-c", ADELIE, folder]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return float(output.split()[-1]), np.load(Path(folder, "params.npy"))


def scikit_learn(X, y, lams):
    columns, centred = np.asfortranarray(X), y - y.mean()
    seconds, slopes = measure(lambda: lasso_path(columns, centred, alphas=lams)[1])
    return seconds, np.column_stack([np.full(len(lams), y.mean()), slopes.T])


def path(n, p, logistic=False, raw=False):
    """Print a row for each solver, and give our speed-up over the fastest peer."""
    job = f"{'Logistic' if logistic else 'Lasso'} path, {n:,} × {p:,}{', raw' * raw}"
    if not selected(job):
        return None
    X, y, lams = design(n, p, logistic, raw)
    exog, family = ir.add_constant(X), ir.families.Binomial() if logistic else None
    ours = measure(lambda: ir.Lasso(y, exog, family=family).path(2 * n * lams).params)
    peers = {"R glmnet": partial(glmnet, family="binomial" if logistic else "gaussian", raw=raw)}
    if not logistic:
        if n > p:  # On the wide designs it is far behind the others, and slow to time.
            peers["scikit-learn"] = scikit_learn
        if "ADELIE_PYTHON" in os.environ:
            peers["adelie"] = adelie
    timed = {name: peer(X, y, lams) for name, peer in peers.items()}
    for name, (seconds, params) in {"inferreg": ours, **timed}.items():
        cells = [job, name, duration(seconds), f"{seconds / ours[0]:.1f}×" * (name in timed)]
        print(f"| {' | '.join(cells)} | {miss(X, y, lams, params, logistic):.0e} |", flush=True)
    return min(seconds for seconds, _ in timed.values()) / ours[0]


def cross_validation(n, p):
    job = f"Ten-fold lasso, {n:,} × {p:,}"
    if selected(job):
        X, y, lams = design(n, p)
        exog, folds = ir.add_constant(X), np.arange(n) % 10
        peer = in_r("cv.glmnet(X, y, lambda = lams, foldid = folds)$cvm", X, y, lams)
        fit = partial(ir.Lasso.fit, lams=2 * n * lams, folds=folds)
        compare(job, lambda: fit(ir.Lasso(y, exog)).cv.mean, {"R cv.glmnet": peer}, 2)


def ridge(n, p):
    job = f"Ridge at one λ, {n:,} × {p:,}"
    if selected(job):
        X, y, _ = design(n, p)
        exog, peers = ir.add_constant(X), {"scikit-learn": lambda: Ridge(100).fit(X, y).coef_}
        compare(job, lambda: ir.Ridge(y, exog).fit(lam=100).params[1:], peers, 1)


def main():
    for n, p in SHAPES:
        cross_validation(n, p)
        ridge(n, p)
    print(f"\n{PATH_HEADER}")
    ratios = {
        "Lasso": [path(n, p) for n, p in SHAPES],
        "Logistic": [path(n, p, True, raw) for n, p in LOGISTIC_SHAPES for raw in (False, True)],
    }
    for name, each in ratios.items():
        if all(each):
            mean = np.exp(np.log(each).mean())
            print(
                f"\n{name} paths against the fastest peer, geometric mean: {mean:.1f}× (target 2×)."
            )


if __name__ == "__main__":
    print(HEADER)
    main()
