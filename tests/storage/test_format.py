"""The format names concepts, is described in full, and tolerates other statistics."""

import json
import os
import zipfile
from pathlib import Path

import dateutil.parser
import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from inferreg.records import RECORDS
from inferreg.storage import layout
from tests.contract.case import table
from tests.support import assert_close


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result"


def edit(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest["result"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def test_the_manual_describes_every_concept_and_field():
    page = (Path(__file__).parents[2] / "docs" / "saving.md").read_text(encoding="utf-8")
    names = set(layout.PARAMETERS)
    for name in ir.__all__:
        getattr(ir, name)
    for concept, kind in RECORDS.items():
        if not kind.__module__.startswith("inferreg."):
            continue
        own = layout.fields(kind)
        if layout.is_result(kind):
            own = layout.details(kind) | layout.details(own["fit"])
        names |= {concept, *own, *layout.statistics(kind)}
    assert {name for name in names if f"`{name}`" not in page} == set()


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: ir.ols("y ~ x + g", d).fit(cov_type="CR2", cluster="firm"),
        lambda d: ir.glm(
            "positive ~ x", d, family=ir.families.Gamma(ir.families.links.Log())
        ).fit(),
        lambda d: ir.mnlogit("g ~ x", d).fit(),
        lambda d: ir.gam("y ~ s(x)", d).fit(),
        lambda d: ir.ridge("y ~ x + z", d).fit(lam=3),
        lambda d: ir.quantreg("y ~ x", d).fit(),
    ],
)
def test_statistics_may_be_missing_or_unknown(fit, path):
    result = fit(table())
    result.save(path)
    edit(path, lambda entry: entry.update(statistics={"later": {"record": "of a later release"}}))
    loaded = ir.load(path)
    assert_close(loaded.predict(table()), result.predict(table()))
    assert loaded.as_text() and ir.summary_col([loaded]).as_text()
    pd.testing.assert_frame_equal(loaded.glance(), result.glance()[loaded.glance().columns])


def arrays(path):
    with np.load(path) as archive:
        return [archive[name] for name in archive.files if name != "manifest.json"]


def test_cr2_keeps_no_rows_and_refuses_what_needs_them(path):
    sizes = []
    for n in (200, 4_000):
        result = ir.ols("y ~ x + z", table(n)).fit(cov_type="CR2", cluster=np.arange(n) // 2)
        result.save(path)
        sizes.append(path.stat().st_size)
    loaded = ir.load(path)
    assert sizes[1] < sizes[0] + 100 and max(each.size for each in arrays(path)) <= 9
    assert str(loaded) == str(result)
    assert_close(loaded.t_test("2 * x = 1").pvalue, result.t_test("2 * x = 1").pvalue)
    assert_close(loaded.f_test("z = 0").pvalue, result.f_test("z = 0").pvalue)
    for call, hypothesis in ((loaded.t_test, "x = z"), (loaded.f_test, "x = 0, z = 0")):
        with pytest.raises(ir.DataError, match="need the rows"):
            call(hypothesis)


def test_absorbed_effects_keep_no_means_of_their_levels(path):
    data = table().assign(person=np.minimum(np.arange(240), 100))
    ir.ols("y ~ x + z | person", data).fit().save(path)
    for each in arrays(path):
        for column in each.reshape(101, -1).T if each.size and len(each) == 101 else ():
            assert abs(np.corrcoef(column[:100], data.x[:100])[0, 1]) < 0.9


@pytest.mark.skipif(os.name != "posix", reason="Modes and links are POSIX's.")
def test_saving_keeps_the_mode_and_the_link(path):
    ir.ols("y ~ x", table()).fit().save(path)
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    ir.ols("y ~ z", table()).fit().save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert ir.load(path).model.formula == "y ~ z"


@pytest.mark.parametrize("zone", ["dateutil/Europe/Oslo", "Europe/Oslo", "UTC", None])
def test_levels_in_any_time_zone_load(zone, path):
    days = pd.Series(
        [dateutil.parser.parse(f"2024-0{i % 3 * 3 + 1}-05T00:00+02:00") for i in range(30)]
    )
    data = pd.DataFrame(
        {"t": days.dt.tz_convert(zone) if zone else days, "y": np.sin(np.arange(30))}
    )
    result = ir.ols("y ~ C(t)", data).fit()
    result.save(path)
    assert_close(ir.load(path).predict(data), result.predict())
