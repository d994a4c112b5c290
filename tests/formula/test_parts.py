"""The parts of a formula that only some models take."""

import pytest

import inferreg as ir
from inferreg.formula.parse import parse
from tests.support import table


@pytest.mark.parametrize(("middle", "absorbed"), [("", ()), ("| a + b:c", (("a",), ("b", "c")))])
def test_instruments_follow_any_effects(middle, absorbed):
    formula = parse(f"y ~ x {middle} | p + q ~ z1 + log(z2)", [])
    assert (formula.responses, formula.terms, formula.absorbed) == (("y",), ((), ("x",)), absorbed)
    assert formula.instrumented == ((("p",), ("q",)), (("z1",), ("log(z2)",)))


def test_random_terms():
    formula = parse("y ~ (x | g) + x + (1 | a/b) + (0 + x + z || h) | firm", [])
    assert (formula.terms, formula.absorbed) == (((), ("x",)), (("firm",),))
    assert formula.random == (
        (((), ("x",)), ("g",), True),
        (((),), ("a",), True),
        (((),), ("a", "b"), True),
        ((("x",), ("z",)), ("h",), False),
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | g)", "random effects"),
        ("y ~ (1 | g)", "random effects"),
        ("y ~ x | z ~ k", "instruments"),
        ("y ~ x:(1 | g)", "added by itself"),
        ("y ~ x || g", "outside all brackets"),
    ],
)
def test_a_model_refuses_the_parts_that_it_lacks(formula, message):
    with pytest.raises(ir.FormulaError, match=message):
        ir.ols(formula, table())
