"""A fit leaves the process as it found it, and prints wherever output goes."""

import io
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import pytest
import scipy.linalg  # noqa: F401  Loads its own BLAS, so that the list of them is fixed.
import threadpoolctl
from dask.callbacks import Callback

import inferreg as ir
from inferreg import progress
from inferreg.errors import silenced
from inferreg.parallel import one_blas_thread
from tests.support import table


def blas_threads():
    return {
        each["num_threads"]
        for each in threadpoolctl.threadpool_info()
        if each["user_api"] == "blas"
    }


@pytest.fixture
def three_threads():
    """A setting that no thread owns, as when it comes from the environment."""
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpoolctl.threadpool_limits, 3, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpoolctl.threadpool_limits, before).result()


def test_blas_is_restored_when_the_first_holder_leaves_first(three_threads):
    entered, left = threading.Event(), threading.Event()

    def second():
        with one_blas_thread() as threads:
            entered.set()
            left.wait()
        return threads

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread() as threads:
            during, other = blas_threads(), pool.submit(second)
            entered.wait()
        left.set()
        assert other.result() == threads
    assert (during, blas_threads()) == ({1}, {3})


def test_fits_in_threads_and_on_dask_leave_no_trace(three_threads):
    data = table()
    lazy, filters = dd.from_pandas(data, npartitions=8), list(warnings.filters)
    jobs = [
        lambda: ir.logit("flag ~ x", data).fit().bse,
        lambda: ir.ols("y ~ x", data).fit().diagnose(),
        lambda: ir.ols("y ~ x", lazy).fit(cov_type="HC1").bse,
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job(), jobs * 4))
    assert (blas_threads(), warnings.filters, Callback.active) == ({3}, filters, set())


def test_a_limit_of_the_users_own_outlives_a_fit_in_another_thread(three_threads):
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        pool.submit(ir.logit("flag ~ x", table()).fit).result()
        ir.logit("flag ~ x", table()).fit()
        assert blas_threads() == {2}
    assert blas_threads() == {3}


def test_silence_is_one_threads_own():
    model = ir.ols("y ~ x + I(2 * x)", table())
    with silenced(), ThreadPoolExecutor(1) as pool, pytest.warns(ir.InferregWarning) as seen:
        model.fit()
        pool.submit(model.fit).result()
    assert len(seen) == 1


def reports():
    data = table().assign(доза=lambda d: d.z, 量=lambda d: d.w, größe=lambda d: d.k)
    line, wide = (ir.ols(f"y ~ {terms}", data).fit() for terms in ("x", "доза + 量 + größe + g"))
    return [
        wide.summary(),
        wide.diagnose(),
        wide.t_test_pairwise("g", method="hs"),
        line.simple_form(),
        ir.summary_col([line, wide, ir.lasso("y ~ x + z", data).fit(1)]),
        ir.gam("y ~ s(доза)", data).fit(),
        ir.logit("flag ~ 量", data).fit(),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gbk", "ascii"])
def test_everything_prints_when_redirected(encoding, monkeypatch):
    made = reports()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    for report in made:
        print(report, report.as_html(), report.as_markdown(), report.summary().as_csv())
    with pytest.raises(ir.FormulaError) as caught:
        ir.ols("y ~ 量 + доза", table())
    with pytest.warns(ir.InferregWarning) as seen:
        ir.ols("y ~ x + λ量д", table().assign(λ量д=lambda d: d.x)).fit()
    print(caught.value, seen[0].message, made[0].summary().tables[1], made[-1].model)


def test_spelt_out_cells_stay_aligned(monkeypatch):
    summary = reports()[0]
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    rows = [line for line in str(summary.tables[1]).splitlines() if "." in line][1:]
    assert any(r"\u91cf" in row for row in rows)
    assert len({row.rindex(".") for row in rows}) == 1


def test_only_what_cannot_be_encoded_is_spelt_out(monkeypatch):
    form = ir.ols("y ~ x", table()).fit().simple_form()
    assert "σ² = RSS / (n − 2)" in str(form)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert "sigma² = RSS / (n - 2)" in str(form)


def test_without_standard_streams(monkeypatch):
    result = ir.ols("y ~ x", table()).fit()
    expected = str(result.bootstrap(reps=200, seed=1))
    monkeypatch.setattr(progress, "PATIENCE", -1.0)
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert str(result.bootstrap(reps=200, seed=1)) == expected
