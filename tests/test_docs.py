"""The examples in the README and the manual run, and print what they are shown to print.

The ``python`` blocks of a page run in order in one namespace. A ``text`` block that directly
follows one is its output. To rewrite the outputs of a page: ``python -m tests.test_docs PAGE``.
"""

import contextlib
import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)

matplotlib.use("Agg")


def with_current_output(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}

    def run(example):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(example[1], str(page), "exec"), namespace)
        if example[2] is None:
            return example[0]
        printed = "".join(line.rstrip() + "\n" for line in output.getvalue().splitlines())
        return f"```python\n{example[1]}```\n\n```text\n{printed}```\n"

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", UserWarning)
        return EXAMPLE.sub(run, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page):
    assert with_current_output(page) == page.read_text(encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        path = Path(name).resolve()
        path.write_text(with_current_output(path), encoding="utf-8")
