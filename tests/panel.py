"""The small unbalanced panel on which the references for inference were computed."""

import pandas as pd

from tests.support import REFERENCE


def panel():
    return pd.read_csv(REFERENCE / "panel.csv")
