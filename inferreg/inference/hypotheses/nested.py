"""Tests of one model against a larger one, and the check that they can be compared."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.schema import absorbed_key
from inferreg.errors import FitError, count
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array

_SAMPLED_ROWS = 5_000
_COMPARED_ROWS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(JointTest):
    """A test of nested models. It also unpacks as its statistic, p-value and restrictions."""

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue, self.df_num))

    def __getitem__(self, place: int) -> float:
        return tuple(iter(self))[place]

    def __len__(self) -> int:
        return 3


def check_same_rows(first: Design, first_fit: Fit, second: Design, second_fit: Fit) -> None:
    """Refuse two fits unless they share rows, response and weights."""
    if first_fit.nobs != second_fit.nobs:
        raise FitError(
            f"The models were fitted on different rows: {first_fit.nobs:,} and "
            f"{count(second_fit.nobs, 'row')}. Drop the rows that either model lacks, and refit both."
        )
    marks = [design.rows.numbered().reduce(_fingerprint) % 2**64 for design in (first, second)]
    logs = [fit.projection.log_determinant for fit in (first_fit, second_fit)]
    if marks[0] != marks[1] or not math.isclose(*logs, rel_tol=1e-9, abs_tol=1e-9):
        raise FitError(
            "The models were fitted on different rows, responses or weights. Fit both to the same "
            "table, in the same order, after dropping the rows that either lacks."
        )


def check_nested(first: Design, first_fit: Fit, second: Design, second_fit: Fit) -> None:
    """Refuse two fits unless they share their rows, and one contains the other."""
    check_same_rows(first, first_fit, second, second_fit)
    if first_fit.df_resid < second_fit.df_resid:
        first, first_fit, second, second_fit = second, second_fit, first, first_fit
    if not plainly_within(first, second) and not _spans(second, second_fit, first, first_fit):
        raise FitError(
            "The models are not nested: the smaller has a column that the larger does not span. "
            "Compare them by AIC or cross_validate, or test both against one that holds them all."
        )


def _fingerprint(block: Block) -> int:
    """A checksum of responses and weights. Modulo 2⁶⁴, sums of it are the same for any blocks."""
    odd = 2 * block.extras["position"].astype(np.uint64) + np.uint64(1)
    total = 0
    for values in (block.y + 0.0, block.row_weights):
        bits = np.ascontiguousarray(values, dtype=float).view(np.uint64)
        total += int(np.dot(bits ^ (bits >> np.uint64(32)), odd))
    return total


def plainly_within(small: Design, large: Design) -> bool:
    """Whether the larger model has each of the smaller's columns and effects, under its name."""
    schemas = small.schema, large.schema
    if any(s.formula is None or s.offsets or s.offset_arguments for s in schemas):
        return False
    inner, outer = ({*schema.coding.names, *schema.absorbed_parts} for schema in schemas)
    if not inner <= outer:
        return False
    # A name can stand for other values, as I(x ** k) does once k has changed.
    own, theirs = (_by_name(design) for design in (small, large))
    return all(np.array_equal(values, theirs.get(name, ())) for name, values in own.items())


def _by_name(design: Design) -> dict[str, Array]:
    """Each column and absorbed factor on a sample of the rows."""
    block, schema = design.rows.sample(_COMPARED_ROWS), design.schema
    keys = [absorbed_key(each) for each in schema.effects]
    columns = dict(zip(schema.coding.names, block.raw().T, strict=True))
    return columns | {key: block.extras[key] for key in keys}


def _spans(large: Design, large_fit: Fit, small: Design, small_fit: Fit) -> bool:
    """Whether the larger model fits exactly a random predictor of the smaller one."""
    size = _SAMPLED_ROWS + 3 * len(large.rows.shift)
    outer, inner = (
        design.rows.collect("Comparing these models")
        if large_fit.projection.rank
        else design.rows.sample(size)
        for design in (large, small)
    )
    rng, columns = (
        np.random.default_rng(0),
        _standardised(inner.matrix(), small_fit.projection.rank > 0),
    )
    target = columns @ rng.uniform(1, 2, columns.shape[1])
    target += small_fit.projection.example(inner, rng)
    offsets = [np.zeros(b.n) if b.offset is None else b.offset for b in (inner, outer)]
    target += _standardised((offsets[0] - offsets[1])[:, None], False)[:, 0]
    length = np.linalg.norm(target)
    columns = outer.matrix()
    if large_fit.projection.rank:
        target = large_fit.projection.applied(outer, target[None])[0]
        columns = large_fit.projection(outer).matrix()[:, ~large_fit.columns.aliased]
    columns = _standardised(columns, False)
    left = target - columns @ np.linalg.lstsq(columns, target, rcond=1e-14)[0]
    return bool(np.linalg.norm(left) <= 1e-6 * length)


def _standardised(columns: Array, centre: bool) -> Array:
    columns = columns - columns.mean(axis=0) if centre else columns
    sizes = np.sqrt(np.mean(columns**2, axis=0))
    return columns / np.where(sizes > 0, sizes, 1)
