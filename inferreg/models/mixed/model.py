"""Linear mixed models."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.dask import is_dask
from inferreg.data.design import Design, Request
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, InferregError, warn
from inferreg.formula.parse import quote
from inferreg.formula.values import as_labels
from inferreg.models.base import Model
from inferreg.models.mixed.covariance import OFFER
from inferreg.models.mixed.factors import random_factors
from inferreg.models.mixed.fit import UNIDENTIFIED
from inferreg.models.mixed.linear import fit_linear
from inferreg.models.mixed.results import MixedLMResults


def mixedlm(
    formula: str,
    data: Data,
    re_formula: str | None = None,
    vc_formula: Mapping[str, str] | None = None,
    *,
    groups: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> MixedLM:
    """A linear mixed model from a formula: y = xβ + zb + ε, with normal effects b for each group.

    Parameters
    ----------
    formula
        With random terms as in lme4: ``(1 | g)``, ``(x | g)``, ``(x || g)`` for uncorrelated
        effects, ``(1 | a/b)`` for nested factors and ``(1 | a) + (1 | b)`` for crossed ones.
    groups, re_formula
        As in statsmodels: ``groups="g", re_formula="~ x"`` adds ``(x | g)``.
    vc_formula
        Likewise, ``{"a": "0 + C(a)"}`` adds ``(1 | g:a)``. Then ``(1 | g)`` needs ``re_formula="1"``.
    data, weights, freq_weights, offset, exposure, subset, missing, panel
        As for `ols`. The precision weights are those of ε, and repeated rows are in one group.
    sampling_weights
        Refused: a mixed model would need them for each level of sampling.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 2, 4, 6, 9, 8], "g": list("aabbcc")}
    >>> print(f"{ir.mixedlm('y ~ 1 + (1 | g)', data).fit().icc:.3f}")
    0.922
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return MixedLM._with_groups(formula, data, request, groups, re_formula, vc_formula)


def _group_column(groups: Any, data: Any) -> tuple[str, Any, dict[str, Any]]:
    """The name of the groups' column, the data, and any column that must be added to them."""
    if isinstance(groups, str):
        return groups, data, {}
    name: Any = getattr(groups, "name", None)
    if is_dask(data):
        from inferreg.data.dask.columns import with_columns

        if (
            name in data.columns
            and is_dask(groups)
            and groups.dask.keys() == data[name].dask.keys()
        ):
            return name, data, {}
        data, names = with_columns(data, {"groups": groups})
        return names["groups"], data, {}
    source = Source(data)
    given = as_labels(source.per_row(groups, "groups")).codes
    if name in source.names and np.array_equal(as_labels(source.column(name)).codes, given):
        return name, data, {}
    name = next(each for n in count() if (each := "groups" + "_" * n) not in source.names)
    return name, data, {name: groups}


def _component(formula: str) -> str:
    """The factor whose dummies are one of statsmodels' variance components."""
    if found := re.fullmatch(r"~?0\+C\((\w+)\)", "".join(formula.split())):
        return found[1]
    raise FormulaError(
        f"vc_formula takes the dummies of a factor, as in '0 + C(a)', and not {formula!r}. Write "
        "other components in the formula, as (0 + x | g) or (0 + x | g:a)."
    )


class MixedModel(Model):
    """What models with random effects share."""

    parts = ("random",)

    @classmethod
    def _with_groups(
        cls,
        formula: str,
        data: Any,
        request: Request,
        groups: Any,
        terms: str | None,
        components: Mapping[str, str] | None = None,
        **own: Any,
    ) -> Self:
        """From a formula, to which any `groups` add a random term."""
        if groups is None and (terms is not None or components):
            what = "vc_formula" if components else "re_formula"
            raise FormulaError(f"{what} needs groups=. Pass that, or write a term as (x | g).")
        if groups is not None and isinstance(formula, str):
            name, data, added = _group_column(groups, data)
            request = replace(request, added=added)
            if terms or not components:
                formula += (
                    f" + ({(terms or '1').strip().removeprefix('~').strip()} | {quote(name)})"
                )
            for each in (components or {}).values():
                formula += f" + (1 | {quote(name)}:{_component(each)})"
        return cls._of_formula(formula, data, request, **own)

    def _configure(self, request: Request) -> Request:
        if request.sampling_weights is not None:
            raise InferregError(
                "A mixed model would need sampling_weights for each level of sampling. For "
                "design-based estimates, use ols or glm with them, and cluster= the groups."
            )
        if "groups" in request.added and request.added["groups"] is None:
            raise DataError("groups is missing. Pass each row's group after the design matrix.")
        return request

    def _adopt(self, design: Design) -> None:
        if design.schema.random is None:
            raise FormulaError(
                "The model has no random effects. Add a term such as (1 | g), or pass groups='g'."
            )
        super()._adopt(design)


class MixedLM(MixedModel):
    """A linear mixed model on arrays, with one grouping factor.

    Parameters
    ----------
    endog, exog
        The response and the fixed effects' design. No intercept is added: see `add_constant`.
    groups, exog_re
        Each row's group, and the columns whose effects vary by group: by default an intercept.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `mixedlm`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.MixedLM([1, 2, 4, 6, 9, 8], [1] * 6, list("aabbcc")).fit().params.round(6)
    array([5.])
    """

    from_formula = staticmethod(mixedlm)

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        groups: PerRow = None,
        exog_re: ArrayLike | None = None,
        *,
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
        self._read_arrays(endog, exog, request)

    def fit(
        self,
        reml: bool = True,
        *,
        use_t: bool | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        cluster: Clusters = None,
        method: str | Sequence[str] | None = None,
        start_params: ArrayLike | None = None,
    ) -> MixedLMResults:
        """Fit the model. A variance of zero, or a correlation of ±1, is a result like any other.

        Parameters
        ----------
        reml
            True for restricted maximum likelihood, and False for maximum likelihood.
        use_t
            False for normal tails, in place of t with Satterthwaite's degrees of freedom.
        cov_type, cov_kwds, cluster
            Only the model's own covariance, "nonrobust", is offered.
        method, start_params
            An optimiser's name and its start, as statsmodels scripts pass. All give the same maximum.

        Returns
        -------
        The fitted model.
        """
        asked = OFFER.settle(Specification.of(cov_type, cov_kwds, use_t, cluster))
        factors = random_factors(self.design)
        fit = fit_linear(self.design.rows, factors, self._least_squares(), bool(reml))
        if not fit.identified:
            warn(UNIDENTIFIED)
        return MixedLMResults.of(self, "Linear Mixed", fit, asked, reml=reml)
