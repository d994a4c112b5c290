"""Regression for ordered classes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import advising
from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.errors import check_choice
from inferreg.families import links
from inferreg.models.categorical.classes import read_classes
from inferreg.models.categorical.cumulative import Cumulative, ordinal_blocks
from inferreg.models.categorical.ordinal_results import OrderedResults
from inferreg.models.likelihood import WithRowLikelihoods
from inferreg.models.multi_index.fit import MultiIndexFit
from inferreg.models.multi_index.model import LikelihoodModel
from inferreg.records import Array

_LINKS = {
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "loglog": links.LogLog,
    "cauchit": links.Cauchy,
}


@advising
def ordinal(
    formula: str,
    data: Data,
    *,
    link: str | links.ProbabilityLink = "logit",
    distr: str | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> OrderedModel:
    """Ordinal regression from a formula: P(y ≤ k) = F(cutₖ − xβ − offset).

    The response holds numbers, or labels with a stated order: an ordered categorical, or
    ``C(y, levels=[...])``. The cut points take the place of the intercept.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`. Weights multiply each row's log-likelihood.
    link
        F: "logit" for proportional odds, "probit", "cloglog", "loglog" or "cauchit".
    distr
        statsmodels' name for `link`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"stars": [1, 2, 1, 3, 2, 3], "price": [1, 2, 3, 4, 5, 6]}
    >>> ir.ordinal("stars ~ price", data).fit().params.index.tolist()
    ['price', '1/2', '2/3']
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return OrderedModel._of_formula(formula, data, request, link=distr or link)


class OrderedModel(WithRowLikelihoods, LikelihoodModel[OrderedResults]):
    """Ordinal regression on arrays.

    Parameters
    ----------
    endog, exog
        Each row's class, and the design matrix. A constant column gets no coefficient.
    link, distr, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `ordinal`.
    """

    from_formula = staticmethod(ordinal)

    classes = True

    _name, _results = "Ordinal", OrderedResults

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        link: str | links.ProbabilityLink = "logit",
        distr: str | None = None,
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
        self._read_arrays(endog, exog, request, link=distr or link)

    def _configure(self, request: Request, link: Any = "logit") -> Request:
        if not isinstance(link, links.ProbabilityLink):
            check_choice("link", link, _LINKS)
            link = _LINKS[link]()
        self.link = link
        return replace(request, labels=True, ordered=True, intercept=True)

    def _adopt(self, design: Design) -> None:
        rows = design.rows
        if (
            isinstance(design, MemoryDesign)
            and rows.coding.constant is None
            and not rows.shift.any()
        ):
            # The cut points take up the columns' means, as an intercept would.
            means = rows.sample(512).matrix().mean(axis=0)
            design = design.with_rows(design.rows.mapped(partial(_shifted, means)))
        super()._adopt(design)

    def transform_threshold_params(self, params: ArrayLike) -> Array:
        """The limits of the classes on the latent scale.

        Parameters
        ----------
        params
            A result's `params`, or their end, which here holds the cut points themselves.

        Returns
        -------
        The cut points, between −∞ and ∞.
        """
        cuts = np.asarray(params, dtype=float)[1 - len(read_classes(self.design)) :]
        return np.concatenate([[-np.inf], cuts, [np.inf]])

    def _maximum(self, start_params: Any, maxiter: int) -> MultiIndexFit:
        levels, constant = read_classes(self.design), self.schema.coding.constant
        every = np.arange(len(self.schema.coding.names))
        cuts = [f"{lower}/{upper}" for lower, upper in pairwise(map(_spelt, levels))]
        blocks = ordinal_blocks(every if constant is None else every[constant == 0], cuts, [None])
        density = Cumulative(len(levels), self.link)
        return MultiIndexFit.of(self.design.rows, density, blocks, start_params, maxiter)


def _shifted(shift: Array, block: Block) -> Block:
    return block.with_(shift=shift)


def _spelt(level: Any) -> Any:
    """A whole number has one name, though a missing value may have made it a float."""
    return int(level) if isinstance(level, float) and level.is_integer() else level
