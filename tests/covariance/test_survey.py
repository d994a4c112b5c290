from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close, reference, table

R = reference("surveys")
API, CHOLESTEROL = "api00 ~ ell + meals", "HI_CHOL ~ C(race) + RIAGENDR"
STRATIFIED, CLUSTERED = {"strata": "stype", "fpc": "fpc"}, {"cluster": "dnum", "fpc": "fpc"}
STAGED = {"cluster": ["dnum", "snum"], "fpc": ["fpc1", "fpc2"]}
NHANES = {"cluster": "SDMVPSU", "strata": "SDMVSTRA"}
OLD = "agecat == '(59,Inf]' and (SDMVSTRA > 77 or SDMVPSU == 1)"

DESIGNS = {
    "weights": (ir.ols, API, "apistrat", None, {}),
    "stratified": (ir.ols, API, "apistrat", None, STRATIFIED),
    "stratified_domain": (ir.ols, API, "apistrat", "meals > 40", STRATIFIED),
    "counts": (ir.poisson, "enroll ~ ell + meals", "apistrat", None, STRATIFIED),
    "clustered": (ir.ols, API, "apiclus1", None, CLUSTERED),
    "clustered_domain": (ir.ols, API, "apiclus1", "stype == 'H'", CLUSTERED),
    "staged": (ir.ols, API, "apiclus2", None, STAGED),
    "staged_domain": (ir.ols, API, "apiclus2", "stype == 'E'", STAGED),
    "nested": (ir.ols, API, "apiclus2", None, {"cluster": ["dnum", "snum"]}),
    "nhanes": (ir.logit, CHOLESTEROL, "nhanes", None, NHANES),
    "nhanes_probit": (ir.probit, CHOLESTEROL, "nhanes", None, NHANES | {"information": "expected"}),
    "nhanes_domain": (ir.logit, CHOLESTEROL, "nhanes", OLD, NHANES),
}


@cache
def load(name):
    data = pd.read_csv(Path(__file__).parents[1] / "reference" / f"{name}.csv.gz")
    return data.rename(columns={"WTMEC2YR": "pw"})


def assert_as_in_r(result, expected):
    assert_close(result.params, expected["params"], 1e-7)
    assert_close(result.bse, expected["bse"], 1e-7)
    assert [result.df_resid_inference] == expected["df"]
    assert_close(result.pvalues, expected["pvalues"], 1e-5)
    tested = [name for name in result.names if name not in ("Intercept", "RIAGENDR")]
    test = result.f_test([f"{name} = 0" for name in tested])
    assert_close([test.statistic, test.pvalue], [*expected["F"], *expected["F_pvalue"]], 1e-5)


@pytest.mark.parametrize(
    ("name", "lazy"),
    [(name, False) for name in DESIGNS]
    + [(name, True) for name in ("weights", "stratified_domain", "staged_domain", "nhanes")],
)
def test_against_r(name, lazy):
    make, formula, data, domain, options = DESIGNS[name]
    data = load(data).assign(domain=load(data).eval(domain or "pw > 0"))
    data = dd.from_pandas(data, npartitions=3) if lazy else data
    model = make(formula, data, sampling_weights="pw", subset=domain and "domain")
    assert_as_in_r(model.fit(**options), R[name])


def test_a_stratum_with_one_cluster():
    data = load("nhanes").query("SDMVSTRA != 75 or SDMVPSU == 1")
    model = ir.logit(CHOLESTEROL, data, sampling_weights="pw")
    with pytest.raises(ir.FitError, match="Only one unit"):
        model.fit(**NHANES)
    for rule in ("adjust", "certainty"):
        assert_as_in_r(model.fit(**NHANES, cov_kwds={"lonely_psu": rule}), R[rule])


def test_a_domain_from_arrays_and_shares():
    data = load("apistrat")
    shares = data.groupby("stype").fpc.transform("size") / data.fpc
    model = ir.ols(API, data, sampling_weights=data.pw.to_numpy(), subset=data.meals > 40)
    assert_as_in_r(model.fit(strata=data.stype.to_numpy(), fpc=shares), R["stratified_domain"])


MODELS = [
    (ir.ols, "y ~ x + z"),
    (ir.ols, "y ~ x + z | g"),
    (ir.logit, "binary ~ x + z"),
    (ir.poisson, "events ~ x + z"),
    (ir.mnlogit, "choice ~ x"),
    (ir.ordinal, "k ~ x"),
    (ir.negativebinomial, "I(events * f) ~ x"),
    (ir.poisson, "events ~ x | g"),
    (ir.quantreg, "y ~ x + z"),
    (ir.rlm, "y ~ x + z"),
    (ir.gam, "y ~ s(x) + z"),
]


@pytest.mark.parametrize(("make", "formula"), MODELS)
def test_the_scale_never_matters(make, formula, tmp_path):
    data = table(300)
    first, second = (
        make(formula, data, sampling_weights=data.w * scale).fit(strata="g")
        for scale in (1e-6, 1e7)
    )
    assert first.cov_type == "survey"
    assert_close(first.bse, second.bse, 1e-6)
    assert str(first) == str(second)
    assert str(first.diagnose()) == str(second.diagnose())
    assert not {"llf", "aic", "bic", "llr", "llnull"} & {*first.glance()}
    first.save(tmp_path / "fit")
    assert str(ir.load(tmp_path / "fit")) == str(first)


@pytest.mark.parametrize(("make", "formula"), MODELS[:-2])
def test_estimates_are_those_of_the_population(make, formula):
    data = table(301)
    sample = make(formula, data, sampling_weights="f").fit()
    population = make(formula, data.loc[data.index.repeat(data.f)]).fit()
    assert_close(sample.params, population.params, 1e-6)


def test_averages_are_over_the_population():
    data = table(300)
    sample = ir.poisson("events ~ x", data, sampling_weights="f").fit()
    population = ir.poisson("events ~ x", data, freq_weights="f").fit()
    assert_close(sample.get_margeff().margeff, population.get_margeff().margeff)


def test_what_trusts_the_likelihood_is_refused():
    data = table(300)
    for make, response in ((ir.ols, "y"), (ir.logit, "binary")):
        model = make(f"{response} ~ x + z", data, sampling_weights="w")
        result, smaller = model.fit(), make(f"{response} ~ x", data, sampling_weights="w").fit()
        with pytest.raises(ir.InferregError, match="sampling weights"):
            model.fit(cov_type="nonrobust")
        with pytest.raises(ir.InferregError, match="sampling weights"):
            result.compare_lr_test(smaller)
        with pytest.raises(ir.InferregError, match="sampling weights"):
            _ = result.aic
        with pytest.raises(ir.FitError, match="strata"):
            model.fit(strata="g").bootstrap()


def test_bad_corrections():
    data = load("apistrat")
    model = ir.ols(API, data, sampling_weights="pw")
    with pytest.raises(ir.DataError, match="varies"):
        model.fit(fpc="fpc")
    with pytest.raises(ir.DataError, match="below"):
        model.fit(strata="stype", fpc=20)
    with pytest.raises(ir.DataError, match="sampling_weights"):
        ir.ols(API, data).fit(**STRATIFIED)


@pytest.mark.parametrize("make", [ir.logit, ir.mnlogit, ir.ordinal])
def test_fractions_do_not_count_trials(make):
    data = load("nhanes")
    result = make(CHOLESTEROL, data, weights="pw").fit()
    assert_close(result.bse, make(CHOLESTEROL, data, sampling_weights="pw").fit().bse, 1e-3)
    assert "cannot count trials" in str(result)
    assert not hasattr(result, "aic")
    with pytest.raises(ir.InferregError, match="sampling weights"):
        make(CHOLESTEROL, data, weights="pw").fit(cov_type="nonrobust")
    assert (
        make(CHOLESTEROL, data, weights=np.arange(len(data)) % 3 + 1).fit().cov_type == "nonrobust"
    )


def test_rounded_survey_weights_get_a_warning():
    data = load("nhanes")
    with pytest.warns(ir.InferregWarning, match="sampling_weights"):
        ir.logit(CHOLESTEROL, data, weights=data.pw.round()).fit()


@pytest.mark.parametrize("model", [ir.poisson, ir.hurdle])
def test_survey_weights_on_counts(model):
    data, formula = load("nhanes"), "I(race - 1) ~ RIAGENDR"
    right = model(formula, data, sampling_weights="pw").fit()
    assert_close(model(formula, data, weights="pw").fit().bse, right.bse, 1e-3)
    with pytest.warns(ir.InferregWarning, match="sampling_weights"):
        model(formula, data, weights=data.pw.round()).fit()


def test_a_quantile_has_at_most_the_designs_degrees_of_freedom():
    result = ir.quantreg("y ~ x", table(300), sampling_weights="w").fit()
    assert "at most t(298)" in result.cov_kwds["description"]
    assert result.t_test("x = 0").df_denom < 298
