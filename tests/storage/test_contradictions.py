"""A file whose parts contradict each other is refused on loading, and not on some later use."""

import io
import json
import zipfile

import numpy as np
import pytest

import inferreg as ir
from tests.contract.case import table


def edited(result, path, change):
    """Save a result, and let `change` edit its manifest and the arrays that this refers to."""
    result.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])

    def edit_array(entry, function):
        name, out = f"{entry['array']}.npy", io.BytesIO()
        np.save(out, function(np.load(io.BytesIO(members[name]))))
        members[name] = out.getvalue()

    change(manifest["result"], edit_array)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


def assert_refused(result, path, change):
    assert ir.load(edited(result, path, lambda *_: None)).as_text() == result.as_text()
    with pytest.raises(ir.InferregError, match="damaged"):
        ir.load(edited(result, path, change))


@pytest.mark.parametrize("value", [0.0, -1.0, 1e300])
@pytest.mark.parametrize("of_design", [False, True])
def test_singular_ordinal_root(of_design, value, tmp_path):
    def change(entry, edit_array):
        owner = entry["details"]["basis"]["fields"] if of_design else entry["parameters"]
        edit_array(owner["root"], lambda root: np.full(root.shape, value))

    data = table().assign(grade=lambda d: np.digitize(d.y, d.y.quantile([0.3, 0.7])))
    assert_refused(ir.ordinal("grade ~ x + z", data).fit(), tmp_path / "file", change)


@pytest.mark.parametrize("value", [0.0, -1.0, 1e300, np.nan])
def test_singular_design_root_of_a_mixed_model(value, tmp_path):
    def change(entry, edit_array):
        edit_array(entry["details"]["design_root"], lambda root: np.full(root.shape, value))

    assert_refused(ir.mixedlm("y ~ x + z + (1 | g)", table()).fit(), tmp_path / "file", change)


def test_quantiles_with_unequal_covariance_factors(tmp_path):
    def change(entry, edit_array):
        first = entry["statistics"]["results"]["parts"][0]
        edit_array(first["covariance"]["fields"]["factor"], lambda factor: factor[:, :-1])

    assert_refused(ir.quantreg("y ~ x", table()).fit(q=[0.25, 0.75]), tmp_path / "file", change)


def test_term_with_the_name_of_another(tmp_path):
    def change(entry, _):
        terms = entry["formula"]["fields"]["coding"]["fields"]["terms"]["parts"]
        terms[-1]["fields"]["name"] = "g"

    assert_refused(ir.ols("y ~ g + x", table()).fit(), tmp_path / "file", change)
