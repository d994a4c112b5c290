"""Make a design in memory, from a formula and a table or from arrays."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data import instruments, random, rounding, totals
from inferreg.data.block import Block
from inferreg.data.dask import is_dask
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.data.layout import Key, Layout, Ranges, Scope
from inferreg.data.mask import check_sample
from inferreg.data.matrix import read_matrix
from inferreg.data.notes import respelling_notes
from inferreg.data.panel import screen_panel
from inferreg.data.sample import Sample, Values, present
from inferreg.data.schema import SECOND_RESPONSE
from inferreg.data.seal import steady
from inferreg.data.snapshot import snapshot
from inferreg.data.source import Source
from inferreg.errors import DataError, count
from inferreg.formula.coding import Coding, unnamed_coding
from inferreg.formula.namespace import caller_scope
from inferreg.formula.transforms import TrainingArrays
from inferreg.formula.values import as_labels, interpret
from inferreg.formula.variable import Variable
from inferreg.records import Array


@steady()
def from_formula(
    text: str, data: Any, request: Request, scope: Scope = caller_scope
) -> MemoryDesign:
    """Evaluate a formula on a table. `scope` gives the names that are not columns."""
    source = snapshot(data if isinstance(text, str) else {})
    if request.added:
        source = source.assign({k: source.per_row(v, k).array for k, v in request.added.items()})
    if request.subset is not None:
        source = source.subset(request.subset)
    layout, sample = Layout.of(text, source, request, scope), Sample(source, request)
    if layout.panel:
        screen_panel(layout.panel, source, sample.mask)
    values = _evaluate(layout, sample)
    kept, tally = sample.close()
    notes = tally.review(request.missing)
    totals.check_totals(*layout.summands(source, kept))
    values = {key: present(value, kept) for key, value in values.items()}
    fields = layout.fields(values, sample, tally, notes)
    block = layout.block(values, sample)
    return sample.design(block, kept, _rebuild_formula, _remake_formula, **fields)


def _evaluate(layout: Layout, sample: Sample) -> dict[Key, Values]:
    """Evaluate and screen every variable on all rows, so that lags do not slip.

    Transforms learn from the rows kept so far, and again if a later variable drops more.
    """
    source, variables = sample.source, layout.variables
    values: dict[Key, Values] = {}
    learnt_from: dict[Key, int] = {}
    ranges: Ranges = {}

    def train(key: Key, arguments: list[Array]) -> TrainingArrays:
        for argument in arguments:
            sample.mask.screen(key[0], argument.T)
        kept, tally = sample.close()
        check_sample(tally.n_kept, tally.missing_in, "drop")
        learnt_from.setdefault(key, tally.n_kept)
        training = sample.training(arguments, kept)
        ranges[key, len(variables[key].state)] = training.range()
        return training

    def evaluate(key: Key) -> Values:
        evaluated = variables[key].evaluate(source, partial(train, key), key[1], quiet=True)
        layout.screen(key, evaluated, sample)
        return evaluated.values

    for key, variable in layout.in_order():
        values[key] = evaluate(key)
        if variable.expression.column is None:
            variables[key] = variable.probed(source, values[key])
    kept = sample.mask.kept() if learnt_from else None
    for key in [key for key, n in learnt_from.items() if kept is not None and n > len(kept)]:
        variables[key] = replace(variables[key], state={})
        values[key] = evaluate(key)
    layout.warn_of_bounds(ranges)
    return values


def _rebuild_formula(request: Request, design: MemoryDesign, rows: Array) -> Design:
    """Learn the formula from some rows. All are still evaluated, so lags keep their meaning."""
    for seal in design.source.sealed():
        seal.check()
    schema, excluded = design.schema, np.ones(design.source.n, dtype=bool)
    excluded[rows] = False
    assert schema.formula is not None
    request = replace(request, subset=None, excluded=excluded, added={})
    return from_formula(schema.formula, design.source, request, lambda: schema.captured)


def _remake_formula(
    request: Request, design: MemoryDesign, part: Source, rows: Array
) -> MemoryDesign:
    excluded = None if request.excluded is None else request.excluded[rows]
    request = replace(request, subset=None, excluded=excluded, added={})
    return from_formula(str(design.schema.formula), part, request, lambda: design.schema.captured)


class _Arrays(NamedTuple):
    """The `responses` by name; and the design's columns as the rows of a `matrix`."""

    responses: dict[str, pd.Series | Array]
    matrix: Array
    names: list[Any] | None
    dtypes: list[Any]
    labelled: bool


def from_arrays(endog: Any, exog: Any, request: Request) -> MemoryDesign:
    """Take a response and a design matrix as they are. No intercept is added."""
    if exog is None:
        raise DataError("exog is missing. Pass the response and then the design matrix.")
    if is_dask(endog) or is_dask(exog):
        raise DataError(
            "Dask data need a formula, as in ols('y ~ x', data). To fit in memory, compute() them."
        )
    matrix, names, index, dtypes = read_matrix(exog)
    n = matrix.shape[1]
    if isinstance(endog, pd.DataFrame | pd.Series):
        if index is not None and len(endog) != n:
            raise DataError(
                f"endog has {count(len(endog), 'row')} and exog {n:,}. Use the same rows."
            )
        index = endog.index if index is None else index
    source = snapshot(exog) if hasattr(exog, "columns") else Source.of_length(n, index)
    columns = response_columns(endog, request)
    given = {name: source.values(values, "endog") for name, values in columns.items()}
    return _of_arrays(_Arrays(given, matrix, names, dtypes, index is not None), source, request)


def _of_arrays(arrays: _Arrays, source: Source, request: Request) -> MemoryDesign:
    given, matrix, names, dtypes, labelled = arrays
    sample, endog_name = Sample(source, request), " + ".join(given)
    responses = {k: as_labels(v) if request.labels else interpret(v, k) for k, v in given.items()}
    for name, response in responses.items():
        sample.mask.screen(name, response)
    sample.mask.screen_columns(names or map("column {} of exog".format, range(len(matrix))), matrix)
    others = None if request.instruments is None else instruments.read(request.instruments, source)
    if others:
        sample.mask.screen("instrument", others[0])
    grouped = random.GivenArrays(request.added, source, sample.mask) if request.added else None
    kept, tally = sample.close()
    notes = tally.review(request.missing)
    notes += [note for name, each in responses.items() for note in respelling_notes(name, each)]
    (y, levels), *second = (sample.response(present(v, kept), k) for k, v in responses.items())

    constant = _constant_column(matrix, kept)
    coding = (
        unnamed_coding(len(matrix), constant)
        if names is None
        else Coding.of_matrix(names, constant)
    )
    leading = zip(coding.names[: totals.MOST_COLUMNS], matrix, strict=False)
    totals.check_totals(dict(leading) | ({} if levels else {endog_name: y}), kept, source.labels)
    extras = {SECOND_RESPONSE: second[0][0]} if second else {}
    coding = rounding.of_matrix(coding, dtypes, matrix)
    instrumentation = None
    if others:
        instrumentation, excluded = instruments.of_matrices(coding, matrix, *others)
        coding = instruments.centrable(coding, instrumentation.endogenous)
        extras[instruments.key(instrumentation.variables[0].code)] = excluded
    part, more = grouped.on(kept, _constant_column) if grouped else (None, {})
    block = Block(coding, [matrix], y, np.zeros(len(matrix)), extras=extras | more)
    return sample.design(
        sample.weigh(block),
        kept,
        _rebuild_arrays,
        partial(_remake_arrays, arrays),
        formula=None,
        endog_name=endog_name,
        responses=(Variable(endog_name, (), levels=levels),),
        labelled=labelled,
        instrumentation=instrumentation,
        random=part,
        n_dropped=tally.n_missing,
        notes=tuple(notes),
    )


def response_columns(endog: Any, request: Request) -> dict[str, Any]:
    """The columns of `endog`, by name."""
    shape = np.shape(endog)
    if len(shape) == 1:
        name = getattr(endog, "name", None)
        return {"y" if name in (None, "") else str(name): endog}
    if len(shape) != 2 or not 1 <= shape[1] <= request.most_responses:
        raise DataError(f"endog must be one column, but its shape is {shape}.")
    if isinstance(endog, pd.DataFrame):
        return {str(name): column for name, column in endog.items()}
    if hasattr(endog, "columns"):
        return {name: column.array for name, column in Source(endog).columns().items()}
    return dict(zip(("y", "failures"), np.asanyarray(endog).T, strict=False))


def _constant_column(matrix: Array, kept: Array | None) -> Array | None:
    """Coefficients that turn the first constant column into ones."""
    head = matrix[:, :16] if kept is None else matrix[:, kept[:16]]
    for j in np.flatnonzero((head == head[:, :1]).all(axis=1) & (head[:, 0] != 0)):
        if ((matrix[j] if kept is None else matrix[j, kept]) == head[j, 0]).all():
            constant = np.zeros(len(matrix))
            constant[j] = 1 / head[j, 0]
            return constant
    return None


def _rebuild_arrays(request: Request, design: MemoryDesign, rows: Array) -> Design:
    rows = np.unique(rows)
    return replace(design, memory=design.memory.at(rows), kept=rows)


def _remake_arrays(
    arrays: _Arrays, request: Request, design: MemoryDesign, part: Source, rows: Array
) -> MemoryDesign:
    responses = {name: each.take(rows) for name, each in arrays.responses.items()}
    some = arrays._replace(responses=responses, matrix=arrays.matrix.take(rows, axis=1))
    return _of_arrays(some, part, request)
