"""The estimators keep scikit-learn's contract, and give the numbers of the models that they name."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import inferreg as ir
from inferreg.sklearn import FormulaClassifier, FormulaRegressor

rng = np.random.default_rng(0)
N = 240
X = pd.DataFrame({"x": rng.normal(size=N), "z": rng.uniform(1, 3, N)})
X["g"], X["site"] = rng.choice(list("abc"), N), np.arange(N) % 12
X["w"] = X.z + rng.normal(size=N)
ETA = 0.6 * X.x + 0.5 * (X.g == "b") + 0.7 * np.sin(X.site)
Y = (ETA + rng.normal(size=N)).rename("outcome")
COUNTS = pd.Series(rng.poisson(np.exp(1 + ETA) * rng.gamma(3, 1 / 3, N)) * (rng.random(N) < 0.7))
EVENT = Y > 0.2
GRADE = pd.cut(Y, [-np.inf, -0.4, 0.7, np.inf], labels=["low", "mid", "high"])
REPEATS = rng.integers(0, 4, N)


def squashed(x):
    return np.tanh(x)


def is_separation(error):
    return error is not None and (
        (isinstance(error, ir.FitError) and "omplete separation" in str(error))
        or is_separation(error.__cause__)
    )


WORDING = {
    "check_fit2d_1sample": "One row is refused, but not in scikit-learn's words.",
    "check_classifiers_one_label_sample_weights": "So is one class, as a constant response.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "least"),
    [
        (FormulaRegressor(), 45),
        (FormulaRegressor(model="ridge", lam=1.0), 45),
        (FormulaClassifier(model="ridge", lam=1.0), 50),
        (FormulaClassifier(), 35),
    ],
    ids=str,
)
def test_estimator_checks(estimator, least):
    """Many checks use classes that a line separates, where a logit without a penalty has no fit."""
    checks = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    for check in checks:
        error = check["exception"]
        if check["status"] == "failed" and check["check_name"] in WORDING:
            assert isinstance(error.__cause__, ir.InferregError)
        elif check["status"] == "failed":
            assert estimator.model == "logit" and is_separation(error), check
    assert sum(check["status"] == "passed" for check in checks) >= least
    estimator_checks.check_dataframe_column_names_consistency("estimator", estimator)


def test_the_package_does_not_import_it():
    program = "import sys; from inferreg import *; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


PLAIN = "~ x + g"
BINOMIAL = {"family": ir.families.Binomial()}
REGRESSORS = [
    *((name, PLAIN, Y, {}, {}) for name in ("ols", "wls", "rlm")),
    *((name, PLAIN, Y, {}, {"lam": 5.0}) for name in ("ridge", "lasso")),
    *((name, PLAIN, COUNTS, {}, {}) for name in ("poisson", "negativebinomial", "hurdle")),
    *((name, PLAIN, EVENT * 1.0, {}, {}) for name in ("logit", "probit")),
    ("ols", "~ x | site", Y, {}, {"cluster": "site"}),
    ("elastic_net", PLAIN, Y, {"l1_ratio": 0.3}, {}),
    ("iv", "~ x | w ~ z", Y, {}, {}),
    ("glm", PLAIN, COUNTS, {"family": ir.families.Poisson(), "exposure": "z"}, {}),
    ("zeroinfl", PLAIN, COUNTS, {"inflation": "z"}, {}),
    ("quantreg", PLAIN, Y, {}, {"q": 0.79}),
    ("nls", "~ a + b * exp(x / 2)", Y, {"start": {"a": 0, "b": 1}}, {}),
    ("gam", "~ s(x) + g", Y, {}, {}),
    ("mixedlm", "~ x + (1 | site)", Y, {}, {}),
    ("mixedglm", "~ x + (1 | site)", COUNTS, {"family": ir.families.Poisson()}, {}),
    ("gee", PLAIN, Y, {"groups": "site"}, {}),
]
CLASSIFIERS = [
    *((name, PLAIN, EVENT, {}, {}) for name in ("logit", "probit")),
    *((name, PLAIN, EVENT, BINOMIAL, {"lam": 5.0}) for name in ("ridge", "lasso", "elastic_net")),
    *((name, PLAIN, GRADE, {}, {}) for name in ("mnlogit", "ordinal")),
    ("glm", PLAIN, EVENT, BINOMIAL, {}),
    ("gam", "~ s(x) + g", EVENT, BINOMIAL, {}),
    ("mixedglm", "~ x + (1 | site)", EVENT, BINOMIAL, {}),
    ("gee", PLAIN, EVENT, {"groups": "site", **BINOMIAL}, {}),
]


def by_model(cases):
    names = "model, formula, y, arguments, options"
    return pytest.mark.parametrize(names, cases, ids=[case[0] for case in cases])


def direct(model, formula, y, arguments, options):
    return getattr(ir, model)(f"y {formula}", data=X.assign(y=y), **arguments).fit(**options)


@by_model(REGRESSORS)
def test_a_regressor_is_the_model_that_it_names(model, formula, y, arguments, options):
    estimator = clone(FormulaRegressor(formula, model, options=arguments | options)).fit(X, y)
    expected = direct(model, formula, y, arguments, options)
    assert_allclose(estimator.result_.params, expected.params)
    assert_allclose(pickle.loads(pickle.dumps(estimator)).predict(X), expected.predict(X))


@by_model(CLASSIFIERS)
def test_a_classifier_is_the_model_that_it_names(model, formula, y, arguments, options):
    given = {key: value for key, value in (arguments | options).items() if key != "family"}
    estimator = clone(FormulaClassifier(formula, model, options=given)).fit(X, y)
    expected = direct(model, formula, y, arguments, options).predict(X)
    found = pickle.loads(pickle.dumps(estimator)).predict_proba(X)
    if expected.ndim == 1:
        assert_allclose(found, np.column_stack([1 - expected, expected]))
    else:
        assert estimator.classes_.tolist() == ["high", "low", "mid"]
        assert_allclose(found, expected[estimator.classes_], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")
@pytest.mark.parametrize(
    ("kind", "case"),
    [(FormulaRegressor, case) for case in REGRESSORS]
    + [(FormulaClassifier, c) for c in CLASSIFIERS],
    ids=lambda value: value[0] if isinstance(value, tuple) else value.__name__,
)
def test_whole_weights_repeat_rows_and_others_are_taken(kind, case):
    model, formula, y, arguments, options = case
    options = options | ({"lam": 5.0} if model == "elastic_net" else {})
    estimator, rows = kind(formula, model, options=arguments | options), X.index.repeat(REPEATS)
    weighted = clone(estimator).fit(X, y, sample_weight=REPEATS)
    repeated = clone(estimator).fit(X.loc[rows], y[rows])
    method = "predict" if kind is FormulaRegressor else "predict_proba"
    ours, theirs = (getattr(each, method)(X) for each in (weighted, repeated))
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)
    assert weighted.result_.nobs == len(rows)
    if hasattr(weighted.result_, "bse"):
        assert_allclose(weighted.result_.bse, repeated.result_.bse, rtol=1e-4)
    if (kind, model) == (FormulaClassifier, "mixedglm"):
        with pytest.raises(ir.DataError, match="count trials"):
            estimator.fit(X, y, sample_weight=X.z)
    else:
        assert np.isfinite(getattr(estimator.fit(X, y, sample_weight=X.z), method)(X)).all()


def test_fractional_weights_give_scikit_learns_fit_and_robust_errors():
    numbers = X[["x", "w"]]
    ours = FormulaRegressor().fit(numbers, Y, X.z)
    assert_allclose(ours.predict(numbers), LinearRegression().fit(numbers, Y, X.z).predict(numbers))
    surveyed = ir.ols("y ~ x + w", X.assign(y=Y), sampling_weights="z").fit()
    assert_allclose(ours.result_.bse, surveyed.bse)

    penalised = {"model": "ridge", "lam": 30.0, "options": {"standardize": False}}
    assert_allclose(
        FormulaRegressor(**penalised).fit(numbers, Y, X.z).predict(numbers),
        Ridge(30.0).fit(numbers, Y, X.z).predict(numbers),
    )
    assert_allclose(
        FormulaClassifier(**penalised).fit(numbers, EVENT, X.z).predict_proba(numbers),
        LogisticRegression(C=1 / 30, tol=1e-10).fit(numbers, EVENT, X.z).predict_proba(numbers),
        rtol=1e-5,
    )


def test_whole_weights_need_not_be_frequencies():
    fits = [
        FormulaRegressor(PLAIN, weight_type="sampling").fit(X, Y, size * REPEATS).result_
        for size in (1, 1000)
    ]
    assert fits[1].nobs == np.count_nonzero(REPEATS)
    assert_allclose(fits[0].bse, fits[1].bse)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_cross_validation_agrees_with_an_encoding_pipeline(frame):
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["g"]), ("passthrough", ["x"]))
    theirs = cross_val_score(make_pipeline(columns, LinearRegression()), X, Y)
    assert_allclose(cross_val_score(FormulaRegressor(PLAIN), frame(X), Y), theirs)

    logit = make_pipeline(columns, LogisticRegression(C=1e12, tol=1e-10, max_iter=1000))
    for y in (EVENT, GRADE.astype(str), EVENT.map({True: "a", False: "b"}), GRADE.cat.codes * 5):
        labels = y if frame is pd.DataFrame else pl.from_pandas(y)
        ours, theirs = FormulaClassifier(PLAIN).fit(frame(X), labels), clone(logit).fit(X, y)
        assert ours.classes_.tolist() == theirs.classes_.tolist()
        assert_allclose(ours.predict_proba(frame(X)), theirs.predict_proba(X), atol=1e-5)
        assert_array_equal(ours.predict(frame(X)), theirs.predict(X))
        assert_allclose(
            cross_val_score(ours, frame(X), labels, scoring="neg_log_loss"),
            cross_val_score(logit, X, y, scoring="neg_log_loss"),
            rtol=1e-5,
        )


def test_a_search_in_other_processes_covers_formula_model_and_penalty():
    grid = [
        {"formula": ["~ z", "~ bent(x) + g"], "model": ["ols", "rlm"]},
        {"formula": ["~ x + g"], "model": ["ridge"], "lam": [1.0, 1e4]},
    ]
    estimator = FormulaRegressor(namespace={"bent": lambda x: np.tanh(x)})
    search = GridSearchCV(estimator, grid, cv=3, n_jobs=2, error_score="raise").fit(X, Y)
    scores = [
        cross_val_score(clone(estimator).set_params(**each), X, Y, cv=3).mean()
        for each in search.cv_results_["params"]
    ]
    assert_allclose(search.cv_results_["mean_test_score"], scores)
    assert len(set(scores)) == 6
    assert search.best_estimator_.result_.nobs == N


def test_a_pipeline_may_hand_on_an_array():
    pipeline = make_pipeline(StandardScaler(), FormulaRegressor("x0 * x1")).fit(X[["x", "z"]], Y)
    assert_allclose(pipeline.predict(X[["x", "z"]]), direct("ols", "~ x * z", Y, {}, {}).predict())


def test_the_callers_functions_and_constants_follow_the_estimator():
    cut, x = 1.7, np.zeros(100_000)
    estimator = FormulaRegressor("~ squashed(x) + I(z > cut) + I(w * math.pi)")
    assert len(pickle.dumps(estimator)) < x.size
    found = cross_val_predict(pickle.loads(pickle.dumps(estimator)), X, Y)
    made = pd.DataFrame({"a": squashed(X.x), "b": X.z > cut, "c": X.w * math.pi})
    assert_allclose(found, cross_val_predict(LinearRegression(), made, Y))


def test_scikit_learns_own_variables_are_not_in_scope():
    with pytest.raises(ir.FormulaError, match="no column 'verbose'"):
        cross_val_score(FormulaRegressor("~ I(x + verbose)"), X, Y, error_score="raise")


def test_the_response_and_weights_are_matched_by_position():
    expected = FormulaRegressor(PLAIN).fit(X, Y.to_numpy(), REPEATS).predict(X)
    backwards = X.index[::-1]
    y, weights = Y.set_axis(backwards), pd.Series(REPEATS, backwards)
    assert_allclose(FormulaRegressor(PLAIN).fit(X, y, weights).predict(X), expected)
    ordinal = FormulaClassifier(PLAIN, "ordinal")
    assert_allclose(
        clone(ordinal).fit(X, GRADE.set_axis(backwards)).predict_proba(X),
        ordinal.fit(X, GRADE).predict_proba(X),
    )


def test_ordered_labels_survive_being_ranked_alphabetically():
    from sklearn.model_selection import KFold, cross_val_predict

    rng, levels = np.random.default_rng(0), ["low", "mid", "high"]
    table = pd.DataFrame({"x": rng.normal(size=300)})
    y = pd.cut(2 * table.x + rng.logistic(size=300), [-np.inf, -1, 1, np.inf], labels=levels)
    expected = pd.concat(
        ir.ordinal("y ~ x", table.assign(y=y).iloc[train]).fit().predict(table.iloc[test])
        for train, test in KFold(3).split(table)
    )
    estimator, options = FormulaClassifier("~ x", "ordinal"), {"method": "predict_proba"}
    with pytest.warns(ir.InferregWarning, match="levels="):
        cross_val_predict(estimator, table, y, cv=KFold(3), **options)
    estimator.set_params(levels=levels)
    for labels in (y, y.astype(str)):
        found = cross_val_predict(estimator, table, labels, cv=KFold(3), **options)
        assert_allclose(found, expected[sorted(levels)])
        assert list(estimator.fit(table, labels).result_.classes) == levels
    with pytest.raises(ir.DataError, match="just the classes"):
        cross_val_predict(estimator.set_params(levels=["none", *levels]), table, y, **options)


@pytest.mark.parametrize("name", ["y", "net income", None])
def test_a_column_may_have_the_responses_name(name):
    table = X[["x", "z"]].set_axis([name or "y", "y_"], axis="columns")
    before = table.copy()
    found = FormulaRegressor().fit(table, Y.rename(name)).predict(table)
    assert_allclose(found, LinearRegression().fit(table, Y).predict(table))
    pd.testing.assert_frame_equal(table, before)


def test_the_response_cannot_leak_into_the_formula():
    with pytest.raises(ir.FormulaError, match="no column 'outcome'"):
        FormulaRegressor("~ x + abs(outcome)").fit(X, Y)


def test_missing_values_are_dropped_from_a_fit_and_have_no_prediction():
    gappy = X[["x", "z"]].assign(x=X.x.where(X.index >= 3))
    for estimator, y in (
        (FormulaRegressor(), Y.where(Y.index != 9)),
        (FormulaClassifier(), GRADE.where(Y.index != 9)),
        (FormulaClassifier(), EVENT.astype("boolean").where(Y.index != 9)),
    ):
        assert estimator.fit(gappy, y).result_.n_dropped == 4
        with pytest.warns(ir.InferregWarning, match="no prediction for 3 rows"):
            assert_array_equal(pd.isna(estimator.predict(gappy)), gappy.x.isna())
    imputing = make_pipeline(SimpleImputer().set_output(transform="pandas"), FormulaRegressor("x"))
    assert np.isfinite(cross_val_score(imputing, gappy, Y)).all()


def test_a_class_with_no_weight_has_no_probability():
    estimator = FormulaClassifier(PLAIN).fit(X, GRADE, GRADE != "low")
    kept = FormulaClassifier(PLAIN).fit(X[GRADE != "low"], GRADE[GRADE != "low"])
    expected = np.insert(kept.predict_proba(X), 1, 0, axis=1)
    assert_allclose(estimator.predict_proba(X), expected, rtol=1e-6)


@pytest.mark.parametrize("formula", ["~ x * g + C(site)", "~ x + C(g, Sum) | site"])
def test_unseen_levels_are_averaged_over_the_rows_fitted(formula):
    new = X.head(4).assign(g=["a", "new", "new", "b"], site=[1, 1, 99, 99]).set_axis([5, 5, 1, 0])
    unknown = [[], ["g"], ["g", "site"], ["site"]]
    estimator = FormulaRegressor(formula).fit(X, Y, REPEATS)
    expected = [
        np.average(estimator.predict(X.assign(**row.drop(names))), weights=REPEATS)
        for (_, row), names in zip(new.iterrows(), unknown, strict=True)
    ]
    with pytest.warns(ir.InferregWarning, match="did not see the level .* in 3 rows"):
        assert_allclose(estimator.predict(new), expected)
    with pytest.raises(ir.DataError, match="did not see"):
        estimator.set_params(unseen="raise").predict(new)


def test_an_absorbed_cell_may_be_new_though_its_levels_are_not():
    absent = (X.g == "a") & (X.site == 0)
    estimator = FormulaRegressor("~ x | g:site").fit(X[~absent], Y[~absent])
    with pytest.warns(ir.InferregWarning, match=f"in {absent.sum()} rows"):
        found = estimator.predict(X)
    slope, level = estimator.result_.params["x"], Y[~absent].mean()
    assert_allclose(found[absent], level + slope * (X.x[absent] - X.x[~absent].mean()))
    assert_allclose(found[~absent], estimator.result_.fittedvalues)


def test_a_level_may_be_in_one_fold_alone():
    rare = X.assign(g=np.where(X.index < 20, "rare", X.g))
    with pytest.warns(ir.InferregWarning, match="did not see"):
        found = cross_val_predict(
            FormulaClassifier(PLAIN), rare, GRADE, cv=KFold(3), method="predict_proba"
        )
    assert_allclose(found.sum(axis=1), 1)


def test_very_many_levels_are_sampled():
    table = pd.DataFrame({"firm": np.arange(3000) // 3, "x": np.cos(np.arange(3000))})
    y = table.firm / 1000 + table.x + np.sin(np.arange(3000) * 7.0) / 10
    estimator = FormulaRegressor("~ x | firm").fit(table, y)
    with pytest.warns(ir.InferregWarning, match="did not see"):
        found = estimator.predict(pd.DataFrame({"firm": [-1], "x": [0.0]}))
    assert_allclose(found, estimator.predict(table.assign(x=0.0)).mean(), atol=0.01)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (FormulaRegressor("outcome ~ x"), Y, "must start with ~"),
        (FormulaRegressor("~ x", "mnlogit"), Y, "model must be one of"),
        (FormulaRegressor("~ x", lam=1), Y, "Neither ols nor its fit takes lam"),
        (FormulaRegressor("~ x", unseen="zero"), Y, "unseen must be one of"),
        (FormulaRegressor("~ x", "quantreg", options={"q": [0.1, 0.9]}), Y, "one quantile"),
        (FormulaRegressor("~ x", "logit"), GRADE, "numbers"),
        (FormulaClassifier("~ x", "probit"), GRADE, "3 classes"),
        (FormulaClassifier("~ x", "ordinal"), GRADE.astype(str), "order"),
        (FormulaClassifier("~ x", "glm", family=ir.families.Poisson()), EVENT, "Binomial"),
        (FormulaClassifier("~ x"), Y, "continuous"),
    ],
)
def test_refusals(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)
