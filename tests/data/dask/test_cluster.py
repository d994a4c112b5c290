"""Fits on a real cluster of two worker processes, on loopback."""

import os
from functools import partial

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker

import inferreg as ir
from tests.data.dask.support import assert_same, pieces
from tests.support import assert_close, table

DATA = table(1_200)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number, part in enumerate(pieces(DATA, range(200, 1_200, 200))):
        part.to_parquet(folder / f"{number}.parquet", index=True)
    return dd.read_parquet(folder).map_partitions(on_a_worker, meta=DATA.iloc[:0])


def on_a_worker(part):
    get_worker()
    return part


@pytest.mark.parametrize(
    ("make", "formula", "fit"),
    [
        ("ols", "y ~ bs(x, df=5) + cr(z, df=3, constraints='center') + g", {"cov_type": "HC3"}),
        ("ols", "y ~ standardize(x) + C(g, Sum) | firm + year", {"cluster": "firm"}),
        ("logit", "binary ~ x + g", {}),
        ("lasso", "y ~ x + z + g", {}),
        ("quantreg", "y ~ x + z", {}),
    ],
)
def test_models(frame, make, formula, fit):
    lazy, memory = (getattr(ir, make)(formula, data).fit(**fit) for data in (frame, DATA))
    assert_same(lazy, memory)
    assert_close(lazy.predict(frame).compute(), memory.predict(DATA), 1e-9, 1e-11)


def test_a_data_error_on_a_worker_is_our_own(frame):
    with pytest.raises(ir.DataError, match=r"^np.log\(k\) is infinite on \d+ rows"):
        ir.ols("y ~ np.log(k)", frame)
    predicted = ir.ols("y ~ g", frame).fit().predict(frame.assign(g="new"))
    with pytest.raises(ir.DataError, match="levels that the fit did not see: 'new'"):
        predicted.compute()


def die_once(folder, reads, part):
    """End the worker that reads the last partition for the time after `reads` earlier ones."""
    if part.index[-1] == DATA.index[-1]:
        earlier = len(list(folder.iterdir()))
        (folder / str(earlier)).write_text(str(os.getpid()))
        if earlier == reads:
            os._exit(1)
    return part


@pytest.mark.parametrize("reads", [0, 2], ids=["while screening", "while summing clusters"])
def test_a_worker_dies_during_a_fit(client, frame, tmp_path, reads):
    client.wait_for_workers(2, timeout=60)
    doomed = frame.map_partitions(partial(die_once, tmp_path, reads), meta=DATA.iloc[:0])
    survived, calm = (ir.ols("y ~ x + g", data).fit(cluster="firm") for data in (doomed, frame))
    assert int((tmp_path / str(reads)).read_text()) not in client.run(os.getpid).values()
    assert np.array_equal(survived.cov_params(), calm.cov_params())
    assert np.array_equal(survived.params, calm.params)
