"""Ordinary and weighted least squares."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow, SearchOptions
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema
from inferreg.errors import DataError, FitError, check_choice
from inferreg.models.base import Model
from inferreg.models.likelihood import Expansion, WithLikelihood, along
from inferreg.models.linear.results import LinearResults
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.data.split import Split
    from inferreg.models.penalised.results import PenalisedResults
    from inferreg.results.grouped import Batch


def solver_for(schema: Schema) -> Callable[[Rows], LinearFit]:
    """Least squares, with any effects that the formula absorbs."""
    if not schema.absorbed:
        return least_squares
    from inferreg.core.absorption.solver import absorb, absorbed_terms

    return partial(absorb, terms=absorbed_terms(schema))


class OLS(WithLikelihood, Model):
    """Least squares on arrays: minimise Σ(y − xβ)².

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `ols`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.OLS([1.0, 3.0, 4.0, 8.0], ir.add_constant([0, 1, 2, 3])).fit().params
    array([0.7, 2.2])
    """

    parts = ("effects",)

    def fit(
        self,
        method: str = "pinv",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
    ) -> LinearResults:
        """Fit the model.

        Parameters
        ----------
        method
            "pinv" or "qr", as statsmodels scripts pass. Both give the exact fit: the data decide
            which route is needed.
        cov_type, cov_kwds
            The kind of covariance and its options: "nonrobust" (the default), "HC0" to "HC3",
            "HAC" or "DK" with ``maxlags``, or "cluster" or "CR2" with ``groups``.
        use_t
            False for normal tails in place of Student's t.
        cluster
            Short for clustering by a column, by the cells of "a:b", or by each of a list.
        strata, fpc
            A survey's strata, and the number of clusters in the population of each, or the share
            that was sampled. With several stages of clusters, `fpc` is a list too.

        Returns
        -------
        The result.
        """
        check_choice("method", method, ("pinv", "qr"))
        fit = self._solve()
        fit.check_fittable(self.endog_names, interpolating=True)
        self._warn_of_aliasing(fit)
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        return LinearResults.of(self, self._name, fit, asked)

    @property
    def _name(self) -> str:
        return "WLS" if self.schema.weighted else "OLS"

    def _solve(self) -> LinearFit:
        return solver_for(self.schema)(self.design.rows)

    def _fit_together(self, split: Split, options: Mapping[str, Any]) -> Batch | None:
        from inferreg.models.linear.batched import fit_together

        return fit_together(self.design, split, **options)

    def _expansion(self, params: ArrayLike, scale: float | None, observed: bool) -> Expansion:
        """The sum of squares is a quadratic about its minimum, so no rows are read."""
        fit = self._default.fit
        gap = along(fit, fit.root, fit.theta - self._moved(params, scale).theta)
        rss = fit.rss + gap @ gap
        variance = scale or rss / fit.nobs
        value = fit.log_weights - fit.nobs * np.log(2 * np.pi * variance) - rss / variance
        score, hessian = gap / variance, -np.eye(fit.rank) / variance
        if scale is None:
            hessian += np.outer(score, score) * (2 / fit.nobs)
        return Expansion(value / 2, score, hessian, fit.root)

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return self._default.fit.rank

    def whiten(self, x: ArrayLike) -> Array:
        """Treat some values as the fit treats its columns: weight, decorrelate or absorb.

        Parameters
        ----------
        x
            A value, or a row of them, for each row used.

        Returns
        -------
        The values on the scale of the result's `wresid`.
        """
        block, values = self._default.design.rows.collect("whiten"), np.asarray(x, dtype=float)
        if values.ndim not in (1, 2) or len(values) != block.n:
            raise DataError(f"whiten needs a value for each of the {block.n:,} rows used.")
        columns = self._default.fit.projection.applied(block, np.atleast_2d(values.T))
        return (columns * np.sqrt(block.row_precision)).T.reshape(values.shape)

    @property
    def wexog(self) -> Array:
        """`exog`, whitened."""
        return self.whiten(self.exog)

    @property
    def wendog(self) -> Array:
        """`endog` less any offset, whitened."""
        block = self.design.rows.collect("wendog")
        return self.whiten(block.y if block.offset is None else block.y - block.offset)

    def fit_regularized(
        self,
        method: str = "elastic_net",
        alpha: ArrayLike = 0.0,
        L1_wt: float = 1.0,
        *,
        refit: bool = False,
        **search: Unpack[SearchOptions],
    ) -> PenalisedResults:
        """The elastic net on the per-observation scale, without standardising.

        Parameters
        ----------
        method
            "elastic_net".
        alpha
            The strength of the penalty, for all columns or for each. The intercept's is not used.
        L1_wt
            The lasso's share of the penalty.
        refit
            Whether to give the selected columns their coefficients without a penalty.
        **search
            statsmodels' options for its search, such as `maxiter`, are accepted and not needed.

        Returns
        -------
        The penalised result.
        """
        from inferreg.models.penalised.regularized import fit_regularized

        if self.schema.absorbed:
            raise FitError("A penalised fit cannot absorb effects. Write '+ C(firm)' for '| firm'.")
        return fit_regularized(self, None, method, alpha, L1_wt, refit, search)


class WLS(OLS):
    """Weighted least squares on arrays: minimise Σw(y − xβ)².

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    weights
        Precision weights, proportional to the inverse of each row's variance.
    freq_weights, sampling_weights, offset, exposure, missing
        As for `ols`.
    """

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        weights: PerRow = None,
        *,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        super().__init__(
            endog,
            exog,
            weights=weights,
            freq_weights=freq_weights,
            sampling_weights=sampling_weights,
            offset=offset,
            exposure=exposure,
            missing=missing,
        )


def ols(
    formula: str,
    data: Data,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> OLS:
    """Least squares from a formula.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(group)"``, or ``"y ~ x | firm + year"`` to absorb effects.
    data
        A pandas or Polars frame, an Arrow table, or a dict of columns.
    weights, freq_weights
        Precision weights, and counts of repeated rows: a column's name, a Series (matched by
        index) or an array.
    sampling_weights
        A survey's weights, given likewise: the inverse of each row's chance of being sampled. Their
        scale does not matter. Standard errors are then design-based, and `subset` is a domain.
    offset, exposure
        Added to the linear predictor, the exposure as its log. Given as a column's name, they are
        read from new rows in prediction.
    subset
        The rows to use: True or False for each, or labels of the index.
    missing
        "drop" to drop and count rows with missing values, or "raise".
    panel
        The columns of the unit and the time, such as ``("firm", "year")``, or of the time alone.
        ``lag``, ``lead`` and ``diff`` in the formula follow them, as do HAC and DK covariances.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.ols("child ~ parent", ir.datasets.load("galton")).fit().params.round(3)
    Intercept    23.942
    parent        0.646
    dtype: float64
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return OLS._of_formula(formula, data, request)


def wls(
    formula: str,
    data: Data,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> WLS:
    """Weighted least squares from a formula.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> res = ir.wls("foodexp ~ income", engel, weights=engel.income**-2).fit()
    >>> print(f"{res.params['income']:.3f}")
    0.574
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return WLS._of_formula(formula, data, request)
