"""Estimating equations, against geepack and against their definition in dense matrices."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import linalg, optimize

import inferreg as ir
from inferreg import families
from tests.support import REFERENCE, assert_close, reference

SETS = dict(list(pd.read_csv(REFERENCE / "gee.csv.gz").groupby("set")))
LINKS = {
    name.lower(): getattr(families.links, name) for name in ("Logit", "Probit", "Log", "Identity")
}
STRUCTURES = ["independence", "exchangeable", "ar1"]


def visits(seed=0, groups=12, spacing=1.0):
    """Counts on unequal groups, with gaps, weights and exposures, in no order."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"id": np.repeat(np.arange(groups), 8), "t": np.tile(np.arange(8), groups)})
    data = data.sample(frac=0.7, random_state=seed)
    x, w, span = rng.normal(size=len(data)), *rng.uniform(0.5, 2, (2, len(data)))
    rate = np.exp(1 + 0.3 * x + rng.normal(0, 0.5, groups)[data.id])
    return data.assign(t=data.t**spacing, x=x, w=w, span=span, y=rng.poisson(rate * span))


def fit(data, structure="ar1", formula="y ~ x", cov_type=None, **options):
    options = {"family": families.Poisson(), "time": "t"} | options
    return ir.gee(formula, "id", data, cov_struct=structure, **options).fit(cov_type=cov_type)


def assert_same(first, second):
    for name in ("params", "bse", "pvalues", "correlation", "scale", "n_groups"):
        assert_close(getattr(first, name), getattr(second, name), 1e-7)


@pytest.mark.parametrize(
    "case", reference("gee"), ids=lambda case: "{set}-{link}-{corstr}".format(**case)
)
def test_against_geepack(case):
    data = SETS[case["set"]].sample(frac=1, random_state=0)
    family = getattr(families, case["family"].title())(LINKS[case["link"]]())
    options = {"family": family, "time": "time", "offset": np.log(data.span)}
    result = fit(data, case["corstr"], "y ~ x + z", "robust", **options)
    for name in ("params", "scale", "correlation"):
        assert_close(getattr(result, name), case[name], 1e-7)
    assert_close(result.cov_params(), case["robust"], 1e-6)
    assert_close(result.get_robustcov_results("naive").cov_params(), case["naive"], 1e-6, 1e-15)
    assert not result.use_t


@pytest.mark.parametrize(("structure", "spacing"), [("exchangeable", 1), ("ar1", 1), ("ar1", 1.3)])
def test_against_dense_matrices(structure, spacing):
    data = visits(spacing=spacing)
    result = fit(data, structure, cov_type="CR2", weights="w", exposure="span")
    mu, ids, t = (np.asarray(each) for each in (result.predict(), data.id, data.t))
    scales = np.sqrt(data.w.to_numpy() / mu)
    columns, residuals = (
        result.model.exog * (mu * scales)[:, None],
        (data.y.to_numpy() - mu) * scales,
    )
    lags = np.abs(t - t[:, None])
    if structure == "exchangeable":
        lags = np.sign(lags)
    elif spacing != 1:
        lags /= data.sort_values("t").groupby("id").t.diff().median()
    pairs = (ids == ids[:, None]) & (lags > 0)
    products = np.outer(residuals, residuals)[pairs] / np.mean(residuals**2)
    alpha = optimize.minimize_scalar(
        lambda a: np.sum((products - a ** lags[pairs]) ** 2), bounds=(0, 1), options={"xatol": 1e-9}
    ).x
    assert_close(result.correlation, alpha, 1e-6)

    whitener = linalg.inv(linalg.sqrtm((ids == ids[:, None]) * alpha**lags))
    columns, residuals = whitener @ columns, whitener @ residuals
    assert_close(columns.T @ residuals, [0, 0], atol=1e-5)
    bread, scores = linalg.inv(columns.T @ columns), []
    for own in ids == np.unique(ids)[:, None]:
        rest = np.eye(own.sum()) - columns[own] @ bread @ columns[own].T
        scores.append(bread @ columns[own].T @ linalg.solve(linalg.sqrtm(rest), residuals[own]))
    assert_close(result.cov_params(), np.transpose(scores) @ scores, 1e-5)


def test_independence_is_a_clustered_glm():
    data = visits(groups=6)
    found = fit(data, "independence")
    expected = ir.poisson("y ~ x", data).fit(cluster="id")
    assert_close(found.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:], 1e-7)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_order_labels_and_source_do_not_matter(structure):
    data = visits(groups=6)
    first = fit(data, structure)
    other = data.sort_values("y").assign(id=lambda d: (7 - d.id).astype(str))
    assert_same(first, fit(pl.from_pandas(other), structure))
    columns = data.y.to_numpy(), ir.add_constant(data.x.to_numpy()), list(data.id), list(data.t)
    assert_same(first, ir.GEE(*columns, families.Poisson(), structure).fit())


def test_times_of_any_kind():
    data = visits()
    months = pd.date_range("2020-01-31", periods=8, freq="ME")[data.t.astype(int)]
    for times, period in [(months, "1 month"), (2000 + data.t / 10, "0.1"), (data.t * 7, "7")]:
        result = fit(data.assign(t=times))
        assert_same(fit(data), result)
        assert f"differ by {period}." in " ".join(str(result).split())


def test_negative_autocorrelation():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(400, 6))
    for t in range(1, 6):
        y[:, t] = 0.8 * y[:, t] - 0.6 * y[:, t - 1]
    ids, t = np.indices(y.shape).reshape(2, -1)
    result = ir.GEE(y.ravel(), np.ones(y.size), ids, t, cov_struct="ar1").fit()
    assert_close(result.correlation, -0.6, atol=0.05)


@pytest.mark.parametrize("column", ["id", "t", "x"])
def test_missing_rows_leave_gaps(column):
    data = visits()
    holed = data.assign(**{column: data[column].mask(np.arange(len(data)) < 5)})
    result = fit(holed, time=holed.t.to_numpy())
    assert_same(fit(data[5:]), result)
    assert result.n_dropped == 5
    with pytest.raises(ir.DataError, match="missing"):
        fit(holed, missing="raise")


def test_subset_with_arrays():
    data = visits()
    options = {"time": data.t.to_numpy(), "cov_struct": "ar1", "family": families.Poisson()}
    result = ir.gee("y ~ x", data.id.to_numpy(), data, subset=data.x < 1, **options).fit()
    assert_same(fit(data[data.x < 1]), result)


def test_rows_of_no_trials_are_no_rows():
    data = visits().assign(no=lambda d: d.t % 3)
    data.loc[data.id == 0, ["y", "no"]] = 0
    options = {"formula": "y + no ~ x", "family": families.Binomial()}
    assert_same(fit(data, **options), fit(data[data.y + data.no > 0], **options))


def test_a_correlation_beyond_its_range_is_held():
    ids = np.r_[np.repeat(np.arange(10), 2), np.full(6, 10)]
    opposed = np.r_[np.tile([3, -3.1], 10), np.linspace(-0.1, 0.2, 6)]
    alike = np.r_[np.linspace(-1, 1, 20), np.full(6, 30)]
    for y, low, high in [(opposed, -1 / 5, 0), (alike, 0.99, 1)]:
        result = ir.GEE(y, np.ones(26), ids).fit()
        assert low < result.correlation < high
        assert "held at a limit" in " ".join(str(result).split())


def test_origin_of_the_response():
    data = visits()
    near, far = (fit(data.assign(y=data.y + shift), family=None) for shift in (0, 1e11))
    assert_close(far.tvalues["x"], near.tvalues["x"], 1e-4)


def test_exact_fit():
    result = fit(visits().assign(y=lambda d: 1 + 2 * d.x), family=None)
    assert_close(result.params, [1, 2])
    assert_close(result.bse, [0, 0])


def test_saving(tmp_path):
    result = fit(visits(groups=6))
    result.save(tmp_path / "fit")
    loaded = ir.load(tmp_path / "fit")
    assert str(loaded) == str(result)
    assert_same(result, loaded)
    with pytest.raises(ir.InferregError, match="loaded result"):
        loaded.get_robustcov_results("robust")


def test_refusals():
    data = visits()
    for changed, options, message in [
        (pd.concat([data, data[:1]]), {}, "one row for each group and time"),
        (data.assign(f=2), {"freq_weights": "f"}, "one row for each group and time"),
        (data, {"time": None}, "Pass time="),
        (data.assign(t=data.t.map("visit {}".format)), {}, "spacing is not known"),
        (data, {"structure": "unstructured"}, "cov_struct"),
        (data, {"sampling_weights": "w"}, "sampling_weights"),
        (data.assign(id=1), {}, "one group"),
        (data.assign(id=range(len(data))), {}, "has one row"),
        (dd.from_pandas(data, 2), {}, "compute"),
    ]:
        with pytest.raises(ir.InferregError, match=message):
            fit(changed, **options)
    with pytest.raises(ir.DataError, match="each row's group"):
        ir.gee("y ~ x", data, "id")
    with pytest.raises(ir.FitError, match="did not converge"):
        ir.gee("y ~ x", "id", data).fit(maxiter=1)
    with pytest.raises(AttributeError, match="no likelihood"):
        _ = fit(data).aic
    with pytest.warns(ir.InferregWarning, match="so few groups"):
        fit(data, cov_type="robust")


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_runaway_is_no_solution(seed):
    """The counts ignore their exposures, and the estimates grow without end, as does the scale."""
    rng = np.random.default_rng(seed)
    ids, t = np.divmod(np.arange(80), 4)
    y = rng.poisson(np.exp(2 + rng.normal(0, 1, 20)[ids]))
    data = pd.DataFrame({"id": ids, "t": t, "x": ids % 2, "span": 1 + np.arange(80) % 3, "y": y})
    with pytest.raises(ir.FitError, match="did not converge"):
        fit(data, exposure="span")
