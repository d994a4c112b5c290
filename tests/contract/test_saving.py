"""Every kind of result can be saved, and files from earlier releases still open.

To store the fixture of a new case: ``python -m tests.contract.test_saving``.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import inferreg as ir
from inferreg.results.storage import VERSION
from tests.contract.case import all_cases
from tests.contract.test_invariances import NEW, assert_same_fit
from tests.support import assert_close, table

FIXTURES = Path(__file__).parent / "saved"


def answers(result):
    found = {"params": result.params, "predict": result.predict(NEW)}
    if hasattr(result, "bse"):
        found["bse"] = result.bse
    return {name: np.asarray(values, dtype=float).tolist() for name, values in found.items()}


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


def test_case_has_a_fixture(case):
    assert list(FIXTURES.glob(f"v*/{case.name}.inferreg"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.inferreg")), ids=lambda path: path.stem)
def test_stored_file_opens(path):
    result = ir.load(path)
    found = answers(result)
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert_close(found[name], expected, 1e-11, 1e-13)
    assert result.summary().as_text()


if __name__ == "__main__":
    for each in all_cases():
        target = FIXTURES / f"v{VERSION}" / f"{each.name}.inferreg"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            fitted = each.run()
            fitted.save(target)
            target.with_suffix(".json").write_text(json.dumps(answers(fitted)) + "\n")
