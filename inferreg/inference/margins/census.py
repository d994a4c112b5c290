"""What marginal effects must know of each variable over all the rows, found in one pass."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.response_map import ResponseMap
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.inference.margins.scenario import JOB, Input, Scenario
from inferreg.records import Array


def row_weights(block: Block, response: ResponseMap) -> Array:
    """Each row's part in an average."""
    weights = response.frequencies(block)
    return np.ones(block.n) if weights is None else weights


@dataclass(frozen=True)
class Census:
    """An input over some rows.

    Attributes
    ----------
    weight, total
        The rows' weight, and the weighted sum of a number.
    shares
        The weight of each of a factor's levels.
    binary, whole
        Whether a number is always 0 or 1, and always whole.
    floored
        Whether it is whole, and the formula is undefined at one less on some row.
    empty_at_zero
        Whether it is held, and leaves no offset at zero, as an exposure does.
    median
        A number's median, if asked for. It is lost when rows are merged.
    """

    item: Input
    weight: float
    total: float
    shares: dict[Any, float]
    binary: bool = False
    whole: bool = False
    floored: bool = False
    empty_at_zero: bool = False
    median: float = np.nan

    def __add__(self, other: "Census") -> "Census":
        same = list(self.shares) == list(other.shares)
        levels = self.shares if same else sorted(self.shares | other.shares)
        return Census(
            self.item,
            self.weight + other.weight,
            self.total + other.total,
            {level: self.shares.get(level, 0) + other.shares.get(level, 0) for level in levels},
            self.binary and other.binary,
            self.whole and other.whole,
            self.floored or other.floored,
            self.empty_at_zero or other.empty_at_zero,
        )

    @property
    def input(self) -> Input:
        """The input, with the levels that occur if the formula gives it none."""
        if self.item.levels != ():
            return self.item
        return self.item._replace(levels=tuple(k for k, share in self.shares.items() if share))

    def typical(self, at: str) -> Any:
        """Its value at the "mean", "median" or "zero". None if a factor is to keep its shares."""
        if levels := self.input.levels:
            most = max(self.shares, key=self.shares.__getitem__)
            majority = at == "median" and self.shares[most] > (0.5 + 1e-12) * self.weight
            return None if at == "mean" else most if majority else levels[self.item.reference]
        if at == "median":
            return self.median
        return self.total / self.weight if at == "mean" or self.empty_at_zero else 0.0


def census(design: Design, response: ResponseMap, at: str, counted: bool) -> tuple[Census, ...]:
    """Each input's census. Only if `counted` is it told whether numbers are binary or whole."""
    return design.reduce_with_frame(partial(_census, design.schema, response, at, counted), JOB)


def _census(
    schema: Schema, response: ResponseMap, at: str, counted: bool, block: Block, source: Source
) -> tuple[Census, ...]:
    scenario, weights = Scenario.of(schema, block, source), row_weights(block, response)
    weight = weights.sum()

    def of(item: Input) -> Census:
        if item.levels is not None:
            codes, levels = scenario.labels(item)
            shares = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
            return Census(item, weight, 0.0, dict(zip(levels, shares, strict=True)))
        values = scenario.current(item)
        whole = counted and not (values % 1).any()
        return Census(
            item,
            weight,
            float(weights @ values),
            {},
            binary=counted and bool(np.isin(values, (0, 1)).all()),
            whole=whole,
            floored=whole and not scenario.defined(item, values - 1).all(),
            empty_at_zero=at == "zero" and item.held and not scenario.defined(item, 0.0).all(),
            median=_median(values, weights / weight) if at == "median" else np.nan,
        )

    return tuple(map(of, scenario.inputs()))


def _median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    middle = np.searchsorted(weights[order].cumsum(), [0.5 - 1e-12, 0.5 + 1e-12])
    return values[order[middle]].mean()
