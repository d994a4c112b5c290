import pytest

from tests.contract.case import all_cases


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = [case for case in all_cases() if metafunc.function.__name__ not in case.exempt]
        metafunc.parametrize("case", [pytest.param(case, id=case.name) for case in cases])
