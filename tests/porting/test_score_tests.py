"""Score tests, against R and against the larger model's own derivatives."""

import pandas as pd
import pytest

import inferreg as ir
from tests.contract.case import table
from tests.support import assert_close, reference

R = reference("score_tests")
DATA = pd.DataFrame(R["data"]).eval("rest = w - k")
EXTRA = DATA[["a", "b"]]
GAMMA = ir.families.Gamma(ir.families.links.Log())

FITS = {
    "poisson": lambda: ir.poisson("count ~ x", DATA, exposure="w").fit(),
    "logit": lambda: ir.logit("k + rest ~ x", DATA).fit(),
    "probit": lambda: ir.probit("k + rest ~ x", DATA).fit(information="expected"),
    "gamma": lambda: ir.glm("amount ~ x", DATA, family=GAMMA, weights="w").fit(),
    "absorbed": lambda: ir.poisson("count ~ x | g", DATA).fit(),
    "multinomial": lambda: ir.mnlogit("choice ~ x", DATA).fit(),
    "negative_binomial": lambda: ir.negativebinomial("count ~ x", DATA).fit(),
    "robust": lambda: ir.poisson("count ~ x", DATA).fit(cov_type="HC0"),
}


@pytest.mark.parametrize("name", FITS)
def test_against_r(name):
    test = FITS[name]().score_test(EXTRA)
    assert_close(test.statistic, R[name], 1e-6)
    assert tuple(test) == (test.statistic, test.pvalue)
    assert test.k_constraint == (4 if name == "multinomial" else 2)


def test_clusters_are_those_of_the_fit():
    test = ir.poisson("count ~ x", DATA).fit(cluster="g").score_test(EXTRA)
    assert_close(test.statistic, R["clustered"] / (8 / 7 * 119 / 118), 1e-6)


@pytest.mark.parametrize(
    ("make", "response", "options"),
    [
        (ir.probit, "binary", {}),
        (ir.glm, "positive", {"family": GAMMA}),
        (ir.mnlogit, "choice", {}),
        (ir.ordinal, "rating", {}),
        (ir.zeroinfl, "catch", {"inflation": "z", "family": "negbin"}),
        (ir.hurdle, "catch", {"inflation": "z", "family": "negbin"}),
    ],
)
def test_added_columns_give_the_larger_model_at_the_restricted_estimate(make, response, options):
    data = table()
    small, large = (
        make(f"{response} ~ {terms}", data, freq_weights="f", **options).fit()
        for terms in ("x", "x + k")
    )
    params = small.params.reindex(large.params.index, fill_value=0)
    size = params.size - small.params.size
    for observed in (None, True, False):
        expected = large.score_test(None, params, k_constraints=size, observed=observed)
        assert_close(tuple(small.score_test(data.k, observed=observed)), tuple(expected), 1e-6)


def test_units_order_and_redundant_columns_change_nothing():
    res = FITS["poisson"]()
    other = EXTRA.assign(a=DATA.a * 1e8, b=DATA.b + 1e6, twice=2 * DATA.a, own=DATA.x, one=1)
    assert_close(tuple(res.score_test(other[::-1])), tuple(res.score_test(EXTRA)), 1e-7)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cluster": "g"}])
def test_frequency_weights_and_missing_rows(options):
    data = DATA.assign(x=DATA.x.mask(DATA.index < 5))
    repeated = data.dropna().loc[lambda d: d.index.repeat(d.w)].reset_index()
    found = ir.poisson("count ~ x", data, freq_weights="w").fit(**options).score_test(EXTRA.values)
    expected = ir.poisson("count ~ x", repeated).fit(**options).score_test(repeated[["a", "b"]])
    assert_close(tuple(found), tuple(expected), 1e-7)


def test_refusals():
    res = FITS["poisson"]()
    with pytest.raises(ir.FitError, match="already spans"):
        res.score_test(DATA.x)
    with pytest.raises(ir.DataError, match="finite number on every row"):
        res.score_test(DATA.a.mask(DATA.index == 3))
    with pytest.raises(ir.InferregError, match="either exog_extra"):
        res.score_test()
    with pytest.raises(ir.FitError, match="ignore the HC0"):
        FITS["robust"]().score_test(params_constrained=[1, 0], k_constraints=1)
    with pytest.raises(ir.FitError, match="unpenalised maximum"):
        res.model.fit(method="firth").score_test(EXTRA)
    with pytest.raises(ir.FitError, match="no score test"):
        ir.clogit("binary ~ x | firm", table()).fit().score_test(table().z)
