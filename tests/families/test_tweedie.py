import numpy as np
import pandas as pd
import pytest
from scipy import stats

import inferreg as ir
from inferreg.families import Gamma, Tweedie, links
from tests.support import assert_close, reference

R = reference("responses")
DATA = pd.DataFrame(R["data"])


def test_against_mgcv():
    found = ir.glm("cost ~ g + x + z", DATA, family=Tweedie(var_power=1.4), weights="w").fit()
    for name, expected in R["tweedie"].items():
        assert_close(getattr(found, name), expected, 1e-7)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.97])
def test_density_is_a_poisson_sum_of_gamma_amounts(power):
    y, j = np.geomspace(1e-3, 1e3, 13), np.arange(1, 20_000)[:, None]
    claims, size = y ** (2 - power) / (0.3 * (2 - power)), 0.3 * (power - 1) * y ** (power - 1)
    terms = stats.poisson.pmf(j, claims) * stats.gamma.pdf(
        y, j * (2 - power) / (power - 1), 0, size
    )
    found = Tweedie(var_power=power).saturated(y, 1.0, 0.3)
    assert_close(np.exp(found), terms.sum(axis=0), 1e-8)


def test_powers_at_and_beyond_the_ends():
    positive = DATA[DATA.cost > 0]
    ours, gamma = (
        ir.glm("cost ~ x", positive, family=each).fit()
        for each in (Tweedie(var_power=2), Gamma(links.Log()))
    )
    assert_close([*ours.bse, ours.llf], [*gamma.bse, gamma.llf])
    quasi = ir.glm("visits ~ x", DATA, family=Tweedie(var_power=1)).fit()
    assert_close(quasi.bse, ir.poisson("visits ~ x", DATA).fit(scale="X2").bse, 1e-7)
    assert not hasattr(quasi, "llf") and "Tweedie(1)" in str(quasi)
    assert "AIC" not in str(ir.glm("cost ~ x", positive, family=Tweedie(var_power=2.5)).fit())
    with pytest.raises(ir.DataError, match="positive"):
        ir.glm("cost ~ x", DATA, family=Tweedie(var_power=2.5)).fit()
    with pytest.raises(ir.InferregError, match="1 or more"):
        Tweedie(var_power=0.5)


def test_a_group_of_zeros_is_separated():
    data = DATA.assign(bad=(DATA.cost == 0) & (DATA.index < 30))
    with pytest.raises(ir.FitError, match="separation by 'bad'"):
        ir.glm("cost ~ x + bad", data, family=Tweedie(var_power=1.5)).fit()


def test_the_chance_of_zero_is_that_of_no_claim():
    rng = np.random.default_rng(0)
    data = {"cost": rng.gamma(2 * rng.poisson(0.8, 50_000), 5)}  # The power is (2 + 2)/(2 + 1).
    found = ir.glm("cost ~ 1", data, family=Tweedie(var_power=4 / 3)).fit()
    assert_close(np.asarray(found.predict(which="prob-zero"))[0], np.exp(-0.8), 0.02)
    with pytest.raises(ir.InferregError, match="dispersion"):
        found.get_prediction(which="prob-zero")


def test_the_chance_of_zero_follows_absorbed_effects_and_exposure():
    absorbed, dummies = (
        ir.glm(f"cost ~ x {term}", DATA, family=Tweedie(var_power=1.4), exposure="t").fit()
        for term in ("| g", "+ g")
    )
    assert_close(*(each.predict(DATA, which="prob-zero") for each in (absorbed, dummies)), 1e-6)
