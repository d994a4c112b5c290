"""`fit_by`: the groups, what becomes of those that fail, and least squares in batches."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import inferreg as ir
from tests.support import assert_close, table


@pytest.fixture
def data():
    frame = table(900, seed=3)
    frame.index = np.random.default_rng(0).permutation(900) + 1_000
    return frame


def assert_own_fits(grouped, data, fit, by="firm", rtol=1e-9):
    """Each group has the numbers of `fit` on its rows, or the error."""
    for key, rows in data.groupby(by):
        if key in grouped.failed:
            with pytest.raises(ir.InferregError) as error:
                fit(rows)
            assert grouped.failed[key] == str(error.value)
            assert grouped.params.loc[key].isna().all()
            continue
        own = fit(rows)
        for member in ("params", "bse", "tvalues", "pvalues"):
            if hasattr(own, member):
                found = getattr(grouped, member).loc[key]
                assert_close(found[list(own.names)], getattr(own, member), rtol, 1e-13)
                assert found.drop(list(own.names)).isna().all()
        assert grouped.nobs[key] == own.nobs
        assert str(grouped[key]) == str(own)


def n_batched(grouped):
    return 0 if grouped._batch is None else len(grouped._batch.groups)


@pytest.mark.parametrize("kind", [None, "HC0", "HC1", "hc2", "HC3"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"freq_weights": "f", "weights": "w", "offset": "z"}]
)
@pytest.mark.parametrize("terms", ["x + log(z) + g", "0 + x + z", "0 + g + x:flag", "1"])
def test_least_squares_in_batches(data, terms, options, kind):
    data.loc[data.index[::40], "x"] = np.nan
    data.loc[data.index[::70], "w"] = 0

    def model(rows):
        return ir.ols(f"y ~ {terms}", rows, **options)

    grouped = model(data).fit_by("firm", cov_type=kind)
    assert n_batched(grouped) == 15
    assert_own_fits(grouped, data, lambda rows: model(rows).fit(cov_type=kind))


@pytest.mark.parametrize("seed", range(4))
def test_batches_keep_their_digits(seed):
    """Groups differ in size, scale and origin, and some are nearly or wholly collinear."""
    rng = np.random.default_rng(seed)
    firm = rng.permutation(np.repeat(np.arange(60), rng.integers(2, 60, 60)))
    n, scale = len(firm), 10.0 ** rng.integers(-6, 9, 60)[firm]
    x = (rng.normal(size=n) + rng.choice([0, 1e3, 1e7], 60)[firm]) * scale
    z = x + rng.normal(size=n) * scale * rng.choice([1, 1e-2, 1e-3, 1e-6, 0], 60)[firm]
    y = x / scale + rng.normal(size=n) * rng.choice([1, 1, 1e-3, 1e-7], 60)[firm]
    data = pd.DataFrame({"firm": firm, "x": x, "z": z, "y": y})
    with ir.errors.silenced():
        grouped = ir.ols("y ~ x + z", data).fit_by("firm", use_t=False)
        assert 10 < n_batched(grouped) < 60
        for key in grouped:
            own = ir.ols("y ~ x + z", data[firm == key]).fit(use_t=False)
            assert_close(grouped.bse.loc[key], own.bse, 1e-9)
            miss = (grouped.params.loc[key] - own.params).abs()
            assert not (miss > 1e-9 * np.fmax(own.params.abs(), own.bse)).any()


def test_groups_that_fail_are_reported_and_the_others_go_on(data):
    data.loc[data.firm == 1, "y"] = 2.5
    data.loc[data.firm == 2, "x"] = np.nan
    data = data.drop(data.index[data.firm == 3][2:])
    totals = data[data.firm == 4].select_dtypes("number").sum().to_frame(0).T.assign(firm=4)
    data = pd.concat([data, totals]).astype({"firm": int})
    grouped = ir.ols("y ~ x + z", data).fit_by("firm")
    assert list(grouped.failed) == [1, 2, 3, 4]
    assert "totals" in grouped.failed[4]
    assert_own_fits(grouped, data, lambda rows: ir.ols("y ~ x + z", rows).fit())
    assert len(grouped) == 11 and 1 not in grouped and 0 in grouped
    assert grouped.nobs[1] == 0 and 1 not in set(grouped.tidy().firm)
    assert grouped.glance().rsquared.isna().tolist() == [0 < firm < 5 for firm in range(15)]
    assert "4 groups could not be fitted" in " ".join(grouped.summary().notes)
    with pytest.raises(ir.FitError, match="constant"):
        grouped[1]
    with pytest.raises(KeyError, match="no group 99"):
        grouped[99]


def test_a_separated_group_fails_alone(data):
    data["binary"] = data.binary.where(data.firm != 5, data.x > 0).astype(int)
    grouped = ir.logit("binary ~ x", data).fit_by("firm")
    assert list(grouped.failed) == [5]
    assert_own_fits(grouped, data, lambda rows: ir.logit("binary ~ x", rows).fit())
    ratios = grouped.tidy(exponentiate=True).query("term == 'x'")
    assert_close(ratios.estimate, np.exp(grouped.params.x.dropna()))


def test_bad_options_and_groups_are_errors(data):
    model = ir.ols("y ~ x", data)
    with pytest.raises(ir.InferregError, match=r"No group can be fitted.*cov_type must be"):
        model.fit_by("firm", cov_type="HC9")
    with pytest.raises(TypeError, match="covtype"):
        model.fit_by("firm", covtype="HC1")
    with pytest.raises(ir.InferregError, match="Did you mean firm"):
        model.fit_by("frim")
    with pytest.raises(ir.DataError, match="missing on 900 rows"):
        model.fit_by(np.full(900, np.nan))
    with pytest.raises(ir.InferregError, match="ratio"):
        model.fit_by("firm").tidy(exponentiate=True)


@pytest.mark.parametrize(
    "terms", ["center(x)", "I(x - x.mean())", "bs(x, df=4)", "x.shift(1)", "np.cumsum(x)", "x | g"]
)
def test_a_formula_sees_only_the_group(data, terms):
    grouped = ir.ols(f"y ~ {terms}", data).fit_by("firm")
    assert_own_fits(grouped, data, lambda rows: ir.ols(f"y ~ {terms}", rows).fit())


def test_a_subset_is_taken_after_lags_within_the_group(data):
    def model(rows):
        return ir.ols("y ~ x.shift(1)", rows, subset=(rows.z > 1.5) & (rows.firm != 2))

    grouped = model(data).fit_by("firm")
    assert 2 not in grouped.groups
    assert_own_fits(grouped, data[data.firm != 2], lambda rows: model(rows).fit())


@pytest.mark.parametrize("make", [ir.ols, ir.rlm])
def test_the_lags_of_a_panel_reach_outside_the_group(data, make):
    data = data.assign(firm=np.arange(900) // 6, year=np.arange(900) % 6 + 2_000)
    grouped = make("y ~ lag(x)", data, panel=("firm", "year")).fit_by("year")
    assert list(grouped.failed) == [2_000]
    data["before"] = data.groupby("firm").x.shift()
    for year in grouped:
        own = make("y ~ before", data[data.year == year]).fit()
        assert_close(grouped.params.loc[year], own.params)
        assert_close(grouped[year].bse, own.bse)


@pytest.mark.parametrize("by", ["year", "firm"])
def test_nested_and_transformed_lags_across_gaps(data, by):
    data = data.assign(firm=np.arange(900) // 30, year=np.arange(900) % 30)
    wide = data.set_index(["firm", "year"]).drop([(0, 7), (3, 1), (9, 28)])
    wide.loc[(2, 5), "x"] = np.nan
    data = wide.reset_index().sample(frac=1, random_state=0).set_axis(np.arange(897) // 2)

    def back(name, k):
        return wide[name].reindex(pd.MultiIndex.from_arrays([data.firm, data.year - k])).to_numpy()

    known = data.assign(
        a=back("x", 2) - back("x", 3),
        b=np.where(pd.isna(back("g", -1)), np.nan, back("g", -1) == data.g),
        c=np.where(np.isnan(back("x", 1)), np.nan, back("x", 1) > 0),
        d=back("z", 1),
    )
    formula = "y ~ lag(diff(x), 2) + I(1.0 * (lead(g) == g)) + lag(x > 0) + lag(center(z))"
    grouped = ir.ols(formula, data, panel=("firm", "year")).fit_by(by)
    assert len(grouped) >= 26
    for key, found in grouped.items():
        own = ir.ols("y ~ a + b + c + d", known[known[by] == key]).fit()
        assert found.nobs == own.nobs
        assert_close(found.tvalues[1:], own.tvalues[1:])


def test_the_whole_table_is_read_once_for_all_groups(data, monkeypatch):
    from inferreg.data import sampling
    from inferreg.formula.panel import Panel

    calls = []
    for owner, name in (Panel, "earlier"), (sampling, "take_census"):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, real=real: calls.append(real) or real(*a))
    data = data.assign(firm=np.arange(900) // 30, year=np.arange(900) % 30)
    model = ir.ols("y ~ lag(x)", data, sampling_weights=data.w, panel=("firm", "year"))
    grouped = model.fit_by("year", cluster=data.firm.tolist(), strata=data.firm.to_numpy() // 10)
    assert len(grouped) == 29 and len(calls) <= 3


def test_a_glance_has_a_row_for_each_quantile(data):
    data = data.assign(g=["lone", *data.g[1:]])
    grouped = ir.quantreg("y ~ x", data).fit_by("g", q=[0.25, 0.5])
    glance = grouped.glance()
    assert glance.loc["lone"].isna().all()
    for key, result in grouped.items():
        found = glance.loc[key].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, result.glance(), check_dtype=False)


def test_a_mixed_models_groups_are_matched_by_position(data):
    data = data.set_axis(data.index - 1_000)
    grouped = ir.mixedlm("y ~ x", data, groups=data.firm.to_numpy()).fit_by("g")
    for key, rows in data.groupby("g"):
        assert_close(grouped.bse.loc[key], ir.mixedlm("y ~ x + (1 | firm)", rows).fit().bse)


def test_the_groups_of_a_survey_are_domains(data):
    options = {"cluster": "firm", "strata": data.firm // 3}
    grouped = ir.ols("y ~ x", data, sampling_weights="w").fit_by("k", **options)
    for k in grouped:
        own = ir.ols("y ~ x", data, sampling_weights="w", subset=data.k == k).fit(**options)
        assert_close(grouped.bse.loc[k], own.bse)


@pytest.mark.parametrize("given", [pd.Series.to_numpy, list, lambda column: column.sort_index()])
@pytest.mark.parametrize("subset", [False, True])
def test_arguments_may_be_given_for_all_the_rows(data, given, subset):
    def model(rows, convert):
        options = {"weights": convert(rows.w), "offset": convert(rows.z)}
        return ir.ols("y ~ x", rows, subset=convert(rows.k > 1) if subset else None, **options)

    grouped = model(data, given).fit_by(given(data.g), cluster=given(data.firm))
    for key, rows in data.groupby("g"):
        own = model(rows, np.asarray).fit(cluster=rows.firm)
        assert_close(grouped.bse.loc[key], own.bse)


def test_arrays_may_be_reused_once_the_groups_are_fitted(data):
    weights = data.w.to_numpy().copy()
    grouped = ir.ols("y ~ x", data, weights=weights).fit_by("g", cluster=None)
    weights[:] = 1
    assert n_batched(grouped) == len(grouped)
    assert_close([each.params for each in grouped.values()], grouped.params)


def test_arrays_follow_a_subset_that_reorders_all_the_rows(data):
    model = ir.ols("y ~ x", data, weights=data.w.to_numpy(), subset=data.index[::-1])
    grouped = model.fit_by("g", cluster=data.firm.to_numpy())
    for key, rows in data.groupby("g"):
        own = ir.ols("y ~ x", rows, weights="w").fit(cluster="firm")
        assert_close(grouped.bse.loc[key], own.bse)


def test_several_columns_and_missing_keys(data):
    data.loc[data.index[:7], "g"] = None
    model = ir.ols("y ~ x", data)
    grouped = model.fit_by(["g", "flag"])
    assert grouped.params.index.names == ["g", "flag"]
    assert "7 rows dropped for having no group." in grouped.summary().notes
    assert grouped.tidy().columns[:3].tolist() == ["g", "flag", "term"]
    assert_own_fits(grouped, data, lambda rows: ir.ols("y ~ x", rows).fit(), ["g", "flag"])
    pd.testing.assert_frame_equal(model.fit_by("g:flag").params, grouped.params)
    with pytest.raises(ir.DataError, match="missing on 7 rows"):
        ir.ols("y ~ x", data, missing="raise").fit_by("g")


def test_a_group_without_the_reference_level_is_pointed_out(data):
    data = data[(data.firm != 6) | (data.g != "c")]
    model = ir.ols("y ~ x + g", data)
    grouped = model.fit_by("firm")
    assert grouped.params.columns.tolist() == model.exog_names
    assert_own_fits(grouped, data, lambda rows: ir.ols("y ~ x + g", rows).fit())
    with pytest.warns(ir.InferregWarning, match="In 1 group, such as 7, g lacks a level"):
        ir.ols("y ~ x + g", data[(data.firm != 7) | (data.g != "a")]).fit_by("firm")


def test_warnings_are_gathered(data):
    data.loc[data.firm < 3, "z"] = 1.0
    with pytest.warns(ir.InferregWarning, match="3 groups gave a warning") as caught:
        grouped = ir.ols("y ~ x + z", data).fit_by("firm")
    assert len(caught) == 1 and list(grouped.warnings) == [0, 1, 2]
    assert grouped.params.z.isna().sum() == 3


ARRAYS = {
    "OLS": lambda d, x: ir.OLS(d.y.to_numpy(), x),
    "WLS": lambda d, x: ir.WLS(d.y, pd.DataFrame(x, d.index), d.w),
    "GLS": lambda d, x: ir.GLS(
        d.y.to_numpy(), x, np.eye(len(d)) + np.equal.outer(*[d.k.values] * 2)
    ),
    "Logit": lambda d, x: ir.Logit(d.binary.to_numpy(), x),
    "MNLogit": lambda d, x: ir.MNLogit(d.choice.to_numpy(), x),
    "Ordered": lambda d, x: ir.OrderedModel(d.f.to_numpy(), x[:, 1:]),
    "IV": lambda d, x: ir.IV(d.y.to_numpy(), x, x + np.outer(d.w, [0, 1, 0])),
    "MixedLM": lambda d, x: ir.MixedLM((d.y + d.k * d.x).to_numpy(), x, d.k.to_numpy(), x[:, :2]),
    "GEE": lambda d, x: ir.GEE(d.y.to_numpy(), x, d.firm.to_numpy()),
    "Conditional": lambda d, x: ir.ConditionalLogit(
        d.binary.to_numpy(), x[:, 1:], groups=d.k.values
    ),
    "Sparse": lambda d, x: ir.Lasso(d.y.to_numpy(), scipy.sparse.csr_array(x)),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_models_made_from_arrays(data, name):
    data.loc[data.index[:3], "y"] = np.nan
    options = {"lam": 3} if name == "Sparse" else {}

    def model(rows):
        return ARRAYS[name](rows, ir.add_constant(rows[["x", "z"]].to_numpy()))

    with ir.errors.silenced():
        grouped = model(data).fit_by(data.g.to_numpy(), **options)
        assert not grouped.failed
        for key, rows in data.groupby("g"):
            own = model(rows).fit(**options)
            assert_close(grouped.params.loc[key], np.ravel(own.params, "F"))
            assert str(grouped[key]) == str(own)


@pytest.mark.parametrize("by", ["g", ["g", "flag"]])
@pytest.mark.parametrize("source", [pl.from_pandas, lambda frame: dd.from_pandas(frame, 3)])
def test_polars_and_dask(data, source, by):
    data = data.assign(early=data.year < 2_007).sort_index()
    data.loc[data.index[:5], "g"] = None
    found, expected = (
        ir.poisson("events ~ center(x)", each, subset="early").fit_by(by, cov_type="HC1")
        for each in (source(data), data)
    )
    pd.testing.assert_frame_equal(found.tidy(), expected.tidy())
    assert found.summary().notes == expected.summary().notes


def test_tables_plots_and_files(data, tmp_path):
    grouped = ir.ols("y ~ x", data).fit_by("g")
    own = {key: ir.ols("y ~ x", rows).fit() for key, rows in data.groupby("g")}
    assert str(ir.summary_col(grouped)) == str(ir.summary_col(own))
    beside = ir.summary_col([grouped.model.fit(), grouped]).tables[0].data
    assert ["", "", "a", "b", "c"] in beside
    assert [each.get_text() for each in ir.plots.coefficients(grouped).get_yticklabels()] == [*own]
    grouped["b"].save(tmp_path / "b")
    assert str(ir.load(tmp_path / "b")) == str(own["b"])
    assert str(pickle.loads(pickle.dumps(grouped))["c"]) == str(own["c"])
