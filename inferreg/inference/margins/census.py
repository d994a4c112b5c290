"""What means and marginal effects must know of each variable over all the rows, found in one pass."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from inferreg.core.response_map import ResponseMap
from inferreg.data.block import Block
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import count, listing
from inferreg.inference.margins.groups import Key, by_group, merged_levels
from inferreg.inference.margins.inputs import Input
from inferreg.inference.margins.linearised import Subject
from inferreg.inference.margins.scenario import Scenario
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
    quartiles
        A number's extremes and quartiles, if asked for. They are lost when rows are merged.
    """

    item: Input
    weight: float
    total: float
    shares: dict[Any, float]
    binary: bool = False
    whole: bool = False
    floored: bool = False
    empty_at_zero: bool = False
    quartiles: tuple[float, ...] = ()

    def __add__(self, other: "Census") -> "Census":
        levels = merged_levels([*self.shares], [*other.shares])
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
            return self.quartiles[2]
        return self.total / self.weight if at == "mean" or self.empty_at_zero else 0.0


@dataclass(frozen=True, eq=False)
class Population:
    """Some rows of a fit: their number, their weight, and each input's census."""

    size: int
    weight: float
    weighted: bool
    inputs: tuple[Census, ...]

    def __add__(self, other: "Population") -> "Population":
        inputs = tuple(map(operator.add, self.inputs, other.inputs))
        size, weight = self.size + other.size, self.weight + other.weight
        return replace(self, size=size, weight=weight, inputs=inputs)

    def described(self, by: Sequence[Any], left_out: int) -> str:
        """The rows that an average is over, in words."""
        rows = f"the {count(self.size, 'row')}"
        if by:
            rows = f"the rows with each value of {listing(by)}"
        rows += ", weighted by the units that each stands for" * self.weighted
        return rows + f", without {count(left_out, 'row')} of no group" * (left_out > 0)


def census(
    subject: Subject, job: str, at: str = "mean", counted: bool = False, by: Sequence[Any] = ()
) -> dict[Key, Population]:
    """Each group's population. Only if `counted` is it told whether numbers are whole."""
    count_group = partial(_census, subject.design.schema, subject.response, at, counted)
    return by_group(subject.design, by, count_group, job)


def pooled(groups: Mapping[Key, Population]) -> Population:
    """All the groups together."""
    return reduce(operator.add, groups.values())


def _census(
    schema: Schema,
    response: ResponseMap,
    at: str,
    counted: bool,
    key: Key,
    block: Block,
    source: Source,
) -> Population:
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
            binary=bool(((values == 0) | (values == 1)).all()),
            whole=whole,
            floored=whole and not scenario.defined(item, values - 1).all(),
            empty_at_zero=at == "zero" and item.held and not scenario.defined(item, 0.0).all(),
            quartiles=_quartiles(values, weights / weight) if at == "median" else (),
        )

    weighted, inputs = response.frequencies(block) is not None, tuple(map(of, scenario.inputs()))
    return Population(block.n, weight, weighted, inputs)


def _quartiles(values: Array, weights: Array) -> tuple[float, ...]:
    order, shares = np.argsort(values), np.array([[0.25], [0.5], [0.75]])
    inner = np.searchsorted(weights[order].cumsum(), shares + np.array([-1e-12, 1e-12]))
    return values.min().item(), *values[order[inner]].mean(axis=1).tolist(), values.max().item()
