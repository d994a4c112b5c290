"""A result that runs out of memory refuses the job with one of our errors."""

import numpy as np
import pytest

import inferreg as ir
from inferreg.inference.coefficients import Coefficients


@pytest.mark.parametrize(
    "call", [ir.anova_lm, lambda res: res.normalized_cov_params], ids=["function", "property"]
)
def test_running_out_is_a_refusal(monkeypatch, call):
    result = ir.ols("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).fit()
    for name in ("bread", "effects"):
        monkeypatch.setattr(Coefficients, name, property(lambda _: np.empty(2**58)))
    with pytest.raises(ir.DataError, match="more memory"):
        call(result)
