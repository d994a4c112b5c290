"""Times as numbered periods, so that a gap shows."""

from typing import Self

import numpy as np
import pandas as pd

from inferreg.errors import DataError, listing
from inferreg.formula.values import as_labels, kind_of
from inferreg.records import Array, record

_PACKED = {10: 4, 100: 12, 10_000: 1231}
"""For dates written as 20014, 200112 or 20011231: what the year is times, and the most that follows."""


@record("clock")
class Clock:
    """How long a period is: `step` of the time's own numbers, or of a `unit` of the calendar."""

    unit: str
    step: float

    @classmethod
    def of(cls, times: pd.Series) -> Self:
        """A period is the shortest interval between two times."""
        distinct = _distinct(times)[1]
        unit = _unit(distinct, times.name)
        gaps = np.diff(np.sort(_ticks(distinct, unit)))
        return cls(unit, float(gaps.min()) if gaps.size else 1.0)

    def periods(self, times: pd.Series) -> Array:
        """Each time's period, counted from the earliest; −1 where it is missing."""
        codes, distinct = _distinct(times)
        if len(distinct) and (self.unit == "") != (distinct.dtype.kind in "iuf"):
            raise DataError(
                f"The time {times.name!r} is of another kind than in the fit. Convert it."
            )
        ticks = _ticks(distinct, self.unit) if len(distinct) else np.zeros(0)
        order = np.argsort(ticks)
        steps = np.diff(ticks[order], prepend=ticks[order[:1]]) / self.step
        if not (np.abs(steps - np.rint(steps)) < 0.05).all() or steps.sum() > 2**40:
            raise DataError(
                f"The times in {times.name!r} are not whole periods of {self} apart. Number the "
                "periods in a column of their own."
            )
        periods = np.full(len(ticks) + 1, -1)
        periods[order] = np.cumsum(np.rint(steps))
        return periods[codes]

    def ticks(self, times: pd.Series) -> Array:
        """Each time in the clock's `unit`, however they are spaced. None may be missing."""
        codes, distinct = _distinct(times)
        return _ticks(distinct, self.unit)[codes]

    def __str__(self) -> str:
        return f"{self.step:g} {self.unit}{'s' * (self.step != 1 and self.unit != '')}".strip()


def periods_of(times: pd.Series) -> Array:
    """Each time's period, by the times' own clock."""
    return Clock.of(times).periods(times)


def _distinct(times: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's place among the times that occur, and those: numbers, dates or periods."""
    labels = as_labels(times)
    used = np.unique(labels.codes[labels.codes >= 0]) if kind_of(times) == "category" else None
    distinct, codes = pd.Index(labels.levels), labels.codes
    if used is not None:
        distinct, codes = distinct[used], np.where(codes < 0, -1, np.searchsorted(used, codes))
    if distinct.inferred_type == "date":
        distinct = pd.DatetimeIndex(distinct)
    if isinstance(distinct, pd.TimedeltaIndex):
        distinct = distinct + pd.Timestamp(0)
    dated = isinstance(distinct, pd.DatetimeIndex | pd.PeriodIndex)
    if len(distinct) and not dated and distinct.dtype.kind not in "iuf":
        raise DataError(
            f"The time {times.name!r} holds {listing(distinct, 3)}, whose spacing is not known. "
            "Convert it to numbers, or with pd.to_datetime."
        )
    return codes, distinct


def _unit(distinct: pd.Index, name: object) -> str:
    if isinstance(distinct, pd.PeriodIndex):
        return "period"
    if not isinstance(distinct, pd.DatetimeIndex):
        _refuse_packed_dates(distinct.to_numpy(dtype=float), name)
        return ""
    days = _ticks(distinct, "day")
    gaps = np.diff(np.sort(days))
    if (gaps == 0).any():
        return "second"
    if (gaps >= 20).all() and len(set(_ticks(distinct, "month"))) == len(days):
        return "month"
    weekdays = gaps.min() == 1 and np.ptp(days) >= 7 and (distinct.day_of_week < 5).all()
    return "weekday" if weekdays else "day"


def _ticks(distinct: pd.Index, unit: str) -> Array:
    if unit == "":
        return np.asarray(distinct, dtype=float)
    if unit == "period":
        return np.array([each.ordinal for each in distinct], dtype=float)
    if unit == "second":
        return np.asarray((distinct - distinct.min()).total_seconds())
    if unit == "month":
        return np.asarray(12 * distinct.year + distinct.month, dtype=float)
    days = distinct.tz_localize(None).to_numpy().astype("datetime64[D]")
    return (np.busday_count(days.min(), days) if unit == "weekday" else days).astype(float)


def _refuse_packed_dates(values: Array, name: object) -> None:
    for base, most in _PACKED.items():
        years, rest = np.divmod(values, base)
        dated = (years >= 1800) & (years < 2200) & (rest >= 1) & (rest <= most) & (rest % 1 == 0)
        if dated.all() and len(set(values // min(base, 100))) > 1 and len(set(rest)) > 1:
            raise DataError(
                f"The time {name!r} holds dates written as numbers, such as {values[0]:.0f}, which "
                "jump at each new year or month. Convert it with pd.to_datetime, or number the periods."
            )
