"""An edited file is refused by our own error, or is harmless."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="The limits on time and memory are Linux's.")
def test_seeded_edits():
    run = subprocess.run(
        [sys.executable, "-m", "tests.storage.fuzz", "0", "600"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
