"""Ordinary and weighted least squares."""

from collections.abc import Mapping
from typing import Any

from inferreg.core.absorption.effects import AbsorbedFit
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.covariance.base import Covariance
from inferreg.covariance.choose import choose_covariance
from inferreg.errors import FitError, check_choice, count
from inferreg.models.base import Model
from inferreg.models.linear.results import LinearResults
from inferreg.results.absorbed import AbsorbedResults


class OLS(Model):
    """Least squares on arrays: minimise Σ(y − xβ)².

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    **options
        As for `ols`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.OLS([1.0, 3.0, 4.0, 8.0], ir.add_constant([0, 1, 2, 3])).fit().params
    array([0.7, 2.2])
    """

    absorbs = True

    def fit(
        self,
        method: str = "pinv",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        cluster: Any = None,
    ) -> LinearResults:
        """Fit the model.

        Parameters
        ----------
        method
            "pinv" or "qr", as statsmodels scripts pass. Both give the exact fit: the data decide
            which route is needed.
        cov_type, cov_kwds
            The kind of covariance and its options: "nonrobust" (the default), "HC0" to "HC3",
            "HAC" with ``maxlags``, or "cluster" or "CR2" with ``groups``.
        use_t
            False for normal tails in place of Student's t.
        cluster
            Short for clustering by a column, or by each of a list of columns.
        """
        check_choice("method", method, ("pinv", "qr"))
        fit = self._solve()
        check_fittable(fit, self.endog_names)
        self._warn_of_aliasing(fit)
        use_t = True if use_t is None else use_t
        covariance = choose_covariance(fit, self.design, cov_type, cov_kwds, cluster, use_t)
        return self._results(fit, covariance)

    def _solve(self) -> LinearFit:
        if not self.schema.absorbed:
            return least_squares(self.design.rows)
        from inferreg.core.absorption.solver import absorb

        return absorb(self.design.rows, self.schema)

    def _results(self, fit: LinearFit, covariance: Covariance) -> LinearResults:
        name = "WLS" if self.schema.weighted else "OLS"
        if isinstance(fit, AbsorbedFit):
            return AbsorbedResults(self, name, fit, covariance)
        return LinearResults(self, name, fit, covariance)

    def fit_regularized(
        self, method: str = "elastic_net", alpha: Any = 0.0, L1_wt: float = 1.0, **options: Any
    ) -> Any:
        """The elastic net on the per-observation scale, without standardising."""
        from inferreg.models.penalised.model import fit_regularized

        if self.schema.absorbed:
            raise FitError("A penalised fit cannot absorb effects. Write '+ C(firm)' for '| firm'.")
        return fit_regularized(self, method, alpha, L1_wt, **options)


def check_fittable(fit: LinearFit, response: str) -> None:
    """Refuse a fit that leaves no error to estimate, or has nothing to explain."""
    if fit.df_resid <= 0:
        size = fit.nobs - fit.df_resid if fit.absorbs else len(fit.params)
        raise FitError(
            f"With {count(fit.nobs, 'row')} and {count(size, 'column')}, no degrees "
            "of freedom are left to estimate the error. Use more rows, fewer terms, or ridge."
        )
    if (fit.raw_tss if fit.constant is None and not fit.absorbs else fit.centred_tss) == 0:
        raise FitError(
            f"The response {response} is constant on the rows used, so there is "
            "nothing to explain. Check the column and any filter."
        )


class WLS(OLS):
    """Weighted least squares on arrays: minimise Σw(y − xβ)².

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    weights
        Precision weights, proportional to the inverse of each row's variance.
    **options
        As for `ols`.
    """

    def __init__(self, endog: Any, exog: Any = None, weights: Any = None, **options: Any) -> None:
        super().__init__(endog, exog, weights=weights, **options)


def ols(formula: str, data: Any, **options: Any) -> OLS:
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
    subset
        The rows to use: True or False for each, or labels of the index.
    missing
        "drop" to drop and count rows with missing values, or "raise".

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.ols("child ~ parent", ir.datasets.load("galton")).fit().params.round(3)
    Intercept    23.942
    parent        0.646
    dtype: float64
    """
    return OLS.from_formula(formula, data, **options)


def wls(formula: str, data: Any, **options: Any) -> WLS:
    """Weighted least squares from a formula. The arguments are those of `ols`.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> res = ir.wls("foodexp ~ income", engel, weights=engel.income**-2).fit()
    >>> print(f"{res.params['income']:.3f}")
    0.574
    """
    return WLS.from_formula(formula, data, **options)
