"""Maxima at which some means are at a limit of their range."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import inferreg as ir
from inferreg.families import links
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("error")

F = ir.families
RISK, RATE = F.Binomial(links.Log()), F.Poisson(links.Identity())


def steep(n, seed=0):
    """Responses that are certain at both ends of x."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=n), rng.normal(size=n)
    level = np.clip(1.6 * x - 0.4, 0, None)
    columns = {"x": x, "z": z, "g": rng.choice(list("abc"), n), "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(columns).assign(
        o=rng.uniform(0, 0.02, n),
        event=1 * (rng.random(n) < level),
        count=rng.poisson(5 * level**2 * rng.gamma(2, 0.5, n)),
        amount=rng.normal(5 * level**3, 0.3),
    )


@pytest.mark.parametrize(
    ("y", "family"),
    [
        ("event", RISK),
        ("event", F.Binomial(links.Identity())),
        ("event", F.Binomial(links.InversePower())),
        ("count", RATE),
        ("count", F.Poisson(links.Sqrt())),
        ("count", F.NegativeBinomial(links.Identity(), alpha=None)),
        ("amount", F.Gaussian(links.Sqrt())),
    ],
)
@pytest.mark.parametrize("n", [80, 500, 40_000])
def test_optimality_conditions(y, family, n):
    """The score is a combination, with no negative weight, of the outward normals that bind."""
    data = steep(n)
    result = ir.glm(f"{y} ~ x + z + g", data, family=family, weights="w", offset="o").fit()
    x, eta, mu = result.model.exog, result.predict(which="linear").to_numpy(), result.mu
    scores = data.w * result.resid / result.family.variance(mu) * family.link.inverse_deriv(eta)
    low, high = family.domain
    assert low < eta.min() and eta.max() < high
    outward = np.vstack([-x[eta < low + 1e-9], x[eta > high - 1e-9]])
    assert optimize.nnls(outward.T, scores @ x)[1] < 1e-9 * n
    assert f"on the edge: the mean of {len(outward)} row" in " ".join(result.summary().notes)
    assert (result.bse > 0).all()


def test_a_line_through_the_origin():
    x, y = np.arange(8), np.array([0, 0, 0, 0, 1, 3, 8, 9])
    result = ir.glm("y ~ x", {"x": x, "y": y}, family=RATE).fit()
    assert_close(result.params, [0, 21 / 28], atol=1e-9)
    assert_close(result.llf, stats.poisson(x * 21 / 28).logpmf(y).sum())
    design = result.model.exog[4:]
    observed = (design.T * (y[4:] / result.mu[4:] ** 2)) @ design
    assert_close(result.cov_params(), np.linalg.inv(observed), 1e-4)


def test_a_group_in_which_every_trial_succeeds():
    cells = {"g": ["a", "b"], "hits": [6, 20], "misses": [14, 0]}
    result = ir.glm("hits + misses ~ 0 + g", cells, family=RISK).fit()
    assert_close(result.mu, [0.3, 1])
    assert_close(result.bse, [(0.7 / 6) ** 0.5, 0], atol=1e-7)
    limits = result.conf_int(method="profile").loc["g[b]"]
    assert_close(limits, [-special.chdtri(1, 0.05) / 40, 0], 1e-6, 1e-6)


def test_a_line_that_lies_along_the_edge():
    cells = {"g": list("aaabbb"), "t": [0, 1, 2] * 2, "y": [2, 4, 6, 0, 0, 0]}
    assert_close(ir.glm("y ~ g * t", cells, family=RATE).fit().mu, cells["y"], atol=1e-8)


def test_profile_and_deviance_tests_follow_the_edge():
    data = steep(120)
    result = ir.glm("event ~ x", data, family=RISK).fit()

    def deviance(slope):
        def loss(gap):
            eta = slope * (data.x - data.x.max()) - gap
            return -2 * np.where(data.event, eta, np.log(-np.expm1(eta))).sum()

        return min(loss(1e-14), optimize.minimize_scalar(loss, bounds=(1e-14, 3)).fun)

    for limit in result.conf_int(method="profile").loc["x"]:
        assert_close(deviance(limit) - result.deviance, special.chdtri(1, 0.05), 1e-5)
    larger = ir.glm("event ~ x + g", data, family=RISK).fit()
    assert_close(ir.anova_lm(larger)["resid_deviance"], [result.deviance, larger.deviance], 1e-8)


def test_the_same_edge_from_any_source(tmp_path):
    data = steep(400)
    result = ir.glm("event ~ x + z", data, family=RISK).fit()
    result.save(tmp_path / "fit")
    assert str(ir.load(tmp_path / "fit")) == str(result)
    for other in (dd.from_pandas(data, 3), data.assign(x=data.x + 1e4)):
        again = ir.glm("event ~ x + z", other, family=RISK).fit()
        assert_close([again.params[1:], again.bse[1:]], [result.params[1:], result.bse[1:]], 1e-7)


@pytest.mark.parametrize("link", [links.Log(), links.InversePower()])
def test_separation_is_not_an_edge(link):
    data = steep(200).assign(event=lambda d: d.event * (d.g != "b"))
    with pytest.raises(ir.FitError, match="separation by 'g'"):
        ir.glm("event ~ x + g", data, family=F.Binomial(link)).fit()
