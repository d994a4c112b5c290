"""Dask rows keep the `Rows` contract, in the number of passes that the manual gives."""

from operator import attrgetter, methodcaller

import cloudpickle
import numpy as np
import pytest
from dask.callbacks import Callback

import inferreg as ir
from inferreg.data.dask.quantiles import quantiles
from inferreg.data.moments import moments
from tests.data.dask.support import Counted, assert_same, partitioned, pieces
from tests.support import assert_close, table


@pytest.fixture(scope="module")
def pair():
    data = table()
    data.loc[::7, "x"] = np.nan
    models = (ir.ols("y ~ x + C(k)", each, weights="w") for each in (partitioned(data), data))
    return [model.design.rows for model in models]


def positions(block):
    return block.extras["position"]


def doubled(block):
    return block.with_(y=2 * block.y, y_shift=1.0)


def test_blocks_are_merged_in_order_and_numbered(pair):
    rows = pair[0].numbered()
    assert rows.n == pair[1].n
    assert rows.reduce(lambda block: positions(block).tolist()) == list(range(rows.n))
    assert rows.per_row(positions).compute().tolist() == list(range(rows.n))


def test_none_is_a_result_like_any_other(pair):
    count = pair[0].reduce(lambda block: None, lambda a, b: (a or 1) + (b or 1))
    assert count == pair[0].reduce(lambda block: 1)


@pytest.mark.parametrize("size", [1, 30, 1_000])
def test_samples_are_those_in_memory(pair, size):
    lazy, memory = (rows.numbered().mapped(doubled).sample(size) for rows in pair)
    for get in (positions, attrgetter("y"), attrgetter("weights"), methodcaller("raw")):
        assert_close(get(lazy), get(memory), 0)


def test_moments_from_screening_are_those_of_a_pass():
    rows = ir.ols("y ~ x + g", partitioned(table(), (100,)), weights="w").design.rows
    assert rows.sums is not None
    for known, found in zip(rows.reduce(moments), rows.reduce(lambda b: moments(b)), strict=True):
        assert_close(known, found, 1e-12, 1e-12)
    mapped = rows.mapped(doubled)
    assert mapped.y_shift == 1
    assert mapped.reduce(moments)[0][-1, -1] > 3 * rows.sums[0][-1, -1]


@pytest.mark.parametrize(
    ("formula", "fit", "passes"),
    [
        ("y ~ x + np.log(z)", {}, 1),
        ("y ~ x * g + flag", {}, 1),
        ("y ~ x + C(index // 100)", {}, 2),
        ("y ~ center(x) + center(z)", {}, 2),
        ("y ~ center(x) + standardize(z) + standardize(w)", {}, 3),
        ("y ~ x", {"cov_type": "HC3"}, 2),
        ("y ~ x", {"cluster": "index"}, 3),
        ("y ~ x", {"cluster": "firm"}, 4),
        ("y ~ x + g", {"cluster": "g"}, 3),
        ("y ~ x | firm", {}, 2),
    ],
)
def test_passes(formula, fit, passes):
    source = Counted(pieces(table(900).reset_index(), (300, 600)))
    result = ir.ols(formula, source.frame).fit(**fit)
    result.summary()
    assert source.passes() == passes
    lazy = [result.resid, result.predict(source.frame)]
    assert source.passes() == 0
    lazy.append(result.get_prediction().summary_frame())
    assert source.passes() == bool(fit)
    assert [len(each) for each in lazy] == [900] * 3


@pytest.mark.parametrize(
    ("formula", "fit", "sizes"),
    [
        ("y ~ center(x) + g", {"cov_type": "HC3"}, (2_000, 80_000)),
        # Few clusters beside absorbed effects gather a small table whole.
        ("y ~ x | firm", {"cluster": "year"}, (120_000, 360_000)),
    ],
)
def test_what_a_task_sends_does_not_grow_with_its_rows(formula, fit, sizes):
    def largest_message(n):
        sizes = []

        def note(key, result, *_):
            if "inferreg-" in str(key):
                sizes.append(len(cloudpickle.dumps(result)))

        frame = partitioned(table(n), (n // 2,))
        with Callback(posttask=note):
            ir.ols(formula, frame).fit(**fit)
        return max(sizes)

    assert largest_message(sizes[1]) < 1.05 * largest_message(sizes[0])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("binary ~ x + z", ir.families.Binomial()),
        ("np.exp(z) ~ x + binary", ir.families.Gamma(ir.families.links.Log())),
    ],
)
def test_the_folds_and_lams_of_a_penalised_glm_share_their_passes(formula, family):
    data = table()
    source = Counted(pieces(data, (100,)))
    lazy = ir.lasso(formula, source.frame, family=family).fit()
    assert (lazy.cv.folds, len(lazy.cv.lams)) == (10, 100)
    assert source.passes() < 60
    memory = ir.lasso(formula, data, family=family).fit()
    assert_same(lazy, memory)
    assert_close(lazy.cv.mean, memory.cv.mean, 1e-8)


@pytest.mark.parametrize("kind", ["normal", "tied", "skewed", "constant"])
def test_quantiles_are_exact(kind):
    rng, n = np.random.default_rng(1), 50_000
    x = {
        "normal": rng.normal(size=n),
        "tied": np.where(rng.random(n) < 0.6, 0, rng.normal(size=n)),
        "skewed": np.exp(12 * rng.normal(size=n)),
        "constant": np.ones(n),
    }[kind]
    counts, levels = rng.integers(1, 4, n), np.linspace(0, 1, 12)

    def ask(function, merge):
        return merge(function(x[:999], counts[:999]), function(x[999:], counts[999:]))

    found = quantiles(ask, levels, (x.min(), x.max()))
    assert_close(found, np.quantile(np.repeat(x, counts), levels), 1e-14)
