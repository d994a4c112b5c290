"""One report in four formats."""

import html
import re
import shutil
import subprocess

import numpy as np
import pytest
from wcwidth import wcswidth

import inferreg as ir
from inferreg import progress
from tests.support import table

AWKWARD = [
    "[a]",
    "50% & up",
    "a_b^c",
    "<b>|x|</b>",
    "$1 {#2} $3",
    "back\\slash~",
    "*µg/m²*",
    'it\'s "é" -- `q`',
]


def report(levels, **units):
    data = table().assign(v=np.resize(["", *levels], 240), **units).replace({"v": {"": "!"}})
    data.loc[0, "x"] = np.nan
    return ir.ols("y ~ x + z + v", data).fit().summary()


def test_text_is_aligned_in_any_script_and_unit():
    text = report(["рост", "身高体重", "e\u0301"], x=table().x * 1e12, z=table().z * 1e-5).as_text()
    rows = [line for line in text.splitlines() if re.match(r"Intercept|v\[|x |z ", line)]
    points = [
        [wcswidth(row[: number.end()]) for number in re.finditer(r"(?<= )-?\d+(?=[. ]|$)", row)]
        for row in rows
    ]
    assert len(rows) == 6
    assert len(points[0]) == 6
    assert all(each == points[0] for each in points)
    assert re.search(r"^x +\d\.\d{3}e-13", text, re.MULTILINE)
    assert "0.0000" not in text


def test_notes_only_when_they_say_something():
    assert not ir.ols("y ~ x", table()).fit().summary().notes
    assert report(["a"]).notes == ["1 row dropped for missing values (x: 1)."]


def test_a_precise_estimate_shows_its_interval():
    row = ir.ols("I(y + 1e6) ~ 1", table()).fit().summary().tables[1].data[1]
    assert len({row[1], row[5], row[6]}) == 3


def test_html_labels_stay_text():
    cells = re.findall(r"<td[^>]*>(.*?)</td>", report(AWKWARD).as_html())
    shown = {html.unescape(re.sub("<[^>]*>", "", cell)) for cell in cells}
    assert {f"v[T.{level}]" for level in AWKWARD} <= shown


def test_markdown_labels_stay_text():
    rows = [line for line in report(AWKWARD).as_markdown().splitlines() if line.startswith("| v")]
    cells = [re.split(r"(?<!\\)\|", row) for row in rows]
    assert {len(row) for row in cells} == {9}
    assert not any(re.search(r"(?<!\\)[*_<`$\[]", row[1]) for row in cells)
    shown = {html.unescape(re.sub(r"\\(.)", r"\1", row[1].strip())) for row in cells}
    assert shown == {f"v[T.{level}]" for level in AWKWARD}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.parametrize(
    ("preamble", "levels"), [("", AWKWARD), (r"\usepackage[T2A]{fontenc}", ["рост"])]
)
def test_latex_compiles(tmp_path, preamble, levels):
    result = ir.ols("y ~ x", table()).fit()
    parts = [
        report(levels, x=table().x * 1e12),
        result.simple_form(),
        result.f_test("x = 1"),
        result.t_test("x"),
    ]
    body = "\n".join(part.as_latex() for part in parts)
    start = rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}"
    (tmp_path / "page.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        "page.tex",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    assert list(progress.progress(range(5), "Counting")) == [0, 1, 2, 3, 4]
    assert ("Counting" in capsys.readouterr().err) == terminal
