"""The predictors of a plotted fit: which there are, and the values at which it is drawn."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.diagnostics.fitted import in_memory
from inferreg.errors import FitError, listing
from inferreg.formula.values import as_floats, as_labels, kind_of
from inferreg.records import Array

_GRID = 120
_STEPS = 2_000


class PlotAxis(NamedTuple):
    """The predictor that is varied: its `values`, and their places `across` the plot.

    It is `numeric` or has levels; a numeric one that the formula only bins is `stepped`.
    """

    name: Any
    values: Any
    across: Array
    numeric: bool
    stepped: bool = False

    @classmethod
    def of(cls, name: Any, column: pd.Series, results: list[Any]) -> "PlotAxis":
        if column.dtype.kind != "f":
            levels = as_labels(column).present(None).levels
            return cls(name, levels, np.arange(len(levels), dtype=float), False)
        observed = column.dropna().to_numpy()
        binned = [
            each.levels is not None
            for result in results
            for each in result.schema.variables
            if name in each.columns
        ]
        if any(binned):
            # Only a value that was observed is sure to have a level.
            grid = np.unique(observed)
            grid = np.union1d(grid[:: len(grid) // _STEPS + 1], grid[-1])
        else:
            dense = np.quantile(
                observed[:: len(observed) // 5_000 | 1], np.linspace(0, 1, _GRID // 2)
            )
            grid = np.union1d(np.linspace(observed.min(), observed.max(), 2 * _GRID), dense)
        return cls(name, grid, grid, True, bool(binned) and all(binned))

    @property
    def drawstyle(self) -> str:
        return "steps-mid" if self.stepped else "default"

    def places(self, column: pd.Series) -> Array:
        """Where a column's values are across the plot."""
        if self.numeric:
            return column.to_numpy(float)
        return pd.Index(self.values, tupleize_cols=False).get_indexer(column.to_numpy()) * 1.0


def predictors(result: Any) -> dict[Any, pd.Series]:
    """The columns that predictions need, on the rows used: floats unless they act as labels."""
    design, schema = in_memory(result, "plots.fit"), result.schema
    if schema.formula is None:
        matrix, constant = design.rows.collect("plots.fit").values[0], schema.coding.constant
        return {
            name: pd.Series(matrix[j], copy=False)
            for j, name in enumerate(schema.coding.names)
            if constant is None or not constant[j]
        }
    slopes = schema.random.slopes if schema.random else ()
    variables = (*schema.variables, *schema.offsets, *schema.effects, *slopes)
    frame = design.frame("plots.fit")
    if lagged := [each.code for each in variables if each.expression.lagged]:
        raise FitError(f"{listing(lagged)} reads other rows, so it has no curve. Make it a column.")
    levels = {name: len(each.levels or ()) for each in variables for name in each.columns}
    numbers = {name for each in variables if each.levels is None for name in each.columns}
    names = [name for each in variables for name in each.columns]
    columns = frame.columns(
        dict.fromkeys([*names, *filter(None, schema.offset_arguments.values())])
    )
    for name, column in columns.items():
        if kind_of(column) == "number":
            label = name not in numbers and column.nunique() <= min(levels.get(name, 0), _GRID)
            label = label or name in _absorbed(schema)
            columns[name] = column.astype("category") if label else pd.Series(as_floats(column))
    return columns


def _absorbed(schema: Any) -> set[Any]:
    return {name for each in schema.effects for name in each.columns}


def typical_value(values: pd.Series) -> Any:
    """The median or the commonest value: always one that was observed."""
    sample = values.iloc[:: len(values) // 20_000 | 1]
    if values.dtype.kind == "f":
        return sample.quantile(0.5, interpolation="lower")
    return sample.mode().iloc[0]


def new_rows(result: Any, columns: dict[Any, Any]) -> tuple[pd.DataFrame, dict[str, float]]:
    """The rows to predict for, and options: typical offsets, and no random effects."""
    schema, new = result.schema, pd.DataFrame(columns)
    if schema.formula is None and schema.coding.constant is not None:
        j = int(np.flatnonzero(schema.coding.constant)[0])
        new[schema.coding.names[j]] = 1 / schema.coding.constant[j]
    options: dict[str, float] = {}
    for name, column in schema.offset_arguments.items():
        if column is None or schema.formula is None:
            offset = 0.0 if options else float(np.median(result.design.rows.sample(5_000).offset))
            options[name] = offset if name == "offset" else np.exp(offset)
    return new, options | ({"random": False} if schema.random else {})
