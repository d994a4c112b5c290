"""Collinearity: variance inflation, condition indices and near-dependencies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.core.factorise import invert_upper, upper_factor
from inferreg.core.least_squares import least_squares
from inferreg.diagnostics.fitted import Fitted, check_dense, check_result, is_plain
from inferreg.errors import FitError, check_choice, listing
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, fixed, integer

_NEAR_DEPENDENCY = 10.0
"""The condition index from which the columns that take part are named."""


class Geometry(NamedTuple):
    """The design's columns as short vectors with the same weighted cross-products.

    `vectors` has a column for each of the design's, less its mean if that was asked for and the
    design has a constant. `free` are the columns that are neither aliased nor that constant.
    `tied` marks those that take part in an exact dependency.
    """

    vectors: Array
    free: Array
    tied: Array


def geometry(result: Fitted, job: str, centre: bool = True) -> Geometry:
    """The geometry of a result's design. That of least squares or a GLM needs no rows."""
    check_result(result, job)
    fit = result.fit
    if not is_plain(fit):
        check_dense(result, job)
        fit = least_squares(result.design.rows)
    free, size = np.flatnonzero(~fit.aliased), len(fit.aliased)
    vectors = np.zeros((len(free), size))
    vectors[:, free] = np.linalg.inv(fit.root[free])
    vectors[:, fit.aliased] = -vectors @ fit.null
    tied = ~fit.estimable(fit.coordinates.contrasts(np.eye(size)))
    constant = fit.constant
    if not centre:
        vectors = vectors @ fit.coordinates.to_solver(np.eye(size))
    elif constant is not None:
        ones = vectors @ constant
        pivot = np.argmax(np.abs(constant) * np.linalg.norm(vectors, axis=0))
        vectors = vectors - np.outer(ones, ones @ vectors / (ones @ ones))
        free = free[free != pivot]
    return Geometry(vectors, free, tied)


def unit_triangle(vectors: Array) -> Array:
    """T such that TᵀT is the matrix of the columns' correlations."""
    return upper_factor(vectors / np.linalg.norm(vectors, axis=0))


def inflation(vectors: Array, groups: Mapping[Any, Sequence[int]]) -> dict[Any, float]:
    """The generalised VIF of each group of columns against the other groups."""
    if not groups:
        return {}
    triangle = unit_triangle(vectors[:, [j for columns in groups.values() for j in columns]])
    inverse, start, factors = invert_upper(triangle), 0, {}
    single = np.einsum("ij,ij->i", inverse, inverse)
    for name, columns in groups.items():
        own = np.arange(start, start + len(columns))
        if len(columns) == 1:
            factors[name] = float(single[start])
        elif len(groups) == 1:
            factors[name] = 1.0
        else:
            if 2 * len(own) > len(triangle):  # The other columns together have the same factor.
                own = np.delete(np.arange(len(triangle)), own)
            diagonals = upper_factor(triangle[:, own]).diagonal()
            diagonals = diagonals * upper_factor(inverse[own].T).diagonal()
            with np.errstate(over="ignore"):
                factors[name] = float(np.exp(2 * np.log(np.abs(diagonals)).sum()))
        start += len(columns)
    return factors


def vif(result: Fitted, by: str = "term") -> pd.Series:
    """Variance inflation factors: 1/(1 − R²) for each predictor regressed on the others.

    A term with several columns, such as a factor, gets Fox and Monette's generalised VIF, which
    does not depend on its coding; `collinearity` also gives that per degree of freedom. Columns
    are weighted as the fit weights them. A term in an exact dependency gets infinity.

    Parameters
    ----------
    result
        A fitted model.
    by
        "term", or "column" for a plain VIF for each column.

    Returns
    -------
    A factor for each term or column.

    Examples
    --------
    >>> import inferreg as ir
    >>> cars = {"y": [1, 3, 2, 5, 4], "a": [1, 2, 3, 4, 5], "b": [2, 1, 4, 3, 6]}
    >>> ir.diagnostics.vif(ir.ols("y ~ a + b", cars).fit()).round(2)
    a    3.08
    b    3.08
    Name: VIF, dtype: float64
    """
    check_choice("by", by, ("term", "column"))
    return _inflation_table(result, geometry(result, "vif"), by)["GVIF"].rename("VIF")


def _inflation_table(result: Fitted, shape: Geometry, by: str) -> pd.DataFrame:
    coding, free = result.schema.coding, set(shape.free.tolist())
    if by == "term":
        spans = {term.name: range(term.start, term.stop) for term in coding.terms}
    else:
        spans = {name: range(j, j + 1) for j, name in enumerate(coding.names)}
    groups = {name: [j for j in columns if j in free] for name, columns in spans.items()}
    factors = inflation(shape.vectors, {name: own for name, own in groups.items() if own})
    ones = np.zeros(len(coding.names)) if coding.constant is None else coding.constant
    rows = {}
    for name, columns in spans.items():
        if not groups[name] and ones[columns].all():
            continue
        df = len(groups[name]) or len(columns)
        factor = np.inf if shape.tied[columns].any() else factors.get(name, np.inf)
        rows[name] = factor, df, factor ** (0.5 / df)
    header = ["GVIF", "df", "GVIF^(1/(2df))"]
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=float).astype({"df": int})


class Dependency(NamedTuple):
    """Some `columns` that are nearly collinear, and the condition `index` that shows it."""

    index: float  # type: ignore[assignment]
    columns: list[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Collinearity(Displayable):
    """How nearly a design's columns depend on each other.

    Attributes
    ----------
    vif
        For each term: `GVIF`, its `df`, and ``GVIF^(1/(2df))``, the factor by which collinearity
        widens its intervals.
    condition_indices
        The largest singular value of the scaled design over each one, in rising order.
    proportions
        A row for each index: the share of each coefficient's variance that is due to it.
    dependencies
        The near-dependencies, worst first. An exact one has an infinite index.
    """

    vif: pd.DataFrame
    condition_indices: Array
    proportions: pd.DataFrame
    dependencies: list[Dependency]

    @property
    def condition_number(self) -> float:
        """The largest condition index."""
        return float(self.condition_indices[-1])

    def summary(self) -> Report:
        """The inflation factors, and a line for each near-dependency."""
        notes = [
            f"{'Exact dependency' if index == np.inf else f'Condition index {index:,.1f}'}: "
            f"{listing(columns, 10)}."
            for index, columns in self.dependencies
        ] or [f"No near-dependency: the largest condition index is {self.condition_number:.1f}."]
        formats = {"df": integer, "GVIF^(1/(2df))": lambda value: fixed(value, 2)}
        return Report("Collinearity", [Table.from_frame(self.vif, formats)], notes)


def collinearity(result: Fitted, center: bool = True) -> Collinearity:
    """Inflation factors, condition indices, and the columns that form each near-dependency.

    The indices and variance proportions are Belsley's, of columns scaled to unit length.

    Parameters
    ----------
    result
        A fitted model.
    center
        Take the means out first, so that a column's origin does not matter. False keeps the
        constant among the columns, as Belsley does.

    Returns
    -------
    The tables, which print as a report.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 3, 2, 5, 4], "a": [1, 2, 3, 4, 5], "b": [1, 2, 3.1, 4, 5]}
    >>> ir.diagnostics.collinearity(ir.ols("y ~ a + b", data).fit()).dependencies[0].columns
    ['a', 'b']
    """
    centred = geometry(result, "collinearity")
    shape = centred if center else geometry(result, "collinearity", False)
    if not len(shape.free):
        raise FitError("The model has no predictors, so there is no collinearity to measure.")
    every = result.schema.coding.names
    names = [every[j] for j in shape.free]
    _, values, vectors = np.linalg.svd(unit_triangle(shape.vectors[:, shape.free]))
    indices, parts = values[0] / values, (vectors / values[:, None]) ** 2
    shares = parts / parts.sum(axis=0)
    dependencies = [
        Dependency(float(indices[k]), [names[j] for j in _involved(vectors[k], shares[k])])
        for k in np.flatnonzero(indices >= _NEAR_DEPENDENCY)[::-1]
    ]
    if shape.tied.any():
        dependencies.insert(0, Dependency(np.inf, [every[j] for j in np.flatnonzero(shape.tied)]))
    return Collinearity(
        _inflation_table(result, centred, "term"),
        indices,
        pd.DataFrame(shares, pd.Index(indices, name="condition index"), names),
        dependencies,
    )


def _involved(direction: Array, shares: Array) -> Array:
    """Columns with half their variance from a dependency, or with a large part in it.

    The second rule finds a column whose variance is mostly due to a stronger dependency.
    """
    size = np.abs(direction)
    return np.flatnonzero((shares >= 0.5) | (size >= min(0.3 * size.max(), np.sort(size)[-2])))
