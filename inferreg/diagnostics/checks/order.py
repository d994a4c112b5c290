"""Findings about errors that persist over time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.source import Source
from inferreg.diagnostics.checks.table import TIME_NAME
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.diagnostics.refits import error_ratios
from inferreg.diagnostics.working import Working
from inferreg.formula.values import kind_of
from inferreg.inference import reference
from inferreg.records import Array

_CORRELATED = 0.1
_UNMISTAKABLE = 0.35
"""The correlation that is needed if nothing in the table says that the rows are in time."""

_MOST_TIES = 12
"""A column of years still orders monthly rows."""

_READ_ROWS, _READ_COLUMNS = 2_000, 200


class Serial(NamedTuple):
    """The correlation of neighbouring residuals, its p-value, and what dates them, if anything."""

    correlation: float
    pvalue: float
    clock: str | None


def serial_correlation(working: Working) -> Serial | None:
    """Correlation between the residuals of successive periods, beyond what fitting induces."""
    index, panel = working.design.index, working.design.schema.panel
    dated = bool(panel) or (kind_of(index) == "time" and index.is_unique and index.notna().all())
    if len(panel) == 2:
        return None
    residuals = working.pearson[working.design.time_order("diagnose") if dated else slice(None)]
    products = residuals[1:] * residuals[:-1]
    correlation = products.sum() / working.rss
    # The larger of the classical and the robust error.
    error = max(np.sqrt(np.einsum("i,i", products, products)) / working.rss, working.n**-0.5)
    if abs(correlation) < max(_CORRELATED, 2 * error):
        return None
    # Absorbed effects make neighbours' residuals opposed, by an amount that is not counted here.
    if correlation < 0 and working.result.schema.absorbed:
        return None
    excess = correlation + working.neighbour_leverage() / working.fit.df_resid
    p = float(reference.two_sided(excess / error, np.inf))
    if abs(excess) < _CORRELATED or p >= LEVEL:
        return None
    head = working.design.frame("diagnose").take(np.arange(min(working.n, _READ_ROWS)))
    clock = str((*panel, "the index")[0]) if dated else _clock(working, head)
    if clock or (abs(excess) >= _UNMISTAKABLE and not _sorted(working, head, correlation)):
        return Serial(correlation, p, clock)
    return None


def _columns(head: Source) -> Iterator[tuple[str, pd.Series, Array]]:
    """Each column that can be read, with its values numbered in the order that they appear."""
    for name in islice(head.names, _READ_COLUMNS):
        with suppress(TypeError, ValueError, NotImplementedError):
            yield str(name), head.column(name), pd.factorize(head.column(name))[0]


def _clock(working: Working, head: Source) -> str | None:
    """What puts the rows in time: a column of dates or named as a time is, or a lag."""
    schema = working.design.schema
    responses = {name for variable in schema.responses for name in variable.columns}
    index = head.index.to_series()
    for name, column, codes in (*_columns(head), (str(index.name), index, np.arange(head.n))):
        if (
            name not in responses
            and (kind_of(column) == "time" or TIME_NAME.fullmatch(name))
            and _MOST_TIES * (codes.max() + 1) >= head.n
            and (column.is_monotonic_increasing or column.is_monotonic_decreasing)
        ):
            return name
    return "position" if any(each.expression.lagged for each in schema.every_variable) else None


def _sorted(working: Working, head: Source, correlation: float) -> bool:
    """Whether the rows look like a cross-section that is stored by its response or by groups."""
    steps, residuals = np.diff(working.data.y), working.pearson
    if abs(np.sign(steps).sum()) > np.count_nonzero(steps) / 2:
        return True
    # The memory of a series fades, and that of sorting does not.
    lag = max(working.n // 10, 10)
    if np.einsum("i,i", residuals[lag:], residuals[:-lag]) > abs(correlation) / 2 * working.rss:
        return True
    used = {name for each in working.design.schema.variables for name in each.columns}
    for name, _, codes in _columns(head):
        shares = np.bincount(codes + 1) / head.n
        changes, by_chance = np.mean(codes[1:] != codes[:-1]), 1 - shares @ shares
        # A series may have a predictor that steps once.
        if (
            codes.max() > (name in used)
            and changes < by_chance / 2
            and not TIME_NAME.fullmatch(name)
        ):
            return True
    return False


def autocorrelated(working: Working, serial: Serial, misshapen: bool) -> Finding:
    """The finding for `serial_correlation`. A wrong form can cause it, and then comes first."""
    correlation, p, clock = serial
    meaning = "The errors of a series are not independent, as the tests assume."
    if ratios := error_ratios(working.result, cov_type="HAC"):
        column = max(ratios, key=lambda name: ratios[name] * np.sign(correlation))
        factor = ratios[column]
        meaning += f" With HAC, the standard error of {column} is {factor:.2f} times that reported."
    return Finding(
        "autocorrelation",
        severity(correlation, 0.15, np.inf if misshapen else 0.4),
        "Autocorrelation: the errors of successive rows are correlated",
        f"Each residual has a correlation of {correlation:.2f} with the one before ({p_text(p)})"
        + (f", in the order of {clock}." if clock else ". Nothing dates the rows."),
        meaning + " A wrong form can look the same, so mend that first." * misshapen,
        ("Refit" if clock else "If the rows are in time, refit") + ' with fit(cov_type="HAC").',
    )
