"""Whether new rows lie within the data that a model was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import NewRows
from inferreg.core.least_squares import least_squares
from inferreg.data.block import Block
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.diagnostics.columns import extended
from inferreg.diagnostics.fitted import Fitted, in_memory
from inferreg.formula.values import as_floats, kind_of
from inferreg.records import Array


def extrapolation(result: Fitted, new: NewRows) -> pd.DataFrame:
    """Say which new rows lie beyond the data that the model was fitted on.

    Parameters
    ----------
    result
        A fitted model.
    new
        The new rows, as for `predict`.

    Returns
    -------
    A row for each new one: `outside`, the predictors that are beyond their observed range;
    `leverage_ratio`, its xᵀ(XᵀWX)⁻¹x over the largest among the rows fitted; and `extrapolates`,
    whether any predictor is outside or the ratio is above 1. The ratio finds a combination
    that was never seen although each of its values was. A row with a missing value has NaN.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> ir.diagnostics.extrapolation(res, {"parent": [68, 80]}).round(2)
       extrapolates outside  leverage_ratio
    0         False                    0.13
    1          True  parent            5.55
    """
    design, schema = in_memory(result, "extrapolation"), result.schema
    block = design.rows.collect("extrapolation")

    def with_constant(part: Block) -> Block:
        return extended(part, np.ones((1, part.n))) if schema.absorbed else part

    fit = least_squares(design.rows.mapped(with_constant))

    def distance(part: Block) -> Array:
        part = with_constant(part)
        basis = part.dot(fit.root)
        squares = np.einsum("ij,ij->i", basis, basis)
        return np.where(fit.estimable(part.matrix()), squares, np.inf) if fit.null.size else squares

    encoded = replace(schema, offset_arguments={}).encode(new, quiet=True)
    ratio = encoded.wrap(encoded.rows.per_row(distance) / design.rows.per_row(distance).max())
    if schema.formula is None:
        given = np.asarray(encoded.wrap(encoded.rows.collect("extrapolation").raw())).T
        pairs = zip(schema.coding.names, block.values[0], given, strict=True)
    else:
        pairs = _numeric_columns(schema, design.frame("extrapolation"), Source(new))
    outside = np.full(encoded.n, "", dtype=object)
    for name, seen, values in pairs:
        outside[(values < np.nanmin(seen)) | (values > np.nanmax(seen))] += f"{name}, "
    table = pd.DataFrame({"outside": [text[:-2] for text in outside]}, encoded.index)
    table.insert(0, "extrapolates", (outside != "") | (np.asarray(ratio) > 1 + 1e-9))
    return table.assign(leverage_ratio=np.asarray(ratio))


def _numeric_columns(schema: Schema, old: Source, new: Source) -> Any:
    """The name, old values and new values of each numeric column that the predictors read."""
    names = dict.fromkeys(c for v in schema.variables if v.levels is None for c in v.columns)
    for name in names:
        if kind_of(old.column(name)) == "number":
            yield name, as_floats(old.column(name)), as_floats(new.column(name))
