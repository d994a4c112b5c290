"""A model gives the same results on a Dask frame as in memory, or says that it cannot."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.contract import agreement
from tests.contract.case import table
from tests.contract.members import names
from tests.contract.test_invariances import NEW
from tests.data.dask.support import partitioned
from tests.support import assert_close


def needs_memory(case):
    return "dask" not in case.takes or case.fit.get("cov_type") in ("HAC", "CR2")


def awkward():
    """The first rows are all missing, a level is only in the last, and a column has a large mean."""
    data = table().sort_values("g", ignore_index=True)
    data.loc[:2, ["z", "g"]] = None
    return data.assign(x=data.x + 1e6)


def test_dask_frame(case, tmp_path):
    data, new = awkward(), NEW.assign(x=NEW.x + 1e6)
    frame = partitioned(data, (0, 3, 4, 90, 90, 140))
    if needs_memory(case):
        with pytest.raises(ir.InferregError, match="cannot run on a Dask frame"):
            case.run(frame)
        return
    memory, lazy = case.run(data), case.run(frame)
    for name in names("params bse nobs n_dropped df_resid rsquared llf lam") & case.members:
        agreement.assert_close(getattr(lazy, name), getattr(memory, name), 1e-9)
    assert lazy.summary().as_text() == memory.summary().as_text()
    for name in ("fittedvalues", "resid"):
        values = getattr(lazy, name)
        assert isinstance(values, dd.Series | dd.DataFrame)
        assert_same_labelled(values.compute(), getattr(memory, name))
    lazy.save(tmp_path / "fit")
    for other in (ir.load(tmp_path / "fit"), pickle.loads(pickle.dumps(lazy)), copy.deepcopy(lazy)):
        assert other.summary().as_text() == memory.summary().as_text()
        assert_close(other.predict(new), memory.predict(new), 1e-9, 1e-11)


def test_prediction_on_a_dask_frame(case):
    result, new = case.run(), NEW.set_axis(list("aabcdefghijk"))
    new.iloc[2, new.columns.get_loc("x")] = np.nan
    frame = partitioned(new, (0, 2, 3, 7))
    predicted = result.predict(frame)
    assert isinstance(predicted, dd.Series | dd.DataFrame)
    assert_same_labelled(predicted.compute(), result.predict(new))
    if "get_prediction" in case.members:
        intervals = result.get_prediction(frame).summary_frame(0.1)
        assert_same_labelled(intervals.compute(), result.get_prediction(new).summary_frame(0.1))


def assert_same_labelled(actual, expected):
    assert type(actual) is type(expected)
    assert list(actual.index) == list(expected.index)
    if isinstance(expected, pd.DataFrame):
        assert list(actual.columns) == list(expected.columns)
    assert_close(actual, expected, 1e-9, 1e-10)
