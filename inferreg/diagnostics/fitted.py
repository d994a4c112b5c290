"""What the diagnostics need of a result, and how to fit its model again to other data."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.groups import group_specs
from inferreg.covariance.specification import Specification
from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.schema import Schema
from inferreg.data.selection import SelectedDesign
from inferreg.data.sparse import SparseBlock
from inferreg.errors import FitError, InferregError, silenced
from inferreg.formula.coding import CodedTerm, Coding, Contrast, Piece
from inferreg.formula.values import Labels, as_floats, as_labels, kind_of
from inferreg.inference.coefficients import Coefficients
from inferreg.records import Array

ESTIMATE_COLUMNS = ["coef", "std err", "statistic", "pvalue", "lower", "upper"]
"""The columns of `identified`."""

_GROUP = "added group"


class Fitted(Protocol):
    """A result. The classes themselves come later in the order of imports."""

    @property
    def model(self) -> Any: ...
    @property
    def model_name(self) -> str: ...
    @property
    def fit(self) -> Any: ...
    @property
    def design(self) -> Design: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def names(self) -> Sequence[Any]: ...


class NotAResult(InferregError, TypeError):
    """Something else was given in place of a fitted model."""


def check_result(result: Any, job: str) -> None:
    """Refuse anything but one fitted model, such as the residuals that statsmodels' tests take."""
    if not isinstance(getattr(result, "fit", None), Fit):
        raise NotAResult(
            f"{job} takes one fitted result, as in res = ols(...).fit(), not "
            f"{type(result).__name__}. It finds the residuals and the design itself."
        )


def check_dense(result: Fitted, job: str) -> None:
    """Refuse a penalised fit to a sparse matrix, whose columns are never formed."""
    if isinstance(result.design.rows.sample(1), SparseBlock):
        raise FitError(
            f"{job} needs a dense design. Use res.refit(), which has the selected columns."
        )


def with_errors(result: Any, job: str) -> Any:
    """The result, which must have one set of standard errors."""
    check_result(result, job)
    return result._with_errors(job)


def inferential(result: Fitted, job: str) -> Any:
    """The result, which must have standard errors and one coefficient for each column."""
    if not with_errors(result, job).fit.single_index:
        raise FitError(
            f"{job} needs a mean that follows one linear predictor, which {result.model_name} "
            "lacks. Use plots.fit, or apply it to a GLM of the mean or a logit of each class."
        )
    if not result.fit.projection.exogenous:
        raise FitError(
            f"{job} takes every column to be exogenous, and so does not suit {result.model_name}. "
            "Use diagnose(), or apply it to a first stage."
        )
    return result


def is_plain(fit: Fit) -> bool:
    """Whether it is a least-squares or GLM fit without a penalty."""
    return fit.reweighted and fit.n_parameters == fit.rank + fit.projection.rank


def in_memory(result: Fitted, job: str) -> MemoryDesign:
    """The result's design. One that is loaded or out of memory refuses, naming the `job`."""
    check_result(result, job)
    check_dense(result, job)
    design = result.design
    if isinstance(design, SelectedDesign) and isinstance(design.whole, MemoryDesign):
        return replace(design.whole, schema=design.schema, memory=design.rows)  # type: ignore[arg-type]
    if not isinstance(design, MemoryDesign):
        design.frame(job)
    assert isinstance(design, MemoryDesign)
    return design


def covariance_options(result: Any) -> dict[str, Any]:
    """The keywords of `fit` that repeat a result's covariance, on its rows or on some of them."""
    covariance, design = result.covariance, result.design
    options = dict(covariance.options)
    if covariance.name == "survey":
        # A part of the rows may hold just one of a stratum's clusters.
        options.setdefault("lonely_psu", "adjust")
    if "groups" in options:
        ways = group_specs(options["groups"])
        labels = (as_labels(design.per_row(spec, name)) for name, spec in ways.items())
        options["groups"] = [design.placed(each.codes) for each in labels]
    return Specification.repeating(covariance).keywords | {
        "cov_kwds": options,
        "use_t": result.use_t,
    }


def refit(result: Any, design: Design, options: dict[str, Any] | None = None) -> Any:
    """The same kind of fit to another design on the same table, by default with its covariance."""
    options = covariance_options(result) if options is None else options
    model = copy.copy(result.model)
    with silenced():
        model._adopt(design)
        # Columns that a part of the data cannot identify are expected, and come back as NaN.
        return model.fit(**options, **result.fit_options)


def identified(result: Any) -> Array:
    """Each coefficient with its error, test and 95% interval; NaN unless it is estimable.

    A column that is collinear with a later one keeps a number in `params`, but that number is
    the effect of both, and cannot be compared with another fit's.
    """
    fit, numbers = result.fit, result.coefficients.estimates.numbers(0.05)
    if fit.null.size:
        numbers[~fit.estimable(fit.coordinates.contrasts(np.eye(len(numbers))))] = np.nan
    return numbers


def slopes(result: Fitted) -> Array:
    """Which columns are no part of the constant."""
    coding = result.schema.coding
    return np.ones(len(coding.names), bool) if coding.constant is None else coding.constant == 0


def error_ratios(result: Any, **options: Any) -> dict[Any, float]:
    """Each slope's standard error under other options of `fit`, over that reported.

    It is empty if the model has no such covariance.
    """
    fit, design = result.fit, result.design
    try:
        with silenced():
            other = result._offer(fit).covariance(fit, design, Specification.of(**options))
    except InferregError:
        return {}
    errors = result.coefficients.errors
    ratios = Coefficients(result.names, fit, other).errors / np.where(errors > 0, errors, np.nan)
    shown = slopes(result) if np.count_nonzero(~slopes(result)) == 1 < len(ratios) else True
    return {result.names[j]: float(ratios[j]) for j in np.flatnonzero(shown & (ratios > 0))}


def numeric_variables(result: Fitted, block: Block) -> dict[str, Array]:
    """The values of each numeric predictor, once, in the first form that the formula has it.

    That is ``log(x)`` for ``log(x)``, and x itself for ``x + I(x**2)`` or ``bs(x, df=5)``.
    """
    schema = result.schema
    if schema.is_matrix:
        constant = schema.coding.constant
        return {
            str(name): block.values[0][j]
            for j, name in enumerate(schema.coding.names)
            if constant is None or not constant[j]
        }
    found: dict[Any, tuple[str, Array]] = {}
    pairs = zip(schema.variables, block.values, strict=True)
    for variable, values in sorted(pairs, key=lambda pair: pair[0].expression.column is None):
        key = variable.code if variable.expression.lagged else variable.columns
        if variable.levels is not None or key in found:
            continue
        if values.ndim == 1:
            found[key] = variable.code, values
        elif len(variable.columns) == 1:
            column = result.design.frame("Diagnostics").column(variable.columns[0])
            if kind_of(column) == "number":
                found[key] = str(variable.columns[0]), as_floats(column)
    return dict(found.values())


def factors(result: Fitted, block: Block) -> dict[str, Labels]:
    """The categorical predictors."""
    return {
        variable.code: Labels(values, variable.levels)
        for variable, values in zip(result.schema.variables, block.values, strict=False)
        if variable.levels is not None and not result.schema.is_matrix
    }


def extended(block: Block, values: Array, contrast: Contrast | None = None) -> Block:
    """A block with more columns: the rows of `values`, or the `contrast` of the codes in it."""
    coding = block.coding
    start, width = len(coding.names), len(values) if contrast is None else contrast.width
    coding = Coding(
        (*coding.names, *(f"added column {j + 1}" for j in range(width))),
        (*coding.pieces, Piece(start, width, (len(block.values),), (contrast,))),
        (*coding.terms, CodedTerm("added", ("added",), start, start + width)),
        None if coding.constant is None else np.append(coding.constant, np.zeros(width)),
        None if coding.rounding is None else np.append(coding.rounding, np.zeros(width)),
    )
    shift = np.append(block.shift, np.zeros(width))
    return block.with_(coding=coding, values=[*block.values, values], shift=shift)


def with_intercepts(design: MemoryDesign, groups: Labels) -> MemoryDesign:
    """The design with a dummy for each group, after its own columns."""
    rows, size = design.grouped({_GROUP: groups.codes})[0], len(groups.levels)
    return design.with_rows(rows.mapped(partial(_with_dummies, dummies(rows.coding, size))))


def dummies(coding: Coding, size: int) -> Contrast:
    """A column for each of `size` groups, but for the first if the design has a constant."""
    skipped = int(coding.constant is not None)
    return Contrast(size - skipped, np.arange(size) - skipped)


def _with_dummies(contrast: Contrast, block: Block) -> Block:
    return extended(block, block.extras[_GROUP], contrast)
