"""Every solution meets the optimality conditions, as computed here from the raw data."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import inferreg as ir
from inferreg.models.penalised import active_set, pivoting, screening
from inferreg.models.penalised import columns as column_problems
from tests.support import assert_close

FAMILIES = {
    "gaussian": (None, lambda eta: eta),
    "binomial": (ir.families.Binomial(), expit),
    "poisson": (ir.families.Poisson(), np.exp),
}


def columns(kind, n, p, rng):
    X = rng.normal(size=(n, p))
    copies = X[:, rng.integers(0, p // 2 + 1, p)]
    return {
        "plain": X,
        "correlated": X / 10 + rng.normal(size=(n, 1)),
        "dummies": (X > 1) * 1.0,
        "duplicates": copies * rng.choice([1, -2], p),
        "nearly": copies + 1e-5 * X,
        "low rank": rng.normal(size=(n, 4)) @ rng.normal(size=(4, p)),
        "units": (X + rng.choice([0, 3], p)) * 10 ** rng.uniform(-3, 3, p),
    }[kind]


def check(kind, n, p, family="gaussian", ratio=1.0, make=np.asarray, weighted=False, steps=12):
    rng = np.random.default_rng(n + p)
    X, w = columns(kind, n, p, rng), rng.uniform(0.2, 3, n) if weighted else np.ones(n)
    signal = X[:, :3].sum(axis=1)
    signal = (signal - signal.mean()) / signal.std()
    y = {
        "gaussian": signal + rng.normal(size=n),
        "binomial": (rng.logistic(size=n) < 3 * signal) * 1.0,
        "poisson": rng.poisson(np.exp(signal + 1)),
    }[family]
    exog, (family, mean) = np.column_stack([np.ones(n), X]), FAMILIES[family]
    options = {"l1_ratio": ratio, "family": family, "weights": w if weighted else None}
    path = ir.ElasticNet(y, make(exog), **options).path(n_lams=steps)

    centred = X - np.average(X, axis=0, weights=w)
    spread = np.sqrt(np.average(centred**2, axis=0, weights=w))
    spread[spread == 0] = 1
    residuals, size = 2 * w * (y - mean(path.params @ exog.T)), path.params[:, 1:] * spread
    pull = residuals @ centred / spread / path.lams[:, None] - 2 * (1 - ratio) * size
    assert np.where(size == 0, abs(pull) - ratio, abs(pull - ratio * np.sign(size))).max() < 1e-8
    assert (abs(residuals.sum(axis=1)) / path.lams).max() < 1e-8
    assert path.kkt_violation.max() < 1e-8
    return path


KINDS = ["plain", "correlated", "dummies", "duplicates", "nearly", "low rank", "units"]


@pytest.mark.parametrize("ratio", [1, 0.5, 0.02, 0])
@pytest.mark.parametrize(("n", "p"), [(60, 1), (80, 20), (12, 60), (40, 200)])
@pytest.mark.parametrize("kind", KINDS)
def test_least_squares(kind, n, p, ratio):
    check(kind, n, p, ratio=ratio, weighted=p == 20)


@pytest.mark.parametrize("ratio", [1, 0.3, 0])
@pytest.mark.parametrize(("n", "p"), [(80, 10), (40, 200)])
@pytest.mark.parametrize("kind", ["plain", "duplicates", "units"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_glm(family, kind, n, p, ratio):
    check(kind, n, p, family, ratio, weighted=kind == "plain")


@pytest.mark.parametrize("ratio", [1, 0.1, 0])
@pytest.mark.parametrize(("n", "p"), [(90, 30), (40, 200)])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_sparse(family, n, p, ratio):
    check("dummies", n, p, family, ratio, sparse.csc_matrix, weighted=True)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_conjugate_gradients(family, monkeypatch):
    monkeypatch.setattr(column_problems, "LARGEST_SQUARE", 20)
    check("dummies", 60, 150, family, 0.2, sparse.csr_array, steps=5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_screening_in_single_precision(family):
    check("units", 60, 9_000, family, weighted=True, steps=30)


@pytest.mark.parametrize(
    ("family", "ratio", "weighted"), [("binomial", 1, False), ("poisson", 0.5, True)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_tall_glm_with_a_copy_in_single_precision(kind, family, ratio, weighted, monkeypatch):
    monkeypatch.setattr(column_problems, "_LEAST_ROUGH", 0)
    check(kind, 2_100, 36, family, ratio, weighted=weighted, steps=40)


@pytest.mark.parametrize("kind", KINDS)
def test_wide_glm_at_close_values_of_lam(kind, monkeypatch):
    monkeypatch.setattr(column_problems, "_LEAST_ROUGH", 0)
    check(kind, 40, 150, "binomial", steps=60)


@pytest.mark.parametrize(
    "family",
    [
        ir.families.Gamma(),
        ir.families.Gamma(ir.families.links.Identity()),
        ir.families.InverseGaussian(ir.families.links.Log()),
        ir.families.Binomial(ir.families.links.CLogLog()),
    ],
    ids=repr,
)
def test_a_path_agrees_with_separate_fits_under_any_link(family):
    rng = np.random.default_rng(5)
    X, offset = rng.uniform(size=(300, 8)), rng.uniform(0, 0.01, 300)
    y = rng.gamma(4, (1 + 3 * X[:, 0] + X[:, 1]) / 4)
    y = (y > 3) * 1.0 if family.discrete else y
    model = ir.Lasso(y, ir.add_constant(X), family=family, offset=offset)
    path = model.path()
    for i in (3, 30, 99):
        assert_close(path.params[i], model.fit(lam=path.lams[i]).params, 1e-7)


def test_columns_that_screening_misses(monkeypatch):
    monkeypatch.setattr(screening, "_MARGIN", 1.5)
    check("plain", 40, 300, steps=30)


@pytest.mark.parametrize("kind", KINDS)
def test_descent_alone(kind, monkeypatch):
    monkeypatch.setattr(pivoting, "_BOLD_STEPS", 1)
    check(kind, 25, 70, steps=3)


def test_a_wrong_answer_is_refused(monkeypatch):
    monkeypatch.setattr(active_set, "_SLACK", 0.2)
    with pytest.raises(ir.FitError, match="optimality conditions"):
        check("plain", 80, 20, steps=40)


def test_lasso_path_starts_at_zero_and_never_outnumbers_the_rows():
    path = check("plain", 20, 300)
    assert path.df[0] == 0 < path.df[1]
    assert_close(path.df, np.count_nonzero(path.params[:, 1:], axis=1))
    assert path.df.max() <= 19


@pytest.mark.parametrize("ratio", [1, 0.01, 0])
def test_no_square_matrix_when_wide(ratio):
    rng = np.random.default_rng(0)
    exog = ir.add_constant(rng.normal(size=(30, 6_000)))
    tracemalloc.start()
    ir.ElasticNet(1e3 * rng.normal(size=30), exog, l1_ratio=ratio).fit(lam=100).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6_000**2 / 10


@pytest.mark.parametrize("lam", [1e-3, 5, 1e5])
@pytest.mark.parametrize("ratio", [0, 0.01])
@pytest.mark.parametrize(("n", "p"), [(70, 12), (30, 140)])
def test_edf_is_the_trace_of_the_hat_matrix(n, p, ratio, lam):
    rng = np.random.default_rng(p)
    exog, w = ir.add_constant(columns("correlated", n, p, rng)), rng.uniform(0.2, 3, n)
    options = {"l1_ratio": ratio, "weights": w, "unpenalized": ["x2"], "standardize": False}
    res = ir.ElasticNet(rng.normal(size=n), exog, **options).fit(lam=lam)
    used = res.params != 0
    roots = np.sqrt(lam * (1 - ratio)) * ~np.isin(np.arange(p + 1), [0, 2])
    stacked = np.vstack([exog * np.sqrt(w)[:, None], np.diag(roots)])[:, used]
    assert_close(res.edf, np.sum(np.linalg.qr(stacked)[0][:n] ** 2), 1e-9)


@pytest.mark.parametrize("copied", [False, True])
def test_a_held_out_row_cannot_bar_its_folds_fit(copied, monkeypatch):
    monkeypatch.setattr(column_problems, "_LEAST_ROUGH", 0 if copied else np.inf)
    rng = np.random.default_rng(0)
    exog, folds = ir.add_constant(rng.uniform(size=(400, 32))), np.arange(400) % 2
    y, family = rng.gamma(20, 1 / 20 / (1.2 - exog[:, 1])), ir.families.Gamma()
    exog[0, 1], y[0] = 3, 6  # The other fold's fit gives this row a negative mean.
    res = ir.Lasso(y, exog, family=family).fit(folds=folds)
    losses = np.zeros(len(res.cv.lams))
    for out in (folds == 0, folds == 1):
        etas = ir.Lasso(y[~out], exog[~out], family=family).path(res.cv.lams / 2).params @ exog.T
        ratios = (y * etas)[:, out]
        deviances = 2 * (ratios - 1 - np.log(abs(ratios))).sum(axis=1)
        losses += np.where(ratios.min(axis=1) > 0, deviances / 400, np.inf)
    assert np.isinf(losses[-1])
    np.testing.assert_allclose(res.cv.mean, losses, rtol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("power", "unit"), [(2, 1e16), (3, 1e11), (1.5, 1e-20)])
def test_the_unit_of_a_positive_response_changes_no_slope(power, unit):
    rng = np.random.default_rng(1)
    exog = ir.add_constant(rng.normal(size=(100, 5)))
    y, family = rng.gamma(4, np.exp(exog[:, 1] / 3)), ir.families.Tweedie(var_power=power)
    options = {"family": family, "offset": rng.uniform(size=100)}
    plain, scaled = (ir.Lasso(each, exog, **options).path(n_lams=8) for each in (y, y * unit))
    assert_close(scaled.params[:, 1:], plain.params[:, 1:], 1e-7)


@pytest.mark.filterwarnings("error")
def test_a_solution_on_the_links_edge_is_refused_by_name():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 9))
    y = (X[:, :3].sum(axis=1) + rng.logistic(size=300) > 0) * 1.0
    with pytest.raises(ir.FitError, match="a link with no edge"):
        ir.Lasso(y, ir.add_constant(X), family=ir.families.Binomial(ir.families.links.Log())).path()


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("lam", [1e-5, 3])
def test_wide_ridge_is_least_squares_on_added_rows(lam, unit, make):
    rng = np.random.default_rng(2)
    exog, w = ir.add_constant(columns("correlated", 30, 140, rng)), rng.uniform(0.2, 3, 30)
    y, roots = unit * rng.normal(size=30), np.sqrt(lam) * (np.arange(141) > 1)
    model = ir.Ridge(y, make(exog), weights=w, unpenalized=[1], standardize=False)
    stacked = np.vstack([exog * np.sqrt(w)[:, None], np.diag(roots)])
    exact = np.linalg.lstsq(stacked, np.append(y * np.sqrt(w), np.zeros(141)))[0]
    for params in (model.fit(lam=lam).params, model.path(lam * np.arange(1, 7)).params[0]):
        assert np.linalg.norm(params - exact) < 1e-8 * np.linalg.norm(exact)
