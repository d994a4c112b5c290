"""A result's tests of its coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Hypotheses
from inferreg.errors import FitError
from inferreg.families.glm import Family
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.restrictions import restrictions
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array, stored

if TYPE_CHECKING:
    from inferreg.inference.hypotheses.pairwise import Pairwise
    from inferreg.inference.hypotheses.terms import TermTests
    from inferreg.results.standard_errors import StandardErrors as _Results
else:
    _Results = object

_NO_ANOVA = "anova_lm is for least squares and maximum likelihood. Use wald_test_terms."


class HypothesisTests(_Results):
    """Wald tests, and the tables of `anova_lm` for a family that has them."""

    def t_test(
        self, r_matrix: Hypotheses, cov_p: ArrayLike | None = None, use_t: bool | None = None
    ) -> Estimates:
        """Test each of some linear hypotheses, Rβ = q.

        Parameters
        ----------
        r_matrix
            Text such as ``"x1 = x2, x3 = 0"``, a list of such texts, a matrix R, or a pair (R, q).
        cov_p
            A covariance matrix of the coefficients, to use in place of the result's.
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
        coefficients = coefficients if cov_p is None else coefficients.under(cov_p)
        test = coefficients.t_test(restrictions(r_matrix, self.names))
        return test if use_t or use_t is None else replace(test, df_denom=np.inf)

    def f_test(self, r_matrix: Hypotheses, cov_p: ArrayLike | None = None) -> JointTest:
        """Test linear hypotheses together, by F.

        Parameters
        ----------
        r_matrix, cov_p
            As for `t_test`.

        Returns
        -------
        The test, with its `statistic` and `pvalue`.
        """
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def wald_test(
        self,
        r_matrix: Hypotheses,
        cov_p: ArrayLike | None = None,
        *,
        use_f: bool | None = None,
        scalar: bool = True,
    ) -> JointTest:
        """Test linear hypotheses together.

        Parameters
        ----------
        r_matrix, cov_p
            As for `t_test`.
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
        coefficients = self._with_t if use_f else self.coefficients
        coefficients = coefficients if cov_p is None else coefficients.under(cov_p)
        return coefficients.wald(hypothesis, use_f)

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

    @property
    def _conditional_family(self) -> Family | None:
        """The distribution of a row given its linear predictor and any random effects.

        It is None unless the fit maximises that likelihood, with no penalty or absorbed effects.
        A mixed model is tested against those results that have its own.
        """
        return None

    def _comparison(self, results: Sequence[Any]) -> Callable[..., Any] | None:
        """What gives that table for some results, of which this is one; None if it cannot."""
        alike = all(type(each)._compare is type(self)._compare for each in results)
        return partial(self._compare, results[1:]) if alike and self is results[0] else None
