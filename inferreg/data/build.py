"""Make a design in memory, from a formula and a table or from arrays."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.data.mask import Mask, as_numbers, check_sample
from inferreg.data.matrix import read_matrix
from inferreg.data.notes import check_levels, dropped_notes, undefined_note
from inferreg.data.rows import MemoryRows
from inferreg.data.schema import SECOND_RESPONSE, Schema, effect_key, with_offsets
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, check_choice, count, listing
from inferreg.formula.coding import Coding, Factor, code_terms
from inferreg.formula.namespace import caller_scope
from inferreg.formula.parse import Formula, parse
from inferreg.formula.transforms import TrainingArrays
from inferreg.formula.values import Labels, interpret
from inferreg.formula.variable import Variable, resolve
from inferreg.records import Array

Values = Array | Labels


class _Sample:
    """The mask of a design being built, with the weights and offsets that the user passed."""

    def __init__(self, source: Source, request: Request) -> None:
        check_choice("missing", request.missing, ("drop", "raise", "none"))
        self.source, self.request, self.mask = source, request, Mask(source.n, request.excluded)
        self.notes: list[str] = []
        self.precision, self.counts = (
            None if spec is None else self.mask.weights(name, source.per_row(spec, name))
            for name, spec in (("weights", request.weights), ("freq_weights", request.freq_weights))
        )
        if self.counts is not None and (odd := self.counts % 1 > 0).any():
            raise DataError(
                f"freq_weights count repeated rows, but hold {listing(self.counts[odd], 3)}. "
                "Use whole numbers, or weights= for precision weights."
            )
        self.offset = with_offsets(None, source, self.mask, request.offset, request.exposure)

    def close(self) -> Array | None:
        """The positions of the rows kept, once every variable has been screened."""
        kept = self.mask.kept()
        n_kept = self.source.n if kept is None else len(kept)
        check_sample(n_kept, self.mask.missing_in, self.request.missing)
        self.mask.check_finite(kept)
        n_missing = self.mask.n_missing
        n_weightless = self.source.n - n_kept - n_missing
        self.notes[:0] = dropped_notes(n_missing, self.mask.missing_in, n_weightless)
        return kept

    def response(self, values: Values, name: str, kept: Array | None) -> tuple[Array, Any]:
        """A response as floats, with its levels if it is in classes."""
        if isinstance(values, Labels) and self.request.classes:
            labels = values.present(kept)
            return labels.codes.astype(float), labels.levels
        y = as_numbers(values, name)
        if y.ndim > 1:
            raise FormulaError(f"The response {name} has {len(y)} columns. Fit one at a time.")
        return y, None

    def design(
        self,
        block: Block,
        kept: Array | None,
        rebuild: Callable[[Request, MemoryDesign, Array], Design],
        **schema: Any,
    ) -> MemoryDesign:
        request = self.request
        block.counts, block.offset = self.counts, self.offset
        weights = [each for each in (self.precision, self.counts) if each is not None]
        block.weights = weights[0] * weights[1] if len(weights) > 1 else next(iter(weights), None)
        rows = MemoryRows.centred(block, kept)
        offsets = {"offset": request.offset, "exposure": request.exposure}
        described = Schema(
            coding=block.coding,
            shift=rows.shift,
            offset_arguments={k: _name(v) for k, v in offsets.items() if v is not None},
            weight_column=_name(request.weights),
            weighted=request.weights is not None,
            n_dropped=self.mask.n_missing,
            notes=tuple(self.notes),
            **schema,
        )
        return MemoryDesign(described, rows, self.source, kept, partial(rebuild, request))


def _name(spec: Any) -> str | None:
    return spec if isinstance(spec, str) else None


def check_formula(formula: Formula, text: str, request: Request) -> None:
    """Refuse a formula with parts that the model cannot use."""
    if not formula.responses:
        raise FormulaError(f"The formula {text!r} has no response. Write it as 'y ~ x'.")
    if len(formula.responses) > 1 + request.classes:
        raise FormulaError(
            f"The formula has two responses. For their sum, write I({' + '.join(formula.responses)})."
        )
    if formula.absorbed and not request.absorbs:
        raise FormulaError("This model cannot absorb effects. Write '+ C(firm)' for '| firm'.")


def from_formula(
    text: str, data: Any, request: Request, scope: Callable[[], Mapping[str, Any]] = caller_scope
) -> MemoryDesign:
    """Evaluate a formula on a table. `scope` gives the names that are not columns."""
    source = data if isinstance(data, Source) else Source(data if isinstance(text, str) else {})
    formula = parse(text, source.names)
    check_formula(formula, text, request)
    if request.subset is not None:
        source = source.subset(request.subset)
    predictors = list(dict.fromkeys(code for term in formula.terms for code in term))
    effects = list(dict.fromkeys(code for term in formula.absorbed for code in term))
    # A variable is known by its code and by whether it is absorbed, and so read as labels.
    keys = [(code, False) for code in (*formula.responses, *predictors, *formula.offsets)]
    variables = {key: resolve(key[0], source, scope) for key in keys + [(c, True) for c in effects]}
    sample = _Sample(source, request)
    values = _evaluate(variables, sample)
    kept = sample.close()

    def finished(code: str, absorbed: bool = False) -> tuple[Variable, Values]:
        variable, value = variables[code, absorbed], values[code, absorbed]
        if isinstance(value, Labels):
            value = value.present(kept)
            variable = replace(variable, levels=value.levels)
            sample.notes += check_levels(
                variable, source.n if kept is None else len(kept), absorbed
            )
        return variable, value

    responses, ys = [], []
    for code in formula.responses:
        y, levels = sample.response(values[code, False], code, kept)
        responses.append(
            replace(variables[code, False], levels=levels) if levels else variables[code, False]
        )
        ys.append(y)
    for code in formula.offsets:
        offset = as_numbers(values[code, False], code)
        sample.offset = offset if sample.offset is None else sample.offset + offset
    used, absorbed = [finished(code) for code in predictors], [finished(c, True) for c in effects]
    coding = code_terms(formula.terms, tuple(_factor(variable.code, v) for variable, v in used))
    extras = {effect_key(variable.code): _array(value) for variable, value in absorbed}
    extras.update(zip([SECOND_RESPONSE], ys[1:], strict=False))
    block = Block(
        coding, [_array(v) for _, v in used], ys[0], np.zeros(len(coding.names)), extras=extras
    )
    return sample.design(
        block,
        kept,
        _rebuild_formula,
        formula=text,
        endog_name=" + ".join(formula.responses),
        responses=tuple(responses),
        variables=tuple(variable for variable, _ in used),
        offsets=tuple(variables[code, False] for code in formula.offsets),
        absorbed=formula.absorbed,
        effects=tuple(variable for variable, _ in absorbed),
    )


def _factor(code: str, values: Values) -> Factor:
    if isinstance(values, Labels):
        return Factor(code, levels=values.levels, contrast=values.contrast)
    return Factor(code, 1 if values.ndim == 1 else len(values))


def _array(values: Values) -> Array:
    return values.codes if isinstance(values, Labels) else values


def _evaluate(
    variables: dict[tuple[str, bool], Variable], sample: _Sample
) -> dict[tuple[str, bool], Values]:
    """Evaluate and screen every variable on all rows, so that lags do not slip.

    Transforms learn from the rows kept so far, and again if a later variable drops more.
    """
    source, mask = sample.source, sample.mask
    values: dict[tuple[str, bool], Values] = {}
    learnt_from: dict[tuple[str, bool], int] = {}

    def train(key: tuple[str, bool], arguments: list[Array]) -> TrainingArrays:
        for argument in arguments:
            mask.screen(key[0], argument.T)
        kept = mask.kept()
        learnt_from[key] = source.n if kept is None else len(kept)
        check_sample(learnt_from[key], mask.missing_in, "drop")
        mask.check_finite(kept)
        if kept is None:
            return TrainingArrays(arguments, sample.counts)
        counts = None if sample.counts is None else sample.counts[kept]
        return TrainingArrays([argument[kept] for argument in arguments], counts)

    for key, variable in sorted(variables.items(), key=lambda item: bool(item[1].expression.calls)):
        values[key], missing = variable.evaluate(source, partial(train, key), key[1])
        undefined = mask.screen(key[0], values[key], missing)
        if variable.expression.column is None:
            if undefined is not None and not variable.expression.lagged and undefined.any():
                sample.notes.append(undefined_note(key[0], int(undefined.sum())))
            variables[key] = variable.probed(source, values[key])
    kept = mask.kept() if learnt_from else None
    for key in [key for key, n in learnt_from.items() if kept is not None and n > len(kept)]:
        variables[key] = replace(variables[key], state={})
        values[key] = (
            variables[key].evaluate(source, partial(train, key), key[1], quiet=True).values
        )
    return values


def _rebuild_formula(request: Request, design: MemoryDesign, rows: Array) -> Design:
    """Learn the formula from some rows. All are still evaluated, so lags keep their meaning."""
    schema, excluded = design.schema, np.ones(design.source.n, dtype=bool)
    excluded[rows] = False
    captured = {
        name: value for each in schema.every_variable for name, value in each.captured.items()
    }
    assert schema.formula is not None
    request = replace(request, subset=None, excluded=excluded)
    return from_formula(schema.formula, design.source, request, lambda: captured)


def from_arrays(endog: Any, exog: Any, request: Request) -> MemoryDesign:
    """Take a response and a design matrix as they are. No intercept is added."""
    if exog is None:
        raise DataError("exog is missing. Pass the response and then the design matrix.")
    matrix, names, index = read_matrix(exog)
    n = matrix.shape[1]
    if isinstance(endog, pd.DataFrame | pd.Series):
        if index is not None and len(endog) != n:
            raise DataError(
                f"endog has {count(len(endog), 'row')} and exog {n:,}. Use the same rows."
            )
        index = endog.index if index is None else index
    source = Source(exog) if isinstance(exog, pd.DataFrame) else Source.of_length(n, index)
    sample = _Sample(source, request)
    columns = _response_columns(endog, request)
    endog_name = " + ".join(columns)
    responses = {name: interpret(source.per_row(v, "endog"), name) for name, v in columns.items()}
    for name, response in responses.items():
        sample.mask.screen(name, response)
    sample.mask.screen_columns(names or [f"column {j} of exog" for j in range(len(matrix))], matrix)
    kept = sample.close()
    (y, levels), *second = (sample.response(v, name, kept) for name, v in responses.items())

    constant = _constant_column(matrix, kept)
    if names is None:
        numbered = iter(range(1, len(matrix) + 1))
        names = [
            "const" if constant is not None and constant[j] else f"x{next(numbered)}"
            for j in range(len(matrix))
        ]
    extras = {SECOND_RESPONSE: second[0][0]} if second else {}
    block = Block(
        Coding.of_matrix(names, constant), [matrix], y, np.zeros(len(matrix)), extras=extras
    )
    return sample.design(
        block,
        kept,
        _rebuild_arrays,
        formula=None,
        endog_name=endog_name,
        responses=(Variable(endog_name, (), levels=levels),),
        labelled=index is not None,
    )


def _response_columns(endog: Any, request: Request) -> dict[str, Any]:
    if np.ndim(endog) == 1:
        name = getattr(endog, "name", None)
        return {"y" if name in (None, "") else str(name): endog}
    if np.ndim(endog) != 2 or not 1 <= np.shape(endog)[1] <= 1 + request.classes:
        raise DataError(f"endog must be one column, but its shape is {np.shape(endog)}.")
    if isinstance(endog, pd.DataFrame):
        return {str(name): column for name, column in endog.items()}
    return dict(zip(("y", "failures"), np.asarray(endog).T, strict=False))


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
