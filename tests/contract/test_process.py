"""Work in threads gives the same answers, and leaves the process as `conftest.py` expects it."""

from concurrent.futures import ThreadPoolExecutor

from tests.contract.agreement import assert_agree
from tests.contract.cross import draws


@draws(source=["pandas", "polars"], dtype=["plain"], offset=["no-offset"], covariance=["default"])
def test_threads(draw):
    """Not on Dask, which on Python 3.11 can deadlock when several threads build expressions."""

    def run(_):
        result = draw.fit()
        return {
            name: draw.ask(result, name) for name in ("params", draw.call) if not draw.refuses(name)
        }

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(run, range(3))
    for other in others:
        assert_agree(other, first, draw.case.rtol)
