"""Every function that takes a seed treats it alike."""

import numpy as np
import pytest

import inferreg as ir
from tests.support import assert_close, table

DATA = table(80)
LINE = ir.ols("y ~ x", DATA)


def resampled(seed):
    return {"cov_type": "bootstrap", "cov_kwds": {"reps": 5, "seed": seed}}


CALLS = {
    "pairs": lambda seed: LINE.fit().bootstrap(reps=9, seed=seed).bse,
    "wild": lambda seed: LINE.fit().bootstrap(kind="wild", reps=9, seed=seed).bse,
    "residual": lambda seed: LINE.fit().bootstrap(kind="residual", reps=9, seed=seed).bse,
    "refits": lambda seed: ir.poisson("events ~ x", DATA).fit().bootstrap(reps=9, seed=seed).bse,
    "cluster": lambda seed: LINE.fit().wild_cluster_test("x", "firm", reps=99, seed=seed).pvalue,
    "quantile": lambda seed: ir.quantreg("y ~ x", DATA).fit(**resampled(seed)).bse,
    "process": lambda seed: ir.quantreg("y ~ x", DATA).fit([0.3, 0.6], **resampled(seed)).params,
    "MM": lambda seed: ir.rlm("y ~ x", DATA).fit(method="MM", seed=seed).params,
    "lasso": lambda seed: ir.lasso("y ~ x + z", DATA).fit(seed=seed).params,
    "folds": lambda seed: ir.cross_validate(LINE, 3, seed=seed).loss,
    "controls": lambda seed: (
        ir.diagnostics.specification_sensitivity(
            LINE.fit(), "x", ["z", "k", "w"], max_sets=4, seed=seed
        ).table
    ),
    "bias": lambda seed: (
        ir.bias_variance(
            lambda d: ir.ols("y ~ x", d).fit(),
            lambda d: np.sin(d.x),
            DATA[["x"]],
            reps=5,
            seed=seed,
        ).table
    ),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("seed", [-1, 1.5, "one", [1, -2], np.random.RandomState(0)])
def test_a_bad_seed_is_named(name, seed):
    with pytest.raises(ir.InferregError, match="seed must be"):
        CALLS[name](seed)


@pytest.mark.parametrize("name", CALLS)
def test_a_generator_gives_what_its_seed_gives(name):
    assert_close(CALLS[name](np.random.default_rng(2**70)), CALLS[name](2**70))
