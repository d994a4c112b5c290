"""Quantile and median regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.data.design import Request
from inferreg.errors import InferregError, check_choice, check_fraction, warn
from inferreg.models.base import Model
from inferreg.models.quantile.covariance import QuantileCovariance, scarcity_note
from inferreg.models.quantile.held import Deferred, held
from inferreg.models.quantile.process import QuantileProcess
from inferreg.models.quantile.results import QuantRegResults
from inferreg.models.quantile.solver import quantile_fits, uniqueness_notes


class QuantReg(Model):
    """Quantile regression on arrays: minimise Σ w·ρ(y − xβ), where ρ(r) = r·(q − [r < 0]).

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `quantreg`.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel").to_numpy()
    >>> ir.QuantReg(engel[:, 1], ir.add_constant(engel[:, 0])).fit(q=0.9).params.round(3)
    array([67.351,  0.686])
    """

    def fit(
        self,
        q: ArrayLike = 0.5,
        vcov: str | None = None,
        kernel: str | None = None,
        bandwidth: str | None = None,
        max_iter: int | None = None,
        p_tol: float | None = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        use_t: bool | None = None,
    ) -> QuantRegResults | QuantileProcess:
        """Fit the model exactly. Standard errors take longer, and wait until they are read.

        Parameters
        ----------
        q
            A quantile strictly between 0 and 1, or a list of them.
        cov_type, cov_kwds
            The kind of covariance and its options. The default, "pooled", allows for unequal spread
            and any clusters. So do R's "nid" and "kernel" for spread, and "iid" does not. "cluster"
            is nid with ``groups``. "bootstrap" resamples rows or ``groups``, and takes ``reps``
            and ``seed``.
        cluster
            Short for clustering by a column, or by each of a list of columns.
        strata, fpc
            As for `OLS.fit`.
        use_t
            False for normal tails in place of Student's t.
        bandwidth
            The rule for the width of the density's estimate: "hsheather" (the default),
            "bofinger" or "chamberlain". It implies ``cov_type="nid"``, unless another is named.
        kernel
            "gau" (the default), "epa", "biw", "cos" or "par". It implies ``cov_type="kernel"``,
            unless that is "iid", whose one density it then estimates.
        vcov, max_iter, p_tol
            As statsmodels scripts pass. `vcov` is "robust" for the default, or "iid". The other
            two change nothing, since the fit is exact.

        Returns
        -------
        `QuantRegResults` for one quantile, or a `QuantileProcess` for a list.
        """
        quantiles = _quantiles(q)
        check_choice("vcov", vcov, (None, "robust", "iid"))
        if vcov is not None and cov_type is not None:
            raise TypeError("Pass cov_type= or vcov=, not both.")
        if vcov == "iid":
            cov_type = vcov
        asked = Specification.of(
            cov_type,
            cov_kwds,
            use_t,
            cluster,
            strata=strata,
            fpc=fpc,
            bandwidth=bandwidth,
            kernel=kernel,
        )
        errors = QuantileCovariance.settled(asked.for_design(self.design))

        linear = self._least_squares()
        design = held(self.design, linear) if errors.can_wait else self.design
        # A Dask frame has no copy, and its files may be gone when standard errors are read.
        waits = design is not self.design
        neighbours = [] if waits or np.ndim(q) else errors.neighbours(quantiles, linear.nobs)
        found = quantile_fits(design.rows, quantiles + neighbours, linear)
        fits = found[: len(quantiles)]
        for note in (*uniqueness_notes(fits), *filter(None, map(scarcity_note, fits))):
            warn(note)
        if np.ndim(q):
            find = partial(errors.covariances, fits, design)
            calibrated = errors.kind == "pooled" and not asked.clustered
            process = QuantileProcess.of(self, fits, Deferred(find), calibrated)
            if not errors.can_wait:
                _ = process.results
            return process
        if waits:
            return QuantRegResults._deferred(self, fits[0], design, asked)
        fit = replace(fits[0], neighbours=tuple(found[1:]))
        return QuantRegResults.of(self, "QuantReg", fit, asked, q=q)


def _quantiles(q: Any) -> list[float]:
    values = np.atleast_1d(q)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "fiu":
        raise InferregError(f"q must be a number or a list of numbers, such as 0.5; got {q!r}.")
    for each in values:
        check_fraction("q", each)
    if (np.diff(np.sort(values)) < 1e-14).any():
        raise InferregError("q holds a quantile twice. List each once.")
    return values.tolist()


def quantreg(
    formula: str,
    data: Data,
    *,
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> QuantReg:
    """Quantile regression from a formula.

    Each row's loss is multiplied by its weight, so `weights` should fall with the spread of a
    row's error, and not with its variance.

    Parameters
    ----------
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.quantreg("foodexp ~ income", ir.datasets.load("engel")).fit(q=0.5)
    >>> print(f"{res.params['income']:.4f} ± {res.bse['income']:.4f}")
    0.5602 ± 0.0296
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return QuantReg._of_formula(formula, data, request)
