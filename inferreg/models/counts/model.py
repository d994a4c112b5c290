"""Negative binomial, zero-inflated and hurdle regression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from inferreg import families
from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.core.parameters import ParameterBlock
from inferreg.data.block import Block
from inferreg.data.design import Request
from inferreg.data.selection import columns_of
from inferreg.errors import DataError, FitError, FormulaError, InferregError
from inferreg.families.response import read_response
from inferreg.models.counts.densities import Count, Inflated, Truncated, alpha_block
from inferreg.models.counts.fit import CountFit
from inferreg.models.counts.results import CountResults
from inferreg.models.likelihood import WithRowLikelihoods
from inferreg.models.multi_index.model import LikelihoodModel
from inferreg.records import Array


def negativebinomial(
    formula: str,
    data: Data,
    *,
    loglike_method: str = "nb2",
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> NegativeBinomial:
    """Negative binomial regression from a formula: log E y = xβ + offset, and Var y = μ + αμ².

    `params` ends with α, which is estimated together with β.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`. Weights multiply each row's log-likelihood.
    loglike_method
        "nb2", statsmodels' name for this variance. There is no other.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"visits": [0, 1, 9, 0, 2, 14, 3, 25], "ill": [0, 0, 0, 0, 1, 1, 1, 1]}
    >>> ir.negativebinomial("visits ~ ill", data).fit().predict({"ill": [0, 1]}).round(6).tolist()
    [2.5, 11.0]
    """
    _check_nb2(loglike_method)
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return NegativeBinomial._of_formula(formula, data, request)


class NegativeBinomial(WithRowLikelihoods, LikelihoodModel[CountResults]):
    """Negative binomial regression on arrays. For the GLM family, see `families.NegativeBinomial`.

    Parameters
    ----------
    endog, exog
        The counts and the design matrix. No intercept is added: see `add_constant`.
    loglike_method, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `negativebinomial`.
    """

    from_formula = staticmethod(negativebinomial)

    _name, _results = "NegativeBinomial", CountResults

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        loglike_method: str = "nb2",
        *,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        _check_nb2(loglike_method)
        request = Request(
            weights, freq_weights, sampling_weights, offset, exposure, missing=missing
        )
        self._read_arrays(endog, exog, request)

    def _maximum(self, start_params: Any, maxiter: int) -> CountFit:
        read_response(self.design, families.NegativeBinomial())
        size = len(self.schema.shift)
        blocks = ParameterBlock(None, 0, size), alpha_block(size)
        return CountFit.of(self.design.rows, Count(True), blocks, start_params, maxiter)


def _check_nb2(loglike_method: str) -> None:
    if loglike_method != "nb2":
        raise InferregError(
            f"loglike_method must be 'nb2', not {loglike_method!r}. For the variance of 'nb1', use "
            "poisson(...).fit(scale='X2'); for 'geometric', glm with NegativeBinomial(alpha=1)."
        )


def zeroinfl(
    formula: str,
    data: Data,
    *,
    inflation: str | None = None,
    family: families.Family | str | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> ZeroInflated:
    """A zero-inflated model from a formula: an excess zero with probability π, or else a count.

    The count has log mean xβ + offset, and may itself be zero. The log odds of π are zγ.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `negativebinomial`. The formula, offset and exposure are those of the count.
    inflation
        The terms z, as in ``"a + b"``, or ``"1"`` for the same π in every row. By default, as in
        R's pscl, they are the formula's.
    family
        That of the count: ``families.Poisson()`` or "poisson", which is the default; or
        ``families.NegativeBinomial()`` or "negbin", whose α is estimated.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.zeroinfl("fish ~ 1", {"fish": [0, 0, 0, 0, 3, 4, 5, 4]}).fit()
    >>> print(f"{res.predict()[0]:.2f} {res.predict(which='prob-zero')[0]:.2f}")
    2.00 0.50
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    request = _with_inflation(request, formula, inflation)
    return ZeroInflated._of_formula(formula, data, request, family=family)


def hurdle(
    formula: str,
    data: Data,
    *,
    inflation: str | None = None,
    family: families.Family | str | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Hurdle:
    """A hurdle model from a formula: a logit of whether y is positive, and a count truncated at zero.

    Before truncation the count has log mean xβ + offset. As in R's pscl, zγ is the log odds of a
    positive count, and not of a zero.

    Parameters
    ----------
    formula, data, inflation, family
        As for `zeroinfl`.
    weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `zeroinfl`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.hurdle("fish ~ 1", {"fish": [0, 0, 1, 4, 2]}).fit().params.index.tolist()
    ['Intercept', 'zero_Intercept']
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    request = _with_inflation(request, formula, inflation)
    return Hurdle._of_formula(formula, data, request, family=family)


class _TwoPart(WithRowLikelihoods, LikelihoodModel[CountResults]):
    """A count, and a second predictor that governs the zeros."""

    _results = CountResults
    _density: ClassVar[type[Count]]
    _part: ClassVar[str]

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        inflation: Sequence[str | int] | None = None,
        family: families.Family | str | None = None,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(
            weights, freq_weights, sampling_weights, offset, exposure, missing=missing
        )
        self._read_arrays(endog, exog, request, family=family, columns=inflation)

    def _configure(self, request: Request, family: Any = None, columns: Any = None) -> Request:
        self._dispersed, self._columns = _is_dispersed(family), columns
        return request

    def _parts(self) -> tuple[Array, ...]:
        """The columns of the count's predictor, and of the other."""
        coding = self.schema.coding
        every = np.arange(len(coding.names))
        if self._columns is None:
            return coding.parts or (every, every)
        constant = every[:0] if coding.constant is None else np.flatnonzero(coding.constant)
        return every, np.union1d(constant, columns_of(coding, self._columns))

    def _maximum(self, start_params: Any, maxiter: int) -> CountFit:
        name, response = self.endog_names, read_response(self.design, families.Poisson())
        if self.design.rows.reduce(_fractions):
            raise DataError(
                f"{name} holds fractions, and this model is for counts. For a rate, give the count "
                "and exposure=; for amounts with zeros, use glm with families.Tweedie."
            )
        if response.nonzero == response.rows.n:
            raise FitError(f"{name} has no zeros to model. Use poisson or negativebinomial.")
        own, other = parts = self._parts()
        if not len(own) or not len(other):
            raise FormulaError("Each part of the model needs a predictor or an intercept.")
        size, width = len(own) + len(other), len(self.schema.shift)
        first, second = (None if len(each) == width else each for each in parts)
        blocks = (
            ParameterBlock(None, 0, len(own), first),
            ParameterBlock(self._part, len(own), size, second, offset=False, joiner="_"),
            *[alpha_block(size)] * self._dispersed,
        )
        density = self._density(self._dispersed)
        return CountFit.of(self.design.rows, density, blocks, start_params, maxiter)


class ZeroInflated(_TwoPart):
    """A zero-inflated model on arrays.

    Parameters
    ----------
    endog, exog
        The counts and the design matrix. No intercept is added: see `add_constant`.
    inflation
        The names or positions of the columns that govern the zeros, beside any constant. By
        default, all.
    family, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `zeroinfl`.
    """

    from_formula = staticmethod(zeroinfl)

    _name, _density, _part = "ZeroInflated", Inflated, "inflate"


class Hurdle(_TwoPart):
    """A hurdle model on arrays.

    Parameters
    ----------
    endog, exog, inflation, family, weights, freq_weights, sampling_weights, offset, exposure
        As for `ZeroInflated`.
    missing
        As for `ZeroInflated`.
    """

    from_formula = staticmethod(hurdle)

    _name, _density, _part = "Hurdle", Truncated, "zero"


def _with_inflation(request: Request, formula: str, inflation: str | None) -> Request:
    _, bar, after = str(formula).rpartition("|")
    if bar and after.count("(") == after.count(")"):
        raise FormulaError(
            f"This model absorbs no effects. If the bar was meant as in R's pscl, remove it and pass "
            f"inflation={after.strip()!r}; for a factor's dummies, write '+ C(firm)'."
        )
    if inflation is not None and not isinstance(inflation, str):
        raise FormulaError(f"inflation must be text such as 'a + b' or '1', not {inflation!r}.")
    return replace(request, second=inflation)


def _is_dispersed(family: Any) -> bool:
    family = family() if family in (families.Poisson, families.NegativeBinomial) else family
    if family in (None, "poisson", families.Poisson()):
        return False
    if family in ("negbin", "negativebinomial", families.NegativeBinomial()):
        return True
    raise InferregError(
        "family must be families.Poisson() or families.NegativeBinomial(), with the log link and "
        f"no fixed alpha, not {family!r}."
    )


def _fractions(block: Block) -> int:
    return int(np.count_nonzero(block.y != np.rint(block.y)))
