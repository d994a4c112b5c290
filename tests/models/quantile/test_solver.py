"""The quantile solver is exact, by a linear program's optimum or by the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import inferreg as ir
from inferreg.models.quantile import band as quantile_band
from inferreg.models.quantile import rows as quantile_rows
from inferreg.models.quantile.solver import check_loss, marginal_quantiles, quantile_fits
from tests.support import assert_close

QUANTILES = [0.01, 0.25, 0.5, 0.9]
KINDS = ["normal", "unequal", "cauchy", "leverage", "counts", "zeros", "grid", "cells", "rare"]
KINDS += ["sorted", "mostly exact", "collinear"]


def problem(kind, n, p, seed=0):
    rng = np.random.default_rng([seed, n, p])
    x, noise = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))]), rng.normal(size=n)
    match kind:
        case "unequal":
            noise *= np.exp(x[:, -1])
        case "cauchy":
            noise = rng.standard_cauchy(n)
        case "leverage":
            x[:, 1:] = rng.standard_cauchy((n, p - 1))
        case "counts":
            return x, rng.poisson(np.exp(0.5 + x[:, -1] / 50)).astype(float)
        case "zeros":
            return x, np.maximum(x[:, -1] + noise - 1, 0)
        case "grid":
            x[:, 1:] = rng.integers(0, 3, (n, p - 1))
            return x, np.round(x.sum(axis=1) / 3 + noise)
        case "cells":
            cell = rng.integers(0, p, n)
            x[:, 1:] = cell[:, None] == np.arange(1, p)
            return x, rng.poisson(1 + cell / 3).astype(float)
        case "rare":
            for j in range(1, p // 2 + 1):
                x[:, j] = np.isin(np.arange(n), rng.choice(n, j, replace=False))
            noise /= 20
        case "mostly exact":
            noise *= rng.random(n) < 0.3
        case "collinear":
            x[:, -1] = x[:, : max(p - 1, 1)].sum(axis=1)
    y = x.sum(axis=1) + noise
    order = np.argsort(y) if kind == "sorted" else np.arange(n)
    return x[order], y[order]


def solve(x, y, quantiles, weights=None):
    return quantile_fits(ir.QuantReg(y, x, weights=weights).design.rows, quantiles)


def least_loss(x, y, q, weights):
    """The optimum of the dual program."""
    bounds = np.outer(weights, [q - 1, q])
    return -linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun


def assert_optimal(x, y, fit):
    """Slopes in [q − 1, q] for the rows on the plane balance those of all the others."""
    residuals = y - x @ np.nan_to_num(fit.params)
    on = np.abs(residuals) < 1e-11 * (1 + np.abs(y))
    pull = (fit.q - (residuals[~on] < 0)) @ x[~on]
    tied, counts = np.unique(x[on], axis=0, return_counts=True)
    bounds = np.outer(counts, [fit.q - 1, fit.q])
    assert linprog(np.zeros(len(tied)), A_eq=tied.T, b_eq=-pull, bounds=bounds).status == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "p"), [(8, 1), (13, 2), (60, 4), (150, 42)])
def test_loss_is_that_of_a_linear_program(kind, n, p):
    x, y = problem(kind, n, p)
    weights = np.random.default_rng(n).uniform(0.1, 3, n) if n % 4 else np.ones(n)
    for fit in solve(x, y, QUANTILES, weights):
        loss = weights @ check_loss(fit.q, y - x @ np.nan_to_num(fit.params))
        assert_close(loss, least_loss(x, y, fit.q, weights), 1e-10, 1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_meet_the_optimality_conditions(kind):
    x, y = problem(kind, 8_000, 6)
    for fit in solve(x, y, QUANTILES):
        assert_optimal(x, y, fit)


@pytest.mark.parametrize("kind", ["unequal", "cells"])
def test_many_rows_and_columns_meet_them(kind):
    x, y = problem(kind, 7_000, 41)
    assert_optimal(x, y, solve(x, y, [0.3])[0])


@pytest.mark.parametrize("kind", ["normal", "cauchy", "counts", "rare", "sorted"])
def test_few_rows_are_gathered(kind, monkeypatch):
    sizes, solve_band = [], quantile_band.solve

    def spy(data, q, coef, band, *rest):
        sizes.append(band.n)
        return solve_band(data, q, coef, band, *rest)

    monkeypatch.setattr(quantile_band, "solve", spy)
    solve(*problem(kind, 100_000, 4), [0.5])
    assert len(sizes) <= 5
    assert max(sizes) < 10_000


@pytest.mark.parametrize("kind", ["normal", "counts", "rare"])
def test_bands_give_the_plane_of_all_rows(kind, monkeypatch):
    x, y = problem(kind, 6_000, 5)
    weights = np.random.default_rng(1).choice([0.01, 1, 30], len(y))
    banded = solve(x, y, QUANTILES, weights)
    monkeypatch.setattr(quantile_rows, "band_size", lambda rank: len(y))
    for first, second in zip(banded, solve(x, y, QUANTILES, weights), strict=True):
        assert_close(first.params, second.params, 1e-10, 1e-12)
        assert first.unique == second.unique


@pytest.mark.parametrize("n", [200, 5_000])
def test_the_size_of_an_outlier_does_not_matter(n):
    x, y = problem("normal", n, 3)
    fits = [solve(x, np.where(np.arange(n) == 7, wild, y), [0.5])[0] for wild in (1e3, 1e30)]
    assert_close(fits[1].params, fits[0].params, 1e-12)


@pytest.mark.parametrize("q", [1e-12, 1 - 1e-12])
def test_extreme_quantiles_give_the_envelope(q):
    x, y = problem("normal", 3_000, 3)
    sign = 1 if q < 0.5 else -1
    envelope = linprog(-sign * x.sum(axis=0), sign * x, sign * y, bounds=(None, None)).x
    assert_close(solve(x, y, [q])[0].params, envelope)


@pytest.mark.parametrize("seed", range(30))
def test_uniqueness_is_that_of_the_optimal_face(seed):
    x, y = problem(["grid", "cells"][seed % 2], 16, 3, seed)
    (fit,) = solve(x, y, [0.5])
    equations = np.hstack([x, np.eye(16), -np.eye(16)])
    loss, bounds = np.append(np.zeros(3), np.full(32, 0.5)), [(None, None)] * 3 + [(0, None)] * 32
    least = least_loss(x, y, 0.5, np.ones(16))
    along = np.append([1, np.e, np.pi], np.zeros(32))
    ends = [linprog(s * along, [loss], [least + 1e-9], equations, y, bounds).fun for s in (1, -1)]
    assert fit.unique == (abs(sum(ends)) < 1e-5)


@pytest.mark.parametrize("n", [40, 4_000])
def test_the_choice_among_solutions_is_repeatable(n):
    rng = np.random.default_rng(2)
    cell, y = np.arange(n) % 4, rng.normal(size=n)
    x = np.column_stack([np.ones(n), cell[:, None] == [1, 2, 3]])
    lower = np.array([np.quantile(y[cell == j], 0.5, method="lower") for j in range(4)])
    for order in (np.arange(n), rng.permutation(n), np.argsort(y)):
        (fit,) = solve(x[order], y[order], [0.5])
        assert not fit.unique
        assert_close(x[:4] @ fit.params, lower, 1e-12)


def test_marginal_quantiles_are_order_statistics():
    y = np.random.default_rng(3).poisson(40, 9_001) / 7
    rows = ir.QuantReg(y, np.ones(len(y))).design.rows
    found = marginal_quantiles(rows, lambda block: (block.y, None), QUANTILES)
    assert_close(found, np.quantile(y, QUANTILES, method="inverted_cdf"), 1e-14)


def levelled(kind, n, levels):
    rng = np.random.default_rng(n)
    g = rng.integers(0, levels, n) if kind != "rare" else np.minimum(rng.zipf(1.4, n), levels)
    x, y = rng.normal(size=(2, n))
    y = rng.poisson(2 + g % 3) if kind == "counts" else y * (1 + g % 3) + x + np.sin(g)
    data = {"y": y, "x": x, "g": g, "h": rng.integers(0, 13, n), "w": rng.uniform(0.1, 3, n)}
    return data | {"x": x.round(), "y": y.round()} if kind == "grid" else data


@pytest.mark.parametrize("kind", ["unequal", "rare", "counts", "grid"])
@pytest.mark.parametrize(
    "terms", ["C(g) + x", "0 + C(g)", "C(g) * x", "x + C(h) + C(g)", "np.cos(g) + C(g) + x"]
)
def test_dummies_kept_as_codes_give_the_fit_of_their_columns(kind, terms, monkeypatch):
    model = ir.quantreg(f"y ~ {terms}", levelled(kind, 700, 70))
    x, y, quantiles = np.asarray(model.exog), np.asarray(model.endog), [0.1, 0.5]
    fits = quantile_fits(model.design.rows, quantiles)
    monkeypatch.setattr(quantile_rows, "_MOST_INFLATION", 0)
    for coded, expanded in zip(fits, quantile_fits(model.design.rows, quantiles), strict=True):
        assert_optimal(x, y, coded)
        assert_close(coded.params, expanded.params, 1e-9, 1e-10)
        assert coded.unique == expanded.unique


@pytest.mark.parametrize("kind", ["unequal", "rare", "counts"])
def test_bands_of_coded_dummies_give_the_plane_of_all_rows(kind, monkeypatch):
    rows = ir.quantreg("y ~ C(g) + x", levelled(kind, 45_000, 45), weights="w").design.rows
    banded = quantile_fits(rows, [0.1, 0.5])
    monkeypatch.setattr(quantile_rows, "band_size", lambda rank: rows.n)
    for first, second in zip(banded, quantile_fits(rows, [0.1, 0.5]), strict=True):
        assert_close(first.params, second.params, 1e-10, 1e-12)


@pytest.mark.parametrize("terms", ["C(g)", "0 + C(g)"])
@pytest.mark.parametrize(("n", "levels"), [(300, 20), (8_000, 600)])
def test_each_level_gets_its_own_lower_quantile(n, levels, terms):
    data = pd.DataFrame(levelled("unequal", n, levels))
    (fit,) = quantile_fits(ir.quantreg(f"y ~ {terms}", data).design.rows, [0.25])
    ordered = data.groupby("g").y.apply(np.quantile, 0.25, method="inverted_cdf")
    heights = fit.params[0] + np.append(0, fit.params[1:]) if terms == "C(g)" else fit.params
    assert_close(heights, ordered, 0, 1e-12)
