"""The conditional logit, for matched sets and for choices among alternatives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import advising
from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.data.design import Design, MemoryDesign, Request
from inferreg.data.schema import effect_key
from inferreg.errors import DataError, FitError, FormulaError, count
from inferreg.models.categorical.clogit_results import ConditionalLogitResults
from inferreg.models.categorical.conditional_fit import (
    COPIES,
    STRATUM,
    ConditionalFit,
    fit_conditional,
)
from inferreg.models.multi_index.model import LikelihoodModel
from inferreg.records import Array


@advising
def clogit(
    formula: str,
    data: Data,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> ConditionalLogit:
    """The conditional logit from a formula such as ``"case ~ x | stratum"``.

    Each stratum has an intercept of its own, which conditioning on its number of cases removes.
    The likelihood is exact for any number of cases. Strata of only cases or only controls say
    nothing of β, and are dropped and counted.

    Parameters
    ----------
    formula, data, offset, subset, missing, panel
        As for `logit`. Write ``| a:b`` for strata that two columns define.
    weights, sampling_weights
        They multiply the log-likelihood of a stratum, and so are the same for all its rows.
    freq_weights
        The number of times that a row is repeated within its stratum.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> pairs = {"ill": [1, 0] * 3, "smokes": [1, 0, 1, 0, 0, 1], "pair": [1, 1, 2, 2, 3, 3]}
    >>> print(f"{ir.clogit('ill ~ smokes | pair', pairs).fit().tidy(exponentiate=True).estimate[0]:.1f}")
    2.0
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, subset=subset, missing=missing, panel=panel
    )
    return ConditionalLogit._of_formula(formula, data, request)


class ConditionalLogit(LikelihoodModel[ConditionalLogitResults]):
    """The conditional logit on arrays.

    Parameters
    ----------
    endog, exog, groups
        Whether each row is a case, the design matrix without a constant, and each row's stratum.
    weights, freq_weights, sampling_weights, offset, missing
        As for `clogit`.
    """

    from_formula = staticmethod(clogit)  # type: ignore[assignment]

    classes, parts = True, ("effects",)

    _name, _results = "ConditionalLogit", ConditionalLogitResults

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        groups: PerRow,
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = Request(weights, freq_weights, sampling_weights, offset, missing=missing)
        self._read_arrays(endog, exog, request, groups=groups)

    def _configure(self, request: Request, groups: Any = None) -> Request:
        self._groups, self.n_strata_dropped = groups, 0
        return request

    def _strata(self, design: Design) -> Array:
        """A code for the stratum of each row."""
        if design.schema.formula is None:
            return design.grouped({"groups": self._groups})[0].collect("clogit").extras["groups"]
        if len(design.schema.absorbed) != 1 or design.schema.slopes:
            raise FormulaError(
                "clogit needs just its strata after a bar, as in 'case ~ x | stratum'. For strata "
                "that two columns define, write '| a:b'."
            )
        extras = design.rows.collect("clogit").extras
        codes, *others = (extras[effect_key(code)] for code in design.schema.absorbed[0])
        for other in others:
            codes = np.unique(codes * (other.max() + 1) + other, return_inverse=True)[1]
        return codes

    def _adopt(self, design: Design) -> None:
        codes = self._strata(design)
        block = design.rows.collect("clogit")
        name = design.schema.endog_name
        if design.paired or ((block.y != 0) & (block.y != 1)).any():
            raise DataError(f"{name} must be 0 or 1, Boolean, or two labels. Recode it.")
        sizes, cases = np.bincount(codes), np.bincount(codes, block.y)
        useful = (cases > 0) & (cases < sizes)
        if not useful.any():
            raise FitError(f"{name} does not vary within any stratum. Use coarser strata.")
        values = {STRATUM: (np.cumsum(useful) - 1)[codes]}
        assert isinstance(design, MemoryDesign)
        design = design.with_extras(
            values if block.counts is None else values | {COPIES: block.counts}
        )
        notes = design.schema.notes
        if idle := int(np.count_nonzero(sizes[~useful])):
            design = design.at(np.flatnonzero(useful[codes]))
            strata = f"{idle:,} {'stratum' if idle == 1 else 'strata'}"
            rows = count(sizes[~useful].sum(), "row")
            notes += (f"{strata} ({rows}) dropped for having only cases or only controls.",)
        self.n_strata_dropped += idle
        schema = replace(design.schema, absorbed=(), effects=(), notes=notes)
        super()._adopt(replace(design, schema=schema))

    def _apart(self, design: Design) -> Self:
        model = super()._apart(design)
        model.n_strata_dropped -= self.n_strata_dropped
        return model

    def _maximum(self, start_params: Any, maxiter: int) -> ConditionalFit:
        fit = fit_conditional(self.design.rows, start_params, maxiter)
        return replace(fit, n_strata_dropped=self.n_strata_dropped)
