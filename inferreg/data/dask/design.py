"""Make a design from a formula and a Dask frame."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from inferreg.data.block import Block
from inferreg.data.dask.columns import check_frame, with_columns
from inferreg.data.dask.graph import Partitions, map_partitions
from inferreg.data.dask.levels import Levels
from inferreg.data.dask.reader import (
    BlockReader,
    Reader,
    check_variable,
    data_changed,
    pause,
    recoded,
)
from inferreg.data.dask.rows import DaskRows, refuse
from inferreg.data.dask.scan import Scan, as_frame, check_row_wise, scan
from inferreg.data.design import Design, Request, check_groups
from inferreg.data.layout import Key, Layout, Scope
from inferreg.data.rows import MemoryRows, add
from inferreg.data.sample import Sample, Values, argument_fields
from inferreg.data.sampling import ROWS, coded_census, rescaled, take_census
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.data.split import Split, cells_of
from inferreg.errors import DataError, check_choice, listing
from inferreg.formula.namespace import caller_scope
from inferreg.formula.values import Labels, as_labels
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array

_ARGUMENTS = ("weights", "freq_weights", "sampling_weights", "offset", "exposure", "subset")


@dataclass(frozen=True, eq=False)
class DaskDesign(Design):
    """Rows in a Dask frame. `data` is the user's, with any series given as arguments added."""

    lazy: DaskRows
    data: Any
    request: Request

    @property
    def rows(self) -> DaskRows:
        return self.lazy

    def frame(self, job: str) -> NoReturn:
        refuse(job)

    def reduce_with_frame(
        self, function: Callable[[Block, Source], Any], job: str, columns: Collection[Any] = ()
    ) -> Any:
        rows, known = self.lazy, [*self.lazy.partitions.frame.columns]
        if not (others := [name for name in columns if name not in known]):
            return rows.reduce_with_frame(function)
        # With more columns the partitions may be others, so their rows are counted anew.
        partitions = Partitions(self.data, [*known, *others])
        sizes = self._groups_in(partitions, {}).sizes
        return rows.with_groups({}, partitions, sizes).reduce_with_frame(function)

    def _groups_in(self, partitions: Partitions, columns: dict[str, Any]) -> "_Groups":
        """One pass over other partitions of the same rows."""
        reader = self.lazy.route.reader.reader
        found = partitions.reduce(partial(_Groups.of, reader, columns), _Groups.merged)
        if found is None or sum(found.sizes.values()) != self.lazy.n:
            raise data_changed()
        return found

    def on_rows(self, positions: Array) -> NoReturn:
        refuse("Refitting on chosen rows")

    def wrap(self, values: Any, columns: Any = None) -> Any:
        if columns is None or values.ndim == 1:
            return values
        return values.rename(columns=dict(enumerate(columns)))

    def lazy_frame(self) -> tuple[Any, Schema]:
        frame, reader = self.lazy.partitions.frame, self.lazy.route.reader.reader
        schema = replace(self.schema, **argument_fields(reader.request))
        return map_partitions(frame, partial(_kept, reader), make_meta(frame)), schema

    def grouped(self, specs: dict[str, Any]) -> tuple[DaskRows, dict[str, int]]:
        rows, reader = self.lazy, self.lazy.route.reader
        data, columns = with_columns(self.data, {f"the group {k!r}": v for k, v in specs.items()})
        columns = dict(zip(specs, columns.values(), strict=True))
        known = {
            variable.columns[0]: reader.levels[key]
            for key, variable in reader.reader.layout.variables.items()
            if key in reader.levels and variable.expression.column is not None
        }
        partitions, sizes = rows.partitions, {i: len(span) for i, span in rows.route.spans.items()}
        if unknown := {key: column for key, column in columns.items() if column not in known}:
            partitions = Partitions(data, [*partitions.frame.columns, *unknown.values()])
            found = self._groups_in(partitions, unknown)
            for key, column in unknown.items():
                lost = found.missing[key]
                check_groups(
                    key, lost, partial(self._grouped_by, data, column) if lost < rows.n else None
                )
                known[column] = found.levels[key].positions()
            sizes = found.sizes
        groups = {key: (column, known[column]) for key, column in columns.items()}
        counts = {key: len(levels) for key, (_, levels) in groups.items()}
        return rows.with_groups(groups, partitions, sizes), counts

    def surveyed(
        self, specs: dict[str, Any], numeric: dict[str, Any]
    ) -> tuple[DaskRows, dict[str, int], pd.DataFrame]:
        (rows, sizes), given = self.grouped(specs), specs | numeric
        request = self.lazy.route.reader.reader.request
        weights = request.sampling_weights, request.freq_weights
        data, columns = with_columns(self.data, {f"the column {k!r}": v for k, v in given.items()})
        columns = dict(zip(given, columns.values(), strict=True))
        names = [*columns.values(), *filter(None, weights)] or list(data.columns[:1])
        parts = Partitions(data, names).reduce(partial(_census, columns, weights), add)
        levels = {key: positions for key, (_, positions) in rows.route.reader.groups.items()}
        return rows, sizes, coded_census(pd.concat(parts, ignore_index=True), levels)

    def without(self, marks: Callable[[Block], Array]) -> "DaskDesign":
        return replace(self, lazy=self.lazy.without(marks))

    def viewed(self, change: Callable[[Any], Any], **schema: Any) -> "DaskDesign":
        return replace(self, lazy=change(self.lazy), schema=replace(self.schema, **schema))

    def _grouped_by(self, data: Any, column: Any) -> "DaskDesign":
        """The design made anew from the rows that have a group in this column."""
        return self._where(data, [column], _has_group)

    def _where(self, data: Any, columns: list[Any], test: Callable[..., Array]) -> "DaskDesign":
        """The design made anew from the rows whose labels in some columns pass a `test`."""
        subset = self.lazy.route.reader.reader.request.subset
        names = list(dict.fromkeys([*columns, *filter(None, [subset])]))
        chosen = data[names].map_partitions(_passing, test, columns, subset, meta=(None, bool))
        request = replace(self.request, subset=chosen)
        return from_dask(str(self.schema.formula), self.data, request, lambda: self.schema.captured)

    def split(self, specs: dict[str, Any], domains: bool) -> Split:
        data, columns = with_columns(self.data, {f"the group {k!r}": v for k, v in specs.items()})
        names, subset = list(columns.values()), self.lazy.route.reader.reader.request.subset
        partitions = Partitions(data, [*names, *filter(None, [subset])])
        cells = pd.concat(partitions.reduce(partial(_cells, names, subset), add), ignore_index=True)
        codes, keys = cells_of(Source(cells), dict(zip(specs, names, strict=True)))
        n_ungrouped = int(cells[ROWS][codes < 0].sum())
        return Split(keys, n_ungrouped, partial(self._on_cell, data, names, keys))

    def _on_cell(self, data: Any, columns: list[Any], keys: pd.Index, i: int) -> "DaskDesign":
        key = keys[i] if keys.nlevels > 1 else (keys[i],)
        return self._where(data, columns, partial(_in_cell, key))


def _census(
    columns: dict[str, Any], weights: tuple[Any, Any], number: int, frame: pd.DataFrame
) -> list[pd.DataFrame]:
    return [take_census(Source(frame), columns, *weights)] if len(frame) else []


def _passing(
    frame: pd.DataFrame, test: Callable[..., Array], columns: list[Any], subset: Any
) -> pd.Series:
    labels = [as_labels(Source(frame).column(name)) for name in columns]
    passed = pd.Series(test(labels), frame.index)
    return passed if subset is None else passed & frame[subset].to_numpy(bool, na_value=False)


def _has_group(labels: list[Labels]) -> Array:
    return labels[0].codes >= 0


def _in_cell(key: tuple[Any, ...], labels: list[Labels]) -> Array:
    pairs = zip(labels, key, strict=True)
    return np.all([each.recoded((level,))[0] == 0 for each, level in pairs], axis=0)


def _cells(columns: list[Any], subset: Any, number: int, frame: pd.DataFrame) -> list[pd.DataFrame]:
    source = Source(frame) if subset is None else Source(frame).subset(subset)
    return [take_census(source, {name: name for name in columns}, None, None)] if source.n else []


class _Groups(NamedTuple):
    """The rows kept by partition; and for each way of grouping, its levels and missing rows."""

    sizes: dict[int, int]
    levels: dict[str, Levels]
    missing: dict[str, int]

    @classmethod
    def of(
        cls, reader: Reader, columns: dict[str, Any], number: int, frame: pd.DataFrame
    ) -> "_Groups | None":
        reading = reader.read(frame)
        if not reading.tally.n_kept:
            return None
        source = reading.source
        labels = {key: as_labels(source.column(column)) for key, column in columns.items()}
        return cls(
            {number: source.n},
            {key: Levels.of(each, np.flatnonzero(each.codes >= 0)) for key, each in labels.items()},
            {key: int(np.count_nonzero(each.codes < 0)) for key, each in labels.items()},
        )

    def merged(self, other: "_Groups") -> "_Groups":
        return _Groups(
            self.sizes | other.sizes,
            {key: each.merged(other.levels[key]) for key, each in self.levels.items()},
            {key: each + other.missing[key] for key, each in self.missing.items()},
        )


def _kept(reader: Reader, frame: pd.DataFrame) -> pd.DataFrame:
    return as_frame(reader.read(frame).source)


def from_dask(text: str, data: Any, request: Request, scope: Scope = caller_scope) -> DaskDesign:
    """Evaluate a formula on a Dask frame, reading only the columns that the model uses."""
    check_frame(data)
    if request.panel is not None:
        refuse("panel=")
    check_choice("missing", request.missing, ("drop", "raise", "none"))
    layout = Layout.of(text, Source(make_meta(data)), request, scope)
    for variable in layout.variables.values():
        check_variable(variable)
    data, arguments = with_columns(data, {name: getattr(request, name) for name in _ARGUMENTS})
    if (subset := arguments.get("subset")) is not None and data.dtypes[subset].kind in "iuf":
        raise DataError("On a Dask frame, subset must be True or False for each row.")
    used = [name for variable in layout.variables.values() for name in variable.columns]
    partitions = Partitions(data, [*used, *arguments.values()])
    reader, found = scan(Reader(layout, replace(request, **arguments)), partitions)

    # The few rows picked stand for the frame in the steps that a table in memory goes through.
    layout, sample = reader.layout, Sample(Source(found.miniature()), reader.request)
    values = {key: _on_driver(layout, key, sample.source, found) for key in layout.variables}
    levels = {key: each.positions() for key, each in found.levels.items()}
    for key, each in found.levels.items():
        values[key] = replace(recoded(values[key], levels[key], None), respelt=each.respelt())
    found.totals.check(layout.summands(sample.source, None)[0])
    tally = found.tally.in_order([*_ARGUMENTS, *(key[0] for key, _ in layout.in_order())])
    fields = layout.fields(values, sample, tally, tally.review(request.missing))
    miniature = MemoryRows.centred(layout.block(values, sample))

    blocks = BlockReader(reader, levels, miniature.coding, miniature.shift, miniature.y_shift)
    sums = None
    if found.products and found.products.levels == {k: tuple(v) for k, v in levels.items()}:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = found.products.about(np.append(miniature.shift, miniature.y_shift))
    example, picks = miniature.sample(miniature.n), [len(each) for each in found.picks]
    complete = request.subset is None and tally.n_kept == tally.n
    rows = DaskRows.of(partitions, blocks, found.sizes, example, picks, sums, complete)
    schema = Schema(coding=rows.coding, shift=rows.shift, **argument_fields(request), **fields)
    return DaskDesign(schema, rescaled(rows) if schema.sampled else rows, data, request)


def _on_driver(layout: Layout, key: Key, source: Source, found: Scan) -> Values:
    """A variable on the rows picked, with the checks that no one partition could make."""
    variable = layout.variables[key]
    values = variable.evaluate(source, pause, key[1], quiet=True).values
    check_row_wise(variable, source, values)
    seen = found.levels[key].seen if key in found.levels else pd.Index([])
    if len(seen) > MAX_LEVELS and not layout.absorbs(key):
        raise DataError(
            f"{key[0]} has more than {MAX_LEVELS:,} levels, such as {listing(seen[:3])}: it looks "
            f"like an identifier. Leave it out, or absorb it with 'y ~ x | {key[0]}'."
        )
    return values
