"""The plain values that a file may hold beyond JSON's own."""

import datetime
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pandas as pd


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    """In a zone that has no standard name, it keeps its offset from UTC."""
    try:
        return pd.Timestamp(text).tz_convert(zoneinfo.ZoneInfo(zone or ""))
    except (KeyError, OSError, ValueError):
        return pd.Timestamp(text)


# For each tag: the type, the parts that a value is saved as, and how to make it from them.
# A subclass comes before its base.
KINDS: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "float": (float, lambda v: [repr(v)], float),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (dict, lambda v: [list(v), list(v.values())], lambda k, v: dict(zip(k, v, strict=True))),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "timestamp": (datetime.datetime, lambda v: [v.isoformat(), v.tzinfo and str(v.tzinfo)], _timestamp),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda v: [str(pd.Timedelta(v))], pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
}  # fmt: skip
