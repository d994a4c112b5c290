"""Files from earlier releases open whole: they answer all that they did when they were written.

A table may gain rows and columns, but must keep what it had. `saved/write.py` stores new files.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

from tests.contract.saved.questions import QUESTIONS, load, plain
from tests.support import assert_close

FOLDER = Path(__file__).parent / "saved"
FILES = sorted(FOLDER.glob("v*/*.inferreg"))

CORRECTED = {
    **{
        (
            f"v1/{file}",
            "pseudo_rsquared, mcf",
        ): "With a dispersion, this was the ratio of deviances."
        for file in ("*gamma*", "*gaussian*", "*quasi")
    },
}
"""Answers that were wrong when they were stored: the reason, by patterns of file and question."""

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")


def stored_answers(path):
    name = f"{path.parent.name}/{path.stem}"
    return {
        question: answer
        for question, answer in json.loads(path.with_suffix(".json").read_text()).items()
        if not any(fnmatch(name, file) and fnmatch(question, asked) for file, asked in CORRECTED)
    }


def shown(lines):
    """The values in a summary: its tables' cells apart from captions, and the notes' numbers."""
    end = max(number for number, line in enumerate(lines) if line.startswith("==="))
    cells = [cell for line in lines[1:end] for cell in re.split(r"\s{2,}", line.strip())]
    words = [word for cell in cells if not re.fullmatch("[-=]*|.*:", cell) for word in cell.split()]
    return Counter(words + re.findall(r"\d+(?:[.,]\d+)*", " ".join(lines[end:])))


def assert_keeps(found, stored):
    """Labels are equal, and numbers agree to 1e-10, or to rounding error in the largest of them."""
    if isinstance(stored, dict):
        for key, part in stored.items():
            assert_keeps(found[key], part)
    elif isinstance(stored, list) and len({type(part) for part in stored} | {float}) > 1:
        for ours, part in zip(found, stored, strict=True):
            assert_keeps(ours, part)
    elif isinstance(stored, list | float):
        largest = np.abs(np.nan_to_num(stored, posinf=0, neginf=0)).max(initial=0)
        assert_close(found, stored, 1e-10, 1e-12 * largest)
    else:
        assert found == stored


def assert_answers(result, stored):
    assert {"params", "summary"} <= set(stored)
    for question, answer in stored.items():
        try:
            found = plain(QUESTIONS[question](result))
            if question.startswith("summary"):
                assert not shown(answer) - shown(found)
            else:
                assert_keeps(found, answer)
        except Exception as error:
            error.add_note(f"The question was {question!r}.")
            raise


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_file_opens_whole(path, tmp_path):
    result, stored = load(path), stored_answers(path)
    assert_answers(result, stored)
    assert all((result.as_latex(), result.as_html(), result.as_markdown()))
    result.save(tmp_path / "again")
    if path.parent.name == "v1" and "cr2" in path.stem:
        # What other tests need under CR2 gives away rows, and is no longer written.
        stored = {
            question: stored[question] for question in ("params", "bse", "pvalues", "summary")
        }
    assert_answers(load(tmp_path / "again"), stored)


def test_a_fresh_process_knows_every_concept():
    program = (
        "import sys, inferreg; inferreg.load(sys.argv[1]); "
        "from inferreg.records import RECORDS; print(*RECORDS)"
    )
    command = [sys.executable, "-c", program, FOLDER / "v2" / "simple.inferreg"]
    known = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    sources = (Path(__file__).parents[2] / "inferreg").rglob("*.py")
    text = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    declared = re.findall(r'(?m)^@record\("([\w-]+)"\)', text)
    assert len(declared) > 50
    assert set(declared) <= set(known)
