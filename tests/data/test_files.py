"""A table saved as people save it and read with plain pandas gives the right fit, or says why not."""

import io

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from tests.support import assert_close

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "price": RNG.integers(900, 90_000, 24),
        "area": RNG.uniform(20, 200, 24).round(1),
        "share": RNG.integers(1, 99, 24),
        "town": np.resize(["Bath", "Leeds", "York"], 24),
    }
)
FORMULA = "price ~ area + share + town"


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def spelt(column, spell):
    return CLEAN.assign(**{column: CLEAN[column].map(spell)})


def first_is(column, value):
    return CLEAN.assign(**{column: [value, *CLEAN[column][1:]]})


def excel(frame=CLEAN, **options):
    buffer = io.BytesIO()
    frame.to_excel(buffer, index=False, **options)
    return buffer


def read(saved):
    return pd.read_csv(io.StringIO(saved)) if isinstance(saved, str) else pd.read_excel(saved)


SAME = {
    "blank lines": lambda: csv().replace("\n", "\n\n"),
    "empty rows": lambda: csv() + ",,,\n,,,\n",
    "windows": lambda: "\ufeff" + csv(lineterminator="\r\n"),
    "padded numbers": lambda: csv(spelt("area", " {} ".format)),
    "space in a level": lambda: csv(first_is("town", "Bath ")),
    "quoted": lambda: csv(quoting=1),
    "row of n/a": lambda: csv() + "n/a,n/a,n/a,n/a\n",
    "excel": excel,
    "excel with empty rows": lambda: excel(CLEAN.reindex([*range(9), -1, -2, *range(9, 24)])),
}
REFUSED = {
    "semicolons": (lambda: csv(sep=";"), "sep="),
    "semicolons and decimal commas": (lambda: csv(sep=";", decimal=","), "sep="),
    "tabs": (lambda: csv(sep="\t"), "sep="),
    "decimal commas": (lambda: csv(spelt("area", lambda v: str(v).replace(".", ","))), "decimal="),
    "thousands": (lambda: csv(spelt("price", "{:,}".format)), "thousands="),
    "thousands by spaces": (
        lambda: csv(spelt("price", lambda v: f"{v:,}".replace(",", "\u00a0"))),
        "price is text",
    ),
    "percent": (lambda: csv(spelt("share", "{}%".format)), "share is text"),
    "dash for missing": (lambda: csv(first_is("area", "-")), "'-'"),
    "padded n/a": (lambda: csv(first_is("area", " n/a")), "' n/a'"),
    "spaces in header": (lambda: csv().replace(",area", ", area "), "Q(' area ')"),
    "upper-case header": (lambda: csv(CLEAN.rename(columns=str.upper)), "PRICE"),
    "title": (lambda: "House prices,,,\n" + csv(), "skiprows="),
    "bare title": (lambda: "House prices\n" + csv(), "skiprows="),
    "repeated header": (lambda: csv() + csv(), "is text"),
    "row of units": (lambda: csv().replace("town\n", "town\nGBP,m2,%,name\n"), "is text"),
    "excel title": (lambda: excel(startrow=2), "skiprows="),
    "excel placeholder": (lambda: excel(first_is("area", "n.a.")), "'n.a.'"),
    "excel text numbers": (lambda: excel(spelt("share", "{} %".format)), "share is text"),
}
WARNED = {
    "case of a level": (lambda: excel(first_is("town", "BATH")), "'BATH'"),
    "full stop": (lambda: csv(first_is("town", "Bath.")), "'Bath.'"),
    "wide letters": (lambda: csv(first_is("town", "Ｂath")), "'Ｂath'"),
    "invisible mark": (lambda: csv(first_is("town", "Bath\u200b")), "kept apart"),
    "blank level": (lambda: csv(first_is("town", " ")), "blank"),
    "padded n/a level": (lambda: csv(first_is("town", " n/a")), "' n/a'"),
    "dash level": (lambda: csv(first_is("town", "-")), "'-'"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_fit(name):
    assert_close(
        ir.ols(FORMULA, read(SAME[name]())).fit().params, ir.ols(FORMULA, CLEAN).fit().params
    )


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    save, cause = REFUSED[name]
    with pytest.raises(ir.InferregError) as caught:
        ir.ols(FORMULA, read(save())).fit()
    assert cause in str(caught.value)


@pytest.mark.parametrize("name", WARNED)
def test_warned(name):
    save, cause = WARNED[name]
    with pytest.warns(ir.InferregWarning, match=cause):
        ir.ols(FORMULA, read(save())).fit()
