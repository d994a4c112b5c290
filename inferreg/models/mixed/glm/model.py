"""Generalised linear mixed models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.errors import check_whole, warn
from inferreg.families import Family, NegativeBinomial
from inferreg.families.glm import as_family
from inferreg.families.response import read_response
from inferreg.models.glm.overdispersion import fit_negative_binomial
from inferreg.models.glm.solver import fit_glm
from inferreg.models.mixed.covariance import OFFER
from inferreg.models.mixed.factors import random_factors
from inferreg.models.mixed.fit import UNIDENTIFIED
from inferreg.models.mixed.glm.integrals import Observations
from inferreg.models.mixed.glm.results import MixedGLMResults
from inferreg.models.mixed.glm.solver import check_family, fit_generalised
from inferreg.models.mixed.model import MixedModel
from inferreg.parallel import one_blas_thread

_MOST_NODES = 127


def mixedglm(
    formula: str,
    data: Data,
    *,
    family: Family | None = None,
    groups: PerRow = None,
    re_formula: str | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> MixedGLM:
    """A generalised linear mixed model from a formula: g(E y) = xβ + zb, with normal effects b.

    Parameters
    ----------
    family
        `families.Binomial`, `Poisson` or `NegativeBinomial`, whose ``alpha=None`` is estimated. The
        response is given as for `glm`.
    formula, data, groups, re_formula, sampling_weights
        As for `mixedlm`.
    weights, freq_weights, offset, exposure, subset, missing, panel
        As for `glm`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [0, 1, 4, 6, 19, 12], "g": list("aabbcc")}
    >>> res = ir.mixedglm("y ~ 1 + (1 | g)", data, family=ir.families.Poisson()).fit()
    >>> print(f"{res.cov_re.iloc[0, 0]:.2f}")
    1.62
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return MixedGLM._with_groups(formula, data, request, groups, re_formula, family=family)


class MixedGLM(MixedModel):
    """A generalised linear mixed model on arrays, with one grouping factor.

    Parameters
    ----------
    endog, exog, groups, exog_re
        As for `MixedLM`.
    family, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `mixedglm`.

    Examples
    --------
    >>> import inferreg as ir
    >>> counts, groups = [0, 1, 4, 6, 19, 12], list("aabbcc")
    >>> ir.MixedGLM(counts, [1] * 6, groups, family=ir.families.Poisson()).fit().n_groups
    3
    """

    from_formula = staticmethod(mixedglm)

    classes = True
    family: Family

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        groups: PerRow = None,
        exog_re: ArrayLike | None = None,
        *,
        family: Family | None = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            weights,
            freq_weights,
            sampling_weights,
            offset,
            exposure,
            missing=missing,
            added={"groups": groups, "exog_re": exog_re},
        )
        self._read_arrays(endog, exog, request, family=family)

    def _configure(self, request: Request, family: Any = None) -> Request:
        self.family = as_family(family)
        check_family(self.family)
        return super()._configure(request)

    def fit(
        self,
        *,
        nodes: int | None = None,
        use_t: bool | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        cluster: Clusters = None,
    ) -> MixedGLMResults:
        """Fit the model by maximum likelihood.

        Parameters
        ----------
        nodes
            Those of adaptive quadrature, as lme4's ``nAGQ``; 1 is Laplace's approximation. By
            default, one scalar effect gets as many as it needs, and any other model gets 1.
        use_t
            False for normal tails, as in lme4, in place of t with degrees of freedom for each test.
        cov_type, cov_kwds, cluster
            Only the model's own covariance, "nonrobust", is offered.

        Returns
        -------
        The fitted model.
        """
        if nodes is not None:
            check_whole("nodes", nodes, 1, _MOST_NODES)
        asked = OFFER.settle(Specification.of(cov_type, cov_kwds, use_t, cluster))
        block, family = self.design.proportions.collect("mixedglm"), self.family
        data = Observations(block, random_factors(self.design))
        response = read_response(self.design, family)
        if isinstance(family, NegativeBinomial) and family.alpha is None:
            pooled = fit_negative_binomial(response, family)
        else:
            pooled = fit_glm(response, family)
        self._warn_of_aliasing(pooled)
        with one_blas_thread():
            fit = fit_generalised(data, family, pooled, nodes)
        if not fit.identified:
            warn(UNIDENTIFIED)
        return MixedGLMResults.of(self, "Generalised Mixed", fit, asked, nodes=nodes)
