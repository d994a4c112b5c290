"""Sampling weights, and the whole sample of which a fit's rows may be a domain."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.mask import numbers
from inferreg.data.rows import Rows
from inferreg.data.source import Source
from inferreg.formula.values import as_labels, places

R = TypeVar("R", bound=Rows)

ROWS = "number of rows"
"""The column of a census that says how many rows have each combination of the others."""


def rescaled(rows: R) -> R:
    """The rows with sampling weights that average 1, so that no result can depend on their scale."""
    nobs, population = rows.reduce(_sizes)
    return rows.mapped(partial(_rescaled, nobs / population))  # type: ignore[return-value]


def _sizes(block: Block) -> tuple[float, float]:
    assert block.frequencies is not None
    return block.n if block.counts is None else block.counts.sum(), block.frequencies.sum()


def _rescaled(factor: float, block: Block) -> Block:
    assert block.sampling is not None
    return block.with_(sampling=block.sampling * factor)


def precision_as_sampling(block: Block) -> Block:
    """The block with what were given as precision weights taken for sampling weights."""
    return block.with_(precision=None, sampling=block.row_precision)


def take_census(
    source: Source, specs: Mapping[str, Any], sampling_weights: Any, freq_weights: Any
) -> pd.DataFrame:
    """The combinations of some columns in a table. A row without a weight is not in the sample."""
    rows = np.ones(source.n)
    if freq_weights is not None:
        rows = np.nan_to_num(numbers(source.per_row(freq_weights, "freq_weights"), "freq_weights"))
    if sampling_weights is not None:
        rows = rows * source.per_row(sampling_weights, "sampling_weights").notna().to_numpy()
    if not specs:
        return pd.DataFrame({ROWS: [rows.sum()]})
    table = pd.DataFrame({key: source.per_row(spec, key).array for key, spec in specs.items()})
    groups = table.assign(**{ROWS: rows}).groupby(list(specs), dropna=False, observed=True)
    return groups.sum().reset_index()


def census_of(source: Source, specs: Mapping[str, Any], *weights: Any) -> pd.DataFrame:
    """`take_census`, of which a table keeps the last for its other domains."""
    given = (*specs.values(), *weights)
    key = (*specs, *(each if isinstance(each, str) else id(each) for each in given))
    last: dict[Any, tuple[pd.DataFrame, Any]] = source.once("census", dict)
    if (found := last.get(key)) is None:
        last.clear()
        # While the arguments are held, nothing else can have their ids.
        found = last[key] = take_census(source, specs, *weights), given
    return found[0]


def coded_census(census: pd.DataFrame, levels: Mapping[str, Mapping[Any, int]]) -> pd.DataFrame:
    """A census with its labels as their codes among a fit's `levels`; others get later codes."""
    census = census.copy()
    for key, positions in levels.items():
        labels = as_labels(census[key])
        codes = np.array(places(labels.levels, positions, -1), dtype=np.intp)
        codes = np.where(codes < 0, len(positions) + np.arange(len(codes)), codes)
        census[key] = np.append(codes, -1)[labels.codes]
    return census[(census[list(levels)] >= 0).all(axis=1) & (census[ROWS] > 0)]
