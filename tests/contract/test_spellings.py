"""Two spellings of one model give the same answers."""

import pytest

import inferreg as ir
from tests.contract.agreement import assert_agree, assert_same_answers
from tests.contract.case import COVARIANCES
from tests.contract.cross import AXES, WEIGHTS, draws
from tests.contract.members import names

NO_FOLLOW_UP = ["resid"]
BY_POSITION = names("""
    fittedvalues resid resid_pearson resid_deviance augment get_influence diagnose bootstrap
    cross_validate
""")


@draws(lambda case: "offset" in case.takes, offset=["offset", "exposure"])
def test_offset_as_a_keyword_or_a_term(draw):
    term = "offset(dose)" if draw.offset == "offset" else "offset(log(z))"
    other = draw.in_pandas.but(offset="no-offset")
    assert_same_answers(draw, draw.fit(), other, other.fit(extra=[term]))


@draws(
    lambda case: "freq_weights" in case.takes and "test_frequency_weights" not in case.exempt,
    weights=["freq_weights", "both-weights"],
    call=[call for call in AXES["call"] if call not in BY_POSITION] + ["resid"],
)
def test_frequency_weights_or_repeated_rows(draw):
    other = draw.in_pandas
    repeated = draw.data.loc[draw.data.index.repeat(draw.data.f)].reset_index(drop=True)
    members = [name for name in draw.members if name not in {*BY_POSITION, "n_dropped"}]
    # Large fits start from a sample of the rows, so these two stop at different points.
    rtol = 1e-6 if draw.rows == "many-rows" else None
    expected = other.fit(repeated, freq_weights=None)
    assert_same_answers(draw, draw.fit(), other, expected, members, rtol=rtol)


@draws(lambda case: "trials" in case.takes, weights=["trials"])
def test_trials_as_two_columns_or_as_weights(draw):
    other = draw.in_pandas
    trials = draw.data.events + draw.data.f
    data = draw.data.assign(share=draw.data.events / trials, trials=trials)
    expected = other.fit(data, draw.case.but("shares", response="share"), weights="trials")
    assert_same_answers(draw, draw.fit(), other, expected)


@draws(
    lambda case: "|" in case.terms,
    covariance=[name for name in COVARIANCES if name != "two-way"],
    call=NO_FOLLOW_UP,
)
def test_absorbed_effects_or_dummies(draw):
    """Two-way clusters are left out: their negative eigenvalues depend on which columns there are."""
    terms, factors = draw.case.terms.split("|")
    dummies = "".join(f" + C({name.strip()})" for name in factors.split("+"))
    result = draw.fit()
    other = draw.in_pandas
    expected = other.fit(case=draw.case.but("dummies", terms=terms + dummies))
    members = ["nobs", "df_resid", "llf", "aic", "rsquared", "predict", "t_test", "f_test", "resid"]
    if draw.covariance == "default" or draw.covariance.startswith("HC"):
        # With clusters, the dummies' covariance would leave out the error of nested effects.
        members.append("get_prediction")
    assert_same_answers(
        draw, result, other, expected, [m for m in members if m in draw.case.members]
    )
    assert_agree(result.bse, expected.bse[result.params.index], draw.case.rtol)


@draws(lambda case: "weights" in case.takes)
def test_columns_by_name_or_as_values(draw):
    """A pandas Series is matched by its index, and so may come in any order."""
    data = draw.held(draw.data)

    def values(name):
        if isinstance(name, list):
            return [values(each) for each in name]
        return data[name][::-1] if draw.source == "pandas" else data[name]

    options = {key: values(name) for key, name in WEIGHTS[draw.weights].items()}
    fit = {
        key: values(name) for key, name in COVARIANCES[draw.covariance].items() if key == "cluster"
    }
    result = draw.run(data, fit=fit, **options)
    members = [name for name in draw.members if name != "get_prediction"]
    assert_same_answers(draw, result, draw, draw.fit(), members)


@draws(lambda case: "weights" in case.takes)
def test_subset_or_fewer_rows(draw):
    data = draw.data.assign(chosen=draw.data.batch > 9)
    expected = draw.in_pandas.fit(data[data.chosen])
    assert_same_answers(draw, draw.fit(data, subset="chosen"), draw.in_pandas, expected)


@draws(call=NO_FOLLOW_UP)
def test_loaded_or_live(draw, tmp_path):
    live = draw.fit()
    live.save(tmp_path / "result")
    loaded = ir.load(tmp_path / "result")
    assert_same_answers(draw, loaded, draw, live, draw.members[:-1], "loaded")
    assert str(loaded) == str(live)
    with pytest.raises(ir.InferregError, match="loaded result"):
        draw.ask(loaded, draw.call)


@draws(
    lambda case: "t_test" in case.members,
    source=["pandas", "polars", "dask"],
    dtype=["plain"],
    rows=["complete"],
    covariance=[name for name in COVARIANCES if name != "default"],
    call=NO_FOLLOW_UP,
)
def test_covariance_in_the_fit_or_afterwards(draw):
    options = dict(COVARIANCES[draw.covariance])
    options |= options.pop("cov_kwds", {})
    later = draw.but(covariance="default").fit().get_robustcov_results(**options)
    assert_same_answers(draw, later, draw, draw.fit())
