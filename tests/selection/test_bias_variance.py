"""The simulated parts of the error, against the closed forms for linear smoothers."""

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close

DATA = pd.DataFrame({"x": np.linspace(-1, 1, 40)})


def truth(frame):
    return np.sin(3 * frame.x)


def polynomial(degree):
    return lambda frame: ir.ols(f"y ~ poly(x, {degree}, raw=True)", frame).fit()


def closed_form(smoother, mean, target, variances):
    """Bias² and variance of the predictions Hy."""
    return np.mean((smoother @ mean - target) ** 2), np.mean(smoother**2 @ variances)


def projection(degree, new=DATA):
    return np.vander(new.x, degree + 1) @ np.linalg.pinv(np.vander(DATA.x, degree + 1))


def test_least_squares_across_degrees():
    parts = ir.bias_variance({d: polynomial(d) for d in (1, 3, 9)}, truth, DATA, 0.5, reps=300)
    for degree, row in parts.table.iterrows():
        bias2, variance = closed_form(
            projection(degree), truth(DATA), truth(DATA), np.full(40, 0.25)
        )
        assert_close(variance, 0.25 * (degree + 1) / 40)
        # The variance is a mean of χ² variables, with 300 × (degree + 1) degrees of freedom in all.
        assert_close(row.variance, variance, 3 * (2 / 300 / (degree + 1)) ** 0.5)
        assert_close(row.bias2, bias2, 0, 1e-3)
        assert abs(row.mse - (bias2 + variance + 0.25)) < 3 * row.mse_se
    assert_close(parts.mse, parts.bias2 + parts.variance + parts.noise)
    assert parts.mse.idxmin() == 3
    assert_close(parts.pointwise[3]["variance"].mean(), parts.variance[3], 0.01)


def test_new_rows_and_unequal_noise():
    def sigma(frame):
        return 0.6 + 0.5 * frame.x

    new = pd.DataFrame({"x": [0.0, 0.9, 1.2]}, list("abc"))
    parts = ir.bias_variance(polynomial(2), truth, DATA, sigma, reps=400, at=new)
    bias2, variance = closed_form(projection(2, new), truth(DATA), truth(new), sigma(DATA) ** 2)
    assert_close(parts.bias2, bias2, 0.1)
    assert_close(parts.variance, variance, 0.2)
    assert_close(parts.noise, np.mean(sigma(new) ** 2))
    assert list(parts.pointwise.index) == list("abc")


def test_without_noise_all_is_bias():
    def from_arrays(frame):
        return ir.OLS(frame.y, ir.add_constant(frame.x)).fit()

    parts = ir.bias_variance(from_arrays, truth, DATA, sigma=0, reps=2)
    assert_close(parts.bias2, closed_form(projection(1), truth(DATA), truth(DATA), np.zeros(40))[0])
    assert (parts.variance, parts.noise) == (0, 0)


def test_seed_repeats_and_the_data_stay_as_they_were():
    data = DATA.copy()
    first, again, other = (
        ir.bias_variance(polynomial(1), truth, data, reps=5, **seed)
        for seed in ({}, {}, {"seed": 1})
    )
    assert first.mse == again.mse != other.mse
    assert data.equals(DATA)
    assert "5 simulated" in str(first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fit": lambda d: ir.ols("y ~ x", d)}, r"\.fit\(\)"),
        ({"fit": lambda d: ir.ols("x ~ y", d).fit()}, "simulated one"),
        ({"fit": lambda d: ir.ols("y ~ x.shift(1)", d).fit()}, "missing on 1 row"),
        ({"truth": np.zeros(40)}, "functions"),
        ({"truth": lambda d: d.x.where(d.x > 0)}, "every row"),
        ({"sigma": -1}, "standard deviation"),
        ({"reps": 1}, "reps"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.bias_variance(**{"fit": polynomial(1), "truth": truth, "data": DATA} | changes)


def test_ridge_across_penalties():
    formula, x = "y ~ poly(x, 6, raw=True)", np.vander(DATA.x, 7)[:, :-1]
    procedures = {
        lam: lambda frame, lam=lam: ir.ridge(formula, frame).fit(lam=lam) for lam in (0.01, 1, 30)
    }
    parts = ir.bias_variance(procedures, truth, DATA, 0.5, reps=200)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    for lam, row in parts.table.iterrows():
        smoother = 1 / 40 + x @ np.linalg.solve(x.T @ x + lam * np.eye(6), x.T)
        bias2, variance = closed_form(smoother, truth(DATA), truth(DATA), np.full(40, 0.25))
        assert_close(row.variance, variance, 0.15)
        assert_close(row.bias2, bias2, 0.1, 1e-3)
        assert abs(row.mse - (bias2 + variance + 0.25)) < 3 * row.mse_se
    assert parts.bias2.is_monotonic_increasing
    assert parts.variance.is_monotonic_decreasing
