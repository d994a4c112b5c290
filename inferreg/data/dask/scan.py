"""The first passes over a Dask frame: screen its rows, and learn its transforms and levels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.dask.graph import Partitions
from inferreg.data.dask.levels import Levels
from inferreg.data.dask.reader import Pause, Reader, Reading, blocks, refuse_across_rows
from inferreg.data.dask.training import OUTLINE, Question, TrainingPartitions
from inferreg.data.layout import Key, Layout, Ranges
from inferreg.data.mask import check_sample
from inferreg.data.moments import Moments, moments, translated
from inferreg.data.rows import SHIFT_ROWS, MemoryRows, add, spread
from inferreg.data.sample import RowCounts, present
from inferreg.data.source import Source
from inferreg.data.totals import Totals
from inferreg.errors import DataError, InferregError
from inferreg.formula.coding import Coding
from inferreg.formula.transforms import TrainingArrays
from inferreg.formula.values import Labels
from inferreg.formula.variable import Variable
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array

_WIDEST_PRODUCTS = 512
"""With more columns, cross-products cost so much more than reading that they are not risked."""


class Products(NamedTuple):
    """`moments` of some partitions, in the coding of their own levels and about their own shift."""

    levels: dict[Key, tuple[Any, ...]]
    coding: Coding
    shift: Array
    sums: Moments

    def about(self, shift: Array) -> Moments:
        """The moments about another shift of the columns and, last, the response."""
        return translated(self.sums, self.coding.constant, self.shift - shift)

    def merged(self, other: "Products") -> "Products | None":
        """Those of both; None if their levels, and so their columns, differ."""
        if self.levels != other.levels:
            return None
        own, others = self.sums[1][1], other.sums[1][1]
        shift = self.shift + (other.shift - self.shift) * (others / (own + others))
        return self._replace(shift=shift, sums=add(self.about(shift), other.about(shift)))


@dataclass(frozen=True, eq=False)
class Scan:
    """What a pass found in some partitions.

    Attributes
    ----------
    sizes
        The number of rows kept, for each partition that has any.
    picks
        A few of those rows, which stand for the frame on the driver.
    answers
        For each variable that is still learning, the answer to its question.
    levels
        Those of each categorical variable, once none is learning.
    products
        The cross-products, if all these partitions have the same levels.
    totals
        What shows a row of totals.
    """

    tally: RowCounts
    sizes: dict[int, int] = field(default_factory=dict)
    picks: list[pd.DataFrame] = field(default_factory=list)
    answers: dict[Key, Any] = field(default_factory=dict)
    levels: dict[Key, Levels] = field(default_factory=dict)
    products: Products | None = None
    totals: Totals = field(default_factory=lambda: Totals(0, {}, []))

    def miniature(self) -> pd.DataFrame:
        """The rows picked, as one frame."""
        dtypes = self.picks[0].dtypes.items()
        categorical = [name for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
        return pd.concat(self.picks).astype(dict.fromkeys(categorical, "category"))


def scan(reader: Reader, partitions: Partitions) -> tuple[Reader, Scan]:
    """The reader with its transforms learnt, and the scan of the rows that it keeps.

    As in memory, transforms are learnt again if rows that they saw are dropped in the end.
    """
    learnt, found, n_seen, ranges = _learn(reader, partitions)
    if found.tally.n_kept < n_seen:
        screens = {key: each for key, each in learnt.layout.variables.items() if each.state}
        learnt, found, _, ranges = _learn(replace(reader, screens=screens), partitions)
    learnt.layout.warn_of_bounds(ranges)
    return learnt, found


def _learn(reader: Reader, partitions: Partitions) -> tuple[Reader, Scan, int, Ranges]:
    """Make passes until no transform has a question. The number is the rows that the first kept."""
    variables = {key: replace(each, state={}) for key, each in reader.layout.variables.items()}
    reader = replace(reader, layout=replace(reader.layout, variables=variables))
    # A transform is known by its variable, and by how many in that were learnt before it.
    answers: dict[tuple[Key, int], list[Any]] = {}
    questions: dict[Key, Question] = {}
    picks, n_seen = max(math.ceil(SHIFT_ROWS / len(partitions)), 4), 0

    def train(key: Key, _: list[Array]) -> TrainingPartitions:
        known = answers.setdefault((key, len(variables[key].state)), [])
        return TrainingPartitions(known, partial(_series, reader, partitions, key))

    while True:
        found = partitions.reduce(
            partial(_scan, reader, questions, picks), partial(_merge, reader.layout, questions)
        )
        check_sample(found.tally.n_kept, found.tally.missing_in, reader.request.missing)
        n_seen = n_seen or found.tally.n_kept
        if not found.answers:
            ranges = {at: (each[0].least, each[0].greatest) for at, each in answers.items()}
            return reader, found, n_seen, ranges
        source, questions = Source(found.miniature()), {}
        for key, answer in found.answers.items():
            answers.setdefault((key, len(variables[key].state)), []).append(answer)
            try:
                variables[key].evaluate(source, partial(train, key), key[1], quiet=True)
            except Pause as pause:
                questions[key] = pause.args[0]


def _scan(
    reader: Reader, questions: dict[Key, Question], picks: int, number: int, frame: pd.DataFrame
) -> Scan:
    reading = reader.read(frame)
    sample, values, arguments, kept, tally = reading
    totals = Totals.of(*reader.layout.summands(sample.source, kept))
    if not tally.n_kept:
        return Scan(tally, totals=totals)
    rows = spread(min(picks, tally.n_kept), tally.n_kept)
    picked = as_frame(sample.source.take(rows if kept is None else kept[rows]))
    found = Scan(tally, {number: tally.n_kept}, [picked], totals=totals)
    if arguments:
        answers = {
            key: questions.get(key, OUTLINE).answer(sample.training(each, kept))
            for key, each in arguments.items()
        }
        return replace(found, answers=answers)
    for key, value in values.items():
        check_row_wise(reader.layout.variables[key], sample.source, value)
    levels = {
        key: _bounded(reader.layout, key, Levels.of(value, kept))
        for key, value in values.items()
        if isinstance(value, Labels)
    }
    return replace(found, levels=levels, products=_products(reader, reading))


def as_frame(source: Source) -> pd.DataFrame:
    """A source's columns as a frame."""
    return pd.DataFrame({name: each.array for name, each in source.columns().items()}, source.index)


def check_row_wise(variable: Variable, source: Source, values: Array | Labels) -> None:
    """Refuse a variable whose values change when it is evaluated on fewer rows."""
    if variable.expression.column is None and not variable.probed(source, values).row_wise:
        refuse_across_rows(variable)


def _bounded(layout: Layout, key: Key, levels: Levels) -> Levels:
    """A factor's levels, or just enough of an identifier's to refuse it by."""
    if layout.absorbs(key) or len(levels.seen) <= MAX_LEVELS:
        return levels
    return Levels(levels.seen[: MAX_LEVELS + 1], levels.declared[:0])


def _products(reader: Reader, reading: Reading) -> Products | None:
    """A partition's cross-products, which spare a pass if its levels turn out to be everyone's."""
    layout = reader.layout
    if reader.request.classes or layout.effects or layout.formula.instrumented:
        return None
    values = {key: present(value, reading.kept) for key, value in reading.values.items()}
    levels = {key: value.levels for key, value in values.items() if isinstance(value, Labels)}
    # A contrast taken from the caller's variables does not reach the workers.
    if any(
        len(each) > _WIDEST_PRODUCTS or layout.variables[key].captured
        for key, each in levels.items()
    ):
        return None
    try:
        block = layout.block(values, reading.sample)
    except InferregError:  # Such as a reference level that only other partitions have.
        return None
    if not 0 < len(block.shift) <= _WIDEST_PRODUCTS:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        rows = MemoryRows.centred(block, reading.kept)
        first, *rest = blocks(rows.collect("A partition"))
        sums = moments(first)
        for each in rest:
            # Dask's workers return freed memory to the system at once, so new arrays are slow.
            sums = add(sums, moments(each.in_place_of(first)))
    return Products(levels, block.coding, np.append(rows.shift, rows.y_shift), sums)


def _merge(layout: Layout, questions: dict[Key, Question], first: Scan, second: Scan) -> Scan:
    tally, totals = first.tally.merged(second.tally), first.totals.merged(second.totals)
    if not (first.sizes and second.sizes):
        return replace(first if first.sizes else second, tally=tally, totals=totals)
    if mixed := first.levels.keys() ^ second.levels.keys():
        raise DataError(
            f"{min(mixed)[0]} holds numbers in some partitions of the Dask frame and labels in "
            "others. Give the column one dtype, with astype or with dtype= when reading."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        products = first.products and second.products and first.products.merged(second.products)
    return Scan(
        tally,
        first.sizes | second.sizes,
        first.picks + second.picks,
        {
            k: questions.get(k, OUTLINE).merge(v, second.answers[k])
            for k, v in first.answers.items()
        },
        {
            key: _bounded(layout, key, each.merged(second.levels[key]))
            for key, each in first.levels.items()
        },
        products or None,
        totals,
    )


def _series(
    reader: Reader, partitions: Partitions, key: Key, function: Callable[[TrainingArrays], Array]
) -> Any:
    return partitions.lazily(
        partial(_values, reader, key, function), pd.Series(dtype=float, name="x")
    )


def _values(
    reader: Reader,
    key: Key,
    function: Callable[[TrainingArrays], Array],
    number: int,
    frame: pd.DataFrame,
) -> pd.Series:
    sample, _, arguments, kept, tally = reader.read(frame)
    values = function(sample.training(arguments[key], kept)) if tally.n_kept else np.zeros(0)
    return pd.Series(values, name="x")
