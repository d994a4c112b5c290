"""Generalised linear models, with logistic, probit and Poisson regression among them."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from inferreg import families
from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow, SearchOptions
from inferreg.core.parameters import Coordinates
from inferreg.covariance.groups import group_specs
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.errors import FitError, InferregError, NotApplicable, check_choice, count
from inferreg.families.glm import Family, as_family
from inferreg.families.response import Response, read_response
from inferreg.models.base import Model
from inferreg.models.glm.firth import fit_firth
from inferreg.models.glm.options import check_method, precision_weights, starting_theta
from inferreg.models.glm.overdispersion import fit_negative_binomial, with_alpha
from inferreg.models.glm.results import GLMResults
from inferreg.models.glm.solver import GLMFit, fit_glm
from inferreg.models.likelihood import WithRowLikelihoods
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.models.penalised.results import PenalisedResults


def glm(
    formula: str,
    data: Data,
    *,
    family: Family | None = None,
    var_weights: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> GLM:
    """A generalised linear model from a formula: g(E y) = xβ + offset, with Var y = φ·V(E y)/w.

    Parameters
    ----------
    formula, data, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.
    family
        One of `inferreg.families`, with its link g. The default is Gaussian. A binomial response
        is 0 or 1, Boolean, two labels, a proportion, or ``successes + failures``.
    weights, var_weights
        Two names for the precision weights w. For a proportion they are the numbers of trials.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> family = ir.families.Gamma(ir.families.links.Log())
    >>> res = ir.glm("foodexp ~ log(income)", ir.datasets.load("engel"), family=family).fit()
    >>> print(f"{res.params['log(income)']:.3f}")
    0.863
    """
    request = Request(
        precision_weights(weights, var_weights),
        freq_weights,
        sampling_weights,
        offset,
        exposure,
        subset,
        missing,
        panel,
    )
    return GLM._of_formula(formula, data, request, family=family)


class GLM(WithRowLikelihoods, Model):
    """A generalised linear model on arrays: g(E y) = xβ + offset.

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    family, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `glm`.
    var_weights
        Another name for `weights`.

    Examples
    --------
    >>> import inferreg as ir
    >>> exog = ir.add_constant([0, 0, 1, 1])
    >>> ir.GLM([1, 3, 5, 7], exog, ir.families.Poisson()).fit().predict().round(6)
    array([2., 2., 6., 6.])
    """

    from_formula = staticmethod(glm)

    classes = True
    parts = ("effects",)
    family: Family

    _name: ClassVar[str] = "GLM"
    _information: ClassVar[str] = "expected"

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        family: Family | None = None,
        *,
        var_weights: PerRow = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            precision_weights(weights, var_weights),
            freq_weights,
            sampling_weights,
            offset,
            exposure,
            missing=missing,
        )
        self._read_arrays(endog, exog, request, family=family)

    def _configure(self, request: Request, family: Any = None) -> Request:
        self.family = as_family(family)
        return request

    def fit(
        self,
        start_params: ArrayLike | None = None,
        *,
        method: str = "newton",
        maxiter: int = 100,
        scale: str | float | None = None,
        information: str | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        tol: float | None = None,
        disp: bool = False,
        full_output: bool = True,
    ) -> GLMResults:
        """Fit the model, or raise `FitError` if it has no finite estimate or does not converge.

        Parameters
        ----------
        start_params, maxiter
            Coefficients to start from, which are rarely needed, and the most Newton steps to take.
        method
            "firth" for the bias-reduced fit, which exists even under separation. The names of
            statsmodels' optimisers all give the maximum-likelihood fit.
        scale
            The dispersion: "X2" for Pearson's χ² over the residual degrees of freedom, "dev" for
            the deviance over them, or a number. By default it is 1 for binomial, Poisson and
            negative binomial models, and "X2" for the others.
        information
            Which to invert for the covariance: "expected", as R does, or "observed". They differ
            only under a link that is not canonical. As in statsmodels, the default is "observed"
            for `probit` and "expected" for `glm`.
        cov_type, cov_kwds, cluster, strata, fpc
            As for `OLS.fit`.
        use_t
            True for Student's t in place of normal tails. That is the default for clusters, and
            where the dispersion is estimated.
        tol, disp, full_output
            Accepted as statsmodels scripts pass them. The fit is silent, and to full precision.

        Returns
        -------
        The result.
        """
        firth = check_method(method, maxiter, "firth") == "firth"
        check_choice("information", information, (None, "expected", "observed"))
        observed = (information or self._information) == "observed" and not self.family.canonical
        family, response = self.family, read_response(self.design, self.family)
        start = starting_theta(start_params, Coordinates.of(response.rows))
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        model = self
        if self.schema.absorbed:
            if firth:
                raise FitError("Firth's fit cannot absorb effects. Write '+ C(firm)' for '| firm'.")
            model, fit, asked = self._absorbing(response, maxiter, observed, asked, scale)
        elif firth:
            family = with_alpha(family, response)
            fit = fit_firth(response, family, start, maxiter, information == "observed")
        elif isinstance(family, families.NegativeBinomial) and family.alpha is None:
            fit = fit_negative_binomial(response, family, start, maxiter, observed)
        else:
            fit = fit_glm(response, family, start=start, maxiter=maxiter, observed=observed)
        scale = "X2" if scale is None and not family.discrete else scale
        if scale is not None:
            fit = replace(
                fit, dispersion=_dispersion(fit, scale), estimated_scale=isinstance(scale, str)
            )
        self._warn_of_aliasing(fit)
        again = {"method": method, "maxiter": maxiter, "scale": scale, "information": information}
        return GLMResults.of(model, self._name, fit, asked, **again)

    def _default_fit(self) -> GLMResults:
        """Firth's fit has the same coefficients to set, and exists under separation."""
        try:
            return self.fit()
        except FitError:
            if self.schema.absorbed:
                raise
            return self.fit(method="firth")

    def _moved(self, params: ArrayLike, scale: float | None) -> GLMFit:
        if self.schema.absorbed:
            raise NotApplicable("Absorbed effects have no params to set. Write '+ C(firm)'.")
        fit = super()._moved(params, scale)
        if scale is not None or not fit.estimated_scale:
            return replace(fit, estimated_scale=False)
        point = fit.objective(self.design).at(fit.theta, True)
        return replace(fit, deviance=point.value, dispersion=point.pearson / fit.df_resid)

    def _absorbing(
        self, response: Response, maxiter: int, observed: bool, asked: Specification, scale: Any
    ) -> tuple[GLM, GLMFit, Specification]:
        """The model without the rows that the effects separate, its fit, and the covariance."""
        from inferreg.models.glm.absorbed import absorbed_glm, is_amount, sandwich_for

        model = copy.copy(self)
        fit, model.design = absorbed_glm(self.design, response, self.family, maxiter, observed)
        if fit.n_separated and asked.clustered:
            # Rows without a cluster are dropped from the whole design, and not from what is left.
            self.design.grouped(group_specs(asked.options["groups"]))
        chosen = asked.kind or asked.options or scale is not None or self.schema.sampled
        if not chosen and isinstance(self.family, families.Poisson) and is_amount(self.design, fit):
            # The classical standard errors of an amount would depend on its unit.
            asked = replace(asked, kind=sandwich_for(fit))
        return model, fit, asked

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

        return fit_regularized(self, self.family, method, alpha, L1_wt, refit, search)


def _dispersion(fit: GLMFit, scale: str | float) -> float:
    if not isinstance(scale, str):
        if not 0 < scale < float("inf"):
            raise InferregError(f"scale must be 'X2', 'dev' or a positive number, not {scale}.")
        return float(scale)
    check_choice("scale", scale.lower(), ("x2", "dev"))
    if fit.df_resid <= 0:
        raise FitError(
            f"With {count(fit.nobs, 'row')} and {count(len(fit.params), 'column')}, no degrees of "
            "freedom are left to estimate the dispersion. Use more rows or fewer terms."
        )
    return (fit.deviance if scale.lower() == "dev" else fit.pearson) / fit.df_resid


class _NamedGLM(GLM):
    """A model whose name settles its family."""

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        offset: PerRow = None,
        *,
        var_weights: PerRow = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            precision_weights(weights, var_weights),
            freq_weights,
            sampling_weights,
            offset,
            exposure,
            missing=missing,
        )
        self._read_arrays(endog, exog, request)

    def _configure(self, request: Request, family: Any = None) -> Request:
        return request

    def fit_regularized(
        self,
        method: str | None = None,
        alpha: ArrayLike = 0.0,
        L1_wt: float | None = None,
        *,
        refit: bool = False,
        **search: Unpack[SearchOptions],
    ) -> PenalisedResults:
        """The elastic net, as for `GLM`, if `L1_wt` or ``method="elastic_net"`` is given.

        Otherwise it is statsmodels' ``method="l1"`` for these models: the lasso, with `alpha` set
        against the whole log-likelihood and not its mean.

        Parameters
        ----------
        method
            "l1" or "elastic_net".
        alpha, L1_wt, refit, **search
            As for `GLM.fit_regularized`.

        Returns
        -------
        The penalised result.
        """
        if method == "l1" or (method is None and L1_wt is None):
            weight = read_response(self.design, self.family).weight
            method, alpha = None, np.divide(alpha, weight)
        ratio = 1.0 if L1_wt is None else L1_wt
        return super().fit_regularized(method or "elastic_net", alpha, ratio, refit=refit, **search)


class _BinaryGLM(_NamedGLM):
    """A model whose link is the quantile function of a latent error."""

    def cdf(self, X: ArrayLike) -> Array:
        """The latent error's distribution function.

        Parameters
        ----------
        X
            Values of the linear predictor.

        Returns
        -------
        The probability of the event at each.
        """
        return self.family.link.inverse(np.asarray(X, dtype=float))

    def pdf(self, X: ArrayLike) -> Array:
        """The latent error's density.

        Parameters
        ----------
        X
            Values of the linear predictor.

        Returns
        -------
        The slope of `cdf` at each.
        """
        return self.family.link.inverse_deriv(np.asarray(X, dtype=float))


def logit(
    formula: str,
    data: Data,
    *,
    var_weights: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Logit:
    """Logistic regression from a formula: log(p / (1 − p)) = xβ.

    True, or the second of two labels, is the event.

    Parameters
    ----------
    formula, data
        As for `glm`.
    var_weights, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `glm`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"passed": ["no", "no", "yes", "no", "yes", "yes"], "hours": [1, 2, 3, 4, 5, 6]}
    >>> ir.logit("passed ~ hours", data).fit().classify({"hours": [2, 5]}).tolist()
    ['no', 'yes']
    """
    request = Request(
        precision_weights(weights, var_weights),
        freq_weights,
        sampling_weights,
        offset,
        exposure,
        subset,
        missing,
        panel,
    )
    return Logit._of_formula(formula, data, request)


class Logit(_BinaryGLM):
    """Logistic regression on arrays.

    Parameters
    ----------
    endog, exog, offset, var_weights, weights, freq_weights, sampling_weights, exposure, missing
        As for `GLM`.
    """

    from_formula = staticmethod(logit)  # type: ignore[assignment]

    family, _name = families.Binomial(), "Logit"


def probit(
    formula: str,
    data: Data,
    *,
    var_weights: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Probit:
    """Probit regression from a formula: p = Φ(xβ).

    Parameters
    ----------
    formula, data
        As for `glm`.
    var_weights, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `glm`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
    >>> print(f"{ir.probit('y ~ x', data).fit().predict({'x': [3.5]})[0]:.2f}")
    0.50
    """
    request = Request(
        precision_weights(weights, var_weights),
        freq_weights,
        sampling_weights,
        offset,
        exposure,
        subset,
        missing,
        panel,
    )
    return Probit._of_formula(formula, data, request)


class Probit(_BinaryGLM):
    """Probit regression on arrays.

    Parameters
    ----------
    endog, exog, offset, var_weights, weights, freq_weights, sampling_weights, exposure, missing
        As for `GLM`.
    """

    from_formula = staticmethod(probit)  # type: ignore[assignment]

    family, _name = families.Binomial(families.links.Probit()), "Probit"
    _information = "observed"


def poisson(
    formula: str,
    data: Data,
    *,
    var_weights: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Poisson:
    """Poisson regression from a formula: log E y = xβ + offset.

    Parameters
    ----------
    formula, data
        As for `glm`.
    var_weights, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `glm`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"claims": [2, 12], "young": [0, 1], "years": [100, 200]}
    >>> res = ir.poisson("claims ~ young", data, exposure="years").fit()
    >>> print(f"{res.tidy(exponentiate=True).estimate[1]:.1f}")
    3.0
    """
    request = Request(
        precision_weights(weights, var_weights),
        freq_weights,
        sampling_weights,
        offset,
        exposure,
        subset,
        missing,
        panel,
    )
    return Poisson._of_formula(formula, data, request)


class Poisson(_NamedGLM):
    """Poisson regression on arrays.

    Parameters
    ----------
    endog, exog, offset, var_weights, weights, freq_weights, sampling_weights, exposure, missing
        As for `GLM`.
    """

    from_formula = staticmethod(poisson)  # type: ignore[assignment]

    family, _name = families.Poisson(), "Poisson"
