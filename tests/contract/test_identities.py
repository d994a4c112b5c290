"""Statistics that are defined by something else that the package computes."""

import numpy as np
import pandas as pd

from tests.contract.agreement import assert_agree
from tests.contract.cross import draws

STEP = 2.0**-12


def rows_used(draw):
    return draw.data.loc[draw.in_pandas.fit().resid.index]


def slope(mean, data, name):
    """The central difference of `mean` in one column, with its leading error taken out."""

    def difference(step):
        above, below = (data.assign(**{name: data[name] + shift}) for shift in (step, -step))
        return (mean(above) - mean(below)) / (2 * step)

    return (4 * difference(STEP) - difference(2 * STEP)) / 3


def differences(draw, result, data, shares):
    """The effects of x, z and g on the average prediction for `data`."""

    def mean(rows):
        predicted = result.predict(draw.in_pandas.held(rows), **draw.case.predict)
        return shares @ np.asarray(predicted) / shares.sum()

    reference = "c" if draw.dtype == "ordered" else "a"
    return {name: slope(mean, data, name) for name in "xz"} | {
        "g[T.b]": mean(data.assign(g="b")) - mean(data.assign(g=reference))
    }


def shares_of(draw, data):
    """How much each row counts in an average: repeats and trials do, and precision does not."""
    shares = pd.Series(1.0, data.index)
    if draw.weights in ("freq_weights", "both-weights"):
        shares *= data.f
    if draw.weights in ("weights", "both-weights") and "classify" in draw.case.members:
        shares *= data.w
    return (data.events + data.f if draw.weights == "trials" else shares).to_numpy()


def effects(found, names):
    column = found.summary_frame().iloc[:, 0]
    return {name: np.squeeze(column[column.index.get_level_values(-1) == name]) for name in names}


@draws(
    lambda case: "get_margeff" in case.members,
    terms=["no-extra", "interaction", "basis"],
    covariance=["default", "clustered"],
    call=["get_margeff"],
)
def test_marginal_effect_is_the_derivative_of_predict(draw):
    result = draw.fit()
    data = rows_used(draw)
    for held in ({}, {"z": 2.25, "k": 3}):
        expected = differences(draw, result, data.assign(**held), shares_of(draw, data))
        found = effects(result.get_margeff(atexog=held), expected)
        assert_agree(np.array(list(found.values())), np.array(list(expected.values())), 1e-7)


@draws(lambda case: "llnull" in case.members, covariance=["default", "clustered"], call=["resid"])
def test_llnull_is_the_llf_of_the_null_model(draw):
    """Firth's `llf` is not penalised, and its null model is fitted by maximum likelihood."""
    result = draw.fit()
    plain = draw.but(source="pandas", dtype="plain", terms="no-extra")
    null = plain.fit(rows_used(draw), draw.case.but("null", terms="1", fit={}))
    assert_agree(result.llnull, null.llf, 1e-9)
