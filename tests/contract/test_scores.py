"""Every fit's scores are the slopes of its loss, and its sandwich is built from them."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
import pytest
from scipy.linalg import sqrtm

from inferreg.core.least_squares import LinearFit
from inferreg.data.block import as_proportions
from inferreg.models.gam.solver import GAMFit
from inferreg.models.iv.solver import IVFit
from inferreg.models.quantile.solver import QuantileFit
from inferreg.models.robust.solver import RobustFit
from tests.contract.case import all_cases, table
from tests.support import assert_close

WITH_SCORES = [
    case for case in all_cases() if "t_test" in case.members and "test_scores" not in case.exempt
]
pytestmark = pytest.mark.parametrize("tested", WITH_SCORES, ids=lambda case: case.name)


def following(fit, block, directions):
    """How predictors move if the effects are refitted, with the slopes held a step away."""
    block = block.reweighted(fit.scores(block).weights)
    return fit.projection.owner.applied(block, block.dot(directions).T.copy()).T


@singledispatch
def losses(fit, block, step):
    """Each row's part in what the fit minimises, with θ moved by a step."""
    block = as_proportions(block)
    if fit.projection.rank:
        eta = fit.predictor(block) + following(fit, block, step[:, None])[:, 0]
        return fit.response.loss(block, eta) * block.row_weights / 2
    return replace(fit, theta=fit.theta + step).loss(block) * block.row_weights / 2


@losses.register
def _(fit: LinearFit, block, step):
    seen = fit.projection(block)
    return (seen.target - seen.dot(fit.centred + step)) ** 2 * block.row_weights / 2


@losses.register
def _(fit: IVFit, block, step):
    # The second stage's, about the residuals of the columns themselves.
    return (fit.residuals(block) - fit.projection(block).dot(step)) ** 2 * block.row_weights / 2


@losses.register
def _(fit: QuantileFit, block, step):
    # On the fit itself the loss has a corner, and the score is taken as zero.
    off = fit.residuals(block) != 0
    return replace(fit, theta=fit.theta + step).loss(block) * block.row_weights * off


@losses.register
def _(fit: RobustFit, block, step):
    return fit.scale**2 * fit.method.norm.rho(fit.standardised(block, fit.theta + step))


def slopes(function, directions):
    """Central differences along each of some directions."""
    return np.array([function(1e-5 * d) - function(-1e-5 * d) for d in directions.T]).T / 2e-5


def numerical_scores(result):
    fit, block = result.fit, result.design.rows.collect("a test")
    return -slopes(lambda step: losses(fit, block, step), fit.root)


@singledispatch
def inverse_curvature(fit, result):
    curvature = fit.curvature(result.design.rows)
    return np.eye(fit.rank) if curvature is None else np.linalg.inv(curvature)


@inverse_curvature.register
def _(fit: QuantileFit, result):
    """From V = H⁻¹MH⁻¹ for independent rows, whose M is known."""
    block = result.design.rows.collect("a test")
    basis = block.dot(fit.root) * block.row_precision[:, None]
    half = sqrtm(basis.T @ basis * fit.q * (1 - fit.q))
    factor = result.get_robustcov_results("nid").covariance.factor
    return np.linalg.solve(half, np.linalg.solve(half, sqrtm(half @ factor @ factor.T @ half)).T)


def test_scores_are_slopes_of_the_loss(tested):
    result = tested.run()
    found = result.fit.scores(result.design.rows.collect("a test")).along(result.fit.root)
    assert_close(found, numerical_scores(result), 1e-5, 1e-6 * np.abs(found).max())


def test_sandwich_is_built_from_the_scores(tested):
    result = tested.run()
    firms = result.design.per_row(table().firm, "firm").to_numpy()
    fit, scores = result.fit, numerical_scores(result)
    sums = np.array([scores[firms == firm].sum(axis=0) for firm in np.unique(firms)])
    loadings = fit.coordinates.to_user(fit.root) @ inverse_curvature(fit, result)
    expected = loadings @ sums.T @ sums @ loadings.T
    if isinstance(fit, GAMFit):
        bread = loadings @ fit.root.T
        expected += fit.dispersion * bread * fit.penalty @ bread.T
    found = result.get_robustcov_results("cluster", groups=firms, use_correction=False).cov_params()
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_close(np.asarray(found) / scale, expected / scale, 0, 1e-5)


def test_jacobian_is_the_slope_of_the_prediction(tested):
    result = tested.run()
    fit, block = result.fit, result.design.rows.collect("a test")
    found = np.array(list(fit.jacobian(block, fit.root)))
    if fit.projection.rank:
        expected = (
            following(fit, block, fit.root) * fit.response.jacobian(fit.predictor(block))[:, 0]
        )
    else:
        expected = slopes(lambda step: fit.predict(block, fit.theta + step), fit.root)
    assert_close(found, expected.reshape(found.shape), 1e-5, 1e-7 * np.abs(found).max())
