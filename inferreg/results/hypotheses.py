"""The tests and resampling that every result with a covariance offers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.data.rows import Rows
from inferreg.errors import InferregError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import restrictions
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.results.base import Results

if TYPE_CHECKING:
    from inferreg.inference.hypotheses.pairwise import Pairwise
    from inferreg.inference.hypotheses.terms import TermTests
    from inferreg.inference.resampling.bootstrap import Bootstrap


class Hypotheses(Results):
    """The members of `InferentialResults` that test or resample the coefficients."""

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

    def t_test(self, r_matrix: Any, *, use_t: bool | None = None) -> Estimates:
        """Test each of some linear hypotheses, Rβ = q.

        Parameters
        ----------
        r_matrix
            Text such as ``"x1 = x2, x3 = 0"``, a list of such texts, a matrix R, or a pair (R, q).
        use_t
            False for normal tails.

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

    def f_test(self, r_matrix: Any) -> JointTest:
        """Test linear hypotheses together, by F. They are written as for `t_test`."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(
        self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
    ) -> JointTest:
        """Test linear hypotheses together: by F if `use_f`, which follows `use_t`, or else by χ².

        The statistic is always a number; `scalar` is accepted as statsmodels scripts pass it.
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

        `skip_single` leaves out terms of one column, `extra_constraints` adds pairs of a name and
        a hypothesis, and `combine_terms` adds a test of all terms that involve each variable.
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

        `method` is "hs" (Holm–Šidák), "holm", "tukey", "bonferroni", "sidak", "fdr_bh" or "fdr_by",
        or a list of these. The result is a frame, which is also its own `result_frame`.
        """
        from inferreg.inference.hypotheses.pairwise import pairwise

        return pairwise(self.coefficients, self.schema, term_name, method, alpha, factor_labels)

    def delta_method(self, fn: Callable[[Any], Any]) -> Estimates:
        """Estimate a smooth function of `params`, with variance gᵀVg for its gradient g.

        `fn` gives a number, or several as a sequence, Series or dict.

        Examples
        --------
        >>> import inferreg as ir
        >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
        >>> fixed_point = res.delta_method(lambda b: b["Intercept"] / (1 - b["parent"]))
        >>> fixed_point.conf_int().round(2)
        array([[67.26, 68.12]])
        """
        from inferreg.inference.delta import delta_method

        return delta_method(self.coefficients, lambda params: fn(self._by_name(params)))

    def bootstrap(
        self,
        kind: str = "pairs",
        reps: int = 1_999,
        cluster: Any = None,
        seed: Any = 0,
        weights: str | None = None,
    ) -> "Bootstrap":
        """Resample the coefficients. The result has `samples`, `bse` and `conf_int`.

        Parameters
        ----------
        kind
            "pairs" resamples rows. For least squares, "residual" resamples residuals, and "wild"
            multiplies them by random `weights`, as `wild_cluster_test` does.
        cluster
            Resample whole clusters. By default those of the fit, if any; False for none.
        reps, seed
            The number of draws, and their seed.
        """
        from inferreg.inference.resampling.bootstrap import bootstrap

        cluster = self.covariance.options.get("groups") if cluster is None else cluster
        options = kind, reps, None if cluster is False else cluster, seed, weights
        return bootstrap(self.coefficients, self.design, self._refit, self._by_name, *options)

    def _refit(self, rows: Rows) -> Fit:
        """The same estimate from other rows with the same columns."""
        raise InferregError(f"There is no bootstrap for {self.model_name}.")
