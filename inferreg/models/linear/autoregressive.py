"""Least squares with autoregressive errors, by Cochrane and Orcutt's method."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PerRow
from inferreg.core.least_squares import LinearFit
from inferreg.core.parameters import Coordinates
from inferreg.covariance.specification import Specification
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.errors import DataError, FitError, InferregError, check_choice, count
from inferreg.models.base import Model
from inferreg.models.linear.iteration import Iteration
from inferreg.models.linear.results import LinearResults
from inferreg.models.linear.whitening import Whitening, whitened_fit, with_ones, with_whitened
from inferreg.records import Array


class Autoregression(NamedTuple):
    """The coefficients of a series on its own lags, and the standard deviation of what is left."""

    rho: Array
    sigma: float


def yule_walker(
    x: ArrayLike,
    order: int = 1,
    method: str = "adjusted",
    *,
    demean: bool = True,
    result_object: bool | None = None,
) -> Autoregression:
    """The autoregression whose first autocovariances are those of a series.

    Parameters
    ----------
    x
        The series, in the order of time. NaN is a gap.
    order
        The number of lags.
    method
        Divide each sum of products by the number of pairs ("adjusted"), or of values ("mle").
    demean
        Subtract the mean first.
    result_object
        Changes nothing: the answer is always a named tuple.

    Returns
    -------
    The coefficients, and the standard deviation of the innovations.

    Examples
    --------
    >>> yule_walker([1, 2, 3, 4, 5], method="mle").rho
    array([0.4])
    """
    check_choice("method", method, ("adjusted", "mle"))
    values = np.squeeze(np.asarray(x, dtype=float))
    known = ~np.isnan(values)
    if values.ndim != 1 or np.isinf(values).any() or not 0 <= order < known.sum():
        raise DataError(f"yule_walker needs one finite series, longer than its order of {order}.")
    values, lags = np.where(known, values - demean * values[known].mean(), 0), np.arange(order + 1)
    sums = np.array([values[k:] @ values[: len(values) - k] for k in lags])
    pairs = np.array([np.count_nonzero(known[k:] & known[: len(values) - k]) for k in lags])
    covariances = sums / (np.maximum(pairs, 1) if method == "adjusted" else pairs[0])
    square = covariances[np.abs(lags[1:] - lags[1:, None])]
    sizes = np.abs(np.linalg.eigvalsh(square))
    if not pairs.all() or (order and sizes.min() <= 1e-15 * order * sizes.max()):
        raise FitError(
            f"The series does not determine {count(order, 'coefficient')}. Use fewer lags."
        )
    rho = np.linalg.solve(square, covariances[1:])
    variance = covariances[0] - covariances[1:] @ rho
    return Autoregression(rho, float(variance**0.5) if variance >= 0 else np.nan)


class _Series:
    """A design's rows in time, for an autoregression of some `order`.

    Attributes
    ----------
    design
        The rows that have all their lags.
    usable, lags
        Their positions among all the rows; and for each lag, those of the rows that far back.
    """

    def __init__(self, whole: MemoryDesign, order: int) -> None:
        self.span, ordering = whole.source.n, whole.time_order("GLSAR")
        in_order = isinstance(ordering, slice) and ordering.step is None
        periods = np.arange(self.span) if in_order else whole.source.index.argsort().argsort()
        self.periods = periods if whole.kept is None else periods[whole.kept]
        row_at = np.full(self.span + order, -1)
        row_at[self.periods] = np.arange(whole.rows.n)
        lags = row_at[self.periods - np.arange(1, order + 1)[:, None]]
        self.usable = np.flatnonzero((lags >= 0).all(axis=0))
        if not len(self.usable):
            raise FitError(f"No row has {count(order, 'row')} just before it. Use a lower order.")
        self.lags, self.design = lags[:, self.usable], whole.at(self.usable)
        self.columns = with_ones(whole.rows.collect("GLSAR"))
        self.block = self.design.rows.collect("GLSAR")
        self.coordinates = Coordinates.of(self.design.rows)

    def fit(self, rho: Array) -> tuple[LinearFit, Array]:
        """The fit, and its whitened columns."""
        if abs(1 - rho.sum()) < 1e-10:
            raise FitError("rho adds up to 1, so the errors have no mean. Fit ols to differences.")
        whitened = _differenced(rho, self.lags, self.usable, self.columns)
        # Given the first rows, the determinant is 1. This mark keeps apart fits whose ρ differ.
        mark = float(rho @ np.arange(1, len(rho) + 1) ** -0.5)
        projection = Whitening(mark, whiten=partial(_added, rho, self.lags, self.usable))
        fit = whitened_fit(
            self.design.rows, self.block, whitened, (1 + rho @ rho) ** 0.5, projection
        )
        fit.check_fittable(self.design.schema.endog_name)
        return fit, whitened[:-1]

    def step(self, rho: Array) -> tuple[Array, Array | None]:
        """The coefficients; and unless the fit is exact, every period's residual, not whitened.

        A step only leads to the next ρ, so well-conditioned normal equations are enough.
        """
        whitened = _differenced(rho, self.lags, self.usable, self.columns[:-1])
        gram = whitened @ whitened.T
        lengths = np.sqrt(gram.diagonal())
        sound = ((lengths > 1e-100) & (lengths < 1e100)).all() and not self.coordinates.rounding
        if sound and np.linalg.eigvalsh(gram / lengths / lengths[:, None])[0] > 1e-4:
            centred, constant = (
                np.linalg.solve(gram[:-1, :-1], gram[-1, :-1]),
                self.block.coding.constant,
            )
            level = 0.0 if constant is None else constant * self.design.rows.y_shift
            params = self.coordinates.to_user(centred + level)
        else:
            fit = self.fit(rho)[0]
            if fit.exact:
                return fit.params, None
            centred, params = fit.centred, fit.params
        residuals = np.full(self.span, np.nan)
        residuals[self.periods] = self.columns[-2] - centred @ self.columns[:-2]
        return params, residuals


def _differenced(rho: Array, lags: Array, rows: Array, columns: Array) -> Array:
    differences = columns.take(rows, axis=1)
    for coefficient, earlier in zip(rho, lags, strict=True):
        lagged = columns.take(earlier, axis=1)
        differences -= np.multiply(lagged, coefficient, out=lagged)
    return differences


def _added(rho: Array, lags: Array, usable: Array, columns: Array) -> Array:
    """Whiten columns that a check adds. For a row that is only a lag, a neighbour stands in."""
    nearest = np.minimum(usable.searchsorted(lags), len(usable) - 1)
    return _differenced(rho, nearest, np.arange(len(usable)), columns)


class GLSAR(Model):
    """Least squares on arrays, where each error is ρ₁eₜ₋₁ + … + ρₚeₜ₋ₚ plus fresh noise.

    Rows are consecutive periods, in the order of any dates in their index. The first p, and the p
    after a missing row, serve only as lags: they have `resid` and `fittedvalues`, but are left out
    of `nobs`, `wresid` and the diagnostics.

    Parameters
    ----------
    endog, exog
        The response and the design matrix, by default a constant. No intercept is added.
    rho
        The coefficients; or their number p as an integer, which starts them at zero.
    missing, offset
        As for `ols`.

    Attributes
    ----------
    rho
        The coefficients that `fit` uses. `iterative_fit` changes them.

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.GLSAR([1, 3, 4, 5, 8, 10, 9], ir.add_constant(range(1, 8)), rho=2)
    >>> print(model.iterative_fit(6).params.round(3), model.rho.round(3))
    [-0.667  1.609] [-0.605 -0.858]
    """

    _known_series: dict[int, _Series]

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        rho: int | ArrayLike = 1,
        missing: Missing = "drop",
        *,
        offset: PerRow = None,
    ) -> None:
        exog = np.ones(np.shape(endog)[0]) if exog is None else exog
        self._read_arrays(endog, exog, Request(offset=offset, missing=missing), rho=rho)

    @classmethod
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Data,
        rho: int | ArrayLike = 1,
        *,
        offset: PerRow = None,
        subset: PerRow = None,
        missing: Missing = "drop",
    ) -> Self:
        """Make the model from a formula and a table.

        Parameters
        ----------
        formula, data, offset, subset, missing
            As for `ols`.
        rho
            As for `GLSAR`.

        Returns
        -------
        The model, ready to fit.
        """
        request = Request(offset=offset, subset=subset, missing=missing)
        return cls._of_formula(formula, data, request, rho=rho)

    def _configure(self, request: Request, rho: Any = 1) -> Request:
        self.rho = np.zeros(rho) if isinstance(rho, int | np.integer) and rho >= 0 else rho
        self.rho = self._coefficients()
        return request

    def _coefficients(self) -> Array:
        rho = np.atleast_1d(np.array(self.rho, dtype=float).squeeze())
        if rho.ndim != 1 or not np.isfinite(rho).all() or isinstance(self.rho, int | np.integer):
            raise InferregError(f"rho must be an order, or finite coefficients, not {self.rho}.")
        return rho

    @property
    def order(self) -> int:
        """The number of lags."""
        return np.size(self.rho)

    def _adopt(self, design: Design) -> None:
        super()._adopt(design)
        design.frame("GLSAR")
        assert isinstance(design, MemoryDesign)
        # A result's model has fewer rows in its design, but fits again from all.
        self._whole, self._known_series = design, {}

    @property
    def _observed(self) -> Design:
        return replace(self._whole, schema=self.schema)

    @property
    def _series(self) -> _Series:
        if self.order not in self._known_series:
            self._known_series[self.order] = _Series(self._whole, self.order)
        return self._known_series[self.order]

    def fit(
        self,
        method: str = "pinv",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        cluster: Clusters = None,
    ) -> LinearResults:
        """Fit the model with `rho` as it stands. To estimate that too, use `iterative_fit`.

        Parameters
        ----------
        method, cov_type, cov_kwds, use_t, cluster
            As for `OLS.fit`. The covariance is that of the whitened rows.

        Returns
        -------
        The result, whose `model.rho` are the coefficients used.
        """
        check_choice("method", method, ("pinv", "qr"))
        rho, model = self._coefficients(), copy.copy(self)
        series = self._series
        (fit, whitened), design = series.fit(rho), series.design
        self._warn_of_aliasing(fit)
        note = (
            f"The errors are autoregressive, with rho = {', '.join(f'{k:.4g}' for k in rho) or 0}. "
            f"Used only as lags: {count(self._whole.rows.n - design.rows.n, 'row')}."
        )
        if rho.any():
            note += " Standard errors take rho as known."
        elif len(rho):
            note += " To estimate rho, use iterative_fit."
        schema = replace(design.schema, notes=(*design.schema.notes, note))
        model.rho, model.design = rho, replace(with_whitened(design, whitened), schema=schema)
        return LinearResults.of(
            model, "GLSAR", fit, Specification.of(cov_type, cov_kwds, use_t, cluster)
        )

    def iterative_fit(
        self,
        maxiter: int = 3,
        rtol: float = 1e-4,
        *,
        method: str = "pinv",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        cluster: Clusters = None,
    ) -> LinearResults:
        """Fit, estimate `rho` from the residuals by `yule_walker`, and fit again.

        Parameters
        ----------
        maxiter
            The most fits, so that `rho` is estimated one time fewer.
        rtol
            Stop once no coefficient of the regression changes by more than this share.
        method, cov_type, cov_kwds, use_t, cluster
            As for `fit`.

        Returns
        -------
        The last fit, with `converged`, `iter` and `history`. Its standard errors take `rho` as
        known, and are too small in a short series.
        """
        params: list[Array] = []
        rho, converged = [self._coefficients()], False
        for _ in range(maxiter - 1):
            found, residuals = self._series.step(rho[-1])
            moved = not params or (np.abs(found - params[-1]) > rtol * np.abs(params[-1])).any()
            if residuals is None or not moved:
                converged = True
                break
            self.rho = yule_walker(residuals, self.order).rho
            params, rho = [*params, found], [*rho, self.rho.copy()]
        result = self.fit(method, cov_type, cov_kwds, use_t, cluster=cluster)
        return replace(result, _iteration=Iteration([*params, result.fit.params], rho, converged))
