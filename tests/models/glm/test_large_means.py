"""Powers of Unix times within levels, whose columns are all but collinear."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir


def sample(seed):
    """Counts; and a binary response that a parabola separates within one level."""
    rng = np.random.default_rng(seed)
    u, g = rng.normal(size=400), rng.integers(0, 20, 400)
    y, b = rng.poisson(np.exp(1.5 + 0.3 * u)), rng.random(400) < 0.5
    b = np.where(g == 3, abs(u) > 0.7, b)
    return pd.DataFrame({"t": 1.7e9 + 1e5 * u, "u": u, "g": g, "y": y, "b": b})


@pytest.mark.parametrize("seed", [10, 16])
def test_the_fit_is_that_of_centred_times(seed):
    raw, centred = (
        ir.poisson(f"y ~ C(g) * {x} + C(g):I({x}**2)", sample(seed)).fit() for x in ("t", "u")
    )
    assert raw.llf == pytest.approx(centred.llf, abs=1e-5)


@pytest.mark.parametrize("seed", [2, 10, 16])
def test_separation_gives_no_fit(seed):
    with pytest.raises(ir.FitError):
        ir.logit("b ~ C(g) * t + C(g):I(t**2)", sample(seed)).fit()
