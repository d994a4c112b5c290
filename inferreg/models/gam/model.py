"""Generalised additive models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.build import from_formula, response_columns
from inferreg.data.design import Design, Request
from inferreg.data.matrix import read_matrix
from inferreg.data.schema import label
from inferreg.errors import DataError, FitError, InferregError, check_choice, count, listing
from inferreg.families.glm import Family, as_family
from inferreg.families.response import read_response
from inferreg.formula.parse import quote
from inferreg.models.base import Model
from inferreg.models.gam.results import ArraySchema, GAMResults
from inferreg.models.gam.smooths import smooth_terms
from inferreg.models.gam.solver import fit_gam
from inferreg.models.glm.options import check_method
from inferreg.models.glm.overdispersion import with_alpha
from inferreg.records import Array

_FEWEST_SMOOTHED_VALUES = 10


def gam(
    formula: str,
    data: Data,
    *,
    family: Family | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> GAM:
    """A generalised additive model from a formula: g(E y) = Xβ + Σfⱼ(xⱼ).

    The fit minimises the deviance plus Σλⱼ∫fⱼ″², with each λⱼ chosen by REML.

    Parameters
    ----------
    formula
        Such as ``"y ~ s(x1) + s(x2) + z"``. A smooth is ``s(x, k=10, bs="tp")``, where k bounds
        its flexibility and `bs` is "tp", "cr" or the cyclic "cc". ``g + s(x):g`` has a curve for
        each level of g.
    data
        A table in memory.
    family
        One of `inferreg.families`; Gaussian by default.
    weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `glm`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.gam("foodexp ~ s(income)", ir.datasets.load("engel")).fit().edf.round(1)
    s(income)    4.5
    Name: edf, dtype: float64
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return GAM._of_formula(formula, data, request, family=family)


class GAM(Model):
    """An additive model on arrays: g(E y) = β₀ + Σfⱼ(xⱼ), over the columns of `exog`.

    Parameters
    ----------
    endog, exog
        The response and the predictors. The curves' common level β₀ is always in the model, and
        stands for any constant column.
    family, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `gam`.
    smooth
        The names or positions of the columns to smooth; the others enter linearly. By default,
        those with at least 10 distinct values.

    Examples
    --------
    >>> import numpy as np
    >>> import inferreg as ir
    >>> x = np.linspace(0, 3, 100)
    >>> ir.GAM(np.sin(x) + 0.01 * np.cos(900 * x), x).fit().predict([1.0, 2.0]).round(2)
    array([0.84, 0.91])
    """

    from_formula = staticmethod(gam)

    classes = True
    smooths = True
    family: Family

    _inputs: tuple[tuple[Any, ...], bool] | None = None
    """For a model made from arrays: the names of `exog`'s columns, and whether it had labels."""

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike,
        family: Family | None = None,
        *,
        smooth: Sequence[str | int] | str | int | None = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = self._request(
            Request(weights, freq_weights, sampling_weights, offset, exposure, missing=missing),
            family=family,
        )
        matrix, names, index, dtypes = read_matrix(exog)
        sizes = [len(np.unique(column[~np.isnan(column)])) for column in matrix]
        if names is None:
            numbers = iter(range(1, len(matrix) + 1))
            names = [
                "const" if j == (*sizes, 1).index(1) else f"x{next(numbers)}"
                for j in range(len(sizes))
            ]
        curved = _columns_to_smooth(smooth, names, sizes)
        terms = [
            f"s({quote(name)})" if name in curved else quote(name)
            for name, size in zip(names, sizes, strict=True)
            if size != 1
        ]
        responses = response_columns(endog, request)
        if shared := [name for name in responses if name in names]:
            raise DataError(f"The response and a column are both called {shared[0]!r}. Rename one.")
        columns = (x.astype("f4") if t == "f4" else x for x, t in zip(matrix, dtypes, strict=True))
        data = {name: label(column, index) for name, column in zip(names, columns, strict=True)}
        formula = f"{' + '.join(map(quote, responses))} ~ {' + '.join(terms) or 1}"
        self._inputs = (
            tuple(names),
            index is not None or isinstance(endog, pd.Series | pd.DataFrame),
        )
        self._adopt(from_formula(formula, data | responses, request, dict))

    def _configure(self, request: Request, family: Any = None) -> Request:
        self.family = as_family(family)
        return request

    def _adopt(self, design: Design) -> None:
        smooth_terms(design.schema)
        if self._inputs:
            parts = {
                field.name: getattr(design.schema, field.name) for field in fields(design.schema)
            }
            parts["inputs"], parts["labelled"] = self._inputs
            design = replace(design, schema=ArraySchema(**parts))
        super()._adopt(design)

    def fit(
        self,
        method: str = "REML",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        smoothing: ArrayLike | Mapping[str, float] | pd.Series | None = None,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        maxiter: int = 100,
        disp: bool = False,
    ) -> GAMResults:
        """Fit the model, with each smooth's λ chosen by restricted maximum likelihood.

        Parameters
        ----------
        method
            "REML", the only one.
        cov_type, cov_kwds, cluster, strata, fpc
            As for `OLS.fit`, apart from "CR2". By default the covariance is the Bayesian one.
        use_t
            By default, True if the dispersion is estimated or the rows are clustered.
        smoothing
            Fixes λ, on the scale of the result's `smoothing`: one number for all the smooths,
            one for each, or a dict for some of them by name.
        maxiter, disp
            The most Newton steps at any one λ; and an option of statsmodels', which is ignored.

        Returns
        -------
        The result.
        """
        check_choice("method", str(method).upper(), ("REML",))
        check_method("newton", maxiter)
        terms, response = smooth_terms(self.schema), read_response(self.design, self.family)
        given = _given_smoothing(smoothing, [term.name for term in terms])
        family = with_alpha(self.family, response)
        fit = fit_gam(response, family, [term.penalised for term in terms], given, maxiter)
        if not self.family.discrete and not fit.df_resid > 1e-4:
            raise FitError(
                f"With {count(fit.nobs, 'row')}, the fit leaves no degrees of freedom to estimate "
                "the error. Use more rows, fewer terms or a smaller k."
            )
        self._warn_of_aliasing(fit)
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        return GAMResults.of(self, "GAM", fit, asked, smoothing=copy(smoothing), maxiter=maxiter)


def _columns_to_smooth(smooth: Any, names: list[Any], sizes: list[int]) -> list[Any]:
    if smooth is None:
        return [n for n, size in zip(names, sizes, strict=True) if size >= _FEWEST_SMOOTHED_VALUES]
    known = dict(enumerate(names)) | {name: name for name in names}
    chosen = list(smooth) if np.ndim(smooth) else [smooth]
    if unknown := [each for each in chosen if each not in known]:
        raise DataError(f"smooth has {listing(unknown)}, but the columns are {listing(names)}.")
    return [known[each] for each in chosen]


def _given_smoothing(smoothing: Any, names: list[str]) -> Array:
    """Each smooth's λ, with NaN for those that are left to the data."""
    if smoothing is None:
        smoothing = {}
    elif not isinstance(smoothing, Mapping | pd.Series):
        values = list(smoothing) if np.ndim(smoothing) else [smoothing] * len(names)
        if len(values) != len(names):
            raise InferregError(f"smoothing needs one number, or one for each of {listing(names)}.")
        smoothing = dict(zip(names, values, strict=True))
    given = np.full(len(names), np.nan)
    for name, value in smoothing.items():
        check_choice("A key of smoothing", name, names)
        if not isinstance(value, Real) or not 0 < float(value) < np.inf:
            raise InferregError(
                f"smoothing must be positive and finite, not {value!r}. For no penalty, write "
                "bs(x, df=) in place of s(x); for a line, x."
            )
        given[names.index(name)] = value
    return given
