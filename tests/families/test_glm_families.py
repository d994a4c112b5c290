"""Links and families against their definitions."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import inferreg as ir
from inferreg.families import links
from tests.support import assert_close

F = ir.families
PROBABILITY = [links.Logit(), links.Probit(), links.Cauchy(), links.CLogLog(), links.LogLog()]
POSITIVE = [links.Log(), links.Identity(), links.Sqrt(), links.InversePower(), links.Power(-0.3)]
FAMILIES = [F.Binomial(link) for link in PROBABILITY + POSITIVE] + [
    kind(link)
    for kind in (
        F.Gaussian,
        F.Poisson,
        F.Gamma,
        F.InverseGaussian,
        partial(F.NegativeBinomial, alpha=1),
    )
    for link in [*POSITIVE, links.InverseSquared()]
]
MU, Y = np.array([0.05, 0.3, 0.55, 0.9]), np.array([0.2, 1.0, 0.1, 0.7])


def slope(function, at):
    step = 1e-6 * np.abs(at)
    return (function(at + step) - function(at - step)) / (2 * step)


@pytest.mark.parametrize("link", [*PROBABILITY, *POSITIVE, links.InverseSquared()], ids=repr)
def test_link(link):
    eta = link(MU)
    assert_close(link.inverse(eta), MU, 1e-13)
    assert_close(link.deriv(MU), slope(link, MU), 1e-7)
    assert_close(link.inverse_deriv2(eta), slope(link.inverse_deriv, eta), 1e-6)
    assert link.rising == (eta[1] > eta[0])


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_terms_are_derivatives_of_the_deviance(family):
    eta = family.link(MU)
    _, score, observed = family.terms(Y, eta, observed=True)
    assert_close(score, -slope(lambda at: family.unit_deviance(Y, at), eta) / 2, 1e-6)
    assert_close(observed, -slope(lambda at: family.terms(Y, at).score, eta), 1e-6, 1e-8)
    expected = family.link.inverse_deriv(eta) ** 2 / family.variance(MU)
    assert_close(family.terms(Y, eta).information, expected, 1e-12)
    assert_close(family.unit_deviance(MU, eta), 0, atol=1e-13)


@pytest.mark.parametrize(
    ("family", "y", "mu", "weight", "scale", "density"),
    [
        (F.Gaussian(), -1.5, 0.4, 2, 3, stats.norm(0.4, 1.5**0.5).logpdf(-1.5)),
        (F.Binomial(), 0.25, 0.4, 12, 1, stats.binom(12, 0.4).logpmf(3)),
        (F.Poisson(), 0, 2.5, 1, 1, stats.poisson(2.5).logpmf(0)),
        (F.Poisson(), 5_000, 5_100, 1, 1, stats.poisson(5_100).logpmf(5_000)),
        (F.NegativeBinomial(alpha=0.5), 7, 3, 1, 1, stats.nbinom(2, 0.4).logpmf(7)),
        (F.Gamma(), 2, 3, 2, 0.5, stats.gamma(4, scale=0.75).logpdf(2)),
        (F.InverseGaussian(), 2, 3, 2, 0.5, stats.invgauss(0.75, scale=4).logpdf(2)),
    ],
)
def test_likelihood(family, y, mu, weight, scale, density):
    y, eta = np.array([y], dtype=float), family.link(np.array([mu], dtype=float))
    found = family.saturated(y, weight, scale) - weight * family.unit_deviance(y, eta) / scale / 2
    assert_close(found[0], density, 1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "family", [*map(F.Binomial, PROBABILITY), F.Poisson(), F.NegativeBinomial(alpha=1)], ids=repr
)
def test_extreme_predictors_do_not_overflow(family):
    eta = np.array([-1e6, -800, -40, 40, 800, 1e6])
    for y in (np.zeros(6), np.ones(6)):
        assert np.isfinite(family.terms(y, eta, observed=True)).all()
    assert not np.isnan([family.link.inverse(eta), family.link.inverse_deriv(eta)]).any()


def test_tails_keep_their_digits():
    assert_close(F.Binomial().terms(np.ones(1), np.array([100.0])).score[0], np.exp(-100), 1e-13)
    far = F.NegativeBinomial(alpha=1).unit_deviance(
        np.full(3, 2.0), np.array([100.0, 500.0, -500.0])
    )
    assert_close(far, 2 * (np.array([100, 500, 1000]) + np.log(4 / 27)), 1e-13)
    probit = F.Binomial(links.Probit()).unit_deviance(np.ones(2), np.array([-60.0, 12.0]))
    assert_close(probit, -2 * stats.norm.logcdf([-60, 12]), 1e-12)


def test_spellings():
    assert F.Gamma(links.log) == F.Gamma(link=links.Log()) != F.Poisson()
    for bad in (
        lambda: F.Poisson("log"),
        lambda: F.Poisson(links.Logit()),
        lambda: F.NegativeBinomial(alpha=0),
        lambda: links.Power(0),
        lambda: ir.glm("y ~ x", {"y": [1], "x": [1]}, family="poisson"),
    ):
        with pytest.raises(ir.InferregError):
            bad()
