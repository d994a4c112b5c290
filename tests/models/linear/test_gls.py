import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close, reference

DATA = panel()
SIGMA = 0.6 ** np.abs(np.subtract.outer(*[np.arange(160)] * 2)) * np.sqrt(np.outer(DATA.w, DATA.w))


def test_against_r():
    result, expected = ir.gls("y ~ x + z", DATA, SIGMA).fit(), reference("covariances")["gls"]
    assert_close([result.params, result.bse], [expected["params"], expected["bse"]])
    assert_close([result.ssr], expected["rss"])


@pytest.mark.parametrize("formula", ["y ~ x + a", "y ~ 0 + x", "y ~ 0 + x + I(1 - x)"])
@pytest.mark.parametrize(
    "sigma", [SIGMA, DATA.w.to_numpy(), 2.0], ids=["matrix", "vector", "number"]
)
def test_statistics_of_statsmodels(formula, sigma):
    ours, theirs = (library.gls(formula, DATA, sigma=sigma).fit() for library in (ir, smf))
    for name in ("params", "bse", "resid", "wresid", "fittedvalues", "rsquared", "fvalue", "llf"):
        assert_close(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert_close(ours.HC1_se, theirs.HC1_se)
    assert_close(ours.get_prediction(DATA).se_mean, theirs.get_prediction(DATA).se_mean)


def test_diagonal_matrix_is_weighted_least_squares():
    full = ir.gls("y ~ x + a", DATA, np.diag(1 / DATA.w)).fit(cov_type="HC3")
    weighted = ir.wls("y ~ x + a", DATA, weights="w").fit(cov_type="HC3")
    for name in ("bse", "press", "aic", "fvalue"):
        assert_close(getattr(full, name), getattr(weighted, name))
    assert_close(ir.anova_lm(full, typ=3), ir.anova_lm(weighted, typ=3))
    assert_close(*(each.get_influence().cooks_distance[0] for each in (full, weighted)))


def test_dropped_rows_leave_sigma_too():
    kept = (DATA.index % 7 > 0) & (DATA.year > 2011)
    expected = ir.gls("y ~ x", DATA[kept], SIGMA[np.ix_(kept, kept)]).fit(cluster="firm").bse
    holed = DATA.assign(x=DATA.x.where(DATA.index % 7 > 0))
    order = np.random.default_rng(0).permutation(160)
    for sigma in (SIGMA, pd.DataFrame(SIGMA).iloc[order, order]):
        result = ir.gls("y ~ x", holed, sigma, subset=DATA.year > 2011).fit(cluster="firm")
        assert_close(result.bse, expected)


@pytest.mark.parametrize(
    ("sigma", "words"),
    [
        (np.ones((160, 160)), "positive definite"),
        (np.tril(SIGMA), "not symmetric"),
        (SIGMA[:50, :50], "a row and a column for each"),
        (SIGMA[:, :50], "square"),
        (-DATA.w, "positive"),
    ],
)
def test_refusals(sigma, words):
    with pytest.raises(ir.DataError, match=words):
        ir.gls("y ~ x", DATA, sigma).fit()
