"""A quick, seeded part of benchmarks/calibration.py."""

import pytest
from scipy import stats

from benchmarks.calibration import error_rates, families

QUICK = [design for family in families().values() for design in family.DESIGNS if design.quick]


@pytest.mark.parametrize("design", QUICK, ids=lambda design: design.name)
def test_a_default_keeps_its_level(design):
    """It fails if so many errors would come less than once in a hundred runs at the goal."""
    errors, refusals = error_rates(design, design.quick)
    assert refusals[0] <= 0.1
    assert errors[0] <= stats.binom.ppf(0.99, design.quick, design.limit) / design.quick
