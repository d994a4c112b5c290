"""Data and comparisons that many tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    """The stored output of the script of this name in tests/reference."""
    return json.loads((REFERENCE / f"{name}.json").read_text(encoding="utf-8"))


def assert_close(actual, expected, rtol=1e-9, atol=0.0):
    """Values agree, and are NaN in the same places."""
    actual, expected = (np.asarray(values, dtype=float) for values in (actual, expected))
    assert actual.shape == expected.shape or expected.ndim == 0
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def table(n=240, seed=0):
    """A table with predictors of each kind, weights, clusters, and a response for each model.

    x is a multiple of 1/1024, so that shifting it by 1e9 or storing it as float32 is exact.
    """
    rng = np.random.default_rng(seed)
    x, z = np.round(rng.normal(size=n) * 1024) / 1024, rng.uniform(1, 3, n)
    g, k = rng.choice(["a", "b", "c"], n), rng.integers(0, 12, n)
    signal = 0.7 * x - 0.4 * z + 0.5 * (g == "b") + 0.05 * k + 0.4
    utility = np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(n, 3))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "k": k,
            "g": g,
            "flag": rng.random(n) < 0.4,
            "w": rng.uniform(0.5, 2, n),
            "f": rng.integers(1, 4, n),
            "firm": rng.integers(0, 15, n),
            "year": rng.integers(2001, 2009, n),
            "y": signal + rng.normal(size=n),
            "positive": rng.gamma(6, np.exp(signal / 2) / 6),
            "events": rng.poisson(np.exp(signal)),
            "binary": (rng.logistic(size=n) < signal).astype(int),
            "choice": np.array(["bus", "car", "train"])[utility.argmax(axis=1)],
        }
    )
