"""Estimates that follow from a result's coefficients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from inferreg.errors import InferregError, check_choice
from inferreg.inference.estimates import Estimates
from inferreg.results.statistics import TableColumn

if TYPE_CHECKING:
    from inferreg.inference.margins.effects import MarginalEffects, RowEffects
    from inferreg.inference.margins.means import Means
    from inferreg.results.standard_errors import StandardErrors as _Results
else:
    _Results = object


class Margins(_Results):
    """Adjusted means, marginal effects and other functions of the coefficients."""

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

    def _tabulate(self, estimates: pd.DataFrame, measure: str, part: str) -> TableColumn:
        """A table's column that has other estimates in place of the coefficients."""
        column = next(iter(self._table_columns(0.05)))
        return replace(
            column, estimates=estimates, measure=measure, part=part, edf={}, ratio_name="", notes=()
        )
