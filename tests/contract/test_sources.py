"""Every container and dtype gives what plain pandas gives."""

from tests.contract.agreement import assert_same_answers
from tests.contract.cross import draws
from tests.contract.tables import TERMS


@draws(first=200)
def test_source_and_dtype(draw):
    plain = draw.but(source="pandas", dtype="ordered" if draw.dtype == "ordered" else "plain")
    assert_same_answers(draw, draw.fit(), plain, plain.fit(extra=TERMS.get(draw.dtype, ())))
