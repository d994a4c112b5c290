"""How each public call's CPU time and memory grow with ten times the rows, columns, levels or clusters.

Run as ``python -m benchmarks.growth [MODEL ...]``, on Unix. Each model runs in a process of its own,
whose memory is capped. A cell is the ratio of times, then that of peak allocations, and is marked if
it is more than the job needs. A call may be refused with one of our errors, but may not crash.
"""

import multiprocessing
import resource
import signal
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import inferreg as ir
from benchmarks.harness import duration, predictors, selected, terms

BASE = {"rows": 6_000, "columns": 4, "levels": 20, "clusters": 60}
ALLOWED = {"rows": (20, 15), "columns": (100, 15), "levels": (30, 15), "clusters": (20, 15)}
"""The ratios of time and memory that pass: linear growth with room for noise, but for cross-products."""

NEGLIGIBLE = 0.2, 20e6
MOST_SECONDS, MOST_BYTES = 10, 6 * 2**30

BINOMIAL = {"family": ir.families.Binomial()}
MODELS = {
    "ols": (ir.ols, "y ~ {} + g", {}, {}),
    "ols, HC3": (ir.ols, "y ~ {} + g", {}, {"cov_type": "HC3"}),
    "ols, clustered": (ir.ols, "y ~ {} + g", {}, {"cluster": "firm"}),
    "ols, absorbed": (ir.ols, "y ~ {} | g + firm", {}, {"cluster": "firm"}),
    "wls, slopes": (ir.wls, "y ~ {} + g * year", {"weights": "w"}, {}),
    "gls": (lambda formula, data: ir.gls(formula, data, sigma=data.w), "y ~ {} + g", {}, {}),
    "iv": (ir.iv, "y ~ {} + g | price ~ cost", {}, {}),
    "logit": (ir.logit, "binary ~ {} + g", {}, {}),
    "probit, clustered": (ir.probit, "binary ~ {} + g", {}, {"cluster": "firm"}),
    "poisson, absorbed": (ir.poisson, "events ~ {} | g + firm", {}, {"cluster": "firm"}),
    "mnlogit": (ir.mnlogit, "choice ~ {} + g", {}, {}),
    "ordinal": (ir.ordinal, "choice ~ {} + g", {}, {}),
    "clogit": (ir.clogit, "binary ~ {} + g | stratum", {}, {}),
    "negativebinomial": (ir.negativebinomial, "events ~ {} + g", {}, {}),
    "zeroinfl": (ir.zeroinfl, "events ~ {} + g", {"inflation": "1"}, {}),
    "hurdle": (ir.hurdle, "events ~ {} + g", {"inflation": "1"}, {}),
    "gee": (
        lambda formula, data: ir.gee(formula, "firm", data, **BINOMIAL),
        "binary ~ {} + g",
        {},
        {},
    ),
    "mixedlm": (ir.mixedlm, "y ~ {} + g + (1 | firm)", {}, {}),
    "mixedglm": (ir.mixedglm, "binary ~ {} + g + (1 | firm)", BINOMIAL, {}),
    "gam": (ir.gam, "y ~ {} + g + s(cost)", {}, {}),
    "nls": (ir.nls, "y ~ a * exp(b * cost)", {"start": {"a": 1, "b": 0}}, {}),
    "quantreg": (ir.quantreg, "y ~ {} + g", {}, {}),
    "rlm": (ir.rlm, "y ~ {} + g", {}, {}),
    "ridge": (ir.ridge, "y ~ {} + g", {}, {}),
    "lasso": (ir.lasso, "y ~ {} + g", {}, {}),
}


class Cost(NamedTuple):
    """A call's CPU seconds and peak bytes, or why it has none."""

    seconds: float = np.nan
    memory: float = np.nan
    failure: str = ""


def table(rows, columns, levels, clusters):
    """Every level has each kind of response among its first rows, so that none is separated."""
    (data, signal), rng = predictors(rows, columns, seed=41), np.random.default_rng(42)
    (turn, g), firm = np.divmod(rng.permutation(rows), levels), rng.integers(0, clusters, rows)
    signal = (signal + np.sin(g) + rng.normal(size=clusters)[firm]) / 3
    cost, early = rng.normal(size=rows), turn < 6
    events = rng.negative_binomial(5, 5 / (5 + np.exp(signal + 1))) * (rng.random(rows) > 0.2)
    return data.assign(
        g=pd.Categorical(g),
        firm=firm,
        stratum=np.arange(rows) // 6,
        year=rng.integers(1990, 2021, rows),
        w=rng.uniform(0.5, 2, rows),
        cost=cost,
        price=cost + rng.normal(size=rows),
        y=3 + signal + np.sin(cost) + rng.normal(size=rows),
        binary=np.where(early, turn % 2, rng.logistic(size=rows) < signal),
        choice=np.where(early, turn % 3, np.digitize(signal + rng.logistic(size=rows), [-1, 1])),
        events=np.where(early, turn, events),
    )


def follow_ups(result, data, path):
    """The calls that this kind of result has, by name."""
    methods = {
        "summary": ("summary", lambda call: str(call())),
        "predict": ("predict", lambda call: call(data)),
        "get_prediction": ("get_prediction", lambda call: call(data).summary_frame()),
        "means": ("means", lambda call: str(call("g"))),
        "contrasts": ("means", lambda call: str(call("g").contrast("reference", adjust="holm"))),
        "margeff": ("get_margeff", lambda call: str(call().summary())),
        "anova": ("wald_test_terms", lambda _: ir.anova_lm(result, typ=2)),
        "diagnose": ("diagnose", lambda call: str(call())),
        "influence": ("get_influence", lambda call: call().cooks_distance),
        "bootstrap": ("bootstrap", lambda call: call(reps=3, seed=0)),
        "save and load": ("save", lambda call: (call(path), ir.load(path))),
        "summary_col": ("summary", lambda _: str(ir.summary_col([result, result]))),
        "cross_validate": ("predict", lambda _: ir.cross_validate({"": result.model}, 2, seed=0)),
    }
    return {
        name: partial(use, getattr(result, member))
        for name, (member, use) in methods.items()
        if hasattr(result, member)
    }


def cpu_seconds():
    """Unlike `time.process_time`, this keeps its resolution while a timer is set."""
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def cost_of(call):
    """The `Cost` of one run, and its value. Results are lazy, so a second run would cost less."""
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    tracemalloc.start()
    start = cpu_seconds()
    try:
        value = call()
        return Cost(cpu_seconds() - start, tracemalloc.get_traced_memory()[1]), value
    except ir.InferregError:
        return Cost(failure="refused"), None
    except (MemoryError, TimeoutError) as error:
        return Cost(failure=type(error).__name__), None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        tracemalloc.stop()


def costs(name, sizes):
    """The `Cost` of a model's fit and of each call after it."""
    (function, formula, options, fit_options), data = MODELS[name], table(**sizes)
    formula = formula.format(terms(data))
    found, result = cost_of(lambda: function(formula, data, **options).fit(**fit_options))
    with tempfile.TemporaryDirectory() as folder:
        calls = {} if result is None else follow_ups(result, data, Path(folder, "fit.inferreg"))
        return {"fit": found} | {call: cost_of(job)[0] for call, job in calls.items()}


def out_of_time(*_):
    raise TimeoutError


def measured(name):
    """The costs at the base size, and at ten times each dimension."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        costs(name, BASE | {"rows": 600, "levels": 9})  # This pays for the imports.
        return costs(name, BASE), [costs(name, BASE | {key: 10 * BASE[key]}) for key in BASE]


def cell(small, large, allowed):
    if large.failure:
        return large.failure if large.failure == "refused" else f"**{large.failure}**"
    ratios = np.divide(large[:2], small[:2])
    text = f"{ratios[0]:.1f}×, {ratios[1]:.1f}×"
    if ((ratios > allowed) & (np.array(large[:2]) > NEGLIGIBLE)).any():
        return f"**{text}: {duration(large.seconds)}, {large.memory / 1e6:,.0f} MB**"
    return text


def main():
    print(f"| Model | Call | Base | {' | '.join(f'10× {key}' for key in BASE)} |")
    print("|:---|:---|" + "---:|" * (len(BASE) + 1))
    names, context = list(filter(selected, MODELS)), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, (base, grown) in zip(names, pool.map(measured, names), strict=True):
            for call, small in base.items():
                if small.failure == "refused" and call != "fit":
                    continue
                larger = (each.get(call, each["fit"]) for each in grown)
                cells = map(partial(cell, small), larger, ALLOWED.values())
                size = small.failure or f"{duration(small.seconds)}, {small.memory / 1e6:.1f} MB"
                print(f"| {name} | {call} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
