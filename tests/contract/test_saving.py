"""Every kind of result can be saved, and then answers as it did."""

import pytest

import inferreg as ir
from tests.contract.case import table
from tests.contract.saved.questions import load
from tests.contract.saved.rows import training_rows
from tests.contract.saved.write import RESULTS, answers
from tests.contract.test_invariances import assert_same_fit
from tests.contract.test_stored_files import FOLDER, assert_answers


def test_save_and_load(case, tmp_path):
    first = case.run()
    first.save(tmp_path / "result")
    second = ir.load(tmp_path / "result")
    assert type(second) is type(first)
    assert_same_fit(case, first, second)
    assert second.summary().as_text() == first.summary().as_text()
    assert second.glance().equals(first.glance())
    with pytest.raises(ir.InferregError, match="loaded result"):
        _ = second.fittedvalues


def test_size_does_not_grow_with_rows(case, tmp_path):
    for n in (300, 3_000):
        case.run(table(n)).save(tmp_path / str(n))
    assert (tmp_path / "3000").stat().st_size < (tmp_path / "300").stat().st_size + 1_000


@pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")
@pytest.mark.parametrize("name", RESULTS)
def test_other_results(name, tmp_path):
    first = RESULTS[name](training_rows())
    first.save(tmp_path / "result")
    second = load(tmp_path / "result")
    assert str(second) == str(first)
    assert_answers(first, answers(second))


def test_case_has_a_fixture(case):
    assert list(FOLDER.glob(f"v*/{case.name}.inferreg"))
