"""Fitting a model that is given by its density."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from inferreg.arguments import Clusters, PerRow
from inferreg.core.fit import Fit
from inferreg.covariance.specification import Specification
from inferreg.errors import warn
from inferreg.models.base import Model
from inferreg.models.glm.options import check_method
from inferreg.models.likelihood import WithLikelihood
from inferreg.results.aliasing import aliasing_notes
from inferreg.results.inferential import InferentialResults

Result = TypeVar("Result", bound=InferentialResults)


class LikelihoodModel(WithLikelihood, Model, Generic[Result]):
    """A model with one way to fit it. A subclass writes `_maximum`."""

    _name: str
    _results: type[Result]

    def fit(
        self,
        start_params: ArrayLike | None = None,
        *,
        method: str = "newton",
        maxiter: int = 200,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        cluster: Clusters = None,
        strata: PerRow = None,
        fpc: PerRow | Sequence[str] = None,
        tol: float | None = None,
        disp: bool = False,
        full_output: bool = True,
    ) -> Result:
        """Maximise the likelihood, or raise `FitError` if the rows are separated.

        Parameters
        ----------
        start_params, method, maxiter, cov_type, cov_kwds, use_t, cluster, strata, fpc
            As for `GLM.fit`, without Firth's method.
        tol, disp, full_output
            Accepted as statsmodels scripts pass them.

        Returns
        -------
        The fitted model. Its classical covariance inverts the observed information.
        """
        check_method(method, maxiter)
        fit = self._maximum(start_params, maxiter)
        self._warn_of_aliasing(fit)
        asked = Specification.of(cov_type, cov_kwds, use_t, cluster, strata=strata, fpc=fpc)
        return self._results.of(self, self._name, fit, asked, maxiter=maxiter)

    def _maximum(self, start_params: Any, maxiter: int) -> Fit:
        raise NotImplementedError

    def _warn_of_aliasing(self, fit: Fit) -> None:
        if fit.null.size:
            warn(" ".join(aliasing_notes(fit, fit.names(self.schema.coding.names))))
