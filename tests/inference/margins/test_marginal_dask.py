"""Marginal effects on a Dask frame are those found in memory."""

import numpy as np
import pytest

import inferreg as ir
from tests.support import assert_close, table

dd = pytest.importorskip("dask.dataframe")

# Sorted, so that partitions differ in their levels and in whether k is binary or z is whole.
DATA = table().sort_values(["g", "k"], ignore_index=True)
DATA.loc[:60, ["k", "z"]] = [[i % 2, 1 + i % 3] for i in range(61)]
DATA.loc[[3, 100], "x"] = np.nan
DATA.loc[200:219, "x"] = np.nan
FRAME = dd.from_pandas(DATA, npartitions=12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"at": "mean"},
        {"at": "zero", "atexog": {"z": 2}},
        {"method": "eydx", "dummy": True, "count": True},
        {"at": "mean", "method": "dyex", "atexog": {"g": "b"}},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("model", "formula", "arguments"),
    [
        (ir.poisson, "events ~ x * g + log(z) + np.log1p(k)", {"exposure": "z", "offset": "w"}),
        (ir.poisson, "events ~ x + z + g", {"exposure": "w", "subset": "flag"}),
        (ir.logit, "binary ~ bs(x, df=4) + I(z * (g == 'c')) + I(k > 4)", {"freq_weights": "f"}),
        (ir.mnlogit, "choice ~ x + z + g", {"weights": "w"}),
        (ir.ols, "I(y + 20) ~ x + z + g | firm", {"offset": "x"}),
    ],
)
def test_partitions_add_up(model, formula, arguments, options):
    found, expected = (
        model(formula, data, **arguments).fit().get_margeff(**options).summary_frame()
        for data in (FRAME, DATA)
    )
    assert found.index.equals(expected.index)
    assert_close(found.iloc[:, :2], expected.iloc[:, :2], 1e-6)


def test_an_exposure_given_as_a_series():
    found, expected = (
        ir.poisson("events ~ x", data, exposure=data.z**3, offset=data.w).fit().get_margeff("mean")
        for data in (FRAME, DATA)
    )
    assert_close(found.margeff, expected.margeff, 1e-7)


@pytest.mark.parametrize("at", ["median", "all"])
def test_what_needs_all_rows_is_refused(at):
    with pytest.raises(ir.DataError, match=f"{at}.*needs all rows"):
        ir.ols("y ~ x", FRAME).fit().get_margeff(at)
