"""Exact quantiles of values that are never in one place, by narrowing histograms."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.records import Array

Ask = Callable[[Callable[[Array, Array | None], Any], Callable[[Any, Any], Any]], Any]
"""Makes a pass: merges what a function gives for each partition's values and their counts."""

_BINS = 8_192


class _Histogram(NamedTuple):
    """The bins that are not empty, in order: each one's number, count, least and greatest value."""

    bins: Array
    counts: Array
    least: Array
    greatest: Array


def quantiles(ask: Ask, levels: Array, bounds: tuple[float, float]) -> Array:
    """NumPy's default quantiles of values within `bounds`.

    Each pass splits the interval that holds a rank into thousands, until the rank is the first
    or last of its bin or the bin holds one value. Two or three passes are usual.
    """
    (whole,) = ask(partial(_histograms, [bounds]), _merge)
    ranks = np.asarray(levels) * (whole.counts.sum() - 1)
    found: dict[float, float] = {}
    # For each rank not yet found: its interval, and its rank among the values there.
    sought = {rank: (bounds, rank) for rank in {*np.floor(ranks), *np.ceil(ranks)}}
    histograms = {bounds: whole}
    while True:
        for rank, (interval, within) in list(sought.items()):
            _, counts, least, greatest = histograms[interval]
            ends = np.cumsum(counts)
            j = np.searchsorted(ends, within, side="right")
            within -= ends[j] - counts[j]
            sought[rank] = (least[j], greatest[j]), within
            if within in (0, counts[j] - 1) or least[j] == greatest[j]:
                found[rank] = greatest[j] if within else least[j]
                del sought[rank]
        if not sought:
            break
        intervals = sorted({interval for interval, _ in sought.values()})
        histograms = dict(zip(intervals, ask(partial(_histograms, intervals), _merge), strict=True))
    below, above = (np.array([found[r] for r in f(ranks)]) for f in (np.floor, np.ceil))
    return below + (above - below) * (ranks % 1)


def _histograms(
    intervals: list[tuple[float, float]], x: Array, counts: Array | None
) -> list[_Histogram]:
    histograms = []
    for lower, upper in intervals:
        rows = np.flatnonzero((lower <= x) & (x <= upper))
        inside = x[rows]
        bins = ((inside - lower) / (upper - lower or 1) * _BINS).astype(np.intp)
        each = np.ones(len(rows)) if counts is None else counts[rows]
        histograms.append(_pooled(_Histogram(bins, each, inside, inside)))
    return histograms


def _merge(first: list[_Histogram], second: list[_Histogram]) -> list[_Histogram]:
    return [
        _pooled(_Histogram(*map(np.concatenate, zip(*pair, strict=True))))
        for pair in zip(first, second, strict=True)
    ]


def _pooled(entries: _Histogram) -> _Histogram:
    """One entry for each bin, from any number."""
    counts = np.bincount(entries.bins, entries.counts, _BINS + 1)
    least, greatest = np.full(_BINS + 1, np.inf), np.full(_BINS + 1, -np.inf)
    np.minimum.at(least, entries.bins, entries.least)
    np.maximum.at(greatest, entries.bins, entries.greatest)
    bins = np.flatnonzero(counts)
    return _Histogram(bins, counts[bins], least[bins], greatest[bins])
