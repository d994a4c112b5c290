"""Every call in the tables of the page that leads from a question to a model runs."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import inferreg as ir

PAGE = (Path(__file__).parents[1] / "docs" / "choosing.md").read_text(encoding="utf-8")
CALLS = re.findall(r"`((?:ir|res)\.[^`]+)`", PAGE.replace(r"\|", "|"))

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def names():
    rng, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(400), 10)
    z, years, w = rng.normal(size=400), *rng.uniform(1, 3, (2, 400))
    x = z + rng.normal(size=400)
    df = pd.DataFrame({"firm": firm, "year": 2000 + year, "x": x, "z": z, "years": years, "w": w})
    df = df.assign(
        region=firm % 4,
        treated=firm < 20,
        g=rng.choice(list("abc"), 400),
        y=2 + x / 2 + np.sin(firm) + rng.normal(size=400),
        cost=rng.gamma(2, size=400),
        event=rng.logistic(size=400) < x,
        hits=rng.poisson(3, 400),
        misses=1 + rng.poisson(3, 400),
        visits=rng.negative_binomial(2, 0.4, 400),
        rating=rng.integers(1, 5, 400),
    )
    return {"ir": ir, "df": df, "res": ir.logit("event ~ x + g", df).fit()}


@pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")
@pytest.mark.parametrize("call", CALLS)
def test_call(call, names):
    assert str(eval(call, names))
