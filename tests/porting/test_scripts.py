"""Analyses written for statsmodels give the same answers with only the imports changed.

Each script leaves what it found in a dict, `found`. They keep clear of the departures listed in
docs/porting.md, which have tests of their own against R.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import assert_close

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.py"))


def run(code):
    namespace = {"__name__": "analysis"}
    exec(code, namespace)
    return namespace["found"], namespace.get("tolerance", 1e-8)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script(script):
    code = script.read_text(encoding="utf-8")
    expected, tolerance = run(code)
    found, _ = run(
        re.sub(
            r"^(from|import) statsmodels(\.stats)?[\w.]*",
            r"\1 inferreg\2",
            code,
            flags=re.MULTILINE,
        )
    )
    for name, value in expected.items():
        if isinstance(value, pd.Series | pd.DataFrame):
            assert list(found[name].index) == list(value.index), name
        if isinstance(value, pd.DataFrame):
            assert list(found[name].columns) == list(value.columns), name
        if isinstance(value, str | list):
            assert found[name] == value, name
        else:
            assert (
                isinstance(found[name], np.ndarray)
                or not np.ndim(value)
                or not isinstance(value, np.ndarray)
            ), name
            assert_close(np.squeeze(found[name]), np.squeeze(value), tolerance, tolerance / 1e3)
