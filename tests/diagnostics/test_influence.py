"""The closed forms agree with deleting each row and fitting again."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

import inferreg as ir
from inferreg.diagnostics import working
from tests.support import assert_close, table

DATA = table(60)


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + x + z", "y ~ x + z | g + flag"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_deletion(formula, weights):
    result = ir.ols(formula, DATA, weights=weights).fit()
    influence = result.get_influence()
    assert_close(influence.hat_matrix_diag.sum(), result.nobs - result.df_resid)
    for row in (0, 17, 59):
        without = ir.ols(formula, DATA.drop(row), weights=weights).fit()
        assert_close(influence.params_not_obsi[row], without.params)
        assert_close(influence.change_without(row), result.params - without.params, 1e-7)
        assert_close(influence.sigma2_not_obsi[row], without.scale)
        assert_close(influence.resid_press[row], DATA.y[row] - without.predict(DATA)[row], 1e-8)


def test_frequency_weights_delete_one_copy():
    counted = ir.ols("y ~ x + g", DATA, weights="w", freq_weights="f").fit()
    repeated = ir.ols("y ~ x + g", DATA.loc[DATA.index.repeat(DATA.f)], weights="w").fit()
    first = ~repeated.resid.index.duplicated()
    assert_close(
        counted.get_influence().summary_frame(), repeated.get_influence().summary_frame()[first]
    )
    for method in ("bonf", "holm", "fdr_bh"):
        assert_close(counted.outlier_test(method), repeated.outlier_test(method)[first])


def test_a_glm_takes_one_newton_step():
    result, row = ir.poisson("events ~ x + z", DATA).fit(), 7
    design, rest = np.delete(result.model.exog, row, axis=0), DATA.events.drop(row)
    mean = np.exp(design @ result.params.to_numpy())
    step = np.linalg.solve(design.T * mean @ design, design.T @ (rest - mean))
    assert_close(result.get_influence().dfbeta[row], -step, 1e-7)


def test_names_and_shapes_are_those_of_statsmodels():
    ours, theirs = (each.ols("y ~ x + g", DATA).fit() for each in (ir, smf))
    mine, other = ours.get_influence(), theirs.get_influence()
    pd.testing.assert_frame_equal(mine.summary_frame(), other.summary_frame(), check_names=False)
    assert_close(mine.cooks_distance, other.cooks_distance)
    assert_close(mine.dffits[1], other.dffits[1])
    assert_close(mine.ess_press, other.ess_press)
    pd.testing.assert_frame_equal(ours.outlier_test(), theirs.outlier_test())


@pytest.mark.parametrize("method", ["sidak", "holm", "fdr_bh", "fdr_by"])
def test_adjusted_p_values(method):
    found = ir.ols("y ~ x", DATA.assign(y=DATA.y**3)).fit().outlier_test(method)
    assert_close(found[f"{method}(p)"], multipletests(found["unadj_p"], method=method)[1])


def test_rows_keep_their_labels_and_what_is_undefined_is_nan():
    data = DATA.assign(alone=np.arange(60) == 5, twice=2 * DATA.x).set_axis(range(100, 160))
    data.loc[100, "x"] = np.nan
    with pytest.warns(ir.InferregWarning, match="aliased"):
        result = ir.ols("y ~ x + twice + alone", data).fit()
    frame = result.get_influence().summary_frame()
    assert frame.index.tolist() == list(range(101, 160))
    assert frame["dfb_twice"].isna().all()
    assert frame.index[frame["cooks_d"].isna()].tolist() == [105]
    assert result.outlier_test().dropna().shape == (58, 3)


def test_many_blocks_and_a_wide_factor():
    data = table(70_000)
    result = ir.ols("y ~ x + C(firm)", data).fit()
    without = ir.ols("y ~ x + C(firm)", data.drop(69_000)).fit()
    assert_close(result.get_influence().dfbeta[69_000], result.params - without.params, 0, 1e-12)


def test_the_rough_leverage_of_large_effects_is_close(monkeypatch):
    monkeypatch.setattr("inferreg.core.absorption.effects._EXACT_LEVERAGE_NUMBERS", 0)
    data = table(3_000).assign(worker=np.arange(3_000) // 6)
    result = ir.ols("y ~ x | worker + firm", data, weights="w").fit()
    rough, exact = (
        working.Working(result, "", True).leverage,
        result.get_influence().hat_matrix_diag,
    )
    assert_close(rough.sum(), exact.sum())
    assert_close(rough, exact, atol=0.005)


@pytest.mark.parametrize("formula", ["y ~ 0 + I(0 * x)", "y ~ I(2 * firm) | firm"])
def test_a_fit_whose_every_column_is_aliased(formula):
    with pytest.warns(ir.InferregWarning):
        result = ir.ols(formula, DATA).fit()
    influence = result.get_influence()
    assert np.isnan(influence.dfbetas).all()
    assert np.isnan(influence.dfbeta).all()
    assert_close(influence.summary_frame().hat_diag.sum(), result.nobs - result.df_resid)
