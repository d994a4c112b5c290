"""Results with a covariance, and so with standard errors, intervals and tests."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from inferreg.core.least_squares import LinearFit
from inferreg.covariance.base import Covariance
from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.schema import label
from inferreg.errors import InferregError
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import position, restrictions
from inferreg.inference.prediction import Prediction, predictor_with_error
from inferreg.records import UNSAVED, Array, record
from inferreg.report import Displayable, Report, Table
from inferreg.results.base import Facts
from inferreg.results.hypotheses import Hypotheses
from inferreg.results.lazy import lazy_intervals_on_dask


@record("inferential-results")
class InferentialResults(Hypotheses):
    """A fitted model whose coefficients have a distribution.

    Attributes
    ----------
    fit_options
        The keywords of the model's `fit` that repeat this estimator on other rows or columns.
    """

    covariance: Covariance
    fit_options: dict[str, Any] = field(default_factory=dict, kw_only=True, metadata=UNSAVED)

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
            raise AttributeError("n_groups applies only to clustered covariances.")
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def df_resid_inference(self) -> Any:
        """The degrees of freedom of the t tests: one number, or under CR2 one for each."""
        df = self.coefficients.estimates.df_denom
        return self._by_name(np.where(self.fit.aliased, np.nan, df)) if np.ndim(df) else df

    def get_robustcov_results(
        self, cov_type: str | None = None, use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """The same fit under another covariance, by default HC1. `cov_kwds` are as in `fit`."""
        if "cluster" in cov_kwds:
            cov_kwds["groups"] = cov_kwds.pop("cluster")
        cov_type = cov_type or ("cluster" if "groups" in cov_kwds else "HC1")
        return replace(self, covariance=self._covariance(cov_type, cov_kwds, use_t))

    def _covariance(self, cov_type: str, cov_kwds: dict[str, Any], use_t: Any) -> Covariance:
        if use_t is None:
            use_t = self.use_t or ("groups" in cov_kwds and not isinstance(self.fit, LinearFit))
        return choose_covariance(self.fit, self.design, cov_type, cov_kwds, None, use_t)

    @property
    def bse(self) -> Any:
        """The standard errors of the coefficients."""
        return self._by_name(self.coefficients.errors)

    @property
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self._by_name(self.coefficients.estimates.tvalue)

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values for each coefficient being zero."""
        return self._by_name(self.coefficients.estimates.pvalues)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Intervals of level 1 − `alpha` for the coefficients: columns 0 and 1 are the limits."""
        return self._by_name(self.coefficients.estimates.conf_int(alpha))

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """The covariance of the coefficients, of those in `column`, or of `r_matrix` times them."""
        coefficients = self.coefficients
        if r_matrix is not None:
            hypothesis = restrictions(r_matrix, self.names)
            coefficients.check_estimable(hypothesis)
            spread = self.covariance.spread(coefficients.combine(hypothesis.matrix)[1])
            return spread @ spread.T
        if column is None:
            return self._by_name(coefficients.spread @ coefficients.spread.T, self._index)
        chosen = [position(name, self.names) for name in np.atleast_1d(column).tolist()]
        matrix = coefficients.spread[chosen] @ coefficients.spread[chosen].T
        index = None if self._index is None else self._index[chosen]
        return label(matrix, index, index) if np.ndim(column) else matrix[0, 0]

    def distribution(self, name: Any = None, *, sigma: float | None = None) -> Any:
        """The coefficients' distribution as a frozen SciPy object, centred on the estimate.

        Parameters
        ----------
        name
            One coefficient for its marginal distribution; a list for a joint one; None for the
            joint distribution of all that are not aliased.
        sigma
            The errors' standard deviation, if it is known. The distribution is then normal with
            covariance σ²(XᵀWX)⁻¹, and otherwise t, or normal if the model is asymptotic.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> print(f"{res.distribution('parent').sf(0.7):.3f}")
        0.096
        """
        if sigma is None:
            return self.coefficients.distribution(name)
        if not isinstance(self.fit, LinearFit):
            raise InferregError("sigma= applies only to least squares. Leave it out.")
        if not 0 < sigma < np.inf:
            raise InferregError(f"sigma is a standard deviation and must be positive, not {sigma}.")
        known = Covariance("nonrobust", float(sigma), np.inf)
        return replace(self.coefficients, covariance=known).distribution(name)

    def conf_ellipse(self, a: Any, b: Any, alpha: float = 0.05, points: int = 200) -> Any:
        """The boundary of the joint confidence region of two coefficients, as a closed curve.

        The region holds the pairs that `wald_test` does not reject at level `alpha`. The result
        has a column for `a` and one for `b`.
        """
        curve = self.coefficients.ellipse(a, b, alpha, points)
        names = [self.names[position(name, self.names)] for name in (a, b)]
        return pd.DataFrame(curve, columns=names) if self.schema.labelled else curve

    def power_coefficients(self) -> Estimates:
        """The coefficients of x, x², … and their errors, for a model with ``poly(x, k)``.

        They are those of the same model with ``raw=True``, found without its collinearity.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ poly(parent, 2)", ir.datasets.load("galton")).fit()
        >>> res.power_coefficients().names
        ['Intercept', 'parent', 'I(parent ** 2)']
        """
        from inferreg.inference.powers import power_coefficients

        return power_coefficients(self.coefficients, self.schema)

    def get_margeff(self, at: str = "overall", **options: Any) -> Any:
        """The effect of each variable on the prediction, with delta-method errors.

        See `inferreg.inference.margins.effects.marginal_effects` for the options.
        """
        from inferreg.inference.margins.effects import marginal_effects

        return marginal_effects(self.coefficients, self.design, at, **options)

    @lazy_intervals_on_dask
    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Prediction:
        """Predictions with standard errors and intervals; see `Prediction.summary_frame`.

        The arguments are those of `predict`, and the new rows' precision `weights`, which a
        weighted fit needs for its intervals for new observations.
        """
        function = self._predictor_with_error()
        if exog is None:
            index = self.design.frame("get_prediction without new rows").index
            values = self.design.rows.per_row(function)
        else:
            new = self.schema.encode(exog, offset=offset, exposure=exposure, transform=transform)
            index, values = new.index, np.asarray(new.wrap(self._on_new(new, function)))
        predictor, error, df = values.T
        df = self.covariance.df if np.all((df == self.covariance.df) | np.isnan(df)) else df
        return Prediction(self.fit, predictor, error, df, self._noise(exog, weights, index), index)

    def _predictor_with_error(self) -> Callable[[Block], Array]:
        return partial(predictor_with_error, self.fit, self.covariance)

    def _noise(self, exog: Any, weights: Any, index: Any) -> Callable[[], Array | float] | None:
        """What gives the variance of new observations about their means, if the model has one."""
        if weights is not None:
            raise TypeError("weights= is for a linear model's intervals for new observations.")
        return None

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A frame with a row for each coefficient: its estimate, error, test and interval."""
        columns = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
        frame = pd.DataFrame(self.coefficients.estimates.numbers(alpha), columns=columns)
        frame.insert(0, "term", list(self.names))
        return frame

    def summary2(self, alpha: float = 0.05) -> "FrameSummary":
        """The summary, with its `tables` as frames of unrounded numbers."""
        estimates, report = self.coefficients.estimates, self.summary(alpha=alpha)
        columns = ["Coef.", "Std.Err.", *estimates.header(alpha)[2:]]
        coefficients = pd.DataFrame(estimates.numbers(alpha), list(self.names), columns)
        return FrameSummary(report, [pd.DataFrame(report.tables[0].rows), coefficients])

    def _facts(self) -> tuple[Facts, Facts]:
        left, right = super()._facts()
        return [*left, ("Covariance Type", self.cov_type)], right

    def _tables(self, names: Sequence[Any], alpha: float) -> list[Table]:
        return [replace(self.coefficients.estimates, names=names).table(alpha)]

    def _notes(self) -> list[str]:
        return [*super()._notes(), *self.covariance.notes]


class FrameSummary(Displayable):
    """A summary whose `tables` are frames: the facts, then the coefficients."""

    def __init__(self, report: Report, tables: list[pd.DataFrame]) -> None:
        self._report, self.tables = report, tables

    def summary(self) -> Report:
        return self._report
