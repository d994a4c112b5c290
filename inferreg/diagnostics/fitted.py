"""What the diagnostics need of a result, and the errors for one that lacks it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from inferreg.core.fit import Fit
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.schema import Schema
from inferreg.data.selection import SelectedDesign
from inferreg.data.sparse import SparseBlock
from inferreg.errors import FitError, InferregError
from inferreg.records import Array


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


def slopes(result: Fitted) -> Array:
    """Which columns are no part of the constant."""
    coding = result.schema.coding
    return np.ones(len(coding.names), bool) if coding.constant is None else coding.constant == 0
