"""Each norm's functions are consistent with its loss, and its constants do what they claim."""

import numpy as np
import pytest
from scipy import stats

import inferreg as ir
from inferreg.models.robust.scale import S_BOUND, S_NORM
from tests.support import assert_close

Z = np.arange(-12, 12, 0.01) + 0.0037
NORMAL = stats.norm.pdf(Z) * 0.01


@pytest.mark.parametrize(
    "name", ["HuberT", "TukeyBiweight", "Hampel", "LeastSquares", "AndrewWave", "RamsayE"]
)
def test_slopes_are_derivatives(name):
    norm = getattr(ir.norms, name)()
    for function, slope in ((norm, norm.psi), (norm.psi, norm.psi_deriv)):
        assert_close((function(Z + 1e-6) - function(Z - 1e-6)) / 2e-6, slope(Z), atol=1e-7)
    assert_close(norm.weights(Z) * Z, norm.psi(Z))
    assert (norm(0.0), norm.weights(0.0)) == (0, 1)
    assert norm.redescending == (norm.psi(1e4) == 0)


@pytest.mark.parametrize("norm", [ir.norms.HuberT(), ir.norms.TukeyBiweight()], ids=repr)
def test_defaults_are_efficient(norm):
    assert_close((NORMAL @ (Z * norm.psi(Z))) ** 2 / (NORMAL @ norm.psi(Z) ** 2), 0.95, 1e-3)


def test_the_s_scale_is_consistent():
    assert_close(NORMAL @ S_NORM(Z), S_BOUND / 2, 1e-5)


def test_bad_constants():
    with pytest.raises(ir.InferregError, match="positive"):
        ir.norms.HuberT(t=0)
    with pytest.raises(ir.InferregError, match="a ≤ b < c"):
        ir.norms.Hampel(b=9)
