"""What must hold of all that a file gives, before any of it is used."""

import math
import types
import typing
from functools import singledispatch
from typing import Any

import numpy as np

from inferreg.core.absorption.effects import Absorption
from inferreg.core.absorption.solver import absorbed_terms
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.data.grouped import Grouping
from inferreg.data.schema import Schema
from inferreg.data.selection import SelectedSchema
from inferreg.formula.coding import Coding, Contrast
from inferreg.formula.piecewise import Cubics
from inferreg.formula.series import Polynomial
from inferreg.formula.variable import Variable
from inferreg.records import Array


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"invalid {what}")


def check_type(value: Any, hint: Any) -> None:
    """Refuse a value that is not of the type that its field declares."""
    require(_conforms(value, hint), f"{type(value).__name__} in place of {hint}")


def _conforms(value: Any, hint: Any) -> bool:
    if hint is Array:
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(value, part) for part in parts)
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool)
    if hint is Any or not isinstance(value, origin or hint):
        return hint is Any
    if origin is dict:
        return all(_conforms(pair, tuple[*parts]) for pair in value.items())  # type: ignore[valid-type]
    if origin is tuple and parts[-1] is not Ellipsis:
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    if origin is tuple and parts[0] is Any:
        # These are labels: of levels, columns or coefficients.
        return isinstance(hash(value), int)
    return origin is None or all(_conforms(item, parts[0]) for item in value)


def _shaped(array: Array | None, *shape: int | None, finite: bool = True) -> bool:
    """Whether an array, if there is one, holds floats in this shape, where None is any length."""
    if array is None:
        return True
    fits = array.ndim == len(shape) and all(
        n in (None, m) for n, m in zip(shape, array.shape, strict=True)
    )
    return fits and array.dtype.kind == "f" and (not finite or bool(np.isfinite(array).all()))


def invertible(root: Array) -> bool:
    """Whether a square matrix is, whatever the units of its rows. They are scaled as for solving."""
    with np.errstate(over="ignore"):
        scales = np.linalg.norm(root, axis=1, keepdims=True)
    return bool(scales.all() and np.linalg.slogdet(root / scales).sign)


def _indexes(array: Array, size: int, least: int = 0) -> Any:
    return array.ndim == 1 and array.dtype.kind == "i" and ((least <= array) & (array < size)).all()


@singledispatch
def check_record(value: Any) -> None:
    """Refuse a record whose fields contradict each other. A family's own say so by `_consistent`."""
    require(getattr(value, "_consistent", lambda: True)(), type(value).__name__)


@check_record.register
def _(contrast: Contrast) -> None:
    if contrast.positions is None:
        require(
            contrast.matrix is not None and _shaped(contrast.matrix, contrast.width, None),
            "contrast",
        )
    else:
        require(_indexes(contrast.positions, contrast.width, -1), "contrast")
        require(len({*contrast.positions.tolist()} - {-1}) == contrast.width, "contrast")


@check_record.register
def _(coding: Coding) -> None:
    size, end = len(coding.names), 0
    for piece in coding.pieces:
        require(piece.start == end <= piece.start + piece.width <= size, "columns")
        require(len(piece.variables) == len(piece.contrasts), "columns")
        end += piece.width
    spans = sorted((term.start, term.stop) for term in coding.terms if term.start != term.stop)
    require([0, *(stop for _, stop in spans)] == [*(start for start, _ in spans), size], "terms")
    require(end == size or not coding.pieces, "columns")
    require(_shaped(coding.constant, size) and _shaped(coding.rounding, size), "columns")


@check_record.register
def _(schema: Schema) -> None:
    require(_shaped(schema.shift, len(schema.coding.names)), "shift")
    require(schema.offset_arguments.keys() <= {"offset", "exposure"}, "offsets")
    codes = {each.code for each in schema.effects if each.levels}
    require(codes == {code for term in schema.absorbed for code in term}, "absorbed terms")
    given = schema.instrumentation
    require(given is None or _indexes(given.endogenous, len(schema.shift)), "endogenous columns")
    numeric = {each.code for each in schema.effects if each.levels is None}
    require(numeric == {code for term, code in schema.slopes if term in schema.absorbed}, "slopes")
    if isinstance(schema, SelectedSchema):
        columns = schema.columns
        require(
            _indexes(columns, len(schema.whole.shift)) and len(columns) == len(schema.shift),
            "columns",
        )
    if schema.is_matrix:
        return
    require(sum(piece.width for piece in schema.coding.pieces) == len(schema.shift), "columns")
    require(all(isinstance(name, str) for name in schema.coding.names), "names")
    for term in schema.coding.terms:
        require(term.name == (":".join(term.factors) or "Intercept"), "terms")
    for piece in schema.coding.pieces:
        for position, contrast in zip(piece.variables, piece.contrasts, strict=True):
            require(0 <= position < len(schema.variables), "variable")
            table: Any = contrast and (
                contrast.matrix if contrast.positions is None else contrast.positions
            )
            levels = schema.variables[position].levels
            require(
                (None if table is None else table.shape[-1]) == (levels and len(levels)), "levels"
            )


@check_record.register
def _(basis: Polynomial) -> None:
    size = basis.degree
    require(_shaped(basis.norms, size + 1) and _shaped(basis.corrections, size, size), "polynomial")
    require(_shaped(basis.means, None) and basis.n > 0 and basis.spread > 0, "polynomial")


@check_record.register
def _(cubics: Cubics) -> None:
    knots = cubics.knots
    require(_shaped(knots, None) and len(knots) > 1 and (np.diff(knots) > 0).all(), "knots")
    require(
        _shaped(cubics.table, 4, None, None) and cubics.table.shape[2] >= len(knots) - 1, "cubics"
    )


@check_record.register
def _(variable: Variable) -> None:
    require(len(set(variable.levels or ())) == len(variable.levels or ()), "levels")


@check_record.register
def _(grouping: Grouping) -> None:
    require((grouping.cells is None) == (len(grouping.keys) == 1), "levels")
    require(len(grouping.keys) == len(grouping.sizes) > 0 < min(grouping.sizes), "levels")
    require(grouping.cells is None or _indexes(grouping.cells, math.prod(grouping.sizes)), "levels")


def check_loaded(result: Any) -> None:
    """Refuse a result whose parts do not fit together, or that cannot give its statistics."""
    fit, schema = result.fit, result.schema
    _check_fit(fit, len(schema.shift))
    if isinstance(fit.projection.owner, Absorption) or schema.absorbed:
        _check_effects(fit.projection.owner, fit, schema)
    if (covariance := vars(result).get("covariance")) is not None:
        _check_covariance(covariance, fit)
    sizes = {each.code: len(each.levels or ()) for each in schema.variables}
    for name, rows in vars(result).get("_level_rows", {}).items():
        require(name in sizes and _shaped(rows, sizes[name], len(schema.shift)), "levels")
    require(result._consistent(), "result")
    with np.errstate(all="ignore"):
        result.glance()


def _check_fit(fit: Fit, width: int) -> None:
    size, end = len(fit.theta), 0
    for each in fit.blocks:
        require(each.columns is None or _indexes(each.columns, width), "parameter block")
        start, end = end, end + len(each.names(range(width)))
        require(
            (each.start, each.stop) in ((start, end), (start, None if end == size else end)),
            "parameter block",
        )
    require(
        end == size and _shaped(fit.theta, size) and _shaped(fit.params, size, finite=False),
        "parameters",
    )
    require(_shaped(fit.root, size, None) and fit.rank <= size, "root")
    require(
        _shaped(fit.null, size, int(fit.aliased.sum())) and _shaped(fit.constant, width), "aliasing"
    )
    require(np.array_equal(fit.null[fit.aliased], np.eye(fit.null.shape[1])), "aliasing")
    outcomes = fit.response.jacobian(np.zeros(0 if fit.single_index else (0, len(fit.blocks))))
    require(outcomes.shape[1] and outcomes.shape[2] == len(fit.blocks), "response map")
    shift, constant = fit.coordinates.shift, fit.coordinates.constant
    require(_shaped(shift, None, size) and _shaped(constant, *shift.shape), "coordinates")
    require(max(np.abs(each).max(initial=0) for each in (shift, constant)) < 1e160, "coordinates")
    require(
        0 < fit.nobs < 2**63 and not fit.df_resid > fit.nobs and not fit.dispersion < 0, "counts"
    )


def _check_effects(effects: Absorption, fit: Fit, schema: Schema) -> None:
    terms, factors = absorbed_terms(schema), effects.factors
    keys = [None] * factors.n_plain + [slope.key for slope in factors.slopes]
    sizes = [dict(zip(each.keys, each.sizes, strict=True)) for each in factors.groupings]
    found = list(zip(sizes, keys, strict=True))
    for slope, grouping in zip(factors.slopes, factors.groupings[factors.n_plain :], strict=True):
        require(_shaped(slope.centres, grouping.size) and slope.scale > 0, "slopes")
    levels, width = int(effects.factors.starts[-1]), len(schema.shift)
    require(found == terms and _shaped(effects.effects, levels) and effects.rank > 0, "effects")
    empty = effects.empty
    require(empty is None or (empty.shape, empty.dtype) == ((levels,), bool), "effects")
    require(_shaped(effects.free_effects, None, levels), "effects")
    require(_shaped(effects.null_effects, fit.null.shape[1], levels), "effects")
    require(_shaped(effects.shift, width) and _shaped(effects.sizes, width), "effects")


def _check_covariance(covariance: Covariance, fit: Fit) -> None:
    factor, rank = np.asarray(covariance.factor), fit.rank
    for each in (fit, fit.columns):
        require(_shaped(each.root, None, None) and invertible(each.root[~each.aliased]), "root")
    require(not factor.ndim or _shaped(factor, rank, None, finite=False), "covariance")
    require(_shaped(covariance.unknown, rank, None) and covariance.df >= 0, "covariance")
