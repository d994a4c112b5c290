"""Nonlinear least squares, from a formula or from arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.data.source import Source
from inferreg.errors import FormulaError, InferregError, check_whole, listing
from inferreg.formula.parse import Formula
from inferreg.models.base import Model
from inferreg.models.nonlinear.curve import Curve
from inferreg.models.nonlinear.fit import MAXITER, fit_curve
from inferreg.models.nonlinear.formula import Arithmetic, split
from inferreg.models.nonlinear.problem import Problem
from inferreg.models.nonlinear.results import NonlinearResults
from inferreg.records import Array

Start: TypeAlias = "Mapping[str, float] | pd.Series | None"
Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]] | None


def nls(
    formula: str,
    data: Data,
    start: Start = None,
    *,
    bounds: Bounds = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> NLS:
    """Nonlinear least squares from a formula: minimise Σw(y − f(x; θ))².

    Parameters
    ----------
    formula
        Such as ``"y ~ a * exp(-b * x)"``. The right side is arithmetic in columns and parameters,
        and may call NumPy's functions or your own.
    start
        Each parameter's starting value, by name. `params` has this order.
    bounds
        For any parameter, its least and greatest value, where None is no limit.
    data, weights, freq_weights, sampling_weights, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> res = ir.nls("foodexp ~ a * income**b", engel, start={"a": 1, "b": 1}).fit()
    >>> print(f"{res.params['b']:.2f}")
    0.79
    """
    request = Request(
        weights,
        freq_weights,
        sampling_weights,
        subset=subset,
        missing=missing,
        panel=panel,
        parser=(parser := _Parser(tuple(_checked(start)))),
    )
    model = NLS._of_formula(formula, data, request, start=start, bounds=bounds)
    assert parser.arithmetic is not None
    for term in (each for each in model.schema.coding.terms if each.stop > each.start + 1):
        raise FormulaError(
            f"{term.name} has several columns, and each part of a curve must have one. Write them "
            "out, each with its own parameter."
        )
    model._curve = Curve(parser.arithmetic.variable(), len(parser.parameters))
    return model


@dataclass
class _Parser:
    """Gives the design its terms, and keeps the `arithmetic` that is left."""

    parameters: tuple[str, ...]
    arithmetic: Arithmetic | None = None

    def __call__(self, text: str, source: Source) -> Formula:
        formula, self.arithmetic = split(text, self.parameters, source)
        return formula


class NLS(Model):
    """Nonlinear least squares on arrays.

    Parameters
    ----------
    endog, exog
        The response, and the columns that the curve reads.
    curve
        The right side of a formula for `nls`. Columns that have no names are x1, x2 and so on.
    start, bounds, weights, freq_weights, sampling_weights, missing
        As for `nls`.

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.NLS([8.1, 3.9, 2.0, 1.0], [0, 1, 2, 3], "a * b**x1", {"a": 1, "b": 1})
    >>> model.fit().params.round(1)
    array([8.1, 0.5])
    """

    from_formula = staticmethod(nls)  # type: ignore[assignment]

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike,
        curve: str,
        start: Start = None,
        *,
        bounds: Bounds = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(weights, freq_weights, sampling_weights, missing=missing)
        self._read_arrays(endog, exog, request, start=start, bounds=bounds)
        arithmetic = Arithmetic.of(curve, tuple(self._start), self.schema.coding.names)
        self._curve = Curve(arithmetic.variable(), len(self._start))

    def _configure(self, request: Request, start: Start = None, bounds: Bounds = None) -> Request:
        self._start = _checked(start)
        self._bounds = _limits(self._start, {} if bounds is None else bounds)
        return request

    def fit(
        self,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        maxiter: int = MAXITER,
    ) -> NonlinearResults:
        """Find the minimum that the start leads to, or raise `FitError` and say why there is none.

        Parameters
        ----------
        cov_type, cov_kwds, use_t, cluster, strata, fpc
            As for `OLS.fit`.
        maxiter
            The most steps that one search may try. With many rows, that is on a sample of them,
            and a fortieth as many are tried on them all.

        Returns
        -------
        The results.
        """
        check_whole("maxiter", maxiter, 1)
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        problem = Problem.of(self._curve, self.design.rows, *self._bounds)
        fit = fit_curve(problem, np.array([*self._start.values()]), maxiter)
        return NonlinearResults.of(self, "NLS", fit, asked, maxiter=maxiter)


def _checked(start: Any) -> dict[str, float]:
    if not isinstance(start, Mapping | pd.Series) or not len(start):
        raise InferregError(
            "start must name each parameter and give its starting value, as in "
            "start={'a': 1, 'b': 0.1}."
        )
    for name, value in start.items():
        if not (isinstance(name, str) and isinstance(value, Real) and np.isfinite(float(value))):
            raise InferregError(f"start gives {name!r} the value {value!r}. Give a finite number.")
    return {name: float(value) for name, value in start.items()}


def _limits(start: dict[str, float], bounds: Any) -> Array:
    """A row of lower bounds, and one of upper."""
    example = "as in bounds={'b': (0, None)}"
    if not isinstance(bounds, Mapping):
        raise InferregError(f"bounds must give limits by the parameter's name, {example}.")
    if unknown := [name for name in bounds if name not in start]:
        raise InferregError(f"bounds has {listing(unknown)}, but start has only {listing(start)}.")
    limits = []
    for name, value in start.items():
        try:
            low, high = bounds.get(name, (None, None))
            low = float(-np.inf if low is None else low)
            high = float(np.inf if high is None else high)
        except (TypeError, ValueError):
            raise InferregError(f"The bounds of {name!r} must be two numbers, {example}.") from None
        if not low < high:
            raise InferregError(
                f"The lower bound of {name!r} must be below its upper bound. To fix a parameter, "
                "write its value in the formula."
            )
        if not low <= value <= high:
            raise InferregError(
                f"The start of {name!r}, {value:g}, is outside its bounds, {low:g} to {high:g}. "
                "Start within them."
            )
        limits.append((low, high))
    return np.array(limits).T.copy()
