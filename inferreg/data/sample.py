"""Which rows of a table a model uses, with the weights and offsets that the user passed."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.data.mask import Mask, as_numbers, check_sample
from inferreg.data.notes import dropped_notes, undefined_note
from inferreg.data.rows import MemoryRows
from inferreg.data.sampling import rescaled
from inferreg.data.schema import LOG_EXPOSURE, Schema, with_offsets
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, check_choice, listing
from inferreg.formula.transforms import TrainingArrays
from inferreg.formula.values import Labels
from inferreg.records import Array

Values = Array | Labels
Rebuild = Callable[[Request, MemoryDesign, Array], Design]
Remake = Callable[[Request, MemoryDesign, Source, Array], MemoryDesign]


class RowCounts(NamedTuple):
    """How many rows were read, kept and missing; and by variable, missing and undefined."""

    n: int
    n_kept: int
    n_missing: int
    missing_in: dict[str, int]
    undefined_in: dict[str, int]

    def merged(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.n + other.n,
            self.n_kept + other.n_kept,
            self.n_missing + other.n_missing,
            Counter(self.missing_in) + Counter(other.missing_in),
            Counter(self.undefined_in) + Counter(other.undefined_in),
        )

    def in_order(self, names: list[str]) -> "RowCounts":
        """The same counts, listed as one table would have them whichever rows came first."""
        missing_in, undefined_in = (
            {name: counts[name] for name in names if name in counts}
            for counts in (self.missing_in, self.undefined_in)
        )
        return self._replace(missing_in=missing_in, undefined_in=undefined_in)

    def review(self, missing: str) -> list[str]:
        """Refuse a sample that cannot be fitted, and give the notes on one that can."""
        undefined = [undefined_note(code, rows) for code, rows in self.undefined_in.items()]
        check_sample(self.n_kept, self.missing_in, missing)
        n_weightless = self.n - self.n_kept - self.n_missing
        return dropped_notes(self.n_missing, self.missing_in, n_weightless) + undefined


class Sample:
    """The mask of a design being built. Weights and offsets are read and screened at once."""

    def __init__(self, source: Source, request: Request) -> None:
        check_choice("missing", request.missing, ("drop", "raise", "none"))
        self.source, self.request, self.mask = source, request, Mask(source.n, request.excluded)
        self.undefined_in: dict[str, int] = {}
        given = {
            "weights": request.weights,
            "freq_weights": request.freq_weights,
            "sampling_weights": request.sampling_weights,
        }
        self.precision, self.counts, self.sampling = (
            None if spec is None else self.mask.weights(name, source.values(spec, name))
            for name, spec in given.items()
        )
        if self.counts is not None and (odd := self.counts % 1 > 0).any():
            raise DataError(
                f"freq_weights count repeated rows, but hold {listing(self.counts[odd], 3)}. "
                "Use whole numbers, weights= for precision, or sampling_weights= for a survey."
            )
        self.offset = with_offsets(None, source, self.mask, request.offset, request.exposure)

    def close(self) -> tuple[Array | None, RowCounts]:
        """The positions of the rows kept so far, and the counts of those that are not."""
        mask, kept = self.mask, self.mask.kept()
        mask.check_finite(kept)
        n_kept = mask.n if kept is None else len(kept)
        return kept, RowCounts(mask.n, n_kept, mask.n_missing, mask.missing_in, self.undefined_in)

    def training(self, arguments: list[Array], kept: Array | None) -> TrainingArrays:
        """A transform's arguments on the rows kept."""
        if kept is None:
            return TrainingArrays(arguments, self.counts)
        counts = None if self.counts is None else self.counts[kept]
        return TrainingArrays([argument[kept] for argument in arguments], counts)

    def response(self, values: Values, name: str) -> tuple[Array, Any]:
        """A response as floats, with its levels if it is in classes."""
        if isinstance(values, Labels) and self.request.classes:
            if self.request.ordered and not values.ordered:
                _check_natural_order(values.levels, name)
            return values.codes.astype(float), values.levels
        y = as_numbers(values, name)
        if y.ndim > 1:
            raise FormulaError(f"The response {name} has {len(y)} columns. Fit one at a time.")
        return y, None

    def weigh(self, block: Block) -> Block:
        """Give a block of all the rows their weights and offsets."""
        block.precision, block.counts, block.sampling = self.precision, self.counts, self.sampling
        exposure = self.request.exposure
        if exposure is not None and not (block.offset is None and self.request.offset is None):
            alone: Any = with_offsets(None, self.source, Mask(self.source.n), None, exposure)
            block.extras = {**block.extras, LOG_EXPOSURE: alone}
        if self.offset is not None:
            block.offset = self.offset if block.offset is None else self.offset + block.offset
        return block

    def design(
        self, block: Block, kept: Array | None, rebuild: Rebuild, remake: Remake, **schema: Any
    ) -> MemoryDesign:
        """The design of a weighed block. `schema` has the fields that the request does not give."""
        block.seals = self.source.sealed()
        rows = MemoryRows.centred(block, kept)
        if self.sampling is not None:
            rows = rescaled(rows)
        described = Schema(
            coding=rows.coding, shift=rows.shift, **argument_fields(self.request), **schema
        )
        anew = partial(rebuild, self.request), remake
        return MemoryDesign(described, rows, self.source, kept, *anew, request=self.request)


def argument_fields(request: Request) -> dict[str, Any]:
    """The fields of a schema that say which weights and offsets were given, and by what names."""
    offsets = {"offset": request.offset, "exposure": request.exposure}
    return {
        "offset_arguments": {k: _name(v) for k, v in offsets.items() if v is not None},
        "weight_column": _name(request.weights),
        "weighted": request.weights is not None,
        "sampled": request.sampling_weights is not None,
    }


def present(values: Values, kept: Array | None) -> Values:
    """Numbers as they are; labels without the levels that no row kept has."""
    return values.present(kept) if isinstance(values, Labels) else values


def _check_natural_order(levels: tuple[Any, ...], name: str) -> None:
    """Refuse text, and other levels that are not in their own order."""
    if any(isinstance(level, str | bytes) for level in levels) or list(levels) != sorted(levels):
        raise DataError(
            f"{name} holds {listing(levels)}, with no stated order. List them from lowest to "
            f"highest: write C({name}, levels=[...]), or use pd.Categorical(..., ordered=True)."
        )


def _name(spec: Any) -> str | None:
    return spec if isinstance(spec, str) else None
