"""All that is known of a model's data apart from the rows, and how to encode new ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import SECOND_RESPONSE, Block
from inferreg.data.instruments import Instrumentation
from inferreg.data.mask import Mask, as_numbers, numbers
from inferreg.data.matrix import is_sparse, new_matrix
from inferreg.data.random import RandomPart, extra, new_groups
from inferreg.data.rows import MemoryRows
from inferreg.data.source import Source
from inferreg.errors import DataError, count
from inferreg.formula.coding import Coding
from inferreg.formula.parse import Term
from inferreg.formula.values import Labels
from inferreg.formula.variable import Variable
from inferreg.records import Array, record

LOG_EXPOSURE = "log exposure"
"""The key in `Block.extras` of the exposure's part of the offset, if that has other parts."""


def effect_key(code: str) -> str:
    """The key in `Block.extras` of an absorbed factor's codes."""
    return f"effect {code}"


def slope_key(code: str) -> str:
    """That of a variable whose slope varies with an absorbed factor."""
    return f"slope {code}"


def absorbed_key(variable: Variable) -> str:
    """That of one of a schema's `effects`."""
    return (slope_key if variable.levels is None else effect_key)(variable.code)


@dataclass(frozen=True, eq=False)
class Encoded:
    """New rows as a design: those of the `n` that are complete, at the positions `kept`.

    `unexposed` counts those whose offset is −∞.
    """

    rows: MemoryRows
    n: int
    kept: Array | None
    index: pd.Index | None
    unexposed: int = 0

    def check_exposure(self, mean: Callable[[], Array]) -> None:
        """Refuse rows of no exposure unless the `mean` dies away as the predictor falls."""
        if self.unexposed and not np.abs(mean()).max() < 1e-100:
            raise DataError(
                f"The exposure is zero, or the offset infinite, on {count(self.unexposed, 'row')}, "
                "and this model has no prediction there. Drop those rows, or use a log link."
            )

    def wrap(self, values: Array, columns: Any = None) -> Any:
        """Values for the complete rows as one value or row for each row given, NaN elsewhere."""
        if self.kept is not None:
            every = np.full((self.n, *values.shape[1:]), np.nan)
            every[self.kept] = values
            values = every
        return label(values, self.index, columns)


def label(values: Array, index: Any, columns: Any = None) -> Any:
    """An array as a Series or a frame, or as it is if there is no index."""
    if index is None:
        return values
    if values.ndim == 1:
        return pd.Series(values, index, copy=False)
    return pd.DataFrame(values, index, columns, copy=False)


@record("schema")
class Schema:
    """A model's variables and columns.

    Attributes
    ----------
    formula
        The formula as typed, or None for a model made from arrays.
    endog_name, responses
        The response's name, and its variables, which have `levels` if it is in classes.
    coding, variables
        The design's columns, and the variables that they are made from.
    shift
        What blocks subtract from each column.
    offsets
        The formula's ``offset(...)`` terms.
    offset_arguments
        Of "offset" and "exposure", those given: the column's name, or None for an array.
    absorbed, slopes, effects
        The terms after the bar; those with a varying slope, each with its variable's code; and the
        variables of both.
    instrumentation
        The endogenous columns and their instruments, if there are any.
    panel
        The columns of the unit and the time, or of the time alone, if they were given.
    random
        The random terms and their variables, if there are any.
    weight_column
        The column of precision weights, if they were given by name.
    weighted, sampled
        Whether there are precision weights, and sampling weights.
    labelled
        Whether results are pandas objects, and not arrays.
    n_dropped
        Rows dropped for missing values, or because absorbed effects leave them no information.
    notes
        What a summary should say about the data.
    """

    formula: str | None
    endog_name: str
    coding: Coding
    shift: Array
    responses: tuple[Variable, ...] = ()
    variables: tuple[Variable, ...] = ()
    offsets: tuple[Variable, ...] = ()
    offset_arguments: dict[str, str | None] = field(default_factory=dict)
    absorbed: tuple[Term, ...] = ()
    effects: tuple[Variable, ...] = ()
    weight_column: str | None = None
    weighted: bool = False
    labelled: bool = True
    n_dropped: int = 0
    notes: tuple[str, ...] = ()
    sampled: bool = False
    instrumentation: Instrumentation | None = None
    panel: tuple[Any, ...] = ()
    slopes: tuple[tuple[Term, str], ...] = ()
    random: RandomPart | None = None

    @property
    def random_variables(self) -> tuple[Variable, ...]:
        return (*self.random.groups, *self.random.slopes) if self.random else ()

    @property
    def every_variable(self) -> tuple[Variable, ...]:
        instruments = self.instrumentation.variables if self.instrumentation else ()
        others = *self.effects, *instruments, *self.random_variables
        return (*self.responses, *self.variables, *self.offsets, *others)

    @property
    def absorbed_parts(self) -> list[tuple[Term, str | None]]:
        """The `absorbed` terms, with no slope, and then the `slopes`."""
        return [*((term, None) for term in self.absorbed), *self.slopes]

    @property
    def is_matrix(self) -> bool:
        """Whether the blocks hold the design's own columns, and not the `variables`."""
        return self.formula is None

    @property
    def captured(self) -> dict[str, Any]:
        """All that the formula took from the caller, by name."""
        return {
            name: value for each in self.every_variable for name, value in each.captured.items()
        }

    def encode(
        self,
        data: Any,
        *,
        offset: Any = None,
        exposure: Any = None,
        transform: bool = True,
        response: bool = False,
        quiet: bool = False,
    ) -> Encoded:
        """New rows as a design, coded as the training rows were.

        Parameters
        ----------
        data
            A table with the formula's columns; or, for a model made from arrays or with
            ``transform=False``, rows of the design itself.
        offset, exposure
            For the new rows, in place of those that the model was given.
        response
            Whether to evaluate the response too, to score predictions.
        quiet
            Do not warn of extrapolation.
        """
        if is_sparse(data):
            from inferreg.data.sparse import encode_sparse

            return encode_sparse(self, data, offset, exposure)
        given = {"offset": offset, "exposure": exposure}
        if self.formula is None or not transform:
            matrix, index = new_matrix(data, self.coding.names)
            source = Source.of_length(matrix.shape[1], index)
            mask, named = Mask(source.n), {}
            mask.screen("exog", matrix)
            block = Block(
                Coding.of_matrix(self.coding.names), [matrix], np.zeros(source.n), self.shift
            )
            if self.offsets or self.effects:
                raise DataError("With offset() or absorbed effects, give the new rows as a frame.")
        else:
            if hasattr(data, "to_frame") and any(data.name in v.columns for v in self.variables):
                data = data.to_frame()
            source = data if isinstance(data, Source) else Source(data)
            mask, index, named = Mask(source.n), source.index, self.offset_arguments
            block = self._evaluate(source, mask, response, quiet)
        for name in self.offset_arguments:
            given[name] = named.get(name) if given[name] is None else given[name]
            if given[name] is None:
                raise DataError(
                    f"The model has an {name} that the new rows lack. Pass {name}= here too, or "
                    "give it by its column's name when making the model."
                )
        block.offset = with_offsets(block.offset, source, mask, **given, new=True)
        kept = mask.kept()
        mask.check_finite(kept)
        offsets = np.zeros(0) if block.offset is None else block.offset
        unexposed = np.isneginf(offsets if kept is None or not offsets.size else offsets[kept])
        return Encoded(MemoryRows(block, kept), source.n, kept, index, int(unexposed.sum()))

    def _evaluate(self, source: Source, mask: Mask, response: bool, quiet: bool) -> Block:
        def evaluate(variable: Variable, numeric: bool = False) -> Array:
            numeric = numeric and variable.levels is None
            values, missing = (
                variable.evaluate(source)
                if numeric
                else variable.apply(source, quiet, mask.missing)
            )
            if variable in self.offsets and not isinstance(values, Labels):
                mask.screen(variable.code, _screened_offset(values), missing)
            else:
                mask.screen(variable.code, values, missing)
            if numeric or not isinstance(values, Labels):
                return as_numbers(values, variable.code)
            return values.codes

        # Lags come first, since the early periods that they lose are levels that the fit never saw.
        offset = sum(map(evaluate, self.offsets), np.zeros(source.n)) if self.offsets else None
        found = {v: evaluate(v) for v in sorted(self.variables, key=lambda v: v.panel is None)}
        values = [found[variable] for variable in self.variables]
        for piece in self.coding.pieces:
            pairs = zip(piece.variables, piece.contrasts, strict=True)
            if piece.width != math.prod(
                c.width if c else len(np.atleast_2d(values[i])) for i, c in pairs
            ):
                codes = ":".join(self.variables[i].code for i in piece.variables)
                raise DataError(
                    f"{codes} no longer gives the {piece.width} columns of the fit. Refit."
                )
        extras = {absorbed_key(variable): evaluate(variable) for variable in self.effects}
        if self.random:
            extras |= {extra(v.code, True): new_groups(v, source, mask) for v in self.random.groups}
            extras |= {extra(v.code, False): evaluate(v) for v in self.random.slopes}
        y = np.zeros(source.n)
        if response:
            y, *second = (evaluate(variable, True).astype(float) for variable in self.responses)
            extras.update(zip([SECOND_RESPONSE], second, strict=False))
        return Block(self.coding, values, y, self.shift, offset=offset, extras=extras)


def _screened_offset(values: Array) -> Array:
    """An offset of new rows without −∞, the log of no exposure, at which a mean can be zero."""
    return np.where(values == -np.inf, 0.0, values)


def with_offsets(
    total: Array | None, source: Source, mask: Mask, offset: Any, exposure: Any, new: bool = False
) -> Array | None:
    """Add to `total` the offset and the log of the exposure, of those that are given.

    On `new` rows the exposure may be zero.
    """
    for name, spec in (("offset", offset), ("exposure", exposure)):
        if spec is None:
            continue
        values = numbers(source.values(spec, name), name)
        if name == "exposure":
            if (values < 0 if new else values <= 0).any():
                raise DataError("exposure must be positive. Drop the rows where it is not.")
            with np.errstate(divide="ignore"):
                values = np.log(values)
        mask.screen(name, _screened_offset(values) if new else values)
        total = values if total is None else total + values
    return total
