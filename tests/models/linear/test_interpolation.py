"""A polynomial through as many points as it has coefficients."""

import numpy as np
import pytest
from scipy.interpolate import BarycentricInterpolator

import inferreg as ir
from tests.support import assert_close

POINTS = {"x": np.array([0, 1, 2.5, 3, 4, 6]), "y": np.array([2, 1, 5, 3, 7, 6.0])}


@pytest.mark.parametrize("terms", ["poly(x, 5)", "poly(x, 5, raw=True)"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_it_fits_and_predicts_but_has_no_tests(terms, cov_type, tmp_path):
    live = ir.ols(f"y ~ {terms}", POINTS).fit(cov_type=cov_type)
    live.save(tmp_path / "fit")
    between = np.linspace(0, 6, 13)
    for result in (live, ir.load(tmp_path / "fit")):
        assert_close(
            result.predict({"x": between}), BarycentricInterpolator(*POINTS.values())(between)
        )
        assert (result.df_resid, result.rsquared, result.ssr) == (0, 1, 0)
        assert np.isnan([*result.bse, *result.pvalues, result.fvalue, result.rsquared_adj]).all()
        assert np.isnan(result.get_prediction({"x": [2]}).conf_int()).all()
        assert "passes through every point" in " ".join(result.summary().notes)
    with pytest.raises(ir.FitError, match="every point"):
        live.bootstrap("wild")


def test_more_coefficients_than_points_are_refused():
    with pytest.raises(ir.FitError, match="no degrees of freedom"):
        ir.ols("y ~ poly(x, 5) + np.sin(x)", POINTS).fit()
