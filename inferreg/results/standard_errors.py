"""A result's coefficients under its covariance."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Distribution, Labelled
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.data.schema import label
from inferreg.errors import InferregError, NotApplicable, check_choice
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.restrictions import position, restrictions
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.inference.margins.linearised import Subject
    from inferreg.results.base import Results as _Results
else:
    _Results = object


class StandardErrors(_Results):
    """Standard errors, intervals and the distribution of the coefficients."""

    covariance: Covariance

    @cached_property
    def coefficients(self) -> Coefficients:
        """The object behind every standard error, interval and test."""
        return Coefficients(self.names, self.fit, self.covariance)

    @cached_property
    def _with_t(self) -> Coefficients:
        """`coefficients` with finite degrees of freedom, for a test that asks for t or F."""
        if self.use_t:
            return self.coefficients
        df = min(self.covariance.clusters.values(), default=self.df_resid + 1) - 1
        return replace(self.coefficients, covariance=replace(self.covariance, df=df))

    @property
    def use_t(self) -> bool:
        """Whether tests use t and F distributions, rather than normal and χ² ones."""
        return self.covariance.df < np.inf

    @property
    def scale(self) -> float:
        """The dispersion: for least squares RSS/(n − p), unless ``cov_type="fixed scale"`` gave it."""
        return self.covariance.dispersion(self.fit.dispersion)

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self.covariance.name

    @property
    def cov_kwds(self) -> dict[str, Any]:
        """The covariance's options, such as the `maxlags` used, and its `description`."""
        return self.covariance.options | {"description": " ".join(self.covariance.notes)}

    @property
    def n_groups(self) -> int | tuple[int, ...]:
        """The number of clusters; with several ways of clustering, one for each."""
        if not (sizes := tuple(self.covariance.clusters.values())):
            raise NotApplicable("n_groups applies only to clustered covariances.")
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def df_resid_inference(self) -> "Labelled | float":
        """The degrees of freedom of the t tests: one number, or under CR2 one for each."""
        df = self.coefficients.estimates.df_denom
        return self._by_name(np.where(self.fit.aliased, np.nan, df)) if np.ndim(df) else df

    @property
    def bse(self) -> Labelled:
        """The standard errors of the coefficients."""
        return self._by_name(self.coefficients.errors)

    @property
    def tvalues(self) -> Labelled:
        """Each coefficient over its standard error."""
        return self._by_name(self.coefficients.estimates.tvalue)

    @property
    def pvalues(self) -> Labelled:
        """Two-sided p-values for each coefficient being zero."""
        return self._by_name(self.coefficients.estimates.pvalues)

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> Labelled:
        """Intervals of level 1 − `alpha` for the coefficients.

        A likelihood also has ``method="profile"``, for the values that a likelihood-ratio test does
        not reject. Those need not be symmetric, and cover better in small samples. The default is
        "wald", unless the summary says otherwise.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        method
            "wald" or "profile".

        Returns
        -------
        The lower and upper limits, as columns 0 and 1.
        """
        estimates = self.coefficients.estimates
        if method is None:
            return self._by_name(estimates.conf_int(alpha))
        methods = {"wald": replace(estimates, intervals=None).conf_int, **self._intervals()}
        check_choice("method", method, methods)
        return self._by_name(methods[method](alpha))

    def _intervals(self) -> dict[str, Callable[[float], Array]]:
        """Methods other than Wald's of finding intervals at an `alpha`."""
        return {}

    def _limits(self, alpha: float, method: str) -> Any:
        """`conf_int`, with a row for every coefficient."""
        return self.conf_int(alpha, method)

    def _with_intervals(self, method: str) -> Self:
        """The same result, whose tables have the intervals of this `method`."""
        shown, coefficients = copy(self), copy(self.coefficients)
        intervals = partial(self._limits, method=method)
        vars(coefficients)["estimates"] = replace(self.coefficients.estimates, intervals=intervals)
        vars(shown)["coefficients"] = coefficients
        return shown

    def cov_params(
        self,
        r_matrix: ArrayLike | None = None,
        column: ArrayLike | None = None,
        *,
        cov_p: ArrayLike | None = None,
    ) -> Labelled:
        """The covariance of the coefficients, of those in `column`, or of `r_matrix` times them.

        Parameters
        ----------
        r_matrix
            A matrix R, for the covariance of Rβ.
        column
            The names or positions of some coefficients.
        cov_p
            A covariance matrix of the coefficients, to use in place of the result's.

        Returns
        -------
        The matrix, labelled if the coefficients are.
        """
        coefficients = self.coefficients if cov_p is None else self.coefficients.under(cov_p)
        if r_matrix is not None:
            hypothesis = restrictions(r_matrix, self.names)
            coefficients.check_estimable(hypothesis)
            cov_factor = coefficients.covariance.factor_of(
                coefficients.combine(hypothesis.matrix)[1]
            )
            return cov_factor @ cov_factor.T
        if column is None:
            return self._by_name(coefficients.cov_factor @ coefficients.cov_factor.T, self._index)
        chosen = [position(name, self.names) for name in np.atleast_1d(column).tolist()]
        matrix = coefficients.cov_factor[chosen] @ coefficients.cov_factor[chosen].T
        index = None if self._index is None else self._index[chosen]
        return label(matrix, index, index) if np.ndim(column) else matrix[0, 0]

    def distribution(
        self, name: Hashable | list[Hashable] = None, *, sigma: float | None = None
    ) -> Distribution:
        """The coefficients' distribution as a frozen SciPy object, centred on the estimate.

        Parameters
        ----------
        name
            One coefficient for its marginal distribution; a list for a joint one; None for the
            joint distribution of all that are not aliased.
        sigma
            The errors' standard deviation, if it is known. The distribution is then normal with
            covariance σ²(XᵀWX)⁻¹, and otherwise t, or normal if the model is asymptotic.

        Returns
        -------
        A distribution with `pdf`, `cdf` and `rvs`.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> print(f"{res.distribution('parent').sf(0.7):.3f}")
        0.096
        """
        if sigma is None:
            return self.coefficients.distribution(name)
        if not self.fit.quadratic:
            raise InferregError("sigma= applies only to least squares. Leave it out.")
        if not 0 < sigma < np.inf:
            raise InferregError(f"sigma is a standard deviation and must be positive, not {sigma}.")
        known = Covariance("nonrobust", float(sigma), np.inf)
        return replace(self.coefficients, covariance=known).distribution(name)

    def conf_ellipse(
        self, a: Hashable, b: Hashable, alpha: float = 0.05, points: int = 200
    ) -> Labelled:
        """The boundary of the joint confidence region of two coefficients, as a closed curve.

        The region holds the pairs that `wald_test` does not reject at level `alpha`.

        Parameters
        ----------
        a, b
            The two coefficients.
        alpha
            One less the level of the region.
        points
            How many points the curve has.

        Returns
        -------
        The points, with a column for `a` and one for `b`.
        """
        curve = self.coefficients.ellipse(a, b, alpha, points)
        names = [self.names[position(name, self.names)] for name in (a, b)]
        return pd.DataFrame(curve, columns=names) if self.schema.labelled else curve

    def _subject(self, fit: Fit) -> "Subject":
        from inferreg.inference.margins.linearised import Subject

        return Subject.of(self.coefficients, self.design, fit)
