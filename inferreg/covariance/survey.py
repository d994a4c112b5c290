"""The design-based covariance of a stratified sample of clusters, by linearisation."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.cluster import clustered
from inferreg.covariance.groups import group_specs
from inferreg.covariance.specification import Specification
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.grouped import ColumnSums, Grouping, GroupSums
from inferreg.data.mask import numbers
from inferreg.data.rows import Rows
from inferreg.data.sampling import ROWS
from inferreg.errors import DataError, FitError, InferregError, check_choice, count
from inferreg.records import Array

SURVEY_OPTIONS = ("groups", "strata", "fpc", "lonely_psu", "df")
_STRATA = "the strata"


class _Stage(NamedTuple):
    """A stage of sampling: `units`, or rows if that is None, drawn within `pools`, or all in one.

    For each pool, `drawn` units of the whole sample, whose squared totals are multiplied by `scale`.
    """

    pools: Grouping | None
    units: Grouping | None
    drawn: Array
    scale: Array


def design_based(fit: Fit, design: Design, spec: Specification) -> Covariance:
    """The variance of the total score over repeated samples, as in R's survey.

    At each stage it is (1 − f)·n/(n − 1) times the sum of squares of the units' totals about their
    pool's mean, times the sampling fractions f of earlier stages. Units with no row in the fit count
    in n with a total of zero, which is what makes a subset a domain.
    """
    options = spec.options
    check_choice("lonely_psu", options.get("lonely_psu"), (None, "adjust", "certainty"))
    clusters = group_specs(options["groups"]) if spec.clustered else {}
    strata = {} if options.get("strata") is None else {_STRATA: options["strata"]}
    fpc = _corrections(options.get("fpc"), max(len(clusters), 1))
    rows, sizes, census = design.surveyed(strata | clusters, fpc)
    if len(clusters) > 1 and not (strata or fpc or _nested(census, list(clusters))):
        return clustered(fit, rows, sizes, use_t=bool(spec.use_t))

    stages, reach = [], np.ones(len(census))
    for depth, size in enumerate(list(fpc) or [None]):
        keys = [*strata, *list(clusters)[:depth]]
        units = [*keys, list(clusters)[depth]] if clusters else None
        pool = census.groupby(keys).ngroup().to_numpy() if keys else np.zeros(len(census), int)
        drawn = np.bincount(pool, ~census.duplicated(units) if units else census[ROWS])[pool]
        fraction = 0.0 if size is None else _fractions(census[size], pool, drawn)
        if not design.schema.sampled and np.ptp(fraction) > 1e-12:
            raise DataError(
                "fpc shows that rows had unequal chances of being sampled. Pass their inverses as "
                "sampling_weights= when making the model."
            )
        by_pool = np.array([drawn, reach * (1 - fraction)])
        stages.append(_stage(rows, sizes, census, keys, units, by_pool, options.get("lonely_psu")))
        reach = reach * fraction

    meat = np.sum([_meat(fit, rows, stage) for stage in stages], axis=0)
    n_strata, primary = len(stages[0].drawn), stages[0].units
    n_units = fit.nobs if primary is None else primary.size
    df = options.get("df", _test_df(n_units - n_strata, fit.rank))
    if not df > 0:
        raise FitError(
            f"With {count(n_units, 'sampled unit')} in {_strata(n_strata)}, the tests have {df} "
            "degrees of freedom. Merge strata, or use a larger domain."
        )
    name = next(iter(clusters), "")
    drawn_from = f"{name} ({n_units:,} clusters)" if clusters else count(n_units, "row")
    note = (
        f"Standard errors are design-based: {drawn_from} in {_strata(n_strata)}"
        f"{', with a finite-population correction' if fpc else ''}; tests use "
        f"{f't({df:,})' if spec.use_t else 'normal tails'}."
    )
    found = {name: n_units} if clusters else {}
    return Covariance("survey", square_root(meat)[0], spec.df(df), notes=(note,), clusters=found)


def _strata(number: int) -> str:
    return "one stratum" if number == 1 else f"{number:,} strata"


def _test_df(design_df: int, rank: int) -> int:
    """R's: the design's less one for each slope. Where that leaves none, the design's own."""
    return design_df + 1 - rank if design_df >= rank else design_df


def _corrections(fpc: Any, stages: int) -> dict[str, Any]:
    """The population's size at each stage, by a key of its own."""
    if fpc is None:
        return {}
    given = list(group_specs(fpc).values())
    if len(given) != stages:
        raise InferregError(
            f"fpc needs a column for each stage of clusters: {stages}, not {len(given)}."
        )
    return {f"fpc of stage {i + 1}": each for i, each in enumerate(given)}


def _nested(census: pd.DataFrame, keys: Sequence[str]) -> bool:
    """Whether each way of clustering lies within the first, as later stages do."""
    return all(census.groupby(key)[keys[0]].nunique().max() == 1 for key in keys[1:])


def _fractions(column: pd.Series, pool: Array, drawn: Array) -> Array:
    """The share of each pool that was drawn, from its size or from the share itself."""
    values = numbers(column, "fpc")
    if not (values > 0).all():
        raise DataError("fpc must be positive on every row: a population's size, or a share.")
    if (pd.Series(values).groupby(pool).nunique() > 1).any():
        raise DataError("fpc varies within a stratum. Pass strata=, or one value for each stratum.")
    if values.max() <= 1:
        return values
    if (values < drawn).any():
        raise DataError(
            "fpc is below the number of clusters sampled. Give the number in the population of "
            "each stratum, or the share that was sampled, but not a mixture."
        )
    return drawn / values


def _stage(
    rows: Rows,
    sizes: dict[str, int],
    census: pd.DataFrame,
    keys: list[str],
    units: list[str] | None,
    by_pool: Array,
    lonely: str | None,
) -> _Stage:
    """Match the pools of the fit's rows to the census, whose rows have n and 1 − f in `by_pool`."""
    pools, drawing = (
        Grouping.of(rows, {key: sizes[key] for key in each}) if each else None
        for each in (keys, units)
    )
    first = np.zeros(1, dtype=np.intp)
    if pools is not None:
        inside = np.flatnonzero((census[keys] < [sizes[key] for key in keys]).all(axis=1))
        cells = np.ravel_multi_index(tuple(census[keys].to_numpy()[inside].T), pools.sizes)
        cells, first = np.unique(cells, return_index=True)
        first = inside[first[slice(None) if pools.cells is None else np.isin(cells, pools.cells)]]
    drawn, unsampled = by_pool[:, first]
    alone = (drawn == 1) & (unsampled > 1e-7)
    if alone.any() and lonely is None:
        raise FitError(
            f"Only one unit was sampled in {_strata(int(alone.sum()))}, so its variance cannot be "
            "estimated. Merge such strata with similar ones; or pass cov_kwds={'lonely_psu': "
            "'adjust'} to compare each with the overall mean, or 'certainty' if it had to be drawn."
        )
    scale = unsampled * drawn / np.maximum(drawn - 1, 1)
    if lonely == "adjust":
        drawn = np.where(alone, np.inf, drawn)
    return _Stage(pools, drawing, drawn, scale)


def _meat(fit: Fit, rows: Rows, stage: _Stage) -> Array:
    pools, units = stage.pools, stage.units
    if units is None:
        squares, by_pool = rows.reduce(partial(_row_sums, fit, stage))
        return squares - (by_pool.total() * (stage.scale / stage.drawn)) @ by_pool.total().T
    totals = fit.root.T @ rows.reduce(partial(_unit_sums, fit, units)).total()[:-1]
    pool = np.zeros(units.size, dtype=np.intp)
    if pools is not None:
        assert units.cells is not None
        pool = np.unique(units.cells // units.sizes[-1], return_inverse=True)[1]
    sums = GroupSums(totals, pool, len(stage.drawn)).total()
    return (totals * stage.scale[pool]) @ totals.T - (sums * (stage.scale / stage.drawn)) @ sums.T


def _unit_sums(fit: Fit, units: Grouping, block: Block) -> ColumnSums:
    return ColumnSums(*fit.scores(block)[:2], units.codes(block), units.size)


def _row_sums(fit: Fit, stage: _Stage, block: Block) -> tuple[Array, GroupSums]:
    scores = fit.scores(block).along(fit.root).T
    pool = np.zeros(block.n, dtype=np.intp) if stage.pools is None else stage.pools.codes(block)
    scale = stage.scale[pool] / (1.0 if block.counts is None else block.counts)
    return np.dot(scores * scale, scores.T), GroupSums(scores, pool, len(stage.drawn))
