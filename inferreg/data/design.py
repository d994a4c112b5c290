"""A model's data: its schema, and the rows if they are at hand."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from inferreg.data.block import SECOND_RESPONSE, Block, as_proportions
from inferreg.data.notes import respelling_notes
from inferreg.data.rows import MemoryRows, Rows
from inferreg.data.sampling import census_of, coded_census
from inferreg.data.schema import Schema, label
from inferreg.data.source import Source, length_of
from inferreg.data.split import Split, split_table
from inferreg.errors import DataError, NoRows, count
from inferreg.formula.clock import periods_of
from inferreg.formula.parse import Formula
from inferreg.formula.values import as_labels, kind_of
from inferreg.records import Array


@dataclass(frozen=True)
class Request:
    """How a model wants its rows chosen and read.

    Attributes
    ----------
    weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As the user gave them, in the order of every constructor's keywords.
    classes
        Whether the response may be labels, which become their positions in its levels, or two
        columns.
    parts
        Those of a formula's optional parts that it may have: see `Formula.parts`.
    labels
        Whether the response, which is then one column, is read as labels even if it is numeric.
    instruments
        For a model made from arrays, the matrix of them.
    ordered
        Whether those labels must have an order: as numbers do, or one that is stated.
    intercept
        Whether the design has one even if the formula removes it.
    second
        The right side of a formula for a second linear predictor.
    added
        Values for each row, by name: further columns for a formula, or an array model's groups.
    excluded
        Marks rows that are evaluated but then left out, as those of zero weight are.
    parser
        Gives the design's terms, for a model whose formulas have a language of their own.
    """

    weights: Any = None
    freq_weights: Any = None
    sampling_weights: Any = None
    offset: Any = None
    exposure: Any = None
    subset: Any = None
    missing: str = "drop"
    panel: Any = None
    _: KW_ONLY
    classes: bool = False
    parts: Collection[str] = ()
    labels: bool = False
    ordered: bool = False
    intercept: bool = False
    second: str | None = None
    excluded: Array | None = None
    instruments: Any = None
    added: Mapping[str, Any] = field(default_factory=dict)
    parser: Callable[[str, Source], Formula] | None = None

    def detached(self) -> "Request":
        """The same with weights and offsets of its own, so that the user may reuse their arrays."""
        names = "weights", "freq_weights", "sampling_weights", "offset", "exposure"
        own: dict[str, Any] = {name: copy.copy(getattr(self, name)) for name in names}
        return replace(self, **own)

    @property
    def most_responses(self) -> int:
        """How many columns the response may have."""
        return 2 if self.classes and not self.labels else 1


@dataclass(frozen=True, eq=False)
class Design:
    """A schema without rows, which is what a loaded result has. Subclasses hold the rows."""

    schema: Schema

    @property
    def rows(self) -> Rows:
        """The rows kept."""
        raise _no_rows()

    @property
    def paired(self) -> bool:
        """Whether the response is two columns, of successes and failures."""
        return " + " in self.schema.endog_name and SECOND_RESPONSE in self.rows.sample(1).extras

    @property
    def proportions(self) -> Rows:
        """The rows kept, with two response columns turned into a proportion."""
        return self.rows.mapped(as_proportions) if self.paired else self.rows

    def frame(self, job: str) -> Source:
        """The user's table, at the rows kept. `job` is named if it cannot be had."""
        raise _no_rows()

    def reduce_with_frame(
        self, function: Callable[[Block, Source], Any], job: str, columns: Collection[Any] = ()
    ) -> Any:
        """Add up what `function` gives for rows with their table: all at once, or by partition.

        The table has the model's own columns, and any other `columns` that are named.
        """
        return function(self.rows.collect(job), self.frame(job))

    def lazy_frame(self) -> tuple[Any, Schema] | None:
        """For a Dask frame: its rows kept, and a schema that finds their weights and offsets."""
        return None

    def wrap(self, values: Any, columns: Any = None) -> Any:
        """What `Rows.per_row` gave, labelled as the user's rows are."""
        raise _no_rows()

    def per_row(self, spec: Any, what: str) -> pd.Series:
        """An argument's values on the rows kept."""
        return self.frame(what).per_row(spec, what)

    def grouped(self, specs: dict[str, Any]) -> tuple[Rows, dict[str, int]]:
        """The rows with group codes 0, 1, … in `Block.extras`, and the number of each's groups.

        A spec is a column's name, a Series or an array.
        """
        raise _no_rows()

    def surveyed(
        self, specs: dict[str, Any], numeric: dict[str, Any]
    ) -> tuple[Rows, dict[str, int], pd.DataFrame]:
        """What `grouped` gives, and a census of those groups and of some `numeric` columns.

        The census covers the whole sample, with the rows that a subset or missing values left out.
        """
        raise _no_rows()

    def without(self, marks: Callable[[Block], Array]) -> "Design":
        """The design less the rows that `marks` picks. Levels and transforms stay as they are."""
        raise _no_rows()

    def viewed(self, change: Callable[[Any], Any], **schema: Any) -> "Design":
        """The design with a `change` made to its `rows`, and some to its schema."""
        raise _no_rows()

    def group_notes(self, specs: dict[str, Any]) -> list[str]:
        """What a summary should say of the labels in some ways of grouping."""
        return []

    def time_order(self, job: str) -> Array | slice:
        """What puts the rows kept in the order of the panel's time, or of any dates in their index."""
        times, panel = self.frame(job).index, self.schema.panel
        if len(panel) == 1:
            return periods_of(self.per_row(panel[0], "time")).argsort()
        if panel:
            raise DataError(
                f"{job} is for one series, and these rows are a panel. Allow for correlation over "
                f"time with fit(cluster={panel[0]!r})."
            )
        if kind_of(times) != "time" or times.is_monotonic_increasing:
            return slice(None)
        if times.is_monotonic_decreasing:
            return slice(None, None, -1)
        if times.hasnans or not times.is_unique:
            raise DataError(
                f"{job} takes the rows as consecutive periods, but the dates in the index are out "
                "of order, and some are repeated or missing. Cluster a panel by its units; or sort "
                "the rows, and call reset_index() to have them taken as they stand."
            )
        return times.argsort()

    def on_rows(self, positions: Array) -> "Design":
        """The design made anew from a set of the rows kept; levels and transforms are relearnt."""
        raise _no_rows()

    def split(self, specs: dict[str, Any], domains: bool) -> Split:
        """The rows in groups, by the cells of some columns.

        A group is a table of its own, unless they are `domains`, as a subset is.
        """
        raise DataError("These rows cannot be split. Call fit_by on a model that you have made.")


class MissingGroups(DataError):
    """Some rows have no group. `without` makes the design anew without them, if it can be."""

    key: str
    without: Callable[[], Design] | None


def check_groups(key: str, n_missing: int, without: Callable[[], Design] | None = None) -> None:
    """Refuse a way of grouping that leaves out rows of the fit."""
    if n_missing:
        error = MissingGroups(
            f"The group {key!r} is missing on {count(n_missing, 'row')} of the fit. "
            "Drop those rows before making the model, or give them a group."
        )
        error.key, error.without = key, without
        raise error


def _no_rows() -> NoRows:
    return NoRows(
        "This needs the data, and a loaded result holds none. Fit the model again; to predict, "
        "pass the rows."
    )


@dataclass(frozen=True, eq=False)
class MemoryDesign(Design):
    """Rows in memory: those of `source` at the positions `kept`, or all of them.

    `rebuild` makes the design anew with only some rows kept. `remake` makes it from a part of the
    source, given with its rows' positions, as if there were no others.
    """

    memory: MemoryRows
    source: Source
    kept: Array | None
    rebuild: Callable[["MemoryDesign", Array], Design] = field(repr=False)
    remake: Callable[[Request, "MemoryDesign", Source, Array], "MemoryDesign"] = field(repr=False)
    request: Request = field(default=Request(), repr=False, kw_only=True)

    @property
    def rows(self) -> MemoryRows:
        return self.memory

    @property
    def index(self) -> pd.Index:
        """The labels of the rows kept."""
        return self.source.index if self.kept is None else self.source.index[self.kept]

    def in_source(self, positions: Array) -> Array:
        """Where some of the rows kept are among all the table's."""
        return positions if self.kept is None else self.kept[positions]

    def placed(self, values: Array) -> Array:
        """A value for each row kept, among zeros for the table's others, so as to suit any subset."""
        if self.kept is None:
            return values
        placed = np.zeros(self.source.n, values.dtype)
        placed[self.kept] = values
        return placed

    def at(self, positions: Array) -> Self:
        """Some of the rows kept, coded as all were, so that each coefficient keeps its meaning."""
        kept = self.in_source(positions)
        return replace(self, memory=self.memory.at(kept), kept=kept)

    def with_extras(self, extras: dict[str, Array]) -> Self:
        """The design with more `Block.extras`, given for the rows kept."""
        placed = {key: self.placed(values) for key, values in extras.items()}
        return replace(self, memory=self.memory.with_extras(placed))

    def with_rows(self, rows: MemoryRows) -> Self:
        """The design with its rows seen through other columns."""
        schema = replace(self.schema, coding=rows.coding, shift=rows.shift)
        return replace(self, schema=schema, memory=rows)

    def frame(self, job: str) -> Source:
        return self.source if self.kept is None else self.source.take(self.kept)

    def wrap(self, values: Array, columns: Any = None) -> Any:
        return label(values, self.index if self.schema.labelled else None, columns)

    def per_row(self, spec: Any, what: str) -> pd.Series:
        """An argument's values on the rows kept. It may be given for those, or for all rows."""
        if self.kept is None or length_of(spec) == len(self.kept):
            return self.frame(what).per_row(spec, what)
        return self.source.per_row(spec, what).iloc[self.kept]

    def grouped(self, specs: dict[str, Any]) -> tuple[MemoryRows, dict[str, int]]:
        extras, sizes = {}, {}
        for key, spec in specs.items():
            read = self.source.values if self.kept is None else self.per_row
            labels = as_labels(read(spec, key))
            known = labels.codes >= 0
            if not known.all():
                without = partial(self.on_rows, np.flatnonzero(known)) if known.any() else None
                check_groups(key, int(np.count_nonzero(~known)), without)
            labels = labels.present(None)
            sizes[key], extras[key] = len(labels.levels), self.placed(labels.codes)
        return self.memory.with_extras(extras), sizes

    def surveyed(
        self, specs: dict[str, Any], numeric: dict[str, Any]
    ) -> tuple[MemoryRows, dict[str, int], pd.DataFrame]:
        rows, sizes = self.grouped(specs)
        weights = self.request.sampling_weights, self.request.freq_weights
        lengths = {length_of(each) for each in (*specs.values(), *numeric.values(), *weights)}
        # An argument that was given for the rows kept alone says nothing of the others.
        whole = self.source.within[0] if self.source.within else self.source
        if whole.n != self.source.n and self.source.n in lengths:
            whole = self.source
        if self.rows.n != whole.n and self.rows.n in lengths:
            whole = self.frame("A survey's covariance")
        if whole.n == self.rows.n:
            weights = None, None if weights[1] is None else rows.per_row(attrgetter("counts"))
        labels = {key: as_labels(self.per_row(spec, key)) for key, spec in specs.items()}
        levels = {key: each.present(None).levels for key, each in labels.items()}
        positions = {
            key: {level: i for i, level in enumerate(each)} for key, each in levels.items()
        }
        census = census_of(whole, specs | numeric, *weights)
        return rows, sizes, coded_census(census, positions)

    def without(self, marks: Callable[[Block], Array]) -> "MemoryDesign":
        return self.at(np.flatnonzero(~self.memory.per_row(marks)))

    def viewed(self, change: Callable[[Any], Any], **schema: Any) -> "MemoryDesign":
        return replace(self, memory=change(self.memory), schema=replace(self.schema, **schema))

    def group_notes(self, specs: dict[str, Any]) -> list[str]:
        columns = {key: self.per_row(spec, key) for key, spec in specs.items()}
        texts = {key: each.unique() for key, each in columns.items() if each.dtype.kind in "OU"}
        return [n for key, each in texts.items() for n in respelling_notes(key, as_labels(each))]

    def on_rows(self, positions: Array) -> Design:
        return self.rebuild(self, self.in_source(positions))

    def split(self, specs: dict[str, Any], domains: bool) -> Split:
        # A group's design may be made long after this call.
        remake = partial(self.remake, self.request.detached(), self)
        return split_table(self.source, specs, domains, remake)
