import warnings

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which is seen only once it is loaded.
from threadpoolctl import ThreadpoolController

from tests.contract.case import all_cases


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = [case for case in all_cases() if metafunc.function.__name__ not in case.exempt]
        metafunc.parametrize("case", [pytest.param(case, id=case.name) for case in cases])


@pytest.fixture(scope="session")
def thread_pools():
    return ThreadpoolController()


@pytest.fixture(autouse=True)
def process_is_left_alone(thread_pools):
    """Thread limits, warning filters and the handling of floating-point errors stay as they were."""

    def settings():
        # A library may add filters for its own messages or classes when it is first imported.
        filters = [
            (action, category)
            for action, message, category, module, _ in warnings.filters
            if category.__module__.startswith("inferreg")
            or (category.__module__ == "builtins" and not (message or module))
        ]
        return [pool["num_threads"] for pool in thread_pools.info()], filters, np.geterr()

    with thread_pools.limit(limits=2):
        before = settings()
        yield
        assert settings() == before
