"""The small unbalanced panels on which the references for inference were computed."""

import pandas as pd

from tests.support import REFERENCE

PANEL = ("firm", "year")


def panel():
    return pd.read_csv(REFERENCE / "panel.csv")


def employment():
    """Firms with the gaps that panels.R makes, and their rows in no order."""
    data = pd.read_csv(REFERENCE / "employment.csv.gz")
    return (
        data[(data.firm + data.year) % 11 != 0]
        .sample(frac=1, random_state=0)
        .reset_index(drop=True)
    )
