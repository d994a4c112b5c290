"""Debiased intervals cover as often as they claim."""

import numpy as np
import pytest

import inferreg as ir
from tests.support import assert_close, table


def sample(n, p, seed, family=None):
    """Columns with correlation 0.3, of which three matter, and the true coefficients."""
    rng = np.random.default_rng(seed)
    exog = ir.add_constant(0.3**0.5 * rng.normal(size=(n, 1)) + 0.7**0.5 * rng.normal(size=(n, p)))
    truth = np.zeros(p + 1)
    truth[:4] = np.array([1, 1, -1, 0.7]) / (1 if family is None else 3)
    signal = exog @ truth
    return (
        signal + rng.normal(size=n) if family is None else rng.poisson(np.exp(signal)),
        exog,
        truth,
    )


@pytest.mark.parametrize(
    ("n", "p", "family"), [(60, 20, None), (80, 120, None), (100, 120, ir.families.Poisson())]
)
def test_coverage(n, p, family):
    covered, widths = [], []
    for seed in range(60):
        y, exog, truth = sample(n, p, seed, family)
        result = ir.Lasso(y, exog, family=family).fit(2 * np.sqrt(n * np.log(p)))
        lower, upper = result.debiased(range(7)).conf_int().T
        covered.append((lower < truth[:7]) & (truth[:7] < upper))
        widths.append(upper - lower)
    covered = np.array(covered)
    # Three binomial standard errors around 0.95, for the four effects and the three zeros.
    assert 0.907 < covered[:, :4].mean() < 0.993
    assert 0.901 < covered[:, 4:].mean() < 0.999
    assert np.mean(widths) < 6.5 / np.sqrt(n)


@pytest.mark.parametrize("model", [ir.lasso, ir.ridge])
def test_with_many_rows_it_is_least_squares(model, tmp_path):
    model("y ~ x + z + g", table(), weights="w").fit(50).debiased().save(tmp_path / "file")
    ours, full = ir.load(tmp_path / "file"), ir.wls("y ~ x + z + g", table(), weights="w").fit()
    for name in ("params", "bse", "tvalues", "pvalues"):
        assert_close(getattr(ours, name), getattr(full, name))
    assert_close(ours.tidy().iloc[:, 1:], full.tidy().iloc[:, 1:])
    assert list(ours.conf_int().index) == list(full.params.index)


def test_what_cannot_be_estimated():
    y, exog, _ = sample(50, 80, 0)
    exog[:, 1:] += 10
    exog[:, 5] = exog[:, 1]
    debiased = ir.Lasso(y, exog).fit(30).debiased(range(6))
    assert np.isnan(debiased.bse).tolist() == [True, True, False, False, False, True]
    assert "No estimate for 'const', 'x1', 'x5'" in str(debiased)
    with pytest.raises(ir.FitError, match="sparse"):
        ir.Ridge(y, exog).fit(30).debiased()


def test_units_do_not_matter():
    y, exog, _ = sample(50, 80, 1)
    units = np.append(1, np.geomspace(1e-4, 1e4, 80))
    first = ir.Lasso(y, exog).fit(30).debiased(range(5))
    assert_close(
        ir.Lasso(100 * y, exog * units).fit(3_000).debiased(range(5)).tvalues, first.tvalues
    )
