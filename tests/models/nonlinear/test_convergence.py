"""A fit is a minimum, or an error."""

import numpy as np
import pytest
from scipy import optimize

import inferreg as ir
from tests.support import assert_close

X = np.linspace(0.5, 10, 40)


def noise(seed, n=40):
    return np.random.default_rng(seed).normal(size=n)


def test_any_start_gives_a_minimum_or_an_error():
    y, rng, fitted = 8 / (1 + np.exp(4 - X)) + 0.3 * noise(0), np.random.default_rng(1), 0
    for values in rng.normal(size=(12, 3)) * 10.0 ** rng.integers(-1, 3, (12, 3)):
        start = dict(zip("abc", values, strict=True))
        try:
            result = ir.nls("y ~ a / (1 + exp(b - c * x))", {"x": X, "y": y}, start).fit(
                maxiter=200
            )
        except ir.FitError:
            continue
        fitted += 1
        a, b, c = result.params
        polished = optimize.least_squares(
            lambda p: y - p[0] / (1 + np.exp(p[1] - p[2] * X)), [a, b, c]
        )
        assert_close(2 * polished.cost, result.ssr)
    assert fitted >= 4


def test_a_maximum_is_not_reported():
    """At t = 0 the slope is exactly zero, and the point on the circle is the farthest from y."""
    data = {"u": [1.0, 0, 0], "v": [0.0, 1, 0], "y": [-2.0, 0, 1]}
    with pytest.raises(ir.FitError, match="not a minimum"):
        ir.nls("y ~ u * np.cos(t) + v * np.sin(t)", data, {"t": 0}).fit()


@pytest.mark.parametrize(
    ("curve", "y"),
    [
        ("a * x / (b + x)", X + 0.02 * X**2),
        ("a * (1 - exp(-b * x))", 5 - 0.1 * X),
        ("a * exp(-b * (x - 0.5))", np.append(3.0, np.zeros(39))),
        ("a * (x > 5) + exp(-b) * (x <= 5)", (X > 5) * (3 + noise(0))),
    ],
)
def test_a_parameter_that_runs_off_is_an_error(curve, y):
    with pytest.raises(ir.FitError):
        ir.nls(f"y ~ {curve}", {"x": X, "y": y}, {"a": 1, "b": 1}).fit(maxiter=200)


def test_too_few_steps():
    model = ir.nls(
        "y ~ a * exp(b * x)", {"x": X, "y": np.exp(-X) + noise(0) / 99}, {"a": 9, "b": 9}
    )
    with pytest.raises(ir.FitError, match="did not converge|told apart"):
        model.fit(maxiter=2)


@pytest.mark.parametrize("start", [{"a": 1, "b": 1}, {"a": 0, "b": 0}, {"a": 2, "b": 0.5}])
def test_data_without_noise(start):
    result = ir.nls("y ~ a * exp(-b * x)", {"x": X, "y": 2 * np.exp(-X / 2)}, start).fit()
    assert_close(result.params, [2, 0.5], 1e-13)
    assert result.ssr == 0


def test_a_joint_may_lie_on_an_observation():
    x, corners = np.arange(20.0), 0
    for seed in range(12):
        data = {"x": x, "y": 1 + np.maximum(x - 9, 0) + noise(seed, 20)}
        model = ir.nls("y ~ a + b * np.maximum(x - c, 0)", data, {"a": 0, "b": 1, "c": 8.5})
        result = model.fit()
        joint = result.params["c"]
        corners += abs(joint - round(joint)) < 1e-5
        for near in (joint - 1e-3, joint + 1e-3):
            assert ir.ols(f"y ~ np.maximum(x - {near}, 0)", data).fit().ssr > result.ssr
    assert corners


@pytest.mark.parametrize("seed", range(6))
def test_bounds_give_the_constrained_minimum(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 4)) + rng.normal(size=(30, 1))
    y, start = x @ rng.normal(size=4) + noise(seed, 30), dict.fromkeys("abcd", seed % 2)
    bounds = dict.fromkeys(start, (0, None))
    result = ir.NLS(y, x, "a * x1 + b * x2 + c * x3 + d * x4", start, bounds=bounds).fit()
    assert_close(result.params, optimize.nnls(x, y)[0])


def test_a_time_far_from_zero():
    y, curve = 4 * np.exp(-((X - 5) ** 2)) + noise(2) / 9, "y ~ a * exp(-((x - m) / s)**2)"
    near, far = (
        ir.nls(curve, {"x": X + shift, "y": y}, {"a": 3, "m": 4.5 + shift, "s": 2}).fit()
        for shift in (0, 1.7e9)
    )
    assert_close(far.params - [0, 1.7e9, 0], near.params, 1e-6)
    assert_close(far.bse, near.bse, 1e-5)


@pytest.mark.parametrize("rare", [3, 20_000])
def test_many_rows(rare):
    """The rows of a rare group may all be missed by the sample that the fit starts from."""
    x, g = np.random.default_rng(0).uniform(0, 4, 60_000), np.arange(60_000) >= 60_000 - rare
    y = (3 + g) * np.exp(-0.7 * x) + noise(1, 60_000)
    data, start = {"x": x, "g": g, "y": y}, {"a": 1, "d": 0, "b": 1}
    result = ir.nls("y ~ (a + d * g) * exp(-b * x)", data, start).fit()
    a, d, b = result.params
    slopes = np.exp(-b * x)[:, None] * np.column_stack([x**0, g, -x * (a + d * g)])
    step = ir.OLS(result.resid.to_numpy(), slopes).fit()
    assert_close(step.tvalues, 0, atol=1e-7)
    assert_close(result.bse, step.bse)
