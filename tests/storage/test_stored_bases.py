"""What a basis learns is a summary: a saved file does not list the values that it was learnt from."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close


@pytest.mark.parametrize(
    ("model", "term", "most"),
    [
        (ir.gam, "s(x)", 2),
        (ir.gam, "s(x, k=25)", 2),
        (ir.gam, "s(x, bs='cr')", 10),
        (ir.gam, "s(x, bs='cc')", 10),
        (ir.ols, "bs(x, df=6)", 5),
        (ir.ols, "cr(x, df=5, constraints='center')", 6),
        (ir.ols, "spline(x, 4)", 5),
        (ir.ols, "poly(x, 3) + fourier(x, 2)", 1),
        (ir.ols, "pd.qcut(x, 4) + x.rank()", 0),
    ],
)
def test_a_file_holds_no_more_values_than_a_few_quantiles(model, term, most, tmp_path):
    rng, sizes = np.random.default_rng(0), set()
    for n in (41, 150, 3_000):
        x = rng.lognormal(size=n)
        data = pd.DataFrame({"x": x, "y": np.log(x) + rng.normal(size=n)})
        result, path = model(f"y ~ {term}", data).fit(), tmp_path / f"{n}.inferreg"
        result.save(path)
        with np.load(path) as file:
            arrays = [file[name].ravel() for name in file.files if name != "manifest.json"]
        numbers = np.concatenate([each for each in arrays if each.dtype.kind == "f"])
        assert (
            np.isclose(x[:, None], np.unique(numbers), rtol=1e-12, atol=0).any(axis=1).sum() <= most
        )
        sizes.add(len(numbers))
        if most:
            assert_close(ir.load(path).predict(data), result.fittedvalues)
    assert len(sizes) == 1
