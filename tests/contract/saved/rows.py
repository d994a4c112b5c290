"""The rows that the stored results were fitted to, and those on which they predict."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd

from tests.contract.case import table


def with_more_columns(data):
    """Add responses for each link, and a factor with levels of each type that a file can hold."""
    third, day = data.year % 3, pd.Timestamp("2020-03-28 23:30")
    stamp = day + pd.to_timedelta(third, "D")
    return data.assign(
        twin=2 * data.z,
        trials=data.events + data.f,
        share=data.events / (data.events + data.f),
        rare=data.binary * (data.k % 3 == 0),
        level=data.positive + 3,
        answer=np.where(data.binary, "yes", "no"),
        grade=pd.Categorical(data.choice, ["train", "bus", "car"], ordered=True),
        half=data.firm // 8,
        season=2 * (data.year % 4) + data.firm // 8,
        stamp=stamp,
        zoned=stamp.dt.tz_localize("Europe/Paris"),
        day=stamp.dt.date,
        clock=[datetime.time(9 + k, 30) for k in third],
        wait=stamp - day,
        month=pd.PeriodIndex([pd.Period("2020-01") + k for k in third]),
        price=[Decimal(k) / 4 for k in third],
        raw=[bytes([65 + k]) for k in third],
        band=pd.cut(data.z, [-np.inf, 1.7, 2.2, np.inf]),
        dose=third * 0.1,
        big=2**60 + third,
        город=data.g.map({"a": "Åre", "b": "Київ", "c": "東京"}),
        **{"net income": data.z**2},
    )


def training_rows():
    return with_more_columns(table())


def new_rows():
    data = table(12, seed=99)
    return with_more_columns(data.assign(x=data.x / 2, z=1 + data.z / 2, k=1 + data.k // 2))


def hinge(x):
    """A function of the user's own, which `load` is handed."""
    return np.maximum(x - 2, 0)
