"""What can be asked of a model itself, at coefficients of the user's choosing."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import DistributionOptions, Labelled, NewRows, PredictOptions
from inferreg.data.design import Design
from inferreg.data.model_data import ModelData
from inferreg.errors import silenced

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

_SEARCH_OPTIONS = frozenset({
    "tol", "atol", "rtol", "tol_criterion", "gtol", "ftol", "xtol", "pgtol", "avextol", "ctol",
    "factr", "maxiter", "maxfun", "max_start_irls", "optim_hessian", "wls_method", "attach_wls",
    "min_method", "niter", "niter_success", "disp", "full_output", "retall", "warn_convergence",
    "skip_hessian", "minimizer", "xatol", "fatol", "stepsize", "optim_kwds_prelim", "callback", "seed",
})  # fmt: skip
"""Keywords that only steer statsmodels' optimisers, or their reports."""


def ignoring_search_options(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `fit` accept those of them that it has no use for, as it finds the optimum anyway."""
    ignored = _SEARCH_OPTIONS - set(signature(fit).parameters)

    @wraps(fit)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return fit(*arguments, **{k: v for k, v in options.items() if k not in ignored})

    return wrapper


class Unfitted(ModelData):
    """The rank and the layout of the coefficients are those of the default fit, which is made once."""

    _known: tuple[Design, Any] | None = None

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if name in ("df_resid", "df_model"):
                raise AttributeError(
                    f"{name} follows from the design, and cannot be set. To count effects that you "
                    "swept out of the data, absorb them instead, as in 'y ~ x | firm'."
                )
            super().__setattr__(name, value)

    def _default_fit(self) -> Any:
        return self.fit()  # type: ignore[attr-defined]

    @property
    def _default(self) -> Any:
        if self._known is None or self._known[0] is not self.design:
            with silenced():
                self._known = self.design, self._default_fit()
        return self._known[1]

    @property
    def nobs(self) -> int:
        """The number of rows that `fit` uses, counting frequency weights."""
        return self._default.nobs

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom of the default fit."""
        return self._default.df_resid

    @property
    def df_model(self) -> float:
        """Its number of parameters, apart from intercepts and auxiliary ones."""
        return self._default.df_model

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, and otherwise 0."""
        return self._default.k_constant

    def _is_table(self, exog: Any) -> bool:
        """Whether new rows have the formula's columns, and not the design's."""
        if isinstance(exog, pd.DataFrame | pd.Series):
            return list(exog.keys()) != self.exog_names
        return isinstance(exog, dict) or hasattr(exog, "columns")

    def predict(
        self, params: ArrayLike, exog: NewRows = None, **options: Unpack[PredictOptions]
    ) -> Labelled:
        """Predict the response at any coefficients. Random effects are left out.

        Parameters
        ----------
        params
            Coefficients, shaped as a result's `params` are.
        exog
            Rows of the design, or a table with the formula's columns. By default, the model's rows.
        **options
            `which`, `offset`, `exposure` and the like, as for a result's `predict`.

        Returns
        -------
        The predictions. As in statsmodels, they carry no labels.

        Examples
        --------
        >>> import inferreg as ir
        >>> model = ir.ols("child ~ parent", ir.datasets.load("galton"))
        >>> model.predict([34, 0.5], [[1, 60], [1, 70]]).round(6)
        array([64., 69.])
        """
        found = self._default._at(params).predict(exog, self._is_table(exog), **options)
        return found.to_numpy(copy=True) if isinstance(found, pd.DataFrame | pd.Series) else found

    def get_distribution(
        self,
        params: ArrayLike,
        scale: float | None = None,
        exog: NewRows = None,
        **options: Unpack[DistributionOptions],
    ) -> rv_frozen:
        """The distribution of each row's response at any coefficients.

        Parameters
        ----------
        params, exog
            As for `predict`.
        scale
            The dispersion, such as σ², if the family has one. By default, the fit's.
        **options
            As for a result's `get_distribution`.

        Returns
        -------
        A frozen SciPy distribution, with `rvs`, `cdf` and `ppf`.
        """
        result = self._default._at(params, scale)
        return result.get_distribution(exog, self._is_table(exog), **options)
