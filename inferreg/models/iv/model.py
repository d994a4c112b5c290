"""Linear models with endogenous columns, fitted by instruments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, Data, Missing, PanelColumns, PerRow
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.design import Request
from inferreg.errors import check_choice
from inferreg.models.base import Model
from inferreg.models.iv.joint import Joint
from inferreg.models.iv.results import IVResults
from inferreg.models.iv.solver import from_joint, optimal_instruments
from inferreg.models.linear.model import solver_for


class IV(Model):
    """Instrumental variables on arrays: solve Zᵀ(y − Xβ) = 0 as nearly as it can be.

    Parameters
    ----------
    endog, exog
        The response and the design matrix. No intercept is added: see `add_constant`.
    instrument
        All the instruments, as in statsmodels' `IV2SLS`. A column of `exog` is exogenous if it is
        among them, and otherwise endogenous.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `ols`.

    Examples
    --------
    >>> import inferreg as ir
    >>> x, z = ir.add_constant([1, 2, 4, 5]), ir.add_constant([0, 0, 1, 1])
    >>> ir.IV([3.0, 4.0, 8.0, 11.0], x, z).fit().params
    array([0.5, 2. ])
    """

    parts = ("effects", "instruments")

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike,
        instrument: ArrayLike,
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
        self._read_arrays(endog, exog, replace(request, instruments=instrument))

    def fit(
        self,
        method: str = "2sls",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        *,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
    ) -> IVResults:
        """Fit the model.

        Parameters
        ----------
        method
            "2sls" for two-stage least squares; "liml" for limited-information maximum likelihood,
            which is less biased when instruments are many or weak; or "gmm" for two-step GMM,
            which weights the instruments by their covariance, HC0 unless another is asked for.
        cov_type, cov_kwds, use_t, cluster, strata, fpc
            As for `OLS.fit`.

        Returns
        -------
        The estimates, with the first stages and the tests of the instruments.
        """
        method = str(method).lower()
        check_choice("method", method, ("2sls", "liml", "gmm"))
        design, rows, optimal = self.design, self.design.rows, None
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        asked = asked.for_design(design)
        given = self.schema.instrumentation
        assert given is not None
        factorise = partial(Joint.of, given=given, solver=solver_for(self.schema))
        joint = factorise(rows)
        if method == "gmm":
            asked = asked if asked.kind or asked.clustered else replace(asked, kind="HC0")
            optimal = optimal_instruments(joint, design, WITH_T.settle(asked))
        fit = from_joint(joint, rows, factorise, method == "liml", optimal)
        fit.check_fittable(self.endog_names)
        self._warn_of_aliasing(fit)
        return IVResults.of(self, method.upper(), fit, asked, method=method)


def iv(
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
) -> IV:
    """Instrumental variables from a formula.

    Parameters
    ----------
    formula
        ``"y ~ x | educ ~ z1 + z2"``, where x is exogenous, and z1 and z2 instrument educ; or with
        absorbed effects, ``"y ~ x | firm + year | educ ~ z"``. With no x, write ``1``.
    data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [3, 4, 8, 11], "x": [1, 2, 4, 5], "z": [0, 0, 1, 1]}
    >>> ir.iv("y ~ 1 | x ~ z", data).fit().params.round(3)
    Intercept    0.5
    x            2.0
    dtype: float64
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return IV._of_formula(formula, data, request)
