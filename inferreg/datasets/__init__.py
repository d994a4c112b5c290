"""Small public-domain data sets, so that every example runs offline."""

from importlib import resources

import pandas as pd

from inferreg.absent import explaining
from inferreg.errors import check_choice

__getattr__ = explaining(__name__)

SOURCES = {
    "engel": "Annual income and food expenditure of 235 Belgian working-class households, in "
    "francs. Ernst Engel (1857), as used by Koenker and Bassett (1982).",
    "galton": "Heights in inches of 928 adult children and of their mid-parents. Francis Galton "
    "(1886), Regression towards mediocrity in hereditary stature.",
    "longley": "US employment and six nearly collinear economic series, 1947 to 1962. James "
    "Longley (1967), from US government statistics.",
}
"""What each data set holds, and where it comes from."""


def load(name: str) -> pd.DataFrame:
    """One of the data sets in `SOURCES`. Its source is in the frame's ``attrs["source"]``.

    Examples
    --------
    >>> load("galton").shape
    (928, 2)
    """
    check_choice("name", name, SOURCES)
    with resources.files(__name__).joinpath(f"{name}.csv").open(encoding="utf-8") as file:
        frame = pd.read_csv(file)
    frame.attrs["source"] = SOURCES[name]
    return frame
