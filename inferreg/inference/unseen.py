"""Predictions for rows with levels that a fit did not see."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import count, listing, warn
from inferreg.formula.parse import Term
from inferreg.formula.values import Labels
from inferreg.formula.variable import Variable
from inferreg.records import Array

MAX_STAND_INS = 200
"""The most sets of known values that a prediction is averaged over."""

_ROWS_AT_ONCE = 2_000

_MISSING, _NEW = -1, -2


def averaged_over_levels(result: Any, table: pd.DataFrame) -> Array:
    """Predict, and where a level is new, average over the values that the fitted rows have there."""
    source = result.design.frame("Averaging over levels")
    unseen = _unseen(result.schema, source, Source(table))
    if unseen.empty:
        return np.array(result.predict(table))
    fitted = pd.DataFrame(source.columns(unseen.columns))
    weights = result.design.rows.per_row(lambda block: block.row_weights * np.ones(block.n))
    means = np.empty((len(table), *np.shape(result.predict())[1:]))
    for rows in unseen.groupby(list(unseen.columns)).indices.values():
        columns = unseen.columns[unseen.iloc[rows[0]].to_numpy()]
        if columns.empty:
            means[rows] = result.predict(table.iloc[rows])
            continue
        values, shares = _stand_ins(fitted[columns], weights)
        for part in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            means[part] = _average(result, table.iloc[part], values, shares)
    warn(
        f"The fit did not see the level of {listing(unseen.columns)} in "
        f"{count(unseen.any(axis=1).sum(), 'row')}, so predictions there are averages over the "
        "levels that it saw."
    )
    return means


def _unseen(schema: Schema, fitted: Source, source: Source) -> pd.DataFrame:
    """For each column that gives new levels, or new cells of an absorbed term, the rows where."""
    factors = {v.code: v for v in (*schema.variables, *schema.effects) if v.levels is not None}
    marks: dict[Any, Array] = {}

    def mark(codes: Iterable[str], rows: Array) -> None:
        for column in (name for code in codes for name in factors[code].columns if rows.any()):
            marks[column] = marks.get(column, False) | rows

    def cells(term: Term, rows: Source) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([_codes(factors[code], rows) for code in term])

    for code, variable in factors.items():
        mark([code], _codes(variable, source) == _NEW)
    crossed = [term for term in schema.absorbed if len(term) > 1]
    for term in crossed:
        new = cells(term, source)
        known = (new.to_frame() != _MISSING).all(axis=1).to_numpy()
        # Crossed terms may share factors, so they are replaced together.
        mark(chain(*crossed), known & ~new.isin(cells(term, fitted)))
    return pd.DataFrame(marks)


def _codes(variable: Variable, rows: Source) -> Array:
    """Each row's position in the fit's levels, or `_MISSING` or `_NEW`."""
    values, missing = variable.on_new_rows(rows, quiet=True)
    assert isinstance(values, Labels) and variable.levels is not None
    values = values if missing is None else values.without(missing)
    return values.recoded(variable.levels)[0]


def _stand_ins(fitted: pd.DataFrame, weights: Array) -> tuple[pd.DataFrame, Array]:
    """The distinct rows with their total weights, or a systematic sample if they are too many."""
    keys = [column for _, column in fitted.reset_index(drop=True).items()]
    totals = pd.Series(weights).groupby(keys, observed=True, dropna=False).sum()
    values, shares = totals.index.to_frame(index=False), totals.to_numpy()
    if len(values) <= MAX_STAND_INS:
        return values, shares
    points = (np.arange(MAX_STAND_INS) + 0.5) / MAX_STAND_INS * shares.sum()
    return values.iloc[np.searchsorted(shares.cumsum(), points)], np.ones(MAX_STAND_INS)


def _average(result: Any, table: pd.DataFrame, values: pd.DataFrame, shares: Array) -> Array:
    """The mean of each row's predictions with these `values` put in, of those that exist."""
    needed = {column for each in result.schema.every_variable for column in each.columns}
    needed |= set(result.schema.offset_arguments.values())
    others = table[[name for name in table.columns if name in needed and name not in values]]
    each = np.asarray(result.predict(others.merge(values, how="cross")))
    each = np.ma.masked_invalid(each.reshape(len(table), len(values), *each.shape[1:]))
    return np.ma.filled(np.ma.average(each, axis=1, weights=shares), np.nan)
