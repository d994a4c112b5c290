"""A model has all that its case declares. Anything else is absent, or refused with a reason."""

import pytest

import inferreg as ir
from tests.contract.agreement import about, assert_agree
from tests.contract.case import COVARIANCES
from tests.contract.cross import CASES, ONLY_OUR_WARNINGS, Draw
from tests.contract.members import MEMBERS

pytestmark = [pytest.mark.parametrize("model", CASES), ONLY_OUR_WARNINGS]


def test_members(model):
    draw = Draw(model)
    result = draw.fit()
    assert draw.case.members <= set(MEMBERS)
    for member in MEMBERS:
        with about(member):
            if member in draw.case.members:
                assert_agree(draw.ask(result, member), draw.ask(result, member), rtol=0)
                continue
            with pytest.raises((ir.InferregError, AttributeError, TypeError)) as refusal:
                draw.ask(result, member)
            if refusal.type is AttributeError:
                assert refusal.value.obj is result or refusal.value.obj is None
            elif refusal.type is TypeError:
                refusal.match("unexpected keyword")


def test_other_covariances_are_refused(model):
    for name in COVARIANCES.keys() - {"default", *CASES[model].covariances}:
        with (
            about(name),
            pytest.raises((ir.InferregError, TypeError), match="(?i)cov|cluster|CR2|HC|H[23]"),
        ):
            Draw(model, covariance=name).fit()


def test_other_inputs_are_refused(model):
    inputs = {
        "weights": Draw(model, weights="weights"),
        "freq_weights": Draw(model, weights="freq_weights"),
        "offset": Draw(model, offset="offset"),
    }
    for name in inputs.keys() - CASES[model].takes:
        with pytest.raises((ir.InferregError, TypeError), match="weights|offset"):
            inputs[name].fit()
