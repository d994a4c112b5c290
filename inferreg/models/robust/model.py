"""Robust regression by M- and MM-estimation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.errors import InferregError, check_choice, check_fraction, warn
from inferreg.families.norms import HuberT, RobustNorm, TukeyBiweight
from inferreg.models.base import Model
from inferreg.models.robust.results import RLMResults
from inferreg.models.robust.solver import SCALE_RULES, RobustMethod, robust_fit
from inferreg.records import Array

_MM_NORM = TukeyBiweight(4.685061)


def rlm(
    formula: str,
    data: Data,
    *,
    M: RobustNorm | None = None,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> RLM:
    """Robust regression from a formula.

    Parameters
    ----------
    M
        The loss, from `inferreg.norms`: by default Huber's, or for MM-estimates the biweight.
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.rlm("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> print(f"{res.params['income']:.3f}, least weight {res.weights.min():.2f}")
    0.537, least weight 0.12
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return RLM._of_formula(formula, data, request, M=M)


class RLM(Model):
    """Robust regression on arrays: minimise Σρ((y − xβ)/s), for a robust scale s.

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    M, weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `rlm`.

    Examples
    --------
    >>> import inferreg as ir
    >>> y = [0.1, 0.9, 2.1, 2.9, 4.1, 4.9, 60.0]
    >>> ir.RLM(y, ir.add_constant(range(7))).fit(method="MM").params.round(2)
    array([0.04, 0.98])
    """

    from_formula = staticmethod(rlm)

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        M: RobustNorm | None = None,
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
        self._read_arrays(endog, exog, request, M=M)

    def _configure(self, request: Request, M: RobustNorm | None = None) -> Request:
        if M is not None and not isinstance(M, RobustNorm):
            raise InferregError(f"M must be a norm, such as inferreg.norms.HuberT(), not {M!r}.")
        self._norm = M
        return request

    @property
    def M(self) -> RobustNorm:
        """The loss of an M-estimate."""
        return self._norm or HuberT()

    def fit(
        self,
        maxiter: int = 500,
        tol: float = 1e-10,
        scale_est: str | None = None,
        cov: str | None = None,
        update_scale: bool = True,
        conv: str = "coefs",
        start_params: ArrayLike | None = None,
        start_scale: float | None = None,
        *,
        method: str = "M",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        use_t: bool | None = None,
        seed: int = 0,
    ) -> RLMResults:
        """Fit the model.

        Parameters
        ----------
        method
            "M" starts from least squares, and resists wild responses. "MM" starts from an
            S-estimate and keeps its scale, and resists wild predictors too.
        maxiter, tol
            The fit ends when it and the scale move by less than `tol` of the scale.
        scale_est
            For "M": "mad" (the default), or "huber" for Huber's proposal 2, whose constant is
            1.345; "huber-2.5" has statsmodels'.
        update_scale, start_params, start_scale
            For "M": whether the scale follows the fit, and where the two start.
        cov_type, cov_kwds
            The kind of covariance and its options: for "M", Huber's "H1" (the default), "H2" or
            "H3"; for "MM", "pooled" (the default) or "sandwich";
            for both, "HC0", "HC1", or "cluster" with ``groups``.
        cluster
            Short for clustering by a column, or by each of a list of columns.
        strata, fpc
            As for `OLS.fit`.
        use_t
            Whether tests use Student's t. By default they do, unless "M" has a `cov_type` and no
            clusters.
        seed
            For the random starts of "MM".
        cov, conv
            As statsmodels scripts pass. `cov` is `cov_type`; every `conv` gives the same fit.

        Returns
        -------
        The result.
        """
        check_choice("method", method, ("M", "MM"))
        check_choice("conv", conv, ("coefs", "dev", "sresid", "weights"))
        check_choice("scale_est", scale_est, (None, *SCALE_RULES))
        check_fraction("tol", tol)
        if maxiter < 1 or not (start_scale is None or 0 < start_scale < np.inf):
            raise InferregError("maxiter and start_scale must be positive.")
        if cov is not None and cov_type is not None:
            raise TypeError("Pass cov_type= or cov=, not both.")
        if method == "MM":
            if scale_est or start_scale or start_params is not None or not update_scale:
                raise TypeError("method='MM' finds its own start and scale, and takes neither.")
            how = RobustMethod(
                method, self._bounded_norm(), "S", tol, maxiter, seed, narrowing=self._norm is None
            )
        else:
            rule = (scale_est or "mad") if update_scale else "fixed"
            start = self._start(start_params)
            how = RobustMethod(method, self.M, rule, tol, maxiter, seed, start, start_scale)

        fit = robust_fit(self.design.rows.collect("rlm"), self._least_squares(), how)
        for note in fit.notes:
            warn(note)
        asked = Specification.of(cov or cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        again = {"method": method, "maxiter": maxiter, "tol": tol, "seed": seed}
        again |= {"scale_est": scale_est, "update_scale": update_scale, "start_scale": start_scale}
        return RLMResults.of(self, "RLM", fit, asked, **again)

    def _bounded_norm(self) -> RobustNorm:
        if self._norm is None or self._norm.redescending:
            return self._norm or _MM_NORM
        raise InferregError(
            f"method='MM' needs a bounded loss, and {self._norm} is not. Leave out M, or use "
            "TukeyBiweight or Hampel."
        )

    def _start(self, params: Any) -> Array | None:
        if params is None:
            return None
        if isinstance(params, pd.Series) and set(params.index) == set(self.exog_names):
            params = params[self.exog_names]
        start = np.array(params, dtype=float).ravel()
        if len(start) != len(self.exog_names) or np.isinf(start).any():
            raise InferregError(
                f"start_params needs a finite number for each of {len(self.exog_names)} columns."
            )
        return np.nan_to_num(start)
