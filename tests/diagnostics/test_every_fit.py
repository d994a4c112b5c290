"""Each check, on fits at the edge of what it can read, answers or names the cause."""

from contextlib import suppress
from functools import partial

import pytest

import inferreg as ir
from inferreg import diagnostics as checks
from tests.support import assert_close, table

DATA = table()
BINOMIAL = ir.families.Binomial()
FITS = {
    "two classes": lambda: ir.mnlogit("binary ~ x + z", DATA).fit(),
    "three classes": lambda: ir.mnlogit("choice ~ x + z", DATA).fit(),
    "empty lasso": lambda: ir.lasso("y ~ x + z", DATA).fit(lam=1e6),
    "empty lasso, no intercept": lambda: ir.lasso("y ~ 0 + x + z", DATA).fit(lam=1e6),
    "empty logit lasso": lambda: ir.lasso("binary ~ 0 + x + z", DATA, family=BINOMIAL).fit(lam=1e6),
    "refit of nothing": lambda: ir.lasso("y ~ x + z", DATA).fit(lam=1e6).refit(),
    "ridge": lambda: ir.ridge("y ~ x + z", DATA).fit(lam=1),
    "intercept": lambda: ir.ols("y ~ 1", DATA).fit(),
    "effects alone": lambda: ir.ols("y ~ 1 | firm", DATA).fit(),
    "logit intercept": lambda: ir.logit("binary ~ 1", DATA).fit(),
    "median": lambda: ir.quantreg("y ~ x + z", DATA).fit(),
    "robust": lambda: ir.rlm("y ~ x + z", DATA).fit(),
    "smooth": lambda: ir.gam("y ~ x + s(z)", DATA).fit(),
}
ARGUMENTS = {
    "chow": ("flag",),
    "extrapolation": (DATA[:5],),
    "range_stability": ("x",),
    "sign_reversal": ("x", "g"),
    "specification_sensitivity": ("x", ["k"]),
}


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("name", [*checks.__all__, "diagnose"])
def test_only_our_own_errors_come_out(kind, name):
    result = FITS[kind]()
    call = result.diagnose if name == "diagnose" else partial(getattr(checks, name), result)
    arguments = (result, "x") if name == "omitted_variables" else ARGUMENTS.get(name, ())
    with suppress(ir.InferregError):
        assert str(call(*arguments))


def test_two_classes_are_checked_as_several_are():
    result = FITS["two classes"]()
    assert "diagnose a logit" in " ".join(str(result.diagnose()).split())
    with pytest.raises(ir.FitError, match="a logit of each class"):
        checks.breusch_pagan(result)


@pytest.mark.parametrize("formula", ["y ~ x + z + k", "y ~ 0 + x + z + k"])
@pytest.mark.parametrize("lam", [1e-6, 1e6])
def test_inflation_under_a_penalty_is_that_of_the_design(formula, lam):
    expected = checks.vif(ir.ols(formula, DATA).fit())
    assert_close(checks.vif(ir.lasso(formula, DATA).fit(lam=lam)), expected)
