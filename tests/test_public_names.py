"""The public surface is what the manual lists, and a first fit loads little."""

import re
import subprocess
import sys
from pathlib import Path

import inferreg as ir
from tests.contract.case import all_cases


def test_every_public_name_has_a_line_in_the_reference():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    lines = re.findall(r"^(?:\| )+((?:`\w+` \| )+)\S.* \|$", page, re.MULTILINE)
    assert sorted(re.findall(r"\w+", "".join(lines))) == sorted(ir.__all__)


def test_a_first_summary_loads_no_heavy_module():
    program = """
import sys, scipy.special
unavoidable = set(sys.modules)
import inferreg as ir
str(ir.ols("child ~ parent", ir.datasets.load("galton")).fit().summary())
heavy = ["scipy.stats", "scipy.sparse", "scipy.optimize", "matplotlib", "dask", "statsmodels", "tqdm"]
print(*(name for name in heavy if name in sys.modules.keys() - unavoidable), end="")
ir.norms.HuberT, ir.robust.norms, [getattr(ir, name) for name in ir.__all__]
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert run.stdout == ""


def test_result_classes_are_shallow_and_public():
    def depth(kind):
        return 1 + max((depth(base) for base in kind.__bases__ if base is not object), default=0)

    def paths(kind):
        return 1 + sum(paths(base) for base in kind.__bases__ if base is not object)

    for case in all_cases():
        kind = type(case.run())
        assert getattr(ir, kind.__name__) is kind
        assert depth(kind) <= 3 and paths(kind) == len(kind.__mro__) - 1


def test_the_built_reference_renders_every_public_module():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    rendered = {name.rpartition(".")[2] for name in re.findall(r"^::: (\S+)", page, re.MULTILINE)}
    modules = {name for name in ir.__all__ if isinstance(getattr(ir, name), type(ir))}
    assert modules - rendered == {"robust"}
