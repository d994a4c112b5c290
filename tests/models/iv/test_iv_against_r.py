"""2SLS on Card's schooling data, against R's ivreg and fixest."""

import pandas as pd
import pytest

import inferreg as ir
from tests.support import REFERENCE, assert_close, reference

CARD, R = pd.read_csv(REFERENCE / "card.csv.gz"), reference("instruments")
OPTIONS = {
    "cluster": {"cluster": "region"},
    "CR2": {"cluster": "region"},
    "HAC": {"cov_kwds": {"maxlags": 3}},
}


def fit(theirs, kind="nonrobust"):
    model = ir.iv(theirs["formula"], CARD, weights="weight" if theirs["weighted"] else None)
    return model.fit(cov_type=kind, **OPTIONS.get(kind, {}))


def assert_named(ours, theirs, rtol=1e-8):
    theirs = pd.Series(theirs).rename({"(Intercept)": "Intercept"})
    assert set(ours.index) == set(theirs.index)
    assert_close(ours[theirs.index], theirs, rtol)


@pytest.mark.parametrize("theirs", R["ivreg"].values(), ids=R["ivreg"])
def test_estimates_and_every_covariance_are_ivregs(theirs):
    result = fit(theirs)
    assert_named(result.params, theirs["params"])
    assert_close([result.rsquared, result.fvalue], [theirs["rsquared"], theirs["fvalue"]], 1e-8)
    for kind, errors in theirs["errors"].items():
        assert_named(fit(theirs, kind).bse, errors, 1e-7)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
@pytest.mark.parametrize("theirs", R["ivreg"].values(), ids=R["ivreg"])
def test_diagnostics_are_ivregs(theirs, kind):
    result, (*weak, hausman, sargan) = fit(theirs, kind), theirs["tests"][kind]
    assert_close(result.weak_instruments()["F"], [row[0] for row in weak], 1e-7)
    test = result.endogeneity_test()
    assert_close([test.statistic, test.pvalue], hausman, 1e-6)
    if sargan[0] is None:
        with pytest.raises(ir.FitError, match="one instrument more"):
            result.overid_test()
    elif kind == "nonrobust":
        assert_close([result.overid_test().statistic, result.overid_test().pvalue], sargan, 1e-7)


@pytest.mark.parametrize("theirs", R["fixest"].values(), ids=R["fixest"])
def test_absorbed_effects_are_fixests(theirs):
    for kind in ("nonrobust", "HC1", "cluster"):
        result = fit(theirs, kind)
        assert_named(result.params, theirs["params"])
        assert_named(result.bse, theirs[kind], 1e-7)
    assert_named(result.first_stage["educ"].bse, theirs["first_stage"], 1e-7)
    assert_close(result.predict(CARD[:5]), theirs["fitted"], 1e-8)
