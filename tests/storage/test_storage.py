"""Saved files: what they hold, what they refuse, and that they never run code."""

import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy import log10  # noqa: F401

import inferreg as ir
from tests.support import assert_close, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.inferreg"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = change(members["manifest.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=4) + cr(z, 3, constraints='center') + center(k):g",
        "I(x - x.mean()) + log10(z) + I(k**power) + I(w / max(w))",
        "C(g, contrast) + C(year, Sum) + flag + np.where(x > 0, x, 0)",
        "pd.cut(z, [0, 2, 4]) + C(when) + g.str.upper() + x.fillna(0).clip(-1, 1)",
        "C(when.dt.day % 2) + I((when - when.min()).dt.days) + offset(z)",
    ],
)
def test_terms_survive(terms, path):
    power, contrast = 2, patsy.Treatment("b")  # noqa: F841
    data = table().assign(
        when=lambda d: pd.Timestamp("2020", tz="Europe/Oslo") + pd.to_timedelta(d.firm, "D")
    )
    result = ir.ols(f"y ~ {terms}", data).fit()
    result.save(path)
    for copy in (ir.load(path), pickle.loads(pickle.dumps(result))):
        assert_close(
            copy.get_prediction(data[:9]).summary_frame(),
            result.get_prediction(data[:9]).summary_frame(),
        )


def test_in_a_new_process(path):
    result = ir.ols("y ~ log(z) + g", table()).fit(cov_type="HC3")
    result.save(path)
    program = "print(r, r.f_test('log(z) = 0'), r.predict({'z': 2, 'g': 'b'}))"
    run = subprocess.run(
        [sys.executable, "-c", f"import inferreg; r = inferreg.load({str(path)!r}); {program}"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert (
        run.stdout
        == f"{result} {result.f_test('log(z) = 0')} {result.predict({'z': 2, 'g': 'b'})}\n"
    )


def test_own_functions_are_handed_in(path):
    def hinge(x):
        return np.maximum(x, 0)

    result = ir.ols("y ~ hinge(x)", table()).fit()
    result.save(path)
    assert str(ir.load(path)) == str(result)
    with pytest.raises(ir.FormulaError, match="functions={'hinge'"):
        ir.load(path).predict(table())
    assert_close(ir.load(path, functions={"hinge": hinge}).predict(table()), result.fittedvalues)


@pytest.mark.parametrize(
    "code",
    [
        "x.to_csv('MARK')",
        "np.save('MARK', x)",
        "open('MARK', 'w')",
        "I(np).save('MARK', x)",
        "x.apply('to_csv', args=('MARK',))",
        "[x.to_csv('MARK') for _ in [1]]",
        "x.map(lambda v: x.to_csv('MARK'))",
        "x.__class__",
        "pd.eval('1')",
    ],
)
def test_stored_terms_are_not_run(code, path):
    ir.ols("y ~ I(x + 1)", table()).fit().save(path)
    mark = path.with_name("mark.npy")
    rewrite(path, lambda text: text.replace("I(x + 1)", code.replace("MARK", mark.as_posix())))
    with pytest.raises(ir.FormulaError, match="is not run"):
        ir.load(path).predict(table())
    assert not mark.exists()


def test_stored_modules_are_not_imported(path):
    import numpy  # noqa: F401

    ir.ols("y ~ numpy.exp(x)", table()).fit().save(path)
    assert len(ir.load(path).predict(table())) == 240
    rewrite(path, lambda text: text.replace('"name": "numpy"', '"name": "this"'))
    with pytest.raises(ir.FormulaError, match="imports this"):
        ir.load(path).predict(table())


def test_bad_files(path):
    result = ir.ols("y ~ x", table()).fit()
    result.save(path)
    whole = path.read_bytes()
    flipped = whole.replace(result.params.to_numpy().tobytes(), bytes(16))
    for content in (
        b"",
        whole[:-30],
        whole[: len(whole) // 2],
        flipped,
        b"y,x\n",
        pickle.dumps(result),
    ):
        path.write_bytes(content)
        with pytest.raises(ir.InferregError, match="truncated"):
            ir.load(path)
    path.write_bytes(whole)
    rewrite(path, lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(ir.InferregError, match="newer"):
        ir.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    ir.ols("y ~ x", table()).fit().save(path)

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="fit.inferreg"):
        ir.ols("y ~ z", table()).fit().save(path)
    assert ir.load(path).model.formula == "y ~ x"
    assert list(path.parent.iterdir()) == [path]
