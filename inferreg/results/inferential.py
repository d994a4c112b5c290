"""Results with a covariance, and so with standard errors, intervals and tests."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Hypotheses, Labelled, NewRows, PerRow, Seed
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Offer, Specification
from inferreg.covariance.standard import ASYMPTOTIC
from inferreg.data.block import Block
from inferreg.data.model_data import ModelData
from inferreg.data.schema import label
from inferreg.errors import FitError, InferregError, NoRows, NotApplicable, check_choice
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import position, restrictions
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.inference.prediction import Noise, Prediction, linked_with_error, scaled_noise
from inferreg.records import UNSAVED, Array, frozen, stored
from inferreg.report import Displayable, Report, Table
from inferreg.results.base import Results
from inferreg.results.lazy import lazy_intervals_on_dask
from inferreg.results.statistics import Statistic, TableColumn
from inferreg.results.trials import checked_trials

if TYPE_CHECKING:
    from inferreg.inference.hypotheses.pairwise import Pairwise
    from inferreg.inference.hypotheses.terms import TermTests
    from inferreg.inference.margins.effects import MarginalEffects, RowEffects
    from inferreg.inference.margins.linearised import Subject
    from inferreg.inference.margins.means import Means
    from inferreg.inference.resampling.bootstrap import Bootstrap


_NO_ANOVA = "anova_lm is for least squares and maximum likelihood. Use wald_test_terms."


@frozen
class InferentialResults(Results):
    """A fitted model whose coefficients have a distribution.

    Attributes
    ----------
    fit_options
        The keywords of the model's `fit` that repeat this estimator on other rows or columns.
    """

    covariance: Covariance
    fit_options: dict[str, Any] = field(default_factory=dict, kw_only=True, metadata=UNSAVED)

    @classmethod
    def of(
        cls, model: ModelData, name: str, fit: Fit, asked: Specification, **fit_options: Any
    ) -> Self:
        """The result of a fit, under the covariance that was asked for."""
        checked, asked = checked_trials(model, fit, asked)
        design = (model if asked.clustered else checked).design
        covariance = cls._offer(fit).covariance(fit, design, asked)
        return cls(checked, name, fit, covariance, fit_options=fit_options)

    @staticmethod
    def _offer(fit: Any) -> Offer:
        """The covariances that such a fit has."""
        return ASYMPTOTIC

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

    def get_robustcov_results(
        self, cov_type: str | None = None, use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """The same fit under another covariance, by default HC1.

        Parameters
        ----------
        cov_type, use_t, **cov_kwds
            As for the model's `fit`.

        Returns
        -------
        A new result with the same coefficients.
        """
        cluster, use_t = (
            cov_kwds.pop("cluster", None),
            self.covariance.use_t if use_t is None else use_t,
        )
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster)
        asked = asked if asked.kind or asked.clustered else replace(asked, kind="HC1")
        return replace(
            self, covariance=self._offer(self.fit).covariance(self.fit, self.design, asked)
        )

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
        self, r_matrix: ArrayLike | None = None, column: ArrayLike | None = None
    ) -> Labelled:
        """The covariance of the coefficients, of those in `column`, or of `r_matrix` times them.

        Parameters
        ----------
        r_matrix
            A matrix R, for the covariance of Rβ.
        column
            The names or positions of some coefficients.

        Returns
        -------
        The matrix, labelled if the coefficients are.
        """
        coefficients = self.coefficients
        if r_matrix is not None:
            hypothesis = restrictions(r_matrix, self.names)
            coefficients.check_estimable(hypothesis)
            cov_factor = self.covariance.factor_of(coefficients.combine(hypothesis.matrix)[1])
            return cov_factor @ cov_factor.T
        if column is None:
            return self._by_name(coefficients.cov_factor @ coefficients.cov_factor.T, self._index)
        chosen = [position(name, self.names) for name in np.atleast_1d(column).tolist()]
        matrix = coefficients.cov_factor[chosen] @ coefficients.cov_factor[chosen].T
        index = None if self._index is None else self._index[chosen]
        return label(matrix, index, index) if np.ndim(column) else matrix[0, 0]

    def distribution(
        self, name: Hashable | list[Hashable] = None, *, sigma: float | None = None
    ) -> Any:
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

    def t_test(self, r_matrix: Hypotheses, *, use_t: bool | None = None) -> Estimates:
        """Test each of some linear hypotheses, Rβ = q.

        Parameters
        ----------
        r_matrix
            Text such as ``"x1 = x2, x3 = 0"``, a list of such texts, a matrix R, or a pair (R, q).
        use_t
            False for normal tails.

        Returns
        -------
        Each estimate, with its standard error, test and interval.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> print(f"{res.t_test('parent = 1').pvalue:.1e}")
        3.4e-17
        """
        coefficients = self._with_t if use_t else self.coefficients
        test = coefficients.t_test(restrictions(r_matrix, self.names))
        return test if use_t or use_t is None else replace(test, df_denom=np.inf)

    def f_test(self, r_matrix: Hypotheses) -> JointTest:
        """Test linear hypotheses together, by F.

        Parameters
        ----------
        r_matrix
            The hypotheses, written as for `t_test`.

        Returns
        -------
        The test, with its `statistic` and `pvalue`.
        """
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(
        self, r_matrix: Hypotheses, *, use_f: bool | None = None, scalar: bool = True
    ) -> JointTest:
        """Test linear hypotheses together.

        Parameters
        ----------
        r_matrix
            The hypotheses, written as for `t_test`.
        use_f
            True for F and False for χ². By default it follows `use_t`.
        scalar
            Accepted as statsmodels scripts pass it. The statistic is always a number.

        Returns
        -------
        The test, with its `statistic` and `pvalue`.
        """
        hypothesis = restrictions(r_matrix, self.names)
        self.coefficients.check_estimable(hypothesis)
        use_f = self.use_t if use_f is None else use_f
        return (self._with_t if use_f else self.coefficients).wald(hypothesis, use_f)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> "TermTests":
        """Test, for each term, that all its coefficients are zero.

        Parameters
        ----------
        skip_single
            Leave out terms of one column.
        extra_constraints
            More tests, as pairs of a name and a hypothesis.
        combine_terms
            Variables, for each of which all the terms that involve it are also tested together.
        scalar
            Accepted as statsmodels scripts pass it.

        Returns
        -------
        The tests, with a row for each in `table`.
        """
        from inferreg.inference.hypotheses.terms import term_tests

        options = skip_single, extra_constraints or (), combine_terms or ()
        return term_tests(self.coefficients, self.schema.coding, self.use_t, *options)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | Sequence[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[str] | None = None,
    ) -> "Pairwise":
        """Compare every two levels of a factor, with p-values adjusted for their number.

        The differences are those of ``means(term_name, over="balanced", scale="link")``.

        Parameters
        ----------
        term_name
            The factor.
        method
            "hs" (Holm–Šidák), "holm", "tukey", "bonferroni", "sidak", "fdr_bh" or "fdr_by"; or a
            list of these.
        alpha
            The level of the tests.
        factor_labels
            Text to show in place of the levels.

        Returns
        -------
        A frame with a row for each pair, which is also its own `result_frame`.
        """
        from inferreg.inference.hypotheses.pairwise import pairwise

        options = term_name, method, alpha, factor_labels
        return pairwise(self.coefficients, self.schema, *options, lambda: self._level_rows)

    @stored
    def _level_rows(self) -> dict[str, Array]:
        """What `t_test_pairwise` needs of the rows, for factors in interactions."""
        from inferreg.inference.hypotheses.pairwise import level_rows

        return level_rows(self._subject(self.fit), self.schema)

    def _subject(self, fit: Fit) -> "Subject":
        from inferreg.inference.margins.linearised import Subject

        return Subject.of(self.coefficients, self.design, fit)

    def _tabulate(self, estimates: pd.DataFrame, measure: str, part: str) -> TableColumn:
        """A table's column that has other estimates in place of the coefficients."""
        column = next(iter(self._table_columns(0.05)))
        return replace(
            column, estimates=estimates, measure=measure, part=part, edf={}, ratio_name="", notes=()
        )

    def means(
        self,
        variables: str | Sequence[str] | Mapping[str, Any] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        over: str = "data",
        scale: str = "response",
    ) -> "Means":
        """Adjusted means: the average prediction at each combination of some variables' values.

        Parameters
        ----------
        variables
            A name, a list, or a dict of names to values. By default a factor takes its levels, and
            a number 0 and 1 if it has no other values, or else its extremes and quartiles (if
            balanced, its mean).
        by
            Columns whose own values split the rows. Contrasts are within those groups.
        at
            A value, or a list of values, at which to hold each of some other variables.
        over
            "data" sets the variables on every row of the fit, and averages the predictions.
            "balanced" gives levels equal weight, holds numbers at their means, averages on the
            link's scale and transforms back.
        scale
            "response", or "link" for the linear predictor.

        Returns
        -------
        The means, with `effect`, `sd`, `conf_int`, `tidy` and `contrast`.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> res.means({"parent": [66, 70]}).contrast().effect.round(3)
        array([2.585])
        """
        from inferreg.inference.margins.means import means

        check_choice("scale", scale, ("response", "link"))
        fit, outcomes = self._on_scale("mean" if scale == "response" else "linear")
        return means(self._subject(fit), variables, by, at, over, scale, outcomes, self._tabulate)

    def delta_method(self, fn: Callable[[Any], Any]) -> Estimates:
        """Estimate a smooth function of `params`, with variance gᵀVg for its gradient g.

        Parameters
        ----------
        fn
            A function of `params` that gives a number, or several as a sequence, Series or dict.

        Returns
        -------
        Each value, with its standard error, test and interval.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> fixed_point = res.delta_method(lambda b: b["Intercept"] / (1 - b["parent"]))
        >>> fixed_point.conf_int().round(2)
        array([[67.26, 68.12]])
        """
        from inferreg.inference.delta import delta_method

        if not callable(fn):
            raise InferregError("fn must be a function of params, as in lambda b: b['x'] / b['z'].")
        return delta_method(self.coefficients, lambda params: fn(self._by_name(params)))

    def bootstrap(
        self,
        kind: str = "pairs",
        reps: int = 1_999,
        cluster: Clusters = None,
        seed: Seed = 0,
        weights: str | None = None,
    ) -> "Bootstrap":
        """Resample the coefficients.

        Parameters
        ----------
        kind
            "pairs" resamples rows. For least squares, "residual" resamples residuals, and "wild"
            multiplies them by random `weights`, as `wild_cluster_test` does.
        cluster
            Resample whole clusters. By default those of the fit, if any; False for none.
        reps, seed
            The number of draws, and their seed.
        weights
            For "wild", as in `wild_cluster_test`.

        Returns
        -------
        The draws, with `samples`, `bse` and `conf_int`.
        """
        from inferreg.inference.resampling.bootstrap import bootstrap

        cluster = self._resampled(cluster)
        if kind == "residual":
            self._refuse_if_sampled("The residual bootstrap")
        options = kind, reps, None if cluster is False else cluster, seed, weights
        return bootstrap(self.coefficients, self.design, self._by_name, *options)

    def _resampled(self, cluster: Any) -> Any:
        """The clusters that a bootstrap draws: those given, or else the fit's."""
        options = self.covariance.options
        if cluster is None and options.keys() & {"strata", "fpc"}:
            raise FitError(
                "A bootstrap would ignore the survey's strata and fpc. Use the fit's own standard "
                "errors; or pass cluster=, with labels that no two strata share."
            )
        return options.get("groups") if cluster is None else cluster

    def power_coefficients(self) -> Estimates:
        """The coefficients of x, x², … and their standard errors, for a model with ``poly(x, k)``.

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

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Mapping[Any, Any] | None = None,
        dummy: bool = False,
        count: bool = False,
        *,
        variables: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
    ) -> "MarginalEffects | RowEffects":
        """The derivative of the prediction in each number, and its change with each level of a factor.

        A column is one variable however many terms use it, as an offset or exposure too. Standard
        errors are by the delta method.

        Parameters
        ----------
        at
            "overall" averages the rows' effects, and "all" keeps each, without errors. "mean",
            "median" and "zero" give the effect at that value of every variable.
        method
            "dydx"; or "eydx", "dyex" and "eyex" to take the log of the prediction, the variable or both.
        atexog
            Values at which to hold some variables, by name or by the position of a design's column.
            A list gives the effects at each of its values.
        dummy, count
            For numbers that are 0 or 1, take the change from 0 to 1; for other whole numbers, half
            the change from one less to one more, or to one more if the formula is undefined at one less.
        variables
            The variables whose effects are wanted; by default, all.
        by
            Columns whose own values split the rows. Each group has its own effects.

        Returns
        -------
        The effects, with `margeff`, `margeff_se`, `conf_int`, `summary_frame` and `tidy`.

        Examples
        --------
        >>> import inferreg as ir
        >>> data = {"y": [1, 4, 9, 16, 26], "x": [1, 2, 3, 4, 5]}
        >>> ir.ols("y ~ x + I(x**2)", data).fit().get_margeff().margeff.round(6)
        array([6.2])
        """
        from inferreg.inference.margins.effects import marginal_effects

        options = at, method, atexog, dummy, count, variables, by
        return marginal_effects(self._subject(self.fit), *options, self._tabulate)

    @lazy_intervals_on_dask
    def get_prediction(
        self,
        exog: NewRows = None,
        transform: bool = True,
        weights: PerRow = None,
        *,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
        average: bool = False,
    ) -> Prediction:
        """Predictions with standard errors and intervals.

        Parameters
        ----------
        exog, transform, which, offset, exposure
            As for `predict`.
        weights
            The new rows' precision weights, which a weighted fit needs for its intervals for new
            observations.
        average
            Give one row: the mean of the predictions for the complete rows.

        Returns
        -------
        The predictions, whose `summary_frame` has the intervals.
        """
        (fit, outcomes), new = (
            self._on_scale(which),
            self._encode(exog, transform, offset, exposure),
        )
        if average:
            from inferreg.inference.margins.averages import average_prediction

            rows = new.rows if new else self.design.rows
            mean = average_prediction(self.coefficients, fit, rows, outcomes)
            return replace(mean, short_names=self._short_names)
        index = new.index if new else self.design.frame("get_prediction without new rows").index
        found = np.asarray(
            self._on_rows(new, fit, partial(linked_with_error, fit, self._predicting))
        )
        linked, error, df = found.reshape(len(found), found.shape[1] // 3, 3).transpose(2, 0, 1)
        if outcomes is None:
            linked, error, df = linked[:, 0], error[:, 0], df[:, 0]
        df = self.covariance.df if np.all((df == self.covariance.df) | np.isnan(df)) else df
        noise = self._noise(exog, weights, index)
        if noise and weights is None and (relative := self._relative_variance()):
            noise = partial(scaled_noise, noise, np.asarray(self._on_rows(new, fit, relative)))
        return Prediction(
            fit.response,
            linked,
            error,
            df,
            noise,
            index,
            outcomes,
            self._short_names,
            self.covariance.df if self.covariance.edition > 1 else 0.0,
        )

    @cached_property
    def _predicting(self) -> Covariance:
        """The covariance, ready for predictions that rest on absorbed effects."""
        covariance = self.covariance
        if not self.fit.projection.rank or covariance.own_variance or self.cov_type == "nonrobust":
            return covariance
        from inferreg.covariance.effects import effects_variance

        variance = effects_variance(self.fit, self.design.rows, self.cov_type)
        return replace(covariance, own_variance=variance)

    @property
    def _short_names(self) -> bool:
        """Whether statsmodels treats this as a discrete model, whose predictions have other names."""
        return False

    def _noise(self, exog: Any, weights: Any, index: Any) -> Noise | None:
        """What gives the variance of new observations about their means, if the model has one."""
        if weights is not None:
            raise TypeError("weights= is for a linear model's intervals for new observations.")
        return None

    def _relative_variance(self) -> Callable[[Block], Array] | None:
        """What gives the factor by which that variance differs from row to row, if it does."""
        return None

    def _if_known(self, statistic: str) -> Any:
        """A stored statistic; or None from a file that was saved before there was one."""
        try:
            return getattr(self, statistic)
        except NoRows:
            return None

    def summary2(self, alpha: float = 0.05) -> "FrameSummary":
        """The summary, with its `tables` as frames of unrounded numbers.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The summary.
        """
        estimates, report = self.coefficients.estimates, self.summary(alpha=alpha)
        columns = ["Coef.", "Std.Err.", *estimates.header(alpha)[2:]]
        coefficients = pd.DataFrame(estimates.numbers(alpha), list(self.names), columns)
        return FrameSummary(report, [pd.DataFrame(report.tables[0].rows), coefficients])

    def _with_errors(self, job: str) -> Self:
        return self

    def _anova(self, typ: int, *args: Any, **options: Any) -> Any:
        """The table of `anova_lm` for this model's terms."""
        raise FitError(_NO_ANOVA)

    def _check_nested(self, other: Self) -> None:
        """Refuse another result of this kind, unless one of the two contains the other."""
        from inferreg.inference.hypotheses.nested import check_nested

        check_nested(self.design, self.fit, other.design, other.fit)

    def _compare(self, others: Sequence[Any], *args: Any, **options: Any) -> Any:
        """That for this model and others of its kind, which are nested."""
        raise FitError(_NO_ANOVA)

    def _comparison(self, results: Sequence[Any]) -> Callable[..., Any] | None:
        """What gives that table for some results, of which this is one; None if it cannot."""
        alike = all(type(each)._compare is type(self)._compare for each in results)
        return partial(self._compare, results[1:]) if alike and self is results[0] else None

    def _numbers(self, alpha: float) -> Array:
        return self.coefficients.estimates.numbers(alpha)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Covariance Type", self.cov_type, left=True)

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        errors = {"nonrobust": "classical", "cluster": "clustered", "survey": "design-based"}.get(
            self.cov_type, self.cov_type
        )
        ways = tuple(way for way in self.covariance.clusters if way != "groups")
        for column in super()._table_columns(alpha):
            yield replace(column, errors=errors, clusters=ways)

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        estimates = replace(self.coefficients.estimates, names=names)
        if not exponentiate:
            return [estimates.table(alpha)]
        ratios = self._as_ratios(estimates.numbers(alpha))
        return [estimates.table_of(ratios, alpha, self.fit.response.ratio_name)]

    def _notes(self) -> list[str]:
        return [*super()._notes(), *self.covariance.notes, *self.fit.notes]


class FrameSummary(Displayable):
    """A summary whose `tables` are frames: the facts, then the coefficients."""

    def __init__(self, report: Report, tables: list[pd.DataFrame]) -> None:
        self._report, self.tables = report, tables

    def summary(self) -> Report:
        return self._report
