"""Models that the package lacks get everything from the contract, with no edit to a shared layer."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import inferreg as ir
from inferreg.core.fit import Fit
from inferreg.core.least_squares import least_squares
from inferreg.core.parameters import Coordinates, ParameterBlock
from inferreg.core.projection import Projection
from inferreg.core.response_map import ResponseMap
from inferreg.core.scores import Scores
from inferreg.covariance.specification import Specification
from inferreg.records import frozen, record
from tests.contract.case import COVARIANCES, SANDWICHES
from tests.contract.members import MEMBERS, QUESTIONS, TESTS
from tests.support import assert_close, table

DATA = table().assign(unit=lambda d: d.firm, batch=lambda d: d.index % 11)


@pytest.fixture(scope="module")
def truncated():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
    code, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": "example"}
    assert len(code.splitlines()) < 100
    exec(code, names)
    return names["TruncatedPoisson"].from_formula("events ~ x + z + g", DATA[DATA.events > 0])


def test_the_manuals_model_agrees_with_statsmodels(truncated):
    from statsmodels.discrete.truncated_model import TruncatedLFPoisson

    theirs = TruncatedLFPoisson(truncated.endog, truncated.exog).fit(method="newton", disp=0)
    ours = truncated.fit()
    assert_close(ours.params, theirs.params, 1e-7)
    assert_close(ours.bse, theirs.bse, 1e-5)
    assert_close(ours.predict(), theirs.predict(), 1e-7)
    scores, bread = theirs.model.score_obs(theirs.params), theirs.cov_params()
    assert_close(
        truncated.fit(cov_type="HC0").cov_params(), bread @ scores.T @ scores @ bread, 1e-4
    )


@pytest.mark.parametrize("kind", sorted(SANDWICHES))
def test_the_manuals_model_has_everything(truncated, kind, tmp_path):
    result = truncated.fit(**COVARIANCES[kind])
    assert_close(result.bse / truncated.fit().bse, np.ones(len(result.params)), 0.6)
    for member in sorted(TESTS - {"bootstrap"} if kind == "two-way" else TESTS):
        MEMBERS[member](result, DATA[:5])
    assert "events" in ir.summary_col([result]).as_latex()
    result.save(tmp_path / "result")
    loaded = ir.load(tmp_path / "result")
    assert str(loaded) == str(result)
    assert_close(QUESTIONS["predict"](loaded, DATA), result.predict(DATA))


class Instruments(Projection):
    def __call__(self, block):
        return block.with_(values=[block.extras["fitted"]], shift=np.zeros(2))


def test_instruments_as_a_projection_get_the_right_sandwich():
    rng = np.random.default_rng(0)
    z, u, v = rng.normal(size=(3, 500))
    x = z + u + v
    y, exog = 1 + 3 * x + u * (1 + np.abs(z)), ir.add_constant(x)
    fitted = ir.add_constant(ir.OLS(x, ir.add_constant(z)).fit().predict())
    model, second = ir.OLS(y, exog), least_squares(ir.OLS(y, fitted).design.rows)
    rows = model.design.rows.with_extras({"fitted": (fitted - model.design.rows.shift).T})
    model.design = replace(model.design, memory=rows)
    fit = replace(least_squares(rows.mapped(Instruments())), projection=Instruments())
    fit = replace(fit, coordinates=Coordinates.of(rows), params=second.params)
    scores = fitted * (y - exog @ second.params)[:, None] @ np.linalg.inv(fitted.T @ fitted)
    result = ir.LinearResults.of(model, "2SLS", fit, Specification("HC0"))
    assert_close(result.cov_params(), scores.T @ scores)
    with pytest.raises(ir.FitError, match="refitted"):
        result.bootstrap(reps=20)


@record("test-lognormal-mean")
class LognormalMean(ResponseMap):
    def mean(self, eta):
        return np.exp(eta[:, 0] + eta[:, 1] / 2)

    def jacobian(self, eta):
        return self.mean(eta)[:, None, None] * np.array([1, 0.5])


@frozen
class LognormalFit(Fit):
    def scores(self, block):
        mean, variance = self.predictor(block).T
        ratio = (np.log(block.y) - mean) / variance
        return Scores.of_predictors(self.blocks, block, [ratio, (ratio**2 - 1 / variance) / 2])


@record("test-lognormal")
class LognormalResults(ir.InferentialResults):
    fit: LognormalFit


def lognormal(model, **options):
    rows = model.design.rows
    linear = least_squares(rows.mapped(lambda block: block.with_(y=np.log(block.y))))
    size, variance = len(linear.theta), linear.rss / linear.nobs
    root = np.pad(linear.root * variance**0.5, (0, 1))
    root[-1, -1], padded = (
        variance * (2 / linear.nobs) ** 0.5,
        partial(np.pad, pad_width=[(0, 0), (0, 1)]),
    )
    fit = LognormalFit.like(
        linear,
        coordinates=Coordinates(
            padded(linear.coordinates.shift), padded(linear.coordinates.constant)
        ),
        params=np.append(linear.params, variance),
        theta=np.append(linear.theta, variance),
        root=root,
        null=np.zeros((size + 1, 0)),
        dispersion=1.0,
        df_resid=linear.df_resid - 1,
        blocks=(
            ParameterBlock(None, 0, size),
            ParameterBlock("variance", size, size + 1, auxiliary=True),
        ),
        response=LognormalMean(),
    )
    return LognormalResults.of(model, "Lognormal", fit, Specification.of(**options))


def test_an_auxiliary_parameter_enters_every_standard_error(tmp_path):
    model = ir.ols("positive ~ x + g", DATA)
    result, exog, logs = lognormal(model, cov_type="HC0"), model.exog, np.log(model.endog)
    params = result.params.to_numpy()
    assert result.names[-1] == "variance" and result.df_model == len(params) - 2

    def slopes(function):
        return optimize.approx_fprime(params, function, 1e-7)

    scores = slopes(lambda b: stats.norm.logpdf(logs, exog @ b[:-1], b[-1] ** 0.5))
    bread = lognormal(model).cov_params().to_numpy()
    covariance = bread @ scores.T @ scores @ bread
    assert_close(result.bse, covariance.diagonal() ** 0.5, 1e-4)

    def means(b):
        return np.exp(exog @ b[:-1] + b[-1] / 2)

    gradient = slopes(means)
    assert_close(
        result.get_prediction().se_mean, np.vecdot(gradient @ covariance, gradient) ** 0.5, 1e-4
    )
    j, effects = result.names.index("x"), result.get_margeff().summary_frame().loc["x"]
    gradient = slopes(lambda b: b[j] * means(b).mean())
    assert_close(
        effects.iloc[:2],
        [params[j] * means(params).mean(), (gradient @ covariance @ gradient) ** 0.5],
        1e-4,
    )
    assert_close(result.predict(DATA, which="linear"), exog @ params[:-1])
    assert_close(result.wald_test_terms().loc["x", "statistic"], result.tvalues["x"] ** 2)
    result.save(tmp_path / "result")
    assert_close(ir.load(tmp_path / "result").predict(DATA), means(params))
