"""`stats.variance_inflation_factor`."""

import numpy as np
import pytest

import inferreg as ir
from tests.support import assert_close, table

COLUMNS = table()[["x", "z", "k", "y"]] + [40, 170, 1e9, 0]


def factors(exog, **options):
    return [ir.stats.variance_inflation_factor(exog, j, **options) for j in range(exog.shape[1])]


def test_inflation_is_that_of_the_correlations_with_or_without_a_constant():
    expected = np.linalg.inv(np.corrcoef(COLUMNS.T)).diagonal()
    assert_close(factors(COLUMNS), expected)
    assert_close(factors(ir.add_constant(COLUMNS)), [1, *expected])
    assert_close(factors(COLUMNS[["x"]]), [1])


def test_uncentred_inflation():
    x = COLUMNS.drop(columns="k").to_numpy()
    expected = np.linalg.inv(x.T @ x).diagonal() * (x**2).sum(axis=0)
    assert_close(factors(x, standardize=False), expected, 1e-8)


@pytest.mark.parametrize("position", [4, "x"])
def test_a_column_that_is_not_there(position):
    with pytest.raises(ir.DataError, match="position of a column"):
        ir.stats.variance_inflation_factor(COLUMNS, position)
