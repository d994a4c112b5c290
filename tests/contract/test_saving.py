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


BASES = "bs(x, df=4) + cr(z, df=3, constraints='center') + poly(k, 2) + fourier(w, 1, period=2)"
MORE_BASES = "spline(x, 2) + standardize(k) + te(center(z), cc(w, df=3))"
OTHER_RESULTS = {
    "bases": lambda d: ir.ols(f"y ~ {BASES}", d).fit(),
    "more-bases": lambda d: ir.ols(f"y ~ {MORE_BASES}", d).fit(),
    "ols-arrays": lambda d: ir.OLS(d.y, d[["x", "z"]]).fit(),
    "gam-arrays": lambda d: ir.GAM(d.y, d[["x", "z"]]).fit(),
    "lasso-debiased": lambda d: ir.lasso("y ~ x + z + g", d).fit().debiased(),
    "lasso-refit": lambda d: ir.lasso("y ~ x + z + w + g", d).fit(lam=40).refit(),
    "ridge-binomial": lambda d: ir.ridge("binary ~ x + g", d, family=ir.families.Binomial()).fit(
        lam=3
    ),
}
"""Results, and parts of results, that no case has."""


def answers(result):
    found = {"params": result.params}
    if hasattr(result, "predict"):
        found["predict"] = result.predict(NEW)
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


@pytest.mark.parametrize("name", OTHER_RESULTS)
def test_other_results(name, tmp_path):
    first = OTHER_RESULTS[name](table())
    first.save(tmp_path / "result")
    second = ir.load(tmp_path / "result")
    assert str(second) == str(first)
    for key, expected in answers(first).items():
        assert_close(answers(second)[key], expected, 1e-12, 1e-14)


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
    for label, fit in ({each.name: each.run for each in all_cases()} | OTHER_RESULTS).items():
        target = FIXTURES / f"v{VERSION}" / f"{label}.inferreg"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            fitted = fit(table())
            fitted.save(target)
            target.with_suffix(".json").write_text(json.dumps(answers(fitted)) + "\n")
