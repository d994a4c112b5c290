"""How coarsely a design's columns were stored, so that its rank is judged at that precision."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inferreg.data.source import Source
from inferreg.formula.coding import Coding
from inferreg.formula.values import Labels, stored_rounding
from inferreg.formula.variable import Variable
from inferreg.records import Array

_SAMPLED_ROWS = 500
_MARGIN = 100
"""Powers and products that are independent by less than this many roundings are taken as exact."""


def of_matrix(coding: Coding, dtypes: Sequence[Any], matrix: Array) -> Coding:
    """The coding with the rounding of its columns: the rows of `matrix`, stored in `dtypes`."""
    known = {dtype: stored_rounding(dtype) for dtype in set(dtypes)}
    if not any(known.values()):
        return coding
    rounding = np.array([known[dtype] for dtype in dtypes])
    return replace(coding, rounding=np.where(_whole(_sampled(matrix), rounding), 0, rounding))


def of_formula(
    coding: Coding, variables: Sequence[Variable], values: Sequence[Any], source: Source
) -> Coding:
    """The coding with the rounding that its columns inherit from those of the table.

    The powers and products of a column far from zero are nearly dependent too. But they share its
    rounding errors, which then cancel, so such a column is taken as exact.
    """
    readers = defaultdict(list)
    for i, variable in enumerate(variables):
        for name in () if isinstance(values[i], Labels) else variable.columns:
            readers[name].append(i)
    stored = {name: stored_rounding(source.column(name).dtype) for name in readers}
    if not any(stored.values()):
        return coding
    samples = {i: _sampled(values[i]) for family in readers.values() for i in family}
    for name, (i, *_) in readers.items():
        if variables[i].expression.column is not None and _whole(samples[i], stored[name]).all():
            stored[name] = 0.0

    pieces = [(piece, [i for i in piece.variables if i in samples]) for piece in coding.pieces]
    for _, factors in pieces:
        columns = [name for i in factors for name in variables[i].columns]
        families = {tuple(readers[name]) for name in columns}
        bases = [np.vstack([samples[i] for i in family]) for family in families]
        least = _MARGIN * max((stored[name] for name in columns), default=0)
        if least and sum(map(len, bases)) > 1 and math.prod(map(_independence, bases)) < least:
            stored.update(dict.fromkeys(columns, 0.0))
    rounding = np.zeros(len(coding.names))
    for piece, factors in pieces:
        inherited = sum(max(stored[name] for name in variables[i].columns) for i in factors)
        rounding[piece.start : piece.start + piece.width] = inherited
    return replace(coding, rounding=rounding)


def _sampled(values: Array) -> Array:
    """Some rows of a variable, with a row of the result for each of its columns."""
    return np.atleast_2d(values)[:, :: values.shape[-1] // _SAMPLED_ROWS + 1]


def _whole(columns: Array, rounding: Array | float) -> Array:
    """Which columns hold whole numbers that are small enough to have been stored exactly."""
    rounded = (np.abs(np.modf(columns)[0]) > 0) | (np.abs(columns.T) * rounding > 2).T
    return np.logical_not(rounded.any(axis=1))


def _independence(columns: Array) -> float:
    """The least singular value of the columns and a constant, each scaled to length 1."""
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    columns = np.vstack([columns[columns.any(axis=1)], np.ones(columns.shape[1])])
    if columns.shape[1] < len(columns):
        return 0.0
    columns /= np.abs(columns).max(axis=1, keepdims=True)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    return float(np.linalg.svd(columns, compute_uv=False)[-1])
