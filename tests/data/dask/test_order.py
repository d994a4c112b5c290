"""Frames whose rows come in a new order on every read, or of which the fit drops some."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.data.dask.support import assert_same, partitioned
from tests.support import assert_close, table

MOVES = {
    "shuffle": lambda f: f.shuffle("id"),
    "merge": lambda f: f.merge(f[["id", "w"]].rename(columns={"w": "v"}), on="id", broadcast=False),
    "sort": lambda f: f.sort_values("k", ascending=False),
    "index": lambda f: f.set_index("firm"),
}


def moved(name):
    data = table().assign(id=range(240), tags=[[1]] * 240).drop(columns="g")
    return MOVES[name](dd.from_pandas(data, npartitions=4))


@pytest.mark.parametrize("move", MOVES)
def test_jobs_that_number_the_rows(move):
    lazy = moved(move)

    def jobs(data):
        small, large = (ir.ols(f"y ~ {terms}", data).fit() for terms in ("x", "I(x + z) + z"))
        quantile = ir.quantreg("y ~ x + z", data).fit(q=0.31)
        return ir.anova_lm(small, large).iloc[1], quantile.params

    for actual, expected in zip(jobs(lazy), jobs(lazy.compute()), strict=True):
        assert_close(actual, expected, 1e-8)


@pytest.mark.parametrize("move", MOVES)
def test_rows_are_read_in_one_order(move):
    lazy = moved(move)
    first, *others = (
        ir.ols(formula, lazy).design.rows.numbered().sample(240).y
        for formula in ("y ~ x", "y ~ x", "y ~ z + w")
    )
    assert all(np.array_equal(first, each) for each in others)


def test_folds_follow_a_sort():
    lazy = dd.from_pandas(table(), npartitions=4).sort_values("x", ascending=False)
    options = {"lams": [30, 10, 3], "folds": 2}
    fits = (
        ir.lasso("flag ~ x + z", each, family=ir.families.Binomial()).fit(**options)
        for each in (lazy, lazy.compute())
    )
    assert_same(*fits)


def test_an_order_that_cannot_be_steadied_is_refused():
    seeds = itertools.count()
    lazy = partitioned(table(), (120,))
    lazy = lazy.map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds)), meta=table()[:0]
    )
    assert_close(ir.ols("y ~ x", lazy).fit().params, ir.ols("y ~ x", table()).fit().params)
    with pytest.raises(ir.DataError, match="another order"):
        ir.lasso("y ~ x + z", lazy).fit(folds=2)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("subset", [None, "flag"])
def test_rows_without_a_cluster_are_dropped(by_name, subset):
    power = 2  # noqa: F841
    data = table().assign(
        firm=lambda d: d.firm.mask(d.index % 17 == 0),
        year=lambda d: d.year.mask(d.index % 23 == 1),
        x=lambda d: d.x.mask(d.index < 3),
    )
    fits = []
    for each in (partitioned(data), data):
        model = ir.wls("y ~ center(x) + I(z**power)", each, weights=each.w, subset=subset)
        fits.append(model.fit(cluster=["firm", "year"] if by_name else each.firm))
    assert_same(*fits)
    assert_close(fits[0].resid.compute(), fits[1].resid, 1e-9)


@pytest.mark.parametrize("move", [None, "shuffle", "merge"])
def test_residuals_line_up_after_a_dropped_row(move, tmp_path):
    data = table().assign(id=range(240), y=lambda d: d.y.mask(d.index % 60 == 7))
    for i in range(4):
        part = data[60 * i : 60 * i + 60].assign(**{f"u{j}": data.z + j for j in range(20)})
        part.to_parquet(tmp_path / f"{i}.parquet", index=move == "shuffle")
    lazy = MOVES.get(move, lambda f: f)(dd.read_parquet(tmp_path))
    scored = lazy.assign(resid=ir.ols("y ~ x", lazy).fit().resid)[["id", "resid"]].compute()
    expected = pd.Series(ir.ols("y ~ x", data).fit().resid, data.index)
    assert_close(scored.sort_values("id").resid.to_numpy(), expected.to_numpy(), 1e-9)


def test_predictions_line_up_when_the_model_uses_every_column():
    lazy = dd.from_pandas(table(), npartitions=8)
    result = ir.ols("y ~ x + z", table()).fit()
    scored = lazy[["x", "z"]].shuffle("z", ignore_index=True)
    scored = scored.assign(fitted=result.predict(scored))[["z", "fitted"]].compute()
    assert_close(
        scored.sort_values("z").fitted.to_numpy(),
        result.predict(table().sort_values("z")).to_numpy(),
    )
