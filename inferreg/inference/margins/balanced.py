"""The design's rows in a balanced population: equal weight on levels, and numbers at their means.

The grid of all levels is never made. A column depends on few factors, and is averaged over those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.projection import UNPROJECTED
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import FormulaError, listing
from inferreg.formula.coding import Piece
from inferreg.inference.margins.census import Population
from inferreg.inference.margins.inputs import Axis, Input
from inferreg.inference.margins.linearised import Measure, cancelled
from inferreg.inference.margins.scenario import Part, Scenario
from inferreg.inference.margins.surface import by_parameter
from inferreg.limits import require_memory
from inferreg.records import Array


def crossed(sizes: Sequence[int]) -> Array:
    """Every combination of positions, as a row for each size. The first changes slowest."""
    return np.indices(sizes).reshape(len(sizes), np.prod(sizes, dtype=int))


@dataclass(frozen=True, eq=False)
class Balance:
    """The cells of some `axes`, with the other numbers `held` and the other factors `free`.

    Their rows are made from the `first` row of the fit, which is a block and its table's columns.
    """

    schema: Schema
    first: tuple[Block, dict[Any, Any]]
    axes: Sequence[Axis]
    held: Sequence[tuple[Input, float]]
    free: Sequence[Input]

    @classmethod
    def of(cls, design: Design, population: Population, axes: Sequence[Axis]) -> "Balance":
        """The balance of all that the axes leave open."""
        schema, names = design.schema, {item.name for item, _ in axes}
        slots = {slot for item, _ in axes for slot in item.slots}
        others = [
            each
            for each in population.inputs
            if each.item.name not in names
            and (each.item.column is not None or each.item.slots[0] not in slots)
        ]
        held = [(each.item, each.typical("mean")) for each in others if each.item.levels is None]
        free = [each.input for each in others if each.item.levels is not None]
        every = [*free, *(item for item, _ in (*axes, *held))]
        for slot, variable in enumerate(schema.variables if schema.formula else ()):
            setters = {item.column for item in every if slot in item.slots}
            if None not in setters and not (setters and setters >= set(variable.columns)):
                raise FormulaError(
                    f"{variable.code} has no value in a balanced design, unless "
                    f"{listing(variable.columns)} can be set. Use at=, or over='data'."
                )
        first = design.reduce_with_frame(partial(_first_row, schema), "means")[0]
        return cls(schema, first, axes, held, free)

    @property
    def cells(self) -> Array:
        """For each axis, each cell's position on it."""
        return crossed([len(values) for _, values in self.axes])

    def _repeated(self, size: int) -> Scenario:
        (block, columns), rows = self.first, np.zeros(size, dtype=np.intp)
        source = Source.of_length(size, None).assign({k: v.take(rows) for k, v in columns.items()})
        return Scenario.of(self.schema, block.take(rows), source)

    def _scenario(self, cells: Array, factors: Sequence[Input] = ()) -> Scenario:
        """For each of some cells, a row for each combination of some factors' levels."""
        grid = crossed([len(item.levels or ()) for item in factors])
        size = cells.shape[1] * grid.shape[1]
        require_memory(size * len(self.schema.coding.dense_columns), "The grid", "Use over='data'.")
        scenario = self._repeated(size).at(self.held)
        codes = dict(
            zip((item.name for item in factors), np.tile(grid, cells.shape[1]), strict=True)
        )
        for item in self.free:
            own = codes.get(item.name, np.zeros(size, dtype=np.intp))
            scenario = scenario.spread((item, item.levels or ()), own)
        for axis, own in zip(self.axes, cells.repeat(grid.shape[1], axis=1), strict=True):
            scenario = scenario.spread(axis, own)
        return scenario

    def rows(self) -> tuple[Scenario, Array]:
        """Each cell at the free factors' first levels; and what averaging adds to it.

        That has a column for each of the design's, and a last one for the offset.
        """
        base, width = self._scenario(self.cells), len(self.schema.shift)
        change = np.zeros((base.whole.n, width + 1))
        for slots, pieces, offsets in _terms(base):
            if not (factors := [item for item in self.free if slots & {*item.slots}]):
                continue
            matters = np.array([bool(slots & {*item.slots}) for item, _ in self.axes], dtype=bool)
            cells, where = np.unique(self.cells * matters[:, None], axis=1, return_inverse=True)
            part = self._scenario(cells, factors).part_of(pieces, offsets)
            rows = np.arange(part.block.n).reshape(cells.shape[1], -1)
            weights = 1 / rows.shape[1] - (rows[0] == 0)
            sums = [Part(part.block.take(own), part.columns).summed(weights, width) for own in rows]
            change += np.array(sums)[where.ravel()]
        return base, change

    @np.errstate(all="ignore")
    def means(self, fit: Fit) -> Measure:
        """For each outcome and cell, the prediction on the link's scale at the balanced row."""
        (base, change), projection = self.rows(), fit.projection
        # The first row's absorbed effects, or the like, give way to their balanced average.
        first = self._repeated(1).whole
        rows, weights = projection.owner.balanced(first)
        eta = fit.predictor(base.whole) + (weights @ fit.predictor(rows) - fit.predictor(first))
        columns, start = (projection.gradient(each).matrix() for each in (base.whole, first))
        moves = [projection.gradient(rows).tdot(weights) - start]
        if self.free:
            block, moves = Part.of_row(change).block, [*moves, change[:, :-1]]
            added = [
                b.predictor(UNPROJECTED, block, fit.theta) * (not b.auxiliary) for b in fit.blocks
            ]
            eta += np.transpose(added).reshape(eta.shape)
        moves.append(columns - start)
        moved = cancelled(sum(moves), sum(map(np.abs, moves)))  # type: ignore[arg-type]
        values, slopes = fit.response.on_link(eta) if fit.response.blends else self._over_grid(fit)
        slopes = slopes.swapaxes(0, 1).reshape(-1, slopes.shape[2])

        def gradient(columns: Array) -> Array:
            sums = np.tile(columns.T, len(slopes) // len(columns))[..., None] * slopes
            return by_parameter(fit, sums, slopes)

        own = slopes[:, :1] * projection.owner.totals(rows, weights[None])
        return Measure(values.T.ravel(), gradient(start + sum(moves)), own, gradient(moved))

    def _over_grid(self, fit: Fit) -> list[Array]:
        """Each cell's prediction and its Jacobian, averaged over all levels of the free factors."""
        found = fit.response.on_link(fit.predictor(self._scenario(self.cells, self.free).whole))
        return [each.reshape(self.cells.shape[1], -1, *each.shape[1:]).mean(1) for each in found]

    def notes(self) -> Iterator[str]:
        """What was averaged over, and where numbers were held."""
        absorbed = [":".join(term) for term in self.schema.absorbed]
        if names := [*(item.name for item in self.free), *absorbed]:
            yield f"The levels of {listing(names, 10)} have equal weight, on the link's scale."
        if self.held:
            shown = ", ".join(f"{item.name} = {value:.5g}" for item, value in self.held[:10])
            yield f"Numbers are at their means: {shown}{', …' * (len(self.held) > 10)}."


def _first_row(schema: Schema, block: Block, source: Source) -> list[tuple[Block, dict[Any, Any]]]:
    """It comes in a list, so that those of partitions add up."""
    used = [name for each in (*schema.variables, *schema.offsets) for name in each.columns]
    used += schema.offset_arguments.values()
    columns = source.columns([name for name in used if name in source.names])
    return [(block.take(np.array([0])), {k: v.array[:1].copy() for k, v in columns.items()})]


def _terms(scenario: Scenario) -> Iterator[tuple[set[int], list[Piece], list[Any]]]:
    """The variables of each piece and each offset, and that piece or offset."""
    for piece in scenario.whole.coding.pieces:
        if piece.width:
            yield set(piece.variables), [piece], []
    for slot in range(len(scenario.whole.values), len(scenario.values)):
        yield {slot}, [], [slot]
