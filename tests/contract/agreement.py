"""When two answers are the same: the same labels, and close numbers, none of which is NaN."""

from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests import support


def assert_close(actual, expected, rtol, atol=0.0):
    """Numbers agree one by one, and NaN on both sides is not agreement."""
    assert not np.isnan(np.asarray(expected, dtype=float)).any()
    support.assert_close(actual, expected, rtol, atol)


def parts(answer):
    """The answer as arrays by name: its labels, and each column or part."""
    (answer,) = dask.compute(answer, traverse=isinstance(answer, dict))
    match answer:
        case dict():
            return {(k, name): part for k, v in answer.items() for name, part in parts(v).items()}
        case pd.DataFrame():
            return parts(dict(answer.items()))
        case pd.Series():
            return {"labels": answer.index.to_numpy(object), "values": answer.to_numpy()}
    return {"values": np.asarray(answer)}


def assert_agree(actual, expected, rtol):
    """Numbers are judged against the largest in their column."""
    actual, expected = parts(actual), parts(expected)
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert not pd.isna(values).any(), f"{name} is missing"
        assert actual[name].shape == values.shape, name
        if values.dtype.kind == "f":
            atol = rtol * np.abs(values[np.isfinite(values)]).max(initial=0)
            np.testing.assert_allclose(actual[name], values, rtol, atol, err_msg=str(name))
        else:
            assert actual[name].tolist() == values.tolist(), name


@contextmanager
def about(member):
    try:
        yield
    except BaseException as error:
        error.add_note(f"The member was {member}.")
        raise


def assert_same_answers(draw, result, other, expected, members=None, condition=None, rtol=None):
    """The `result` of a draw answers as the `expected` result of the `other` does."""
    for member in members or draw.members:
        with about(member):
            if draw.refuses(member, condition):
                with pytest.raises(ir.InferregError):
                    draw.ask(result, member)
            else:
                answers = draw.ask(result, member), other.ask(expected, member)
                assert_agree(*answers, rtol or draw.case.rtol)
