"""Generalised least squares, with a covariance of the errors that is known up to its scale."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Data, Missing, PanelColumns, PerRow, SearchOptions
from inferreg.core.least_squares import LinearFit
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.data.source import match_index
from inferreg.data.split import Split
from inferreg.errors import DataError, FormulaError, count
from inferreg.models.linear.model import OLS
from inferreg.models.linear.whitening import generalised_least_squares, with_whitened
from inferreg.records import Array
from inferreg.results.grouped import Batch

if TYPE_CHECKING:
    from inferreg.models.penalised.results import PenalisedResults


def gls(
    formula: str,
    data: Data,
    sigma: ArrayLike | None = None,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> GLS:
    """Generalised least squares from a formula.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.
    sigma
        The errors' covariance Σ, up to a factor: a matrix with a row and a column for each row of
        the data, or a variance for each row. Rows that are dropped are dropped from it too.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> res = ir.gls("foodexp ~ income", engel, sigma=engel.income**2).fit()
    >>> print(f"{res.params['income']:.3f}")
    0.574
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return GLS._of_formula(formula, data, request, sigma=sigma)


class GLS(OLS):
    """Generalised least squares on arrays: minimise (y − Xβ)ᵀΣ⁻¹(y − Xβ).

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    sigma, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `gls`.

    Examples
    --------
    >>> import inferreg as ir
    >>> sigma = [[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]]
    >>> ir.GLS([1.0, 6.0, 4.0], [1, 1, 1], sigma).fit().params
    array([3.2])
    """

    from_formula = staticmethod(gls)

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        *,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            weights, freq_weights, sampling_weights, offset, exposure, missing=missing
        )
        self._read_arrays(endog, exog, request, sigma=sigma)

    def _configure(self, request: Request, sigma: Any = None) -> Request:
        self._matrix: Any = None
        weighted = [
            name
            for name in ("weights", "freq_weights", "sampling_weights")
            if getattr(request, name) is not None
        ]
        if np.ndim(sigma) == 2 and np.shape(sigma)[1] > 1:
            if weighted:
                raise TypeError(f"A matrix sigma leaves no room for {weighted[0]}=. Pass one.")
            self._matrix = (
                sigma.copy() if isinstance(sigma, pd.DataFrame) else np.array(sigma, float)
            )
        elif sigma is not None:
            if "weights" in weighted:
                raise TypeError("sigma holds the inverses of the weights. Pass one or the other.")
            return replace(request, weights=_precisions(sigma))
        return request

    def _adopt(self, design: Design) -> None:
        super()._adopt(design)
        if self._matrix is None:
            return
        if design.schema.absorbed:
            raise FormulaError("With a matrix sigma, write '+ C(firm)' in place of '| firm'.")
        design.rows.collect("GLS with a matrix sigma")
        assert isinstance(design, MemoryDesign)
        self._fit, columns = generalised_least_squares(
            design.rows, partial(self._on_rows_used, design)
        )
        self.design = with_whitened(design, columns)

    def _fit_together(self, split: Split, options: Mapping[str, Any]) -> Batch | None:
        return super()._fit_together(split, options) if self._matrix is None else None

    def _on_rows_used(self, design: MemoryDesign) -> Array:
        matrix, n = self._matrix, design.rows.n
        assert matrix is not None
        if matrix.shape[0] != matrix.shape[1]:
            raise DataError(f"sigma must be square, but its shape is {matrix.shape}.")
        labelled = isinstance(matrix, pd.DataFrame) and design.schema.labelled
        if (
            labelled
            and not isinstance(matrix.index, pd.RangeIndex)
            and not matrix.index.equals(design.source.index)
        ):
            rows = match_index(matrix.index, design.index, "sigma")
        elif len(matrix) == n:
            return np.asarray(matrix, dtype=float)
        else:
            try:
                rows = design.per_row(np.arange(len(matrix)), "sigma").to_numpy()
            except DataError:
                raise DataError(
                    f"sigma is {len(matrix):,} × {len(matrix):,}, but the data have "
                    f"{count(design.source.n, 'row')}. Give it a row and a column for each."
                ) from None
        return np.asarray(matrix, dtype=float)[np.ix_(rows, rows)]

    def _solve(self) -> LinearFit:
        return super()._solve() if self._matrix is None else self._fit

    @property
    def _name(self) -> str:
        return "GLS"

    def fit_regularized(
        self,
        method: str = "elastic_net",
        alpha: ArrayLike = 0.0,
        L1_wt: float = 1.0,
        *,
        refit: bool = False,
        **search: Unpack[SearchOptions],
    ) -> PenalisedResults:
        """The elastic net, if the errors are uncorrelated.

        Parameters
        ----------
        method, alpha, L1_wt, refit, **search
            As for `OLS.fit_regularized`.

        Returns
        -------
        The penalised result.
        """
        if self._matrix is not None:
            raise DataError("A penalised fit needs uncorrelated errors. Pass a vector sigma.")
        return super().fit_regularized(method, alpha, L1_wt, refit=refit, **search)


def _precisions(variances: Any) -> Any:
    if isinstance(variances, str):
        raise TypeError(f"sigma takes the variances themselves, as in sigma=df[{variances!r}].")
    if not isinstance(variances, pd.Series):
        variances = np.asarray(variances, dtype=float)[()]
    if np.any(variances <= 0):
        raise DataError("sigma holds variances, which must be positive.")
    return 1 / variances
