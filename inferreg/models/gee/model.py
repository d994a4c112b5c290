"""Generalised estimating equations, for the mean of rows that are correlated within groups."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.covariance.groups import snapshot
from inferreg.covariance.specification import Specification
from inferreg.data.dask import is_dask
from inferreg.data.design import Request
from inferreg.errors import DataError, InferregError, check_choice
from inferreg.families.glm import Family, as_family
from inferreg.families.response import read_response
from inferreg.models.base import Model
from inferreg.models.gee.covariance import OFFER
from inferreg.models.gee.groups import STRUCTURES, sort_groups
from inferreg.models.gee.results import GEEResults
from inferreg.models.gee.solver import fit_gee
from inferreg.models.glm.options import check_method
from inferreg.models.glm.overdispersion import with_alpha
from inferreg.models.glm.solver import fit_glm


def gee(
    formula: str,
    groups: PerRow,
    data: Data,
    *,
    family: Family | None = None,
    cov_struct: str = "exchangeable",
    time: PerRow = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> GEE:
    """Generalised estimating equations from a formula: g(E y) = xβ + offset, for rows in groups.

    Parameters
    ----------
    formula, data, family, weights, offset, exposure, subset, missing, panel
        As for `glm`.
    groups
        Each row's group, or the name of that column. The rows may be in any order.
    cov_struct
        The working correlation within a group: "exchangeable", "independence" or "ar1".
    time
        Each row's time, as a number or a date, or the name of that column. Only "ar1" reads it.
    freq_weights
        The number of times that a row is repeated within its group.
    sampling_weights
        Refused: use `glm`, with the groups as clusters.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 2, 4, 6, 9, 8], "g": list("aabbcc")}
    >>> print(f"{ir.gee('y ~ 1', 'g', data).fit().correlation:.3f}")
    0.885
    """
    if is_dask(data):
        raise DataError(
            "gee cannot run on a Dask frame, as it needs each group's rows together. Call compute(); "
            "or use glm with cluster=, which is the fit under independence."
        )
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    own = {"groups": groups, "time": time, "family": family, "cov_struct": cov_struct}
    return GEE._of_formula(formula, data, request, **own)


class GEE(Model):
    """Generalised estimating equations on arrays.

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    groups, time, family, cov_struct
        As for `gee`.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `gee`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.GEE([1, 2, 4, 6, 9, 8], [1] * 6, list("aabbcc")).fit().params.round(6)
    array([5.])
    """

    from_formula = staticmethod(gee)  # type: ignore[assignment]

    classes = True

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        groups: PerRow = None,
        time: PerRow = None,
        family: Family | None = None,
        cov_struct: str = "exchangeable",
        *,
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
        own = {"groups": groups, "time": time, "family": family, "cov_struct": cov_struct}
        self._read_arrays(endog, exog, request, **own)

    def _configure(
        self,
        request: Request,
        groups: Any = None,
        time: Any = None,
        family: Any = None,
        cov_struct: str = "exchangeable",
    ) -> Request:
        self.family, self.cov_struct = as_family(family), str(cov_struct).lower()
        check_choice("cov_struct", self.cov_struct, STRUCTURES)
        if groups is None or hasattr(groups, "columns") or isinstance(groups, dict):
            raise DataError("groups must give each row's group, as in gee('y ~ x', 'id', data).")
        if time is None and self.cov_struct == "ar1":
            raise InferregError(
                "cov_struct='ar1' needs to know which row comes before which. Pass time='visit'."
            )
        if request.sampling_weights is not None:
            raise InferregError(
                "gee does not take sampling_weights. For design-based estimates, use glm with "
                "them, and cluster= the groups."
            )
        self._groups, self._time = _own_copy(groups), _own_copy(time)
        return request

    def fit(
        self,
        maxiter: int = 200,
        *,
        cov_type: str | None = None,
        use_t: bool | None = None,
        start_params: ArrayLike | None = None,
        scale: str | None = None,
    ) -> GEEResults:
        """Solve the equations, or raise `FitError` if they have no finite solution.

        Parameters
        ----------
        maxiter
            The most scoring steps to take.
        cov_type
            The default, "cluster", is the sandwich by group, which is bias-reduced where few
            groups bear on a test. "CR2" always is. "robust" is Liang and Zeger's sandwich with no
            correction, and "naive" trusts the working correlation.
        use_t
            Whether tests use t, and not normal tails. By default, all but those of the last two.
        start_params, scale
            As statsmodels scripts pass them. The start is the fit under independence, and the
            scale is always Pearson's, "X2".

        Returns
        -------
        The fitted model.
        """
        check_method("newton", maxiter)
        check_choice("scale", scale, (None, "X2", "x2"))
        asked = Specification.of(cov_type, use_t=use_t)
        OFFER.settle(asked)
        response = read_response(self.design, self.family)
        grouped = sort_groups(self.design, self._groups, self._time, self.cov_struct)
        start = fit_glm(response, with_alpha(self.family, response))
        fit = fit_gee(self.design, grouped, start, self.cov_struct, maxiter)
        self._warn_of_aliasing(fit)
        return GEEResults.of(self, "GEE", fit, asked, maxiter=maxiter)


def _own_copy(column: Any) -> Any:
    """A name or values that the user's later edits cannot change."""
    if isinstance(column, list | tuple):
        return list(column)
    return None if column is None else snapshot(column)
