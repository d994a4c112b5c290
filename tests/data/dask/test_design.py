"""Designs on Dask frames are those in memory, however the rows are cut."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from patsy import Sum

import inferreg as ir
from tests.data.dask.support import Counted, assert_same, partitioned, pieces
from tests.support import assert_close, table

FORMULAS = [
    "y ~ x * g + flag + C(k)",
    "y ~ 0 + x + z",
    "y ~ 0 + g + g:x",
    "flag ~ np.log(z) + I(x > 0) + offset(w)",
    "y ~ C(g, Treatment('c')) + C(flag, Sum)",
    "y ~ C(g, levels=['c', 'a', 'b']) + pd.cut(z, [0, 1.5, 2, 4]) + g.str.upper():x",
    "y ~ center(x) + standardize(z) + poly(w, 3) + fourier(k, 2)",
    "y ~ bs(x, df=6) + bs(k, df=5) + bs(center(w), df=3)",
    "y ~ I(center(x) + z)",
    "y ~ te(cr(x, df=3), cc(z, df=3), constraints='center')",
]


def holed():
    data = table()
    data.loc[:5, "z"], data.loc[100, "g"], data.loc[101:103, "w"] = np.nan, None, 0.0
    return data


def both(formula, data, frame=None, fit=None, **options):
    frames = partitioned(data) if frame is None else frame, data
    return [ir.ols(formula, each, **options).fit(**fit or {}) for each in frames]


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(formula):
    assert_same(*both(formula, holed(), weights="w", freq_weights="f"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "formula",
    ["y ~ t + z", "y ~ year + I(year**2) + I(year**3)", "y ~ x + near + g", "exact ~ x + z"],
)
def test_ill_conditioned_designs_in_any_partitioning(formula, seed):
    rng = np.random.default_rng(seed)
    data = table(seed=seed).sort_values("year", ignore_index=True)
    data["t"] = 1.7e9 + np.sort(rng.uniform(0, 100, len(data)))
    data["near"] = data.x + 1e-5 * rng.normal(size=len(data))
    data["exact"] = 3 * data.x - data.z + 1 + 1e-5 * rng.normal(size=len(data))
    cuts = np.sort(rng.integers(0, len(data), 4 * seed))
    assert_same(*both(formula, data, partitioned(data, cuts)))


def test_an_outlier_alone_in_the_first_partition():
    data = table(20_000)
    data.loc[0, ["x", "y"]] = 1e7
    assert_same(*both("y ~ x + z", data, partitioned(data, (1, 9_000))))


@pytest.mark.parametrize("term", ["I(2 * z)", "tenth"])
def test_aliased_columns(term):
    with pytest.warns(ir.InferregWarning, match="collinear|constant|alias"):
        lazy, memory = both(f"y ~ x + z + {term}", table().assign(tenth=0.1), weights="w")
    assert lazy.aliased == [term]
    assert_same(lazy, memory)


def test_a_level_only_in_the_last_partition_and_one_only_on_dropped_rows():
    data = table()
    data.loc[239, "g"] = "_last"
    data.loc[80, ["g", "x"]] = "dropped", np.nan
    lazy, memory = both("y ~ x + g", data)
    assert list(lazy.names) == ["Intercept", "g[T.a]", "g[T.b]", "g[T.c]", "x"]
    assert_same(lazy, memory)


@pytest.mark.parametrize("blank", [None, np.nan])
@pytest.mark.parametrize("formula", ["y ~ x + g + flag + C(k)", "y ~ center(x) + g.str.upper()"])
def test_an_all_missing_first_partition_of_another_dtype(formula, blank):
    data = table()
    first = (
        pd.DataFrame(blank, range(-9, 0), data.columns)
        if blank
        else pd.DataFrame(index=range(-9, 0), columns=data.columns)
    )
    lazy = ir.ols(formula, Counted([first, *pieces(data, (100,))]).frame).fit()
    assert lazy.n_dropped == 9
    assert_close(lazy.params, ir.ols(formula, data).fit().params)


def test_categories_that_differ_between_partitions():
    data = table().sort_values("g", ascending=False)
    parts = [part.astype({"g": "category"}) for part in pieces(data, (50, 130, 200))]
    parts[1]["g"] = parts[1].g.cat.set_categories(["unused", "c", "b"])
    assert_same(*both("y ~ x + g", data, Counted(parts).frame))


def test_frames_that_dask_has_categorised_filtered_or_sorted():
    frame = dd.from_pandas(table(), npartitions=4)
    for each in (frame.categorize(["g"]), frame[frame.x > 1.2], frame.set_index("z")):
        assert_same(*both("y ~ x + g", each.compute(), each))


def test_a_declared_order_of_categories_is_kept():
    data = table().sort_values("g").astype({"g": pd.CategoricalDtype(["c", "none", "a", "b"])})
    parts = pieces(data, (50, 130))
    parts[0] = parts[0].assign(g=parts[0].g.cat.remove_unused_categories())
    lazy, memory = both("y ~ x + g", data, Counted(parts).frame)
    assert lazy.names[1:3] == ("g[T.a]", "g[T.b]")
    assert_same(lazy, memory)


def test_whole_numbers_that_are_floats_in_one_partition():
    parts = pieces(table(), (100,))
    parts[1] = parts[1].assign(k=parts[1].k.where(parts[1].x < 2))
    assert_same(*both("y ~ C(k)", pd.concat(parts), Counted(parts).frame))


def test_a_partition_whose_labels_all_look_like_numbers():
    data = table()
    data.loc[3:20, "g"] = "1"
    assert_same(*both("y ~ g", data, partitioned(data, (3, 21))))


def test_a_contrast_and_a_constant_from_the_caller():
    coding, scale_by = Sum(omit=0), 3.0  # noqa: F841
    data = table()
    formula = "y ~ C(g, coding) + I(x * scale_by)"
    assert_same(ir.ols(formula, partitioned(data, (120,))).fit(), ir.ols(formula, data).fit())


def test_arguments_as_dask_series():
    data = holed()
    frame = dd.from_pandas(data, npartitions=3)
    lazy, memory = (
        ir.wls("y ~ x + z", d, weights=2 * d.w, offset=d.k / 9, subset=d.x > -1).fit(
            cluster=d.firm % 7
        )
        for d in (frame, data)
    )
    assert_same(lazy, memory)
    assert_close(lazy.resid.compute(), memory.resid, 1e-9)
    intervals = lazy.get_prediction().summary_frame()
    assert_close(intervals.compute(), memory.get_prediction().summary_frame())


def test_a_glm_with_weights_and_exposure_as_dask_series():
    lazy, memory = (
        ir.poisson("events ~ x", d, weights=d.w, exposure=d.z).fit()
        for d in (dd.from_pandas(holed(), npartitions=3), holed())
    )
    assert_same(lazy, memory)
    assert_close(lazy.get_prediction().se_mean.compute(), memory.get_prediction().se_mean)


def test_the_dot_and_a_subset_by_name():
    assert_same(*both("y ~ . - flag", holed()[["y", "x", "g", "flag"]], subset="flag"))


@pytest.mark.parametrize("cluster", ["g", "choice", ["firm", "year"]])
def test_clusters(cluster):
    assert_same(*both("y ~ x + z + g", holed(), fit={"cluster": cluster}))


def test_only_rows_kept_can_be_outside_a_spline():
    data = table()
    data.loc[data.x.idxmax(), "y"] = np.nan
    assert_same(*both("y ~ bs(x, df=4)", data))
    with pytest.warns(ir.InferregWarning, match="extrapolated on rows outside -1 to") as caught:
        assert_same(*both("y ~ bs(x, df=4, lower_bound=-1)", data))
    assert len(caught) == 2


def test_warnings_count_the_rows_of_all_partitions():
    data = table()
    with pytest.warns(
        ir.InferregWarning, match=f"undefined on {(data.x < 0).sum()} rows"
    ) as caught:
        assert_same(*both("y ~ np.sqrt(x)", data))
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + zz", {}, "no column 'zz'"),
        ("y ~ x", {"weights": "ww"}, "no column 'ww'"),
        ("y ~ x", {"weights": np.ones(240)}, "weights is in memory"),
        ("y ~ x", {"weights": "x"}, "weights are negative"),
        ("y ~ x", {"subset": "k"}, "True or False"),
        ("y ~ z", {"missing": "raise"}, "z on 6 rows"),
        ("y ~ np.log(k)", {}, "infinite"),
        ("y ~ I(x * np.nan)", {}, "No rows are left"),
        ("g ~ x", {}, "must be numeric"),
        ("y ~ C(x)", {}, "identifier"),
        ("y ~ text", {}, "mostly holds numbers"),
        ("y ~ x.shift(1)", {}, "depends on other rows"),
        ("y ~ z.ffill()", {}, "depends on other rows"),
        ("y ~ I(x - x.mean())", {}, "depends on other rows"),
        ("y ~ center(x / x.std())", {}, "depends on other rows"),
        ("y ~ x.rank()", {}, "depends on other rows"),
        ("y ~ pd.cut(x, 3)", {}, "depends on other rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*undefined")
def test_refusals(formula, options, message):
    data = holed().assign(x=lambda d: d.x + d.w / 1e4, text=lambda d: d.k.astype(str))
    with pytest.raises(ir.InferregError, match=message):
        ir.ols(formula, partitioned(data, (0, 100)), **options)


def test_dependence_on_other_rows_shows_even_in_tiny_partitions():
    with pytest.raises(ir.InferregError, match="depends on other rows"):
        ir.ols("y ~ x.cumsum()", partitioned(table(12), range(2, 12, 2)))


def test_predicting_with_terms_that_were_learnt_in_memory():
    data = table()
    result = ir.ols("y ~ I(x - x.mean())", data).fit()
    assert_close(result.predict(partitioned(data)).compute(), result.fittedvalues)
    with pytest.raises(ir.InferregError, match="depends on other rows"):
        ir.ols("y ~ x.shift(1)", data).fit().predict(partitioned(data))


def test_an_identifier_is_refused_without_gathering_its_levels():
    data = table(12_000).assign(name=lambda d: "n" + d.index.astype(str) + "x")
    with pytest.raises(ir.InferregError, match="more than 5,000 levels"):
        ir.ols("y ~ name", partitioned(data, (4_000, 8_000)))


def test_numbers_in_one_partition_and_labels_in_another():
    first, second = pieces(table(), (100,))
    with pytest.raises(ir.InferregError, match="g holds numbers in some partitions"):
        ir.ols("y ~ g", Counted([first.assign(g=1.5), second]).frame)


def test_missing_clusters_are_counted_over_all_partitions():
    data = table().assign(firm=lambda d: d.firm.where(d.index % 80 > 0))
    with pytest.raises(ir.InferregError, match="'firm' is missing on 3 rows"):
        ir.ols("y ~ x", partitioned(data), missing="raise").fit(cluster="firm")


def test_an_empty_frame():
    with pytest.raises(ir.InferregError, match="no rows"):
        ir.ols("y ~ center(x) + g", partitioned(table().iloc[:0], ()))


def test_array_classes_and_other_collections_are_refused():
    frame = partitioned(table())
    with pytest.raises(ir.InferregError, match="need a formula"):
        ir.OLS(frame.y, frame[["x"]])
    with pytest.raises(ir.InferregError, match="only a DataFrame"):
        ir.ols("y ~ x", frame.y)


@pytest.mark.parametrize("change", [lambda d: d.iloc[1:], lambda d: d.assign(g="new")])
def test_data_that_change_after_the_model_is_made(change):
    source = Counted(pieces(table(), (100,)))
    model = ir.ols("y ~ x + g", source.frame)
    source.parts[1] = change(source.parts[1])
    with pytest.raises(ir.InferregError, match="other rows than when the model was made"):
        model.fit(cov_type="HC1")


def test_only_the_columns_used_are_read(tmp_path, monkeypatch):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine

    data, read, original = table(), set(), ArrowDatasetEngine.read_partition
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path, write_index=False)

    def spy(fs, piece, columns, *args, **options):
        read.update(columns)
        return original(fs, piece, columns, *args, **options)

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", spy)
    frame = dd.read_parquet(tmp_path)
    lazy, memory = both("y ~ x + g", data, frame, {"cluster": "firm"}, weights="w")
    assert_same(lazy, memory)
    assert read == {"y", "x", "g", "w", "firm"}
    read.clear()
    assert_close(lazy.predict(frame).compute(), memory.predict(data))
    assert read <= {"x", "g", "w"}
    joined = frame.assign(resid=lazy.resid, fitted=lazy.predict(frame)).compute()
    assert_close(joined.fitted + joined.resid, data.y)


def test_a_fit_in_memory_does_not_import_dask():
    code = (
        "import sys, inferreg as ir;"
        "ir.ols('child ~ parent', ir.datasets.load('galton')).fit().predict({'parent': 70});"
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
