"""Jobs in step get their own answers, from as many passes as the longest needs."""

import threading
from functools import partial

import pytest

import inferreg as ir
from inferreg.data.lockstep import in_step
from tests.data.dask.support import Counted, pieces
from tests.support import assert_close, table


def scaled(factor, block):
    return block.with_(y=factor * block.y)


def job(rows, passes):
    rows = rows.mapped(partial(scaled, passes)).cached()
    return rows.n + sum(rows.reduce(lambda block: block.y.max(), max) for _ in range(passes))


@pytest.fixture
def source():
    return Counted(pieces(table()))


def test_passes_are_shared(source):
    lazy, memory = (ir.ols("y ~ x", data).design.rows for data in (source.frame, table()))
    source.passes()
    expected = [240 + passes**2 * table().y.max() for passes in range(5)]
    assert_close(list(in_step(lazy, job, range(5))), expected)
    assert source.passes() == 4
    assert_close(list(in_step(memory, job, range(5))), expected)


def test_jobs_that_hold_a_lock_while_they_wait(source):
    """As `functools.cached_property` does, up to Python 3.11."""
    rows, lock = ir.ols("y ~ x", source.frame).design.rows, threading.Lock()

    def locking(rows, passes):
        with lock:
            return job(rows, passes)

    assert_close(list(in_step(rows, locking, [1, 1])), [240 + table().y.max()] * 2)


def refuse(block):
    raise ir.DataError("a bad block")


@pytest.mark.parametrize("fault", [refuse, lambda rows: rows.reduce(refuse)], ids=["job", "pass"])
def test_an_error_ends_every_job(source, fault):
    rows = ir.ols("y ~ x", source.frame).design.rows
    with pytest.raises(ir.DataError, match="a bad block"):
        list(in_step(rows, lambda rows, k: fault(rows) if k == 2 else job(rows, k), range(4)))
